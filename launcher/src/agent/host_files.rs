//! The files that the host's own agents take orders from, and the directories in which the host looks for programs. Any of them
//! may be in the workspace, whichever agent works there.

use super::settings;
use crate::{
    config::agents::Description,
    host::{Host, files},
};
use std::{
    env,
    path::{Path, PathBuf},
};
use walkdir::{DirEntry, WalkDir};

/// `directory` is where yolo was started.
pub fn all(host: &Host, directory: &Path) -> Vec<PathBuf> {
    let search_path = env::var_os("PATH").unwrap_or_default();
    let mut all =
        Vec::from_iter(env::split_paths(&search_path).map(|entry| directory.join(entry)).filter(|it| it != directory));
    all.extend(links_in(&host.claude, &settings::is_copied));
    all.push(host.claude_state.clone());
    for agent in Description::names(host).iter().filter_map(|name| Description::find(host, name).ok()) {
        let copied = Vec::from_iter(agent.copied.iter().map(|path| agent.on_host(host, path)));
        for directory in agent.directories().into_iter().map(|path| agent.on_host(host, path)) {
            all.extend(links_in(&directory, &|entry| copied.iter().any(|path| path == entry)));
            all.push(directory);
        }
    }
    all
}

/// The links among the entries of `directory`, and those below the entries that are copied.
fn links_in(directory: &Path, is_copied: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let at_and_below = |entry: PathBuf| {
        let depth = if is_copied(&entry) { usize::MAX } else { 0 };
        WalkDir::new(entry).max_depth(depth).follow_links(true).into_iter().flatten()
    };
    let all = files::children(directory).into_iter().flat_map(at_and_below);
    all.map(DirEntry::into_path).filter(|path| path.is_symlink()).collect()
}
