//! What `yolo-init status` says of a running sandbox.

use crate::refusals::Refusals;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    /// The sandbox's clock, in seconds since 1970. It may differ from the host's.
    pub now: u64,
    pub activity: Activity,
    pub memory_bytes: Option<u64>,
    /// Those since the sandbox booted.
    pub refusals: Refusals,
}

/// What Claude Code's hooks have reported. The agent can write anything here, so it is only ever shown.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Activity {
    pub state: State,
    /// When `state` last changed, by the sandbox's clock.
    pub since: u64,
    /// It grows with each report but that of a start, so a change means that files may have changed too.
    pub reports: u64,
    /// The start of Claude's last message.
    pub message: String,
    /// The conversation's id, once it has had a prompt.
    pub conversation: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Claude Code is not running.
    #[default]
    Absent,
    /// It has started, and has had no prompt.
    Ready,
    Working,
    /// It has asked the user a question.
    Asking,
    Finished,
    /// Its turn ended with an error, such as a rate limit.
    Failed,
}

impl Activity {
    pub const MAX_MESSAGE_CHARACTERS: usize = 16_000;

    /// The first line of the message that has any text.
    pub fn headline(&self) -> &str {
        self.message.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default()
    }
}

impl Status {
    /// For how many seconds the activity's state has held.
    pub fn seconds_in_state(&self) -> u64 {
        self.now.saturating_sub(self.activity.since)
    }
}
