//! A branch sandbox as it is stored, and the ways to find one.

use crate::{
    config::agents,
    config::trust,
    host::{Host, say},
    link::Running,
    runtime,
    state::{
        Project,
        branches::{BranchDirectory, BranchRecord},
        store::Lock,
        trust::TrustRecord,
    },
};
use anyhow::{Context, Result, bail};
use std::collections::BTreeMap;
use yolo_policy::Repository;

pub struct Branch {
    pub directory: BranchDirectory,
    pub record: BranchRecord,
    pub sandbox: Running,
    /// Why the record can't be read, if `record` only stands in for it.
    pub damage: Option<String>,
}

impl Branch {
    /// What its agent is called.
    pub fn agent(&self) -> String {
        agents::title(self.record.flags.agent.as_deref())
    }

    /// The oldest first. Of the shared ones, these are the ones that `refresh` has last found.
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
        Self { sandbox: Running::of_branch(runtime, &directory), directory, record, damage }
    }

    /// This project's sandbox for the branch `name`, or else the only one there is. A sandbox's own name does as well.
    pub fn find(host: &Host, name: &str) -> Result<Self> {
        let is_named = |branch: &Self| branch.name() == name || branch.sandbox.name == name;
        let mut all = Self::all(host);
        if !all.iter().any(is_named) {
            runtime::list_shared(host).failures.iter().for_each(|failure| say(&format!("{failure:#}")));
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
            || (self.directory.is_adopted() && remotes().iter().any(|url| self.has_remote(url)))
    }

    /// One repository has many URLs.
    pub fn has_remote(&self, url: &str) -> bool {
        let plain = |url: &str| Repository::try_from(url.to_owned()).map_or(url.to_owned(), |it| it.to_string());
        self.record.remote.as_deref().is_some_and(|own| plain(own) == plain(url))
    }

    pub fn starts_unattended(&self) -> bool {
        self.sandbox.runtime.abilities().starts_unattended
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

/// One that has a holder runs. Each runtime is asked once, about all of the rest.
pub fn are_running(all: &[&Branch]) -> Vec<Result<bool>> {
    let (mut answers, mut unsure) = (Vec::from_iter(all.iter().map(|_| Ok(true))), BTreeMap::<_, Vec<_>>::new());
    for (place, branch) in all.iter().enumerate().filter(|(_, branch)| !branch.sandbox.has_holder()) {
        unsure.entry(branch.sandbox.runtime.name()).or_default().push(place);
    }
    for places in unsure.into_values() {
        let names = Vec::from_iter(places.iter().map(|&place| &*all[place].sandbox.name));
        let found = all[places[0]].sandbox.runtime.are_running(&names);
        for (number, place) in places.into_iter().enumerate() {
            // They may be in several places, of which only one does not answer.
            let runs = found.as_ref().map(|runs| runs[number]).or_else(|_| all[place].sandbox.is_running());
            answers[place] =
                runs.with_context(|| format!("can't tell whether the sandbox for {} runs", all[place].name()));
        }
    }
    answers
}

/// The project's branch sandboxes that run, once those that this machine is starting have booted.
///
/// If it is `for_deny`, more count: one whose record is damaged, which may be any project's, and each that may start unattended.
pub fn started_in(host: &Host, project: &Project, for_deny: bool) -> Vec<Result<Running>> {
    let mut all = Branch::all(host);
    all.retain(|branch| branch.is_of(project) || (for_deny && branch.damage.is_some()));
    // A cluster may take minutes to start one, which must not hold up the others. That is owed a deny until it has booted.
    all.retain(|branch| branch.starts_unattended() || !matches!(branch.directory.lock(), Ok(None)));
    let (counted, asked): (Vec<_>, Vec<_>) = all.iter().partition(|branch| for_deny && branch.starts_unattended());
    let running = are_running(&asked).into_iter().zip(asked).filter(|(runs, _)| !matches!(runs, Ok(false)));
    let running = running.map(|(runs, branch)| runs.map(|_| branch.sandbox.clone()));
    running.chain(counted.into_iter().map(|branch| Ok(branch.sandbox.clone()))).collect()
}
