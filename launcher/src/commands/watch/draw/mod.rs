//! Draws the board. Where each part goes depends on the window's size alone, so nothing that happens can shift it.
//! Every text that is not yolo's own goes through `one_line`.

mod details;
mod lists;

use super::{
    board::{Board, List},
    keys,
};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Stylize,
    text::Line,
};
use std::time::Instant;

/// `clock` is the host's, in seconds since 1970.
pub fn all(frame: &mut Frame<'_>, board: &mut Board, clock: u64, now: Instant) {
    let [sandboxes, hosts, details, hints] = areas(frame.area());
    let with_cursor = if board.cursor.list == List::Hosts { hosts } else { sandboxes };
    board.scroll_to_cursor(with_cursor.height.saturating_sub(1).into());
    lists::sandboxes(frame, sandboxes, board, clock);
    lists::hosts(frame, hosts, board, clock);
    board.shows_whole_name = details::draw(frame, details, board);
    let words = keys::hints(board, now).into_iter().flat_map(|(key, what)| [key.bold(), format!(" {what}  ").into()]);
    frame.render_widget(Line::from_iter(words), hints);
}

/// Each of the first three has a heading. At 80 by 24 there is room for ten sandboxes, and for the longest host name.
fn areas(window: Rect) -> [Rect; 4] {
    let details = (window.height / 4).max(window.height.min(12) / 2);
    let lists = window.height.saturating_sub(details + 1);
    let sandboxes = (lists - lists / 3).min(11).max(lists / 2);
    Layout::vertical([sandboxes, lists - sandboxes, details, 1].map(Constraint::Length)).areas(window)
}
