//! The part of an undo that is in git. A fact goes back only if it is still as the agent has left it.

use super::{changes::Past, diff};
use crate::{
    state::{
        Project,
        journal::{Entry, Location},
    },
    workspace::{
        describe,
        land::{Lander, remaining_commits},
        pass::{add_pack, is_partial, lacking},
    },
};
use anyhow::{Context, Result};
use bstr::BString;
use std::{collections::BTreeMap, fs::File};
use yolo_sync::git::{FactChange, Facts, Failures, Key, Kind, Repository, stashes, symbolic_target};

type Plan = BTreeMap<Location, Vec<FactChange>>;

/// Adds to `left` what stays, and why.
pub fn plan(past: &Past, project: &Project, is_selected: &dyn Fn(&Location) -> bool, left: &mut Vec<String>) -> Plan {
    let mut by_checkout = BTreeMap::<_, Vec<_>>::new();
    for (checkout, change) in past.facts().rev() {
        let location =
            if let Key::Index(path) = &change.key { &checkout.with(checkout.path.join(path)) } else { checkout };
        by_checkout.entry(checkout).or_default().extend(is_selected(location).then_some(change));
    }
    let own: Vec<_> = by_checkout.keys().map(|checkout| checkout.absolute(&project.workspace)).collect();
    let mut plan = Plan::new();
    for (checkout, changes) in by_checkout {
        let existence: Vec<_> = changes.iter().filter(|change| change.key == Key::Repository).collect();
        let wanted_kind = existence.last().map(|change| change.before.clone());
        let Ok((now, repository)) =
            Repository::open(&checkout.absolute(&project.workspace)).and_then(|it| Ok((it.facts(None)?, it)))
        else {
            let made =
                wanted_kind.flatten().map(|kind| FactChange { key: Key::Repository, before: None, after: Some(kind) });
            plan.extend(made.map(|change| (checkout.clone(), vec![change])));
            continue;
        };
        let elsewhere =
            repository.checked_out().unwrap_or_default().into_iter().filter(|(_, place)| !own.contains(place));
        let (wanted, stuck) =
            taken_back(&now, &changes, &Vec::from_iter(elsewhere.map(|(branch, _)| Key::Ref(branch))));
        let mut steps: Vec<_> = changes
            .iter()
            .map(|change| &change.key)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .filter(|key| now.get(*key) != wanted.get(*key))
            .map(|key| FactChange { key: key.clone(), before: now.get(key).cloned(), after: wanted.get(key).cloned() })
            .collect();
        let is_worktree = repository.own != repository.common;
        let has_refs =
            wanted.keys().any(|key| matches!(key, Key::Ref(name) if name.starts_with("refs/")) || *key == Key::Stashes);
        if wanted_kind == Some(None) && stuck.is_empty() && (is_worktree || !has_refs) {
            steps.push(FactChange { key: Key::Repository, before: existence[0].after.clone(), after: None });
        }
        let told = stuck.into_iter().filter(|(key, _)| diff::is_worth_a_line(key));
        left.extend(told.map(|(key, why)| {
            format!("{} is left as it is, since {why}", describe::fact(checkout, &key, &project.workspace))
        }));
        plan.extend((!steps.is_empty()).then(|| (checkout.clone(), steps)));
    }
    plan
}

/// The facts without `changes`, which are the newest first; and why each that can't go back is so.
fn taken_back(
    now: &Facts,
    changes: &[&FactChange],
    in_other_worktrees: &[Key],
) -> (Facts, BTreeMap<Key, &'static str>) {
    let (mut wanted, mut stuck) = (now.clone(), BTreeMap::new());
    for FactChange { key, before, after } in changes.iter().filter(|change| change.key != Key::Repository) {
        let value = match wanted.get(key) {
            value if value == before.as_ref() || stuck.contains_key(key) => continue,
            value if *key == Key::Stashes => stashes_without(value, before, after),
            value if value == after.as_ref() && !in_other_worktrees.contains(key) => before.clone(),
            value => {
                stuck.insert(
                    key.clone(),
                    if value == after.as_ref() {
                        "another worktree has it checked out"
                    } else {
                        "you have changed it too"
                    },
                );
                continue;
            }
        };
        wanted.remove(key);
        wanted.extend(value.map(|value| (key.clone(), value)));
    }
    // A branch of the agent's that the user has switched to stays, unless it has the repository's first commits.
    let branch = wanted.get(&Key::Ref("HEAD".into())).and_then(|head| Some(Key::Ref(symbolic_target(head)?.into())));
    let has_branches = wanted.keys().any(|key| matches!(key, Key::Ref(name) if name.starts_with("refs/heads/")));
    if let Some((branch, value)) = branch
        .filter(|it| has_branches && !wanted.contains_key(it))
        .and_then(|it| now.get(&it).map(|value| (it, value)))
    {
        wanted.insert(branch.clone(), value.clone());
        stuck.insert(branch, "you have it checked out");
    }
    (wanted, stuck)
}

