//! Carries out the user's answer.

use super::question::Question;
use crate::{
    host::say,
    state::{
        Project,
        held::{Held, Offer, What},
        journal::{Journal, Location},
    },
    workspace::{
        describe, earlier, kept_refs,
        land::{Lander, remaining_commits},
        mask::{self, Masker},
    },
};
use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use std::{collections::BTreeMap, fs, path::PathBuf};
use yolo_sync::{
    Node, RelPath, Root,
    git::{FactChange, Key, Repository, is_id},
    write::Change,
};

/// Lands exactly what was shown. If that fails, the question stays open.
pub fn accept(question: &Question, project: &Project, masker: &Masker) -> Result<()> {
    let _lock = project.lock_checkout()?;
    let mut held = Held::load(project)?;
    let is_open = |offer: &Offer| question.set_aside.is_some() || held.offers.iter().any(|own| own.is_like(offer));
    ensure!(question.offers.iter().all(is_open), "the agent has changed it again meanwhile. To see that: yolo review");
    let sandbox = &question
        .offers
        .iter()
        .max_by_key(|offer| held.offers.iter().position(|own| own.is_like(offer)))
        .context("it is empty")?
        .sandbox;
    let mut lander = Lander::new(Journal::resume(&project.state, sandbox)?, false);

    // All is worked out before anything is changed.
    let (mut files, mut facts) = (BTreeMap::<Location, BTreeMap<RelPath, Change>>::new(), BTreeMap::<_, Vec<_>>::new());
    for offer in &question.offers {
        match &offer.what {
            What::File(node) => {
                let changes = files.entry(offer.location.with(RelPath::default())).or_default();
                add_file(changes, (question, offer, node.clone()), (&held, &lander), project, masker)
                    .with_context(|| describe::offer(offer, &project.workspace))?;
            }
            What::Fact { change, .. } => facts.entry(&offer.location).or_default().push((offer, change)),
        }
    }
    let facts = facts
        .into_iter()
        .map(|(checkout, offered)| fact_changes(checkout, &offered, project).map(|planned| (checkout, planned)));
    // Where the user has moved on with git, the agent's files can still land.
    let facts: Result<Vec<_>> = facts.collect();
    let (facts, stuck) = facts.map_or_else(|error| (Vec::new(), Some(error)), |facts| (facts, None));

    let kept = lander.journal.kept.clone();
    let source = |change: &Change| {
        change.after.as_ref().and_then(Node::content).map_or(PathBuf::new(), |content| kept.path(content))
    };
    for (top, changes) in files {
        let changes =
            changes.into_values().filter(|change| !Node::are_alike(change.before.as_ref(), change.after.as_ref()));
        let failures = lander.files(&top, &mut Root::open(top.root(&project.workspace))?, changes.collect(), &source);
        if let Some((path, cause)) = failures.into_iter().next() {
            bail!("can't write {}: {cause}", describe::path(&top.with(path), &project.workspace));
        }
    }
    for (checkout, (repository, remaining, changes)) in
        facts.into_iter().filter(|(_, (.., changes))| !changes.is_empty())
    {
        if let Some((key, cause)) =
            lander.facts(checkout, (&repository, &remaining), &changes, || repository.apply(&changes)).first_key_value()
        {
            bail!("can't change {}: {cause}", describe::fact(checkout, key, &project.workspace));
        }
    }
    lander.journal.end()?;

    if let Some((note, _)) = &question.set_aside {
        return earlier::mark_as_decided(note);
    }
    let has_landed = |offer: &&Offer| stuck.is_none() || matches!(offer.what, What::File(_));
    held.offers.retain(|own| !question.offers.iter().filter(has_landed).any(|offer| offer.is_like(own)));
    held.save()?;
    question.offers.iter().for_each(|offer| kept_refs::release(offer, &held, &project.workspace));
    stuck.map_or(Ok(()), Err)
}

