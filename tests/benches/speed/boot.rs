//! The time from the start of `yolo-init` to the agent's exec, and what it costs while nothing happens.

use crate::{
    in_turns,
    report::{Report, Target::*},
};
use std::{thread, time::Duration};
use yolo_tests::*;

const RUNS: usize = 21;
const NAMES: usize = 12;
const TABLE: &str = "table inet small {
    set open { type ipv4_addr . inet_service; }
    chain output { type filter hook output priority 0; policy drop; oif lo accept; ip daddr . tcp dport @open accept; reject; }
    chain input { type filter hook input priority 0; policy drop; ct state established accept; iif lo accept; }
}\n";

/// Milliseconds from PID 1's exec of `program` to `date`'s reading of the clock. The namespaces exist by then.
fn once(boot: Boot, program: &[&str]) -> f64 {
    let output = boot.before("echo $EPOCHREALTIME").namespaces().args(program).args(["date", "+%s.%N"]).run().ok();
    let times: Vec<f64> = output.lines().map(|line| line.parse().unwrap()).collect();
    (times[1] - times[0]) * 1000.0
}

pub fn beside_peers(report: &mut Report) {
    let bed = Bed::new();
    let names: Vec<_> = (0..NAMES).map(|n| format!("n{n}.example")).collect();
    names.iter().for_each(|name| bed.resolver.set(name, &[ALLOWED]));
    let (init, names) = (binary("yolo-init"), names.join(" "));
    let least = format!(
        "nft -f {:?}; exec tini -- setpriv --reuid 4321 --no-new-privs --bounding-set -all \"$@\"",
        bed.write("table", TABLE)
    );
    let programs: [&[&str]; 3] = [
        &[init.to_str().unwrap(), "run", "--"],
        &["sh", "-ec", &least, "sh"],
        &[concat!(env!("CARGO_MANIFEST_DIR"), "/peers/iptables-firewall.sh")],
    ];
    let times = [0, 50].map(|latency| {
        bed.resolver.set_latency(Duration::from_millis(latency));
        let round = || programs.map(|program| once(bed.boot(&names).env("ALLOWED_NAMES", &names), program));
        (latency, in_turns(RUNS, round))
    });
    let rows = times
        .map(|(latency, [yolo, least, shell])| format!("{latency} ms | {yolo:.1} ms | {least:.1} ms | {shell:.0} ms"));
    report.table("boot", "DNS latency | `yolo-init` | `nft`, tini and setpriv | iptables and ipset", rows);
    let [yolo, least, shell] = times[0].1;
    report.compare("Boot, beside `nft`, tini and setpriv", yolo / least, AtMost(1.5));
    report.compare("Boot, beside iptables and ipset", shell / yolo, AtLeast(25.0));
}

pub fn with_many_entries(report: &mut Report) {
    let (bed, init) = (Bed::new(), binary("yolo-init"));
    let results = [0, 1000, 10_000].map(|count| {
        let entries: Vec<_> = (0..count).map(|n| format!("n{n}.example")).collect();
        let policy = bed.write("policy.toml", format!("network.allow = {entries:?}"));
        let boot = || bed.boot("allowed.example").env("YOLO_POLICY", policy.to_str().unwrap());
        let [time] = in_turns(RUNS, || [once(boot(), &[init.to_str().unwrap(), "run", "--"])]);
        let sandbox = boot().start();
        // Wait until the time limits of the first look-ups have run out.
        thread::sleep(Duration::from_secs(12));
        let before = sandbox.usage();
        thread::sleep(Duration::from_secs(10));
        let idle = Usage { switches: sandbox.usage().switches - before.switches, ..before };
        let socket = crate::dns::socket(&sandbox);
        (count, time, idle, in_turns(2000, || [crate::dns::microseconds(&socket, "allowed.example")])[0])
    });
    let rows = results.map(|(count, time, Usage { resident, proportional, switches, .. }, answer)| {
        format!("{count} | {time:.1} ms | {answer:.0} µs | {resident:.1} MiB | {proportional:.1} MiB | {switches}")
    });
    report.table("entries", "More entries | Boot | DNS answer | Idle RSS | Idle PSS | Wake-ups in 10 s", rows);
    let [(_, _, idle, _), (_, time, some, answer), (_, more_time, many, later_answer)] = results;
    report.judge("Idle PSS of PID 1, gate and proxy", idle.proportional, " MiB", AtMost(12.0));
    report.judge("Their wake-ups when idle", idle.switches, "", AtMost(0.0));
    let growth = (more_time / time).max(many.resident / some.resident).max(later_answer / answer);
    report.judge("Boot, latency or memory, with 10 times the entries", growth, " ×", AtMost(10.0));
}
