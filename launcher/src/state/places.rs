//! Which directory of `projects/` holds the state of a workspace, even once that workspace has been moved.
//!
//! A directory gets the record that it matches best: by inode, else by mark, else by path. It takes none from a
//! directory that is still in its place, unless it had that record before.
//!
//! A rename keeps a directory's inode and time of birth, and the agent can change neither. A move to another file
//! system keeps only its extended attributes, so yolo also leaves a random mark in one of those.

use super::store::{self, Lock, Stored};
use crate::host::files;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::{
    cell::OnceCell,
    collections::BTreeSet,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

const RECORD: &str = "project.json";
pub const TRUST_RECORD: &str = "trust.json";
pub const SAVED_GRANTS: &str = "saved.toml";
const MARK_ATTRIBUTE: &str = "user.yolo.project";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    place: Sighting,
    former_places: Vec<Sighting>,
    mark: String,
    was_repository: bool,
    /// The project whose trust record counts here: the repository's main work tree, as it was at first. The agent
    /// can change `.git`, so this is not worked out again.
    main: String,
    /// The projects whose workspaces this one was in when it was first seen. Their agents may have made it.
    #[serde(default)]
    enclosing: Vec<String>,
    /// The directories below the workspace that yolo was started in, relative to it.
    #[serde(default)]
    start_directories: BTreeSet<PathBuf>,
}

impl Stored for Record {
    const VERSION: u64 = 1;
}

/// How a directory matches a record, the best way first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    Unchanged,
    Inode,
    Mark,
    Path,
}

impl Record {
    /// `None` if the directory at `place`, which has `mark`, can't have this record.
    fn matches(&self, place: &Sighting, mark: Option<&str>) -> Option<Match> {
        let how = match &self.place {
            last if last == place => return Some(Match::Unchanged),
            _ if self.sightings().any(|its| its.is_same_directory(place)) => Match::Inode,
            _ if mark == Some(&self.mark) => Match::Mark,
            last if last.path == place.path => Match::Path,
            _ => return None,
        };
        (!self.place.still_exists() || self.was_taken_from(place)).then_some(how)
    }

    fn sightings(&self) -> impl Iterator<Item = &Sighting> {
        self.former_places.iter().chain([&self.place])
    }

    fn updated(mut self, workspace: &Path, directory: &Path) -> Self {
        let place = Sighting::of(workspace);
        if self.place != place {
            // A directory that took this record while its owner was away has no claim on it afterwards.
            let is_taken_back = self.was_taken_from(&place);
            let former = std::mem::replace(&mut self.place, place);
            self.former_places.retain(|its| its.path != former.path || !self.place.is_same_directory(its));
            self.former_places.push(Sighting { identity: former.identity.filter(|_| !is_taken_back), ..former });
        }
        self.was_repository |= workspace.join(".git").exists();
        let below = directory.strip_prefix(workspace).ok().filter(|below| !below.as_os_str().is_empty());
        self.start_directories.extend(below.map(Path::to_owned));
        self
    }

    /// Whether the record was `place`'s, until another directory turned up at the path that this had left.
    fn was_taken_from(&self, place: &Sighting) -> bool {
        !self.place.is_same_directory(place) && self.former_places.iter().any(|former| former.is_same_directory(place))
    }
}

/// Which directory was seen at a path.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Sighting {
    path: PathBuf,
    /// The inode and time of birth, where the file system has that time.
    identity: Option<(u64, SystemTime)>,
}

impl Sighting {
    fn of(path: &Path) -> Self {
        let metadata = path.symlink_metadata().ok();
        Self { path: path.to_owned(), identity: metadata.and_then(|found| Some((found.ino(), found.created().ok()?))) }
    }

    fn still_exists(&self) -> bool {
        self.path.canonicalize().is_ok_and(|real| real == self.path) && Self::of(&self.path) == *self
    }

    fn is_same_directory(&self, other: &Self) -> bool {
        self.identity.is_some() && self.identity == other.identity
    }
}

/// The names of a project's directories in `projects/`.
#[derive(Clone, Debug, PartialEq)]
pub struct Names {
    pub own: String,
    /// It has the trust record, which all worktrees of a repository share.
    pub main: String,
    /// The projects around this one, whose restrictions apply to it too.
    pub enclosing: Vec<String>,
}

pub struct Projects {
    directory: PathBuf,
    /// Read only when a workspace is not where it was first seen.
    all: OnceCell<Vec<(String, Record)>>,
}

