//! Finds all that would be lost with a branch sandbox. It walks the home, and leaves each checkout in there to git.

use super::{
    commits::{Commits, History, MOST_TIPS},
    work_tree::{self, Brought},
};
use crate::{git::Repository, path::RelPath};
use anyhow::{Context, Result};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fmt, fs,
    io::{self, ErrorKind},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};
use yolo_tools::directories;

const MOST_NAMES: usize = 10;

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Survey {
    /// The files that are changed, new or deleted, in any checkout.
    pub uncommitted: Paths,
    /// What git ignores, apart from dependencies, caches and the results of builds.
    pub ignored: Paths,
    /// What no repository has.
    pub outside: Paths,
    /// How many commits are neither pushed nor fetched.
    pub unpushed: u32,
    /// The clone, and then each other repository that has something to fetch.
    pub repositories: Vec<Commits>,
    /// Why a checkout could not be read. The rest then tells only of a part of the work.
    pub trouble: Option<String>,
}

/// How many there are, and the first few, as the user would write them in the clone.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Paths {
    pub count: u32,
    pub first: Vec<String>,
}

impl fmt::Display for Paths {
    fn fmt(&self, to: &mut fmt::Formatter) -> fmt::Result {
        to.write_str(&Vec::from_iter(self.first.iter().take(MOST_NAMES).map(|path| format!("{path:.200}"))).join(", "))
    }
}

#[derive(Default)]
struct Surveyor {
    home: PathBuf,
    clone: PathBuf,
    brought: Brought,
    /// The checkouts that have been found, in that order.
    checkouts: Vec<Repository>,
    /// Their work trees, and the directories of objects of those whose history has been read.
    seen: BTreeSet<PathBuf>,
    uncommitted: BTreeSet<PathBuf>,
    ignored: BTreeSet<PathBuf>,
    outside: BTreeSet<PathBuf>,
    unpushed: BTreeSet<BString>,
    repositories: Vec<Commits>,
}

impl Survey {
    /// A phrase for each kind of file that git does not look after.
    pub fn other_files(&self) -> impl Iterator<Item = String> {
        let ignored = (&self.ignored, "that git ignores, and that no build would make again");
        let kinds =
            [ignored, (&self.outside, "outside any repository")].into_iter().filter(|(paths, _)| paths.count > 0);
        kinds.map(|(paths, kind)| format!("{} files or directories {kind}: {paths}", paths.count))
    }

    pub(super) fn of(home: &Path, clone: &Path) -> Result<Self> {
        let clone = clone.canonicalize().unwrap_or(clone.to_owned());
        let mut surveyor = Surveyor {
            home: home.canonicalize()?,
            brought: Repository::open(&clone).map(|clone| Brought::to(&clone)).unwrap_or_default(),
            clone: clone.clone(),
            ..Surveyor::default()
        };
        let mut trouble = (!surveyor.note_checkout(&clone)).then(|| format!("{clone:?} is no repository"));
        for place in entries(&surveyor.home).context("can't read the home")? {
            // Programs keep their settings and caches under names that start with a dot.
            if !name(&place).starts_with(b".") && surveyor.has_files(&place) {
                surveyor.outside.insert(place);
            }
        }
        let mut done = 0;
        while let Some(checkout) = surveyor.checkouts.get(done).cloned() {
            // A checkout whose files can't be compared may still have commits to fetch.
            let outcome = surveyor.read_history(&checkout).and(surveyor.read_files(&checkout));
            trouble = trouble.or(outcome.err().map(|error| format!("in {:?}: {error:#}", checkout.work_tree)));
            done += 1;
        }
        Ok(Self {
            uncommitted: surveyor.paths(&surveyor.uncommitted),
            ignored: surveyor.paths(&surveyor.ignored),
            outside: surveyor.paths(&surveyor.outside),
            unpushed: surveyor.unpushed.len() as u32,
            repositories: surveyor.repositories,
            trouble,
        })
    }
}

impl Surveyor {
    /// Tells whether there is a checkout at `place`, which will then be read.
    fn note_checkout(&mut self, place: &Path) -> bool {
        let Some(checkout) = place.canonicalize().ok().and_then(|place| Repository::open(&place).ok()) else {
            return false;
        };
        if self.seen.insert(checkout.work_tree.clone()) {
            self.checkouts.push(checkout);
        }
        true
    }

