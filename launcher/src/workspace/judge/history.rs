//! The versions of a file that the user has had. An agent's checkout may bring any of them back.

use super::paths::{Paths, Shape, Treatment};
use crate::{
    host::bounded,
    state::objects::Hash,
    workspace::{revisions::lines, share::Share},
};
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};
use yolo_sync::{
    Node, RelPath,
    git::{IndexEntry, Key, Repository, symbolic_target},
};

/// How far back, beyond the tip of each ref.
const COMMITS: &str = "--max-count=300";
/// More paths than this at a time are taken to have no history.
const MOST_PATHS: usize = 500;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    Absent,
    File { content: Hash, is_executable: bool },
    Link(BString),
    Submodule(BString),
}

impl Version {
    pub fn of_node(node: Option<&Node>) -> Self {
        match node {
            Some(Node::File { content, mode, .. }) => {
                Self::File { content: *content, is_executable: mode & 0o100 != 0 }
            }
            Some(Node::Link { target }) => Self::Link(target.clone()),
            _ => Self::Absent,
        }
    }

    /// `mode` is git's.
    pub fn of_blob(mode: &[u8], bytes: &[u8]) -> Self {
        match mode {
            b"120000" => Self::Link(bytes.into()),
            _ => Self::File { content: Hash::of(bytes), is_executable: mode == b"100755" },
        }
    }
}

#[derive(Default)]
pub struct History {
    /// By their paths in the share.
    committed: BTreeMap<RelPath, BTreeSet<Version>>,
    /// Commits that count as the user's although no ref of theirs has them: those that one had earlier in this session,
    /// and what a remote has said its default branch to be. They count only in the repository of that main checkout.
    pub vouched: BTreeMap<RelPath, BTreeSet<BString>>,
}

/// An object may be the agent's, and far larger than it came.
pub(super) fn ask(repository: &Repository, args: &[&str], input: impl Into<Vec<u8>>) -> Result<Vec<u8>> {
    bounded::ask(&mut repository.git(args), input.into(), Duration::from_secs(60), 256 << 20)?
        .with_context(|| format!("git {} has failed", args[0]))
}

/// The content of each of `ids` that is a blob.
pub(super) fn blobs(repository: &Repository, ids: &BTreeSet<BString>) -> Result<BTreeMap<BString, BString>> {
    let mut blobs = BTreeMap::new();
    if ids.is_empty() {
        return Ok(blobs);
    }
    // A partial clone would ask its remote for the others.
    let lacking = repository.lacking(&lines("", ids))?;
    let lacking: BTreeSet<_> = lacking.lines().collect();
    let present = ids.iter().filter(|id| !lacking.contains(&id[..]));
    let listing = ask(repository, &["cat-file", "--batch"], lines("", present))?;
    let mut rest = &listing[..];
    while let Some((header, tail)) = rest.split_once_str("\n") {
        let fields: Vec<_> = header.split_str(" ").collect();
        let size = fields.get(2).and_then(|size| size.to_str().ok()?.parse::<usize>().ok());
        blobs.extend(
            size.filter(|_| fields[1] == b"blob").and_then(|size| Some((fields[0].into(), tail.get(..size)?.into()))),
        );
        rest = tail.get(size.map_or(0, |size| size + 1)..).unwrap_or_default();
    }
    Ok(blobs)
}

/// The commits that the user's refs are at. An agent can push to any branch of a remote but the default one.
pub fn known_commits(share: &Share, checkout: &RelPath) -> BTreeSet<BString> {
    let main = share.main_checkout(checkout);
    let facts = [checkout, &main].map(|checkout| share.host_facts(checkout));
    let refs = facts.into_iter().flatten().flat_map(|facts| facts.range(Key::Ref(String::new())..=Key::Stashes));
    let commits = |(key, value): (&Key, &BString)| match key {
        Key::Ref(name) if name.starts_with("refs/remotes/") => {
            let default = symbolic_target(value).map(|branch| Key::Ref(branch.to_owned()));
            default.and_then(|branch| Some(branch.objects(share.host_fact(&main, &branch)?))).unwrap_or_default()
        }
        _ => key.objects(value),
    };
    refs.flat_map(commits).collect()
}

impl History {
    pub fn forget(&mut self) {
        self.committed.clear();
    }

    pub(super) fn known_commits(&self, share: &Share, checkout: &RelPath) -> BTreeSet<BString> {
        let vouched = self.vouched.get(&share.main_checkout(checkout)).into_iter().flatten();
        known_commits(share, checkout).into_iter().chain(vouched.cloned()).collect()
    }

