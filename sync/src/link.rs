//! The stream between the host and the copy. It carries messages, and after some of them the content of files.

use serde::{Serialize, de::DeserializeOwned};
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};

/// No frame is larger, so the other end can't make this one hold more at a time.
const MAX_FRAME_BYTES: usize = 16 << 20;
const BUFFER_BYTES: usize = 256 << 10;

/// A frame is one of these, the length of the rest in four bytes, and the rest.
const MESSAGE: u8 = 0;
const CHUNK: u8 = 1;
/// The end of a content. If it could not be read whole, the frame has the reason.
const END: u8 = 2;

pub struct Link {
    input: BufReader<Box<dyn Read + Send>>,
    output: BufWriter<Box<dyn Write + Send>>,
    frame: Vec<u8>,
}

impl Link {
    pub fn new(input: impl Read + Send + 'static, output: impl Write + Send + 'static) -> Self {
        Self {
            input: BufReader::with_capacity(BUFFER_BYTES, Box::new(input)),
            output: BufWriter::with_capacity(BUFFER_BYTES, Box::new(output)),
            frame: Vec::new(),
        }
    }

    /// It is sent at the next `flush`, or before the next wait for the other end.
    pub fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        write_frame(&mut self.output, MESSAGE, &postcard::to_stdvec(message).map_err(io::Error::other)?)
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }

    /// Whether something has arrived that a poll of the stream would not show.
    pub fn has_input(&self) -> bool {
        !self.input.buffer().is_empty()
    }

    pub fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        match self.read_frame()? {
            MESSAGE => postcard::from_bytes(&self.frame).map_err(|_| is_garbled()),
            _ => Err(is_garbled()),
        }
    }

    /// Sends what `write` writes. If that fails, the other end is told why. An error here is the link's own.
    pub fn send_content(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let failure = write(&mut Chunks(&mut self.output)).err().map(|error| error.to_string());
        write_frame(&mut self.output, END, failure.unwrap_or_default().as_bytes())
    }

    /// Passes one content of at most `most_bytes` on. The outer error is the link's own, and the inner one says why this
    /// content did not get through.
    pub fn receive_content(&mut self, to: &mut dyn Write, mut most_bytes: u64) -> io::Result<io::Result<()>> {
        let mut outcome = Ok(());
        loop {
            match self.read_frame()? {
                CHUNK if !self.frame.is_empty() && self.frame.len() as u64 <= most_bytes => {
                    most_bytes -= self.frame.len() as u64;
                    outcome = outcome.and_then(|()| to.write_all(&self.frame));
                }
                END if self.frame.is_empty() => return Ok(outcome),
                END => return Ok(Err(io::Error::other(format!("{:.500}", String::from_utf8_lossy(&self.frame))))),
                _ => return Err(is_garbled()),
            }
        }
    }

    fn read_frame(&mut self) -> io::Result<u8> {
        if !self.has_input() {
            self.output.flush()?;
            self.input.fill_buf()?;
        }
        let mut header = [0; 5];
        self.input.read_exact(&mut header)?;
        let [kind, length @ ..] = header;
        let length = u32::from_le_bytes(length) as usize;
        if length > MAX_FRAME_BYTES {
            return Err(is_garbled());
        }
        self.frame.resize(length, 0);
        self.input.read_exact(&mut self.frame).map(|()| kind)
    }
}

/// Whether this error means that the other end is gone.
pub fn is_closed(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)
}

pub fn is_garbled() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "the sandbox has sent what yolo does not take")
}

fn write_frame(output: &mut impl Write, kind: u8, bytes: &[u8]) -> io::Result<()> {
    output.write_all(&[kind])?;
    output.write_all(&(bytes.len() as u32).to_le_bytes())?;
    output.write_all(bytes)
}

struct Chunks<'a, W>(&'a mut W);

impl<W: Write> Write for Chunks<'_, W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = &bytes[..bytes.len().min(BUFFER_BYTES)];
        if !chunk.is_empty() {
            write_frame(self.0, CHUNK, chunk)?;
        }
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
