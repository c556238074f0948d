//! A project's checkpoints: a record of each, and the objects that they share.

use super::{
    objects::{Hash, Objects},
    runs::RunDirectory,
    store::{self, Lock, Stored},
};
use crate::host::{Host, files, say};
use anyhow::Result;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::mpsc,
    thread,
    time::Duration,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub id: u64,
    /// In seconds since 1970.
    pub time: i64,
    pub cause: Cause,
    /// The object that lists the files as they were.
    pub before: Hash,
    /// The same for the session's end, once that has come.
    pub after: Option<Hash>,
    /// How many paths the session changed.
    pub changes: usize,
    /// The object that lists the last files which were saved while it ran. Version 1 has none.
    pub saves: Option<Hash>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    Session {
        sandbox: String,
        is_incognito: bool,
    },
    Undo,
    /// It was dropped, but for the files of which it has the only copy. Those are kept until this time.
    Remnant {
        until: i64,
    },
}

impl Stored for Checkpoint {
    const VERSION: u64 = 2;
}

impl Checkpoint {
    pub fn sandbox(&self) -> Option<&str> {
        match &self.cause {
            Cause::Session { sandbox, .. } => Some(sandbox),
            _ => None,
        }
    }

    pub fn is_remnant(&self) -> bool {
        matches!(self.cause, Cause::Remnant { .. })
    }

    pub fn snapshots(&self) -> impl Iterator<Item = Hash> {
        [self.before].into_iter().chain(self.after)
    }
}

/// One process at a time has them.
pub struct Checkpoints {
    pub directory: PathBuf,
    pub objects: Objects,
    host: Host,
    _lock: Lock,
}

impl Checkpoints {
    pub fn lock(host: &Host, project_state: &Path) -> Result<Self> {
        let directory = project_state.join("checkpoints");
        files::create_private(&directory)?;
        let objects = Objects { directory: directory.join("objects") };
        let lock = Lock::try_take(&directory)?.map_or_else(|| wait_for(&directory), Ok)?;
        Ok(Self { _lock: lock, objects, directory, host: host.clone() })
    }

    fn path(&self, id: u64) -> PathBuf {
        self.directory.join(format!("{id}.json"))
    }

    fn ids(&self) -> Vec<u64> {
        let id = |path: PathBuf| path.file_name()?.to_str()?.strip_suffix(".json")?.parse().ok();
        let mut ids: Vec<_> = files::children(&self.directory).into_iter().filter_map(id).collect();
        ids.sort();
        ids
    }

    /// Each record, or why it can't be read, the oldest first.
    pub fn each(&self) -> impl Iterator<Item = Result<Checkpoint>> {
        self.ids().into_iter().filter_map(|id| self.get(id).transpose())
    }

    /// Those that can be read, the oldest first.
    pub fn all(&self) -> Vec<Checkpoint> {
        self.each().flatten().collect()
    }

    pub fn get(&self, id: u64) -> Result<Option<Checkpoint>> {
        store::load(&self.path(id))
    }

    pub fn of_sandbox(&self, name: &str) -> Option<Checkpoint> {
        self.all().into_iter().rfind(|checkpoint| checkpoint.sandbox() == Some(name))
    }

    /// Gets the objects onto the disk. It does in one call what would take one for each.
    pub fn sync_command(&self) -> Command {
        let mut sync = Command::new("sync");
        sync.arg("-f").arg(&self.directory);
        sync
    }

    pub fn is_under_way(&self, checkpoint: &Checkpoint) -> bool {
        let has_run = |sandbox| RunDirectory::named(&self.host, sandbox).path.exists();
        checkpoint.after.is_none() && checkpoint.sandbox().is_some_and(has_run)
    }

    pub fn add(&self, cause: Cause, before: Hash) -> Result<Checkpoint> {
        let id = self.ids().last().map_or(1, |last| last + 1);
        let checkpoint =
            Checkpoint { id, time: Timestamp::now().as_second(), cause, before, after: None, changes: 0, saves: None };
        self.save(&checkpoint).map(|()| checkpoint)
    }

    pub fn save(&self, checkpoint: &Checkpoint) -> Result<()> {
        store::save(&self.path(checkpoint.id), checkpoint)
    }

    pub fn remove(&self, checkpoint: &Checkpoint) -> Result<()> {
        store::remove(&self.path(checkpoint.id))
    }
}

/// The other process may be an undo that waits for an answer.
fn wait_for(directory: &Path) -> Result<Lock> {
    let (_is_waiting, has_ended) = mpsc::channel::<()>();
    thread::spawn(move || {
        if has_ended.recv_timeout(Duration::from_secs(3)) == Err(mpsc::RecvTimeoutError::Timeout) {
            say("waiting for another yolo to finish with this project's checkpoints");
        }
    });
    Lock::wait(directory)
}

/// The snapshot of a running sandbox's start. That is never dropped, so this takes no lock.
pub fn start_of(project_state: &Path, sandbox: &str) -> Option<(Objects, Hash)> {
    let directory = project_state.join("checkpoints");
    let mut records =
        files::children(&directory).into_iter().filter_map(|path| store::load::<Checkpoint>(&path).ok()?);
    let own = records.find(|checkpoint| checkpoint.sandbox() == Some(sandbox))?;
    Some((Objects { directory: directory.join("objects") }, own.before))
}
