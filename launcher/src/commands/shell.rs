//! `yolo shell`.

use crate::{
    branch::{self, Branch},
    host::Host,
    link::process::{Foreground, Reads},
    spec::TMUX_SCRIPT,
};
use anyhow::{Result, bail};
use std::io::{IsTerminal, stdin, stdout};

pub fn run(host: &Host, name: &str, command: &[String]) -> Result<u8> {
    join(host, name, &Vec::from_iter(["shell"].into_iter().chain(command.iter().map(String::as_str))), Reads::Input)
}

pub(super) fn is_on_terminal() -> bool {
    stdin().is_terminal() && stdout().is_terminal()
}

/// Runs an action of the sandbox's script on the user's own streams, and starts the sandbox if need be.
pub(super) fn join(host: &Host, name: &str, action: &[&str], reads: Reads) -> Result<u8> {
    branch::recover(host);
    let branch = Branch::find(host, name)?;
    branch::ensure_running(host, &branch)?;
    let foreground = Foreground::default();
    foreground.catch_signals(|| ())?;
    match foreground.run(&branch.sandbox, &[&[TMUX_SCRIPT], action].concat(), reads)? {
        Some(status) => {
            branch::save_now(&branch);
            Ok(status)
        }
        // If the runtime no longer answers, this says why.
        None if !branch.sandbox.runtime.is_running(&branch.sandbox.name)? => bail!("the sandbox has stopped"),
        None => {
            bail!("the connection to the sandbox was lost, or it can start no process. Try again, or: yolo stop {name}")
        }
    }
}
