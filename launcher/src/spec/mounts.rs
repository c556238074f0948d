//! Decides how a sandbox gets each directory that its parts want mounted, by what its runtime can do.

use super::{Abilities, DISK, HostFiles, Mount, Part, StartupFile};
use crate::state::{objects::Hash, tools};
use anyhow::{Result, bail};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};
use yolo_protocol::{RootStep, Step, link};

/// A disk of the runtime's own.
pub struct Disk {
    pub name: String,
    pub(super) takes_files: bool,
    pub volumes: Vec<Volume>,
    /// The directories of yolo's state that the sandbox is to fill. The launcher carries their files in and out.
    pub lent: Vec<Mount>,
}

/// A part of the disk that is mounted by itself.
pub struct Volume {
    /// It is empty for the one at `DISK`.
    pub name: String,
    pub target: PathBuf,
}

/// Returns the mounts that are left, with the outermost first, and what else it takes. `home` is the sandbox's own directory on
/// the host.
pub(super) fn arrange(
    mut wanted: BTreeMap<PathBuf, Mount>,
    lookups: Vec<Mount>,
    disk: Option<String>,
    home: &Path,
    abilities: Abilities,
) -> Result<(Part, Option<Disk>)> {
    let mut part = Part::default();
    let Some(name) = disk else {
        wanted.extend(lookups.into_iter().map(|mount| (mount.target.clone(), mount)));
        return Ok((Part::of_mounts(wanted.into_values()), None));
    };
    let mut disk = Disk { name, takes_files: !abilities.mounts_state, volumes: Vec::new(), lent: Vec::new() };
    let mut outer = Vec::<(PathBuf, bool)>::new();
    for mount in wanted.into_values() {
        let is_lent = disk.takes_files && mount.writable && !mount.source.starts_with(home);
        let is_on_disk = is_lent || (mount.source.starts_with(home) && mount.target != Path::new(link::DIRECTORY));
        let is_in_a_volume = outer.iter().rfind(|(above, _)| mount.target.starts_with(above)).is_some_and(|it| it.1);
        outer.push((mount.target.clone(), is_on_disk));
        if is_on_disk && !is_in_a_volume {
            let name = format!("{:.12}", Hash::of(mount.target.as_os_str().as_encoded_bytes()).to_string());
            disk.volumes.push(Volume { name, target: mount.target.clone() });
            part.root_steps.push(RootStep::GiveToAgent(mount.target.clone()));
        }
        let is_sent = disk.takes_files && mount.target == Path::new(tools::IN_SANDBOX);
        if is_lent {
            disk.lent.push(mount);
        } else if !is_on_disk && !is_sent {
            part.mounts.push(mount);
        }
    }
    if let (HostFiles::None, Some(mount)) = (abilities.mounts, part.mounts.first()) {
        bail!(
            "this runtime has none of your machine's files, so it can't mount {:?}. With :rw it gets a copy",
            mount.source
        );
    }

    // A mount in a volume would make each start slower.
    for Mount { source, target: path, .. } in lookups {
        let is_in_a_volume = disk.volumes.iter().any(|volume| path.starts_with(&volume.target));
        let name = Path::new("lookups").join(path.strip_prefix("/").unwrap_or(&path));
        let target = if abilities.maps_user { Path::new("/yolo").join(&name) } else { StartupFile::path(&name) };
        match abilities.maps_user {
            true => part.mounts.push(Mount { source, target: target.clone(), writable: false }),
            false => part.files.push(StartupFile::copy(name, source)),
        }
        match is_in_a_volume {
            true => part.steps.push(Step::Link { path, target }),
            false => part.root_steps.push(RootStep::Link { path, target }),
        }
    }
    if disk.takes_files || disk.volumes.is_empty() {
        disk.volumes.push(Volume { name: String::new(), target: DISK.into() });
    }
    Ok((part, Some(disk)))
}
