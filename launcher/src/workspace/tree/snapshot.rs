//! A list of everything in some directories at one time.

use crate::state::objects::{Hash, Objects};
use anyhow::{Context, Result, bail};
use rayon::slice::ParallelSliceMut;
use serde::{Deserialize, Deserializer, Serialize};
use std::{
    ffi::{OsStr, OsString},
    mem,
    ops::Range,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::{SystemTime, UNIX_EPOCH},
};

/// What a file takes up on a disk, at least.
pub const BLOCK_BYTES: u64 = 4096;
/// The first line of a stored snapshot. The rest is postcard's encoding of `Snapshot`.
const FORMAT: &[u8] = b"yolo snapshot 1\n";

/// An inode's number, and its time of birth where the file system has that: the number alone may be used again.
pub type Identity = (u64, SystemTime);

pub fn identity(path: &Path) -> Option<Identity> {
    let metadata = path.symlink_metadata().ok()?;
    Some((metadata.ino(), metadata.created().unwrap_or(UNIX_EPOCH)))
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    Directory {
        mode: u32,
    },
    /// It has a `content` once that is stored.
    File {
        mode: u32,
        size: u64,
        stamp: Stamp,
        content: Option<Hash>,
    },
    Link {
        target: OsString,
    },
    /// A pipe, a socket or a device.
    Special,
    /// What the sandbox can't write to, so it was not looked into.
    LeftOut(Identity),
    /// A directory that can't be listed.
    Unreadable(Identity),
}

/// It changes with each write to a file. An agent can set a file's mtime, but not its ctime.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Stamp {
    pub inode: u64,
    pub ctime: (i64, i64),
    /// Whether the file system's clock had moved on since then, so that a later write would get another ctime.
    pub is_settled: bool,
}

impl Entry {
    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }

    /// Whether it is a directory, listed or not.
    pub fn may_have_children(&self) -> bool {
        matches!(self, Self::Directory { .. } | Self::LeftOut(_) | Self::Unreadable(_))
    }

    pub fn content(&self) -> Option<Hash> {
        match self {
            Self::File { content, .. } => *content,
            _ => None,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File { size, .. } => *size,
            _ => 0,
        }
    }

    pub fn size_on_disk(&self) -> u64 {
        self.size().max(BLOCK_BYTES)
    }

    /// Whether the two are known to be the same, to anyone who reads them.
    pub fn is_like(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::File { mode, stamp, content, .. },
                Self::File { mode: other_mode, stamp: other_stamp, content: other_content, .. },
            ) => {
                let has_same_stamp = (stamp.inode, stamp.ctime) == (other_stamp.inode, other_stamp.ctime);
                mode == other_mode && content.zip(*other_content).map_or(has_same_stamp, |(one, other)| one == other)
            }
            (Self::LeftOut(one) | Self::Unreadable(one), Self::LeftOut(other) | Self::Unreadable(other)) => {
                one == other
            }
            _ => self == other,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    pub workspace: PathBuf,
    /// The directories that were listed. None is inside another.
    pub roots: Vec<PathBuf>,
    /// The root that has Claude Code's transcripts.
    pub history: Option<PathBuf>,
    /// In the order of their absolute paths. Those are compared as bytes, which is much faster than by their parts.
    #[serde(deserialize_with = "read_in_order")]
    pub(super) entries: Entries,
}

pub(super) type Entries = Vec<(OsString, Entry)>;

/// Of two entries with one path, either stays.
pub(super) fn in_order(mut entries: Entries) -> Entries {
    if !entries.is_sorted_by(|(one, _), (next, _)| one < next) {
        entries.par_sort_unstable_by(|(one, _), (other, _)| one.cmp(other));
        entries.dedup_by(|(one, _), (other, _)| one == other);
    }
    entries
}

fn read_in_order<'de, D: Deserializer<'de>>(list: D) -> Result<Entries, D::Error> {
    Vec::deserialize(list).map(in_order)
}

/// The last part of a snapshot's path. It is several times as fast as `Path::file_name`.
pub fn name_of(path: &Path) -> &OsStr {
    OsStr::from_bytes(path.as_os_str().as_bytes().rsplit(|byte| *byte == b'/').next().unwrap_or_default())
}

