//! Grants to a running sandbox, and its log.

use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};
use yolo_tests::*;

#[test]
fn grant_and_deny_hold_once_the_command_returns() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    let (read, write) = ("https://unlisted.example", "-d x https://unlisted.example");
    assert!(!sandbox.fetches(read));
    sandbox.control(&["allow", "unlisted.example", "--read-only"]).ok();
    assert!(sandbox.fetches(read));
    assert!(!sandbox.fetches(write));
    sandbox.control(&["allow", "unlisted.example"]).ok();
    assert!(sandbox.fetches(write));
    sandbox.control(&["deny", "unlisted.example"]).ok();
    assert!(!sandbox.fetches(&format!("--resolve '*:443:{UNLISTED}' {read}")));
    assert_eq!(bed.web.lines("unlisted.example"), ["GET /", "POST /"]);
    sandbox.control(&["allow", "pastebin.com"]).refused("denied by built-in defaults");
}

#[test]
fn deny_ends_its_open_connections_and_no_others() {
    let bed = Bed::new();
    let sandbox = bed.boot("allowed.example:8080 unlisted.example:8080 unlisted.example").start();
    let open = |script: &str| {
        let mut child = sandbox.enter(script).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert_eq!(lines.next().unwrap(), "hello");
        move || {
            let _ = child.stdin.take().unwrap().write_all(b"more\n");
            (lines.next(), child.wait().unwrap().code())
        }
    };
    let sender = bed.web.stream("unlisted.example", "text/plain");
    sender.send("hello\n").unwrap();
    let mut download = open("curl -sN -m 30 https://unlisted.example");
    let [mut kept, mut cut] = ["allowed", "unlisted"].map(|name| open(&format!("socat - TCP:{name}.example:8080")));
    sandbox.control(&["deny", "unlisted.example"]).ok();
    assert_eq!(kept().0.as_deref(), Some("more"));
    assert_eq!(cut().0, None);
    // Status 28 would mean that curl timed out, and not that yolo closed the connection.
    assert!(!matches!(download().1, Some(0 | 28)));
    eventually("the server has lost its client", || sender.is_closed());
}

#[test]
fn server_is_told_of_a_deny_before_the_firewall_closes() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    // The gate and the proxy could race, so a single round would prove little.
    for round in 0..50 {
        let name = format!("host{round}.example");
        bed.resolver.set(&name, &[UNLISTED]);
        let sender = bed.web.stream(&name, "text/plain");
        sender.send("hello\n").unwrap();
        sandbox.control(&["allow", &name]).ok();
        let download = Background::start(&mut sandbox.enter(&format!("curl -sN -m 30 https://{name}")));
        sandbox.control(&["deny", &name]).ok();
        eventually("the server has lost its client", || sender.is_closed());
        download.finish();
    }
}

#[test]
fn agent_can_read_the_policy_and_the_log_and_change_neither() {
    let bed = Bed::new();
    let sandbox = bed.boot("allowed.example").before(&format!("cp {:?} /run", binary("yolo-init"))).start();
    sandbox.sh("/run/yolo-init allow unlisted.example").refused("only the user");
    assert!(!sandbox.fetches("https://unlisted.example"));
    assert!(sandbox.fetches("https://allowed.example/page?private"));
    let verdict = sandbox.sh("/run/yolo-init policy allowed.example").ok();
    assert_contains(&verdict, "allowed.example:443 is allowed");
    assert_contains(&verdict, "YOLO_EXTRA_DOMAINS");
    assert_eq!(sandbox.sh("/run/yolo-init policy unlisted.example").status, 1);
    assert_eq!(sandbox.sh("find /run/yolo -path ~ -prune -o -writable -print").stdout, "/run/yolo/activity\n");
    sandbox.expect_event(&["gate", "refused", "yolo allow unlisted.example"]);
    sandbox.expect_event(&["proxy", "allowed", "GET /page\""]);
}

#[test]
fn deny_hangs_up_on_idle_connections_to_the_server_too() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("allowed.example unlisted.example");
    for protocol in ["--http1.1", "--http2"] {
        assert!(sandbox.fetches(&format!("{protocol} https://allowed.example")));
        assert!(sandbox.fetches(&format!("{protocol} https://unlisted.example")));
    }
    let open_at = |address| sh(&format!("ss -Htn state established src {address}:443")).lines().count();
    assert_eq!(open_at(UNLISTED), 2);
    sandbox.control(&["deny", "unlisted.example"]).ok();
    eventually("the server has been told", || open_at(UNLISTED) == 0);
    assert_eq!(open_at(ALLOWED), 2);
}

#[test]
fn connection_ends_when_its_host_becomes_read_only() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("allowed.example");
    let sender = bed.web.stream("allowed.example", "text/plain");
    sender.send("hello\n").unwrap();
    let exchange = Background::start(&mut sandbox.enter("curl -sN -m 20 -d x https://allowed.example"));
    sandbox.control(&["allow", "allowed.example", "--read-only"]).ok();
    let status = exchange.finish().status;
    // Status 28 would mean that curl timed out, and not that yolo closed the connection.
    assert!(!matches!(status, 0 | 28), "{status}");
    eventually("the server has lost its client", || sender.is_closed());
}
