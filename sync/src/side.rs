//! One of the two directories, with all that is known of it.

use crate::{
    database,
    git::{FactChange, GitRules, Repositories},
    index::{Entry, Index, Replaced, Stamp, now},
    node::{Node, Why},
    path::RelPath,
    read,
    root::{Root, file_in},
    scan::{Listing, Rules, Scan},
    watch::{Suspects, Watch},
    write::{self, Change, Content},
};
use nix::poll::{PollFd, PollFlags, poll};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeSet,
    fs::Metadata,
    io::{self, ErrorKind},
    mem,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::MetadataExt,
    },
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant, SystemTime},
};

/// What a side keeps from one session to the next, so that it reads only what has changed.
#[derive(Default, Serialize, Deserialize)]
pub struct Remembered {
    pub index: Index,
    pub repositories: Repositories,
}

pub struct Side {
    pub root: Root,
    pub known: Remembered,
    /// Whether `known` has changed since the side was opened.
    pub is_unsaved: bool,
    pub suspects: Suspects,
    /// What was being written, and so is looked at again although no event may come.
    busy: BTreeSet<RelPath>,
    /// With none, each look is at everything.
    watch: Option<Watch>,
    /// The directories that have a `.git`.
    checkouts: BTreeSet<RelPath>,
}

/// Hears the events of `sides` until they pause, so that what a program writes in one go crosses as one batch.
pub fn hear_until_quiet(sides: &mut [&mut Side]) {
    const PAUSE_MILLISECONDS: u8 = 2;
    let deadline = Instant::now() + Duration::from_millis(100);
    loop {
        sides.iter_mut().for_each(|side| side.hear());
        let mut events: Vec<_> =
            sides.iter().filter_map(|side| side.events()).map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        if Instant::now() > deadline || poll(&mut events, PAUSE_MILLISECONDS) == Ok(0) {
            return;
        }
    }
}

/// A path with its old and its new node.
pub type Found = Vec<Replaced>;

impl Side {
    pub fn open(path: &Path, known: Remembered) -> io::Result<Self> {
        let checkouts = known.index.iter().filter(|(.., node)| **node == Node::LeftOut(Why::Git));
        Ok(Self {
            root: Root::open(path)?,
            checkouts: checkouts.map(|(directory, ..)| directory.clone()).collect(),
            known,
            is_unsaved: false,
            suspects: Suspects { everything: true, ..Suspects::default() },
            busy: BTreeSet::new(),
            watch: Watch::new(path).ok(),
        })
    }