/// The user's own stashes stay, wherever they are in the list.
fn stashes_without(now: Option<&BString>, before: &Option<BString>, after: &Option<BString>) -> Option<BString> {
    let [now, before, after] =
        [now, before.as_ref(), after.as_ref()].map(|list| Vec::from_iter(list.into_iter().flat_map(|it| stashes(it))));
    let has = |list: &[(&[u8], &[u8])], id: &[u8]| list.iter().any(|(own, _)| *own == id);
    let staying = now.iter().filter(|(id, _)| has(&before, id) || !has(&after, id));
    let returning = before.iter().filter(|(id, _)| !has(&after, id) && !has(&now, id));
    let lines: Vec<_> =
        staying.chain(returning).flat_map(|(id, message)| [id, &b" "[..], message, b"\n"].concat()).collect();
    (!lines.is_empty()).then(|| lines.into())
}

pub fn removes_repository(changes: &[FactChange]) -> bool {
    changes.iter().any(|change| change.key == Key::Repository && change.after.is_none())
}

/// Returns what has failed.
pub fn apply(lander: &mut Lander, past: &Past, project: &Project, plan: Plan) -> Vec<String> {
    let mut failures = Vec::new();
    // A worktree is made after its main checkout, and is removed before it.
    let (going, others): (Vec<_>, Vec<_>) = plan.into_iter().partition(|(_, changes)| removes_repository(changes));
    for (checkout, changes) in going.into_iter().rev().chain(others) {
        match apply_one(lander, past, project, &checkout, changes) {
            Ok(failed) => failures.extend(
                failed
                    .iter()
                    .map(|(key, cause)| format!("{}: {cause}", describe::fact(&checkout, key, &project.workspace))),
            ),
            Err(error) => {
                failures.push(format!("{}: {error:#}", describe::fact(&checkout, &Key::Repository, &project.workspace)))
            }
        }
    }
    failures
}

fn apply_one(
    lander: &mut Lander,
    past: &Past,
    project: &Project,
    checkout: &Location,
    changes: Vec<FactChange>,
) -> Result<Failures> {
    let work_tree = checkout.absolute(&project.workspace);
    let (existence, changes): (Vec<_>, Vec<_>) = changes.into_iter().partition(|change| change.key == Key::Repository);
    let mut failures = Failures::new();
    if !changes.is_empty() {
        let repository = Repository::open(&work_tree)?;
        let now = repository.facts(None)?;
        if !lacking(&repository, &changes)?.is_empty() {
            for entry in &past.entries {
                if let Entry::Pack { checkout: own, content } = entry
                    && own == checkout
                {
                    // One that is not needed may build on what is gone too. What is still missing then fails by itself.
                    let _ = add_pack(
                        &repository,
                        File::open(past.stored(*content).context("the journal has lost its objects")?)?,
                        is_partial(Some(&now)),
                    );
                }
            }
        }
        let remaining = remaining_commits(Some(&now), &changes);
        failures = lander.facts(checkout, (&repository, &remaining), &changes, || repository.apply(&changes));
    }
    if let Some(change) = existence.first().filter(|_| failures.is_empty()) {
        let replace = || match change.after.as_ref().and_then(|kind| Kind::parse(kind)) {
            Some(kind) => Repository::create(&work_tree, &kind, checkout.root(&project.workspace)).map(drop),
            None => Repository::remove(&work_tree),
        };
        lander.repository(checkout, change, replace)?;
    }
    Ok(failures)
}
