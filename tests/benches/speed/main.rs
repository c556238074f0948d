//! yolo beside its peers. Arguments choose the parts, and `docs/internals/performance.md` gets their results.

mod boot;
mod commands;
mod containers;
mod dns;
mod git;
mod image;
mod kubernetes;
mod ports;
mod projects;
mod proxy;
mod report;
mod runtimes;
mod vm;
mod workspace;

use report::Report;
use std::thread;

type Part = fn(&mut Report);

const PARTS: [(&str, Part); 18] = [
    ("boot", boot::beside_peers),
    ("start", runtimes::start),
    ("workspace", workspace::large_project),
    ("crossing", workspace::git_and_depth),
    ("vm", vm::copy_beside_a_share),
    ("history", workspace::long_history),
    ("commands", commands::with_ten_times_the_work),
    ("git", git::pushes),
    ("image", image::after_a_change),
    ("entries", boot::with_many_entries),
    ("dns", dns::answers),
    ("proxy", proxy::beside_peers),
    ("load", proxy::under_load),
    ("ports", ports::added_time),
    ("containers", containers::beside_the_hosts),
    ("npm", runtimes::install),
    ("branches", runtimes::branches),
    ("kubernetes", kubernetes::sandboxes),
];

fn main() {
    for part in yolo_tests::parts_in_arguments(&PARTS) {
        let mut report = Report::default();
        // Each part gets its own thread, because a thread never leaves a bed's namespaces.
        thread::scope(|scope| scope.spawn(|| part(&mut report)).join().unwrap());
        report.write();
    }
}

/// Returns the median of each figure that `round` measures. They take turns, so a busy moment affects all alike.
fn in_turns<const N: usize>(rounds: usize, round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let mut all: Vec<_> = std::iter::repeat_with(round).take(rounds).collect();
    std::array::from_fn(|n| all.select_nth_unstable_by(rounds / 2, |a, b| a[n].total_cmp(&b[n])).1[n])
}
