//! What is guarded because something of the user's points to it: their settings, git's hooks and includes, and a guarded
//! link.

use crate::{
    host::{files, git, program, real_path, without_dots},
    workspace::{share::Share, table},
};
use rayon::prelude::*;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::SystemTime,
};
use yolo_sync::{Node, RelPath};

const SETTINGS: &str = "Your machine takes settings or programs from here.";
pub(super) const HOOKS: &str = "Git runs the hooks here.";
const INCLUDED: &str = "Your git configuration includes this file.";

#[derive(Default)]
pub struct Named {
    configuration: Vec<PathBuf>,
    /// What each checkout's git has said, and when its settings and hooks had last changed by then.
    of_git: BTreeMap<RelPath, ([Option<SystemTime>; 3], Pointed)>,
    /// By their folded paths. All that is below one is guarded too.
    paths: BTreeMap<RelPath, &'static str>,
    /// Each relative `core.hooksPath`, folded. It counts in every checkout, also in one that the agent makes.
    pub(super) hooks: BTreeSet<RelPath>,
}

#[derive(Default)]
struct Pointed {
    paths: Vec<(PathBuf, &'static str)>,
    hooks: Vec<RelPath>,
}

impl Named {
    pub fn new(configuration: Vec<PathBuf>) -> Self {
        Self { configuration, ..Self::default() }
    }

    /// Returns whether git's settings have changed.
    pub fn update(&mut self, share: &Share, may_have_new_links: bool) -> bool {
        let top = &share.side.root.path;
        // Where there is no repository yet, the user's own settings count for the one that the agent may make.
        let checkouts: BTreeSet<_> =
            share.side.known.repositories.checkouts().cloned().chain([RelPath::default()]).collect();
        let ask_again = |checkout: &RelPath| {
            let git = share.repository(checkout).ok();
            let places = git
                .iter()
                .flat_map(|git| [git.common.join("config"), git.own.join("config.worktree"), git.common.join("hooks")]);
            let mut times = places.map(|place| fs::metadata(place).and_then(|found| found.modified()).ok());
            let times = [(); 3].map(|()| times.next().flatten());
            let is_known = self.of_git.get(checkout).is_some_and(|(then, _)| *then == times);
            (!is_known).then(|| {
                (checkout.clone(), (times, pointed_at_by_git(&checkout.within(top), git.map(|git| git.common))))
            })
        };
        let changed: Vec<_> = checkouts.par_iter().filter_map(ask_again).collect();
        let has_changed = !changed.is_empty();
        self.of_git.extend(changed);
        if has_changed || may_have_new_links {
            self.gather(share, &checkouts);
        }
        has_changed
    }

    fn gather(&mut self, share: &Share, checkouts: &BTreeSet<RelPath>) {
        let top = &share.side.root.path;
        self.hooks = self.of_git.values().flat_map(|(_, pointed)| &pointed.hooks).map(RelPath::folded).collect();
        let mut pointed: Vec<_> = self.configuration.iter().map(|path| (path.clone(), SETTINGS)).collect();
        for (_, Pointed { paths, hooks }) in self.of_git.values() {
            pointed.extend(paths.iter().cloned());
            pointed.extend(
                checkouts
                    .iter()
                    .flat_map(|checkout| hooks.iter().map(|hooks| (checkout.join(hooks).within(top), HOOKS))),
            );
        }
        let as_link = |(directory, name, node): (&RelPath, &[u8], &Node)| match node {
            Node::Link { target } => {
                Some((directory.join(name), directory.within(top).join(std::ffi::OsStr::from_bytes(target))))
            }
            _ => None,
        };
        let mut links: Vec<_> = share.side.known.index.iter().filter_map(as_link).collect();
        self.paths.clear();
        loop {
            for (path, reason) in pointed.drain(..) {
                // As it is written, and where that leads.
                let inside =
                    [without_dots(&path), real_path(&path)].into_iter().filter_map(|path| RelPath::between(top, &path));
                self.paths.extend(inside.filter(|path| !path.is_top()).map(|path| (path.folded(), reason)));
            }
            links.retain(|(link, target)| {
                let reason = self.reason_for(&link.folded(), true);
                pointed.extend(reason.map(|reason| (target.clone(), reason)));
                reason.is_none()
            });
            if pointed.is_empty() {
                return;
            }
        }
    }

    /// Why the file at this folded path is guarded, if it is. A link counts as all that could be below it.
    pub(super) fn reason_for(&self, path: &RelPath, is_link: bool) -> Option<&'static str> {
        let named = || path.ancestors().find_map(|above| self.paths.get(&above));
        let below = || path.below(&self.paths).map(|(_, reason)| reason).find(|_| is_link);
        table::reason_for(path, is_link).or_else(|| Some(*named().or_else(below)?))
    }
}

fn pointed_at_by_git(work_tree: &Path, common: Option<PathBuf>) -> Pointed {
    let mut query = git::command(work_tree);
    query.args([
        "config",
        "-z",
        "--show-origin",
        "--type=path",
        "--get-regexp",
        r"^(include(if\..*)?\.path|core\.hookspath)$",
    ]);
    let (listing, mut pointed) = (program::ask(&mut query).unwrap_or_default(), Pointed::default());
    let mut directories = Vec::from_iter(common.map(|common| common.join("hooks")));
    for [origin, pair] in listing.split('\0').collect::<Vec<_>>().as_chunks().0 {
        let (key, value) = pair.split_once('\n').unwrap_or_default();
        if key != "core.hookspath" {
            pointed.paths.push((work_tree.join(origin.trim_start_matches("file:")).with_file_name(value), INCLUDED));
            continue;
        }
        // Husky's hooks run the scripts of the same names one level up.
        let hooks = Path::new(value.strip_suffix("/_").unwrap_or(value));
        let relative =
            RelPath::between(work_tree, &without_dots(&work_tree.join(hooks))).filter(|_| hooks.is_relative());
        match relative {
            // With the top itself as their directory, only the hooks' own names are theirs.
            Some(top) if top.is_top() => pointed.hooks.extend(git::HOOKS.split_whitespace().filter_map(RelPath::new)),
            Some(relative) => pointed.hooks.push(relative),
            None => directories.push(work_tree.join(hooks)),
        }
    }
    for directory in directories {
        let links = files::children(&directory).into_iter().filter_map(|hook| hook.read_link().ok());
        pointed.paths.extend(links.map(|target| (directory.join(target), HOOKS)).chain([(directory.clone(), HOOKS)]));
    }
    pointed
}
