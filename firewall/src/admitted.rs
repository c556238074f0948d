//! The gate's record of the answers that it has given. The kernel's sets are made from it.

use std::{
    cmp::Reverse,
    collections::HashMap,
    net::IpAddr,
    time::{Duration, Instant},
};
use yolo_policy::Domain;

/// The longest TTL that the gate hands out.
pub const MAX_TTL: Duration = Duration::from_secs(60);
/// How long the kernel keeps an element. Clients cache answers far past their TTL.
pub const LIFETIME: Duration = Duration::from_secs(2 * 3600);
/// An answer renews an element that has no more than this left.
const RENEW_WITHIN: Duration = Duration::from_secs(3600);
const CAPACITY: usize = 8192;

/// When each answer expires. An expired one stays, so that the log can still put a name to its address.
#[derive(Default)]
pub struct Admitted(HashMap<(Domain, IpAddr), Times>);

struct Times {
    asked: Instant,
    expiry: Instant,
}

impl Admitted {
    /// Records an answer, and returns whether the kernel's sets need updating.
    pub fn admit(&mut self, name: &Domain, address: IpAddr, now: Instant) -> bool {
        let times = self.0.entry((name.clone(), address)).or_insert(Times { asked: now, expiry: now });
        let is_due = times.expiry <= now + RENEW_WITHIN;
        *times = Times { asked: now, expiry: if is_due { now + LIFETIME } else { times.expiry } };
        is_due
    }

    /// If the record is over its capacity, forgets the older half and returns true.
    pub fn make_room(&mut self) -> bool {
        if self.0.len() <= CAPACITY {
            return false;
        }
        let mut times: Vec<_> = self.0.values().map(|times| times.expiry).collect();
        let middle = *times.select_nth_unstable(CAPACITY / 2).1;
        self.0.retain(|_, times| times.expiry >= middle);
        true
    }

    /// The answers that have not expired, each with the time that it has left, rounded down to seconds.
    pub fn answers(&self, now: Instant) -> impl Iterator<Item = (&Domain, IpAddr, Duration)> {
        self.0.iter().filter_map(move |((name, address), Times { expiry, .. })| {
            let seconds = expiry.saturating_duration_since(now).as_secs();
            (seconds > 0).then_some((name, *address, Duration::from_secs(seconds)))
        })
    }

    /// Ends the answers that `is_closed` picks. Only a new answer opens such an address again.
    pub fn expire(&mut self, now: Instant, is_closed: impl Fn(&Domain, IpAddr) -> bool) {
        for ((name, address), Times { expiry, .. }) in &mut self.0 {
            if is_closed(name, *address) {
                *expiry = now.min(*expiry);
            }
        }
    }

    /// The names that have led to `address`, each with when it was last asked for, the latest first.
    pub fn names_of(&self, address: IpAddr) -> Vec<(&Domain, Instant)> {
        let answers = self.0.iter().filter(|((_, its_address), _)| *its_address == address);
        let mut names: Vec<_> = answers.map(|((name, _), times)| (name, times.asked)).collect();
        names.sort_by_key(|(_, asked)| Reverse(*asked));
        names
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::Ipv4Addr;

    fn admit(admitted: &mut Admitted, address: u32, now: Instant) -> bool {
        admitted.admit(&Domain::from_ascii("a.example").unwrap(), Ipv4Addr::from_bits(address).into(), now)
    }

    #[test]
    fn answer_is_renewed_long_before_it_expires() {
        let mut admitted = Admitted::default();
        let start = Instant::now();
        let due =
            [start, start + RENEW_WITHIN / 2, start + LIFETIME - RENEW_WITHIN].map(|now| admit(&mut admitted, 1, now));
        assert_eq!(due, [true, false, true]);
    }

    fn times_left(admitted: &Admitted, now: Instant) -> Vec<Duration> {
        admitted.answers(now).map(|(_, _, left)| left).collect()
    }

    #[test]
    fn answer_has_only_the_rest_of_its_lifetime() {
        let mut admitted = Admitted::default();
        let start = Instant::now();
        admit(&mut admitted, 1, start);
        assert_eq!(times_left(&admitted, start + MAX_TTL), [LIFETIME - MAX_TTL]);
        assert_eq!(times_left(&admitted, start + LIFETIME - Duration::from_micros(1)), []);
        assert_eq!(times_left(&admitted, start + 2 * LIFETIME), []);
    }

    #[test]
    fn closed_answer_is_opened_by_the_next_one() {
        let mut admitted = Admitted::default();
        let start = Instant::now();
        admit(&mut admitted, 1, start);
        admitted.expire(start, |_, _| true);
        assert_eq!(times_left(&admitted, start), []);
        assert!(admit(&mut admitted, 1, start));
    }

    #[test]
    fn full_record_forgets_the_oldest() {
        let mut admitted = Admitted::default();
        let start = Instant::now();
        for n in 0..=CAPACITY as u32 {
            assert!(!admitted.make_room());
            admit(&mut admitted, n, start + Duration::from_millis(n.into()));
        }
        assert!(admitted.make_room());
        assert!(!admit(&mut admitted, CAPACITY as u32, start + MAX_TTL));
        assert!(admit(&mut admitted, 0, start + MAX_TTL));
    }
}
