//! The ports that lead into and out of one running sandbox, kept in its own directory. Most sandboxes have none, and
//! then no record.

use super::store::{self, Lock, Stored};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, path::PathBuf};
use yolo_policy::Publish;

#[derive(Default, PartialEq, Serialize, Deserialize)]
pub struct PortsRecord {
    pub published: Vec<Publish>,
    /// The ports of the host's loopback that the user has granted. Nothing that the sandbox says ever goes in here.
    pub granted: BTreeSet<u16>,
}

impl Stored for PortsRecord {
    const VERSION: u64 = 1;
}

#[derive(Clone)]
pub struct PortFiles {
    pub directory: PathBuf,
}

impl PortFiles {
    /// Whoever changes the record holds this.
    pub fn lock(&self) -> Result<Lock> {
        Lock::wait(&self.directory.join("ports.lock"))
    }

    pub fn load(&self) -> Result<PortsRecord> {
        Ok(store::load(&self.record_file())?.unwrap_or_default())
    }

    pub fn save(&self, record: &PortsRecord) -> Result<()> {
        match *record == PortsRecord::default() {
            false => store::save(&self.record_file(), record),
            true if self.record_file().exists() => store::remove(&self.record_file()),
            true => Ok(()),
        }
    }

    fn record_file(&self) -> PathBuf {
        self.directory.join("ports.json")
    }
}
