//! Runs kubectl, which brings the user's kubeconfig and authentication plugins.

use crate::host::program;
use anyhow::{Error, Result, anyhow};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::process::Command;

pub const CONTAINER: &str = "sandbox";

const UNREACHABLE: &str = "The cluster does not answer. Its sandboxes carry on; check your network, and try again";
/// What a cluster may say, and what the user can do about it.
const CURES: [(&str, &str); 9] = [
    ("can't run kubectl", "Install kubectl"),
    ("was refused", UNREACHABLE),
    ("connection refused", UNREACHABLE),
    ("Unable to connect", UNREACHABLE),
    ("You must be logged in", "Sign in to the cluster, so that `kubectl auth whoami` works"),
    (
        "exceeded quota",
        "Delete a sandbox, ask for less with --memory, --cpus or [kubernetes] storage_size, or have the quota raised",
    ),
    (
        "violates PodSecurity",
        "The firewall needs NET_ADMIN as it boots. Have an administrator give the namespace the label \
         pod-security.kubernetes.io/enforce=privileged",
    ),
    ("RuntimeClass", "Check [kubernetes] runtime_class"),
    ("is forbidden: User", "Have an administrator give you the Role in yolo's docs/kubernetes-role.yaml"),
];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Kubectl {
    pub context: String,
    pub namespace: String,
}

pub fn pod_of(sandbox: &str) -> String {
    format!("{sandbox}-0")
}

/// The user's own defaults for kubectl's flags must not change what yolo's calls do.
pub fn bare() -> Command {
    let mut command = Command::new("kubectl");
    command.env("KUBERC", "off");
    command
}

/// What `command` prints. An error has kubectl's own words without its log, and their cure.
pub fn ask(command: &mut Command, input: &[u8]) -> Result<String> {
    program::ask_with(command, input).map_err(|error| {
        let text = format!("{error:#}");
        let is_log = |line: &&str| line.split_once("] ").is_some_and(|(head, _)| head.contains(".go:"));
        let lines: Vec<_> = text.trim_start_matches("kubectl: ").lines().filter(|line| !is_log(line)).collect();
        with_cure(&if lines.is_empty() { "kubectl was interrupted".to_owned() } else { lines.join("\n") })
    })
}

pub fn with_cure(cause: &str) -> Error {
    match CURES.iter().find(|(words, _)| cause.contains(words)) {
        Some((_, cure)) => anyhow!("{cause}\n{cure}"),
        None => anyhow!("{cause}"),
    }
}

impl Kubectl {
    fn command(&self) -> Command {
        let mut command = bare();
        command.args([format!("--context={}", self.context), format!("--namespace={}", self.namespace)]);
        command
    }

    pub fn ask(&self, args: &[&str]) -> Result<String> {
        ask(self.command().arg("--request-timeout=5s").args(args), b"")
    }

    /// It is null if kubectl prints nothing.
    pub fn json(&self, args: &[&str]) -> Result<Value> {
        let text = self.ask(&[args, &["--output=json"]].concat())?;
        Ok(if text.is_empty() { Value::Null } else { serde_json::from_str(&text)? })
    }

    pub fn patch(&self, kind: &str, name: &str, patch: &Value) -> Result<()> {
        self.ask(&["patch", kind, name, "--type=merge", "--patch", &patch.to_string()]).map(drop)
    }

    /// The objects need not exist, and this does not wait for them to go.
    pub fn delete(&self, kinds: &str, name: &str) -> Result<()> {
        self.ask(&["delete", kinds, name, "--ignore-not-found", "--wait=false"]).map(drop)
    }

    /// `objects` go through standard input, so they may hold secrets. The server validates them.
    pub fn send(&self, args: &[&str], objects: &Value) -> Result<String> {
        let mut command = self.command();
        command.args(args).args(["--request-timeout=30s", "--validate=false", "--filename=-"]);
        ask(&mut command, objects.to_string().as_bytes())
    }

    /// Tells whether the `condition` came to hold for the Pod within that time.
    pub fn wait(&self, pod: &str, condition: &str, seconds: u32) -> Result<bool> {
        let mut command = self.command();
        command.args(["wait", "pod", pod, &format!("--for={condition}"), &format!("--timeout={seconds}s")]);
        let is_not_yet = |text: String| ["timed out waiting", "(NotFound)"].iter().any(|words| text.contains(words));
        ask(&mut command, b"")
            .map(|_| true)
            .or_else(|error| is_not_yet(error.to_string()).then_some(false).ok_or(error))
    }

    /// Runs `program` as root in the sandbox's Pod.
    pub fn exec(&self, sandbox: &str, program: &[&str]) -> Command {
        let mut command = self.command();
        command.args(["exec", &pod_of(sandbox), "--container", CONTAINER, "--quiet", "--stdin", "--"]).args(program);
        command
    }
}
