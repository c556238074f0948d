//! Carries the changes of repositories.

use super::{
    objects, offers,
    state::{Item, Lane, Moment, Session, Stage},
};
use crate::{
    state::held::{Reason, What},
    workspace::{judge::Verdict, land::remaining_commits, revisions},
};
use anyhow::Result;
use bstr::BString;
use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};
use yolo_sync::{
    RelPath,
    git::{FactChange, Facts, Failures, Key, Kind, OwnFile},
    link::is_garbled,
    messages::GitTask,
    plan::{Step, Versions},
};

const ASK_REMOTES_EVERY: Duration = Duration::from_secs(5);

/// The changes that are to land in each checkout.
pub type Batches = Vec<(RelPath, Vec<FactChange>)>;

fn item(checkout: &RelPath, key: &Key) -> Item {
    (checkout.clone(), Some(key.clone()))
}

/// Does all but change the host's facts.
pub fn prepare(lane: &mut Lane, session: &mut Session) -> Result<Batches> {
    let mut batches = Batches::new();
    let mut checkouts =
        Vec::from_iter(lane.share.pairs.iter().filter(|(_, pair)| !pair.differences.is_empty()).map(|it| it.0.clone()));
    // A worktree needs the objects and branches of its main checkout.
    checkouts.sort_by_cached_key(|checkout| lane.share.main_checkout(checkout) != *checkout);
    for checkout in checkouts {
        let existence = lane.share.differing_fact(&checkout, &Key::Repository).filter(|it| it.host != it.copy).cloned();
        let changes = match existence {
            None if lane.share.host_facts(&checkout).is_none() => {
                lane.share.reset_repository(&checkout, Facts::new());
                continue;
            }
            None => prepare_facts(lane, session, &checkout, false)?,
            Some(_) if !lane.is_due(&item(&checkout, &Key::Repository), session.moment) => continue,
            Some(versions) => prepare_existence(lane, session, &checkout, versions)?,
        };
        batches.extend((!changes.is_empty()).then_some((checkout, changes)));
    }
    Ok(batches)
}

/// Only one side has this repository, or the two are of different kinds.
fn prepare_existence(
    lane: &mut Lane,
    session: &mut Session,
    checkout: &RelPath,
    versions: Versions<BString>,
) -> Result<Vec<FactChange>> {
    let change = FactChange { key: Key::Repository, before: versions.host.clone(), after: versions.copy.clone() };
    let is_live = session.moment != Moment::Start;
    match (&versions.host, &versions.copy, versions.step()) {
        (None, Some(kind), Step::Out) => {
            lane.judge.follow(&lane.share);
            let verdict = lane.judge.new_repository(&lane.share, checkout, kind);
            if let Verdict::Stay(Some(why)) = &verdict {
                lane.staying.insert(item(checkout, &Key::Repository), why.clone());
            }
            return Ok(Vec::from_iter((is_live && verdict == Verdict::Land).then_some(change)));
        }
        // The user's repository is never removed. One that the agent has made goes when its directory does.
        (Some(_), None, _) if !lane.share.has_directory_in_copy(checkout) => {
            let is_removed =
                lane.share.differences.get(checkout).is_some_and(|it| it.agreed.is_some() && it.copy.is_none());
            let is_empty = lane.share.side.known.index.names(checkout).all(|name| name == b".git");
            return Ok(Vec::from_iter(
                (is_live && is_removed && is_empty && lane.share.pairs[checkout].is_agents).then_some(change),
            ));
        }
        _ => {}
    }

    let kind = versions.host.unwrap_or_default();
    match session.copy.ask_git((lane.number, checkout), GitTask::Replace, &kind[..])? {
        Ok(facts) => {
            let mut facts: Facts =
                postcard::from_bytes(&facts).ok().filter(|facts: &Facts| facts.len() < 100).ok_or_else(is_garbled)?;
            facts.retain(|key, value| key.is_valid(Some(value)));
            lane.share.reset_repository(checkout, facts);
            session.has_progressed = true;
            let is_whole = matches!(Kind::parse(&kind), Some(Kind::Sha1 | Kind::Sha256));
            if kind.is_empty() { Ok(Vec::new()) } else { prepare_facts(lane, session, checkout, is_whole) }
        }
        Err(error) => {
            lane.fail(item(checkout, &Key::Repository), format!("{error:#}"), Stage::Inward);
            Ok(Vec::new())
        }
    }
}

