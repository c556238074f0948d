//! `yolo-init` as PID 1: what the agent is left with, how it is supervised, and how boot fails.

use nix::sys::signal::{Signal, kill};
use yolo_tests::*;

const GATE_UID: u32 = 65001;
const PROXY_UID: u32 = 65002;
const PRINT_PRIVILEGES: &str =
    "grep -E '^(Uid|Gid|Groups|Cap...|NoNewPrivs|Seccomp|SigBlk):' /proc/self/status | tr -s '\t \n' ' '";
const NO_PRIVILEGES: &str = "Uid: 4321 4321 4321 4321 Gid: 4321 4321 4321 4321 Groups: SigBlk: 0000000000000000 \
    CapInh: 0000000000000000 CapPrm: 0000000000000000 CapEff: 0000000000000000 CapBnd: 0000000000000000 \
    CapAmb: 0000000000000000 NoNewPrivs: 1 Seccomp: 2";
/// Tries to start 200 child processes, and prints how many it could start.
const COUNT_FORKS: &str = "exec python3 -c '
import os, time
for started in range(201):
    try:
        if os.fork() == 0: os.closerange(0, 3); time.sleep(60); os._exit(0)
    except OSError: break
print(started)'";

#[test]
fn agent_and_entered_command_have_no_privilege() {
    let bed = Bed::new();
    let generous = "setpriv --groups 4,27 --inh-caps +net_admin --ambient-caps +net_admin";
    assert_eq!(bed.boot("").through(generous).run(PRINT_PRIVILEGES).ok(), NO_PRIVILEGES);
    let sandbox = bed.sandbox("");
    assert_eq!(sandbox.sh(PRINT_PRIVILEGES).ok(), NO_PRIVILEGES);
    assert_contains(&sandbox.sh("setpriv --dump").ok(), "noroot,noroot_locked,no_setuid_fixup,no_setuid_fixup_locked");
    assert_contains(&sandbox.sh("nft flush ruleset").stderr, "not permitted");
}

#[test]
fn init_and_guards_keep_what_they_need_and_are_out_of_the_agents_reach() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    let held = |pid| sh(&format!("grep CapPrm /proc/{pid}/status | cut -f 2"));
    eventually("PID 1 keeps only CAP_KILL", || held(sandbox.init) == "0000000000000020");
    assert_eq!(held(sandbox.process_of(GATE_UID)), "0000000000001000");
    assert_eq!(held(sandbox.process_of(PROXY_UID)), "0000000000000000");
    let tries = sandbox.sh("for pid in 1 $(pgrep -u 65001,65002); do kill -9 $pid; cat /proc/$pid/environ; done");
    assert_eq!(tries.stderr.matches("not permitted").count(), 3, "{tries:?}");
    assert_eq!(tries.stderr.matches("denied").count(), 3, "{tries:?}");
}

#[test]
fn setuid_program_gains_nothing() {
    let bed = Bed::new();
    let setuid_id = "install -m 4755 /usr/bin/id /run/id";
    assert_eq!(bed.boot("").before(setuid_id).run("/run/id -u").ok(), "4321");
    let unconfined =
        bed.boot("").before(setuid_id).namespaces().args(["setpriv", "--reuid=4321", "/run/id", "-u"]).run();
    assert_eq!(unconfined.ok(), "0");
}

#[test]
fn agent_makes_no_setuid_file() {
    let bed = Bed::new();
    let script = "cd; touch a b; chmod 4755 a; chmod 755 b; install -m 4755 b c
                  python3 -c 'import os; os.open(\"d\", os.O_CREAT, 0o4755)'; find . -type f -perm /4000; find b -perm 755";
    assert_eq!(bed.boot("").run(script).ok(), "b");
}

#[test]
fn agent_cannot_take_the_relays_port_while_no_link_listens_there() {
    let listen = r#"python3 -c 'import socket; socket.create_server(("127.0.0.1", 61055), reuse_port=True)'"#;
    assert_contains(&Bed::new().boot("").run(listen).stderr, "Address already in use");
}

