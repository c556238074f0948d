//! The paths that a user gives to `diff`, `undo` and `review`.

use crate::{
    host::{real_path, without_dots},
    state::{Project, journal::Location},
    workspace::past::Past,
};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

pub struct Selection {
    chosen: Vec<PathBuf>,
    workspace: PathBuf,
}

impl Selection {
    /// Each path must be there, or among the changes.
    pub fn new(project: &Project, typed: &[PathBuf], past: &Past) -> Result<Self> {
        for one in typed {
            let own = Self::of_any(project, std::slice::from_ref(one));
            let is_known = project.directory.join(one).symlink_metadata().is_ok()
                || past.files().any(|(location, ..)| own.has(location));
            ensure!(is_known, "{one:?} is not among the agent's changes, and is not there now either");
        }
        Ok(Self::of_any(project, typed))
    }

    /// The same, for paths that need not be anywhere.
    pub fn of_any(project: &Project, typed: &[PathBuf]) -> Self {
        Self {
            chosen: typed.iter().flat_map(|typed| meanings(project, typed)).collect(),
            workspace: project.workspace.clone(),
        }
    }

    pub fn has(&self, location: &Location) -> bool {
        let path = location.absolute(&self.workspace);
        self.chosen.is_empty() || self.chosen.iter().any(|chosen| path.starts_with(chosen))
    }
}

/// The path as it is written, and with the links on the way to it followed.
fn meanings(project: &Project, typed: &Path) -> [PathBuf; 2] {
    let written = without_dots(&project.directory.join(typed));
    let real = written.parent().zip(written.file_name()).map(|(above, name)| real_path(above).join(name));
    let is_outside = !written.starts_with(&project.workspace);
    [if is_outside { real_path(&written) } else { real.unwrap_or_default() }, written]
}
