//! The files of a checkout that no commit has, for a branch sandbox to start with. As in a session, what is hidden is
//! left out, and secrets become placeholders.

use super::{mask, share::Rules};
use crate::{
    config::Config,
    host::{git, real_path, say},
    spec::Part,
};
use anyhow::{Result, ensure};
use std::{collections::BTreeMap, path::PathBuf, process::Command};
use yolo_sync::{RelPath, Root};

#[derive(Default)]
pub struct Uncommitted {
    /// Those that are changed, new or deleted.
    pub changed: Vec<RelPath>,
    /// The dotenv and key files that git ignores.
    pub dotenv: Vec<RelPath>,
    /// They tell which of these are masked. With no files there need be none.
    pub(super) rules: Option<Rules>,
}

impl Uncommitted {
    pub fn find(config: &Config) -> Result<Self> {
        let workspace = &config.project.workspace;
        let status = ["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all"];
        let status = listing(git::without_filters(workspace).args(status).args(["-uall", "--ignored=matching"]))?;
        let status: Vec<_> = status.split(|&byte| byte == 0).filter_map(|line| line.split_at_checked(3)).collect();
        let tracked = listing(git::command(workspace).args(["ls-files", "-z"]))?;

        let mut rules = Rules::new(workspace, config, BTreeMap::new())?;
        let names = tracked.split(|&byte| byte == 0).chain(status.iter().map(|(_, name)| *name));
        let is_special =
            |path: &RelPath| rules.patterns.is_hidden(&path.within(workspace), true) || rules.may_mask(path);
        let special: Vec<_> = names.filter_map(RelPath::new).filter(is_special).collect();
        (rules.hidden, rules.linked) = rules.behind_links(&config.project, &special)?;

        let mut found = Self::default();
        for (state, name) in status {
            let path = RelPath::new(name.strip_suffix(b"/").unwrap_or(name));
            let Some(path) = path.filter(|path| !rules.is_hidden(path)) else { continue };
            let is_dotenv =
                || mask::may_apply_to(&RelPath::default().join(path.name())) || rules.linked.contains(&path);
            match (state, name.ends_with(b"/")) {
                (b"!! ", false) if is_dotenv() => found.dotenv.push(path),
                (b"!! ", _) => {}
                (_, true) => say(&format!("{path:?} is a repository of its own, so it is left out")),
                (_, false) => found.changed.push(path),
            }
        }
        Ok(Self { rules: Some(rules), ..found })
    }
}

/// A path need not be UTF-8.
fn listing(git: &mut Command) -> Result<Vec<u8>> {
    let output = git.output()?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

/// The credentials that these files of the workspace have now, for the proxy to hold. A link counts if it
/// stays in the workspace.
pub fn credentials(config: &Config, dotenv: &[PathBuf]) -> Result<Part> {
    let workspace = &config.project.workspace;
    let read = |path: &PathBuf| {
        let inside = RelPath::between(workspace, &real_path(&workspace.join(path)))?;
        mask::read(&Root::open(workspace).ok()?, &inside)
    };
    let texts: Vec<_> = dotenv.iter().filter_map(read).collect();
    Ok(Part { secrets: mask::Masker::new(&config.layers).credentials_in(&texts, config)?, ..Part::default() })
}
