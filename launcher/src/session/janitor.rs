//! A second yolo process, which watches the workspace, and cleans up once the launcher is done or gone. It is in a
//! process group of its own, so that nothing that stops or ends the job does the same to it.

use super::tether;
use crate::{
    host::{Host, files, print, program, say},
    runtime::{self, Runtime},
    state::{
        places::Projects,
        runs::{RunDirectory, RunRecord},
    },
    workspace::{
        checkpoint::saves,
        guard::{self, Anchors},
        life,
    },
};
use anyhow::{Context, Error, Result, anyhow, ensure};
use nix::{sys::signal::kill, unistd::Pid};
use serde::{Deserialize, Serialize};
use std::{
    env,
    io::{self, Read, Write},
    os::unix::process::CommandExt,
    panic,
    process::{Child, Stdio},
    sync::{
        Arc,
        mpsc::{self, Sender},
    },
    thread,
    time::{Duration, Instant},
};

pub const COMMAND: &str = "__janitor";
/// A runtime sends no word when a sandbox has been made, so one that must not exist is removed this often.
const REMOVE_EVERY: Duration = Duration::from_millis(100);
const CLIENT_PATIENCE: Duration = Duration::from_secs(60);

/// From the launcher, on standard input, in this order.
#[derive(Serialize, Deserialize)]
enum Order {
    StartWatching,
    ClientStarted { pid: u32 },
    ClientEnded,
}

/// What ends the janitor's wait.
enum Ending {
    /// With the runtime's client, if that may still be running.
    LauncherGone(Option<Pid>),
    WatchFailed(Error),
    /// `yolo-init` has seen the last of the agent's processes end.
    AgentGone,
}

/// The launcher's hold on its janitor.
pub struct Janitor(Child);

impl Janitor {
    pub fn start(run: &RunDirectory) -> Result<Self> {
        tether::make_pipe_for_end(run)?;
        let mut command = program::detached_yolo(&env::current_exe()?, &[COMMAND, &run.name]);
        command.arg0("janitor").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        Ok(Self(command.spawn().context("can't start the janitor")?))
    }

    pub fn start_watching(&mut self) -> Result<()> {
        self.send(&Order::StartWatching)
    }

    pub fn note_client(&mut self, pid: u32) {
        // If this fails, the launcher sees that the janitor is gone.
        let _ = self.send(&Order::ClientStarted { pid });
    }

    pub fn is_gone(&mut self) -> bool {
        !matches!(self.0.try_wait(), Ok(None))
    }

    /// Returns once the sandbox is gone and the workspace is checked.
    pub fn finish(mut self, host: &Host, run: &RunDirectory, record: &RunRecord) -> Result<()> {
        // If this fails, its status says why.
        let _ = self.send(&Order::ClientEnded);
        drop(self.0.stdin.take());
        if self.0.stdout.take().is_some_and(|mut output| output.read_exact(&mut [0]).is_ok()) {
            return Ok(());
        }
        let output = self.0.wait_with_output()?;
        if output.status.code().is_none() {
            clean_up(host, run, Some(&*runtime::open(host, &record.runtime)?), None)?;
        }
        let cause = String::from_utf8_lossy(&output.stderr);
        let cause = cause.trim().strip_prefix("yolo: ").unwrap_or("the workspace's guard died, so the agent was ended");
        ensure!(output.status.success(), "{cause}");
        Ok(())
    }

    fn send(&mut self, order: &Order) -> Result<()> {
        let mut input = self.0.stdin.as_ref().context("the pipe was asked for")?;
        input.write_all((serde_json::to_string(order)? + "\n").as_bytes()).context("the janitor is gone")
    }
}

