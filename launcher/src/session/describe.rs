//! A session as a plan for its sandbox, and the command that it is to run there.

use crate::{
    agent::{
        self,
        history::History,
        login::{self, Account},
        settings::Places,
    },
    config::Config,
    link::Running,
    runtime::{self, Runtime},
    sandbox::{Basis, Plan},
    spec::{Mount, Part, Spec, prepare_command},
    state::{
        disks::OwnDisk,
        homes::{DiskNeed, Home},
        runs::RunDirectory,
        tools::Declared,
    },
    tools,
    workspace::{places, start::Workspace},
};
use anyhow::Result;
use std::{path::Path, sync::Arc, thread, time::Duration};
use yolo_protocol::{LinkSettings, Step};

/// How long a sandbox waits for a launcher that may have been killed as it started.
const WAIT_FOR_LAUNCHER: Duration = Duration::from_secs(30);

/// What a session runs.
#[derive(Debug, PartialEq)]
pub enum Work {
    /// The agent, with these arguments.
    Agent(Vec<String>),
    Command(Vec<String>),
    /// A question to `yolo-init`, which needs the project's policy and none of its files.
    Question(Vec<String>),
    /// A question to Claude Code about itself, with these arguments. It needs none of the project's files or tools.
    AboutClaude(Vec<String>),
    /// The script of `yolo doctor`, in a sandbox of no project.
    Trial(Vec<String>),
    SignIn,
    RefreshLogin,
    /// A script of a described agent's that does one of those two.
    SignInScript(String),
}

impl Work {
    pub(super) fn has_workspace(&self, config: &Config) -> bool {
        config.project.scratch.is_none() && !matches!(self, Self::Question(_) | Self::AboutClaude(_))
    }

    fn account(&self, config: &Config) -> Account {
        match self {
            Self::SignIn | Self::RefreshLogin => Account::SigningIn,
            Self::SignInScript(_) => Account::SigningInDescribed,
            _ if config.project.scratch.is_some() => Account::None,
            _ => Account::of_user(config),
        }
    }

    pub(super) fn command(&self, config: &Config, workspace: Option<&Workspace>) -> Vec<String> {
        match self {
            Self::Agent(args) => {
                agent::command::of(config, args, &workspace.map(Workspace::explanation).unwrap_or_default())
            }
            Self::Command(command) | Self::Question(command) | Self::Trial(command) => command.clone(),
            Self::AboutClaude(args) => [&["claude".to_owned()], &args[..]].concat(),
            Self::SignInScript(script) => agent::command::of_script(config, script),
            Self::SignIn => login::SIGN_IN_COMMAND.map(str::to_owned).into(),
            Self::RefreshLogin => login::REFRESH_COMMAND.map(str::to_owned).into(),
        }
    }
}

/// The command that carries out the spec's steps, and then becomes `command`.
pub fn after_steps(command: Vec<String>) -> Vec<String> {
    [prepare_command(Spec::STEPS), vec!["--".to_owned()], command].concat()
}

pub fn choose_runtime_and_home(config: &Config, work: &Work, run: &RunDirectory) -> Result<(Arc<dyn Runtime>, Home)> {
    let Config { host, project, settings, .. } = config;
    let mut runtime = runtime::choose(host, settings.runtime.as_deref())?;
    let is_yolos_own = project.scratch.is_some() && !matches!(work, Work::Trial(_));
    if let Some(local) = runtime.for_own_sandboxes().filter(|_| is_yolos_own || matches!(work, Work::Question(_))) {
        runtime = local.check().map(|()| local)?;
    }
    let abilities = runtime.abilities();
    let writable = settings.mounts.iter().filter(|mount| mount.writable).map(|mount| &mount.path);
    let paths = [&host.home, &host.claude, &project.workspace].into_iter().chain(writable).cloned().collect();
    let need = match (settings.containers == Some(true) || !abilities.maps_user, abilities.has_own_disks) {
        (true, _) => DiskNeed::Own,
        (false, true) => DiskNeed::OwnIfNew,
        (false, false) => DiskNeed::Host,
    };
    let own = OwnDisk::new(runtime.name(), runtime.location()?, paths);
    let home = match (config.incognito, config.dry_run) {
        (true, _) => Home::temporary(run, (need != DiskNeed::Host).then_some(own)),
        (false, true) => Home::first(project, (need != DiskNeed::Host).then_some(own)),
        (false, false) => Home::take(host, project, own, need)?,
    };
    Ok((runtime, home))
}

