//! The user's terminal.

use anyhow::Result;
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, poll},
    sys::termios::{FlushArg, SetArg, Termios, cfmakeraw, tcdrain, tcflush, tcgetattr, tcsetattr},
    unistd::{getpgrp, tcgetpgrp, write},
};
use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal, Write, stderr, stdin, stdout},
    os::fd::BorrowedFd,
};
use yolo_protocol::printable;

/// The user's terminal, wherever the standard streams lead.
pub struct Terminal(File);

impl Terminal {
    pub fn open() -> Option<Self> {
        File::options().read(true).write(true).open("/dev/tty").ok().map(Self)
    }

    /// For a question that can wait: the terminal, unless yolo is in a pipeline or in the background.
    pub fn if_attended() -> Option<Self> {
        let is_in_foreground = |terminal: &Self| tcgetpgrp(&terminal.0) == Ok(getpgrp());
        Self::open().filter(|_| stdin().is_terminal() && stderr().is_terminal()).filter(is_in_foreground)
    }

    /// Shows `text`, which has been printed, if it did not go to the terminal.
    pub fn repeat_redirected_output(&mut self, text: &str) -> Result<()> {
        if stdout().is_terminal() { Ok(()) } else { self.show(text) }
    }

    pub fn show(&mut self, text: &str) -> Result<()> {
        Ok(self.0.write_all(printable(text).as_bytes())?)
    }

    /// The answer's first letter: `n` for none, and `q` at the end of input.
    pub fn ask(&mut self, question: &str) -> Result<char> {
        // What was typed before the question, or sent by the terminal at the agent's bidding, is no answer to it.
        tcflush(&self.0, FlushArg::TCIFLUSH)?;
        write!(self.0, "yolo: {question} ")?;
        let mut line = String::new();
        if BufReader::new(&self.0).read_line(&mut line)? == 0 {
            return Ok('q');
        }
        let answer = line.trim().to_lowercase();
        Ok(["yes", "all", "quit"]
            .iter()
            .find(|word| word.starts_with(&answer))
            .and(answer.chars().next())
            .unwrap_or('n'))
    }
}

/// While this lasts, each key reaches the program as it is.
pub struct RawMode(Termios);

impl RawMode {
    /// A job in the background waits here for `fg`.
    pub fn enter() -> Result<Self> {
        tcdrain(stdin())?;
        let mut modes = tcgetattr(stdin())?;
        let saved = Self(modes.clone());
        cfmakeraw(&mut modes);
        Ok(tcsetattr(stdin(), SetArg::TCSANOW, &modes).map(|()| saved)?)
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        // If the terminal has gone, there is nothing to put back.
        let _ = tcsetattr(stdin(), SetArg::TCSANOW, &self.0);
    }
}

/// The rows and columns, if standard input is a terminal.
pub fn size() -> Option<(u16, u16)> {
    rustix::termios::tcgetwinsize(stdin()).ok().map(|size| (size.ws_row, size.ws_col))
}

/// Another program may have made the user's stream non-blocking.
pub fn write_all(stream: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match write(stream, bytes) {
            Err(Errno::EAGAIN | Errno::EINTR) => _ = poll(&mut [PollFd::new(stream, PollFlags::POLLOUT)], 100u8),
            written => bytes = &bytes[written?..],
        }
    }
    Ok(())
}
