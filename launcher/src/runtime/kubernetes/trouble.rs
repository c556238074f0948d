//! Waits for a sandbox's Pod, and says why it does not start.

use super::{
    super::interface::INTERRUPTION,
    kubectl::{Kubectl, pod_of, with_cure},
};
use crate::host::say;
use anyhow::{Error, Result, anyhow, ensure};
use serde_json::Value;
use std::{
    sync::atomic::Ordering::Relaxed,
    thread,
    time::{Duration, Instant},
};

/// A Pod that starts as usual needs no looking into.
const LOOK_AFTER: Duration = Duration::from_secs(2);
/// An autoscaler looks for Pods with no node every ten seconds.
const PATIENCE: Duration = Duration::from_secs(15);
/// A new node and a first pull take minutes.
const LONGEST_WAIT: Duration = Duration::from_secs(900);

#[derive(Debug, thiserror::Error)]
#[error(
    "the cluster can't pull the image: {0}\nIf the registry needs a password, give the namespace's default service account \
     an imagePullSecret. If the image was deleted there, the next try pushes it again"
)]
pub struct CannotPull(String);

enum Trouble {
    Lasting(Error),
    /// It may pass within `PATIENCE`.
    Doubtful(Error),
    /// The cluster is at work, and these are its last words on that.
    None(Option<String>),
}

pub fn wait_for_pod(kubectl: &Kubectl, name: &str) -> Result<()> {
    let (pod, start) = (pod_of(name), Instant::now());
    let (mut said, mut doubtful_since) = (Vec::new(), None);
    while !kubectl.wait(&pod, "condition=Ready", 3)? {
        ensure!(INTERRUPTION.load(Relaxed) == 0, "interrupted");
        thread::sleep(Duration::from_millis(50));
        if start.elapsed() < LOOK_AFTER {
            continue;
        }
        let status = kubectl.json(&["get", "pod", &pod, "--ignore-not-found"])?;
        let news = match trouble(&status, &[events(kubectl, name)?, events(kubectl, &pod)?].concat()) {
            Trouble::Lasting(error) => return Err(error),
            Trouble::Doubtful(error) if doubtful_since.get_or_insert(Instant::now()).elapsed() > PATIENCE => {
                return Err(error);
            }
            Trouble::Doubtful(error) => error.to_string().lines().next().map(str::to_owned),
            Trouble::None(news) => {
                doubtful_since = None;
                news
            }
        };
        if let Some(news) = news.filter(|news| !said.contains(news)) {
            say(&format!("waiting for the cluster: {news}"));
            said.push(news);
        }
        ensure!(start.elapsed() < LONGEST_WAIT, "the Pod does not start. To see why: kubectl describe pod {pod}");
    }
    Ok(())
}

/// The oldest first.
fn events(kubectl: &Kubectl, object: &str) -> Result<Vec<Value>> {
    let list = kubectl.json(&["get", "events", &format!("--field-selector=involvedObject.name={object}")])?;
    let mut events = list["items"].as_array().cloned().unwrap_or_default();
    events.sort_by_key(|event| text(&event["lastTimestamp"]).to_owned());
    Ok(events)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default().trim()
}

fn trouble(pod: &Value, events: &[Value]) -> Trouble {
    // The events of an earlier Pod of this name are still there.
    let is_current = |event: &&Value| {
        event["involvedObject"]["kind"] != "Pod" || event["involvedObject"]["uid"] == pod["metadata"]["uid"]
    };
    let last = |reasons: &[&str]| {
        let mut current = events.iter().filter(is_current);
        current.rfind(|event| reasons.contains(&text(&event["reason"]))).map(|event| text(&event["message"]))
    };
    if pod.is_null() {
        return match last(&["FailedCreate", "SuccessfulCreate"]).filter(|news| news.contains("failed")) {
            Some(cause) => Trouble::Lasting(with_cure(&format!("the cluster refuses the sandbox: {cause}"))),
            None => Trouble::Doubtful(anyhow!("no Pod has been made for the sandbox")),
        };
    }
    let container = &pod["status"]["containerStatuses"][0];
    let (reason, message) =
        (text(&container["state"]["waiting"]["reason"]), text(&container["state"]["waiting"]["message"]));
    match reason {
        "ErrImagePull" | "ImagePullBackOff" | "InvalidImageName" => {
            return Trouble::Lasting(CannotPull(message.into()).into());
        }
        "CrashLoopBackOff" => {
            return Trouble::Lasting(anyhow!("the sandbox keeps ending: {}", ending(container).unwrap_or_default()));
        }
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
            return Trouble::Doubtful(anyhow!("the node can't start the sandbox: {message}"));
        }
        _ => {}
    }
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    let Some(unscheduled) = conditions.find(|it| it["type"] == "PodScheduled" && it["status"] == "False") else {
        return Trouble::None(
            last(&["Pulling", "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"]).map(Into::into),
        );
    };
    let cause = text(&unscheduled["message"]);
    if let Some(news) = last(&["TriggeredScaleUp", "Nominated"]) {
        return Trouble::None(Some(news.into()));
    }
    if !cause.contains("PersistentVolumeClaim") && !cause.contains("VolumeBinding") {
        return Trouble::Doubtful(anyhow!("no node can take the sandbox: {cause}\n{}", scheduling_cure(pod, cause)));
    }
    let Some(cause) = last(&["FailedBinding", "ProvisioningFailed"]) else { return Trouble::None(None) };
    let error = anyhow!(
        "the sandbox gets no volume: {cause}\nSet [kubernetes] storage_class to one that `kubectl get storageclass` lists"
    );
    let lacks_class = cause.contains("no storage class") || cause.ends_with("not found");
    if lacks_class { Trouble::Lasting(error) } else { Trouble::Doubtful(error) }
}

fn scheduling_cure(pod: &Value, cause: &str) -> String {
    if cause.contains("Insufficient") || !cause.contains("node affinity/selector") {
        return "Ask for less with --memory or --cpus, stop another sandbox, or have a node added".to_owned();
    }
    let architecture = text(&pod["spec"]["nodeSelector"]["kubernetes.io/arch"]);
    format!("The image is for {architecture}. If the nodes are not, run yolo on a machine of their architecture")
}

/// How the container has last ended, if it has.
fn ending(container: &Value) -> Option<String> {
    let ended = container["state"].get("terminated").or(container["lastState"].get("terminated"))?;
    Some(match (text(&ended["reason"]), text(&ended["message"])) {
        ("OOMKilled", _) => "it ran out of memory. Create it with a larger --memory".to_owned(),
        (reason, "") => format!("{reason}, with status {}", ended["exitCode"]),
        (_, message) => message.to_owned(),
    })
}

/// What a sandbox said as it failed to boot. The cluster takes a moment to learn of that.
pub fn last_words(kubectl: &Kubectl, name: &str) -> Option<String> {
    (0..3).find_map(|_| {
        thread::sleep(Duration::from_secs(1));
        ending(&kubectl.json(&["get", "pod", &pod_of(name)]).ok()?["status"]["containerStatuses"][0])
    })
}
