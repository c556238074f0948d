//! The repositories of one side, as they were last read.

use super::{
    apply::Failures,
    facts::{self, FactChange, Facts, Key, Kind},
    repository::Repository,
};
use crate::{node::Hash, path::RelPath};
use anyhow::{Context, Result};
use bstr::BString;
use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
    sync::OnceLock,
    time::SystemTime,
};

/// What the host keeps from the copy.
pub trait GitRules: Sync {
    fn is_allowed(&self, _repository: &Repository) -> bool {
        true
    }

    fn withhold(&self, _checkout: &RelPath, _repository: &Repository, _facts: &mut Facts) -> Result<()> {
        Ok(())
    }
}

/// By the paths of their checkouts.
#[derive(Default, Serialize, Deserialize)]
pub struct Repositories {
    all: BTreeMap<RelPath, Known>,
    #[serde(skip)]
    has_looked: bool,
    /// Why each that can't be read is so.
    #[serde(skip)]
    pub troubles: BTreeMap<RelPath, String>,
}

#[derive(Default, Serialize, Deserialize)]
struct Known {
    identity: Option<(u64, Option<SystemTime>)>,
    /// While it has this fingerprint, and is a worktree of this checkout, it need not be read again.
    stamp: Option<(Hash, Option<RelPath>)>,
    facts: LazyFacts,
}

impl Repositories {
    pub fn checkouts(&self) -> impl Iterator<Item = &RelPath> {
        self.all.keys()
    }

    pub fn facts(&self, checkout: &RelPath) -> Option<&Facts> {
        self.all.get(checkout).map(|known| known.facts.get())
    }

    /// Each repository will be read again.
    pub fn distrust(&mut self) {
        self.all.values_mut().for_each(|known| known.stamp = None);
    }

    /// Returns the changes, and whether anything was read. A repository that was made anew is first reported as gone. One
    /// that can't be read stays as it was known, except at the first look.
    pub(crate) fn look(
        &mut self,
        top: &Path,
        checkouts: &BTreeSet<RelPath>,
        rules: &dyn GitRules,
        watch: &(dyn Fn(&Path) + Sync),
    ) -> (Vec<(RelPath, Vec<FactChange>)>, bool) {
        let open = |checkout: &RelPath| {
            watch(&checkout.within(top).join(".git"));
            Repository::open(&checkout.within(top)).ok().filter(|repository| rules.is_allowed(repository))
        };
        let opened: BTreeMap<_, _> =
            checkouts.iter().filter_map(|checkout| Some((checkout, open(checkout)?))).collect();
        let mut mains = BTreeMap::new();
        for is_main in [true, false] {
            for (checkout, repository) in opened.iter().filter(|(_, it)| (it.own == it.common) == is_main) {
                mains.entry(&repository.common).or_insert(*checkout);
            }
        }
        let read = |(checkout, repository): (&&RelPath, &Repository)| {
            let main = Some(mains[&repository.common]).filter(|main| main != checkout);
            let read = read_if_changed(self.all.get(*checkout), checkout, repository, main, rules, watch);
            read.transpose().map(|read| ((*checkout).clone(), read))
        };
        let read: Vec<_> = opened.par_iter().filter_map(read).collect();

        let is_first = !std::mem::replace(&mut self.has_looked, true);
        let is_replaced = |checkout: &RelPath, known: &Known| match read.iter().find(|(own, _)| own == checkout) {
            Some((_, Ok(new))) => new.identity != known.identity,
            Some((_, Err(_))) => is_first,
            None => !checkouts.contains(checkout) || (is_first && !opened.contains_key(checkout)),
        };
        let gone = self.all.extract_if(.., |checkout, known| is_replaced(checkout, known));
        let mut changes: Vec<_> =
            gone.map(|(checkout, known)| (checkout, facts::changes(known.facts.get(), &Facts::new()))).collect();
        let has_read = !read.is_empty() || !changes.is_empty();
        self.troubles.retain(|checkout, _| checkouts.contains(checkout));
        for (checkout, new) in read {
            match new {
                Ok(new) => {
                    let old = self.all.remove(&checkout).unwrap_or_default();
                    changes.push((checkout.clone(), facts::changes(old.facts.get(), new.facts.get())));
                    self.troubles.remove(&checkout);
                    self.all.insert(checkout, new);
                }
                Err(error) => drop(self.troubles.insert(checkout, format!("{error:#}"))),
            }
        }
        changes.retain(|(_, changes)| !changes.is_empty());
        (changes, has_read)
    }

