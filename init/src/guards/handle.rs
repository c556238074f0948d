//! PID 1's handle to one guard: its process, and the channel to it.

use super::messages::{self, Report};
use anyhow::{Context, Error, Result, anyhow};
use nix::{libc, unistd::Pid};
use serde::{Serialize, de::DeserializeOwned};
use std::{
    io::{self, BufRead, BufReader, Read},
    marker::PhantomData,
    os::{
        fd::OwnedFd,
        unix::{
            net::UnixStream,
            process::{CommandExt, ExitStatusExt},
        },
    },
    process::{Child, Command, ExitStatus, Stdio},
    time::Duration,
};
use yolo_protocol::shell_status;

/// A guard that takes longer to answer counts as dead.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);
/// A broken guard must not be able to fill PID 1's memory.
const MAX_REPORT_BYTES: u64 = 64 << 10;

/// A guard that reports `Ready` once, and then takes each `Order`.
pub struct Guard<Ready, Order> {
    name: &'static str,
    process: Child,
    channel: BufReader<UnixStream>,
    messages: PhantomData<(Ready, Order)>,
}

impl<Ready: DeserializeOwned, Order: Serialize> Guard<Ready, Order> {
    /// Runs `yolo-init guard ROLE`. As a new program with no environment, it has nothing of PID 1's memory.
    pub fn spawn(name: &'static str, role: &str) -> Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        ours.set_write_timeout(Some(ANSWER_TIMEOUT))?;
        // It keeps standard error until its `main` runs, so that the dynamic loader can say what it lacks.
        let process = Command::new("/proc/self/exe")
            .arg0("yolo-init")
            .args(["guard", role])
            .env_clear()
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .spawn()
            .with_context(|| format!("can't start the {name}"))?;
        Ok(Self { name, process, channel: BufReader::new(ours), messages: PhantomData })
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.process.id() as i32)
    }

    pub fn end(&mut self) {
        // It may have ended by itself.
        let _ = self.process.kill();
    }

    pub fn send_settings(&mut self, settings: &impl Serialize) -> Result<()> {
        self.send(settings)
    }

    pub fn wait_until_ready(&mut self) -> Result<Ready> {
        match self.read_report() {
            Ok(Report::Ready(ready)) => Ok(ready),
            other => Err(self.unexpected(other)),
        }
    }

    /// Returns once the order is in force.
    pub fn order(&mut self, order: &Order) -> Result<()> {
        self.send(order)?;
        match self.read_report() {
            Ok(Report::Done) => Ok(()),
            other => Err(self.unexpected(other)),
        }
    }

    /// Why the agent is being ended, now that this guard has exited with `status`.
    pub fn exit_message(&mut self, status: ExitStatus) -> Error {
        let cause = match self.read_report() {
            Ok(Report::Failed { cause }) => cause,
            _ if status.signal() == Some(libc::SIGSYS) => {
                "seccomp ended it for a system call that is not on its allow list; please report this".to_owned()
            }
            _ => format!("status {}", shell_status(status)),
        };
        anyhow!("the {} died ({cause}), so the agent was ended. To carry on: yolo --continue", self.name)
    }

    fn send(&mut self, message: &impl Serialize) -> Result<()> {
        messages::send(self.channel.get_ref(), message).map_err(|error| self.unexpected(Err(error)))
    }

    fn read_report(&mut self) -> io::Result<Report<Ready>> {
        let mut line = String::new();
        (&mut self.channel).take(MAX_REPORT_BYTES).read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }

    /// The error for a missing or unexpected report.
    fn unexpected(&mut self, report: io::Result<Report<Ready>>) -> Error {
        match report {
            Ok(Report::Failed { cause }) => anyhow!(cause),
            Ok(_) => anyhow!("the {} answered out of turn", self.name),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => anyhow!("the {} does not answer", self.name),
            // The channel is broken. A guard that is exiting already keeps its own status.
            Err(_) => match self.process.kill().and_then(|()| self.process.wait()) {
                Ok(status) => self.exit_message(status),
                Err(error) => anyhow!("can't end the {}: {error}", self.name),
            },
        }
    }
}
