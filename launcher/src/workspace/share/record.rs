//! What the host remembers of a share from one session to the next. Without it the next start only takes longer, and
//! offers each file in which the copy differs.

use super::{
    look::is_large,
    masks::Masks,
    rules::Rules,
    trees::{Pair, Share},
};
use crate::state::{Project, journal::Location, objects::Hash, store};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
    path::PathBuf,
};
use yolo_sync::{Exceptions, RelPath, Remembered, Side, Why, plan::Differences};

const FORMAT: &str = "yolo share 1\n";

#[derive(Default, Serialize, Deserialize)]
struct Record {
    generation: Option<u64>,
    /// It changes with the policy's patterns, which decide what the copy gets of git.
    policy: Option<Hash>,
    known: Remembered,
    masks: Masks,
    differences: Differences,
    pairs: BTreeMap<RelPath, Pair>,
    exceptions: Exceptions,
    tracked: BTreeSet<RelPath>,
    large: Vec<RelPath>,
    filled: BTreeMap<RelPath, Hash>,
}

impl Share {
    /// Nothing is looked at yet.
    pub fn open(project: &Project, mut rules: Rules, record: PathBuf, is_history: bool) -> Result<Self> {
        let mut saved: Record = store::load_binary(&record, FORMAT).ok().flatten().unwrap_or_default();
        if saved.policy != Some(rules.digest) {
            saved.known.repositories.distrust();
        }
        let top = rules.top.clone();
        let is_still_large =
            |path: &RelPath| is_large(&path.within(&top)) && !rules.patterns.is_shared(&path.within(&top), true);
        let large: Vec<_> = saved.large.into_iter().filter(is_still_large).collect();
        rules.fixed.extend(large.into_iter().map(|path| (path, Why::TooLarge)));
        rules.tracked = saved.tracked;
        let mut side = Side::open(&top, saved.known).with_context(|| format!("can't open {top:?}"))?;
        if yolo_sync::may_change_unheard(&top) {
            side.stop_watching();
        }
        Ok(Self {
            project: project.clone(),
            location: Location {
                root: Some(top.clone()).filter(|top| *top != project.workspace),
                path: RelPath::default(),
            },
            is_history,
            side,
            last_saved: record
                .metadata()
                .and_then(|it| it.modified())
                .ok()
                .filter(|_| saved.policy == Some(rules.digest)),
            is_unsaved: saved.policy != Some(rules.digest),
            rules,
            masks: saved.masks,
            differences: saved.differences,
            pairs: saved.pairs,
            exceptions: saved.exceptions,
            has_sent_exceptions: false,
            filled: saved.filled,
            record,
            generation: saved.generation,
            was_lost: false,
            trouble_in_copy: None,
            epoch: 0,
            had: Vec::new(),
            offered: BTreeSet::new(),
        })
    }

    /// With a `generation`, the copy has been asked to save what it knows too.
    pub fn save(&mut self, generation: Option<u64>) -> Result<()> {
        self.pairs.retain(|_, pair| pair.is_agents || !pair.differences.is_empty());
        let large = self.rules.fixed.iter().filter(|(_, why)| **why == Why::TooLarge).map(|(path, _)| path.clone());
        let record = Record {
            generation,
            policy: Some(self.rules.digest),
            known: mem::take(&mut self.side.known),
            masks: mem::take(&mut self.masks),
            differences: mem::take(&mut self.differences),
            pairs: mem::take(&mut self.pairs),
            exceptions: self.exceptions.clone(),
            tracked: self.rules.tracked.clone(),
            large: large.collect(),
            filled: self.filled.clone(),
        };
        let bytes = store::binary(FORMAT, &record);
        (self.side.known, self.masks, self.differences, self.pairs) =
            (record.known, record.masks, record.differences, record.pairs);
        (self.generation, self.is_unsaved, self.side.is_unsaved) = (generation, false, false);
        store::write_quickly(&self.record, &bytes?)
    }
}