    /// Makes a repository, or with no `kind` removes it. Returns the facts that it then has.
    pub fn replace(&mut self, top: &Path, checkout: &RelPath, kind: Option<&[u8]>) -> Result<Facts> {
        let Some(kind) = kind else {
            self.all.remove(checkout);
            return Repository::remove(&checkout.within(top)).map(|()| Facts::new());
        };
        let kind = Kind::parse(kind).context("that is no kind of repository")?;
        let repository = Repository::create(&checkout.within(top), &kind, top)?;
        let facts = repository.facts(if let Kind::WorktreeOf(main) = &kind { Some(main) } else { None })?;
        self.all.insert(
            checkout.clone(),
            Known { identity: repository.identity(), stamp: None, facts: facts.clone().into() },
        );
        Ok(facts)
    }

    /// As `Repository::apply`. The changes that were made will not be reported by the next look.
    pub fn apply(&mut self, checkout: &RelPath, repository: &Repository, changes: &[FactChange]) -> Failures {
        let failures = repository.apply(changes);
        if let Some(known) = self.all.get_mut(checkout) {
            let mut facts = std::mem::take(&mut known.facts).into_facts();
            for FactChange { key, after, .. } in changes.iter().filter(|change| !failures.contains_key(&change.key)) {
                match after.clone().filter(|_| *key != Key::Repository) {
                    Some(value) => facts.insert(key.clone(), value),
                    None => facts.remove(key),
                };
            }
            (known.facts, known.stamp) = (facts.into(), None);
        }
        failures
    }
}

fn read_if_changed(
    known: Option<&Known>,
    checkout: &RelPath,
    repository: &Repository,
    main: Option<&RelPath>,
    rules: &dyn GitRules,
    watch: &dyn Fn(&Path),
) -> Result<Option<Known>> {
    // The facts are read one by one, and git may be at work meanwhile.
    for _ in 0..3 {
        let (identity, (fingerprint, is_settled)) = (repository.identity(), repository.fingerprint(watch));
        let stamp = Some((fingerprint, main.cloned()));
        if known.is_some_and(|known| known.stamp == stamp) {
            return Ok(None);
        }
        let facts = repository.facts(main);
        if repository.fingerprint(&|_| {}).0 == fingerprint {
            let mut facts = facts?;
            rules.withhold(checkout, repository, &mut facts)?;
            return Ok(Some(Known { identity, stamp: stamp.filter(|_| is_settled), facts: facts.into() }));
        }
    }
    anyhow::bail!("git keeps changing it")
}

/// To decode a large index takes a while, and most starts don't need it.
#[derive(Default)]
struct LazyFacts {
    encoded: BString,
    decoded: OnceLock<Facts>,
}

impl LazyFacts {
    fn get(&self) -> &Facts {
        self.decoded.get_or_init(|| postcard::from_bytes(&self.encoded).unwrap_or_default())
    }

    fn into_facts(self) -> Facts {
        self.get();
        self.decoded.into_inner().unwrap_or_default()
    }
}

impl From<Facts> for LazyFacts {
    fn from(facts: Facts) -> Self {
        Self { encoded: BString::default(), decoded: facts.into() }
    }
}

impl Serialize for LazyFacts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.encoded.is_empty() {
            return serializer.serialize_bytes(&postcard::to_stdvec(self.get()).map_err(serde::ser::Error::custom)?);
        }
        serializer.serialize_bytes(&self.encoded)
    }
}

impl<'de> Deserialize<'de> for LazyFacts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self { encoded: BString::deserialize(deserializer)?, decoded: OnceLock::new() })
    }
}
