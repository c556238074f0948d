//! `yolo undo`.

use super::{paths::Selection, undo_list::local_time};
use crate::{
    host::{Host, print, say, terminal::Terminal},
    session::janitor,
    state::{
        Project,
        checkpoints::{Checkpoint, Checkpoints},
        objects::Objects,
    },
    workspace::{
        checkpoint::{contents, diff, git_view, session, undo},
        guard,
        tree::{
            Locked, Snapshot,
            changes::{self, Change},
        },
    },
};
use anyhow::{Context, Result, ensure};
use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

/// More steps than this are counted, and not listed.
const MOST_LINES: usize = 40;

/// With no `id`, it undoes only what the last session changed, and leaves the user's later work on other files.
pub fn run(host: &Host, paths: &[PathBuf], id: Option<u64>, yes: bool) -> Result<u8> {
    let project = Project::open(host)?;
    janitor::recover(host);
    let checkpoints = Checkpoints::lock(host, &project.state)?;
    let objects = &checkpoints.objects;
    let checkpoint = match id {
        Some(id) => {
            checkpoints.get(id)?.with_context(|| format!("there is no checkpoint {id}; see `yolo undo --list`"))?
        }
        None => session::last(&checkpoints)?,
    };
    let target = Snapshot::load(objects, checkpoint.before)?.moved_to(&project.workspace);
    let check_that_no_session_runs = || {
        ensure!(!guard::is_any_in_use(host, &target.roots)?, "a session is running here. End it, and then undo");
        Ok(())
    };
    check_that_no_session_runs()?;

    let newest = contents::newest(&checkpoints, &project.workspace).map(|(_, newest)| newest).unwrap_or_default();
    let mut now = session::look_again(&target, &[target.left_out(), newest.left_out()].concat(), Locked::Unlock);
    contents::reuse(&mut now, &newest);
    session::read_what_changed(&checkpoints, &target, &mut now);
    let end = checkpoint.after.filter(|_| id.is_none()).map(|hash| Snapshot::load(objects, hash)).transpose()?;
    let end = end.map_or_else(|| now.clone(), |end| end.moved_to(&project.workspace));

    let selection = Selection::new(&project, paths, &[&target, &end, &now])?;
    let paths_between = |one, other| {
        changes::between(one, other, objects).iter().map(|change| change.path.to_owned()).collect::<HashSet<_>>()
    };
    let (by_session, since) = (paths_between(&target, &end), paths_between(&end, &now));
    // What has changed in another worktree is someone else's work, unless it was deleted.
    let git = project.git.iter().filter(|_| id.is_none());
    let of_others: Vec<_> = git.flat_map(|git| git_view::of_other_worktrees(&now, git, objects)).collect();
    let is_of_others = |path: &Path| now.get(path).is_some() && of_others.iter().any(|theirs| path.starts_with(theirs));
    let used_since = undo::repositories(
        since
            .iter()
            .map(|path| &**path)
            .filter(|path| !is_as_at_start(path, &target, &now))
            .chain(by_session.iter().map(|path| &**path).filter(|path| is_of_others(path))),
        [&end, &now],
    );
    // In git's reftable format all refs are in the same files, so they can only be put back together.
    let is_reftable = |path: &Path| {
        path.parent().is_some_and(|above| above.ends_with("reftable")) && git_view::is_internal(path, [&end, &now])
    };
    let keeps_reftables = by_session.iter().any(|path| is_of_others(path))
        || since.iter().any(|path| is_reftable(path) && !is_as_at_start(path, &target, &now));
    if keeps_reftables && by_session.iter().any(|path| is_reftable(path)) {
        say(&format!("git's refs have other work in them, so they stay. To include them, add: --to {}", checkpoint.id));
    }
    let is_wanted = |step: &Change<'_>| {
        let is_in_remnant = !checkpoint.is_remnant()
            || step.before.is_none_or(|there| !there.is_directory() && there.size() == 0) && step.after.is_some();
        by_session.contains(step.path)
            && selection.has(step.path)
            && is_in_remnant
            && !is_of_others(step.path)
            && !(keeps_reftables && is_reftable(step.path))
            && !(step.after.is_none() && project.is_in_git_store(step.path))
            && !undo::removes_needed_object(step, &used_since, [&end, &now])
    };
    if by_session.iter().any(|path| is_of_others(path)) {
        say(&format!(
            "other worktrees and their branches are left as they are. To include them, add: --to {}",
            checkpoint.id
        ));
    }
    let steps = undo::plan(&now, &target, objects, is_wanted);
    if steps.is_empty() {
        say(&format!(
            "there is nothing to put back from checkpoint {}. For the others, see `yolo undo --list`",
            checkpoint.id
        ));
        return Ok(0);
    }
    confirm(&preview(&checkpoint, &steps, [&now, &target], &since, objects), yes)?;
    check_that_no_session_runs()?;

    // The user may have changed more files while they read that.
    let touched: HashSet<_> = steps.iter().map(|step| step.path.to_owned()).collect();
    let (own, saved) = session::before_undo(&checkpoints, &now, &touched)?;
    let failures =
        undo::apply(&undo::plan(&saved, &target, objects, |step| touched.contains(step.path)), &saved, objects);
    for (path, error) in failures.iter().take(MOST_LINES) {
        say(&format!("can't put back {}: {error:#}", diff::shown(path, &project.workspace)));
    }
    say(&format!("to take this undo back: yolo undo --to {}", own.id));
    ensure!(failures.is_empty(), "{} of {} paths were not put back", failures.len(), steps.len());
    Ok(0)
}

