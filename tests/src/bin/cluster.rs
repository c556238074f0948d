//! `just cluster`: a shell on a user's machine in the tests' cluster. The cluster ends with the shell.

use std::process::Stdio;
use yolo_tests::cluster::Cluster;

fn main() {
    let cluster = Cluster::join();
    let machine = cluster.machine("alice", &cluster.namespace());
    println!("The cluster is up, and its model is a mock. Try: yolo create fix --prompt 'RUN: id'; yolo wait fix");
    println!("To be its administrator: kubectl --kubeconfig /run/cluster/admin.kubeconfig");
    machine.command("bash").env("TERM", "xterm-256color").stdin(Stdio::inherit()).status().unwrap();
}
