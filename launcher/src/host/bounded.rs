//! Runs a program that may hang, or print without end.

use anyhow::{Context, Result, anyhow, ensure};
use std::{
    io::{self, Read, Write},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

/// What `command` prints, or `None` if it fails. To pass either limit is an error, and ends the program.
pub fn ask(command: &mut Command, input: Vec<u8>, patience: Duration, most_bytes: usize) -> Result<Option<Vec<u8>>> {
    let name = command.get_program().display().to_string();
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn();
    let mut child = child.with_context(|| format!("can't run {name}"))?;
    let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
    let (sender, printed) = mpsc::channel::<io::Result<_>>();
    thread::spawn(move || stdin.write_all(&input));
    thread::spawn(move || {
        let mut bytes = Vec::new();
        sender.send(stdout.take(most_bytes as u64 + 1).read_to_end(&mut bytes).map(|_| bytes))
    });
    let printed = printed.recv_timeout(patience).map_err(|_| anyhow!("{name} did not answer in {patience:?}"));
    let printed = printed.and_then(|bytes| {
        let bytes = bytes?;
        ensure!(bytes.len() <= most_bytes, "{name} gave more than {} MB", most_bytes >> 20);
        Ok(bytes)
    });
    if printed.is_err() {
        child.kill()?;
    }
    let status = child.wait()?;
    printed.map(|bytes| status.success().then_some(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn program_is_ended_at_either_limit() {
        let endless = ask(&mut Command::new("yes"), Vec::new(), Duration::from_secs(600), 1 << 20);
        assert_eq!(endless.unwrap_err().to_string(), "yes gave more than 1 MB");
        let stuck = ask(Command::new("sleep").arg("600"), Vec::new(), Duration::from_millis(10), 1);
        assert_eq!(stuck.unwrap_err().to_string(), "sleep did not answer in 10ms");
    }
}
