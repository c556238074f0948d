//! Keeps what has not landed, for `yolo review`.

use super::state::{Lane, Moment, Session, Stage};
use crate::{
    host::files,
    state::{
        held::{Held, Offer, Reason, What},
        journal::Location,
    },
    workspace::{
        describe,
        judge::{Verdict, known_commits},
        kept_refs,
        revisions::{self, lines},
        share::Share,
    },
};
use anyhow::Result;
use std::{
    collections::{BTreeMap, BTreeSet},
    mem,
};
use yolo_sync::{
    Hash, Node, RelPath, database,
    git::{FactChange, Key},
    write::Change,
};

/// Past these, a change stays in the copy alone.
const MOST_OFFERS: usize = 10_000;
const MOST_BYTES: u64 = 1 << 30;
const NOT_KEPT: &str = "it waits for your review, but too much does already to keep a copy of it";

impl Session {
    pub fn has_declined(&self, location: &Location, what: &What) -> bool {
        let offer = self.offer(location.clone(), what.clone(), Reason::CutShort);
        self.on_record.iter().any(|own| own.declined.is_some() && own.is_like(&offer))
    }
}

/// Fetches the contents of `offers` as far as there is room for them, and takes out the offers that got none.
fn fetch(lane: &Lane, session: &mut Session, offers: &mut Vec<Offer>) -> Result<()> {
    let held = Held::load(&session.project)?;
    let stored: u64 = held.offers.iter().filter_map(Offer::node).map(Node::size).sum();
    let (mut room, mut count) = (
        MOST_BYTES.saturating_sub(stored).min(files::free_bytes(&session.project.state)? / 2),
        held.open_offers().count(),
    );
    let is_stored = |offer: &Offer| {
        offer
            .node()
            .and_then(|it| Some((it.content()?, it.size())))
            .is_none_or(|(hash, size)| held.objects.has(hash, size))
    };
    // Deletions come last.
    offers.sort_by_key(|offer| {
        offer.node().map_or(if offer.what == What::File(None) { u64::MAX } else { 0 }, Node::size)
    });
    for offer in offers.iter_mut().filter(|offer| matches!(offer.what, What::File(_))) {
        offer.replaces = lane.share.side.known.index.get(&offer.location.path).and_then(Node::content);
    }
    offers.retain(|offer| {
        let left = room
            .checked_sub(offer.node().filter(|_| !is_stored(offer)).map_or(0, Node::size))
            .filter(|_| count < MOST_OFFERS);
        left.map(|left| (room, count) = (left, count + 1)).is_some()
    });
    let mut changes: Vec<_> = offers.iter().filter(|offer| !is_stored(offer)).map(as_change).collect();
    let failures = session.copy.fetch(lane.number, &lane.share.side.root, &mut changes)?;
    offers.retain(|offer| offer.node().is_none() || !failures.contains_key(&offer.location.path));
    Ok(())
}

fn as_change(offer: &Offer) -> Change {
    Change::new(offer.location.path.clone(), None, offer.node().cloned())
}

/// Puts `new` on record, once `keeps` has said of each that is there whether it stays. What one of those that go has kept
/// under `refs/yolo/` goes with it.
fn change_record(session: &mut Session, new: Vec<Offer>, mut keeps: impl FnMut(&mut Offer) -> bool) -> Result<()> {
    let _lock = session.project.lock_checkout()?;
    let mut held = Held::load(&session.project)?;
    let withdrawn: Vec<_> = held.offers.extract_if(.., |offer| !keeps(offer)).collect();
    for mut offer in new {
        if let Some(content) =
            offer.node().and_then(Node::content).filter(|content| !held.objects.path(*content).exists())
        {
            held.objects.link(&session.copy.fetched(&as_change(&offer)), content)?;
        }
        kept_refs::keep(&mut offer, &session.project.workspace);
        match held
            .offers
            .iter_mut()
            .find(|own| own.is_like(&offer) && own.home.as_ref().is_none_or(|home| *home == session.home))
        {
            Some(own) if session.moment == Moment::Start => own.home = offer.home,
            // A no was to the earlier change alone. One that is still open was not seen beside the user's later edit.
            Some(own) if own.declined.is_some() => *own = offer,
            Some(own) => *own = Offer { replaces: own.replaces, ..offer },
            None => held.offers.push(offer),
        }
    }
    held.save()?;
    withdrawn.iter().for_each(|offer| kept_refs::release(offer, &held, &session.project.workspace));
    session.withdrawn.extend(withdrawn);
    session.on_record = held.offers.into_iter().filter(|offer| offer.home.as_ref() == Some(&session.home)).collect();
    Ok(())
}

