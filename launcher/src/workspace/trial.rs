//! Tries what the sync needs of a project's file system, for `yolo doctor`.

use anyhow::{Context, Result};
use nix::poll::{PollFd, PollFlags, poll};
use std::path::Path;
use yolo_sync::{Exceptions, Remembered, Side, write};

pub fn describe(workspace: &Path) -> Result<String> {
    let advice = || format!("the agent's changes can't be written in {workspace:?}");
    let directory = tempfile::Builder::new().prefix(write::DRAFT_PREFIX).tempdir_in(workspace).with_context(advice)?;
    let mut side = Side::open(directory.path(), Remembered::default())?;
    side.look(&Exceptions::default())?;
    let swap = match write::swaps_in_one_step(&side.root).with_context(advice)? {
        true => "files are swapped in one step",
        false => "files can't be swapped, so a save in the very moment of the agent's change may be lost",
    };
    let is_heard =
        side.events().is_some_and(|events| poll(&mut [PollFd::new(events, PollFlags::POLLIN)], 2000_u16) == Ok(1));
    let events = match is_heard && !yolo_sync::may_change_unheard(workspace) {
        true => "your edits cross at once",
        false => "there are no file events, so yolo scans for your edits",
    };
    Ok(format!("{swap}; {events}"))
}
