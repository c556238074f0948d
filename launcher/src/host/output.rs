//! All that yolo prints. Control characters are escaped here, so that no text of an agent's can steer the terminal.

use anyhow::{Context, Result, ensure};
use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};
use std::{
    io::{self, IsTerminal, Write},
    process::{Command, Stdio},
};
use yolo_protocol::{printable, spell_out, variables};

/// Gives the user a message, on standard error.
pub fn say(message: &str) {
    // If standard error is gone, there is no one to tell.
    let _ = writeln!(io::stderr(), "yolo: {}", printable(message));
}

/// Prints a command's result, on standard output.
pub fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(printable(text).as_bytes()).and_then(|()| io::stdout().flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Err(OutputClosed.into()),
        result => result.context("can't write to standard output"),
    }
}

/// At most that many characters of an agent's `text`, on one line. Whatever could steer the terminal, hide text or turn
/// it round is spelt out.
pub fn one_line(text: &str, characters: usize) -> String {
    let spell = |c: char| match c {
        '\n' | '\t' => " ".to_owned(),
        '\\' | '"' | '\'' => c.to_string(),
        _ => c.escape_debug().to_string(),
    };
    let whole = printable(&String::from_iter(text.chars().take(characters + 1).map(spell)));
    if whole.chars().count() <= characters {
        return whole;
    }
    whole.chars().take(characters.saturating_sub(1)).chain(['…']).collect()
}

/// A span of time in its largest unit, such as `5m`.
pub fn short_duration(seconds: u64) -> String {
    let units = [(86400, "d"), (3600, "h"), (60, "m")];
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= *size).unwrap_or((1, "s"));
    format!("{}{unit}", seconds / size)
}

pub fn json_line(value: &impl serde::Serialize) -> Result<String> {
    Ok(escape_json(&serde_json::to_string(value)?))
}

pub fn pretty_json(value: &impl serde::Serialize) -> Result<String> {
    Ok(escape_json(&serde_json::to_string_pretty(value)?))
}

/// JSON leaves some control characters as they are, and `print` would escape those in a way that is not JSON.
pub fn escape_json(json: &str) -> String {
    spell_out(json, |c| c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()) + "\n"
}

/// The reader has all that it wants, as with `yolo log | head`.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct OutputClosed;

/// A bar on the terminal for work that takes a while. Anywhere else it is one line.
pub fn progress(task: &'static str, bytes: u64) -> ProgressBar {
    // Less than this takes too short a time to show.
    if bytes < 64 << 20 {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("yolo: {prefix} {wide_bar} {bytes}/{total_bytes}");
    let bar = ProgressBar::new(bytes).with_style(style.expect("it is a constant")).with_prefix(task);
    if bar.is_hidden() {
        say(&format!("{task} ({})", HumanBytes(bytes)));
    }
    bar.with_finish(ProgressFinish::AndClear)
}

/// Prints `text`, through the user's pager if that is on a terminal. `colour` gives the SGR code for a line, if any.
pub fn page(text: &str, colour: impl Fn(&str) -> Option<u8>) -> Result<()> {
    if !io::stdout().is_terminal() || text.is_empty() {
        return print(text);
    }
    let paint = |line: &str| match colour(line).filter(|_| variables::get("NO_COLOR").is_none()) {
        Some(code) => format!("\x1b[{code}m{line}\x1b[m\n"),
        None => format!("{line}\n"),
    };
    let painted: String = printable(text).lines().map(paint).collect();
    let mut pager = Command::new("sh");
    let program = variables::get("PAGER").unwrap_or("if command -v less >/dev/null; then less; else cat; fi".into());
    // As with git, less shows colours and does not page what fits the screen.
    pager.args(["-c", &program]).env("LESS", variables::get("LESS").unwrap_or("FX".into()) + " -R");
    let mut pager = pager.current_dir("/").stdin(Stdio::piped()).spawn().context("can't run the pager")?;
    // The user may quit before the end.
    let _ = pager.stdin.take().map(|mut input| input.write_all(painted.as_bytes()));
    ensure!(pager.wait()?.success(), "the pager failed; it is {program:?}");
    Ok(())
}
