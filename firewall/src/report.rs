//! Turns the decisions of the gate and the table into events.

use crate::{
    packets::{Fate, Packet},
    table::{Table, host_name},
};
use nix::libc::{IPPROTO_ICMP, IPPROTO_ICMPV6, IPPROTO_TCP, IPPROTO_UDP};
use std::{
    cell::RefCell,
    collections::VecDeque,
    time::{Duration, Instant},
};
use yolo_policy::{Destination, Domain, Refusal, RefusalKind};
use yolo_protocol::{Outcome, log::Log};

/// A program's look-up is several questions: one for each address family, and more for each search domain. Those within
/// this time are logged once. On a busy or emulated machine they can be far apart.
const REPEAT_WINDOW: Duration = Duration::from_secs(1);
const JUST_NOW: Duration = Duration::from_secs(2);

pub struct Reporter {
    log: Log,
    search: Vec<Domain>,
    recent: RefCell<VecDeque<(Instant, String, Outcome)>>,
}

impl Reporter {
    pub fn new(log: Log, search: Vec<Domain>) -> Self {
        Self { log, search, recent: RefCell::default() }
    }

    /// `name` is `None` if it must not be logged.
    pub fn question(&self, name: Option<&Domain>, outcome: Outcome) {
        let name = name.map_or("(a name)", Domain::as_str);
        let mut recent = self.recent.borrow_mut();
        while recent.len() > 32 || recent.front().is_some_and(|(time, ..)| time.elapsed() > REPEAT_WINDOW) {
            recent.pop_front();
        }
        let stems: Vec<_> =
            self.search.iter().filter_map(|domain| name.strip_suffix(domain.as_str())?.strip_suffix('.')).collect();
        let is_refusal = matches!(outcome, Outcome::Refused(_));
        let is_repeat = |(_, earlier, its_outcome): &(_, String, _)| {
            (earlier == name && *its_outcome == outcome) || (is_refusal && stems.contains(&earlier.as_str()))
        };
        if !recent.iter().any(is_repeat) {
            recent.push_back((Instant::now(), name.to_owned(), outcome.clone()));
            self.log.record("gate", name.to_owned(), None, outcome);
        }
    }

    pub fn packet(&self, packet: &Packet, table: &Table) {
        let Packet { address, protocol, port, fate } = *packet;
        if fate == Fate::Unserved {
            return self.unserved_port(port, table);
        }
        let verdict = |destination: &_| table.policy.verdict(destination, port, &table.surroundings.site).err();
        // Many names share an address, as all do behind a company's proxy. Of those that were asked for just now, one
        // for which this is a routine try is the likeliest.
        let names = table.admitted.names_of(address);
        let is_routine = |name: &&Domain| {
            verdict(&Destination::Name((*name).clone())).is_some_and(|refusal| refusal.is(RefusalKind::Routine))
        };
        let routine =
            names.iter().take_while(|(_, asked)| asked.elapsed() < JUST_NOW).map(|(name, _)| *name).find(is_routine);
        let name = routine.or(names.first().map(|(name, _)| *name)).or(table.stand_ins.name_of(address));
        let destination = name.cloned().map_or(Destination::Address(address), Destination::Name);
        let only_tcp = || Outcome::Refused(Refusal::new("only TCP is ever allowed"));
        let (target, outcome) = match i32::from(protocol) {
            IPPROTO_TCP if fate == Fate::Allowed => {
                (format!("{destination}:{port}"), Outcome::allowed("a granted port"))
            }
            IPPROTO_TCP => {
                let by_address = Destination::Address(address);
                let refusal =
                    verdict(&destination).or_else(|| verdict(&by_address)).unwrap_or_else(|| Refusal::new("closed"));
                (format!("{destination}:{port}"), Outcome::Refused(refusal))
            }
            IPPROTO_UDP => (format!("{destination}:{port} over UDP"), only_tcp()),
            IPPROTO_ICMP | IPPROTO_ICMPV6 => (format!("{destination} over ICMP"), only_tcp()),
            _ => (format!("{destination} over protocol {protocol}"), only_tcp()),
        };
        self.log.record("table", target, None, outcome);
    }

    /// Names the grant for a port of localhost, if the project's Compose file publishes it and it is not granted.
    fn unserved_port(&self, port: u16, table: &Table) {
        if table.compose_ports.iter().any(|published| published.contains(&port))
            && let Err(refusal) = table.policy.verdict(&Destination::Name(host_name()), port, &table.surroundings.site)
        {
            let reason = "nothing listens there in the sandbox, and the Compose file has that port on your machine";
            let refusal = Refusal { reason: reason.to_owned(), ..refusal };
            self.log.record("table", format!("localhost:{port}"), None, Outcome::Refused(refusal));
        }
    }
}
