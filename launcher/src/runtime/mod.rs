//! The programs that can run a `Spec`. To add one, implement `Runtime` in a file here, and list it in `RUNTIMES`.

mod apple;
pub mod build;
mod client;
mod delivery;
mod engine;
mod interface;
mod known_engine;
mod kubernetes;
mod progress;
pub mod startup_files;
pub mod vm;
mod volumes;

use crate::{
    host::Host,
    state::{branches::BranchDirectory, disks::OwnDisk},
};
use anyhow::{Context, Result, anyhow};
use apple::Apple;
pub use client::Client;
use engine::Engine;
pub use interface::{BRANCH_HOME, INTERRUPTION, Listing, Runtime};
use kubernetes::Kubernetes;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
};
use vm::Vm;

type Open = fn(&Host) -> Arc<dyn Runtime>;

const RUNTIMES: [(&str, Open); 5] = [
    ("docker", |host| Arc::new(Engine::docker(Some(host)))),
    ("podman", |host| Arc::new(Engine::podman(Some(host)))),
    ("apple", |_| Arc::new(Apple)),
    ("vm", |host| Arc::new(Vm::new(host))),
    ("kubernetes", |host| Arc::new(Kubernetes::new(host))),
];

pub fn names() -> [&'static str; RUNTIMES.len()] {
    RUNTIMES.map(|(name, _)| name)
}

/// A runtime that has been used before. It is not checked.
pub fn open(host: &Host, name: &str) -> Result<Arc<dyn Runtime>> {
    let found = RUNTIMES.iter().find(|(listed, _)| listed.eq_ignore_ascii_case(name));
    let (_, open) = found.with_context(|| {
        format!(
            "{name:?} is not a runtime. --runtime, YOLO_RUNTIME and [sandbox] runtime take one of {}",
            names().join(", ")
        )
    })?;
    Ok(open(host))
}

/// The runtime that is `wanted`, or else the first that answers. It is ready to start a sandbox.
pub fn choose(host: &Host, wanted: Option<&str>) -> Result<Arc<dyn Runtime>> {
    let checked = |name| open(host, name).and_then(|runtime| runtime.check().map(|()| runtime));
    match wanted.or_else(|| (cfg!(target_os = "macos") && Apple::is_installed()).then_some("apple")) {
        Some(name) => checked(name),
        None => checked("docker").or_else(|no_docker| {
            checked("podman")
                .map_err(|no_podman| anyhow!("no engine answers. Install Podman.\n{no_docker:#}\n{no_podman:#}"))
        }),
    }
}

fn all(host: &Host) -> impl Iterator<Item = Arc<dyn Runtime>> {
    RUNTIMES.iter().map(move |(_, open)| open(host))
}

/// The branch sandboxes that the user's other machines may know too.
pub fn list_shared(host: &Host) -> Listing {
    let mut whole = Listing::default();
    for Listing { states, failures } in all(host).filter_map(|runtime| runtime.list()) {
        whole.states.extend(states);
        whole.failures.extend(failures);
    }
    whole
}

/// For a sandbox whose record is damaged: whichever runtime is running it.
pub fn find_running(host: &Host, name: &str) -> Option<Arc<dyn Runtime>> {
    all(host).find(|runtime| runtime.is_running(name).unwrap_or(false))
}

/// Where a sandbox that has the host's kernel makes its link's socket, given its own directory on the host.
pub fn link_directory(sandbox: &Path) -> PathBuf {
    sandbox.join("link")
}

/// For a branch sandbox whose record is damaged: a runtime that can open its work.
pub fn guess_for_branch(host: &Host, branch: &BranchDirectory) -> Arc<dyn Runtime> {
    let running = find_running(host, &branch.name);
    let with_its_disk =
        || all(host).find(|runtime| runtime.disks().exists(branch).unwrap_or(false) && runtime.check().is_ok());
    running.or_else(with_its_disk).unwrap_or_else(|| choose(host, None).unwrap_or(Arc::new(Engine::podman(None))))
}

/// The disk of a session's `home` and its runtime, if that is the present one.
pub fn disk_of(host: &Host, home: &Path) -> Option<(Arc<dyn Runtime>, OwnDisk)> {
    let disk = OwnDisk::load(home).ok()??;
    open(host, &disk.runtime)
        .ok()
        .filter(|runtime| runtime.location().is_ok_and(|at| at == disk.location))
        .zip(Some(disk))
}

/// Removes the disk of a session's `home`, if that is a runtime's own. Returns why not, if it may have work that is nowhere else,
/// or is on another engine than the present one.
pub fn remove_disk_of(host: &Host, home: &Path) -> Result<Option<String>> {
    let OwnDisk { name, runtime, location, .. } = match OwnDisk::load(home) {
        Ok(Some(disk)) => disk,
        Ok(None) => return Ok(None),
        Err(damage) => return Ok(Some(format!("{damage:#}. That home is kept, until you delete it and its volumes"))),
    };
    let (place, runtime) = (format!("{runtime}'s disk {name}"), open(host, &runtime)?);
    if OwnDisk::unsaved_mark(home).exists() {
        return Ok(Some(format!(
            "{place} is kept, since its session was cut short, and it may have work that has not reached you. The next session brings that"
        )));
    } else if runtime.location().ok().as_ref() != Some(&location) {
        return Ok(Some(format!("{place} is kept, since it is on {location}, which is not in use or does not answer")));
    }
    runtime.disks().remove_own(&name).map(|()| None)
}
