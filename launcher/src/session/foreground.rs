//! Runs the runtime's client on the user's terminal, with the signals that yolo gets.

use super::{janitor::Janitor, output::Output};
use crate::{
    host::terminal::{SavedInputModes, is_in_foreground},
    runtime::Running,
    sandbox::paste,
    spec::{Input, Spec},
};
use anyhow::{Context, Result};
use signal_hook::{consts::signal::*, iterator::Signals};
use std::sync::{Arc, atomic::AtomicBool};
use yolo_protocol::shell_status;

/// Returns the agent's exit status.
pub fn run(sandbox: &Running, spec: &Spec, janitor: &mut Janitor, output: Option<&Output>) -> Result<u8> {
    let mut signals = Signals::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    let _input = SavedInputModes::save();
    let mut client = sandbox.runtime.client(spec)?;
    output.map(|output| output.detach(&mut client)).transpose()?;
    let started = if spec.input == Input::Terminal {
        paste::spawn(sandbox, client, runs_claude(spec))
    } else {
        client.spawn().map(|child| (child, None)).map_err(Into::into)
    };
    let (mut client, _keyboard) = started.context("can't start the runtime's client")?;
    janitor.note_client(client.id());
    let status = loop {
        if let Some(status) = client.try_wait()? {
            break shell_status(status);
        } else if let Some(status) = janitor.end.status().filter(|_| output.is_some()) {
            break status;
        }
        let signal = signals.forever().next().unwrap_or(SIGCHLD);
        let is_from_keyboard = [SIGINT, SIGQUIT].contains(&signal) && is_in_foreground();
        if signal == SIGCHLD || (is_from_keyboard && sandbox.runtime.abilities().relays_keyboard_signals) {
            continue;
        }
        if sandbox.runtime.signal(&sandbox.name, signal).is_err() {
            // There is no agent to tell yet, or any more.
            client.kill()?;
            client.wait()?;
            break 128 + signal as u8;
        }
    };
    for signal in [SIGHUP, SIGINT, SIGQUIT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::new(AtomicBool::new(true)))?;
    }
    Ok(status)
}

fn runs_claude(spec: &Spec) -> bool {
    let program = spec.command.iter().skip_while(|word| *word != "--").nth(1);
    program.is_some_and(|program| program == "claude")
}
