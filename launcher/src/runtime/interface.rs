//! What every runtime does.

use super::client::Client;
use crate::state::disks::OwnDisk;
use crate::{
    host::{agent_ids, program},
    spec::{Abilities, DISK, Part, Spec},
    state::branches::{BranchDirectory, BranchRecord},
};
use anyhow::{Error, Result};
use std::{
    collections::BTreeMap,
    path::Path,
    process::Command,
    sync::{Arc, LazyLock, atomic::AtomicUsize},
};
use yolo_policy::{Change, Entry};

pub trait Runtime: Send + Sync {
    fn name(&self) -> &'static str;
    /// Fails, and says why, unless a sandbox can be started.
    fn check(&self) -> Result<()>;
    /// Call `check` first.
    fn abilities(&self) -> Abilities;
    /// Fails, and says why, unless the user may make a new sandbox.
    fn check_access(&self) -> Result<()> {
        Ok(())
    }
    /// Another runtime, if that is to run yolo's own sandboxes, which fill this machine's state.
    fn for_own_sandboxes(&self) -> Option<Arc<dyn Runtime>> {
        None
    }
    /// `disk` is the name of the sandbox's, if that is the runtime's own.
    fn agent_ids(&self, _disk: &str) -> (u32, u32) {
        agent_ids()
    }

    fn has_image(&self, tag: &str) -> bool;
    /// Whether the image need not be built.
    fn can_run_image(&self, tag: &str) -> bool {
        self.has_image(tag)
    }
    fn build_command(&self, tag: &str, arguments: &[(&str, String)], context: &Path) -> Command;
    /// Makes from a built image whatever else it takes to run it.
    fn prepare_image(&self, _tag: &str) -> Result<()> {
        Ok(())
    }

    /// yolo's own images, each with its size if that is known.
    fn images(&self) -> Vec<(String, u64)>;
    /// It fails if a sandbox has the image.
    fn remove_image(&self, tag: &str) -> Result<()>;

    /// The command that runs the sandbox and ends with it. Making it has no effect.
    fn client(&self, spec: &Spec) -> Result<Command>;
    /// What would be run or made, with no secret.
    fn describe(&self, spec: &Spec, _record: Option<&BranchRecord>) -> Result<String> {
        program::display(&self.client(spec)?)
    }
    /// Returns once the sandbox has booted.
    fn start(&self, spec: &Spec) -> Result<Option<Client>> {
        Client::start(self.client(spec)?, spec).map(Some)
    }
    /// Runs `yolo-init` as root in a running sandbox, with the command's own input and output.
    fn exec(&self, name: &str, args: &[&str]) -> Command;
    /// It is asked about many at once, since each call may take a while.
    fn are_running(&self, names: &[&str]) -> Result<Vec<bool>>;
    fn is_running(&self, name: &str) -> Result<bool> {
        Ok(self.are_running(&[name])?.contains(&true))
    }
    /// Ends and removes the sandbox, if there is one. Its disk stays.
    fn remove(&self, name: &str) -> Result<()>;
    fn disks(&self) -> &dyn Disks;
    /// Which engine or cluster it now leads to.
    fn location(&self) -> Result<String> {
        Ok(String::new())
    }

    // The rest has work to do only where a branch sandbox `starts_unattended`.

    /// Lets the user's other machines find a sandbox. Until then it is this machine's to remove.
    fn publish(&self, _name: &str) -> Result<()> {
        Ok(())
    }
    /// Gives each of the user's sandboxes a directory on this machine, and removes those of the deleted ones.
    fn list(&self) -> Option<Listing> {
        None
    }
    /// Tells whether the sandbox now runs as it was last booted. If not, a launcher is to boot it.
    fn resume(&self, branch: &BranchDirectory) -> Result<bool> {
        self.is_running(&branch.name)
    }
    /// Makes a change of the policy outlast a restart.
    fn keep(&self, _name: &str, _change: &Change) -> Result<()> {
        Ok(())
    }
    /// Takes back a deny that `keep` has kept.
    fn forget_deny(&self, _name: &str, _entry: &Entry) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct Listing {
    /// `running`, `starting` or `stopped`, by the sandbox's name.
    pub states: BTreeMap<String, &'static str>,
    pub failures: Vec<Error>,
}

/// Where a runtime keeps the work of branch sandboxes, and the disks of its own.
pub trait Disks {
    /// What gives a sandbox its disk, with the agent's home in `BRANCH_HOME`, and a log.
    fn part(&self, branch: &BranchDirectory) -> Part {
        own_disk_part(&branch.name)
    }
    /// If it `must_be_own`, it is no directory of the host's.
    fn create(&self, branch: &BranchDirectory, must_be_own: bool) -> Result<()>;
    fn exists(&self, branch: &BranchDirectory) -> Result<bool>;
    fn remove(&self, branch: &BranchDirectory) -> Result<()>;
    /// Removes the disk of its own that has this name.
    fn remove_own(&self, name: &str) -> Result<()>;
    /// How much of that disk counts in the budget.
    fn spare_bytes(&self, disk: &OwnDisk) -> u64 {
        disk.images_bytes
    }
    /// Drops that much. Returns false if it can go only with the whole disk.
    fn drop_spare(&self, _disk: &OwnDisk) -> Result<bool> {
        Ok(true)
    }
    /// Whether a `prune` command could delete it, so that the host must have its work too.
    fn needs_backup(&self, _branch: &BranchDirectory) -> bool {
        false
    }
    /// Whether the work may still be where an earlier release kept it. This is quick.
    fn may_need_migration(&self, _branch: &BranchDirectory) -> bool {
        false
    }
    /// Moves it from there, with the help of yolo's `image`. The sandbox must be stopped.
    fn migrate(&self, _branch: &BranchDirectory, _image: &str) -> Result<()> {
        Ok(())
    }
}

/// The signal that has interrupted yolo, or 0. A command that catches signals puts it here, so that a long wait for a
/// sandbox ends.
pub static INTERRUPTION: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

pub const BRANCH_HOME: &str = "/yolo/disk/home";

/// What gives a branch sandbox the disk of the runtime's own that has this name.
pub(super) fn own_disk_part(name: &str) -> Part {
    Part { disk: Some(name.to_owned()), log: Some(Path::new(DISK).join("log")), ..Part::default() }
}
