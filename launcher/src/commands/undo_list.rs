//! `yolo undo --list`.

use super::paths::Selection;
use crate::{
    host::{Host, print, say},
    state::{
        Project,
        checkpoints::{Cause, Checkpoints},
        journal::{self, Entry, Journal, Location},
        runs::RunDirectory,
    },
    workspace::describe,
};
use anyhow::Result;
use jiff::{Timestamp, tz::TimeZone};
use std::{io::Write, path::PathBuf};
use tabwriter::TabWriter;
use yolo_sync::{Node, RelPath};

pub fn journals(host: &Host) -> Result<u8> {
    let project = Project::open(host)?;
    let checkpoints = Checkpoints::of(&project.state);
    let of_checkpoint = |id| -> Result<_> {
        Ok(checkpoints.get(id)?.map(|checkpoint| {
            let what = match checkpoint.cause {
                Cause::Session { .. } => format!("a session of an earlier yolo; paths changed: {}", checkpoint.changes),
                Cause::Undo => "an undo of an earlier yolo".to_owned(),
                Cause::Remnant { .. } => "a session of an earlier yolo; only its deleted files are kept".to_owned(),
            };
            (id, checkpoint.time, what)
        }))
    };
    let of_journal = |id| -> Result<_> {
        let Some(journal) = Journal::open(&project.state, id)? else { return Ok(None) };
        let what = match &journal.record.sandbox {
            Some(name) if RunDirectory::named(host, name).has_launcher() => "a session that is running",
            Some(_) if journal.record.ended.is_none() => "a session that was cut short",
            Some(_) => "a session",
            None => "an undo",
        };
        let count = journal.entries()?.iter().filter(|entry| matches!(entry, Entry::File { .. })).count();
        Ok(Some((id, journal.record.time, format!("{what}; paths changed: {count}"))))
    };
    let mut text = format!("{:>4}  {:16}  WHAT\n", "ID", "TIME");
    for row in
        checkpoints.ids().into_iter().map(of_checkpoint).chain(journal::ids(&project.state).into_iter().map(of_journal))
    {
        match row {
            Ok(row) => text.extend(row.map(|(id, time, what)| format!("{id:>4}  {:16}  {what}\n", local_time(time)))),
            Err(error) => say(&format!("{error:#}")),
        }
    }
    print(&text).map(|()| 0)
}

/// It names the copy of each version that was replaced, and restores none.
pub fn versions(host: &Host, paths: &[PathBuf]) -> Result<u8> {
    let project = Project::open(host)?;
    let (checkpoints, selection) = (Checkpoints::of(&project.state), Selection::of_any(&project, paths));
    let mut all = Vec::new();
    for checkpoint in checkpoints.ids().into_iter().filter_map(|id| checkpoints.get(id).ok()?) {
        for round in Vec::from_iter(checkpoints.rounds(&checkpoint)).into_iter().rev() {
            for (path, content, size) in round.files {
                let location = Location { root: Some(project.workspace.join(path)), path: RelPath::default() };
                all.push((round.time, location, size, checkpoints.objects.path(content)));
            }
        }
    }
    for journal in Journal::all(&project.state) {
        for entry in journal.entries().unwrap_or_default() {
            if let Entry::File { location, before: Some(Node::File { content, size, modified, .. }), .. } = entry {
                all.push((modified / 1_000_000_000, location, size, journal.kept.path(content)));
            }
        }
    }
    all.retain(|(_, location, _, copy)| selection.has(location) && copy.exists());
    if all.is_empty() {
        say("no agent has replaced a version of yours there");
        return Ok(0);
    }
    let mut table = TabWriter::new(Vec::new());
    writeln!(table, "TIME\tFILE\tBYTES\tCOPY")?;
    for (time, location, size, copy) in all {
        writeln!(
            table,
            "{}\t{}\t{size}\t{}",
            local_time(time),
            describe::path(&location, &project.workspace),
            copy.display()
        )?;
    }
    print(&String::from_utf8(table.into_inner()?)?).map(|()| 0)
}

pub(super) fn local_time(seconds: i64) -> String {
    Timestamp::from_second(seconds)
        .unwrap_or_default()
        .to_zoned(TimeZone::system())
        .strftime("%Y-%m-%d %H:%M")
        .to_string()
}
