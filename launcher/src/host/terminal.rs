//! The user's terminal.

use anyhow::Result;
use nix::{
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::stat::{FileStat, fstat, stat},
    sys::termios::{FlushArg, SetArg, Termios, tcflush, tcgetattr, tcsetattr},
    unistd::{getpgrp, tcgetpgrp},
};
use std::{
    fs::File,
    io::{BufRead, BufReader, IsTerminal, Write, stderr, stdin, stdout},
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
        Self::open().filter(|_| stdin().is_terminal() && stderr().is_terminal() && is_in_foreground())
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

/// Puts standard input back as it was. A client that is killed leaves it raw, and Apple's leaves it non-blocking.
pub struct SavedInputModes {
    terminal: Option<Termios>,
    flags: Option<OFlag>,
}

impl SavedInputModes {
    pub fn save() -> Self {
        let flags = fcntl(stdin(), FcntlArg::F_GETFL).ok().map(OFlag::from_bits_retain);
        Self { terminal: tcgetattr(stdin()).ok(), flags }
    }
}

impl Drop for SavedInputModes {
    /// If the terminal has gone, there is nothing to put back.
    fn drop(&mut self) {
        if let Some(modes) = self.terminal.as_ref().filter(|_| is_in_foreground()) {
            let _ = tcsetattr(stdin(), SetArg::TCSANOW, modes);
        }
        if let Some(flags) = self.flags {
            let _ = fcntl(stdin(), FcntlArg::F_SETFL(flags));
        }
    }
}

pub fn input_is_null() -> bool {
    let identity = |stat: nix::Result<FileStat>| stat.ok().map(|found| (found.st_dev, found.st_ino));
    identity(fstat(stdin())) == identity(stat("/dev/null"))
}

pub fn is_in_foreground() -> bool {
    File::open("/dev/tty").is_ok_and(|terminal| tcgetpgrp(terminal) == Ok(getpgrp()))
}
