//! The disks of the runtimes that have volumes. A disk is a directory in yolo's state where that is as fast, since no `prune`
//! command deletes it there.

use super::{
    delivery::DISK_SCRIPT,
    interface::{BRANCH_HOME, Disks, Runtime, own_disk_part},
};
use crate::{
    host::{files, program},
    spec::{Disk, Mount, Part, Spec, Volume},
    state::{branches::BranchDirectory, disks::OwnDisk, logs, store},
};
use anyhow::{Context, Result, ensure};
use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use walkdir::WalkDir;
use yolo_protocol::variables;

pub trait Volumes: Runtime {
    fn volumes(&self) -> Result<Vec<String>>;
    fn remove_volume(&self, name: &str) -> Result<()>;
    /// Runs `command` as root in a bare container of `image`, with each volume at its target.
    fn with_volumes(&self, volumes: &[Mount], image: &str, command: &[&str]) -> Result<Command>;
}

/// Each volume of the spec, with the runtime's name for it as its source.
pub fn of(spec: &Spec) -> Vec<Mount> {
    let mount = |disk: &Disk, Volume { name, target }: &Volume| {
        let name = if name.is_empty() { disk.name.clone() } else { format!("{}-{name}", disk.name) };
        Mount { source: name.into(), target: target.clone(), writable: true }
    };
    spec.disk.iter().flat_map(|disk| disk.volumes.iter().map(move |volume| mount(disk, volume))).collect()
}

pub fn make_mount_points(runtime: &impl Volumes, spec: &Spec) -> Result<()> {
    let apart = |volume: Mount| Mount { target: Path::new("/volumes").join(&volume.source), ..volume };
    let volumes = Vec::from_iter(of(spec).into_iter().map(apart));
    let places = Vec::from_iter(volumes.iter().map(|volume| volume.target.clone()));
    let Some(command) = command_for_mount_points(spec, &places) else {
        return Ok(());
    };
    program::ask(&mut runtime.with_volumes(
        &volumes,
        &spec.image,
        &Vec::from_iter(command.iter().map(String::as_str)),
    )?)
    .map(drop)
}

/// What makes the mount points that are in volumes, since a runtime would follow the links that an agent has left there. It
/// finds the spec's volumes at `places`.
pub fn command_for_mount_points(spec: &Spec, places: &[PathBuf]) -> Option<Vec<String>> {
    let (volumes, mut args) = (&spec.disk.as_ref()?.volumes, Vec::new());
    for Mount { source, target, .. } in &spec.mounts {
        let outer = volumes.iter().zip(places).filter(|(volume, _)| target.starts_with(&volume.target));
        let Some((volume, place)) = outer.max_by_key(|(volume, _)| &volume.target) else { continue };
        let kind = Path::new(if source.is_file() { "file" } else { "directory" });
        args.extend([kind, place, target.strip_prefix(&volume.target).ok()?].map(|path| path.display().to_string()));
    }
    let start = |user| ["env", &format!("{}={user}", variables::USER), DISK_SCRIPT, "mount-points"].map(str::to_owned);
    (!args.is_empty()).then(|| [&start(&spec.variables[variables::USER])[..], &args].concat())
}

impl<Runtime: Volumes> Disks for Runtime {
    fn part(&self, branch: &BranchDirectory) -> Part {
        // In a dry run it has no disk yet.
        if self.needs_backup(branch) || (self.abilities().has_own_disks && !branch.disk().exists()) {
            return own_disk_part(&volume_of(branch));
        }
        let mut part = Part::of_log(&branch.disk().join("log"));
        part.mounts.push(Mount { source: branch.disk().join("home"), target: BRANCH_HOME.into(), writable: true });
        part
    }

    fn create(&self, branch: &BranchDirectory, must_be_own: bool) -> Result<()> {
        files::create_private(&branch.disk())?;
        match self.abilities().has_own_disks || must_be_own {
            true => OwnDisk { name: volume_of(branch), ..OwnDisk::new(self.name(), self.location()?, Vec::new()) }
                .save(&branch.disk()),
            false => make_home_and_log(&branch.disk()),
        }
    }

