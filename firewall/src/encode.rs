//! Turns the ruleset and set elements into netlink batches.

use crate::{
    libnftnl::{self, Elements, RawExpr},
    packets,
    ruleset::{self, Chain, Family, Match, Rule, Verdict},
};
use nftnl::{
    Batch, MsgType, ProtoFamily, Table,
    expr::{self, IcmpCode, RejectionType},
    nft_expr,
    nftnl_sys::{self as sys, libc},
    set::{Set, SetKey},
};
use std::{ffi::CStr, net::IpAddr, time::Duration};
use yolo_policy::Port;

/// An address and port in a set, and how long it is to stay there.
pub struct Element {
    pub address: IpAddr,
    pub port: Port,
    pub lifetime: Duration,
}

const LOOPBACK_INDEX: u32 = 1;
/// Deleting what does not exist is an error, so the object is added first. This works whether or not it exists.
const RECREATE: [MsgType; 3] = [MsgType::Add, MsgType::Del, MsgType::Add];
const ICMP_UNREACHABLE: u8 = 3;
const ICMP6_UNREACHABLE: u8 = 1;
const TCP_SYN: u8 = 0x02;
const TCP_RST_AND_ACK: u8 = 0x14;

fn table() -> Table {
    Table::new(c"yolo", ProtoFamily::Inet)
}

fn set_name(set: ruleset::Set) -> &'static CStr {
    match (set.proxied, set.family) {
        (true, Family::V4) => c"proxied4",
        (true, Family::V6) => c"proxied6",
        (false, Family::V4) => c"direct4",
        (false, Family::V6) => c"direct6",
    }
}

/// A batch that replaces the whole table. A chain must come before the chains that go to it.
pub fn replace(chains: &[Chain], elements: &[Element]) -> Batch {
    let mut batch = Batch::new();
    let table = table();
    for action in RECREATE {
        batch.add(&table, action);
    }
    for (id, set) in (1..).zip(ruleset::Set::ALL) {
        // These types are nft's numbers for `ipv4_addr . inet_service` and `ipv6_addr . inet_service`.
        match set.family {
            Family::V4 => batch.add(&new_set::<{ 7 << 6 | 13 }, 8>(&table, set, id), MsgType::Add),
            Family::V6 => batch.add(&new_set::<{ 8 << 6 | 13 }, 20>(&table, set, id), MsgType::Add),
        }
    }
    change_elements(&mut batch, elements, MsgType::Add);
    for chain in chains {
        let mut encoded = nftnl::Chain::new(chain.name, &table);
        if let Some(base) = &chain.base {
            encoded.set_type(base.kind);
            encoded.set_hook(base.hook, base.priority);
            encoded.set_policy(base.policy);
        }
        batch.add(&encoded, MsgType::Add);
        for Rule(matches, verdict) in &chain.rules {
            let mut rule = nftnl::Rule::new(&encoded);
            for &condition in matches {
                add_match(&mut rule, condition);
            }
            add_verdict(&mut rule, *verdict);
            batch.add(&rule, MsgType::Add);
        }
    }
    batch
}

/// A batch that puts `elements` in the sets, with lifetimes that start now. On older kernels, adding an element that
/// exists does not restart its lifetime.
pub fn renew(elements: &[Element]) -> Batch {
    let mut batch = Batch::new();
    for action in RECREATE {
        change_elements(&mut batch, elements, action);
    }
    batch
}

fn change_elements(batch: &mut Batch, elements: &[Element], action: MsgType) {
    for set in ruleset::Set::ALL {
        let belongs = |Element { address, port, .. }: &&Element| {
            Family::of(*address) == set.family && port.proxied == set.proxied
        };
        let keys: Vec<_> = elements.iter().filter(belongs).map(|element| (key(element), element.lifetime)).collect();
        for keys in keys.chunks(Elements::MAX) {
            batch.add(&Elements::new(&table(), set_name(set), keys), action);
        }
    }
}

/// Tells nftnl a set's key type. Elements are written by `Elements`, so no value of it exists.
enum KeyType<const TYPE: u32, const LEN: u32> {}

