//! The host's files of which the copy has a text with placeholders.

use super::rules::Rules;
use crate::{
    host::{git, program},
    state::objects::Hash,
    workspace::mask,
};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};
use yolo_sync::{Node, RelPath, Root, Why, copy_checked};

#[derive(Default, Serialize, Deserialize)]
pub struct Masks {
    /// Each file as the copy is to have it, with that text.
    shown: BTreeMap<RelPath, (Node, Vec<u8>)>,
    /// The contents that have come from this copy. A key that the agent has made is no secret from it.
    agents_own: BTreeSet<Hash>,
}

impl Masks {
    pub fn node(&self, path: &RelPath) -> Option<&Node> {
        self.shown.get(path).map(|(node, _)| node)
    }

    pub fn text(&self, path: &RelPath) -> Option<&[u8]> {
        self.shown.get(path).map(|(_, text)| &text[..])
    }

    pub fn paths(&self) -> impl Iterator<Item = &RelPath> {
        self.shown.keys()
    }

    /// Those that could not be read when they were last tried.
    pub(super) fn unread(&self) -> impl Iterator<Item = &RelPath> {
        self.shown.iter().filter(|(_, (node, _))| node.content().is_none()).map(|(path, _)| path)
    }

    pub fn note_agents_own(&mut self, content: Hash) {
        self.agents_own.insert(content);
    }

    /// Decides anew on the host's file at `path`, which is `node`.
    pub(super) fn update(&mut self, path: &RelPath, node: Option<&Node>, root: &Root, rules: &Rules) {
        self.shown.remove(path);
        let is_candidate = |node: &&Node| {
            node.size() <= mask::MAX_BYTES && node.content().is_some_and(|it| !self.agents_own.contains(&it))
        };
        let Some(node) = node.filter(is_candidate).filter(|_| rules.may_mask(path)) else { return };
        let mut text = Vec::new();
        if root.file(path).and_then(|file| copy_checked(file, node, 0, &mut text)).is_err() {
            self.shown.insert(path.clone(), (Node::LeftOut(Why::Unreadable), Vec::new()));
        } else if let Some(masked) =
            rules.patterns.masker.mask(&text).filter(|_| !is_in_git(&path.within(&root.path), &text))
        {
            self.shown.insert(path.clone(), (node.clone().with_content(&masked), masked));
        }
    }
}

/// Whether the agent can get this very text from git anyway. It does not count that a file is tracked or not ignored.
fn is_in_git(path: &Path, text: &[u8]) -> bool {
    let name = format!(":./{}", path.file_name().unwrap_or_default().display());
    let blob = program::ask(git::command(&path.with_file_name("")).args(["cat-file", "blob", &name]));
    blob.is_ok_and(|blob| blob.lines().eq(String::from_utf8_lossy(text).lines()))
}
