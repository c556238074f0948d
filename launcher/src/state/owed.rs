//! The denies that a sandbox has yet to be told of. Each has a file of its own, so they need no lock.

use super::store::{self, Stored};
use crate::host::files;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use yolo_policy::Entry;

#[derive(Serialize, Deserialize)]
struct OwedDeny {
    entry: Entry,
}

impl Stored for OwedDeny {
    const VERSION: u64 = 1;
}

pub struct OwedDenies(PathBuf);

impl OwedDenies {
    pub fn of(sandbox_directory: &Path) -> Self {
        Self(sandbox_directory.join("owed-denies"))
    }

    pub fn add(&self, entry: &Entry) -> Result<()> {
        store::save(&self.0.join(format!("{:x}.json", fastrand::u64(..))), &OwedDeny { entry: entry.clone() })
    }

    /// Each comes with its file, which is to be removed once the sandbox has been told.
    pub fn all(&self) -> Result<Vec<(PathBuf, Entry)>> {
        let mut files = files::children(&self.0);
        files.retain(|file| file.extension().is_some_and(|extension| extension == "json"));
        let read = |file: PathBuf| store::load(&file).map(|owed| owed.map(|OwedDeny { entry }| (file, entry)));
        files.into_iter().filter_map(|file| read(file).transpose()).collect()
    }
}
