//! `yolo policy`. The package registries are listed in the image, so only a sandbox knows all of the policy.

use crate::{
    agent::login::Account,
    branch,
    config::{Config, Flags, Purpose},
    host::{Host, print, say},
    sandbox::Basis,
    session::{self, Work},
    spec::Input,
    state::Project,
};
use anyhow::{Error, Result};
use std::process::Stdio;
use yolo_policy::{Entry, Layer, Policy};
use yolo_protocol::shell_status;

pub fn run(host: &Host, flags: &Flags, entry: Option<Entry>) -> Result<u8> {
    let (project, entry_text) = (Project::open(host)?, entry.as_ref().map(Entry::to_string));
    let args: Vec<_> = ["policy"].into_iter().chain(entry_text.as_deref()).collect();
    if flags.sandbox.allow.is_empty() && flags.sandbox.allow_push.is_empty() && flags.sandbox.ssh.is_none() {
        let sessions = session::started(host, &project, false).into_iter();
        if let Some(sandbox) = sessions.chain(branch::started_in(host, &project, false)).flatten().next() {
            return Ok(shell_status(sandbox.init(Input::Closed, &args).stdin(Stdio::null()).status()?));
        }
    }
    let config = Config {
        incognito: true,
        ..Config::resolve(host, project, &Flags { incognito: false, ..flags.clone() }, Purpose::Session)?
    };
    if Basis::prepare(&config, Account::None).is_ok_and(|(basis, _)| basis.has_image()) {
        let command = ["/usr/local/bin/yolo-init"].into_iter().chain(args).map(str::to_owned).collect();
        return session::run(&config, &Work::Question(command));
    }
    from_the_files_alone(&config, entry.as_ref())
}

fn from_the_files_alone(config: &Config, entry: Option<&Entry>) -> Result<u8> {
    let built_in = [Layer::defaults()].into_iter();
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
