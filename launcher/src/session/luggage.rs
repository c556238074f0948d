//! Where a session's home is on a disk of the runtime's own, this carries in and out what a mount would have shared. So the host
//! has all the work that a `prune` command could delete.

use crate::{
    agent::history::History,
    config::Config,
    host::files,
    link::{Running, archives, process},
    spec::{Mount, Spec},
    state::{disks::OwnDisk, homes::Home, store, tools},
    workspace::{leftovers, places::Place},
};
use anyhow::{Context, Result};
use std::{
    fs,
    path::{Path, PathBuf},
};
use yolo_tools::directories::CACHES_IN_HOME;

pub struct Luggage {
    home: PathBuf,
    /// The sandbox's home directory.
    seen_as: PathBuf,
    copies: Vec<Place>,
    /// The directories of yolo's state that the sandbox gets, and gives back.
    lent: Vec<Mount>,
    /// Whether an earlier session there has left work that the host lacks.
    was_unsaved: bool,
    /// The disk's record, if it may get images.
    with_containers: Option<OwnDisk>,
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
        let with_containers = spec.has_containers.then(|| record.clone());
        Ok(Some(Self { home, seen_as: config.host.home.clone(), copies, lent, was_unsaved, with_containers }))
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
        if let Some(record) = self.with_containers.clone() {
            let answer = process::ask(sandbox, &[archives::KEEP_SCRIPT, "size-of-images"], b"", archives::PATIENCE);
            let bytes = answer.ok().and_then(|size| size.trim().parse::<u64>().ok()).unwrap_or(0).min(1 << 40);
            if bytes != record.images_bytes {
                OwnDisk { images_bytes: bytes, ..record }.save(&self.home)?;
            }
        }
        Ok(fs::remove_file(OwnDisk::unsaved_mark(&self.home))?)
    }
}
