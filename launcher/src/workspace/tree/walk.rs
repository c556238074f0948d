//! Lists directories, several at a time. An agent may be changing them meanwhile.

use super::{
    open,
    snapshot::{Entries, Entry, Identity, Snapshot, Stamp, in_order},
};
use cap_std::fs::{Dir, Metadata, MetadataExt};
use nix::unistd::getuid;
use std::{
    ffi::{OsStr, OsString},
    io,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

/// No program can open a longer path.
const MAX_PATH_BYTES: usize = 4096;

/// What to do where the user has no right to read their own file or directory.
#[derive(Clone, Copy, PartialEq)]
pub enum Locked {
    Leave,
    /// Give the right back. An agent may have taken it to shield what it has planted.
    Unlock,
}

struct Walk<'a> {
    roots: &'a [PathBuf],
    locked: Locked,
    leave_out: &'a (dyn Fn(&Path, bool, Identity) -> bool + Sync),
    start: SystemTime,
    entries: Mutex<Entries>,
}

/// Lists `tops`, each of which is in one of the `roots`. `leave_out` is asked of each path below a top, and is told
/// whether that is a directory.
pub fn walk(
    roots: &[PathBuf],
    tops: &[PathBuf],
    locked: Locked,
    leave_out: &(dyn Fn(&Path, bool, Identity) -> bool + Sync),
) -> Snapshot {
    let walk = Walk { roots, locked, leave_out, start: SystemTime::now(), entries: Mutex::default() };
    rayon::scope(|tasks| {
        for top in tops {
            let Ok((parent, name)) = open::parent(roots, top) else { continue };
            let Ok(metadata) = parent.symlink_metadata(name) else { continue };
            let entry = walk.visit(tasks, &parent, name, top, &metadata);
            walk.add(entry.map(|entry| (top.into(), entry)));
        }
    });
    let entries = in_order(walk.entries.into_inner().expect("no task panics"));
    Snapshot { roots: roots.to_vec(), entries, ..Snapshot::default() }
}

/// Lists all of a session's `roots`, but for what is `left_out`.
pub fn walk_all_but(
    left_out: &[Identity],
    roots: &[PathBuf],
    workspace: &Path,
    history: Option<&Path>,
    locked: Locked,
) -> Snapshot {
    let listed = walk(roots, roots, locked, &|_, _, identity| left_out.contains(&identity));
    Snapshot { workspace: workspace.to_owned(), history: history.map(Path::to_owned), ..listed }
}

impl<'a> Walk<'a> {
    fn add(&self, entries: impl IntoIterator<Item = (OsString, Entry)>) {
        self.entries.lock().expect("no task panics").extend(entries);
    }

    /// The entry for `path`. A directory gets a task, which adds its entry.
    fn visit<'s>(
        &'s self,
        tasks: &rayon::Scope<'s>,
        parent: &Dir,
        name: &OsStr,
        path: &Path,
        metadata: &Metadata,
    ) -> Option<Entry> {
        let mut mode = metadata.mode() & 0o7777;
        let needed = if metadata.is_dir() { 0o500 } else { 0o400 };
        let is_locked = mode & needed != needed && metadata.uid() == getuid().as_raw() && !metadata.is_symlink();
        if is_locked && self.locked == Locked::Unlock && open::set_mode_in(parent, name, mode | needed).is_ok() {
            mode |= needed;
        }
        if metadata.is_dir() {
            let (path, identity) = (path.to_owned(), identity(metadata));
            tasks.spawn(move |tasks| {
                let entry = match self.list(tasks, &path) {
                    Ok(()) => Entry::Directory { mode },
                    Err(error) if error.kind() == io::ErrorKind::NotFound => return,
                    Err(_) => Entry::Unreadable(identity),
                };
                self.add([(path.into(), entry)]);
            });
            None
        } else if metadata.is_symlink() {
            Some(Entry::Link { target: parent.read_link_contents(name).ok()?.into() })
        } else if metadata.is_file() {
            Some(Entry::File { mode, size: metadata.len(), stamp: self.stamp(metadata), content: None })
        } else {
            Some(Entry::Special)
        }
    }

    fn list<'s>(&'s self, tasks: &rayon::Scope<'s>, path: &Path) -> io::Result<()> {
        if path.as_os_str().len() >= MAX_PATH_BYTES {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let directory = open::directory(self.roots, path)?;
        let mut entries = Vec::new();
        // `Dir::entries` would open the directory twice more.
        for child in rustix::fs::Dir::new(directory.try_clone()?.into_std_file())? {
            let child = child?;
            let name = OsStr::from_bytes(child.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let metadata = match directory.symlink_metadata(name) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                metadata => metadata?,
            };
            let path = PathBuf::from(OsString::from_vec([path.as_os_str().as_bytes(), name.as_bytes()].join(&b'/')));
            let entry = match (self.leave_out)(&path, metadata.is_dir(), identity(&metadata)) {
                true => Some(Entry::LeftOut(identity(&metadata))),
                false => self.visit(tasks, &directory, name, &path, &metadata),
            };
            entries.extend(entry.map(|entry| (path.into(), entry)));
        }
        self.add(entries);
        Ok(())
    }

    fn stamp(&self, metadata: &Metadata) -> Stamp {
        let (seconds, nanoseconds) = (metadata.ctime(), metadata.ctime_nsec());
        // A file system's clock ticks every few milliseconds, or else as seldom as every two seconds.
        let tick = Duration::from_millis(if nanoseconds == 0 { 2000 } else { 20 });
        let changed = UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32);
        Stamp { inode: metadata.ino(), ctime: (seconds, nanoseconds), is_settled: changed + tick < self.start }
    }
}

fn identity(metadata: &Metadata) -> Identity {
    (metadata.ino(), metadata.created().map_or(UNIX_EPOCH, |time| time.into_std()))
}