pub fn plan(
    config: &Config,
    work: &Work,
    run: &RunDirectory,
    runtime: Arc<dyn Runtime>,
    Home { directory: home, disk, .. }: &Home,
) -> Result<(Basis, Plan, Option<Workspace>)> {
    let (Config { host, project, .. }, account, has_project) =
        (config, work.account(config), work.has_workspace(config));
    let history = (!config.incognito && has_project && config.agent.is_default()).then(|| History::of(config));
    history.iter().filter(|_| !config.dry_run).try_for_each(History::prepare)?;
    let (prepared, workspace) = thread::scope(|threads| {
        let look = || Workspace::look(config, home, history.as_ref().map(|history| &*history.on_host));
        let workspace = threads.spawn(move || has_project.then(look).transpose());
        (Basis::prepare(config, account, runtime), workspace.join().expect("it does not panic"))
    });
    let ((mut basis, mut parts), workspace) = (prepared?, workspace?);

    parts.extend(
        workspace.as_ref().map(|it| it.parts(config, basis.runtime.abilities())).transpose()?.into_iter().flatten(),
    );
    parts.push(Part { disk: disk.as_ref().map(|disk| disk.name.clone()), ..own_part(config, work, home) });
    let places = Places { home: &host.home, claude: &host.claude, work: &project.directory };
    parts.extend(agent::parts(config, &places, &workspace.as_ref().map(Workspace::explanation).unwrap_or_default())?);
    parts.extend(
        has_project.then(|| Part { host_files: agent::host_files::all(host, &project.directory), ..Part::default() }),
    );
    parts.extend(history.map(|history| history.part(home)));
    parts.extend(config.settings.ssh.then(|| agent::ssh::part(config)).transpose()?);
    let mut tools = match workspace.as_ref().map(|workspace| workspace.files(&project.workspace)) {
        Some(files) => tools::with_policy(tools::among(&project.workspace, files.iter().map(|path| &**path)), config),
        None if account == Account::SigningInDescribed => {
            Declared { tools: Vec::from_iter(tools::of_agent(config)), ..Declared::default() }
        }
        None if project.scratch.is_some() || matches!(work, Work::AboutClaude(_)) => Declared::default(),
        None => tools::with_policy(tools::in_checkout(&project.workspace), config),
    };
    basis.take_packages(config, account, &mut tools)?;
    let plan = Plan {
        sandbox: Running::of_session(basis.runtime.clone(), run),
        host_directory: home.to_owned(),
        home: host.home.clone(),
        workspace: project.workspace.clone(),
        parts,
        tools,
        account,
        link: LinkSettings {
            wait_for_launcher: Some(WAIT_FOR_LAUNCHER),
            ssh_agent: (config.settings.ssh && has_project).then(|| agent::ssh::SOCKET.into()),
        },
        has_project,
    };
    Ok((basis, plan, workspace))
}

/// The home, the remotes and the setup scripts.
fn own_part(config: &Config, work: &Work, home: &Path) -> Part {
    let mut part = Part::of_mounts(places::own_directories(config).map(|(name, target)| Mount {
        source: home.join(name),
        target: target.clone(),
        writable: true,
    }));
    part.layers.push(config.remotes_layer(true));
    if config.project.scratch.is_some() {
        part.mounts.push(Mount::in_place(&config.project.workspace, true));
        part.steps.push(Step::EnterCopy(config.project.directory.clone()));
    } else {
        // What yolo's own sandboxes write, such as tools, must be open to other uids.
        part.steps.push(Step::SetUmask(config.host.umask));
    }
    for script in config.settings.setup.iter().filter(|_| matches!(work, Work::Agent(_) | Work::Command(_))) {
        part.steps.push(Step::Setup { script: script.clone(), directory: config.project.directory.clone() });
    }
    part
}
