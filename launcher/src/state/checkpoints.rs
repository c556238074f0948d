//! The checkpoints of earlier releases, which the journal has replaced. They are only read.

use super::{
    objects::{Hash, Objects},
    store::{self, Stored},
};
use crate::host::files;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    time::SystemTime,
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub id: u64,
    /// In seconds since 1970.
    pub time: i64,
    pub cause: Cause,
    /// The `Snapshot` of the files as they were.
    pub before: Hash,
    /// The same for the session's end, if that has come.
    pub after: Option<Hash>,
    /// How many paths the session changed.
    pub changes: usize,
    /// The last `Round` of the files that were saved while it ran. Version 1 has none.
    pub saves: Option<Hash>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    Session {
        sandbox: String,
        is_incognito: bool,
    },
    Undo,
    /// It was dropped, but for the files of which it has the only copy.
    Remnant {
        until: i64,
    },
}

impl Stored for Checkpoint {
    const VERSION: u64 = 2;
}

/// Everything in some directories at one time.
#[derive(Deserialize)]
pub struct Snapshot {
    pub workspace: PathBuf,
    /// The directories that were listed. None is inside another.
    pub roots: Vec<PathBuf>,
    /// The root that has Claude Code's transcripts.
    pub history: Option<PathBuf>,
    /// By their absolute paths.
    pub entries: Vec<(OsString, Entry)>,
}

/// The encoding has no names, so each field must be here, used or not.
#[derive(Deserialize)]
#[allow(dead_code)]
pub enum Entry {
    Directory { mode: u32 },
    File { mode: u32, size: u64, stamp: (u64, (i64, i64), bool), content: Option<Hash> },
    Link { target: OsString },
    Special,
    LeftOut((u64, SystemTime)),
    Unreadable((u64, SystemTime)),
}

/// The files that one look during a session has found to be saved.
#[derive(Deserialize)]
pub struct Round {
    earlier: Option<Hash>,
    /// In seconds since 1970.
    pub time: i64,
    /// Each one's path, from the workspace's top if it is in the workspace; its content; and its size.
    pub files: Vec<(OsString, Hash, u64)>,
}

pub struct Checkpoints {
    pub directory: PathBuf,
    pub objects: Objects,
}

impl Checkpoints {
    pub fn of(project_state: &Path) -> Self {
        let directory = project_state.join("checkpoints");
        Self { objects: Objects { directory: directory.join("objects") }, directory }
    }

    /// The oldest first.
    pub fn ids(&self) -> Vec<u64> {
        let id = |name: String| name.strip_suffix(".json")?.parse().ok();
        let mut ids: Vec<_> = files::names(&self.directory).filter_map(id).collect();
        ids.sort();
        ids
    }

    pub fn get(&self, id: u64) -> Result<Option<Checkpoint>> {
        store::load(&self.directory.join(format!("{id}.json")))
    }

    pub fn snapshot(&self, hash: Hash) -> Result<Snapshot> {
        let bytes = self.objects.read(hash).context("a checkpoint's list of files is lost")?;
        Ok(postcard::from_bytes(store::after_format(&bytes, "yolo snapshot 1\n", "a checkpoint's list".as_ref())?)?)
    }

    /// The newest first. They end at one that is lost.
    pub fn rounds(&self, checkpoint: &Checkpoint) -> impl Iterator<Item = Round> {
        let load = |hash: Option<Hash>| {
            postcard::from_bytes(self.objects.read(hash?).ok()?.strip_prefix(b"yolo saves 1\n")?).ok()
        };
        std::iter::successors(load(checkpoint.saves), move |round: &Round| load(round.earlier))
    }
}
