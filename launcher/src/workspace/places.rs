//! Where a session's home keeps the copy of each share. One that the sandbox sees in its home directory is simply there, so
//! it needs no mount within another.

use crate::{
    config::Config,
    host::files,
    spec::Mount,
    state::{
        objects::Hash,
        store::{self, Stored},
    },
};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    path::{Path, PathBuf},
};
use yolo_sync::{RelPath, Root};

const WORKSPACE: &str = "workspace";
const RECORD: &str = "shares/places.json";

#[derive(Clone)]
pub struct Place {
    /// It names the share's records, and stays the same when the workspace is moved.
    pub key: String,
    /// Where the sandbox sees the copy.
    pub target: PathBuf,
    /// Where that is, from the home's directory on the host.
    pub source: PathBuf,
    needs_mount: bool,
}

/// Each copy's `source`, by its key.
#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Record {
    sources: BTreeMap<String, PathBuf>,
}

impl Stored for Record {
    const VERSION: u64 = 1;
}

/// The directories of a home that the sandbox sees, with where it does. Both keep the host's paths, which the user's
/// settings and plugins refer to.
pub fn own_directories(config: &Config) -> [(&'static str, &PathBuf); 2] {
    [("home", &config.host.home), ("claude", &config.host.claude)]
}

/// Where a copy is while the sandbox is not to see it, or sees it through a mount alone.
fn apart(key: &str) -> PathBuf {
    Path::new("copies").join(key)
}

impl Place {
    pub fn new(config: &Config, target: &Path) -> Self {
        let digest = || format!("{:.16}", Hash::of(target.as_os_str().as_encoded_bytes()).to_string());
        let key = if target == config.project.workspace { WORKSPACE.to_owned() } else { digest() };
        let own = own_directories(config)
            .into_iter()
            .filter(|(_, seen)| target.starts_with(seen))
            .max_by_key(|(_, seen)| *seen);
        let inside = own.and_then(|(name, seen)| Some(Path::new(name).join(target.strip_prefix(seen).ok()?)));
        let is_covered = config.settings.mounts.iter().any(|mount| !mount.writable && target.starts_with(&mount.path));
        Self {
            needs_mount: inside.is_none() || is_covered,
            source: inside.unwrap_or(apart(&key)),
            key,
            target: target.to_owned(),
        }
    }

    pub fn mount(&self, home: &Path) -> Option<Mount> {
        self.needs_mount.then(|| Mount { source: home.join(&self.source), target: self.target.clone(), writable: true })
    }
}

/// Where each copy is in `home`, by its key. Those that the last session did not have are among them.
pub fn copies(home: &Path) -> BTreeMap<String, PathBuf> {
    let parked = files::children(&home.join("copies")).into_iter().filter(|path| path.extension().is_none());
    let keys = parked.filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()));
    let last = store::load::<Record>(&home.join(RECORD)).ok().flatten().unwrap_or_default();
    keys.map(|key| (key.clone(), apart(&key))).chain(last.sources).collect()
}

/// Where the host keeps what it knows of a copy.
pub fn record(home: &Path, key: &str) -> PathBuf {
    home.join("shares").join(key)
}

/// The agent may have put a link anywhere on the way to a `source`.
pub(super) fn is_real_directory(home: &Path, source: &Path) -> bool {
    RelPath::between("".as_ref(), source)
        .is_some_and(|path| Root::open(home).and_then(|it| it.directory(&path)).is_ok())
}

/// Moves each copy to its place, and any other out of the sandbox's sight. No sandbox may be running on `home`.
pub fn arrange(home: &Path, places: &[&Place]) -> Result<()> {
    let (file, old) = (home.join(RECORD), store::load::<Record>(&home.join(RECORD)).ok().flatten().unwrap_or_default());
    let new = Record { sources: places.iter().map(|place| (place.key.clone(), place.source.clone())).collect() };
    if old != new {
        files::create_private(&home.join("copies"))?;
        // A copy that is left behind is made again.
        let is_directory = |path: &Path| is_real_directory(home, path);
        let displaced = |key: &str| home.join(apart(key)).with_extension("displaced");
        for (key, source) in
            old.sources.iter().filter(|(key, source)| new.sources.get(*key) != Some(source) && is_directory(source))
        {
            let _ = fs::rename(home.join(source), home.join(apart(key)));
            let _ = fs::rename(displaced(key), home.join(source));
        }
        // What the agent has of its own where the user now mounts something, such as a cache, is no change of theirs.
        let is_new = |place: &&&Place| place.key != WORKSPACE && old.sources.get(&place.key) != Some(&place.source);
        for Place { key, source, .. } in places.iter().filter(is_new).filter(|it| it.source != apart(&it.key)) {
            let _ = is_directory(source).then(|| fs::rename(home.join(source), displaced(key)));
        }
        for Place { key, source, .. } in
            places.iter().filter(|place| place.source != apart(&place.key) && home.join(apart(&place.key)).exists())
        {
            files::create_open(home, source)?;
            fs::rename(home.join(apart(key)), home.join(source))
                .or_else(|_| files::remove_tree(&home.join(apart(key))))?;
        }
        store::save_quickly(&file, &new)?;
    }
    places.iter().try_for_each(|place| files::create_open(home, &place.source))
}

/// Makes the directories of `home`, and the mount points in them. The engine would make those as root, and would
/// follow the links that an agent has left. `mounts` has the outermost first.
pub fn make_mount_points(home: &Path, mounts: &[Mount]) -> Result<()> {
    for (place, mount) in mounts.iter().enumerate() {
        if let Ok(own) = mount.source.strip_prefix(home) {
            files::create_open(home, own)?;
        }
        let outer = mounts[..place].iter().rfind(|outer| mount.target.starts_with(&outer.target));
        let Some(outer) = outer.filter(|outer| outer.source.starts_with(home)) else { continue };
        let inside = mount.target.strip_prefix(&outer.target)?;
        files::create_open(&outer.source, inside)?;
        if mount.source.is_file() {
            files::remove_tree(&outer.source.join(inside))?;
            File::create_new(outer.source.join(inside))?;
        }
    }
    Ok(())
}