impl<const TYPE: u32, const LEN: u32> SetKey for KeyType<TYPE, LEN> {
    const TYPE: u32 = TYPE;
    const LEN: u32 = LEN;

    fn data(&self) -> Box<[u8]> {
        match *self {}
    }
}

fn new_set<const TYPE: u32, const LEN: u32>(table: &Table, set: ruleset::Set, id: u32) -> Set<'_, KeyType<TYPE, LEN>> {
    let mut set = Set::new_named(set_name(set), id, table, ProtoFamily::Inet);
    libnftnl::enable_timeouts(&mut set);
    set
}

/// The address, then the port padded to a register's four bytes.
fn key(Element { address, port, .. }: &Element) -> Vec<u8> {
    [&octets(*address)[..], &port.number.to_be_bytes(), &[0, 0]].concat()
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(v4) => v4.octets().to_vec(),
        IpAddr::V6(v6) => v6.octets().to_vec(),
    }
}

fn add_match(rule: &mut nftnl::Rule<'_>, condition: Match) {
    match condition {
        Match::FromLoopback => equals(rule, nft_expr!(meta iif), LOOPBACK_INDEX),
        Match::ToLoopback => equals(rule, nft_expr!(meta oif), LOOPBACK_INDEX),
        Match::NotToLoopback => {
            rule.add_expr(&nft_expr!(meta oif));
            rule.add_expr(&nft_expr!(cmp != LOOPBACK_INDEX));
        }
        Match::User(uid) => equals(rule, nft_expr!(meta skuid), uid),
        Match::Tcp => equals(rule, nft_expr!(meta l4proto), libc::IPPROTO_TCP as u8),
        Match::Udp => equals(rule, nft_expr!(meta l4proto), libc::IPPROTO_UDP as u8),
        // TCP and UDP have the port at the same offset.
        Match::Port(port) => equals(rule, nft_expr!(payload tcp dport), port.to_be()),
        Match::To(range) => {
            load_destination(rule, Family::of(range.addr()));
            let mask = octets(range.netmask());
            rule.add_expr(&nft_expr!(bitwise mask &mask[..], xor &vec![0u8; mask.len()][..]));
            rule.add_expr(&nft_expr!(cmp == &octets(range.network())[..]));
        }
        Match::FromPort(port) => equals(rule, nft_expr!(payload tcp sport), port.to_be()),
        Match::Marked(mark) => equals(rule, nft_expr!(ct mark), mark),
        Match::Log(prefix) => rule.add_expr(&libnftnl::log(packets::GROUP, prefix)),
        Match::In(set @ ruleset::Set { family, .. }) => {
            load_destination(rule, family);
            let after_address = if family == Family::V4 { libc::NFT_REG32_01 } else { libc::NFT_REG32_04 };
            rule.add_expr(&transport_field(2, 2, after_address));
            let key_register = (sys::NFTNL_EXPR_LOOKUP_SREG, libc::NFT_REG_1 as u32);
            rule.add_expr(&RawExpr::new(c"lookup", &[key_register]).with(sys::NFTNL_EXPR_LOOKUP_SET, set_name(set)));
        }
        Match::Established => {
            let states = expr::States::ESTABLISHED | expr::States::RELATED;
            has_any_bit(rule, nft_expr!(ct state), states.bits());
        }
        Match::Redirected => has_any_bit(rule, nft_expr!(ct status), expr::ConntrackStatus::DST_NAT.bits()),
        Match::OriginalPort(port) => equals(rule, libnftnl::load_original_port(), port.to_be()),
        Match::ResetOfSyn => {
            equals(rule, transport_field(13, 1, libc::NFT_REG_1), TCP_RST_AND_ACK);
            // The reset of an open connection has a sequence number.
            equals(rule, transport_field(4, 4, libc::NFT_REG_1), 0u32);
        }
        Match::NoSyn => {
            rule.add_expr(&transport_field(13, 1, libc::NFT_REG_1));
            equals(rule, nft_expr!(bitwise mask TCP_SYN, xor 0u8), 0u8);
        }
        Match::OnLinkIcmp6(kind) => {
            match_family(rule, Family::V6);
            equals(rule, nft_expr!(meta l4proto), libc::IPPROTO_ICMPV6 as u8);
            equals(rule, transport_field(0, 1, libc::NFT_REG_1), kind);
            equals(rule, nft_expr!(payload ipv6 hoplimit), 255u8);
        }
        Match::IcmpUnreachable(family) => {
            let (protocol, kind) = match family {
                Family::V4 => (libc::IPPROTO_ICMP, ICMP_UNREACHABLE),
                Family::V6 => (libc::IPPROTO_ICMPV6, ICMP6_UNREACHABLE),
            };
            equals(rule, nft_expr!(meta l4proto), protocol as u8);
            equals(rule, transport_field(0, 1, libc::NFT_REG_1), kind);
        }
    }
}

