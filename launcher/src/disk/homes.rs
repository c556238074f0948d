//! Tells what in a session's home can be made again from what may be someone's work. An agent has had the home, so any
//! name in it may be a link.

use crate::{
    host::{Host, files, say},
    runtime,
    state::disks::OwnDisk,
    workspace::{
        leftovers::{self, Work},
        places,
    },
};
use anyhow::Result;
use std::{
    fs,
    path::{Path, PathBuf},
};
use walkdir::WalkDir;
use yolo_sync::{RelPath, Root};
use yolo_tools::directories::CACHES_IN_HOME;

const TRASH: &str = "trash";

/// Its caches, and the copies whose work has all crossed.
pub fn remakeable(home: &Path) -> Vec<PathBuf> {
    let copies = places::copies(home);
    let crossed =
        copies.iter().filter(|(key, _)| Work::of(home, key) == Some(Work::Crossed)).map(|(_, copy)| copy.clone());
    let is_apart = |cache: &PathBuf| !copies.values().any(|copy| copy.starts_with(cache) || cache.starts_with(copy));
    let caches = CACHES_IN_HOME.iter().map(|cache| Path::new("home").join(cache)).filter(is_apart);
    without_links(home, crossed.chain(caches).chain([TRASH.into()]))
}

fn without_links(home: &Path, paths: impl Iterator<Item = PathBuf>) -> Vec<PathBuf> {
    let has_no_link = |path: &RelPath| Root::open(home).and_then(|root| root.directory(path)).is_ok();
    paths
        .filter_map(|path| RelPath::between("".as_ref(), &path))
        .filter(has_no_link)
        .map(|it| it.within(home))
        .collect()
}

/// The home must be taken. Each directory goes in one step, since half of a copy would look like the agent's deletions.
pub fn trim(host: &Host, home: &Path, is_long_unused: bool) -> Result<()> {
    if let Some((runtime, disk)) = runtime::disk_of(host, home) {
        let has_crossed = places::copies(home).keys().all(|key| Work::of(home, key) == Some(Work::Crossed));
        if !(is_long_unused && has_crossed) && runtime.disks().drop_spare(&disk)? {
            OwnDisk { images_bytes: 0, ..disk }.save(home)?;
        } else if has_crossed {
            runtime::remove_disk_of(host, home)?;
        }
    }
    let trash = home.join(TRASH);
    files::remove_tree(&trash)?;
    let directories = remakeable(home);
    files::create_private(&trash)?;
    for (number, directory) in directories.iter().enumerate() {
        fs::rename(directory, trash.join(number.to_string()))?;
    }
    Ok(files::remove_tree(&trash)?)
}

/// Removes all of a home that is taken, once its work has been moved to `project_state`.
pub fn remove(home: &Path, project_state: &Path) -> Result<()> {
    let name = jiff::Timestamp::now().strftime("%Y%m%dT%H%M%S%.3f").to_string();
    leftovers::rescue_copies(home, project_state, &name)?;
    let copies = without_links(home, places::copies(home).into_values());
    copies.iter().chain(&remakeable(home)).try_for_each(|directory| files::remove_tree(directory))?;
    // Programs keep their own files under names that start with a dot.
    let is_work = |path: &PathBuf| {
        let has_a_file =
            WalkDir::new(path).follow_root_links(false).into_iter().flatten().any(|it| it.file_type().is_file());
        has_a_file && !path.file_name().unwrap_or_default().as_encoded_bytes().starts_with(b".")
    };
    for path in files::children(&home.join("home")).into_iter().filter(is_work) {
        let kept = project_state.join("outside").join(&name).join(path.file_name().unwrap_or_default());
        files::create_private(&kept.with_file_name(""))?;
        fs::rename(&path, &kept)?;
        say(&format!("an agent wrote {kept:?} beside the workspace, so that is kept"));
    }
    Ok(files::remove_tree(home)?)
}