/// What waited in a copy that is gone can still be reviewed.
pub fn detach_if_lost(lanes: &mut [Lane], session: &mut Session) -> Result<()> {
    for lane in lanes {
        let (home, root) = (Some(session.home.clone()), lane.share.location.root.clone());
        if mem::take(&mut lane.share.was_lost) && session.on_record.iter().any(|offer| offer.location.root == root) {
            change_record(session, Vec::new(), |offer| {
                offer.home.take_if(|own| Some(&*own) == home.as_ref() && offer.location.root == root);
                true
            })?;
        }
    }
    Ok(())
}

/// Lets the host's version of these files replace the copy's, once that is kept.
pub fn overrule_files(
    lane: &mut Lane,
    session: &mut Session,
    all: Vec<(RelPath, Reason)>,
    verdicts: &BTreeMap<RelPath, Verdict>,
) -> Result<()> {
    let (mut offers, mut settled) = (Vec::new(), Vec::new());
    for (path, reason) in all.into_iter().filter(|(path, _)| lane.is_due(&(path.clone(), None), session.moment)) {
        let versions = &lane.share.differences[&path];
        let is_file = |node: Option<&Node>| node.is_some_and(|node| !node.is_directory());
        // In a conflict, a deletion is not worth a question, unless a database is whole only with it.
        let deletion_counts = reason == Reason::CutShort || database::is_sidecar(&path);
        let is_work = is_file(versions.copy.as_ref())
            || (versions.copy.is_none() && deletion_counts && is_file(versions.shown()));
        if is_work && !Node::are_alike(versions.copy.as_ref(), versions.shown()) {
            let reason = if reason == Reason::CutShort && lane.share.masks.node(&path).is_some() {
                Reason::Masked
            } else {
                reason
            };
            offers.push(Offer {
                home: None,
                risk: verdicts.get(&path).and_then(Verdict::risk),
                ..session.offer(lane.location(&path), What::File(versions.copy.clone()), reason)
            });
        } else {
            settled.push(path);
        }
    }
    if !offers.is_empty() {
        let mut unkept: BTreeSet<_> = offers.iter().map(|offer| offer.location.path.clone()).collect();
        fetch(lane, session, &mut offers)?;
        // An agent that keeps writing such a file has only its newest version kept.
        let sandbox = session.sandbox.clone();
        let renewed: BTreeSet<_> =
            offers.iter().map(|it| it.location.clone()).filter(|it| lane.unreplaced.contains(&it.path)).collect();
        let is_older =
            |own: &Offer| own.reason == Reason::Conflict && own.sandbox == sandbox && renewed.contains(&own.location);
        let kept = change_record(session, offers.clone(), |own| !is_older(own));
        let mut was_cut_short = false;
        for Offer { location, reason, .. } in offers.into_iter().filter(|_| kept.is_ok()) {
            if lane.unreplaced.insert(location.path.clone()) && reason == Reason::Conflict {
                let name = describe::path(&location, &session.project.workspace);
                session.tell_agent(&format!("the user has changed {name} at the same time as you. It has their version now, so make your change again"))?;
            }
            was_cut_short |= reason == Reason::CutShort;
            unkept.remove(&location.path);
            settled.push(location.path);
        }
        if was_cut_short {
            session.tell_agent("some of the last session's changes had not reached the user. They are out of your files now, and come back if the user accepts them")?;
        }
        let cause = kept
            .err()
            .map_or("the agent has another version, which can't be kept".to_owned(), |error| format!("{error:#}"));
        // To forget a deletion loses nothing.
        settled.extend(unkept.extract_if(.., |path| lane.share.in_copy(path).is_none()));
        unkept.into_iter().for_each(|path| lane.fail((path, None), cause.clone(), Stage::Inward));
    }
    settled.iter().for_each(|path| lane.share.give_way(path));
    Ok(())
}

