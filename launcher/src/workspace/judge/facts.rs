//! Judges the agent's changes to one repository. The objects that they need must be on the host by now.

use super::{
    commits::{Objections, Tracked, overwritten_secrets, verdict_of},
    operation,
    paths::{Paths, Shape, Treatment},
    settings,
    verdict::{Judge, Verdict},
};
use crate::workspace::share::Share;
use anyhow::{Context, Result};
use bstr::BString;
use std::collections::{BTreeMap, BTreeSet};
use yolo_sync::{
    RelPath, folded,
    git::{FactChange, Facts, IndexEntry, Key, Kind, Operation, OwnFile, Repository, is_id, symbolic_target},
};

const MOST_NEW_REPOSITORIES: usize = 1000;

fn stay(why: impl Into<String>) -> Verdict {
    Verdict::Stay(Some(why.into()))
}

impl Judge {
    /// Whether the host may get a repository where the agent has made one.
    pub fn new_repository(&self, share: &Share, checkout: &RelPath, kind: &[u8]) -> Verdict {
        let index = &share.side.known.index;
        let has_main = |kind| !matches!(kind, Kind::WorktreeOf(main) if share.host_facts(&main).is_none());
        if share.is_history
            || !index.has_directory(checkout)
            || index.get(&checkout.join(".git")).is_some()
            || !Kind::parse(kind).is_some_and(has_main)
        {
            Verdict::Stay(None)
        } else if !checkout.is_top()
            && Paths::new(share, &self.named).treatment(checkout, Shape::Link) != Treatment::Shared
        {
            stay("a repository there could bring files that your machine would run")
        } else if self.named.hooks.iter().any(|hooks| share.absolute(&checkout.join(hooks)).exists()) {
            stay("your git would run hooks that are already in that directory")
        } else if share.pairs.values().filter(|pair| pair.is_agents).count() >= MOST_NEW_REPOSITORIES {
            stay("the agent has made too many repositories")
        } else {
            Verdict::Land
        }
    }

    pub fn facts(
        &mut self,
        share: &Share,
        checkout: &RelPath,
        changes: &[FactChange],
    ) -> Result<BTreeMap<Key, Verdict>> {
        let (repository, now) = (share.repository(checkout)?, share.host_facts(checkout).context("it is gone")?);
        let (known, new): (Vec<_>, Vec<_>) = changes.iter().partition(|change| self.has_stopped(checkout, change));
        let mut verdicts = self.by_themselves(share, (checkout, &repository), now, &new)?;
        for (change, verdict) in
            new.iter().map(|change| (change, &verdicts[&change.key])).filter(|(_, it)| **it != Verdict::Land)
        {
            self.stopped.insert((checkout.clone(), change.key.clone()), (change.after.clone(), verdict.clone()));
        }
        verdicts.extend(
            known
                .iter()
                .map(|change| (change.key.clone(), self.stopped[&(checkout.clone(), change.key.clone())].1.clone())),
        );

        // A new branch takes HEAD with it while it waits, and HEAD an unfinished rebase.
        let head = Key::Ref("HEAD".to_owned());
        let branch_of = |value: Option<&BString>| Some(Key::Ref(symbolic_target(value?)?.to_owned()));
        let change_of = |key: &Key| changes.iter().find(|change| change.key == *key);
        if let Some(branch) = branch_of(change_of(&head).and_then(|change| change.after.as_ref())) {
            let main = share.main_checkout(checkout);
            let is_missing =
                share.differing_fact(&main, &branch).is_some_and(|it| it.host.is_none() && it.copy.is_some());
            let of_branch =
                verdicts.get(&branch).or(self.stopped.get(&(main, branch.clone())).map(|(_, verdict)| verdict));
            if is_missing && verdicts[&head] == Verdict::Land {
                verdicts.insert(head.clone(), of_branch.cloned().unwrap_or(Verdict::Stay(None)));
            }
        }
        if let Some(waiting) = verdicts.get(&head).filter(|verdict| **verdict != Verdict::Land).cloned() {
            let current = branch_of(now.get(&head))
                .filter(|branch| change_of(branch).is_some_and(|change| change.after.is_none()));
            for key in current
                .into_iter()
                .chain([Key::Operation])
                .filter(|key| verdicts.get(key) == Some(&Verdict::Land))
                .collect::<Vec<_>>()
            {
                verdicts.insert(key, waiting.clone());
            }
        }
        Ok(verdicts)
    }