fn prepare_facts(lane: &mut Lane, session: &mut Session, checkout: &RelPath, is_new: bool) -> Result<Vec<FactChange>> {
    let with = |lane: &Lane, wanted: Step| {
        let differences =
            lane.share.pairs[checkout].differences.iter().filter(|(_, versions)| versions.step() == wanted);
        let change = |(key, it): (&Key, &Versions<BString>)| {
            let [before, after] = if wanted == Step::In { [&it.copy, &it.host] } else { [&it.host, &it.copy] };
            FactChange { key: key.clone(), before: before.clone(), after: after.clone() }
        };
        Vec::from_iter(differences.map(change))
    };
    let due = |lane: &Lane, moment: Moment, mut changes: Vec<FactChange>| {
        changes.retain(|change| lane.failures.is_empty() || lane.is_due(&item(checkout, &change.key), moment));
        changes
    };
    with(lane, Step::Agree).iter().for_each(|change| lane.share.agree_on_fact(checkout, &change.key));
    let (mut outward, mut conflicts) =
        (due(lane, session.moment, with(lane, Step::Out)), due(lane, session.moment, with(lane, Step::Conflict)));
    // Git can check a shallow clone's commits only once it knows where they end.
    let shallow = outward.iter().find(|change| change.key == Key::File(OwnFile::Shallow)).cloned();
    if let Some(shallow) = shallow.filter(|_| session.moment != Moment::Start)
        && judge(lane, session, checkout, std::slice::from_ref(&shallow))?.get(&shallow.key) == Some(&Verdict::Land)
    {
        return Ok(vec![shallow]);
    }
    if !outward.is_empty() {
        lane.judge.follow(&lane.share);
    }
    fetch_objects(lane, session, checkout, &mut outward)?;
    fetch_objects(lane, session, checkout, &mut conflicts)?;
    let mut verdicts = judge(lane, session, checkout, &outward)?;

    // A yes can land these too, so the question must tell what that would bring.
    let of_conflicts = judge(lane, session, checkout, &conflicts)?;
    let with_verdict = |change: FactChange| Some((of_conflicts.get(&change.key)?.clone(), change, Reason::Conflict));
    let mut overruled: Vec<_> = conflicts.into_iter().filter_map(with_verdict).collect();
    let mut landing = Vec::new();
    for change in outward {
        let what = |paths| What::Fact { change: change.clone(), paths, kept_as: Vec::new() };
        let is_start = session.moment == Moment::Start;
        match verdicts.remove(&change.key) {
            Some(Verdict::Land) if is_start => overruled.push((Verdict::Land, change, Reason::CutShort)),
            Some(Verdict::Land) => landing.push(change),
            Some(verdict @ Verdict::Ask(..))
                if is_start && session.has_declined(&lane.location(checkout), &what(Vec::new())) =>
            {
                overruled.push((verdict, change, Reason::CutShort));
            }
            Some(Verdict::Ask(reason, paths)) => {
                lane.waiting
                    .insert(item(checkout, &change.key), session.offer(lane.location(checkout), what(paths), reason));
            }
            Some(Verdict::Stay(why)) => lane.staying.extend(why.map(|why| (item(checkout, &change.key), why))),
            None => {}
        }
    }
    offers::overrule_facts(lane, session, checkout, overruled)?;

    let inward = due(lane, session.moment, with(lane, Step::In));
    if !inward.is_empty() {
        let mut failures = match objects::send(lane, session, checkout, &inward, is_new)? {
            Ok(()) => session.copy.apply_facts((lane.number, checkout), &inward)?,
            Err(error) => Err(error),
        };
        for FactChange { key, .. } in inward {
            match failures.as_mut().map(|failures| failures.remove(&key)) {
                Ok(None) => {
                    lane.share.agree_on_fact(checkout, &key);
                    session.has_progressed = true;
                }
                Ok(Some(cause)) => lane.fail(item(checkout, &key), format!("{cause:.300}"), Stage::Inward),
                Err(error) => lane.fail(item(checkout, &key), format!("{error:#}"), Stage::Inward),
            }
        }
    }
    Ok(landing)
}

/// Takes out of `changes` those whose objects can't be had, so that one bad ref holds up no other.
fn fetch_objects(
    lane: &mut Lane,
    session: &mut Session,
    checkout: &RelPath,
    changes: &mut Vec<FactChange>,
) -> Result<()> {
    const MOST_TRIES: usize = 30;
    let new: Vec<_> =
        changes.iter().filter(|change| change.after.is_some() && !lane.judge.has_stopped(checkout, change)).collect();
    let Some(Err(error)) = (!new.is_empty()).then(|| objects::fetch(lane, session, checkout, &new)).transpose()? else {
        return Ok(());
    };
    let mut failed = Failures::new();
    let is_index = |change: &&FactChange| matches!(change.key, Key::Index(_));
    for (number, group) in new.chunk_by(|one, next| is_index(one) && is_index(next)).enumerate() {
        let cause = match number < MOST_TRIES && group.len() < new.len() {
            true => objects::fetch(lane, session, checkout, group)?.err().map(|error| format!("{error:#}")),
            false => Some(format!("{error:#}")),
        };
        failed.extend(group.iter().filter_map(|change| Some((change.key.clone(), cause.clone()?))));
    }
    changes.retain(|change| !failed.contains_key(&change.key));
    failed.into_iter().for_each(|(key, cause)| lane.fail(item(checkout, &key), cause, Stage::Judging));
    Ok(())
}

