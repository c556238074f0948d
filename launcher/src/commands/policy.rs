//! `yolo policy`. The package registries are listed in the image, so only a sandbox knows all of the policy.

use crate::{
    agent::login::Account,
    branch,
    config::{Config, Flags, Purpose},
    host::{Host, print, say},
    link::process::{Foreground, Reads},
    runtime,
    sandbox::Basis,
    session::{self, Work},
    spec::INIT,
    state::Project,
};
use anyhow::{Context, Error, Result};
use yolo_policy::{Entry, Layer, Policy, SandboxTable};

pub fn run(host: &Host, flags: &Flags, entry: Option<Entry>) -> Result<u8> {
    let (project, entry_text) = (Project::open(host)?, entry.as_ref().map(Entry::to_string));
    let args: Vec<_> = [INIT, "policy"].into_iter().chain(entry_text.as_deref()).collect();
    let SandboxTable { allow, allow_push, ssh, containers, agent, .. } = &flags.sandbox;
    if allow.is_empty() && allow_push.is_empty() && ssh.or(*containers).is_none() && agent.is_none() {
        let sessions = session::started(host, &project, false).into_iter();
        if let Some(sandbox) = sessions.chain(branch::started_in(host, &project, false)).flatten().next() {
            return Foreground::default().run(&sandbox, &args, Reads::Nothing)?.context("the sandbox does not answer");
        }
    }
    let config = Config {
        incognito: true,
        ..Config::resolve(host, project, &Flags { incognito: false, ..flags.clone() }, Purpose::Session)?
    };
    if runtime::choose(host, config.settings.runtime.as_deref())
        .and_then(|it| Basis::prepare(&config, Account::None, it))
        .is_ok_and(|(basis, _)| basis.has_image())
    {
        let command = args.into_iter().map(str::to_owned).collect();
        return session::run(&config, &Work::Question(command));
    }
    from_the_files_alone(&config, entry.as_ref())
}

fn from_the_files_alone(config: &Config, entry: Option<&Entry>) -> Result<u8> {
    let built_in = [config.agent.defaults()]
        .into_iter()
        .chain((config.settings.containers == Some(true)).then(Layer::for_containers))
        .chain(config.git_hosts().into_iter().map(|host| host.layer()));
    let policy =
        Policy::new(built_in.chain(config.layers_with_saved_denies()?).chain([config.remotes_layer(true)]).collect());
    let (text, is_allowed) = match entry {
        Some(entry) => policy.explain_entry(entry).map_err(Error::msg)?,
        None => (policy.explain(), true),
    };
    print(&text)?;
    config.claude.warnings.iter().for_each(|warning| say(warning));
    say("this leaves out the package registries, which are known once the image is built");
    Ok(if is_allowed { 0 } else { 1 })
}
