//! The temp files that a killed yolo has left in the checkout.

use crate::{
    host::{files, say},
    state::Project,
};
use anyhow::Result;
use std::{fs, path::PathBuf};

/// Each is most likely half of one of the agent's files. But it may be what the user saved in the moment of a swap, so it is
/// moved, and not removed.
pub fn rescue(project: &Project, drafts: &[PathBuf]) -> Result<()> {
    if drafts.is_empty() {
        return Ok(());
    }
    // With the lock, none is in use.
    let (_lock, directory) = (project.lock_checkout()?, project.state.join("held/leftovers"));
    files::create_private(&directory)?;
    for draft in drafts {
        let kept = directory.join(draft.file_name().unwrap_or_default());
        let is_file = draft.symlink_metadata().is_ok_and(|found| found.is_file());
        if is_file && fs::copy(draft, &kept).is_ok() {
            say(&format!("a yolo that was killed has left {draft:?}. It is now {kept:?}"));
        }
        if kept.exists() || draft.is_symlink() {
            fs::remove_file(draft)?;
        }
    }
    Ok(())
}
