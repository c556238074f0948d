//! The few lines in which a session's changes are told at its end.

use super::{changes::Past, diff};
use crate::{
    host::{git, program},
    state::{Project, journal::Location},
    workspace::describe::{self, count, some_of},
};
use std::collections::BTreeSet;
use yolo_sync::{
    Node,
    git::{FactChange, Key, Repository, is_id},
};
use yolo_tools::directories::LOCK_FILES;

pub fn lines(past: &Past, project: &Project) -> Vec<String> {
    let (workspace, files) = (&project.workspace, diff::for_people(past.files()));
    let number = |is_so: fn(bool, bool) -> bool| {
        files.iter().filter(|(_, old, new)| is_so(old.is_some(), new.is_some())).count()
    };
    let numbers = [
        (number(|old, new| old && new), "changed file"),
        (number(|old, _| !old), "new file"),
        (number(|_, new| !new), "deleted file"),
    ];
    let of_files: Vec<_> =
        numbers.into_iter().filter(|(number, _)| *number > 0).map(|(number, thing)| count(number, thing)).collect();
    let parts: Vec<_> =
        Some(of_files.join(", ")).filter(|text| !text.is_empty()).into_iter().chain(of_git(past, project)).collect();
    if parts.is_empty() {
        return Vec::new();
    }

    let mut lines = vec![format!("the agent's work: {}", parts.join("; "))];
    let lost: Vec<_> = files
        .iter()
        .filter(|(_, before, _)| before.and_then(Node::content).is_some())
        .map(|(location, ..)| *location)
        .collect();
    let untracked = untracked(&lost, past, project);
    if !untracked.is_empty() {
        lines.push(format!(
            "git does not have what it replaced in {}",
            some_of(untracked.into_iter().map(|it| describe::path(it, workspace)))
        ));
    }
    lines.push("to see it: yolo diff    To put it back: yolo undo".to_owned());
    let catch_up = |(location, _, after): &(&Location, _, Option<&Node>)| {
        let (_, command, ..) =
            LOCK_FILES.iter().find(|(file, ..)| location.path.name() == file.as_bytes() && after.is_some())?;
        let directory =
            Some(location.with(location.path.parent())).filter(|directory| directory.absolute(workspace) != *workspace);
        let place =
            directory.map(|directory| format!(" in {}", describe::path(&directory, workspace))).unwrap_or_default();
        Some(format!("the agent changed {}. Run `{command}`{place}", describe::path(location, workspace)))
    };
    lines.extend(files.iter().filter_map(catch_up).take(3));
    lines
}

fn of_git(past: &Past, project: &Project) -> Vec<String> {
    let workspace = &project.workspace;
    let made: BTreeSet<_> = past
        .facts()
        .filter(|(_, it)| it.key == Key::Repository && it.before.is_none())
        .map(|(checkout, _)| checkout)
        .collect();
    let (mut moved, mut new, mut removed, mut others) = (Vec::new(), Vec::new(), Vec::new(), BTreeSet::new());
    for (checkout, change) in past.facts().filter(|(checkout, _)| !made.contains(checkout)) {
        let name = describe::fact(checkout, &change.key, workspace);
        match (&change.key, &change.before, &change.after) {
            (Key::Ref(own), _, Some(now)) if own == "HEAD" && now.starts_with(b"ref: refs/heads/") => {
                others.insert(format!("switched to {}", now.to_string()["ref: refs/heads/".len()..].escape_debug()));
            }
            (Key::Ref(own), ..)
                if own != "HEAD" && !own.starts_with("refs/heads/") && !own.starts_with("refs/tags/") => {}
            (Key::Ref(_), None, _) => new.push(name),
            (Key::Ref(_), _, None) => removed.push(name),
            (Key::Ref(_), ..) if moved.len() < 4 => moved.push(how_it_moved(checkout, change, &name, project)),
            (Key::Stashes, ..) => drop(others.insert("stashes changed".to_owned())),
            (Key::Operation, _, Some(_)) => drop(others.insert("an unfinished merge or rebase".to_owned())),
            _ => {}
        }
    }
    let repositories = Vec::from_iter(made.into_iter().map(|checkout| describe::path(checkout, workspace)));
    let lists = [("new ", new), ("deleted ", removed), ("a new repository in ", repositories)]
        .into_iter()
        .filter(|(_, names)| !names.is_empty());
    moved
        .into_iter()
        .chain(lists.map(|(start, names)| format!("{start}{}", some_of(names.into_iter()))))
        .chain(others)
        .collect()
}

fn how_it_moved(checkout: &Location, change: &FactChange, name: &str, project: &Project) -> String {
    let name = name.trim_start_matches("branch ");
    let counts = || {
        let (old, new) =
            change.before.as_ref().zip(change.after.as_ref()).filter(|(old, new)| is_id(old) && is_id(new))?;
        let repository = Repository::open(&checkout.absolute(&project.workspace)).ok()?;
        let counts =
            repository.ask(&["rev-list", "--left-right", "--count", &format!("{old}...{new}")], b"").ok()?.to_string();
        let (dropped, added) = counts.trim().split_once('\t')?;
        dropped.parse::<usize>().ok().zip(added.parse::<usize>().ok())
    };
    match counts() {
        Some((0, added)) => format!("{} on {name}", count(added, "commit")),
        Some((dropped, 0)) => format!("{} dropped from {name}", count(dropped, "commit")),
        Some((dropped, added)) => format!("{} on {name} in place of {dropped}", count(added, "commit")),
        None => format!("{name} moved"),
    }
}

/// Those of the files that git did not track before the session. `git status` shows nothing of their loss.
fn untracked<'a>(files: &[&'a Location], past: &Past, project: &Project) -> Vec<&'a Location> {
    if files.is_empty() || project.git.is_none() {
        return Vec::new();
    }
    let files = &files[..files.len().min(200)];
    let mut list = git::command(&project.workspace);
    list.args(["--literal-pathspecs", "ls-files", "-z", "--recurse-submodules", "--"]);
    let now = program::ask(list.args(files.iter().filter(|it| it.root.is_none()).map(|it| it.path.as_path())))
        .unwrap_or_default();
    let mut tracked: BTreeSet<_> = now.split_terminator('\0').map(|path| project.workspace.join(path)).collect();
    for (checkout, change) in past.facts().rev() {
        if let Key::Index(path) = &change.key {
            let path = path.within(&checkout.absolute(&project.workspace));
            _ = if change.before.is_some() { tracked.insert(path) } else { tracked.remove(&path) };
        }
    }
    files.iter().copied().filter(|location| !tracked.contains(&location.absolute(&project.workspace))).collect()
}
