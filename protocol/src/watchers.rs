//! Tells a guard whether the user is watching, and so could answer a request for an unlisted host.
//!
//! Each watcher holds a pipe open for writing, and never writes. So the kernel keeps the count, however a watcher ends.

use nix::libc::O_NONBLOCK;
use std::{
    fs::File,
    io::{self, ErrorKind, Read},
    os::unix::fs::OpenOptionsExt,
    path::Path,
};

pub struct Watchers(File);

impl Watchers {
    pub fn open(pipe: &Path) -> io::Result<Self> {
        File::options().read(true).custom_flags(O_NONBLOCK).open(pipe).map(Self)
    }

    pub fn are_there(&self) -> bool {
        (&self.0).read(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }
}
