//! The process that stands for one VM. It starts a virtiofsd for each share and an SSH connection whose other end is
//! QEMU, and runs the sandbox through that. The kernel kills each of them when its parent ends.

use super::{
    disks,
    guest::{Guest, quote},
    programs::{BOARD, CONSOLE, QEMU, virtiofsd},
};
use crate::{
    host::{Host, agent_ids, files, program},
    runtime::volumes,
    spec::{self, Limits, Mount, Spec},
};
use anyhow::{Context, Result, bail, ensure};
use nix::unistd::{getgid, getuid};
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    env,
    ffi::OsStr,
    fs::{self, File},
    io::Write,
    os::unix::fs::{MetadataExt, symlink},
    path::Path,
    process::{self, Child, Command, Stdio},
    thread,
    time::{Duration, Instant},
};

pub const COMMAND: &str = "__machine";
/// The variable in which this process gets the sandbox's secrets.
pub const SECRETS: &str = "YOLO_SECRETS";
const WHOLE_DISK: &str = "/yolo/private/disk";
const MEBIBYTES: u64 = 4096;
const BOOT: Duration = Duration::from_secs(180);

/// What this process needs of a spec.
#[derive(Serialize, Deserialize)]
pub struct Description {
    pub name: String,
    pub image: String,
    pub mounts: Vec<Mount>,
    pub disk: Option<Disk>,
    pub variables: BTreeMap<String, String>,
    pub limits: Limits,
}

#[derive(Serialize, Deserialize)]
pub struct Disk {
    name: String,
    /// Each is a directory of the disk.
    volumes: Vec<Mount>,
    make_mount_points: Option<Vec<String>>,
}

impl Disk {
    pub fn of(disk: &spec::Disk, spec: &Spec) -> Self {
        let places = Vec::from_iter(disk.volumes.iter().map(|volume| Path::new(WHOLE_DISK).join(&volume.name)));
        let make_mount_points = volumes::command_for_mount_points(spec, &places);
        let volumes = disk.volumes.iter().zip(places).map(|(it, source)| Mount {
            source,
            target: it.target.clone(),
            writable: true,
        });
        Self { name: disk.name.clone(), volumes: volumes.collect(), make_mount_points }
    }
}

pub fn run(host: &Host, description: &str) -> Result<u8> {
    let sandbox: Description = serde_json::from_str(description)?;
    let guest = Guest::named(host, &sandbox.name);
    let directory = &guest.directory;
    files::create_private(&directory.join("machine"))?;
    env::set_current_dir(directory)?;
    let (lock, mut pid) = (File::open(".")?, File::create("pid")?);
    lock.lock_shared().and_then(|()| pid.lock()).and_then(|()| write!(pid, "{}", process::id()))?;

    write_guest_files(&sandbox)?;
    let own = Mount { source: directory.join("machine"), target: "/".into(), writable: false };
    let tags = (0..).map(|n| format!("share{n}")).zip(&sandbox.mounts).chain([("machine".to_owned(), &own)]);
    let tags = start_shares(tags.collect(), &lock)?;
    fs::write("qemu.sh", format!("exec setpriv --pdeathsig KILL {}", qemu(host, &sandbox, &tags)?.join(" ")))?;
    let mut connection = tied("ssh");
    connection.args(["-F", "none", "-M", "-N", "-S", "control", "-i", "machine/key", "root@yolo"]);
    for option in [
        "ProxyCommand=sh qemu.sh",
        "StrictHostKeyChecking=no",
        "UserKnownHostsFile=/dev/null",
        "IdentityAgent=none",
        "BatchMode=yes",
        // Under emulation, data can sit unnoticed in the port until more follows.
        "ServerAliveInterval=2",
        "ServerAliveCountMax=1000000",
        "LogLevel=ERROR",
        "SendEnv=YOLO_ENVIRONMENT",
    ] {
        connection.args(["-o", option]);
    }
    let mut connection = spawn(connection.env("SHELL", "/bin/sh"), &lock)?;
    wait_for("control", &mut connection).context("the VM did not boot")?;

    let mut init = tied("ssh");
    init.args(guest.ssh(&["run"]).get_args()).env("YOLO_ENVIRONMENT", environment(host, &sandbox)?);
    let status = yolo_protocol::shell_status(init.status()?);

    // 255 is the status of ssh's own failures, and may be PID 1's too.
    ensure!(status != 255 || guest.order(&["ping"]).is_ok(), "the VM died{}", last_words());
    guest.begin_power_off();
    let deadline = Instant::now() + Duration::from_secs(10);
    while connection.try_wait()?.is_none() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(10));
    }
    Ok(status)
}

