//! Joins a socket to one stream of the link.

use super::{FRAME_BYTES, LOCALHOST};
use bytes::{Bytes, BytesMut};
use h2::{RecvStream, SendStream};
use std::{future::poll_fn, io, net::SocketAddr};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
    task::yield_now,
};

/// Either the socket or the stream has failed.
pub struct Broken;

pub async fn connect_to_localhost(port: u16) -> io::Result<TcpStream> {
    TcpStream::connect(&LOCALHOST.map(|address| SocketAddr::new(address, port))[..]).await
}

/// Closes `socket` so that its peer sees an error, and not an orderly end.
pub fn reset(socket: TcpStream) {
    // This fails only if the connection has ended already.
    let _ = socket.set_zero_linger();
}

/// Like `carry`, and a broken stream resets the connection.
pub async fn carry_tcp(
    mut socket: TcpStream,
    send: SendStream<Bytes>,
    receive: impl Future<Output = Result<RecvStream, h2::Error>>,
) {
    // This fails only if the connection has ended already, which the copying then finds.
    let _ = socket.set_nodelay(true);
    if carry(socket.split(), send, receive, false).await.is_err() {
        reset(socket);
    }
}

/// Copies both ways, until both directions have ended. The end of one is passed on by itself. As in TCP, a failure ends
/// both, and only the bytes that need no waiting still arrive. But if the socket `has_last_word`, all that it has written
/// arrives even once it takes no more.
pub async fn carry(
    (reader, writer): (impl AsyncRead + Unpin, impl AsyncWrite + Unpin),
    mut send: SendStream<Bytes>,
    receive: impl Future<Output = Result<RecvStream, h2::Error>>,
    has_last_word: bool,
) -> Result<(), Broken> {
    let (outward, inward) = (write_out(receive, writer, has_last_word), read_in(reader, &mut send, has_last_word));
    let carried = tokio::try_join!(or_last_turn(outward), or_last_turn(inward));
    if carried.is_err() {
        // To drop the stream discards what is queued for it, so let that go out first.
        yield_now().await;
    }
    carried.map(drop)
}

/// When `direction` fails, the other gets one more turn to pass on what it has.
async fn or_last_turn(direction: impl Future<Output = Option<()>>) -> Result<(), Broken> {
    if direction.await.is_some() {
        return Ok(());
    }
    yield_now().await;
    Err(Broken)
}

async fn read_in(
    mut socket: impl AsyncRead + Unpin,
    stream: &mut SendStream<Bytes>,
    has_last_word: bool,
) -> Option<()> {
    let mut buffer = BytesMut::new();
    loop {
        // Small reads share one buffer, and a large one gets a whole frame.
        if buffer.capacity() < FRAME_BYTES as usize / 4 {
            buffer.reserve(FRAME_BYTES as usize);
        }
        let read = tokio::select! {
            read = socket.read_buf(&mut buffer) => read,
            _ = poll_fn(|context| stream.poll_reset(context)) => return None,
        };
        // A Unix socket that is closed with input unread has this error once all of its output is read.
        let is_closed = |error: &io::Error| has_last_word && error.kind() == io::ErrorKind::ConnectionReset;
        let length = if read.as_ref().is_err_and(is_closed) { 0 } else { read.ok()? };
        if length == 0 {
            return stream.send_data(Bytes::new(), true).ok();
        }
        stream.reserve_capacity(length);
        while stream.capacity() == 0 {
            poll_fn(|context| stream.poll_capacity(context)).await?.ok()?;
        }
        stream.send_data(buffer.split().freeze(), false).ok()?;
    }
}

async fn write_out(
    stream: impl Future<Output = Result<RecvStream, h2::Error>>,
    mut socket: impl AsyncWrite + Unpin,
    may_discard: bool,
) -> Option<()> {
    let mut stream = stream.await.ok()?;
    while let Some(bytes) = stream.data().await {
        let bytes = bytes.ok()?;
        (socket.write_all(&bytes).await.is_ok() || may_discard).then_some(())?;
        // Only now may the other end send more.
        stream.flow_control().release_capacity(bytes.len()).ok()?;
    }
    (socket.shutdown().await.is_ok() || may_discard).then_some(())
}
