//! What goes over a `Spawn` stream: a `Task`, and then `Frame`s both ways.

use serde::{Deserialize, Serialize};
use std::io::{self, Read};

/// The most bytes in one frame.
pub const CHUNK_BYTES: usize = 128 << 10;

#[derive(Serialize, Deserialize)]
pub enum Task {
    /// A command, as confined as the agent.
    Run { command: Vec<String>, streams: Streams },
    /// `yolo-init status --follow`, with the stream as its input and output.
    Status,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Streams {
    Pipes,
    /// With its rows and columns.
    Terminal(u16, u16),
    /// The stream itself is the command's input and output, so there are no frames.
    Direct,
}

/// `Data` and `Close` have the number of a standard stream.
#[derive(Debug, PartialEq)]
pub enum Frame {
    /// But for a keyboard's, the host sends more input only once the last is `Taken`, so that unread input does not pile up.
    Data(u8, Vec<u8>),
    Taken,
    /// The input has ended, or no one reads that output any more.
    Close(u8),
    Signal(u8),
    Resize(u16, u16),
    /// The command's status, as a shell would give it. No frame follows.
    Exit(u8),
}

impl Frame {
    pub fn encode(&self) -> Vec<u8> {
        let (head, rest): (&[u8], &[u8]) = match self {
            Self::Data(stream, bytes) => (&[b'd', *stream], bytes),
            Self::Taken => (b"t", &[]),
            Self::Close(stream) => (&[b'c', *stream], &[]),
            Self::Signal(number) => (&[b's', *number], &[]),
            Self::Resize(rows, columns) => (b"r", &[rows.to_be_bytes(), columns.to_be_bytes()].concat()),
            Self::Exit(status) => (&[b'x', *status], &[]),
        };
        [&((head.len() + rest.len()) as u32).to_be_bytes(), head, rest].concat()
    }

    pub fn read(from: impl Read) -> io::Result<Self> {
        Ok(match super::read_with_length(from)?[..] {
            [b'd', stream @ 0..3, ref bytes @ ..] => Self::Data(stream, bytes.to_vec()),
            [b't'] => Self::Taken,
            [b'c', stream @ 0..3] => Self::Close(stream),
            [b's', number] => Self::Signal(number),
            [b'r', a, b, c, d] => Self::Resize(u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d])),
            [b'x', status] => Self::Exit(status),
            _ => return Err(io::ErrorKind::InvalidData.into()),
        })
    }
}
