//! Brings the host's tree up to date.

use super::trees::Share;
use crate::{
    host::{git, program},
    workspace::mask,
};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    time::Duration,
};
use yolo_sync::{
    Found, Listing, Node, RelPath, Why,
    git::{FactChange, Key},
    plan::Versions,
};

/// Ignored data that is larger than this gets no copy.
const LARGE_BYTES: u64 = 1 << 30;

impl Share {
    /// Finds what the sandbox's description depends on: the names, and the files that may have secrets. The engine waits for
    /// this, so it leaves the rest to `first_look`. Returns the files that it has not read, with their sizes.
    pub fn glance(&mut self) -> Result<BTreeMap<RelPath, u64>> {
        let candidates = self.mask_candidates();
        if let Some(time) = self.last_saved {
            // A record is saved a moment after the look that it tells of.
            self.side.skip_old_directories(time - Duration::from_secs(5), false);
            let files = candidates.iter().filter(|path| !self.side.known.index.has_directory(path));
            self.side.suspects.paths.extend(files.cloned());
        }
        self.update_left_out(&[])?;
        let mut listing = self.list()?;
        self.leave_out_large_data(&mut listing);
        let unread = listing.unread.extract_if(.., |path, _| !self.rules.may_mask(path)).collect();
        self.start_from(listing, candidates).map(|()| unread)
    }

    /// The look at everything, which runs while the engine starts. Returns what has turned out to be too large.
    pub fn first_look(&mut self) -> Result<Vec<RelPath>> {
        self.side.suspects.everything = true;
        let mut listing = self.list()?;
        let large = self.leave_out_large_data(&mut listing);
        self.start_from(listing, BTreeSet::new()).map(|()| large)
    }

    fn mask_candidates(&self) -> BTreeSet<RelPath> {
        let directories = Vec::from_iter(self.side.known.index.directories());
        let in_directory = |directory: &RelPath| {
            let (is_above, names) =
                (directory.names().any(mask::may_be_in_path), self.side.known.index.names(directory));
            Vec::from_iter(names.filter(|name| is_above || mask::may_be_in_path(name)).map(|name| directory.join(name)))
        };
        let mut candidates: BTreeSet<_> = directories.into_par_iter().flat_map_iter(in_directory).collect();
        candidates.extend(self.masks.paths().chain(&self.rules.linked).cloned());
        candidates
    }

    /// The `candidates` for a mask are judged again even if they have not changed, since the policy and yolo's tables may have.
    fn start_from(&mut self, listing: Listing, candidates: BTreeSet<RelPath>) -> Result<()> {
        let found = self.side.read(listing);
        self.take_in(found, true)?;

        let links: Vec<_> = candidates.iter().filter(|path| self.is_link_to_secrets(path)).cloned().collect();
        self.update_left_out(&Vec::from_iter(self.left_out_on_host(Why::Hidden).cloned().chain(links)))?;
        candidates.iter().for_each(|path| self.mask_again(path));
        self.update_exceptions();
        self.look()
    }

    pub fn look(&mut self) -> Result<()> {
        // What one look finds may change the rules for the next.
        for _ in 0..4 {
            let listing = self.list()?;
            let found = self.side.read(listing);
            // No commit may cross before the files that were written for it, and git is read after those.
            if self.take_in(found, false)? {
                self.side.catch_up();
                self.side.hear();
            }
            let suspects = &self.side.suspects;
            if suspects.paths.is_empty() && !suspects.everything && !suspects.git {
                break;
            }
        }
        Ok(())
    }

    fn list(&mut self) -> Result<Listing> {
        let top = self.side.root.path.clone();
        ensure!(self.side.root.is_in_place(), "{top:?} was moved or replaced");
        self.side.list(&self.rules).with_context(|| format!("can't read {top:?}"))
    }

    /// A stash can be judged only once the links are known, and a private directory only once the index is. Returns
    /// whether git has changed.
    fn take_in(&mut self, found: Found, is_first: bool) -> Result<bool> {
        let (mut links, mut has_new_private) = (Vec::new(), false);
        for (path, old, new) in found {
            let old_shown = self.masks.node(&path).cloned().or(old.clone());
            self.masks.update(&path, new.as_ref(), &self.side.root, &self.rules);
            self.note_shown(&path, old_shown);
            has_new_private |= new == Some(Node::LeftOut(Why::Private));
            links.extend(
                (new == Some(Node::LeftOut(Why::Hidden)) || self.is_link_to_secrets(&path)).then(|| path.clone()),
            );
            if !is_first {
                self.note_change(path, old, new.as_ref());
            }
        }
        if !links.is_empty() {
            self.update_left_out(&links)?;
        }

        let changed = self.side.look_at_git(&self.rules);
        let has_git_changed = !changed.is_empty();
        let has_index_changed =
            changed.iter().flat_map(|(_, changes)| changes).any(|change| matches!(change.key, Key::Index(_)));
        let has_new_repository =
            changed.iter().flat_map(|(_, changes)| changes).any(|change| change.key == Key::Repository);
        changed.into_iter().for_each(|(checkout, changes)| self.note_facts(&checkout, changes));
        self.epoch += u64::from(has_git_changed);
        if has_new_repository {
            self.update_left_out(&[])?;
        }
        if has_new_private || has_index_changed {
            self.update_tracked();
        }
        let again = self.masks.paths().filter(|_| has_index_changed).chain(self.masks.unread());
        Vec::from_iter(again.cloned()).iter().for_each(|path| self.mask_again(path));
        Ok(has_git_changed)
    }

    fn is_link_to_secrets(&self, path: &RelPath) -> bool {
        matches!(self.side.known.index.get(path), Some(Node::Link { .. })) && self.rules.may_mask(path)
    }

