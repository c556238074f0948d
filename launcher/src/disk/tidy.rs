//! Drops what can be made again. Once a day, a process of its own does that for what has long been unused.

use super::{Item, Thing, homes, inventory};
use crate::{
    branch::Branch,
    host::{Host, files},
    state::{homes::Home, runs::RunDirectory, tools::ToolStore, uses},
};
use anyhow::Result;
use std::time::{Duration, SystemTime};

const DAY: Duration = Duration::from_secs(24 * 3600);
const KEPT_UNUSED: Duration = DAY.saturating_mul(14);
/// What can be made again may take this much, or else a fifth of the space that it and the free space have together.
const MOST_BYTES: u64 = 20 << 30;

pub fn tidy(host: &Host) -> Result<()> {
    let items = inventory(host);
    for item in &items {
        match &item.thing {
            Thing::Tool(path) => uses::note_if_new(host, &path.file_name().unwrap_or_default().to_string_lossy()),
            Thing::Image(_, tag) => uses::note_if_new(host, tag),
            _ => {}
        }
    }
    for item in to_drop(&items, files::free_bytes(&host.state)?, SystemTime::now()) {
        // What stays is tried again tomorrow.
        let _ = drop_item(host, item);
    }
    Ok(())
}

/// All that has been unused for 14 days. While the rest is over the budget, also the least recently used, but none of the
/// last day.
fn to_drop(items: &[Item], free_bytes: u64, now: SystemTime) -> Vec<&Item> {
    let mut items = Vec::from_iter(
        items.iter().filter(|it| !matches!(it.thing, Thing::RestOfHome(_) | Thing::History(_) | Thing::Work(..))),
    );
    items.sort_by_key(|item| item.last_used);
    let own_bytes = |item: &Item| if matches!(item.thing, Thing::Image(..)) { 0 } else { item.bytes };
    let mut total: u64 = items.iter().copied().map(own_bytes).sum();
    let budget = MOST_BYTES.min((total + free_bytes) / 5);
    items.retain(|item| {
        let goes = item.last_used + if total > budget { DAY } else { KEPT_UNUSED } < now;
        total -= if goes { own_bytes(item) } else { 0 };
        goes
    });
    items
}

/// Returns false if it is in use, or can't be made again.
pub fn drop_item(host: &Host, item: &Item) -> Result<bool> {
    let store = ToolStore::of(host);
    match &item.thing {
        Thing::Home(directory) => {
            let home = Home::take_if_free(host, directory.clone())?;
            home.map_or(Ok(false), |home| {
                homes::trim(host, &home.directory, item.last_used + KEPT_UNUSED < SystemTime::now()).map(|()| true)
            })
        }
        Thing::Tool(path) | Thing::Cache(path) => {
            let _lock = path.starts_with(&store.path).then(|| store.lock()).transpose()?;
            if may_be_in_use(host, item.last_used) {
                return Ok(false);
            }
            // Half a tool or disk must not pass for a whole one.
            let trash = tempfile::tempdir_in(path.with_file_name(""))?;
            std::fs::rename(path, trash.path().join("old"))?;
            Ok(files::remove_tree(trash.path()).map(|()| true)?)
        }
        // An engine keeps the image of a container.
        Thing::Image(runtime, tag) => Ok(runtime.remove_image(tag).is_ok()),
        Thing::RestOfHome(_) | Thing::History(_) | Thing::Work(..) => Ok(false),
    }
}

/// A use is noted as a sandbox starts, so one that was there by then may still need it.
fn may_be_in_use(host: &Host, last_used: SystemTime) -> bool {
    let was_there = |start: SystemTime| start < last_used + Duration::from_secs(3600);
    let is_session = |run: &RunDirectory| {
        run.has_launcher() && run.path.metadata().and_then(|found| found.modified()).map_or(true, was_there)
    };
    let is_branch = |branch: &Branch| {
        let created = SystemTime::UNIX_EPOCH + Duration::from_secs(branch.record.created.unsigned_abs());
        branch.sandbox.runtime.abilities().mounts_state
            && was_there(created)
            && branch.sandbox.is_running().unwrap_or(true)
    };
    RunDirectory::all(host).iter().any(|(run, _)| is_session(run)) || Branch::all(host).iter().any(is_branch)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_old_goes_and_over_the_budget_so_does_the_least_recently_used() {
        let now = SystemTime::now();
        let item = |thing, gibibytes: u64, hours: u32| Item {
            thing,
            bytes: gibibytes << 30,
            last_used: now - DAY * hours / 24,
        };
        let home = |name: &str| Thing::Home(name.into());
        let items = [
            item(home("today"), 9, 2),
            item(home("days"), 9, 50),
            item(home("week"), 9, 170),
            item(home("month"), 1, 720),
            item(Thing::Work("work".into(), String::new()), 90, 9000),
            item(Thing::History("undo".into()), 90, 9000),
        ];
        let names = |items, free: u64| {
            Vec::from_iter(to_drop(items, free << 30, now).iter().map(|it| it.thing.name())).join(" ")
        };
        assert_eq!(names(&items[2..], 500), r#""month""#);
        assert_eq!(names(&items, 500), r#""month" "week""#);
        assert_eq!(names(&items, 1), r#""month" "week" "days""#);
    }
}
