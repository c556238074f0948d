//! The three objects that a sandbox is.

use super::{super::engine::BOOT_CAPABILITIES, image::Pushed, kubectl::CONTAINER, place::Place};
use crate::{
    spec::{Spec, TMUX_SCRIPT},
    state::branches::BranchRecord,
};
use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use std::path::PathBuf;
use yolo_policy::Kubernetes as Settings;

pub const OWNER_LABEL: &str = "yolo/owner";
/// What a session's objects have in its place, so that they are not taken for a branch sandbox.
const SESSION_LABEL: &str = "yolo/session-of";
pub const POD_SCRIPT: &str = "/usr/local/lib/yolo/pod.sh";
const RECORD_ANNOTATION: &str = "yolo/record";
const RECORD_VERSION: u64 = 1;
/// A Secret holds 1 MiB, and needs room for the grants and denies.
const MAX_SECRET_BYTES: usize = 800 << 10;
const DEFAULT_MEBIBYTES: u64 = 4096;
const DEFAULT_CPUS: f32 = 2.0;
/// An address that is reserved for examples. `host:PORT` would otherwise lead to the node while no relay runs.
const NOWHERE: &str = "192.0.2.1";

/// What another machine learns of a sandbox. Anyone in the namespace can write it, so it has nothing that yolo obeys.
#[derive(Serialize, Deserialize)]
struct SharedRecord {
    version: u64,
    branch: String,
    remote: Option<String>,
    project: Option<String>,
    workspace: Option<PathBuf>,
    created: i64,
}

pub fn record_in(claim: &Value) -> Result<BranchRecord> {
    let text = claim["metadata"]["annotations"][RECORD_ANNOTATION].as_str().context("it has no record")?;
    let SharedRecord { version, branch, remote, project, workspace, created } = serde_json::from_str(text)?;
    ensure!(version <= RECORD_VERSION, "a newer yolo has made it, so upgrade this one");
    let is_odd = |c: char| c.is_control() || " :*".contains(c);
    ensure!(!branch.is_empty() && !branch.contains(is_odd), "{branch:?} can't be the name of a branch");
    let project = project.filter(|name| !name.contains('/'));
    Ok(BranchRecord {
        branch,
        remote,
        project,
        workspace,
        created,
        runtime: "kubernetes".into(),
        ..BranchRecord::default()
    })
}

pub fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({ "apiVersion": "v1", "kind": "List", "items": items.into_iter().collect::<Value>() })
}

pub struct Objects<'a> {
    pub name: &'a str,
    pub is_sessions: bool,
    pub place: &'a Place,
    pub settings: Settings,
}

