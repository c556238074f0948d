//! Tells what a checkout wrote from what the agent did: a checkout writes what was committed before the session.

use super::{
    files::{Content, Kind},
    scope::Scope,
};
use crate::{
    host::{git, program},
    state::{
        objects::Hash,
        store::{self, Stored},
    },
    workspace::tree::{Entry, Snapshot},
};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

/// How far back, beyond the tip of each ref. What is only behind a tag does not count.
const COMMITS: &str = "--max-count=300";
/// The id of the tree with nothing in it, under SHA-1 and under SHA-256.
const EMPTY_TREES: [&str; 2] =
    ["4b825dc642cb6eb9a060e54bf8d69288fbee4904", "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321"];

/// Each guarded path with each blob that it has in a recent commit.
pub type Versions = BTreeSet<(String, String)>;

/// Reads every commit that counts. This is what a session's end must do, since an agent can change what an id leads to.
pub fn versions(scope: &Scope) -> Result<Versions> {
    Ok(Known::default().updated(scope)?.versions())
}

/// What git has said of a repository. A large one has thousands of tags, which take a while to read and seldom change.
#[derive(Default, Serialize, Deserialize)]
pub struct Known {
    tracked: BTreeSet<String>,
    fingerprint: Option<String>,
    tags: BTreeSet<String>,
    in_tags: Versions,
    in_other_refs: Versions,
    #[serde(skip)]
    has_changed: bool,
}

impl Stored for Known {
    const VERSION: u64 = 2;
}

impl Known {
    pub fn load(scope: &Scope) -> Self {
        let known = store::load::<Self>(&Self::file(scope)).ok().flatten();
        known.filter(|known| known.tracked == scope.tracked).unwrap_or_default()
    }

    /// Call it only once the ledger has noted which of these versions a running sandbox may have added.
    pub fn save(&self, scope: &Scope) {
        if self.has_changed {
            // It is only a cache.
            let _ = store::save_quickly(&Self::file(scope), self);
        }
    }

    fn file(scope: &Scope) -> PathBuf {
        scope.project_state().join("versions.json")
    }

    pub fn updated(mut self, scope: &Scope) -> Result<Self> {
        // The agent may have made the repository.
        if scope.git.is_none() && scope.workspace.join(".git").symlink_metadata().is_err() {
            return Ok(Self::default());
        }
        if self.fingerprint.is_some() && self.fingerprint == scope.git_fingerprint {
            return Ok(self);
        }
        let read_tags = || -> Result<()> {
            let tags: BTreeSet<_> = ask(scope, &["rev-parse", "--tags"], "")?.lines().map(str::to_owned).collect();
            if !self.tags.is_subset(&tags) {
                (self.tags, self.in_tags) = Default::default();
            }
            let new: String = tags.difference(&self.tags).flat_map(|id| [id, "\n"]).collect();
            if !new.is_empty() {
                let commits = ask(scope, &["rev-list", "--no-walk", "--format=%T", "--stdin"], &new)?;
                self.in_tags.extend(versions_in(scope, &commits)?);
            }
            self.tags = tags;
            Ok(())
        };
        let list = |limit| ask(scope, &["rev-list", limit, "--format=%T", "--exclude=refs/tags/*", "--all"], "");
        let (has_read_tags, in_other_refs) =
            rayon::join(read_tags, || versions_in(scope, &(list("--no-walk")? + &list(COMMITS)?)));
        has_read_tags?;
        let (tracked, fingerprint) = (scope.tracked.clone(), scope.git_fingerprint.clone());
        Ok(Self { tracked, fingerprint, in_other_refs: in_other_refs?, has_changed: true, ..self })
    }

    pub fn versions(&self) -> Versions {
        let all = || self.in_tags.iter().chain(&self.in_other_refs);
        let committed: BTreeSet<_> = all().filter(|(_, blob)| !blob.is_empty()).map(|(path, _)| path).collect();
        all().filter(|(path, _)| committed.contains(path)).cloned().collect()
    }
}

fn ask(scope: &Scope, args: &[&str], input: &str) -> Result<String> {
    program::ask_with(git::command(&scope.workspace).args(args), input.as_bytes())
}

