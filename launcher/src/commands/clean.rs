//! `yolo clean`.

use crate::{
    disk::{self, Item, Thing},
    host::{Host, files, say},
    runtime, session,
    state::{Project, homes::Home, places::Projects, tools::ToolStore},
    workspace::past::retention::{self, Keep},
};
use anyhow::{Context, Result};
use indicatif::HumanBytes;
use std::path::Path;

struct Cleaner<'a> {
    host: &'a Host,
    dry_run: bool,
}

pub fn run(host: &Host, all_projects: bool, dry_run: bool) -> Result<u8> {
    if !dry_run {
        session::recover(host);
    }
    let states =
        if all_projects { files::children(&host.state.join("projects")) } else { vec![Project::here(host)?.state] };
    let (cleaner, mut removed, mut in_use) = (Cleaner { host, dry_run }, 0, 0);
    for state in &states {
        for directory in Home::all_of(state) {
            *if cleaner.remove_home(state, &directory)? { &mut removed } else { &mut in_use } += 1;
        }
        cleaner.remove_history(state)?;
    }
    let verb = if dry_run { "to remove" } else { "removed" };
    say(&format!("homes {verb}, with their caches: {removed}; in use and kept: {in_use}"));
    if all_projects {
        cleaner.remove_what_projects_share()?;
    }
    Ok(0)
}

impl Cleaner<'_> {
    fn announce(&self, what: &str) {
        say(&format!("{} {what}", if self.dry_run { "would remove" } else { "removing" }));
    }

    /// Returns false if it is in use.
    fn remove_home(&self, state: &Path, directory: &Path) -> Result<bool> {
        let Some(_home) = Home::take_if_free(self.host, directory.to_owned())? else { return Ok(false) };
        if let Some(reason) =
            (!self.dry_run).then(|| runtime::remove_disk_of(self.host, directory)).transpose()?.flatten()
        {
            say(&reason);
            return Ok(false);
        }
        let size = HumanBytes(files::size_of_tree(directory));
        self.announce(&format!("{directory:?}, with its caches and its copy of the project: {size}"));
        if !self.dry_run {
            disk::homes::remove(directory, state).with_context(|| format!("can't remove {directory:?}"))?;
        }
        Ok(true)
    }

    /// A project that is gone may only have moved, so its small records stay: they have its restrictions.
    fn remove_history(&self, state: &Path) -> Result<()> {
        let name = state.file_name().unwrap_or_default().to_string_lossy();
        let gone = Projects::new(&self.host.state)
            .last_seen(&name)
            .filter(|path| path.try_exists().is_ok_and(|exists| !exists));
        let gone = gone.filter(|_| self.dry_run || Home::all_of(state).is_empty());
        let mut old = retention::droppable(state, if gone.is_some() { Keep::Replacements } else { Keep::Least });
        if let Some(workspace) = gone {
            old.extend(Some(state.join("logs")).filter(|logs| logs.exists()));
            (!old.is_empty()).then(|| self.announce(&format!("the logs and journals of {workspace:?}, which is gone")));
        } else if !old.is_empty() {
            let names = old.iter().map(|directory| directory.file_name().unwrap_or_default().to_string_lossy());
            self.announce(&format!(
                "what `yolo undo` has under {} in {state:?}. The last session's stays, and so do files that were deleted in \
                 the last 7 days",
                Vec::from_iter(names).join(", ")
            ));
        }
        Ok(old.iter().filter(|_| !self.dry_run).try_for_each(|directory| files::remove_tree(directory))?)
    }

    fn remove_what_projects_share(&self) -> Result<()> {
        let (items, mut has_kept_tools) = (disk::inventory(self.host), false);
        let with_size = |item: &Item| format!("{} ({})", item.thing.name(), HumanBytes(item.bytes));
        for item in &items {
            match &item.thing {
                // Another yolo may be at work in a temp directory.
                Thing::Cache(path) if path.parent() == Some(&self.host.state) => {}
                Thing::Home(_) | Thing::RestOfHome(_) | Thing::History(_) | Thing::Work(..) => {}
                _ if self.dry_run => self.announce(&with_size(item)),
                _ if disk::drop_item(self.host, item)? => say(&format!("removed {}", with_size(item))),
                Thing::Tool(_) => has_kept_tools = true,
                _ => say(&format!("in use, and kept: {}", with_size(item))),
            }
        }
        let store = ToolStore::of(self.host);
        if has_kept_tools {
            say("the downloaded tools are kept, since a sandbox is running");
        } else if !self.dry_run && store.path.exists() {
            // Its answers would keep a missing tool from being asked for again.
            store.lock().and_then(|_lock| Ok(files::remove_tree(&store.path.join("answers"))?))?;
        }
        for item in items.iter().filter(|item| matches!(item.thing, Thing::Work(..) | Thing::History(_))) {
            say(&format!("kept, as {}: {}", item.thing.kind(), with_size(item)));
        }
        Ok(())
    }
}