fn add_verdict(rule: &mut nftnl::Rule<'_>, verdict: Verdict) {
    let verdict = match verdict {
        Verdict::Accept => expr::Verdict::Accept,
        Verdict::Drop => expr::Verdict::Drop,
        Verdict::Reset => expr::Verdict::Reject(RejectionType::TcpRst),
        Verdict::Unreachable => expr::Verdict::Reject(RejectionType::Icmp(IcmpCode::AdminProhibited)),
        Verdict::Goto(chain) => expr::Verdict::Goto { chain: chain.to_owned() },
        Verdict::MarkAndAccept(mark) => {
            rule.add_expr(&expr::Immediate::new(mark, expr::Register::Reg1));
            rule.add_expr(&nft_expr!(ct mark set));
            expr::Verdict::Accept
        }
        Verdict::TrackInZone(zone) => {
            rule.add_expr(&expr::Immediate::new(zone, expr::Register::Reg1));
            return rule.add_expr(&libnftnl::set_original_zone());
        }
        Verdict::Redirect(port) => {
            rule.add_expr(&expr::Immediate::new(port.to_be(), expr::Register::Reg1));
            let port_register = (sys::NFTNL_EXPR_REDIR_REG_PROTO_MIN, libc::NFT_REG_1 as u32);
            return rule.add_expr(&RawExpr::new(c"redir", &[port_register]));
        }
    };
    rule.add_expr(&verdict);
}

fn equals(rule: &mut nftnl::Rule<'_>, load: impl expr::Expression, value: impl expr::ToSlice) {
    rule.add_expr(&load);
    rule.add_expr(&nft_expr!(cmp == value));
}

fn has_any_bit(rule: &mut nftnl::Rule<'_>, load: impl expr::Expression, bits: u32) {
    rule.add_expr(&load);
    rule.add_expr(&nft_expr!(bitwise mask bits, xor 0u32));
    rule.add_expr(&nft_expr!(cmp != 0u32));
}

fn match_family(rule: &mut nftnl::Rule<'_>, family: Family) {
    let number = if family == Family::V4 { libc::NFPROTO_IPV4 } else { libc::NFPROTO_IPV6 };
    equals(rule, nft_expr!(meta nfproto), number as u8);
}

fn load_destination(rule: &mut nftnl::Rule<'_>, family: Family) {
    match_family(rule, family);
    rule.add_expr(&if family == Family::V4 { nft_expr!(payload ipv4 daddr) } else { nft_expr!(payload ipv6 daddr) });
}

fn transport_field(offset: u32, length: u32, register: i32) -> RawExpr {
    RawExpr::new(
        c"payload",
        &[
            (sys::NFTNL_EXPR_PAYLOAD_BASE, libc::NFT_PAYLOAD_TRANSPORT_HEADER as u32),
            (sys::NFTNL_EXPR_PAYLOAD_OFFSET, offset),
            (sys::NFTNL_EXPR_PAYLOAD_LEN, length),
            (sys::NFTNL_EXPR_PAYLOAD_DREG, register as u32),
        ],
    )
}
