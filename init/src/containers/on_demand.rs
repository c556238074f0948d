//! Starts the engine when a client connects, and again after it has ended.

use super::ports;
use crate::agent::Agent;
use anyhow::Result;
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::{dup2_stderr, dup2_stdout},
};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::{fd::AsFd, unix::net::UnixListener},
    process::Command,
};

const SCRIPT: &str = "/usr/local/lib/yolo/containers/engine.sh";
const LOG: &str = "/tmp/yolo-containers.log";

/// Standard input is the socket, which the engine inherits.
pub fn serve(agent: &Agent) -> Result<u8> {
    // PID 1 reads these to their end.
    let nowhere = File::create("/dev/null")?;
    dup2_stdout(&nowhere).and(dup2_stderr(&nowhere))?;
    let listener = UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    listener.set_nonblocking(true)?;
    ports::hand_out_sockets()?;
    loop {
        poll(&mut [PollFd::new(listener.as_fd(), PollFlags::POLLIN)], PollTimeout::NONE)?;
        let cause = run_engine(agent).unwrap_or_else(|error| error.to_string());
        // Each client of Docker's shows the body of such a response.
        let message = format!("yolo: the container engine has ended (see {LOG}): {cause}");
        while let Ok((mut client, _)) = listener.accept() {
            let head = "HTTP/1.1 500 Internal Server Error\r\nConnection: close\r\nContent-Type: text/plain";
            let _ = write!(client, "{head}\r\nContent-Length: {}\r\n\r\n{message}", message.len());
        }
    }
}

/// Returns its last words.
fn run_engine(agent: &Agent) -> io::Result<String> {
    let log = File::create(LOG)?;
    let mut engine = Command::new(SCRIPT);
    engine.envs(agent.variables.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))));
    engine.env("HOME", &agent.user.home).stdout(log.try_clone()?).stderr(log).status()?;
    let log = String::from_utf8_lossy(&fs::read(LOG)?).into_owned();
    Ok(Vec::from_iter(log.lines().skip(log.lines().count().saturating_sub(2))).join("\n"))
}
