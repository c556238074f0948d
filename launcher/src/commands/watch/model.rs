//! What is known of each sandbox, as plain data.

use std::{
    path::PathBuf,
    time::{Duration, SystemTime},
};
use yolo_protocol::{
    refusals::RefusedHost,
    status::{State, Status},
};

#[derive(Clone, Default)]
pub struct Sandbox {
    /// The runtime's name for it.
    pub name: String,
    pub project: String,
    /// A session has none.
    pub branch: Option<String>,
    /// The project's directory, or else the clone's remote.
    pub place: PathBuf,
    pub phase: Phase,
    pub counts: Counts,
}

#[derive(Clone, Default)]
pub enum Phase {
    #[default]
    Starting,
    Running {
        status: Status,
        /// The host's clock when the status came, in seconds since 1970.
        received: u64,
    },
    /// With the reason why it can't be asked.
    Unknown(String),
    Stopped,
    /// It has ended or was deleted, and is shown only so that the cursor's line stays where it is.
    Gone,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub files: Option<usize>,
    pub unpushed: Option<usize>,
    /// The changes that wait for the user's review.
    pub waiting: usize,
}

/// Since 1970.
pub fn host_time() -> Duration {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Sandbox {
    /// What the user knows it by.
    pub fn title(&self) -> String {
        match &self.branch {
            Some(branch) => format!("{}/{branch}", self.project),
            None => format!("{} (session)", self.project),
        }
    }

    pub fn status(&self) -> Option<&Status> {
        match &self.phase {
            Phase::Running { status, .. } => Some(status),
            _ => None,
        }
    }

    pub fn refused_hosts(&self) -> &[RefusedHost] {
        self.status().map_or(&[], |status| &status.refusals.hosts)
    }

    /// Turns a time of the sandbox's clock into one of the host's.
    pub fn on_host_clock(&self, time: u64) -> u64 {
        match &self.phase {
            Phase::Running { status, received } => received.saturating_sub(status.now.saturating_sub(time)),
            _ => time,
        }
    }

    /// For how long Claude has been in its state, if it runs. `now` is the host's clock.
    pub fn seconds_in_state(&self, now: u64) -> Option<u64> {
        let activity = &self.status().filter(|status| status.activity.state != State::Absent)?.activity;
        Some(now.saturating_sub(self.on_host_clock(activity.since)))
    }
}
