//! What may be someone's only version after a crash: yolo's temp files in the checkout, and a copy that is about to be removed.

use super::places;
use crate::{
    host::{files, say},
    state::Project,
};
use anyhow::Result;
use std::{
    fs,
    path::{Path, PathBuf},
};

/// What is known of a copy's work. A word in a file beside the share's record says so. With no such file, nothing is known.
#[derive(Clone, Copy, PartialEq)]
pub enum Work {
    /// An agent is at work there, or its session was cut short.
    MayNotHaveCrossed,
    /// All has crossed, but for directories that the user's own patterns make private.
    Private,
    Crossed,
}

const WORDS: [(Work, &str); 3] =
    [(Work::MayNotHaveCrossed, "open"), (Work::Private, "private"), (Work::Crossed, "crossed")];

impl Work {
    pub fn of(home: &Path, key: &str) -> Option<Self> {
        let word = fs::read_to_string(places::record(home, key).with_extension("work")).ok()?;
        // A power cut may have left it empty.
        Some(WORDS.iter().find(|(_, own)| *own == word).map_or(Self::MayNotHaveCrossed, |(work, _)| *work))
    }

    pub fn note(self, record: &Path) -> Result<()> {
        let word = WORDS.iter().find(|(work, _)| *work == self).map_or("", |(_, word)| word);
        // A file that is cut to nothing and written again is sent to the disk at once, which takes time.
        let _ = fs::remove_file(record.with_extension("work"));
        Ok(fs::write(record.with_extension("work"), word)?)
    }
}

pub fn directory(project_state: &Path) -> PathBuf {
    project_state.join("held/leftovers")
}

/// Moves the copies out of a `home` that is about to be removed, if they may have work. No sandbox may be running on it.
pub fn rescue_copies(home: &Path, project_state: &Path, name: &str) -> Result<()> {
    for (key, source) in
        places::copies(home).into_iter().filter(|(key, _)| Work::of(home, key) == Some(Work::MayNotHaveCrossed))
    {
        if places::is_real_directory(home, &source) && !files::children(&home.join(&source)).is_empty() {
            let kept = directory(project_state).join(name).join(key);
            files::create_private(&kept.with_file_name(""))?;
            fs::rename(home.join(source), &kept)?;
            say(&format!("not all of the agent's work may have reached you, so its copy is kept as {kept:?}"));
        }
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
        } else if !is_file {
            // One that is not empty stays, and is left out.
            let _ = fs::remove_dir(draft);
        }
    }
    Ok(())
}
