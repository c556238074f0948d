//! Turns an earlier release's checkpoint into the entries that a journal would have. Git's files are files like any other
//! there.

use crate::state::{
    checkpoints::{self, Cause, Checkpoint, Checkpoints, Snapshot},
    journal::{Entry, Location},
};
use anyhow::Result;
use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::ffi::OsStringExt,
    path::Path,
};
use walkdir::WalkDir;
use yolo_sync::{Node, RelPath, Root, Why};
use yolo_tools::directories;

type Tree = BTreeMap<Location, Node>;

/// With `is_session_alone`, what its session changed. Otherwise all that has changed since it was taken.
pub fn entries(
    checkpoints: &Checkpoints,
    checkpoint: &Checkpoint,
    workspace: &Path,
    is_session_alone: bool,
) -> Result<Vec<Entry>> {
    let start = checkpoints.snapshot(checkpoint.before)?;
    let before = tree(&start);
    let after = match checkpoint.after.filter(|_| is_session_alone) {
        Some(end) => tree(&checkpoints.snapshot(end)?),
        None => tree_of_now(&start, &before, workspace),
    };
    let is_unknown = |location: &Location| {
        let mut above = location.path.ancestors().map(|path| location.with(path));
        above.any(|location| {
            [before.get(&location), after.get(&location)].iter().any(|node| matches!(node, Some(Node::LeftOut(_))))
        })
    };
    let entry = |location: &Location| {
        let (old, new) = (before.get(location), after.get(location));
        let is_wanted = if matches!(checkpoint.cause, Cause::Remnant { .. }) {
            old.is_some() && new.is_none_or(|node| node.content().is_some() && node.size() == 0)
        } else if location.root.is_some() && location.root == start.history {
            // Transcripts that are new or have grown stay.
            old.is_some_and(|old| new.is_none_or(|new| new.size() <= old.size()))
        } else {
            // A later commit may need any object.
            old.is_some() || !is_object(location)
        };
        let entry = Entry::File { location: location.clone(), before: old.cloned(), after: new.cloned() };
        (is_wanted && !Node::are_alike(old, new) && !is_unknown(location)).then_some(entry)
    };
    Ok(BTreeSet::from_iter(before.keys().chain(after.keys())).into_iter().filter_map(entry).collect())
}

fn is_object(location: &Location) -> bool {
    let is_in_git = location.root.is_some() || location.path.names().any(|name| name == b".git");
    let is_store = |name: &[u8]| matches!(name, b"objects" | b"lfs");
    is_in_git
        && (location.path.names().any(is_store) || location.root.as_ref().is_some_and(|root| root.ends_with("objects")))
}

fn top_of(snapshot: &Snapshot, root: &Path) -> Location {
    Location { root: Some(root.to_owned()).filter(|root| *root != snapshot.workspace), path: RelPath::default() }
}

fn tree(snapshot: &Snapshot) -> Tree {
    let pair = |(path, entry): &(std::ffi::OsString, checkpoints::Entry)| {
        let location = snapshot
            .roots
            .iter()
            .find_map(|root| Some(top_of(snapshot, root).with(RelPath::between(root, path.as_ref())?)))?;
        let node = match entry {
            checkpoints::Entry::Directory { mode } => Node::Directory { mode: (mode & 0o777 | 0o700) as u16 },
            checkpoints::Entry::File { mode, size, content: Some(content), .. } => {
                Node::File { mode: (mode & 0o777) as u16, size: *size, modified: 0, content: *content }
            }
            checkpoints::Entry::Link { target } => Node::Link { target: target.clone().into_vec().into() },
            _ => Node::LeftOut(Why::Unreadable),
        };
        (!location.path.is_top()).then_some((location, node))
    };
    snapshot.entries.iter().filter_map(pair).collect()
}

fn tree_of_now(snapshot: &Snapshot, before: &Tree, workspace: &Path) -> Tree {
    let mut tree = Tree::new();
    for top in snapshot.roots.iter().map(|root| top_of(snapshot, root)) {
        let Ok(root) = Root::open(top.root(workspace)) else { continue };
        let mut all = WalkDir::new(&root.path).min_depth(1).into_iter();
        while let Some(entry) = all.next() {
            let Some((entry, path)) =
                entry.ok().and_then(|it| RelPath::between(&root.path, it.path()).map(|path| (it, path)))
            else {
                continue;
            };
            let is_left_out = match before.get(&top.with(path.clone())) {
                Some(node) => matches!(node, Node::LeftOut(_)),
                None => entry.file_type().is_dir() && directories::by_name(path.as_bytes(), |_| true).is_some(),
            };
            let node = if is_left_out { None } else { root.node(&path).ok().flatten() };
            if node.is_none() && entry.file_type().is_dir() {
                all.skip_current_dir();
            }
            tree.insert(top.with(path), node.unwrap_or(Node::LeftOut(Why::Unreadable)));
        }
    }
    tree
}
