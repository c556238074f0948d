//! The system calls that nix has no safe interface for. All of this crate's `unsafe` is here.
#![allow(unsafe_code)]

use nix::{
    Result,
    errno::Errno,
    libc,
    unistd::{ForkResult, Pid},
};
use std::{
    os::unix::process::ExitStatusExt,
    panic::{AssertUnwindSafe, catch_unwind},
    process::ExitStatus,
};
use yolo_protocol::FAILURE;

/// Runs `child` in a new process, which exits with the status that it returns.
pub fn fork(child: impl FnOnce() -> u8) -> Result<Pid> {
    // SAFETY: none of the subcommands that fork starts a thread, so the child inherits no held lock.
    match unsafe { nix::unistd::fork() }? {
        ForkResult::Parent { child } => Ok(child),
        ForkResult::Child => {
            // A panic must not unwind into the parent's code.
            let status = catch_unwind(AssertUnwindSafe(child)).unwrap_or(FAILURE);
            // SAFETY: `_exit` has no preconditions.
            unsafe { libc::_exit(status.into()) }
        }
    }
}

/// From now on uid 0 is not special, a change of uid leaves capabilities alone, and none can be made ambient.
pub fn lock_securebits() -> Result<()> {
    let bits = libc::SECBIT_NOROOT
        | libc::SECBIT_NOROOT_LOCKED
        | libc::SECBIT_NO_SETUID_FIXUP
        | libc::SECBIT_NO_SETUID_FIXUP_LOCKED
        | libc::SECBIT_NO_CAP_AMBIENT_RAISE
        | libc::SECBIT_NO_CAP_AMBIENT_RAISE_LOCKED;
    // SAFETY: the call takes numbers only.
    Errno::result(unsafe { libc::prctl(libc::PR_SET_SECUREBITS, bits as libc::c_ulong, 0, 0, 0) }).map(drop)
}

pub fn close_on_exec_from(first: u32) -> Result<()> {
    // SAFETY: the call takes numbers only, and closes nothing that this program still owns.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, first, u32::MAX, libc::CLOSE_RANGE_CLOEXEC) }).map(drop)
}

/// Closes all but the standard streams. The program must not use or drop any that it has opened.
pub fn close_inherited_descriptors() -> Result<()> {
    // SAFETY: the call takes numbers only, and each caller owns no descriptor yet, or goes on to an exec.
    Errno::result(unsafe { libc::syscall(libc::SYS_close_range, 3, u32::MAX, 0) }).map(drop)
}

/// The next child that has changed state. nix's `waitpid` loses a child that a real-time signal has killed.
pub fn wait(flags: i32) -> Result<Option<(Pid, ExitStatus)>> {
    let mut status = 0;
    // SAFETY: `status` is valid for the kernel to write.
    let pid = Errno::result(unsafe { libc::waitpid(-1, &mut status, flags) })?;
    Ok((pid != 0).then(|| (Pid::from_raw(pid), ExitStatus::from_raw(status))))
}