#[test]
fn seccomp_refuses_the_ways_round_the_firewall() {
    use nix::libc::*;
    let bed = Bed::new();
    // Sockets are only made, never connected. Unfiltered, each call gives another result than the one expected.
    let calls = [
        (SYS_socket, [AF_VSOCK, SOCK_STREAM, 0], EPERM),
        (SYS_socket, [AF_PACKET, 99, 0], EPERM),
        (SYS_socket, [AF_INET6, SOCK_STREAM, 0], 0),
        (SYS_unshare, [CLONE_NEWUSER, 0, 0], EPERM),
        (SYS_clone, [CLONE_NEWUSER | CLONE_FS, 0, 0], EPERM),
        (SYS_clone3, [0; 3], ENOSYS),
        (SYS_bpf, [-1, 0, 0], EPERM),
        (SYS_io_uring_setup, [0; 3], EPERM),
        (SYS_keyctl, [-1, 0, 0], EPERM),
        (SYS_ioctl, [-1, TIOCSTI as i32, 0], EPERM),
        (SYS_ioctl, [-1, TIOCLINUX as i32, 0], EPERM),
        (SYS_openat2, [-1, 0, 0], ENOSYS),
        #[cfg(target_arch = "x86_64")]
        (0x4000_0000 | SYS_socket, [AF_VSOCK, SOCK_STREAM, 0], EPERM),
        (SYS_ioctl, [-1, TIOCGWINSZ as i32, 0], EBADF),
    ];
    let sandbox = bed.sandbox("");
    for (number, [a, b, c], errno) in calls {
        let call = format!(
            "import ctypes; ctypes.CDLL(None, use_errno=True).syscall({number}, {a}, {b}, {c}); print(ctypes.get_errno())"
        );
        assert_eq!(sandbox.enter("python3").run_with_input(&call).ok(), errno.to_string(), "call {number}({a}, {b})");
    }
}

#[test]
fn agent_inherits_only_the_standard_streams() {
    let bed = Bed::new();
    assert_eq!(bed.boot("").before("exec 7</etc/shadow").run("ls /proc/$$/fd; true").ok(), "0\n1\n2");
}

#[test]
fn agent_has_a_name_a_home_and_can_reopen_its_streams() {
    let bed = Bed::new();
    let ran = bed.boot("").run("id -un; id -gn; echo $USER; touch ~/file && echo error >/dev/stderr");
    assert_eq!(ran.stdout, "agent\nagent\nagent\n");
    assert_eq!(ran.stderr, "error\n");
    assert_eq!(bed.boot("").env("YOLO_USER", "nobody").run("id -un").ok(), "nobody");
    assert_eq!(bed.boot("").env("YOLO_USER", "").before("useradd --no-log-init -M node").run("id -un").ok(), "node");
}

#[test]
fn exit_status_is_the_agents() {
    let bed = Bed::new();
    for (script, status) in [("exit 7", 7), ("kill -TERM $$", 143), ("kill -40 $$", 168), ("sleep 600 & exit 0", 0)] {
        assert_eq!(bed.boot("").run(script).status, status, "{script}");
    }
    assert_eq!(bed.boot("").command(&["no-such-program"]).run().status, 127);
    assert_eq!(bed.boot("").command(&["/etc/passwd"]).run().status, 126);
    assert_eq!(bed.sandbox("").sh("exit 9").status, 9);
}

#[test]
fn signals_are_forwarded() {
    let bed = Bed::new();
    for signal in [Signal::SIGTERM, Signal::SIGINT, Signal::SIGHUP, Signal::SIGUSR1, Signal::SIGWINCH] {
        let sandbox = bed.boot("").start_with(&format!("trap 'exit 42' {signal}; echo ready; sleep 600 & wait"));
        kill(sandbox.init, signal).unwrap();
        assert_eq!(sandbox.wait().status, 42, "{signal}");
    }
}

#[test]
fn hundreds_of_orphans_are_reaped() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    sandbox.sh("for n in $(seq 400); do (sleep 0.2 &); done").ok();
    eventually("one sleep is left", || sandbox.sh("pgrep -c sleep").ok() == "1");
}

#[test]
fn terminal_gives_input_size_ctrl_z_and_ctrl_c() {
    let bed = Bed::new();
    // A `read` may time out in the middle of a line.
    let agent = "trap 'stty size' WINCH; trap 'echo continued' CONT; trap 'exit 3' INT
                 echo ready; while :; do read -t 0.1 part && echo \"got $line$part\"; line+=$part; done";
    let boot = bed.boot("");
    let tmux = Tmux::start(&boot.command(&["bash", "-c", agent]));
    tmux.expect("ready");
    tmux.resize(77, 22);
    tmux.expect("22 77");
    tmux.send("C-z");
    tmux.expect("continued");
    tmux.send("this");
    tmux.send("Enter");
    tmux.expect("got this");
    tmux.send("C-c");
    tmux.expect("exit status 3");
}

#[test]
fn pids_limit_holds_by_cgroup_and_without_one() {
    let bed = Bed::new();
    for before in ["", "mount -t tmpfs -o ro tmpfs /sys/fs/cgroup"] {
        let sandbox = bed.boot("").env("YOLO_USER", "4400:4400").env("YOLO_PIDS_LIMIT", "50").before(before).start();
        // The agent and the entered command are two of the fifty.
        assert_eq!(sandbox.sh(COUNT_FORKS).ok(), "48", "{before}");
        let answer = sandbox.as_root().args(["dig", "+short", "@127.0.0.1", "api.anthropic.com"]).run();
        assert_eq!(answer.ok(), SERVICES, "the gate carries on");
    }
}

