//! `yolo allow` and `yolo deny`.
//!
//! A sandbox is on record before it reads the saved denies, and a deny is saved before the records are read here. So
//! each sandbox either starts with the deny or is told of it.

use crate::{
    branch,
    config::{Config, Flags, Purpose},
    host::{Host, say},
    link::Running,
    sandbox::grants,
    session,
    state::Project,
};
use anyhow::{Context, Error, Result, ensure};
use std::thread;
use yolo_policy::{Change, Entry, List, Policy};
use yolo_protocol::FAILURE;

pub fn allow(host: &Host, entries: Vec<Entry>, read_only: bool, save: bool) -> Result<u8> {
    let (project, list) = (Project::open(host)?, if read_only { List::ReadOnly } else { List::Allow });
    let changes: Vec<_> = entries.into_iter().map(|entry| Change { list, entry }).collect();
    // It is held to the end, so that the sandboxes get changes in the order in which they were saved.
    let lock = project.saved_grants().lock()?;
    if save {
        check_that_each_has_an_effect(host, &project, &changes)?;
        for change in &changes {
            project.saved_grants().change(change, &lock)?;
            say(&format!("{} is in this project's saved grants", change.entry));
        }
        branch::forget_denies(host, &project, &changes);
    }
    let sandboxes = started(host, &project, false);
    ensure!(save || !sandboxes.is_empty(), "no sandbox is running in this project. For the next ones, add --save");
    let denied = project.saved_grants().denied()?;
    for Change { entry, .. } in changes.iter().filter(|change| denied.contains(&change.entry)) {
        say(&format!("{entry} stays denied in later sandboxes. To allow it there too, add --save"));
    }
    Ok(tell_all(sandboxes, &changes))
}

pub fn deny(host: &Host, entries: Vec<Entry>) -> Result<u8> {
    let project = Project::open(host)?;
    let changes: Vec<_> = entries.into_iter().map(|entry| Change { list: List::Deny, entry }).collect();
    let lock = project.saved_grants().lock()?;
    for change in &changes {
        project.saved_grants().change(change, &lock)?;
        say(&format!("{} is denied in this project from now on", change.entry));
    }
    let status = tell_all(started(host, &project, true), &changes);
    // This comes last, so that a cluster that does not answer holds up no deny here.
    Ok(status.max(tell_all(branch::newly_found_in(host, &project), &changes)))
}

fn check_that_each_has_an_effect(host: &Host, project: &Project, changes: &[Change]) -> Result<()> {
    let config = Config::resolve(host, project.clone(), &Flags::default(), Purpose::Policy)?;
    let mut policy = Policy::new([vec![config.agent.defaults()], config.layers_with_saved_denies()?].concat());
    for change in changes {
        policy = change.apply(&policy).map_err(Error::msg)?;
    }
    Ok(())
}

fn started(host: &Host, project: &Project, with_damaged: bool) -> Vec<Result<Running>> {
    let sessions = session::started(host, project, with_damaged);
    sessions.into_iter().chain(branch::started_in(host, project, with_damaged)).collect()
}

/// One sandbox that fails or is slow does not keep the others from being told.
fn tell_all(sandboxes: Vec<Result<Running>>, changes: &[Change]) -> u8 {
    let tell_one = |sandbox: Result<Running>| match sandbox {
        Ok(sandbox) => changes.iter().filter_map(|change| tell(&sandbox, change).err()).collect(),
        Err(failure) => vec![failure],
    };
    let failures: Vec<_> = thread::scope(|threads| {
        let tellers: Vec<_> = sandboxes.into_iter().map(|sandbox| threads.spawn(|| tell_one(sandbox))).collect();
        tellers.into_iter().flat_map(|teller| teller.join().expect("it does not panic")).collect()
    });
    for failure in &failures {
        say(&format!("{failure:#}"));
    }
    if failures.is_empty() { 0 } else { FAILURE }
}

/// What an entry is once it has been added to `list`.
pub(super) fn in_words(list: List) -> &'static str {
    match list {
        List::Deny => "denied",
        List::ReadOnly => "allowed read-only",
        _ => "allowed",
    }
}

fn tell(sandbox: &Running, change: &Change) -> Result<()> {
    let (entry, done) = (&change.entry, in_words(change.list));
    match grants::tell(sandbox, change) {
        Ok(()) => say(&format!("{entry} is {done} in {}", sandbox.name)),
        // It has ended meanwhile.
        Err(_) if !sandbox.is_running()? => {}
        Err(error) => {
            return Err(error).context(format!("{entry} is not {done} in {}, which still runs", sandbox.name));
        }
    }
    Ok(())
}
