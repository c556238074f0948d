//! Finds the sandboxes of a project's sessions, for the commands that are run beside them.

use crate::{
    host::Host,
    link::{Running, process::GRACE},
    runtime,
    state::{
        Project,
        runs::{RunDirectory, RunRecord},
    },
};
use anyhow::Result;
use nix::sys::signal::Signal;
use std::{
    thread,
    time::{Duration, Instant},
};

/// The oldest first. Some may still be booting. One whose record is damaged may be any project's, and counts if `with_damaged`.
pub fn started(host: &Host, project: &Project, with_damaged: bool) -> Vec<Result<Running>> {
    let mut runs = RunDirectory::all(host);
    runs.retain(|(run, _)| run.has_launcher());
    runs.sort_by_key(|(run, _)| run.path.join("record.json").metadata().and_then(|found| found.modified()).ok());
    let sandbox_of = |(run, record): (RunDirectory, Result<RunRecord>)| {
        let runtime = match record {
            Ok(record) if record.project == project.name => runtime::open(host, &record.runtime),
            Err(_) if with_damaged => Ok(runtime::find_running(host, &run.name)?),
            _ => return None,
        };
        Some(runtime.map(|runtime| Running::of_session(runtime, &run)))
    };
    runs.into_iter().filter_map(sandbox_of).collect()
}

/// Ends the agent. Its launcher then cleans up, as at any other end.
pub fn stop(sandbox: &Running) -> Result<()> {
    let (is_asked, deadline) = (sandbox.signal_holder(Signal::SIGTERM), Instant::now() + 4 * GRACE);
    while is_asked && Instant::now() < deadline {
        if !sandbox.has_holder() {
            return Ok(());
        }
        thread::sleep(Duration::from_millis(50));
    }
    sandbox.runtime.remove(&sandbox.name)
}
