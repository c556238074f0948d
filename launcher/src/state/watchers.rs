//! Whether a `yolo watch` is running, and so is about to follow a sandbox that starts now.

use crate::host::{Host, files};
use anyhow::Result;
use std::fs::File;

const LOCK: &str = "watch.lock";

/// It counts for as long as the file is open.
pub fn join(host: &Host) -> Result<File> {
    files::create_private(&host.state)?;
    let file = File::options().append(true).create(true).open(host.state.join(LOCK))?;
    Ok(file.lock_shared().map(|()| file)?)
}

pub fn are_there(host: &Host) -> bool {
    let Ok(file) = File::open(host.state.join(LOCK)) else { return false };
    // Another start may be trying the lock too, but then it can't be shared.
    file.try_lock().is_err() && file.try_lock_shared().is_ok()
}
