//! What may be someone's only version after a crash: yolo's temp files in the checkout, and an incognito session's copy.

use crate::{
    host::{files, say},
    state::Project,
};
use anyhow::Result;
use std::{
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};
use yolo_sync::{RelPath, Root};

/// A temporary home has this file while its copy may have work that the host lacks. It has the copy's path in the home.
const IN_USE: &str = "copy-in-use";

pub fn directory(project_state: &Path) -> PathBuf {
    project_state.join("held/leftovers")
}

pub fn note_in_use(home: &Path, copy: &Path) -> Result<()> {
    Ok(fs::write(home.join(IN_USE), copy.as_os_str().as_bytes())?)
}

pub fn note_all_crossed(home: &Path) -> Result<()> {
    Ok(fs::remove_file(home.join(IN_USE))?)
}

/// Moves a copy that is still in use out of a temporary `home`. Call it once the sandbox is gone.
pub fn rescue_copy(home: &Path, project_state: &Path, sandbox: &str) -> Result<()> {
    let Some(copy) = fs::read(home.join(IN_USE)).ok().and_then(RelPath::new) else { return Ok(()) };
    // The agent may have put a link in its way.
    if Root::open(home)?.directory(&copy).is_ok() {
        let kept = directory(project_state).join(sandbox);
        files::create_private(&directory(project_state))?;
        fs::rename(copy.within(home), &kept)?;
        say(&format!("not all of the agent's work may have reached you, so its copy is kept as {kept:?}"));
    }
    Ok(())
}

/// Each is most likely half of one of the agent's files. But it may be what the user saved in the moment of a swap, so it is
/// moved, and not removed.
pub fn rescue_drafts(project: &Project, drafts: &[PathBuf]) -> Result<()> {
    if drafts.is_empty() {
        return Ok(());
    }
    // With the lock, none is in use.
    let (_lock, directory) = (project.lock_checkout()?, directory(&project.state));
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
