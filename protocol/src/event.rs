//! A guard's decision, as the log keeps it.

use serde::{Deserialize, Serialize};
use yolo_policy::{Change, Refusal};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// Microseconds since 1970. No two events of one log file have the same.
    pub time: u64,
    /// `table`, `gate`, `proxy` or `init`.
    pub guard: String,
    /// A name, or a host and port.
    pub target: String,
    /// A method and path, with no query.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub request: Option<String>,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    Allowed {
        reason: String,
    },
    Refused(Refusal),
    /// The request was allowed, but could not be carried out.
    Failed(Refusal),
    /// Requests for the host have begun to wait for the user's answer.
    Waiting(Refusal),
    /// None waits any more.
    Waited,
    /// The user has changed the policy.
    Changed(Change),
}

impl Outcome {
    pub fn allowed(reason: impl Into<String>) -> Self {
        Self::Allowed { reason: reason.into() }
    }
}
