//! Makes changes on the host, each only once the journal has what it replaces. Call it with the checkout locked.

use super::revisions::{self, lines};
use crate::state::{
    journal::{Entry, Journal, Location},
    objects::Hash,
};
use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
};
use yolo_sync::{
    Node, RelPath, Root, Side, copy_checked,
    git::{FactChange, Failures, Key, Repository},
    write::{self, Change, Content},
};

/// A side remembers what it has written, and a root alone does not.
pub trait Destination {
    fn root(&self) -> &Root;
    fn write(&mut self, group: &[Change], content: Content<'_>) -> io::Result<()>;
}

impl Destination for Root {
    fn root(&self) -> &Root {
        self
    }

    fn write(&mut self, group: &[Change], content: Content<'_>) -> io::Result<()> {
        write::apply(self, group, content)
    }
}

impl Destination for Side {
    fn root(&self) -> &Root {
        &self.root
    }

    fn write(&mut self, group: &[Change], content: Content<'_>) -> io::Result<()> {
        // The index can't take a change below a directory that it lacks, or above a file that it has. The user has then
        // just made or removed that, and a look must find it first.
        for change @ Change { path, .. } in group {
            let index = &self.known.index;
            if !index.has_directory(&path.parent())
                || (change.empties_directory() && index.names(path).next().is_some())
            {
                self.suspects.paths.insert(path.clone());
                return Err(io::Error::other("it has changed meanwhile"));
            }
        }
        Side::write(self, group, content)
    }
}

/// Where a file of yolo's own has the content of a change, or for an append the new bytes.
pub type Source<'a> = &'a dyn Fn(&Change) -> PathBuf;

pub struct Lander {
    pub journal: Journal,
    /// In a session: the agent's last version of each file. Only that is kept, however often the agent writes the file.
    latest: Option<BTreeMap<Location, Node>>,
    /// How many of those have each content, and how many bytes all contents have.
    uses: HashMap<Hash, usize>,
    pub latest_bytes: u64,
}

/// Makes changes that replace nothing, and so need no journal. Returns why each that was not made has failed.
pub fn without_journal(
    destination: &mut dyn Destination,
    groups: &[Vec<Change>],
    source: Source<'_>,
) -> BTreeMap<RelPath, String> {
    let content = &mut |change: &Change, to: &mut dyn Write| {
        let (mut file, node) = (File::open(source(change))?, change.after.as_ref().ok_or(io::ErrorKind::InvalidInput)?);
        // A stored content may have been damaged since.
        if change.is_append { io::copy(&mut file, to).map(drop) } else { copy_checked(file, node, 0, to) }
    };
    let mut failures = BTreeMap::new();
    for group in groups {
        if let Err(error) = destination.write(group, content) {
            failures.extend(group.iter().map(|change| (change.path.clone(), error.to_string())));
        }
    }
    failures
}

impl Lander {
    pub fn new(journal: Journal, is_for_session: bool) -> Self {
        Self { journal, latest: is_for_session.then(BTreeMap::new), uses: HashMap::new(), latest_bytes: 0 }
    }

    /// Returns why each change that was not made has failed.
    pub fn files(
        &mut self,
        top: &Location,
        destination: &mut dyn Destination,
        changes: Vec<Change>,
        source: Source<'_>,
    ) -> BTreeMap<RelPath, String> {
        let (mut groups, mut kept, mut failures) = (write::in_order(changes), Vec::new(), BTreeMap::new());
        groups.retain(|group| {
            let stored: Result<Vec<_>> =
                group.iter().map(|change| self.keep_replaced(top, destination.root(), change)).collect();
            match &stored {
                Ok(contents) => kept.extend(contents.iter().flatten()),
                Err(error) => failures.extend(group.iter().map(|it| (it.path.clone(), format!("{error:#}")))),
            }
            stored.is_ok()
        });
        let all: Vec<_> = groups.iter().flatten().collect();
        let entry = |it: &&Change| Entry::File {
            location: top.with(it.path.clone()),
            before: it.before.clone(),
            after: it.after.clone(),
        };
        if let Some(Err(error)) = (!all.is_empty()).then(|| self.journal.add(all.iter().map(entry).collect(), &kept)) {
            failures.extend(all.iter().map(|change| (change.path.clone(), format!("{error:#}"))));
            return failures;
        }

        failures.append(&mut without_journal(destination, &groups, source));
        let (made, failed): (Vec<_>, Vec<_>) =
            (0..all.len()).partition(|place| !failures.contains_key(&all[*place].path));
        // Without these two, an undo finds that there is nothing to do, and a diff lacks a file's new lines.
        let _ = self.journal.take_back(failed);
        made.into_iter().for_each(|place| drop(self.keep_new(top, destination.root(), all[place], source)));
        failures
    }

    fn is_latest(&self, top: &Location, change: &Change) -> bool {
        let latest = self.latest.as_ref().and_then(|latest| latest.get(&top.with(change.path.clone())));
        latest.is_some() && Node::are_alike(latest, change.before.as_ref())
    }

    fn keep_replaced(&self, top: &Location, root: &Root, change: &Change) -> Result<Option<Hash>> {
        let Some(Node::File { content, size, .. }) = change.before else { return Ok(None) };
        if self.is_latest(top, change) || change.after.as_ref().and_then(Node::content) == Some(content) {
            return Ok(None);
        }
        let (stored, _) = self.journal.kept.add_file(root.file(&change.path)?, size)?;
        ensure!(stored == content, "it has changed meanwhile");
        Ok(Some(content))
    }

