//! Docker's daemon, in each of the ways that people run it.

use crate::{
    Kind, Line,
    places::BINARIES,
    process::{Daemon, PATH, Run, command, sh},
};
use std::{
    fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

/// `DOCKER_HOST` for the remote engine. The user's `~/.ssh/config` says where that is.
pub const REMOTE_DOCKER: &str = "ssh://builder@engine.example";
/// The two ends of the network between the user's machine and the remote engine's.
const NEAR: &str = "10.77.0.1";
const FAR: &str = "10.77.0.2";
/// The other machine has this directory for its `/run`.
const FAR_RUN: &str = "/run/far/run";
/// `bootstrap` unpacks sshd here, because to install it would open the machine's own port 22.
const UNPACKED_SSHD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/sshd/usr");

/// Its parts end in this order.
pub struct Docker {
    pub line: Option<Line>,
    sshd: Option<Daemon>,
    daemon: Daemon,
}

impl Docker {
    /// The user `tester` must exist, and have `home`. The logs go in `directory`.
    pub fn start(kind: Kind, directory: &Path, home: &Path, storage: &str) -> Self {
        let mut dockerd = match kind {
            Kind::RootlessDocker => rootless(home),
            Kind::RemappedDocker => remapped(),
            Kind::RemoteDocker => remote(),
            Kind::DockerInVm => in_vm(),
            _ => with_group("tester", command("dockerd")),
        };
        dockerd.args(["--data-root", storage, "--shutdown-timeout=1"]);
        let daemon = Daemon::start(&mut dockerd, &directory.join("dockerd.log"));
        let (sshd, line) = (kind == Kind::RemoteDocker).then(|| start_sshd(directory, home)).unzip();
        Self { line, sshd, daemon }
    }

    pub fn assert_is_running(&mut self) {
        self.sshd.iter_mut().chain([&mut self.daemon]).for_each(Daemon::assert_is_running);
    }
}

fn with_group(group: &str, mut dockerd: Command) -> Command {
    dockerd.args(["--group", group]);
    dockerd
}

/// As after Docker's own set-up tool, the client finds the daemon through a context.
fn rootless(home: &Path) -> Command {
    let as_user = |program: &Path| {
        let mut command = command(program);
        command.uid(4242).gid(4242).env("HOME", home).env("XDG_RUNTIME_DIR", "/run/user/4242");
        command
    };
    let context = "docker context create rootless --docker host=unix://$XDG_RUNTIME_DIR/docker.sock
                   docker context use rootless";
    as_user("bash".as_ref()).args(["-ec", context]).run().ok();
    let debians = PathBuf::from("/usr/share/docker.io/contrib/dockerd-rootless.sh");
    as_user(if debians.exists() { &debians } else { "dockerd-rootless.sh".as_ref() })
}

fn remapped() -> Command {
    sh(
        "useradd --no-log-init --system --user-group remapped; echo remapped:300000:65536 | tee -a /etc/subuid >>/etc/subgid",
    );
    let mut dockerd = with_group("tester", command("dockerd"));
    dockerd.arg("--userns-remap=remapped");
    dockerd
}

/// As with Docker Desktop or Colima, the socket is local, and the daemon has none of the user's files and says that it
/// has another kernel. It has the bed's network.
fn in_vm() -> Command {
    let real = sh("command -v docker");
    let wrapper = format!(
        r#"#!/bin/bash
           [ "$1" = info ] || [ "$1 $2" = "system info" ] || exec {real} "$@"
           set -o pipefail
           {real} "$@" | sed "s/$(uname -r)/6.10.14-linuxkit/g""#
    );
    fs::write(format!("{BINARIES}/docker"), wrapper).unwrap();
    sh(&format!("chmod 755 {BINARIES}/docker; mkdir -p {FAR_RUN}; ln -s {FAR_RUN}/docker.sock /run"));
    with_group("tester", without_the_users_files(command("unshare"), "dockerd"))
}

/// The other machine has a network of its own, from which the bed is the way out. Only `builder` may use its daemon.
fn remote() -> Command {
    sh(&format!(
        "mkdir -p {FAR_RUN}/{{sshd,builder}}; chmod 700 {FAR_RUN}/..
         useradd --no-log-init --uid 4343 --user-group --password '*' --home-dir /run/builder builder
         ip netns add far; ip -n far link set lo up
         ip link add far type veth peer name eth0 netns far
         ip address add {NEAR}/24 dev far; ip link set far up
         ip -n far address add {FAR}/24 dev eth0; ip -n far link set eth0 up; ip -n far route add default via {NEAR}
         sysctl -q net.ipv4.ip_forward=1; iptables -t nat -A POSTROUTING -s {FAR} -j MASQUERADE"
    ));
    with_group("builder", on_the_other_machine("dockerd"))
}

fn start_sshd(directory: &Path, home: &Path) -> (Daemon, Line) {
    let line = Line::open(NEAR, (FAR, 22));
    let port = line.address.port();
    sh(&format!(
        "id sshd || useradd --no-log-init --system sshd
         cd {home:?}; mkdir -m 700 .ssh
         for key in .ssh/id_ed25519 {FAR_RUN}/host-key; do ssh-keygen -q -t ed25519 -N '' -C test -f $key; done
         cp .ssh/id_ed25519.pub {FAR_RUN}/builder/keys
         echo \"[{NEAR}]:{port} $(cat {FAR_RUN}/host-key.pub)\" >.ssh/known_hosts
         printf 'Host engine.example\n  HostName {NEAR}\n  Port {port}\n' >.ssh/config
         chown -R 4242:4242 .ssh
         printf '%s\n' 'HostKey /run/host-key' 'AuthorizedKeysFile keys' 'PasswordAuthentication no' 'SetEnv PATH={PATH}' \
             >{FAR_RUN}/sshd_config"
    ));
    let mut sshd = on_the_other_machine("/usr/sbin/sshd");
    (Daemon::start(sshd.args(["-D", "-e", "-f", "/run/sshd_config"]), &directory.join("sshd.log")), line)
}

fn on_the_other_machine(program: &str) -> Command {
    let mut unshare = command("nsenter");
    unshare.args(["--net=/run/netns/far", "unshare"]);
    without_the_users_files(unshare, program)
}

/// Has `unshare` run `program` where each place that may have the user's files, state or programs is empty. If the
/// program is not installed, the unpacked sshd is laid over `/usr`.
fn without_the_users_files(mut unshare: Command, program: &str) -> Command {
    let script = format!(
        r#"command -v "$1" >/dev/null || mount -t overlay -o "lowerdir=$0:/usr" overlay /usr
           mount --bind {FAR_RUN} /run
           for place in /tmp /home /root /srv; do mount -t tmpfs tmpfs $place; done
           exec "$@""#
    );
    unshare.args(["--mount", "bash", "-ec", &script, UNPACKED_SSHD, program]);
    unshare
}
