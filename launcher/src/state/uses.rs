//! When each image and tool was last used, and which runtimes ever were. Each is an empty file in `used/`, with that time.
//! A failure here only has something made again that could have stayed, or kept a day longer.

use crate::host::{Host, files, program};
use std::{
    env,
    fs::File,
    path::PathBuf,
    time::{Duration, SystemTime},
};

/// The hidden command that runs `disk::tidy`.
pub const TIDY_COMMAND: &str = "__tidy";
const RUNTIME: &str = "runtime-";

fn file(host: &Host, name: &str) -> PathBuf {
    host.state.join("used").join(name.replace(['/', ':'], "-"))
}

pub fn note(host: &Host, name: &str) {
    let _ = files::create_private(&host.state.join("used"));
    let _ =
        File::options().append(true).create(true).open(file(host, name)).map(|it| it.set_modified(SystemTime::now()));
}

/// What an earlier release has left counts from the day on which it is first seen.
pub fn note_if_new(host: &Host, name: &str) {
    if !file(host, name).exists() {
        note(host, name);
    }
}

pub fn last(host: &Host, name: &str) -> SystemTime {
    file(host, name).metadata().and_then(|found| found.modified()).unwrap_or(SystemTime::now())
}

pub fn note_runtime(host: &Host, name: &str) {
    note_if_new(host, &format!("{RUNTIME}{name}"));
}

pub fn runtimes(host: &Host) -> Vec<String> {
    files::names(&host.state.join("used")).filter_map(|name| name.strip_prefix(RUNTIME).map(str::to_owned)).collect()
}

/// Starts the tidying if a day has passed since the last. No one waits for it.
pub fn tidy_if_due(host: &Host) {
    note_if_new(host, TIDY_COMMAND);
    if last(host, TIDY_COMMAND).elapsed().is_ok_and(|age| age > Duration::from_secs(24 * 3600)) {
        note(host, TIDY_COMMAND);
        let _ = env::current_exe().and_then(|yolo| program::detached_yolo(&yolo, &[TIDY_COMMAND]).spawn());
    }
}
