//! `yolo clean`.

use crate::{
    branch::Branch,
    host::{Host, files, say},
    session::janitor,
    state::{Project, homes::Home, runs::RunDirectory, tools::ToolStore},
    workspace::past::retention::{self, Keep},
};
use anyhow::{Context, Result};
use indicatif::HumanBytes;
use std::path::Path;

pub fn run(host: &Host, all_projects: bool, dry_run: bool) -> Result<u8> {
    if !dry_run {
        janitor::recover(host);
    }
    let states =
        if all_projects { files::children(&host.state.join("projects")) } else { vec![Project::here(host)?.state] };
    let verb = if dry_run { "would remove" } else { "removing" };
    let (mut removed, mut in_use) = (0, 0);
    for state in &states {
        for directory in Home::all_of(state) {
            let Some(home) = Home::take_if_free(host, directory)? else {
                in_use += 1;
                continue;
            };
            let size = HumanBytes(files::size_of_tree(&home.directory));
            say(&format!("{verb} {:?}, with its caches and its copy of the project: {size}", home.directory));
            if !dry_run {
                files::remove_tree(&home.directory).with_context(|| format!("can't remove {:?}", home.directory))?;
                removed += 1;
            }
        }
        drop_journals(state, verb, dry_run)?;
    }
    say(&format!("homes removed, with their caches: {removed}; in use and kept: {in_use}"));
    if all_projects {
        remove_tools(host, verb, dry_run)?;
    }
    Ok(0)
}

fn remove_tools(host: &Host, verb: &str, dry_run: bool) -> Result<()> {
    let store = ToolStore::of(host);
    if !store.path.exists() {
        return Ok(());
    }
    let _lock = store.lock()?;
    let has_session = RunDirectory::all(host).iter().any(|(run, _)| run.has_launcher());
    if has_session
        || Branch::all(host).iter().any(|branch| !branch.is_remote() && branch.sandbox.is_running().unwrap_or(true))
    {
        say("the downloaded tools are kept, since a sandbox is running");
        return Ok(());
    }
    say(&format!("{verb} the downloaded tools in {:?}", store.path));
    if dry_run { Ok(()) } else { Ok(files::remove_tree(&store.path)?) }
}

fn drop_journals(state: &Path, verb: &str, dry_run: bool) -> Result<()> {
    let old = retention::droppable(state, Keep::Least);
    if !old.is_empty() {
        let names = old.iter().map(|directory| directory.file_name().unwrap_or_default().to_string_lossy());
        say(&format!(
            "{verb} what `yolo undo` has under {} in {state:?}. The last session's stays, and so do files that were deleted in the \
             last 7 days",
            Vec::from_iter(names).join(", ")
        ));
    }
    Ok(old.iter().filter(|_| !dry_run).try_for_each(|directory| files::remove_tree(directory))?)
}
