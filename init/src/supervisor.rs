//! PID 1's main loop. It reaps processes and forwards signals, until the agent, a guard or the launcher ends.

use crate::{bind::Covers, control::Control, sys, terminal};
use anyhow::{Result, ensure};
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
use std::{
    fs::File,
    os::{fd::AsFd, unix::process::ExitStatusExt},
};
use yolo_protocol::shell_status;

pub struct Supervisor {
    signals: SignalFd,
    covers: Option<Covers>,
}

impl Supervisor {
    /// Blocks every signal, to read them one by one.
    pub fn new() -> Result<Self> {
        SigSet::all().thread_block()?;
        Ok(Self { signals: SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_CLOEXEC)?, covers: None })
    }

    /// The agent is ended if one of these is lost.
    pub fn with_covers(self, covers: Option<Covers>) -> Self {
        Self { covers, ..self }
    }

    /// Returns the agent's exit status, as a shell would give it.
    pub fn watch(&self, agent: Pid, mut control: Option<&mut Control>, tether: Option<&File>) -> Result<u8> {
        loop {
            if let Some(control) = &mut control {
                let watched = [self.signals.as_fd(), control.as_fd()].into_iter().chain(tether.map(File::as_fd));
                let mut ready: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
                ready.extend(self.covers.as_ref().map(Covers::changes));
                poll(&mut ready, PollTimeout::NONE)?;
                let has_tether = tether.is_none() || ready[2].any() == Some(false);
                ensure!(has_tether, "the launcher is gone, so the agent was ended. To carry on: yolo --continue");
                if let Some(covers) = self.covers.as_ref().filter(|_| ready[ready.len() - 1].any() != Some(false)) {
                    covers.check()?;
                    continue;
                }
                if ready[0].any() == Some(false) {
                    control.serve_one()?;
                    continue;
                }
            }
            let Some(info) = self.signals.read_signal()? else { continue };
            match Signal::try_from(info.ssi_signo as i32) {
                Ok(Signal::SIGCHLD) => {}
                Ok(Signal::SIGPIPE) | Err(_) => continue,
                // The agent is not reaped yet, so its pid is still its own.
                Ok(signal) => kill(agent, signal)?,
            }
            // One SIGCHLD may stand for many children.
            while let Some((pid, status)) = sys::wait(libc::WNOHANG | libc::WUNTRACED)? {
                if let Some(signal) = status.stopped_signal() {
                    if pid == agent {
                        resume(agent, signal);
                    }
                } else if pid == agent {
                    return Ok(shell_status(status));
                } else if let Some(Control { guards: Some(guards), .. }) = &mut control
                    && let Some(message) = guards.exit_message(pid, status)
                {
                    return Err(message);
                }
            }
        }
    }

    /// Kills and reaps every other process of the sandbox. Only PID 1 may call this.
    pub fn end_all() {
        assert_eq!(Pid::this().as_raw(), 1);
        // This fails only if no other process is left.
        let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
        while sys::wait(0) != Err(Errno::ECHILD) {}
    }
}

/// Claude Code stops itself on Ctrl-Z, and there is no shell above it to type `fg` into.
fn resume(agent: Pid, signal: i32) {
    if signal == libc::SIGTTIN || signal == libc::SIGTTOU {
        terminal::foreground(agent);
    }
    // The agent may have left its group, so both are tried.
    let _ = killpg(agent, Signal::SIGCONT).or_else(|_| kill(agent, Signal::SIGCONT));
}