impl Snapshot {
    pub fn get(&self, path: &Path) -> Option<&Entry> {
        self.position(path.as_os_str()).ok().map(|at| &self.entries[at].1)
    }

    /// Where `path` is, or else where it would be.
    fn position(&self, path: &OsStr) -> Result<usize, usize> {
        self.entries.binary_search_by_key(&path, |(own, _)| own)
    }

    fn positions_below(&self, path: &Path) -> Range<usize> {
        // `0` follows `/`.
        let [start, end] = ["/", "0"].map(|last| OsString::from_iter([path.as_os_str(), last.as_ref()]));
        self.position(&start).unwrap_or_else(|at| at)..self.position(&end).unwrap_or_else(|at| at)
    }

    /// A directory comes before all that is in it.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = (&Path, &Entry)> {
        self.entries.iter().map(|(path, entry)| (Path::new(path), entry))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Path, &mut Entry)> {
        self.entries.iter_mut().map(|(path, entry)| (Path::new(path), entry))
    }

    /// `path` itself, and all that is below it.
    pub fn within(&self, path: &Path) -> impl Iterator<Item = (&Path, &Entry)> + use<'_> {
        let own = self.position(path.as_os_str()).ok().map(|at| &self.entries[at]);
        own.into_iter().chain(&self.entries[self.positions_below(path)]).map(|(path, entry)| (Path::new(path), entry))
    }

    /// Replaces `path` and all that is below it.
    pub fn replace(&mut self, path: &Path, entry: Option<Entry>) {
        self.entries.drain(self.positions_below(path));
        let own = self.position(path.as_os_str()).map_or_else(|at| at..at, |at| at..at + 1);
        self.entries.splice(own, entry.map(|entry| (path.into(), entry)));
    }

    pub fn retain(&mut self, mut keep: impl FnMut(&Path, &Entry) -> bool) {
        self.entries.retain(|(path, entry)| keep(Path::new(path), entry));
    }

    /// An entry of `other` replaces one with the same path.
    pub fn add_all(&mut self, other: Self) {
        if !other.entries.is_empty() {
            self.retain(|path, _| other.get(path).is_none());
            self.entries.extend(other.entries);
            self.entries = in_order(mem::take(&mut self.entries));
        }
    }

    pub fn left_out(&self) -> Vec<Identity> {
        let identity = |entry: &Entry| match entry {
            Entry::LeftOut(identity) => Some(*identity),
            _ => None,
        };
        self.entries.iter().map(|(_, entry)| entry).filter_map(identity).collect()
    }

    pub fn is_history(&self, path: &Path) -> bool {
        self.history.as_ref().is_some_and(|history| path.starts_with(history))
    }

    /// The same, for a workspace that has been moved since.
    pub fn moved_to(mut self, workspace: &Path) -> Self {
        if self.workspace != workspace {
            let former = mem::replace(&mut self.workspace, workspace.to_owned());
            let moved = |path: &Path| match path.strip_prefix(&former) {
                Ok(rest) => workspace.components().chain(rest.components()).collect(),
                Err(_) => path.to_owned(),
            };
            self.roots = self.roots.iter().map(|root| moved(root)).collect();
            let entries = self.entries.into_iter().map(|(path, entry)| (moved(path.as_ref()).into(), entry));
            self.entries = in_order(entries.collect());
        }
        self
    }

    /// To free a large project's entries takes long enough to show in a start.
    pub fn drop_in_background(self) {
        rayon::spawn(|| drop(self));
    }

    pub fn save(&self, objects: &Objects) -> Result<Hash> {
        Ok(objects.add(&self.encode()?)?)
    }

    pub fn load(objects: &Objects, hash: Hash) -> Result<Self> {
        Self::decode(&objects.read(hash).context("a checkpoint's list of files is lost")?)
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        Ok(postcard::to_extend(self, FORMAT.to_vec())?)
    }

    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let Some(encoded) = bytes.strip_prefix(FORMAT) else {
            bail!("a checkpoint was written by a newer yolo, so upgrade this one")
        };
        Ok(postcard::from_bytes(encoded)?)
    }
}
