//! The agent's output, where it comes through two of the launcher's pipes and not through the engine. All of it is then
//! here once PID 1 has ended, so the user need not wait while the engine takes the sandbox down.

use super::tether::make_pipe;
use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use std::{
    fs::File,
    io::{self, ErrorKind, PipeReader, PipeWriter, Read, Write},
    os::fd::AsFd,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread::{self, JoinHandle},
    time::Duration,
};
use yolo_protocol::OUTPUTS;

pub struct Output {
    /// For what the runtime's client has to say.
    errors: File,
    /// To close it tells the relays that no more will come.
    running: PipeWriter,
    relays: Vec<JoinHandle<io::Result<()>>>,
}

impl Output {
    pub fn start(pipes: &Path) -> Result<Self> {
        let ((ended, running), mut relays) = (io::pipe()?, Vec::new());
        for (name, to) in OUTPUTS.into_iter().zip([io::stdout().as_fd(), io::stderr().as_fd()]) {
            let (path, ended, to) = (pipes.join(name), ended.try_clone()?, to.try_clone_to_owned()?.into());
            let from = make_pipe(&path)?;
            relays.push(thread::spawn(move || relay(from, &to, &ended).inspect_err(|_| keep_broken(path))));
        }
        Ok(Self { errors: File::options().write(true).open(pipes.join(OUTPUTS[1]))?, running, relays })
    }

    /// The client outlasts the launcher, so it must not keep the user's streams open.
    pub fn detach(&self, client: &mut Command) -> io::Result<()> {
        client.stdout(Stdio::null()).stderr(self.errors.try_clone()?);
        Ok(())
    }

    /// Call it once the sandbox has ended. Returns when all is passed on.
    pub fn finish(self) -> Result<()> {
        drop(self.running);
        let outcomes = Vec::from_iter(self.relays.into_iter().map(|relay| relay.join().expect("it does not panic")));
        let failure = outcomes.into_iter().filter_map(Result::err).find(|error| error.kind() != ErrorKind::BrokenPipe);
        failure.map_or(Ok(()), Err).context("can't write the agent's output")
    }
}

fn relay(mut from: File, mut to: &File, ended: &PipeReader) -> io::Result<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let mut watched = [ended.as_fd(), from.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        // A signal has interrupted it.
        if poll(&mut watched, PollTimeout::NONE).is_err() {
            continue;
        } else if watched[1].any() == Some(false) {
            return Ok(());
        }
        let mut rest = from.read(&mut buffer).map(|length| &buffer[..length])?;
        while !rest.is_empty() {
            match to.write(rest) {
                // Another program may have made the user's stream non-blocking.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    _ = poll(&mut [PollFd::new(to.as_fd(), PollFlags::POLLOUT)], PollTimeout::NONE);
                }
                written => rest = &rest[written?..],
            }
        }
    }
}

/// A write to the pipe now fails, as it should. But to open it anew, as `>/dev/stderr` does, would wait for a reader.
fn keep_broken(pipe: PathBuf) {
    thread::spawn(move || {
        while File::open(&pipe).is_ok() {
            thread::sleep(Duration::from_millis(100));
        }
    });
}
