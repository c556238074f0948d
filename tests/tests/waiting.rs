//! Requests for unlisted hosts, which wait for an answer while the user is watching.

use serde_json::Value;
use std::{
    io::{BufRead, BufReader, Lines},
    process::{Child, ChildStdout, Stdio},
};
use yolo_tests::*;

const TOKEN: &str = concat!("ghp", "_aB3aB3aB3aB3aB3aB3aB3aB3aB3aB3aB3aB3");

/// What `yolo watch` runs in each sandbox.
struct Watcher(Child, Lines<BufReader<ChildStdout>>);

impl Watcher {
    fn start(sandbox: &Sandbox) -> Self {
        let mut command = sandbox.as_root();
        command.arg(binary("yolo-init")).args(["status", "--watch"]).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        lines.next().unwrap().unwrap();
        Self(child, lines)
    }

    /// Returns the refused hosts, once `count` of them have a request that waits.
    fn until_waiting(&mut self, count: usize) -> Vec<Value> {
        let hosts = self.1.by_ref().map(|line| hosts_in(&line.unwrap()));
        let waits = |host: &&Value| !host["waits_since"].is_null();
        hosts.into_iter().find(|hosts| hosts.iter().filter(waits).count() == count).unwrap()
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.0.wait().unwrap();
    }
}

fn hosts_in(status: &str) -> Vec<Value> {
    serde_json::from_str::<Value>(status).unwrap()["refusals"]["hosts"].as_array().unwrap().clone()
}

fn request(sandbox: &Sandbox, arguments: &str) -> Background {
    Background::start(&mut sandbox.enter(&format!("echo; curl -sS -m 50 -w %{{http_code}} {arguments}")))
}

#[test]
fn request_waits_with_nothing_leaving_and_goes_through_at_the_yes() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    let mut watcher = Watcher::start(&sandbox);
    let request = request(&sandbox, "-d data https://unlisted.example/path");
    assert_eq!(watcher.until_waiting(1)[0]["offer"], "unlisted.example");
    assert!(!bed.resolver.saw("unlisted"));
    assert_eq!(bed.web.lines("unlisted.example"), [""; 0]);
    sandbox.control(&["allow", "unlisted.example"]).ok();
    assert_ends_with(&request.finish().ok(), "200");
    assert_eq!(bed.web.lines("unlisted.example"), ["POST /path"]);
    assert_eq!(bed.web.received("unlisted.example")[0].body, b"data"[..]);
    assert_eq!(hosts_in(&sandbox.control(&["status"]).ok()), [Value::Null; 0]);
}

#[test]
fn request_is_refused_at_a_no_at_a_read_only_yes_and_when_the_watcher_leaves() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    let mut watcher = Watcher::start(&sandbox);
    let names = ["denied", "read", "left"];
    names.iter().for_each(|name| bed.resolver.set(&format!("{name}.example"), &[UNLISTED]));
    let [denied, read, left] = names.map(|name| request(&sandbox, &format!("-d data https://{name}.example")));
    watcher.until_waiting(3);
    sandbox.control(&["deny", "denied.example"]).ok();
    assert_contains(&denied.finish().ok(), "is denied by");
    sandbox.control(&["allow", "read.example", "--read-only"]).ok();
    assert_contains(&read.finish().ok(), "read-only");
    drop(watcher);
    assert_contains(&left.finish().ok(), "not on the allowlist");
    assert!(!bed.web.saw("data"));
    assert!(!bed.resolver.saw("denied") && !bed.resolver.saw("left"));
    // With no one watching, the name does not even resolve.
    assert_eq!(sandbox.sh("curl -s https://left.example").status, 6);
}

#[test]
fn secret_a_denied_host_and_telemetry_neither_wait_nor_are_offered() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    let _watcher = Watcher::start(&sandbox);
    assert_ends_with(&request(&sandbox, &format!("'https://unlisted.example/?q={TOKEN}'")).finish().ok(), "403");
    assert_ends_with(&request(&sandbox, &format!("-d {TOKEN} https://posted.example")).finish().ok(), "403");
    for name in [&format!("{TOKEN}.example"), "pastebin.com", "telemetry.nextjs.org"] {
        assert_eq!(sandbox.sh(&format!("curl -s https://{name}")).status, 6, "{name}");
    }
    let status = sandbox.control(&["status"]).ok();
    let hosts: Vec<_> = hosts_in(&status).iter().map(|host| format!("{} {}", host["name"], host["offer"])).collect();
    assert_eq!(
        hosts,
        ["\"unlisted.example\" null", "\"posted.example\" null", "\"(a name)\" null", "\"pastebin.com\" null"]
    );
    assert_lacks(&status, TOKEN);
    assert_lacks(&sandbox.log(), "waiting");
}

#[test]
fn stand_in_address_opens_no_other_port_and_the_refusal_names_the_host() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    let _watcher = Watcher::start(&sandbox);
    assert!(!sandbox.connects("unlisted.example", 8080));
    sandbox.expect_event(&["refused", "yolo allow unlisted.example:8080"]);
    assert!(!bed.resolver.saw("unlisted"));
}

#[test]
fn flood_of_names_is_refused_beyond_those_that_wait() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    let mut watcher = Watcher::start(&sandbox);
    let flood = request(&sandbox, "--parallel --parallel-immediate 'http://h[1-200].example'");
    watcher.until_waiting(16);
    eventually("the rest are refused", || sandbox.log().matches("\"request\":\"GET /\"").count() == 184);
    assert_eq!(hosts_in(&sandbox.control(&["status"]).ok()).len(), 64);
    drop(watcher);
    assert_eq!(flood.finish().stdout.matches("not on the allowlist").count(), 200);
}

#[test]
fn agent_cannot_watch() {
    let bed = Bed::new();
    let sandbox = bed.sandbox("");
    sandbox.as_root().arg("cp").arg(binary("yolo-init")).arg("/run").run().ok();
    sandbox.sh("/run/yolo-init status --watch").refused("only the user can do that");
    assert_ne!(sandbox.sh(": >/run/yolo/watch/watchers").status, 0);
}
