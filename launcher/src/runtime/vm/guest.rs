//! One VM, as the host reaches it: through the SSH connection that its machine process keeps.

use crate::host::{Host, program};
use anyhow::Result;
use std::{path::PathBuf, process::Command};

pub struct Guest {
    /// Its programs run here, with relative paths: a socket's path must be short.
    pub directory: PathBuf,
    pub disk_image: PathBuf,
}

impl Guest {
    pub fn named(host: &Host, name: &str) -> Self {
        let state = host.state.join("vm");
        Self { directory: state.join("machines").join(name), disk_image: state.join("volumes").join(name) }
    }

    /// Runs `images/vm/engine.sh` in the guest.
    pub fn ssh(&self, args: &[&str]) -> Command {
        let mut ssh = Command::new("ssh");
        ssh.args(["-F", "none", "-S", "control", "-o", "ProxyCommand=false", "-o", "LogLevel=QUIET", "-e", "none"]);
        ssh.args(["-o", "SendEnv=YOLO_ENVIRONMENT"]).current_dir(&self.directory).arg("-T");
        ssh.args(["root@yolo", "exec bash /yolo/private/machine/engine.sh"]).args(args.iter().map(|arg| quote(arg)));
        ssh
    }

    /// The same, for what must not wait for a guest that is stuck.
    pub fn order(&self, args: &[&str]) -> Result<()> {
        let (ssh, mut limited) = (self.ssh(args), Command::new("timeout"));
        program::ask(limited.args(["10", "ssh"]).args(ssh.get_args()).current_dir(&self.directory)).map(drop)
    }

    /// Has the guest write out its disk and power off. That ends the connection, so there is no answer to wait for.
    pub fn begin_power_off(&self) {
        let _ = self.order(&["off"]);
    }
}

/// One word for the guest's shell.
pub fn quote(text: &str) -> String {
    shlex::try_quote(text).expect("no argument, path or variable has a NUL in it").into_owned()
}
