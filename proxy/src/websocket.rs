//! Relays a WebSocket. Each of the agent's messages is scanned whole before any of it leaves, and where the server may
//! know a credential, each of the server's is masked whole.
//!
//! A WebSocket library would decode each message and frame it again, and answer pings itself. This relay forwards the
//! frames as they came, so it reads their headers itself.

use crate::{body::MemoryClaim, redact::Mask, shared::Shared};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use std::{io, mem, sync::Arc};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use yolo_policy::{Endpoint, Refusal};
use yolo_protocol::Outcome;

const MAX_MESSAGE_BYTES: u64 = 16 << 20;
/// The bits of a frame's first byte.
const FINAL: u8 = 0x80;
const EXTENSIONS: u8 = 0x70;
const CONTROL: u8 = 0x08;
/// The bit of its second byte which says that a key follows. The payload is then combined with that key.
const HAS_KEY: u8 = 0x80;

/// The messages to a model's `endpoint` get its rules in place of the scan.
pub async fn relay(
    client: OnUpgrade,
    server: OnUpgrade,
    shared: Arc<Shared>,
    target: String,
    mask: Mask,
    endpoint: Option<Endpoint>,
) {
    let Ok((client, server)) = tokio::try_join!(client, server) else { return };
    let (from_client, mut to_client) = tokio::io::split(TokioIo::new(client));
    let (from_server, to_server) = tokio::io::split(TokioIo::new(server));
    let refusal = tokio::select! {
        ended = receive_messages(from_server, &mut to_client, &mask) => ended.ok(),
        Ok(refusal) = send_messages(from_client, to_server, &shared, endpoint) => Some(refusal),
    };
    if let Some(refusal) = refusal {
        shared.record(target, Some("WebSocket message".to_owned()), Outcome::Refused(refusal));
    }
    let _ = to_client.shutdown().await;
}

/// Runs until a message is refused, or the client is gone.
async fn send_messages(
    client: impl AsyncRead + Unpin,
    mut server: impl AsyncWrite + Unpin,
    shared: &Shared,
    endpoint: Option<Endpoint>,
) -> io::Result<Refusal> {
    let mut messages = Messages { stream: BufReader::new(client), has_keys: true, unfinished: Message::default() };
    loop {
        let message = match messages.next().await {
            Ok(Ok(message)) => message,
            Ok(Err(refusal)) => return Ok(refusal),
            Err(error) => return server.shutdown().await.and(Err(error)),
        };
        let (payload, scanner) = (&message.payload, &shared.held().scanner);
        let verdict = match endpoint.filter(|_| message.frames[0] & CONTROL == 0) {
            Some(endpoint) => crate::model::check_json(payload, endpoint, &shared.policy(), scanner).await,
            None => {
                crate::scan::in_memory(payload, scanner).await.map_err(|it| Refusal::for_finding("the message", it))
            }
        };
        if let Err(refusal) = verdict {
            return Ok(refusal);
        }
        server.write_all(&message.frames).await?;
        server.flush().await?;
    }
}

/// Runs until a message is refused, or the server is gone.
async fn receive_messages(
    mut server: impl AsyncRead + Unpin,
    mut client: impl AsyncWrite + Unpin,
    mask: &Mask,
) -> io::Result<Refusal> {
    if mask.is_empty() {
        tokio::io::copy(&mut server, &mut client).await?;
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    let mut messages = Messages { stream: BufReader::new(server), has_keys: false, unfinished: Message::default() };
    loop {
        let mut message = match messages.next().await? {
            Ok(message) => message,
            Err(refusal) => return Ok(refusal),
        };
        if mask.bytes(&mut message.payload) {
            message.frames = one_frame(message.frames[0], &message.payload);
        }
        client.write_all(&message.frames).await?;
        client.flush().await?;
    }
}

/// A server's frame with all of `payload`, for a message that began with `first_byte`.
fn one_frame(first_byte: u8, payload: &[u8]) -> Vec<u8> {
    let length = match payload.len() {
        length @ ..126 => vec![length as u8],
        length @ ..0x1_0000 => [&[126][..], &(length as u16).to_be_bytes()].concat(),
        length => [&[127][..], &(length as u64).to_be_bytes()].concat(),
    };
    [&[first_byte | FINAL][..], &length, payload].concat()
}

#[derive(Default)]
struct Message {
    /// The frames, exactly as they arrived.
    frames: Vec<u8>,
    /// The payloads of the frames, unmasked and joined.
    payload: Vec<u8>,
    claim: MemoryClaim,
}

/// Puts the frames of one direction together.
struct Messages<R> {
    stream: BufReader<R>,
    /// Every frame from a client has a masking key, and no frame from a server does.
    has_keys: bool,
    unfinished: Message,
}

impl<R: AsyncRead + Unpin> Messages<R> {
    async fn next(&mut self) -> io::Result<Result<Message, Refusal>> {
        loop {
            let mut head = vec![0; 2];
            self.stream.read_exact(&mut head).await?;
            if head[0] & EXTENSIONS != 0 || (head[1] & HAS_KEY != 0) != self.has_keys {
                return Ok(Err(Refusal::new("this is not a plain WebSocket frame")));
            }
            let short_length = head[1] & !HAS_KEY;
            let length_bytes = match short_length {
                126 => 2,
                127 => 8,
                _ => 0,
            };
            head.resize(2 + length_bytes + if self.has_keys { 4 } else { 0 }, 0);
            self.stream.read_exact(&mut head[2..]).await?;
            let (length, key) = head[2..].split_at(length_bytes);
            let length = length.iter().map(|&byte| u64::from(byte)).reduce(|high, low| high << 8 | low);
            let length = length.unwrap_or(short_length.into());

            // A control frame stands alone, even between the frames of a message.
            let mut alone = Message::default();
            let message = if head[0] & CONTROL != 0 { &mut alone } else { &mut self.unfinished };
            if length.saturating_add(message.frames.len() as u64) > MAX_MESSAGE_BYTES {
                return Ok(Err(Refusal::new("a WebSocket message may be 16 MiB at most")));
            }
            if let Err(refusal) = message.claim.grow(3 * length as usize) {
                return Ok(Err(refusal));
            }
            let mut payload = vec![0; length as usize];
            self.stream.read_exact(&mut payload).await?;
            message.frames.extend(head.iter().chain(&payload));
            for (byte, key) in payload.iter_mut().zip(key.iter().cycle()) {
                *byte ^= key;
            }
            message.payload.append(&mut payload);
            if head[0] & FINAL != 0 {
                return Ok(Ok(mem::take(message)));
            }
        }
    }
}
