//! The one module that changes a side's files. It replaces only what the caller expects to be there, so a version that
//! someone has just written is never destroyed. It follows no link, renames no directory of anyone else's, and removes only
//! empty ones.

use crate::{
    database,
    index::{SECOND, Stamp},
    node::{Hash, Node},
    path::RelPath,
    read::{has_changed, hash_start, remember_start},
    root::{Root, file_in, open_in},
    sys,
};
use rustix::{
    fs::{self, AtFlags, Gid, Mode, OFlags, RenameFlags, Timespec, Timestamps, Uid},
    io::Errno,
};
use serde::{Deserialize, Serialize};
use sha2::Sha256;
use std::{
    fs::File,
    io::{self, ErrorKind, Write},
    os::fd::{AsFd, OwnedFd},
};

pub const DRAFT_PREFIX: &str = ".yolo-draft-";
/// The mode of a file that `create` has not finished. No other file has it, since its owner could run it but not read it.
pub(crate) const UNFINISHED: Mode = Mode::WUSR.union(Mode::XUSR);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Change {
    pub path: RelPath,
    pub before: Option<Node>,
    pub after: Option<Node>,
    /// Whether the file has only grown, and gets its new bytes in place.
    pub is_append: bool,
}

/// Writes the new content of a change's file, or for an append the new bytes alone.
pub type Content<'a> = &'a mut dyn FnMut(&Change, &mut dyn Write) -> io::Result<()>;

impl Change {
    pub fn new(path: RelPath, before: Option<Node>, after: Option<Node>) -> Self {
        Self { path, before, after, is_append: false }
    }

    /// The same as an append, if it may be one. Any other small file is replaced in one step, so that no one reads half of it.
    pub fn perhaps_append(self) -> Self {
        let is_log = [&b".log"[..], b".jsonl"].iter().any(|ending| self.path.name().ends_with(ending));
        let [old, new] = [&self.before, &self.after].map(|node| node.as_ref().map_or(0, Node::size));
        Self { is_append: old < new && old >= if is_log { 1 } else { 64 << 10 }, ..self }
    }

    /// The same, but as an append only if `file` starts with the content that it had before.
    pub fn checked_against(self, file: &File) -> Self {
        let start = || hash_start(file, self.kept_bytes()).ok().map(Hash::from);
        Self { is_append: self.is_append && start() == self.before.as_ref().and_then(Node::content), ..self }
    }

    pub fn needs_content(&self) -> bool {
        let [before, after] =
            [&self.before, &self.after].map(|node| node.as_ref().and_then(|it| Some((it.content()?, it.size()))));
        after.is_some() && after != before
    }

    /// How many bytes of the file stay as they are.
    pub fn kept_bytes(&self) -> u64 {
        self.before.as_ref().filter(|_| self.is_append).map_or(0, Node::size)
    }

    pub fn empties_directory(&self) -> bool {
        self.before.as_ref().is_some_and(Node::is_directory) && !self.after.as_ref().is_some_and(Node::is_directory)
    }
}

/// The groups in which to make `changes`, in their order. What goes comes first, the innermost first, since a file system
/// may take a new name for one of those. A database's files are one group.
pub fn in_order(mut changes: Vec<Change>) -> Vec<Vec<Change>> {
    changes.sort_by(|one, other| {
        database::main_file(&one.path).cmp(database::main_file(&other.path)).then_with(|| one.path.cmp(&other.path))
    });
    let is_plain =
        |change: &Change| [&change.before, &change.after].into_iter().flatten().all(|node| !node.is_directory());
    let belong_together = |one: &Change, next: &Change| {
        database::main_file(&one.path) == database::main_file(&next.path) && is_plain(one) && is_plain(next)
    };
    let mut groups: Vec<_> = changes.chunk_by(belong_together).map(<[_]>::to_vec).collect();
    groups.sort_by(|one, other| one[0].path.cmp(&other[0].path));
    let goes = |group: &Vec<Change>| group.iter().all(|change| change.after.is_none() || change.empties_directory());
    let (going, coming): (Vec<_>, Vec<_>) = groups.into_iter().partition(goes);
    going.into_iter().rev().chain(coming).collect()
}

