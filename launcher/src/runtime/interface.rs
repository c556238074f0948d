//! What every runtime does, and a sandbox that one has started.

use crate::{
    host::program,
    spec::{Abilities, Input, Part, Spec},
    state::branches::{BranchDirectory, BranchRecord},
};
use anyhow::{Error, Result, anyhow, ensure};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    sync::{Arc, LazyLock, atomic::AtomicUsize},
    thread,
    time::Duration,
};
use yolo_policy::{Change, Entry};

pub trait Runtime: Send + Sync {
    fn name(&self) -> &'static str;
    /// Fails, and says why, unless a sandbox can be started.
    fn check(&self) -> Result<()>;
    /// Call `check` first.
    fn abilities(&self) -> Abilities;

    fn has_image(&self, tag: &str) -> bool;
    fn build_command(&self, tag: &str, arguments: &[(&str, String)], context: &Path) -> Command;
    /// Makes from a built image whatever else it takes to run it.
    fn prepare_image(&self, _tag: &str) -> Result<()> {
        Ok(())
    }

    /// yolo's own images, each with its size if that is known.
    fn images(&self) -> Vec<(String, u64)>;
    /// It fails if a sandbox has the image.
    fn remove_image(&self, tag: &str) -> Result<()>;

    /// The client that runs the sandbox and ends with it. Making it has no effect, so it also serves for a dry run.
    fn client(&self, spec: &Spec) -> Result<Command>;
    /// Starts a sandbox that outlasts the launcher, and returns once it has booted. By default that is `client`, left
    /// to itself; a runtime with no local client replaces this.
    fn start_detached(&self, spec: &Spec) -> Result<()> {
        let errors = spec.host_directory.join("errors.txt");
        let mut client = self.client(spec)?;
        client
            .current_dir("/")
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(File::create(&errors)?);
        let mut client: Child = client.spawn()?;
        let booted = wait_until_ready(self, &spec.name, || matches!(client.try_wait(), Ok(None)));
        booted.map_err(|error| anyhow!("{error}: {}", fs::read_to_string(errors).unwrap_or_default().trim()))?;
        if self.abilities().outlives_client {
            client.kill().and_then(|()| client.wait())?;
        }
        Ok(())
    }

    /// Runs `yolo-init` as root in a running sandbox. The launcher has no other way in.
    fn exec(&self, name: &str, input: Input, args: &[&str]) -> Command;
    fn is_running(&self, name: &str) -> Result<bool>;
    fn signal(&self, name: &str, signal: i32) -> Result<()>;
    /// Ends and removes the sandbox, if there is one. Its disk stays.
    fn remove(&self, name: &str) -> Result<()>;

    fn disks(&self) -> &dyn Disks;
    fn remote(&self) -> Option<&dyn Remote> {
        None
    }
}

/// What a runtime does whose sandboxes are on other machines. They restart with no launcher near, and the user may reach
/// them from several machines.
pub trait Remote: Sync {
    /// The runtime on the user's machine that builds its image, and runs yolo's own sandboxes.
    fn local(&self) -> Arc<dyn Runtime>;
    /// Fails, and says why, unless the user can make a new sandbox.
    fn check_access(&self) -> Result<()>;
    /// Whether the image is where the sandboxes get it, so that it need not be built.
    fn has_pushed(&self, tag: &str) -> bool;
    fn agent_ids(&self, name: &str) -> (u32, u32);
    /// What would be made for a sandbox, with no secret.
    fn describe(&self, spec: &Spec, record: &BranchRecord) -> Result<String>;
    /// Lets the user's other machines find a sandbox. Until then it is this machine's to remove.
    fn publish(&self, name: &str) -> Result<()>;
    /// Gives each of the user's sandboxes a directory on this machine, and removes those of the deleted ones.
    fn list(&self) -> Listing;
    /// Returns once the sandbox has booted as it last did, or with false if it waits for a launcher to finish a start.
    fn resume(&self, name: &str, is_running: bool) -> Result<bool>;
    /// Makes a change of the policy outlast a restart.
    fn keep(&self, name: &str, change: &Change) -> Result<()>;
    /// Takes back a deny that `keep` has kept.
    fn forget_deny(&self, name: &str, entry: &Entry) -> Result<()>;
}

#[derive(Default)]
pub struct Listing {
    /// `running`, `starting` or `stopped`, by the sandbox's name.
    pub states: BTreeMap<String, &'static str>,
    pub failures: Vec<Error>,
}

/// Where a runtime keeps the work of branch sandboxes. No `prune` command may be able to delete it.
pub trait Disks {
    /// What gives a sandbox its disk, with the agent's home in `BRANCH_HOME`, and a log.
    fn part(&self, branch: &BranchDirectory) -> Part;
    fn create(&self, branch: &BranchDirectory) -> Result<()>;
    fn exists(&self, branch: &BranchDirectory) -> Result<bool>;
    fn remove(&self, branch: &BranchDirectory) -> Result<()>;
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
/// remote sandbox ends.
pub static INTERRUPTION: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

pub const BRANCH_HOME: &str = "/yolo/disk/home";

/// A sandbox that has been started.
#[derive(Clone)]
pub struct Running {
    pub runtime: Arc<dyn Runtime>,
    pub name: String,
}

impl Running {
    /// Runs `yolo-init` as root.
    pub fn init(&self, input: Input, args: &[&str]) -> Command {
        self.runtime.exec(&self.name, input, args)
    }

    /// Runs a command as the agent.
    pub fn enter(&self, input: Input, command: &[impl AsRef<str>]) -> Command {
        let args: Vec<_> = ["enter", "--"].into_iter().chain(command.iter().map(AsRef::as_ref)).collect();
        self.init(input, &args)
    }

    pub fn is_running(&self) -> Result<bool> {
        self.runtime.is_running(&self.name)
    }

    pub fn wait_until_ready(&self, is_starting: impl FnMut() -> bool) -> Result<()> {
        wait_until_ready(&*self.runtime, &self.name, is_starting)
    }
}

fn is_ready(runtime: &(impl Runtime + ?Sized), name: &str) -> bool {
    program::ask(&mut runtime.exec(name, Input::Closed, &["ready"])).is_ok()
}

/// No runtime tells when its sandbox is there, so this asks until it is.
fn wait_until_ready(
    runtime: &(impl Runtime + ?Sized),
    name: &str,
    mut is_starting: impl FnMut() -> bool,
) -> Result<()> {
    while !is_ready(runtime, name) {
        ensure!(is_starting(), "the sandbox did not start");
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
