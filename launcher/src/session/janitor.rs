//! A second yolo process, which removes the sandbox once the launcher is done or gone. It is in a process group of its own,
//! so that nothing that stops or ends the job does the same to it.

use super::tether;
use crate::{
    host::{Host, files, program, say},
    runtime::{self, Runtime},
    state::runs::{RunDirectory, RunRecord},
    workspace::leftovers,
};
use anyhow::{Context, Result};
use nix::{sys::signal::kill, unistd::Pid};
use std::{
    env,
    io::{self, Write},
    os::unix::process::CommandExt,
    process::{Child, Stdio},
    thread,
    time::{Duration, Instant},
};

pub const COMMAND: &str = "__janitor";
/// A runtime sends no word when a sandbox has been made, so one that must not exist is removed this often.
const REMOVE_EVERY: Duration = Duration::from_millis(100);
const CLIENT_PATIENCE: Duration = Duration::from_secs(60);

/// The launcher's hold on its janitor. That gets the pid of the runtime's client on its standard input, and acts when
/// that input ends.
pub struct Janitor {
    process: Child,
    pub end: tether::End,
}

impl Janitor {
    pub fn start(run: &RunDirectory) -> Result<Self> {
        let end = tether::End::new(run)?;
        let mut command = program::detached_yolo(&env::current_exe()?, &[COMMAND, &run.name]);
        Ok(Self {
            process: command.arg0("janitor").stdin(Stdio::piped()).spawn().context("can't start the janitor")?,
            end,
        })
    }

    pub fn note_client(&mut self, pid: u32) {
        // Without a janitor, the tether still ends the agent.
        let _ = self.process.stdin.as_ref().map(|mut input| write!(input, "{pid}"));
    }

    /// Cleans up in the janitor's place, once the sandbox or the runtime's client has ended.
    pub fn finish(mut self, host: &Host, run: &RunDirectory, record: &RunRecord) -> Result<()> {
        // The engine removes a sandbox whose PID 1 has ended.
        let runtime = self.end.status().is_none().then(|| runtime::open(host, &record.runtime)).transpose()?;
        clean_up(host, run, runtime.as_deref())?;
        Ok(self.process.kill().and_then(|()| self.process.wait()).map(drop)?)
    }
}

/// The janitor's own process.
pub fn run(host: &Host, name: &str) -> Result<()> {
    program::rename_this_process("janitor");
    let run = RunDirectory::named(host, name);
    let runtime = runtime::open(host, &run.record()?.context("the run has no record")?.runtime)?;
    let client = io::read_to_string(io::stdin())?.parse().ok().map(Pid::from_raw);
    // A client that outlives the launcher may still be about to make the sandbox.
    let deadline = Instant::now() + CLIENT_PATIENCE;
    while client.is_some_and(|client| kill(client, None).is_ok()) && Instant::now() < deadline {
        let _ = runtime.remove(name);
        thread::sleep(REMOVE_EVERY);
    }
    clean_up(host, &run, Some(&*runtime))
}

/// What fails here is tried again at the next start.
fn clean_up(host: &Host, run: &RunDirectory, runtime: Option<&dyn Runtime>) -> Result<()> {
    if let Some(runtime) = runtime {
        runtime.remove(&run.name).with_context(|| format!("can't remove {}", run.name))?;
    }
    if let Some(record) = run.record().ok().flatten().filter(|record| record.home.starts_with(&run.path)) {
        leftovers::rescue_copies(&record.home, &host.state.join("projects").join(record.project), &run.name)?;
    }
    Ok(files::remove_tree(&run.path)?)
}

/// Cleans up after the sessions that a crash has ended.
pub fn recover(host: &Host) {
    for (run, record) in RunDirectory::all(host).into_iter().filter(|(run, _)| !run.has_launcher()) {
        let runtime = match record {
            Ok(record) => runtime::open(host, &record.runtime).ok(),
            Err(_) => runtime::find_running(host, &run.name).map(|found| found.runtime),
        };
        if let Err(error) = clean_up(host, &run, runtime.as_deref()) {
            say(&format!("a session was cut short, and is not cleaned up yet: {error:#}"));
        }
    }
}
