//! Docker inside a sandbox, beside the Docker that runs the sandbox.

use crate::{
    in_turns,
    report::{Report, Target::AtMost},
};
use std::{
    io::{BufRead, BufReader, Write},
    process::Command,
};
use yolo_tests::*;

/// For each command on its input, this prints the seconds that it took.
const TIMER: &str =
    r#"echo; TIMEFORMAT=%R; while read -r line; do { time bash -ec "$line" >/dev/null 2>&3; } 3>&2 2>&1; done"#;
const RUN: &str = "docker run --rm localhost/busybox true";

fn timer(command: &mut Command) -> impl FnMut(&str) -> f64 + use<> {
    let mut shell = Background::start(command).0;
    let mut lines = BufReader::new(shell.stdout.take().unwrap()).lines();
    move |line| {
        writeln!(shell.stdin.as_mut().unwrap(), "{line}").unwrap();
        lines.next().expect("the command failed").unwrap().parse().unwrap()
    }
}

pub fn beside_the_hosts(report: &mut Report) {
    let sandboxes = Containers::on(Kind::Docker);
    let Containers { bed, engine, .. } = &sandboxes;
    let import = format!("docker import - localhost/busybox <{}/docker/busybox.tar", bed.path().display());
    sh(&format!("cd {:?}; cp registry/busybox.tar docker", bed.path()));
    let first_call = || timer(&mut sandboxes.exec(&[], TIMER))("docker ps");
    let [first_call] = in_turns(3, || [(first_call(), engine.wait_until_no_container_is_left()).0]);

    let mut sides = [timer(engine.command("bash").args(["-ec", TIMER])), timer(&mut sandboxes.exec(&[], TIMER))];
    sides.iter_mut().for_each(|side| _ = side(&format!("{import}; {RUN}")));
    let [host, inside] = in_turns(21, || sides.each_mut().map(|side| side(RUN)));
    sides[0]("docker rmi localhost/busybox");
    let row = [host, inside, first_call].map(|seconds| format!("{:.0} ms", seconds * 1e3)).join(" | ");
    report.table("containers", "`docker run` on the host | Inside | A sandbox's first `docker ps`", [row]);
    report.compare("A warm `docker run` inside, beside the host's", inside / host, AtMost(1.0));
}
