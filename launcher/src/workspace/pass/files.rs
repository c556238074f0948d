//! Carries the changes of the work tree.

use super::{
    offers,
    state::{Lane, Moment, Session, Stage},
};
use crate::{
    state::held::{Reason, What},
    workspace::{
        judge::{Verdict, is_gitignore},
        land, mask,
    },
};
use anyhow::Result;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::Write,
};
use yolo_sync::{
    Node, RelPath, copy_checked, database,
    messages::{Purpose, Request},
    plan::{self, Step},
    write::{self, Change},
};

const NO_ROOM: &str = "there is no room for it, on the disk or in the session's journal";

/// Does all but write on the host. Returns the changes that are to land, whose contents have been fetched.
pub fn prepare(lane: &mut Lane, session: &mut Session) -> Result<Vec<Change>> {
    let mut steps = plan::plan(&lane.share.differences);
    let with = |steps: &BTreeMap<RelPath, Step>, wanted| {
        Vec::from_iter(steps.iter().filter(|it| *it.1 == wanted).map(|it| it.0.clone()))
    };
    with(&steps, Step::Agree).iter().for_each(|path| lane.share.agree(path));
    let mut verdicts = judge(lane, session, &with(&steps, Step::Out))?;

    // The agent's version of a database is all of its files.
    let conflicts = BTreeSet::from_iter(with(&steps, Step::Conflict).iter().flat_map(database::members));
    let conflicts = Vec::from_iter(
        conflicts.into_iter().filter(|path| steps.contains_key(path) && lane.share.differences.contains_key(path)),
    );
    verdicts.append(&mut judge(lane, session, &conflicts)?);
    let mut overruled: Vec<_> = conflicts.into_iter().map(|path| (path, Reason::Conflict)).collect();
    if session.moment == Moment::Start {
        let is_declined =
            |path: &RelPath| session.has_declined(&lane.location(path), &What::File(lane.share.in_copy(path).cloned()));
        let stays = verdicts.iter().filter(|(path, verdict)| **verdict != Verdict::Land && !is_declined(path));
        let left =
            plan::outward_without(&lane.share.differences, &steps, &stays.map(|(path, _)| path.clone()).collect());
        overruled.extend(left.into_iter().map(|path| (path, Reason::CutShort)));
    }
    if !overruled.is_empty() {
        offers::overrule_files(lane, session, overruled, &verdicts)?;
        steps = plan::plan(&lane.share.differences);
        verdicts.retain(|path, _| steps.get(path) == Some(&Step::Out));
    }
    send(lane, session, with(&steps, Step::In))?;

    let (mut held, mut room) = (BTreeSet::from_iter(with(&steps, Step::Out)), None);
    // The smallest first, so that a large file keeps no source from landing.
    let mut verdicts = Vec::from_iter(verdicts);
    verdicts.sort_by_cached_key(|(path, _)| lane.share.in_copy(path).map_or(0, Node::size));
    for (path, verdict) in verdicts {
        let (item, change) = ((path.clone(), None), outward(lane, &path));
        let needed = if change.needs_content() { change.after.as_ref().map_or(0, Node::size).max(4096) } else { 256 };
        match verdict {
            Verdict::Ask(reason, _) => {
                drop(lane.waiting.insert(item, session.offer(lane.location(&path), What::File(change.after), reason)))
            }
            Verdict::Stay(why) => lane.staying.extend(why.map(|why| (item, why))),
            Verdict::Land if session.moment == Moment::Start || !lane.is_due(&item, session.moment) => {}
            Verdict::Land => match room.get_or_insert_with(|| session.room(&lane.share)).checked_sub(needed) {
                Some(left) => drop((room.replace(left), held.remove(&path))),
                None => lane.fail(item, NO_ROOM.to_owned(), Stage::Landing),
            },
        }
    }

    let with_its_database = |held: &BTreeSet<RelPath>| held.iter().flat_map(database::members).collect();
    let taken = plan::outward_without(&lane.share.differences, &steps, &with_its_database(&held));
    let mut changes: Vec<_> = taken.iter().map(|path| outward(lane, path).perhaps_append()).collect();
    let failures = session.copy.fetch(lane.number, &lane.share.side.root, &mut changes)?;
    if !failures.is_empty() {
        held.extend(failures.keys().cloned());
        let taken = plan::outward_without(&lane.share.differences, &steps, &with_its_database(&held));
        changes.retain(|change| taken.contains(&change.path));
        failures.into_iter().for_each(|(path, cause)| lane.fail((path, None), cause, Stage::Landing));
    }
    Ok(changes)
}

fn outward(lane: &Lane, path: &RelPath) -> Change {
    Change::new(path.clone(), lane.share.side.known.index.get(path).cloned(), lane.share.in_copy(path).cloned())
}

