//! Boots a branch's sandbox.

use super::{
    backup, denies,
    describe::{NO_REMOTE_LOGIN, Prepared, stored_config},
    find::Branch,
    hold, login, tools,
};
use crate::{
    agent::login::Account,
    config::{Config, ImageSources},
    host::{Host, say},
    image,
    link::process,
    runtime,
    sandbox::{self, Life, credentials::Supply},
    spec::{Part, Spec, prepare_command},
    state::store::Lock,
};
use anyhow::{Context, Result, ensure};
use std::time::Duration;
use yolo_protocol::Credentials;

/// Starts the sandbox if it is not running.
pub fn ensure_running(host: &Host, branch: &Branch) -> Result<()> {
    let lock = branch.lock()?;
    ensure!(!branch.directory.unfinished_mark().exists(), "the sandbox for {} is still being created", branch.name());
    if branch.sandbox.has_holder() || branch.sandbox.runtime.resume(&branch.directory)? {
        return denies::tell_missed(host, branch)
            .and_then(|()| hold::ensure(host, branch))
            .and_then(|()| backup::restore_if_planned(branch));
    }
    ensure!(
        !branch.directory.is_adopted(),
        "the last start of {0} has not finished. To start it as it was before, first run: yolo stop {0}",
        branch.name()
    );
    branch.sandbox.runtime.remove(&branch.sandbox.name)?;
    ensure_disk(host, branch, &lock)?;
    let mut prepared = Prepared::new(stored_config(host, &branch.record)?, &branch.record, branch.damage.is_some())?;
    if prepared.account == Account::None {
        say(&format!("Claude is not signed in there: {NO_REMOTE_LOGIN}, and run: yolo stop {}", branch.name()));
    }
    boot(branch, &mut prepared, &lock)?;
    boot_again_for_other_tools(branch, prepared.config, &lock)
}

/// Call it once the sandbox has its clone, and before anything else runs in it.
pub fn boot_again_for_other_tools(branch: &Branch, config: Config, lock: &Lock) -> Result<()> {
    if !tools::have_changed(branch)? {
        return Ok(());
    }
    branch.sandbox.runtime.remove(&branch.sandbox.name)?;
    boot(branch, &mut Prepared::new(config, &branch.record, branch.damage.is_some())?, lock)
}

pub fn boot(branch: &Branch, prepared: &mut Prepared, _lock: &Lock) -> Result<()> {
    let plan = prepared.take_plan(&branch.directory, tools::last_seen(&branch.directory))?;
    let Prepared { config, basis, account, .. } = &*prepared;
    let started = sandbox::start(config, basis, plan, &mut Detached { branch, config, account: *account })?;
    started.client.filter(|_| basis.runtime.abilities().outlives_client).map(|mut client| client.end(Duration::ZERO));
    backup::restore_if_planned(branch)?;
    process::ask(&branch.sandbox, &prepare_command(Spec::STEPS), b"", Duration::from_secs(600)).map(drop)
}

/// A branch sandbox's own steps in its start. It is on record, and has its disk, from its creation on.
struct Detached<'a> {
    branch: &'a Branch,
    config: &'a Config,
    account: Account,
}

impl Life for Detached<'_> {
    fn first_values(&mut self, supply: &Supply) -> Result<(Credentials, Part)> {
        login::first_values(self.config, supply, &self.branch.directory, self.account)
    }

    fn go_on_record(&mut self) -> Result<()> {
        // That of the last boot may not have noticed its end yet.
        self.branch.sandbox.end_holder()
    }

    fn prepare_disk(&mut self, _spec: &Spec) -> Result<()> {
        Ok(())
    }

    fn hold_link(&mut self) -> Result<()> {
        self.branch.sandbox.ensure_holder()
    }
}

/// Makes sure that the work is where this release keeps it. The sandbox must be stopped.
pub fn ensure_disk(host: &Host, branch: &Branch, _lock: &Lock) -> Result<()> {
    let (runtime, name) = (&*branch.sandbox.runtime, branch.name());
    ensure!(
        runtime.disks().exists(&branch.directory)? || backup::plan_restore(&branch.directory)?,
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
