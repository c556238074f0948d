//! A sandbox that has been started, as a command reaches it: through its holder.

use crate::{
    host::{files, program, say},
    runtime::Runtime,
    state::{branches::BranchDirectory, ports::PortFiles, runs::RunDirectory, store::Lock},
};
use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde::{Deserialize, Serialize};
use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read, Write},
    net::{Shutdown, SocketAddr},
    os::unix::net::UnixStream,
    path::PathBuf,
    sync::Arc,
    time::Duration,
};
use yolo_protocol::{
    Request,
    link::{
        self, Service,
        process::{Streams, Task},
    },
};

/// The hidden command that runs a branch sandbox's holder. It prints its warnings, and then `HOLDS`.
pub const HOLD_COMMAND: &str = "__hold";
pub const HOLDS: &str = "holds";
pub(super) const SOCKET: &str = "holder.socket";

/// What a command first sends to the holder. That replies with an `Answer`.
#[derive(Serialize, Deserialize)]
pub(super) enum Ask {
    /// After the answer, the connection is a stream of the link.
    Open(Service),
    /// Leads that address to the sandbox's port, for as long as the connection lasts. The answer has the address.
    Publish(SocketAddr, u16),
    /// The record of the granted ports has changed.
    ReadPorts,
}

pub(super) type Answer = Result<String, String>;

#[derive(Clone)]
pub struct Running {
    pub runtime: Arc<dyn Runtime>,
    pub name: String,
    /// The run's or the branch sandbox's own.
    pub directory: PathBuf,
    /// Whether a holder is started if there is none. A session ends with its holder.
    pub may_start_holder: bool,
}

impl Running {
    pub fn of_session(runtime: Arc<dyn Runtime>, run: &RunDirectory) -> Self {
        Self { runtime, name: run.name.clone(), directory: run.path.clone(), may_start_holder: false }
    }

    pub fn of_branch(runtime: Arc<dyn Runtime>, branch: &BranchDirectory) -> Self {
        Self { runtime, name: branch.name.clone(), directory: branch.path.clone(), may_start_holder: true }
    }

    /// The holder keeps this file locked, with its pid in it.
    pub(super) fn pid_file(&self) -> PathBuf {
        self.directory.join("holder.pid")
    }

    pub fn ports(&self) -> PortFiles {
        PortFiles { directory: self.directory.clone() }
    }

    pub fn has_holder(&self) -> bool {
        Lock::is_held(&self.pid_file())
    }

    pub fn is_running(&self) -> Result<bool> {
        Ok(self.has_holder() || self.runtime.is_running(&self.name)?)
    }

    /// Returns whether there is a holder.
    pub fn signal_holder(&self, signal: Signal) -> bool {
        // The pid is still the holder's as long as its file is locked.
        let pid = fs::read_to_string(self.pid_file()).ok().and_then(|text| text.parse().ok());
        pid.filter(|_| self.has_holder()).is_some_and(|pid| kill(Pid::from_raw(pid), signal).is_ok())
    }

    /// For a branch sandbox. Returns once the holder's local ports are free.
    pub fn end_holder(&self) -> Result<()> {
        if self.signal_holder(Signal::SIGKILL) { Lock::wait(&self.pid_file()).map(drop) } else { Ok(()) }
    }

    /// This is held until a new holder has its link. A session holds it while its sandbox boots.
    pub fn lock_holders_start(&self) -> Result<Lock> {
        Lock::wait(&self.directory.join("holder.lock"))
    }

    pub fn wait_for_boot(&self) {
        // If there is no such file, nothing is booting.
        let _ = fs::File::open(self.directory.join("holder.lock")).and_then(|lock| lock.lock_shared());
    }

    /// Returns once the sandbox's ports work.
    pub fn ensure_holder(&self) -> Result<()> {
        ensure!(self.directory.exists(), "{} has ended", self.name);
        if !self.may_start_holder {
            // To take the lock would make the directory again, if the session has just removed it.
            self.wait_for_boot();
            return Ok(());
        }
        let _one_at_a_time = self.lock_holders_start()?;
        if self.has_holder() {
            return Ok(());
        }
        let (output, its_output) = io::pipe()?;
        program::detached_yolo(&env::current_exe()?, &[HOLD_COMMAND, &self.name])
            .stdout(its_output.try_clone()?)
            .stderr(its_output)
            .spawn()
            .context("can't start the process that holds the link")?;
        let mut said = Vec::new();
        for line in BufReader::new(output).lines() {
            let line = line?;
            if line == HOLDS {
                said.iter().for_each(|warning: &String| say(warning));
                return Ok(());
            }
            said.push(line.trim_start_matches("yolo: ").to_owned());
        }
        bail!("{}", if said.is_empty() { "the process that holds the link was killed".into() } else { said.join("\n") })
    }

    /// A holder answers once its sandbox has booted.
    fn ask_holder(&self, ask: &Ask, patience: Option<Duration>) -> Result<(UnixStream, String)> {
        let attempt = || -> io::Result<(UnixStream, Answer)> {
            let holder = files::with_socket(&self.directory, SOCKET, |path| UnixStream::connect(path))?;
            holder.set_read_timeout(patience)?;
            link::send(&holder, ask).and_then(|()| link::receive(&holder)).map(|answer| (holder, answer))
        };
        // A holder that is ending may still take a connection.
        let asked = match attempt() {
            Err(error) if error.kind() != io::ErrorKind::WouldBlock => self.ensure_holder().map(|()| attempt())?,
            asked => asked,
        };
        let (holder, answer) = asked.with_context(|| format!("{} does not answer", self.name))?;
        Ok((holder, answer.map_err(Error::msg)?))
    }

    pub fn open(&self, service: Service) -> Result<UnixStream> {
        self.ask_holder(&Ask::Open(service), None).map(|(stream, _)| stream)
    }

    /// Returns the address that is listened on, and a stream that ends with the sandbox.
    pub fn publish(&self, local: SocketAddr, port: u16) -> Result<(UnixStream, String)> {
        self.ask_holder(&Ask::Publish(local, port), None)
    }

    /// A holder that is stopped carries nothing, and reads them when it goes on.
    pub fn have_ports_read(&self) {
        let _ = self.has_holder().then(|| self.ask_holder(&Ask::ReadPorts, Some(Duration::from_secs(1))));
    }

    /// Returns once it has taken effect.
    pub fn request(&self, request: &Request) -> Result<()> {
        self.request_within(request, None)?
    }

    /// The outer error is that of the way there, and the inner one is PID 1's answer.
    pub fn request_within(&self, request: &Request, patience: Option<Duration>) -> Result<Result<()>> {
        let (mut control, _) = self.ask_holder(&Ask::Open(Service::Control), patience)?;
        control.write_all(&serde_json::to_vec(request)?).and_then(|()| control.shutdown(Shutdown::Write))?;
        let reply = serde_json::from_reader::<_, Result<(), String>>(BufReader::new(control.take(64 << 10)));
        Ok(reply.map_err(|_| anyhow!("{} does not answer", self.name))?.map_err(Error::msg))
    }

    /// Starts a command as the agent.
    pub fn spawn(&self, command: &[impl AsRef<str>], streams: Streams) -> Result<UnixStream> {
        let command = command.iter().map(|word| word.as_ref().to_owned()).collect();
        self.carry_out(&Task::Run { command, streams })
    }

    pub(super) fn carry_out(&self, task: &Task) -> Result<UnixStream> {
        let stream = self.open(Service::Spawn)?;
        Ok(link::send(&stream, task).map(|()| stream)?)
    }
}
