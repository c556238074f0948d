//! The DNS gate. It answers for allowed names only, and adds each address to the firewall's sets before it replies.

use crate::{
    admitted::MAX_TTL,
    dns::{Answer, Listeners},
    packets::Packets,
    report::Reporter,
    ruleset::{Family, Proxy},
    surroundings::Surroundings,
    table::{PLACEHOLDER_ADDRESS, Table},
    upstream::Upstream,
};
use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use std::{cell::RefCell, convert::Infallible, ops::RangeInclusive, time::Duration};
use yolo_policy::{Destination, Domain, Policy, Refusal, RefusalKind, Target};
use yolo_protocol::{Outcome, log::Log, watchers::Watchers};
use yolo_secrets::Scanner;

/// Addresses that one answer may hold, so that it fits a plain UDP reply for most names.
const MAX_ADDRESSES: usize = 16;
/// Exact names that are resolved ahead of their first use.
const MAX_PREFETCHED: usize = 256;
/// Until then the cores are left to the agent's start. And a command that is over by then need not wait for nftables,
/// which holds up the gate's exit until it has cleaned up after a change.
const PREFETCH_DELAY: Duration = Duration::from_millis(200);

/// Who asks a question. The table lets only the proxy reach the proxy's listeners.
#[derive(Clone, Copy, PartialEq)]
enum Asker {
    Agent,
    Proxy,
}

pub struct Gate {
    table: RefCell<Table>,
    agent_listeners: Listeners,
    proxy_listeners: Listeners,
    packets: Packets,
    upstream: Upstream,
    scanner: Scanner,
    reporter: Reporter,
    watchers: Watchers,
    uses_company_proxy: Box<dyn Fn(&Domain) -> bool>,
}

impl Gate {
    /// Installs the table and binds the gate's ports. It needs CAP_NET_ADMIN, and does not wait for the network.
    /// `uses_company_proxy` says whether the proxy reaches a name through the company's proxy.
    pub async fn install(
        policy: Policy,
        proxy: Proxy,
        uses_company_proxy: impl Fn(&Domain) -> bool + 'static,
        compose_ports: Vec<RangeInclusive<u16>>,
        log: Log,
        watchers: Watchers,
        missing_nftables_hint: &str,
    ) -> Result<Self> {
        let surroundings = Surroundings::read().await?;
        // Bind first, so that a second yolo-init in this namespace fails before it touches the table.
        let cannot_bind = "can't bind the gate's port; is the network namespace new?";
        let agent_listeners = Listeners::for_agent().context(cannot_bind)?;
        let proxy_listeners = Listeners::for_proxy().context(cannot_bind)?;
        let upstream = Upstream::new(&surroundings.resolvers)?;
        let scanner = policy.scanner([]);
        let reporter = Reporter::new(log, surroundings.search.clone());
        let cannot_install = || {
            format!(
                "can't install the nftables table. The kernel needs nf_tables with NAT, reject, log and connection \
                 tracking ({missing_nftables_hint})"
            )
        };
        let table =
            RefCell::new(Table::install(policy, surroundings, proxy, compose_ports).with_context(cannot_install)?);
        let packets = Packets::listen().with_context(cannot_install)?;
        Ok(Self {
            table,
            agent_listeners,
            proxy_listeners,
            packets,
            upstream,
            scanner,
            reporter,
            watchers,
            uses_company_proxy: Box::new(uses_company_proxy),
        })
    }

    /// Answers questions until the sets can't be updated.
    pub async fn serve(&self) -> Result<Infallible> {
        let answer = |asker| async move |name: String, family: Option<Family>| self.answer(&name, family, asker).await;
        let agent = async { self.agent_listeners.serve(&answer(Asker::Agent)).await };
        let proxy = async { self.proxy_listeners.serve(&answer(Asker::Proxy)).await };
        let report = self.packets.for_each(|packet| self.reporter.packet(&packet, &self.table.borrow()));
        let (never, ..) = tokio::try_join!(agent, proxy, report, self.prefetch())?;
        match never {}
    }

    pub fn change_policy(&self, policy: Policy) -> Result<()> {
        self.table.borrow_mut().change_policy(policy)
    }

    async fn prefetch(&self) -> Result<()> {
        tokio::time::sleep(PREFETCH_DELAY).await;
        let names: Vec<_> = self.table.borrow().policy.names_to_prefetch().take(MAX_PREFETCHED).cloned().collect();
        let questions = stream::iter(names.iter().flat_map(|name| [(name, Family::V4), (name, Family::V6)])).map(Ok);
        questions.try_for_each_concurrent(8, async |(name, family)| self.resolve(name, family).await.map(drop)).await
    }

    /// `family` is `None` for a question that asks for no address. Such a question is never forwarded.
    async fn answer(&self, asked: &str, family: Option<Family>, asker: Asker) -> Result<Answer> {
        let (name, verdict) = self.judge(asked, asker);
        let (answer, outcome) = match (&name, verdict, family) {
            (Some(name), Ok(()), Some(family)) => self.resolve(name, family).await?,
            (_, Ok(()), _) => (Answer::NO_DATA, None),
            (Some(name), Err(refusal), _) if asker == Asker::Agent && self.may_wait(name, &refusal) => {
                (self.stand_in(name, family), Some(Outcome::Refused(refusal)))
            }
            (_, Err(refusal), Some(_)) => (Answer::NoSuchName, Some(Outcome::Refused(refusal))),
            (_, Err(refusal), None) => {
                (Answer::NoSuchName, Some(Outcome::Refused(Refusal { permit: None, ..refusal })))
            }
        };
        if let Some(outcome) = outcome {
            self.reporter.question(name.as_ref(), outcome);
        }
        Ok(answer)
    }

