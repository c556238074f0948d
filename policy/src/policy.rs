//! Joins the layers into one policy, and makes its decisions. A deny wins over any allow. Among the rest, the closest
//! match wins.

use crate::{
    Credential, Destination, Domain, Layer, List, Refusal, RefusalKind, Site, Target, Variable,
    address::Scope,
    closed,
    index::{Index, Rule},
};
use ipnet::IpNet;
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

#[derive(Debug, Default)]
pub struct Policy {
    pub layers: Vec<Layer>,
    pub credentials: BTreeMap<Variable, Credential>,
    /// The tables that have a `registry_user`. Their hosts are not among those of `credentials`.
    pub registry_logins: Vec<(Variable, Credential)>,
    allowed: Index,
    denied: Index,
    storage: Index,
}

/// An open TCP port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Port {
    pub number: u16,
    /// Whether connections to it go through the proxy.
    pub proxied: bool,
}

impl Policy {
    pub fn new(layers: Vec<Layer>) -> Self {
        let mut policy = Self::default();
        for (layer, source) in layers.iter().enumerate() {
            for (list, entry) in source.entries() {
                let index = match list {
                    List::Deny => &mut policy.denied,
                    List::Storage => &mut policy.storage,
                    _ => &mut policy.allowed,
                };
                index.add(Rule { entry: entry.clone(), list, layer });
            }
            for (variable, credential) in &source.content.credentials {
                let joined = policy.credentials.entry(variable.clone()).or_default();
                if credential.registry_user.is_some() {
                    policy.registry_logins.push((variable.clone(), credential.clone()));
                } else if credential.model.is_some() {
                    *joined = credential.clone();
                } else if joined.model.is_none() {
                    joined.hosts.extend(credential.hosts.iter().cloned());
                    joined.writes |= credential.writes;
                    joined.git_api = joined.git_api.or(credential.git_api);
                    joined.added_at = joined.added_at.take().or(credential.added_at.clone());
                    joined.header = credential.header.clone().or(joined.header.take());
                }
            }
        }
        Self { layers, ..policy }
    }

    /// The rule that opens `port` of `destination`, or why none does.
    pub fn verdict(&self, destination: &Destination, port: u16, site: &Site) -> Result<&Rule, Refusal> {
        if let Some(rule) = self.denied.matching(destination, site).find(|rule| rule.entry.denies_port(port)) {
            return Err(self.denied_by(rule));
        }
        let rules = self.allowed.matching(destination, site).filter(|rule| rule.entry.granted_ports().contains(&port));
        let closest = rules.max_by_key(|rule| (rule.entry.target.precision(), rule.layer, rule.list));
        let unlisted = || Refusal::offer("not on the allowlist", destination.entry(port, site));
        closest.ok_or_else(|| closed::refusal(destination, port).unwrap_or_else(unlisted))
    }

    /// The ports that are open for `name`, or why a DNS question for it is not answered.
    pub fn ports_of_name(&self, name: &Domain) -> Result<Vec<(Port, &Rule)>, Refusal> {
        let destination = Destination::Name(name.clone());
        let site = Site::default();
        let listed = self.allowed.matching(&destination, &site).flat_map(|rule| rule.entry.granted_ports());
        let mut refusal = None;
        let mut open = Vec::new();
        for &number in listed.collect::<BTreeSet<_>>() {
            match self.verdict(&destination, number, &site) {
                Ok(rule) => {
                    let proxied = rule.is_proxied(number) || self.credentials_for(name, number).next().is_some();
                    open.push((Port { number, proxied }, rule));
                }
                Err(denied) => refusal = Some(denied),
            }
        }
        if open.is_empty() {
            Err(refusal.unwrap_or_else(|| self.verdict(&destination, 443, &site).expect_err("no port is listed")))
        } else {
            Ok(open)
        }
    }

