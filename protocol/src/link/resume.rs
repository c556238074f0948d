//! Lets a link outlast its connection, so that nothing above it sees a drop.
//!
//! Each end keeps what it has sent until the other has counted it. A packet is the count of bytes that its sender has
//! received, a length, and that many bytes. The first on each connection is empty, and says where the other is to go on.

use super::Wire;
use std::{
    collections::VecDeque,
    io,
    sync::{Mutex, MutexGuard},
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, DuplexStream},
    sync::Notify,
    time::timeout,
};

/// How long each end waits for a new connection.
pub const PATIENCE: Duration = Duration::from_secs(3600);
/// A packet is sent at least this often, and a connection counts as dropped after four times as long with none.
const PULSE: Duration = Duration::from_secs(5);
const PACKET_BYTES: usize = 64 << 10;
const MOST_UNCOUNTED_BYTES: usize = 1 << 20;
/// In place of a length, it says that the link has ended.
const END: u32 = u32::MAX;

pub struct Resumable {
    inner: DuplexStream,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    /// What the other end has not counted, and how many bytes came before that.
    uncounted: VecDeque<u8>,
    counted: u64,
    received: u64,
}

impl Resumable {
    /// Also returns the stream that the link runs over.
    pub fn new() -> (Self, DuplexStream) {
        let (inner, outer) = tokio::io::duplex(4 * PACKET_BYTES);
        (Self { inner, counts: Mutex::default() }, outer)
    }

    /// Returns once either end has closed the link. After an error, or if this is cancelled, it can go on with another wire.
    pub async fn run_over(&mut self, wire: impl Wire, when_connected: impl FnOnce()) -> io::Result<()> {
        let ((from_wire, mut to_wire), (mut from_link, mut to_link)) =
            (tokio::io::split(wire), tokio::io::split(&mut self.inner));
        let (mut from_wire, has_received) = (BufReader::new(from_wire), Notify::new());
        let counts = || -> MutexGuard<'_, Counts> { self.counts.lock().expect("nothing has panicked") };

        let received = counts().received;
        write_packet(&mut to_wire, received, &[]).await?;
        let (count, Some(_)) = read_packet(&mut from_wire).await? else { return Ok(()) };
        counts().note_counted(count)?;
        when_connected();

        let send = async {
            let (mut buffer, mut told) = (vec![0; PACKET_BYTES], received);
            let again = Vec::from(counts().uncounted.clone());
            for packet in again.chunks(PACKET_BYTES) {
                write_packet(&mut to_wire, received, packet).await?;
            }
            loop {
                let has_room = counts().uncounted.len() < MOST_UNCOUNTED_BYTES;
                let length = tokio::select! {
                    length = from_link.read(&mut buffer), if has_room => match length? {
                        0 => return to_wire.write_all(&header(told, END)).await,
                        length => length,
                    },
                    woken = timeout(PULSE, has_received.notified()) => match woken {
                        Ok(()) if counts().received - told < PACKET_BYTES as u64 => continue,
                        _ => 0,
                    },
                };
                counts().uncounted.extend(&buffer[..length]);
                told = counts().received;
                write_packet(&mut to_wire, told, &buffer[..length]).await?;
            }
        };
        let receive = async {
            while let (count, Some(bytes)) = read_packet(&mut from_wire).await? {
                counts().note_counted(count)?;
                let mut rest = &bytes[..];
                while !rest.is_empty() {
                    // If the link is closed, the other direction says so.
                    let length = to_link.write(rest).await.unwrap_or(rest.len());
                    counts().received += length as u64;
                    rest = &rest[length..];
                }
                has_received.notify_one();
            }
            Ok(())
        };
        tokio::select! {
            ended = send => ended,
            ended = receive => ended,
        }
    }
}

/// Tells an end that wants to go on that the link is no more.
pub async fn refuse(wire: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    wire.write_all(&header(0, END)).await
}

impl Counts {
    fn note_counted(&mut self, count: u64) -> io::Result<()> {
        let new = count.checked_sub(self.counted).filter(|new| *new <= self.uncounted.len() as u64);
        self.uncounted.drain(..new.ok_or(io::ErrorKind::InvalidData)? as usize);
        self.counted = count;
        Ok(())
    }
}

fn header(count: u64, length: u32) -> Vec<u8> {
    [&count.to_be_bytes()[..], &length.to_be_bytes()].concat()
}

async fn write_packet(to: &mut (impl AsyncWrite + Unpin), count: u64, bytes: &[u8]) -> io::Result<()> {
    to.write_all(&[&header(count, bytes.len() as u32), bytes].concat()).await
}

/// It has no bytes if the link has ended.
async fn read_packet(from: &mut (impl AsyncRead + Unpin)) -> io::Result<(u64, Option<Vec<u8>>)> {
    let read = async {
        let (count, mut bytes) = match (from.read_u64().await?, from.read_u32().await?) {
            (count, END) => return Ok((count, None)),
            (count, length) if length as usize <= PACKET_BYTES => (count, vec![0; length as usize]),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        };
        from.read_exact(&mut bytes).await.map(|_| (count, Some(bytes)))
    };
    timeout(PULSE * 4, read).await?
}

#[cfg(test)]
mod tests {
    use super::*;
    use tokio::io::{copy, duplex, split};

    #[tokio::test]
    async fn every_byte_arrives_once_wherever_the_connections_are_cut() {
        let text: Vec<u8> = (0..3_000_000u32).map(|n| (n % 251) as u8).collect();
        let ((mut one, near), (mut other, far)) = (Resumable::new(), Resumable::new());
        let connect_again_and_again = async {
            for round in 1u64.. {
                let ((wire, left), (others_wire, right)) = (duplex(9000), duplex(9000));
                let ((from_left, mut to_left), (from_right, mut to_right)) = (split(left), split(right));
                let (mut from_left, mut from_right) =
                    (from_left.take(round * 7919 % 300_000), from_right.take(round * 104_729 % 300_000));
                tokio::select! {
                    _ = one.run_over(wire, || ()) => {}
                    _ = other.run_over(others_wire, || ()) => {}
                    _ = copy(&mut from_left, &mut to_right) => {}
                    _ = copy(&mut from_right, &mut to_left) => {}
                }
            }
        };
        let ((mut echoed, mut to_near), (mut from_far, mut to_far)) = (split(near), split(far));
        let mut back = vec![0; text.len()];
        tokio::select! {
            () = connect_again_and_again => {}
            _ = copy(&mut from_far, &mut to_far) => {}
            _ = async { tokio::join!(to_near.write_all(&text), echoed.read_exact(&mut back)) } => {}
        }
        assert!(back == text);
    }
}
