//! Changes the policy of a sandbox that runs.

use super::ports;
use crate::{
    host::{Host, program},
    runtime::Running,
    spec::Input,
};
use anyhow::Result;
use yolo_policy::{Change, List};

/// Returns once the change is in force there.
pub fn tell(host: &Host, sandbox: &Running, change: &Change) -> Result<()> {
    let entry = change.entry.to_string();
    let args = match change.list {
        List::Deny => vec!["deny", &entry],
        List::ReadOnly => vec!["allow", &entry, "--read-only"],
        _ => vec!["allow", &entry],
    };
    let inside = || program::ask(&mut sandbox.init(Input::Closed, &args)).map(drop);
    // The host's side opens a port only if the sandbox takes the grant, and closes it whatever the sandbox says.
    match change.list {
        List::Deny => ports::change(host, sandbox, change).and(inside()),
        _ => inside().and_then(|()| ports::change(host, sandbox, change)),
    }
}
