//! `table inet yolo` as plain data, in the order that `nft list ruleset` prints it.

use crate::packets::{ALLOWED, REFUSED, UNSERVED};
use Match::*;
use Verdict::*;
use ipnet::IpNet;
use nftnl::{ChainType, Hook};
use std::{
    ffi::CStr,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};
use yolo_policy::{Destination, Entry};
use yolo_protocol::link::{LOCALHOST, RELAY_PORT};

/// Where the gate listens: above the ephemeral range, and unlikely to be wanted by the agent's servers.
pub const GATE_PORT: u16 = 61053;
/// Where the gate listens for the proxy alone, on 127.0.0.1. There it also answers for storage hosts.
pub const GATE_PORT_FOR_PROXY: u16 = 61054;

/// Docker's resolver on user-defined networks. It listens on a random port besides 53.
pub const DOCKER_RESOLVER: IpAddr = IpAddr::V4(Ipv4Addr::new(127, 0, 0, 11));

/// What the table must know of yolo's proxy.
pub struct Proxy {
    /// The uid of the link, to which the host's granted ports are sent. With none, they lead to the host's address.
    pub link_uid: Option<u32>,
    pub uid: u32,
    pub port: u16,
    /// The company's proxy that it goes through.
    pub company: Option<(Destination, u16)>,
}

/// The process that leads connections to the host's loopback.
pub struct Relay<'a> {
    pub uid: u32,
    /// The host's addresses, and its granted ports.
    pub host: &'a [IpAddr],
    pub ports: Vec<yolo_policy::Port>,
}

pub struct Inputs<'a> {
    /// The gate's uid.
    pub gate: u32,
    pub proxy: &'a Proxy,
    pub resolvers: &'a [IpAddr],
    pub denied: &'a [(IpNet, Option<u16>)],
    pub allowed: &'a [(IpNet, yolo_policy::Port)],
    pub relay: Option<Relay<'a>>,
    /// Whether the gate is told of connections to localhost that nothing listens for.
    pub logs_unserved_ports: bool,
    /// The number of the current policy. A connection that was admitted under an earlier one is judged again.
    pub generation: u32,
    /// Whether the kernel has connection tracking zones.
    pub has_zones: bool,
}

/// A set of addresses and ports that the gate has admitted: for the proxy alone, or for everyone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Set {
    pub family: Family,
    pub proxied: bool,
}

impl Set {
    pub const ALL: [Self; 4] = [
        Self { family: Family::V4, proxied: true },
        Self { family: Family::V6, proxied: true },
        Self { family: Family::V4, proxied: false },
        Self { family: Family::V6, proxied: false },
    ];
}

pub struct Chain {
    pub name: &'static CStr,
    /// This is `None` for a chain that is only jumped to.
    pub base: Option<Base>,
    pub rules: Vec<Rule>,
}

pub struct Base {
    pub kind: ChainType,
    pub hook: Hook,
    pub priority: i32,
    pub policy: nftnl::Policy,
}

pub struct Rule(pub Vec<Match>, pub Verdict);

