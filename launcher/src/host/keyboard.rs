//! Reads the user's input for a command in a sandbox. From a terminal, it tells of Ctrl-V before the command gets that, and keeps
//! the terminal from giving the clipboard away.

use super::{
    clipboard_replies::ClipboardReplies,
    keys::{Keys, PAUSE},
};
use nix::{
    errno::Errno,
    sys::{
        select::{FdSet, select},
        time::TimeVal,
    },
    unistd::read,
};
use std::{
    io::{self, IsTerminal, PipeReader, PipeWriter, stdin},
    os::fd::AsFd,
    thread::{self, JoinHandle},
};
use yolo_protocol::link::process::CHUNK_BYTES;

pub enum Input {
    Bytes(Vec<u8>),
    CtrlV,
    End,
}

/// Once this is dropped, the input is no longer read.
pub struct Keyboard {
    stop: Option<PipeWriter>,
    reader: Option<JoinHandle<()>>,
}

impl Keyboard {
    /// `take` returns whether it wants more.
    pub fn read(take: impl Fn(Input) -> bool + Send + 'static) -> io::Result<Self> {
        let (stopped, stop) = io::pipe()?;
        Ok(Self { stop: Some(stop), reader: Some(thread::spawn(move || relay(&stopped, take))) })
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        drop(self.stop.take());
        // A read of a pipe may wait, if another program reads that too. No question is asked there.
        let _ = self.reader.take().filter(|_| stdin().is_terminal()).map(JoinHandle::join);
    }
}

fn relay(stopped: &PipeReader, take: impl Fn(Input) -> bool) {
    let (input, mut buffer) = (stdin(), vec![0; CHUNK_BYTES]);
    let is_terminal = input.is_terminal();
    let (mut replies, mut keys, mut until_pause) = (ClipboardReplies::default(), Keys::default(), None);
    loop {
        let mut readable = FdSet::new();
        [input.as_fd(), stopped.as_fd()].into_iter().for_each(|descriptor| readable.insert(descriptor));
        // macOS's `poll` does not take terminals.
        let bytes = match select(None, &mut readable, None, None, &mut until_pause.take()) {
            Ok(0) => {
                keys.note_pause();
                continue;
            }
            Ok(_) if readable.contains(stopped.as_fd()) => return,
            outcome => outcome.and_then(|_| read(&input, &mut buffer)).map(|length| &buffer[..length]),
        };
        let wants_more = match bytes {
            Err(Errno::EAGAIN | Errno::EINTR) => true,
            Ok([]) | Err(_) => {
                take(Input::End);
                false
            }
            Ok(bytes) if is_terminal => {
                until_pause = Some(TimeVal::new(PAUSE.as_secs() as _, PAUSE.subsec_micros() as _));
                let kept = replies.emptied(bytes);
                (!keys.has_ctrl_v(bytes) || take(Input::CtrlV)) && (kept.is_empty() || take(Input::Bytes(kept)))
            }
            Ok(bytes) => take(Input::Bytes(bytes.into())),
        };
        if !wants_more {
            return;
        }
    }
}
