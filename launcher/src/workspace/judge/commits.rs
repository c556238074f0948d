//! Applies the treatments to what git has. Otherwise the user's next `git stash` or `git switch` would write a file that
//! was held.

use super::{
    history::{self, Version, ask},
    ignored::{self, Replaced, UNCOVERS},
    paths::{Paths, Shape, Treatment},
    verdict::{Judge, Verdict},
};
use crate::{
    state::held::Reason,
    workspace::{
        revisions::{lines, new_mode_and_id},
        share::Share,
    },
};
use anyhow::Result;
use bstr::{BString, ByteSlice};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    rc::Rc,
};
use yolo_sync::{
    RelPath,
    git::{Key, Repository, is_id},
};

const MASKED: &str = "Git would have a file with placeholders where yours has secrets.";
const HIDDEN: &str = "Git would have another version of a file that is hidden from the agent.";
const PRIVATE: &str = "Git would have files among your own dependencies or build results.";
/// One question names no more.
pub const MOST_PATHS: usize = 200;

/// What a commit or the index has at a path of its checkout.
pub(super) struct Tracked {
    pub path: RelPath,
    /// Its mode and id, unless it is removed.
    pub entry: Option<(BString, BString)>,
}

/// The paths in the share that keep something from landing, each with its reason.
pub(super) type Objections = BTreeMap<RelPath, &'static str>;

pub(super) fn verdict_of(objections: &Objections) -> Verdict {
    match objections.values().next() {
        Some(reason) => Verdict::Ask(Reason::Risky((*reason).to_owned()), objections.keys().cloned().collect()),
        None => Verdict::Land,
    }
}

impl Judge {
    /// Why each of `all` must wait, if it must.
    pub(super) fn tracked(
        &mut self,
        share: &Share,
        (checkout, repository): (&RelPath, &Repository),
        all: &[Tracked],
    ) -> Result<Vec<Option<&'static str>>> {
        let paths = Paths::new(share, &self.named);
        let shape = |it: &Tracked| {
            if it.entry.as_ref().is_some_and(|(mode, _)| !mode.starts_with(b"100")) { Shape::Link } else { Shape::File }
        };
        let treatments: Vec<_> = all.iter().map(|it| paths.treatment(&checkout.join(&it.path), shape(it))).collect();
        let has_secrets = share.secret_paths().next().is_some();
        let depends_on_content = |(it, treatment): &(&Tracked, &Treatment)| match treatment {
            Treatment::Shared => shape(it) == Shape::Link || (has_secrets && ignored::is_gitignore(&it.path)),
            Treatment::Guarded(_) => true,
            _ => share.host_fact(checkout, &Key::Index(it.path.clone())).is_some(),
        };
        let doubtful: Vec<_> = all.iter().zip(&treatments).filter(depends_on_content).map(|(it, _)| it).collect();
        let blobs =
            history::blobs(repository, &doubtful.iter().filter_map(|it| Some(it.entry.as_ref()?.1.clone())).collect())?;

        let with_content = |(it, treatment): (&Tracked, Treatment)| match &it.entry {
            Some((mode, id)) if mode == "120000" && treatment == Treatment::Shared => {
                paths.of_link(&checkout.join(&it.path), blobs.get(id).map_or(b"/", |target| target))
            }
            _ => treatment,
        };
        let treatments: Vec<_> = all.iter().zip(treatments).map(with_content).collect();
        let unshared =
            all.iter().zip(&treatments).filter(|pair| *pair.1 != Treatment::Shared && depends_on_content(pair));
        self.history.read(share, Vec::from_iter(unshared.map(|(it, _)| checkout.join(&it.path))).iter());

