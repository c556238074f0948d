//! A file may be masked or hidden only because a link such as `.env` leads to it. An agent can remove that link, so
//! each is remembered for as long as its target is there.

use super::mask;
use crate::{
    spec::Part,
    state::{
        Project,
        store::{self, Stored},
    },
    workspace::tree::{Entry, Snapshot},
};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeSet,
    ffi::OsString,
    path::{Path, PathBuf},
};

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct Links {
    /// Each link's path and its target's. They start at the workspace's top, if they are in the workspace.
    links: BTreeSet<(OsString, OsString)>,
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

    /// These links and those of `snapshot`, as far as they matter and their targets are there.
    pub fn updated(&self, snapshot: &Snapshot, is_hidden: impl Fn(&Path, bool) -> bool) -> Self {
        let matters = |path: &Path, is_directory| {
            (mask::may_apply_to(path) && !snapshot.is_history(path)) || is_hidden(path, is_directory)
        };
        let present =
            snapshot.iter().filter(|(path, entry)| matches!(entry, Entry::Link { .. }) && matters(path, true));
        let present = present.filter_map(|(path, _)| Some((path.to_owned(), path.canonicalize().ok()?)));
        let all = self.iter(&snapshot.workspace).chain(present.filter(|(_, target)| snapshot.get(target).is_some()));
        // A target is not gone just because the agent has locked a directory above it.
        let kept = all.filter(|(link, target)| target.try_exists().unwrap_or(true) && matters(link, target.is_dir()));
        let from_top = |path: PathBuf| path.strip_prefix(&snapshot.workspace).unwrap_or(&path).into();
        Self { links: kept.map(|(link, target)| (from_top(link), from_top(target))).collect() }
    }

    /// Each link's path and its target's.
    pub fn iter<'a>(&'a self, workspace: &'a Path) -> impl Iterator<Item = (PathBuf, PathBuf)> {
        self.links.iter().map(|(link, target)| (workspace.join(link), workspace.join(target)))
    }

    /// Tells of the links that are gone. The agent may have made one, to take a path away from its later sessions.
    pub fn notes(&self, project: &Project) -> Part {
        let mut part = Part::default();
        for (link, target) in self.iter(&project.workspace).filter(|(link, _)| !link.is_symlink()).take(5) {
            let record = file(&project.state);
            part.note(format!(
                "{target:?} is still treated as the link {link:?} that led to it. To end that, delete {record:?}"
            ));
        }
        part
    }
}

fn file(project_state: &Path) -> PathBuf {
    project_state.join("links.json")
}
