//! Containers inside the sandbox. This makes the engine's socket and its user namespace, and `engine.sh` does the rest.
//!
//! The agent's user is root in that namespace, and owns it. So the engine has no right over the sandbox that the agent lacks,
//! its processes count as the agent's, and the agent's `kill(-1)` ends them all.

mod ids;
mod on_demand;
pub mod ports;

use crate::{
    agent::Agent,
    exit, memory,
    paths::{CONTAINERS_SOCKET, WANTED_CONTAINERS, WHY_NO_CONTAINERS},
    privileges,
    publish::listen,
    sys,
};
use anyhow::{Context, Result, ensure};
use nix::{
    sched::{CloneFlags, unshare},
    sys::{
        prctl,
        signal::{SigSet, Signal, kill},
    },
    unistd::setsid,
};
use std::{
    fs::{self, Permissions},
    io::{Read, Write},
    os::{
        fd::OwnedFd,
        unix::{
            fs::{PermissionsExt, chown},
            net::UnixStream,
            process::CommandExt,
        },
    },
    path::Path,
    process::Command,
};
use yolo_policy::Refusal;
use yolo_protocol::FAILURE;

const TUNNELS: &str = "/dev/net/tun";
const LOWEST_PORT: &str = "/proc/sys/net/ipv4/ip_unprivileged_port_start";

/// For PID 1, before the agent starts. Returns why there are no containers, which the image's `docker` then prints.
pub fn prepare(agent: &Agent) -> Option<Refusal> {
    let refusal = if agent.has_containers {
        Refusal::new(format!("containers can't run in this sandbox: {:#}", start(agent).err()?))
    } else {
        Refusal::with("containers are off in this sandbox", "yolo --containers, or yolo create --containers")
    };
    let _ = fs::write(WHY_NO_CONTAINERS, format!("yolo: {refusal}\n"));
    Some(refusal)
}

/// Whether `docker` has printed that refusal.
pub fn were_wanted() -> bool {
    Path::new(WANTED_CONTAINERS).symlink_metadata().is_ok()
}

/// As a new program with no environment, the process has no secret of PID 1's.
fn start(agent: &Agent) -> Result<()> {
    // Where no udev runs, only root may open it. A sandbox that is allowed to change that has a file of its own.
    if fs::metadata(TUNNELS).context(TUNNELS)?.permissions().mode() & 0o006 != 0o006 {
        fs::set_permissions(TUNNELS, Permissions::from_mode(0o666)).context(TUNNELS)?;
    }
    // A container may be published on any port. Docker sets this too.
    fs::write(LOWEST_PORT, "0").context(LOWEST_PORT)?;
    let listener = listen(CONTAINERS_SOCKET.as_ref())?;
    fs::set_permissions(CONTAINERS_SOCKET, Permissions::from_mode(0o660))?;
    chown(CONTAINERS_SOCKET, Some(agent.user.uid), Some(agent.user.gid))?;
    let mut process = Command::new("/proc/self/exe");
    let output = process.arg0("yolo-init").arg("containers").env_clear().stdin(OwnedFd::from(listener)).output()?;
    if !output.status.success() {
        fs::remove_file(CONTAINERS_SOCKET)?;
    }
    let errors = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", errors.lines().next().unwrap_or_default().trim_start_matches("yolo: "));
    Ok(())
}

/// `yolo-init containers`, whose standard input is the socket. It ends once its child is in the namespace.
pub fn run() -> Result<u8> {
    sys::close_inherited_descriptors()?;
    let agent = Agent::published()?;
    setsid()?;
    SigSet::empty().thread_set_mask()?;
    memory::be_killed_first().context("can't set the out-of-memory score")?;
    agent.pids.apply().context("can't set the pids limit")?;
    privileges::drop_to_map_ids(agent.user.uid(), agent.user.gid())?;

    let (mut to_child, mut to_parent) = UnixStream::pair()?;
    let child = sys::fork(|| {
        // It lives on only in the new namespace, where it has lost the two capabilities that its parent still needs.
        exit::status(enter_namespace(&mut to_parent).and_then(|()| on_demand::serve(&agent)))
    })?;
    drop(to_parent);
    if to_child.read_exact(&mut [0]).is_err() {
        return Ok(FAILURE);
    }
    let mapped = [("uid_map", agent.user.uid), ("gid_map", agent.user.gid)].into_iter().try_for_each(|(file, own)| {
        let map = ids::map(&fs::read_to_string(format!("/proc/self/{file}"))?, own)?;
        fs::write(format!("/proc/{child}/{file}"), map).context("can't give ids to the user namespace")
    });
    mapped.inspect_err(|_| _ = kill(child, Signal::SIGKILL))?;
    Ok(to_child.write_all(b".").map(|()| 0)?)
}

fn enter_namespace(parent: &mut UnixStream) -> Result<()> {
    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNS).context("the kernel gives it no user namespace")?;
    // Only then may its parent write the maps.
    prctl::set_dumpable(true)?;
    parent.write_all(b".")?;
    Ok(parent.read_exact(&mut [0])?)
}
