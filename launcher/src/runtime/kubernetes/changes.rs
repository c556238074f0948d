//! Keeps `yolo allow` and `yolo deny` in the sandbox's Secret, from which `yolo-init` replays them when the Pod restarts.

use super::kubectl::Kubectl;
use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use yolo_policy::{Change, Entry, List};
use yolo_protocol::variables;

/// They are one variable, which Linux limits to 128 KiB, and in base64 one argument.
const MAX_BYTES: usize = 90_000;

pub fn add(kubectl: &Kubectl, name: &str, change: &Change) -> Result<()> {
    let has_secret = edit(kubectl, name, |changes| {
        changes.retain(|earlier| earlier != change);
        changes.push(change.clone());
    })?;
    ensure!(has_secret, "{name} has no Secret. Unless it is being created, run: yolo stop {name}");
    Ok(())
}

pub fn drop_deny(kubectl: &Kubectl, name: &str, entry: &Entry) -> Result<()> {
    edit(kubectl, name, |changes| changes.retain(|change| change.list != List::Deny || change.entry != *entry))
        .map(drop)
}

/// As on other runtimes, a grant ends when the user stops the sandbox. A deny may be from another machine, so it stays.
pub fn drop_grants(kubectl: &Kubectl, name: &str) -> Result<()> {
    edit(kubectl, name, |changes| changes.retain(|change| change.list == List::Deny)).map(drop)
}

/// Tells whether there is a Secret.
fn edit(kubectl: &Kubectl, name: &str, edit: impl Fn(&mut Vec<Change>)) -> Result<bool> {
    let fields = format!("--output=jsonpath={{.metadata.resourceVersion}} {{.data.{}}}", variables::CHANGES);
    loop {
        let found = kubectl.ask(&["get", "secret", name, "--ignore-not-found", &fields])?;
        let Some((version, encoded)) = found.split_once(' ') else { return Ok(false) };
        let before: Vec<Change> =
            if encoded.is_empty() { Vec::new() } else { serde_json::from_slice(&BASE64_STANDARD.decode(encoded)?)? };
        let mut after = before.clone();
        edit(&mut after);
        if after == before {
            return Ok(true);
        }
        let text = serde_json::to_string(&after)?;
        ensure!(
            text.len() <= MAX_BYTES,
            "{name} has too many grants and denies to keep another. Run: yolo stop {name}"
        );
        // With the version, this fails if another machine has made a change meanwhile.
        let patch = json!({
            "metadata": { "resourceVersion": version },
            "data": { variables::CHANGES: BASE64_STANDARD.encode(text) },
        });
        match kubectl.patch("secret", name, &patch) {
            Err(error) if error.to_string().contains("(Conflict)") => {}
            patched => return patched.map(|()| true),
        }
    }
}