/// The janitor's own process.
pub fn run(host: &Host, name: &str) -> Result<()> {
    program::rename_this_process("janitor");
    let run = RunDirectory::named(host, name);
    let record = run.record()?.context("the run has no record")?;
    let (runtime, anchors) = (runtime::open(host, &record.runtime)?, Arc::new(Anchors::default()));
    let (sender, endings) = mpsc::channel();
    let (its_host, its_name, its_anchors) = (host.clone(), name.to_owned(), anchors.clone());
    let (its_run, its_sender) = (run.clone(), sender.clone());
    thread::spawn(move || tether::wait_for_end(&its_run).map(|()| its_sender.send(Ending::AgentGone)));
    thread::spawn(move || follow_orders(&its_host, &its_name, &record, &its_anchors, &sender));

    // A failed removal is tried again, and the last one's failure is reported.
    let (mut failure, mut checked) = (None, None);
    let client = loop {
        match endings.recv_timeout(if failure.is_some() { REMOVE_EVERY } else { Duration::MAX }) {
            Ok(Ending::LauncherGone(client)) => break client,
            Ok(Ending::AgentGone) => {
                checked = Some(life::end(host, name, Some(&anchors)));
                continue;
            }
            // The last check has taken the session from under the watch.
            Ok(Ending::WatchFailed(_)) if checked.is_some() => continue,
            Ok(Ending::WatchFailed(cause)) => failure = Some(cause.context("the agent was ended")),
            Err(_) => {}
        }
        let _ = runtime.remove(name);
    };
    // A client that outlives the launcher may still be about to make the sandbox.
    let deadline = Instant::now() + CLIENT_PATIENCE;
    while client.is_some_and(|client| kill(client, None).is_ok()) && Instant::now() < deadline {
        let _ = runtime.remove(name);
        thread::sleep(REMOVE_EVERY);
    }
    match checked {
        // The engine removes a sandbox whose PID 1 has ended.
        Some(Ok(true)) => files::remove_tree(&run.path)?,
        Some(Err(error)) => return Err(error),
        Some(Ok(false)) | None => clean_up(host, &run, Some(&*runtime), Some(&anchors))?,
    }
    failure.map_or(Ok(()), Err)?;
    // The kernel takes a while to end a process that has watches, so the launcher waits for this line instead.
    print("\n")
}

fn follow_orders(host: &Host, name: &str, record: &RunRecord, anchors: &Arc<Anchors>, endings: &Sender<Ending>) {
    let mut client = None;
    for order in serde_json::Deserializer::from_reader(io::stdin()).into_iter().map_while(Result::ok) {
        match order {
            Order::StartWatching => {
                let (its_host, state) = (host.clone(), Projects::new(&host.state).path(&record.project));
                let (its_name, (written, writes)) = (name.to_owned(), mpsc::sync_channel(1));
                thread::spawn(move || {
                    // What fails here is tried again in the next session.
                    let _ = life::tidy(&its_host, &state);
                    saves::keep(&its_host, &state, &its_name, writes);
                });
                let (host, name, anchors, endings) = (host.clone(), name.to_owned(), anchors.clone(), endings.clone());
                thread::spawn(move || {
                    let cause = panic::catch_unwind(|| guard::watch::run(&host, &name, &anchors, &written))
                        .ok()
                        .and_then(Result::err);
                    endings.send(Ending::WatchFailed(cause.unwrap_or(anyhow!("the watch failed"))))
                });
            }
            Order::ClientStarted { pid } => client = Some(Pid::from_raw(pid as i32)),
            Order::ClientEnded => client = None,
        }
    }
    // The receiver lives until it has this.
    let _ = endings.send(Ending::LauncherGone(client));
}

/// What fails here is tried again at the next start.
fn clean_up(host: &Host, run: &RunDirectory, runtime: Option<&dyn Runtime>, anchors: Option<&Anchors>) -> Result<()> {
    if let Some(runtime) = runtime {
        runtime.remove(&run.name).with_context(|| format!("can't remove {}", run.name))?;
    }
    if life::end(host, &run.name, anchors)? {
        files::remove_tree(&run.path)?;
    }
    Ok(())
}

/// Cleans up after the sessions that a crash has ended.
pub fn recover(host: &Host) {
    for (run, record) in RunDirectory::all(host).into_iter().filter(|(run, _)| !run.has_launcher()) {
        let (runtime, session) = match record {
            Ok(record) => (runtime::open(host, &record.runtime).ok(), format!("a session in {:?}", record.workspace)),
            Err(_) => (runtime::find_running(host, &run.name).map(|found| found.runtime), run.name.clone()),
        };
        if let Err(error) = clean_up(host, &run, runtime.as_deref(), None) {
            say(&format!("{session} was cut short, and is not checked yet: {error:#}"));
        }
    }
}