    fn exists(&self, branch: &BranchDirectory) -> Result<bool> {
        if !self.needs_backup(branch) {
            // The first release used a volume of the sandbox's own name.
            return Ok(branch.disk().exists() || self.volumes()?.contains(&branch.name));
        }
        // A damaged record must not keep the user from their work.
        if let (Ok(Some(OwnDisk { location, .. })), now) = (OwnDisk::load(&branch.disk()), self.location()?) {
            ensure!(location == now, "{} is on the engine at {location}, and not on {now}. Use that one", branch.name);
        }
        Ok(self.volumes()?.contains(&volume_of(branch)))
    }

    fn remove(&self, branch: &BranchDirectory) -> Result<()> {
        self.remove_own(&branch.name)?;
        Ok(files::remove_tree(&branch.disk())?)
    }

    fn remove_own(&self, name: &str) -> Result<()> {
        self.volumes()?
            .iter()
            .filter(|volume| volume.starts_with(name))
            .try_for_each(|volume| self.remove_volume(volume))
    }

    fn drop_spare(&self, disk: &OwnDisk) -> Result<bool> {
        if disk.images_bytes > 0 {
            let volumes = self.volumes()?.into_iter().filter(|volume| volume.starts_with(&disk.name));
            let mount = |name| Mount { target: Path::new("/volumes").join(&name), source: name, writable: true };
            let volumes = Vec::from_iter(volumes.map(PathBuf::from).map(mount));
            let drop_with =
                |image: &str| program::ask(&mut self.with_volumes(&volumes, image, &[DISK_SCRIPT, "drop-images"])?);
            // The newest may be the one that a VM boots from, which lacks the script.
            self.images()
                .iter()
                .find_map(|(image, _)| drop_with(image).ok())
                .context("no image of yolo's can drop them")?;
        }
        Ok(true)
    }

    fn needs_backup(&self, branch: &BranchDirectory) -> bool {
        !matches!(OwnDisk::load(&branch.disk()), Ok(None))
    }

    fn may_need_migration(&self, branch: &BranchDirectory) -> bool {
        !branch.disk().exists()
    }

    /// The volume is removed last, so this can be cut short at any point.
    fn migrate(&self, branch: &BranchDirectory, image: &str) -> Result<()> {
        let volume = [Mount { source: branch.name.clone().into(), target: "/volume".into(), writable: true }];
        let with_volume = |command: &[&str]| self.with_volumes(&volume, image, command);
        let draft = branch.disk().with_extension("new");
        files::remove_tree(&draft)?;
        files::create_private(&draft)?;
        let tar = ["tar", "--create", "--sparse", "--format=posix", "--directory=/volume", "."];
        let mut pack = with_volume(&tar)?.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
        let mut unpack = Command::new("tar");
        unpack.args(["--numeric-owner", "-xpf", "-", "-C"]).arg(&draft);
        let unpacked = unpack.stdin(pack.stdout.take().context("the pipe was asked for")?).status();
        drop(unpack);
        ensure!(pack.wait()?.success() && unpacked?.success(), "it could not be copied, and is still in the volume");

        // On a Mac, names that differ only in case would have overwritten each other.
        let find = ["find", "/volume", "(", "-type", "f", "-o", "-type", "l", ")", "-printf", "."];
        let in_volume = program::ask(&mut with_volume(&find)?)?.len();
        let copied = WalkDir::new(&draft).into_iter().flatten().filter(|entry| !entry.file_type().is_dir()).count();
        ensure!(copied >= in_volume, "only {copied} of its {in_volume} files arrived, so it is kept in the volume");

        make_home_and_log(&draft)?;
        // They were root's, and `yolo-init` has no right to override permissions.
        fs::read_dir(draft.join("log"))?.try_for_each(|file| files::set_mode(&file?.path(), 0o666))?;
        files::set_mode(&draft, 0o700)?;
        program::ask(&mut Command::new("sync"))?;
        store::rename(&draft, &branch.disk())?;
        self.remove_volume(&branch.name)
    }
}

fn volume_of(branch: &BranchDirectory) -> String {
    format!("{}-disk", branch.name)
}

fn make_home_and_log(disk: &Path) -> Result<()> {
    files::create_open(&disk.join("home"), Path::new(""))?;
    logs::create_directory(&disk.join("log"))
}
