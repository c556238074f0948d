//! The tasks that only a branch sandbox is given.

use super::{commits, survey::Survey, work_tree};
use crate::{
    git::{Repository, run},
    path::RelPath,
    root::{Root, remove_all},
};
use anyhow::{Context, Result, ensure};
use bstr::ByteSlice;
use serde::{Deserialize, Serialize};
use std::{
    fs::{self, File},
    io::Read,
    path::Path,
    process::{Command, Stdio},
};

/// The programs that run before each start are the image's, so that none of the agent's can hold a start up.
const PATH_OF_IMAGE: &str = "/usr/bin:/bin";
const FILTER_SCRIPT: &str = "/usr/local/lib/yolo/filter.sh";

/// Each is answered by postcard's encoding of one value.
#[derive(Serialize, Deserialize)]
pub enum Task {
    /// These two start the clone, from a URL or from a commit that it has been given. The answer is git's warnings.
    Download {
        url: String,
        branch: String,
    },
    CheckOut {
        branch: String,
        commit: String,
    },
    /// These ignored files are the user's own, so to delete them loses nothing.
    NoteBrought(Vec<RelPath>),
    /// The host now has these commits under names of its own, in place of those that it had before.
    NoteFetched(Vec<String>),
    /// Removes the files that are `going`, with the directories that this empties, and makes the directories of those that
    /// are `coming`. The clone's own directory is made too.
    MakeRoom {
        going: Vec<RelPath>,
        coming: Vec<RelPath>,
    },
    /// Makes git refuse to commit a file whose filter is missing. The answer is the path and the start of each file that
    /// may declare a tool.
    Declarations,
    /// The answer is the commit that this ref is at, if there is one.
    Resolve(String),
    /// The answer is a `Survey` of the whole share.
    Survey,
    /// The answer is the text of all that has changed since the clone's start.
    Diff {
        only_counts: bool,
        paths: Vec<String>,
    },
}

impl Task {
    pub(crate) fn answer(self, home: &Path, checkout: &RelPath) -> Result<Vec<u8>> {
        let place = checkout.within(home);
        let open = || Repository::open(&place).with_context(|| format!("{place:?} is no repository"));
        Ok(match self {
            Self::Download { url, branch } => postcard::to_stdvec(&download(&place, &url, &branch)?),
            Self::CheckOut { branch, commit } => postcard::to_stdvec(&check_out(&open()?, &branch, &commit)?),
            Self::NoteBrought(paths) => postcard::to_stdvec(&work_tree::note_brought(&open()?, &paths)?),
            Self::NoteFetched(ids) => postcard::to_stdvec(&commits::note_fetched(&open()?, &ids)?),
            Self::MakeRoom { going, coming } => postcard::to_stdvec(&make_room(&place, &going, &coming)?),
            Self::Declarations => postcard::to_stdvec(&declarations(&open()?)?),
            Self::Resolve(name) => postcard::to_stdvec(&commits::resolve(&open()?, [&*name])?[0]),
            Self::Survey => postcard::to_stdvec(&Survey::of(home, &place)?),
            Self::Diff { only_counts, paths } => postcard::to_stdvec(&work_tree::diff(&open()?, only_counts, &paths)?),
        }?)
    }
}

/// Returns all that `git` says, which is the error if it fails. It may have the reason for a refusal of the proxy's.
fn words_of(git: &mut Command) -> Result<String> {
    let output = git.env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null()).output().context("can't run git")?;
    let words = output.stderr.trim_ascii().to_str_lossy().into_owned();
    ensure!(output.status.success(), words);
    Ok(words)
}

fn download(place: &Path, url: &str, branch: &str) -> Result<String> {
    let warnings = words_of(Command::new("git").args(["clone", "--quiet", "--", url]).arg(place))?;
    let clone = Repository::open(place)?;
    let switch = |args: &[&str]| words_of(work_tree::git(&clone, &["switch", "--quiet"]).args(args));
    switch(&[branch]).or_else(|_| switch(&["--create", branch]))?;
    track(&clone, branch).map(|()| warnings)
}

fn check_out(clone: &Repository, branch: &str, commit: &str) -> Result<String> {
    let args = ["-c", "filter.lfs.required=false", "checkout", "--quiet", "-B", branch, commit];
    let warnings = words_of(&mut work_tree::git(clone, &args))?;
    track(clone, branch).map(|()| warnings)
}

fn track(clone: &Repository, branch: &str) -> Result<()> {
    // A commit must outlast a power cut.
    clone.ask(&["config", "core.fsync", "committed"], b"")?;
    // Git would say of a new branch that its upstream is gone, so that gets one only with its first push.
    if clone.ask(&["branch", &format!("--set-upstream-to=refs/remotes/origin/{branch}")], b"").is_err() {
        clone.ask(&["config", "push.autoSetupRemote", "true"], b"")?;
    }
    commits::note_start(clone)
}

fn make_room(place: &Path, going: &[RelPath], coming: &[RelPath]) -> Result<()> {
    fs::create_dir_all(place)?;
    let root = Root::open(place)?;
    // A path that leads through a symlink names none of the clone's files.
    for path in going.iter().filter(|path| root.directory(&path.parent()).is_ok()) {
        remove_all(&path.within(place))?;
        for above in path.parent().ancestors() {
            // It stays if it is not empty.
            let _ = fs::remove_dir(above.within(place));
        }
    }
    Ok(coming.iter().try_for_each(|path| fs::create_dir_all(path.parent().within(place)))?)
}

/// The outermost first, and only as much as detection would look at before it says that there is too much.
fn declarations(clone: &Repository) -> Result<Vec<(RelPath, Vec<u8>)>> {
    let mut find = Command::new("timeout");
    find.args(["20", FILTER_SCRIPT, "find"]).env("PATH", PATH_OF_IMAGE).current_dir(&clone.work_tree);
    // If this fails, the filters that were found last time still count.
    let _ = run(&mut find, b"");
    let mut list = work_tree::git(clone, &["ls-files", "-z", "--cached", "--others", "--exclude-standard"]);
    let listing = run(list.env("PATH", PATH_OF_IMAGE), b"")?;
    let paths = listing.split_str("\0").filter_map(RelPath::new);
    let mut paths: Vec<_> = paths.filter(|path| yolo_tools::is_declaration(path.as_path())).collect();
    paths.sort_by_cached_key(|path| path.names().count());
    let (mut files, mut total) = (Vec::new(), 0);
    for path in paths.into_iter().take(yolo_tools::MAX_FILES + 1) {
        let (place, mut start) = (path.within(&clone.work_tree), Vec::new());
        let read = |file: File| file.take(yolo_tools::bytes_needed(path.as_path()) as u64).read_to_end(&mut start);
        if total <= yolo_tools::MAX_BYTES && place.is_file() && File::open(place).and_then(read).is_ok() {
            total += start.len();
            files.push((path, start));
        }
    }
    Ok(files)
}