fn add_file(
    changes: &mut BTreeMap<RelPath, Change>,
    (question, offer, mut node): (&Question, &Offer, Option<Node>),
    (held, lander): (&Held, &Lander),
    project: &Project,
    masker: &Masker,
) -> Result<()> {
    let (root, path) = (Root::open(offer.location.root(&project.workspace))?, &offer.location.path);
    let now = root.node(path)?;
    let content = now.as_ref().and_then(Node::content);
    ensure!(
        question.set_aside.is_some()
            || [None, offer.replaces, node.as_ref().and_then(Node::content)].contains(&content),
        "you have changed it since, and a yes would drop that. To see both and decide, run `yolo review` on a terminal"
    );
    if node.as_ref().and_then(Node::content).is_some() {
        let mut bytes = question.bytes(offer, held)?;
        let real = now
            .as_ref()
            .filter(|now| now.content().is_some() && now.size() <= mask::MAX_BYTES)
            .map(|_| fs::read(path.within(&root.path)));
        if let Some(real) =
            real.transpose()?.filter(|real| mask::has_placeholder(&bytes) && masker.mask(real).is_some())
        {
            bytes = masker.unmask(&bytes, &real)?;
        }
        lander.journal.kept.add(&bytes)?;
        node = node.map(|node| node.with_content(&bytes).touched());
        // The agent has no say in who may read the user's secrets.
        if let (Some(Node::File { mode, .. }), Some(Node::File { mode: old, .. })) = (&mut node, &now) {
            *mode &= old | 0o711;
        }
    }
    for directory in path.parent().ancestors().filter(|_| node.is_some()) {
        if root.node(&directory)?.is_none() {
            changes.insert(directory.clone(), Change::new(directory, None, Some(Node::Directory { mode: 0o755 })));
        }
    }
    changes.insert(path.clone(), Change::new(path.clone(), now, node));
    Ok(())
}

/// A yes never drops a commit that the user has made since.
fn fact_changes(
    checkout: &Location,
    offered: &[(&Offer, &FactChange)],
    project: &Project,
) -> Result<(Repository, std::collections::BTreeSet<bstr::BString>, Vec<FactChange>)> {
    let repository = Repository::open(&checkout.absolute(&project.workspace))?;
    let (now, checked_out, mut changes) = (repository.facts(None)?, repository.checked_out()?, BTreeMap::new());
    for (offer, FactChange { key, before, after }) in
        offered.iter().filter(|(_, change)| now.get(&change.key) != change.after.as_ref())
    {
        let (current, name) = (now.get(key), describe::offer(offer, &project.workspace));
        let is_ancestor = |old: &bstr::BString| {
            let new = after.as_ref().filter(|new| is_id(old) && is_id(new));
            new.is_some_and(|new| {
                repository.ask(&["merge-base", "--is-ancestor", &old.to_string(), &new.to_string()], b"").is_ok()
            })
        };
        let is_unchanged = current == before.as_ref() && offer.reason != crate::state::held::Reason::Conflict;
        if matches!(key, Key::Ref(_) | Key::Operation) && !is_unchanged && !current.is_none_or(is_ancestor) {
            let advice =
                kept_refs::of(offer).first().map(|kept| format!(". To use the agent's commits: git merge {kept}"));
            bail!("you have changed {name} yourself, and a yes would drop that{}", advice.unwrap_or_default());
        }
        if let Some((_, place)) = checked_out
            .iter()
            .find(|(branch, place)| Key::Ref(branch.clone()) == *key && !place.starts_with(&project.workspace))
        {
            bail!("{name} is checked out in {place:?}");
        }
        let before = match key {
            // Only the stashes that the agent has made or dropped are at stake.
            Key::Stashes if offer.reason == crate::state::held::Reason::Conflict => None,
            Key::Stashes => before.clone(),
            _ => current.cloned(),
        };
        changes.insert(key, FactChange { key: key.clone(), before, after: after.clone() });
    }
    let changes = Vec::from_iter(changes.into_values());
    Ok((repository, remaining_commits(Some(&now), &changes), changes))
}

/// The offers stay on record for a while, so that a no can be regretted.
pub fn decline(question: &Question, project: &Project) -> Result<()> {
    if let Some((note, _)) = &question.set_aside {
        say(&format!("it stays in {:?}", note.with_file_name("content")));
        return earlier::mark_as_decided(note);
    }
    let _lock = project.lock_checkout()?;
    let mut held = Held::load(project)?;
    for own in held.offers.iter_mut().filter(|own| question.offers.iter().any(|offer| offer.is_like(own))) {
        own.declined = Some(Timestamp::now().as_second());
    }
    held.save()?;
    for offer in question.offers.iter().take(5) {
        let name = describe::offer(offer, &project.workspace);
        if let Some(content) = offer.node().and_then(Node::content) {
            say(&format!("the agent's {name} is kept for 30 days, as {:?}", held.objects.path(content)));
        }
        if let Some(kept) = kept_refs::of(offer).last() {
            say(&format!(
                "the agent's commits for {name} stay in {kept}. Their other changes are in your checkout: commit those yourself, or take them back with `yolo undo`"
            ));
        }
    }
    Ok(())
}
