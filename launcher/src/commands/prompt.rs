//! `yolo prompt`.

use super::wait;
use crate::{
    branch::{self, Branch},
    host::{Host, say},
};
use anyhow::{Context, Result, ensure};
use std::io::{self, IsTerminal, Read};

/// With no `text`, it reads standard input.
pub fn run(host: &Host, name: &str, text: Option<String>, waits: bool) -> Result<u8> {
    branch::recover(host);
    let branch = Branch::find(host, name)?;
    let text = text.filter(|text| text != "-").map_or_else(from_input, Ok)?;
    branch::prompt::check(&text)?;
    branch::ensure_running(host, &branch)?;
    branch::prompt::send(&branch, &text)?;
    if waits {
        return wait::for_branches(&[branch], None);
    }
    say(&format!("{} has the prompt. To wait for its answer: yolo wait {}", branch.agent(), branch.name()));
    Ok(0)
}

fn from_input() -> Result<String> {
    ensure!(!io::stdin().is_terminal(), "give the prompt after the branch, or on standard input");
    let mut bytes = Vec::new();
    io::stdin().take(branch::prompt::MAX_BYTES as u64 + 4).read_to_end(&mut bytes)?;
    branch::prompt::check_length(bytes.len())?;
    Ok(String::from_utf8(bytes).context("the prompt is not UTF-8")?.trim_start_matches('\u{feff}').to_owned())
}
