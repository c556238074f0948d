//! Gets the tools that the store lacks: before a start, and when the agent first uses a well-known one.

use crate::{
    config::Config,
    link::Running,
    state::{
        tools::{Declared, Outcome, Request, ToolStore},
        uses,
    },
    tools,
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    env, io,
    process::{Command, Stdio},
};
use yolo_policy::{Change, Destination, Entry, Layer, List, Policy, RefusalKind, Site, Target};

/// The hidden command that runs `session::install_tools`.
pub const COMMAND: &str = "__install-tools";

/// The image must be built. What can't be installed is left out, and `tools::part` says so.
pub fn missing_tools(config: &Config, runtime: &str, declared: &Declared) -> Result<()> {
    run_installer(config, runtime, declared.tools.iter().map(|tool| &tool.request), || io::stderr().into())
}

fn run_installer<'a>(
    config: &Config,
    runtime: &str,
    requests: impl Iterator<Item = &'a Request>,
    output: fn() -> Stdio,
) -> Result<()> {
    let store = ToolStore::of(&config.host);
    let requests = Vec::from_iter(requests.map(|request| (tools::key(config, request), request)));
    if !requests.iter().any(|(key, _)| store.is_open(key)) {
        return Ok(());
    }
    // A session takes over its process's signals, so the installer's gets a process of its own.
    let mut installer = Command::new(env::current_exe()?);
    installer.args([COMMAND, runtime]).stdin(Stdio::piped()).stdout(output()).stderr(output());
    let mut installer = installer.spawn().context("can't start the tools' installer")?;
    serde_json::to_writer(installer.stdin.take().context("the pipe was asked for")?, &requests)?;
    Ok(installer.wait().map(drop)?)
}

/// The agent could have the same at the next start, by declaring the tool. The registries are those that the tool names in the
/// installer's sandbox, so the agent has no say in them. They are saved for the project, since the tool stays in its home.
pub fn on_demand(config: &Config, sandbox: &Running, package: &str) -> Result<()> {
    ensure!(yolo_tools::COMMANDS.iter().any(|(known, _)| *known == package), "that is no well-known package");
    ensure!(!sandbox.runtime.abilities().has_other_architecture, "this engine gets no tools from the user's machine");
    let request = tools::request(package, "*".to_owned());
    run_installer(config, sandbox.runtime.name(), [&request].into_iter(), Stdio::null)?;
    let Some(Outcome::Installed(tool)) = ToolStore::of(&config.host).outcome(&tools::key(config, &request)) else {
        bail!("the user's machine could not install {package}");
    };
    tool.directory.file_name().inspect(|name| uses::note(&config.host, &name.to_string_lossy()));

    let saved = config.project.saved_grants();
    let lock = saved.lock()?;
    let users = Policy::new([vec![Layer::defaults(), saved.allowed()?], config.layers_with_saved_denies()?].concat());
    let layer = tools::layer_of_registries(config, package, tool.registries);
    for (list, entry) in layer.entries().filter(|(_, entry)| config.has_firewall && !is_decided(&users, entry)) {
        let change = Change { list, entry: entry.clone() };
        if !config.incognito {
            saved.change(&change, &lock)?;
        }
        sandbox.request(&yolo_protocol::Request::Change(change.clone()))?;
        sandbox.runtime.keep(&sandbox.name, &change)?;
    }
    Ok(())
}

/// Whether the user has denied `entry`, or allowed it in another way.
fn is_decided(policy: &Policy, entry: &Entry) -> bool {
    let Target::Name(name) = &entry.target else { return false };
    match policy.verdict(&Destination::Name(name.clone()), entry.port.unwrap_or(443), &Site::default()) {
        Ok(rule) => rule.list != List::Registries && rule.entry.target != Target::AnyName,
        Err(refusal) => !refusal.is(RefusalKind::Unlisted),
    }
}
