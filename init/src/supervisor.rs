//! PID 1's main loop. It reaps processes and forwards signals, until the agent, a guard or the launcher ends.

use crate::{control::Control, copy, sys, terminal};
use anyhow::{Result, bail, ensure};
use nix::{
    errno::Errno,
    libc,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        signal::{SigSet, Signal, kill, killpg},
        signalfd::{SfdFlags, SignalFd},
    },
    unistd::{Pid, dup2_stdin},
};
use std::{
    fs::File,
    os::{fd::AsFd, unix::process::ExitStatusExt},
};
use yolo_protocol::{FAILURE, shell_status};

pub struct Supervisor {
    signals: SignalFd,
}

impl Supervisor {
    /// Blocks every signal, to read them one by one.
    pub fn new() -> Result<Self> {
        SigSet::all().thread_block()?;
        Ok(Self { signals: SignalFd::with_flags(&SigSet::all(), SfdFlags::SFD_CLOEXEC)? })
    }

    /// Returns the process's exit status, as a shell would give it.
    pub fn watch(&self, process: Pid) -> Result<u8> {
        Ok(self.wait_for(process, None, None, None)?.1)
    }

    /// The same for a sandbox's agent. If it has a `copy` of a workspace, that then gets the time to send the last changes.
    pub fn watch_session(
        &self,
        agent: Pid,
        copy: Option<Pid>,
        control: &mut Control,
        tether: Option<&File>,
    ) -> Result<u8> {
        let (ended, status) = self.wait_for(agent, copy, Some(control), tether)?;
        match copy {
            // The launcher has closed the link, and says why.
            Some(copy) if ended == copy && status == 0 => Ok(FAILURE),
            Some(copy) if ended == copy => bail!(
                "the process that carries the agent's changes to you has ended, and so has the agent. To carry on: yolo --continue"
            ),
            Some(copy) => {
                // In Apple's `container`, input that nothing reads holds up the link.
                dup2_stdin(File::open("/dev/null")?)?;
                if [copy::AGENT_EXITED, Signal::SIGCONT].into_iter().all(|signal| kill(copy, signal).is_ok()) {
                    self.wait_for(copy, None, Some(control), tether)?;
                }
                Ok(status)
            }
            None => Ok(status),
        }
    }

    /// Returns whichever of `agent` and `other` ends first, with its status. Signals go to the first.
    fn wait_for(
        &self,
        agent: Pid,
        other: Option<Pid>,
        mut control: Option<&mut Control>,
        tether: Option<&File>,
    ) -> Result<(Pid, u8)> {
        loop {
            if let Some(control) = &mut control {
                let watched = [self.signals.as_fd(), control.as_fd()].into_iter().chain(tether.map(File::as_fd));
                let mut ready: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
                poll(&mut ready, PollTimeout::NONE)?;
                let has_tether = tether.is_none() || ready[2].any() == Some(false);
                ensure!(has_tether, "the launcher is gone, so the agent was ended. To carry on: yolo --continue");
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
                } else if pid == agent || Some(pid) == other {
                    return Ok((pid, shell_status(status)));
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
