//! Stops and removes branch sandboxes, and finishes what a killed yolo has left.

use super::{clone::script, find::Branch, login, start::ensure_disk};
use crate::{
    host::{Host, bounded, files},
    sandbox::ports,
    spec::Input,
    state::{
        say_once,
        store::{self, Lock},
    },
};
use anyhow::Result;
use std::time::Duration;

pub fn stop(host: &Host, branch: &Branch) -> Result<()> {
    let lock = branch.lock()?;
    login::mark(&branch.directory, false)?;
    ports::stop(&branch.directory.path)?;
    if branch.is_remote() {
        // Claude must not carry on by itself when another machine starts it as it was. It may be stopped already.
        let _ = bounded::run(&mut script(branch, Input::Closed, &["stopping"]), Duration::from_secs(10));
    }
    branch.sandbox.runtime.remove(&branch.sandbox.name)?;
    ensure_disk(host, branch, &lock)
}

/// Removes the sandbox with all its work.
pub fn remove(branch: &Branch) -> Result<()> {
    let (_lock, runtime) = (branch.lock()?, &branch.sandbox.runtime);
    runtime.remove(&branch.sandbox.name)?;
    ports::stop(&branch.directory.path)?;
    // With this mark, and with the record removed last, `recover` can finish a removal that is cut short. A remote
    // sandbox gets none, since the user may work on in it from another machine.
    if !branch.is_remote() {
        store::write(&branch.directory.unfinished_mark(), b"deleting\n")?;
    }
    runtime.disks().remove(&branch.directory)?;
    Ok(files::remove_tree(&branch.directory.path)?)
}

/// Removes what a killed `create` or `delete` has left, and migrates the disks of stopped sandboxes. Remote ones are
/// left to `refresh`, so that a cluster that does not answer holds up no other command.
pub fn recover(host: &Host) {
    for branch in Branch::all(host).into_iter().filter(|branch| !branch.is_remote()) {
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
