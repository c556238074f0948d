//! The sandbox's nftables table, and the DNS gate that fills its sets.
//!
//! Start with `ruleset`, which is the whole firewall as data, and `gate`, which decides each DNS question.

mod admitted;
mod dns;
mod encode;
mod gate;
mod libnftnl;
mod netlink;
mod packets;
mod report;
mod ruleset;
mod stand_ins;
mod surroundings;
mod table;
mod upstream;

pub use gate::Gate;
pub use ruleset::{GATE_PORT_FOR_PROXY, Proxy};
