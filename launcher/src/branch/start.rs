//! Boots a branch's sandbox.

use super::{
    denies,
    describe::{NO_REMOTE_LOGIN, Prepared, stored_config},
    find::Branch,
    login, tools,
};
use crate::{
    agent::login::Account,
    config::{Config, ImageSources},
    host::{Host, program, say},
    image,
    runtime::{self, Remote, startup_files},
    sandbox::{self, grants, ports},
    spec::{Input, Spec, prepare_command},
    state::store::Lock,
};
use anyhow::{Context, Result, bail, ensure};

/// Starts the sandbox if it is not running.
pub fn ensure_running(host: &Host, branch: &Branch) -> Result<()> {
    let lock = branch.lock()?;
    ensure!(!branch.directory.unfinished_mark().exists(), "the sandbox for {} is still being created", branch.name());
    let is_running = match branch.sandbox.runtime.remote() {
        Some(runtime) => resume(host, branch, runtime)?,
        // A sandbox that is at its pids limit does not answer, and must not be taken for a stopped one.
        None => branch.sandbox.is_running()?,
    };
    if is_running {
        ports::start(host, &branch.sandbox, false);
        return login::start_follower(&branch.directory);
    }
    branch.sandbox.runtime.remove(&branch.sandbox.name)?;
    ensure_disk(host, branch, &lock)?;
    let mut prepared = Prepared::new(stored_config(host, &branch.record)?, &branch.record, branch.damage.is_some())?;
    if prepared.account == Account::None {
        say(&format!("Claude is not signed in there: {NO_REMOTE_LOGIN}, and run: yolo stop {}", branch.name()));
    }
    prepared.basis.ensure_image(host)?;
    boot(host, branch, &mut prepared, &lock)?;
    boot_again_for_other_tools(host, branch, prepared.config, &lock)
}

/// Tells whether the sandbox now runs as it was last booted. If not, this machine is to boot it.
///
/// Only the machine that made a sandbox has its project's policy, so no other gives it a new one, or any credential.
fn resume(host: &Host, branch: &Branch, remote: &dyn Remote) -> Result<bool> {
    let (is_running, is_adopted) = (branch.sandbox.is_running()?, branch.is_adopted());
    if is_adopted && !is_running {
        // `yolo watch` learns of a start from an event in the sandbox's directory.
        branch.directory.mark_as_adopted()?;
    }
    if (is_running || is_adopted) && remote.resume(&branch.sandbox.name, is_running)? {
        return denies::tell_missed(host, branch).map(|()| true);
    }
    if is_adopted {
        bail!(
            "the last start of {0} has not finished. To start it as it was before, first run: yolo stop {0}",
            branch.name()
        );
    }
    Ok(false)
}

/// Call it once the sandbox has its clone, and before anything else runs in it.
pub fn boot_again_for_other_tools(host: &Host, branch: &Branch, config: Config, lock: &Lock) -> Result<()> {
    if !tools::have_changed(branch)? {
        return Ok(());
    }
    branch.sandbox.runtime.remove(&branch.sandbox.name)?;
    boot(host, branch, &mut Prepared::new(config, &branch.record, branch.damage.is_some())?, lock)
}

pub fn boot(host: &Host, branch: &Branch, prepared: &mut Prepared, _lock: &Lock) -> Result<()> {
    let spec = prepared.take_spec(&branch.directory, tools::last_seen(&branch.directory))?;
    let runtime = &prepared.basis.runtime;
    let sign_in = login::SignIn::prepare(host, branch, prepared.account)?;
    startup_files::write(host, &spec)?;
    sandbox::give_directories_to_agent(host, &spec)?;
    sandbox::announce(host, &spec)?;
    prepared.basis.note_uses(host, &spec);
    ports::stop(&branch.directory.path)?;
    ports::record(&prepared.config, &spec)?;
    runtime.start_detached(&spec)?;
    grants::tell_owed_denies(host, &branch.sandbox)?;
    ports::start(host, &branch.sandbox, false);
    sign_in.hand_over(branch)?;
    program::ask(&mut branch.sandbox.enter(Input::Closed, &prepare_command(Spec::STEPS))).map(drop)
}

/// Makes sure that the work is where this release keeps it. The sandbox must be stopped.
pub fn ensure_disk(host: &Host, branch: &Branch, _lock: &Lock) -> Result<()> {
    let (runtime, name) = (&*branch.sandbox.runtime, branch.name());
    ensure!(
        runtime.disks().exists(&branch.directory)?,
        "the work of {name} is gone: something other than yolo has removed the volume {}. If that can't be restored: \
         yolo delete {name} --force",
        branch.sandbox.name
    );
    if runtime.disks().may_need_migration(&branch.directory) {
        say(&format!("moving the work of {name} out of the engine's volume, where a prune could delete it"));
        let build = image::own_build(&ImageSources::read(host)?, &Default::default())?;
        runtime::build::ensure(runtime, host, &build)?;
        runtime
            .disks()
            .migrate(&branch.directory, &build.tag)
            .with_context(|| format!("can't move the work of {name}"))?;
    }
    Ok(())
}
