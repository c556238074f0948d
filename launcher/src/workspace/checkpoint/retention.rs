//! Which checkpoints are kept.

use crate::{
    state::{
        checkpoints::{Cause, Checkpoint, Checkpoints},
        objects::Hash,
        saves,
    },
    workspace::tree::{Entry, Snapshot},
};
use anyhow::Result;
use jiff::Timestamp;
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::Path,
};

pub const MOST_CHECKPOINTS: usize = 20;
/// For the contents that the newest checkpoint does not have too.
const BUDGET_BYTES: u64 = 5 << 30;
/// How long the only copy of a deleted file is kept, whatever room it takes.
const GRACE_SECONDS: i64 = 7 * 24 * 3600;

#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    WithinBudget,
    Newest,
}

/// The checkpoints that `keep` would drop, the oldest first. That of a session which is under way is never one.
pub fn droppable(checkpoints: &Checkpoints, keep: Keep) -> Result<Vec<Checkpoint>> {
    let mut whole = checkpoints.all();
    whole.retain(|checkpoint| !checkpoint.is_remnant());
    let kept = match keep {
        Keep::Newest => 1,
        Keep::WithinBudget => count_within(checkpoints, &whole, BUDGET_BYTES)?,
    };
    // `yolo undo` needs the last session's, even if an undo has come after it.
    let last_session = whole.iter().rposition(|checkpoint| checkpoint.sandbox().is_some()).unwrap_or(usize::MAX);
    whole.truncate(whole.len().saturating_sub(kept).min(last_session));
    whole.retain(|checkpoint| !checkpoints.is_under_way(checkpoint));
    Ok(whole)
}

/// How many of the newest fit in `budget`.
pub(super) fn count_within(checkpoints: &Checkpoints, whole: &[Checkpoint], budget: u64) -> Result<usize> {
    if lists_in_use(checkpoints)?.len() == 1 {
        return Ok(MOST_CHECKPOINTS);
    }
    let (mut seen, mut sizes) = (HashSet::new(), HashMap::new());
    let mut limit = None;
    for (count, checkpoint) in whole.iter().rev().take(MOST_CHECKPOINTS).enumerate() {
        for hash in checkpoint.snapshots().filter(|hash| seen.insert(*hash)) {
            let snapshot = load_unless_lost(checkpoints, hash)?;
            sizes.extend(snapshot.iter().filter_map(|(_, entry)| Some((entry.content()?, entry.size()))));
        }
        let saved = saves::rounds(&checkpoints.objects, checkpoint).flat_map(|(_, round)| round.files);
        sizes.extend(saved.map(|file| (file.content, file.size)));
        let total: u64 = sizes.values().sum();
        if total > *limit.get_or_insert(total + budget) {
            return Ok(count);
        }
    }
    Ok(MOST_CHECKPOINTS)
}

/// A list that is lost names no object. One that is whole and can't be read is a newer release's, and is an error.
fn load_unless_lost(checkpoints: &Checkpoints, hash: Hash) -> Result<Snapshot> {
    Snapshot::load(&checkpoints.objects, hash)
        .or_else(|error| if checkpoints.objects.is_whole(hash) { Err(error) } else { Ok(Snapshot::default()) })
}

pub fn drop_old(checkpoints: &Checkpoints, keep: Keep) -> Result<()> {
    let (now, in_use) = (Timestamp::now().as_second(), lists_in_use(checkpoints)?);
    for checkpoint in droppable(checkpoints, keep)? {
        let next = checkpoints.all().into_iter().find(|next| next.id > checkpoint.id && !next.is_remnant());
        let Some(next) = next else { continue };
        let until = next.time + GRACE_SECONDS;
        match remnant(checkpoints, &checkpoint, &next)?.filter(|_| until > now) {
            Some(files) => {
                let (cause, before) = (Cause::Remnant { until }, files.save(&checkpoints.objects)?);
                checkpoints.save(&Checkpoint { cause, before, after: None, saves: None, ..checkpoint })?;
            }
            None => checkpoints.remove(&checkpoint)?,
        }
    }
    for checkpoint in checkpoints.all() {
        if matches!(checkpoint.cause, Cause::Remnant { until } if until <= now) {
            checkpoints.remove(&checkpoint)?;
        }
    }
    if keep == Keep::Newest || lists_in_use(checkpoints)? != in_use {
        remove_unused_objects(checkpoints)?;
    }
    Ok(())
}

/// The files of `checkpoint` that were deleted or emptied before `next`, and that `next` has under no other name.
fn remnant(checkpoints: &Checkpoints, checkpoint: &Checkpoint, next: &Checkpoint) -> Result<Option<Snapshot>> {
    if checkpoint.snapshots().all(|hash| hash == next.before) {
        return Ok(None);
    }
    let later = load_unless_lost(checkpoints, next.before)?;
    let elsewhere: HashSet<_> = later.iter().filter_map(|(_, entry)| entry.content()).collect();
    let mut kept: Option<Snapshot> = None;
    for hash in checkpoint.snapshots() {
        let mut snapshot = load_unless_lost(checkpoints, hash)?;
        if !later.roots.is_empty() {
            snapshot = snapshot.moved_to(&later.workspace);
        }
        let is_only_copy = |(path, entry): &(&Path, &Entry)| {
            let is_gone = later.get(path).is_none_or(|now| now.size() == 0 || now.content().is_none());
            is_gone && entry.size() > 0 && entry.content().is_some_and(|content| !elsewhere.contains(&content))
        };
        let paths = snapshot.iter().filter(is_only_copy).flat_map(|(path, _)| path.ancestors().map(Path::to_owned));
        let paths: HashSet<_> = paths.collect();
        snapshot.retain(|path, _| paths.contains(path));
        match &mut kept {
            Some(kept) => kept.add_all(snapshot),
            None if !paths.is_empty() => kept = Some(snapshot),
            None => {}
        }
    }
    Ok(kept)
}

/// While a record can't be read, nothing is removed, since it may need any object.
pub fn remove_unused_objects(checkpoints: &Checkpoints) -> Result<()> {
    let all: Vec<_> = checkpoints.each().collect::<Result<_>>()?;
    let mut in_use: HashSet<_> = all.iter().flat_map(Checkpoint::snapshots).collect();
    for hash in in_use.clone() {
        in_use.extend(load_unless_lost(checkpoints, hash)?.iter().filter_map(|(_, entry)| entry.content()));
    }
    for (hash, round) in all.iter().flat_map(|checkpoint| saves::rounds(&checkpoints.objects, checkpoint)) {
        in_use.extend(round.files.iter().map(|file| file.content).chain([hash]));
    }
    Ok(checkpoints.objects.keep_only(in_use.into_iter())?)
}

/// The snapshots, and the last list of each session's saves.
fn lists_in_use(checkpoints: &Checkpoints) -> Result<BTreeSet<Hash>> {
    let all: Vec<_> = checkpoints.each().collect::<Result<_>>()?;
    Ok(all.iter().flat_map(|checkpoint| checkpoint.snapshots().chain(checkpoint.saves)).collect())
}
