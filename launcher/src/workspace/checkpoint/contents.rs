//! Stores the contents of a snapshot's files.

use crate::{
    host::{files, progress},
    state::{
        checkpoints::Checkpoints,
        objects::{Hash, Objects, SMALL_BYTES},
    },
    workspace::tree::{BLOCK_BYTES, Entry, Snapshot, changes::Change, open},
};
use anyhow::{Context, Result, ensure};
use indicatif::HumanBytes;
use jiff::Timestamp;
use nix::time::{ClockId, clock_gettime};
use rayon::prelude::*;
use std::{
    io::Read,
    path::{Path, PathBuf},
};

/// The last snapshot that was stored, which spares reading the files that have not changed since.
pub fn newest(checkpoints: &Checkpoints, workspace: &Path) -> Option<(Hash, Snapshot)> {
    let checkpoint = checkpoints.all().into_iter().rfind(|checkpoint| !checkpoint.is_remnant())?;
    let hash = checkpoint.snapshots().last()?;
    let mut snapshot = Snapshot::load(&checkpoints.objects, hash).ok()?.moved_to(workspace);
    let uptime = clock_gettime(ClockId::CLOCK_MONOTONIC).ok()?.tv_sec();
    if checkpoint.time < Timestamp::now().as_second() - uptime {
        // The machine has been off since, perhaps before its objects had reached the disk.
        snapshot.retain(|_, entry| entry.content().is_some_and(|hash| checkpoints.objects.has(hash, entry.size())));
    }
    Some((hash, snapshot))
}

/// Takes from `earlier` the content of each file that has not been written to since.
pub fn reuse(snapshot: &mut Snapshot, earlier: &Snapshot) {
    let mut known = earlier.iter().peekable();
    for (path, entry) in snapshot.iter_mut() {
        while known.next_if(|(old, _)| old.as_os_str() < path.as_os_str()).is_some() {}
        if let Entry::File { size, stamp, content: content @ None, .. } = entry
            && let Some((old_path, Entry::File { size: old_size, stamp: old_stamp, content: old_content, .. })) =
                known.peek()
            && (old_path.as_os_str(), old_size, old_stamp) == (path.as_os_str(), size, stamp)
            && old_stamp.is_settled
        {
            *content = *old_content;
        }
    }
}

/// Whether a small file that was written to is as it was before, as after `git stash pop`.
pub fn is_only_rewritten(change: &Change<'_>, roots: &[PathBuf], objects: &Objects) -> bool {
    let (
        Some(Entry::File { mode, size, content: Some(hash), .. }),
        Some(Entry::File { mode: new_mode, size: new_size, .. }),
    ) = (change.before, change.after)
    else {
        return false;
    };
    let has_same_bytes = || -> Result<bool> {
        let ((directory, name), mut bytes) = (open::parent(roots, change.path)?, Vec::new());
        open::file_in(&directory, name)?.take(size + 1).read_to_end(&mut bytes)?;
        Ok(bytes == objects.read(*hash)?)
    };
    (mode, size) == (new_mode, new_size) && *size <= SMALL_BYTES && has_same_bytes().unwrap_or(false)
}

/// Stores each file that is `wanted` and has no content yet. Returns the files that can't be read.
pub fn store(
    snapshot: &mut Snapshot,
    objects: &Objects,
    mut wanted: impl FnMut(&Path, u64) -> bool,
) -> Result<Vec<PathBuf>> {
    let roots = snapshot.roots.clone();
    let mut missing: Vec<_> = snapshot
        .iter_mut()
        .filter(|(path, entry)| matches!(entry, Entry::File { content: None, size, .. } if wanted(path, *size)))
        .collect();
    let sizes = || missing.iter().map(|(_, entry)| entry.size_on_disk());
    let total = sizes().sum();
    // A large file may take no room, so each of those is checked in its turn.
    check_room(objects, sizes().filter(|size| *size <= SMALL_BYTES).sum(), "the project's small files")?;
    let bar = progress("taking a checkpoint", total);

    let neighbours = missing.par_chunk_by_mut(|(one, _), (other, _)| one.parent() == other.parent());
    let unreadable = neighbours.map(|files| -> Result<Vec<PathBuf>> {
        let directory = open::parent(&roots, files[0].0);
        let store_one = |(path, entry): &mut (&Path, &mut Entry)| -> Result<Option<PathBuf>> {
            let Entry::File { size, content, .. } = entry else { return Ok(None) };
            let name = path.file_name().unwrap_or_default();
            let Some(file) = directory.as_ref().ok().and_then(|(directory, _)| open::file_in(directory, name).ok())
            else {
                return Ok(path.exists().then(|| path.to_owned()));
            };
            if *size > SMALL_BYTES {
                check_room(objects, *size, &format!("{path:?}"))?;
            }
            let (hash, read) =
                objects.add_file(file, *size).with_context(|| format!("can't keep a copy of {path:?}"))?;
            (*content, *size) = (Some(hash), read);
            bar.inc(read.max(BLOCK_BYTES));
            Ok(None)
        };
        files.par_iter_mut().filter_map(|file| store_one(file).transpose()).collect()
    });
    Ok(unreadable.collect::<Result<Vec<_>>>()?.concat())
}

/// Stores the files that have no content yet, the smallest first, for as long as that is quick and there is room. An
/// agent can make a file of any size in no time.
pub fn store_what_is_cheap(snapshot: &mut Snapshot, objects: &Objects, wanted: impl Fn(&Path) -> bool) {
    const MOST_BYTES: u64 = 256 << 20;
    let missing =
        snapshot.iter().filter(|(path, entry)| matches!(entry, Entry::File { content: None, .. }) && wanted(path));
    let mut sizes: Vec<_> = missing.map(|(_, entry)| entry.size()).collect();
    sizes.sort();
    let mut left = MOST_BYTES;
    let fits = |size: &u64| left.checked_sub((*size).max(BLOCK_BYTES)).inspect(|rest| left = *rest).is_some();
    let Some(largest) = sizes.into_iter().take_while(fits).last() else { return };
    // A file with no content is still known to have changed.
    let _ = store(snapshot, objects, |path, size| size <= largest && wanted(path));
}

fn check_room(objects: &Objects, needed: u64, what: &str) -> Result<()> {
    let place = objects.directory.with_file_name("");
    let free = if needed == 0 { 0 } else { files::free_bytes(&place)? };
    ensure!(
        needed <= free,
        "a copy of {what} takes {}, and {place:?} has {} free",
        HumanBytes(needed),
        HumanBytes(free)
    );
    Ok(())
}
