//! Keeps what the host's programs would run from reaching them unasked.
//!
//! `table` and `find` say which files those are. Where it can, the sandbox gets a copy, which `copies` keeps up. The
//! rest is watched: `ledger` remembers how it was, `judge` passes the changes that run nothing or that a checkout made,
//! and `set_aside` moves the others. The user decides on both kinds in a `review`.

mod checkouts;
mod copies;
mod files;
mod find;
mod git_config;
mod judge;
mod ledger;
mod masks;
mod moves;
mod review;
mod scope;
mod set_aside;
mod settle;
mod survey;
mod table;
pub mod watch;

use super::{
    covers::{Treatment, make},
    tree::{Entry, Locked, Snapshot, Stamp, identity},
};
use crate::{
    host::Host,
    state::{Project, objects::Objects, runs::RunDirectory},
};
use anyhow::Result;
use checkouts::Known;
use copies::Moment;
use files::{Content, Kind};
use ledger::Ledger;
pub use moves::Anchors;
pub use review::review;
use scope::Found;
pub use scope::{Role, Scope};
use settle::settle;
use std::{collections::BTreeMap, ffi::OsString, os::unix::ffi::OsStringExt, path::PathBuf};

/// What is guarded in a workspace, before its sandbox starts.
pub struct Surveyed {
    pub scope: Scope,
    found: Vec<Found>,
    known: Result<Known>,
}

impl Surveyed {
    pub fn new(mut scope: Scope, snapshot: &Snapshot) -> Self {
        let found = survey::run(&mut scope, snapshot);
        let known = Known::load(&scope).updated(&scope);
        scope.versions = known.as_ref().map(Known::versions).unwrap_or_default();
        Self { scope, found, known }
    }

    pub fn covers(&self, snapshot: &Snapshot) -> BTreeMap<PathBuf, Treatment> {
        survey::covers(&self.scope, snapshot)
    }

    /// Records how things stand before the sandbox `name` starts, and fills its copies. Returns the directories that
    /// other sandboxes can write to. What one of those has planted is taken out of `snapshot`, so no undo brings it back.
    pub fn enter(self, host: &Host, name: &str, snapshot: &mut Snapshot, objects: &Objects) -> Result<Vec<PathBuf>> {
        let Self { mut scope, found, known } = self;
        let mut ledger = Ledger::lock(host)?;
        ledger.keep_room();
        let versions = ledger.trusted_versions(&scope, known.as_ref().ok().map(Known::versions));
        let known = known.ok().filter(|_| versions.is_some());
        scope.versions = versions.unwrap_or_default();
        scope.born = identity(&scope.workspace).map(|(_, birth)| birth);
        scope.left_out = snapshot.left_out();
        scope.sites = find::sites(&scope, &found).into_iter().filter(|site| site.to_str().is_some()).collect();
        let others: Vec<_> = ledger.sessions.values().cloned().collect();
        scope.holding = scope.covers_that_hold(&others);
        for cover in &mut scope.covers {
            cover.is_made |=
                others.iter().flat_map(|other| &other.covers).any(|its| its.is_made && its.path == cover.path);
        }
        for file in &found {
            let now = files::read(&scope, &file.path)?;
            let is_settled = others.iter().filter(|other| other.guards(file)).all(|other| other.holds(&file.path));
            if is_settled {
                ledger.set(&file.path, now.as_ref())?;
            }
            let stored = snapshot.get(&file.path).cloned();
            let wanted = match now {
                Some(now) if !is_settled => judge::judge(&ledger, &scope, file, &now, true)?.what_stays(now),
                now => now,
            };
            let wanted = wanted.map(|content| as_entry(&content, objects)).transpose()?;
            match wanted {
                Some(None) => {}
                Some(Some(entry)) if stored.is_some_and(|stored| stored.is_like(&entry)) => {}
                entry => snapshot.replace(&file.path, entry.flatten()),
            }
        }
        copies::sync(&mut ledger, &scope, snapshot, &copies::list(&scope), Moment::Start)?;
        ledger.sessions.insert(name.to_owned(), scope);
        ledger.save()?;
        if let Some(known) = known {
            known.save(&ledger.sessions[name]);
        }
        Ok(others.into_iter().flat_map(|other| other.roots).collect())
    }
}

