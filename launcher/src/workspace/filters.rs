//! What `filter.sh` in the image needs, so that a session's git neither passes over a missing filter nor stumbles on it.

use super::share::Share;
use crate::{
    host::{git, program},
    spec::{Part, StartupFile},
    state::objects::Hash,
};
use std::{collections::BTreeSet, path::Path};
use yolo_protocol::Step;
use yolo_sync::{Node, RelPath};

/// Whether this text of a `.gitattributes` names another filter than LFS's.
pub fn are_named_in(text: &str) -> bool {
    text.split_whitespace().any(|word| word.starts_with("filter=") && word != "filter=lfs")
}

pub fn part(workspace: &Path, share: &Share) -> Part {
    let find = Step::Setup { script: "/usr/local/lib/yolo/filter.sh find".to_owned(), directory: workspace.to_owned() };
    Part {
        steps: vec![find],
        files: vec![StartupFile::text("filtered", known_results(workspace, share))],
        ..Part::default()
    }
}

/// For each filtered file that the user's git takes for unchanged: the SHA-256 of the copy's, and the blob that the filter has made of it.
/// No filter runs for this.
fn known_results(workspace: &Path, share: &Share) -> String {
    let with_filter = ["--", ":(exclude,attr:!filter)", ":(exclude,attr:filter=lfs)"];
    let ask = |args: &[&str]| program::ask(git::without_filters(workspace).args(args).args(with_filter));
    let entries = ask(&["ls-files", "--stage", "-z"]).unwrap_or_default();
    let result = |entry: &'_ str| {
        let (fields, path) = entry.split_once('\t')?;
        let inside =
            RelPath::between(&share.side.root.path, &workspace.join(path)).filter(|it| !share.rules.is_hidden(it))?;
        let unmasked = || Some(Hash::of_stream(share.side.root.file(&inside).ok()?).ok()?.0);
        let digest = share.masks.node(&inside).map_or_else(unmasked, Node::content)?;
        Some((path.to_owned(), format!("{digest} {}\n", fields.split(' ').nth(1)?)))
    };
    // The files are read first, so that one which changes meanwhile is among the changed ones.
    let results = Vec::from_iter(entries.split_terminator('\0').filter_map(result));
    let Ok(changed) = ask(&["diff-files", "--name-only", "-z"]) else { return String::new() };
    let changed = BTreeSet::from_iter(changed.split_terminator('\0'));
    results.into_iter().filter(|(path, _)| !changed.contains(&**path)).map(|(_, line)| line).collect()
}