/// Lets the host's value of these facts replace the copy's, once the agent's commits are kept.
pub fn overrule_facts(
    lane: &mut Lane,
    session: &mut Session,
    checkout: &RelPath,
    all: Vec<(Verdict, FactChange, Reason)>,
) -> Result<()> {
    let mut offers = Vec::new();
    for (verdict, change, reason) in &all {
        let is_work = match &change.key {
            Key::Ref(name) if name != "HEAD" && !name.starts_with("refs/heads/") && !name.starts_with("refs/tags/") => {
                false
            }
            _ if *reason == Reason::CutShort => true,
            Key::Ref(_) | Key::Stashes => has_new_commits(&lane.share, checkout, change),
            _ => false,
        };
        let paths = if let Verdict::Ask(_, paths) = verdict { paths.clone() } else { Vec::new() };
        let what = What::Fact { change: change.clone(), paths, kept_as: Vec::new() };
        let offer = session.offer(lane.location(checkout), what, reason.clone());
        offers.extend(is_work.then(|| Offer { home: None, risk: verdict.risk(), ..offer }));
    }
    if let Some(Err(error)) = (!offers.is_empty()).then(|| change_record(session, offers.clone(), |_| true)) {
        all.into_iter().for_each(|(_, change, _)| {
            lane.fail((checkout.clone(), Some(change.key)), format!("{error:#}"), Stage::Inward)
        });
        return Ok(());
    }
    for offer in offers.iter().filter(|offer| offer.reason == Reason::Conflict) {
        let (What::Fact { change, .. }, name) = (&offer.what, describe::offer(offer, &session.project.workspace))
        else {
            continue;
        };
        let own = revisions::of(&change.key, &change.after).pop().unwrap_or_default();
        session.tell_agent(&format!("the user has changed {name} at the same time as you, and theirs counts. Yours was at {own}. Your files are as you left them"))?;
    }
    for (_, change, _) in all {
        let versions = lane.share.fact_versions(checkout, &change.key);
        versions.agreed = versions.copy.clone();
    }
    Ok(())
}

fn has_new_commits(share: &Share, checkout: &RelPath, change: &FactChange) -> bool {
    let revisions = [lines("", revisions::of(&change.key, &change.after)), lines("^", known_commits(share, checkout))];
    let list = ["rev-list", "--max-count=1", "--ignore-missing", "--stdin"];
    let commits = share.repository(checkout).and_then(|repository| repository.ask(&list, &revisions.concat()));
    commits.is_ok_and(|commits| !commits.is_empty())
}

