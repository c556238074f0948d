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
    /// The entry that `permit` allows, if nothing but the allowlist is in the way. The user may be asked about it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entry: Option<Box<Entry>>,
    /// Whether it is for something that programs try by themselves, and that needs no attention.
    #[serde(default, rename = "routine", skip_serializing_if = "std::ops::Not::not")]
    pub is_routine: bool,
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
        Self { entry: Some(Box::new(entry.clone())), ..Self::allow(reason, &entry) }
    }

    pub fn allow(reason: impl Into<String>, entry: &Entry) -> Self {
        let entry = entry.to_string();
        // These are the only characters in an entry that a shell would interpret.
        let quote = if entry.contains(['*', '[']) { "'" } else { "" };
        Self::with(reason, format!("yolo allow {quote}{entry}{quote}"))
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
