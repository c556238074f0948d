//! The host's command. Imports point down this list, and the modules on one line do not import each other:
//!
//! ```text
//! cli  fuzz
//! commands
//! disk
//! session  branch
//! sandbox
//! link
//! workspace  agent  image  runtime  tools
//! spec
//! config
//! state
//! host
//! ```
#![forbid(unsafe_code)]
// These panic when the output is full or closed.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod agent;
mod branch;
mod cli;
mod commands;
mod config;
mod disk;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod host;
mod image;
mod link;
mod runtime;
mod sandbox;
mod session;
mod spec;
mod state;
mod tools;
mod workspace;

use anyhow::{Result, bail};
use cli::{Cli, Command};
use host::{Host, OutputClosed, print, say};
use std::{env, process::ExitCode};
use yolo_protocol::FAILURE;

pub fn main() -> ExitCode {
    cli::generated::complete_if_asked();
    let result = cli::parse(env::args_os()).map_or_else(|error| show_help_or_mistake(&error), run);
    ExitCode::from(result.unwrap_or_else(|error| {
        if error.is::<OutputClosed>() {
            return 0;
        }
        say(&format!("{error:#}"));
        FAILURE
    }))
}

/// clap would exit with 2, which may also be an agent's status.
fn show_help_or_mistake(error: &clap::Error) -> Result<u8> {
    let text = error.render().to_string();
    if error.use_stderr() {
        bail!("{}", text.trim_start_matches("error: ").trim_end());
    }
    print(&text).map(|()| 0)
}

fn run(Cli { command, session, as_incognito }: Cli) -> Result<u8> {
    let host = &Host::read()?;
    let Some(command) = command else {
        return commands::agent::run(host, &session.flags.into_flags(as_incognito), session.agent_args);
    };
    match command {
        Command::Incognito(session) => commands::agent::run(host, &session.flags.into_flags(true), session.agent_args),
        Command::Exec { command, flags } => commands::exec::run(host, &flags.into_flags(as_incognito), command),
        Command::Diff { branch, stat, paths } => commands::diff::run(host, branch.as_deref(), stat, &paths),
        Command::Undo { list: true, paths, .. } if paths.is_empty() => commands::undo_list::journals(host),
        Command::Undo { list: true, paths, .. } => commands::undo_list::versions(host, &paths),
        Command::Undo { paths, to, yes, .. } => commands::undo::run(host, &paths, to, yes),
        Command::Allow { entries, read_only, save } => commands::grant::allow(host, entries, read_only, save),
        Command::Deny { entries } => commands::grant::deny(host, entries),
        Command::Log { branch, follow, refused, json } => {
            commands::log::run(host, branch.as_deref(), &commands::log::Options { follow, json, refused_only: refused })
        }
        Command::Policy { entry, flags, runtime } => commands::policy::run(host, &flags.into_flags(runtime), entry),
        Command::PortForward { branch, ports: (local, port), bind } => {
            commands::port_forward::run(host, branch.as_deref(), (bind, local).into(), port)
        }
        Command::Create { branch, repo, prompt, with_changes, with_dotenv, flags } => {
            let flags = flags.into_flags(as_incognito);
            commands::create::run(
                host,
                &branch::Request { branch, repository: repo, prompt, with_changes, with_dotenv, flags },
            )
        }
        Command::Prompt { branch, text, wait } => commands::prompt::run(host, &branch.name, text, wait),
        Command::Wait { branches, timeout } => commands::wait::run(host, &branches.names, timeout),
        Command::Attach(branch) => commands::attach::run(host, &branch.name),
        Command::Shell { branch, command } => commands::shell::run(host, &branch.name, &command),
        Command::Watch => commands::watch::run(host),
        Command::List { json } => commands::list::run(host, json),
        Command::Fetch(branch) => commands::fetch::run(host, &branch.name),
        Command::Stop(branches) => commands::stop::run(host, &branches.names),
        Command::Delete { branches, force } => commands::delete::run(host, &branches.names, force),
        Command::Login { mcp: Some(name), .. } => commands::mcp_login::run(host, name.trim()),
        Command::Login { agent, runtime, dry_run, .. } => {
            commands::login::run(host, agent.as_deref(), runtime.runtime, dry_run.dry_run)
        }
        Command::Trust { yes } => commands::trust::run(host, yes),
        Command::Review { paths, yes, no } => commands::review::run(host, &paths, yes, no),
        Command::Doctor(runtime) => commands::doctor::run(host, runtime.runtime),
        Command::Pull { runtime, dry_run } => commands::pull::run(host, runtime.runtime, dry_run.dry_run),
        Command::Clean { all, dry_run } => commands::clean::run(host, all, dry_run),
        Command::Completions { shell } => print(&cli::generated::completion_script(&shell)?).map(|()| 0),

        Command::AsClaude { args } => commands::as_claude::run(host, args),
        Command::Man { directory } => cli::generated::write_man_pages(&directory).map(|()| 0),
        Command::Token { agent, runtime } => session::sign_in::print_token(host, agent, runtime).map(|()| 0),
        Command::GitToken { program, git_host } => {
            commands::git_token::run(&host.state, &program, &git_host).map(|()| 0)
        }
        Command::McpToken { name, refresh: false } => {
            commands::mcp_login::tokens::print_access_token(host, &name).map(|()| 0)
        }
        Command::McpToken { name, refresh: true } => commands::mcp_login::tokens::refresh(host, &name).map(|()| 0),
        Command::Tidy => disk::tidy(host).map(|()| 0),
        Command::Machine { description } => runtime::vm::machine::run(host, &description),
        Command::Hold { name } => branch::hold(host, &name).map(|()| 0),
        Command::InstallTools { runtime } => session::install_tools(host, runtime),
        Command::RefreshLogin { runtime, expiry } => session::refresh_login(host, runtime, expiry).map(|()| 0),
    }
}
