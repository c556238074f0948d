//! The order in which a sandbox starts. Nothing here waits for the network.

use crate::{
    activity,
    agent::Agent,
    containers,
    control::Control,
    environment, exit,
    guards::{self, Guards},
    link, login,
    memory::{self, MemoryWatch},
    paths::{LOG_DIRECTORY, RUN_DIRECTORY},
    pids::PidsLimit,
    privileges, seccomp, spawner, status, steps,
    supervisor::{Event, Supervisor},
    user::User,
};
use anyhow::{Context, Result, bail, ensure};
use caps::Capability;
use nix::{
    sys::{
        signal::{
            Signal::{SIGHUP, SIGINT, SIGQUIT, SIGTERM},
            kill,
        },
        stat::{Mode, umask},
    },
    unistd::{Gid, Pid, Uid, getpid},
};
use std::{
    env,
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::symlink,
    path::Path,
    rc::Rc,
};
use yolo_policy::{Layer, Policy, Refusal};
use yolo_protocol::{
    BootSettings, Outcome,
    link::{HAS_BOOTED, HAS_ENDED},
    log::Log,
    login::LoginMode,
    policy_file, variables,
};

const POLICY_DIRECTORY: &str = "/etc/yolo/policy.d";
/// Where the package managers of containers download from.
const DISTRIBUTIONS: &str = "/etc/yolo/distributions.toml";

/// With `has_link`, the sandbox lasts until the host or a signal ends it, and a `command` only runs beside the host's.
/// Without, it lasts as long as the command.
pub fn run(command: &[OsString], has_link: bool) -> Result<u8> {
    // From here on, signals are queued until the agent runs. PID 1 would otherwise lose them.
    let supervisor = Supervisor::new()?;
    umask(Mode::from_bits_truncate(0o022));

    // Read and check everything before changing anything.
    let settings = read_settings()?;
    let firewall = !variables::no_firewall()?;
    let has_own_kernel = settings.missing_nftables_hint.is_some();
    check_namespaces(firewall && !has_own_kernel)?;
    privileges::check_boot_capabilities(firewall)?;
    if settings.has_containers && !has_own_kernel {
        seccomp::stand_in_for_the_runtimes()?;
    }
    let spawned = firewall.then(guards::spawn).transpose()?;
    let mut policy = Policy::new(layers(&settings)?);
    for change in variables::changes()? {
        // Only a grant can fail, and then what it names stays closed.
        policy = change.apply(&policy).unwrap_or(policy);
    }
    let pids_limit = variables::pids_limit()?;
    let _run_directory_lock = lock_run_directory()?;
    let log_directory = settings.log.as_deref().unwrap_or(Path::new(LOG_DIRECTORY));
    let log = fs::create_dir_all(log_directory)
        .and_then(|()| Log::open(log_directory, "init").map(Rc::new))
        .context("can't open the log")?;
    // This fails harmlessly if the log, or a mount of it, is at that path already.
    let _ = symlink(log_directory, LOG_DIRECTORY);
    status::make_directory(log_directory, settings.is_watched, has_link)?;

    let starting = spawned.map(|spawned| spawned.start(&policy, log_directory, &settings, has_link)).transpose()?;
    let link = has_link.then(|| link::start(&settings.link)).transpose()?;
    let user = User::prepare(settings.home.as_deref())?;
    activity::make_directory(&user)?;
    for step in &settings.root_steps {
        steps::run_as_root(step, &user);
    }
    let pids = PidsLimit::prepare(pids_limit, &user)?;
    let memory = MemoryWatch::start(has_own_kernel);
    if let Err(explanation) = memory::prevent_group_kill() {
        log.record("init", "the memory limit".to_owned(), None, Outcome::Failed(explanation));
    }
    let (guards, behind_guards) = match starting {
        Some(starting) => {
            let (guards, variables) = starting.finish()?;
            (Some(guards), variables)
        }
        None => (None, Vec::new()),
    };
    if !firewall && !has_link {
        eprintln!("yolo: warning: YOLO_NO_FIREWALL is set: the agent can reach any address, and holds your API key");
    }
    let mut control = Control::open(policy, guards, log.clone(), has_link)?;
    if settings.login == LoginMode::TakesTokens {
        login::make_directory()?;
    }

    // Only now may `enter` start anything.
    let variables = [behind_guards, environment::for_tools(&settings, &user.home)].concat();
    let agent = Agent { user, pids, variables, has_own_kernel, has_containers: settings.has_containers };
    agent.publish()?;
    let no_containers = containers::prepare(&agent);
    let spawner = has_link.then(|| spawner::start(&agent)).transpose()?;
    let pid = (!command.is_empty()).then(|| agent.spawn(command)).transpose()?;
    let outcome = drop_to_supervisor().and_then(|()| match (link.zip(spawner), pid) {
        (Some((link, spawner)), _) => serve_host(&supervisor, [link, spawner], &mut control),
        (None, Some(pid)) => serve_agent(&supervisor, pid, &mut control),
        (None, None) => Ok(0),
    });

    control.guards.take().into_iter().for_each(Guards::end);
    record_limits(&log, &agent, pids_limit, memory);
    if let Some(refusal) = no_containers.filter(|_| containers::were_wanted()) {
        log.record("init", "docker".to_owned(), None, Outcome::Refused(refusal));
    }
    if let Some((client, link)) = control.ending.take().zip(link) {
        // The host reads the rest of the log, and then closes the link.
        let _ = serde_json::to_writer(client, &Ok::<(), ()>(()));
        supervisor.watch(link)?;
    }
    Supervisor::kill_all();
    let status = exit::status(outcome);
    if has_link {
        let _ = writeln!(io::stdout(), "{HAS_ENDED}");
    }
    Supervisor::reap_all();
    agent.pids.release();
    Ok(status)
}

