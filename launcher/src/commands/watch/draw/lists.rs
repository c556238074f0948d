//! The table of sandboxes, and that of refused hosts.

use crate::{
    commands::watch::{
        board::{Board, HostLine, List},
        model::{Phase, Sandbox},
    },
    host::{one_line, short_duration},
};
use ratatui::{
    Frame,
    layout::{Constraint, Rect},
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::{HighlightSpacing, Row, Table, TableState},
};
use yolo_protocol::{refusals::WAIT_SECONDS, status::State};

pub fn sandboxes(frame: &mut Frame<'_>, area: Rect, board: &Board, clock: u64) {
    let (project, branch) = ((area.width / 8).min(24), (area.width / 7).min(32));
    let count = |count: Option<usize>| Line::from(count.map_or("-".to_owned(), |it| it.to_string())).right_aligned();
    let message = area.width.saturating_sub(project + branch + 38);
    let row = |sandbox: &Sandbox| {
        let status = sandbox.status();
        let counts = status.map(|_| sandbox.counts).unwrap_or_default();
        Row::new([
            one_line(&sandbox.project, project.into()).into(),
            one_line(sandbox.branch.as_deref().unwrap_or("(session)"), branch.into()).into(),
            activity(sandbox, clock).into(),
            count(counts.files),
            count(counts.unpushed),
            Line::from(status.and_then(|it| it.memory_bytes).map_or("-".to_owned(), short_size)).right_aligned(),
            one_line(status.map_or("", |status| status.activity.headline()), message.into()).into(),
        ])
    };
    let headings = ["PROJECT", "BRANCH", "ACTIVITY", "FILES", "UNPUSHED", " MEM", "LAST MESSAGE"];
    let widths = [project, branch, 12, 5, 8, 4, message].map(Constraint::Length);
    let table = Table::new(board.sandboxes.iter().map(row), widths).header(Row::new(headings).bold());
    render(frame, area, board, List::Sandboxes, table, board.sandboxes.len());
}

fn activity(sandbox: &Sandbox, clock: u64) -> Span<'static> {
    let (word, style) = match &sandbox.phase {
        Phase::Running { status, .. } => match status.activity.state {
            State::Absent => ("no agent", Style::new()),
            State::Ready => ("ready", Style::new().cyan()),
            State::Working => ("working", Style::new().green()),
            State::Asking => ("asking", Style::new().yellow().bold()),
            State::Finished => ("finished", Style::new().cyan()),
            State::Failed => ("failed", Style::new().red().bold()),
        },
        Phase::Starting => ("starting", Style::new()),
        Phase::Unknown(_) => ("unknown", Style::new().red()),
        Phase::Stopped => ("stopped", Style::new().dim()),
        Phase::Gone => ("gone", Style::new().dim()),
    };
    let duration = sandbox.seconds_in_state(clock).map(short_duration).unwrap_or_default();
    Span::styled(format!("{word} {duration}"), style)
}

/// In four characters.
fn short_size(bytes: u64) -> String {
    match bytes >> 20 {
        mebibytes @ ..1000 => format!("{mebibytes}M"),
        mebibytes @ ..10_000 => format!("{:.1}G", mebibytes as f64 / 1024.0),
        mebibytes => format!("{}G", (mebibytes + 512) >> 10),
    }
}

pub fn hosts(frame: &mut Frame<'_>, area: Rect, board: &Board, clock: u64) {
    let (name, sandbox) = ((area.width / 2).min(64), (area.width / 4 + 2).min(56));
    let row = |line: &HostLine| {
        let title = one_line(&line.sandbox_title, sandbox.into());
        Row::new([end_of(&line.name(), name.into()).into(), title.into(), state(line, clock)])
    };
    let waiting = board.hosts.iter().filter_map(HostLine::waits_since).count();
    let waiting = if waiting == 0 { Span::raw("STATE") } else { format!("{waiting} WAITING").yellow() };
    let statuses = board.sandboxes.iter().filter_map(Sandbox::status);
    let heading = match statuses.map(|status| status.refusals.left_out).sum() {
        0u64 => "REFUSED HOST".to_owned(),
        left_out => format!("REFUSED HOST ({left_out} refusals left out)"),
    };
    let table = Table::new(board.hosts.iter().map(row), [name, sandbox, 13].map(Constraint::Length));
    let table = table.header(Row::new([heading.into(), "SANDBOX".into(), waiting]).bold());
    render(frame, area, board, List::Hosts, table, board.hosts.len());
}

fn state(line: &HostLine, clock: u64) -> Span<'static> {
    match line.waits_since() {
        Some(time) => format!("waits {}s", WAIT_SECONDS.saturating_sub(clock.saturating_sub(time))).yellow().bold(),
        None if line.is_cleared => "cleared".dim(),
        None if line.host.offer.is_some() => format!("refused {}×", line.host.count).into(),
        None => format!("blocked {}×", line.host.count).red(),
    }
}

/// It is the end of a name that says whose it is, so that is the part to keep.
fn end_of(name: &str, width: usize) -> String {
    let name = one_line(name, 1000);
    match name.chars().count().saturating_sub(width) {
        0 => name,
        too_many => ['…'].into_iter().chain(name.chars().skip(too_many + 1)).collect(),
    }
}

/// An arrow in the margin says that there are more lines than fit.
fn render(frame: &mut Frame<'_>, area: Rect, board: &Board, list: List, table: Table<'_>, lines: usize) {
    let selected = Some(board.cursor.index).filter(|_| board.cursor.list == list);
    let scrolled = selected.map_or(0, |_| board.scrolled);
    let table = table.highlight_symbol("> ").highlight_spacing(HighlightSpacing::Always);
    let mut state = TableState::new().with_offset(scrolled).with_selected(selected);
    frame.render_stateful_widget(table.row_highlight_style(Style::new().reversed()), area, &mut state);
    let above = if scrolled > 0 { "↑" } else { " " };
    let below = if lines + 1 > scrolled + usize::from(area.height) { "↓" } else { " " };
    frame.render_widget(format!("{above}{below}").bold(), area);
}
