//! Which commits of a repository exist nowhere else. The refs under `refs/yolo/` mark those that the host has.

use crate::{
    git::{OwnFile, Repository, is_id, stashes},
    path::RelPath,
};
use anyhow::Result;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeSet, fs, path::PathBuf};

/// The commit that the branch has started from. The other commits that the clone has started with have this and a suffix.
pub(super) const START: &str = "refs/yolo/start";
/// What the last fetch has brought has this name, with or without a suffix.
const FETCHED: &str = "refs/yolo/fetched";

/// One fetch makes no more refs on the host.
pub const MOST_TIPS: usize = 1000;
const MOST_BASES: usize = 1000;

/// What a fetch needs to know of one repository.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Commits {
    /// One of its checkouts, from the root directory.
    pub checkout: RelPath,
    /// What to call it. This is empty for the clone.
    pub name: String,
    /// Those that are neither pushed nor from the host. The fetched ones are among them, since a name such as `stash-0`
    /// may now be another commit's, which would take its place on the host.
    pub tips: Vec<Tip>,
    /// Commits that the host may have already.
    pub bases: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tip {
    /// A ref's whole name, `stash-N` or `detached`.
    pub name: String,
    pub commit: String,
}

impl Commits {
    /// What is to follow the branch's name in the host's name for `tip`. Whatever the sandbox has said, it is one short name
    /// that git and each file system take. It differs from those that are `taken` in any letter case, and joins them.
    pub fn suffix_for(&self, tip: &Tip, taken: &mut BTreeSet<String>) -> String {
        let short = tip.name.strip_prefix("refs/heads/").or(tip.name.strip_prefix("refs/")).unwrap_or(&tip.name);
        let plain = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
        let parts = [&self.name, short].into_iter().filter(|part| !part.is_empty());
        let parts: Vec<String> = parts.map(|part| part.chars().take(60).map(plain).collect()).collect();
        let first = format!("+{}", parts.join("+"));
        let mut choices = [first.clone()].into_iter().chain((2..).map(|number| format!("{first}-{number}")));
        choices.find(|choice| taken.insert(choice.to_ascii_lowercase())).expect("the choices have no end")
    }
}

/// What one repository has, with all of its worktrees.
pub(super) struct History {
    pub tips: Vec<Tip>,
    pub bases: Vec<String>,
    /// The commits that are neither pushed, nor from the host, nor fetched.
    pub unsaved: Vec<BString>,
    pub worktrees: Vec<PathBuf>,
}

impl History {
    pub fn of(repository: &Repository) -> Result<Self> {
        let (mut named, mut given, mut fetched) = (Vec::new(), Vec::new(), Vec::new());
        let refs = refs(repository)?;
        let has_marks = refs.iter().any(|(_, name)| name == START);
        // Two repositories in the sandbox may each be a remote of the other, so the clone relies on no such remote.
        let has_remotes = refs.iter().any(|(_, name)| name.starts_with("refs/remotes/"));
        let in_sandbox = if has_marks && has_remotes { local_remotes(repository) } else { Vec::new() };
        let checkouts = list_of_worktrees(repository, &refs)?;
        for (id, name) in refs.into_iter().filter(|(_, name)| !in_sandbox.iter().any(|start| name.starts_with(start))) {
            if name.starts_with(FETCHED) {
                fetched.push(id);
            } else if name.starts_with("refs/yolo/") || name.starts_with("refs/remotes/") {
                given.push(id);
            } else if name == "refs/stash" {
                let list = repository.stashes()?.unwrap_or_default();
                let older = Vec::from_iter(stashes(&list).map(|(id, _)| id.to_str_lossy().into_owned()));
                let all = [id.clone()].into_iter().chain(older.into_iter().rev().skip_while(|older| *older == id));
                named.extend(all.enumerate().map(|(number, id)| (format!("stash-{number}"), id)));
            } else {
                named.push((name, id));
            }
        }
        let (mut worktrees, mut head) = (Vec::new(), String::new());
        for line in checkouts.lines() {
            match line.split_once_str(" ").unwrap_or((line, b"")) {
                (b"worktree", place) => worktrees.push(place.to_path_lossy().into_owned()),
                (b"HEAD", id) => head = id.to_str_lossy().into_owned(),
                (b"detached", _) => named.push(("detached".to_owned(), head.clone())),
                _ => {}
            }
        }
        // A shallow history ends at commits that have come from a remote.
        let shallow = fs::read_to_string(repository.place_of(OwnFile::Shallow)).unwrap_or_default();
        given.splice(..0, shallow.lines().map(str::to_owned));

        let known = BTreeSet::from_iter(&given);
        named.retain(|(_, id)| !known.contains(id));
        let commits = resolve(repository, named.iter().map(|(_, id)| &**id))?;
        let tips = named.into_iter().zip(commits).filter_map(|((name, _), commit)| Some(Tip { name, commit: commit? }));
        let mut tips: Vec<_> = tips.collect();
        if !has_marks {
            // Another project's releases are often on no branch. `git clone` packs the tags that it brings, and `git tag`
            // makes a file.
            let is_cloned =
                |tip: &&Tip| tip.name.starts_with("refs/tags/") && !repository.common.join(&tip.name).exists();
            let releases = BTreeSet::from_iter(tips.iter().filter(is_cloned).map(|tip| tip.commit.clone()));
            tips.retain(|tip| tip.name.starts_with("refs/heads/") || !releases.contains(&tip.commit));
        }
        let own = reached(repository, &tips, &given)?;
        tips.retain(|tip| own.contains(tip.commit.as_bytes().as_bstr()));
        let safe = [given, fetched].concat();
        let unsaved = reached(repository, &tips, &safe)?.into_iter().collect();
        // Git lists `refs/yolo/` last, and those are the likeliest to be on the host.
        Ok(Self { tips, bases: safe.into_iter().rev().take(MOST_BASES).collect(), unsaved, worktrees })
    }
}

