//! A session's checkpoint: the snapshots of its start and of its end.

use super::{contents, retention};
use crate::{
    host::{files, program},
    state::{
        checkpoints::{self, Cause, Checkpoint, Checkpoints},
        objects::{Hash, Objects},
    },
    workspace::tree::{Entry, Identity, Locked, Snapshot, changes, walk_all_but},
};
use anyhow::{Context, Result};
use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

/// Stores all of `snapshot`'s contents. Those that it has are from the snapshot `reused`, which may have been
/// dropped since. Returns the files that can't be read.
pub fn store_all(checkpoints: &Checkpoints, snapshot: &mut Snapshot, reused: Option<Hash>) -> Result<Vec<PathBuf>> {
    if !checkpoints.all().iter().flat_map(Checkpoint::snapshots).any(|hash| Some(hash) == reused) {
        forget_contents(snapshot, checkpoints);
    }
    let stored = contents::store(snapshot, &checkpoints.objects, |_, _| true);
    if stored.is_err() {
        retention::remove_unused_objects(checkpoints)?;
    }
    stored.context(
        "there is no room for a checkpoint, so the agent was not started. Free some space, as with `yolo clean`, or \
         put what the agent does not need under [workspace] hide",
    )
}

fn forget_contents(snapshot: &mut Snapshot, checkpoints: &Checkpoints) {
    for (_, entry) in snapshot.iter_mut() {
        if let Entry::File { size, content, .. } = entry {
            *content = content.filter(|hash| checkpoints.objects.has(*hash, *size));
        }
    }
}

/// The places of `earlier`, as they are now. `left_out` are the directories that are not to be looked into.
pub fn look_again(earlier: &Snapshot, left_out: &[Identity], locked: Locked) -> Snapshot {
    walk_all_but(left_out, &earlier.roots, &earlier.workspace, earlier.history.as_deref(), locked)
}

/// Completes `now` so far that it can be compared with `before`.
pub fn read_what_changed(checkpoints: &Checkpoints, before: &Snapshot, now: &mut Snapshot) {
    contents::reuse(now, before);
    contents::store_what_is_cheap(now, &checkpoints.objects, |path| is_known(before, path));
}

/// Whether `path` is outside all that `snapshot` has left out.
pub fn is_known(snapshot: &Snapshot, path: &Path) -> bool {
    !matches!(path.ancestors().find_map(|above| snapshot.get(above)), Some(Entry::LeftOut(_)))
}

/// The files as a running sandbox's session has found them. It takes no lock.
pub fn start(project_state: &Path, sandbox: &str) -> Result<(Objects, Snapshot)> {
    let (objects, hash) = checkpoints::start_of(project_state, sandbox).context("there is no checkpoint yet")?;
    Snapshot::load(&objects, hash).map(|snapshot| (objects, snapshot))
}

/// Records `after` as the end of the sandbox's session. `before` is its start, if the caller has read that.
pub fn finish(checkpoints: &Checkpoints, sandbox: &str, before: Option<Snapshot>, mut after: Snapshot) -> Result<()> {
    let Some(checkpoint) = checkpoints.of_sandbox(sandbox) else { return Ok(()) };
    let before = before.map_or_else(|| Snapshot::load(&checkpoints.objects, checkpoint.before), Ok)?;
    let before = before.moved_to(&after.workspace);
    read_what_changed(checkpoints, &before, &mut after);
    let changes = changes::between(&before, &after, &checkpoints.objects).len();
    if changes == 0
        && checkpoint.saves.is_none()
        && matches!(checkpoint.cause, Cause::Session { is_incognito: true, .. })
    {
        checkpoints.remove(&checkpoint)?;
        return retention::remove_unused_objects(checkpoints);
    }
    let list = if after == before { checkpoint.before } else { after.save(&checkpoints.objects)? };
    [before, after].into_iter().for_each(Snapshot::drop_in_background);
    checkpoints.save(&Checkpoint { after: Some(list), changes, ..checkpoint })
}

/// Takes the checkpoint with which an undo can be taken back. `touched` are the paths that it will change.
pub fn before_undo(
    checkpoints: &Checkpoints,
    earlier: &Snapshot,
    touched: &HashSet<PathBuf>,
) -> Result<(Checkpoint, Snapshot)> {
    let mut now = look_again(earlier, &earlier.left_out(), Locked::Unlock);
    contents::reuse(&mut now, earlier);
    // An agent can make a file of any size in no time. One that there is no room for is left as it is.
    let room = files::free_bytes(&checkpoints.directory)? / 2;
    contents::store(&mut now, &checkpoints.objects, |path, size| size <= room && touched.contains(path))?;
    contents::store_what_is_cheap(&mut now, &checkpoints.objects, |_| true);
    let before = now.save(&checkpoints.objects)?;
    program::ask(&mut checkpoints.sync_command())?;
    Ok((checkpoints.add(Cause::Undo, before)?, now))
}

/// The start and the end of `checkpoint`'s session. If it has no end, that is how the files are now.
pub fn start_and_end(checkpoints: &Checkpoints, checkpoint: &Checkpoint, workspace: &Path) -> Result<[Snapshot; 2]> {
    let load = |hash| Snapshot::load(&checkpoints.objects, hash).map(|snapshot| snapshot.moved_to(workspace));
    let before = load(checkpoint.before)?;
    let after = match checkpoint.after {
        Some(hash) => load(hash)?,
        None => {
            let mut now = look_again(&before, &before.left_out(), Locked::Leave);
            read_what_changed(checkpoints, &before, &mut now);
            now
        }
    };
    Ok([before, after])
}

/// The checkpoint of the session that started last.
pub fn last(checkpoints: &Checkpoints) -> Result<Checkpoint> {
    // A record that can't be read may be that session's.
    let last = checkpoints.each().filter(|found| !found.as_ref().is_ok_and(|found| found.sandbox().is_none())).last();
    last.context("no session has run in this project yet")?.context("see the others with: yolo undo --list")
}
