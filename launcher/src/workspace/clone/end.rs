//! The clone, as the host reaches it. Whatever answers may be the agent, so each answer is bounded and checked.

use crate::workspace::copy_end::CopyEnd;
use anyhow::{Result, anyhow};
use bstr::BString;
use serde::de::DeserializeOwned;
use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};
use yolo_sync::{
    RelPath,
    clone::{Survey, Task},
    link::{Link, is_closed, is_garbled},
    messages::{GitTask, Request},
};

/// The two shares. A worktree or its submodule may be outside the home.
pub(super) const HOME: usize = 0;
pub(super) const ROOT: usize = 1;

const NO_ANSWER: &str =
    "the sandbox does not answer. If an earlier release has started it, first run `yolo stop` on it";

pub struct CloneEnd {
    pub(super) copy: CopyEnd,
    /// The clone's path in the home.
    pub(super) work: RelPath,
}

impl CloneEnd {
    /// `home` is in the sandbox, and `scratch` is a directory of the host's for temp files.
    pub fn open(mut link: Link, home: &Path, scratch: &Path) -> Result<Self> {
        for path in [home, Path::new("/")] {
            // The server is never asked to save this record.
            let record = home.join(".local/state/yolo-clone");
            link.send(&Request::Open { path: path.to_owned(), record, generation: None })?;
        }
        Ok(Self { copy: CopyEnd::new(link, scratch.to_owned()), work: RelPath::default().join("work") })
    }

    pub(super) fn ask_in<T: DeserializeOwned>(&mut self, place: (usize, &RelPath), task: Task) -> Result<T> {
        let most_bytes = if matches!(task, Task::Diff { .. }) { 256 << 20 } else { 8 << 20 };
        let mut answer = Vec::new();
        let outcome = self.copy.git(place, GitTask::OfClone(task), io::empty(), (&mut answer, most_bytes));
        outcome.map_err(|error| if is_closed(&error) { anyhow!(NO_ANSWER) } else { error.into() })??;
        Ok(postcard::from_bytes(&answer).map_err(|_| is_garbled())?)
    }

    pub(super) fn ask<T: DeserializeOwned>(&mut self, task: Task) -> Result<T> {
        self.ask_in((HOME, &self.work.clone()), task)
    }

    pub fn survey(&mut self) -> Result<Survey> {
        self.ask(Task::Survey)
    }

    pub fn diff(&mut self, only_counts: bool, paths: Vec<String>) -> Result<String> {
        self.ask(Task::Diff { only_counts, paths }).map(|text: BString| text.to_string())
    }

    /// Has the sandbox find the clone's filters. Returns the start of each file that may declare a tool.
    pub fn declarations(&mut self) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
        let files: Vec<(RelPath, _)> = self.ask(Task::Declarations)?;
        let files = files.into_iter().map(|(path, start)| (path.as_path().to_owned(), start));
        Ok(files.filter(|(path, _)| yolo_tools::is_declaration(path)).take(yolo_tools::MAX_FILES + 1).collect())
    }
}
