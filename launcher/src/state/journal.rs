//! What each change that yolo has made in a checkout has replaced. There is one journal for each session that has changed
//! something, and one for each undo. Each is a directory with a record, a log, and the contents that the log names.

use super::{
    checkpoints::Checkpoints,
    objects::{Hash, Objects},
    store::{self, Stored},
};
use crate::host::files;
use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::Write,
    path::{Path, PathBuf},
};
use yolo_sync::{
    Node, RelPath,
    git::{FactChange, Key},
};

/// The first line of a log. Each `Frame` after it is its length in four bytes, and its encoding by postcard.
const FORMAT: &str = "yolo journal 2\n";
/// The same with no `Frame::Time`.
const FIRST_FORMAT: &str = "yolo journal 1\n";

/// A path in one of a session's directories.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    /// `None` for the workspace, which may be moved.
    pub root: Option<PathBuf>,
    pub path: RelPath,
}

impl Location {
    pub fn root<'a>(&'a self, workspace: &'a Path) -> &'a Path {
        self.root.as_deref().unwrap_or(workspace)
    }

    pub fn absolute(&self, workspace: &Path) -> PathBuf {
        self.path.within(self.root(workspace))
    }

    pub fn with(&self, path: RelPath) -> Self {
        Self { root: self.root.clone(), path }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Entry {
    File {
        location: Location,
        before: Option<Node>,
        after: Option<Node>,
    },
    Fact {
        checkout: Location,
        change: FactChange,
    },
    /// The objects that only the replaced facts needed, so that `git gc` takes nothing from an undo.
    Pack {
        checkout: Location,
        content: Hash,
    },
}

#[derive(Serialize, Deserialize)]
enum Frame {
    /// These are about to be made.
    Batch(Vec<Entry>),
    /// Those at these places in the last batch were not.
    Failed(Vec<usize>),
    /// That of the next batch, in microseconds since 1970. Sessions may take turns on one file.
    Time(i64),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    /// The numbers go on from those of the checkpoints.
    pub id: u64,
    /// In seconds since 1970.
    pub time: i64,
    /// When the session ended, in milliseconds since 1970.
    pub ended: Option<i64>,
    /// An undo has none.
    pub sandbox: Option<String>,
}

impl Stored for Record {
    const VERSION: u64 = 1;
}

#[derive(Clone)]
pub struct Journal {
    pub record: Record,
    pub directory: PathBuf,
    /// What was replaced. Nothing here is removed before the whole journal is.
    pub kept: Objects,
    /// The agent's newest version of each file.
    pub latest: Objects,
}

pub fn directory(project_state: &Path) -> PathBuf {
    project_state.join("journal")
}

/// The oldest first.
pub fn ids(project_state: &Path) -> Vec<u64> {
    let mut ids: Vec<_> = files::names(&directory(project_state)).filter_map(|name| name.parse().ok()).collect();
    ids.sort();
    ids
}

impl Journal {
    /// Call it, and all that adds to a journal, with the checkout locked.
    pub fn create(project_state: &Path, sandbox: Option<&str>) -> Result<Self> {
        let last = ids(project_state).pop().max(Checkpoints::of(project_state).ids().pop());
        let id = last.map_or(1, |last| last + 1);
        let record =
            Record { id, time: Timestamp::now().as_second(), ended: None, sandbox: sandbox.map(str::to_owned) };
        let journal = Self::with(project_state, record);
        let written = store::write(&journal.log(), FORMAT.as_bytes()).and_then(|()| journal.save());
        written.inspect_err(|_| drop(files::remove_tree(&journal.directory))).map(|()| journal)
    }

    fn with(project_state: &Path, record: Record) -> Self {
        let directory = directory(project_state).join(record.id.to_string());
        let [kept, latest] = ["kept", "latest"].map(|name| Objects { directory: directory.join(name) });
        Self { record, directory, kept, latest }
    }

    pub fn open(project_state: &Path, id: u64) -> Result<Option<Self>> {
        let record = store::load(&directory(project_state).join(id.to_string()).join("record.json"))?;
        Ok(record.map(|record| Self::with(project_state, record)))
    }

    /// Those that can be read, the oldest first.
    pub fn all(project_state: &Path) -> impl DoubleEndedIterator<Item = Self> {
        ids(project_state).into_iter().filter_map(|id| Self::open(project_state, id).ok()?)
    }

    pub fn of_sandbox(project_state: &Path, name: &str) -> Option<Self> {
        Self::all(project_state).rfind(|journal| journal.record.sandbox.as_deref() == Some(name))
    }

    /// The journal of that session, ready to be added to.
    pub fn resume(project_state: &Path, sandbox: &str) -> Result<Self> {
        let Some(journal) = Self::of_sandbox(project_state, sandbox) else {
            return Self::create(project_state, Some(sandbox));
        };
        let (_, whole_bytes) = journal.frames()?;
        File::options().write(true).open(journal.log())?.set_len(whole_bytes)?;
        Ok(journal)
    }

    pub fn end(&mut self) -> Result<()> {
        self.record.ended = Some(Timestamp::now().as_millisecond());
        self.save()
    }

    fn save(&self) -> Result<()> {
        store::save(&self.directory.join("record.json"), &self.record)
    }

    fn log(&self) -> PathBuf {
        self.directory.join("log")
    }

    /// Returns once these entries are on the disk, and so are the contents that were just `kept` for them.
    pub fn add(&self, entries: Vec<Entry>, kept: &[Hash]) -> Result<()> {
        if kept.len() > 32 {
            files::sync_file_system(&self.directory)?;
        } else {
            for path in kept.iter().map(|hash| self.kept.path(*hash)) {
                [&path, &path.with_file_name("")].into_iter().try_for_each(|path| File::open(path)?.sync_all())?;
            }
        }
        self.append(&Frame::Time(Timestamp::now().as_microsecond()))?;
        Ok(self.append(&Frame::Batch(entries))?.sync_data()?)
    }

    /// Takes back the entries at these places among those that were added last.
    pub fn take_back(&self, places: Vec<usize>) -> Result<()> {
        if places.is_empty() { Ok(()) } else { self.append(&Frame::Failed(places)).map(drop) }
    }

    fn append(&self, frame: &Frame) -> Result<File> {
        let (bytes, mut log) = (postcard::to_stdvec(frame)?, File::options().append(true).open(self.log())?);
        let length = log.metadata()?.len();
        let written = log.write_all(&[&u32::try_from(bytes.len())?.to_le_bytes(), &bytes[..]].concat());
        // Half a frame would hide all that follows it.
        written.inspect_err(|_| drop(log.set_len(length))).context("can't write the journal")?;
        Ok(log)
    }

    /// Also returns how many bytes of the log are whole. A power cut may have left more.
    fn frames(&self) -> Result<(Vec<Frame>, u64)> {
        let bytes = fs::read(self.log()).with_context(|| format!("can't read {:?}", self.log()))?;
        let format = if bytes.starts_with(FIRST_FORMAT.as_bytes()) { FIRST_FORMAT } else { FORMAT };
        let (mut rest, mut frames) = (store::after_format(&bytes, format, &self.log())?, Vec::new());
        while let Some((length, tail)) = rest.split_first_chunk()
            && let Some((frame, tail)) = tail.split_at_checked(u32::from_le_bytes(*length) as usize)
            && let Ok(frame) = postcard::from_bytes(frame)
        {
            frames.push(frame);
            rest = tail;
        }
        Ok((frames, (bytes.len() - rest.len()) as u64))
    }

    /// What was changed, the oldest first. Changes of one thing count as one, unless the user's came between them.
    pub fn entries(&self) -> Result<Vec<Entry>> {
        Self::entries_of_all(std::slice::from_ref(self))
    }

    /// The same for several journals, in the order in which the changes were made.
    pub fn entries_of_all(journals: &[Self]) -> Result<Vec<Entry>> {
        let mut made = journals.iter().map(Self::made).collect::<Result<Vec<_>>>()?.concat();
        made.sort_by_key(|(time, _)| *time);
        Ok(joined(made.into_iter().map(|(_, entry)| entry)))
    }

    /// Each change with its time, which never goes back.
    fn made(&self) -> Result<Vec<(i64, Entry)>> {
        let (mut made, mut last_batch, mut time) = (Vec::new(), 0, self.record.time.saturating_mul(1_000_000));
        for frame in self.frames()?.0 {
            match frame {
                Frame::Batch(entries) => {
                    last_batch = made.len();
                    made.extend(entries.into_iter().map(|entry| Some((time, entry))));
                }
                Frame::Time(next) => time = time.max(next),
                Frame::Failed(places) => {
                    places.into_iter().for_each(|place| drop(made.get_mut(last_batch + place).map(Option::take)))
                }
            }
        }
        Ok(made.into_iter().flatten().collect())
    }
}

fn joined(made: impl Iterator<Item = Entry>) -> Vec<Entry> {
    let (mut entries, mut last_of) = (Vec::new(), BTreeMap::<(Location, Option<Key>), usize>::new());
    for entry in made {
        let subject = match &entry {
            Entry::File { location, .. } => (location.clone(), None),
            Entry::Fact { checkout, change } => (checkout.clone(), Some(change.key.clone())),
            Entry::Pack { .. } => {
                entries.push(entry);
                continue;
            }
        };
        match (last_of.get(&subject).map(|place| &mut entries[*place]), entry) {
            (Some(Entry::File { after, .. }), Entry::File { before, after: next, .. })
                if Node::are_alike(after.as_ref(), before.as_ref()) =>
            {
                *after = next;
            }
            (Some(Entry::Fact { change, .. }), Entry::Fact { change: next, .. }) if change.after == next.before => {
                change.after = next.after;
            }
            (_, entry) => {
                last_of.insert(subject, entries.len());
                entries.push(entry);
            }
        }
    }
    entries.retain(|entry| match entry {
        Entry::File { before, after, .. } => !Node::are_alike(before.as_ref(), after.as_ref()),
        Entry::Fact { change, .. } => change.before != change.after,
        Entry::Pack { .. } => true,
    });
    entries
}
