//! The refusals in a log that still matter to the user, grouped by host.

use crate::{Event, Outcome};
use serde::{Deserialize, Serialize};
use yolo_policy::{Change, Entry, Refusal, RefusalKind};

const MAX_HOSTS: usize = 64;
const MAX_REASONS: usize = 4;
/// How long a request waits for the user's answer.
pub const WAIT_SECONDS: u64 = 60;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Refusals {
    /// In the order in which they were first refused.
    pub hosts: Vec<RefusedHost>,
    /// The refusals for which `hosts` has no room.
    pub left_out: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedHost {
    /// It has a port only if that is no web port. For a limit that was hit, it says what was asked for.
    pub name: String,
    pub is_limit: bool,
    pub count: u64,
    /// Each different reason, a secret first. There is at least one.
    pub reasons: Vec<Refusal>,
    /// When a request began to wait for the user's answer, if one waits now. In seconds since 1970.
    pub waits_since: Option<u64>,
    /// What the user may be asked to allow. There is none once a rule other than the allowlist has refused the host.
    pub offer: Option<Entry>,
}

impl Refusals {
    pub fn of(events: impl IntoIterator<Item = Event>) -> Self {
        let mut refusals = Self::default();
        events.into_iter().for_each(|event| refusals.add(event));
        refusals
    }

    pub fn add(&mut self, Event { time, guard, target, outcome, .. }: Event) {
        let without_web_port = target.strip_suffix(":443").or(target.strip_suffix(":80"));
        let name = without_web_port.unwrap_or(&target);
        match outcome {
            Outcome::Allowed { .. } => {}
            Outcome::Failed(refusal) if refusal.permit.is_none() => {}
            Outcome::Refused(refusal) | Outcome::Failed(refusal) if refusal.is(RefusalKind::Routine) => {}
            Outcome::Refused(refusal) | Outcome::Failed(refusal) => {
                match self.host(name, refusal, guard == "init", None) {
                    Some(host) => host.count += 1,
                    None => self.left_out += 1,
                }
            }
            Outcome::Waiting(refusal) => _ = self.host(name, refusal, false, Some(time / 1_000_000)),
            Outcome::Waited => {
                self.hosts.iter_mut().filter(|host| host.name == name).for_each(|host| host.waits_since = None);
            }
            Outcome::Changed(change) => self.remove_answered(&change),
        }
    }

    pub fn count(&self) -> u64 {
        self.hosts.iter().map(|host| host.count).sum::<u64>() + self.left_out
    }

    /// Finds or adds the host, and gives it this reason. It returns `None` if there is no room.
    fn host(
        &mut self,
        name: &str,
        refusal: Refusal,
        is_limit: bool,
        waits_since: Option<u64>,
    ) -> Option<&mut RefusedHost> {
        if let Some(known) = self.hosts.iter().position(|host| host.name == name) {
            let host = &mut self.hosts[known];
            host.waits_since = waits_since.or(host.waits_since);
            host.add_reason(refusal);
            return Some(host);
        }
        let offer = refusal.entry.as_deref().filter(|_| refusal.is(RefusalKind::Unlisted)).cloned();
        let new = RefusedHost { name: name.to_owned(), is_limit, count: 0, reasons: vec![refusal], waits_since, offer };
        if self.hosts.len() == MAX_HOSTS {
            let (least, _) = self.hosts.iter().enumerate().rev().min_by_key(|(_, host)| host.urgency())?;
            if self.hosts[least].urgency() >= new.urgency() {
                return None;
            }
            self.left_out += self.hosts.remove(least).count;
        }
        self.hosts.push(new);
        self.hosts.last_mut()
    }

    fn remove_answered(&mut self, change: &Change) {
        for host in &mut self.hosts {
            host.reasons.retain(|refusal| !refusal.entry.as_ref().is_some_and(|entry| change.decides(entry)));
        }
        self.hosts.retain(|host| !host.reasons.is_empty());
    }
}

impl RefusedHost {
    /// A flood pushes out only what is less urgent than itself.
    pub fn urgency(&self) -> impl Ord + use<> {
        let has_secret = self.reasons.iter().any(|refusal| refusal.is(RefusalKind::Secret));
        (self.waits_since.is_some(), self.is_limit, has_secret, self.offer.is_none())
    }

    fn add_reason(&mut self, refusal: Refusal) {
        if !refusal.is(RefusalKind::Unlisted) {
            self.offer = None;
        }
        // The same reason comes with a permit and without one.
        let says_all_of =
            |one: &Refusal, other: &Refusal| one == other || (one.reason == other.reason && other.permit.is_none());
        if self.reasons.iter().any(|known| says_all_of(known, &refusal)) {
            return;
        }
        self.reasons.retain(|known| !says_all_of(&refusal, known));
        self.reasons.push(refusal);
        self.reasons.sort_by_key(|refusal| !refusal.is(RefusalKind::Secret));
        self.reasons.truncate(MAX_REASONS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use yolo_policy::{Destination, Layer, List, Policy, Site};

    fn event(target: &str, outcome: Outcome) -> Event {
        Event { time: 7_000_000, guard: "proxy".into(), target: target.into(), request: None, outcome }
    }

    fn refusal(host: &str, port: u16) -> Refusal {
        let policy = Policy::new(vec![Layer::defaults()]);
        policy.verdict(&Destination::parse(host).unwrap(), port, &Site::default()).unwrap_err()
    }

    fn refused(host: &str, port: u16) -> Event {
        event(&format!("{host}:{port}"), Outcome::Refused(refusal(host, port)))
    }

    fn changed(list: List, entry: &str) -> Event {
        event(entry, Outcome::Changed(Change { list, entry: entry.parse().unwrap() }))
    }

    fn names(refusals: &Refusals) -> Vec<(&str, u64)> {
        refusals.hosts.iter().map(|host| (&*host.name, host.count)).collect()
    }

    #[test]
    fn host_is_listed_once_whichever_guard_refused_it() {
        let by_gate = event("a.example", Outcome::Refused(refusal("a.example", 443)));
        let refusals =
            Refusals::of([by_gate, refused("a.example", 80), refused("a.example", 5432), refused("a.example", 443)]);
        assert_eq!(names(&refusals), [("a.example", 3), ("a.example:5432", 1)]);
        assert_eq!(refusals.hosts[0].reasons.len(), 1);
    }

    #[test]
    fn host_that_was_allowed_since_is_left_out() {
        let refusals = Refusals::of([
            refused("a.example", 443),
            refused("x.b.example", 443),
            refused("a.example", 5432),
            changed(List::Allow, "a.example"),
            changed(List::ReadOnly, "*.b.example"),
        ]);
        assert_eq!(names(&refusals), [("a.example:5432", 1)]);
    }

    #[test]
    fn what_is_closed_on_purpose_is_neither_listed_nor_advised() {
        let hosts = [("github.com", 22), ("mcp-proxy.anthropic.com", 443), ("http-intake.logs.us5.datadoghq.com", 443)];
        assert_eq!(Refusals::of(hosts.map(|(host, port)| refused(host, port))), Refusals::default());
        assert_eq!(hosts.map(|(host, port)| refusal(host, port).permit), [None, None, None]);
    }

    #[test]
    fn denied_host_and_one_that_was_sent_a_secret_are_not_offered() {
        let secret = event("a.example:443", Outcome::Refused(Refusal::new("a token").of_kind(RefusalKind::Secret)));
        let events = [refused("a.example", 443), secret, refused("pastebin.com", 443), refused("b.example", 443)];
        let offers: Vec<_> = Refusals::of(events).hosts.into_iter().map(|host| host.offer.is_some()).collect();
        assert_eq!(offers, [false, false, true]);
    }

    #[test]
    fn host_that_was_denied_and_then_allowed_is_left_out() {
        let denied = event("a.example:443", Outcome::Refused(Refusal::allow("denied", &"a.example".parse().unwrap())));
        assert_eq!(Refusals::of([denied.clone()]).hosts[0].offer, None);
        assert_eq!(Refusals::of([denied, changed(List::Allow, "a.example")]), Refusals::default());
    }

    #[test]
    fn flood_of_any_kind_hides_no_secret() {
        let other = |target: &str, number| event(target, Outcome::Refused(Refusal::new(format!("reason {number}"))));
        let mut refusals = Refusals::of((0..100).map(|number| other(&format!("h{number}"), 0)));
        let secret = Refusal::new("a token").of_kind(RefusalKind::Secret);
        refusals.add(event("a.example", Outcome::Refused(secret.clone())));
        (0..100).for_each(|number| refusals.add(other("a.example", number)));
        assert_eq!(refusals.hosts[MAX_HOSTS - 1].reasons[0], secret);
    }

    #[test]
    fn flood_is_bounded_and_hides_no_request_that_waits() {
        let mut refusals = Refusals::of((0..200).map(|number| refused(&format!("h{number}.example"), 443)));
        refusals.add(event("late.example:443", Outcome::Waiting(refusal("late.example", 443))));
        assert_eq!((refusals.hosts.len(), refusals.count()), (MAX_HOSTS, 200));
        assert_eq!(refusals.hosts[MAX_HOSTS - 1].waits_since, Some(7));
        refusals.add(event("late.example:443", Outcome::Waited));
        assert_eq!(refusals.hosts[MAX_HOSTS - 1].waits_since, None);
    }
}