    fn keep_new(&mut self, top: &Location, root: &Root, change: &Change, source: Source<'_>) -> io::Result<()> {
        let new = change.after.as_ref().and_then(|node| Some((node.content()?, node.size())));
        let is_latest = self.is_latest(top, change);
        let (Some(latest), store) = (&mut self.latest, &self.journal.latest) else {
            return new
                .filter(|_| change.needs_content())
                .map_or(Ok(()), |(content, _)| self.journal.kept.link(&source(change), content));
        };
        let location = top.with(change.path.clone());
        let old = match change.after.clone().filter(|_| change.needs_content() || is_latest) {
            Some(node) => latest.insert(location, node),
            None => latest.remove(&location),
        };
        if !change.needs_content() && new.is_some() {
            return Ok(());
        }
        let old = old.filter(|_| is_latest).and_then(|node| Some((node.content()?, node.size())));
        let unused = old.filter(|(content, _)| {
            self.uses.get_mut(content).is_some_and(|uses| std::mem::replace(uses, *uses - 1) == 1)
        });
        if let Some((content, size)) = unused {
            self.uses.remove(&content);
            self.latest_bytes -= size;
        }
        if let Some((content, size)) = new {
            let uses = self.uses.entry(content).or_default();
            self.latest_bytes += if *uses == 0 { size } else { 0 };
            *uses += 1;
            match unused {
                Some((old, _)) if change.is_append => {
                    io::copy(
                        &mut File::open(source(change))?,
                        &mut File::options().append(true).open(store.path(old))?,
                    )?;
                    store.link(&store.path(old), content)?;
                }
                _ if change.is_append => drop(store.add_file(root.file(&change.path)?, size)?),
                _ => store.link(&source(change), content)?,
            }
        }
        unused.map_or(Ok(()), |(old, _)| fs::remove_file(store.path(old)))
    }

    /// `replace` makes or removes the repository itself, which is all of `change`.
    pub fn repository(
        &self,
        checkout: &Location,
        change: &FactChange,
        replace: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        self.journal.add(vec![Entry::Fact { checkout: checkout.clone(), change: change.clone() }], &[])?;
        replace().inspect_err(|_| drop(self.journal.take_back(vec![0])))
    }

    /// `apply` makes the changes. `remaining` are commits that stay in the repository, and so need no copy.
    pub fn facts(
        &mut self,
        checkout: &Location,
        (repository, remaining): (&Repository, &BTreeSet<BString>),
        changes: &[FactChange],
        apply: impl FnOnce() -> Failures,
    ) -> Failures {
        let mut entries: Vec<_> =
            changes.iter().map(|change| Entry::Fact { checkout: checkout.clone(), change: change.clone() }).collect();
        let recorded = self.keep_objects(repository, remaining, changes).and_then(|pack| {
            entries.extend(pack.map(|content| Entry::Pack { checkout: checkout.clone(), content }));
            self.journal.add(entries, pack.as_slice())
        });
        if let Err(error) = recorded {
            return changes.iter().map(|change| (change.key.clone(), format!("{error:#}"))).collect();
        }
        let failures = apply();
        // Without it, an undo finds that there is nothing to do.
        let _ = self
            .journal
            .take_back((0..changes.len()).filter(|place| failures.contains_key(&changes[*place].key)).collect());
        failures
    }

    /// Packs the objects that only the replaced facts have.
    fn keep_objects(
        &self,
        repository: &Repository,
        remaining: &BTreeSet<BString>,
        changes: &[FactChange],
    ) -> Result<Option<Hash>> {
        let (index, others): (Vec<_>, Vec<_>) =
            changes.iter().filter(|it| it.before.is_some()).partition(|it| matches!(it.key, Key::Index(_)));
        let old_objects = |change: &&FactChange| revisions::of(&change.key, &change.before);
        let mut wanted: BTreeSet<_> =
            others.iter().flat_map(old_objects).filter(|id| !remaining.contains(id)).collect();
        if !index.is_empty() {
            // With no commit yet, all that is in the index is staged.
            let staged = repository.ask(&["diff-index", "--cached", "--name-only", "-z", "HEAD", "--"], b"").ok();
            let staged: Option<BTreeSet<_>> = staged.as_ref().map(|paths| paths.split_str("\0").collect());
            let is_staged = |it: &&&FactChange| matches!(&it.key, Key::Index(path) if staged.as_ref().is_none_or(|all| all.contains(path.as_bytes())));
            wanted.extend(index.iter().filter(is_staged).flat_map(old_objects));
        }
        if wanted.is_empty() {
            return Ok(None);
        }
        let objects = repository.reachable(&[lines("", wanted), lines("^", remaining)].concat())?;
        if objects.is_empty() {
            return Ok(None);
        }
        let mut pack = tempfile::NamedTempFile::new_in(&self.journal.directory)?;
        repository.pack(&objects, &mut pack)?;
        Ok(Some(self.journal.kept.add_file(pack.reopen()?, pack.as_file().metadata()?.len())?.0))
    }
}

/// The commits that branches and tags will be at once `changes` are made to `facts`. Other refs come and go.
pub fn remaining_commits(facts: Option<&yolo_sync::git::Facts>, changes: &[FactChange]) -> BTreeSet<BString> {
    let mut refs: BTreeMap<_, _> =
        facts.into_iter().flat_map(|facts| facts.range(Key::Ref("refs/".into())..Key::Stashes)).collect();
    for FactChange { key, after, .. } in
        changes.iter().filter(|it| matches!(&it.key, Key::Ref(name) if name.starts_with("refs/")))
    {
        match after {
            Some(value) => refs.insert(key, value),
            None => refs.remove(key),
        };
    }
    refs.into_iter().flat_map(|(key, value)| key.objects(value)).collect()
}
