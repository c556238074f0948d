//! Runs an image's build, and tells the user what it is doing or why it failed.
//!
//! The logs in `samples/` are for the tests. Real builders printed them for the Dockerfile there.

mod build_log;

use crate::host::say;
use anyhow::{Context, Result, ensure};
use build_log::{BuildLog, Event};
use indicatif::{FormattedDuration, ProgressBar, ProgressStyle};
use std::{
    fs::File,
    io::{self, BufRead, BufReader, Write},
    path::Path,
    process::{Command, Stdio},
    time::Duration,
};

/// Runs `build` and writes all that it prints to `log_path`. A terminal shows the phase, the elapsed time and the
/// latest output on one line. Anything else gets a line for each phase.
pub fn run(mut build: Command, log_path: &Path) -> Result<()> {
    let mut log_file = File::create(log_path).with_context(|| format!("can't write {log_path:?}"))?;
    let (reader, writer) = io::pipe()?;
    let mut child = build.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
    // The command holds the pipe open, so the loop below would never end.
    drop(build);

    let style = ProgressStyle::with_template("{spinner} [{elapsed_precise}] {prefix}  {wide_msg:.dim}")?;
    let spinner = ProgressBar::new_spinner().with_style(style).with_prefix("starting the build");
    spinner.enable_steady_tick(Duration::from_millis(100));
    let mut log = BuildLog::default();
    for line in BufReader::new(reader).split(b'\n') {
        for line in build_log::plain_lines(&String::from_utf8_lossy(&line?)) {
            writeln!(log_file, "{line}")?;
            match log.read_line(&line) {
                Some(Event::Phase(phase)) if spinner.is_hidden() => {
                    say(&format!("[{}] {phase}", FormattedDuration(spinner.elapsed())));
                }
                Some(Event::Phase(phase)) => spinner.set_prefix(phase.to_owned()),
                Some(Event::Warning(warning)) => spinner.suspend(|| say(warning)),
                None => spinner.set_message(line),
            }
        }
    }
    spinner.finish_and_clear();
    ensure!(child.wait()?.success(), log.failure(log_path));
    Ok(())
}
