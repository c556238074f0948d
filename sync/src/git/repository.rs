//! Where a checkout's git keeps its files, and how that git is run.

use super::facts::{Operation, OwnFile};
use crate::{
    index::{Stamp, now},
    node::Hash,
};
use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};
use std::{
    env, fs,
    io::{self, Write},
    os::unix::{
        fs::{MetadataExt, lchown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::SystemTime,
};

#[derive(Clone)]
pub struct Repository {
    pub work_tree: PathBuf,
    /// The git directory with this checkout's `HEAD` and index.
    pub own: PathBuf,
    /// The one with the objects, refs and settings. It is another only in a linked worktree.
    pub common: PathBuf,
    /// Only git writes the user's index.
    pub is_copy: bool,
}

impl Repository {
    pub fn open(work_tree: &Path) -> Result<Self> {
        let follow = |pointer: PathBuf| -> Option<PathBuf> {
            let text = fs::read(Some(&pointer).filter(|path| path.is_file())?).ok()?;
            let target = text.strip_prefix(b"gitdir: ").unwrap_or(&text).trim_end_with(|c| c == '\n' || c == '\r');
            Some(pointer.with_file_name("").join(target.to_path().ok()?))
        };
        let own = follow(work_tree.join(".git")).unwrap_or(work_tree.join(".git")).canonicalize()?;
        let common = follow(own.join("commondir")).map_or(Ok(own.clone()), fs::canonicalize)?;
        ensure!(own.join("HEAD").exists(), "{own:?} is no git directory");
        Ok(Self { work_tree: work_tree.to_owned(), own, common, is_copy: false })
    }

    /// Git, with no way to run a program of the repository's choosing unless it writes the index, and none to fetch.
    pub fn git(&self, args: &[&str]) -> Command {
        let mut git = plain_git(&self.work_tree);
        git.arg("--git-dir").arg(&self.own).arg("--work-tree").arg(&self.work_tree).args(args);
        git
    }

    /// The same, for a command that makes files. Root may be working in another user's project.
    pub fn git_as_owner(&self, args: &[&str]) -> Command {
        as_owner_of(&self.common, self.git(args))
    }

    pub fn ask(&self, args: &[&str], input: &[u8]) -> Result<BString> {
        run(&mut self.git(args), input)
    }

    pub fn place_of(&self, file: OwnFile) -> PathBuf {
        if file == OwnFile::SparseCheckout { &self.own } else { &self.common }.join(file.name())
    }

    /// Replaces one of git's files in one step.
    pub fn store(&self, path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let give_to_owner = |made: &Path| match fs::metadata(&self.common)? {
            owner if nix::unistd::geteuid().is_root() => lchown(made, Some(owner.uid()), Some(owner.gid())),
            _ => Ok(()),
        };
        for missing in Vec::from_iter(path.ancestors().skip(1).take_while(|above| !above.exists())).into_iter().rev() {
            fs::create_dir(missing).and_then(|()| give_to_owner(missing))?;
        }
        let draft = path.with_file_name(format!("tmp_yolo_{:x}", fastrand::u64(..)));
        let written = fs::File::create_new(&draft).and_then(|mut file| write(&mut file));
        written.and_then(|()| give_to_owner(&draft)).and_then(|()| fs::rename(&draft, path)).inspect_err(|_| {
            // It may not have been made.
            let _ = fs::remove_file(&draft);
        })
    }

    /// It is another once the repository has been made anew.
    pub(super) fn identity(&self) -> Option<(u64, Option<SystemTime>)> {
        fs::metadata(&self.own).ok().map(|found| (found.ino(), found.created().ok()))
    }

    /// It changes with any fact, since git renames each new file into its place. Also returns whether it would change
    /// with a write that comes right after this. Each directory is given to `watch` before it is read.
    pub(super) fn fingerprint(&self, watch: &dyn Fn(&Path)) -> (Hash, bool) {
        let start = now();
        let mut places = vec![self.common.join("config"), self.own.join("config.worktree")];
        places.extend(OwnFile::ALL.map(|file| self.place_of(file)));
        let mut directories = vec![(self.own.clone(), false), (self.common.clone(), false)];
        for top in [&self.own, &self.common] {
            directories.extend([(top.join("refs"), true), (top.join("reftable"), false), (top.join("info"), false)]);
        }
        directories.push((self.common.join("logs/refs"), false));
        directories.extend(Operation::DIRECTORIES.map(|name| (self.own.join(name), false)));
        directories.sort();
        directories.dedup();
        while let Some((directory, is_deep)) = directories.pop() {
            watch(&directory);
            let has_its_files_rewritten = Operation::DIRECTORIES.iter().any(|name| directory.ends_with(name));
            if is_deep || has_its_files_rewritten {
                for entry in fs::read_dir(&directory).into_iter().flatten().flatten() {
                    match entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                        true if is_deep => directories.push((entry.path(), true)),
                        false if has_its_files_rewritten => places.push(entry.path()),
                        _ => {}
                    }
                }
            }
            places.push(directory);
        }
        places.extend(Operation::FILES.iter().chain(&["HEAD"]).map(|name| self.own.join(name)));
        let stamps = Vec::from_iter(places.iter().map(|place| rustix::fs::stat(place).ok().as_ref().map(Stamp::of)));
        let is_settled = stamps.iter().flatten().all(|stamp| stamp.if_settled_at(start).is_some());
        (Hash::of(&postcard::to_stdvec(&stamps).unwrap_or_default()), is_settled)
    }
}

pub(super) fn plain_git(directory: &Path) -> Command {
    const KEPT: [&str; 4] = ["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"];
    let mut git = Command::new("git");
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_")) {
        if KEPT.iter().all(|kept| name != *kept) {
            git.env_remove(name);
        }
    }
    git.envs([("GIT_ALLOW_PROTOCOL", ""), ("GIT_NO_LAZY_FETCH", "1"), ("GIT_NO_REPLACE_OBJECTS", "1")]);
    git.envs([("GIT_LITERAL_PATHSPECS", "1"), ("GIT_OPTIONAL_LOCKS", "0"), ("LC_ALL", "C")]);
    git.args(["--no-pager", "-c", "core.fsmonitor=false", "-c", "core.hooksPath=/dev/null"]);
    // The keyboard's signals are for the agent.
    git.current_dir(directory).process_group(0);
    git
}

pub(super) fn as_owner_of(path: &Path, mut command: Command) -> Command {
    if let Some(owner) = fs::metadata(path).ok().filter(|owner| owner.uid() != 0 && nix::unistd::geteuid().is_root()) {
        command.uid(owner.uid()).gid(owner.gid());
    }
    command
}

/// What `git` prints. If it fails, its last words are the error.
pub fn run(git: &mut Command, input: &[u8]) -> Result<BString> {
    let stdin = if input.is_empty() { Stdio::null() } else { Stdio::piped() };
    let child = git.stdin(stdin).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().context("can't run git")?;
    finish(child, input)
}

pub(super) fn finish(mut child: std::process::Child, input: &[u8]) -> Result<BString> {
    let output = thread::scope(|threads| {
        if let Some(mut pipe) = child.stdin.take() {
            thread::Builder::new().spawn_scoped(threads, move || pipe.write_all(input))?;
        }
        child.wait_with_output()
    })?;
    let cause = || output.stderr.lines().find(|line| line.starts_with(b"fatal") || line.starts_with(b"error"));
    ensure!(output.status.success(), "git: {:.300}", cause().unwrap_or(output.stderr.trim_ascii()).to_str_lossy());
    Ok(output.stdout.into())
}
