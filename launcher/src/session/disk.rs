//! Gives a session its runtime and its home. If that is on a disk of the runtime's own, this also carries in and out what a mount
//! would have shared, so that the host has all the work that a `prune` command could delete.

use super::Work;
use crate::{
    agent::history::History,
    config::Config,
    host::files,
    link::{Running, archives},
    runtime::{self, Runtime},
    spec::{Mount, Spec},
    state::{disks::OwnDisk, homes::Home, runs::RunDirectory, store, tools},
    workspace::{leftovers, places::Place},
};
use anyhow::{Context, Result};
use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};
use yolo_tools::directories::CACHES_IN_HOME;

pub fn choose(config: &Config, work: &Work, run: &RunDirectory) -> Result<(Arc<dyn Runtime>, Home)> {
    let Config { host, project, settings, .. } = config;
    let mut runtime = runtime::choose(host, settings.runtime.as_deref())?;
    let is_yolos_own = project.scratch.is_some() && !matches!(work, Work::Trial(_));
    if let Some(local) = runtime.for_own_sandboxes().filter(|_| is_yolos_own || matches!(work, Work::Question(_))) {
        runtime = local.check().map(|()| local)?;
    }
    let abilities = runtime.abilities();
    let writable = settings.mounts.iter().filter(|mount| mount.writable).map(|mount| &mount.path);
    let paths = [&host.home, &host.claude, &project.workspace].into_iter().chain(writable).cloned().collect();
    let disk = abilities
        .has_own_disks
        .then(|| runtime.location())
        .transpose()?
        .map(|at| OwnDisk::new(runtime.name(), at, paths));
    let home = match (config.incognito, config.dry_run) {
        (true, _) => Home::temporary(run, disk),
        (false, true) => Home::first(project, disk),
        (false, false) => Home::take(host, project, disk, abilities.maps_user)?,
    };
    Ok((runtime, home))
}

/// What a session carries to and from a disk of the runtime's own.
pub struct Luggage {
    home: PathBuf,
    /// The sandbox's home directory.
    seen_as: PathBuf,
    copies: Vec<Place>,
    /// The directories of yolo's state that the sandbox gets, and gives back.
    lent: Vec<Mount>,
    /// Whether an earlier session there has left work that the host lacks.
    was_unsaved: bool,
}

impl Luggage {
    /// There is none for a home on the host. This puts the disk on record.
    pub fn prepare(config: &Config, home: &Home, spec: &Spec, copies: Vec<Place>) -> Result<Option<Self>> {
        let (Some(record), Some(disk), home) = (&home.disk, &spec.disk, home.directory.clone()) else {
            return Ok(None);
        };
        record.save(&home)?;
        let memory = (!config.incognito).then(|| History::of(config).own_memory(&home));
        let (lent, was_unsaved) =
            (disk.lent.iter().cloned().chain(memory).collect(), OwnDisk::unsaved_mark(&home).exists());
        Ok(Some(Self { home, seen_as: config.host.home.clone(), copies, lent, was_unsaved }))
    }

    /// Call it before the agent starts.
    pub fn carry_in(&self, sandbox: &Running) -> Result<()> {
        if !self.copies.is_empty() {
            store::write_quickly(&OwnDisk::unsaved_mark(&self.home), b"a session has started\n")?;
        }
        // The installer needs nothing of what the store has.
        let mut needed = self.lent.iter().filter(|mount| mount.target != Path::new(tools::IN_SANDBOX));
        needed.try_for_each(|mount| archives::send(sandbox, &mount.source, &mount.target))
    }

    /// Call it once the agent has ended, and the last changes have crossed.
    pub fn carry_out(&self, sandbox: &Running) -> Result<()> {
        let fetch = |from: &Path, left_out: &[&str], to: &Path| {
            let fetched = archives::fetch(sandbox, from, self.was_unsaved, left_out, to);
            fetched.with_context(|| format!("what was written in {from:?} is only on the sandbox's disk"))
        };
        self.lent.iter().try_for_each(|mount| fetch(&mount.target, &["cache"], &mount.source))?;
        if self.copies.is_empty() {
            return Ok(());
        }
        let literal = |path: &Path| String::from_iter(path.to_string_lossy().chars().flat_map(|c| ['\\', c]));
        let copies =
            Vec::from_iter(self.copies.iter().filter_map(|it| it.target.strip_prefix(&self.seen_as).ok()).map(literal));
        // Programs keep their own files in a home, under names that start with a dot.
        let others = [".*", "*/node_modules"].into_iter().chain(CACHES_IN_HOME);
        fetch(
            &self.seen_as,
            &Vec::from_iter(others.chain(copies.iter().map(String::as_str))),
            &self.home.join("home"),
        )?;
        for copy in
            self.copies.iter().filter(|it| leftovers::Work::of(&self.home, &it.key) != Some(leftovers::Work::Crossed))
        {
            // What has come from the home may have put a link in its way.
            files::create_open(&self.home, &copy.source)?;
            fetch(&copy.target, &["node_modules", "*/node_modules"], &self.home.join(&copy.source))?;
        }
        Ok(fs::remove_file(OwnDisk::unsaved_mark(&self.home))?)
    }
}
