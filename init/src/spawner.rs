//! `yolo-init spawner`, which starts each process that the host asks for over the link.
//!
//! It has no capability. Its effective uid is the agent's, and its real and saved uid is its own. So a child of it can become
//! either user for good, and the agent can neither signal it nor read its memory.

use crate::{
    agent::Agent,
    attendant, exit, memory,
    paths::{LOG_AS_WRITTEN, SPAWNER_SOCKET},
    privileges,
    publish::listen,
    supervisor::Supervisor,
    sys,
    user::SPAWNER_UID,
};
use anyhow::{Context, Result};
use nix::{
    libc::WNOHANG,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    unistd::{Pid, Uid, dup2_stdin, setsid},
};
use std::{
    env,
    fs::File,
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{
            net::{UnixListener, UnixStream},
            process::CommandExt,
        },
    },
    process::{Command, Stdio},
};
use yolo_protocol::link::{
    process::{Streams, Task},
    receive,
};
use yolo_protocol::variables;

/// For PID 1. As a new program, the process has nothing of PID 1's memory, and no variable that the agent must not see.
pub fn start(agent: &Agent) -> Result<Pid> {
    let mut process = Command::new("/proc/self/exe");
    process.arg0("yolo-init").arg("spawner").stdout(Stdio::null());
    process.stdin(OwnedFd::from(listen(SPAWNER_SOCKET.as_ref())?));
    for (name, _) in &agent.variables {
        process.env_remove(name).env_remove(format!("{}{name}", variables::FOR_AGENT));
    }
    Ok(Pid::from_raw(process.spawn().context("can't start the spawner")?.id() as i32))
}

/// Its standard input is the socket on which it listens.
pub fn run() -> Result<u8> {
    sys::close_inherited_descriptors()?;
    let (supervisor, agent) = (Supervisor::new()?, Agent::published()?);
    let mut listener = Some(UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?));
    dup2_stdin(File::open("/dev/null")?)?;
    env::set_current_dir(LOG_AS_WRITTEN)?;
    memory::be_killed_second()?;
    agent.pids.apply().context("can't set the pids limit")?;
    privileges::drop_to_either(Uid::from_raw(SPAWNER_UID), agent.user.uid(), agent.user.gid())?;

    while let Some(socket) = &listener {
        let mut watched = [socket.as_fd(), supervisor.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll(&mut watched, PollTimeout::NONE)?;
        if watched[0].any() == Some(false) {
            supervisor.next_signal()?;
            while let Ok(Some(_)) = sys::wait(WNOHANG) {}
        } else if let Ok((host, _)) = socket.accept() {
            // At the pids limit this fails, and the host sees the stream end.
            let _ = sys::fork(|| {
                drop(listener.take());
                exit::status(carry_out(host, &supervisor))
            });
        }
    }
    Ok(0)
}

fn carry_out(host: UnixStream, supervisor: &Supervisor) -> Result<u8> {
    setsid()?;
    // The placeholders of credentials may have changed since the boot.
    let mut agent = Agent::published()?;
    match receive(&host)? {
        Task::Run { command, streams } => {
            // The agent must not get at the log's directory.
            env::set_current_dir("/")?;
            if matches!(streams, Streams::Terminal(..)) && env::var_os("TERM").is_none() {
                agent.variables.insert(0, ("TERM".to_owned(), Some("xterm".to_owned())));
            }
            attendant::run(supervisor, &agent, &command, streams, host)
        }
        Task::Status => {
            privileges::settle_on(Uid::from_raw(SPAWNER_UID), agent.user.gid())?;
            let mut status = Command::new("/proc/self/exe");
            status.arg0("yolo-init").args(["status", "--follow"]).env_clear().stderr(Stdio::null());
            Ok(exit::replace_with(status.stdin(OwnedFd::from(host.try_clone()?)).stdout(OwnedFd::from(host))))
        }
    }
}
