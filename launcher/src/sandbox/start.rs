//! The one way in which every sandbox starts.

use super::{Basis, credentials::Supply, install, ports, tokens};
use crate::{
    agent::login::Account,
    config::Config,
    host::{Host, agent_ids, files, real_path, say},
    link::Running,
    runtime::{self, Client, INTERRUPTION, startup_files},
    spec::{self, Limits, Message, Mount, PRIVATE, Part, Spec},
    state::{branches::BranchRecord, say_once, tools::Declared, watchers},
    tools,
};
use anyhow::{Context, Result, ensure};
use nix::unistd::getuid;
use secrecy::ExposeSecret;
use std::{
    mem,
    os::unix::fs::{MetadataExt, lchown},
    path::PathBuf,
    sync::atomic::Ordering::Relaxed,
    thread,
};
use walkdir::{DirEntry, WalkDir};
use yolo_protocol::{BootSettings, Credentials, LinkSettings, Request, link, login::Login};

/// What a session or a branch sandbox decides for itself.
pub struct Plan {
    pub sandbox: Running,
    /// Where the runtime may keep files for it on the host.
    pub host_directory: PathBuf,
    /// Where the agent has its home, and the project's top.
    pub home: PathBuf,
    pub workspace: PathBuf,
    pub parts: Vec<Part>,
    pub tools: Declared,
    pub account: Account,
    pub link: LinkSettings,
    /// Without one it gets no ports and no credentials of the user's, and nothing is installed for it.
    pub has_project: bool,
}

/// The steps of a start that differ between a session and a branch sandbox.
pub trait Life {
    /// Runs the credentials' commands. The part has what the sandbox must know of how that went.
    fn first_values(&mut self, supply: &Supply) -> Result<(Credentials, Part)>;
    /// From here on, other commands find the sandbox.
    fn go_on_record(&mut self) -> Result<()>;
    fn prepare_disk(&mut self, spec: &Spec) -> Result<()>;
    fn hold_link(&mut self) -> Result<()>;
}

pub struct Started {
    pub client: Option<Client>,
    /// The access token that it has.
    pub login: Option<Login>,
}

/// Returns once the guards are up and have their credentials. Nothing runs as the agent yet.
pub fn start(config: &Config, basis: &Basis, mut plan: Plan, life: &mut impl Life) -> Result<Started> {
    let (host, sandbox, abilities) = (&config.host, plan.sandbox.clone(), basis.runtime.abilities());

    // Get what may take a while.
    basis.ensure_image(host)?;
    if abilities.has_other_architecture && !mem::take(&mut plan.tools.tools).is_empty() {
        say(
            "the project's tools are left out, since the engine's processor is of another kind than yours. Inside: yolo-tool add",
        );
    }
    let supply = plan.has_project.then(|| Supply::new(config, &config.project.workspace));
    let mut credentials = Credentials::new();
    if plan.has_project || plan.account == Account::SigningInDescribed {
        files::create_open(&tools::store_mount(config).source, "".as_ref())?;
        install::missing_tools(config, basis.runtime.name(), &plan.tools)?;
    }
    if let Some(supply) = &supply {
        let (values, part) = life.first_values(supply)?;
        credentials = values;
        plan.parts.push(part);
    }
    let login =
        plan.account.source().map(|source| tokens::first(host, source, basis.runtime.name())).transpose()?.flatten();
    // The runtime starts while `gh` and its like are asked.
    let mut asking = supply.map(|supply| thread::spawn(move || supply.optional_values()));
    let mut all_credentials = move || {
        credentials.extend(asking.take().and_then(|asking| asking.join().ok()).unwrap_or_default());
        mem::take(&mut credentials)
    };
    if abilities.starts_unattended && plan.link.wait_for_launcher.is_none() {
        // No one would hand them over after a restart.
        let secrets =
            all_credentials().into_iter().map(|(name, value)| (name.as_str().into(), value.expose_secret().into()));
        plan.parts.push(Part { secrets: secrets.collect(), ..Part::default() });
    }

    // Only once it is on record are the saved denies read. So it either starts with a deny, or is told of it.
    life.go_on_record()?;
    let (ports_lock, has_ports) = (sandbox.ports().lock()?, plan.has_project);
    let spec = join(config, basis, plan)?;
    has_ports.then(|| ports::record(config, &spec, &sandbox, ports_lock)).transpose()?;

    // Prepare its files.
    let link_directory = runtime::link_directory(&sandbox.directory);
    files::remove_tree(&link_directory)?;
    if abilities.shares_host_kernel {
        // `yolo-init` may have any uid on the host. The directory above is private.
        files::create_private(&link_directory).and_then(|()| files::set_mode(&link_directory, 0o777))?;
    }
    life.prepare_disk(&spec)?;
    startup_files::write(host, &spec)?;
    give_directories_to_agent(host, &spec)?;
    announce(config, &spec)?;
    basis.note_uses(host, &spec);

    // Boot it, and give the proxy what it is to hold.
    let client = basis.runtime.start(&spec)?;
    ensure!(INTERRUPTION.load(Relaxed) == 0, "interrupted");
    life.hold_link()?;
    login.iter().try_for_each(|login| sandbox.request(&Request::Login(login.clone())))?;
    let credentials = Some(all_credentials()).filter(|values| !values.is_empty());
    credentials.map_or(Ok(()), |values| sandbox.request(&Request::Credentials(values)))?;
    Ok(Started { client, login })
}

