//! The words for what has changed. Any name here may be the agent's choice.

use crate::state::{
    held::{Offer, Reason, What},
    journal::Location,
};
use bstr::ByteSlice;
use similar::TextDiff;
use std::{path::Path, time::Duration};
use yolo_sync::{
    Node,
    git::{FactChange, Key, is_id},
};

/// A path as the user knows it. One with an unusual character is quoted, so that it can't pass for other text.
pub fn path(location: &Location, workspace: &Path) -> String {
    let whole = location.absolute(workspace);
    let path = whole
        .strip_prefix(workspace)
        .map_or(&*whole, |rest| if rest.as_os_str().is_empty() { Path::new(".") } else { rest });
    let quoted = format!("{path:?}");
    path.to_str().filter(|plain| plain.len() + 2 == quoted.len()).map_or(quoted, str::to_owned)
}

pub fn fact(checkout: &Location, key: &Key, workspace: &Path) -> String {
    let name = match key {
        Key::Repository => return format!("the repository in {}", path(checkout, workspace)),
        Key::Index(inside) => {
            return format!("the staged {}", path(&checkout.with(checkout.path.join(inside)), workspace));
        }
        Key::Ref(name) => match [("refs/heads/", "branch "), ("refs/tags/", "tag "), ("refs/remotes/", "")]
            .iter()
            .find(|it| name.starts_with(it.0))
        {
            Some((start, kind)) => format!("{kind}{}", name[start.len()..].escape_debug()),
            None => name.escape_debug().to_string(),
        },
        Key::Setting(name) => format!("the git setting {}", name.escape_debug()),
        Key::File(file) => format!("git's {}", file.name()),
        Key::Stashes => "the list of stashes".to_owned(),
        Key::Operation => "the unfinished merge or rebase".to_owned(),
    };
    if checkout.absolute(workspace) == workspace { name } else { format!("{name} in {}", path(checkout, workspace)) }
}

/// One line for a change of a fact.
pub fn fact_change(checkout: &Location, FactChange { key, before, after }: &FactChange, workspace: &Path) -> String {
    let value = |value: &[u8]| match key {
        Key::Ref(_) if is_id(value) => format!("{:.12}", value.to_str_lossy()),
        Key::Ref(_) => value
            .to_str_lossy()
            .trim_start_matches("ref: ")
            .trim_start_matches("refs/heads/")
            .escape_debug()
            .to_string(),
        _ => format!("{:?}", Vec::from_iter(value.to_str_lossy().split_terminator('\0')))
            .trim_matches(['[', ']'])
            .to_owned(),
    };
    let name = fact(checkout, key, workspace);
    match (before, after, matches!(key, Key::Ref(_) | Key::Setting(_))) {
        (Some(old), Some(new), true) => format!("{name} changes from {} to {}", value(old), value(new)),
        (None, Some(new), true) => format!("{name} is new, at {}", value(new)),
        (Some(old), None, true) => format!("{name} is removed, and was {}", value(old)),
        (None, _, false) => format!("{name} is new"),
        (_, None, _) => format!("{name} is removed"),
        (Some(_), Some(_), false) => format!("{name} changes"),
    }
}

pub fn offer(offer: &Offer, workspace: &Path) -> String {
    match &offer.what {
        What::File(_) => path(&offer.location, workspace),
        What::Fact { change, .. } => fact(&offer.location, &change.key, workspace),
    }
}

pub fn reason(reason: &Reason) -> String {
    match reason {
        Reason::Risky(sentence) => sentence.clone(),
        Reason::Masked => "Yours has secrets, which a yes puts back in their places.".to_owned(),
        Reason::Conflict => "You and the agent changed it at the same time, and you have your own version.".to_owned(),
        Reason::CutShort => "It had not reached you when its session was cut short.".to_owned(),
        Reason::Failed(cause) => format!("It could not be written: {cause}."),
    }
}

pub fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    const NAMED: usize = 4;
    let more = names.len().saturating_sub(NAMED);
    let named = names.take(NAMED).collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}

pub fn count(count: usize, thing: &str) -> String {
    format!("{count} {thing}{}", if count == 1 { "" } else { "s" })
}

/// One side of a file's change. It has no bytes if it is no file, or they are too many or not stored.
pub struct Version<'a> {
    pub node: Option<&'a Node>,
    pub bytes: Option<Vec<u8>>,
}

pub const MAX_TEXT_BYTES: u64 = 8 << 20;

/// A lone carriage return would start a line that has no mark before it.
pub fn as_text(bytes: &[u8]) -> String {
    bytes.to_str_lossy().replace("\r\n", "␍\n").replace('\r', "␍").replace('\t', "    ")
}

/// A unified diff, or with `only_counts` one line. No program is run to make it, so nothing in the workspace has a say.
pub fn file_change(name: &str, versions: [Version<'_>; 2], only_counts: bool) -> String {
    let text = |Version { node, bytes }: &Version<'_>| match node.and_then(Node::content) {
        Some(_) => bytes.as_ref().filter(|bytes| !bytes.contains(&0)).map(|bytes| as_text(bytes)),
        None => Some(String::new()),
    };
    let [old, new] = versions.each_ref().map(text);
    let diff = old
        .as_ref()
        .zip(new.as_ref())
        .map(|(old, new)| TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(old, new));
    let [before, after] = versions.map(|version| version.node);
    let what = what_happened(before, after, diff.is_some());
    if only_counts {
        let count = |tag| diff.iter().flat_map(TextDiff::iter_all_changes).filter(|line| line.tag() == tag).count();
        let counts = format!("+{} -{}", count(similar::ChangeTag::Insert), count(similar::ChangeTag::Delete));
        return format!("{counts:>13}  {name} ({what})\n");
    }
    let side = |prefix, node: Option<_>| node.map_or("/dev/null".to_owned(), |_| format!("{prefix}/{name}"));
    let lines = diff.as_ref().map(|diff| diff.unified_diff().header(&side("a", before), &side("b", after)).to_string());
    format!("=== {name} ({what})\n{}", lines.unwrap_or_default())
}

fn what_happened(before: Option<&Node>, after: Option<&Node>, is_text: bool) -> String {
    let describe = |node: &Node| match node {
        Node::File { mode, .. } if is_text => format!("file, mode {mode:o}"),
        Node::File { mode, size, .. } => format!("file of {size} bytes, mode {mode:o}"),
        Node::Directory { mode } => format!("directory, mode {mode:o}"),
        Node::Link { target } => format!("link to {target:?}"),
        Node::LeftOut(_) => "pipe, socket or the like".to_owned(),
    };
    match (before.map(describe), after.map(describe)) {
        (None, new) => format!("new {}", new.unwrap_or_default()),
        (Some(old), None) => format!("deleted {old}"),
        (Some(old), Some(new)) if old == new => "changed".to_owned(),
        (Some(old), Some(new)) => format!("was a {old}; is a {new}"),
    }
}

/// The colour of a line of a diff.
pub fn colour(line: &str) -> Option<u8> {
    let starts = [("=== ", 1), ("diff ", 1), ("--- ", 1), ("+++ ", 1), ("@@", 36), ("-", 31), ("+", 32)];
    starts.iter().find(|(start, _)| line.starts_with(start)).map(|(_, code)| *code)
}
