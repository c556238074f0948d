//! What the user is told of a session's refusals, at its end.

use std::cmp::Reverse;
use yolo_protocol::{
    Event,
    refusals::{Refusals, RefusedHost},
};

const MOST_HOSTS: usize = 8;

/// What was refused and is still closed, how often, and how to allow it.
pub fn refusals(events: Vec<Event>) -> Vec<String> {
    let Refusals { mut hosts, left_out } = Refusals::of(events);
    hosts.sort_by_key(|host| Reverse((host.urgency(), host.count)));
    let mut lines: Vec<_> = hosts.iter().take(MOST_HOSTS).map(line).collect();
    let more = hosts.iter().skip(MOST_HOSTS).map(|host| host.count).sum::<u64>() + left_out;
    lines.extend((more > 0).then(|| format!("and {more} more; see `yolo log --refused`")));
    lines
}

pub fn line(RefusedHost { name, count, reasons, .. }: &RefusedHost) -> String {
    let times = if *count > 1 { format!(" {count} times") } else { String::new() };
    let reasons: Vec<_> = reasons.iter().map(ToString::to_string).collect();
    format!("blocked {name}{times}: {}", reasons.join("\n      also: "))
}
