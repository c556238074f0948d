//! `yolo undo`.

use super::{paths::Selection, undo_list::local_time};
use crate::{
    host::{Host, print, say, terminal::Terminal},
    state::Project,
    workspace::past::{Past, undo::Undo},
};
use anyhow::{Context, Result, ensure};
use std::path::PathBuf;

/// More than this of what was left or has failed is only counted.
const MOST_LINES: usize = 40;

/// With no `id`, it undoes what the last session changed.
pub fn run(host: &Host, paths: &[PathBuf], id: Option<u64>, yes: bool) -> Result<u8> {
    let project = Project::open(host)?;
    let past = id.map_or_else(|| Past::of_last_session(host, &project), |id| Past::since(&project, id))?;
    let selection = Selection::new(&project, paths, &past)?;
    let is_selected = &|location: &_| selection.has(location);
    let undo = Undo::plan(&past, &project, is_selected);
    undo.left.iter().take(MOST_LINES).for_each(|line| say(line));
    if undo.left.len() > MOST_LINES {
        say(&format!("and {} more are left as they are", undo.left.len() - MOST_LINES));
    }
    let Some((number, time)) = past.start.filter(|_| !undo.is_empty()) else {
        let nothing = if undo.left.is_empty() { "nothing" } else { "nothing else" };
        say(&format!("there is {nothing} to put back. For earlier sessions, see `yolo undo --list`"));
        return Ok(0);
    };

    confirm(&format!("Back to before number {number}, of {}:\n{}", local_time(time), undo.preview(&project)), yes)?;
    let (own, failures) = undo.apply(&past, &project, is_selected)?;
    failures.iter().take(MOST_LINES).for_each(|failure| say(&format!("can't put back {failure}")));
    say(&format!("to take this undo back: yolo undo --to {own}"));
    ensure!(failures.is_empty(), "{} of the steps have failed", failures.len());
    Ok(0)
}

fn confirm(preview: &str, yes: bool) -> Result<()> {
    print(preview)?;
    if !yes {
        let mut terminal = Terminal::open().context("there is no terminal to ask on. To go ahead, add --yes")?;
        terminal.repeat_redirected_output(preview)?;
        ensure!(terminal.ask("Go ahead? [y/N]")? == 'y', "nothing was changed");
    }
    Ok(())
}
