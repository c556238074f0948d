//! Finds the sandboxes of a project's sessions, for the commands that are run beside them.

use crate::{
    host::Host,
    runtime::{self, Running},
    state::{
        Project,
        runs::{RunDirectory, RunRecord},
    },
};
use anyhow::{Result, ensure};
use signal_hook::consts::{SIGKILL, SIGTERM};
use std::{
    thread,
    time::{Duration, Instant},
};

/// How long a sandbox may take from opening its log to taking commands.
const BOOT: Duration = Duration::from_secs(30);
/// How long an agent may take to end by itself.
const GRACE: Duration = Duration::from_secs(5);

/// The oldest first, once those that are starting take commands. One whose record is damaged may be any project's,
/// and counts if `with_damaged`.
pub fn started(host: &Host, project: &Project, with_damaged: bool) -> Vec<Result<Running>> {
    let mut runs = RunDirectory::all(host);
    runs.retain(|(run, _)| run.has_launcher());
    runs.sort_by_key(|(run, _)| run.path.join("record.json").metadata().and_then(|found| found.modified()).ok());
    let sandbox_of = |(run, record): (RunDirectory, Result<RunRecord>)| match record {
        Ok(record) if record.project == project.name => when_ready(host, &run, &record).transpose(),
        Err(_) if with_damaged => runtime::find_running(host, &run.name).map(Ok),
        _ => None,
    };
    runs.into_iter().filter_map(sandbox_of).collect()
}

/// Returns `None` if the session ends first.
pub fn when_ready(host: &Host, run: &RunDirectory, record: &RunRecord) -> Result<Option<Running>> {
    let sandbox = Running { runtime: runtime::open(host, &record.runtime)?, name: run.name.clone() };
    let mut booted_at = None;
    let is_starting = || {
        booted_at = booted_at.or(record.has_booted().then(Instant::now));
        run.has_launcher() && booted_at.is_none_or(|time| time.elapsed() < BOOT)
    };
    if sandbox.wait_until_ready(is_starting).is_ok() {
        return Ok(Some(sandbox));
    }
    ensure!(!run.has_launcher() || !sandbox.is_running()?, "{} runs, and does not answer. End it", run.name);
    Ok(None)
}

/// Ends the agent. Its launcher then cleans up, as at any other end.
pub fn stop(sandbox: &Running) -> Result<()> {
    let signal = |number| match sandbox.runtime.signal(&sandbox.name, number) {
        Err(_) if !sandbox.is_running()? => Ok(()),
        sent => sent,
    };
    signal(SIGTERM)?;
    let deadline = Instant::now() + GRACE;
    while sandbox.is_running()? {
        if Instant::now() > deadline {
            return signal(SIGKILL);
        }
        thread::sleep(Duration::from_millis(200));
    }
    Ok(())
}
