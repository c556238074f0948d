//! Sends a Pod its start-up files and tools, and waits for it to boot. `pod.sh` in the image is the other end.

use super::{
    super::startup_files,
    kubectl::{self, Kubectl},
    objects::POD_SCRIPT,
    trouble,
};
use crate::{
    host::say,
    spec::{Input, Spec},
};
use anyhow::{Context, Result, anyhow};
use std::{
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    process::Stdio,
    thread,
    time::Duration,
};

/// The Pod must be running. Returns once the sandbox has booted.
pub fn send(kubectl: &Kubectl, spec: &Spec, boot_id: &str) -> Result<()> {
    let tools = missing_tools(kubectl, spec)?;
    let mut take = kubectl.exec(&spec.name, Input::Stream, &[POD_SCRIPT, "take"]);
    let mut take = take.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let input = BufWriter::with_capacity(1 << 16, take.stdin.take().context("the pipe was asked for")?);
    let (packed, taken) = thread::scope(|threads| {
        let packed = threads.spawn(|| pack(&startup_files::directory(spec), &tools, boot_id, input));
        let taken = take.wait_with_output();
        (packed.join().expect("it does not panic"), taken)
    });
    let taken = taken?;
    if taken.stdout == b"booted\n" {
        return Ok(());
    }
    if let Err(error) = packed
        && error.kind() != io::ErrorKind::BrokenPipe
    {
        return Err(error).context("can't read the sandbox's start-up files and tools");
    }
    let cause = trouble::last_words(kubectl, &spec.name);
    let cause = cause.unwrap_or_else(|| String::from_utf8_lossy(&taken.stderr).trim().to_owned());
    Err(anyhow!("the sandbox did not start: {}", kubectl::with_cure(&cause)))
}

fn missing_tools<'a>(kubectl: &Kubectl, spec: &'a Spec) -> Result<Vec<&'a PathBuf>> {
    if spec.tools.is_empty() {
        return Ok(Vec::new());
    }
    let there = kubectl::ask(&mut kubectl.exec(&spec.name, Input::Closed, &[POD_SCRIPT, "list-tools"]), b"")?;
    Ok(spec.tools.iter().filter(|tool| !there.lines().any(|name| tool.ends_with(name))).collect())
}

fn pack(files: &Path, tools: &[&PathBuf], boot_id: &str, output: impl Write) -> io::Result<()> {
    let mut archive = tar::Builder::new(output);
    archive.follow_symlinks(false);
    for tool in tools {
        let name = tool.file_name().unwrap_or_default();
        say(&format!("copying {} to the cluster", name.display()));
        archive.append_dir_all(Path::new("tools").join(name), tool)?;
    }
    archive.append_dir_all("seed", files)?;
    let mut mark = tar::Header::new_gnu();
    mark.set_size(0);
    mark.set_mode(0o644);
    archive.append_data(&mut mark, format!("seed/boot-{boot_id}"), io::empty())?;
    archive.into_inner()?.flush()
}

/// Waits for a Pod that starts by itself. Returns false if `action` of `pod.sh` finds no start-up files to boot with.
pub fn await_boot(kubectl: &Kubectl, name: &str, action: &str) -> Result<bool> {
    let ask = || kubectl::ask(&mut kubectl.exec(name, Input::Closed, &[POD_SCRIPT, action]), b"");
    let mut answer = ask();
    // The cluster may still call a Pod ready for a moment after it has ended.
    for pause in 0..4 {
        if answer.is_ok() {
            break;
        }
        thread::sleep(Duration::from_secs(pause));
        trouble::wait_for_pod(kubectl, name)?;
        answer = ask();
    }
    Ok(answer.context("the sandbox's node does not answer. Try again, or ask the cluster's administrator")?
        == "booted\n")
}
