//! A file may be masked or hidden only because a link such as `.env` leads to it. An agent can remove that link, so
//! each is remembered for as long as its target is there.

use super::mask;
use crate::{
    state::store::{self, Stored},
    workspace::tree::{Entry, Snapshot},
};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeSet, HashMap},
    ffi::OsString,
    path::{Path, PathBuf},
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Links {
    links: BTreeSet<Link>,
}

/// Its paths start at the workspace's top, if they are in the workspace.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Link {
    path: OsString,
    target: OsString,
    /// By this a file is found again, if the agent has moved a directory above it.
    inode: Option<u64>,
}

impl Stored for Links {
    const VERSION: u64 = 1;
}

impl Links {
    pub fn load(project_state: &Path) -> Result<Self> {
        let advice = "delete it, and check that your links to secrets, such as .env, are still there";
        Ok(store::load(&file(project_state)).context(advice)?.unwrap_or_default())
    }

    pub fn save(&self, project_state: &Path) -> Result<()> {
        if Self::load(project_state)? == *self { Ok(()) } else { store::save(&file(project_state), self) }
    }

    /// These links and those of `snapshot`, as far as they matter and lead to something there.
    pub fn updated(&self, snapshot: &Snapshot, is_hidden: impl Fn(&Path, bool) -> bool) -> Self {
        let inode_of = |entry: &Entry| match entry {
            Entry::File { stamp, .. } => Some(stamp.inode),
            _ => None,
        };
        let by_inode: HashMap<_, _> = self.links.iter().filter_map(|link| Some((link.inode?, &link.path))).collect();
        let moved = snapshot.iter().filter_map(|(target, entry)| {
            Some((snapshot.workspace.join(by_inode.get(&inode_of(entry)?)?), target.to_owned()))
        });
        let remembered = self.iter(&snapshot.workspace).chain(moved);
        let matters = |path: &Path, is_directory| {
            let may_be_masked = mask::may_apply_to(path) && !snapshot.is_history(path);
            may_be_masked || is_hidden(path, is_directory)
        };
        let present =
            snapshot.iter().filter(|(path, entry)| matches!(entry, Entry::Link { .. }) && matters(path, true));
        let present = present.filter_map(|(path, _)| Some((path.to_owned(), path.canonicalize().ok()?)));
        let from_top = |path: &Path| path.strip_prefix(&snapshot.workspace).unwrap_or(path).into();
        let link = |(path, target): (PathBuf, PathBuf)| {
            let entry = snapshot.get(&target).filter(|entry| matters(&path, entry.may_have_children()))?;
            Some(Link { path: from_top(&path), target: from_top(&target), inode: inode_of(entry) })
        };
        Self { links: remembered.chain(present).filter_map(link).collect() }
    }

    /// Each link's path and its target's.
    pub fn iter<'a>(&'a self, workspace: &'a Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        self.links.iter().map(|link| (workspace.join(&link.path), workspace.join(&link.target)))
    }
}

fn file(project_state: &Path) -> PathBuf {
    project_state.join("links.json")
}
