//! Branch sandboxes on the tests' one-node cluster. That lasts until the benchmarks end, so this part comes last.

use crate::{
    in_turns,
    report::{Report, Target::*},
    runtimes::seconds,
};
use serde_json::{Value, json};
use std::{fs, time::Instant};
use yolo_tests::{
    cluster::{Cluster, Machine},
    *,
};

const SANDBOXES: usize = 30;

pub fn sandboxes(report: &mut Report) {
    let cluster = Cluster::join();
    let machine = cluster.machine("alice", &cluster.namespace());
    let create = |name: &str| seconds(&mut machine.yolo(&["create", name, "--memory=1g", "--cpus=1"]));
    let (image, mut names) = (machine.image(), (0..).map(|n| format!("b{n}")));
    create(&names.next().unwrap());
    let calls_for_one = calls_of_list(&machine);
    let [bare, yolo] = in_turns(9, || {
        let name = names.next().unwrap();
        [bare_pod(cluster, &machine.namespace, &name, &image), create(&name)]
    });
    names.take(SANDBOXES - 10).for_each(|name| _ = create(&name));

    let rows = machine.list();
    assert_eq!(rows.len(), SANDBOXES);
    let memory = rows
        .iter()
        .map(|row| mebibytes(cluster, &machine.namespace, row["sandbox"].as_str().unwrap()))
        .fold(0.0, f64::max);
    let (calls, list) = (calls_of_list(&machine), seconds(&mut machine.yolo(&["list"])));
    report.table(
        "kubernetes",
        &format!("A bare Pod with a volume | `yolo create` | Most memory, of {SANDBOXES} | `yolo list` of {SANDBOXES} | Its runs of kubectl"),
        [format!("{bare:.1} s | {yolo:.1} s | {memory:.1} MiB | {list:.2} s | {calls}")],
    );
    report.compare("`yolo create` on a cluster, beside a bare Pod", yolo / bare, AtMost(2.0));
    report.judge(&format!("Memory of each of {SANDBOXES} Pods"), memory, " MiB", AtMost(30.0));
    report.judge(
        &format!("More calls for `yolo list` of {SANDBOXES} than of one"),
        calls - calls_for_one,
        "",
        AtMost(0.0),
    );
}

/// The time from asking for a Pod and its volume until the Pod is ready.
fn bare_pod(cluster: &Cluster, namespace: &str, name: &str, image: &str) -> f64 {
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": { "name": name },
        "spec": { "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } },
    });
    let mut pod = Cluster::bare_pod(name, image, &["sleep", "infinity"]);
    pod["spec"]["volumes"] = json!([{ "name": "disk", "persistentVolumeClaim": { "claimName": name } }]);
    pod["spec"]["containers"][0]["volumeMounts"] = json!([{ "name": "disk", "mountPath": "/disk" }]);
    let start = Instant::now();
    cluster.create(namespace, &json!({ "apiVersion": "v1", "kind": "List", "items": [claim, pod] }));
    cluster.kubectl(namespace, &["wait", "pod", name, "--for=condition=Ready"]).run().ok();
    start.elapsed().as_secs_f64()
}

/// The memory of all that runs in the Pod, by its cgroup's count.
fn mebibytes(cluster: &Cluster, namespace: &str, sandbox: &str) -> f64 {
    let status = cluster.kubectl(namespace, &["exec", &format!("{sandbox}-0"), "--", "yolo-init", "status"]).run().ok();
    serde_json::from_str::<Value>(&status).unwrap()["memory_bytes"].as_f64().unwrap() / f64::from(1 << 20)
}

fn calls_of_list(machine: &Machine) -> f64 {
    machine.sh(r#"mkdir -p ~/bin; rm -f ~/calls
        printf '#!/bin/sh\necho >>~/calls; exec %s "$@"' "$(command -v kubectl)" >~/bin/kubectl; chmod +x ~/bin/kubectl
        PATH=~/bin:$PATH yolo list"#);
    fs::read(machine.home.join("calls")).unwrap().len() as f64
}
