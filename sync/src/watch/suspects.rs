//! What may have changed since the last look.

use crate::path::RelPath;
use std::collections::BTreeSet;

#[derive(Default)]
pub struct Suspects {
    pub everything: bool,
    pub paths: BTreeSet<RelPath>,
    /// Whether a repository may have changed.
    pub git: bool,
}

impl Suspects {
    pub fn is_empty(&self) -> bool {
        !self.everything && !self.git && self.paths.is_empty()
    }
}