/// Each ref's id and name.
fn refs(repository: &Repository) -> Result<Vec<(String, String)>> {
    let listing = repository.ask(&["for-each-ref", "--format=%(objectname) %(refname)"], b"")?;
    let listing = listing.to_str_lossy();
    Ok(listing.lines().filter_map(|line| line.split_once(' ')).map(|(id, name)| (id.into(), name.into())).collect())
}

/// Git's list, or nothing if the only checkout is on one of these `refs`.
fn list_of_worktrees(repository: &Repository, refs: &[(String, String)]) -> Result<BString> {
    let head = fs::read_to_string(repository.own.join("HEAD")).unwrap_or_default();
    let is_on_a_branch = refs.iter().any(|(_, name)| head.trim_end().strip_prefix("ref: ") == Some(name));
    if is_on_a_branch && !repository.common.join("worktrees").exists() {
        return Ok(BString::default());
    }
    repository.ask(&["worktree", "list", "--porcelain"], b"")
}

/// How the refs start of each remote that is a directory here.
fn local_remotes(repository: &Repository) -> Vec<String> {
    // Git fails if there is no remote.
    let urls = repository.ask(&["config", "--get-regexp", r"^remote\..*\.url$"], b"").unwrap_or_default();
    let urls = urls.to_str_lossy();
    let remotes = urls.lines().filter_map(|line| line.strip_prefix("remote.")?.split_once(".url "));
    let local = remotes.filter(|(_, url)| repository.work_tree.join(url.trim_start_matches("file://")).is_dir());
    local.map(|(name, _)| format!("refs/remotes/{name}/")).collect()
}

/// The commits that `tips` reach, and that none of `others` reaches.
fn reached(repository: &Repository, tips: &[Tip], others: &[String]) -> Result<BTreeSet<BString>> {
    if tips.is_empty() {
        return Ok(BTreeSet::new());
    }
    let lines = tips.iter().map(|tip| format!("{}\n", tip.commit)).chain(others.iter().map(|id| format!("^{id}\n")));
    let listing = repository.ask(&["rev-list", "--ignore-missing", "--stdin"], String::from_iter(lines).as_bytes())?;
    Ok(listing.lines().map(BString::from).collect())
}

/// The commit that each of `names` stands for, if any.
pub(super) fn resolve<'a>(
    repository: &Repository,
    names: impl IntoIterator<Item = &'a str>,
) -> Result<Vec<Option<String>>> {
    let questions: String = names.into_iter().map(|name| format!("{name}^{{commit}}\n")).collect();
    if questions.is_empty() {
        return Ok(Vec::new());
    }
    let answers = repository.ask(&["cat-file", "--batch-check=%(objectname)"], questions.as_bytes())?;
    Ok(answers.lines().map(|line| is_id(line).then(|| line.to_str_lossy().into_owned())).collect())
}

/// All that a new clone has is safe elsewhere, even a tag that is on no branch.
pub(super) fn note_start(clone: &Repository) -> Result<()> {
    clone.ask(&["update-ref", START, "HEAD"], b"")?;
    let others = BTreeSet::from_iter(History::of(clone)?.tips.into_iter().map(|tip| tip.commit));
    update_refs(clone, others.iter().map(|id| format!("update {START}-{id} {id}\n")))
}

pub(super) fn note_fetched(repository: &Repository, commits: &[String]) -> Result<()> {
    let new = BTreeSet::from_iter(commits.iter().map(|id| (id.clone(), format!("{FETCHED}-{id}"))));
    let old = BTreeSet::from_iter(refs(repository)?.into_iter().filter(|(_, name)| name.starts_with(FETCHED)));
    let going = old.difference(&new).map(|(_, name)| format!("delete {name}\n"));
    update_refs(repository, going.chain(new.difference(&old).map(|(id, name)| format!("update {name} {id}\n"))))
}

fn update_refs(repository: &Repository, orders: impl Iterator<Item = String>) -> Result<()> {
    repository.ask(&["update-ref", "--no-deref", "--stdin"], String::from_iter(orders).as_bytes()).map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_from_the_sandbox_becomes_a_plain_one_of_its_own() {
        let (commits, mut taken) = (Commits { name: "../é".into(), ..Commits::default() }, Default::default());
        let names = ["refs/heads/../../HEAD", "a.lock\n", "A/lock ", ""];
        let suffixes =
            names.map(|name| commits.suffix_for(&Tip { name: name.into(), commit: String::new() }, &mut taken));
        assert_eq!(suffixes, ["+----+------HEAD", "+----+a-lock-", "+----+A-lock--2", "+----"]);
    }
}
