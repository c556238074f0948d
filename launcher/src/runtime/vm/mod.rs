//! A QEMU virtual machine for each sandbox. An engine builds the image, `disks` turns that into what QEMU boots, and
//! `machine` runs it. All talk with the guest is SSH, over a virtio port.

mod disks;
mod guest;
pub mod machine;
mod programs;

use super::{
    client::Client,
    engine::Engine,
    interface::{Disks, Runtime},
    startup_files::mounts_with_files,
};
use crate::{
    host::{Host, files, program},
    spec::{Abilities, HostFiles, Spec},
    state::{branches::BranchDirectory, disks::OwnDisk, store::Lock},
};
use anyhow::{Context, Result, bail, ensure};
use guest::Guest;
use machine::Description;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use programs::{CURE, QEMU};
use secrecy::ExposeSecret;
use std::{collections::BTreeMap, env, fs, path::Path, process::Command, sync::LazyLock};

const MAX_MOUNTS: usize = 24;

pub struct Vm {
    host: Host,
    builder: LazyLock<Engine>,
}

impl Vm {
    pub fn new(host: &Host) -> Self {
        Self { host: host.clone(), builder: LazyLock::new(Engine::for_builds) }
    }

    fn guest(&self, name: &str) -> Guest {
        Guest::named(&self.host, name)
    }
}

impl Runtime for Vm {
    fn name(&self) -> &'static str {
        "vm"
    }

    fn check(&self) -> Result<()> {
        ensure!(cfg!(target_os = "linux"), "--runtime vm is for Linux; on a Mac, each --runtime apple sandbox is a VM");
        for (program, flag) in [(QEMU, "--version"), ("ssh", "-V")] {
            program::ask(Command::new(program).arg(flag)).context(CURE)?;
        }
        programs::virtiofsd().map(drop)
    }

    fn abilities(&self) -> Abilities {
        Abilities {
            mounts: HostFiles::Directories,
            maps_user: true,
            mounts_state: true,
            has_own_disks: true,
            own_kernel_hint: Some("run: yolo pull"),
            ..Abilities::default()
        }
    }

    fn has_image(&self, tag: &str) -> bool {
        self.builder.has_image(tag)
    }

    fn build_command(&self, tag: &str, arguments: &[(&str, String)], context: &Path) -> Command {
        self.builder.build_command(tag, arguments, context)
    }

    fn prepare_image(&self, tag: &str) -> Result<()> {
        disks::prepare(&self.host, &self.builder, tag)
    }

    fn images(&self) -> Vec<(String, u64)> {
        self.builder.images()
    }

    fn remove_image(&self, tag: &str) -> Result<()> {
        self.builder.remove_image(tag)
    }

    fn client(&self, spec: &Spec) -> Result<Command> {
        let mounts = mounts_with_files(spec);
        ensure!(mounts.len() <= MAX_MOUNTS, "a VM takes {MAX_MOUNTS} mounts at most, yolo's own included");
        if let Some(file) = mounts.iter().find(|mount| mount.source.is_file()) {
            bail!("a VM shares directories only, and {:?} is a file", file.source);
        }
        let description = Description {
            name: spec.name.clone(),
            image: spec.image.clone(),
            mounts,
            disk: spec.disk.as_ref().map(|disk| machine::Disk::of(disk, spec)),
            variables: spec.variables.clone(),
            limits: spec.limits,
        };
        let secrets: BTreeMap<_, _> = spec.secrets.iter().map(|(name, value)| (name, value.expose_secret())).collect();
        let mut machine = Command::new(env::current_exe()?);
        machine.args([machine::COMMAND, &serde_json::to_string(&description)?]);
        machine.env(machine::SECRETS, serde_json::to_string(&secrets)?);
        Ok(machine)
    }

    fn start(&self, spec: &Spec) -> Result<Option<Client>> {
        let images = spec.disk.iter().map(|disk| self.guest(&disk.name).disk_image);
        images.filter(|image| !image.exists()).try_for_each(|image| disks::create_disk_image(&image))?;
        Client::start(self.client(spec)?, spec).map(Some)
    }

    fn exec(&self, name: &str, args: &[&str]) -> Command {
        self.guest(name).ssh(&[&["exec"], args].concat())
    }

    /// Each of its processes has a share in the lock.
    fn are_running(&self, names: &[&str]) -> Result<Vec<bool>> {
        let directories = names.iter().map(|name| self.guest(name).directory);
        directories.map(|directory| Ok(directory.exists() && Lock::try_take(&directory)?.is_none())).collect()
    }

    fn remove(&self, name: &str) -> Result<()> {
        let guest = self.guest(name);
        let Ok(directory) = fs::File::open(&guest.directory) else { return Ok(()) };
        // It has its disk's last writes in memory.
        if guest.directory.join("volume").exists() && guest.order(&["ping"]).is_ok() {
            guest.begin_power_off();
            let _ = program::ask(Command::new("flock").args(["--wait", "20"]).arg(&guest.directory).arg("true"));
        }
        // The pid is still the machine's as long as its file is locked.
        let pid = guest.directory.join("pid");
        if Lock::is_held(&pid)
            && let Ok(pid) = fs::read_to_string(pid)?.parse()
        {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
        directory.lock()?;
        Ok(files::remove_tree(&guest.directory)?)
    }

    fn disks(&self) -> &dyn Disks {
        self
    }
}

impl Disks for Vm {
    fn create(&self, branch: &BranchDirectory, _must_be_own: bool) -> Result<()> {
        disks::create_disk_image(&self.guest(&branch.name).disk_image)
    }

    fn exists(&self, branch: &BranchDirectory) -> Result<bool> {
        Ok(self.guest(&branch.name).disk_image.try_exists()?)
    }

    fn remove(&self, branch: &BranchDirectory) -> Result<()> {
        self.remove_own(&branch.name)
    }

    fn spare_bytes(&self, disk: &OwnDisk) -> u64 {
        files::size_of_tree(&self.guest(&disk.name).disk_image)
    }

    fn drop_spare(&self, _disk: &OwnDisk) -> Result<bool> {
        Ok(false)
    }

    fn remove_own(&self, name: &str) -> Result<()> {
        let image = self.guest(name).disk_image;
        if image.exists() {
            fs::remove_file(image)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::Mount;

    #[test]
    fn machine_gets_the_secrets_in_its_environment_alone() {
        let spec = Spec { secrets: [("KEY".to_owned(), "value".into())].into(), ..Spec::default() };
        let client = Vm::new(&Host::default()).client(&spec).unwrap();
        assert_eq!(
            client.get_envs().collect::<Vec<_>>(),
            [(machine::SECRETS.as_ref(), Some(r#"{"KEY":"value"}"#.as_ref()))]
        );
        assert!(!program::display(&client).unwrap().contains("value"));
    }

    #[test]
    fn too_many_mounts_are_refused_with_the_limit() {
        let spec = Spec { mounts: vec![Mount::in_place("/nowhere", false); MAX_MOUNTS], ..Spec::default() };
        assert!(Vm::new(&Host::default()).client(&spec).unwrap_err().to_string().contains("24 mounts"));
    }
}