    fn mask_again(&mut self, path: &RelPath) {
        let old_shown = self.shown(path).cloned();
        self.masks.update(path, self.side.known.index.get(path), &self.side.root, &self.rules);
        self.note_shown(path, old_shown);
    }

    /// The host's tree had `old` at `path` until now.
    fn note_shown(&mut self, path: &RelPath, old: Option<Node>) {
        let new = self.shown(path).cloned();
        if new != old {
            self.is_unsaved = true;
            self.epoch += u64::from(self.masks.node(path).is_some());
            let was_offered = !self.offered.is_empty() && self.offered.remove(&Self::mark_of_file(path, new.as_ref()));
            let versions = self.differences.entry(path.clone()).or_insert_with(|| Versions::all(old));
            versions.agreed = if was_offered { new.clone() } else { versions.agreed.take() };
            versions.host = new;
        }
    }

    fn note_facts(&mut self, checkout: &RelPath, changes: Vec<FactChange>) {
        self.is_unsaved = true;
        let pair = self.pairs.entry(checkout.clone()).or_default();
        for FactChange { key, before, after } in changes {
            let was_offered =
                !self.offered.is_empty() && self.offered.remove(&Self::mark_of_fact(checkout, &key, after.as_ref()));
            let versions = pair.differences.entry(key).or_insert_with(|| Versions::all(before));
            versions.agreed = if was_offered { after.clone() } else { versions.agreed.take() };
            versions.host = after;
            pair.is_agents &= was_offered;
        }
    }

    /// Finds what is masked or hidden for another reason than its own name. Some of `paths` may be new links to that.
    fn update_left_out(&mut self, paths: &[RelPath]) -> Result<()> {
        let top = &self.side.root.path;
        let (mut hidden, linked) = self.rules.behind_links(&self.project, paths)?;
        for repository in self.side.known.repositories.checkouts().flat_map(|checkout| self.repository(checkout)) {
            let inside =
                [repository.own, repository.common].into_iter().filter_map(|place| RelPath::between(top, &place));
            hidden.extend(inside.filter(|path| !path.is_top() && path.names().all(|name| name != b".git")));
        }

        self.side.suspects.paths.extend(hidden.symmetric_difference(&self.rules.hidden).cloned());
        let changed: Vec<_> = linked.symmetric_difference(&self.rules.linked).cloned().collect();
        (self.rules.hidden, self.rules.linked) = (hidden, linked);
        self.side.suspects.paths.extend(changed.iter().cloned());
        changed.iter().for_each(|path| self.mask_again(path));
        Ok(())
    }

    /// A directory is not private if the host's index has a file in it. The agent can't put one there unasked.
    pub(super) fn update_tracked(&mut self) {
        let is_tracked = |directory: &RelPath| {
            let Some((checkout, inside)) = self.checkout_of(directory) else { return false };
            let from_there =
                self.host_facts(&checkout).into_iter().flat_map(|facts| facts.range(Key::Index(inside.clone())..));
            let paths = from_there.map_while(|(key, _)| if let Key::Index(path) = key { Some(path) } else { None });
            paths
                .take_while(|path| path.as_bytes().starts_with(inside.as_bytes()))
                .any(|path| path.starts_with(&inside))
        };
        let private = self.left_out().filter(|(_, on_host, in_copy)| [on_host, in_copy].contains(&&Some(Why::Private)));
        let tracked: BTreeSet<_> =
            private.map(|(path, ..)| path).chain(&self.rules.tracked).filter(|it| is_tracked(it)).cloned().collect();
        if tracked != self.rules.tracked {
            self.side.suspects.paths.extend(tracked.symmetric_difference(&self.rules.tracked).cloned());
            self.rules.tracked = tracked;
            self.update_exceptions();
        }
    }

    /// What was too large stays so for as long as it is that large, whatever an agent has done to `.gitignore`.
    fn leave_out_large_data(&mut self, listing: &mut Listing) -> Vec<RelPath> {
        let index = &self.side.known.index;
        if index.iter().map(|(.., node)| node.size()).chain(listing.unread.values().copied()).sum::<u64>()
            <= LARGE_BYTES
        {
            return Vec::new();
        }
        let top = self.side.root.path.clone();
        let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let ignored = program::ask(git::command(&top).args(list)).unwrap_or_default();
        let ignored = ignored.split_terminator('\0').filter_map(|path| RelPath::new(path.trim_end_matches('/')));
        let mut sizes: BTreeMap<_, u64> = ignored.map(|path| (path, 0)).collect();
        let known = index.iter().map(|(directory, name, node)| (directory.join(name), node.size()));
        for (path, size) in known.filter(|(path, _)| !listing.unread.contains_key(path)).chain(listing.unread.clone()) {
            if let Some(ignored) = path.ancestors().find(|above| sizes.contains_key(above)) {
                sizes.entry(ignored).and_modify(|sum| *sum += size);
            }
        }
        let is_shared = |path: &RelPath| self.rules.patterns.is_shared(&path.within(&top), path.within(&top).is_dir());
        sizes.retain(|path, size| *size > LARGE_BYTES && !is_shared(path));
        for path in sizes.keys() {
            listing.leave_out(path, Why::TooLarge);
            self.rules.fixed.insert(path.clone(), Why::TooLarge);
        }
        sizes.into_keys().collect()
    }
}

pub(super) fn is_large(path: &Path) -> bool {
    let files = walkdir::WalkDir::new(path).into_iter().flatten().filter_map(|entry| entry.metadata().ok());
    files
        .scan(0, |sum, found| Some(std::mem::replace(sum, *sum + found.len()) + found.len()))
        .any(|sum| sum > LARGE_BYTES)
}
