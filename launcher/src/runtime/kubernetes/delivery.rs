//! Sends a Pod its start-up files and tools, and waits for it to boot. `pod.sh` in the image is the other end.

use super::{
    super::delivery,
    kubectl::{self, Kubectl},
    objects::POD_SCRIPT,
    trouble,
};
use crate::spec::Spec;
use anyhow::{Context, Result, anyhow};
use std::{
    io::{self, BufReader},
    process::Stdio,
    thread,
    time::Duration,
};

/// The Pod must be running. Returns once the sandbox has booted.
pub fn send(kubectl: &Kubectl, spec: &Spec) -> Result<()> {
    let mut take = kubectl.exec(&spec.name, &[POD_SCRIPT, "take"]);
    let mut take = take.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
    let (input, output) = take.stdin.take().zip(take.stdout.take()).context("the pipes were asked for")?;
    let mut output = BufReader::new(output);
    delivery::send(spec, &mut output, input)?;
    let (answer, taken) = (io::read_to_string(output)?, take.wait_with_output()?);
    if answer == "booted\n" {
        return Ok(());
    }
    let cause = trouble::last_words(kubectl, &spec.name);
    let cause = cause.unwrap_or_else(|| String::from_utf8_lossy(&taken.stderr).trim().to_owned());
    Err(anyhow!("the sandbox did not start: {}", kubectl::with_cure(&cause)))
}

/// Waits for a Pod that starts by itself. Returns false if `action` of `pod.sh` finds no start-up files to boot with.
pub fn await_boot(kubectl: &Kubectl, name: &str, action: &str) -> Result<bool> {
    let ask = || kubectl::ask(&mut kubectl.exec(name, &[POD_SCRIPT, action]), b"");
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
