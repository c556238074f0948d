//! What one side had when it was last looked at.

use crate::{node::Node, path::RelPath};
use bstr::{BStr, BString};
use rustix::fs::Stat;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::SystemTime};

/// Each directory's entries, by its path.
#[derive(Default, Serialize, Deserialize)]
pub struct Index(BTreeMap<RelPath, Entries>);

pub(crate) type Entries = BTreeMap<BString, Entry>;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub node: Node,
    /// While a file has this stamp, it need not be read again.
    pub stamp: Option<Stamp>,
}

/// It changes with each write to a file. The times are in nanoseconds since 1970.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    pub inode: u64,
    pub size: u64,
    pub modified: i64,
    pub changed: i64,
}

pub(crate) const SECOND: i64 = 1_000_000_000;

pub(crate) fn now() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64
}

impl Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
    pub fn of(stat: &Stat) -> Self {
        let time = |seconds: i64, nanoseconds: i64| seconds.saturating_mul(SECOND).saturating_add(nanoseconds);
        Self {
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            modified: time(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            changed: time(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
        }
    }

    /// `None` if a write after `time` could leave it as it is. A file system's clock ticks every few milliseconds, or
    /// else as seldom as every two seconds.
    pub fn if_settled_at(self, time: i64) -> Option<Self> {
        let tick = if self.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
        (self.modified.min(self.changed) < time - tick).then_some(self)
    }
}

/// A path with its old and its new node.
pub(crate) type Replaced = (RelPath, Option<Node>, Option<Node>);

impl Index {
    pub fn get(&self, path: &RelPath) -> Option<&Node> {
        self.entry(path).map(|entry| &entry.node)
    }

    pub(crate) fn entry(&self, path: &RelPath) -> Option<&Entry> {
        let (directory, name) = path.split();
        self.0.get(directory)?.get(BStr::new(name))
    }

    pub(crate) fn entries(&self, directory: &RelPath) -> Option<&Entries> {
        self.0.get(directory)
    }

    pub fn has_directory(&self, path: &RelPath) -> bool {
        path.is_top() || self.get(path).is_some_and(Node::is_directory)
    }

    /// Those that have had anything in them.
    pub fn directories(&self) -> impl Iterator<Item = &RelPath> {
        self.0.keys()
    }

    /// The names in `directory`.
    pub fn names(&self, directory: &RelPath) -> impl Iterator<Item = &[u8]> + use<'_> {
        self.0.get(directory).into_iter().flatten().map(|(name, _)| &name[..])
    }

    /// Each node with its directory and its name. That is quicker than with its path.
    pub fn iter(&self) -> impl Iterator<Item = (&RelPath, &[u8], &Node)> {
        self.0.iter().flat_map(|(directory, entries)| {
            entries.iter().map(move |(name, entry)| (directory, &name[..], &entry.node))
        })
    }

    /// Replaces one entry, and with a directory all that is in it. Adds what has changed to `replaced`.
    pub(crate) fn set(&mut self, path: &RelPath, entry: Option<Entry>, replaced: &mut Vec<Replaced>) {
        if !self.has_directory(&path.parent()) {
            return;
        }
        let new = entry.as_ref().map(|entry| entry.node.clone());
        let entries = self.0.entry(path.parent()).or_default();
        let old = match entry {
            Some(entry) => entries.insert(path.name().into(), entry),
            None => entries.remove(BStr::new(path.name())),
        };
        let old = old.map(|entry| entry.node);
        if old.as_ref().is_some_and(Node::is_directory) && !new.as_ref().is_some_and(Node::is_directory) {
            let inner: Vec<_> = path.below(&self.0).map(|(inner, _)| inner.clone()).collect();
            for directory in inner.iter().chain([path]) {
                let entries = self.0.remove(directory).into_iter().flatten();
                replaced.extend(entries.map(|(name, entry)| (directory.join(name), Some(entry.node), None)));
            }
        }
        if old != new {
            replaced.push((path.clone(), old, new));
        }
    }
}
