//! Undoes what is urgent while the sandbox runs. The places that are known get a close watch, and a quick check at each
//! event. In all other directories, only a new name starts a search.

use super::{
    copies::{self, MAX_NEW_BYTES, Moment},
    find,
    ledger::Ledger,
    masks,
    moves::Anchors,
    scope::{Role, Scope},
    settle::settle,
};
use crate::{
    host::Host,
    workspace::{
        covers::Treatment,
        tree::{Entry, Identity, Locked, Snapshot, identity, walk},
    },
};
use anyhow::{Context, Result, bail, ensure};
use notify::{
    Config, Event, EventKind::Modify, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
    event::ModifyKind::Data,
};
use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc::{self, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

/// Searches are at least this far apart; further where they would take more than a twentieth of the time.
const BETWEEN_SEARCHES: Duration = Duration::from_secs(2);
/// A write through `mmap` causes no event, so there is a quick check this often; less often where it would take more
/// than a two-thousandth of the time.
const BETWEEN_IDLE_CHECKS: Duration = Duration::from_secs(10);
/// An agent that keeps at it would be faster than the watch at some point. No user saves a file in vain this often.
const MAX_TIMES: usize = 50;
/// A Mac has no event for a file that is closed, and Linux would send the other for each write.
const WRITES: EventKindMask =
    if cfg!(target_os = "macos") { EventKindMask::MODIFY_DATA } else { EventKindMask::ACCESS_CLOSE };

/// Returns only if the sandbox must end. Its session must be in the ledger. `writes` gets a message whenever any file may
/// have been written.
pub fn run(host: &Host, name: &str, anchors: &Anchors, writes: &SyncSender<()>) -> Result<()> {
    let scope = Ledger::lock(host)?.sessions.get(name).cloned().context("the session is not in the ledger")?;
    anchors.hold(&scope.roots);
    let (wake, events) = mpsc::sync_channel(1);
    let is_search_due = Arc::new(AtomicBool::new(true));
    let on_event = {
        let (wake, is_search_due, writes) = (wake.clone(), is_search_due.clone(), writes.clone());
        move |event: notify::Result<Event>| {
            let _ = writes.try_send(());
            if event.as_ref().is_ok_and(|event| event.kind.is_access() || matches!(event.kind, Modify(Data(_)))) {
                return;
            }
            let matters =
                |path: &PathBuf| find::may_matter(path) || path.symlink_metadata().is_ok_and(|found| !found.is_file());
            if event.is_err() || event.is_ok_and(|event| event.need_rescan() || event.paths.iter().any(matters)) {
                is_search_due.store(true, SeqCst);
                let _ = wake.try_send(());
            }
        }
    };
    let mut close = Watches::new(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE, move |_| _ = wake.try_send(()))?;
    let mut wide = Watches::new(EventKindMask::CREATE | EventKindMask::MODIFY_NAME | WRITES, on_event)?;

    let mut sites: HashSet<_> = scope.sites.iter().cloned().collect();
    let started = jiff::Timestamp::now().as_second();
    let mut times = HashMap::<_, usize>::new();
    let mut next_search = Instant::now() + BETWEEN_SEARCHES;
    loop {
        let start = Instant::now();
        if let Some(place) = anchors.follow(host)? {
            bail!("the project was moved to {place:?}. Start yolo again there");
        }
        masks::check(&scope)?;
        let is_search = start >= next_search && is_search_due.swap(false, SeqCst);
        let snapshot = if is_search { scope.walk(Locked::Unlock) } else { walk_sites(&scope, &sites) };
        let (found, copies) = (find::guarded_files(&scope, &snapshot), copies::list(&scope));

        // Each check reads them all, so an agent could otherwise hold it up for as long as it likes.
        let is_new = |entry: &&Entry| matches!(entry, Entry::File { stamp, .. } if stamp.ctime.0 > started);
        let urgent = found.iter().filter(|file| file.role != Role::Later).filter_map(|file| snapshot.get(&file.path));
        let added: u64 =
            urgent.chain(copies.iter().map(|(_, entry)| entry)).filter(is_new).map(Entry::size_on_disk).sum();
        ensure!(
            added <= MAX_NEW_BYTES,
            "over {} MiB were written to files that your machine may run",
            MAX_NEW_BYTES >> 20
        );

        let mut ledger = Ledger::lock(host)?;
        ensure!(ledger.sessions.contains_key(name), "the session is no longer in the ledger");
        let undone = settle(&mut ledger, &scope, &found, false)?;
        if undone.is_empty() {
            copies::sync(&mut ledger, &scope, &snapshot, &copies, Moment::Running)?;
        }
        ledger.save_if_changed()?;
        drop(ledger);
        for path in undone {
            let times = times.entry(path.clone()).or_default();
            *times += 1;
            ensure!(*times < MAX_TIMES, "{path:?}, which your machine may run, was changed {MAX_TIMES} times");
        }

        // Whatever was made in a directory before it had a watch is found by looking once more.
        sites.extend(find::sites(&scope, &found));
        let in_copies = directories(&copies).chain(
            scope.covers.iter().filter(|cover| cover.treatment == Treatment::Guarded).map(|cover| &*cover.source),
        );
        let on_host = directories(&snapshot).filter(|path| sites.contains(*path) || is_copied(&scope, path));
        // A write through another hard link shows only on the file itself.
        let urgent = found.iter().filter(|file| file.role != Role::Later).map(|file| &*file.path);
        let has_new_sites = close.add(on_host.chain(in_copies).chain(urgent), RecursiveMode::NonRecursive).has_new;
        if is_search {
            // On a Mac one watch covers a whole tree.
            let added = match cfg!(target_os = "macos") {
                true => wide.add(scope.roots.iter().map(|root| &**root), RecursiveMode::Recursive),
                false => wide.add(directories(&snapshot), RecursiveMode::NonRecursive),
            };
            is_search_due.fetch_or(added.has_new || added.has_failed, SeqCst);
            if added.has_new || added.has_failed {
                let _ = writes.try_send(());
            }
            next_search = Instant::now() + BETWEEN_SEARCHES.max(start.elapsed() * 20);
        }

        let cost = if is_search { Duration::ZERO } else { start.elapsed() };
        thread::sleep(cost);
        let until_search = is_search_due.load(SeqCst).then(|| next_search.saturating_duration_since(Instant::now()));
        if !has_new_sites {
            let _ = events.recv_timeout(until_search.unwrap_or(BETWEEN_IDLE_CHECKS.max(cost * 2000)));
        }
    }
}

fn directories(snapshot: &Snapshot) -> impl Iterator<Item = &Path> {
    snapshot.iter().filter(|(_, entry)| entry.is_directory()).map(|(path, _)| path)
}

fn is_copied(scope: &Scope, path: &Path) -> bool {
    scope
        .covers
        .iter()
        .rfind(|cover| path.starts_with(&cover.path))
        .is_some_and(|cover| cover.treatment == Treatment::Guarded)
}

fn walk_sites(scope: &Scope, sites: &HashSet<PathBuf>) -> Snapshot {
    let roots: Vec<_> = scope.outer_roots().into_iter().filter(|root| Some(root) != scope.history.as_ref()).collect();
    let is_worth_it = |path: &Path| {
        sites.contains(path)
            || is_copied(scope, path)
            || (find::may_matter(path) && !path.ends_with("objects") && !path.ends_with("refs"))
    };
    walk(&roots, &roots, Locked::Unlock, &|path, is_directory, identity| {
        scope.left_out.contains(&identity) || (is_directory && !is_worth_it(path))
    })
}

struct Watches {
    watcher: RecommendedWatcher,
    watched: HashMap<PathBuf, Identity>,
}

#[derive(Default)]
struct Added {
    has_new: bool,
    /// There is a limit on each user's watches.
    has_failed: bool,
}

impl Watches {
    fn new(kinds: EventKindMask, on_event: impl FnMut(notify::Result<Event>) + Send + 'static) -> Result<Self> {
        let watcher =
            RecommendedWatcher::new(on_event, Config::default().with_event_kinds(kinds).with_follow_symlinks(false));
        Ok(Self {
            watcher: watcher.context("can't watch the workspace; raise fs.inotify.max_user_instances")?,
            watched: HashMap::new(),
        })
    }

    fn add<'a>(&mut self, paths: impl Iterator<Item = &'a Path>, mode: RecursiveMode) -> Added {
        let mut added = Added::default();
        for (path, identity) in paths.filter(|path| !path.is_symlink()).filter_map(|path| Some((path, identity(path)?)))
        {
            if self.watched.get(path) == Some(&identity) {
                continue;
            }
            if self.watcher.watch(path, mode).is_ok() {
                self.watched.insert(path.to_owned(), identity);
                added.has_new = true;
            } else {
                added.has_failed = true;
            }
        }
        added
    }
}