/// Makes changes of one directory. Nothing is replaced until all new files are whole, and all old ones are as expected.
pub fn apply(root: &Root, changes: &[Change], content: Content<'_>) -> io::Result<()> {
    together(root, changes, content).map(drop)
}

/// The same. Returns the stamp of each new file.
pub(crate) fn together(root: &Root, changes: &[Change], content: Content<'_>) -> io::Result<Vec<Option<Stamp>>> {
    let Some(first) = changes.first() else { return Ok(Vec::new()) };
    let directory = root.directory(&first.path.parent())?;
    let drafts =
        changes.iter().map(|change| Draft::write(&directory, change, content)).collect::<io::Result<Vec<_>>>()?;
    for change in changes {
        if change.is_append {
            check_before_append(&directory, change)?;
        } else {
            check(&directory, change.path.name(), change.before.as_ref())?;
        }
        let main_file = database::members(&change.path).next().filter(|_| database::is_sidecar(&change.path));
        if main_file.is_some_and(|main| file_in(&directory, main.name()).is_ok_and(|file| sys::is_being_written(&file)))
        {
            return Err(is_in_use());
        }
    }
    changes.iter().zip(drafts).map(|(change, draft)| commit(&directory, change, draft)).collect()
}

/// Makes a new file in its place, which takes a third less time than with a draft. It is for a copy with no agent yet.
pub(crate) fn create(directory: &OwnedFd, change: &Change, content: &[u8]) -> io::Result<Stamp> {
    let Some(Node::File { mode, modified, .. }) = change.after else { return Err(ErrorKind::InvalidInput.into()) };
    let (name, flags) = (change.path.name(), OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC);
    let mut file = File::from(fs::openat(directory, name, flags, UNFINISHED)?);
    let written = file.write_all(content).and_then(|()| set_mode_and_time(&file, mode, modified));
    // If this fails, the next start removes it.
    written.inspect_err(|_| _ = fs::unlinkat(directory, name, AtFlags::empty()))?;
    Ok(Stamp::of(&fs::fstat(&file)?))
}

fn is_in_use() -> io::Error {
    io::Error::new(ErrorKind::ResourceBusy, "a program has it open for writing")
}

/// Fails unless this file or link is at `name`. The other kinds are checked by the calls that change them.
fn check(directory: &OwnedFd, name: &[u8], expected: Option<&Node>) -> io::Result<()> {
    let is_as_expected = match expected {
        Some(Node::File { content, .. }) => {
            let file = file_in(directory, name)?;
            if sys::is_being_written(&file) {
                return Err(is_in_use());
            }
            Hash::of_stream(&file)?.0 == *content
        }
        Some(Node::Link { target }) => fs::readlinkat(directory, name, [])?.as_bytes() == &target[..],
        Some(Node::LeftOut(_)) => false,
        Some(Node::Directory { .. }) | None => true,
    };
    if is_as_expected { Ok(()) } else { Err(has_changed()) }
}

fn commit(directory: &OwnedFd, change: &Change, draft: Option<Draft<'_>>) -> io::Result<Option<Stamp>> {
    let (name, before) = (change.path.name(), change.before.as_ref());
    let was_directory = before.is_some_and(Node::is_directory);
    if change.empties_directory() {
        fs::unlinkat(directory, name, AtFlags::REMOVEDIR)?;
    }
    let replaced = before.filter(|_| !was_directory);
    match (&change.after, draft) {
        (Some(Node::File { mode, modified, .. }), None) => {
            set_mode_and_time(&file_in(directory, name)?, *mode, *modified)?;
            // Another program may have written to it too, so it is read again.
            Ok(None)
        }
        (_, Some(draft)) if change.is_append => append(directory, change, &draft),
        (_, Some(mut draft)) => {
            match replaced {
                Some(expected) => draft.swap_with(name, expected, change.after.as_ref())?,
                None => rename_to_new(directory, draft.name.as_bytes(), name)?,
            }
            draft.is_there &= replaced.is_some();
            let stamp = draft.file.as_ref().map(fs::fstat).transpose()?.as_ref().map(Stamp::of);
            Ok(stamp.filter(|stamp| Some((stamp.size, stamp.modified)) == draft.as_written))
        }
        (after, None) => {
            replaced.map(|expected| take_out(directory, name, expected)).transpose()?;
            if let Some(Node::Directory { mode }) = after {
                make_directory(directory, name, *mode, was_directory)?;
            }
            Ok(None)
        }
    }
}

