//! One session, from its configuration to its exit status.

use super::{
    follow::Conversation,
    foreground,
    janitor::{self, Janitor},
    output::Output,
    ssh_relay, summary,
    sync::{self, Sync},
    tether::{HeldInput, Tether},
};
use crate::{
    agent::{
        self,
        history::History,
        login::{self, Account},
        settings::Places,
    },
    config::Config,
    host::{files, print, program, say, terminal},
    runtime::startup_files,
    sandbox::{self, Basis, Particulars, credentials::Supply, install, ports, tokens},
    spec::{Input, Life, Mount, Part},
    state::{
        self,
        homes::Home,
        logs,
        runs::{self, RunDirectory, RunRecord},
        tools::Declared,
    },
    tools,
    workspace::{earlier, live::Starting, outside, places, start::Workspace},
};
use anyhow::Result;
use std::{
    io::{IsTerminal, stdin, stdout},
    path::Path,
    thread,
    time::SystemTime,
};
use yolo_protocol::{FAILURE, Start, Step, log::Reader};

/// What a session runs.
#[derive(Debug, PartialEq)]
pub enum Work {
    /// Claude Code, with these arguments.
    Claude(Vec<String>),
    Command(Vec<String>),
    /// A question to `yolo-init`, which needs the project's policy and none of its files.
    Question(Vec<String>),
    SignIn,
    RefreshLogin,
}

/// Returns the agent's exit status.
pub fn run(config: &Config, work: &Work) -> Result<u8> {
    run_with(config, work, Vec::new())
}

/// The same, for a sandbox that has `further_parts`.
pub(super) fn run_with(config: &Config, work: &Work, further_parts: Vec<Part>) -> Result<u8> {
    let Config { host, project, .. } = config;
    let is_yolos_own = project.scratch.is_some();
    let has_workspace = !is_yolos_own && !matches!(work, Work::Question(_));
    if !config.dry_run && has_workspace {
        janitor::recover(host);
        earlier::check_crashed_sessions(host, project)?;
    }

    // Describe the sandbox.
    let account = match work {
        Work::SignIn | Work::RefreshLogin => Account::SigningIn,
        _ if is_yolos_own => Account::None,
        _ => Account::of_user(config),
    };
    let ssh_agent = (config.settings.ssh && has_workspace).then(agent::ssh::users_agent).transpose()?;
    let history = (!config.incognito && has_workspace).then(|| History::of(config));
    let run = RunDirectory::named(host, &runs::new_sandbox_name());
    let (home, log) = match (config.incognito, config.dry_run) {
        (true, _) => (Home::temporary(&run), run.path.join("log")),
        (false, true) => (Home::first(project), logs::new_directory(project, &run)),
        (false, false) => (Home::take(host, project)?, logs::new_directory(project, &run)),
    };
    history.iter().filter(|_| !config.dry_run).try_for_each(History::prepare)?;
    let (prepared, workspace) = thread::scope(|threads| {
        let look = || Workspace::look(config, &home.directory, history.as_ref().map(|history| &*history.on_host));
        let workspace = threads.spawn(move || has_workspace.then(look).transpose());
        (Basis::prepare(config, account), workspace.join().expect("it does not panic"))
    });
    let ((basis, mut parts), mut workspace) = (prepared?, workspace?);
    let abilities = basis.runtime.abilities();
    let tether = Tether::new(&run, abilities);
    parts.extend(workspace.as_ref().map(|it| it.parts(config, abilities)).transpose()?.into_iter().flatten());
    parts.extend(is_yolos_own.then(|| Part::of_mounts([Mount::in_place(&project.workspace, true)])));
    parts.extend([own_part(config, work, &home.directory), Part::of_log(&log), tether.part()]);
    parts.extend(agent::settings::parts(
        config,
        &Places { home: &host.home, claude: &host.claude, work: &project.directory },
    ));
    parts.extend(history.as_ref().map(|history| history.part(&home.directory)));
    parts.extend(config.settings.ssh.then(|| agent::ssh::part(config)).transpose()?);
    parts.extend(further_parts);
    let declared = match workspace.as_ref().map(|workspace| workspace.files(&project.workspace)) {
        Some(files) => tools::with_policy(tools::among(&project.workspace, files.iter().map(|path| &**path)), config),
        None if is_yolos_own => Declared::default(),
        None => tools::with_policy(tools::in_checkout(&project.workspace), config),
    };
    let tools_part = || tools::part(config, &declared, &host.home, &project.workspace);
    let life = life(config, work, &workspace.as_ref().map(Workspace::explanation).unwrap_or_default());
    let particulars = Particulars { name: &run.name, host_directory: &home.directory, home: &host.home, life, account };
    if config.dry_run {
        parts.push(tools_part());
        let client = basis.runtime.client(&basis.spec(config, particulars, parts)?)?;
        return print(&program::display(&client)?).map(|()| 0);
    }

    // Get what may take a while.
    if has_workspace {
        ports::check_local_ports(config)?;
    }
    basis.ensure_image(host)?;
    if has_workspace {
        install::missing_tools(config, &basis, &declared)?;
    }
    parts.push(tools_part());
    let token = account.source().map(|source| tokens::first(host, source, basis.runtime.name())).transpose()?.flatten();
    let supply = has_workspace.then(|| Supply::new(config, &project.workspace));
    let (mut credentials, due) = supply.as_ref().map(Supply::first_values).transpose()?.unwrap_or_default();
    if account == Account::SigningIn {
        files::create_private(&state::login::directory(host))?;
    }

    // Go on record.
    let record = RunRecord {
        runtime: basis.runtime.name().to_owned(),
        project: project.name.clone(),
        workspace: project.workspace.clone(),
        log,
        home: home.directory.clone(),
    };
    let _launcher_is_alive = run.create(&record)?;
    logs::create_directory(&record.log)?;
    let mut janitor = Janitor::start(&run)?;
    let configuration = parts.iter().flat_map(|part| part.host_files.clone()).collect();
    let spec = basis.spec(config, particulars, parts)?;

    // Start it.
    workspace.iter_mut().try_for_each(Workspace::prepare_home)?;
    places::make_mount_points(&home.directory, &spec.mounts)?;
    startup_files::write(host, &spec)?;
    sandbox::give_directories_to_agent(host, &spec)?;
    sandbox::announce(host, &spec)?;
    basis.note_uses(host, &spec);
    if has_workspace {
        ports::record(config, &spec)?;
    }
    let start = SystemTime::now();
    let sandbox = basis.running(&run.name);
    let (its_host, its_sandbox) = (host.clone(), sandbox.clone());
    // The engine starts while `gh` is asked.
    let github_token = supply.clone().map(|supply| thread::spawn(move || supply.github_token()));
    let login = token.clone();
    let before_agent = move || {
        ports::start(&its_host, &its_sandbox, true);
        ssh_agent.map(|socket| ssh_relay::start(&its_sandbox, socket)).transpose()?;
        credentials.extend(github_token.and_then(|gh| gh.join().ok()).unwrap_or_default());
        Ok(Start { login, credentials })
    };
    let output = tether.place_for_output().map(Output::start).transpose()?;
    let tethered = tether.hold(sandbox.clone(), before_agent)?;
    let sync = match workspace {
        Some(workspace) => {
            Some(Sync::start(Starting::new(workspace, config, &run.name, configuration), tethered, sandbox.clone()))
        }
        None => tethered.input.map(HeldInput::pass_on).and(None),
    };
    if let Some(supply) = supply {
        supply.keep_fresh(&sandbox, &due);
    }
    if let Some(source) = account.source() {
        let (host, sandbox) = (host.clone(), sandbox.clone());
        thread::spawn(move || tokens::follow(&host, source, &sandbox, token, || true));
    }
    let is_attended = matches!(work, Work::Claude(_)) && stdin().is_terminal() && stdout().is_terminal();
    let conversation = is_attended.then(|| Conversation::follow(sandbox.clone(), &record));
    let status = foreground::run(&sandbox, &spec, &mut janitor, output.as_ref());

    // Clean up. If the sandbox never booted, the status is the runtime's own.
    let status = status.map(|status| if record.has_booted() || status > 128 { status } else { FAILURE });
    let status = ports::stop(&run.path).and(status);
    let notes = sync.map(Sync::finish).transpose();
    let events = Reader::default().new_events(&record.log);
    let written_outside =
        has_workspace.then(|| outside::lines(config, &run.name, &home.directory.join("home"), &spec.mounts, start));
    let cleaned_up = janitor.finish(host, &run, &record).and(output.map_or(Ok(()), Output::finish));
    // `yolo doctor` causes refusals on purpose, so they are not listed.
    if !is_yolos_own {
        summary::refusals(events).iter().for_each(|line| say(line));
    }
    // Another session that ends now may be removing them too.
    let _ = logs::remove_old(host, project);
    if let Some(written_outside) = written_outside {
        let notes = notes.iter().flatten().flatten().cloned().chain(written_outside.into_iter().take(5));
        sync::report(config, &run.name, &Vec::from_iter(notes))?;
    }
    if let Some(id) = conversation.and_then(|conversation| conversation.id()).filter(|_| !config.incognito) {
        say(&format!("to carry on in a sandbox: yolo --resume {id}"));
    }
    notes.and(cleaned_up).and(status)
}

