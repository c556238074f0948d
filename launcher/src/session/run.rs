//! One session, from its configuration to its exit status.

use super::{
    describe::{self, Work},
    driven, end,
    follow::{Conversation, LogCopy},
    life::{Session, SoFar},
    summary,
    sync::{self, Sync},
};
use crate::{
    agent::{self, login::Account},
    config::Config,
    host::{files, print, say},
    link::{
        process::{Foreground, Reads},
        streams::{Grant, Lent},
    },
    runtime::INTERRUPTION,
    sandbox::{self, Favours, Started, grants, ports, tokens},
    spec::Part,
    state::{
        self, logs,
        runs::{self, RunDirectory, RunRecord},
    },
    workspace::{earlier, outside},
};
use anyhow::Result;
use std::{
    io::{IsTerminal, stdin, stdout},
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::SystemTime,
};
use yolo_protocol::{FAILURE, log::Reader};

/// Returns the agent's exit status.
pub fn run(config: &Config, work: &Work) -> Result<u8> {
    run_with(config, work, Vec::new())
}

/// The same, for a sandbox that has `further_parts`.
pub(super) fn run_with(config: &Config, work: &Work, further_parts: Vec<Part>) -> Result<u8> {
    let (Config { host, project, .. }, has_workspace) = (config, work.has_workspace(config));
    if !config.dry_run && has_workspace {
        end::recover(host);
        earlier::check_crashed_sessions(host, project)?;
        ports::check_local_ports(config)?;
    }

    // Describe the sandbox.
    let ssh_agent = (config.settings.ssh && has_workspace).then(agent::ssh::users_agent).transpose()?;
    let run = RunDirectory::named(host, &runs::new_sandbox_name());
    let (runtime, home) = describe::choose_runtime_and_home(config, work, &run)?;
    let log = if config.incognito { run.path.join("log") } else { logs::new_directory(project, &run) };
    let (basis, mut plan, workspace) = describe::plan(config, work, &run, runtime, &home)?;
    plan.parts.extend(further_parts);
    let command = work.command(config, workspace.as_ref());
    if config.dry_run {
        let line = format!(
            "# Over its link: {}\n",
            shlex::try_join(command.iter().map(String::as_str))?.replace('\n', "\n# ")
        );
        return print(&(sandbox::describe(config, &basis, plan, None)? + &line)).map(|()| 0);
    }

    // Start it, and let the agent work.
    let (sandbox, account, start) = (plan.sandbox.clone(), plan.account, SystemTime::now());
    if account == Account::SigningIn {
        files::create_private(&state::login::directory(host))?;
    }
    let record = RunRecord {
        runtime: basis.runtime.name().to_owned(),
        project: project.name.clone(),
        workspace: project.workspace.clone(),
        log,
        home: home.directory.clone(),
    };
    let favours = has_workspace.then(|| Favours::new(config, &sandbox)).transpose()?;
    let lent =
        Lent { ssh_agent, favours: favours.map(|favours| Arc::new(move |favour| favours.grant(favour)) as Grant) };
    let (foreground, so_far) = (Foreground::default(), SoFar::default());
    let mut session = Session { config, home: &home, run, record, sandbox, foreground, workspace, lent, so_far };
    let status = sandbox::start(config, &basis, plan, &mut session)
        .and_then(|started| run_agent(&mut session, started, account, work, command));
    finish(session, status, has_workspace.then_some(start))
}

/// Returns the agent's status, or `None` if it has not come to an end of its own.
fn run_agent(
    session: &mut Session<'_>,
    started: Started,
    account: Account,
    work: &Work,
    command: Vec<String>,
) -> Result<Option<u8>> {
    let Session { config, sandbox, record, foreground, so_far, .. } = session;
    so_far.client = started.client;
    so_far.log = Some(LogCopy::start(sandbox, &record.log)?);
    so_far.supply.iter().for_each(|(supply, due)| supply.keep_fresh(sandbox, due));
    sandbox.runtime.abilities().may_lose_connection.then(|| grants::keep_telling_owed_denies(sandbox.clone()));
    if let Some(source) = account.source() {
        let (host, sandbox) = (config.host.clone(), sandbox.clone());
        thread::spawn(move || tokens::follow(&host, source, &sandbox, started.login));
    }
    if !so_far.sync.as_ref().is_none_or(Sync::wait_until_filled) {
        return Ok(None);
    }
    if matches!(work, Work::Agent(args) if config.agent.is_default() && agent::stream::is_asked_for(args)) {
        return driven::run(config, sandbox, foreground, command);
    }
    let is_attended = matches!(work, Work::Agent(_)) && stdin().is_terminal() && stdout().is_terminal();
    so_far.conversation = is_attended.then(|| Conversation::follow(sandbox.clone(), record, &config.agent.name));
    let is_agent = matches!(work, Work::Agent(_)) || command.first().is_some_and(|program| program == "claude");
    let reads = if is_agent { Reads::AsAgent } else { Reads::Input };
    foreground.run(sandbox, &describe::after_steps(command), reads)
}

/// Ends as much as has been started, and returns the exit status. A session that has a workspace has its time of `start`.
fn finish(session: Session<'_>, status: Result<Option<u8>>, start: Option<SystemTime>) -> Result<u8> {
    let Session { config: config @ Config { host, project, .. }, run, record, sandbox, so_far, .. } = session;
    let Some(_launcher_is_alive) = so_far.on_record else { return status.map(|_| FAILURE) };

    // Let the last changes cross, and end the sandbox.
    let notes = so_far.sync.map(Sync::finish).transpose();
    let luggage = so_far.luggage.filter(|_| so_far.log.is_some() && notes.is_ok());
    let carried = luggage.map_or(Ok(()), |luggage| luggage.carry_out(&sandbox));
    let ending = end::sandbox(&sandbox, so_far.link, so_far.log, so_far.client);
    let events = Reader::default().new_events(&record.log);
    let written_outside =
        start.map(|start| outside::lines(config, &run.name, &record.home.join("home"), &so_far.mounts, start));
    let ending = ending.and_then(|status| end::remove_run(host, &run).map(|()| status));

    // Tell the user. `yolo doctor` causes refusals on purpose, so they are not listed.
    if project.scratch.is_none() {
        summary::refusals(events).iter().for_each(|line| say(line));
    }
    // Another session that ends now may be removing them too.
    let _ = logs::remove_old(host, project);
    if let Some(written_outside) = written_outside {
        let notes = notes.iter().flatten().flatten().cloned().chain(written_outside.into_iter().take(5));
        sync::report(config, &run.name, &Vec::from_iter(notes))?;
    }
    if let Some(conversation) = so_far.conversation.filter(|_| !config.incognito) {
        conversation.resume(&config.agent).inspect(|args| say(&format!("to carry on in a sandbox: yolo {args}")));
    }
    let status = notes.and(carried).and(status);
    match (INTERRUPTION.load(Relaxed), ending?) {
        (0, None) => status.map(|status| status.unwrap_or(FAILURE)),
        (0, Some(of_sandbox)) => {
            status.err().inspect(|error| say(&format!("{error:#}")));
            Ok(of_sandbox)
        }
        (signal, _) => Ok(128 + signal as u8),
    }
}
