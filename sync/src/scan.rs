//! Lists directories, several at a time, and finds what differs from the index. Programs may be changing them meanwhile.

use crate::{
    database,
    index::{Entry, Index, Stamp},
    node::{Node, Why},
    path::{RelPath, folded},
    root::{Root, kind, stat_in},
    watch::{Suspects, Watch},
    write::{UNFINISHED, is_draft},
};
use bstr::{BStr, BString};
use rustix::fs::{Dir, FileType, fstat, readlinkat};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, ErrorKind},
    os::fd::BorrowedFd,
    sync::Mutex,
};
use yolo_tools::directories;

/// To read a file with larger holes would take long, and to copy it would fill the disk.
const MOST_BYTES_OF_HOLES: u64 = 1 << 30;

/// What a side adds to the table of private directories, and takes from it.
pub trait Rules: Sync {
    fn leave_out(&self, path: &RelPath, is_directory: bool) -> Option<Why>;
    /// Whether a directory is looked into although the table has it.
    fn is_shared(&self, directory: &RelPath) -> bool;
}

/// The copy's rules: what the host has found its own to mean.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Exceptions {
    pub left_out: BTreeMap<RelPath, Why>,
    pub shared: BTreeSet<RelPath>,
}

impl Rules for Exceptions {
    fn leave_out(&self, path: &RelPath, _is_directory: bool) -> Option<Why> {
        self.left_out.get(path).copied()
    }

    fn is_shared(&self, directory: &RelPath) -> bool {
        self.shared.contains(directory)
    }
}

/// What differs from the index. No file has been read yet.
#[derive(Default)]
pub struct Listing {
    pub(crate) nodes: BTreeMap<RelPath, Option<Node>>,
    /// The files that must be read, with their sizes.
    pub unread: BTreeMap<RelPath, u64>,
    /// Whether some directory could not be watched.
    pub(crate) is_deaf: bool,
}

impl Listing {
    /// From here on `path` counts as not looked into.
    pub fn leave_out(&mut self, path: &RelPath, why: Why) {
        self.unread.retain(|file, _| !file.starts_with(path));
        self.nodes.insert(path.clone(), Some(Node::LeftOut(why)));
    }
}

pub(crate) struct Scan<'a> {
    pub root: &'a Root,
    pub index: &'a Index,
    pub watch: Option<&'a Watch>,
    pub rules: &'a dyn Rules,
    pub listing: Mutex<Listing>,
}

/// NFS and FUSE keep a deleted file under such a name for as long as it is open. Its own name may have had it masked.
const DELETED: [&[u8]; 3] = [b".nfs0", b".fuse_hidden", b".ntfs-3g-"];

type Names = BTreeSet<BString>;

