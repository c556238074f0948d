//! The table in the kernel, kept in step with the policy and with the gate's answers.

use crate::{
    admitted::{Admitted, LIFETIME},
    encode::{self, Element},
    netlink::Netlink,
    ruleset::{self, Inputs, Proxy, Relay},
    stand_ins::StandIns,
    surroundings::Surroundings,
};
use anyhow::{Context, Result};
use nix::{libc::EOPNOTSUPP, unistd::getuid};
use std::{
    collections::BTreeMap,
    io, mem,
    net::{IpAddr, Ipv4Addr},
    ops::RangeInclusive,
    time::{Duration, Instant},
};
use yolo_policy::{Destination, Domain, Policy, Port};

/// The answer for a name that a company's proxy will resolve. Connections to it end at yolo's proxy.
pub const PLACEHOLDER_ADDRESS: IpAddr = IpAddr::V4(Ipv4Addr::new(198, 18, 0, 1));

pub fn host_name() -> Domain {
    Domain::from_ascii("host").expect("it is a name")
}

pub struct Table {
    pub policy: Policy,
    pub surroundings: Surroundings,
    pub admitted: Admitted,
    pub stand_ins: StandIns,
    /// The ports that the project's Compose files publish. They open nothing.
    pub compose_ports: Vec<RangeInclusive<u16>>,
    proxy: Proxy,
    netlink: Netlink,
    generation: u32,
    has_zones: bool,
}

impl Table {
    pub fn install(
        policy: Policy,
        surroundings: Surroundings,
        proxy: Proxy,
        compose_ports: Vec<RangeInclusive<u16>>,
    ) -> Result<Self> {
        let netlink = Netlink::open()?;
        let admitted = Admitted::default();
        let mut table = Self {
            policy,
            surroundings,
            admitted,
            stand_ins: StandIns::default(),
            compose_ports,
            proxy,
            netlink,
            generation: 1,
            has_zones: true,
        };
        match table.replace() {
            // A kernel can be built without zones. They forbid nothing: they only keep look-ups from colliding.
            Err(error) if error.raw_os_error() == Some(EOPNOTSUPP) => {
                table.netlink = Netlink::open()?;
                table.has_zones = false;
                table.replace()?;
            }
            result => result?,
        }
        Ok(table)
    }

    /// Replaces the table, so that each open connection is judged again at its next packet. No address gets a longer
    /// lifetime.
    pub fn change_policy(&mut self, policy: Policy) -> Result<()> {
        self.policy = policy;
        self.generation += 1;
        let mut admitted = mem::take(&mut self.admitted);
        admitted.expire(Instant::now(), |name, address| self.ports(name, address).is_empty());
        self.admitted = admitted;
        self.replace().context("can't replace the nftables table")
    }

    pub fn admit(&mut self, name: &Domain, addresses: &[IpAddr]) -> Result<()> {
        let due: Vec<_> =
            addresses.iter().filter(|&&address| self.admitted.admit(name, address, Instant::now())).collect();
        if self.admitted.make_room() {
            self.replace()
        } else if due.is_empty() {
            Ok(())
        } else {
            let elements = self.elements(due.into_iter().map(|&address| (name, address, LIFETIME)));
            self.netlink.commit(encode::renew(&elements))
        }
        .context("can't update the nftables sets")
    }

    /// The ports of `address` that open when `name` resolves to it.
    pub fn ports(&self, name: &Domain, address: IpAddr) -> Vec<Port> {
        let mut ports = if address == PLACEHOLDER_ADDRESS {
            let open = self.policy.ports_of_name(name).unwrap_or_default();
            open.iter().map(|(port, _)| *port).filter(|port| port.proxied).collect()
        } else {
            self.policy.ports(name, address, &self.surroundings.site)
        };
        ports.extend(self.company_port(name));
        ports
    }

    /// The port of the company's proxy, if `name` is its host. Only yolo's proxy may connect to it.
    pub fn company_port(&self, name: &Domain) -> Option<Port> {
        match &self.proxy.company {
            Some((Destination::Name(own), number)) if own == name || (own.is_host() && name.is_host()) => {
                Some(Port { number: *number, proxied: true })
            }
            _ => None,
        }
    }

    /// The ports of the host that are open at each of its addresses, so that a deny of any address holds.
    fn host_ports(&self) -> Vec<Port> {
        let site = &self.surroundings.site;
        let open = site.host.iter().map(|&address| self.policy.ports(&host_name(), address, site));
        open.reduce(|ports, others| ports.into_iter().filter(|port| others.contains(port)).collect())
            .unwrap_or_default()
    }

    /// Where several names open the same address and port, the longest lifetime holds.
    fn elements<'a>(&self, answers: impl Iterator<Item = (&'a Domain, IpAddr, Duration)>) -> Vec<Element> {
        let mut lifetimes = BTreeMap::new();
        for (name, address, lifetime) in answers {
            for port in self.ports(name, address) {
                let longest = lifetimes.entry((address, port)).or_insert(lifetime);
                *longest = lifetime.max(*longest);
            }
        }
        lifetimes.into_iter().map(|((address, port), lifetime)| Element { address, port, lifetime }).collect()
    }

    /// Writes the whole table, in one transaction.
    fn replace(&mut self) -> io::Result<()> {
        let Surroundings { site, resolvers, hosts, .. } = &self.surroundings;
        let mut allowed = self.policy.allowed_ranges(site);
        // libc finds these names without asking the gate.
        let hosts = hosts.iter().flat_map(|(name, found)| found.iter().map(move |&address| (name, address, LIFETIME)));
        allowed.extend(self.elements(hosts).into_iter().map(|element| (element.address.into(), element.port)));
        if let Some((Destination::Address(address), number)) = self.proxy.company {
            allowed.push((address.into(), Port { number, proxied: true }));
        }
        let chains = ruleset::table(&Inputs {
            gate: getuid().as_raw(),
            proxy: &self.proxy,
            resolvers,
            denied: &self.policy.denied_ranges(site),
            allowed: &allowed,
            relay: self.proxy.link_uid.map(|uid| Relay { uid, host: &site.host, ports: self.host_ports() }),
            logs_unserved_ports: !self.compose_ports.is_empty(),
            generation: self.generation,
            has_zones: self.has_zones,
        });
        let elements = self.elements(self.admitted.answers(Instant::now()));
        self.netlink.commit(encode::replace(&chains, &elements))
    }
}
