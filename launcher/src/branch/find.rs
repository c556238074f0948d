//! A branch sandbox as it is stored, and the ways to find one.

use crate::{
    config::trust,
    host::{Host, say},
    runtime::{self, Running},
    state::{
        Project,
        branches::{BranchDirectory, BranchRecord},
        store::Lock,
        trust::TrustRecord,
    },
};
use anyhow::{Context, Result, bail};
use yolo_policy::Repository;

pub struct Branch {
    pub directory: BranchDirectory,
    pub record: BranchRecord,
    pub sandbox: Running,
    /// Why the record can't be read, if `record` only stands in for it.
    pub damage: Option<String>,
}

impl Branch {
    /// The oldest first. Of the remote ones, these are the ones that `refresh` has last found.
    pub fn all(host: &Host) -> Vec<Self> {
        let mut all: Vec<_> = BranchDirectory::all(host)
            .into_iter()
            .map(|(directory, record)| Self::open(host, directory, record))
            .collect();
        all.sort_by_key(|branch| branch.record.created);
        all
    }

    fn open(host: &Host, directory: BranchDirectory, record: Result<BranchRecord>) -> Self {
        let (runtime, record, damage) =
            match record.and_then(|record| Ok((runtime::open(host, &record.runtime)?, record))) {
                Ok((runtime, record)) => (runtime, record, None),
                Err(damage) => {
                    let runtime = runtime::guess_for_branch(host, &directory);
                    let stand_in = BranchRecord {
                        branch: directory.name.clone(),
                        runtime: runtime.name().to_owned(),
                        created: jiff::Timestamp::now().as_second(),
                        ..BranchRecord::default()
                    };
                    (runtime, stand_in, Some(format!("{damage:#}")))
                }
            };
        Self { sandbox: Running { runtime, name: directory.name.clone() }, directory, record, damage }
    }

    /// This project's sandbox for the branch `name`, or else the only one there is. A sandbox's own name does as well.
    pub fn find(host: &Host, name: &str) -> Result<Self> {
        let is_named = |branch: &Self| branch.name() == name || branch.sandbox.name == name;
        let mut all = Self::all(host);
        if !all.iter().any(is_named) {
            runtime::list_remote(host).failures.iter().for_each(|failure| say(&format!("{failure:#}")));
            all = Self::all(host);
        }
        let (mut found, others): (Vec<_>, Vec<_>) = all.into_iter().partition(is_named);
        if let Ok(project) = Project::here(host)
            && found.iter().any(|branch| branch.is_of(&project))
        {
            found.retain(|branch| branch.is_of(&project));
            // This records its place, which may have changed.
            Project::open(host)?;
        }
        match <[Self; 1]>::try_from(found) {
            Ok([only]) => Ok(only),
            Err(none) if none.is_empty() => {
                others.iter().for_each(Self::report_damage);
                bail!("there is no sandbox for {name:?}; see `yolo list`")
            }
            Err(_) => bail!("several projects have a sandbox for {name:?}; use its name in `yolo list`"),
        }
    }

    /// The name of the git branch.
    pub fn name(&self) -> &str {
        &self.record.branch
    }

    /// A project has another path on another machine, so a sandbox from there is known by its remote too.
    pub fn is_of(&self, project: &Project) -> bool {
        let remotes = || match TrustRecord::load(project) {
            Ok(Some(trusted)) => trusted.remotes.push,
            _ => trust::current_remotes(project).push,
        };
        self.record.project.as_ref() == Some(&project.name)
            || (self.is_adopted() && remotes().iter().any(|url| self.has_remote(url)))
    }

    /// One repository has many URLs.
    pub fn has_remote(&self, url: &str) -> bool {
        let plain = |url: &str| Repository::try_from(url.to_owned()).map_or(url.to_owned(), |it| it.to_string());
        self.record.remote.as_deref().is_some_and(|own| plain(own) == plain(url))
    }

    pub fn is_remote(&self) -> bool {
        self.sandbox.runtime.remote().is_some()
    }

    /// Whether another machine has made it.
    pub fn is_adopted(&self) -> bool {
        self.directory.is_adopted()
    }

    /// Whoever starts, stops or moves the sandbox holds this.
    pub fn lock(&self) -> Result<Lock> {
        self.directory.lock()?.with_context(|| format!("the sandbox for {} has been deleted", self.name()))
    }

    pub fn report_damage(&self) {
        if let Some(damage) = &self.damage {
            let name = &self.sandbox.name;
            say(&format!(
                "{damage}. That sandbox's work is still there. To get it: yolo fetch {name}, or yolo shell {name}. To \
                 remove it: yolo delete {name}"
            ));
        }
    }
}

/// The project's branch sandboxes that run, once the local ones that are starting have booted. The remote ones come last.
///
/// If it is `for_deny`, more count: one whose record is damaged, which may be any project's, and every remote one, which
/// another machine may start as it is.
pub fn started_in(host: &Host, project: &Project, for_deny: bool) -> Vec<Result<Running>> {
    let if_running = |branch: &Branch| -> Result<Option<Running>> {
        // A remote one may take minutes to start, and must not hold up the others. It is owed a deny until it has booted.
        let lock = (!branch.is_remote()).then(|| branch.directory.lock()).transpose()?;
        if matches!(lock, Some(None)) {
            return Ok(None);
        }
        if for_deny && branch.is_remote() {
            return Ok(Some(branch.sandbox.clone()));
        }
        let runs = branch
            .sandbox
            .is_running()
            .with_context(|| format!("can't tell whether the sandbox for {} runs", branch.name()))?;
        Ok(runs.then(|| branch.sandbox.clone()))
    };
    let mut all = Branch::all(host);
    all.retain(|branch| branch.is_of(project) || (for_deny && branch.damage.is_some()));
    all.sort_by_key(Branch::is_remote);
    all.iter().filter_map(|branch| if_running(branch).transpose()).collect()
}
