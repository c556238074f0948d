//! The runtime's own program, which runs one sandbox and shows what its PID 1 says.

use super::delivery;
use crate::{host::program, spec::Spec};
use anyhow::{Context, Result, bail};
use std::{
    fs::File,
    io::{BufRead, BufReader},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
    thread,
    time::{Duration, Instant},
};
use yolo_protocol::{
    link::{HAS_BOOTED, HAS_ENDED},
    shell_status,
};

/// It carries on when this is dropped. It has none of the user's streams, and gets no signal from the keyboard.
pub struct Client {
    process: Child,
    output: BufReader<ChildStdout>,
    errors: PathBuf,
}

impl Client {
    /// Returns once the sandbox has booted.
    pub fn start(mut command: Command, spec: &Spec) -> Result<Self> {
        let errors = spec.host_directory.join("errors.txt");
        let input = if spec.takes_files() { Stdio::piped() } else { Stdio::null() };
        command.current_dir("/").process_group(0).stdin(input).stdout(Stdio::piped());
        let mut process = command.stderr(File::create(&errors)?).spawn().context("can't start the runtime's client")?;
        let output = BufReader::new(process.stdout.take().context("the pipe was asked for")?);
        let mut client = Self { process, output, errors };
        client.process.stdin.take().map(|input| delivery::send(spec, &mut client.output, input)).transpose()?;
        if !client.prints(HAS_BOOTED) {
            client.process.wait()?;
            bail!("the sandbox did not start: {}", client.words());
        }
        Ok(client)
    }

    fn prints(&mut self, wanted: &str) -> bool {
        (&mut self.output).lines().map_while(Result::ok).any(|line| line == wanted)
    }

    /// Waits for the sandbox's end. Tells whether PID 1 has killed all other processes.
    pub fn has_ended_in_order(&mut self) -> bool {
        self.prints(HAS_ENDED)
    }

    /// Gives it that long to end by itself, and then returns its status.
    pub fn end(&mut self, patience: Duration) -> Option<u8> {
        let deadline = Instant::now() + patience;
        while Instant::now() < deadline {
            match self.process.try_wait() {
                Ok(None) => thread::sleep(Duration::from_millis(5)),
                ended => return ended.ok()?.map(shell_status),
            }
        }
        self.process.kill().and_then(|()| self.process.wait()).ok().and(None)
    }

    /// What the runtime and PID 1 have had to say.
    pub fn words(&self) -> String {
        let text = File::open(&self.errors).map(|errors| program::start_of(errors, 16 << 10)).unwrap_or_default();
        text.trim().trim_start_matches("yolo: ").to_owned()
    }
}
