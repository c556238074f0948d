//! A directory whose paths are opened one name at a time, so that no link is ever followed.

use crate::{
    index::Stamp,
    node::{Hash, Node, Why},
    path::RelPath,
};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, Stat};
use std::{
    fs::File,
    io::{self, ErrorKind},
    os::fd::{AsFd, OwnedFd},
    path::{Path, PathBuf},
};

pub struct Root {
    pub path: PathBuf,
    top: OwnedFd,
}

impl Root {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { path: path.to_owned(), top: fs::open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())? })
    }

    /// Whether its path still leads to this very directory.
    pub fn is_in_place(&self) -> bool {
        let identity = |stat: Stat| (stat.st_dev, stat.st_ino);
        fs::stat(&self.path).is_ok_and(|there| fs::fstat(&self.top).is_ok_and(|own| identity(own) == identity(there)))
    }

    pub fn directory(&self, path: &RelPath) -> io::Result<OwnedFd> {
        // Since Linux 5.6 one call does that, whatever the depth.
        #[cfg(target_os = "linux")]
        if let known @ (Ok(_) | Err(rustix::io::Errno::NOENT)) = fs::openat2(
            &self.top,
            Path::new(".").join(path.as_path()),
            OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
            fs::ResolveFlags::NO_SYMLINKS,
        ) {
            return Ok(known?);
        }
        let mut names = path.names();
        let first = open_in(&self.top, names.next().unwrap_or(b"."), OFlags::DIRECTORY)?;
        names.try_fold(first, |above, name| open_in(above, name, OFlags::DIRECTORY))
    }

    /// What is at `path` now.
    pub fn node(&self, path: &RelPath) -> io::Result<Option<Node>> {
        let directory = match self.directory(&path.parent()) {
            Err(error) if error.kind() != ErrorKind::PermissionDenied => return Ok(None),
            directory => directory?,
        };
        let Some(stat) = stat_in(&directory, path.name())? else { return Ok(None) };
        #[allow(clippy::unnecessary_cast, reason = "its type differs between systems")]
        let mode = (stat.st_mode & 0o777) as u16;
        Ok(Some(match kind(&stat) {
            FileType::Directory => Node::Directory { mode: mode | 0o700 },
            FileType::Symlink => Node::Link { target: fs::readlinkat(directory, path.name(), [])?.into_bytes().into() },
            FileType::RegularFile => {
                let (content, size) = Hash::of_stream(file_in(directory, path.name())?)?;
                Node::File { mode, size, modified: Stamp::of(&stat).modified, content }
            }
            _ => Node::LeftOut(Why::Special),
        }))
    }

    /// Opens a regular file for reading.
    pub fn file(&self, path: &RelPath) -> io::Result<File> {
        file_in(self.directory(&path.parent())?, path.name())
    }
}

pub(crate) fn open_in(directory: impl AsFd, name: &[u8], flags: OFlags) -> io::Result<OwnedFd> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(fs::openat(directory, name, flags, Mode::RUSR | Mode::WUSR)?)
}

pub(crate) fn file_in(directory: impl AsFd, name: &[u8]) -> io::Result<File> {
    let file = open_in(directory, name, OFlags::RDONLY)?;
    if kind(&fs::fstat(&file)?) == FileType::RegularFile { Ok(file.into()) } else { Err(ErrorKind::NotFound.into()) }
}

/// Returns `None` if nothing is there.
pub(crate) fn stat_in(directory: impl AsFd, name: &[u8]) -> io::Result<Option<Stat>> {
    match fs::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(rustix::io::Errno::NOENT) => Ok(None),
        stat => Ok(Some(stat?)),
    }
}

pub(crate) fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

pub(crate) fn remove_all(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => std::fs::remove_dir_all(path),
        Ok(_) => std::fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
