//! A branch sandbox's tools. Its clone can be read only while it runs, so it boots with those that were last seen there.

use super::{clone, find::Branch};
use crate::{
    host::program,
    spec::Input,
    state::{branches::BranchDirectory, store, tools::Declared},
    tools,
};
use anyhow::Result;
use std::path::{Path, PathBuf};

pub fn last_seen(directory: &BranchDirectory) -> Declared {
    // If the file is damaged, it is written again after the boot.
    store::load(&directory.tools_file()).ok().flatten().unwrap_or_default()
}

/// Reads the running sandbox's clone. Tells whether it needs other tools than it has. `files` is the list of the
/// clone's files, if that is at hand.
pub fn have_changed(branch: &Branch, files: Option<String>) -> Result<bool> {
    // The user must be able to get into a sandbox whose clone is broken.
    let Ok(now) = in_clone(branch, files) else { return Ok(false) };
    let before = last_seen(&branch.directory);
    if now != before {
        store::save(&branch.directory.tools_file(), &now)?;
    }
    let needs = |declared: Declared| declared.tools.into_iter().map(|tool| (tool.request, tool.directory));
    Ok(!needs(now).eq(needs(before)))
}

fn in_clone(branch: &Branch, files: Option<String>) -> Result<Declared> {
    // The list is empty too if git could not make it.
    let files = files.filter(|files| !files.is_empty());
    let listing = files.map_or_else(|| program::ask(&mut clone::script(branch, Input::Closed, &["files"])), Ok)?;
    let paths = tools::worth_reading(listing.split('\0').map(Path::new));
    if paths.is_empty() {
        return Ok(Declared::default());
    }
    let wanted: String =
        paths.iter().map(|path| format!("{}\0{}\0", yolo_tools::bytes_needed(path), path.display())).collect();
    let texts = program::ask_with(&mut clone::script(branch, Input::Stream, &["read"]), wanted.as_bytes())?;
    Ok(tools::from_files(&paths.into_iter().map(PathBuf::from).zip(texts.split('\0').map(Vec::from)).collect()))
}
