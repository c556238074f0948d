//! A branch sandbox's tools. Its clone can be read only while it runs, so it boots with those that were last seen there.

use super::{clone, find::Branch};
use crate::{
    state::{branches::BranchDirectory, store, tools::Declared},
    tools,
};
use anyhow::Result;

pub fn last_seen(directory: &BranchDirectory) -> Declared {
    // If the file is damaged, it is written again after the boot.
    store::load(&directory.tools_file()).ok().flatten().unwrap_or_default()
}

/// Reads the running sandbox's clone. Tells whether it needs other tools than it has.
pub fn have_changed(branch: &Branch) -> Result<bool> {
    // The user must be able to get into a sandbox whose clone is broken.
    let Ok(now) = clone::declarations(branch).map(|files| tools::from_files(&files)) else { return Ok(false) };
    let before = last_seen(&branch.directory);
    if now != before {
        store::save(&branch.directory.tools_file(), &now)?;
    }
    let needs = |declared: Declared| declared.tools.into_iter().map(|tool| (tool.request, tool.directory));
    Ok(!needs(now).eq(needs(before)))
}
