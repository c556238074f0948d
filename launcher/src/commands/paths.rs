//! The paths that a user gives to `diff` and `undo`.

use crate::{host::real_path, state::Project, workspace::tree::Snapshot};
use anyhow::{Result, ensure};
use std::path::{Component, Path, PathBuf};

pub struct Selection(Vec<PathBuf>);

impl Selection {
    /// Each path must be in one of the `snapshots`.
    pub fn new(project: &Project, typed: &[PathBuf], snapshots: &[&Snapshot]) -> Result<Self> {
        let is_known = |path: &PathBuf| snapshots.iter().any(|snapshot| snapshot.get(path).is_some());
        let find = |typed: &PathBuf| {
            let found = meanings(project, typed).into_iter().find(is_known);
            ensure!(found.is_some(), "{typed:?} is not in the checkpoint, and is not there now either");
            Ok(found.unwrap_or_default())
        };
        typed.iter().map(find).collect::<Result<_>>().map(Self)
    }

    /// The same, for paths that need not be anywhere.
    pub fn of_any(project: &Project, typed: &[PathBuf]) -> Self {
        Self(typed.iter().flat_map(|typed| meanings(project, typed)).collect())
    }

    pub fn has(&self, path: &Path) -> bool {
        self.0.is_empty() || self.0.iter().any(|chosen| path.starts_with(chosen))
    }
}

/// The path as it is written comes first, since an agent may have put a link in its way.
fn meanings(project: &Project, typed: &Path) -> Vec<PathBuf> {
    let written = without_dots(&project.directory.join(typed));
    let through_links = |start| real_path(start).iter().chain(written.strip_prefix(start).unwrap_or(start)).collect();
    written.ancestors().collect::<Vec<_>>().into_iter().rev().map(through_links).collect()
}

fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}