/// Returns the digest so far.
fn check_before_append(directory: &OwnedFd, change: &Change) -> io::Result<Sha256> {
    let old = file_in(directory, change.path.name())?;
    if sys::is_being_written(&old) {
        return Err(is_in_use());
    }
    let hasher = hash_start(&old, change.kept_bytes())?;
    let has_same_start = Some(hasher.clone().into()) == change.before.as_ref().and_then(Node::content);
    if has_same_start && old.metadata()?.len() == change.kept_bytes() { Ok(hasher) } else { Err(has_changed()) }
}

fn append(directory: &OwnedFd, change: &Change, draft: &Draft<'_>) -> io::Result<Option<Stamp>> {
    let Some(Node::File { mode, modified, size, .. }) = change.after else {
        return Err(ErrorKind::InvalidInput.into());
    };
    let (name, mut hasher) = (change.path.name(), check_before_append(directory, change)?);
    let mut file = File::from(open_in(directory, name, OFlags::WRONLY | OFlags::APPEND)?);
    io::copy(&mut file_in(directory, draft.name.as_bytes())?, &mut hasher)?;
    io::copy(&mut file_in(directory, draft.name.as_bytes())?, &mut file)?;
    set_mode_and_time(&file, mode, modified)?;
    // If another program has added to it too, it is read again.
    let stamp = Some(Stamp::of(&fs::fstat(&file)?)).filter(|stamp| stamp.size == size);
    Ok(stamp.inspect(|stamp| remember_start(*stamp, size, &hasher)))
}

fn make_directory(directory: &OwnedFd, name: &[u8], mode: u16, is_there: bool) -> io::Result<()> {
    let give_mode = |name: &[u8]| {
        let made = open_in(directory, name, OFlags::DIRECTORY)?;
        // A directory that a group shares passes its setgid bit on.
        let kept = Mode::from_raw_mode(fs::fstat(&made)?.st_mode) & (Mode::SGID | Mode::SVTX);
        set_mode(made, Mode::from_raw_mode(mode as _) | kept)
    };
    if is_there {
        return give_mode(name);
    }
    // It gets its name last, so that a kill leaves no directory with the wrong mode or owner.
    let draft = new_name();
    fs::mkdirat(directory, &draft, Mode::RWXU)?;
    let made = give_to_owner_of(directory, draft.as_bytes()).and_then(|()| give_mode(draft.as_bytes()));
    let named =
        made.and_then(|()| match fs::renameat_with(directory, &draft, directory, name, RenameFlags::NOREPLACE) {
            // A plain rename of a directory can replace only an empty one.
            Err(Errno::INVAL | Errno::NOTSUP) => Ok(fs::renameat(directory, &draft, directory, name)?),
            renamed => Ok(renamed?),
        });
    // If this fails, the next start finds it.
    named.inspect_err(|_| _ = fs::unlinkat(directory, &draft, AtFlags::REMOVEDIR))
}

/// Moves a file or link out of the way, and drops it only if it is the expected one.
fn take_out(directory: &OwnedFd, name: &[u8], expected: &Node) -> io::Result<()> {
    let aside = new_name();
    fs::renameat(directory, name, directory, &aside)?;
    if let Err(error) = check(directory, aside.as_bytes(), Some(expected)) {
        return rename_to_new(directory, aside.as_bytes(), name).and(Err(error));
    }
    Ok(fs::unlinkat(directory, &aside, AtFlags::empty())?)
}

