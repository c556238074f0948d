//! How the other threads reach the one that draws. None of them waits for it to take a status, and nothing piles up
//! while the user is attached or in the pager.

use super::{handle::Handle, model::Sandbox};
use ratatui::crossterm::event::Event as TerminalEvent;
use std::sync::{
    Arc, Mutex, MutexGuard,
    mpsc::{self, Receiver, Sender, SyncSender},
};

pub enum Event {
    /// The terminal is not read again until the sender is dropped, so another program can be given it meanwhile.
    Terminal(TerminalEvent, Sender<()>),
    /// Some sandbox has changed.
    Changed,
    Notice(String),
    Failed(anyhow::Error),
}

/// A call on a thread to look again. Those that come while it is busy count as one.
#[derive(Clone)]
pub struct Nudge(SyncSender<()>);

impl Nudge {
    pub fn new() -> (Self, Receiver<()>) {
        let (sender, receiver) = mpsc::sync_channel(1);
        (Self(sender), receiver)
    }

    pub fn send(&self) {
        // It fails if there is one already.
        let _ = self.0.try_send(());
    }
}

pub struct Tracked {
    pub sandbox: Sandbox,
    pub handle: Arc<Handle>,
    /// For the thread that follows it, which ends once this is dropped.
    pub follower: Nudge,
}

#[derive(Clone)]
pub struct Shared {
    tracked: Arc<Mutex<Vec<Tracked>>>,
    events: SyncSender<Event>,
}

impl Shared {
    pub fn new() -> (Self, Receiver<Event>) {
        let (events, receiver) = mpsc::sync_channel(1);
        (Self { tracked: Arc::default(), events }, receiver)
    }

    pub fn send(&self, event: Event) {
        // It fails once the user has quit.
        let _ = self.events.send(event);
    }

    pub fn sandboxes(&self) -> Vec<Sandbox> {
        self.lock().iter().map(|tracked| tracked.sandbox.clone()).collect()
    }

    pub fn change_all<T>(&self, change: impl FnOnce(&mut Vec<Tracked>) -> T) -> T {
        let result = change(&mut self.lock());
        // If there is an event already, that leads to a new drawing as well.
        let _ = self.events.try_send(Event::Changed);
        result
    }

    /// Returns `None` if the sandbox is gone.
    pub fn with<T>(&self, name: &str, action: impl FnOnce(&mut Tracked) -> T) -> Option<T> {
        self.change_all(|all| all.iter_mut().find(|tracked| tracked.sandbox.name == name).map(action))
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Tracked>> {
        self.tracked.lock().expect("a panic ends the process")
    }
}
