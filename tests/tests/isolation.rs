//! Each guard has only its own descriptors, data and system calls. Root looks at them through `/proc`.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use std::{
    collections::BTreeSet,
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
};
use yolo_tests::{anthropic::KEY, *};

const GATE_UID: u32 = 65001;
const PROXY_UID: u32 = 65002;
const GUARDS: [(u32, &str); 2] = [(GATE_UID, "gate"), (PROXY_UID, "proxy")];

fn read(pid: Pid, file: &str) -> String {
    fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap()
}

/// What each descriptor leads to, such as `/dev/null` or `socket:[INODE]`.
fn descriptors(pid: Pid) -> BTreeSet<String> {
    // The socket of a DNS question may close meanwhile.
    let targets = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flat_map(|fd| fs::read_link(fd.unwrap().path()));
    targets.map(|target| target.to_str().unwrap().to_owned()).collect()
}

fn sockets(pid: Pid) -> BTreeSet<String> {
    descriptors(pid).into_iter().filter(|target| target.starts_with("socket:")).collect()
}

/// Returns all readable memory of the process, except the kernel's clock pages, which no other process can read.
fn memory(pid: Pid) -> String {
    let file = File::open(format!("/proc/{pid}/mem")).unwrap();
    let mut text = String::new();
    for line in read(pid, "maps").lines().filter(|line| !line.contains("[vvar")) {
        let (range, permissions) = line.split_once(' ').unwrap();
        if permissions.starts_with('r') {
            let (start, end) = range.split_once('-').unwrap();
            let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
            let mut bytes = vec![0; (end - start) as usize];
            file.read_exact_at(&mut bytes, start).unwrap();
            text += &String::from_utf8_lossy(&bytes);
        }
    }
    text
}

fn seccomp_filters(pid: Pid) -> u32 {
    read(pid, "status").lines().find_map(|line| line.strip_prefix("Seccomp_filters:\t")).unwrap().parse().unwrap()
}

#[test]
fn no_two_processes_share_a_socket() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    let [init, gate, proxy] = [sandbox.init, sandbox.process_of(GATE_UID), sandbox.process_of(PROXY_UID)].map(sockets);
    assert_eq!(init.len(), 5, "PID 1 has the control socket, two channels, and the relay's port for IPv4 and IPv6");
    assert_eq!(&gate & &init, BTreeSet::new());
    assert_eq!(&proxy & &init, BTreeSet::new());
    assert_eq!(&proxy & &gate, BTreeSet::new());
    assert_eq!(sockets(sandbox.process_of(4321)), BTreeSet::new());
}

#[test]
fn guard_has_no_file_open_but_its_own_log() {
    let bed = Bed::new();
    let sandbox = bed.boot("").before("exec 7</etc/passwd").start();
    for (uid, name) in GUARDS {
        let pid = sandbox.process_of(uid);
        let mut files = descriptors(pid);
        files.retain(|target| !target.starts_with("socket:") && !target.starts_with("anon_inode:[event"));
        let logs = ["", ".old", "-allowed", "-allowed.old"].map(|part| format!("/run/yolo/log/{name}{part}.jsonl"));
        assert_eq!(
            files,
            logs.into_iter().chain(["/dev/null", "/run/yolo/watch/watchers"].map(str::to_owned)).collect()
        );
        for stream in 0..3 {
            assert_eq!(fs::read_link(format!("/proc/{pid}/fd/{stream}")).unwrap(), Path::new("/dev/null"));
        }
    }
}

#[test]
fn guard_has_no_environment_and_ps_tells_which_it_is() {
    let bed = Bed::new();
    let sandbox = bed.boot("").env("ANTHROPIC_API_KEY", KEY).start();
    for (uid, name) in GUARDS {
        let pid = sandbox.process_of(uid);
        assert_eq!(read(pid, "environ"), "");
        assert_eq!(read(pid, "comm"), "yolo-init\n");
        assert_eq!(read(pid, "cmdline"), format!("yolo-init\0guard\0{name}\0"));
    }
}

#[test]
fn credentials_are_in_the_proxys_memory_and_not_in_the_gates() {
    const PASSWORD: &str = "made-up-password";
    // `me:` and the password in base 64, as the company's proxy gets them.
    const ENCODED_PASSWORD: &str = "bWU6bWFkZS11cC1wYXNzd29yZA";
    const TOKEN: &str = "made-up-token-of-the-users";
    let bed = Bed::new();
    let boot = bed.boot("").env("ANTHROPIC_API_KEY", KEY).env("GITHUB_TOKEN", TOKEN);
    let sandbox = boot.env("HTTPS_PROXY", format!("http://me:{PASSWORD}@proxy.corp.example:3128")).start();
    sandbox.control(&["allow", "allowed.example"]).ok();
    let [gate, proxy] = [GATE_UID, PROXY_UID].map(|uid| sandbox.process_of(uid)).map(|pid| {
        // Stop the guard, so that its memory mappings don't change while they are read.
        kill(pid, Signal::SIGSTOP).unwrap();
        eventually("the guard has stopped", || read(pid, "status").contains("State:\tT"));
        memory(pid)
    });
    for secret in [KEY, TOKEN, ENCODED_PASSWORD] {
        assert!(proxy.contains(secret), "the proxy lacks {secret}");
        assert!(!gate.contains(secret), "the gate has {secret}");
    }
    assert!(!gate.contains(PASSWORD));
    assert!(gate.contains("proxy.corp.example"));
}

#[test]
fn guard_has_the_two_filters_of_its_allow_list_beyond_those_of_init() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    // PID 1 answers only once it has loaded its own filters.
    sandbox.control(&["allow", "allowed.example"]).ok();
    for (uid, name) in GUARDS {
        assert_eq!(seccomp_filters(sandbox.process_of(uid)), seccomp_filters(sandbox.init) + 2, "{name}");
    }
}

#[test]
fn init_names_the_guard_that_seccomp_has_ended() {
    let bed = Bed::new();
    for (uid, name) in [(GATE_UID, "DNS gate"), (PROXY_UID, "proxy")] {
        let sandbox = bed.sandbox("");
        // seccomp kills with this signal. The allow list's unit tests make the forbidden calls themselves.
        kill(sandbox.process_of(uid), Signal::SIGSYS).unwrap();
        sandbox.wait().refused(&format!("the {name} died (seccomp ended it"));
    }
}

#[test]
fn guards_carry_on_after_being_stopped() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("allowed.example");
    for (uid, _) in GUARDS {
        let pid = sandbox.process_of(uid);
        kill(pid, Signal::SIGSTOP).unwrap();
        eventually("the guard has stopped", || read(pid, "status").contains("State:\tT"));
        kill(pid, Signal::SIGCONT).unwrap();
    }
    assert!(sandbox.fetches("https://allowed.example"));
}

#[test]
fn guards_can_rotate_their_logs_under_the_allow_list() {
    let bed = Bed::new();
    let full_logs = "mkdir -p /run/yolo/log; truncate -s 4M /run/yolo/log/{gate,proxy}-allowed.jsonl";
    let sandbox = bed.boot("allowed.example").before(full_logs).start();
    assert!(sandbox.fetches("https://allowed.example"));
    for (_, name) in GUARDS {
        let size = sandbox.sh(&format!("stat -c %s /run/yolo/log/{name}-allowed.old.jsonl")).ok();
        assert_eq!(size, (4 << 20).to_string(), "{name}");
    }
}
