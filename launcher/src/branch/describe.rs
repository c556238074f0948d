//! A branch's sandbox as a plan, with today's image, policy and credentials.

use crate::{
    agent::{self, login::Account, settings::Places},
    config::{Config, Flags, Purpose, agents},
    host::Host,
    link::Running,
    runtime::{self, BRANCH_HOME},
    sandbox::{Basis, Plan},
    spec::{Part, StartupFile},
    state::{
        Project,
        branches::{BranchDirectory, BranchRecord},
        tools::Declared,
        trust::TrustRecord,
    },
    tools,
    workspace::uncommitted,
};
use anyhow::Result;
use std::path::Path;
use yolo_policy::{Layer, List, SandboxTable};
use yolo_protocol::{LinkSettings, Step};

/// The name of the start-up file with `[sandbox] setup`.
pub const SETUP_STEPS: &str = "setup.json";

/// A sandbox that has `Account::None` is for want of this.
pub const NO_REMOTE_LOGIN: &str = "a `yolo login` can't be shared with a cluster, since only this machine can renew it. Set \
    ANTHROPIC_API_KEY, or CLAUDE_CODE_OAUTH_TOKEN from `claude setup-token`";

/// All that it takes to boot the sandbox.
pub struct Prepared {
    pub config: Config,
    pub basis: Basis,
    pub account: Account,
    parts: Vec<Part>,
}

/// The configuration of a sandbox that was created before.
pub fn stored_config(host: &Host, record: &BranchRecord) -> Result<Config> {
    let project = match record.project.as_ref().zip(record.workspace.as_ref()) {
        Some((name, first_path)) => Project::named(host, name, first_path)?,
        None => Project::scratch(host)?,
    };
    let agent = record.flags.agent.clone().or(Some(agents::DEFAULT.to_owned()));
    let sandbox = SandboxTable { runtime: Some(record.runtime.clone()), agent, ..record.flags.clone() };
    Config::resolve(host, project, &Flags { sandbox, incognito: record.incognito, dry_run: false }, Purpose::Branch)
}

impl Prepared {
    pub fn new(mut config: Config, record: &BranchRecord, is_damaged: bool) -> Result<Self> {
        // It decides which git host the sandbox has. `own_part` says where it may push.
        config.remotes.push = Vec::from_iter(record.remote.clone());
        let runtime = runtime::choose(&config.host, config.settings.runtime.as_deref())?;
        let is_unattended = runtime.abilities().starts_unattended;
        // A login's token lasts for hours, and only this machine can renew it.
        let account = Some(Account::of_user(&config)).filter(|it| !is_unattended || it.source().is_none());
        let account = account.unwrap_or(Account::None);
        let (basis, mut parts) = Basis::prepare(&config, account, runtime)?;
        let home = Path::new(BRANCH_HOME);
        let places = Places { home, claude: &home.join(".claude"), work: &home.join("work") };
        parts.extend(agent::parts(&config, &places, "")?);
        parts.extend([own_part(&config, record)?, uncommitted::credentials(&config, &record.dotenv)?]);
        let has_lost_project =
            record.project.is_some() && config.project.scratch.is_some() && !TrustRecord::exists(&config.project);
        if is_damaged || has_lost_project {
            parts.push(no_network(record)?);
        }
        Ok(Self { config, basis, account, parts })
    }

    pub fn take_plan(&mut self, directory: &BranchDirectory, declared: Declared) -> Result<Plan> {
        let mut tools = tools::with_policy(declared, &self.config);
        self.basis.take_packages(&self.config, self.account, &mut tools)?;
        let mut parts = std::mem::take(&mut self.parts);
        parts.push(self.basis.runtime.disks().part(directory));
        Ok(Plan {
            sandbox: Running::of_branch(self.basis.runtime.clone(), directory),
            host_directory: directory.path.clone(),
            home: BRANCH_HOME.into(),
            workspace: Path::new(BRANCH_HOME).join("work"),
            parts,
            tools,
            account: self.account,
            link: LinkSettings::default(),
            has_project: true,
        })
    }
}

fn own_part(config: &Config, record: &BranchRecord) -> Result<Part> {
    let mut pushes = Layer::empty("yolo create");
    pushes.content.git.repositories = record.remote.iter().filter_map(|url| url.clone().try_into().ok()).collect();
    pushes.content.git.branches = Some(vec![record.branch.clone()]);

    let setup =
        |script: &String| Step::Setup { script: script.clone(), directory: Path::new(BRANCH_HOME).join("work") };
    let files = vec![
        StartupFile::text(
            SETUP_STEPS,
            serde_json::to_string(&config.settings.setup.iter().map(setup).collect::<Vec<_>>())?,
        ),
        StartupFile::text("agent.sh", agent::command::for_tmux(config)?),
    ];
    let mut part = Part { files, layers: vec![config.remotes_layer(false), pushes], ..Part::default() };
    part.set("YOLO_BRANCH", &record.branch);
    Ok(part)
}

/// The user can still get at the work, and nothing that was denied can be reached.
fn no_network(record: &BranchRecord) -> Result<Part> {
    let everything = ["*", "0.0.0.0/0", "::/0"].map(str::parse).into_iter().collect::<Result<_, _>>()?;
    let mut part = Part {
        layers: vec![Layer::of_list("the loss of this sandbox's policy", List::Deny, everything)],
        ..Part::default()
    };
    part.warn(format!("the policy of {} can't be found, so it has no network", record.branch));
    Ok(part)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::trust::Remotes;
    use yolo_policy::{Policy, Repository};

    #[test]
    fn sandbox_may_push_its_own_branch_to_its_own_remote_and_only_read_the_projects() {
        let projects = vec!["https://github.com/team/project".to_owned()];
        let config = Config { remotes: Remotes { push: projects.clone(), fetch: projects }, ..Config::default() };
        let record = BranchRecord {
            branch: "fix".into(),
            remote: Some("https://github.com/team/own".into()),
            ..BranchRecord::default()
        };
        let policy = Policy::new(own_part(&config, &record).unwrap().layers);
        let may = |name, writes| policy.check_repository(&Repository::on_github(name).unwrap(), writes).is_ok();
        assert_eq!([may("team/own", true), may("team/project", false), may("team/project", true)], [true, true, false]);
        assert_eq!(
            ["refs/heads/fix", "refs/heads/other"].map(|name| policy.check_ref(name, &[]).is_ok()),
            [true, false]
        );
    }
}
