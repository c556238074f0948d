//! Makes the mounts that a runtime can't: those of single files, and those beyond its limit on shares.

use anyhow::{Context, Result, ensure};
use nix::{
    fcntl::{OFlag, open},
    mount::{MsFlags, mount},
    poll::{PollFd, PollFlags},
    sys::{
        stat::Mode,
        statvfs::{FsFlags, statvfs},
    },
};
use std::{
    fs::{self, File},
    os::fd::{AsFd, AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};
use yolo_protocol::Bind;

const MOUNT_TABLE: &str = "/proc/self/mountinfo";

/// The read-only mounts, which keep something from the agent. They are on a directory that the host shares with a VM,
/// and the kernel drops a mount when such a file system disowns its mount point. Docker Desktop's has done that unasked.
pub struct Covers {
    table: File,
    /// Each mount's id, which stays the same when the agent moves a directory above it.
    mounts: Vec<(String, PathBuf)>,
}

/// Returns `None` if no mount is read-only.
pub fn all(binds: &[Bind]) -> Result<Option<Covers>> {
    if binds.is_empty() {
        return Ok(None);
    }
    // One mount may cover the source of a later one, so all sources are opened first.
    let sources: Vec<_> = binds.iter().map(|bind| open_path(&bind.from)).collect::<Result<_>>()?;
    let mut covers = Covers { table: File::open(MOUNT_TABLE).context(MOUNT_TABLE)?, mounts: Vec::new() };
    for (bind, source) in binds.iter().zip(&sources) {
        one(bind, source).with_context(|| format!("can't mount over {:?}", bind.to))?;
        if !bind.writable {
            covers.mounts.push((mount_id(&bind.to)?, bind.to.clone()));
        }
    }
    Ok(Some(covers).filter(|covers| !covers.mounts.is_empty()))
}

impl Covers {
    /// It is ready once after each change to the mounts.
    pub fn changes(&self) -> PollFd<'_> {
        PollFd::new(self.table.as_fd(), PollFlags::POLLPRI)
    }

    /// Fails if one of them is gone, or lies under a later mount.
    pub fn check(&self) -> Result<()> {
        let table = fs::read(MOUNT_TABLE).context(MOUNT_TABLE)?;
        let table = String::from_utf8_lossy(&table);
        // A line starts with the id, and its fifth field is the mount point. The newest mount comes last.
        let listed: Vec<_> =
            table.lines().filter_map(|line| line.split(' ').next().zip(line.split(' ').nth(4))).collect();
        for (id, path) in &self.mounts {
            let mut from_this_one = listed.iter().skip_while(|(listed_id, _)| listed_id != id).map(|(_, point)| point);
            let is_in_place = from_this_one
                .next()
                .is_some_and(|point| from_this_one.all(|later| !Path::new(point).starts_with(later)));
            ensure!(
                is_in_place,
                "{path:?} was replaced, or the runtime has dropped the mount on it, so the agent was ended. To carry on: \
                 yolo --continue"
            );
        }
        Ok(())
    }
}

fn open_path(path: &Path) -> Result<OwnedFd> {
    open(path, OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty()).with_context(|| format!("can't open {path:?}"))
}

fn one(Bind { to, writable, .. }: &Bind, source: &OwnedFd) -> nix::Result<()> {
    const NONE: Option<&str> = None;
    mount(Some(&*format!("/proc/self/fd/{}", source.as_raw_fd())), to, NONE, MsFlags::MS_BIND, NONE)?;
    if !writable {
        // A rootless engine may not clear these flags. They have the same bits in both calls.
        let kept = statvfs(to)?.flags() & (FsFlags::ST_NOSUID | FsFlags::ST_NODEV | FsFlags::ST_NOEXEC);
        let flags = MsFlags::from_bits_truncate(kept.bits()) | MsFlags::MS_BIND | MsFlags::MS_REMOUNT;
        mount(NONE, to, NONE, flags | MsFlags::MS_RDONLY, NONE)?;
    }
    Ok(())
}

fn mount_id(path: &Path) -> Result<String> {
    let opened = open_path(path)?;
    let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", opened.as_raw_fd()))?;
    let id = facts.lines().find_map(|line| line.strip_prefix("mnt_id:")).context("the kernel gives no mount id")?;
    Ok(id.trim().to_owned())
}