/// Fails if anything is at `to`.
fn rename_to_new(directory: &OwnedFd, from: &[u8], to: &[u8]) -> io::Result<()> {
    match fs::renameat_with(directory, from, directory, to, RenameFlags::NOREPLACE) {
        Err(Errno::INVAL | Errno::NOTSUP) => {
            fs::linkat(directory, from, directory, to, AtFlags::empty())?;
            Ok(fs::unlinkat(directory, from, AtFlags::empty())?)
        }
        renamed => Ok(renamed?),
    }
}

/// Whether this is the name of one of yolo's temp files.
pub fn is_draft(name: &[u8]) -> bool {
    name.starts_with(DRAFT_PREFIX.as_bytes())
}

fn new_name() -> String {
    format!("{DRAFT_PREFIX}{:016x}", fastrand::u64(..))
}

/// A new file or link beside its place, which is removed again unless it takes that place.
struct Draft<'a> {
    directory: &'a OwnedFd,
    name: String,
    is_there: bool,
    /// It is open for reading, to be stamped once it is in place.
    file: Option<File>,
    /// Its size and time before any other program could write to it.
    as_written: Option<(u64, i64)>,
}

impl<'a> Draft<'a> {
    fn write(directory: &'a OwnedFd, change: &Change, content: Content<'_>) -> io::Result<Option<Self>> {
        let new = || Self { directory, name: new_name(), is_there: true, file: None, as_written: None };
        let draft = match &change.after {
            Some(Node::Link { target }) => {
                let draft = new();
                fs::symlinkat(&target[..], directory, &draft.name)?;
                draft
            }
            Some(Node::File { mode, modified, .. }) if change.needs_content() => {
                let mut draft = new();
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
                let mut file = File::from(open_in(directory, draft.name.as_bytes(), flags)?);
                content(change, &mut file)?;
                set_mode_and_time(&file, *mode, *modified)?;
                let stamp = Stamp::of(&fs::fstat(&file)?);
                // A program can't be run while it is open for writing.
                draft.file = Some(open_in(directory, draft.name.as_bytes(), OFlags::RDONLY)?.into());
                draft.as_written = Some((stamp.size, stamp.modified));
                draft
            }
            _ => return Ok(None),
        };
        give_to_owner_of(directory, draft.name.as_bytes()).map(|()| Some(draft))
    }

    /// If what comes out is not as `expected`, someone has just written it, and it goes back.
    fn swap_with(&mut self, name: &[u8], expected: &Node, own: Option<&Node>) -> io::Result<()> {
        let exchange = || fs::renameat_with(self.directory, &self.name, self.directory, name, RenameFlags::EXCHANGE);
        match exchange() {
            Err(Errno::INVAL | Errno::NOTSUP) => {
                take_out(self.directory, name, expected)?;
                return rename_to_new(self.directory, self.name.as_bytes(), name);
            }
            exchanged => exchanged?,
        }
        let checked = check(self.directory, self.name.as_bytes(), Some(expected));
        if checked.is_err() {
            // They may even have written to the new file by now. Then that stays, under the draft's name.
            self.is_there = exchange().is_ok() && check(self.directory, self.name.as_bytes(), own).is_ok();
        }
        checked
    }
}

impl Drop for Draft<'_> {
    fn drop(&mut self) {
        if self.is_there {
            // If this fails, the next start finds it.
            let _ = fs::unlinkat(self.directory, &self.name, AtFlags::empty());
        }
    }
}

fn set_mode_and_time(file: &File, mode: u16, modified: i64) -> io::Result<()> {
    let last_modification = Timespec { tv_sec: modified.div_euclid(SECOND), tv_nsec: modified.rem_euclid(SECOND) as _ };
    let last_access = Timespec { tv_sec: 0, tv_nsec: fs::UTIME_OMIT };
    fs::futimens(file, &Timestamps { last_access, last_modification })?;
    set_mode(file, Mode::from_raw_mode(mode as _))
}

fn set_mode(file: impl AsFd, mode: Mode) -> io::Result<()> {
    Ok(fs::fchmod(file, mode)?)
}