/// For a dry run: what `start` would have the runtime run or make.
pub fn describe(config: &Config, basis: &Basis, plan: Plan, record: Option<&BranchRecord>) -> Result<String> {
    basis.runtime.describe(&join(config, basis, plan)?, record)
}

fn join(config: &Config, basis: &Basis, plan: Plan) -> Result<Spec> {
    let (mut parts, abilities) = (plan.parts, basis.runtime.abilities());
    parts.push(tools::part(config, &plan.tools, &plan.home, &plan.workspace));
    // The host may add to the store while the sandbox runs.
    parts.push(Part::of_mounts((plan.has_project && abilities.shares_host_kernel).then(|| tools::store_mount(config))));
    parts.push(tools::containers::part(config, abilities, parts.iter().any(|part| part.disk.is_some())));
    let source = runtime::link_directory(&plan.sandbox.directory);
    let socket = Mount { source, target: link::DIRECTORY.into(), writable: true };
    parts.push(Part::of_mounts(abilities.shares_host_kernel.then_some(socket)));
    let limits = Limits {
        pids: config.pids_limit,
        mebibytes: config.settings.memory.map(|memory| memory.mebibytes),
        cpus: config.settings.cpus.map(|cpus| cpus.0),
    };
    let spec = Spec {
        name: plan.sandbox.name,
        image: basis.image().to_owned(),
        host_directory: plan.host_directory,
        ends_with_launcher: plan.link.wait_for_launcher.is_some(),
        limits,
        agent_ids: basis.runtime.agent_ids(parts.iter().find_map(|part| part.disk.as_deref()).unwrap_or_default()),
        ..Spec::default()
    };
    let boot = BootSettings {
        home: Some(plan.home),
        link: plan.link,
        login: plan.account.mode(),
        agent_policy: (!config.agent.is_default()).then(|| config.agent.policy.clone()),
        is_watched: watchers::are_there(&config.host),
        layers: config.layers_with_saved_denies()?,
        missing_nftables_hint: abilities.own_kernel_hint.map(str::to_owned),
        ..BootSettings::default()
    };
    spec::join(spec, boot, parts, abilities)
}

/// Tells the user what the parts had to say.
fn announce(config: &Config, spec: &Spec) -> Result<()> {
    for message in &spec.messages {
        match message {
            Message::Warning(text) => say(text),
            Message::Note(text) => say_once(&config.host, text)?,
        }
    }
    if !config.has_firewall {
        say("warning: YOLO_NO_FIREWALL is set: the agent can reach any address, and holds your API key");
    }
    Ok(())
}

/// Root's agent has another uid, so it is given the directories that it may write to. All of those are yolo's own.
fn give_directories_to_agent(host: &Host, spec: &Spec) -> Result<()> {
    if !getuid().is_root() {
        return Ok(());
    }
    let ((uid, gid), state) = (agent_ids(), real_path(&host.state));
    let own = spec.mounts.iter().filter(|mount| mount.writable && !mount.target.starts_with(PRIVATE));
    for source in own.map(|mount| real_path(&mount.source)).filter(|source| source.starts_with(&state)) {
        // Further down, yolo writes only in directories that it has made itself, and the innermost changes owner first.
        let is_roots = |entry: &DirEntry| entry.metadata().is_ok_and(|found| found.uid() == 0);
        let all = WalkDir::new(&source).into_iter().filter_entry(|entry| entry.depth() <= 2 || is_roots(entry));
        for entry in Vec::from_iter(all.flatten().filter(is_roots)).iter().rev() {
            lchown(entry.path(), Some(uid), Some(gid))
                .with_context(|| format!("can't give {:?} to the agent", entry.path()))?;
        }
    }
    Ok(())
}
