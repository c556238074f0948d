//! What becomes of a change, and what is remembered from one to the next.

use super::{history::History, named::Named};
use crate::{state::held::Reason, workspace::share::Share};
use bstr::BString;
use std::{collections::BTreeMap, path::PathBuf};
use yolo_sync::{
    RelPath,
    git::{FactChange, Key},
};

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Land,
    /// It waits for the user's yes, together with the files at these paths.
    Ask(Reason, Vec<RelPath>),
    /// It stays in the copy. The user is told why, if that is news to them.
    Stay(Option<String>),
}

impl Verdict {
    pub fn risky(reason: impl Into<String>) -> Self {
        Self::Ask(Reason::Risky(reason.into()), Vec::new())
    }

    /// What the host would do with it, if that is why it waits.
    pub fn risk(&self) -> Option<String> {
        if let Self::Ask(Reason::Risky(risk), _) = self { Some(risk.clone()) } else { None }
    }
}

pub struct Judge {
    pub(super) named: Named,
    pub history: History,
    /// The facts that were not let through. To judge one takes several runs of git.
    pub(super) stopped: BTreeMap<(RelPath, Key), (Option<BString>, Verdict)>,
    /// That of the share, when the above was found.
    epoch: Option<u64>,
}

impl Judge {
    /// The host's programs take orders from the files in `configuration`, which may be in the workspace.
    pub fn new(configuration: Vec<PathBuf>) -> Self {
        Self { named: Named::new(configuration), history: History::default(), stopped: BTreeMap::new(), epoch: None }
    }

    /// Forgets what no longer holds. Call it before each batch.
    pub fn follow(&mut self, share: &Share) {
        let is_new = self.epoch.replace(share.epoch) != Some(share.epoch);
        if self.named.update(share, is_new) || is_new {
            self.history.forget();
            self.stopped.clear();
        }
    }

    /// Whether the verdict on this is known, so that its objects need not be looked for.
    pub fn has_stopped(&self, checkout: &RelPath, change: &FactChange) -> bool {
        self.stopped.get(&(checkout.clone(), change.key.clone())).is_some_and(|(value, _)| *value == change.after)
    }
}
