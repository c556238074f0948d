//! What each key does. It changes the board, or returns what is to be done to a sandbox.

use super::{board::Board, model::Phase};
use crate::host::keys::PAUSE;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use std::time::Instant;
use yolo_policy::{Change, Entry, List};

const LINES_PER_PAGE: isize = 10;

/// Each string is a sandbox's name.
#[derive(Debug, PartialEq)]
pub enum Action {
    Quit,
    InBackground(String, Task),
    OnTerminal(String, Visit),
}

#[derive(Debug, PartialEq)]
pub enum Task {
    /// For this one sandbox, until it stops.
    Tell(Change),
    AllowAndSave(Entry),
    Stop,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Visit {
    Attach,
    Diff,
    Review,
}

/// The keys that work now, and what they do.
pub fn hints(board: &Board, now: Instant) -> Vec<(&'static str, &'static str)> {
    if board.asks_to_stop {
        return vec![("y", "stop it"), ("n", "leave it running")];
    }
    let first: &[_] = match offer(board, now) {
        Ok(_) => &[("y", "allow"), ("r", "read-only"), ("s", "save"), ("n", "deny"), ("Tab", "next")],
        Err(_) => &[("↑↓", "move"), ("Tab", "next request")],
    };
    let is_session = board.selected_sandbox().is_some_and(|sandbox| sandbox.branch.is_none());
    [first, &[if is_session { ("v", "review") } else { ("a", "attach") }, ("d", "diff"), ("x", "stop"), ("q", "quit")]]
        .concat()
}

pub fn press(board: &mut Board, key: KeyEvent, now: Instant) -> Option<Action> {
    board.notice = None;
    if key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('c') {
        return Some(Action::Quit);
    }
    // An agent that had the terminal can leave it with many queries to answer. A reply reads as Alt and then plain keys.
    let starts_reply = key.modifiers.contains(KeyModifiers::ALT) || key.code == KeyCode::Esc;
    if starts_reply || board.last_of_reply.is_some_and(|last| now < last + PAUSE) {
        (board.last_of_reply, board.asks_to_stop) = (Some(now), false);
        board.unsettle(now);
        return None;
    }
    let code = if (key.modifiers - KeyModifiers::SHIFT).is_empty() { key.code } else { KeyCode::Null };
    if std::mem::take(&mut board.asks_to_stop) {
        // A second `y` must not allow a host.
        board.unsettle(now);
        let name = board.selected_sandbox().filter(|_| code == KeyCode::Char('y'))?.name.clone();
        board.notice = Some("Stopping it…".to_owned());
        return Some(Action::InBackground(name, Task::Stop));
    }
    match code {
        KeyCode::Char('q') => return Some(Action::Quit),
        KeyCode::Up | KeyCode::Char('k') => board.move_by(-1),
        KeyCode::Down | KeyCode::Char('j') => board.move_by(1),
        KeyCode::PageUp => board.move_by(-LINES_PER_PAGE),
        KeyCode::PageDown => board.move_by(LINES_PER_PAGE),
        KeyCode::Home => board.move_by(isize::MIN),
        KeyCode::End => board.move_by(isize::MAX),
        KeyCode::Tab => board.move_to_next_request(),
        KeyCode::Char(key @ ('y' | 'r' | 's' | 'n')) => {
            return answer(board, key, now).map_err(|why_not| board.notice = Some(why_not.to_owned())).ok();
        }
        KeyCode::Char(key @ ('a' | 'd' | 'v' | 'x')) => return on_sandbox(board, key),
        _ => {}
    }
    None
}

/// The sandbox and the entry that an answer would be for, or else why there can be no answer.
fn offer(board: &Board, now: Instant) -> Result<(&str, &Entry), &'static str> {
    let line = board.selected_host().ok_or("Move to a refused host first. Tab goes to the next one that waits.")?;
    match &line.host.offer {
        _ if line.is_cleared => Err("This one needs no answer any more."),
        None => Err("More than the allowlist has refused this, so it can't be answered here."),
        _ if !line.time_to_settle(now).is_zero() => Err("This line has only just come. Read it, and press again."),
        _ if !board.shows_whole_name => Err("The window is too small to show the whole name."),
        Some(entry) => Ok((&line.sandbox, entry)),
    }
}

fn answer(board: &Board, key: char, now: Instant) -> Result<Action, &'static str> {
    let (sandbox, entry) = offer(board, now)?;
    let tell = |list| Task::Tell(Change { list, entry: entry.clone() });
    let task = match key {
        'y' => tell(List::Allow),
        'r' => tell(List::ReadOnly),
        's' => Task::AllowAndSave(entry.clone()),
        _ => tell(List::Deny),
    };
    Ok(Action::InBackground(sandbox.to_owned(), task))
}

fn on_sandbox(board: &mut Board, key: char) -> Option<Action> {
    let sandbox = board.selected_sandbox()?;
    let visit = |visit| Some(Action::OnTerminal(sandbox.name.clone(), visit));
    match (key, &sandbox.phase) {
        (_, Phase::Gone) => board.notice = Some("That sandbox is gone.".to_owned()),
        ('a', _) if sandbox.branch.is_none() => {
            let place = sandbox.place.display();
            board.notice = Some(format!("A session can't be attached. It runs in its own terminal, in {place}"));
        }
        ('a', _) => return visit(Visit::Attach),
        ('v', _) if sandbox.branch.is_some() => {
            board.notice = Some("Nothing of a branch sandbox waits for review.".to_owned())
        }
        ('v', _) => return visit(Visit::Review),
        ('d', _) => return visit(Visit::Diff),
        (_, Phase::Stopped) => board.notice = Some("That sandbox is stopped already.".to_owned()),
        _ => board.asks_to_stop = true,
    }
    None
}
