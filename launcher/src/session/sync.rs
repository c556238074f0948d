//! The thread that keeps the copy of the workspace in step while the sandbox runs, and what is said once it has ended.

use crate::{
    config::Config,
    host::{say, terminal::Terminal},
    link::{Running, process::Foreground},
    spec::INIT,
    workspace::{
        live::Starting,
        mask::Masker,
        past::{Past, summary},
        review::{self, Answer},
    },
};
use anyhow::{Result, anyhow};
use std::{
    io::{self, PipeWriter},
    os::unix::net::UnixStream,
    panic,
    sync::mpsc::{self, Receiver, Sender},
    thread::{self, JoinHandle},
};
use yolo_protocol::link::process::Streams;

pub struct Sync {
    thread: JoinHandle<Result<Vec<String>>>,
    copy: Sender<UnixStream>,
    is_filled: Receiver<()>,
    /// To close it says that the agent has ended.
    agent_runs: PipeWriter,
}

impl Sync {
    /// It reads the host's side while the sandbox boots.
    pub fn start(workspace: Starting, foreground: Foreground) -> Result<Self> {
        let ((copy, connected), (filled, is_filled), (agent, agent_runs)) =
            (mpsc::channel(), mpsc::channel(), io::pipe()?);
        let thread = thread::spawn(move || {
            let run = || workspace.run(|| connected.recv().ok(), || _ = filled.send(()), &agent);
            let outcome = panic::catch_unwind(panic::AssertUnwindSafe(run));
            // With nothing crossing, the agent's work would reach no one.
            outcome.unwrap_or_else(|_| Err(anyhow!("the agent was ended"))).inspect_err(|_| foreground.kill())
        });
        Ok(Self { thread, copy, is_filled, agent_runs })
    }

    pub fn connect(&self, sandbox: &Running) -> Result<()> {
        // If the thread has ended, `finish` says why.
        sandbox.spawn(&[INIT, "copy"], Streams::Direct).map(|copy| _ = self.copy.send(copy))
    }

    /// Returns false if that has failed.
    pub fn wait_until_filled(&self) -> bool {
        self.is_filled.recv().is_ok()
    }

    /// Call it once the agent has ended. Returns what the user is to be told.
    pub fn finish(self) -> Result<Vec<String>> {
        drop((self.copy, self.agent_runs));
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