    /// It is readable when there are events to `hear`.
    pub fn events(&self) -> Option<BorrowedFd<'_>> {
        self.watch.as_ref().map(Watch::as_fd)
    }

    pub fn hear(&mut self) {
        if let Some(watch) = &mut self.watch {
            watch.hear(&mut self.suspects);
        }
    }

    /// Makes the next look find all that has happened until now, even where events come late.
    pub fn catch_up(&mut self) {
        self.suspects.everything |= !Watch::IS_PROMPT;
    }

    /// Makes the first look skip each directory that has had the same names since `time`, and so miss the edits there.
    /// Unless it `watches` them, later ones are missed too, until a look at everything.
    pub fn skip_old_directories(&mut self, time: SystemTime, watches: bool) {
        let index = &self.known.index;
        let inner = index.iter().filter(|(.., node)| node.is_directory()).map(|(above, name, _)| above.join(name));
        let suspects_in = |directory: RelPath| {
            let place = directory.within(&self.root.path);
            self.watch.iter().filter(|_| watches).try_for_each(|watch| watch.add(&place, Some(&directory))).ok()?;
            let found = place.symlink_metadata().ok().filter(Metadata::is_dir)?;
            let is_old = SystemTime::UNIX_EPOCH + Duration::new(found.ctime() as u64, found.ctime_nsec() as u32) < time;
            // Any suspect in a directory gets its new names found, so one without files needs a made-up one.
            let names = index.names(&directory).chain([write::DRAFT_PREFIX.as_bytes()]).take_while(|_| !is_old);
            Some(Vec::from_iter(names.map(|name| directory.join(name)).filter(|path| !index.has_directory(path))))
        };
        let all = Vec::from_iter(inner.chain([RelPath::default()])).into_par_iter().map(suspects_in);
        if let Some(paths) = all.collect::<Option<Vec<_>>>() {
            self.suspects = Suspects { everything: false, paths: paths.into_iter().flatten().collect(), git: true };
        }
    }

    /// Linux takes some 20 ms to drop a watch, and whoever closes it last waits for that, even in its exit. So it is left to a
    /// child that lives for a moment.
    pub fn stop_watching(&mut self) {
        let Some(Ok(events)) = self.watch.take().map(|watch| watch.as_fd().try_clone_to_owned()) else { return };
        let mut sleep = Command::new("/bin/sleep");
        sleep.arg("0.05").current_dir("/").stdin(events).stdout(Stdio::null()).stderr(Stdio::null());
        // If this fails, the exit only takes longer.
        let _ = sleep.spawn().map(|mut child| thread::spawn(move || child.wait()));
    }

    /// Whether a later look may find more, even if no event comes.
    pub fn must_look_again(&self) -> bool {
        self.watch.is_none() || !self.busy.is_empty() || self.suspects.git
    }

    /// The files that were being written at the last look.
    pub fn busy(&self) -> impl Iterator<Item = &RelPath> {
        self.busy.iter()
    }

    pub fn look(&mut self, rules: &dyn Rules) -> io::Result<Found> {
        let listing = self.list(rules)?;
        Ok(self.read(listing))
    }

    /// The first half of a look.
    pub fn list(&mut self, rules: &dyn Rules) -> io::Result<Listing> {
        self.hear();
        let mut suspects = mem::take(&mut self.suspects);
        suspects.paths.append(&mut self.busy);
        suspects.everything |= self.watch.is_none();
        self.suspects.git =
            suspects.git || suspects.everything || suspects.paths.iter().any(|path| path.name() == b".git");
        let (root, index, watch) = (&self.root, &self.known.index, self.watch.as_ref());
        let listing = Scan { root, index, watch, rules, listing: Default::default() }.run(suspects);
        self.suspects.everything = listing.is_err();
        if listing.as_ref().is_ok_and(|listing| listing.is_deaf) {
            self.watch = None;
        }
        listing
    }

    /// The second half. A file that is being written stays as it was known, and so does the rest of its database.
    pub fn read(&mut self, listing: Listing) -> Found {
        let without_stamp = |(path, node): (_, Option<_>)| (path, node.map(|node| Entry { node, stamp: None }));
        let mut entries: Vec<_> = listing.nodes.into_iter().map(without_stamp).collect();
        let unread = Vec::from_iter(listing.unread.into_keys());
        let neighbours = unread.par_chunk_by(|one, next| one.split().0 == next.split().0);
        for (path, read) in neighbours.flat_map_iter(|files| self.read_neighbours(files)).collect::<Vec<_>>() {
            match read {
                Ok(Some(entry)) => entries.push((path, Some(entry))),
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                    entries.push(without_stamp((path, Some(Node::LeftOut(Why::Unreadable)))));
                }
                Ok(None) | Err(_) => self.busy.extend(database::members(&path)),
            }
        }

        entries.sort_by(|(one, _), (other, _)| one.cmp(other));
        let mut found = Found::new();
        for (path, entry) in entries.into_iter().filter(|(path, _)| !self.busy.contains(path)) {
            self.is_unsaved |= self.known.index.entry(&path) != entry.as_ref();
            self.known.index.set(&path, entry, &mut found);
        }
        self.note_checkouts(&found);
        found
    }

    fn read_neighbours(&self, files: &[RelPath]) -> Vec<(RelPath, io::Result<Option<Entry>>)> {
        let directory = self.root.directory(&files[0].parent());
        let read = |path: &RelPath| {
            let file = file_in(directory.as_ref().map_err(io::Error::kind)?, path.name())?;
            read::entry(path, &file, self.known.index.get(path))
        };
        files.iter().map(|path| (path.clone(), read(path))).collect()
    }

    fn note_checkouts(&mut self, found: &Found) {
        for (path, _, node) in found.iter().filter(|(path, ..)| path.name() == b".git") {
            self.suspects.git = true;
            match node {
                Some(Node::LeftOut(Why::Git)) => self.checkouts.insert(path.parent()),
                _ => self.checkouts.remove(&path.parent()),
            };
        }
    }

    /// Call it after a look at the files. Returns each repository that has changed, with its changes.
    pub fn look_at_git(&mut self, rules: &dyn GitRules) -> Vec<(RelPath, Vec<FactChange>)> {
        if !mem::take(&mut self.suspects.git) {
            return Vec::new();
        }
        // Git makes most of these directories only once it needs them, and the one above has an event then.
        let watch = |place: &Path| self.watch.iter().for_each(|watch| drop(watch.add(place, None)));
        let (changes, has_read) = self.known.repositories.look(&self.root.path, &self.checkouts, rules, &watch);
        self.is_unsaved |= has_read;
        changes
    }

    /// Makes changes that belong together: all of them, or none. After a failure the next look is at these paths.
    pub fn write(&mut self, changes: &[Change], content: Content<'_>) -> io::Result<()> {
        let stamps = write::together(&self.root, changes, content).inspect_err(|_| {
            self.suspects.paths.extend(changes.iter().map(|change| change.path.clone()));
        })?;
        self.note_written(changes, stamps);
        Ok(())
    }

    pub(crate) fn note_written(&mut self, changes: &[Change], stamps: Vec<Option<Stamp>>) {
        let mut found = Found::new();
        for (Change { path, after, .. }, stamp) in changes.iter().zip(stamps) {
            let stamp = stamp.and_then(|stamp| stamp.if_settled_at(now()));
            self.known.index.set(path, after.clone().map(|node| Entry { node, stamp }), &mut found);
        }
        self.note_checkouts(&found);
        self.is_unsaved = true;
    }
}