impl Objects<'_> {
    fn labels(&self) -> Value {
        let owner = if self.is_sessions { SESSION_LABEL } else { OWNER_LABEL };
        json!({ "app.kubernetes.io/managed-by": "yolo", "app.kubernetes.io/instance": self.name, owner: self.place.owner })
    }

    fn metadata(&self) -> Value {
        json!({ "name": self.name, "namespace": self.place.kubectl.namespace, "labels": self.labels() })
    }

    pub fn claim(&self, record: Option<&BranchRecord>) -> Result<Value> {
        let shared = record.map(|record| SharedRecord {
            version: RECORD_VERSION,
            branch: record.branch.clone(),
            remote: record.remote.clone(),
            project: record.project.clone(),
            workspace: record.workspace.clone(),
            created: record.created,
        });
        let size = self.settings.storage_size.as_deref().unwrap_or("20Gi");
        let mut claim = json!({
            "apiVersion": "v1",
            "kind": "PersistentVolumeClaim",
            "metadata": self.metadata(),
            "spec": { "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": size } } },
        });
        if let Some(shared) = shared {
            claim["metadata"]["annotations"] = json!({ RECORD_ANNOTATION: serde_json::to_string(&shared)? });
        }
        if let Some(class) = &self.settings.storage_class {
            claim["spec"]["storageClassName"] = json!(class);
        }
        Ok(claim)
    }

    pub fn secret(&self, spec: &Spec, with_values: bool) -> Result<Value> {
        let bytes: usize = spec.secrets.values().map(|value| value.expose_secret().len()).sum();
        ensure!(
            bytes <= MAX_SECRET_BYTES,
            "on a cluster, a sandbox's variables may take {} KiB in all",
            MAX_SECRET_BYTES >> 10
        );
        let encoded = |value: &str| BASE64_STANDARD.encode(if with_values { value } else { "" });
        let data: Map<_, _> =
            spec.secrets.iter().map(|(name, value)| (name.clone(), encoded(value.expose_secret()).into())).collect();
        Ok(json!({ "apiVersion": "v1", "kind": "Secret", "metadata": self.metadata(), "data": data }))
    }

    pub fn stateful_set(&self, spec: &Spec, image: &Pushed, boot_id: &str) -> Value {
        let mebibytes = spec.limits.mebibytes.unwrap_or(DEFAULT_MEBIBYTES);
        let mut pod = json!({
            "containers": [self.container(spec, image, boot_id, mebibytes)],
            "volumes": [
                { "name": "disk", "persistentVolumeClaim": { "claimName": spec.disk.as_ref().map(|disk| &disk.name) } },
                { "name": "shm", "emptyDir": { "medium": "Memory", "sizeLimit": format!("{}Mi", mebibytes / 2) } },
            ],
            "nodeSelector": { "kubernetes.io/os": "linux", "kubernetes.io/arch": image.architecture },
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            // This is the node's resolver, which knows none of the cluster's names.
            "dnsPolicy": "Default",
            "hostAliases": [{ "ip": NOWHERE, "hostnames": ["host.docker.internal"] }],
            "terminationGracePeriodSeconds": 10,
        });
        if let Some(class) = &self.settings.runtime_class {
            pod["runtimeClassName"] = json!(class);
        }
        // An agent that waits for its model uses little, so an autoscaler would take its node for idle.
        let not_to_evict =
            json!({ "karpenter.sh/do-not-disrupt": "true", "cluster-autoscaler.kubernetes.io/safe-to-evict": "false" });
        json!({
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "metadata": self.metadata(),
            "spec": {
                "replicas": 1,
                "serviceName": self.name,
                // The default policy would not remove a Pod that has never started.
                "podManagementPolicy": "Parallel",
                "updateStrategy": { "type": "OnDelete" },
                "revisionHistoryLimit": 0,
                "selector": { "matchLabels": { "app.kubernetes.io/instance": self.name } },
                "template": { "metadata": { "labels": self.labels(), "annotations": not_to_evict }, "spec": pod },
            },
        })
    }

    fn container(&self, spec: &Spec, image: &Pushed, boot_id: &str, mebibytes: u64) -> Value {
        // Kubernetes would put a variable's value, even a secret's, in place of `$(NAME)`.
        let literal = |text: &str| text.replace('$', "$$");
        let variables =
            spec.variables.iter().map(|(name, value)| (&**name, &**value)).chain([("YOLO_BOOT_ID", boot_id)]);
        let millicpus = (spec.limits.cpus.unwrap_or(DEFAULT_CPUS) * 1000.0).ceil() as u64;
        let volumes = spec.disk.iter().flat_map(|disk| &disk.volumes);
        let mounts =
            volumes.map(|volume| json!({ "name": "disk", "mountPath": volume.target, "subPath": volume.name }));
        // An agent that was at work when its Pod ended carries on in the next.
        let at_boot: &[_] = if self.is_sessions { &[] } else { &[TMUX_SCRIPT, "carry-on"] };
        json!({
            "name": CONTAINER,
            "image": image.reference,
            "command": [POD_SCRIPT, "boot"],
            "args": at_boot,
            "workingDir": "/",
            "env": variables.map(|(name, value)| json!({ "name": name, "value": literal(value) })).collect::<Value>(),
            "envFrom": [{ "secretRef": { "name": self.name } }],
            "volumeMounts": mounts.chain([json!({ "name": "shm", "mountPath": "/dev/shm" })]).collect::<Value>(),
            // An agent mostly waits for its model, so it reserves a small part of what it may use.
            "resources": {
                "requests": { "memory": format!("{}Mi", mebibytes.div_ceil(8)), "cpu": format!("{}m", millicpus.div_ceil(40)), "ephemeral-storage": "512Mi" },
                "limits": { "memory": format!("{mebibytes}Mi"), "cpu": format!("{millicpus}m"), "ephemeral-storage": "10Gi" },
            },
            "securityContext": {
                "runAsUser": 0,
                "runAsGroup": 0,
                "allowPrivilegeEscalation": false,
                "capabilities": { "drop": ["ALL"], "add": BOOT_CAPABILITIES },
                "seccompProfile": { "type": "RuntimeDefault" },
            },
            // This puts the cause of a failed boot in the Pod's status.
            "terminationMessagePolicy": "FallbackToLogsOnError",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record_of(shared: &Value) -> Result<BranchRecord> {
        record_in(&json!({ "metadata": { "annotations": { RECORD_ANNOTATION: shared.to_string() } } }))
    }

    #[test]
    fn record_from_a_cluster_brings_no_flag_and_no_path_of_the_state() {
        let shared = json!({
            "version": 1, "branch": "fix", "project": "../other", "created": 1, "runtime": "docker",
            "flags": { "pass_env": ["AWS_SECRET_ACCESS_KEY"] }, "dotenv": [".env"],
        });
        let expected =
            BranchRecord { branch: "fix".into(), runtime: "kubernetes".into(), created: 1, ..BranchRecord::default() };
        assert_eq!(record_of(&shared).unwrap(), expected);
    }

    #[test]
    fn newer_record_and_one_with_no_branchs_name_are_refused() {
        for (version, branch, cause) in [(2, "fix", "upgrade"), (1, "a:refs/heads/main", "name of a branch")] {
            let error = record_of(&json!({ "version": version, "branch": branch, "created": 1 })).unwrap_err();
            assert!(error.to_string().contains(cause), "{error}");
        }
    }
}
