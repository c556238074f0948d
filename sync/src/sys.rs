//! Whether another program is writing a file. All of this crate's `unsafe` is here.
#![allow(unsafe_code)]

use nix::{
    fcntl::{FcntlArg, fcntl},
    libc,
};
use std::fs::File;

/// `file` must be open for reading alone.
pub fn is_being_written(file: &File) -> bool {
    has_writer(file).unwrap_or_else(|| is_locked(file))
}

/// Linux grants a read lease only if no one has the file open for writing. Returns `None` if it has no leases there.
#[cfg(target_os = "linux")]
fn has_writer(file: &File) -> Option<bool> {
    use nix::errno::Errno;
    const F_SETSIG: libc::c_int = 10;
    let control = |command, value: libc::c_int| {
        // SAFETY: the descriptor is open, and each of the commands below takes a number.
        Errno::result(unsafe { libc::fcntl(std::os::fd::AsRawFd::as_raw_fd(file), command, value) })
    };
    // A writer that comes meanwhile sends a signal. SIGIO would end this process, and SIGURG is ignored.
    match control(F_SETSIG, libc::SIGURG).and_then(|_| control(libc::F_SETLEASE, libc::F_RDLCK)) {
        Ok(_) => control(libc::F_SETLEASE, libc::F_UNLCK).ok().map(|_| false),
        Err(error) => (error == Errno::EAGAIN).then_some(true),
    }
}

#[cfg(not(target_os = "linux"))]
fn has_writer(_file: &File) -> Option<bool> {
    None
}

/// This finds fewer writers, but SQLite is among them.
fn is_locked(file: &File) -> bool {
    let mut lock =
        libc::flock { l_type: libc::F_WRLCK as _, l_whence: libc::SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };
    fcntl(file, FcntlArg::F_GETLK(&mut lock)).is_ok() && i64::from(lock.l_type) != i64::from(libc::F_UNLCK)
}
