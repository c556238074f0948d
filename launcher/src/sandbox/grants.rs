//! Changes the policy of a sandbox that runs.

use super::ports;
use crate::{
    host::{program, say},
    link::Running,
    state::owed::OwedDenies,
};
use anyhow::{Result, ensure};
use std::{fs, thread, time::Duration};
use yolo_policy::{Change, List};
use yolo_protocol::Request;

/// A holder that takes longer is stopped, or has lost its connection.
const HOLDERS_PATIENCE: Duration = Duration::from_secs(2);

/// Returns once the change is in force there.
pub fn tell(sandbox: &Running, change: &Change) -> Result<()> {
    sandbox.wait_for_boot();
    // The host's side opens a port only if the sandbox takes the grant, and closes it whatever the sandbox says.
    if change.list == List::Deny {
        return ports::change(sandbox, change).and(deny(sandbox, change));
    }
    tell_owed_denies(sandbox)?;
    tell_init(sandbox, change)?;
    ports::change(sandbox, change)?;
    sandbox.runtime.keep(&sandbox.name, change)
}

/// A sandbox may be out of reach, so it is owed the deny until it has been told.
fn deny(sandbox: &Running, change: &Change) -> Result<()> {
    // One that starts unattended reads no saved denies.
    if !sandbox.runtime.abilities().starts_unattended && tell_init(sandbox, change).is_ok() {
        return Ok(());
    }
    ensure!(sandbox.directory.exists(), "{} has ended", sandbox.name);
    OwedDenies::of(&sandbox.directory).add(&change.entry)?;
    tell_owed_denies(sandbox).inspect_err(|_| {
        let advice = if sandbox.may_start_holder {
            "To tell it once it answers: yolo list"
        } else {
            "It is told once it answers"
        };
        say(&format!("{} may still reach {}. {advice}", sandbox.name, change.entry));
    })
}

/// For a session, which no other command would catch up with.
pub fn keep_telling_owed_denies(sandbox: Running) {
    thread::spawn(move || {
        loop {
            thread::sleep(HOLDERS_PATIENCE);
            // It is tried again.
            let _ = tell_owed_denies(&sandbox);
        }
    });
}

/// No command uses a sandbox until this has worked.
pub fn tell_owed_denies(sandbox: &Running) -> Result<()> {
    for (file, entry) in OwedDenies::of(&sandbox.directory).all()? {
        let change = Change { list: List::Deny, entry };
        // It is kept first, so that a sandbox that restarts meanwhile has it.
        let (kept, told) = (sandbox.runtime.keep(&sandbox.name, &change), tell_init(sandbox, &change));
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
    let request = || sandbox.request_within(&Request::Change(change.clone()), Some(HOLDERS_PATIENCE));
    if let Some(Ok(answer)) = sandbox.has_holder().then(request) {
        return answer;
    }
    // A deny must not depend on the holder.
    let entry = change.entry.to_string();
    let args = match change.list {
        List::Deny => vec!["deny", &entry],
        List::ReadOnly => vec!["allow", &entry, "--read-only"],
        _ => vec!["allow", &entry],
    };
    program::ask(&mut sandbox.runtime.exec(&sandbox.name, &args)).map(drop)
}
