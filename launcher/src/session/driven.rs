//! Runs Claude Code for a program that drives it, such as an editor. `agent::stream` has the rules.

use super::{describe, summary};
use crate::{
    agent::stream::{self, Verdict},
    config::Config,
    host::{notification::notify, say, terminal},
    link::{
        Running,
        process::{self, Foreground},
        status,
    },
    spec::INIT,
    workspace::review,
};
use anyhow::Result;
use std::{
    collections::BTreeSet,
    io::{self, BufRead},
    mem,
    os::fd::AsFd,
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
    time::Duration,
};
use yolo_protocol::{printable, variables};

const MAX_LINE_MEBIBYTES: usize = 64;
/// After this, the caller gets a message even if the edits before it are still crossing.
const WAIT_FOR_EDITS: Duration = Duration::from_secs(120);
/// The agent chooses most of the warnings.
const MOST_WARNINGS: usize = 200;

/// Returns what `Foreground::run` does.
pub fn run(config: &Config, sandbox: &Running, foreground: &Foreground, command: Vec<String>) -> Result<Option<u8>> {
    let (secret_found, secrets) = mpsc::channel();
    let clean = move |text| {
        let mut left_out = Vec::new();
        let text = stream::without_secrets(text, &mut left_out);
        left_out.into_iter().for_each(|what| drop(secret_found.send(format!("left out {what}"))));
        text
    };
    // Claude Code adapts to its caller. Elsewhere this variable is the mark of an outer Claude Code, and stays out.
    let name = variables::get(stream::CALLER);
    let with_name = name.iter().flat_map(|name| ["env".to_owned(), format!("{}={name}", stream::CALLER)]);
    let command = describe::after_steps(with_name.chain(command.into_iter().map(&clean)).collect());

    // `None` is the end of the caller's input.
    let (to_agent, input) = mpsc::sync_channel(64);
    let own = to_agent.clone();
    thread::spawn(move || {
        let lines = io::stdin().lock().split(b'\n').map_while(Result::ok);
        let lines = lines.map(|line| Some(clean(String::from_utf8_lossy(&line).into_owned()) + "\n"));
        lines.chain([None]).try_for_each(|line| own.send(line))
    });
    let input = input.into_iter().map_while(|line| line);

    let may_call = stream::defines_its_own_tools(name.as_deref());
    let mut caller = Caller {
        config,
        sandbox,
        may_call,
        to_agent,
        secrets,
        line: Vec::new(),
        refused: Vec::new(),
        told: BTreeSet::new(),
    };
    foreground.run_between(sandbox, &command, input, &mut |bytes| caller.take(bytes))
}

struct Caller<'a> {
    config: &'a Config,
    sandbox: &'a Running,
    may_call: bool,
    to_agent: SyncSender<Option<String>>,
    /// What was left out of the caller's input.
    secrets: Receiver<String>,
    /// The part of the agent's next line that has arrived.
    line: Vec<u8>,
    /// What the next warning is to say of the agent's lines.
    refused: Vec<String>,
    told: BTreeSet<String>,
}

impl Caller<'_> {
    fn take(&mut self, bytes: &[u8]) -> io::Result<()> {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            let fits = self.line.len() <= MAX_LINE_MEBIBYTES << 20;
            self.line.extend(if fits { part } else { &[] });
            match part.ends_with(b"\n").then(|| mem::take(&mut self.line)) {
                Some(line) if fits => self.pass_on(&line)?,
                Some(_) => self.refuse(&format!("a line of over {MAX_LINE_MEBIBYTES} MiB")),
                None => {}
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, line: &[u8]) -> io::Result<()> {
        let (mut text, verdict) = stream::judge(line, self.may_call);
        match verdict {
            Verdict::Pass => {}
            Verdict::PassAfterEdits => self.wait_for_edits(),
            Verdict::EndsTurn { session } => {
                self.wait_for_edits();
                if let Some(news) = self.news() {
                    text.insert_str(0, &stream::warning(&news, &session));
                }
            }
            Verdict::Refuse { what, answer } => {
                // An agent that reads none of its answers gets no more.
                let _ = answer.map(|answer| self.to_agent.try_send(Some(answer)));
                self.refuse(&what);
                return Ok(());
            }
        }
        terminal::write_all(io::stdout().as_fd(), text.as_bytes())
    }

    fn refuse(&mut self, what: &str) {
        let line = format!("{what} of the agent's was not passed on");
        if self.is_new(what) {
            say(&line);
            self.refused.push(line);
        }
    }

    fn wait_for_edits(&self) {
        if self.config.project.scratch.is_none() {
            // If the copy or the sandbox has ended, the session's end says why.
            let _ = process::ask(self.sandbox, &[INIT, "copy", "wait"], &[], WAIT_FOR_EDITS);
        }
    }

    /// What a session's summary would say and the user has not been told yet. Not every editor shows a warning, so it
    /// goes to the desktop too.
    fn news(&mut self) -> Option<String> {
        let project = &self.config.project;
        let hosts = status::now(self.sandbox).map(|status| status.refusals.hosts).unwrap_or_default();
        let refusals = hosts.iter().map(|host| (host.name.clone(), summary::line(host)));
        let waiting = review::waiting_lines(project, &self.sandbox.name).unwrap_or_default();
        let others = Vec::from_iter(waiting.into_iter().chain(self.secrets.try_iter()).chain(self.refused.drain(..)));
        let all = refusals.chain(others.into_iter().map(|line| (line.clone(), line)));
        let lines = Vec::from_iter(all.filter(|(key, _)| self.is_new(key)).map(|(_, line)| line));

        let (name, first) = (project.workspace.file_name()?.display().to_string(), lines.first()?.clone());
        thread::spawn(move || notify(&name, &first));
        Some(lines.iter().map(|line| format!("yolo: {}\n\n", printable(line))).collect())
    }

    fn is_new(&mut self, key: &str) -> bool {
        self.told.len() < MOST_WARNINGS && self.told.insert(key.to_owned())
    }
}
