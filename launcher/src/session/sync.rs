//! The thread that keeps the copy of the workspace in step while the sandbox runs, and what is said once it has ended.

use super::tether::{Canceller, HeldInput, Tethered};
use crate::{
    config::Config,
    host::{say, terminal::Terminal},
    runtime::Running,
    workspace::{
        live::Starting,
        mask::Masker,
        past::{Past, summary},
        review::{self, Answer},
    },
};
use anyhow::{Result, anyhow};
use signal_hook::consts::SIGKILL;
use std::{
    panic,
    thread::{self, JoinHandle},
};

pub struct Sync {
    thread: JoinHandle<Result<Vec<String>>>,
    canceller: Canceller,
}

impl Sync {
    pub fn start(workspace: Starting, Tethered { links, input, canceller }: Tethered, sandbox: Running) -> Self {
        let thread = thread::spawn(move || {
            let run =
                || workspace.run(|| links.recv().ok().flatten(), || input.into_iter().for_each(HeldInput::pass_on));
            let outcome = panic::catch_unwind(panic::AssertUnwindSafe(run))
                .unwrap_or_else(|_| Err(anyhow!("the agent was ended")));
            // With nothing crossing, its work would reach no one. It may have ended by itself.
            outcome.inspect_err(|_| drop(sandbox.runtime.signal(&sandbox.name, SIGKILL)))
        });
        Self { thread, canceller }
    }

    /// Call it once the sandbox or the runtime's client has ended. Returns what the user is to be told.
    pub fn finish(self) -> Result<Vec<String>> {
        drop(self.canceller);
        self.thread.join().expect("a panic is caught")
    }
}

/// Tells of the agent's work, and on a terminal asks about what waits.
pub fn report(config: &Config, sandbox: &str, notes: &[String]) -> Result<()> {
    let Config { host, project, layers, .. } = config;
    let lines = Past::of_sandbox(project, sandbox)
        .map_or_else(|error| vec![format!("{error:#}")], |past| summary::lines(&past, project));
    lines.iter().chain(notes).for_each(|line| say(line));
    if Terminal::if_attended().is_some() {
        review::review(host, project, &Masker::new(layers), Some(sandbox), &|_| true, Answer::Ask)?;
    }
    review::waiting_lines(project, sandbox).map(|lines| lines.iter().for_each(|line| say(line)))
}