/// As a script. It reaches the guest through the connection, and is on no command line and no disk.
fn environment(host: &Host, sandbox: &Description) -> Result<String> {
    let images: Vec<String> =
        files::read_json(&disks::image_files(host, &sandbox.image).join("environment"))?.unwrap_or_default();
    let secrets: BTreeMap<String, String> = serde_json::from_str(&env::var(SECRETS)?)?;
    let own = sandbox.variables.iter().chain(&secrets).map(|(name, value)| format!("{name}={value}"));
    Ok(images.into_iter().chain(own).map(|pair| format!("export {}\n", quote(&pair))).collect())
}

fn write_guest_files(sandbox: &Description) -> Result<()> {
    let mount = |what: String, target: &Path| {
        format!("mkdir -p /new{0}\nmount {what} /new{0}\n", quote(&target.to_string_lossy()))
    };
    let (mut script, mut mounts) = (String::new(), BTreeMap::new());
    if let Some(Disk { volumes, make_mount_points, .. }) = &sandbox.disk {
        script += &mount("-t ext4 -o nodev,discard,noinit_itable /new/dev/vdb".to_owned(), WHOLE_DISK.as_ref());
        for Mount { source, target, .. } in volumes {
            script += &format!("mkdir -p /new{}\n", source.display());
            mounts.insert(target, mount(format!("--bind /new{}", source.display()), target));
        }
        for command in make_mount_points.iter() {
            script += &format!("chroot /new /usr/bin/env {}\n", shlex::try_join(command.iter().map(String::as_str))?);
        }
    }
    for (n, Mount { target, writable, .. }) in sandbox.mounts.iter().enumerate() {
        mounts.insert(
            target,
            mount(format!("-t virtiofs -o nodev,{} share{n}", if *writable { "rw" } else { "ro" }), target),
        );
    }
    fs::write("machine/mounts.sh", script + &String::from_iter(mounts.into_values()))?;
    fs::write("machine/engine.sh", include_str!("../../../../images/vm/engine.sh"))?;
    fs::write("machine/sshd_config", include_str!("../../../../images/vm/sshd_config"))?;
    program::ask(Command::new("ssh-keygen").args(["-q", "-t", "ed25519", "-N", "", "-C", "", "-f", "machine/key"]))
        .map(drop)
}

fn start_shares(shares: Vec<(String, &Mount)>, lock: &File) -> Result<Vec<String>> {
    let (program, (uid, gid)) = (virtiofsd()?, agent_ids());
    // Some systems give ordinary users no namespaces.
    let can_confine = program::ask(Command::new("unshare").args(["--map-root-user", "--mount", "true"])).is_ok();
    let mut servers = Vec::new();
    for (tag, Mount { source, writable, .. }) in &shares {
        // What the guest makes is the user's; or for root, that of the directory's owner.
        let owner = fs::metadata(source).map(|found| (found.uid(), found.gid())).ok().filter(|_| getuid().is_root());
        let (host_uid, host_gid) = owner.unwrap_or((getuid().as_raw(), getgid().as_raw()));
        let mut server = tied(&program);
        server.args(["--log-level=error", "--inode-file-handles=never", &format!("--socket-path={tag}.socket")]);
        server.args(["--sandbox", if can_confine { "namespace" } else { "none" }]).arg("--shared-dir").arg(source);
        for (kind, on_host, in_guest) in [("uid", host_uid, uid), ("gid", host_gid, gid)] {
            server.arg(format!("--translate-{kind}=squash-guest:0:{on_host}:{}", u32::MAX));
            // sshd wants its key to be root's.
            server.arg(format!("--translate-{kind}=host:{on_host}:{}:1", if tag == "machine" { 0 } else { in_guest }));
        }
        servers.push(spawn(server.args((!writable).then_some("--readonly")), lock)?);
    }
    for ((tag, share), server) in shares.iter().zip(&mut servers) {
        wait_for(&format!("{tag}.socket"), server).with_context(|| format!("can't share {:?}", share.source))?;
    }
    Ok(shares.into_iter().map(|(tag, _)| tag).collect())
}

