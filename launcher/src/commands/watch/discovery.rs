//! Finds the sandboxes as they come and go, by the file events in yolo's state directory.

use super::{
    events::{Event, Shared},
    follow,
    handle::Handle,
};
use crate::host::{Host, files, real_path};
use anyhow::{Context, Result};
use notify::{Config, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use std::{collections::HashSet, path::PathBuf, sync::mpsc, thread, time::Duration};

/// Events that come faster than this are taken together.
const PAUSE: Duration = Duration::from_millis(100);

struct Discovery {
    host: Host,
    shared: Shared,
    watcher: RecommendedWatcher,
    watched: HashSet<PathBuf>,
}

/// Returns once those that are there now are listed.
pub fn start(host: &Host, shared: &Shared) -> Result<()> {
    files::create_private(&host.state)?;
    let (sender, events) = mpsc::channel();
    let kinds = EventKindMask::CREATE | EventKindMask::REMOVE | EventKindMask::MODIFY_NAME;
    let watcher = RecommendedWatcher::new(sender, Config::default().with_event_kinds(kinds))
        .context("can't watch for new sandboxes; raise fs.inotify.max_user_instances")?;
    let mut discovery = Discovery { host: host.clone(), shared: shared.clone(), watcher, watched: HashSet::new() };
    discovery.look(&[])?;
    thread::spawn(move || {
        while let Ok(first) = events.recv() {
            thread::sleep(PAUSE);
            let all: Vec<_> = [first].into_iter().chain(events.try_iter()).flatten().collect();
            if let Err(error) = discovery.look(&all) {
                return discovery.shared.send(Event::Failed(error));
            }
        }
    });
    Ok(())
}

impl Discovery {
    fn look(&mut self, events: &[notify::Event]) -> Result<()> {
        for path in events.iter().filter(|event| event.kind.is_remove()).flat_map(|event| &event.paths) {
            if self.watched.remove(path) {
                // The system may have dropped the watch by itself.
                let _ = self.watcher.unwatch(path);
            }
        }
        // Each directory is watched before it is read. Nothing deeper is, since an agent's files are there.
        let state = real_path(&self.host.state);
        self.watch(state.clone())?;
        for parent in ["run", "branches"].map(|name| state.join(name)) {
            self.watch(parent.clone())?;
            files::children(&parent).into_iter().try_for_each(|directory| self.watch(directory))?;
        }

        let handles = Handle::all(&self.host);
        let is_about = |event: &notify::Event, name: &str| {
            event.need_rescan() || event.paths.iter().any(|path| path.iter().any(|part| part == name))
        };
        self.shared.change_all(|all| {
            all.retain(|tracked| handles.iter().any(|handle| handle.name() == tracked.sandbox.name));
            for handle in handles {
                match all.iter().find(|tracked| tracked.sandbox.name == handle.name()) {
                    None => all.push(follow::start(&self.host, &self.shared, handle)),
                    Some(known) if events.iter().any(|event| is_about(event, handle.name())) => known.follower.send(),
                    Some(_) => {}
                }
            }
        });
        Ok(())
    }

    fn watch(&mut self, directory: PathBuf) -> Result<()> {
        if self.watched.contains(&directory) || !directory.is_dir() {
            return Ok(());
        }
        match self.watcher.watch(&directory, RecursiveMode::NonRecursive) {
            Ok(()) => drop(self.watched.insert(directory)),
            Err(_) if !directory.exists() => {}
            Err(error) => return Err(error).with_context(|| format!("can't watch {directory:?}")),
        }
        Ok(())
    }
}