#[test]
fn pids_limit_is_not_used_up_by_the_same_user_elsewhere() {
    let bed = Bed::new();
    let boot = || bed.boot("").env("YOLO_USER", "4401:4401");
    let elsewhere = boot().start();
    assert_eq!(elsewhere.sh(COUNT_FORKS).ok(), "200");
    let limited = boot().env("YOLO_PIDS_LIMIT", "50").before("mount -t tmpfs -o ro tmpfs /sys/fs/cgroup");
    assert_eq!(limited.run(COUNT_FORKS).ok(), "49");
}

#[test]
fn agent_is_ended_when_a_guard_dies() {
    let bed = Bed::new();
    for (uid, name) in [(GATE_UID, "DNS gate"), (PROXY_UID, "proxy")] {
        let sandbox = bed.sandbox("");
        kill(sandbox.process_of(uid), Signal::SIGKILL).unwrap();
        sandbox.wait().refused(&format!("the {name} died (status 137)"));
    }
}

#[test]
fn agent_is_ended_when_the_sets_cannot_be_updated() {
    let bed = Bed::new();
    bed.resolver.set("x.wild.example", &[SPARE]);
    let sandbox = bed.sandbox("*.wild.example:8080");
    sandbox
        .as_root()
        .args([
            "nft",
            "flush chain inet yolo output; delete set inet yolo direct4; chain inet yolo output { policy accept; }",
        ])
        .run()
        .ok();
    sandbox.as_root().args(["dig", "+tries=1", "x.wild.example"]).run();
    sandbox.wait().refused("can't update the nftables sets");
}

#[test]
fn agent_does_not_run_if_the_table_cannot_be_installed() {
    let bed = Bed::new();
    bed.boot("").through("setpriv --bounding-set -net_admin").run("echo ran").refused("--cap-add=NET_ADMIN");
    // Only the process that owns a table may change it.
    let clash = "{ echo 'add table inet yolo { flags owner; }'; sleep 60; } | nft -i >/dev/null 2>&1 &
                 until nft list tables | grep -q yolo; do sleep 0.05; done";
    bed.boot("").before(clash).run("echo ran").refused("can't install the nftables table");
}

#[test]
fn agent_does_not_run_where_it_cannot_be_confined() {
    let bed = Bed::new();
    bed.boot("").through("setpriv --bounding-set -setpcap").run("echo ran").refused("--cap-add=SETPCAP");
    bed.boot("").through("tini --").run("echo ran").refused("must be PID 1");
    let like_the_machine = "mount -t tmpfs tmpfs /proc/sys/net/core; touch /proc/sys/net/core/netdev_max_backlog";
    bed.boot("").before(like_the_machine).run("echo ran").refused("--network=host");
    bed.boot("").namespaces().arg(binary("yolo-init")).args(["enter", "--", "echo", "ran"]).run().refused("no sandbox");
}

#[test]
fn bad_variable_is_quoted_and_nothing_runs() {
    let bed = Bed::new();
    for (name, value, cause) in [
        ("YOLO_EXTRA_DOMAINS", "a.com b..com", "YOLO_EXTRA_DOMAINS: bad entry \"b..com\""),
        ("YOLO_EXTRA_DOMAINS", "\x1b[2J", "\\u{1b}[2J"),
        ("YOLO_NO_FIREWALL", "maybe", "YOLO_NO_FIREWALL: \"maybe\""),
        ("YOLO_PIDS_LIMIT", "0", "YOLO_PIDS_LIMIT: \"0\""),
        ("YOLO_POLICY", "/missing.toml", "YOLO_POLICY: /missing.toml"),
        ("YOLO_USER", "root", "never runs as root"),
        ("YOLO_USER", "1000:0", "never runs as root"),
        ("YOLO_USER", "4294967295:5", "never runs as root"),
        ("YOLO_USER", "65001:5", "guards"),
        ("YOLO_USER", "no-one", "\"no-one\""),
    ] {
        bed.boot("").env(name, value).run("echo ran").refused(cause);
    }
}

#[test]
fn no_firewall_opens_the_network_with_one_warning_and_still_drops_privileges() {
    let bed = Bed::new();
    let script = format!("head -n 1 </dev/tcp/{UNLISTED}/22; {PRINT_PRIVILEGES}");
    for value in ["1", "true", "YES"] {
        let ran = bed.boot("").env("YOLO_NO_FIREWALL", value).run(&script);
        assert_eq!(ran.stderr.lines().count(), 1, "{ran:?}");
        assert_contains(&ran.stderr, "API key");
        assert_eq!(ran.ok(), format!("hello\n{NO_PRIVILEGES}"));
    }
    for value in ["0", "false", "no", ""] {
        assert_eq!(bed.boot("").env("YOLO_NO_FIREWALL", value).run(&script).ok(), NO_PRIVILEGES);
    }
}