impl Projects {
    pub fn new(state: &Path) -> Self {
        Self { directory: state.join("projects"), all: OnceCell::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.join(name)
    }

    pub fn is_known(&self, workspace: &Path) -> bool {
        self.find(workspace).is_some()
    }

    pub fn was_repository(&self, workspace: &Path) -> bool {
        self.find(workspace).and_then(|name| self.record(&name)).is_some_and(|record| record.was_repository)
    }

    /// The workspace above `directory` whose sandboxes have been started there, or further down.
    pub fn started_in<'a>(&self, directory: &'a Path) -> Option<&'a Path> {
        directory.ancestors().skip(1).find(|workspace| {
            let starts =
                self.find(workspace).and_then(|name| self.record(&name)).map(|record| record.start_directories);
            starts.into_iter().flatten().any(|start| workspace.join(start).starts_with(directory))
        })
    }

    /// The names that the project has, or would get. Nothing is written.
    pub fn names(&self, workspace: &Path, main_worktree: &Path) -> Names {
        let name_of = |path: &Path| self.find(path).unwrap_or_else(|| self.unused_name(path));
        let own = name_of(workspace);
        self.recorded_names(&own).unwrap_or_else(|| {
            let enclosing = workspace.ancestors().skip(1).filter_map(|above| self.find(above)).collect();
            Names { own, main: name_of(main_worktree), enclosing }
        })
    }

    pub fn recorded_names(&self, name: &str) -> Option<Names> {
        self.record(name).map(|record| Names { own: name.to_owned(), main: record.main, enclosing: record.enclosing })
    }

    /// Records where the project is now, and that yolo was started in `directory`.
    pub fn remember(self, workspace: &Path, directory: &Path, main_worktree: &Path) -> Result<Names> {
        let names = self.names(workspace, main_worktree);
        if self.record(&names.own).is_some_and(|record| record.clone().updated(workspace, directory) == record) {
            return Ok(names);
        }
        let _lock = Lock::wait(&self.directory.with_extension("lock"))?;
        let afresh = || Self { directory: self.directory.clone(), all: OnceCell::new() };
        if main_worktree != workspace {
            afresh().write(main_worktree, main_worktree, main_worktree)?;
        }
        afresh().write(workspace, directory, main_worktree)
    }

    pub fn last_seen(&self, name: &str) -> Option<PathBuf> {
        self.record(name).map(|record| record.place.path)
    }

    /// Where `path`, which was in the project `name` at some time, is now.
    pub fn follow(&self, name: &str, path: &Path) -> PathBuf {
        match self.record(name) {
            Some(record) if record.former_places.iter().any(|former| former.path == path) => record.place.path,
            _ => path.to_owned(),
        }
    }

    fn write(&self, workspace: &Path, directory: &Path, main_worktree: &Path) -> Result<Names> {
        let (place, names) = (Sighting::of(workspace), self.names(workspace, main_worktree));
        let record = match self.record(&names.own) {
            Some(record) => record,
            None => {
                self.inherit(&place, &names)?;
                let (main, enclosing) = (names.main.clone(), names.enclosing.clone());
                Record { place, mark: format!("{:032x}", fastrand::u128(..)), main, enclosing, ..Record::default() }
            }
        };
        // Some file systems have no such attributes. A rename is followed all the same.
        let _ = xattr::set(workspace, MARK_ATTRIBUTE, record.mark.as_bytes());
        store::save(&self.path(&names.own).join(RECORD), &record.updated(workspace, directory)).map(|()| names)
    }

    /// A copy of a project, or a new clone in the place that it has left, starts with its trust record and saved grants.
    fn inherit(&self, place: &Sighting, names: &Names) -> Result<()> {
        let mark = mark_of(&place.path);
        let is_related = |(_, record): &&(String, Record)| {
            Some(&record.mark) == mark.as_ref()
                || record.sightings().any(|its| its.path == place.path || its.is_same_directory(place))
        };
        let Some((relative, record)) = self.all().iter().find(is_related) else { return Ok(()) };
        for (from, to, file) in [(&record.main, &names.main, TRUST_RECORD), (relative, &names.own, SAVED_GRANTS)] {
            let target = self.path(to).join(file);
            if let Some(text) = store::read(&self.path(from).join(file))?.filter(|_| !target.exists()) {
                store::write(&target, text.as_bytes())?;
            }
        }
        Ok(())
    }

    fn find(&self, workspace: &Path) -> Option<String> {
        let (place, first_name) = (Sighting::of(workspace), name_for_path(workspace));
        let under_first_name = self.record(&first_name);
        // No match is better than this one, so most starts read one record.
        if under_first_name.as_ref().is_some_and(|record| record.place == place) {
            return Some(first_name);
        }
        let mark = mark_of(workspace);
        let matches =
            self.all().iter().filter_map(|(name, record)| Some((record.matches(&place, mark.as_deref())?, name)));
        // The first release kept no record, and a damaged one is made again in the same way.
        let unrecorded = (under_first_name.is_none() && self.path(&first_name).exists()).then_some(first_name);
        matches.min().map(|(_, name)| name.clone()).or(unrecorded)
    }

    /// A project that has moved away keeps the name that its first path gave it.
    fn unused_name(&self, workspace: &Path) -> String {
        let first = name_for_path(workspace);
        let mut names = [first.clone()].into_iter().chain((2..).map(|number| format!("{first}-{number}")));
        names.find(|name| !self.path(name).exists()).expect("there are fewer projects than numbers")
    }

    fn record(&self, name: &str) -> Option<Record> {
        store::load(&self.path(name).join(RECORD)).ok().flatten()
    }

    fn all(&self) -> &[(String, Record)] {
        self.all.get_or_init(|| {
            files::names(&self.directory).filter_map(|name| self.record(&name).map(|record| (name, record))).collect()
        })
    }
}

