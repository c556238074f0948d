//! Finds the changes that a command is about, in a journal or in an earlier release's checkpoint.

use super::checkpoint;
use crate::{
    host::Host,
    state::{
        Project,
        checkpoints::{Cause, Checkpoints},
        journal::{self, Entry, Journal, Location},
        objects::{Hash, Objects},
        runs::RunDirectory,
    },
};
use anyhow::{Context, Result};
use std::path::PathBuf;
use yolo_sync::{Node, Root, copy_checked};

#[derive(Default)]
pub struct Past {
    /// The number that `yolo undo --list` shows, and its time in seconds since 1970. A session that has changed nothing has
    /// neither.
    pub start: Option<(u64, i64)>,
    /// The oldest first.
    pub entries: Vec<Entry>,
    stores: Vec<Objects>,
}

impl Past {
    fn of_journals(journals: &[Journal]) -> Result<Self> {
        Ok(Self {
            start: journals.first().map(|journal| (journal.record.id, journal.record.time)),
            entries: Journal::entries_of_all(journals)?,
            stores: journals.iter().flat_map(|journal| [journal.kept.clone(), journal.latest.clone()]).collect(),
        })
    }

    pub fn of_sandbox(project: &Project, name: &str) -> Result<Self> {
        Self::of_journals(Journal::of_sandbox(&project.state, name).as_slice())
    }

    /// A session that is running, or else the last to end of those that have changed something.
    pub fn of_last_session(host: &Host, project: &Project) -> Result<Self> {
        let running = RunDirectory::under_way(host, project);
        let is_running =
            |journal: &Journal| running.iter().any(|(run, _)| journal.record.sandbox.as_ref() == Some(&run.name));
        // A record that can't be read may be that session's.
        let newest = journal::ids(&project.state).pop().map(|id| Journal::open(&project.state, id));
        newest.transpose().context("see the others with: yolo undo --list")?;
        let mut sessions: Vec<_> =
            Journal::all(&project.state).filter(|journal| journal.record.sandbox.is_some()).collect();
        sessions.retain(|journal| running.is_empty() || is_running(journal));
        sessions.sort_by_key(|journal| journal.record.ended.unwrap_or(journal.record.time * 1000));
        for journal in sessions.into_iter().rev() {
            let past = Self::of_journals(&[journal])?;
            if !past.entries.is_empty() {
                return Ok(past);
            }
        }
        let checkpoints = Checkpoints::of(&project.state);
        for id in checkpoints.ids().into_iter().rev().filter(|_| running.is_empty()) {
            if checkpoints.get(id)?.is_some_and(|checkpoint| matches!(checkpoint.cause, Cause::Session { .. })) {
                return Self::of_checkpoint(project, id, true);
            }
        }
        Ok(Self::default())
    }

    /// All that the journal with this number and the later ones have.
    pub fn since(project: &Project, id: u64) -> Result<Self> {
        let ids = journal::ids(&project.state);
        if !ids.contains(&id) {
            return Self::of_checkpoint(project, id, false);
        }
        let journals =
            ids.into_iter().filter(|own| *own >= id).filter_map(|id| Journal::open(&project.state, id).transpose());
        Self::of_journals(&journals.collect::<Result<Vec<_>>>()?)
    }

    fn of_checkpoint(project: &Project, id: u64, is_session_alone: bool) -> Result<Self> {
        let checkpoints = Checkpoints::of(&project.state);
        let found = checkpoints.get(id)?.with_context(|| format!("there is no number {id}; see `yolo undo --list`"))?;
        let entries = checkpoint::entries(&checkpoints, &found, &project.workspace, is_session_alone)?;
        Ok(Self { start: Some((id, found.time)), entries, stores: vec![checkpoints.objects] })
    }

    pub fn files(&self) -> impl Iterator<Item = (&Location, Option<&Node>, Option<&Node>)> {
        self.entries.iter().filter_map(|entry| match entry {
            Entry::File { location, before, after } => Some((location, before.as_ref(), after.as_ref())),
            _ => None,
        })
    }

    pub fn facts(&self) -> impl DoubleEndedIterator<Item = (&Location, &yolo_sync::git::FactChange)> {
        self.entries.iter().filter_map(|entry| {
            if let Entry::Fact { checkout, change } = entry { Some((checkout, change)) } else { None }
        })
    }

    pub fn stored(&self, content: Hash) -> Option<PathBuf> {
        self.stores.iter().map(|store| store.path(content)).find(|path| path.exists())
    }

    /// The content of a small file. If it is not stored, the checkout may still have it.
    pub fn bytes(&self, location: &Location, node: &Node, project: &Project) -> Option<Vec<u8>> {
        let content = node.content().filter(|_| node.size() <= crate::workspace::describe::MAX_TEXT_BYTES)?;
        let file = match self.stored(content) {
            Some(path) => std::fs::File::open(path),
            None => Root::open(location.root(&project.workspace)).and_then(|root| root.file(&location.path)),
        };
        let mut bytes = Vec::new();
        copy_checked(file.ok()?, node, 0, &mut bytes).ok().map(|()| bytes)
    }
}
