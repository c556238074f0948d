//! What the other commands do to a sandbox's ports: record them, and start, tell or end its carrier.

use super::carrier;
use crate::{
    config::Config,
    host::{Host, program, say},
    runtime::Running,
    spec::Spec,
    state::{
        ports::{PortFiles, PortsRecord},
        store::Lock,
    },
};
use anyhow::{Context, Result, bail};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use std::{
    collections::BTreeSet,
    env, fs,
    io::{self, BufRead, BufReader},
    path::Path,
};
use yolo_policy::{Change, Domain, Layer, List, Policy, Target};

/// Fails if a local port that a flag asks for is taken. A saved one is only left out, since it is often taken by
/// another sandbox of the same project.
pub fn check_local_ports(config: &Config) -> Result<()> {
    let mut asked_for = config.settings.publish.iter().filter(|published| !published.is_saved);
    asked_for.try_for_each(|published| carrier::listen(published.ports).map(drop)).context("--publish")
}

/// Call it before the sandbox is started, so that no `yolo allow` or `yolo deny` comes first.
pub fn record(config: &Config, spec: &Spec) -> Result<()> {
    let published = config.settings.publish.iter().map(|published| published.ports).collect();
    // Without the table, nothing leads a connection to the relay.
    let granted = if config.has_firewall { granted_ports(&spec.layers) } else { BTreeSet::new() };
    PortFiles::of(&config.host, &spec.name).save(&PortsRecord { published, granted })
}

fn granted_ports(layers: &[Layer]) -> BTreeSet<u16> {
    let names_host = |layer: &&Layer| layer.entries().any(|(_, entry)| entry.target == Target::Host);
    let policy = Policy::new(layers.iter().filter(names_host).cloned().collect());
    let open = policy.ports_of_name(&Domain::from_ascii("host").expect("it is a name"));
    open.unwrap_or_default().iter().map(|(port, _)| port.number).collect()
}

/// Returns once the sandbox's ports work. It does nothing if the sandbox has none, or has its carrier. A failure is
/// only a warning, so that the user can still get at the sandbox's work.
pub fn start(host: &Host, sandbox: &Running, is_starting: bool) {
    if let Err(error) = try_start(host, sandbox, is_starting) {
        say(&format!("{error:#}"));
    }
}

fn try_start(host: &Host, sandbox: &Running, is_starting: bool) -> Result<()> {
    let files = PortFiles::of(host, &sandbox.name);
    if files.load()? == PortsRecord::default() || Lock::is_held(&files.pid_file()) {
        return Ok(());
    }
    if is_starting {
        sandbox.wait_until_ready(|| true)?;
    }
    let lock = files.lock()?;
    if Lock::is_held(&files.pid_file()) { Ok(()) } else { start_carrier(sandbox, &lock) }
}

/// Follows `yolo allow` and `yolo deny`.
pub fn change(host: &Host, sandbox: &Running, Change { list, entry }: &Change) -> Result<()> {
    let (Target::Host, Some(port)) = (&entry.target, entry.port) else { return Ok(()) };
    let files = PortFiles::of(host, &sandbox.name);
    let lock = files.lock()?;
    let mut record = files.load()?;
    match list {
        List::Deny => record.granted.remove(&port),
        _ => record.granted.insert(port),
    };
    files.save(&record)?;
    if signal_carrier(&files, Signal::SIGHUP, &lock)? || *list == List::Deny {
        return Ok(());
    }
    // The sandbox has the grant by now, so this is no reason to report it as refused.
    if let Err(error) = start_carrier(sandbox, &lock) {
        say(&format!("{} can't reach your loopback: {error:#}", sandbox.name));
    }
    Ok(())
}

/// The carrier ends with its sandbox anyway. This returns only once it has, so that its local ports are free.
pub fn stop(sandbox_directory: &Path) -> Result<()> {
    let files = PortFiles { directory: sandbox_directory.to_owned() };
    if Lock::is_held(&files.pid_file()) && signal_carrier(&files, Signal::SIGKILL, &files.lock()?)? {
        Lock::wait(&files.pid_file())?;
    }
    Ok(())
}

fn start_carrier(sandbox: &Running, _lock: &Lock) -> Result<()> {
    let (output, its_output) = io::pipe()?;
    program::detached_yolo(&env::current_exe()?, &[carrier::COMMAND, sandbox.runtime.name(), &sandbox.name])
        .stdout(its_output.try_clone()?)
        .stderr(its_output)
        .spawn()
        .context("can't start the carrier of the ports")?;
    let mut said = Vec::new();
    for line in BufReader::new(output).lines() {
        let line = line?;
        if line == carrier::READY {
            said.iter().for_each(|warning: &String| say(warning));
            return Ok(());
        }
        said.push(line.trim_start_matches("yolo: ").to_owned());
    }
    bail!("{}", said.pop().unwrap_or_else(|| "the carrier of the ports was killed".to_owned()))
}

/// Returns whether there is a carrier.
fn signal_carrier(files: &PortFiles, signal: Signal, _lock: &Lock) -> Result<bool> {
    // The pid is still the carrier's as long as its file is locked.
    if !Lock::is_held(&files.pid_file()) {
        return Ok(false);
    }
    Ok(kill(Pid::from_raw(fs::read_to_string(files.pid_file())?.parse()?), signal).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_host_entries_that_are_not_denied_are_granted() {
        let layers = [
            "network.allow = ['host:5432', 'host:6379', '*:3000', '127.0.0.1:22', 'db.example:5433']",
            "network.read_only = ['host.docker.internal:8080']",
            "network.deny = ['host:6379']",
        ];
        assert_eq!(granted_ports(&layers.map(|text| Layer::from_toml("a file", text).unwrap())), [5432, 8080].into());
    }
}