/// The home, the remotes and the setup scripts.
fn own_part(config: &Config, work: &Work, home: &Path) -> Part {
    let mut part = Part::of_mounts(places::own_directories(config).map(|(name, target)| Mount {
        source: home.join(name),
        target: target.clone(),
        writable: true,
    }));
    part.layers.push(config.remotes_layer(true));
    // What yolo's own sandboxes write, such as tools, must be open to other uids.
    part.steps.extend(config.project.scratch.is_none().then_some(Step::SetUmask(config.host.umask)));
    for script in config.settings.setup.iter().filter(|_| matches!(work, Work::Claude(_) | Work::Command(_))) {
        part.steps.push(Step::Setup { script: script.clone(), directory: config.project.directory.clone() });
    }
    part
}

/// `about_workspace` is for Claude Code's system prompt.
fn life(config: &Config, work: &Work, about_workspace: &str) -> Life {
    let command = match work {
        Work::Claude(args) => agent::command::claude(args, config.has_firewall, about_workspace),
        Work::Command(command) | Work::Question(command) => command.clone(),
        Work::SignIn => login::SIGN_IN_COMMAND.map(str::to_owned).into(),
        Work::RefreshLogin => login::REFRESH_COMMAND.map(str::to_owned).into(),
    };
    let input = match (stdin().is_terminal(), stdout().is_terminal(), work) {
        (true, true, _) => Input::Terminal,
        // Claude Code would take the relayed keyboard for a pipe, and wait for its end.
        (true, false, Work::Claude(_)) => Input::Closed,
        // An engine takes a while to connect an input, so it gets none that is sure to be empty.
        _ if terminal::input_is_null() => Input::Closed,
        _ => Input::Stream,
    };
    // A copy is entered once it is filled.
    let directory = if config.project.scratch.is_some() { config.project.directory.clone() } else { "/".into() };
    Life::Session { command, directory, input }
}
