//! A session's workspace, from its first walk to its last. Each walk serves the covers, the guard and the checkpoint.

use super::{
    checkpoint::{contents, diff, retention, session, summary},
    covers::{
        Cover, Treatment,
        choose::{self, Chosen, Rules},
        links::Links,
        make,
    },
    guard::{self, Anchors, Left, Scope, Surveyed},
    shares,
    tree::{Entry, Locked, Snapshot, changes},
};
use crate::{
    config::Config,
    host::{Host, say},
    spec::{Abilities, Part},
    state::{
        Project,
        checkpoints::{Cause, Checkpoints},
        objects::Hash,
        places::Projects,
        runs::RunDirectory,
        saves,
    },
};
use anyhow::{Context, Result};
use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::{Duration, Instant},
};

/// The workspace as the first walk has found it. Nothing is written yet.
pub struct Walked {
    rules: Rules,
    scope: Scope,
    chosen: Chosen,
    /// The snapshot from which the contents of unchanged files were taken.
    reused: Option<Hash>,
    time: Instant,
}

impl Walked {
    /// `history` is the directory of Claude Code's that the sandbox shares, if any.
    pub fn new(config: &Config, history: Option<PathBuf>) -> Result<Self> {
        let (rules, scope) = (Rules::new(&config.project.workspace, &config.layers)?, shares::scope(config, history));
        let links = Links::load(&config.project.state)?;
        let newest = || {
            let checkpoints =
                (!config.dry_run).then(|| Checkpoints::lock(&config.host, &config.project.state))?.ok()?;
            contents::newest(&checkpoints, &config.project.workspace)
        };
        let (chosen, newest) = thread::scope(|threads| {
            let newest = threads.spawn(newest);
            (
                choose::choose(&rules, &scope.outer_roots(), scope.history.as_deref(), &links),
                newest.join().expect("it does not panic"),
            )
        });
        let mut chosen = chosen?;
        let reused = newest.map(|(hash, earlier)| {
            contents::reuse(&mut chosen.snapshot, &earlier);
            earlier.drop_in_background();
            hash
        });
        Ok(Self { rules, scope, chosen, reused, time: Instant::now() })
    }

    /// All that is in the workspace and is not covered, by its path from the top.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        let (snapshot, length) = (&self.chosen.snapshot, self.chosen.snapshot.workspace.as_os_str().len());
        // This is much faster than taking each path apart.
        snapshot
            .within(&snapshot.workspace)
            .filter_map(move |(path, _)| path.as_os_str().as_bytes().get(length + 1..))
            .map(|bytes| Path::new(OsStr::from_bytes(bytes)))
    }

    /// The user may have gone on working while an image was built, or while they signed in.
    pub fn again_if_old(self, config: &Config) -> Result<Self> {
        if self.time.elapsed() > Duration::from_secs(1) { Self::new(config, self.scope.history) } else { Ok(self) }
    }

    /// Decides on the covers of a sandbox that is made of `parts`, and has its home in `home`.
    pub fn plan(self, config: &Config, parts: &[Part], home: &Path) -> Result<Planned> {
        let Self { rules, mut scope, chosen: Chosen { snapshot, mut treatments, links }, reused, .. } = self;
        shares::guard_host_files(&mut scope, parts);
        let guarded = Surveyed::new(scope, &snapshot);
        for (path, treatment) in guarded.covers(&snapshot) {
            let is_covered =
                path.ancestors().any(|above| treatments.get(above).is_some_and(|outer| *outer != Treatment::Guarded));
            if !is_covered && !rules.is_shared(&path, true) {
                treatments.insert(path, treatment);
            }
        }
        let covers = make::describe(&treatments, &links, &config.project.workspace, home)?;
        Ok(Planned { rules, guarded, snapshot, reused, covers, links, home: home.to_owned() })
    }
}

pub struct Planned {
    rules: Rules,
    guarded: Surveyed,
    snapshot: Snapshot,
    reused: Option<Hash>,
    covers: Vec<Cover>,
    links: Links,
    home: PathBuf,
}

impl Planned {
    /// What the agent is told of its workspace.
    pub fn explanation(&self) -> String {
        make::explanation(&self.covers)
    }

    pub fn part(&self, config: &Config, abilities: Abilities) -> Part {
        make::part(&self.covers, config, &self.home, abilities)
    }