/// Makes the record have what waits in this copy, and nothing else of this copy's.
pub fn put_on_record(lanes: &mut [Lane], session: &mut Session) -> Result<()> {
    if session.moment == Moment::End && !session.has_progressed {
        lanes.iter_mut().for_each(|lane| offer_failures(lane, session));
    }
    let key = |offer: &Offer| {
        (
            offer.location.clone(),
            if let What::Fact { change, .. } = &offer.what { Some(change.key.clone()) } else { None },
        )
    };
    let recorded: BTreeMap<_, _> = session.on_record.iter().map(|offer| (key(offer), offer.clone())).collect();
    let (mut new, mut current) = (Vec::new(), BTreeSet::new());
    for lane in lanes.iter_mut() {
        let (known, mut unknown): (Vec<_>, Vec<_>) =
            lane.waiting.values().cloned().partition(|it| recorded.get(&key(it)).is_some_and(|own| own.is_like(it)));
        current.extend(known.iter().map(key));
        if !unknown.is_empty() {
            let mut unkept: BTreeSet<_> = unknown.iter().map(key).collect();
            fetch(lane, session, &mut unknown)?;
            unknown.iter().for_each(|offer| _ = unkept.remove(&key(offer)));
            lane.staying.extend(unkept.into_iter().map(|(location, key)| ((location.path, key), NOT_KEPT.to_owned())));
        }
        lane.share.offered.extend(known.iter().chain(&unknown).map(mark));
        new.extend(unknown);
        // What has failed, or is not due, was not judged in this pass. Nor was a directory that this session lacks.
        current.extend(lane.failures.keys().map(|(path, key)| (lane.location(path), key.clone())));
    }
    let is_current = |offer: &Offer| {
        current.contains(&key(offer)) || lanes.iter().all(|lane| lane.share.location.root != offer.location.root)
    };
    if new.is_empty() && session.on_record.iter().all(is_current) {
        return Ok(());
    }
    let first_time: Vec<_> =
        new.iter().filter(|offer| !recorded.contains_key(&key(offer)) && offer.node().is_some()).cloned().collect();
    let home = Some(session.home.clone());
    if let Err(error) = change_record(session, new, |offer| offer.home != home || is_current(offer)) {
        session.note(format!(
            "what waits for your review is only in the sandbox's copy, until the next session: {error:#}"
        ));
        // With these, the copy counts as work.
        lanes
            .iter_mut()
            .for_each(|lane| lane.staying.extend(lane.waiting.keys().map(|item| (item.clone(), NOT_KEPT.to_owned()))));
    } else if let Some(offer) = first_time.first().filter(|_| session.moment == Moment::Live) {
        let name = describe::offer(offer, &session.project.workspace);
        session.tell_agent(&format!("you can work on with your change to {name}, but it reaches the user only once they accept it in `yolo review`"))?;
    }
    Ok(())
}

fn mark(offer: &Offer) -> Hash {
    match &offer.what {
        What::File(node) => Share::mark_of_file(&offer.location.path, node.as_ref()),
        What::Fact { change, .. } => Share::mark_of_fact(&offer.location.path, &change.key, change.after.as_ref()),
    }
}

/// No yes can land these any more, so if the host gets the same, that is the user's own doing.
pub fn forget_withdrawn(lanes: &mut [Lane], session: &mut Session) {
    for mark in session.withdrawn.drain(..).map(|offer| mark(&offer)) {
        lanes.iter_mut().for_each(|lane| _ = lane.share.offered.remove(&mark));
    }
}

/// No later pass will try again.
fn offer_failures(lane: &mut Lane, session: &Session) {
    for (item @ (path, key), failure) in lane.failures.iter().filter(|(_, it)| it.stage != Stage::Inward) {
        if failure.stage == Stage::Judging {
            lane.staying.insert(item.clone(), failure.cause.clone());
            continue;
        }
        let what = match key {
            None => Some(What::File(lane.share.in_copy(path).cloned())).filter(|_| {
                [lane.share.shown(path), lane.share.in_copy(path)].iter().flatten().all(|it| !it.is_directory())
            }),
            Some(key) => lane.share.differing_fact(path, key).map(|versions| What::Fact {
                change: FactChange { key: key.clone(), before: versions.host.clone(), after: versions.copy.clone() },
                paths: Vec::new(),
                kept_as: Vec::new(),
            }),
        };
        let offer = what.map(|what| {
            session.offer(lane.share.location.with(path.clone()), what, Reason::Failed(failure.cause.clone()))
        });
        lane.waiting.extend(offer.map(|offer| (item.clone(), offer)));
    }
}
