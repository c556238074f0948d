//! Follows a session's sandbox: its log, which the host keeps, and the agent in the user's terminal.

use crate::{
    config::agents::{self, Description},
    host::{files, notification::notify},
    link::{Running, status},
    sandbox::alerts::Alerts,
    state::runs::RunRecord,
};
use anyhow::Result;
use std::{
    collections::BTreeMap,
    net::Shutdown,
    os::unix::net::UnixStream,
    path::Path,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};
use yolo_protocol::{
    Event,
    link::Service,
    log::{Log, WRITERS},
};

pub struct LogCopy {
    stream: UnixStream,
    thread: JoinHandle<()>,
}

impl LogCopy {
    pub fn start(sandbox: &Running, directory: &Path) -> Result<Self> {
        files::create_private(directory)?;
        let (stream, directory) = (sandbox.open(Service::Log)?, directory.to_owned());
        let events = status::lines::<Event>(stream.try_clone()?);
        let thread = thread::spawn(move || {
            let mut logs = BTreeMap::new();
            for event in events {
                let writer = WRITERS.into_iter().find(|writer| *writer == event.guard).unwrap_or(WRITERS[0]);
                // If the disk is full the event is lost, as it would be in the sandbox.
                let _ = logs
                    .entry(writer)
                    .or_insert_with(|| Log::open(&directory, writer))
                    .as_ref()
                    .map(|log| log.add(event));
            }
        });
        Ok(Self { stream, thread })
    }

    /// Returns once it has all that the sandbox has written.
    pub fn finish(self) {
        // These fail if the link has ended.
        let _ = (self.stream.shutdown(Shutdown::Write), self.thread.join());
    }
}

/// Notifies the user, and learns the id of the conversation that they can resume.
#[derive(Default)]
pub struct Conversation(Arc<Mutex<Option<String>>>);

impl Conversation {
    pub fn follow(sandbox: Running, record: &RunRecord, agent: &str) -> Self {
        let name = record.workspace.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let conversation = Self::default();
        let id = conversation.0.clone();
        let mut alerts = Alerts::for_session(agents::title(Some(agent)));
        thread::spawn(move || {
            for status in status::follow(&sandbox).into_iter().flatten() {
                id.lock().expect("it does not panic").clone_from(&status.activity.conversation);
                alerts.update(&status).iter().for_each(|text| notify(&name, text));
            }
        });
        conversation
    }

    /// yolo's arguments that carry it on. The agent can report any text, and the user will paste these into a shell. So an id
    /// must be a UUID.
    pub fn resume(&self, agent: &Description) -> Option<String> {
        let is_uuid = |id: &String| {
            id.len() == 36 && id.chars().all(|c| c.is_ascii_hexdigit() || c == '-') && !id.starts_with('-')
        };
        let id = self.0.lock().expect("it does not panic").clone()?;
        match agent.is_default() {
            true => is_uuid(&id).then(|| format!("--resume {id}")),
            false => Some(format!("{} {}", agent.name, agent.resume.join(" "))),
        }
    }
}
