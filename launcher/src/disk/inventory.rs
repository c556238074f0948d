//! Lists all that yolo has stored, but for its small records.

use super::homes;
use crate::{
    host::{Host, files},
    runtime::{self, Runtime},
    state::{
        Project, branches::BranchDirectory, disks::OwnDisk, held::Held, homes::Home, journal, tools::ToolStore, uses,
    },
    workspace::leftovers,
};
use rayon::prelude::*;
use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

pub struct Item {
    pub thing: Thing,
    /// Of a home, it counts only what can be made again. Images share most of theirs.
    pub bytes: u64,
    pub last_used: SystemTime,
}

pub enum Thing {
    Home(PathBuf),
    /// All else in a home. Only `yolo clean` removes it.
    RestOfHome(PathBuf),
    Tool(PathBuf),
    /// The tools' downloads, a VM's disk, or the temp directory of a yolo that was killed.
    Cache(PathBuf),
    Image(Arc<dyn Runtime>, String),
    /// Journals and logs, which have limits of their own.
    History(PathBuf),
    /// With what it is, and how the user gets or drops it.
    Work(PathBuf, String),
}

impl Thing {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Home(_) => "copies and caches",
            Self::RestOfHome(_) => "the rest of the homes",
            Self::Tool(_) => "tools",
            Self::Cache(_) => "downloads and VM disks",
            Self::Image(..) => "images, at most",
            Self::History(_) => "undo and logs",
            Self::Work(..) => "work that is nowhere else",
        }
    }

    pub fn name(&self) -> String {
        match self {
            Self::Image(runtime, tag) => format!("{}'s image {tag}", runtime.name()),
            Self::Work(path, what) => format!("{path:?}: {what}"),
            Self::Home(path) | Self::RestOfHome(path) | Self::Tool(path) | Self::Cache(path) | Self::History(path) => {
                format!("{path:?}")
            }
        }
    }
}

/// The largest first.
pub fn inventory(host: &Host) -> Vec<Item> {
    let mut things = Vec::from_iter(files::children(&host.state.join("projects")).iter().flat_map(|it| of_project(it)));
    for (directory, record) in BranchDirectory::all(host) {
        let name = record.map_or(directory.name, |record| record.branch);
        things.push(Thing::Work(
            directory.path,
            format!("the branch sandbox {name}; see `yolo fetch` and `yolo delete`"),
        ));
    }
    // A session's is counted with its home.
    let is_branchs =
        |disk: &PathBuf| disk.file_name().is_some_and(|name| !name.to_string_lossy().starts_with("yolo-disk-"));
    let volumes = files::children(&host.state.join("vm/volumes")).into_iter().filter(is_branchs);
    things.extend(volumes.map(|path| Thing::Work(path, "the disk of a branch sandbox".to_owned())));

    let starts_with = |path: &Path, starts: [&str; 2]| {
        starts.iter().any(|start| path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(start)))
    };
    let store = ToolStore::of(host).path;
    things
        .extend(files::children(&store).into_iter().filter(|it| starts_with(it, ["conda-", "npm-"])).map(Thing::Tool));
    let temporary = files::children(&host.state).into_iter().filter(|it| starts_with(it, ["scratch-", ".tmp"]));
    let caches = temporary.chain(files::children(&host.state.join("vm/cache"))).chain([store.join("cache")]);
    things.extend(caches.filter(|path| path.exists()).map(Thing::Cache));

    let mut items: Vec<_> = things.into_par_iter().map(|thing| measured(host, thing)).collect();
    // The size of a disk that is a runtime's own is not known.
    items.retain(|item| {
        item.bytes > 0 || matches!(&item.thing, Thing::Home(home) if matches!(OwnDisk::load(home), Ok(Some(_))))
    });
    for runtime in uses::runtimes(host).iter().filter_map(|name| runtime::open(host, name).ok()) {
        // Several runtimes may have one engine build their images.
        let is_listed = |tag: &str| items.iter().any(|it| matches!(&it.thing, Thing::Image(_, own) if own == tag));
        let new = Vec::from_iter(runtime.images().into_iter().filter(|(tag, _)| !is_listed(tag)));
        items.extend(new.into_iter().map(|(tag, bytes)| Item {
            last_used: uses::last(host, &tag),
            thing: Thing::Image(runtime.clone(), tag),
            bytes,
        }));
    }
    items.sort_by_key(|item| std::cmp::Reverse(item.bytes));
    items
}

fn of_project(state: &Path) -> Vec<Thing> {
    let work = |path: PathBuf, what: &str| Thing::Work(path, what.to_owned());
    let mut things =
        Vec::from_iter(Home::all_of(state).into_iter().flat_map(|it| [Thing::Home(it.clone()), Thing::RestOfHome(it)]));
    things.extend([journal::directory(state), state.join("checkpoints"), state.join("logs")].map(Thing::History));
    let held = Held::load(&Project { state: state.to_owned(), ..Project::default() });
    if held.map_or(true, |held| held.open_offers().next().is_some()) {
        things.push(work(state.join("held/objects"), "changes that wait for `yolo review`"));
    }
    things.push(work(state.join("set-aside"), "files that wait for `yolo review`"));
    things.push(work(leftovers::directory(state), "what had not reached you when a session ended; remove it yourself"));
    things.push(work(state.join("outside"), "what agents wrote beside the workspace; remove it yourself"));
    things
}

fn measured(host: &Host, thing: Thing) -> Item {
    let modified = |path: &Path| path.metadata().and_then(|found| found.modified()).unwrap_or(SystemTime::now());
    let remakeable = |home| homes::remakeable(home).iter().map(|path| files::size_of_tree(path)).sum::<u64>();
    let (bytes, last_used) = match &thing {
        Thing::Home(home) => {
            let on_disk = runtime::disk_of(host, home).map_or(0, |(runtime, disk)| runtime.disks().spare_bytes(&disk));
            (remakeable(home) + on_disk, modified(home))
        }
        Thing::RestOfHome(home) => (files::size_of_tree(home).saturating_sub(remakeable(home)), modified(home)),
        Thing::Tool(path) => {
            (files::size_of_tree(path), uses::last(host, &path.file_name().unwrap_or_default().to_string_lossy()))
        }
        Thing::Cache(path) | Thing::History(path) | Thing::Work(path, _) => (files::size_of_tree(path), modified(path)),
        Thing::Image(..) => (0, SystemTime::now()),
    };
    Item { thing, bytes, last_used }
}