fn as_entry(Content { kind, bytes }: &Content, objects: &Objects) -> Result<Option<Entry>> {
    Ok(match *kind {
        Kind::File { mode } => Some(Entry::File {
            mode,
            size: bytes.len() as u64,
            stamp: Stamp::default(),
            content: Some(objects.add(bytes)?),
        }),
        Kind::Link => Some(Entry::Link { target: OsString::from_vec(bytes.clone()) }),
        Kind::Unreadable => None,
    })
}

pub enum Left {
    /// With the project's state, and the files as the check has left them.
    Checked(PathBuf, Snapshot),
    NothingToCheck,
    /// It was moved after a crash. It is checked once yolo has been started in its new place.
    ProjectNotFound,
}

/// The last check, once the sandbox `name` is gone. There are no `anchors` after a crash.
pub fn leave(host: &Host, name: &str, anchors: Option<&Anchors>) -> Result<Left> {
    anchors.map(|anchors| anchors.follow(host)).transpose()?;
    let mut ledger = Ledger::lock(host)?;
    let Some(mut scope) = ledger.sessions.get(name).cloned() else { return Ok(Left::NothingToCheck) };
    if anchors.is_none() {
        if !moves::find_after_crash(host, &mut ledger, name)? {
            return Ok(if ledger.sessions.contains_key(name) { Left::ProjectNotFound } else { Left::NothingToCheck });
        }
        scope = ledger.sessions[name].clone();
    }
    let others = || ledger.sessions.iter().filter(|(other, _)| *other != name).flat_map(|(_, other)| &other.covers);
    make::remove_mount_points(&scope.covers, &scope.outer_roots(), |path| others().any(|cover| cover.path == path));

    let mut snapshot = scope.walk(Locked::Unlock);
    if !settle(&mut ledger, &scope, &find::guarded_files(&scope, &snapshot), true)?.is_empty() {
        snapshot = scope.walk(Locked::Unlock);
    }
    let moment = if anchors.is_some() { Moment::End } else { Moment::EndAfterCrash };
    if copies::sync(&mut ledger, &scope, &snapshot, &copies::list(&scope), moment)? {
        snapshot = scope.walk(Locked::Unlock);
    }
    let state = scope.project_state().to_owned();
    if scope.git_fingerprint.is_none() || checkouts::fingerprint(&scope, &snapshot) != scope.git_fingerprint {
        ledger.note_new_commits(scope);
    }
    ledger.sessions.remove(name);
    ledger.forget_unguarded();
    ledger.save().map(|()| Left::Checked(state, snapshot))
}

/// Whether a running sandbox can write to any of `roots`.
pub fn is_any_in_use(host: &Host, roots: &[PathBuf]) -> Result<bool> {
    let overlaps = |other: &PathBuf| roots.iter().any(|root| root.starts_with(other) || other.starts_with(root));
    let ledger = Ledger::lock(host)?;
    let is_running = |name: &str| RunDirectory::named(host, name).has_launcher();
    Ok(ledger.sessions.iter().any(|(name, session)| session.roots.iter().any(overlaps) && is_running(name)))
}

/// Runs `fetch`, which brings an agent's commits to the project. No checkout vouches for what they add.
pub fn distrust(host: &Host, project: &Project, fetch: impl FnOnce() -> Result<()>) -> Result<()> {
    let (mut scope, mut ledger) = (Scope::new(project, vec![project.workspace.clone()], &[]), Ledger::lock(host)?);
    let snapshot = scope.walk(Locked::Leave);
    survey::run(&mut scope, &snapshot);
    // A partial clone may lack the trees. Then no version is known to be older than the fetch.
    scope.versions = checkouts::versions(&scope).unwrap_or_default();
    let fetched = fetch();
    ledger.note_new_commits(scope);
    ledger.save().and(fetched)
}