    /// Notes each checkout at or below `top`, and tells whether any file is there besides, which no build has made. What
    /// can't be read counts as such a file.
    fn has_files(&mut self, top: &Path) -> bool {
        let (mut places, mut has_files) = (vec![top.to_owned()], false);
        while let Some(place) = places.pop() {
            match place.symlink_metadata() {
                Ok(found) if !found.is_dir() => has_files |= found.is_file() || found.is_symlink(),
                Ok(_) if self.note_checkout(&place) || self.is_private_by_name(&place) => {}
                Ok(_) => match entries(&place) {
                    Ok(inner) if is_private_by_content(&place, &inner) => {}
                    Ok(inner) => places.extend(inner),
                    Err(_) => has_files = true,
                },
                Err(error) => has_files |= ![ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()),
            }
        }
        has_files
    }

    fn is_private_by_name(&self, directory: &Path) -> bool {
        let is_beside = |name: &[u8]| directory.with_file_name(OsStr::from_bytes(name)).exists();
        let is_cache = |inside: &Path| directories::CACHES_IN_HOME.iter().any(|cache| inside == Path::new(cache));
        directories::by_name(directory.as_os_str().as_bytes(), is_beside).is_some()
            || directory.strip_prefix(&self.home).is_ok_and(is_cache)
    }

    fn read_history(&mut self, checkout: &Repository) -> Result<()> {
        if !self.seen.insert(checkout.common.join("objects")) {
            return Ok(());
        }
        let History { mut tips, bases, unsaved, worktrees } = History::of(checkout)?;
        self.unpushed.extend(unsaved);
        for place in worktrees {
            self.note_checkout(&place);
        }
        tips.truncate(MOST_TIPS - self.repositories.iter().map(|other| other.tips.len()).sum::<usize>());
        if checkout.work_tree == self.clone || !tips.is_empty() {
            let name = self.shown(&checkout.work_tree).trim_start_matches(['~', '/']).to_owned();
            let checkout = RelPath::between("/".as_ref(), &checkout.work_tree).context("its path is too long")?;
            self.repositories.push(Commits { checkout, name, tips, bases });
        }
        Ok(())
    }

    fn read_files(&mut self, checkout: &Repository) -> Result<()> {
        let status = work_tree::status(checkout)?;
        self.uncommitted.extend(status.changed);
        for place in status.untracked.into_iter().chain(status.submodules) {
            if self.has_files(&place) {
                self.uncommitted.insert(place);
            }
        }
        for place in status.ignored {
            if !can_be_rebuilt(&place) && !self.brought.has(&place) && self.has_files(&place) {
                self.ignored.insert(place);
            }
        }
        Ok(())
    }

    fn shown(&self, place: &Path) -> String {
        let in_home = || place.strip_prefix(&self.home).map_or(place.to_owned(), |inside| Path::new("~").join(inside));
        place.strip_prefix(&self.clone).map_or_else(|_| in_home(), Path::to_owned).display().to_string()
    }

    fn paths(&self, places: &BTreeSet<PathBuf>) -> Paths {
        Paths { count: places.len() as u32, first: places.iter().take(MOST_NAMES).map(|it| self.shown(it)).collect() }
    }
}

fn name(place: &Path) -> &[u8] {
    place.file_name().unwrap_or_default().as_bytes()
}

fn entries(directory: &Path) -> io::Result<BTreeSet<PathBuf>> {
    fs::read_dir(directory)?.map(|entry| Ok(entry?.path())).collect()
}

fn is_private_by_content(directory: &Path, inner: &BTreeSet<PathBuf>) -> bool {
    directories::by_content(name(directory), &Vec::from_iter(inner.iter().map(|place| name(place)))).is_some()
}

/// Whether a package manager, a build or a test makes this path, which git ignores.
fn can_be_rebuilt(place: &Path) -> bool {
    let is_marked = |directory: &Path| ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| directory.join(mark).exists());
    directories::is_rebuilt(place.as_os_str().as_bytes(), place.is_dir()) || place.ancestors().take(2).any(is_marked)
}
