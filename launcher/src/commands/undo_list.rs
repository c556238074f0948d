//! `yolo undo --list`.

use super::paths::Selection;
use crate::{
    host::{Host, print, say},
    session::janitor,
    state::{
        Project,
        checkpoints::{Cause, Checkpoints},
        saves,
    },
    workspace::checkpoint::diff,
};
use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};
use std::{io::Write, path::PathBuf};
use tabwriter::TabWriter;

pub fn checkpoints(host: &Host) -> Result<u8> {
    let project = Project::open(host)?;
    janitor::recover(host);
    let checkpoints = Checkpoints::lock(host, &project.state)?;
    let mut text = format!("{:>4}  {:16}  TAKEN BEFORE\n", "ID", "TIME");
    for checkpoint in checkpoints.each() {
        let Ok(checkpoint) =
            checkpoint.inspect_err(|error| say(&format!("{error:#}. Delete it, or no checkpoint is dropped")))
        else {
            continue;
        };
        let what = match checkpoint.cause {
            Cause::Session { .. } if checkpoints.is_under_way(&checkpoint) => "a session that is running".to_owned(),
            Cause::Session { .. } if checkpoint.after.is_none() => "a session that was cut short".to_owned(),
            Cause::Session { .. } => format!("a session; paths changed: {}", checkpoint.changes),
            Cause::Undo => "an undo".to_owned(),
            Cause::Remnant { until } => {
                format!("a session; only its deleted files are kept, until {}", local_time(until))
            }
        };
        text += &format!("{:>4}  {:16}  {what}\n", checkpoint.id, local_time(checkpoint.time));
    }
    print(&text).map(|()| 0)
}

/// It names each version's copy and restores none, since any of them may be the agent's.
pub fn versions(host: &Host, paths: &[PathBuf]) -> Result<u8> {
    let project = Project::open(host)?;
    let (checkpoints, selection) = (Checkpoints::lock(host, &project.state)?, Selection::of_any(&project, paths));
    let mut rows = Vec::new();
    for checkpoint in checkpoints.all() {
        for (_, round) in Vec::from_iter(saves::rounds(&checkpoints.objects, &checkpoint)).into_iter().rev() {
            for file in round.files {
                let (path, copy) = (project.workspace.join(&file.path), checkpoints.objects.path(file.content));
                if selection.has(&path) {
                    let name = diff::shown(&path, &project.workspace);
                    rows.push(format!("{}\t{name}\t{}\t{}\n", local_time(round.time), file.size, copy.display()));
                }
            }
        }
    }
    if rows.is_empty() {
        say("no version that was saved there during a session is kept. For those from before one: yolo undo --list");
        return Ok(0);
    }
    let mut table = TabWriter::new(Vec::new());
    write!(table, "TIME\tFILE\tBYTES\tCOPY\n{}", rows.concat())?;
    print(&String::from_utf8(table.into_inner()?)?).map(|()| 0)
}

pub(super) fn local_time(seconds: i64) -> String {
    Timestamp::from_second(seconds)
        .unwrap_or_default()
        .to_zoned(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M")
        .to_string()
}
