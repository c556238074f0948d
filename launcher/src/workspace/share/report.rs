//! Brings the copy's tree up to date, from what the copy says of itself.

use super::trees::{Pair, Share};
use crate::workspace::copy_end::CopyEnd;
use anyhow::{Result, ensure};
use bstr::BString;
use std::mem;
use yolo_sync::{
    Node, RelPath, Rules, Why,
    git::{Facts, Key},
    link::is_garbled,
    messages::{Report, Request},
};

/// The copy may have this much more than the host, counting each name and value and what it takes to keep one.
const MOST_BYTES: usize = 512 << 20;
const BYTES_OF_AN_ENTRY: usize = 256;
const MOST_REPOSITORIES: usize = 5000;

impl Share {
    pub fn ask_for_report(&mut self, number: usize, copy: &mut CopyEnd) -> Result<()> {
        let exceptions = (!mem::replace(&mut self.has_sent_exceptions, true)).then(|| self.exceptions.clone());
        copy.link.send(&Request::Look { share: number, exceptions })?;
        Ok(copy.link.flush()?)
    }

    /// Returns whether a later look may find more, even if the copy does not say so.
    pub fn take_report(&mut self, copy: &mut CopyEnd) -> Result<bool> {
        let (mut checkout, mut has_new_private, mut bytes) = (None, false, 0);
        let must_look_again = loop {
            let report = copy.answer()?;
            match report {
                Report::Everything | Report::Lost => self.forget_copy(matches!(report, Report::Lost)),
                Report::Node(path, node) if !path.is_top() && node.as_ref().is_none_or(Node::is_valid) => {
                    has_new_private |= node == Some(Node::LeftOut(Why::Private));
                    bytes += size_of_node(&path, node.as_ref());
                    self.note_node(path, node);
                }
                Report::Checkout(path) => checkout = Some(path),
                // A git of another version may have facts that this one would not take.
                Report::Fact(key, value) if !key.is_valid(value.as_ref().map(|value| &value[..])) => {}
                Report::Fact(key, value) => {
                    bytes += size_of_fact(&key, value.as_ref());
                    self.note_fact(checkout.as_ref().ok_or_else(is_garbled)?, key, value);
                }
                Report::Looked { must_look_again, trouble } => {
                    self.trouble_in_copy = trouble;
                    break must_look_again;
                }
                _ => return Err(is_garbled().into()),
            }
            if bytes > MOST_BYTES / 8 || self.pairs.len() > MOST_REPOSITORIES {
                self.check_size()?;
                bytes = 0;
            }
        };
        // A whole report tells of no repository that is gone.
        let is_gone = |pair: &Pair| {
            pair.differences.get(&Key::Repository).is_some_and(|it| it.copy.is_none() && it.agreed.is_some())
        };
        let gone: Vec<_> =
            self.pairs.iter().filter(|(_, pair)| is_gone(pair)).map(|(checkout, _)| checkout.clone()).collect();
        gone.iter().for_each(|checkout| self.reset_repository(checkout, Facts::new()));
        if bytes > 0 {
            self.check_size()?;
        }
        if has_new_private {
            self.update_tracked();
            self.update_exceptions();
        }
        Ok(must_look_again)
    }

    fn check_size(&self) -> Result<()> {
        let nodes =
            self.differences.iter().filter(|(_, it)| it.host.is_none() || (it.copy.is_some() && it.copy != it.agreed));
        let nodes = nodes.map(|(path, versions)| size_of_node(path, versions.copy.as_ref()));
        let facts = self
            .pairs
            .values()
            .flat_map(|pair| &pair.differences)
            .filter(|(_, it)| it.host.is_none() || it.copy.is_some());
        let bytes: usize = nodes.chain(facts.map(|(key, versions)| size_of_fact(key, versions.copy.as_ref()))).sum();
        ensure!(
            bytes <= MOST_BYTES && self.pairs.len() <= MOST_REPOSITORIES,
            "the agent has made more files or repositories than yolo takes. List their directory under [workspace] private"
        );
        Ok(())
    }

    fn note_node(&mut self, path: RelPath, node: Option<Node>) {
        let is_left_out = |above: RelPath| self.exceptions.left_out.contains_key(&above);
        if node.is_some() && !self.exceptions.left_out.is_empty() && path.parent().ancestors().any(is_left_out) {
            return;
        }
        if node.as_ref().is_some_and(Node::is_directory) && self.rules.leave_out(&path, true) == Some(Why::Private) {
            self.exceptions.left_out.insert(path.clone(), Why::Private);
            self.has_sent_exceptions = false;
            self.versions(&path).copy = Some(Node::LeftOut(Why::Private));
        } else if self.in_copy(&path) != node.as_ref() {
            self.versions(&path).copy = node;
        }
    }

    fn note_fact(&mut self, checkout: &RelPath, key: Key, value: Option<BString>) {
        let is_gone = || self.differing_fact(checkout, &Key::Repository).is_some_and(|it| it.copy.is_none());
        match (&key, &value) {
            // Nothing that a repository had counts as deleted when all of it goes.
            (Key::Repository, None) => self.reset_repository(checkout, Facts::new()),
            (_, None) if is_gone() => {}
            _ => self.fact_versions(checkout, &key).copy = value,
        }
    }

    /// The copy has nothing but what it is about to report. If it `is_lost`, the two have not agreed on anything either.
    fn forget_copy(&mut self, is_lost: bool) {
        let paths: Vec<_> = self.side.known.index.iter().map(|(directory, name, _)| directory.join(name)).collect();
        paths.iter().for_each(|path| _ = self.versions(path));
        for checkout in Vec::from_iter(self.side.known.repositories.checkouts().cloned()) {
            let keys = Vec::from_iter(self.host_facts(&checkout).into_iter().flat_map(Facts::keys).cloned());
            keys.iter().for_each(|key| _ = self.fact_versions(&checkout, key));
        }
        for versions in self.differences.values_mut() {
            (versions.copy, versions.agreed) = (None, versions.agreed.take().filter(|_| !is_lost));
        }
        for versions in self.pairs.values_mut().flat_map(|pair| pair.differences.values_mut()) {
            (versions.copy, versions.agreed) = (None, versions.agreed.take().filter(|_| !is_lost));
        }
        self.was_lost |= is_lost;
        self.generation = None;
    }

    /// Works out what the host's rules mean for the directories that the copy has.
    pub(super) fn update_exceptions(&mut self) {
        let mut exceptions = self.exceptions.clone();
        exceptions.left_out.retain(|path, why| self.rules.leave_out(path, true) == Some(*why));
        exceptions.left_out.extend(self.rules.fixed.clone());
        exceptions
            .shared
            .extend(self.left_out().filter(|(.., why)| *why == Some(Why::Private)).map(|(path, ..)| path.clone()));
        exceptions.shared.extend(self.rules.tracked.iter().cloned());
        exceptions.shared.retain(|path| self.rules.is_shared(path));
        if exceptions != self.exceptions {
            (self.exceptions, self.has_sent_exceptions, self.is_unsaved) = (exceptions, false, true);
        }
    }
}

fn size_of_node(path: &RelPath, node: Option<&Node>) -> usize {
    BYTES_OF_AN_ENTRY + path.as_bytes().len() + if let Some(Node::Link { target }) = node { target.len() } else { 0 }
}

fn size_of_fact(key: &Key, value: Option<&BString>) -> usize {
    let name = match key {
        Key::Index(path) => path.as_bytes().len(),
        Key::Ref(name) | Key::Setting(name) => name.len(),
        _ => 0,
    };
    BYTES_OF_AN_ENTRY + name + value.map_or(0, |value| value.len())
}
