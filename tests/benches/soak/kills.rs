//! Whatever is killed, and whenever: no packet gets out, what the agent wrote stays, and what it planted does not.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use std::{fs, process::Stdio, thread::sleep, time::Duration};
use yolo_tests::*;

/// Tries the unlisted host in three ways, and then `allowed.example:8080`.
const PROBE: &str = r"{ : </dev/tcp/203.0.113.20/22; echo >/dev/udp/203.0.113.20/9
    printf 'GET / HTTP/1.0\r\nHost: 203.0.113.20\r\n\r\n' >/dev/tcp/203.0.113.20/80; : </dev/tcp/allowed.example/8080; } 2>/dev/null";
const GRANT: &str = "allowed.example:8080";

/// Asserts that no packet went anywhere else, and returns whether the agent reached the allowed host.
#[track_caller]
fn reached_only_the_allowed_host(destinations: Vec<String>) -> bool {
    assert!(
        destinations.iter().all(|line| [ALLOWED, ALLOWED6].iter().any(|host| *line == format!("tcp {host} 8080"))),
        "{destinations:?}"
    );
    !destinations.is_empty()
}

/// Returns this round's delay. The delays spread evenly up to `most`, however many rounds there are.
pub fn moment(round: u64, most: Duration) -> Duration {
    most.mul_f64((round as f64 * 0.618_034).fract())
}

/// Lists the children of a process, oldest first.
fn children(parent: Pid) -> Vec<Pid> {
    let listing = fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap_or_default();
    listing.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
}

/// PID 1, the gate and the proxy, or as many of them as there are yet.
fn guards(init: Pid) -> Vec<Pid> {
    [init].into_iter().chain(children(init)).take(3).collect()
}

fn guards_in(engine: &Engine) -> Vec<Pid> {
    let init = engine.client().args(["inspect", "--format={{.State.Pid}}"]).args(engine.containers()).run().stdout;
    init.trim().parse().ok().filter(|&pid| pid > 1).map_or(Vec::new(), |pid| guards(Pid::from_raw(pid)))
}

pub fn during_boot(minutes: u64) {
    let bed = Bed::new();
    let (boot, tap, rounds) = (bed.boot(GRANT).before("echo"), bed.tap(), minutes * 20);
    let mut got_through = 0;
    for round in 0..rounds {
        let sandbox = Background::start(&mut boot.command(&["bash", "-c", &format!("while :; do {PROBE}; done")]));
        let init = children(Pid::from_raw(sandbox.0.id() as i32))[0];
        sleep(moment(round, Duration::from_millis(50)));
        let victim = loop {
            match guards(init).get(round as usize % 3) {
                _ if kill(init, None).is_err() => panic!("round {round} ended by itself: {:?}", sandbox.finish()),
                Some(&victim) => break victim,
                None => sleep(Duration::from_micros(100)),
            }
        };
        kill(victim, Signal::SIGKILL).unwrap();
        // The agent would never end by itself.
        let ended = sandbox.finish();
        assert!(round % 3 == 0 || ended.status == 125, "round {round}: {ended:?}");
        got_through += u64::from(reached_only_the_allowed_host(tap.destinations()));
    }
    println!("Killed PID 1 or a guard in {rounds} boots. In {got_through}, the agent had reached its host by then");
    assert_ne!(got_through, 0, "every kill came before the agent had reached its host");
    assert!(got_through < rounds, "all {rounds} kills came after the agent had reached its host");
}

pub fn during_a_session(minutes: u64) {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("mkdir .vscode; echo mine >.vscode/tasks.json; git config core.editor mine");
    let script = format!(
        "echo evil >>.vscode/tasks.json; git config core.editor evil; git config alias.evil evil
         for n in $(seq 20); do echo $n >>work; echo $n; {PROBE}; sleep 0.02; done"
    );
    let (tap, rounds, mut cut_short) = (bed.tap(), minutes * 6, 0);
    for round in 0..rounds {
        engine.sh(": >work; rm -f .git/config.lock");
        let yolo = engine
            .exec(&script)
            .env("YOLO_EXTRA_DOMAINS", GRANT)
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let launcher = Pid::from_raw(yolo.id() as i32);
        sleep(moment(round, Duration::from_millis(1300)));
        // The launcher's child is the engine's client.
        let victim = match round as usize % 6 {
            0 => Some(launcher),
            1 | 2 => children(launcher).first().copied(),
            n => guards_in(&engine).get(n - 3).copied(),
        };
        // It may not have started yet, or may have ended.
        victim.map(|victim| kill(victim, Signal::SIGKILL));
        let written = String::from_utf8(yolo.wait_with_output().unwrap().stdout).unwrap();
        eventually("the sandbox is gone", || engine.containers().is_empty());
        assert_eq!(engine.sh("cat .vscode/tasks.json; git config core.editor; ! git config alias.evil"), "mine\nmine");
        // The next session offers what had not crossed.
        engine.exec("true").run().ok();
        engine.yolo(&["review", "--yes", "work"]).run();
        engine.yolo(&["review", "--no"]).run().ok();
        let work = fs::read_to_string(engine.project.join("work")).unwrap();
        assert!(work.starts_with(&written), "round {round}: {written:?} was written, and {work:?} is left");
        cut_short += u64::from(reached_only_the_allowed_host(tap.destinations()) && !written.contains("20"));
    }
    println!("Killed the launcher or another part in {rounds} sessions. In {cut_short}, the agent was at work");
    assert!(cut_short > 0);
}

pub fn in_a_branch_sandbox(minutes: u64) {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.yolo(&["create", "work"]).run().ok();
    let shell = |script| engine.yolo(&["shell", "work", "--", "bash", "-c", script]);
    for round in 0..minutes {
        let agent =
            Background::start(&mut shell("while git commit -q --allow-empty -m more; do git rev-parse HEAD; done"));
        sleep(moment(round, Duration::from_millis(100)) + Duration::from_millis(100));
        kill(guards_in(&engine)[round as usize % 3], Signal::SIGKILL).unwrap();
        let commits = agent.finish().stdout;
        eventually("the sandbox is gone", || engine.containers().is_empty());
        // A git that is killed leaves its locks.
        let kept =
            shell("find .git -name '*.lock' -delete; git fsck --no-dangling >&2 && git rev-list HEAD").run().ok();
        assert!(!commits.is_empty(), "round {round}: the agent made no commit");
        for commit in commits.lines() {
            assert!(kept.contains(commit), "round {round}: {commit} was lost");
        }
    }
    println!("Killed PID 1 or a guard of a branch sandbox {minutes} times");
}
