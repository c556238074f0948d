//! Other programs: asking them something, and writing their command lines.

use anyhow::{Context, Result, bail, ensure};
use std::{
    io::{Read, Write},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    thread,
};

/// The program may be an agent's, such as the git in its sandbox.
const MAX_OUTPUT_BYTES: u64 = 256 << 20;
const MAX_ERROR_BYTES: u64 = 4 << 20;

/// What `command` prints. If it fails, its own words are the error.
pub fn ask(command: &mut Command) -> Result<String> {
    ask_with(command, b"")
}

pub fn ask_with(command: &mut Command, input: &[u8]) -> Result<String> {
    let name = command.get_program().display().to_string();
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut child = child.with_context(|| format!("can't run {name}"))?;
    let pipe = child.stdin.take().filter(|_| !input.is_empty());
    let (output, errors) = child.stdout.take().zip(child.stderr.take()).context("the pipes were asked for")?;
    let (output, errors) = thread::scope(|scope| {
        pipe.map(|mut pipe| scope.spawn(move || pipe.write_all(input)));
        let errors = scope.spawn(|| start_of(errors, MAX_ERROR_BYTES));
        (start_of(output, MAX_OUTPUT_BYTES), errors.join().expect("it does not panic"))
    });
    if output.len() as u64 >= MAX_OUTPUT_BYTES || errors.len() as u64 >= MAX_ERROR_BYTES {
        child.kill().and_then(|()| child.wait())?;
        bail!("{name} prints more than yolo takes");
    }
    ensure!(child.wait()?.success(), "{name}: {}", errors.trim());
    Ok(output)
}

/// Reads at most that many bytes, and closes the pipe.
pub fn start_of(pipe: impl Read, most_bytes: u64) -> String {
    let mut bytes = Vec::new();
    // A pipe that can't be read has ended.
    let _ = pipe.take(most_bytes).read_to_end(&mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// `command` as a line that a shell would take.
pub fn display(command: &Command) -> Result<String> {
    let words = [command.get_program()].into_iter().chain(command.get_args());
    let words: Vec<_> = words.map(|word| word.to_string_lossy()).collect();
    Ok(shlex::try_join(words.iter().map(AsRef::as_ref))? + "\n")
}

/// Runs yolo itself, with nothing of the terminal's, so that it carries on whatever happens to this process.
pub fn detached_yolo(yolo: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(yolo);
    // It must not keep the project's directory busy, so the paths that it inherits can't be relative.
    for name in ["YOLO_POLICY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] {
        command.envs(std::env::var_os(name).and_then(|path| std::path::absolute(path).ok()).map(|path| (name, path)));
    }
    command
        .args(args)
        .current_dir("/")
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    command
}

/// Runs `words` with this `input`, so that nothing which ends this process and its children ends them. That is for a refresh
/// token, which is lost if its new one is not stored. Their output is a pipe, which closes at their end.
pub fn with_no_parent(input: &str, words: &[&str]) -> Command {
    let mut shell = detached_yolo("/bin/sh".as_ref(), &[&["-c", r#"printf %s "$0" | "$@" &"#, input], words].concat());
    shell.stdout(Stdio::piped());
    shell
}

/// Gives this process another name than `yolo`, so that `killall yolo` spares it.
pub fn rename_this_process(name: &str) {
    // Only Linux has this file.
    let _ = std::fs::write("/proc/self/comm", name);
}