    /// Whether a request for this refused name is to wait for the user's answer. A resolver tries each search domain
    /// until one answers, so a name that is only a step on the way to an allowed one does not wait.
    fn may_wait(&self, name: &Domain, refusal: &Refusal) -> bool {
        let table = self.table.borrow();
        let search = &table.surroundings.search;
        let stems = search.iter().filter_map(|domain| name.as_str().strip_suffix(domain.as_str())?.strip_suffix('.'));
        let mut other_tries = stems
            .chain([name.as_str()])
            .flat_map(|stem| search.iter().map(move |domain| format!("{stem}.{domain}")).chain([stem.to_owned()]));
        let is_allowed =
            |text: String| Domain::from_ascii(&text).is_some_and(|it| table.policy.ports_of_name(&it).is_ok());
        refusal.is(RefusalKind::Unlisted) && self.watchers.are_there() && !other_tries.any(is_allowed)
    }

    /// An answer that is made up, and that no resolver is asked for.
    fn stand_in(&self, name: &Domain, family: Option<Family>) -> Answer {
        if family != Some(Family::V4) {
            return Answer::NO_DATA;
        }
        Answer::Addresses(vec![self.table.borrow_mut().stand_ins.address_for(name)], Duration::ZERO)
    }

    /// Returns the name, unless it must not be logged, and whether it may be resolved.
    fn judge(&self, asked: &str, asker: Asker) -> (Option<Domain>, Result<(), Refusal>) {
        let Some(name) = Domain::from_ascii(asked) else { return (None, Err(Refusal::new("not a host name"))) };
        let table = self.table.borrow();
        if asker == Asker::Proxy && !table.policy.storage_ports(&name).is_empty() {
            return (Some(name), Ok(()));
        }
        let open = table.policy.ports_of_name(&name);
        let is_listed = |(_, rule): &(_, &yolo_policy::Rule)| matches!(rule.entry.target, Target::Name(_));
        if table.company_port(&name).is_some() || open.as_ref().is_ok_and(|open| open.iter().any(is_listed)) {
            return (Some(name), Ok(()));
        }
        // The name is not listed exactly, so the agent could have put a secret in it.
        match self.scanner.scan_name(asked) {
            Ok(()) => (Some(name), open.map(drop)),
            Err(finding) => (None, Err(Refusal::for_finding("the name", finding))),
        }
    }

    async fn resolve(&self, name: &Domain, family: Family) -> Result<(Answer, Option<Outcome>)> {
        let (mut addresses, ttl) = match self.look_up(name, family).await {
            Answer::Addresses(addresses, ttl) => (addresses, ttl),
            Answer::NoSuchName => return Ok((Answer::NoSuchName, Some(Outcome::Failed(Refusal::new("no such name"))))),
            Answer::Failure => {
                return Ok((Answer::Failure, Some(Outcome::Failed(Refusal::new("no resolver answers")))));
            }
        };
        addresses.retain(|&address| Family::of(address) == family);
        let Some(&first) = addresses.first() else { return Ok((Answer::NO_DATA, None)) };
        // The policy may have changed during the look-up, so judge the addresses by the current one.
        let mut table = self.table.borrow_mut();
        addresses.retain(|&address| !table.ports(name, address).is_empty());
        addresses.truncate(MAX_ADDRESSES);
        table.admit(name, &addresses)?;
        let outcome = if addresses.is_empty() {
            let port = table.policy.ports_of_name(name).ok().map_or(443, |open| open[0].0.number);
            let refusal = table.policy.verdict(&Destination::Address(first), port, &table.surroundings.site).err();
            let reason = format!("it leads to {first}, which is private, your machine's or denied");
            Outcome::Refused(Refusal { reason, ..refusal.unwrap_or_default() })
        } else {
            Outcome::allowed("resolved")
        };
        Ok((Answer::Addresses(addresses, ttl), Some(outcome)))
    }

    async fn look_up(&self, name: &Domain, family: Family) -> Answer {
        if let Some(addresses) = self.table.borrow().surroundings.addresses_of(name) {
            return Answer::Addresses(addresses.to_vec(), MAX_TTL);
        }
        // Behind a company's proxy, outside names often do not resolve, and need not.
        let (through_company, direct) = self.count_ports(name);
        let placeholder = || Answer::Addresses(vec![PLACEHOLDER_ADDRESS], MAX_TTL);
        if through_company > 0 && direct == 0 {
            return placeholder();
        }
        match self.upstream.look_up(name, family).await {
            Answer::NoSuchName | Answer::Failure if through_company > 0 => placeholder(),
            answer => answer,
        }
    }

    /// Counts the open ports of `name` that are reached through the company's proxy, and those that are not. Both are
    /// zero if that proxy is not used for the name.
    fn count_ports(&self, name: &Domain) -> (usize, usize) {
        let table = self.table.borrow();
        if table.company_port(name).is_some() || !(self.uses_company_proxy)(name) {
            return (0, 0);
        }
        let open = table.policy.ports_of_name(name).unwrap_or_default();
        let through_company = open.iter().filter(|(port, _)| port.proxied).count();
        (through_company, open.len() - through_company)
    }
}
