//! Which journals are kept. It goes by their number and age alone, so nothing that an agent writes can push one out.

use crate::{
    host::files,
    state::{
        Project,
        checkpoints::{Cause, Checkpoints},
        journal::{Entry, Journal},
    },
};
use anyhow::Result;
use jiff::Timestamp;
use std::path::{Path, PathBuf};
use yolo_sync::Node;

const MOST_JOURNALS: usize = 20;
const GRACE_SECONDS: i64 = 7 * 24 * 3600;

#[derive(Clone, Copy, PartialEq)]
pub enum Keep {
    /// The last 20, and all of the last 7 days.
    Recent,
    /// The last session's, and those of the last 7 days that have a deleted file.
    Least,
    /// For a project that is gone, and may only have moved: those of the last 7 days that have replaced a file.
    Replacements,
}

/// The directories that `keep` would drop.
pub fn droppable(project_state: &Path, keep: Keep) -> Vec<PathBuf> {
    let (mut all, since) = (Vec::from_iter(Journal::all(project_state)), Timestamp::now().as_second() - GRACE_SECONDS);
    let last_session = all.iter().rposition(|journal| journal.record.sandbox.is_some());
    let older = match keep {
        Keep::Recent => all.len().checked_sub(MOST_JOURNALS).min(last_session),
        Keep::Least => last_session,
        Keep::Replacements => Some(all.len()),
    };
    let Some(older) = older else { return Vec::new() };
    all.truncate(older);
    let is_deletion = |entry: &Entry| matches!(entry, Entry::File { before: Some(Node::File { .. }), after, .. } if after.as_ref().is_none_or(|it| it.size() == 0));
    all.retain(|journal| {
        let is_needed = || {
            keep == Keep::Recent
                || (keep == Keep::Replacements && !files::children(&journal.kept.directory).is_empty())
                || journal.record.ended.is_none()
                || journal.entries().map_or(true, |all| all.iter().any(is_deletion))
        };
        journal.record.ended.map_or(journal.record.time, |time| time / 1000) < since || !is_needed()
    });

    // An earlier release's checkpoints share their contents, so they go together.
    let checkpoints = Checkpoints::of(project_state);
    let is_old = |id| {
        checkpoints.get(id).is_ok_and(|it| {
            it.is_none_or(|it| {
                it.time < since && !matches!(it.cause, Cause::Remnant { until } if until > since + GRACE_SECONDS)
            })
        })
    };
    let are_old = checkpoints.directory.exists() && checkpoints.ids().into_iter().all(is_old);
    all.into_iter().map(|journal| journal.directory).chain(are_old.then_some(checkpoints.directory)).collect()
}

pub fn drop_old(project: &Project, keep: Keep) -> Result<()> {
    Ok(droppable(&project.state, keep).iter().try_for_each(|directory| files::remove_tree(directory))?)
}