        let mut versions = HashMap::new();
        for entry @ (mode, id) in doubtful.iter().flat_map(|it| &it.entry) {
            versions.entry(entry).or_insert_with(|| match mode == "160000" {
                true => Some(Version::Submodule(id.clone())),
                false => blobs.get(id).map(|bytes| Version::of_blob(mode, bytes)),
            });
        }
        let objection = |(it, treatment): (&Tracked, &Treatment)| {
            let path = checkout.join(&it.path);
            let version = it.entry.as_ref().map_or(Some(Version::Absent), |entry| versions.get(entry).cloned()?);
            let is_had = || {
                depends_on_content(&(it, treatment))
                    && version.as_ref().is_some_and(|it| self.history.has(&paths, &path, it))
            };
            let unless_had = |reason| Some(reason).filter(|_| it.entry.is_none() || !is_had());
            match treatment {
                Treatment::Guarded(reason) if !is_had() => Some(*reason),
                Treatment::Masked => unless_had(MASKED),
                Treatment::Hidden => unless_had(HIDDEN),
                Treatment::Private if it.entry.is_some() => unless_had(PRIVATE),
                _ if has_secrets && ignored::is_gitignore(&path) => {
                    let file = it.entry.as_ref().filter(|_| shape(it) == Shape::File);
                    let text = file.map_or(&b""[..], |(_, id)| blobs.get(id).map_or(b"!*", |text| text));
                    ignored::uncovers(share, &Replaced::new(), &path.parent(), text).then_some(UNCOVERS)
                }
                _ => None,
            }
        };
        Ok(all.iter().zip(&treatments).map(objection).collect())
    }

    /// What the commits that each of `tips` adds to the user's would change. A tip that is no commit gets no entry.
    pub(super) fn commits(
        &mut self,
        share: &Share,
        (checkout, repository): (&RelPath, &Repository),
        tips: &BTreeSet<BString>,
    ) -> Result<BTreeMap<BString, Rc<Objections>>> {
        if tips.is_empty() {
            return Ok(BTreeMap::new());
        }
        let names = lines("", tips.iter().map(|tip| format!("{tip}^{{commit}}")));
        let peeled = ask(repository, &["cat-file", "--batch-check=%(objectname)"], names)?;
        // A short id could be the name of a tag, and mean another commit once that is gone.
        let is_named_by_id = |(tip, id): &(&BString, &[u8])| is_id(id) && (is_id(tip) || id.starts_with(tip));
        let peeled: Vec<_> = tips.iter().zip(peeled.lines()).filter(is_named_by_id).collect();
        let revisions =
            [lines("", peeled.iter().map(|(_, id)| id)), lines("^", self.history.known_commits(share, checkout))];
        let list = ["rev-list", "--parents", "--topo-order", "--reverse", "--ignore-missing", "--stdin"];
        let graph = ask(repository, &list, revisions.concat())?;
        let graph: Vec<Vec<_>> = graph.lines().map(|line| line.split_str(" ").collect()).collect();

        // Of a merge this lists what differs from all of its parents. The rest is judged where it comes from.
        let compare =
            ["diff-tree", "--stdin", "-r", "-c", "--raw", "--root", "-z", "--no-abbrev", "--ignore-submodules=none"];
        let commits = lines("", graph.iter().map(|commit| commit[0]));
        let listing = if graph.is_empty() { Vec::new() } else { ask(repository, &compare, commits)? };
        let (mut fields, mut commit) = (listing.split_str("\0"), &b""[..]);
        let (mut owners, mut changed) = (Vec::new(), Vec::new());
        while let Some(field) = fields.next() {
            match new_mode_and_id(field) {
                Some((mode, id)) => {
                    let path = fields
                        .next()
                        .and_then(RelPath::new)
                        .ok_or_else(|| anyhow::anyhow!("a commit has a bad path"))?;
                    changed.push(Tracked { path, entry: (mode != b"000000").then(|| (mode.into(), id.into())) });
                    owners.push(commit);
                }
                None => commit = field.trim_ascii(),
            }
        }
        let mut own = HashMap::<_, Objections>::new();
        // A commit belongs to all worktrees of its repository.
        let main = share.main_checkout(checkout);
        let worktrees = share.side.known.repositories.checkouts().filter(|other| share.main_checkout(other) == main);
        for worktree in worktrees.filter(|_| !changed.is_empty()) {
            let reasons = self.tracked(share, (worktree, repository), &changed)?;
            for ((commit, it), reason) in owners.iter().zip(&changed).zip(reasons) {
                own.entry(*commit).or_default().extend(reason.map(|reason| (checkout.join(&it.path), reason)));
            }
        }

        let mut reached = HashMap::<_, Rc<Objections>>::new();
        for commit in &graph {
            let mut inherited = commit[1..].iter().filter_map(|parent| reached.get(parent));
            let mut all = inherited.next().cloned().unwrap_or_default();
            for (path, reason) in inherited.flat_map(|more| more.iter()).chain(own.get(commit[0]).into_iter().flatten())
            {
                if all.len() < MOST_PATHS && !all.contains_key(path) {
                    Rc::make_mut(&mut all).insert(path.clone(), reason);
                }
            }
            reached.insert(commit[0], all);
        }
        Ok(peeled.into_iter().map(|(tip, id)| (tip.clone(), reached.get(id).cloned().unwrap_or_default())).collect())
    }
}

/// The masked and hidden files that git does not track, and that a checkout of `commit` would write over. Even an old
/// commit of the user's may have one.
pub(super) fn overwritten_secrets(
    share: &Share,
    (checkout, repository): (&RelPath, &Repository),
    commit: &[u8],
) -> Result<Objections> {
    let inside = share.secret_paths().filter_map(|path| path.strip_prefix(checkout)).filter(|path| !path.is_top());
    let is_untracked = |path: &RelPath| share.host_fact(checkout, &Key::Index(path.clone())).is_none();
    let untracked: Vec<_> = inside.filter(is_untracked).collect();
    let names: Vec<_> = untracked.iter().filter_map(|path| path.as_bytes().to_str().ok()).take(MOST_PATHS).collect();
    if names.is_empty() {
        return Ok(Objections::new());
    }
    let commit = commit.to_str_lossy();
    let listing = ask(repository, &[&["ls-tree", "-r", "--name-only", "-z", &commit, "--"], &names[..]].concat(), "")?;
    let found = listing.split_str("\0").filter_map(RelPath::new).filter(|path| !path.is_top());
    Ok(found.filter(is_untracked).take(MOST_PATHS).map(|path| (checkout.join(path), MASKED)).collect())
}
