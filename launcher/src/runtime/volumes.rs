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
    path::Path,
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

/// Makes the mount points that are in volumes. The runtime would follow the links that an agent has left there.
pub fn make_mount_points(runtime: &impl Volumes, spec: &Spec) -> Result<()> {
    let volumes = of(spec);
    let apart = |volume: &Mount| Mount { target: Path::new("/volumes").join(&volume.source), ..volume.clone() };
    let mut args = Vec::new();
    for Mount { source, target, .. } in &spec.mounts {
        let above = volumes.iter().filter(|volume| target.starts_with(&volume.target));
        let Some(outer) = above.max_by_key(|volume| &volume.target) else { continue };
        let kind = Path::new(if source.is_file() { "file" } else { "directory" });
        let (top, below) = (apart(outer).target, target.strip_prefix(&outer.target)?);
        args.extend([kind, &top, below].map(|path| path.display().to_string()));
    }
    if args.is_empty() {
        return Ok(());
    }
    let user = format!("{}={}", variables::USER, spec.variables[variables::USER]);
    let command =
        Vec::from_iter(["env", &user, DISK_SCRIPT, "mount-points"].into_iter().chain(args.iter().map(AsRef::as_ref)));
    program::ask(&mut runtime.with_volumes(&Vec::from_iter(volumes.iter().map(apart)), &spec.image, &command)?)
        .map(drop)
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

    fn create(&self, branch: &BranchDirectory) -> Result<()> {
        files::create_private(&branch.disk())?;
        match self.abilities().has_own_disks {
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