/// An earlier run of this undo may have put it back.
fn is_as_at_start(path: &Path, target: &Snapshot, now: &Snapshot) -> bool {
    match (target.get(path), now.get(path)) {
        (Some(then), Some(now)) => then.is_like(now),
        (then, now) => then == now || path.ends_with(undo::DRAFT),
    }
}

fn preview(
    checkpoint: &Checkpoint,
    steps: &[Change<'_>],
    snapshots: [&Snapshot; 2],
    changed_since: &HashSet<PathBuf>,
    objects: &Objects,
) -> String {
    let mut listed = diff::for_people(steps, snapshots);
    // The user's own later work comes first, so that it is never among those that are only counted.
    listed.sort_by_key(|step| !changed_since.contains(step.path));
    let mut text = format!("Back to checkpoint {}, of {}:\n", checkpoint.id, local_time(checkpoint.time));
    for step in listed.iter().take(MOST_LINES) {
        let action = if step.after.is_some() { "restore" } else { "remove" };
        let warning = if changed_since.contains(step.path) { "  (YOU HAVE CHANGED IT SINCE THE SESSION)" } else { "" };
        text += &format!("  {action:8} {}{warning}\n", diff::shown(step.path, &snapshots[0].workspace));
    }
    if listed.len() > MOST_LINES {
        text += &format!("  and {} more\n", listed.len() - MOST_LINES);
    }
    let is_ref = |path: &Path| {
        git_view::directory_of(path, snapshots)
            .is_some_and(|git| path.starts_with(git.join("refs")) || path == git.join("packed-refs"))
    };
    for step in steps
        .iter()
        .filter(|step| changed_since.contains(step.path) && is_ref(step.path) && !step.is_only_a_directory())
    {
        text += &format!(
            "  restore  {}  (YOU HAVE MOVED IT SINCE THE SESSION)\n",
            diff::shown(step.path, &snapshots[0].workspace)
        );
    }
    text + &diff::of_git(steps, snapshots, objects)
}

fn confirm(preview: &str, yes: bool) -> Result<()> {
    print(preview)?;
    if !yes {
        let mut terminal = Terminal::open().context("there is no terminal to ask on. To go ahead, add --yes")?;
        terminal.repeat_redirected_output(preview)?;
        ensure!(terminal.ask("Go ahead? [y/N]")? == 'y', "nothing was changed");
    }
    Ok(())
}