    fn by_themselves(
        &mut self,
        share: &Share,
        at @ (checkout, repository): (&RelPath, &Repository),
        now: &Facts,
        changes: &[&FactChange],
    ) -> Result<BTreeMap<Key, Verdict>> {
        let commits_of = |FactChange { key, before, after }: &FactChange| match (key, after) {
            (Key::Operation, _) => {
                let [before, after] =
                    [before, after].map(|value| value.as_ref().and_then(|it| Operation::parse(it)).unwrap_or_default());
                operation::commits_of(&before, &after)
            }
            (Key::Ref(_) | Key::Stashes, Some(value)) => Some(key.objects(value)),
            _ => Some(Vec::new()),
        };
        let tips: BTreeSet<_> = changes.iter().filter_map(|change| commits_of(change)).flatten().collect();
        let of_commits = self.commits(share, at, &tips)?;
        let staged: Vec<_> = changes.iter().flat_map(|change| entries_of(change)).collect();
        let mut of_index = BTreeMap::<_, Objections>::new();
        for (entry, reason) in staged.iter().zip(self.tracked(share, at, &staged)?) {
            of_index.entry(&entry.path).or_default().extend(reason.map(|reason| (checkout.join(&entry.path), reason)));
        }
        let has_refs = changes.iter().any(|change| matches!(change.key, Key::Ref(_)));
        let checked_out = if has_refs { repository.checked_out()? } else { Vec::new() };
        let (top, is_agents) = (&*share.side.root.path, share.pairs.get(checkout).is_some_and(|pair| pair.is_agents));
        let refs = Refs { share, at, now, changes, checked_out, is_agents };
        let is_empty = || self.history.known_commits(share, checkout).is_empty();

        let verdict = |change @ FactChange { key, before, after }: &FactChange| -> Result<Verdict> {
            let of_its_commits = match commits_of(change)
                .map(|tips| Option::<Vec<_>>::from_iter(tips.iter().map(|tip| of_commits.get(tip))))
            {
                None => Verdict::risky("To carry this on would run a program, or write files that were not checked."),
                Some(None) => stay("it names something that is no commit"),
                Some(Some(all)) => {
                    verdict_of(&all.into_iter().flat_map(|objections| Objections::clone(objections)).collect())
                }
            };
            Ok(match key {
                Key::Repository | Key::File(OwnFile::Exclude | OwnFile::Attributes) => Verdict::Stay(None),
                Key::Setting(name) => {
                    settings::verdict(name, after.as_ref().map(|it| &it[..]), now, is_agents.then_some(top))
                }
                // In any other repository, it could hide commits from this very check.
                Key::File(OwnFile::Shallow) if is_agents && before.is_none() && is_empty() => Verdict::Land,
                Key::File(OwnFile::SparseCheckout) if before.is_some() && after.is_some() => Verdict::Land,
                Key::File(_) => Verdict::Stay(None),
                Key::Index(path) if hides_edits(share, checkout, path, change) => Verdict::Stay(None),
                Key::Index(path) => verdict_of(&of_index[path]),
                Key::Ref(name) => refs.verdict(name, change, of_its_commits)?,
                Key::Stashes | Key::Operation => of_its_commits,
            })
        };
        changes.iter().map(|change| Ok((change.key.clone(), verdict(change)?))).collect()
    }
}

fn entries_of(change: &FactChange) -> Vec<Tracked> {
    let Key::Index(path) = &change.key else { return Vec::new() };
    let Some(value) = &change.after else { return vec![Tracked { path: path.clone(), entry: None }] };
    IndexEntry::all(value)
        .map(|it| Tracked { path: path.clone(), entry: Some((it.mode.into(), it.id.into())) })
        .collect()
}

/// Git shows no change to a file that the work tree skips. In a sparse checkout such a file is not there.
fn hides_edits(share: &Share, checkout: &RelPath, path: &RelPath, change: &FactChange) -> bool {
    let is_skipped =
        |value: &Option<BString>| value.iter().flat_map(|it| IndexEntry::all(it)).any(|entry| entry.flag == b'S');
    let is_sparse = share.host_fact(checkout, &Key::File(OwnFile::SparseCheckout)).is_some();
    is_skipped(&change.after)
        && !is_skipped(&change.before)
        && !(is_sparse && share.in_copy(&checkout.join(path)).is_none())
}

struct Refs<'a> {
    share: &'a Share,
    at: (&'a RelPath, &'a Repository),
    now: &'a Facts,
    changes: &'a [&'a FactChange],
    checked_out: Vec<(String, std::path::PathBuf)>,
    is_agents: bool,
}

impl Refs<'_> {
    fn verdict(&self, name: &str, change: &FactChange, of_its_commits: Verdict) -> Result<Verdict> {
        let target = change.after.as_ref().and_then(|value| symbolic_target(value));
        let (branch, is_branch) = (target.unwrap_or(name), name == "HEAD" || name.starts_with("refs/heads/"));
        // The worktrees in the share cross too, with their files.
        let is_in_share = |place| {
            RelPath::between(&self.share.side.root.path, place).is_some_and(|it| self.share.host_facts(&it).is_some())
        };
        if let Some((_, place)) = self.checked_out.iter().find(|(own, place)| own == branch && !is_in_share(place)) {
            return Ok(Verdict::risky(format!("{branch} is checked out in {place:?}, which would not get its files.")));
        }
        let names_default_branch = name.starts_with("refs/remotes/") && target.is_some() && !self.is_agents;
        if name.starts_with("refs/remotes/yolo/") || names_default_branch || (name == "HEAD" && change.after.is_none())
        {
            return Ok(Verdict::Stay(None));
        }
        if change.before.is_none() && is_branch && self.has_twin(name) {
            return Ok(stay("you have a ref whose name differs only in letter case"));
        }
        let main = self.share.main_checkout(self.at.0);
        let commit =
            target.map_or(change.after.as_ref(), |target| self.share.host_fact(&main, &Key::Ref(target.to_owned())));
        Ok(match (of_its_commits, commit.filter(|id| is_branch && is_id(id))) {
            (Verdict::Land, Some(commit)) => verdict_of(&overwritten_secrets(self.share, self.at, commit)?),
            // The user's own fetch brings a remote's branches, and git moves the other heads all the time.
            (Verdict::Ask(..), _)
                if name.starts_with("refs/remotes/") || (name != "HEAD" && !name.starts_with("refs/")) =>
            {
                Verdict::Stay(None)
            }
            (verdict, _) => verdict,
        })
    }

    /// Where a file system folds names, a new ref would stand in for a packed one.
    fn has_twin(&self, name: &str) -> bool {
        let is_deleted = |key: &Key| self.changes.iter().any(|change| change.key == *key && change.after.is_none());
        let (folded_name, mut branches) =
            (folded(name.as_bytes()), self.now.range(Key::Ref("refs/heads/".into())..Key::Ref("refs/heads0".into())));
        branches
            .any(|(key, _)| matches!(key, Key::Ref(own) if folded(own.as_bytes()) == folded_name) && !is_deleted(key))
    }
}
