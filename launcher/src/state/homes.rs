//! The homes of a project's sessions. A home has one sandbox at a time, so that none can swap a mount point for a link
//! as another starts.

use super::{Project, runs::RunDirectory, store::Lock};
use crate::host::{Host, files};
use anyhow::Result;
use std::{
    fs::File,
    path::{Path, PathBuf},
    time::SystemTime,
};

pub struct Home {
    pub directory: PathBuf,
    _lock: Option<Lock>,
}

impl Home {
    /// A home that is dropped with the run.
    pub fn temporary(run: &RunDirectory) -> Self {
        Self { directory: run.path.join("own"), _lock: None }
    }

    /// The project's first home, for a dry run.
    pub fn first(project: &Project) -> Self {
        Self { directory: project.state.join("homes/1"), _lock: None }
    }

    /// Takes the project's first home that is free.
    pub fn take(host: &Host, project: &Project) -> Result<Self> {
        for number in 1.. {
            let directory = project.state.join("homes").join(number.to_string());
            files::create_private(&directory)?;
            if let Some(home) = Self::take_if_free(host, directory)? {
                // This is when it was last used.
                File::open(&home.directory)?.set_modified(SystemTime::now())?;
                return Ok(home);
            }
        }
        unreachable!("there are fewer sandboxes than numbers")
    }

    pub fn all_of(project_state: &Path) -> Vec<PathBuf> {
        files::children(&project_state.join("homes"))
    }

    pub fn take_if_free(host: &Host, directory: PathBuf) -> Result<Option<Self>> {
        let Some(lock) = Lock::try_take(&directory)? else { return Ok(None) };
        // A sandbox outlives a killed launcher's lock for a moment, but not its record.
        let is_in_use =
            RunDirectory::all(host).iter().any(|(_, record)| record.as_ref().is_ok_and(|its| its.home == directory));
        Ok((!is_in_use).then_some(Self { directory, _lock: Some(lock) }))
    }
}
