//! Scans every object of a push, and lists all that it finds, so that one round of waivers is enough.

use super::{
    pack::{self, Object},
    paths::Paths,
};
use crate::scan::in_memory;
use std::collections::{BTreeSet, HashSet};
use yolo_policy::{Refusal, RefusalKind, waiver_line};
use yolo_secrets::{Finding, MAX_MATCHES, Match, Scanner};

/// The search for the line of an encoded match reads this many lines at most.
const MAX_LINES_SEARCHED: usize = 100_000;

pub struct Report {
    /// The refusal names the first match, and has the waivers for all of them.
    pub refusal: Refusal,
    /// The lines for git to show.
    pub details: Vec<String>,
}

/// One line of the list.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    location: String,
    line: Option<usize>,
    problem: String,
    waiver: Option<String>,
}

pub async fn scan(pack: &[u8], hash_bytes: usize, scanner: &Scanner) -> Result<(), Report> {
    let Some(objects) = pack::unpack(pack, hash_bytes).await else {
        let reason = "the push can't be scanned: its pack is broken, thin, or over 512 MiB when unpacked";
        return Err(Report { refusal: Refusal::new(reason), details: Vec::new() });
    };
    let mut found = Vec::new();
    let mut count = 0;
    for (id, object) in &objects {
        if let Some(finding) = scan_object(id, object, scanner).await {
            count += finding.matches.len() + usize::from(finding.unscannable.is_some());
            found.push((&id[..], object, finding));
        }
        if count >= MAX_MATCHES {
            break;
        }
    }
    if found.is_empty() {
        return Ok(());
    }

    let wanted: HashSet<_> = found.iter().map(|(id, ..)| *id).collect();
    let paths = Paths::new(&objects, &wanted, MAX_MATCHES).await;
    let mut entries = BTreeSet::new();
    let mut copies = Vec::new();
    for (id, object, finding) in &found {
        let mut paths = paths.of(id).into_iter();
        entries.extend(list(&location(id, object, paths.next(), scanner), id, finding));
        copies.extend(paths.take(MAX_MATCHES - copies.len()).map(|path| (path, id, object, finding)));
    }
    // Copies of a file need no more waivers, so they are listed only if there is room left.
    for (path, id, object, finding) in copies {
        let room = MAX_MATCHES.saturating_sub(entries.len());
        entries.extend(list(&location(id, object, Some(path), scanner), id, finding).take(room));
    }
    Err(report(&entries, count >= MAX_MATCHES || entries.len() >= MAX_MATCHES))
}

async fn scan_object(id: &[u8], object: &Object, scanner: &Scanner) -> Option<Finding> {
    let mut finding = in_memory(&object.bytes, scanner).await.err()?;
    if finding.unscannable.is_none() {
        locate_encoded(&mut finding.matches, &object.bytes, scanner).await;
    } else if scanner.is_waived(&short_id(id)) {
        finding.unscannable = None;
    }
    // The lines of a commit or a tag are counted from the start of its message, and a tree has none.
    let header_lines = match object.kind {
        "blob" => Some(0),
        "tree" => None,
        _ => object.bytes.split(|&byte| byte == b'\n').position(<[u8]>::is_empty).map(|blank| blank + 1),
    };
    for found in &mut finding.matches {
        found.line = found.line.zip(header_lines).and_then(|(line, header)| (line > header).then(|| line - header));
    }
    (!finding.is_empty()).then_some(finding)
}

/// Finds the line number of each encoded match, by scanning the lines one at a time.
async fn locate_encoded(matches: &mut [Match], bytes: &[u8], scanner: &Scanner) {
    let is_binary = memchr::memchr(0, bytes).is_some();
    for (text, number) in bytes.split(|&byte| byte == b'\n').zip(1..=MAX_LINES_SEARCHED) {
        if is_binary || matches.iter().all(|found| found.line.is_some()) {
            break;
        }
        for here in in_memory(text, scanner).await.err().unwrap_or_default().matches {
            for found in matches.iter_mut().filter(|found| found.fingerprint == here.fingerprint) {
                found.line.get_or_insert(number);
            }
        }
    }
}

/// Describes where an object is. The agent chose the path, so it is quoted, with its control characters escaped, and is
/// left out if it has a secret.
fn location(id: &[u8], object: &Object, path: Option<Vec<u8>>, scanner: &Scanner) -> String {
    let is_top = path.is_none();
    let path = path.filter(|path| scanner.scan(path, &[]).is_ok());
    match (object.kind, path.as_deref().map(String::from_utf8_lossy)) {
        ("blob", Some(path)) => format!("the file {path:?}"),
        ("tree", Some(path)) => format!("a name in the directory {path:?}"),
        ("tree", None) if is_top => "a name in the top directory".to_owned(),
        (kind, _) => format!("the {kind} {}", short_id(id)),
    }
}

fn list(location: &str, id: &[u8], finding: &Finding) -> impl Iterator<Item = Entry> {
    let matches = finding.matches.iter().map(|found| Entry {
        location: location.to_owned(),
        line: found.line,
        problem: format!("has {} in it", found.kind.name()),
        waiver: found.fingerprint.clone(),
    });
    matches.chain(finding.unscannable.map(|cause| Entry {
        location: location.to_owned(),
        line: None,
        problem: format!("can't be scanned for secrets: {cause}"),
        waiver: Some(short_id(id)),
    }))
}

fn report(entries: &BTreeSet<Entry>, is_cut_short: bool) -> Report {
    let listed = || entries.iter().take(MAX_MATCHES);
    let mut details = vec!["yolo: the scan for secrets refused this push:".to_owned()];
    for entry in listed() {
        details.push(format!("  [{}] {}", entry.waiver.as_deref().unwrap_or("can't be waived"), entry.sentence()));
    }
    if is_cut_short {
        details.push(format!("The list stops at {MAX_MATCHES} matches. There may be more."));
    }
    details.push("Take each real secret out of the commits.".to_owned());
    let waivers = waiver_line(listed().filter_map(|entry| entry.waiver.as_deref()));
    if let Some(waivers) = &waivers {
        details.extend(["If none is a secret, add this under [secrets] in the policy:".to_owned(), waivers.clone()]);
    }

    let first = listed().next().map(Entry::sentence).unwrap_or_default();
    let reason = match listed().count() {
        1 => first,
        count => format!("{first} (the first of {count} matches)"),
    };
    let permit =
        waivers.map(|waivers| format!("if none is a secret, add this under [secrets] in the policy: {waivers}"));
    Report { refusal: Refusal { permit, ..Refusal::new(reason) }.of_kind(RefusalKind::Secret), details }
}

impl Entry {
    fn sentence(&self) -> String {
        let line = self.line.map(|line| format!(" at line {line}")).unwrap_or_default();
        format!("{} {}{line}", self.location, self.problem)
    }
}

fn short_id(id: &[u8]) -> String {
    id[..6].iter().map(|byte| format!("{byte:02x}")).collect()
}
