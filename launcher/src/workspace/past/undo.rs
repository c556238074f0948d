//! Takes the agent's changes back, and leaves the user's. Each step is whole or not done, so an undo that is killed can be
//! run again.

use super::{changes::Past, diff, undo_facts};
use crate::{
    host::files,
    state::{
        Project,
        journal::{Journal, Location},
        objects::Hash,
    },
    workspace::{describe, land::Lander, leftovers},
};
use anyhow::Result;
use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    path::PathBuf,
};
use yolo_sync::{
    Node, Root, database,
    git::{FactChange, Key},
    write::{Change, is_draft},
};

/// More steps than this are counted, and not listed.
const MOST_LINES: usize = 40;

#[derive(Default)]
pub struct Undo {
    /// Each file as it is now, and as it is to be.
    files: BTreeMap<Location, [Option<Node>; 2]>,
    /// The files that have the user's later edits too.
    merged: HashMap<Hash, Vec<u8>>,
    facts: BTreeMap<Location, Vec<FactChange>>,
    /// The temp files that a killed yolo has left beside those files.
    drafts: Vec<Location>,
    /// What is left as it is, and why.
    pub left: Vec<String>,
}

impl Undo {
    pub fn plan(past: &Past, project: &Project, is_selected: &dyn Fn(&Location) -> bool) -> Self {
        let mut undo = Self::default();
        let mut stuck = BTreeSet::new();
        for (location, before, after) in Vec::from_iter(past.files()).into_iter().rev() {
            let [_, wanted] = undo.files.entry(location.clone()).or_insert_with(|| unchanged(location, project));
            let are_directories = |one: Option<&Node>, other: Option<&Node>| {
                one.zip(other).is_some_and(|(one, other)| one.is_directory() && other.is_directory())
            };
            if stuck.contains(location) || Node::are_alike(wanted.as_ref(), before) {
                continue;
            } else if Node::are_alike(wanted.as_ref(), after)
                || (are_directories(wanted.as_ref(), after) && !are_directories(before, after))
            {
                *wanted = before.cloned().map(Node::touched);
            } else if let Some(bytes) = merge(past, project, location, [after, wanted.as_ref(), before], &undo.merged) {
                *wanted = wanted.take().map(|node| node.with_content(&bytes).touched());
                undo.merged.insert(Hash::of(&bytes), bytes);
            } else if wanted.as_ref().or(before).is_some_and(|node| !node.is_directory())
                && stuck.insert(location)
                && is_selected(location)
            {
                let old = before.and_then(Node::content).and_then(|content| past.stored(content));
                let hint =
                    old.map(|path| format!(". The version from before the agent's is {path:?}")).unwrap_or_default();
                undo.left.push(format!(
                    "{} is left as it is, since you have changed it too{hint}",
                    describe::path(location, &project.workspace)
                ));
            }
        }
        undo.keep_databases_whole(past, project, &stuck);
        undo.facts = undo_facts::plan(past, project, is_selected, &mut undo.left);
        undo.keep_only_possible_steps(project, &|it| {
            database::members(&it.path).any(|path| is_selected(&it.with(path)))
        });
        undo.look_into_directories(project);
        undo
    }

    /// A log fits only the database that it was written for, so if the user has changed one of its files, all stay.
    fn keep_databases_whole(&mut self, past: &Past, project: &Project, stuck: &BTreeSet<&Location>) {
        let start = past.start.map_or(0, |(_, time)| time.saturating_mul(1_000_000_000));
        let is_users = |member: &Location| match self.files.contains_key(member) {
            true => stuck.contains(member),
            false => matches!(now(member, project), Some(Node::File { modified, .. }) if modified >= start),
        };
        let is_split = |location: &&Location| {
            let others = database::members(&location.path).filter(|member| *member != location.path);
            !stuck.contains(location) && others.map(|member| location.with(member)).any(|member| is_users(&member))
        };
        let changing = self.files.iter().filter(|(_, step @ [now, wanted])| {
            step.iter().flatten().any(|node| !node.is_directory()) && !Node::are_alike(now.as_ref(), wanted.as_ref())
        });
        for location in Vec::from_iter(changing.map(|(location, _)| location).filter(is_split).cloned()) {
            let name = describe::path(&location, &project.workspace);
            self.left.push(format!("{name} is left as it is, since you have changed its database too"));
            self.files.remove(&location);
        }
    }

