//! The files that are saved while a session runs. No snapshot has the user's edit that the agent then overwrites, so
//! each version that lasts some seconds is kept with the session's checkpoint.

use super::{contents, git_view, session};
use crate::{
    host::Host,
    state::{
        checkpoints::{Checkpoint, Checkpoints},
        saves::{Round, Saved},
    },
    workspace::tree::{BLOCK_BYTES, Entry, Locked, Snapshot, open},
};
use anyhow::{Context, Result};
use jiff::Timestamp;
use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    sync::mpsc::Receiver,
    thread,
    time::{Duration, Instant},
};

/// People seldom write a larger file themselves.
const MAX_FILE_BYTES: u64 = 1 << 20;
/// A log or a database that keeps changing must leave room for the rest.
const MAX_BYTES_OF_A_PATH: u64 = 16 << 20;
/// A round holds the lock on the checkpoints, so what is past this waits for the next.
const MAX_ROUND_BYTES: u64 = 32 << 20;
const MAX_SESSION_BYTES: u64 = 1 << 30;
/// Rounds are at least this far apart; further where their walks would take more than a fiftieth of the time.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(3);

/// Looks for new versions after each of `writes`, until those end or the session's room is used up.
pub fn keep(host: &Host, project_state: &Path, sandbox: &str, writes: Receiver<()>) {
    let (mut keeper, mut is_behind) = (None, false);
    while is_behind || writes.recv().is_ok() {
        keeper = keeper.or_else(|| Keeper::new(project_state, sandbox));
        let Some(keeper) = &mut keeper else { continue };
        let start = Instant::now();
        let now = session::look_again(&keeper.start, &keeper.start.left_out(), Locked::Leave);
        let pause = BETWEEN_ROUNDS.max(start.elapsed() * 50);
        // What fails here, as on a full disk, is tried again after the next write.
        let stored = Checkpoints::lock(host, project_state).and_then(|locked| keeper.store(now, &locked, sandbox));
        is_behind = stored.unwrap_or(false);
        if keeper.is_full() {
            return;
        }
        thread::sleep(pause);
    }
}

struct Keeper {
    start: Snapshot,
    /// The files as the last round has found them.
    last: Snapshot,
    bytes_by_path: HashMap<PathBuf, u64>,
}

impl Keeper {
    fn new(project_state: &Path, sandbox: &str) -> Option<Self> {
        let (_, start) = session::start(project_state, sandbox).ok()?;
        Some(Self { last: start.clone(), start, bytes_by_path: HashMap::new() })
    }

    fn is_full(&self) -> bool {
        self.bytes_by_path.values().sum::<u64>() >= MAX_SESSION_BYTES
    }

    fn is_wanted(&self, path: &Path, size: u64) -> bool {
        let is_gits =
            || path.iter().any(|part| part == ".git") || git_view::directory_of(path, [&self.start; 2]).is_some();
        size <= MAX_FILE_BYTES
            && self.bytes_by_path.get(path).is_none_or(|used| *used < MAX_BYTES_OF_A_PATH)
            && !self.start.is_history(path)
            && !is_gits()
            && session::is_known(&self.start, path)
    }

    /// Stores the new versions in `now`, the smallest first. Returns whether some are left for the next round.
    fn store(&mut self, mut now: Snapshot, checkpoints: &Checkpoints, sandbox: &str) -> Result<bool> {
        let checkpoint = checkpoints.of_sandbox(sandbox).filter(|own| own.after.is_none()).context("it has ended")?;
        contents::reuse(&mut now, &self.last);
        let mut written: Vec<_> = now.iter_mut().collect();
        written.retain(
            |(path, entry)| matches!(entry, Entry::File { content: None, size, .. } if self.is_wanted(path, *size)),
        );
        written.sort_by_key(|(_, entry)| entry.size());

        let (mut files, mut read) = (Vec::new(), 0);
        for (path, entry) in written {
            if read > MAX_ROUND_BYTES {
                break;
            }
            let Entry::File { content, .. } = entry else { continue };
            // The agent may have made it larger since the walk.
            let Ok(bytes) = open::read_start(&self.start.roots, path, MAX_FILE_BYTES) else { continue };
            let (hash, size) = (checkpoints.objects.add(&bytes)?, bytes.len() as u64);
            *content = Some(hash);
            read += size.max(BLOCK_BYTES);
            if self.last.get(path).and_then(Entry::content) != Some(hash) {
                *self.bytes_by_path.entry(path.to_owned()).or_default() += size.max(BLOCK_BYTES);
                let path = path.strip_prefix(&self.start.workspace).unwrap_or(path).into();
                files.push(Saved { path, content: hash, size });
            }
        }
        if !files.is_empty() {
            let time = Timestamp::now().as_second();
            let round = Round { earlier: checkpoint.saves, time, files, has_used_up_the_room: self.is_full() };
            checkpoints.save(&Checkpoint { saves: Some(round.save(&checkpoints.objects)?), ..checkpoint })?;
        }
        self.last = now;
        Ok(read > MAX_ROUND_BYTES)
    }
}
