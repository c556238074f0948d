//! Keeps a branch sandbox's home on the host too, where its disk is a volume that a `prune` command could delete.
//!
//! The host has a chain of archives, which it never opens: a whole one, and then the changes. The chain before that stays too.

use super::find::Branch;
use crate::{
    host::{files, say},
    link::{
        Running,
        archives::{self, KEEP_SCRIPT, PATIENCE},
        process, status,
    },
    state::{
        branches::BranchDirectory,
        store::{self, Lock},
    },
};
use anyhow::{Context, Result};
use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};
use yolo_protocol::status::State;
use yolo_tools::directories::CACHES_IN_HOME;

const EVERY: Duration = Duration::from_secs(15);
const LONGEST_SAVE: Duration = Duration::from_secs(600);
const MOST_ARCHIVES: usize = 50;
const WHOLE: &str = "whole";

/// The oldest first.
fn stored(branch: &BranchDirectory) -> Vec<PathBuf> {
    let mut all = files::children(&branch.disk().join("archives"));
    all.retain(|path| path.extension().is_some_and(|kind| kind == WHOLE || kind == "changes"));
    all.sort();
    all
}

/// The older ones, and the last chain.
fn split(all: &[PathBuf]) -> (&[PathBuf], &[PathBuf]) {
    all.split_at(all.iter().rposition(|path| path.extension() == Some(WHOLE.as_ref())).unwrap_or(all.len()))
}

/// This file is there from the loss of the volume until the new one has all the work.
fn restore_mark(branch: &BranchDirectory) -> PathBuf {
    branch.disk().join("restore")
}

fn save(branch: &BranchDirectory, sandbox: &Running) -> Result<()> {
    let directory = branch.disk().join("archives");
    files::create_private(&directory)?;
    let _one_at_a_time = Lock::wait(&directory)?;
    if restore_mark(branch).exists() {
        return Ok(());
    }
    let all = stored(branch);
    let ((older, chain), size) = (split(&all), |path: &PathBuf| path.metadata().map_or(0, |found| found.len()));
    let number_of = |path: &Path| path.file_stem()?.to_str()?.parse::<u64>().ok();
    let last = all.last().and_then(|path| number_of(path)).unwrap_or(0);
    let (new, last) = (format!("{:010}", last + 1), format!("{last:010}"));
    let pack = |after: &str, kind| -> Result<()> {
        // With the lock, one that is there was cut short.
        let draft = directory.join("draft");
        let file = File::create(&draft)?;
        archives::receive(
            sandbox,
            &[&["home", &new, after], &CACHES_IN_HOME[..]].concat(),
            &file,
            &directory,
            LONGEST_SAVE,
        )?;
        if file.metadata()?.len() == 0 {
            return Ok(());
        }
        file.sync_all()?;
        store::rename(&draft, &directory.join(&new).with_extension(kind))
    };
    let is_short = chain
        .first()
        .is_some_and(|whole| chain.len() < MOST_ARCHIVES && chain.iter().map(size).sum::<u64>() < 2 * size(whole));
    // A sandbox knows only the archives of its present boot.
    if is_short && pack(&last, "changes").is_ok() {
        return Ok(());
    }
    pack("", WHOLE)?;
    Ok(older.iter().try_for_each(fs::remove_file)?)
}

/// For a command after which the user takes the work for safe.
pub fn save_now(branch: &Branch) {
    let is_needed = branch.sandbox.runtime.disks().needs_backup(&branch.directory);
    is_needed.then(|| warn_if_failed(branch, save(&branch.directory, &branch.sandbox)));
}

fn warn_if_failed(branch: &Branch, saved: Result<()>) {
    if let Err(error) = saved {
        say(&format!(
            "the last work of {} is only in its volume, which a prune would delete: {error:#}",
            branch.name()
        ));
    }
}

/// For a sandbox that is about to stop. The agent's processes end first, so that they write no more and hold nothing up.
pub fn save_last(branch: &Branch) {
    let save_last = || {
        // A holder that is saving has the lock. The next one saves nothing for a while.
        branch.sandbox.end_holder()?;
        process::ask(&branch.sandbox, &[KEEP_SCRIPT, "end-all"], b"", Duration::from_secs(10))?;
        save(&branch.directory, &branch.sandbox)
    };
    if branch.sandbox.runtime.disks().needs_backup(&branch.directory) && branch.sandbox.is_running().unwrap_or(false) {
        warn_if_failed(branch, save_last());
    }
}

/// For the holder: saves whenever Claude stops working, and from time to time. That takes a tenth of the time at most.
pub fn keep_saving(branch: BranchDirectory, sandbox: Running) {
    let ((nudge, nudges), followed) = (mpsc::sync_channel(1), sandbox.clone());
    let _never_closed = nudge.clone();
    thread::spawn(move || {
        let mut reports = None;
        for status in status::follow(&followed).into_iter().flatten() {
            let is_new = reports.replace(status.activity.reports).is_some_and(|last| last != status.activity.reports);
            let _ = (is_new && status.activity.state != State::Working).then(|| nudge.try_send(()));
        }
    });
    while sandbox.has_holder() {
        let _ = nudges.recv_timeout(EVERY);
        let start = Instant::now();
        // The next try may work, and `yolo stop` tells of a failure.
        let _ = save(&branch, &sandbox);
        thread::sleep(start.elapsed() * 9);
    }
}

/// Call it if the volume is gone. Tells whether the next boot can bring its work back.
pub fn plan_restore(branch: &BranchDirectory) -> Result<bool> {
    let has_any = !split(&stored(branch)).1.is_empty();
    has_any.then(|| store::write(&restore_mark(branch), b"the volume was removed\n")).transpose().map(|_| has_any)
}

/// Call it once the sandbox has booted, and before anything else runs in it.
pub fn restore_if_planned(branch: &Branch) -> Result<()> {
    if !restore_mark(&branch.directory).exists() {
        return Ok(());
    }
    say(&format!(
        "the volume of {} was removed, so its work comes back from this machine. Its dependencies do not",
        branch.name()
    ));
    for archive in split(&stored(&branch.directory)).1 {
        let unpack = [KEEP_SCRIPT, "unpack-home"];
        process::pipe(&branch.sandbox, &unpack, File::open(archive)?, io::sink(), PATIENCE)
            .with_context(|| format!("can't unpack {archive:?}"))?;
    }
    store::remove(&restore_mark(&branch.directory))
}