/// Root may be working in another user's project.
fn give_to_owner_of(directory: &OwnedFd, name: &[u8]) -> io::Result<()> {
    if nix::unistd::geteuid().is_root() {
        let owner = fs::fstat(directory)?;
        let (uid, gid) = (Uid::from_raw(owner.st_uid), Gid::from_raw(owner.st_gid));
        fs::chownat(directory, name, Some(uid), Some(gid), AtFlags::SYMLINK_NOFOLLOW)?;
    }
    Ok(())
}

/// Tries on a temp file what a swap needs of the file system that has `root`. Returns whether a swap is one step there.
pub fn swaps_in_one_step(root: &Root) -> io::Result<bool> {
    let directory = root.directory(&RelPath::default())?;
    let link = Change::new(RelPath::default(), None, Some(Node::Link { target: "nowhere".into() }));
    let draft = || Draft::write(&directory, &link, &mut |_, _| Ok(()))?.ok_or(io::Error::from(ErrorKind::NotFound));
    let (mut one, other, name) = (draft()?, draft()?, new_name());
    rename_to_new(&directory, one.name.as_bytes(), name.as_bytes())?;
    one.name = name;
    Ok(fs::renameat_with(&directory, &one.name, &directory, &other.name, RenameFlags::EXCHANGE).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs::{read_dir, read_to_string, write};

    fn file(text: &str) -> Node {
        Node::File { mode: 0o644, size: text.len() as u64, modified: 0, content: Hash::of(text.as_bytes()) }
    }

    fn change(path: &str, before: Option<Node>, after: Option<Node>) -> Change {
        Change::new(RelPath::new(path).unwrap(), before, after)
    }

    /// The check before the swap has passed, and the user saves the file in the very next moment.
    #[test]
    fn version_that_is_saved_at_the_last_moment_goes_back() {
        for after in [Some(file("agent")), None] {
            let top = tempfile::tempdir().unwrap();
            let directory = Root::open(top.path()).unwrap().directory(&RelPath::default()).unwrap();
            let change = change("file", Some(file("agreed")), after);
            let draft = Draft::write(&directory, &change, &mut |_, to| to.write_all(b"agent")).unwrap();
            write(top.path().join("file"), "user").unwrap();
            assert!(commit(&directory, &change, draft).is_err());
            assert_eq!(read_to_string(top.path().join("file")).unwrap(), "user");
            assert_eq!(read_dir(&top).unwrap().count(), 1);
        }
    }

    #[test]
    fn new_directory_has_its_mode_from_the_first_moment() {
        let top = tempfile::tempdir().unwrap();
        let root = Root::open(top.path()).unwrap();
        std::thread::scope(|scope| {
            for name in (0..300).map(|number| number.to_string()) {
                let (root, path) = (&root, top.path().join(&name));
                let made = [change(&name, None, Some(Node::Directory { mode: 0o755 }))];
                scope.spawn(move || apply(root, &made, &mut |_, _| Ok(())).unwrap());
                let first_seen = std::iter::repeat_with(|| path.metadata()).find_map(Result::ok).unwrap();
                assert_eq!(std::os::unix::fs::MetadataExt::mode(&first_seen) & 0o777, 0o755);
            }
        });
    }

    #[test]
    fn nothing_is_written_through_a_link_or_over_what_is_not_expected() {
        let (top, outside) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        std::os::unix::fs::symlink(&outside, top.path().join("link")).unwrap();
        std::fs::create_dir(top.path().join("full")).unwrap();
        write(top.path().join("full/file"), "user").unwrap();
        let (root, agents) = (Root::open(top.path()).unwrap(), || Some(file("agent")));
        for change in [
            change("link/file", None, agents()),
            change("link", Some(file("")), agents()),
            change("full/file", None, agents()),
            change("full", Some(Node::Directory { mode: 0o755 }), None),
        ] {
            assert!(
                apply(&root, std::slice::from_ref(&change), &mut |_, to| to.write_all(b"agent")).is_err(),
                "{change:?}"
            );
        }
        assert_eq!(read_dir(&outside).unwrap().count(), 0);
        assert_eq!(read_to_string(top.path().join("full/file")).unwrap(), "user");
    }
}