fn qemu(host: &Host, sandbox: &Description, shares: &[String]) -> Result<Vec<String>> {
    symlink(disks::boot_files(host)?, "boot")
        .and_then(|()| symlink(disks::image_files(host, &sandbox.image), "image"))?;
    let memory = sandbox.limits.mebibytes.unwrap_or(MEBIBYTES);
    let cpus = sandbox.limits.cpus.map_or(thread::available_parallelism()?.get().min(8), |cpus| cpus.ceil() as usize);
    let processor = if disks::uses_kvm(Path::new("boot")) { "-accel kvm -cpu host" } else { "-accel tcg -cpu max" };
    let mut words = vec![
        format!("{QEMU} -machine {BOARD},memory-backend=ram {processor} -smp {cpus} -m {memory}M"),
        format!("-object memory-backend-memfd,id=ram,size={memory}M,share=on"),
        "-nodefaults -no-user-config -no-reboot -display none -serial file:console".to_owned(),
        "-sandbox on,obsolete=deny,elevateprivileges=deny,spawn=deny".to_owned(),
        "-kernel boot/kernel -initrd boot/initramfs".to_owned(),
        // On a busy host an emulated timer misses the kernel's check of it, and the kernel panics.
        format!("-append 'console={CONSOLE} quiet panic=-1 8250.nr_uarts=1 no_timer_check'"),
        "-drive if=none,id=root,format=raw,readonly=on,file=image/root -device virtio-blk-pci,drive=root".to_owned(),
        "-netdev user,id=net,ipv6=off -device virtio-net-pci,netdev=net,romfile=".to_owned(),
        "-chardev stdio,id=ssh,signal=off -device virtio-serial-pci,max_ports=2 -device virtserialport,chardev=ssh"
            .to_owned(),
    ];
    if let Some(disk) = &sandbox.disk {
        symlink(Guest::named(host, &disk.name).disk_image, "volume")?;
        words.push(
            "-drive if=none,id=own,format=raw,discard=unmap,file=volume -device virtio-blk-pci,drive=own".to_owned(),
        );
    }
    words.extend(shares.iter().map(|tag| {
        format!("-chardev socket,id={tag},path={tag}.socket -device vhost-user-fs-pci,chardev={tag},tag={tag}")
    }));
    Ok(words)
}

/// It ends with this process. In a session of its own, it gets no signal from a terminal.
fn tied(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("setpriv");
    command.args(["--pdeathsig", "KILL", "setsid"]).arg(program);
    command
}

/// Passes the lock as stdin, so that the program holds it.
fn spawn(command: &mut Command, lock: &File) -> Result<Child> {
    let errors = File::options().create(true).append(true).open("errors")?;
    Ok(command.env_remove(SECRETS).stdin(lock.try_clone()?).stdout(Stdio::null()).stderr(errors).spawn()?)
}

fn wait_for(socket: &str, program: &mut Child) -> Result<()> {
    let deadline = Instant::now() + BOOT;
    while !Path::new(socket).exists() {
        if program.try_wait()?.is_some() || Instant::now() > deadline {
            bail!("it has ended or hangs{}", last_words());
        }
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

fn last_words() -> String {
    let texts =
        ["errors", "console"].map(|name| String::from_utf8_lossy(&fs::read(name).unwrap_or_default()).into_owned());
    texts.iter().flat_map(|text| text.lines().take(12)).map(|line| format!("\n{line}")).collect()
}