fn judge(lane: &mut Lane, session: &mut Session, paths: &[RelPath]) -> Result<BTreeMap<RelPath, Verdict>> {
    if paths.is_empty() {
        return Ok(BTreeMap::new());
    }
    let share = &lane.share;
    let as_shown = |path: &RelPath| {
        Change::new(path.clone(), share.differences[path].shown().cloned(), share.in_copy(path).cloned())
    };
    let changes: Vec<_> = paths.iter().map(as_shown).collect();
    let is_wanted = |change: &&Change| {
        is_gitignore(&change.path) && change.after.as_ref().is_some_and(|it| it.size() <= mask::MAX_BYTES)
    };
    let has_secrets = share.secret_paths().next().is_some();
    let mut gitignores: Vec<_> = changes
        .iter()
        .filter(|_| has_secrets)
        .filter(is_wanted)
        .take(200)
        .map(|it| Change { before: None, ..it.clone() })
        .collect();
    session.copy.fetch(lane.number, &share.side.root, &mut gitignores)?;
    let texts = gitignores
        .iter()
        .filter_map(|change| Some((change.path.clone(), fs::read(session.copy.fetched(change)).ok()?)))
        .collect();
    lane.judge.follow(share);
    Ok(paths.iter().cloned().zip(lane.judge.files(share, &changes, &texts)).collect())
}

/// Gives the copy the host's version of each of `paths`.
fn send(lane: &mut Lane, session: &mut Session, mut paths: Vec<RelPath>) -> Result<()> {
    let is_due = |path: &RelPath| database::members(path).all(|member| lane.is_due(&(member, None), session.moment));
    paths.retain(|path| lane.failures.is_empty() || is_due(path));
    if paths.is_empty() {
        return Ok(());
    }
    let (share, link) = (&lane.share, &mut session.copy.link);
    let inward = |path: &RelPath| {
        let change = Change::new(path.clone(), share.in_copy(path).cloned(), share.differences[path].shown().cloned());
        match Some(change.clone().perhaps_append()).filter(|it| it.is_append && share.masks.text(path).is_none()) {
            Some(append) => share.side.root.file(path).map_or(change, |file| append.checked_against(&file)),
            None => change,
        }
    };
    let changes: Vec<_> = paths.iter().map(inward).collect();
    let bar = crate::host::progress(
        "copying the project for the sandbox",
        if session.moment == Moment::Start { changes.iter().flat_map(|it| &it.after).map(Node::size).sum() } else { 0 },
    );
    let purpose = if session.moment == Moment::Start { Purpose::FillShared } else { Purpose::Update };
    for group in write::in_order(changes) {
        link.send(&Request::Write { share: lane.number, changes: group.clone(), purpose })?;
        for change in group.iter().filter(|change| change.needs_content()) {
            let node = change.after.as_ref().expect("it needs a content");
            bar.inc(node.size());
            link.send_content(|to: &mut dyn Write| match share.masks.text(&change.path) {
                Some(text) => to.write_all(text),
                None => copy_checked(share.side.root.file(&change.path)?, node, change.kept_bytes(), to),
            })?;
        }
    }

    let mut failures = session.copy.confirm(paths.len())?;
    for path in paths {
        if let Some(cause) = failures.remove(&path) {
            lane.share.side.suspects.paths.insert(path.clone());
            lane.fail((path, None), cause, Stage::Inward);
        } else {
            lane.unreplaced.remove(&path);
            lane.share.note_sent(&path);
            session.has_progressed = true;
        }
    }
    Ok(())
}

/// Call it with the checkout locked.
pub fn land(lane: &mut Lane, session: &mut Session, changes: Vec<Change>) {
    let sources: BTreeMap<_, _> =
        changes.iter().map(|change| (change.path.clone(), session.copy.fetched(change))).collect();
    let source = &|change: &Change| sources[&change.path].clone();
    // Claude Code adds to its history all the time. Only damage to it counts as a change.
    let replaces_nothing = |change: &Change| {
        // A new file may have crossed while it was still empty.
        let fills =
            matches!(change, Change { before: Some(Node::File { size: 0, .. }), after: Some(Node::File { .. }), .. });
        Node::are_alike(change.before.as_ref(), change.after.as_ref())
            || (lane.share.is_history && (change.before.is_none() || change.is_append || fills))
    };
    let (plain, journaled): (Vec<_>, Vec<_>) = changes.iter().cloned().partition(replaces_nothing);
    let (top, side) = (lane.share.location.clone(), &mut lane.share.side);
    let mut failures = match (!journaled.is_empty()).then(|| session.lander()) {
        Some(Ok(lander)) => lander.files(&top, side, journaled, source),
        Some(Err(error)) => journaled.into_iter().map(|change| (change.path, format!("{error:#}"))).collect(),
        None => BTreeMap::new(),
    };
    failures.append(&mut land::without_journal(side, &write::in_order(plain), source));
    for change in changes {
        match failures.remove(&change.path) {
            Some(cause) => lane.fail((change.path, None), cause, Stage::Landing),
            None => {
                let grown = change.after.as_ref().filter(|_| lane.share.is_history && change.needs_content());
                session.other_bytes += grown.map_or(0, |node| node.size() - change.kept_bytes()) + 256;
                lane.share.note_landed(change);
                session.has_progressed = true;
            }
        }
    }
}
