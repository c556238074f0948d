//! A session or a branch sandbox as it is on record, and all that differs between the two.

use super::model::{Counts, Sandbox};
use crate::{
    branch::{self, Branch},
    commands::diff,
    host::Host,
    link::Running,
    runtime, session,
    state::{
        Project,
        held::Held,
        places::Projects,
        runs::{RunDirectory, RunRecord},
        store::Lock,
    },
    workspace::past::{Past, diff::for_people},
};
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};

pub enum Handle {
    Session(RunDirectory, RunRecord),
    Branch(Box<Branch>),
}

impl Handle {
    /// yolo's own sandboxes are left out. They have no known project, and `yolo doctor` needs its refusals at once.
    pub fn all(host: &Host) -> Vec<Self> {
        let is_of_a_project = |record: &RunRecord| Projects::new(&host.state).last_seen(&record.project).is_some();
        let sessions = RunDirectory::all(host).into_iter().filter_map(|(run, record)| {
            let record = record.ok().filter(|record| run.has_launcher() && is_of_a_project(record))?;
            Some(Self::Session(run, record))
        });
        sessions.chain(Branch::all(host).into_iter().map(|branch| Self::Branch(branch.into()))).collect()
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Session(run, _) => &run.name,
            Self::Branch(branch) => &branch.sandbox.name,
        }
    }

    /// The project's name, and where it was at first.
    fn recorded_project(&self) -> Option<(&str, &Path)> {
        match self {
            Self::Session(_, record) => Some((&record.project, &record.workspace)),
            Self::Branch(branch) => branch.record.project.as_deref().zip(branch.record.workspace.as_deref()),
        }
    }

    pub fn project(&self, host: &Host) -> Result<Project> {
        let (name, first_path) = self.recorded_project().context("this sandbox belongs to no project")?;
        let project = Project::named(host, name, first_path)?;
        ensure!(project.scratch.is_none(), "this sandbox's project is no longer in {first_path:?}");
        Ok(project)
    }

    pub fn describe(&self, host: &Host) -> Sandbox {
        let record = match self {
            Self::Session(..) => None,
            Self::Branch(branch) => Some(&branch.record),
        };
        let last_seen = |(name, first): (_, &Path)| Projects::new(&host.state).last_seen(name).unwrap_or(first.into());
        let remote = || record?.remote.as_ref().map(PathBuf::from);
        let place = self.recorded_project().map(last_seen).or_else(remote).unwrap_or_default();
        Sandbox {
            name: self.name().to_owned(),
            project: place.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            branch: record.map(|record| record.branch.clone()),
            place,
            ..Sandbox::default()
        }
    }

    pub fn is_being_created(&self) -> bool {
        matches!(self, Self::Branch(branch) if Lock::is_held(&branch.directory.unfinished_mark()))
    }

    /// Waits while it starts or stops. Returns `None` if it then does not run.
    pub fn running(&self, host: &Host) -> Result<Option<Running>> {
        match self {
            Self::Session(run, record) => {
                let sandbox = Running::of_session(runtime::open(host, &record.runtime)?, run);
                sandbox.wait_for_boot();
                Ok((run.has_launcher() && sandbox.is_running()?).then_some(sandbox))
            }
            Self::Branch(branch) => {
                let Some(_is_settled) = branch.directory.lock()? else { return Ok(None) };
                Ok(branch.sandbox.is_running()?.then(|| branch.sandbox.clone()))
            }
        }
    }

    /// A branch's own git counts its work, and a session's is in its journal.
    pub fn count(&self, host: &Host) -> Result<Counts> {
        Ok(match self {
            Self::Session(run, _) => {
                let project = self.project(host)?;
                let waiting = Held::load(&project)?.open_offers().count();
                Counts {
                    files: Some(for_people(Past::of_sandbox(&project, &run.name)?.files()).len()),
                    unpushed: None,
                    waiting,
                }
            }
            Self::Branch(branch) => {
                let work = branch::unsaved_work(branch)?;
                Counts {
                    files: Some(work.uncommitted.count as usize),
                    unpushed: Some(work.unpushed as usize),
                    waiting: 0,
                }
            }
        })
    }

    pub fn diff(&self, host: &Host) -> Result<String> {
        match self {
            Self::Session(run, _) => diff::of_session(host, &self.project(host)?, Some(&run.name), false, &[]),
            Self::Branch(branch) => diff::of_branch(host, &branch.sandbox.name, false, &[]),
        }
    }

    pub fn stop(&self, host: &Host) -> Result<()> {
        match self {
            Self::Session(..) => self.running(host)?.map_or(Ok(()), |sandbox| session::stop(&sandbox)),
            Self::Branch(branch) => branch::stop(host, branch),
        }
    }
}
