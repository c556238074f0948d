//! The parent of each command that the host runs. It carries the command's streams, signals and status over the link.

use crate::{agent::Agent, supervisor::Supervisor};
use anyhow::Result;
use nix::{
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    pty::openpty,
    sys::{
        signal::{Signal, kill, killpg},
        socket::{MsgFlags, send},
    },
    unistd::{Pid, pipe, pipe2, read, write},
};
use rustix::termios::{Winsize, tcsetwinsize};
use std::{
    ffi::OsString,
    fs::File,
    io::{self, Read, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::net::UnixStream,
    },
};
use yolo_protocol::link::process::{CHUNK_BYTES, Frame, Streams};

struct Attendant {
    host: UnixStream,
    command: Pid,
    /// This end of each of the command's standard streams, until it is closed.
    streams: [Option<OwnedFd>; 3],
    /// What neither has taken yet.
    for_command: Vec<u8>,
    for_host: Vec<u8>,
    buffer: Vec<u8>,
}

/// This process must lead a session of its own.
pub fn run(
    supervisor: &Supervisor,
    agent: &Agent,
    command: &[String],
    streams: Streams,
    mut host: UnixStream,
) -> Result<u8> {
    let command = Vec::from_iter(command.iter().map(OsString::from));
    let (theirs, ours): ([OwnedFd; 3], _) = match streams {
        Streams::Direct => {
            // PID 1's own stream leads to a file of the host's, so that gets only the first words.
            let (errors, its_errors) = pipe2(OFlag::O_NONBLOCK)?;
            let theirs = [host.try_clone()?.into(), host.into(), its_errors];
            let status = supervisor.watch(agent.spawn_with_streams(&command, theirs, true)?);
            let _ = io::copy(&mut File::from(errors).take(1024), &mut io::stderr());
            return status;
        }
        Streams::Pipes => {
            let [input, output, errors] = [pipe()?, pipe()?, pipe()?];
            ([input.0, output.1, errors.1], [Some(input.1), Some(output.0), Some(errors.0)])
        }
        Streams::Terminal(rows, columns) => {
            let terminal = openpty(None, None)?;
            resize(&terminal.master, rows, columns);
            rustix::process::ioctl_tiocsctty(&terminal.slave)?;
            let theirs = [terminal.slave.try_clone()?, terminal.slave.try_clone()?, terminal.slave];
            (theirs, [Some(terminal.master.try_clone()?), Some(terminal.master), None])
        }
    };
    ours.iter().flatten().try_for_each(|stream| fcntl(stream, FcntlArg::F_SETFL(OFlag::O_NONBLOCK)).map(drop))?;
    let command = match agent.spawn_with_streams(&command, theirs, false) {
        Ok(command) => command,
        Err(error) => {
            let frames = [Frame::Data(2, format!("yolo: {error:#}\n").into()), Frame::Exit(yolo_protocol::FAILURE)];
            return Ok(frames.iter().try_for_each(|frame| host.write_all(&frame.encode())).map(|()| 0)?);
        }
    };
    let (for_command, for_host, buffer) = (Vec::new(), Vec::new(), vec![0; CHUNK_BYTES]);
    if (Attendant { host, command, streams: ours, for_command, for_host, buffer }).attend(supervisor).is_err() {
        // The host has gone. The command may have too.
        let _ = killpg(command, Signal::SIGHUP);
    }
    Ok(0)
}

fn resize(terminal: &OwnedFd, ws_row: u16, ws_col: u16) {
    // It fails only for a pipe.
    let _ = tcsetwinsize(terminal, Winsize { ws_row, ws_col, ws_xpixel: 0, ws_ypixel: 0 });
}

impl Attendant {
    fn attend(mut self, supervisor: &Supervisor) -> Result<()> {
        loop {
            let (has_signal, has_frame) = self.wait(supervisor)?;
            if has_frame {
                self.take_frame()?;
            }
            if has_signal && let Some(status) = supervisor.take_signal_for(self.command)? {
                // What the command has left running may write for ever.
                for _ in (0..64).take_while(|_| self.read_outputs()) {}
                return Ok(self.host.write_all(&[self.for_host, Frame::Exit(status).encode()].concat())?);
            }
            self.write_input();
            if self.for_host.is_empty() {
                self.read_outputs();
            }
            if !self.for_host.is_empty() {
                match send(self.host.as_raw_fd(), &self.for_host, MsgFlags::MSG_DONTWAIT) {
                    Err(Errno::EAGAIN) => {}
                    sent => drop(self.for_host.drain(..sent?)),
                }
            }
        }
    }

    /// Returns whether there is a signal, and whether there is a frame. More output is read only once the last is sent.
    fn wait(&self, supervisor: &Supervisor) -> Result<(bool, bool)> {
        let mut watched = vec![(supervisor.as_fd(), PollFlags::POLLIN), (self.host.as_fd(), PollFlags::POLLIN)];
        let [input, outputs @ ..] = self.streams.each_ref().map(|stream| stream.as_ref().map(AsFd::as_fd));
        watched.extend(input.filter(|_| !self.for_command.is_empty()).map(|input| (input, PollFlags::POLLOUT)));
        if self.for_host.is_empty() {
            watched.extend(outputs.into_iter().flatten().map(|output| (output, PollFlags::POLLIN)));
        } else {
            watched.push((self.host.as_fd(), PollFlags::POLLOUT));
        }
        let mut watched = Vec::from_iter(watched.into_iter().map(|(fd, flags)| PollFd::new(fd, flags)));
        poll(&mut watched, PollTimeout::NONE)?;
        Ok((watched[0].any() != Some(false), watched[1].any() != Some(false)))
    }

    fn take_frame(&mut self) -> Result<()> {
        match Frame::read(&self.host)? {
            Frame::Data(_, bytes) => self.for_command.extend(bytes),
            Frame::Close(stream) => self.streams[usize::from(stream)] = None,
            // The command is not reaped yet, so its pid is still its own.
            Frame::Signal(number) => kill(self.command, Signal::try_from(i32::from(number))?)?,
            Frame::Resize(rows, columns) => self.streams[1].iter().for_each(|terminal| resize(terminal, rows, columns)),
            Frame::Taken | Frame::Exit(_) => {}
        }
        Ok(())
    }

    fn write_input(&mut self) {
        let Some(input) = self.streams[0].as_ref().filter(|_| !self.for_command.is_empty()) else { return };
        match write(input, &self.for_command) {
            Err(Errno::EAGAIN) => {}
            // Nothing reads it any more, so the host is not asked for more.
            Err(_) => self.streams[0] = None,
            Ok(length) => drop(self.for_command.drain(..length)),
        }
        if self.for_command.is_empty() {
            self.for_host.extend(Frame::Taken.encode());
        }
    }

    /// Returns whether there was any.
    fn read_outputs(&mut self) -> bool {
        let before = self.for_host.len();
        for (number, stream) in (1..).zip(&mut self.streams[1..]) {
            match stream.as_ref().map(|output| read(output, &mut self.buffer)) {
                None | Some(Err(Errno::EAGAIN)) => {}
                Some(Ok(0) | Err(_)) => *stream = None,
                Some(Ok(length)) => self.for_host.extend(Frame::Data(number, self.buffer[..length].into()).encode()),
            }
        }
        self.for_host.len() > before
    }
}