/// The name of the project that was first seen at `workspace`.
pub fn name_for_path(workspace: &Path) -> String {
    let name = workspace.file_name().unwrap_or_default().to_string_lossy();
    let name: String = name.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    format!("{name}-{:.24x}", Sha256::digest(workspace.as_os_str().as_bytes()))
}

fn mark_of(workspace: &Path) -> Option<String> {
    String::from_utf8(xattr::get(workspace, MARK_ATTRIBUTE).ok()??).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{fs, process::Command};

    struct Machine(tempfile::TempDir);

    impl Machine {
        /// It has the project `a`, with a trust record.
        fn new() -> (Self, Names) {
            let machine = Self(tempfile::tempdir().unwrap());
            machine.sh("mkdir a");
            let names = machine.remember("a");
            fs::write(machine.projects().path(&names.main).join(TRUST_RECORD), "trusted").unwrap();
            (machine, names)
        }

        fn sh(&self, script: &str) {
            assert!(Command::new("sh").args(["-ec", script]).current_dir(&self.0).status().unwrap().success());
        }

        fn projects(&self) -> Projects {
            Projects::new(&self.0.path().join("state"))
        }

        fn remember(&self, workspace: &str) -> Names {
            self.remember_worktree(workspace, workspace)
        }

        fn remember_worktree(&self, workspace: &str, main: &str) -> Names {
            let [workspace, main] = [workspace, main].map(|name| self.0.path().join(name).canonicalize().unwrap());
            self.projects().remember(&workspace, &workspace, &main).unwrap()
        }

        fn has_trust_record(&self, names: &Names) -> bool {
            self.projects().path(&names.main).join(TRUST_RECORD).exists()
        }
    }

    #[test]
    fn renamed_project_keeps_its_state_even_without_its_mark() {
        let (machine, first) = Machine::new();
        xattr::remove(machine.0.path().join("a"), MARK_ATTRIBUTE).unwrap();
        machine.sh("mv a b; ln -s b a");
        assert_eq!(machine.remember("b"), first);
    }

    #[test]
    fn project_that_is_moved_by_copying_keeps_its_state() {
        let (machine, first) = Machine::new();
        machine.sh("cp -a a b; rmdir a");
        assert_eq!(machine.remember("b"), first);
    }

    #[test]
    fn copy_and_new_clone_get_the_trust_record_and_no_other_state() {
        for (script, moved, new) in [("cp -a a b", "a", "b"), ("mv a b; mkdir a", "b", "a")] {
            let (machine, first) = Machine::new();
            machine.sh(script);
            assert_eq!(machine.remember(moved), first, "{script}");
            let second = machine.remember(new);
            assert_ne!(second.own, first.own, "{script}");
            assert!(machine.has_trust_record(&second), "{script}");
        }
    }

    #[test]
    fn moved_project_takes_its_state_back_from_a_new_clone_in_its_old_place() {
        let (machine, first) = Machine::new();
        machine.sh("mv a b; mkdir a");
        machine.remember("a");
        for _ in 0..2 {
            assert_eq!(machine.remember("b"), first);
            let clone = machine.remember("a");
            assert_ne!(clone.own, first.own);
            assert!(machine.has_trust_record(&clone));
        }
    }

    #[test]
    fn directory_that_replaces_a_project_keeps_its_state() {
        let (machine, first) = Machine::new();
        machine.sh("mkdir new; rmdir a; mv new a");
        assert_eq!(machine.remember("a"), first);
    }

    #[test]
    fn project_that_is_moved_into_the_place_of_another_keeps_its_own_state() {
        for script in ["rmdir b; mv a b", "cp -a a new; rmdir a b; mv new b"] {
            let (machine, first) = Machine::new();
            machine.sh("mkdir b");
            machine.remember("b");
            machine.sh(script);
            assert_eq!(machine.remember("b"), first, "{script}");
        }
    }

    #[test]
    fn unrelated_project_gets_nothing_of_a_deleted_one() {
        let (machine, _) = Machine::new();
        machine.sh("sleep 0.02; rmdir a; mkdir b");
        assert!(!machine.has_trust_record(&machine.remember("b")));
    }

    #[test]
    fn worktree_keeps_its_main_project_whatever_its_git_file_says_later() {
        let (machine, first) = Machine::new();
        machine.sh("mkdir tree tree/inner");
        for main in ["a", "tree", "tree/inner"] {
            assert_eq!(machine.remember_worktree("tree", main).main, first.own, "{main}");
        }
    }

    #[test]
    fn damaged_record_is_made_again() {
        let (machine, first) = Machine::new();
        fs::write(machine.projects().path(&first.own).join(RECORD), "").unwrap();
        assert_eq!(machine.remember("a"), first);
        machine.sh("mv a b");
        assert_eq!(machine.remember("b"), first);
    }
}
