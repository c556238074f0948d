//! What is known of one share.

use super::{masks::Masks, rules::Rules};
use crate::{
    state::{Project, journal::Location, objects::Hash},
    workspace::table,
};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::SystemTime,
};
use yolo_sync::{
    Exceptions, Node, RelPath, Side, Why,
    git::{Facts, Key, Kind, Repository},
    plan::{Differences, Versions},
    write::Change,
};

pub struct Share {
    pub project: Project,
    /// Its top.
    pub location: Location,
    /// Whether it is Claude Code's history, whose growth is no change of the project's.
    pub is_history: bool,
    pub side: Side,
    pub rules: Rules,
    pub masks: Masks,
    pub differences: Differences,
    /// By the paths of their checkouts.
    pub pairs: BTreeMap<RelPath, Pair>,
    /// What the copy is to leave out and to look into, and whether it knows.
    pub exceptions: Exceptions,
    pub has_sent_exceptions: bool,
    /// What the host's private directories were like when the copy's were filled from them.
    pub filled: BTreeMap<RelPath, Hash>,
    /// Where the host keeps all of this between sessions.
    pub record: PathBuf,
    /// When that was written, if it was under the same policy.
    pub last_saved: Option<SystemTime>,
    /// The copy's record has the same number if it has what this knows of the copy.
    pub generation: Option<u64>,
    pub is_unsaved: bool,
    /// Whether the copy was lost since this was last cleared.
    pub was_lost: bool,
    /// A repository that the copy can't read, and why.
    pub trouble_in_copy: Option<(RelPath, String)>,
    /// It grows with each change on the host that may change a verdict.
    pub epoch: u64,
    /// The versions of guarded files that the host has had during this session.
    pub had: Vec<(RelPath, Node)>,
    /// The agent's versions that have been offered. If the host gets one, it is no change of the user's.
    pub offered: BTreeSet<Hash>,
}

/// A repository and its copy.
#[derive(Default, Serialize, Deserialize)]
pub struct Pair {
    pub differences: BTreeMap<Key, Versions<BString>>,
    /// Whether the agent has made it, and the user has not used it.
    pub is_agents: bool,
}

impl Share {
    /// The host's node, as the copy is to have it.
    pub fn shown(&self, path: &RelPath) -> Option<&Node> {
        self.masks.node(path).or(self.side.known.index.get(path))
    }

    pub fn in_copy(&self, path: &RelPath) -> Option<&Node> {
        self.differences.get(path).map_or_else(|| self.shown(path), |versions| versions.copy.as_ref())
    }

    pub fn has_directory_in_copy(&self, path: &RelPath) -> bool {
        path.is_top() || self.in_copy(path).is_some_and(Node::is_directory)
    }

    pub fn host_facts(&self, checkout: &RelPath) -> Option<&Facts> {
        self.side.known.repositories.facts(checkout)
    }

    pub fn host_fact(&self, checkout: &RelPath, key: &Key) -> Option<&BString> {
        self.host_facts(checkout)?.get(key)
    }

    /// There are none where all three are the same.
    pub fn differing_fact(&self, checkout: &RelPath, key: &Key) -> Option<&Versions<BString>> {
        self.pairs.get(checkout)?.differences.get(key)
    }

    /// Where `path` is on the host.
    pub fn absolute(&self, path: &RelPath) -> PathBuf {
        path.within(&self.side.root.path)
    }

    pub fn repository(&self, checkout: &RelPath) -> anyhow::Result<Repository> {
        Repository::open(&self.absolute(checkout))
    }

    /// The checkout whose facts have this one's refs.
    pub fn main_checkout(&self, checkout: &RelPath) -> RelPath {
        match self.host_fact(checkout, &Key::Repository).and_then(|kind| Kind::parse(kind)) {
            Some(Kind::WorktreeOf(main)) => main,
            _ => checkout.clone(),
        }
    }

    /// The innermost of the host's checkouts that has `path`, and the path there.
    pub fn checkout_of(&self, path: &RelPath) -> Option<(RelPath, RelPath)> {
        let checkouts =
            self.side.known.repositories.checkouts().filter(|checkout| path.starts_with(checkout) && path != *checkout);
        checkouts.last().and_then(|checkout| Some((checkout.clone(), path.strip_prefix(checkout)?)))
    }

    /// What either side leaves out, and why.
    pub fn left_out(&self) -> impl Iterator<Item = (&RelPath, Option<Why>, Option<Why>)> {
        let why = |node: &Option<Node>| if let Some(Node::LeftOut(why)) = node { Some(*why) } else { None };
        let all = self.differences.iter().map(move |(path, versions)| (path, why(&versions.host), why(&versions.copy)));
        all.filter(|(_, on_host, in_copy)| on_host.is_some() || in_copy.is_some())
    }

    pub fn left_out_on_host(&self, why: Why) -> impl Iterator<Item = &RelPath> {
        self.left_out().filter(move |(_, on_host, _)| *on_host == Some(why)).map(|(path, ..)| path)
    }

    /// The host's files that the agent must not get.
    pub fn secret_paths(&self) -> impl Iterator<Item = &RelPath> {
        self.masks.paths().chain(self.left_out_on_host(Why::Hidden))
    }

