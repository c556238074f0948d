//! yolo beside its peers. With no argument every part runs, and `docs/performance.md` gets the results.

mod boot;
mod dns;
mod kubernetes;
mod ports;
mod proxy;
mod report;
mod runtimes;
mod workspace;

use report::Report;
use std::{env, thread};

type Part = fn(&mut Report);

const PARTS: [(&str, Part); 11] = [
    ("boot", boot::beside_peers),
    ("start", runtimes::start),
    ("workspace", workspace::large_project),
    ("entries", boot::with_many_entries),
    ("dns", dns::answers),
    ("proxy", proxy::beside_peers),
    ("load", proxy::under_load),
    ("ports", ports::added_time),
    ("npm", runtimes::install),
    ("branches", runtimes::branches),
    ("kubernetes", kubernetes::sandboxes),
];

fn main() {
    let wanted: Vec<_> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let names = PARTS.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the parts are {names:?}");
    let mut report = Report::default();
    for (_, part) in PARTS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|one| one == name)) {
        // Each part gets its own thread, because a thread never leaves a bed's namespaces.
        thread::scope(|scope| scope.spawn(|| part(&mut report)).join().unwrap());
    }
    report.finish(wanted.is_empty());
}

/// Returns the median of each figure that `round` measures. They take turns, so a busy moment affects all alike.
fn in_turns<const N: usize>(rounds: usize, round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let mut all: Vec<_> = std::iter::repeat_with(round).take(rounds).collect();
    std::array::from_fn(|n| all.select_nth_unstable_by(rounds / 2, |a, b| a[n].total_cmp(&b[n])).1[n])
}