/// A change that gets no verdict has failed.
fn judge(
    lane: &mut Lane,
    session: &mut Session,
    checkout: &RelPath,
    changes: &[FactChange],
) -> Result<BTreeMap<Key, Verdict>> {
    if changes.is_empty() {
        return Ok(BTreeMap::new());
    }
    let verdicts = lane.judge.facts(&lane.share, checkout, changes).unwrap_or_else(|error| {
        changes.iter().for_each(|change| lane.fail(item(checkout, &change.key), format!("{error:#}"), Stage::Judging));
        BTreeMap::new()
    });
    let is_stopped = |change: &&FactChange| {
        matches!(&change.key, Key::Ref(name) if name.starts_with("refs/remotes/"))
            && verdicts.get(&change.key).is_some_and(|verdict| *verdict != Verdict::Land)
    };
    if lane.location(checkout).absolute(&session.project.workspace) == session.project.workspace {
        for commit in changes.iter().filter(is_stopped).flat_map(|change| change.after.clone()) {
            // An earlier session has asked about what it has left.
            lane.fetched.entry(commit).or_insert(session.moment == Moment::Start);
        }
        ask_remotes(lane, session, checkout);
    }
    Ok(verdicts)
}

/// What the agent has fetched may be what the user's team has put on a default branch.
fn ask_remotes(lane: &mut Lane, session: &mut Session, checkout: &RelPath) {
    if lane.fetched.values().all(|is_asked| *is_asked) {
        return;
    }
    if session.moment == Moment::Live && session.asked_remotes.is_some_and(|time| time.elapsed() < ASK_REMOTES_EVERY) {
        session.must_look_again = true;
        return;
    }
    session.asked_remotes = Some(Instant::now());
    lane.fetched.values_mut().for_each(|is_asked| *is_asked = true);
    let vouched = lane.judge.history.vouched.entry(checkout.clone()).or_default();
    for commit in objects::default_branches(&session.remotes) {
        if vouched.insert(commit) {
            lane.share.epoch += 1;
            session.has_progressed = true;
        }
    }
}

/// Makes the agent's git refuse the branches of the user's other worktrees, as the user's own does.
pub fn reserve_branches(lane: &Lane, session: &mut Session) -> Result<()> {
    let (share, top) = (&lane.share, RelPath::default());
    let Some(repository) =
        share.side.known.repositories.checkouts().find(|it| it.is_top()).and(share.repository(&top).ok())
    else {
        return Ok(());
    };
    let mut branches = repository.checked_out().unwrap_or_default();
    branches.retain(|(_, place)| !place.starts_with(&share.side.root.path));
    // If this fails, a change to such a branch still waits.
    let _ = session.copy.ask_git((lane.number, &top), GitTask::Reserve, &postcard::to_stdvec(&branches)?[..])?;
    Ok(())
}

/// Call it with the checkout locked.
pub fn land(lane: &mut Lane, session: &mut Session, batches: Batches) {
    for (checkout, changes) in batches {
        let mut failures = match land_one(lane, session, &checkout, &changes) {
            Ok(failures) => failures,
            Err(error) => changes.iter().map(|change| (change.key.clone(), format!("{error:#}"))).collect(),
        };
        lane.share.epoch += 1;
        for FactChange { key, before, .. } in changes {
            if let Some(cause) = failures.remove(&key) {
                lane.share.side.suspects.git = true;
                lane.fail(item(&checkout, &key), cause, Stage::Landing);
                continue;
            }
            session.other_bytes += before.as_ref().map_or(0, |value| value.len() as u64) + 256;
            if matches!(&key, Key::Ref(name) if !name.starts_with("refs/remotes/")) || key == Key::Stashes {
                let vouched = lane.judge.history.vouched.entry(lane.share.main_checkout(&checkout)).or_default();
                vouched.extend(revisions::of(&key, &before));
            }
            lane.share.agree_on_fact(&checkout, &key);
            session.has_progressed = true;
        }
    }
}

fn land_one(lane: &mut Lane, session: &mut Session, checkout: &RelPath, changes: &[FactChange]) -> Result<Failures> {
    let (location, share) = (lane.location(checkout), &mut lane.share);
    let lander = session.lander()?;
    share.side.is_unsaved = true;
    if let [change @ FactChange { key: Key::Repository, after, .. }] = changes {
        lander.repository(&location, change, || share.replace_repository(checkout, after.as_ref()))?;
        return Ok(Failures::new());
    }
    let repository = share.repository(checkout)?;
    let remaining = remaining_commits(share.host_facts(&share.main_checkout(checkout)), changes);
    let repositories = &mut share.side.known.repositories;
    Ok(lander
        .facts(&location, (&repository, &remaining), changes, || repositories.apply(checkout, &repository, changes)))
}