impl Scan<'_> {
    pub fn run(self, suspects: Suspects) -> io::Result<Listing> {
        let by_directory = self.by_directory(suspects.paths);
        rayon::scope(|tasks| {
            if suspects.everything {
                return self.list(tasks, &RelPath::default(), None).map(drop);
            }
            for (directory, names) in &by_directory {
                match self.list(tasks, directory, Some(names)) {
                    Err(error) if directory.is_top() => return Err(error),
                    Ok(node) if !directory.is_top() => self.found(directory, Some(node)),
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => self.found(directory, unreadable()),
                    // The directory above it has an event of its own.
                    Ok(_) | Err(_) => {}
                }
            }
            Ok(())
        })?;
        Ok(self.listing.into_inner().expect("no task panics"))
    }

    /// A suspect is found by listing its directory, since a file system may find it under another spelling too.
    fn by_directory(&self, suspects: BTreeSet<RelPath>) -> BTreeMap<RelPath, Names> {
        let mut by_directory = BTreeMap::<_, Names>::new();
        for path in suspects {
            if let Some(path) = path.ancestors().find(|path| self.index.has_directory(&path.parent())) {
                by_directory.entry(path.parent()).or_default().insert(path.name().into());
            }
        }
        by_directory
    }

    fn found(&self, path: &RelPath, node: Option<Node>) {
        if self.index.get(path) != node.as_ref() {
            self.listing.lock().expect("no task panics").nodes.insert(path.clone(), node);
        }
    }

    /// Returns the directory's own node. With `only`, the names that the index has and that are not listed are skipped.
    fn list<'s>(&'s self, tasks: &rayon::Scope<'s>, path: &RelPath, only: Option<&Names>) -> io::Result<Node> {
        let mut directory = Dir::new(self.root.directory(path)?)?;
        if let Some(watch) = self.watch.filter(|_| only.is_none()) {
            let has_failed =
                |error: io::Error| ![ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind());
            if watch.add(&path.within(&self.root.path), Some(path)).is_err_and(has_failed) {
                self.listing.lock().expect("no task panics").is_deaf = true;
            }
        }
        let mut names = Names::new();
        for child in &mut directory {
            names.insert(child?.file_name().to_bytes().into());
        }
        names.retain(|name| name != "." && name != "..");
        let contained = Vec::from_iter(names.iter().map(|name| &name[..]));
        if !path.is_top() && directories::by_content(path.name(), &contained).is_some() && !self.rules.is_shared(path) {
            return Ok(Node::LeftOut(Why::Private));
        }

        let (directory, known) = (directory.fd()?, self.index.entries(path));
        for gone in known.into_iter().flat_map(BTreeMap::keys).filter(|name| !names.contains(*name)) {
            self.found(&path.join(gone), None);
        }
        // Such a file decides what the directories beside it are.
        let only = only.filter(|only| !only.iter().any(|name| directories::is_manifest(name)));
        for name in &names {
            let entry = known.and_then(|known| known.get(name));
            if entry.is_none() || only.is_none_or(|only| only.contains(name)) {
                let child = path.join(name);
                if self.visit(tasks, directory, &child, entry, &names).is_err() {
                    self.found(&child, unreadable());
                }
            }
        }
        Ok(Node::Directory { mode: (fstat(directory)?.st_mode & 0o777 | 0o700) as _ })
    }

    fn visit<'s>(
        &'s self,
        tasks: &rayon::Scope<'s>,
        directory: BorrowedFd<'_>,
        path: &RelPath,
        known: Option<&Entry>,
        beside: &Names,
    ) -> io::Result<()> {
        let Some(stat) = stat_in(directory, path.name())? else {
            self.found(path, None);
            return Ok(());
        };
        let stamp = Stamp::of(&stat);
        let node = match (self.why_left_out(path, kind(&stat), beside), kind(&stat)) {
            (Some(why), _) => Node::LeftOut(why),
            (_, FileType::Directory) => {
                let path = path.clone();
                tasks.spawn(move |tasks| match self.list(tasks, &path, None) {
                    Err(error) if error.kind() == ErrorKind::NotFound => self.found(&path, None),
                    listed => self.found(&path, listed.ok().or(unreadable())),
                });
                return Ok(());
            }
            (_, FileType::Symlink) => {
                Node::Link { target: readlinkat(directory, path.name(), [])?.into_bytes().into() }
            }
            (_, FileType::RegularFile) if stat.st_mode & 0o777 == UNFINISHED.bits() => Node::LeftOut(Why::Draft),
            (_, FileType::RegularFile) if stamp.size > stat.st_blocks as u64 * 512 + MOST_BYTES_OF_HOLES => {
                Node::LeftOut(Why::TooLarge)
            }
            (_, FileType::RegularFile) => {
                if known.is_none_or(|known| known.stamp != Some(stamp)) {
                    self.listing.lock().expect("no task panics").unread.insert(path.clone(), stamp.size);
                }
                return Ok(());
            }
            _ => Node::LeftOut(Why::Special),
        };
        self.found(path, Some(node));
        Ok(())
    }

    fn why_left_out(&self, path: &RelPath, kind: FileType, beside: &Names) -> Option<Why> {
        let (name, is_directory) = (path.name(), kind == FileType::Directory);
        let is_beside = |name: &[u8]| beside.contains(BStr::new(name));
        // A link may stand in for such a directory, as for one that all of a user's worktrees share.
        let is_private = || {
            kind != FileType::RegularFile
                && directories::by_name(path.as_bytes(), is_beside).is_some()
                && !self.rules.is_shared(path)
        };
        if let Some(why) = self.rules.leave_out(path, is_directory) {
            Some(why)
        } else if path.as_bytes().len() > RelPath::MAX_BYTES - 256 && is_directory {
            Some(Why::Unreadable)
        } else if name.starts_with(b".") && folded(name) == ".git" {
            Some(if name == b".git" { Why::Git } else { Why::Private })
        } else if is_draft(name) {
            Some(Why::Draft)
        } else if database::is_shared_memory(name, is_beside) || DELETED.iter().any(|start| name.starts_with(start)) {
            Some(Why::Special)
        } else {
            is_private().then_some(Why::Private)
        }
    }
}

fn unreadable() -> Option<Node> {
    Some(Node::LeftOut(Why::Unreadable))
}
