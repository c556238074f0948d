//! Decides which way each change goes, from three trees: the host's, the copy's, and the one that both last agreed on.
//! It does no I/O, and does not know what may land.

use crate::{
    database,
    node::{Node, Why},
    path::RelPath,
};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};

/// One path in the three trees, or one fact of a repository.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Versions<T> {
    pub host: Option<T>,
    pub copy: Option<T>,
    pub agreed: Option<T>,
}

/// The three trees, but for the paths that are the same in all of them.
pub type Differences = BTreeMap<RelPath, Versions<Node>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// Both sides have the same.
    Agree,
    /// The copy gets the host's version.
    In,
    /// The host gets the copy's.
    Out,
    /// The copy is to get the host's version, once its own is kept.
    Conflict,
}

impl<T: Clone + PartialEq> Versions<T> {
    pub fn all(version: Option<T>) -> Self {
        Self { host: version.clone(), copy: version.clone(), agreed: version }
    }

    /// The step for something that depends on nothing else.
    pub fn step(&self) -> Step {
        match (self.host != self.agreed, self.copy != self.agreed) {
            _ if self.host == self.copy => Step::Agree,
            (_, false) => Step::In,
            (false, true) => Step::Out,
            (true, true) => Step::Conflict,
        }
    }
}

impl Versions<Node> {
    /// What is hidden is not there, as far as the copy goes.
    pub fn shown(&self) -> Option<&Node> {
        self.host.as_ref().filter(|node| **node != Node::LeftOut(Why::Hidden))
    }

    fn is_unknown(&self) -> bool {
        [self.shown(), self.copy.as_ref()].iter().any(|node| matches!(node, Some(Node::LeftOut(_))))
    }

    /// A file's time alone never wins against a change of its content.
    fn own_step(&self) -> Option<Step> {
        let (host, copy, agreed) = (self.shown(), self.copy.as_ref(), self.agreed.as_ref());
        let is_directory = |node: Option<&Node>| node.is_some_and(Node::is_directory);
        Some(match (!Node::are_alike(host, agreed), !Node::are_alike(copy, agreed)) {
            _ if self.host == self.copy => Step::Agree,
            _ if host == copy => return None,
            (false, false) if host == agreed => Step::Out,
            (false, true) => Step::Out,
            (_, false) => Step::In,
            _ if Node::are_alike(host, copy) || (is_directory(host) && is_directory(copy)) => Step::In,
            _ => Step::Conflict,
        })
    }
}

/// A path with no step waits. After the steps, each side is still a tree: all that it has is in a directory.
pub fn plan(differences: &Differences) -> BTreeMap<RelPath, Step> {
    let mut unknown = BTreeSet::new();
    let mut steps = BTreeMap::new();
    for (path, versions) in differences {
        if versions.is_unknown() || unknown.contains(path.split().0) {
            unknown.insert(path.as_bytes());
        } else if let Some(step) = versions.own_step() {
            steps.insert(path.clone(), step);
        }
    }
    keep_databases_whole(differences, &mut steps);
    for (path, versions) in differences {
        if steps.get(path) == Some(&Step::Out) && is_directory(&versions.host) && !is_directory(&versions.copy) {
            agent_removed_directory(path, differences, &mut steps);
        }
    }
    for (path, versions) in differences {
        if is_inward(steps.get(path)) && is_directory(&versions.copy) && !is_directory(&versions.host) {
            user_removed_directory(path, differences, &mut steps);
        }
    }
    steps
}

fn is_directory(node: &Option<Node>) -> bool {
    node.as_ref().is_some_and(Node::is_directory)
}

fn is_inward(step: Option<&Step>) -> bool {
    matches!(step, Some(Step::In | Step::Conflict))
}

/// If the user has changed any of a database's files, they all follow the host.
fn keep_databases_whole(differences: &Differences, steps: &mut BTreeMap<RelPath, Step>) {
    for sidecar in differences.keys().filter(|path| database::is_sidecar(path)) {
        if database::members(sidecar).any(|member| is_inward(steps.get(&member))) {
            for member in database::members(sidecar) {
                steps.entry(member).and_modify(overrule);
            }
        }
    }
}

fn overrule(step: &mut Step) {
    if *step == Step::Out {
        *step = Step::Conflict;
    }
}

/// The host's directory stays if it has anything that the agent did not remove.
fn agent_removed_directory(path: &RelPath, differences: &Differences, steps: &mut BTreeMap<RelPath, Step>) {
    let on_host = || path.below(differences).filter(|(_, versions)| versions.host.is_some());
    let is_needed = on_host().any(|(inner, versions)| is_inward(steps.get(inner)) && versions.shown().is_some());
    if is_needed || on_host().any(|(inner, _)| steps.get(inner) != Some(&Step::Out)) {
        match (&differences[path].copy, is_needed) {
            (Some(_), _) => steps.insert(path.clone(), Step::Conflict),
            (None, true) => steps.insert(path.clone(), Step::In),
            // Only files that don't cross are left, and those are no reason to bring the directory back.
            (None, false) => steps.remove(path),
        };
    }
}

/// The copy's directory goes with all that is in it, unless it has something that can't be kept or made again.
fn user_removed_directory(path: &RelPath, differences: &Differences, steps: &mut BTreeMap<RelPath, Step>) {
    for (inner, versions) in path.below(differences) {
        match (&versions.copy, steps.get_mut(inner)) {
            (_, Some(step)) => overrule(step),
            (Some(Node::LeftOut(Why::Private | Why::Special)), None) => drop(steps.insert(inner.clone(), Step::In)),
            (Some(_), None) => inner.ancestors().take_while(|above| above.starts_with(path)).for_each(|above| {
                steps.remove(&above);
            }),
            (None, None) => {}
        }
    }
}

/// The outward steps that can be taken while those at `held` are not. A directory that would be left empty by that is
/// not made, and nothing is made in a directory that is not.
pub fn outward_without(
    differences: &Differences,
    steps: &BTreeMap<RelPath, Step>,
    held: &BTreeSet<RelPath>,
) -> BTreeSet<RelPath> {
    let mut taken = BTreeSet::new();
    for (path, _) in steps.iter().filter(|(path, step)| **step == Step::Out && !held.contains(*path)) {
        let parent = path.split().0;
        if differences.get(parent).is_none_or(|versions| is_directory(&versions.host) || taken.contains(parent)) {
            taken.insert(path.clone());
        }
    }
    for (path, versions) in differences.iter().rev() {
        let mut inside =
            path.below(steps).filter(|(_, step)| **step == Step::Out).map(|(inner, _)| taken.contains(inner));
        let waits = match (is_directory(&versions.host), is_directory(&versions.copy)) {
            (true, false) => inside.any(|is_taken| !is_taken),
            (false, true) => inside.clone().next().is_some() && inside.all(|is_taken| !is_taken),
            _ => false,
        };
        if waits {
            taken.remove(path);
        }
    }
    taken
}