#[derive(Clone, Copy)]
pub enum Match {
    FromLoopback,
    ToLoopback,
    NotToLoopback,
    User(u32),
    Tcp,
    Udp,
    Port(u16),
    To(IpNet),
    FromPort(u16),
    In(Set),
    Marked(u32),
    /// Matches always, and tells the gate of the packet.
    Log(&'static CStr),
    /// Part of a connection that was accepted, or an ICMP error about one.
    Established,
    NoSyn,
    Redirected,
    /// The connection was for this port, before any redirect.
    OriginalPort(u16),
    /// The kernel's answer to a connection for a port that nothing listens on.
    ResetOfSyn,
    /// An ICMPv6 message of this type that no router has forwarded.
    OnLinkIcmp6(u8),
    /// ICMP's "destination unreachable", which only the kernel can send.
    IcmpUnreachable(Family),
}

#[derive(Clone, Copy)]
pub enum Verdict {
    Accept,
    Drop,
    Reset,
    Unreachable,
    Goto(&'static CStr),
    MarkAndAccept(u32),
    Redirect(u16),
    /// Tracks the packet apart from those of other zones, even if their addresses and ports are the same.
    TrackInZone(u16),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv4() { Self::V4 } else { Self::V6 }
    }
}

const ROUTER_SOLICITATION: u8 = 133;
const ROUTER_ADVERTISEMENT: u8 = 134;
const NEIGHBOUR_SOLICITATION: u8 = 135;
const NEIGHBOUR_ADVERTISEMENT: u8 = 136;

const UPSTREAM_ZONE: u16 = 1;

const REFUSE: &CStr = c"refuse";
const FAMILIES: [Family; 2] = [Family::V4, Family::V6];

pub fn table(inputs: &Inputs<'_>) -> Vec<Chain> {
    let base = |name, kind, hook, priority, policy, rules| Chain {
        name,
        base: Some(Base { kind, hook, priority, policy }),
        rules,
    };
    let accept = nftnl::Policy::Accept;
    let drop = nftnl::Policy::Drop;
    let refuse = vec![Rule(vec![Log(REFUSED), Tcp], Reset), Rule(vec![], Unreachable)];
    // A socket that is bound to a device sends through that device, so a redirected packet could reach the network.
    // Only the last hook sees the final interface.
    let leaving = vec![Rule(vec![NotToLoopback, Redirected], Drop)];
    vec![
        Chain { name: REFUSE, base: None, rules: refuse },
        // This runs before connection tracking, whose priority is -200.
        base(c"zones", ChainType::Filter, Hook::Out, -300, accept, zones(inputs)),
        // This runs before Docker's own NAT rules, whose priority is -100.
        base(c"redirect", ChainType::Nat, Hook::Out, -110, accept, redirect(inputs)),
        base(c"output", ChainType::Filter, Hook::Out, 0, drop, output(inputs)),
        base(c"input", ChainType::Filter, Hook::In, 0, drop, input()),
        base(c"leaving", ChainType::Filter, Hook::PostRouting, 0, accept, leaving),
    ]
}

/// The agent and the gate send questions to the same address, and the kernel remembers for half a minute whether those
/// from a port are redirected. In one zone, whoever used a port next would get the other's treatment. TCP needs no
/// zone, since a new connection replaces the record of a closed one.
fn zones(inputs: &Inputs<'_>) -> Vec<Rule> {
    if inputs.has_zones { upstream_dns(inputs, &[Udp], TrackInZone(UPSTREAM_ZONE)) } else { Vec::new() }
}

fn redirect(inputs: &Inputs<'_>) -> Vec<Rule> {
    let to_proxy = |matches| Rule(matches, Redirect(inputs.proxy.port));
    let mut rules = upstream_dns(inputs, &[Udp, Tcp], Accept);
    rules.extend([Udp, Tcp].map(|protocol| Rule(vec![protocol, Port(53)], Redirect(GATE_PORT))));
    rules.extend(inputs.relay.iter().flat_map(|relay| redirect_to_relay(relay, inputs.proxy)));
    rules.extend([Rule(vec![User(inputs.proxy.uid)], Accept), Rule(vec![ToLoopback], Accept)]);
    rules.extend(Entry::WEB_PORTS.map(|port| to_proxy(vec![Tcp, Port(port)])));
    rules.extend(FAMILIES.map(|family| to_proxy(vec![Tcp, In(Set { family, proxied: true })])));
    let others = inputs.allowed.iter().filter(|(_, port)| port.proxied && !Entry::WEB_PORTS.contains(&port.number));
    rules.extend(others.map(|&(range, port)| to_proxy(vec![To(range), Tcp, Port(port.number)])));
    rules
}

/// A port that goes through the proxy reaches the relay only from there, and has no stand-in on localhost.
fn redirect_to_relay(relay: &Relay<'_>, proxy: &Proxy) -> Vec<Rule> {
    let mut rules = vec![Rule(vec![User(relay.uid)], Accept)];
    for port in &relay.ports {
        let (localhost, last) = if port.proxied { (&[][..], User(proxy.uid)) } else { (&LOCALHOST[..], Log(ALLOWED)) };
        let matches = relay.host.iter().chain(localhost).map(|&to| vec![To(to.into()), Tcp, Port(port.number), last]);
        rules.extend(matches.map(|matches| Rule(matches, Redirect(RELAY_PORT))));
    }
    rules
}

/// A redirect lasts as long as its connection, so a deny ends the connection here.
fn output_for_relay(relay: &Relay<'_>, proxy: &Proxy, admit: Verdict) -> Vec<Rule> {
    let mut rules = Vec::new();
    for port in &relay.ports {
        let to_relay = [Tcp, Port(RELAY_PORT), Redirected, OriginalPort(port.number)];
        rules.push(Rule(to_relay.into_iter().chain(port.proxied.then_some(User(proxy.uid))).collect(), admit));
        // This is the relay's way to a service that is not on the host's loopback.
        let onward = relay.host.iter().map(|&to| vec![User(relay.uid), To(to.into()), Tcp, Port(port.number)]);
        rules.extend(onward.map(|matches| Rule(matches, admit)));
    }
    rules.extend(LOCALHOST.map(|to| Rule(vec![To(to.into()), Tcp, Port(RELAY_PORT)], Reset)));
    rules
}

fn output(inputs: &Inputs<'_>) -> Vec<Rule> {
    // Connection tracking outlives a socket. Were every established packet let through, the agent could bind the
    // port of a finished DNS query and talk to the resolver. So each UDP packet and each SYN is judged afresh.
    let mut rules = vec![Rule(vec![Marked(inputs.generation), Tcp, NoSyn], Accept)];
    let admit = MarkAndAccept(inputs.generation);
    rules.extend(upstream_dns(inputs, &[Udp, Tcp], admit));
    for protocol in [Udp, Tcp] {
        let to_gate = [To(IpAddr::from(Ipv4Addr::LOCALHOST).into()), protocol, Port(GATE_PORT_FOR_PROXY)];
        rules.push(Rule([&to_gate[..], &[User(inputs.proxy.uid)]].concat(), admit));
        rules.push(Rule(to_gate.to_vec(), Goto(REFUSE)));
    }
    rules.extend(inputs.relay.iter().flat_map(|relay| output_for_relay(relay, inputs.proxy, admit)));
    // Clients often try ::1 before they reach a server on 127.0.0.1, so a refusal there says nothing.
    let unserved = vec![To(IpAddr::from(Ipv4Addr::LOCALHOST).into()), Tcp, ResetOfSyn, Log(UNSERVED)];
    rules.extend(inputs.logs_unserved_ports.then_some(Rule(unserved, Accept)));
    rules.extend([
        Rule(vec![User(inputs.gate), To(DOCKER_RESOLVER.into())], admit),
        Rule(vec![To(DOCKER_RESOLVER.into())], Goto(REFUSE)),
        // A packet from port 53 could only be a forged answer to the gate.
        Rule(vec![Udp, FromPort(53)], Goto(REFUSE)),
        Rule(vec![ToLoopback], Accept),
        // A redirected packet still shows its old interface here.
        Rule(vec![Redirected, To(IpAddr::from(Ipv4Addr::LOCALHOST).into())], Accept),
        Rule(vec![Redirected, To(IpAddr::from(Ipv6Addr::LOCALHOST).into())], Accept),
    ]);
    // Denies come first, so they win.
    let denied = inputs.denied.iter().map(|&(range, port)| [To(range), Tcp].into_iter().chain(port.map(Port)));
    rules.extend(denied.map(|matches| Rule(matches.collect(), Goto(REFUSE))));
    // The proxy logs its own connections.
    let last = |proxied| if proxied { User(inputs.proxy.uid) } else { Log(ALLOWED) };
    rules.extend(Set::ALL.map(|set| Rule(vec![Tcp, In(set), last(set.proxied)], admit)));
    let allowed =
        inputs.allowed.iter().map(|&(range, port)| vec![To(range), Tcp, Port(port.number), last(port.proxied)]);
    rules.extend(allowed.map(|matches| Rule(matches, admit)));
    rules.extend(discovery(ROUTER_SOLICITATION));
    // The kernel sends this when a slow resolver answers a question twice. It is no try of the agent's, so it is not logged.
    rules.extend(FAMILIES.map(|family| Rule(vec![IcmpUnreachable(family)], Drop)));
    rules.push(Rule(vec![], Goto(REFUSE)));
    rules
}

fn input() -> Vec<Rule> {
    let mut rules = vec![Rule(vec![Established], Accept), Rule(vec![FromLoopback], Accept)];
    rules.extend(discovery(ROUTER_ADVERTISEMENT));
    rules
}

/// The DNS traffic that does not go to the gate: the gate's own, and what Docker's resolver forwards for it, which
/// it does from inside the sandbox's namespace as root.
fn upstream_dns(Inputs { gate, resolvers, .. }: &Inputs<'_>, protocols: &[Match], verdict: Verdict) -> Vec<Rule> {
    let mut senders: Vec<_> = resolvers.iter().map(|&resolver| vec![User(*gate), To(resolver.into())]).collect();
    if resolvers.contains(&DOCKER_RESOLVER) {
        senders.push(vec![User(0)]);
    }
    let rule = |sender: &[Match], protocol| Rule([sender, &[protocol, Port(53)]].concat(), verdict);
    senders.iter().flat_map(|sender| protocols.iter().map(move |&protocol| rule(sender, protocol))).collect()
}

/// IPv6 neighbour discovery, which only the kernel can send.
fn discovery(router_message: u8) -> [Rule; 3] {
    [router_message, NEIGHBOUR_SOLICITATION, NEIGHBOUR_ADVERTISEMENT].map(|kind| Rule(vec![OnLinkIcmp6(kind)], Accept))
}
