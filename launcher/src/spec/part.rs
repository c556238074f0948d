//! What one module adds to a sandbox.

use crate::config::Secrets;
use serde::{Deserialize, Serialize};
use std::{
    ops::RangeInclusive,
    path::{Path, PathBuf},
};
use yolo_policy::Layer;
use yolo_protocol::{RootStep, Step};

/// Where the sandbox sees its start-up files, read-only.
pub const STARTUP_FILES: &str = "/yolo/seed";
/// Where the sandbox has a disk of the runtime's own.
pub const DISK: &str = "/yolo/disk";
/// The agent can't enter this directory.
pub const PRIVATE: &str = "/yolo/private";

#[derive(Default)]
pub struct Part {
    pub mounts: Vec<Mount>,
    /// Read-only mounts that may as well be links, to a mount elsewhere or to a copy.
    pub lookups: Vec<Mount>,
    /// Where the sandbox has a copy of a directory of the user's, which the launcher keeps in step.
    pub copies: Vec<PathBuf>,
    /// The directories of the tools' store that the sandbox uses. A runtime that can't mount the store copies these.
    pub tools: Vec<PathBuf>,
    pub variables: Vec<(String, String)>,
    /// Variables that the agent gets unless the user's image or `--env` has them.
    pub default_variables: Vec<(String, String)>,
    pub secrets: Secrets,
    pub files: Vec<StartupFile>,
    pub layers: Vec<Layer>,
    /// The ports that the project's Compose files publish.
    pub compose_ports: Vec<RangeInclusive<u16>>,
    /// Layers that the user's own outrank.
    pub default_layers: Vec<Layer>,
    /// Directories for the agent's `PATH`: before the system's, and after them.
    pub programs: Vec<PathBuf>,
    pub further_programs: Vec<PathBuf>,
    pub steps: Vec<Step>,
    pub root_steps: Vec<RootStep>,
    /// Lines for the file in which the sandbox's git finds what to ignore in every repository.
    pub ignored_by_git: Vec<String>,
    /// Where `yolo-init` writes the log.
    pub log: Option<PathBuf>,
    /// The name of the sandbox's disk, if that is the runtime's own.
    pub disk: Option<String>,
    pub has_containers: bool,
    pub messages: Vec<Message>,
    /// The files that this part was made from, and that the host's programs take orders from. One that is in a workspace is
    /// guarded there.
    pub host_files: Vec<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub source: PathBuf,
    pub target: PathBuf,
    pub writable: bool,
}

impl Mount {
    pub fn in_place(path: impl Into<PathBuf>, writable: bool) -> Self {
        let source = path.into();
        Self { target: source.clone(), source, writable }
    }
}

pub struct StartupFile {
    /// Below `STARTUP_FILES`.
    pub name: PathBuf,
    pub content: FileContent,
}

pub enum FileContent {
    /// It is executable if it starts with `#!`.
    Text(String),
    /// A file or directory of the user's, with its links followed.
    CopyOf(PathBuf),
}

impl StartupFile {
    pub fn text(name: impl Into<PathBuf>, text: impl Into<String>) -> Self {
        Self { name: name.into(), content: FileContent::Text(text.into()) }
    }

    pub fn copy(name: impl Into<PathBuf>, source: PathBuf) -> Self {
        Self { name: name.into(), content: FileContent::CopyOf(source) }
    }

    /// Where the sandbox sees the start-up file `name`.
    pub fn path(name: impl AsRef<Path>) -> PathBuf {
        Path::new(STARTUP_FILES).join(name)
    }
}

pub enum Message {
    /// It is said at every start.
    Warning(String),
    /// It is said once.
    Note(String),
}

impl Part {
    pub fn of_mounts(mounts: impl IntoIterator<Item = Mount>) -> Self {
        Self { mounts: mounts.into_iter().collect(), ..Self::default() }
    }

    /// A log in a directory of the host's. The agent has the uid that owns that, so it gets a read-only view, and can't
    /// reach the other.
    pub fn of_log(directory: &Path) -> Self {
        let writable = Path::new(PRIVATE).join("log");
        let mounts = [
            Mount { source: directory.to_owned(), target: writable.clone(), writable: true },
            Mount { source: directory.to_owned(), target: "/run/yolo/log".into(), writable: false },
        ];
        Self { log: Some(writable), ..Self::of_mounts(mounts) }
    }

    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.variables.push((name.to_owned(), value.to_string()));
    }

    pub fn warn(&mut self, text: impl Into<String>) {
        self.messages.push(Message::Warning(text.into()));
    }

    pub fn note(&mut self, text: impl Into<String>) {
        self.messages.push(Message::Note(text.into()));
    }
}
