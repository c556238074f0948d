//! Ends a session's sandbox, and removes what a session that was killed has left.

use super::follow::LogCopy;
use crate::{
    host::{Host, files, say},
    link::{Held, Running},
    runtime::{self, Client},
    state::runs::RunDirectory,
    workspace::leftovers,
};
use anyhow::{Context, Result};
use std::{fs, time::Duration};
use yolo_protocol::{FAILURE, Request};

/// How long PID 1 may take to end the guards, and a runtime to take its sandbox down.
const PATIENCE: Duration = Duration::from_secs(20);

/// If the sandbox had ended by itself, this says why, and returns its status.
pub fn sandbox(
    sandbox: &Running,
    link: Option<Held>,
    log: Option<LogCopy>,
    client: Option<Client>,
) -> Result<Option<u8>> {
    let abilities = sandbox.runtime.abilities();
    let had_started = link.is_some();
    let was_there = had_started && sandbox.request_within(&Request::End, Some(PATIENCE)).is_ok();
    log.into_iter().for_each(LogCopy::finish);
    link.into_iter().for_each(Held::close);
    let mut status = (had_started && !was_there).then_some(FAILURE);
    if let Some(mut client) = client {
        // The engine removes a sandbox whose PID 1 has ended, and the user need not wait for that.
        let is_over = was_there && abilities.shares_host_kernel && client.has_ended_in_order();
        let waits = !was_there || !abilities.outlives_client;
        let own = (!is_over).then(|| client.end(if waits { PATIENCE } else { Duration::ZERO })).flatten();
        status = status.map(|failure| own.filter(|own| *own > 128).unwrap_or(failure));
        Some(client.words()).filter(|words| !words.is_empty()).inspect(|words| say(words));
        if is_over {
            return Ok(None);
        }
    }
    sandbox.runtime.remove(&sandbox.name).with_context(|| format!("can't remove {}", sandbox.name)).map(|()| status)
}

/// Its sandbox must have ended.
pub fn remove_run(host: &Host, run: &RunDirectory) -> Result<()> {
    if let Some(record) = run.record().ok().flatten().filter(|record| record.home.starts_with(&run.path)) {
        let project = host.state.join("projects").join(record.project);
        if let Some(reason) = runtime::remove_disk_of(host, &record.home)? {
            // With its record, the next session offers its work, and it can be removed then.
            files::create_private(&project.join("homes"))?;
            fs::rename(&record.home, project.join("homes").join(&run.name))?;
            say(&reason);
        }
        leftovers::rescue_copies(&record.home, &project, &run.name)?;
    }
    Ok(files::remove_tree(&run.path)?)
}

/// A sandbox ends with its link, so this finds little but files.
pub fn recover(host: &Host) {
    for (run, record) in RunDirectory::all(host).into_iter().filter(|(run, _)| !run.has_launcher()) {
        let runtime = match record {
            Ok(record) => runtime::open(host, &record.runtime).ok(),
            Err(_) => runtime::find_running(host, &run.name),
        };
        if let Err(error) = runtime.map_or(Ok(()), |it| it.remove(&run.name)).and_then(|()| remove_run(host, &run)) {
            say(&format!("a session was cut short, and is not cleaned up yet: {error:#}"));
        }
    }
}
