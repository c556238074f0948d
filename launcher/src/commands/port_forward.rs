//! `yolo port-forward`: has the holder publish one more port, for as long as this command runs.

use crate::{
    branch::{self, Branch},
    host::{Host, say},
    session,
    state::Project,
};
use anyhow::{Context, Result};
use std::{io, net::SocketAddr};

/// With no branch, it leads into the project's newest session.
pub fn run(host: &Host, branch: Option<&str>, local: SocketAddr, port: u16) -> Result<u8> {
    let sandbox = match branch {
        Some(name) => {
            let branch = Branch::find(host, name)?;
            branch::ensure_running(host, &branch)?;
            branch.sandbox
        }
        None => session::started(host, &Project::here(host)?, false)
            .pop()
            .context("no session is running in this project")??,
    };
    let (mut holder, local) = sandbox.publish(local, port)?;
    say(&format!("{local} leads to port {port} in {}, until Ctrl-C", sandbox.name));
    // It sends nothing.
    let _ = io::copy(&mut holder, &mut io::sink());
    say("the sandbox has ended, or the connection to it");
    Ok(0)
}
