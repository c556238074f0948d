//! File events. They only say where to look.

#[cfg(target_os = "linux")]
mod inotify;
#[cfg(not(target_os = "linux"))]
mod recursive;
mod suspects;

#[cfg(target_os = "linux")]
pub(crate) use inotify::Watch;
#[cfg(not(target_os = "linux"))]
pub(crate) use recursive::Watch;
pub use suspects::Suspects;

/// Whether another machine may write the files at `path`, which gives no event.
pub fn may_change_unheard(path: &std::path::Path) -> bool {
    // NFS, three versions of SMB, 9P, FUSE with virtiofs, Ceph, and the shares of VirtualBox and Parallels.
    #[cfg(target_os = "linux")]
    let is_remote = |found: rustix::fs::StatFs| {
        [0x6969, 0x517b, 0xff53_4d42, 0xfe53_4d42, 0x0102_1997, 0x6573_5546, 0x00c3_6400, 0x786f_4256, 0x7c7c_6673]
            .contains(&(found.f_type as u32))
    };
    #[cfg(not(target_os = "linux"))]
    let is_remote = |found: rustix::fs::StatFs| found.f_flags & nix::libc::MNT_LOCAL as u32 == 0;
    rustix::fs::statfs(path).is_ok_and(is_remote)
}
