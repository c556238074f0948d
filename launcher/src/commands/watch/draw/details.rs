//! All there is to say of the cursor's line, below the lists.

use crate::{
    commands::watch::{
        board::{Board, HostLine},
        model::{Phase, Sandbox},
    },
    host::one_line,
};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Stylize,
    text::Line,
    widgets::{Block, Borders, Paragraph, Wrap},
};

const MAX_LINE_CHARACTERS: usize = 2000;
const NO_SANDBOX: &str = "There is no sandbox. One appears here as soon as you run `yolo` or `yolo create`.";

/// Returns whether there was room for the whole name of the cursor's host.
pub fn draw(frame: &mut Frame<'_>, area: Rect, board: &Board) -> bool {
    let (sandbox, host) = (board.selected_sandbox(), board.selected_host());
    let title = sandbox.map(|sandbox| format!("── {} in {} ", sandbox.title(), sandbox.place.display()));
    let block = Block::new().borders(Borders::TOP).title(one_line(&title.unwrap_or_default(), area.width.into()));
    frame.render_widget(&block, area);

    let name = host.map(|line| in_rows(&line.name(), area.width.into())).unwrap_or_default();
    let heights = [Constraint::Length(name.len() as u16), Constraint::Fill(1)];
    let [for_name, for_text] = Layout::vertical(heights).areas(block.inner(area));
    let is_whole = for_name.width > 0 && usize::from(for_name.height) == name.len();
    frame.render_widget(Paragraph::new(name).bold(), for_name);

    let question = sandbox.filter(|_| board.asks_to_stop).map(|sandbox| format!("Stop {}?", sandbox.title()));
    let notice = question.or(board.notice.clone());
    let text = host.map(about_host).or(sandbox.map(about_sandbox)).unwrap_or(NO_SANDBOX.to_owned());
    let harmless = |text: &str| Line::from(one_line(text, MAX_LINE_CHARACTERS));
    let notice = notice.iter().map(|notice| harmless(notice).yellow().bold());
    let text = text.lines().filter(|line| !line.trim().is_empty()).take(area.height.into()).map(harmless);
    frame.render_widget(Paragraph::new(Vec::from_iter(notice.chain(text))).wrap(Wrap { trim: false }), for_text);
    is_whole
}

/// A name that can be allowed is ASCII, so each character takes one column.
fn in_rows(name: &str, width: usize) -> Vec<Line<'static>> {
    let characters: Vec<_> = one_line(name, MAX_LINE_CHARACTERS).chars().collect();
    characters.chunks(width.max(1)).map(|row| String::from_iter(row).into()).collect()
}

fn about_host(line: &HostLine) -> String {
    if line.is_cleared {
        return "It has been answered, or its sandbox no longer lists it.".to_owned();
    }
    let waits = line.waits_since().map(|_| "A request waits for your answer. Nothing of it has left.".to_owned());
    // Where a key permits it, the command that does so need not be told.
    let reasons = line.host.reasons.iter().map(|refusal| match line.host.offer {
        Some(_) => refusal.reason.clone(),
        None => refusal.to_string(),
    });
    Vec::from_iter(waits.into_iter().chain(reasons)).join("\n")
}

fn about_sandbox(sandbox: &Sandbox) -> String {
    match (&sandbox.phase, &sandbox.branch) {
        (Phase::Running { status, .. }, _) if sandbox.counts.waiting > 0 => {
            format!("Some of the agent's changes wait for your review. Press v.\n{}", status.activity.message)
        }
        (Phase::Running { status, .. }, _) => status.activity.message.clone(),
        (Phase::Unknown(reason), _) => format!("It can't be asked: {reason}"),
        (Phase::Stopped, Some(_)) => "It keeps its work, and starts again when you attach.".to_owned(),
        _ => String::new(),
    }
}
