//! A file may be masked or hidden only because a link such as `.env` leads to it. An agent can remove that link, so
//! each is remembered for as long as it or its target is there.

use crate::{
    host::real_path,
    spec::Part,
    state::{
        Project,
        store::{self, Stored},
    },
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

    /// Adds those of `paths` that are links into `root`, and forgets each target that is gone.
    pub fn remember(project: &Project, root: &Path, paths: &[PathBuf], is_dry_run: bool) -> Result<Self> {
        let targets = paths.iter().filter_map(|path| Some((path.clone(), end_of(path)?)));
        let found: Vec<_> = targets.filter(|(_, target)| target.starts_with(root) && target != root).collect();
        let updated = |known: &Self| {
            let all = known
                .iter(&project.workspace)
                .filter(|(link, target)| link.is_symlink() || target.try_exists().unwrap_or(true))
                .chain(found.clone());
            let from_top = |path: PathBuf| path.strip_prefix(&project.workspace).unwrap_or(&path).into();
            Self { links: all.map(|(link, target)| (from_top(link), from_top(target))).collect() }
        };
        let known = Self::load(&project.state)?;
        if updated(&known) == known || is_dry_run {
            return Ok(updated(&known));
        }
        let _lock = project.lock_checkout()?;
        let links = updated(&Self::load(&project.state)?);
        store::save(&file(&project.state), &links).map(|()| links)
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

/// Where a link leads, even if nothing is there yet.
fn end_of(link: &Path) -> Option<PathBuf> {
    let next = |link: &PathBuf| Some(real_path(&link.with_file_name("").join(link.read_link().ok()?)));
    std::iter::successors(next(&link.to_owned()), next).take(40).last()
}
