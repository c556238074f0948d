//! Reaches a branch sandbox's clone, through the sync's server. The sandbox must be running.

use super::find::Branch;
use crate::{
    host::one_line,
    link::process::TimedReader,
    runtime::BRANCH_HOME,
    spec::INIT,
    state::Project,
    workspace::{
        clone::{CloneEnd, Fetched},
        uncommitted::Uncommitted,
    },
};
use anyhow::{Context, Result, bail};
use std::{collections::BTreeMap, path::PathBuf, time::Duration};
use yolo_protocol::link::process::Streams;
use yolo_sync::{clone::Survey, link::Link};

/// The agent can make its git take any time.
const PATIENCE: Duration = Duration::from_secs(60);

/// It starts a new server, which runs as the agent. The link to that closes when `patience` is over.
fn open(branch: &Branch, patience: Duration) -> Result<CloneEnd> {
    let stream = branch.sandbox.spawn(&[INIT, "copy"], Streams::Direct)?;
    let link = Link::new(TimedReader::new(&stream, patience)?, stream);
    CloneEnd::open(link, BRANCH_HOME.as_ref(), &branch.directory.path)
}

/// Makes the clone of `source`, or else of the branch's remote.
pub(super) fn make(branch: &Branch, source: Option<&Project>, to_bring: &Uncommitted) -> Result<()> {
    let (mut clone, remote) = (open(branch, Duration::MAX)?, branch.record.remote.as_deref());
    match source {
        Some(project) => clone.fill(&project.workspace, branch.name(), remote)?,
        None => clone.download(remote.unwrap_or_default(), branch.name())?,
    }
    clone.bring(to_bring).context("can't copy your uncommitted files")
}

pub(super) fn declarations(branch: &Branch) -> Result<BTreeMap<PathBuf, Vec<u8>>> {
    open(branch, PATIENCE)?.declarations()
}

pub fn diff(branch: &Branch, only_counts: bool, paths: Vec<String>) -> Result<String> {
    open(branch, Duration::MAX)?.diff(only_counts, paths)
}

/// Brings the branch into `project` as `yolo/BRANCH`, and with it all other commits that exist only in the sandbox.
pub fn fetch(branch: &Branch, project: &Project) -> Result<Fetched> {
    let source = if branch.damage.is_some() { "HEAD".to_owned() } else { format!("refs/heads/{}", branch.name()) };
    open(branch, Duration::MAX)?.fetch(&project.workspace, &source, branch.name())
}

/// What deleting the sandbox would lose.
pub fn unsaved_work(branch: &Branch) -> Result<Survey> {
    let survey = open(branch, PATIENCE)?.survey()?;
    match &survey.trouble {
        Some(trouble) => bail!("git can't read the clone of {}: {}", branch.name(), one_line(trouble, 500)),
        None => Ok(survey),
    }
}
