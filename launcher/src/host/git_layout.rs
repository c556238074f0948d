//! Finds the directories outside a checkout that its git needs. It reads git's files as data, and believes them:
//! `state::git_places` decides which of the directories may be used.

use super::{files, git, real_path};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

/// An archive can have as many submodules and alternates as it likes.
const MOST_DIRECTORIES: usize = 10_000;
/// The directories in a git directory that may be links. Hooks are left out, since they are programs of the host's.
const STORES: [&str; 6] = ["objects", "objects/pack", "objects/info", "lfs", "lfs/objects", "rr-cache"];

/// A directory that a checkout's git needs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct NeededDirectory {
    pub path: PathBuf,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    /// A git directory, which yolo writes to.
    Repository,
    /// A part of one, such as its objects. yolo writes to it, and other repositories may too.
    Store,
    /// Another repository's objects, which yolo only reads.
    Borrowed,
    /// Another name for a directory. Only the records of earlier releases have it.
    AliasOf(PathBuf),
}

impl NeededDirectory {
    pub fn is_writable(&self) -> bool {
        matches!(self.kind, Kind::Repository | Kind::Store)
    }
}

#[derive(Default)]
pub struct Layout {
    /// The checkout's own common git directory.
    pub common: Option<PathBuf>,
    /// Each place, and whether it is usual: whether it looks like what git takes it for, and is not the git directory
    /// of another checkout.
    pub places: BTreeMap<NeededDirectory, bool>,
    /// What git's files name, and does not look like git's.
    pub strange: BTreeSet<PathBuf>,
    seen: BTreeSet<(PathBuf, Kind)>,
}

impl Layout {
    /// `known` is the git directory, if that is used in any case.
    pub fn read(work_tree: &Path, known: Option<&Path>) -> Self {
        let mut layout = Self::default();
        let roots: Vec<_> = [work_tree].into_iter().chain(known).collect();
        layout.common = layout.checkout(work_tree, &roots);

        let all: Vec<_> = layout.places.keys().cloned().collect();
        let is_covered = |place: &NeededDirectory| {
            let covers = |outer: &NeededDirectory| {
                place.path.starts_with(&outer.path) && outer < place && (outer.is_writable() || !place.is_writable())
            };
            roots.iter().any(|root| place.path.starts_with(root)) || all.iter().any(covers)
        };
        layout.places.retain(|place, _| !is_covered(place));
        layout.strange.retain(|path| {
            !roots.iter().any(|root| path.starts_with(root)) && !all.iter().any(|place| path.starts_with(&place.path))
        });

        layout
    }

    /// Adds a checkout and its submodules, and returns its common git directory.
    fn checkout(&mut self, work_tree: &Path, roots: &[&Path]) -> Option<PathBuf> {
        let dot_git = work_tree.join(".git");
        let common = self.repository(&git::pointed_at(&dot_git).unwrap_or(dot_git), roots, true);

        let submodules = git::read_config(&work_tree.join(".gitmodules"));
        let submodules = submodules.iter().filter(|(key, _)| key.ends_with(".path")).map(|(_, path)| &**path);
        let of_repo_tool = git::read_small_file(&work_tree.join(".repo/project.list")).unwrap_or_default();
        for inner in submodules.chain(of_repo_tool.lines()).map(|path| real_path(&work_tree.join(path))) {
            if inner.starts_with(work_tree) && inner != work_tree && self.is_new(&inner, Kind::Repository) {
                self.checkout(&inner, roots);
            }
        }
        common
    }

    /// Adds a git directory and all that it leads to, and returns its common one.
    fn repository(&mut self, written: &Path, roots: &[&Path], was_usual: bool) -> Option<PathBuf> {
        let own = written.canonicalize().ok().filter(|own| own.join("HEAD").exists())?;
        let pointer = git::pointed_at(&own.join("commondir"));
        let common = pointer.as_deref().map_or(own.clone(), real_path);
        let config = git::read_config(&common.join("config"));
        let value = |name: &str| config.iter().rfind(|(key, _)| key == name).map(|(_, value)| &**value);

        let has_other_owner =
            common.ends_with(".git") || value("core.worktree").is_some() || value("core.bare") == Some("true");
        let usual = self.places.iter().filter(|(place, is_usual)| **is_usual && place.kind == Kind::Repository);
        let is_ours =
            usual.map(|(place, _)| &*place.path).chain(roots.iter().copied()).any(|outer| common.starts_with(outer));
        let is_usual = was_usual && (is_ours || !has_other_owner) && common.join("refs").is_dir();
        self.add(written, Kind::Repository, is_usual && own.starts_with(&common));
        let common = match pointer {
            Some(pointer) => self.add(&pointer, Kind::Repository, is_usual)?,
            None => own,
        };
        if !self.is_new(&common, Kind::Store) {
            return Some(common);
        }

        // The `repo` tool and `git-new-workdir` fill a `.git` with links into another git directory.
        if let Ok(target) = fs::read_link(common.join("config")) {
            self.repository(&common.join(target).with_file_name(""), roots, is_usual);
        }
        let links = STORES.iter().map(|name| common.join(name)).filter(|path| path.is_symlink());
        for store in links.chain(value("lfs.storage").map(|path| common.join(path))) {
            let real = real_path(&store);
            let is_anothers = real.ancestors().any(|above| above.join("HEAD").is_file() && !common.starts_with(above));
            self.add(&store, Kind::Store, is_usual && (!is_anothers || real.iter().any(|part| part == ".repo")));
        }
        self.borrowed_by(&real_path(&common.join("objects")), is_usual);
        Some(common)
    }

