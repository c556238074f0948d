//! The directory of each session that is under way, in `run/`. Its launcher holds a lock on it.

use super::{
    Project, places,
    store::{self, Lock, Stored},
};
use crate::host::{Host, files};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::path::{Path, PathBuf};

#[derive(Clone)]
pub struct RunDirectory {
    /// The sandbox has this name too.
    pub name: String,
    pub path: PathBuf,
}

/// What other yolo commands need to know of a session.
#[derive(Serialize, Deserialize)]
pub struct RunRecord {
    pub runtime: String,
    /// The project's name.
    pub project: String,
    pub workspace: PathBuf,
    pub log: PathBuf,
    pub home: PathBuf,
}

impl Stored for RunRecord {
    const VERSION: u64 = 2;

    fn migrate(_version: u64, fields: &mut Map<String, Value>) {
        add_project_name(fields);
    }
}

/// Records of version 1 knew their project by its path alone.
pub(super) fn add_project_name(fields: &mut Map<String, Value>) {
    let project = fields.get("workspace").and_then(Value::as_str).map(Path::new).map(places::name_for_path);
    fields.insert("project".to_owned(), project.into());
}

pub fn new_sandbox_name() -> String {
    format!("yolo-{:012x}", fastrand::u64(..1 << 48))
}

impl RunDirectory {
    pub fn named(host: &Host, name: &str) -> Self {
        Self { name: name.to_owned(), path: host.state.join("run").join(name) }
    }

    /// Every run, with its record or the reason why that is damaged. One that has not written its record yet is not
    /// among them.
    pub fn all(host: &Host) -> Vec<(Self, Result<RunRecord>)> {
        let runs = files::names(&host.state.join("run")).map(|name| Self::named(host, &name));
        runs.filter_map(|run| run.record().transpose().map(|record| (run, record))).collect()
    }

    /// The project's runs whose launcher is alive.
    pub fn under_way(host: &Host, project: &Project) -> Vec<(Self, RunRecord)> {
        let whole = Self::all(host).into_iter().filter_map(|(run, record)| Some((run, record.ok()?)));
        whole.filter(|(run, record)| record.project == project.name && run.has_launcher()).collect()
    }

    pub fn record(&self) -> Result<Option<RunRecord>> {
        store::load(&self.path.join("record.json"))
    }

    pub fn has_launcher(&self) -> bool {
        Lock::is_held(&self.path)
    }

    /// Returns the lock that shows the launcher to be alive.
    pub fn create(&self) -> Result<Lock> {
        files::create_private(&self.path).and_then(|()| Lock::wait(&self.path))
    }

    pub fn save(&self, record: &RunRecord) -> Result<()> {
        store::save(&self.path.join("record.json"), record)
    }
}