    /// Its entry, which is made if the three trees have been the same there.
    pub(super) fn versions(&mut self, path: &RelPath) -> &mut Versions<Node> {
        let shown = (!self.differences.contains_key(path)).then(|| self.shown(path).cloned()).flatten();
        self.is_unsaved = true;
        self.differences.entry(path.clone()).or_insert_with(|| Versions::all(shown))
    }

    pub fn fact_versions(&mut self, checkout: &RelPath, key: &Key) -> &mut Versions<BString> {
        let on_host = self.host_fact(checkout, key).cloned();
        self.is_unsaved = true;
        self.pairs
            .entry(checkout.clone())
            .or_default()
            .differences
            .entry(key.clone())
            .or_insert_with(|| Versions::all(on_host))
    }

    /// Both sides now have the same at `path`.
    pub fn agree(&mut self, path: &RelPath) {
        self.is_unsaved = true;
        self.differences.remove(path);
    }

    /// The copy now has what the host shows it at `path`.
    pub fn note_sent(&mut self, path: &RelPath) {
        // A directory that the copy could remove was empty, and it will not report what had left it just before.
        if !self.shown(path).is_some_and(Node::is_directory) {
            for inner in Vec::from_iter(path.below(&self.differences).map(|(inner, _)| inner.clone())) {
                self.versions(&inner).copy = None;
            }
        }
        match self.differences.get_mut(path).filter(|versions| versions.host.as_ref() != versions.shown()) {
            Some(hidden) => (hidden.copy, hidden.agreed, self.is_unsaved) = (None, None, true),
            None => self.agree(path),
        }
    }

    pub fn note_landed(&mut self, Change { path, before, after, .. }: Change) {
        self.agree(&path);
        if let Some(content) = after.as_ref().and_then(Node::content).filter(|_| self.rules.may_mask(&path)) {
            self.masks.note_agents_own(content);
        }
        self.note_change(path, before, after.as_ref());
    }

    /// Notes a change on the host if it may change a verdict.
    pub(super) fn note_change(&mut self, path: RelPath, old: Option<Node>, new: Option<&Node>) {
        let is_plain = |node: &Node| node.content().is_some() || node.is_directory();
        let is_guarded = table::reason_for(&path.folded(), false).is_some();
        if is_guarded || path.name() == b".gitignore" || !old.iter().chain(new).all(is_plain) {
            self.epoch += 1;
            self.had.extend(
                old.filter(|old| is_guarded && self.had.len() < 10_000 && !old.is_directory()).map(|old| (path, old)),
            );
        }
    }

    /// The copy's version at `path` no longer counts as a change, so the host's will replace it.
    pub fn give_way(&mut self, path: &RelPath) {
        let versions = self.versions(path);
        versions.agreed = versions.copy.clone();
    }

    /// Makes the repository that the agent has made, or with no `kind` removes it again.
    pub fn replace_repository(&mut self, checkout: &RelPath, kind: Option<&BString>) -> anyhow::Result<()> {
        let facts = self.side.known.repositories.replace(&self.side.root.path, checkout, kind.map(|kind| &kind[..]))?;
        self.side.suspects.paths.insert(checkout.join(".git"));
        let pair = self.pairs.entry(checkout.clone()).or_default();
        pair.is_agents = kind.is_some();
        pair.differences.retain(|_, _| kind.is_some());
        for (key, value) in facts {
            let versions = pair.differences.entry(key).or_insert(Versions::all(None));
            (versions.host, versions.agreed) = (Some(value.clone()), Some(value));
        }
        Ok(())
    }

    pub fn agree_on_fact(&mut self, checkout: &RelPath, key: &Key) {
        self.is_unsaved = true;
        self.pairs.get_mut(checkout).map(|pair| pair.differences.remove(key));
    }

    /// The copy has a repository with just these facts, none of which the agent has chosen.
    pub fn reset_repository(&mut self, checkout: &RelPath, facts: Facts) {
        self.filled.remove(&checkout.join(".git/hooks"));
        let on_host = self.host_facts(checkout).into_iter().flatten();
        let unseen = |(key, value): (&Key, &BString)| {
            (key.clone(), Versions { host: Some(value.clone()), copy: None, agreed: None })
        };
        let differences = on_host.map(unseen).collect();
        self.pairs.entry(checkout.clone()).or_default().differences = differences;
        for (key, value) in facts {
            let versions = self.fact_versions(checkout, &key);
            (versions.copy, versions.agreed) = (Some(value.clone()), Some(value));
        }
        self.is_unsaved = true;
    }

    /// What stands for one version of a file in `offered`.
    pub fn mark_of_file(path: &RelPath, node: Option<&Node>) -> Hash {
        let link = if let Some(Node::Link { target }) = node { Some(target) } else { None };
        Hash::of(&postcard::to_stdvec(&(path, node.and_then(Node::content), link)).unwrap_or_default())
    }

    pub fn mark_of_fact(checkout: &RelPath, key: &Key, value: Option<&BString>) -> Hash {
        Hash::of(&postcard::to_stdvec(&(checkout, key, value)).unwrap_or_default())
    }
}
