//! Asks the host for a favour. It runs as the agent, and the host trusts none of it.

use anyhow::{Context, Result, anyhow};
use std::{
    io::{self, Read},
    os::unix::net::UnixStream,
};
use yolo_protocol::link::{self, Favour};

pub fn ask(favour: &Favour) -> Result<String> {
    let exchange = || -> io::Result<Result<String, String>> {
        let socket = UnixStream::connect(link::FAVOURS_SOCKET)?;
        link::send(&socket, favour).and_then(|()| link::receive(&socket))
    };
    exchange().ok().context("this takes the user's machine, which is not connected")?.map_err(|cause| anyhow!(cause))
}

/// Returns the signature for the commit on standard input.
pub fn sign() -> Result<String> {
    let mut commit = Vec::new();
    io::stdin().take(2 << 20).read_to_end(&mut commit)?;
    ask(&Favour::Sign(commit))
}
