//! What a running sandbox says of its agent and its refusals.

use crate::{host::program, runtime::Running, spec::Input};
use anyhow::{Context, Result};
use std::{
    io::{BufRead, BufReader, Read},
    os::unix::process::CommandExt,
    process::{Child, ChildStdout, Stdio},
};
use yolo_protocol::status::Status;

const MAX_LINE_BYTES: u64 = 4 << 20;

pub fn now(sandbox: &Running) -> Result<Status> {
    Ok(serde_json::from_str(&program::ask(&mut sandbox.init(Input::Closed, &["status"]))?)?)
}

/// Gives the status, and then again at each change, until the sandbox ends.
pub struct Follower {
    client: Child,
    lines: BufReader<ChildStdout>,
}

impl Follower {
    pub fn start(sandbox: &Running) -> Result<Self> {
        Self::with_flag(sandbox, "--follow")
    }

    /// For as long as this one lasts, the sandbox's requests for unlisted hosts wait for the user's answer.
    pub fn watch(sandbox: &Running) -> Result<Self> {
        Self::with_flag(sandbox, "--watch")
    }

    fn with_flag(sandbox: &Running, flag: &str) -> Result<Self> {
        let mut client = sandbox.init(Input::Stream, &["status", flag]);
        // The keyboard's signals are not for it. It ends when its input does, and so with this process.
        client.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut client = client.spawn()?;
        Ok(Self { lines: BufReader::new(client.stdout.take().context("the pipe was asked for")?), client })
    }
}

impl Iterator for Follower {
    type Item = Status;

    fn next(&mut self) -> Option<Status> {
        let mut line = String::new();
        (&mut self.lines).take(MAX_LINE_BYTES).read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        // This closes the client's input first.
        let _ = self.client.wait();
    }
}
