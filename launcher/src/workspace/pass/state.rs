//! What lasts from one pass to the next.

use crate::{
    host::files,
    state::{
        Project,
        held::{Offer, Reason, What},
        journal::{Journal, Location},
    },
    workspace::{copy_end::CopyEnd, judge::Judge, land::Lander, share::Share},
};
use anyhow::Result;
use bstr::BString;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    thread::JoinHandle,
    time::{Duration, Instant},
};
use tempfile::TempDir;
use yolo_sync::{RelPath, git::Key};

/// How much of the agent's a session's journal takes. Past that, nothing more lands.
const JOURNAL_BYTES: u64 = 5 << 30;
/// What lands leaves this much free, in the checkout and where yolo keeps its state.
const RESERVE_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq)]
pub enum Moment {
    /// The agent has not started, so nothing lands. What an earlier one has left in the copy is offered instead.
    Start,
    Live,
    /// Someone waits, so what has failed before is tried again at once.
    Awaited,
    /// What can't land now is offered.
    End,
}

/// A file, or a fact of the checkout at that path.
pub type Item = (RelPath, Option<Key>);

/// One share, and how its changes have fared.
pub struct Lane {
    pub number: usize,
    pub share: Share,
    pub judge: Judge,
    /// What waits for the user's yes, and is still in the copy.
    pub waiting: BTreeMap<Item, Offer>,
    /// What stays in the copy, and why.
    pub staying: BTreeMap<Item, String>,
    pub failures: BTreeMap<Item, Failure>,
    /// The files whose conflict is on record, and in whose place the copy does not have the user's yet.
    pub unreplaced: BTreeSet<RelPath>,
    /// The commits of remotes' branches that would wait, and whether the remotes have been asked about each.
    pub fetched: BTreeMap<BString, bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Stage {
    /// The copy was to get the user's version.
    Inward,
    /// The agent's change has no verdict, so it can't be offered either.
    Judging,
    Landing,
}

pub struct Failure {
    pub cause: String,
    pub stage: Stage,
    tries: u32,
    pub time: Instant,
    pub next_try: Instant,
}

/// The files to put in the copy's git directory, each with its path there, and the directory that has them until then.
pub type Pack = (Vec<(String, PathBuf)>, TempDir);

/// The pack for these revisions, which is made while the files cross.
pub type EarlyPack = (Vec<u8>, JoinHandle<Result<Pack>>);

pub struct Syncer {
    pub lanes: Vec<Lane>,
    pub session: Session,
}

/// What all shares have in common.
pub struct Session {
    pub copy: CopyEnd,
    pub project: Project,
    pub sandbox: String,
    pub home: PathBuf,
    pub moment: Moment,
    /// There is none until something lands.
    pub lander: Option<Lander>,
    /// What has come from the copy besides the journal's contents, in bytes.
    pub other_bytes: u64,
    /// The remotes that the user has trusted, and when they were last asked for their default branches.
    pub remotes: Vec<String>,
    pub asked_remotes: Option<Instant>,
    /// The offers of this home that are on record.
    pub on_record: Vec<Offer>,
    /// Those that were taken off the record without an answer, since the last pass.
    pub withdrawn: Vec<Offer>,
    /// What the user is to be told at the end.
    pub notes: Vec<String>,
    /// Whether this pass has changed anything, so that the next may find more to do.
    pub has_progressed: bool,
    /// Whether a later pass may find more, even if no event comes.
    pub must_look_again: bool,
    pub is_copy_busy: bool,
    pub early_pack: Option<EarlyPack>,
}

impl Lane {
    pub fn new(number: usize, share: Share, configuration: Vec<PathBuf>) -> Self {
        let (waiting, staying, failures, unreplaced, fetched) = Default::default();
        Self { number, share, judge: Judge::new(configuration), waiting, staying, failures, unreplaced, fetched }
    }

    /// A change that has failed is tried again less and less often.
    pub fn is_due(&self, item: &Item, moment: Moment) -> bool {
        moment != Moment::Live || self.failures.get(item).is_none_or(|failure| failure.next_try <= Instant::now())
    }

    pub fn fail(&mut self, item: Item, cause: String, stage: Stage) {
        let tries = self.failures.get(&item).map_or(0, |failure| failure.tries + 1);
        let next_try = Instant::now() + Duration::from_millis(20 << tries.min(9));
        self.failures.insert(item, Failure { cause, stage, tries, time: Instant::now(), next_try });
    }

    pub fn location(&self, path: &RelPath) -> Location {
        self.share.location.with(path.clone())
    }
}

impl Session {
    /// Call it with the checkout locked.
    pub fn lander(&mut self) -> Result<&mut Lander> {
        let lander = match self.lander.take() {
            Some(lander) => lander,
            None => Lander::new(Journal::resume(&self.project.state, &self.sandbox)?, true),
        };
        Ok(self.lander.insert(lander))
    }

    /// How many more bytes may come from the copy. Each is stored for the journal, and once more where it lands.
    pub fn room(&self, share: &Share) -> u64 {
        let free = [&self.project.state, &share.side.root.path].map(|place| files::free_bytes(place).unwrap_or(0));
        let taken = self.lander.as_ref().map_or(0, |lander| lander.latest_bytes) + self.other_bytes;
        (free[0].min(free[1]).saturating_sub(RESERVE_BYTES) / 2).min(JOURNAL_BYTES.saturating_sub(taken))
    }

    pub fn offer(&self, location: Location, what: What, reason: Reason) -> Offer {
        let (sandbox, home) = (self.sandbox.clone(), Some(self.home.clone()));
        Offer { location, what, reason, risk: None, replaces: None, sandbox, home, declined: None }
    }

    pub fn note(&mut self, text: String) {
        if !self.notes.contains(&text) && self.notes.len() < 100 {
            self.notes.push(text);
        }
    }

    /// A line for the agent, which it gets with its next prompt or step.
    pub fn tell_agent(&mut self, text: &str) -> std::io::Result<()> {
        self.copy.link.send(&yolo_sync::messages::Request::Tell(format!("yolo: {text}")))
    }
}