/// `commits` is what `rev-list --format=%T` prints.
fn versions_in(scope: &Scope, commits: &str) -> Result<Versions> {
    let trees: BTreeSet<_> = commits.lines().filter(|line| !line.starts_with("commit")).collect();
    let Some(first) = trees.first() else { return Ok(Versions::new()) };
    let empty = if first.len() == EMPTY_TREES[0].len() { EMPTY_TREES[0] } else { EMPTY_TREES[1] };
    let pairs: String = trees.iter().map(|tree| format!("{empty} {tree}\n")).collect();
    let mut diff = vec!["--literal-pathspecs", "diff-tree", "--stdin", "-r", "-z", "--no-abbrev", "--"];
    diff.extend(scope.tracked.iter().map(String::as_str));
    let listing = ask(scope, &diff, &pairs)?;
    // `:MODE MODE BLOB BLOB STATUS`, then the path.
    let fields: Vec<_> = listing.split('\0').collect();
    let all: Vec<_> =
        fields.as_chunks().0.iter().filter_map(|[change, path]| Some((*path, change.rsplit(' ').nth(1)?))).collect();
    // That some commit lacks a file at the top is a version of it too.
    let is_lacking = |path: &&String| all.iter().filter(|(other, _)| other == path).count() < trees.len();
    let at_top = scope.tracked.iter().filter(|path| !path.contains('/'));
    let absences = at_top.filter(is_lacking).map(|path| (path.as_str(), ""));
    let distinct: BTreeSet<_> = all.iter().copied().chain(absences).collect();
    Ok(distinct.into_iter().map(|(path, blob)| (path.to_owned(), blob.to_owned())).collect())
}

/// It differs whenever `versions` may. It is `None` if a file has been written too recently to tell.
pub fn fingerprint(scope: &Scope, snapshot: &Snapshot) -> Option<String> {
    let mut state = postcard::to_stdvec(&scope.tracked).ok()?;
    for (path, entry) in snapshot.within(scope.git.as_ref()?).filter(|(path, _)| !path.ends_with("index")) {
        state.extend(path.as_os_str().as_encoded_bytes());
        match entry {
            Entry::File { stamp, .. } => state = postcard::to_extend(stamp.is_settled.then_some(stamp)?, state).ok()?,
            Entry::Link { .. } if !path.parent()?.ends_with("hooks") => return None,
            _ => {}
        }
    }
    Some(Hash::of(&state).to_string())
}

/// Whether `content` is a version of `path` that was committed before the session, and not by an agent.
pub fn vouches_for(from_sandboxes: &BTreeSet<String>, scope: &Scope, path: &Path, content: &Content) -> bool {
    matches!(content.kind, Kind::File { .. })
        && blob_of(scope, path, &content.bytes).is_some_and(|blob| !from_sandboxes.contains(&blob))
}

pub fn new_blobs(before: &Versions, now: &Versions) -> Vec<String> {
    now.difference(before).map(|(_, blob)| blob.clone()).collect()
}

pub fn hash(repository: &Path, bytes: &[u8]) -> Option<String> {
    Some(program::ask_with(git::command(repository).args(["hash-object", "--stdin"]), bytes).ok()?.trim().to_owned())
}

/// The blob, if `path` had these bytes in such a commit. It may be in a new worktree of the repository.
fn blob_of(scope: &Scope, path: &Path, bytes: &[u8]) -> Option<String> {
    let known: Vec<_> =
        scope.versions.iter().filter(|(known, _)| path.ends_with(known)).map(|(_, blob)| blob).collect();
    known.first()?;
    // With core.autocrlf, a checkout has other line ends than its blob.
    let unix = str::from_utf8(bytes).ok().filter(|text| text.contains('\r')).map(|text| text.replace("\r\n", "\n"));
    let mut blobs =
        [bytes].into_iter().chain(unix.as_deref().map(str::as_bytes)).filter_map(|bytes| hash(&scope.workspace, bytes));
    blobs.find(|blob| known.contains(&blob))
}
