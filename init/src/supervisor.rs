//! PID 1's main loop. It reaps processes and forwards signals, until the agent, a guard or the link ends.

use crate::{control::Control, guards::Guards, sys, terminal};
use anyhow::Result;
use nix::{
    errno::Errno,
    libc,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        signal::{SigSet, Signal, kill, killpg},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::Pid,
};
use std::os::{
    fd::{AsFd, BorrowedFd},
    unix::process::ExitStatusExt,
};
use yolo_protocol::shell_status;

pub struct Supervisor {
    signals: SignalFd,
}

pub enum Event {
    Signal(Signal),
    /// With its exit status, as a shell would give it.
    Ended(Pid, u8),
    AskedToEnd,
}

impl AsFd for Supervisor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.signals.as_fd()
    }
}

impl Supervisor {
    /// Blocks every signal, to read them one by one.
    pub fn new() -> Result<Self> {
        SigSet::all().thread_block()?;
        Ok(Self { signals: SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_CLOEXEC)? })
    }

    /// Returns the process's exit status, as a shell would give it.
    pub fn watch(&self, process: Pid) -> Result<u8> {
        loop {
            if let Some(status) = self.take_signal_for(process)? {
                return Ok(status);
            }
        }
    }

    /// Waits for one signal, and forwards it. Returns the process's status if that has ended.
    pub fn take_signal_for(&self, process: Pid) -> Result<Option<u8>> {
        // The process is not reaped yet, so its pid is still its own.
        self.next_signal()?.map(|signal| kill(process, signal)).transpose()?;
        Ok(reap(&[process], None)?.map(|(_, status)| status))
    }

    /// Waits for one signal. Returns it unless it is only about this process or its children.
    pub fn next_signal(&self) -> Result<Option<Signal>> {
        let signal = self.signals.read_signal()?.and_then(|info| Signal::try_from(info.ssi_signo as i32).ok());
        Ok(signal.filter(|signal| ![Signal::SIGCHLD, Signal::SIGPIPE].contains(signal)))
    }

    /// For PID 1. It serves the control socket until one of the `vital` processes ends, a signal comes, or the host says to end.
    pub fn next_event(&self, vital: &[Pid], control: &mut Control) -> Result<Event> {
        while control.ending.is_none() {
            let mut ready = [self.as_fd(), control.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            poll(&mut ready, PollTimeout::NONE)?;
            if ready[0].any() == Some(false) {
                control.serve_one()?;
            } else if let Some(signal) = self.next_signal()? {
                return Ok(Event::Signal(signal));
            } else if let Some((pid, status)) = reap(vital, control.guards.as_mut())? {
                return Ok(Event::Ended(pid, status));
            }
        }
        Ok(Event::AskedToEnd)
    }

    /// No other process of the sandbox runs its program after this. Only PID 1 may call it.
    pub fn kill_all() {
        assert_eq!(Pid::this().as_raw(), 1);
        // This fails only if no other process is left.
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
    }

    /// Returns once the kernel has freed all that the killed processes had.
    pub fn reap_all() {
        while sys::wait(0) != Err(Errno::ECHILD) {}
    }
}

/// Returns the first of `vital` that has ended. One SIGCHLD may stand for many children.
fn reap(vital: &[Pid], mut guards: Option<&mut Guards>) -> Result<Option<(Pid, u8)>> {
    while let Some((pid, status)) = sys::wait(libc::WNOHANG | libc::WUNTRACED)? {
        match (status.stopped_signal(), vital.contains(&pid)) {
            (Some(signal), true) => resume(pid, signal),
            (Some(_), false) => {}
            (None, true) => return Ok(Some((pid, shell_status(status)))),
            (None, false) => guards.as_mut().and_then(|guards| guards.exit_message(pid, status)).map_or(Ok(()), Err)?,
        }
    }
    Ok(None)
}

/// Claude Code stops itself on Ctrl-Z, and there is no shell above it to type `fg` into.
fn resume(agent: Pid, signal: i32) {
    if signal == libc::SIGTTIN || signal == libc::SIGTTOU {
        terminal::foreground(agent);
    }
    // The agent may have left its group, so both are tried.
    let _ = killpg(agent, Signal::SIGCONT).or_else(|_| kill(agent, Signal::SIGCONT));
}
