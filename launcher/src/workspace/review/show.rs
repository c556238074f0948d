//! All that a yes would change, as text.

use super::question::Question;
use crate::{
    host::bounded,
    state::{
        Project,
        held::{Held, Offer, Reason, What},
    },
    workspace::{
        describe::{self, MAX_TEXT_BYTES, Version},
        judge::MOST_PATHS,
        mask::Masker,
        table,
    },
};
use anyhow::{Context, Result};
use std::{collections::BTreeSet, io::Read, time::Duration};
use yolo_sync::{
    Hash, Node, Root,
    git::{FactChange, IndexEntry, Key, Operation, Repository},
};

pub fn text(question: &Question, held: &Held, project: &Project, masker: &Masker) -> String {
    let reasons: BTreeSet<_> = question.offers.iter().map(|offer| describe::reason(&offer.reason)).collect();
    let risks = BTreeSet::from_iter(question.offers.iter().flat_map(risk));
    let mut text = format!(
        "The agent has changed {}. {}\n",
        question.title(&project.workspace),
        Vec::from_iter(reasons.iter().map(ToString::to_string).chain(risks)).join(" ")
    );
    for offer in &question.offers {
        let part = match &offer.what {
            What::File(node) => of_file(question, offer, node.as_ref(), held, project, masker),
            What::Fact { change, paths, .. } => of_fact(question, offer, change, paths, project),
        };
        text += &part.unwrap_or_else(|error| {
            format!("=== {} can't be shown: {error:#}\n", describe::offer(offer, &project.workspace))
        });
    }
    text
}

/// A masked file may be guarded too.
fn risk(offer: &Offer) -> Option<String> {
    let guarded = table::reason_for(&offer.location.path.folded(), false).filter(|_| offer.reason == Reason::Masked);
    offer.risk.clone().or(guarded.map(str::to_owned))
}

fn of_file(
    question: &Question,
    offer: &Offer,
    node: Option<&Node>,
    held: &Held,
    project: &Project,
    masker: &Masker,
) -> Result<String> {
    let root = Root::open(offer.location.root(&project.workspace))?;
    let now = root.node(&offer.location.path)?;
    let is_small =
        |node: Option<&Node>| node.is_some_and(|node| node.content().is_some() && node.size() <= MAX_TEXT_BYTES);
    let mut old = Vec::new();
    if is_small(now.as_ref()) {
        root.file(&offer.location.path)?.read_to_end(&mut old)?;
    }
    let new = is_small(node).then(|| question.bytes(offer, held)).transpose()?;
    let has_placeholders = new.as_ref().is_some_and(|new| crate::workspace::mask::has_placeholder(new));
    let old = masker.mask(&old).filter(|_| offer.reason == Reason::Masked || has_placeholders).unwrap_or(old);
    // A NUL must not keep a script from being read.
    let shown = |bytes: Vec<u8>| {
        if matches!(offer.reason, Reason::Risky(_) | Reason::Masked) || offer.risk.is_some() {
            bstr::ByteSlice::replace(&bytes[..], "\0", "␀")
        } else {
            bytes
        }
    };
    let versions = [
        Version { node: now.as_ref(), bytes: is_small(now.as_ref()).then_some(old).map(shown) },
        Version { node, bytes: new.map(shown) },
    ];
    Ok(describe::file_change(&describe::path(&offer.location, &project.workspace), versions, false))
}

/// A commit or the index may have another version than the work tree, so each is shown.
fn of_fact(
    question: &Question,
    offer: &Offer,
    change: &FactChange,
    paths: &[yolo_sync::RelPath],
    project: &Project,
) -> Result<String> {
    let heading = format!("=== {}\n", describe::fact_change(&offer.location, change, &project.workspace));
    let (repository, Some(value)) = (Repository::open(&offer.location.absolute(&project.workspace))?, &change.after)
    else {
        return Ok(heading);
    };
    let ask = |args: &[&str]| {
        bounded::ask(&mut repository.git(args), Vec::new(), Duration::from_secs(60), MAX_TEXT_BYTES as usize)?
            .context("git has failed")
    };
    let mut details = Vec::new();
    match &change.key {
        Key::Index(_) if paths.is_empty() => return Ok(String::new()),
        Key::Index(_) => {
            for entry in IndexEntry::all(value).filter(|entry| !entry.is_submodule()) {
                let blob = ask(&["cat-file", "blob", &String::from_utf8_lossy(entry.id)])?;
                let is_shown = |other: &Offer| {
                    other.node().and_then(Node::content) == Some(Hash::of(&blob))
                        && paths.contains(&other.location.path)
                };
                details.extend(if question.offers.iter().any(is_shown) { Vec::new() } else { marked(&blob) });
            }
            if details.is_empty() {
                return Ok(String::new());
            }
        }
        Key::Operation => {
            let files = Operation::parse(value).unwrap_or_default().0;
            files
                .iter()
                .for_each(|(name, text)| details.extend([format!("--- {name}\n").into_bytes(), marked(text)].concat()));
        }
        _ => {}
    }
    let tips: Vec<_> = change
        .key
        .objects(value)
        .iter()
        .map(ToString::to_string)
        .filter(|_| !matches!(change.key, Key::Index(_)))
        .collect();
    if !tips.is_empty() {
        let log =
            ["log", "--ignore-missing", "--no-show-signature", "--no-color", "--no-decorate", "--format=commit %h %s"];
        let new = [
            Vec::from_iter(tips.iter().map(String::as_str)),
            vec!["--not", "HEAD", "--branches", "--tags", "--remotes=*/HEAD"],
        ]
        .concat();
        let inside: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(&offer.location.path)).collect();
        // If the list may lack a path, the commits are shown whole.
        let inside: Option<Vec<_>> = inside.iter().map(|path| path.as_path().to_str()).collect();
        let inside = inside.filter(|inside| inside.len() < MOST_PATHS).unwrap_or_default();
        details.extend(ask(&[&log[..], &["--max-count=20", "--format=  %h %s"], &new].concat())?);
        if !paths.is_empty() {
            let patches = [
                "--patch",
                "-c",
                "--root",
                "--full-history",
                "--text",
                "--no-ext-diff",
                "--no-textconv",
                "--no-renames",
            ];
            details.extend(ask(&[&log[..], &patches, &new, &["--"], &inside].concat())?);
        }
    }
    Ok(heading + &describe::as_text(&details))
}

fn marked(text: &[u8]) -> Vec<u8> {
    bstr::ByteSlice::lines(text).flat_map(|line| [b"+", line, b"\n"].concat()).collect()
}
