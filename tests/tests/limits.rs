//! The limits on memory and processes stop the agent and spare the guards, and the user is told.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use std::fs;
use yolo_tests::*;

/// Fills 300 MiB, and no more.
const FILL_MEMORY: &str = "python3 -c 'b\"x\" * (300 << 20)'";
const EXPLANATION: &str = "blocked more memory: the memory limit of 128 MiB was hit, so the kernel killed a process \
    (status 137). To permit it: yolo --memory 256m";

fn with_128_mebibytes(engine: &Engine, script: &str) -> Ran {
    engine.yolo(&["--memory", "128m", "--allow", "allowed.example", "exec", "--", "bash", "-c", script]).run()
}

#[test]
fn agent_and_entered_command_are_killed_for_memory_before_init_and_the_guards() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    let score = |pid: Pid| fs::read_to_string(format!("/proc/{pid}/oom_score_adj")).unwrap();
    assert_eq!(score(sandbox.process_of(4321)), "1000\n");
    assert_eq!(sandbox.sh("cat /proc/self/oom_score_adj").ok(), "1000");
    for pid in [sandbox.init, sandbox.process_of(65001), sandbox.process_of(65002)] {
        assert_eq!(score(pid), score(Pid::this()));
    }
}

#[test]
fn agent_is_killed_first_under_rootless_podman_too() {
    let (_bed, engine) = Engine::with_bed(Kind::RootlessPodman);
    assert_eq!(engine.exec("cat /proc/self/oom_score_adj").run().ok(), "1000");
}

#[test]
fn summary_explains_an_agent_that_was_killed_for_memory() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let ran = with_128_mebibytes(&engine, &format!("exec {FILL_MEMORY}"));
    assert_eq!(ran.status, 137, "{ran:?}");
    assert_contains(&ran.stderr, EXPLANATION);

    let other_kill = with_128_mebibytes(&engine, "kill -KILL $$");
    assert_eq!(other_kill.status, 137, "{other_kill:?}");
    assert_lacks(&other_kill.stderr, "memory");
}

#[test]
fn guards_outlive_processes_that_are_each_smaller_than_a_guard() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    // Each holds a buffer of 2 MiB while it waits to write. By size alone, the kernel would choose a guard.
    let script = "for _ in {1..100}; do dd if=/dev/zero bs=2M count=1 status=none & done | sleep 5";
    let ran = with_128_mebibytes(&engine, script);
    assert_contains(&ran.stderr, "the memory limit of 128 MiB was hit");
    assert_lacks(&ran.stderr, "died");
}

#[test]
fn guards_keep_working_after_a_command_was_killed_for_memory() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let ran = with_128_mebibytes(&engine, &format!("{FILL_MEMORY}; echo $?; curl -sS https://allowed.example"));
    assert_starts_with(&ran.stdout, "137\nhello from allowed.example");
    assert_contains(&ran.stderr, EXPLANATION);
}

#[test]
fn fork_bomb_stops_at_4096_while_the_guards_work_and_the_sandbox_can_be_ended() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    // The bomb doubles 13 times at most. After it, bash can't start a process, and makes the request itself.
    let script = r#"exec 3< <(perl -e 'defined fork or syswrite STDOUT, "full\n" for 1..13; sleep 300')
        read -r <&3
        exec 4<>/dev/tcp/allowed.example/80
        printf 'GET / HTTP/1.1\r\nHost: allowed.example\r\n\r\n' >&4
        read -r response <&4
        echo "$response" >&2
        echo ready
        read -r"#;
    let mut yolo = engine.yolo(&["--memory", "3g", "--allow", "allowed.example", "exec", "--", "bash", "-c", script]);
    let mut running = Background::start(&mut yolo);
    kill(Pid::from_raw(running.0.id() as i32), Signal::SIGTERM).unwrap();
    eventually("the sandbox has ended", || running.0.try_wait().unwrap().is_some());
    let ran = running.finish();
    assert_contains(&ran.stderr, "HTTP/1.1 200");
    assert_contains(&ran.stderr, "the limit of 4096 processes and threads was hit");
    assert_eq!(ran.status, 143, "{ran:?}");
    engine.wait_until_no_container_is_left();
}

#[test]
fn sandbox_has_three_quarters_of_the_memory_and_a_large_dev_shm() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let script = "cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null
                  head -c 300M /dev/zero >/dev/shm/large";
    let limit: u64 = engine.exec(script).run().ok().parse().unwrap();
    let all: u64 = engine.client().args(["info", "--format={{.MemTotal}}"]).run().ok().parse().unwrap();
    assert_eq!(limit >> 20, (all >> 20) * 3 / 4);
}
