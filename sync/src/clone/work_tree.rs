//! Compares a checkout's files with its commits, as the agent's own git would.

use super::commits::START;
use crate::{
    git::{OwnFile, Repository, run},
    node::Hash,
    path::RelPath,
};
use anyhow::Result;
use bstr::{BString, ByteSlice};
use std::{
    fs::{self, File},
    io::Write,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};
use tempfile::TempDir;

/// The file in the clone's git directory with a line for each ignored file that the user has brought.
const BROUGHT: &str = "yolo-brought";
/// A larger file is not hashed, and so counts as the agent's.
const MOST_BROUGHT_BYTES: u64 = 64 << 20;

/// Unlike `Repository::git`, it has the sandbox's filters and list of ignored files, and may fetch what a partial clone
/// lacks. So it is never run on the host.
pub(super) fn git(repository: &Repository, args: &[&str]) -> Command {
    let mut git = Command::new("git");
    git.arg("--git-dir").arg(&repository.own).arg("--work-tree").arg(&repository.work_tree);
    git.args(["--no-pager", "--no-optional-locks", "-c", "core.fsmonitor=false", "-c", "core.ignoreStat=false"]);
    git.args(args).current_dir(&repository.work_tree);
    git
}

/// A copy of a checkout's index, in which no flag keeps git from looking at a file that is there.
struct PlainIndex<'a> {
    repository: &'a Repository,
    directory: TempDir,
    submodules: Vec<PathBuf>,
}

impl<'a> PlainIndex<'a> {
    fn of(repository: &'a Repository) -> Result<Self> {
        let mut index = Self { repository, directory: tempfile::tempdir()?, submodules: Vec::new() };
        let (original, copy) = (repository.own.join("index"), index.directory.path().join("index"));
        if let Ok(found) = original.metadata() {
            fs::copy(original, &copy)?;
            // Git reads each file that is not older than the index, since its time can't show an edit.
            File::open(copy)?.set_modified(found.modified()?)?;
        }
        let (mut assumed, mut skipped) = (Vec::new(), Vec::new());
        let listing = index.ask(&["ls-files", "--stage", "-v", "-z"], b"")?;
        for (entry, path) in listing.split_str("\0").filter_map(|line| line.split_once_str("\t")) {
            let place = || repository.work_tree.join(path.to_path_lossy());
            if entry[0].is_ascii_lowercase() {
                assumed.extend([path, b"\0"].concat());
            }
            if entry[0].eq_ignore_ascii_case(&b'S') && place().symlink_metadata().is_ok() {
                skipped.extend([path, b"\0"].concat());
            }
            index.submodules.extend(entry[2..].starts_with(b"160000").then(place));
        }
        for (flag, paths) in [("--no-assume-unchanged", assumed), ("--no-skip-worktree", skipped)] {
            if !paths.is_empty() {
                index.ask(&["update-index", flag, "-z", "--stdin"], &paths)?;
            }
        }
        Ok(index)
    }

    fn ask(&self, args: &[&str], input: &[u8]) -> Result<BString> {
        let mut git = git(self.repository, &["-c", "core.splitIndex=false"]);
        run(git.args(args).env("GIT_INDEX_FILE", self.directory.path().join("index")), input)
    }
}

/// What is not as the last commit has it. A directory of which git has no file is one entry.
#[derive(Default)]
pub(super) struct Status {
    pub changed: Vec<PathBuf>,
    pub untracked: Vec<PathBuf>,
    pub ignored: Vec<PathBuf>,
    /// Git has not looked into these.
    pub submodules: Vec<PathBuf>,
}

pub(super) fn status(repository: &Repository) -> Result<Status> {
    let index = PlainIndex::of(repository)?;
    let extent = ["--untracked-files=normal", "--ignored=matching", "--ignore-submodules=dirty"];
    let listing = index.ask(&[&["status", "--porcelain", "--no-renames", "-z"][..], &extent].concat(), b"")?;
    let mut status = Status { submodules: index.submodules, ..Status::default() };
    for (state, path) in listing.split_str("\0").filter_map(|line| line.split_at_checked(3)) {
        let list = match state {
            b"?? " => &mut status.untracked,
            b"!! " => &mut status.ignored,
            _ => &mut status.changed,
        };
        list.push(repository.work_tree.join(path.strip_suffix(b"/").unwrap_or(path).to_path()?));
    }
    Ok(status)
}

pub(super) fn diff(clone: &Repository, only_counts: bool, paths: &[String]) -> Result<BString> {
    let index = PlainIndex::of(clone)?;
    // With this, new files are shown too.
    index.ask(&["add", "--all", "--intent-to-add"], b"")?;
    let mut args = vec!["--literal-pathspecs", "diff", "--no-color", "--no-ext-diff", "--no-textconv", START];
    args.extend(only_counts.then_some("--stat").into_iter().chain(["--"]).chain(paths.iter().map(String::as_str)));
    index.ask(&args, b"")
}

pub(super) fn note_brought(clone: &Repository, paths: &[RelPath]) -> Result<()> {
    let append = |file: PathBuf, line: &[u8]| {
        File::options().append(true).create(true).open(file)?.write_all(&[line, b"\n"].concat())
    };
    for path in paths {
        // On the host, it may be the user's own settings that ignore it.
        if run(git(clone, &["check-ignore", "--quiet", "--"]).arg(path.as_path()), b"").is_err() {
            append(clone.place_of(OwnFile::Exclude), &[b"/", path.as_bytes()].concat())?;
        }
        if let Some(line) = digest_line(&path.within(&clone.work_tree)) {
            append(clone.common.join(BROUGHT), line.as_bytes())?;
        }
    }
    Ok(())
}

/// The ignored files that the user has brought, by their contents.
#[derive(Default)]
pub(super) struct Brought(String);

impl Brought {
    pub fn to(clone: &Repository) -> Self {
        Self(fs::read_to_string(clone.common.join(BROUGHT)).unwrap_or_default())
    }

    pub fn has(&self, place: &Path) -> bool {
        !self.0.is_empty() && digest_line(place).is_some_and(|own| self.0.lines().any(|line| line == own))
    }
}

/// What `sha256sum` prints for a file's content, or for a link's target and a newline.
fn digest_line(place: &Path) -> Option<String> {
    let found = place.symlink_metadata().ok()?;
    let digest = match place.read_link() {
        Ok(target) => Hash::of(&[target.as_os_str().as_bytes(), b"\n"].concat()),
        Err(_) if found.is_file() && found.len() <= MOST_BROUGHT_BYTES => {
            File::open(place).and_then(Hash::of_stream).ok()?.0
        }
        Err(_) => return None,
    };
    Some(format!("{digest}  -"))
}
