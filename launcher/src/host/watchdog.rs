//! Ends a program, with all that it has started, when it is given up or when yolo ends in any way.

use anyhow::{Context, Result};
use std::{
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
};

/// It acts at the end of its input. The program may have a process group of its own.
const SCRIPT: &str = r#"end() { kill -STOP "$1"; for child in $(pgrep -P "$1"); do (end "$child"); done; kill -KILL "$1"; }
read -r _; end "$0"; kill -KILL "-$0""#;

pub struct Watchdog(Child);

impl Watchdog {
    pub fn of(program: &Child) -> Result<Self> {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-c", SCRIPT, &program.id().to_string()])
            .env_clear()
            .env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin");
        shell.current_dir("/").process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        shell.spawn().map(Self).context("can't run /bin/sh")
    }

    /// The program has ended by itself, and a daemon that it has started may stay.
    pub fn dismiss(mut self) {
        // It fails only if the watchdog is gone.
        let _ = self.0.kill();
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.0.wait();
    }
}
