//! The record of a disk that is a runtime's own. It is in the directory that would otherwise be that disk.

use super::store::{self, Stored};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

#[derive(Clone, Serialize, Deserialize)]
pub struct OwnDisk {
    pub name: String,
    pub runtime: String,
    /// Which engine or cluster has it.
    pub location: String,
    /// Where a session's sandbox has its home and its copies. A session with others gets another disk.
    pub paths: Vec<PathBuf>,
    /// What the containers' images and their engine took there at the end of the last session, by the sandbox's own word.
    #[serde(default)]
    pub images_bytes: u64,
}

impl Stored for OwnDisk {
    const VERSION: u64 = 1;
}

impl OwnDisk {
    pub fn new(runtime: &str, location: String, paths: Vec<PathBuf>) -> Self {
        Self {
            name: format!("yolo-disk-{:012x}", fastrand::u64(..1 << 48)),
            runtime: runtime.to_owned(),
            location,
            paths,
            images_bytes: 0,
        }
    }

    pub fn load(directory: &Path) -> Result<Option<Self>> {
        store::load(&directory.join("disk.json"))
    }

    pub fn save(&self, directory: &Path) -> Result<()> {
        store::save(&directory.join("disk.json"), self)
    }

    pub fn is_like(&self, other: &Self) -> bool {
        (&self.runtime, &self.location, &self.paths) == (&other.runtime, &other.location, &other.paths)
    }

    /// This file is there while the disk may have work of which the host has nothing.
    pub fn unsaved_mark(directory: &Path) -> PathBuf {
        directory.join("unsaved")
    }
}
