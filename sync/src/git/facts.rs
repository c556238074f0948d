//! What a repository means, as keys with values. The planner treats each by itself.

use crate::path::{RelPath, folded};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

pub type Facts = BTreeMap<Key, BString>;

/// In the order in which they are applied.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Key {
    /// That there is one. The value is a `Kind`.
    Repository,
    /// Its values, each with a NUL after it.
    Setting(String),
    File(OwnFile),
    /// A line for each stage, which `IndexEntry` reads.
    Index(RelPath),
    /// An object's id, or `ref: ` and a name. `HEAD` is one too.
    Ref(String),
    /// A line for each, the oldest first: its id, a space and its message.
    Stashes,
    /// An `Operation`.
    Operation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum OwnFile {
    Shallow,
    Exclude,
    Attributes,
    SparseCheckout,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FactChange {
    pub key: Key,
    pub before: Option<BString>,
    pub after: Option<BString>,
}

pub(super) const NAMESPACES: [&str; 5] =
    ["refs/heads/", "refs/tags/", "refs/remotes/", "refs/notes/", "refs/rewritten/"];
pub(super) const HEADS: [&str; 5] = ["HEAD", "ORIG_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "REBASE_HEAD"];

pub fn is_id(text: &[u8]) -> bool {
    [40, 64].contains(&text.len()) && text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// The name that a ref's value points to, if it is a symbolic one.
pub fn symbolic_target(value: &[u8]) -> Option<&str> {
    value.strip_prefix(b"ref: ")?.to_str().ok()
}

fn is_ref_name(name: &str) -> bool {
    let is_part = |part: &str| !part.is_empty() && !part.starts_with('.') && !part.ends_with(".lock");
    NAMESPACES.iter().any(|start| name.starts_with(start))
        && name.len() < 1024
        && name.split('/').all(is_part)
        && !name.contains(|c: char| c.is_control() || " ~^:?*[\\".contains(c))
        && !name.contains("..")
        && !name.contains("@{")
}

impl Key {
    /// Whether a repository could have this fact. The host takes no other from the copy.
    pub fn is_valid(&self, value: Option<&[u8]>) -> bool {
        match self {
            Self::Repository => value.is_none_or(|value| Kind::parse(value).is_some()),
            Self::Setting(name) => {
                let is_word = |word: &str| {
                    !word.is_empty() && word.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'))
                };
                let ends = name.split_once('.').zip(name.rsplit_once('.'));
                ends.is_some_and(|((section, _), (_, last))| is_word(section) && is_word(last))
                    && !name.contains(char::is_control)
                    && value.is_none_or(|value| value.is_utf8() && value.ends_with(b"\0"))
            }
            Self::File(OwnFile::Shallow) => value.is_none_or(|value| value.lines().all(is_id)),
            Self::File(_) => true,
            Self::Index(path) => {
                !path.is_top()
                    && path.names().all(|name| !name.starts_with(b".") || folded(name) != ".git")
                    && value.is_none_or(|value| (1..=3).contains(&value.lines().count()))
                    && value.is_none_or(|value| IndexEntry::all(value).count() == value.lines().count())
            }
            Self::Ref(name) => {
                let namespace = if name == "HEAD" { "refs/heads/" } else { "refs/remotes/" };
                let is_target =
                    |target: &str| is_ref_name(target) && target.starts_with(namespace) && name.ends_with("HEAD");
                let may_be_symbolic = name == "HEAD" || name.starts_with(namespace);
                (HEADS.contains(&&**name) || is_ref_name(name))
                    && value.is_none_or(|value| {
                        is_id(value) || (may_be_symbolic && symbolic_target(value).is_some_and(is_target))
                    })
            }
            Self::Stashes => value.is_none_or(|value| !value.contains(&0) && stashes(value).all(|(id, _)| is_id(id))),
            Self::Operation => value.is_none_or(|value| Operation::parse(value).is_some()),
        }
    }

    /// The objects that a repository needs for this fact.
    pub fn objects(&self, value: &[u8]) -> Vec<BString> {
        match self {
            Self::Index(_) => {
                IndexEntry::all(value).filter(|entry| !entry.is_submodule()).map(|entry| entry.id.into()).collect()
            }
            Self::Ref(_) if is_id(value) => vec![value.into()],
            Self::Stashes => stashes(value).map(|(id, _)| id.into()).collect(),
            Self::Operation => {
                let files = Operation::parse(value).unwrap_or_default().0;
                files
                    .values()
                    .flat_map(|text| text.fields_with(|c| c.is_ascii_whitespace()))
                    .filter(|word| is_id(word))
                    .map(Into::into)
                    .collect()
            }
            _ => Vec::new(),
        }
    }
}

impl OwnFile {
    pub(super) const ALL: [Self; 4] = [Self::Shallow, Self::Exclude, Self::Attributes, Self::SparseCheckout];

    pub fn name(self) -> &'static str {
        match self {
            Self::Shallow => "shallow",
            Self::Exclude => "info/exclude",
            Self::Attributes => "info/attributes",
            Self::SparseCheckout => "info/sparse-checkout",
        }
    }
}

/// Each stash's id and message.
pub fn stashes(value: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    value.lines().map(|line| line.split_once_str(" ").unwrap_or((line, b"")))
}

#[derive(Clone, Debug, PartialEq)]
pub enum Kind {
    Sha1,
    Sha256,
    /// It has its objects, refs and settings from the checkout at this path, and so has no such facts.
    WorktreeOf(RelPath),
}

impl Kind {
    pub fn parse(value: &[u8]) -> Option<Self> {
        match value {
            b"sha1" => Some(Self::Sha1),
            b"sha256" => Some(Self::Sha256),
            _ => RelPath::new(value.strip_prefix(b"worktree of ")?).map(Self::WorktreeOf),
        }
    }

    pub(super) fn value(&self) -> BString {
        match self {
            Self::Sha1 => "sha1".into(),
            Self::Sha256 => "sha256".into(),
            Self::WorktreeOf(path) => [b"worktree of ", path.as_bytes()].concat().into(),
        }
    }
}

/// One stage of a path in the index.
#[derive(Clone, Copy, PartialEq)]
pub struct IndexEntry<'a> {
    /// `H` for a plain entry, `S` for one that the work tree skips, and `N` for one from `git add -N`.
    pub flag: u8,
    pub mode: &'a [u8],
    pub id: &'a [u8],
    pub stage: u8,
}

impl<'a> IndexEntry<'a> {
    /// Those lines of `value` that are valid.
    pub fn all(value: &'a [u8]) -> impl Iterator<Item = Self> {
        value.lines().filter_map(|line| {
            let [flag @ (b'H' | b'S' | b'N'), b' ', rest @ .., b' ', stage @ b'0'..=b'3'] = line else { return None };
            let (mode, id) = rest.split_once_str(" ")?;
            let is_valid = matches!(mode, b"100644" | b"100755" | b"120000" | b"160000") && is_id(id);
            is_valid.then_some(Self { flag: *flag, mode, id, stage: *stage })
        })
    }

    pub fn is_submodule(&self) -> bool {
        self.mode == b"160000"
    }
}

/// The files of an unfinished merge, rebase or cherry-pick, by their paths in the git directory.
#[derive(Default, PartialEq)]
pub struct Operation(pub BTreeMap<String, BString>);

impl Operation {
    pub(super) const FILES: [&str; 5] = ["MERGE_HEAD", "MERGE_MSG", "MERGE_MODE", "MERGE_AUTOSTASH", "SQUASH_MSG"];
    pub(super) const DIRECTORIES: [&str; 3] = ["rebase-merge", "rebase-apply", "sequencer"];

    pub(super) fn is_name(path: &str) -> bool {
        let is_plain = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.ends_with(|c: char| c.is_ascii_alphanumeric())
                && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.'))
        };
        Self::FILES.contains(&path)
            || path
                .split_once('/')
                .is_some_and(|(directory, name)| Self::DIRECTORIES.contains(&directory) && is_plain(name))
    }

    pub fn parse(value: &[u8]) -> Option<Self> {
        let files: BTreeMap<String, BString> = postcard::from_bytes(value).ok()?;
        (files.len() <= 2000 && files.keys().all(|path| Self::is_name(path))).then_some(Self(files))
    }

    pub fn value(&self) -> Option<BString> {
        postcard::to_stdvec(&self.0).ok().filter(|_| !self.0.is_empty()).map(Into::into)
    }
}

pub(super) fn changes(before: &Facts, after: &Facts) -> Vec<FactChange> {
    let (mut old, mut new) = (before.iter().peekable(), after.iter().peekable());
    let mut changes = Vec::new();
    while let Some(key) = old.peek().into_iter().chain(new.peek()).map(|(key, _)| *key).min() {
        let [before, after] =
            [&mut old, &mut new].map(|facts| facts.next_if(|(own, _)| *own == key).map(|(_, value)| value));
        if before != after {
            changes.push(FactChange { key: key.clone(), before: before.cloned(), after: after.cloned() });
        }
    }
    changes
}