    /// The ports of `name` that are closed to the agent, and from which the proxy may fetch a download for it.
    pub fn storage_ports(&self, name: &Domain) -> Vec<(Port, &Rule)> {
        let destination = Destination::Name(name.clone());
        let site = Site::default();
        let is_denied = |port| self.denied.matching(&destination, &site).any(|rule| rule.entry.denies_port(port));
        let rules = self.storage.matching(&destination, &site);
        rules
            .map(|rule| (Port { number: rule.entry.port.unwrap_or(443), proxied: true }, rule))
            .filter(|(port, _)| !is_denied(port.number) && self.verdict(&destination, port.number, &site).is_err())
            .collect()
    }

    /// Whether `port` is one of the `storage_ports` of `destination`.
    pub fn is_storage(&self, destination: &Destination, port: u16) -> bool {
        let Destination::Name(name) = destination else { return false };
        self.storage_ports(name).iter().any(|(open, _)| open.number == port)
    }

    /// The ports of `address` that open once `name` has resolved to it.
    pub fn ports(&self, name: &Domain, address: IpAddr, site: &Site) -> Vec<Port> {
        let scope = site.scope(address);
        let destination = Destination::Address(address);
        let may_lead_there = |port: u16, rule: &Rule| {
            let is_denied = self.denied.matching(&destination, site).any(|rule| rule.entry.denies_port(port));
            let is_exact = matches!(rule.entry.target, Target::Name(_));
            let is_near_enough = scope == Scope::Public || (scope == Scope::Private && is_exact);
            (is_near_enough && !is_denied) || self.verdict(&destination, port, site).is_ok()
        };
        let open = self.ports_of_name(name).unwrap_or_default().into_iter().chain(self.storage_ports(name));
        open.filter(|(port, rule)| may_lead_there(port.number, rule)).map(|(port, _)| port).collect()
    }

    /// The credentials, held or not, that belong to this port of `name`.
    pub fn credentials_for(&self, name: &Domain, port: u16) -> impl Iterator<Item = (&Variable, &Credential)> {
        self.credentials
            .iter()
            .filter(move |(_, credential)| credential.hosts.iter().any(|host| host.covers(name, port)))
    }

    /// Whether `destination` is listed as a package registry, even if another entry lets the agent write to it.
    pub fn is_registry(&self, destination: &Destination) -> bool {
        self.allowed.matching(destination, &Site::default()).any(|rule| rule.list == List::Registries)
    }

    /// The names that the gate resolves ahead of their first use: those that are allowed one by one. Read-only ones are
    /// left out, because they are many and a session uses few of them.
    pub fn names_to_prefetch(&self) -> impl Iterator<Item = &Domain> {
        let is_wanted = |open: Vec<(Port, &Rule)>| {
            open.iter().any(|(_, rule)| ![List::ReadOnly, List::Registries].contains(&rule.list))
        };
        self.allowed.names().filter(move |name| self.ports_of_name(name).is_ok_and(is_wanted))
    }

    /// The address ranges that are open without a DNS question, except for those in `denied_ranges`.
    pub fn allowed_ranges(&self, site: &Site) -> Vec<(IpNet, Port)> {
        let ranges = self.allowed.ranges(site).flat_map(|(range, rule)| {
            rule.entry
                .granted_ports()
                .iter()
                .map(move |&number| (range, Port { number, proxied: rule.is_proxied(number) }))
        });
        ranges.collect()
    }

    /// The denied address ranges. A range with no port is denied on every port.
    pub fn denied_ranges(&self, site: &Site) -> Vec<(IpNet, Option<u16>)> {
        self.denied.ranges(site).map(|(range, rule)| (range, rule.entry.port)).collect()
    }

    pub fn source(&self, rule: &Rule) -> &str {
        &self.layers[rule.layer].source
    }

    fn denied_by(&self, rule: &Rule) -> Refusal {
        let reason = format!("{} is denied by {}", rule.entry, self.source(rule));
        match self.source(rule) {
            Layer::CHANGES => Refusal::allow(reason, &rule.entry),
            Layer::DEFAULTS => Refusal::new(reason),
            // Claude Code asks Anthropic for updates and feature flags by itself.
            Layer::MODEL => {
                let reason = format!("{} is closed while you use a gateway or a cloud", rule.entry);
                Refusal::with(reason, "start yolo without it").of_kind(RefusalKind::Routine)
            }
            source => Refusal::with(reason, format!("remove that deny from {source}")),
        }
    }
}
