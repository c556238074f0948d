//! The record of the ports that lead into a sandbox (`--publish`), and out of it to the host's loopback (`host:PORT`). The
//! link's holder carries them.

use crate::{
    config::Config,
    host::say,
    link::{Running, streams},
    spec::Spec,
    state::{ports::PortsRecord, store::Lock},
};
use anyhow::{Context, Result};
use std::collections::BTreeSet;
use yolo_policy::{Change, Domain, Layer, List, Policy, Target};

/// Fails if a local port that a flag asks for is taken. A saved one is only left out, since it is often taken by
/// another sandbox of the same project.
pub fn check_local_ports(config: &Config) -> Result<()> {
    let mut asked_for = config.settings.publish.iter().filter(|published| !published.is_saved);
    asked_for.try_for_each(|published| streams::listen_on_localhost(published.ports).map(drop)).context("--publish")
}

/// The lock must be from before `spec` was made, so that no `yolo deny` comes in between.
pub fn record(config: &Config, spec: &Spec, sandbox: &Running, _lock: Lock) -> Result<()> {
    let published = config.settings.publish.iter().map(|published| published.ports).collect();
    // Without the table, nothing leads a connection to the link.
    let granted = if config.has_firewall { granted_ports(&spec.layers) } else { BTreeSet::new() };
    sandbox.ports().save(&PortsRecord { published, granted })
}

fn granted_ports(layers: &[Layer]) -> BTreeSet<u16> {
    let names_host = |layer: &&Layer| layer.entries().any(|(_, entry)| entry.target == Target::Host);
    let policy = Policy::new(layers.iter().filter(names_host).cloned().collect());
    let open = policy.ports_of_name(&Domain::from_ascii("host").expect("it is a name"));
    open.unwrap_or_default().iter().map(|(port, _)| port.number).collect()
}

/// Follows `yolo allow` and `yolo deny`.
pub fn change(sandbox: &Running, Change { list, entry }: &Change) -> Result<()> {
    let (Target::Host, Some(port)) = (&entry.target, entry.port) else { return Ok(()) };
    let files = sandbox.ports();
    let lock = files.lock()?;
    let mut record = files.load()?;
    match list {
        List::Deny => record.granted.remove(&port),
        _ => record.granted.insert(port),
    };
    files.save(&record).map(|()| drop(lock))?;
    // The sandbox has the grant by now, so this is no reason to report it as refused.
    if let Some(Err(error)) = (*list != List::Deny).then(|| sandbox.ensure_holder()) {
        say(&format!("{} can't reach your loopback: {error:#}", sandbox.name));
    }
    sandbox.have_ports_read();
    Ok(())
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
