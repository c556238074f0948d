//! Making, reading and removing files on the host. yolo's own records go through `state::store`.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, lchown, symlink},
    path::{Path, PathBuf},
};

/// The entries of `directory`, in no order. There are none if it can't be read.
pub fn children(directory: &Path) -> Vec<PathBuf> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Their names, but for those that are not UTF-8.
pub fn names(directory: &Path) -> impl Iterator<Item = String> + use<> {
    children(directory).into_iter().filter_map(|path| Some(path.file_name()?.to_str()?.to_owned()))
}

/// Creates `path` and its parents, for the user's eyes only.
pub fn create_private(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).with_context(|| format!("can't create {path:?}"))
}

/// Makes `relative` a directory that anyone can enter, whatever is in the way: the agent may have another uid, and
/// `yolo-init` no right to override permissions. No sandbox may be running on `base`, which is in a private place.
pub fn create_open(base: &Path, relative: &Path) -> Result<()> {
    let mut path = base.to_owned();
    for part in [Path::new("").as_os_str()].into_iter().chain(relative) {
        path.push(part);
        if path.symlink_metadata().is_ok_and(|found| !found.is_dir()) {
            fs::remove_file(&path)?;
        }
        if !path.is_dir() {
            fs::create_dir_all(&path).with_context(|| format!("can't create {path:?}"))?;
            // Root's agent has another uid, and owns the directories that it may write to.
            if let Some(owner) = path.with_file_name("").metadata().ok().filter(|_| nix::unistd::getuid().is_root()) {
                lchown(&path, Some(owner.uid()), Some(owner.gid()))?;
            }
        }
        set_mode(&path, 0o755)?;
    }
    Ok(())
}

/// Reads another program's file. Returns `None` if there is no such file.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let text = match fs::read_to_string(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
        text => text.with_context(|| format!("can't read {path:?}"))?,
    };
    serde_json::from_str(text.trim_start_matches('\u{feff}')).with_context(|| format!("can't read {path:?}"))
}

/// Gives `action` a path of the socket `name` in `directory`. Such a path must be short.
pub fn with_socket<T>(directory: &Path, name: &str, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    if directory.join(name).as_os_str().len() < 100 {
        return action(&directory.join(name));
    }
    let temporary = tempfile::tempdir_in("/tmp")?;
    symlink(directory, temporary.path().join("in"))?;
    action(&temporary.path().join("in").join(name))
}

pub fn set_mode(path: &Path, mode: u32) -> Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
        .with_context(|| format!("can't change the mode of {path:?}"))
}

/// Only for what no sandbox is using. Links are removed, not followed. It need not exist.
pub fn remove_tree(directory: &Path) -> io::Result<()> {
    let removed = fs::remove_dir_all(directory).or_else(|_| {
        make_writable(directory)?;
        fs::remove_dir_all(directory)
    });
    removed.or_else(|error| if directory.symlink_metadata().is_err() { Ok(()) } else { Err(error) })
}

/// Some caches, such as Go's, are made read-only.
fn make_writable(directory: &Path) -> io::Result<()> {
    fs::set_permissions(directory, Permissions::from_mode(0o700))?;
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            make_writable(&entry.path())?;
        }
    }
    Ok(())
}

/// Makes `to` a copy of `from` that shares its blocks, where the file system can do that.
pub fn clone_or_copy(mut from: &File, to: &Path) -> io::Result<()> {
    #[cfg(target_os = "macos")]
    if rustix::fs::fclonefileat(from, rustix::fs::CWD, to, rustix::fs::CloneFlags::NOOWNERCOPY).is_ok() {
        return Ok(());
    }
    // On Linux this is `copy_file_range`, which makes a reflink.
    io::copy(&mut from, &mut File::create_new(to)?).map(drop)
}

/// Gets all that was written to the file system that has `path` onto the disk. That is quicker than a call for each file.
pub fn sync_file_system(path: &Path) -> io::Result<()> {
    let _directory = File::open(path)?;
    #[cfg(target_os = "linux")]
    rustix::fs::syncfs(_directory)?;
    #[cfg(not(target_os = "linux"))]
    rustix::fs::sync();
    Ok(())
}

/// How many bytes the user can still write to the file system that has `path`.
pub fn free_bytes(path: &Path) -> io::Result<u64> {
    let found = nix::sys::statvfs::statvfs(path)?;
    Ok((found.blocks_available() as u128 * found.fragment_size() as u128) as u64)
}

/// The space that all in `path` takes on the disk.
pub fn size_of_tree(path: &Path) -> u64 {
    let all = walkdir::WalkDir::new(path).follow_root_links(false).into_iter().flatten();
    all.filter_map(|entry| entry.metadata().ok())
        .filter(|found| found.is_file())
        .map(|found| found.blocks() * 512)
        .sum()
}