    /// Adds what a directory of objects borrows.
    fn borrowed_by(&mut self, objects: &Path, was_usual: bool) {
        if !self.is_new(objects, Kind::Borrowed) {
            return;
        }
        let packs = fs::read_dir(objects.join("pack")).into_iter().flatten().flatten();
        for link in packs.filter(|pack| pack.file_type().is_ok_and(|kind| kind.is_symlink())) {
            let Ok(target) = fs::read_link(link.path()) else { continue };
            let directory = objects.join("pack").join(target).with_file_name("");
            self.add(&directory, Kind::Borrowed, was_usual);
        }
        let alternates = git::read_small_file(&objects.join("info/alternates")).unwrap_or_default();
        for written in git::alternates(&alternates).map(|path| objects.join(path)) {
            let Some(lender) = self.add(&written, Kind::Borrowed, was_usual) else { continue };
            // Git LFS looks for its own files beside each alternate.
            for part in [lender.join("pack"), written.with_file_name("lfs").join("objects")] {
                if part.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
                    self.add(&part, Kind::Borrowed, was_usual);
                }
            }
            self.borrowed_by(&lender, was_usual);
        }
    }

    /// Returns the real path, if it is a directory that looks like git's. Any other is not even offered to the user.
    fn add(&mut self, written: &Path, kind: Kind, is_usual: bool) -> Option<PathBuf> {
        let path = written.canonicalize().ok().filter(|path| path.is_dir())?;
        let is_gits = if kind == Kind::Repository { path.join("HEAD").exists() } else { is_store(&path) };
        if !is_gits {
            self.strange.insert(path);
            return None;
        }
        *self.places.entry(NeededDirectory { path: path.clone(), kind }).or_default() |= is_usual;
        Some(path)
    }

    fn is_new(&mut self, path: &Path, kind: Kind) -> bool {
        self.seen.len() < MOST_DIRECTORIES && self.seen.insert((path.to_owned(), kind))
    }
}

/// Whether all that is in `directory` has a name that git or Git LFS gives to objects and their directories.
fn is_store(directory: &Path) -> bool {
    const NAMES: &str = "pack info multi-pack-index tmp_ .tmp- loose- incoming- bitmap- maintenance.lock .DS_Store
        packs alternates commit-graph commit-graphs lost+found objects tmp incomplete cache bad logs lockcache.db";
    let is_gits = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_like = |known: &str| name == known || (known.ends_with(['-', '_']) && name.starts_with(known));
        ([2, 40, 64].contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_hexdigit()))
            || NAMES.split_whitespace().chain(["pack-", "multi-pack-index-"]).any(is_like)
    };
    let children = files::children(directory);
    // Other programs' caches have such names too, and an empty directory could be anything.
    let is_telling = |path: &PathBuf| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        ["pack", "info", "objects"].contains(&&*name) || name.starts_with("pack-")
    };
    let is_named =
        || ["pack", "lfs", "lfs/objects", "objects/info", "rr-cache"].iter().any(|name| directory.ends_with(name));
    children.iter().all(is_gits) && (children.iter().any(is_telling) || is_named())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    /// The places of `tree`, after `script` has run beside a repository `source`.
    fn places(script: &str) -> Vec<String> {
        let directory = tempfile::tempdir().unwrap();
        let top = directory.path().canonicalize().unwrap();
        let script = format!("git init -q source; {script}");
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script]).current_dir(&top).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        assert!(shell.status().unwrap().success(), "{script}");
        let line = |(NeededDirectory { path, kind }, is_usual): (NeededDirectory, bool)| {
            let line = format!("{kind:?} {}{}", path.display(), if is_usual { "" } else { ", unusual" });
            line.replace(&format!("{}/", top.display()), "")
        };
        Layout::read(&top.join("tree"), None).places.into_iter().map(line).collect()
    }

    #[test]
    fn ordinary_checkout_needs_nothing() {
        assert_eq!(places("git init -q tree"), [""; 0]);
    }

    #[test]
    fn alternates_are_followed_through_comments_quotes_links_and_circles() {
        let script = r#"git init -q tree; git init -q --bare é; ln -s . alias
            printf '# comment\n\n"../../../\\303\\251/objects"\n../gone\n' >tree/.git/objects/info/alternates
            echo "$PWD/alias/source/.git/objects/" >é/objects/info/alternates
            echo ../../../tree/.git/objects >source/.git/objects/info/alternates"#;
        assert_eq!(places(script), ["Borrowed source/.git/objects", "Borrowed é/objects"]);
    }

    #[test]
    fn directory_that_is_not_gits_is_left_out_and_another_repositorys_store_is_unusual() {
        let script =
            "git init -q tree; mkdir -p notes empty cache/0f; touch notes/diary; ln -s ../../cache tree/.git/rr-cache
                      rmdir tree/.git/objects/pack; ln -s ../../../source/.git/objects/pack tree/.git/objects/pack
                      echo ../../../notes >tree/.git/objects/info/alternates; ln -s ../../empty tree/.git/lfs";
        assert_eq!(places(script), ["Store source/.git/objects/pack, unusual"]);
    }

    #[test]
    fn another_checkouts_git_directory_is_unusual_and_so_is_what_that_borrows() {
        let script = "mkdir tree; ln -s ../source/.git tree/.git
                      git init -q --bare lender; echo ../../../lender/objects >source/.git/objects/info/alternates";
        assert_eq!(places(script), ["Borrowed lender/objects, unusual", "Repository source/.git, unusual"]);
    }

    #[test]
    fn submodule_cannot_be_outside_the_checkout() {
        let script = "git init -q tree; ln -s ../source tree/link
                      printf '[submodule \"a\"]\\npath = ../source\\n[submodule \"b\"]\\npath = link' >tree/.gitmodules";
        assert_eq!(places(script), [""; 0]);
    }
}
