//! Picks out of a snapshot the files that make the host's programs run something.

use super::{
    scope::{Found, Role, Scope},
    table::{self, folded},
};
use crate::workspace::tree::{Entry, Snapshot, name_of};
use rayon::prelude::*;
use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

/// The names by which git knows its directories, and those of the files there that it takes orders from.
const GIT_NAMES: [&str; 16] = [
    ".git",
    "head",
    "objects",
    "refs",
    "commondir",
    "config",
    "config.worktree",
    "hooks",
    "remotes",
    "branches",
    "rebase-merge",
    "rebase-apply",
    "sequencer",
    "modules",
    "lfs",
    "rr-cache",
];

/// Whether a file or directory that appears under this name may be guarded, or lead to what is.
pub fn may_matter(path: &Path) -> bool {
    let name = folded(path.file_name().unwrap_or_default());
    GIT_NAMES.contains(&name.as_str()) || table::mentions(&name)
}

pub fn guarded_files(scope: &Scope, snapshot: &Snapshot) -> Vec<Found> {
    let mut found = BTreeMap::<&Path, Found>::new();
    let mut add = |path, role, site: Option<&Path>, is_named| {
        let new = Found { path: Path::to_owned(path), role, site: site.map(Path::to_owned), is_named };
        // Of two reasons, the more urgent counts, and the outer site.
        let old = found.entry(path).or_insert_with(|| new.clone());
        (old.role, old.is_named) = (old.role.min(role), old.is_named && is_named);
        old.site = old.site.take().min(new.site);
    };
    let mut of_git = Vec::new();
    // Few entries matter, so all cores pick those out first.
    let matters = |(path, entry): &(&Path, &Entry)| {
        let name = folded(name_of(path));
        matches!(entry, Entry::Link { .. }) || GIT_NAMES.contains(&name.as_str()) || table::starts_with(&name)
    };
    for (path, entry) in Vec::from_iter(snapshot.iter()).into_par_iter().filter(matters).collect::<Vec<_>>() {
        let (name, directory) = (folded(name_of(path)), || path.parent().unwrap_or(path));
        if matches!(entry, Entry::Link { .. }) && snapshot.is_history(path) {
            add(path, Role::Link, None, false);
        } else if GIT_NAMES.contains(&name.as_str()) {
            of_git.push((directory(), name, path));
        } else if table::starts_with(&name) && is_project(directory()) && !snapshot.is_history(path) {
            let directory = directory();
            for (path, entry) in files_in(snapshot, path) {
                let names: Vec<_> = path.iter().skip(directory.iter().count()).map(folded).collect();
                if let Some(role) = table::row_for(&names, matches!(entry, Entry::Link { .. })).and_then(|row| row.role)
                {
                    add(path, role, Some(directory), false);
                }
            }
        }
    }

    let names: HashSet<_> = of_git.iter().map(|(directory, name, _)| (*directory, name.as_str())).collect();
    for (directory, name, path) in of_git.iter().filter(|(.., path)| !snapshot.is_history(path)) {
        let has = |name: &str| names.contains(&(*directory, name));
        // Git knows its directories by what is in them, whatever they are called.
        let is_git = (has("objects") && has("refs"))
            || (has("head") && has("commondir"))
            || folded(directory.file_name().unwrap_or_default()) == ".git";
        let is_listed = |file: &Path, list: &[&str]| {
            file == *path || list.contains(&folded(file.file_name().unwrap_or_default()).as_str())
        };
        let role_of = |file: &Path| match name.as_str() {
            "commondir" => Some(Role::Pointer),
            "config" | "config.worktree" => Some(Role::GitConfig),
            "hooks" => file.extension().is_none_or(|ending| ending != "sample").then_some(Role::Now),
            // The oldest ways to define a remote.
            "remotes" | "branches" => has("head").then_some(Role::Now),
            _ => is_listed(file, &["git-rebase-todo", "strategy", "apply-opt", "opts"]).then_some(Role::Later),
        };
        if name == ".git" {
            if snapshot.get(path).is_some_and(|entry| !entry.may_have_children()) {
                add(path, Role::Pointer, None, false);
            }
            for (file, _) in scope.hooks.iter().flat_map(|hooks| files_for(snapshot, &directory.join(hooks), true)) {
                add(file, Role::Now, None, false);
            }
        } else if is_git && ["objects", "refs", "lfs", "rr-cache"].contains(&name.as_str()) {
            // These lead git to other directories, which a new project's first session would get.
            for (file, entry) in snapshot.within(path) {
                if matches!(entry, Entry::Link { .. }) {
                    add(file, Role::Link, None, false);
                } else if name == "objects"
                    && file.file_name().is_some_and(|own| own.eq_ignore_ascii_case("alternates"))
                {
                    add(file, Role::Later, None, false);
                }
            }
        } else if is_git && !["head", "modules"].contains(&name.as_str()) {
            for (file, role) in files_in(snapshot, path).filter_map(|(file, _)| Some((file, role_of(file)?))) {
                add(file, role, None, false);
            }
        }
    }
    for (tree, role) in &scope.named {
        for (file, _) in files_for(snapshot, tree, *role != Role::Link) {
            add(file, *role, None, true);
        }
    }
    found.into_values().collect()
}

/// No one opens a package as a project, and many ship their authors' settings.
fn is_project(directory: &Path) -> bool {
    !directory.iter().any(|part| part == "node_modules" || part == "site-packages")
}

/// `tree`, or all that is below it, but for directories and for the insides of a repository there.
fn files_in<'a>(snapshot: &'a Snapshot, tree: &Path) -> impl Iterator<Item = (&'a Path, &'a Entry)> + use<'a> {
    let depth = tree.iter().count();
    let is_in_git =
        move |path: &Path| path.parent().is_some_and(|above| above.iter().skip(depth).any(|part| part == ".git"));
    snapshot.within(tree).filter(move |(path, entry)| !entry.may_have_children() && !is_in_git(path))
}

/// A directory on the way to `tree` that has become a link is guarded in its place.
fn files_for<'a>(snapshot: &'a Snapshot, tree: &Path, with_content: bool) -> Vec<(&'a Path, &'a Entry)> {
    let link = tree.ancestors().find(|path| matches!(snapshot.get(path), Some(Entry::Link { .. })));
    link.or(with_content.then_some(tree)).into_iter().flat_map(|tree| files_in(snapshot, tree)).collect()
}

/// The directories that lead to what is guarded, which are worth a close watch.
pub fn sites(scope: &Scope, found: &[Found]) -> HashSet<PathBuf> {
    let named = scope.named.iter().map(|(path, _)| path.clone());
    let covered = scope.covers.iter().filter(|cover| !cover.treatment.is_whole()).map(|cover| cover.path.clone());
    let hooks = scope.hooks.iter().map(|hooks| scope.workspace.join(hooks));
    let files = found.iter().filter(|file| file.role != Role::Link).map(|file| file.path.with_file_name(""));
    let mut sites = HashSet::new();
    for path in named.chain(covered).chain(hooks).chain(files).chain(scope.roots.clone()) {
        sites.extend(
            path.ancestors()
                .filter(|above| scope.root_of(above).is_some())
                .map(|above| above.components().collect::<PathBuf>()),
        );
    }
    sites.retain(|site| scope.history.as_ref().is_none_or(|history| !site.starts_with(history)));
    sites
}
