//! The store of tools, which all projects share. `images/yolo-tool.py` writes it, in a sandbox with no agent.

use super::store::{self, Lock, Stored};
use crate::host::{Host, files, say};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{
    path::{Path, PathBuf},
    time::Duration,
};
use yolo_policy::Entry;

/// Where every sandbox sees the store. A tool has its own path written into it.
pub const IN_SANDBOX: &str = "/yolo/tools";

const ASK_AGAIN_AFTER: Duration = Duration::from_secs(3600);

/// What the installer is asked for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Request {
    /// `conda`, `npm` or `DEBIAN`.
    pub source: String,
    pub package: String,
    /// The best first. It takes the newest release of the first one that has any.
    pub versions: Vec<String>,
    /// How many of them the project would be content with.
    pub exact: usize,
}

impl Request {
    /// Such a package goes into the image, and the installer never hears of it.
    pub const DEBIAN: &str = "debian";
}

/// A request, and who has made it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tool {
    pub request: Request,
    /// Such as `".nvmrc" asks for nodejs 20`.
    pub reason: String,
    /// The subproject that needs this version. It is empty for the whole project.
    pub directory: PathBuf,
}

/// The tools that a branch sandbox's clone declared when it was last looked at.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Declared {
    pub tools: Vec<Tool>,
    pub notes: Vec<String>,
}

impl Stored for Declared {
    const VERSION: u64 = 1;
}

#[derive(Serialize, Deserialize)]
struct Answer {
    outcome: Outcome,
}

impl Stored for Answer {
    const VERSION: u64 = 1;
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Installed(Installed),
    /// With the cause.
    Missing(String),
}

#[derive(Serialize, Deserialize)]
pub struct Installed {
    /// As the sandbox sees it.
    pub directory: PathBuf,
    pub version: String,
    /// Whether that is a version that was asked for.
    pub is_exact: bool,
    /// Where the tool downloads its packages from.
    pub registries: Vec<Entry>,
    has_all_registries: bool,
}

pub struct ToolStore {
    pub path: PathBuf,
}

impl ToolStore {
    pub fn of(host: &Host) -> Self {
        Self { path: host.state.join("tools") }
    }

    /// The store's place on the host for a path that a sandbox sees.
    pub fn on_host(&self, path: &Path) -> PathBuf {
        self.path.join(path.strip_prefix(IN_SANDBOX).unwrap_or(Path::new("")))
    }

    /// There is none if the request has not been answered, or if the answer or its tool has been damaged since.
    pub fn outcome(&self, key: &str) -> Option<Outcome> {
        let Answer { outcome } = store::load(&self.answer_file(key)).ok()??;
        match &outcome {
            Outcome::Installed(tool) if !self.on_host(&tool.directory).join(".yolo/whole").exists() => None,
            _ => Some(outcome),
        }
    }

    /// Whether the installer has to be asked, for the first time or again.
    pub fn is_open(&self, key: &str) -> bool {
        let age = || self.answer_file(key).metadata().ok()?.modified().ok()?.elapsed().ok();
        match self.outcome(key) {
            Some(Outcome::Installed(tool)) => !tool.has_all_registries && age().is_none_or(|age| age > ASK_AGAIN_AFTER),
            Some(Outcome::Missing(_)) => false,
            None => true,
        }
    }

    pub fn answer_file(&self, key: &str) -> PathBuf {
        self.path.join("answers").join(key)
    }

    /// One yolo at a time may change the store.
    pub fn lock(&self) -> Result<Lock> {
        let lock = self.path.with_extension("lock");
        if Lock::is_held(&lock) {
            say("waiting for another yolo to finish installing tools");
        }
        let lock = Lock::wait(&lock)?;
        files::create_open(&self.path, Path::new("")).map(|()| lock)
    }
}
