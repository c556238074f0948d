//! Which directories outside a checkout its git may use for a session.
//!
//! A stranger's archive can name any repository of the user's. So a project gets the usual ones, and any other only after
//! `yolo trust`.

use super::store::{self, Lock, Stored};
use crate::host::git_layout::{Layout, NeededDirectory};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

#[derive(Clone, Default)]
pub struct GitPlaces {
    pub granted: Vec<NeededDirectory>,
    pub withheld: Vec<NeededDirectory>,
    /// Not even `yolo trust` grants these, since they do not look like git's.
    pub strange: BTreeSet<PathBuf>,
    common: Option<PathBuf>,
}

#[derive(Default, Serialize, Deserialize)]
struct Record {
    places: BTreeSet<NeededDirectory>,
}

impl Stored for Record {
    const VERSION: u64 = 1;
}

impl GitPlaces {
    /// `state` is the project's shared state, and `enclosing` is that of each project around it.
    pub(super) fn decide(layout: Layout, state: &Path, enclosing: &[&Path]) -> Self {
        let recorded: BTreeSet<_> = enclosing.iter().copied().chain([state]).flat_map(recorded).collect();
        // A repository inside another project may be the work of that project's agent, under an earlier release.
        let is_granted =
            |place: &NeededDirectory| recorded.contains(place) || (enclosing.is_empty() && layout.places[place]);
        let (granted, withheld) = layout.places.keys().cloned().partition(is_granted);
        Self { granted, withheld, strange: layout.strange, common: layout.common }
    }

    /// The checkout's common git directory, if it is granted.
    pub(super) fn repository(&self) -> Option<PathBuf> {
        self.common
            .clone()
            .filter(|common| self.granted.iter().any(|place| place.is_writable() && place.path == *common))
    }

    /// Adds the granted places to the record.
    pub fn record(&self, state: &Path) -> Result<()> {
        let _lock = Lock::wait(&path(state).with_extension("lock"))?;
        let places = recorded(state).into_iter().chain(self.granted.clone()).collect();
        store::save(&path(state), &Record { places })
    }
}

/// A damaged record grants nothing, until `yolo trust` writes it again.
fn recorded(state: &Path) -> BTreeSet<NeededDirectory> {
    store::load::<Record>(&path(state)).ok().flatten().unwrap_or_default().places
}

fn path(state: &Path) -> PathBuf {
    state.join("git-places.json")
}
