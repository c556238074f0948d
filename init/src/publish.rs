//! Files and sockets that PID 1 makes for other processes.

use crate::user::LINK_UID;
use anyhow::{Context, Result};
use serde::Serialize;
use std::{
    fs,
    os::unix::{
        fs::{DirBuilderExt, PermissionsExt, chown},
        net::UnixListener,
    },
    path::Path,
};

/// Writes `value` as JSON atomically, so that a reader sees all of the file or none of it.
pub fn publish(path: &str, value: &impl Serialize) -> Result<()> {
    let draft = format!("{path}.new");
    fs::write(&draft, serde_json::to_vec(value)?)
        .and_then(|()| fs::rename(&draft, path))
        .with_context(|| path.to_owned())
}

/// Makes an empty directory that only root may enter, and the link if the sandbox `has_link`.
pub fn make_closed_directory(path: &str, has_link: bool) -> Result<()> {
    // A restarted container still has it from its last boot.
    let _ = fs::remove_dir_all(path);
    fs::DirBuilder::new().mode(if has_link { 0o710 } else { 0o700 }).create(path).with_context(|| path.to_owned())?;
    Ok(chown(path, None, has_link.then_some(LINK_UID))?)
}

/// A socket that anyone may connect to who can reach it.
pub fn listen(path: &Path) -> Result<UnixListener> {
    // A restarted sandbox may still have it.
    let _ = fs::remove_file(path);
    let listener = UnixListener::bind(path).with_context(|| format!("can't listen on {path:?}"))?;
    Ok(fs::set_permissions(path, fs::Permissions::from_mode(0o666)).map(|()| listener)?)
}
