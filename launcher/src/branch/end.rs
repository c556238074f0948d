//! Stops and removes branch sandboxes, and finishes what a killed yolo has left.

use super::{backup, find::Branch, start::ensure_disk};
use crate::{
    host::{Host, files},
    link::process,
    spec::TMUX_SCRIPT,
    state::{
        say_once,
        store::{self, Lock},
    },
};
use anyhow::Result;
use std::time::Duration;

pub fn stop(host: &Host, branch: &Branch) -> Result<()> {
    // A deny waits for the lock, so that is taken only once nothing waits for the sandbox.
    if branch.starts_unattended() {
        // Claude must not carry on by itself when another machine starts it as it was. It may be stopped already.
        let _ = process::ask(&branch.sandbox, &[TMUX_SCRIPT, "stopping"], b"", Duration::from_secs(10));
    }
    backup::save_last(branch);
    let lock = branch.lock()?;
    branch.sandbox.end_holder()?;
    branch.sandbox.runtime.remove(&branch.sandbox.name)?;
    ensure_disk(host, branch, &lock)
}

/// Removes the sandbox with all its work.
pub fn remove(branch: &Branch) -> Result<()> {
    let (_lock, runtime) = (branch.lock()?, &branch.sandbox.runtime);
    runtime.remove(&branch.sandbox.name)?;
    branch.sandbox.end_holder()?;
    // With this mark, and with the record removed last, `recover` can finish a removal that is cut short. A sandbox gets
    // none if the user may work on in it from another machine.
    if !branch.starts_unattended() {
        store::write(&branch.directory.unfinished_mark(), b"deleting\n")?;
    }
    runtime.disks().remove(&branch.directory)?;
    Ok(files::remove_tree(&branch.directory.path)?)
}

/// Removes what a killed `create` or `delete` has left, and migrates the disks of stopped sandboxes. Shared ones are
/// left to `refresh`, so that a cluster that does not answer holds up no other command.
pub fn recover(host: &Host) {
    for branch in Branch::all(host).into_iter().filter(|branch| !branch.starts_unattended()) {
        // Another yolo may have deleted it meanwhile.
        if let Some(error) = recover_one(host, &branch).err().filter(|_| branch.directory.path.exists()) {
            // The command that the user asked for goes on regardless.
            let _ = say_once(host, &format!("{error:#}"));
        }
    }
}

pub(super) fn recover_one(host: &Host, branch: &Branch) -> Result<()> {
    let mark = branch.directory.unfinished_mark();
    if mark.exists() {
        // The mark is looked at again, since a creation may have ended well just now.
        return if Lock::is_held(&mark) || !mark.exists() { Ok(()) } else { remove(branch) };
    }
    if branch.sandbox.runtime.disks().may_need_migration(&branch.directory) {
        let lock = branch.lock()?;
        if !branch.sandbox.is_running()? {
            branch.sandbox.runtime.remove(&branch.sandbox.name)?;
            ensure_disk(host, branch, &lock)?;
        }
    }
    Ok(())
}
