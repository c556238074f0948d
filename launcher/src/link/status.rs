//! What a running sandbox says of its agent, and its log.

use super::Running;
use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use std::{
    io::{BufRead, BufReader, Read},
    iter,
    os::unix::net::UnixStream,
};
use yolo_protocol::{
    link::{Service, process::Task},
    status::Status,
};

const MAX_LINE_BYTES: u64 = 4 << 20;

pub fn now(sandbox: &Running) -> Result<Status> {
    follow(sandbox)?.next().context("the sandbox gives no status")
}

/// Gives the status, and then again at each change, until the sandbox ends.
pub fn follow(sandbox: &Running) -> Result<impl Iterator<Item = Status> + use<>> {
    sandbox.carry_out(&Task::Status).map(lines)
}

/// For as long as this lasts, the sandbox's requests for unlisted hosts wait for the user's answer.
pub fn watch(sandbox: &Running) -> Result<impl Iterator<Item = Status> + use<>> {
    let watching = sandbox.open(Service::Watch)?;
    Ok(follow(sandbox)?.inspect(move |_| _ = &watching))
}

/// The lines of JSON in `stream`, such as the events of `Service::Log`.
pub fn lines<T: DeserializeOwned>(stream: UnixStream) -> impl Iterator<Item = T> {
    let mut stream = BufReader::new(stream);
    iter::from_fn(move || {
        let mut line = String::new();
        (&mut stream).take(MAX_LINE_BYTES).read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    })
}