    /// Stores the files, makes the covers and tells the guard. Returns `parts` with the workspace's own added.
    pub fn begin(
        mut self,
        config: &Config,
        sandbox: &str,
        mut parts: Vec<Part>,
        abilities: Abilities,
    ) -> Result<(Vec<Part>, Unrecorded)> {
        let (host, roots) = (&config.host, self.snapshot.roots.clone());
        self.links.save(&config.project.state)?;
        parts.push(self.links.notes(&config.project));
        parts.push(make::sources(&self.covers, &roots, &self.rules, config, &self.home)?);

        let checkpoints = Checkpoints::lock(host, &config.project.state)?;
        let unreadable = session::store_all(&checkpoints, &mut self.snapshot, self.reused)?;
        if !unreadable.is_empty() {
            let names = summary::some_of(unreadable.iter().map(|path| format!("{path:?}")));
            say(&format!("you can't read {names}, so `yolo undo` can't bring that back"));
        }
        make::mount_points(&mut self.covers, &roots)?;
        for cover in self.covers.iter().filter(|cover| matches!(cover.treatment, Treatment::Private(_))) {
            if cover.treatment.is_whole() || cover.is_made {
                self.snapshot.replace(&cover.path, cover.identity.map(Entry::LeftOut));
            }
        }
        parts.push(self.part(config, abilities));

        let scope = &mut self.guarded.scope;
        (scope.sandbox, scope.home) = (sandbox.to_owned(), Some(self.home.join("home")));
        (scope.covers, scope.masker) = (self.covers, self.rules.masker);
        let contested = self.guarded.enter(host, sandbox, &mut self.snapshot, &checkpoints.objects)?;
        let cause = Cause::Session { sandbox: sandbox.to_owned(), is_incognito: config.incognito };
        parts.push(shares::inode_checks(&parts, &contested, abilities)?);
        Ok((parts, Unrecorded { checkpoints, cause, snapshot: self.snapshot }))
    }
}

/// A checkpoint that lacks only its list of files. The engine need not wait for that, but the agent must.
pub struct Unrecorded {
    checkpoints: Checkpoints,
    cause: Cause,
    snapshot: Snapshot,
}

impl Unrecorded {
    pub fn record(self) -> Result<()> {
        let list = self.snapshot.save(&self.checkpoints.objects);
        list.and_then(|list| self.checkpoints.add(self.cause, list)).map(drop).context("can't record the checkpoint")
    }
}

/// What can be done while the sandbox runs: getting a new checkpoint onto the disk, and dropping old ones.
pub fn tidy(host: &Host, project_state: &Path) -> Result<()> {
    let mut checkpoints = Checkpoints::lock(host, project_state)?;
    let all = checkpoints.all();
    if !matches!(&all[..], [.., last, own] if last.snapshots().any(|hash| hash == own.before)) {
        // It may take a while, and nothing waits for it.
        checkpoints.sync_command().stdin(Stdio::null()).stderr(Stdio::null()).spawn()?;
    }
    // It reads every checkpoint, which would hold up the start and the end of a short session.
    if all.iter().filter(|checkpoint| !checkpoint.is_remnant()).count() < 2 * retention::MOST_CHECKPOINTS {
        drop(checkpoints);
        thread::sleep(Duration::from_secs(3));
        checkpoints = Checkpoints::lock(host, project_state)?;
    }
    retention::drop_old(&checkpoints, retention::Keep::WithinBudget)
}

/// The last walk, once `sandbox` is gone. Returns false if it must be tried again later.
pub fn end(host: &Host, sandbox: &str, anchors: Option<&Anchors>) -> Result<bool> {
    let read_start = || {
        let record = RunDirectory::named(host, sandbox).record().ok()??;
        session::start(&Projects::new(&host.state).path(&record.project), sandbox).ok().map(|(_, before)| before)
    };
    let (left, before) = thread::scope(|threads| {
        let before = threads.spawn(read_start);
        (guard::leave(host, sandbox, anchors), before.join().expect("it does not panic"))
    });
    match left? {
        Left::Checked(state, after) => {
            session::finish(&Checkpoints::lock(host, &state)?, sandbox, before, after).map(|()| true)
        }
        Left::NothingToCheck => Ok(true),
        Left::ProjectNotFound => Ok(false),
    }
}

/// How many files `sandbox` has changed so far. It is asked often, so it takes no lock and stores nothing.
pub fn count_changes(project: &Project, sandbox: &str) -> Result<usize> {
    let (objects, before) = session::start(&project.state, sandbox)?;
    let before = before.moved_to(&project.workspace);
    let now = session::look_again(&before, &before.left_out(), Locked::Leave);
    let mut changes = changes::between(&before, &now, &objects);
    changes.retain(|change| !before.is_history(change.path) && !project.is_in_git_store(change.path));
    let listed = diff::for_people(&changes, [&before, &now]);
    Ok(listed.iter().filter(|change| !contents::is_only_rewritten(change, &now.roots, &objects)).count())
}

/// What the user is told of the changes that `sandbox` has made.
pub fn summary(host: &Host, project: &Project, sandbox: &str) -> Result<Vec<String>> {
    let checkpoints = Checkpoints::lock(host, &project.state)?;
    let Some(checkpoint) = checkpoints.of_sandbox(sandbox).filter(|own| own.changes > 0) else { return Ok(Vec::new()) };
    let [before, after] = session::start_and_end(&checkpoints, &checkpoint, &project.workspace)?;
    let mut changes = changes::between(&before, &after, &checkpoints.objects);
    changes.retain(|change| change.before.is_some() || !project.is_in_git_store(change.path));
    let mut lines = summary::lines(&changes, [&before, &after], &checkpoints.objects);
    if saves::rounds(&checkpoints.objects, &checkpoint).next().is_some_and(|(_, last)| last.has_used_up_the_room) {
        lines.push(
            "over 1 GiB of files were saved during this session, so `yolo undo --list PATH` lacks the later versions"
                .into(),
        );
    }
    Ok(lines)
}
