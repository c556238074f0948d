//! Tells a guard whether the user is watching, and so could answer a request for an unlisted host.
//!
//! Each watcher holds a pipe open for writing, and never writes. So the kernel keeps the count, however a watcher ends.
//! One takes a moment to find a new sandbox. If it is expected, the pipe's time of modification says until when.

use nix::libc::O_NONBLOCK;
use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::{Duration, SystemTime},
};

pub struct Watchers {
    pipe: File,
    expected_until: SystemTime,
    has_had_any: AtomicBool,
}

impl Watchers {
    /// PID 1 calls it before the guards open the pipe.
    pub fn expect(pipe: &Path) -> io::Result<()> {
        Self::open(pipe)?.pipe.set_modified(SystemTime::now() + Duration::from_secs(15))
    }

    pub fn open(pipe: &Path) -> io::Result<Self> {
        let pipe = File::options().read(true).custom_flags(O_NONBLOCK).open(pipe)?;
        Ok(Self { expected_until: pipe.metadata()?.modified()?, pipe, has_had_any: AtomicBool::new(false) })
    }

    pub fn are_there(&self) -> bool {
        let has_any = (&self.pipe).read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let has_had_any = self.has_had_any.fetch_or(has_any, Ordering::Relaxed);
        has_any || (!has_had_any && SystemTime::now() < self.expected_until)
    }
}
