//! The agent's changes as text.

use super::changes::Past;
use crate::{
    state::{Project, journal::Location},
    workspace::describe::{self, Version},
};
use std::collections::BTreeSet;
use yolo_sync::{Node, git::Key};

type FileChange<'a> = (&'a Location, Option<&'a Node>, Option<&'a Node>);

/// The changes that are worth a line, in the order of their paths: not a directory whose content is listed anyway, nor one
/// of git's own files, which only a checkpoint has.
pub fn for_people<'a>(changes: impl Iterator<Item = FileChange<'a>>) -> Vec<FileChange<'a>> {
    let mut all: Vec<_> = changes.collect();
    let parents: BTreeSet<_> = all.iter().map(|(location, ..)| location.with(location.path.parent())).collect();
    all.retain(|(location, before, after)| {
        let is_only_a_directory = before.xor(*after).is_some_and(Node::is_directory);
        let is_gits =
            location.path.names().any(|name| name == b".git") && !location.path.as_bytes().ends_with(b"/config");
        !(is_gits || (is_only_a_directory && parents.contains(location)))
    });
    all.sort_by_key(|(location, ..)| *location);
    all
}

/// Git's heads besides `HEAD` and its remotes' branches follow from the rest.
pub fn is_worth_a_line(key: &Key) -> bool {
    match key {
        Key::Ref(name) => name == "HEAD" || name.starts_with("refs/"),
        key => !matches!(key, Key::Index(_)),
    }
}

pub fn text(past: &Past, project: &Project, is_selected: &dyn Fn(&Location) -> bool, only_counts: bool) -> String {
    let mut text = String::new();
    for (location, before, after) in for_people(past.files().filter(|(location, ..)| is_selected(location))) {
        let versions = [before, after]
            .map(|node| Version { node, bytes: node.and_then(|node| past.bytes(location, node, project)) });
        text += &describe::file_change(&describe::path(location, &project.workspace), versions, only_counts);
    }
    let facts: Vec<_> = past.facts().filter(|(checkout, _)| is_selected(checkout)).collect();
    for (checkout, change) in facts.iter().filter(|(_, change)| is_worth_a_line(&change.key)) {
        text += &format!("=== {}\n", describe::fact_change(checkout, change, &project.workspace));
    }
    match facts.iter().filter(|(_, change)| matches!(change.key, Key::Index(_))).count() {
        0 => text,
        count => text + &format!("=== the index changes at {}\n", describe::count(count, "path")),
    }
}
