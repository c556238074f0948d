//! Gives Claude a prompt in a branch sandbox.

use super::find::Branch;
use crate::{link::process, spec::TMUX_SCRIPT};
use anyhow::{Result, ensure};
use std::time::Duration;
use yolo_protocol::spell_out;

/// It may become one argument of Claude Code's, and Linux limits that to 128 KiB.
pub const MAX_BYTES: usize = 100_000;

pub fn check(text: &str) -> Result<()> {
    ensure!(!text.trim().is_empty(), "the prompt is empty");
    check_length(as_text(text).len())
}

pub fn check_length(bytes: usize) -> Result<()> {
    ensure!(bytes <= MAX_BYTES, "a prompt has at most {MAX_BYTES} bytes. Put the rest in a file of the branch");
    Ok(())
}

/// The sandbox must be running. Claude Code is started if need be, and if it is at work, it queues the prompt.
pub fn send(branch: &Branch, text: &str) -> Result<()> {
    process::ask(&branch.sandbox, &[TMUX_SCRIPT, "prompt"], as_text(text).as_bytes(), Duration::from_secs(600))
        .map(drop)
}

/// The prompt may be pasted into Claude Code's terminal, where a control character would be a key.
fn as_text(text: &str) -> String {
    let spell = |c: char| if c.is_control() && c != '\t' { c.escape_default().to_string() } else { c.to_string() };
    spell_out(&text.trim().replace("\r\n", "\n"), spell)
}
