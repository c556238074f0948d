//! `yolo diff`.

use super::paths::Selection;
use crate::{
    branch::{self, Branch},
    host::{Host, page, say},
    state::Project,
    workspace::{
        describe,
        past::{Past, diff},
    },
};
use anyhow::{Context, Result};
use std::path::{Path, PathBuf};

pub fn run(host: &Host, branch: Option<&str>, only_counts: bool, paths: &[PathBuf]) -> Result<u8> {
    let text = match branch {
        Some(name) => of_branch(host, name, only_counts, paths)?,
        None => of_session(host, &Project::open(host)?, None, only_counts, paths)?,
    };
    show(&text).map(|()| 0)
}

pub(super) fn show(text: &str) -> Result<()> {
    if text.is_empty() {
        say("nothing has changed");
    }
    page(text, describe::colour)
}

/// The changes of the session whose sandbox has this name, or else of the last one.
pub(super) fn of_session(
    host: &Host,
    project: &Project,
    sandbox: Option<&str>,
    only_counts: bool,
    paths: &[PathBuf],
) -> Result<String> {
    let past = sandbox.map_or_else(|| Past::of_last_session(host, project), |name| Past::of_sandbox(project, name))?;
    let selection = Selection::new(project, paths, &past)?;
    Ok(diff::text(&past, project, &|location| selection.has(location), only_counts))
}

/// The sandbox's own git makes it, so the host's never opens the agent's repository.
pub(super) fn of_branch(host: &Host, name: &str, only_counts: bool, paths: &[PathBuf]) -> Result<String> {
    branch::recover(host);
    let branch = Branch::find(host, name).map_err(|error| match Path::new(name).exists() {
        true => error.context(format!("for a path, write: yolo diff -- {name}")),
        false => error,
    })?;
    branch::ensure_running(host, &branch)?;
    let paths =
        paths.iter().map(|path| Ok(path.to_str().with_context(|| format!("{path:?} is not UTF-8"))?.to_owned()));
    Ok(branch::diff(&branch, only_counts, paths.collect::<Result<_>>()?)?.replace('\t', "    "))
}