    /// Call `read` for the path first.
    pub(super) fn has(&self, paths: &Paths, path: &RelPath, version: &Version) -> bool {
        let share = paths.share;
        // While such a link was away, the agent could write what it leads to.
        if matches!(version, Version::Link(_)) && paths.treatment(path, Shape::Link) != Treatment::Shared {
            return Version::of_node(share.side.known.index.get(path)) == *version;
        }
        let earlier = share.had.iter().filter(|(own, _)| own == path).map(|(_, node)| node);
        let mut in_work_tree = earlier.chain(share.side.known.index.get(path)).filter(|node| !node.is_directory());
        self.committed.get(path).is_some_and(|versions| versions.contains(version))
            || (*version != Version::Absent && in_work_tree.any(|node| Version::of_node(Some(node)) == *version))
    }

    /// If git fails, the paths have no history.
    pub(super) fn read<'a>(&mut self, share: &Share, paths: impl Iterator<Item = &'a RelPath>) {
        let mut by_checkout = BTreeMap::<_, BTreeSet<_>>::new();
        for path in paths {
            if !self.committed.contains_key(path) {
                self.committed.insert(path.clone(), BTreeSet::new());
                share
                    .checkout_of(path)
                    .map(|(checkout, inside)| by_checkout.entry(checkout).or_default().insert(inside));
            }
        }
        for (checkout, paths) in by_checkout {
            let _ = self.read_in(share, &checkout, &Vec::from_iter(paths.into_iter().take(MOST_PATHS)));
        }
    }

    fn read_in(&mut self, share: &Share, checkout: &RelPath, paths: &[RelPath]) -> Result<()> {
        let repository = share.repository(checkout)?;
        let tips = lines("", self.known_commits(share, checkout));
        let list =
            |limit| ask(&repository, &["rev-list", limit, "--ignore-missing", "--format=%T", "--stdin"], tips.clone());
        let commits = [list("--no-walk")?, list(COMMITS)?].concat();
        let trees: BTreeSet<_> = commits.lines().filter(|line| !line.starts_with(b"commit")).collect();
        let empty = ask(&repository, &["hash-object", "-t", "tree", "--stdin"], "")?;
        let names: Vec<_> = paths.iter().filter_map(|path| path.as_bytes().to_str().ok()).collect();
        let compare = [&["diff-tree", "--stdin", "-r", "-z", "--no-abbrev", "--"], &names[..]].concat();
        let pairs = lines(&format!("{} ", empty.trim_ascii_end().as_bstr()), &trees);
        let listing = ask(&repository, &compare, pairs)?;

        // `:MODE MODE BLOB BLOB STATUS`, and then the path.
        let mut entries = BTreeMap::<_, Vec<(BString, BString)>>::new();
        for [change, path] in listing.split_str("\0").collect::<Vec<_>>().as_chunks().0 {
            if let [_, id, _, mode, ..] = change.rsplit_str(" ").collect::<Vec<_>>()[..] {
                entries.entry(checkout.join(path)).or_default().push((mode.into(), id.into()));
            }
        }
        for path in paths {
            let entries = entries.entry(checkout.join(path)).or_default();
            let is_lacking_somewhere = (1..trees.len()).contains(&entries.len());
            self.committed
                .entry(checkout.join(path))
                .or_default()
                .extend(is_lacking_somewhere.then_some(Version::Absent));
            let staged = share
                .host_fact(checkout, &Key::Index(path.clone()))
                .into_iter()
                .flat_map(|value| IndexEntry::all(value));
            entries.extend(staged.map(|entry| (entry.mode.into(), entry.id.into())));
        }
        let blobs = blobs(&repository, &entries.values().flatten().map(|(_, id)| id.clone()).collect())?;
        for (path, entries) in entries {
            let versions = self.committed.entry(path).or_default();
            for (mode, id) in BTreeSet::from_iter(entries) {
                // With `core.autocrlf`, a checkout has other line ends than its blob.
                let forms = blobs.get(&id).into_iter().flat_map(|bytes| [bytes.to_vec(), bytes.replace("\n", "\r\n")]);
                versions.extend(forms.map(|bytes| Version::of_blob(&mode, &bytes)));
                versions.extend((mode == "160000").then_some(Version::Submodule(id)));
            }
        }
        Ok(())
    }
}
