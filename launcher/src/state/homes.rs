//! The homes of a project's sessions. A home has one sandbox at a time, so that none can swap a mount point for a link
//! as another starts.

use super::{Project, disks::OwnDisk, runs::RunDirectory, store::Lock};
use crate::host::{Host, files};
use anyhow::Result;
use std::{
    fs::File,
    path::{Path, PathBuf},
    time::SystemTime,
};

pub struct Home {
    pub directory: PathBuf,
    /// With one, the directory has only the records, and what has been saved from that disk.
    pub disk: Option<OwnDisk>,
    _lock: Option<Lock>,
}

/// Where a session wants its home.
#[derive(Clone, Copy, PartialEq)]
pub enum DiskNeed {
    Host,
    /// A home that is on the host already stays in use.
    OwnIfNew,
    Own,
}

impl Home {
    /// A home that is dropped with the run.
    pub fn temporary(run: &RunDirectory, disk: Option<OwnDisk>) -> Self {
        Self { directory: run.path.join("own"), disk, _lock: None }
    }

    /// The project's first home, for a dry run.
    pub fn first(project: &Project, disk: Option<OwnDisk>) -> Self {
        Self { directory: project.state.join("homes/1"), disk, _lock: None }
    }

    /// Takes the project's first home that is free and fits. `own` is a new disk of the present runtime's.
    pub fn take(host: &Host, project: &Project, own: OwnDisk, need: DiskNeed) -> Result<Self> {
        // A disk that has work of which the host has nothing goes first.
        let unsaved = Self::all_of(&project.state).into_iter().filter(|home| OwnDisk::unsaved_mark(home).exists());
        for directory in unsaved.chain((1..).map(|number: u32| project.state.join("homes").join(number.to_string()))) {
            files::create_private(&directory)?;
            let Some(mut home) = Self::take_if_free(host, directory)? else { continue };
            let fits = match OwnDisk::load(&home.directory) {
                Ok(Some(disk)) => {
                    home.disk.insert(disk).is_like(&own)
                        && (need != DiskNeed::Host || OwnDisk::unsaved_mark(&home.directory).exists())
                }
                Ok(None) if need != DiskNeed::Host && !home.directory.join("home").exists() => {
                    home.disk = Some(own.clone());
                    true
                }
                Ok(None) => need != DiskNeed::Own,
                Err(_) => false,
            };
            if fits {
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
        Ok((!is_in_use).then_some(Self { directory, disk: None, _lock: Some(lock) }))
    }
}
