//! Changes the policy of a sandbox that runs.

use super::ports;
use crate::{
    host::{Host, program, say},
    runtime::Running,
    spec::Input,
    state::branches::BranchDirectory,
};
use anyhow::Result;
use std::fs;
use yolo_policy::{Change, List};

/// Returns once the change is in force there.
pub fn tell(host: &Host, sandbox: &Running, change: &Change) -> Result<()> {
    // The host's side opens a port only if the sandbox takes the grant, and closes it whatever the sandbox says.
    if change.list == List::Deny {
        return ports::change(host, sandbox, change).and(deny(host, sandbox, change));
    }
    tell_owed_denies(host, sandbox)?;
    tell_init(sandbox, change)?;
    ports::change(host, sandbox, change)?;
    sandbox.runtime.remote().map_or(Ok(()), |remote| remote.keep(&sandbox.name, change))
}

/// A remote sandbox may be out of reach, so it is owed the deny until it has been told.
fn deny(host: &Host, sandbox: &Running, change: &Change) -> Result<()> {
    if sandbox.runtime.remote().is_none() {
        return tell_init(sandbox, change);
    }
    BranchDirectory::named(host, &sandbox.name).owe_deny(&change.entry)?;
    tell_owed_denies(host, sandbox).inspect_err(|_| {
        say(&format!("{} may still reach {}. To tell it once it answers: yolo list", sandbox.name, change.entry));
    })
}

/// No command uses a remote sandbox until this has worked.
pub fn tell_owed_denies(host: &Host, sandbox: &Running) -> Result<()> {
    let Some(remote) = sandbox.runtime.remote() else { return Ok(()) };
    for (file, entry) in BranchDirectory::named(host, &sandbox.name).owed_denies()? {
        let change = Change { list: List::Deny, entry };
        // It is kept first, so that a sandbox that restarts meanwhile has it.
        let (kept, told) = (remote.keep(&sandbox.name, &change), tell_init(sandbox, &change));
        kept?;
        if let Err(error) = told
            && sandbox.is_running()?
        {
            return Err(error);
        }
        // Another yolo may have told it too.
        let _ = fs::remove_file(file);
    }
    Ok(())
}

fn tell_init(sandbox: &Running, change: &Change) -> Result<()> {
    let entry = change.entry.to_string();
    let args = match change.list {
        List::Deny => vec!["deny", &entry],
        List::ReadOnly => vec!["allow", &entry, "--read-only"],
        _ => vec!["allow", &entry],
    };
    program::ask(&mut sandbox.init(Input::Closed, &args)).map(drop)
}
