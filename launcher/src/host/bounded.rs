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

/// Runs `command` for its effect. If it fails, its first words are the error.
pub fn run(command: &mut Command, patience: Duration) -> Result<()> {
    let name = command.get_program().display().to_string();
    let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let (mut stderr, (sender, printed)) = (child.stderr.take().expect("it is piped"), mpsc::channel());
    thread::spawn(move || {
        let mut words = Vec::new();
        let _ = (&mut stderr).take(300).read_to_end(&mut words).and_then(|_| io::copy(&mut stderr, &mut io::sink()));
        sender.send(String::from_utf8_lossy(&words).lines().next().unwrap_or_default().to_owned())
    });
    let words =
        printed.recv_timeout(patience).or_else(|_| child.kill().map(|()| format!("it did not end in {patience:?}")))?;
    ensure!(child.wait()?.success(), "{name}: {words}");
    Ok(())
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
        let stuck = run(Command::new("sleep").arg("600"), Duration::from_millis(10));
        assert_eq!(stuck.unwrap_err().to_string(), "sleep: it did not end in 10ms");
    }
}
