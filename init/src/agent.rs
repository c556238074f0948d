//! The agent's process, from fork to exec. `run`, `enter` and the spawner all start theirs here.

use crate::{exit, memory, paths, pids::PidsLimit, privileges, publish::publish, seccomp, sys, terminal, user::User};
use anyhow::{Context, Result};
use nix::{
    sys::{prctl, signal::SigSet},
    unistd::{Pid, dup2_stderr, dup2_stdin, dup2_stdout, setpgid},
};
use serde::{Deserialize, Serialize};
use std::{env, ffi::OsString, fs, io, os::fd::OwnedFd, path::Path, process::Command};
use yolo_protocol::{BootSettings, variables};

/// Changes to the environment. `None` removes a variable.
pub type Variables = Vec<(String, Option<String>)>;

/// How the agent is confined. It holds no secret.
#[derive(Serialize, Deserialize)]
pub struct Agent {
    pub user: User,
    pub pids: PidsLimit,
    pub variables: Variables,
    pub has_own_kernel: bool,
    pub has_containers: bool,
}

impl Agent {
    pub fn publish(&self) -> Result<()> {
        publish(paths::AGENT, self)
    }

    pub fn published() -> Result<Self> {
        let json = fs::read(paths::AGENT).context("no sandbox is running here; start one with `yolo-init run`")?;
        Ok(serde_json::from_slice(&json)?)
    }

    pub fn withdraw() -> Result<()> {
        match fs::remove_file(paths::AGENT) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error).context(paths::AGENT),
            _ => Ok(()),
        }
    }

    /// For root.
    pub fn spawn(&self, command: &[OsString]) -> Result<Pid> {
        let confine = || {
            terminal::hand_over(&self.user);
            memory::be_killed_first().context("can't set the out-of-memory score")?;
            self.pids.apply().context("can't set the pids limit")?;
            privileges::drop_to(self.user.uid(), self.user.gid(), &[])?;
            seccomp::forbid_setuid_files().context("can't load the seccomp filter")
        };
        let directory = env::current_dir()?;
        sys::fork(|| exit::status(self.exec(command, &directory, confine))).context("can't start the agent")
    }

    /// For a child of the spawner, which has the agent's confinement already, but for its real uid. If it `is_yolos`, the
    /// agent's own processes are killed before it when memory runs out.
    pub fn spawn_with_streams(&self, command: &[OsString], streams: [OwnedFd; 3], is_yolos: bool) -> Result<Pid> {
        let confine = || {
            dup2_stdin(&streams[0]).and(dup2_stdout(&streams[1])).and(dup2_stderr(&streams[2]))?;
            terminal::foreground(Pid::this());
            privileges::settle_on(self.user.uid(), self.user.gid())?;
            seccomp::forbid_setuid_files().context("can't load the seccomp filter")?;
            // Only then are its files in /proc its own, and the agent's. It must hold nothing that the agent may not have.
            sys::close_inherited_descriptors()?;
            prctl::set_dumpable(true)?;
            if is_yolos { Ok(()) } else { memory::be_killed_first().context("can't set the out-of-memory score") }
        };
        sys::fork(|| exit::status(self.exec(command, "/".as_ref(), confine)))
            .context("can't start a process in the sandbox")
    }

    /// Returns only on failure.
    fn exec(&self, command: &[OsString], directory: &Path, confine: impl FnOnce() -> Result<()>) -> Result<u8> {
        // The agent gets a process group of its own, so that the terminal's signals reach it alone.
        setpgid(Pid::this(), Pid::this())?;
        confine()?;
        sys::close_on_exec_from(3).context("can't close stray descriptors")?;

        // Root could enter any directory, so this is the first check of the agent's own right to.
        env::set_current_dir(directory)
            .with_context(|| format!("uid {} can't enter {directory:?}; set YOLO_USER to its owner", self.user.uid))?;
        SigSet::empty().thread_set_mask()?;

        let mut program = Command::new(&command[0]);
        for (prefixed, value) in env::vars_os() {
            if let Some(name) = prefixed.to_str().and_then(|name| name.strip_prefix(variables::FOR_AGENT)) {
                program.env(name, value).env_remove(&prefixed);
            }
        }
        for (name, value) in &self.variables {
            match value {
                Some(value) => program.env(name, value),
                None => program.env_remove(name),
            };
        }
        program
            .args(&command[1..])
            .env("HOME", &self.user.home)
            .envs([("USER", &self.user.name), ("LOGNAME", &self.user.name)])
            .env_remove(BootSettings::VARIABLE);
        Ok(exit::replace_with(&mut program))
    }
}
