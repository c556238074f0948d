//! `yolo watch`. Threads keep a list of the sandboxes up to date, and this one draws it and takes the keys.

mod actions;
mod board;
mod discovery;
mod draw;
mod events;
mod follow;
mod handle;
mod keys;
mod model;
mod screen;
#[cfg(test)]
mod tests;

use crate::{branch, host::Host, runtime, state::watchers};
use anyhow::Result;
use board::Board;
use events::{Event, Shared};
use keys::Action;
use ratatui::crossterm::event::Event as TerminalEvent;
use screen::Screen;
use std::{thread, time::Instant};

pub fn run(host: &Host) -> Result<u8> {
    screen::check()?;
    branch::recover(host);
    let (shared, events) = Shared::new();
    discovery::start(host, &shared)?;
    let _watching = watchers::join(host)?;
    // Sandboxes from the user's other machines show up as their directories are made.
    let its_host = host.clone();
    thread::spawn(move || runtime::list_shared(&its_host));
    let (mut screen, mut board) = (Screen::open(&shared)?, Board::default());
    loop {
        board.update(shared.sandboxes(), Instant::now());
        let now = model::host_time();
        screen.draw(|frame| draw::all(frame, &mut board, now.as_secs(), Instant::now()))?;
        // A key acts on the board as it was just drawn.
        match events.recv_timeout(board.time_until_it_looks_different(now, Instant::now())) {
            Ok(Event::Terminal(TerminalEvent::Key(key), _reader_waits)) => {
                match keys::press(&mut board, key, Instant::now()) {
                    None => {}
                    Some(Action::Quit) => return Ok(0),
                    Some(Action::InBackground(name, task)) => actions::start(host, &shared, &name, task),
                    Some(Action::OnTerminal(name, visit)) => {
                        screen.lend(|| actions::visit(host, &shared, &name, visit))?;
                        board.unsettle(Instant::now());
                    }
                }
            }
            Ok(Event::Notice(text)) => {
                board.notice = Some(text);
                // The task may have printed a warning over the screen.
                screen.clear()?;
            }
            Ok(Event::Failed(error)) => return Err(error),
            Ok(Event::Terminal(..) | Event::Changed) | Err(_) => {}
        }
    }
}
