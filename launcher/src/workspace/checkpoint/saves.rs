//! The files that are saved while a session runs. No snapshot has the user's edit that the agent then overwrites, so
//! each version that lasts some seconds is kept with the session's checkpoint.

use super::{contents, git_view, session};
use crate::{
    host::Host,
    state::{
        checkpoints::{self, Checkpoint, Checkpoints},
        saves::{Round, Saved},
    },
    workspace::tree::{BLOCK_BYTES, Locked, Snapshot},
};
use anyhow::{Context, Result};
use jiff::Timestamp;
use std::{
    path::Path,
    sync::mpsc::Receiver,
    thread,
    time::{Duration, Instant},
};

/// People seldom write a larger file themselves.
const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_SESSION_BYTES: u64 = 1 << 30;
/// Rounds are at least this far apart; further where they would take more than a fiftieth of the time.
const BETWEEN_ROUNDS: Duration = Duration::from_secs(3);

/// Looks for new versions after each of `writes`, until those end or the session's room is used up.
pub fn keep(host: &Host, project_state: &Path, sandbox: &str, writes: Receiver<()>) {
    let mut keeper = None;
    for () in writes {
        let start = Instant::now();
        keeper = keeper.or_else(|| Keeper::new(project_state, sandbox));
        if let Some(keeper) = &mut keeper {
            if keeper.room < BLOCK_BYTES {
                return;
            }
            // What fails here, as on a full disk, is tried again after the next write.
            let _ = keeper.look(host, project_state, sandbox);
        }
        thread::sleep(BETWEEN_ROUNDS.max(start.elapsed() * 50));
    }
}

struct Keeper {
    /// The files as the last round has found them.
    last: Snapshot,
    start: Snapshot,
    room: u64,
}

impl Keeper {
    fn new(project_state: &Path, sandbox: &str) -> Option<Self> {
        let (objects, start) = checkpoints::start_of(project_state, sandbox)?;
        let start = Snapshot::load(&objects, start).ok()?;
        Some(Self { last: start.clone(), start, room: MAX_SESSION_BYTES })
    }

    fn look(&mut self, host: &Host, project_state: &Path, sandbox: &str) -> Result<()> {
        let mut now = session::look_again(&self.start, &self.start.left_out(), Locked::Leave);
        contents::reuse(&mut now, &self.last);
        let checkpoints = Checkpoints::lock(host, project_state)?;
        let checkpoint = checkpoints.of_sandbox(sandbox).filter(|own| own.after.is_none()).context("it has ended")?;
        let (start, mut room) = (&self.start, self.room);
        contents::store(&mut now, &checkpoints.objects, |path, size| {
            let is_gits = || git_view::directory_of(path, [start; 2]).is_some() || path.iter().any(|it| it == ".git");
            let is_wanted =
                size <= MAX_FILE_BYTES && !start.is_history(path) && !is_gits() && session::is_known(start, path);
            is_wanted && room.checked_sub(size.max(BLOCK_BYTES)).inspect(|rest| room = *rest).is_some()
        })?;
        let files = now.iter().filter_map(|(path, entry)| {
            let content =
                entry.content().filter(|new| self.last.get(path).and_then(|old| old.content()) != Some(*new))?;
            let path = path.strip_prefix(&now.workspace).unwrap_or(path).into();
            Some(Saved { path, content, size: entry.size() })
        });
        let round = Round { earlier: checkpoint.saves, time: Timestamp::now().as_second(), files: files.collect() };
        if !round.files.is_empty() {
            let saves = Some(round.save(&checkpoints.objects)?);
            checkpoints.save(&Checkpoint { saves, ..checkpoint })?;
        }
        // A file that was only written again, as it was, has taken no room.
        self.room = self.room.saturating_sub(round.files.iter().map(|file| file.size.max(BLOCK_BYTES)).sum());
        self.last = now;
        Ok(())
    }
}