fn serve_agent(supervisor: &Supervisor, agent: Pid, control: &mut Control) -> Result<u8> {
    loop {
        match supervisor.next_event(&[agent], control)? {
            // The agent is not reaped yet, so its pid is still its own.
            Event::Signal(signal) => kill(agent, signal)?,
            Event::Ended(_, status) => return Ok(status),
            Event::AskedToEnd => return Ok(0),
        }
    }
}

fn serve_host(supervisor: &Supervisor, [link, spawner]: [Pid; 2], control: &mut Control) -> Result<u8> {
    // A sandbox that restarts by itself has no one to read this.
    let _ = writeln!(io::stdout(), "{HAS_BOOTED}");
    loop {
        match supervisor.next_event(&[link, spawner], control)? {
            Event::Signal(signal @ (SIGHUP | SIGINT | SIGQUIT | SIGTERM)) => return Ok(128 + signal as u8),
            Event::Signal(_) => {}
            Event::Ended(pid, 0) if pid == link => bail!("the launcher is gone, so the agent was ended"),
            Event::Ended(pid, status) => bail!(
                "the {} died (status {status}), so the agent was ended. To carry on: yolo --continue",
                if pid == link { "link" } else { "spawner" }
            ),
            Event::AskedToEnd => return Ok(0),
        }
    }
}

fn record_limits(log: &Log, agent: &Agent, pids_limit: u32, memory: Option<MemoryWatch>) {
    if agent.pids.was_hit() {
        let permit = format!("YOLO_PIDS_LIMIT={} yolo", pids_limit * 4);
        let refusal = Refusal::with(format!("the limit of {pids_limit} processes and threads was hit"), permit);
        log.record("init", "a new process".to_owned(), None, Outcome::Refused(refusal));
    }
    if let Some(refusal) = memory.and_then(|memory| memory.refusal()) {
        log.record("init", "more memory".to_owned(), None, Outcome::Refused(refusal));
    }
}

pub fn enter(command: &[OsString]) -> Result<u8> {
    let supervisor = Supervisor::new()?;
    let agent = Agent::published()?;
    if agent.has_containers && !agent.has_own_kernel {
        seccomp::stand_in_for_the_runtimes()?;
    }
    let pid = agent.spawn(command)?;
    drop_to_supervisor()?;
    supervisor.watch(pid)
}

/// From here on, the process only needs to signal the processes of other users.
fn drop_to_supervisor() -> Result<()> {
    privileges::drop_to(Uid::from_raw(0), Gid::from_raw(0), &[Capability::CAP_KILL])
}

fn read_settings() -> Result<BootSettings> {
    let Some(path) = env::var_os(BootSettings::VARIABLE) else { return Ok(BootSettings::default()) };
    serde_json::from_slice(&fs::read(path).context("can't read the launcher's boot settings")?)
        .context("yolo and yolo-init are not of the same version; install both again")
}

fn layers(settings: &BootSettings) -> Result<Vec<Layer>> {
    let mut files = match fs::read_dir(POLICY_DIRECTORY) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        entries => entries.context(POLICY_DIRECTORY)?.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?,
    };
    files.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    files.sort();
    let mut layers = vec![settings.agent_policy.clone().map_or_else(Layer::defaults, Layer::defaults_with)];
    if settings.has_containers {
        layers.push(Layer::for_containers());
        files.insert(0, DISTRIBUTIONS.into());
    }
    for file in files {
        layers.push(policy_file::read(&file)?);
    }
    layers.extend(variables::model_gateway()?);
    layers.extend(settings.layers.iter().cloned());
    layers.extend(variables::layers()?);
    Ok(layers)
}

fn check_namespaces(needs_own_network: bool) -> Result<()> {
    ensure!(getpid().as_raw() == 1, "yolo-init must be PID 1: make it the entrypoint, without --init or --pid=host");
    ensure!(Uid::effective().is_root(), "yolo-init must start as root: drop --user, and set YOLO_USER instead");
    // Only the machine's own network namespace has this setting.
    let shares_network = Path::new("/proc/sys/net/core/netdev_max_backlog").exists();
    ensure!(
        !(needs_own_network && shares_network),
        "this is the machine's own network, which the firewall would cut off: drop --network=host"
    );
    Ok(())
}

fn lock_run_directory() -> Result<File> {
    fs::create_dir_all(RUN_DIRECTORY)
        .with_context(|| format!("can't create {RUN_DIRECTORY}; on a read-only root, add --tmpfs /run"))?;
    let directory = File::open(RUN_DIRECTORY)?;
    directory.try_lock().with_context(|| format!("another sandbox uses {RUN_DIRECTORY}; give each its own /run"))?;
    // A restarted container still has the agent's file from its last boot.
    Agent::withdraw()?;
    Ok(directory)
}
