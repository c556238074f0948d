//! `yolo shell`.

use crate::{
    branch::{self, Branch},
    host::{Host, terminal::SavedInputModes},
    sandbox::paste,
    spec::Input,
};
use anyhow::Result;
use std::io::{IsTerminal, stdin, stdout};
use yolo_protocol::shell_status;

pub fn run(host: &Host, name: &str, command: &[String]) -> Result<u8> {
    join(host, name, &["shell"].into_iter().chain(command.iter().map(String::as_str)).collect::<Vec<_>>())
}

pub(super) fn is_on_terminal() -> bool {
    stdin().is_terminal() && stdout().is_terminal()
}

/// Runs an action of the sandbox's script on the user's own streams, and starts the sandbox if need be.
pub(super) fn join(host: &Host, name: &str, action: &[&str]) -> Result<u8> {
    branch::recover(host);
    let branch = Branch::find(host, name)?;
    branch::ensure_running(host, &branch)?;
    let _modes = SavedInputModes::save();
    let input = if is_on_terminal() { Input::Terminal } else { Input::Stream };
    let mut client = branch::script(&branch, input, action);
    let (mut client, keyboard) = if input == Input::Terminal {
        paste::spawn(&branch.sandbox, client, action == ["attach"])?
    } else {
        (client.spawn()?, None)
    };
    let status = shell_status(client.wait()?);
    drop(keyboard);
    if input == Input::Terminal || status != 0 {
        // The client may have ended because the runtime no longer answers, and then this says why.
        branch.sandbox.is_running()?;
    }
    Ok(status)
}