    fn keep_only_possible_steps(&mut self, project: &Project, is_selected: &dyn Fn(&Location) -> bool) {
        self.files.retain(|_, [now, wanted]| !Node::are_alike(now.as_ref(), wanted.as_ref()));
        let restored = self.files.iter().filter(|(location, [_, wanted])| wanted.is_some() && is_selected(location));
        let mut needed = BTreeSet::new();
        for (location, _) in restored {
            // The directories above one that is known are known too.
            location.path.parent().ancestors().all(|path| needed.insert(location.with(path)));
        }
        self.files.retain(|location, _| is_selected(location) || needed.contains(location));
        for directory in needed {
            let [now, wanted] = self.files.entry(directory.clone()).or_insert_with(|| unchanged(&directory, project));
            *wanted = wanted.take().or(now.clone()).or(Some(Node::Directory { mode: 0o755 }));
        }
        self.files.retain(|_, [now, wanted]| !Node::are_alike(now.as_ref(), wanted.as_ref()));
    }

    /// A directory stays if it has anything that is not being undone. Each is listed once, the innermost first.
    fn look_into_directories(&mut self, project: &Project) {
        let goes = |[now, wanted]: &[Option<Node>; 2]| now.as_ref().is_some_and(Node::is_directory) && wanted.is_none();
        let directories = BTreeSet::from_iter(self.files.keys().flat_map(|it| [it.clone(), it.with(it.path.parent())]));
        for directory in directories.iter().rev() {
            let children = files::children(&directory.absolute(&project.workspace)).into_iter();
            let inside = |it: PathBuf| directory.path.join(it.file_name().unwrap_or_default().as_encoded_bytes());
            let (drafts, others): (Vec<_>, Vec<_>) =
                children.map(|it| directory.with(inside(it))).partition(|it| is_draft(it.path.name()));
            self.drafts.extend(drafts);

            let has_repository_removed = self.facts.get(directory).is_some_and(|it| undo_facts::removes_repository(it));
            let is_going = |child: &Location| {
                self.files.get(child).is_some_and(|[_, wanted]| wanted.is_none())
                    || (child.path.name() == b".git" && has_repository_removed)
            };
            if self.files.get(directory).is_some_and(goes) && !others.iter().all(is_going) {
                self.files.remove(directory);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.facts.is_empty()
    }

    pub fn preview(&self, project: &Project) -> String {
        let mut listed = diff::for_people(
            self.files.iter().map(|(location, [now, wanted])| (location, now.as_ref(), wanted.as_ref())),
        );
        let is_merged = |node: Option<&Node>| {
            node.and_then(Node::content).is_some_and(|content| self.merged.contains_key(&content))
        };
        // What has the user's own work in it comes first, so that it is never among those that are only counted.
        listed.sort_by_key(|(.., wanted)| !is_merged(*wanted));
        let mut text = String::new();
        for (location, _, wanted) in listed.iter().take(MOST_LINES) {
            let (action, note) = match wanted {
                _ if is_merged(*wanted) => ("merge", "  (your own edits stay)"),
                Some(_) => ("restore", ""),
                None => ("remove", ""),
            };
            text += &format!("  {action:8} {}{note}\n", describe::path(location, &project.workspace));
        }
        if listed.len() > MOST_LINES {
            text += &format!("  and {} more\n", listed.len() - MOST_LINES);
        }
        let facts =
            || self.facts.iter().flat_map(|(checkout, changes)| changes.iter().map(move |change| (checkout, change)));
        for (checkout, change) in facts().filter(|(_, change)| diff::is_worth_a_line(&change.key)).take(MOST_LINES) {
            text += &format!("  {}\n", describe::fact_change(checkout, change, &project.workspace));
        }
        let staged = facts().filter(|(_, change)| matches!(change.key, Key::Index(_))).count();
        let of_git = self.files.keys().filter(|location| location.path.names().any(|name| name == b".git")).count();
        text.extend((staged > 0).then(|| format!("  the index changes at {}\n", describe::count(staged, "path"))));
        text.extend((of_git > 0).then(|| format!("  {} of git's own\n", describe::count(of_git, "file"))));
        text
    }

    /// It changes only what is still as it was at the plan. Returns the number of its own journal, and what has failed.
    pub fn apply(
        self,
        past: &Past,
        project: &Project,
        is_selected: &dyn Fn(&Location) -> bool,
    ) -> Result<(u64, Vec<String>)> {
        // The plan's listing may have followed a link, which `now` does not.
        let drafts = self.drafts.iter().filter(|draft| !matches!(now(draft, project), None | Some(Node::LeftOut(_))));
        leftovers::rescue_drafts(project, &Vec::from_iter(drafts.map(|draft| draft.absolute(&project.workspace))))?;

        let _lock = project.lock_checkout()?;
        let mut lander = Lander::new(Journal::create(&project.state, None)?, false);
        let kept = lander.journal.kept.clone();
        self.merged.values().try_for_each(|bytes| kept.add(bytes).map(drop))?;
        let is_made = |changes: &Vec<FactChange>| {
            changes.iter().any(|change| change.key == Key::Repository && change.after.is_some())
        };
        let (made, existing): (BTreeMap<_, _>, _) = self.facts.into_iter().partition(|(_, changes)| is_made(changes));
        let mut failures = undo_facts::apply(&mut lander, past, project, existing);

        let mut by_top = BTreeMap::<_, Vec<_>>::new();
        for (location, [now, wanted]) in self.files {
            by_top.entry(location.with(Default::default())).or_default().push(Change::new(location.path, now, wanted));
        }
        let source = |change: &Change| {
            let content = change.after.as_ref().and_then(Node::content).unwrap_or(Hash::of(b""));
            past.stored(content).unwrap_or(kept.path(content))
        };
        for (top, changes) in by_top {
            let failed = lander.files(&top, &mut Root::open(top.root(&project.workspace))?, changes, &source);
            failures.extend(
                failed
                    .into_iter()
                    .map(|(path, cause)| format!("{}: {cause}", describe::path(&top.with(path), &project.workspace))),
            );
        }
        // A repository needs its directory, and its other facts need the repository.
        if !made.is_empty() {
            let checkouts = Vec::from_iter(made.keys().cloned());
            failures.extend(undo_facts::apply(&mut lander, past, project, made));
            let rest =
                undo_facts::plan(past, project, &|it| is_selected(it) && checkouts.contains(it), &mut Vec::new());
            failures.extend(undo_facts::apply(&mut lander, past, project, rest));
        }
        lander.journal.end()?;
        Ok((lander.journal.record.id, failures))
    }
}

/// What can't be read is like nothing that the journal has, and so is left alone.
fn now(location: &Location, project: &Project) -> Option<Node> {
    let node = Root::open(location.root(&project.workspace)).and_then(|root| root.node(&location.path));
    node.unwrap_or(Some(Node::LeftOut(yolo_sync::Why::Unreadable)))
}

/// The step that leaves it as it is now.
fn unchanged(location: &Location, project: &Project) -> [Option<Node>; 2] {
    let node = now(location, project);
    [node.clone(), node]
}

/// `versions` are the agent's, the user's and the one from before the agent's. Returns the user's without the agent's edits.
fn merge(
    past: &Past,
    project: &Project,
    location: &Location,
    versions: [Option<&Node>; 3],
    merged: &HashMap<Hash, Vec<u8>>,
) -> Option<Vec<u8>> {
    let bytes =
        |node: Option<&Node>| merged.get(&node?.content()?).cloned().or_else(|| past.bytes(location, node?, project));
    let [agents, users, old] = versions.map(|node| bytes(node).filter(|bytes| !bytes.contains(&0)));
    diffy::merge_bytes(&agents?, &users?, &old?).ok().filter(|_| location.path.names().all(|name| name != b".git"))
}
