//! The explanation that the user gets when something is not allowed.

use crate::Entry;
use serde::{Deserialize, Serialize};
use std::fmt;

/// Why something was refused, and what would permit it, if anything can.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub permit: Option<String>,
    /// The entry that `permit` allows, if it is a `yolo allow`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<Box<Entry>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kind: Option<RefusalKind>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefusalKind {
    /// Nothing but the allowlist is in the way, so the user may be asked about the entry.
    Unlisted,
    /// Programs try it by themselves, and it needs no attention.
    Routine,
    Secret,
}

impl Refusal {
    pub fn new(reason: impl Into<String>) -> Self {
        Self { reason: reason.into(), ..Self::default() }
    }

    pub fn with(reason: impl Into<String>, permit: impl Into<String>) -> Self {
        Self { permit: Some(permit.into()), ..Self::new(reason) }
    }

    /// Like `allow`, and the user may be asked about `entry`.
    pub fn offer(reason: impl Into<String>, entry: Entry) -> Self {
        Self::allow(reason, &entry).of_kind(RefusalKind::Unlisted)
    }

    pub fn of_kind(self, kind: RefusalKind) -> Self {
        Self { kind: Some(kind), ..self }
    }

    pub fn is(&self, kind: RefusalKind) -> bool {
        self.kind == Some(kind)
    }

    pub fn allow(reason: impl Into<String>, entry: &Entry) -> Self {
        let text = entry.to_string();
        // These are the only characters in an entry that a shell would interpret.
        let quote = if text.contains(['*', '[']) { "'" } else { "" };
        Self { entry: Some(Box::new(entry.clone())), ..Self::with(reason, format!("yolo allow {quote}{text}{quote}")) }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)?;
        if let Some(permit) = &self.permit {
            write!(f, ". To permit it: {permit}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Refusal {}
