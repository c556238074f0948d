//! Takes the terminal over, reads its keys, and gives it back however yolo ends.

use super::events::{Event, Shared};
use crate::commands::shell::is_on_terminal;
use anyhow::{Error, Result, ensure};
use nix::sys::termios::{FlushArg, tcflush};
use ratatui::{
    Frame, Terminal,
    backend::CrosstermBackend,
    crossterm::{
        cursor::Show,
        event::{self, DisableBracketedPaste, EnableBracketedPaste},
        execute,
        terminal::{EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode},
    },
    style::Color,
};
use signal_hook::{consts::signal::*, iterator::Signals};
use std::{
    io::{BufWriter, Stdout, stdin, stdout},
    panic, process,
    sync::{
        atomic::{AtomicBool, Ordering::SeqCst},
        mpsc,
    },
    thread,
};
use yolo_protocol::{FAILURE, variables};

/// A drawing is written in one piece, so that no notification's sequence lands in the middle of it.
const BUFFER_BYTES: usize = 1 << 18;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

pub struct Screen {
    terminal: Terminal<CrosstermBackend<BufWriter<Stdout>>>,
    has_colour: bool,
}

pub fn check() -> Result<()> {
    ensure!(
        is_on_terminal() && variables::get("TERM").is_none_or(|name| name != "dumb"),
        "`yolo watch` needs a terminal. In a script, use `yolo list --json` or `yolo wait`"
    );
    Ok(())
}

impl Screen {
    pub fn open(shared: &Shared) -> Result<Self> {
        give_back_at_panics_and_signals()?;
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::with_capacity(BUFFER_BYTES, stdout())))?;
        let mut screen = Self { terminal, has_colour: variables::get("NO_COLOR").is_none() };
        screen.take()?;
        let shared = shared.clone();
        thread::spawn(move || shared.send(Event::Failed(read_keys(&shared))));
        Ok(screen)
    }

    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame<'_>)) -> Result<()> {
        self.terminal.draw(|frame| {
            draw(frame);
            if !self.has_colour {
                frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
            }
        })?;
        Ok(())
    }

    /// Has the next drawing start from nothing. `Terminal::clear` would ask the terminal a question, and wait.
    pub fn clear(&mut self) -> Result<()> {
        Ok(self.terminal.resize(self.terminal.size()?.into())?)
    }

    /// Lets `work` use the terminal. Call it while a key's event is held.
    pub fn lend(&mut self, work: impl FnOnce()) -> Result<()> {
        give_back();
        work();
        self.take()
    }

    fn take(&mut self) -> Result<()> {
        IS_TAKEN.store(true, SeqCst);
        enable_raw_mode()?;
        // Neither a paste, nor what the terminal has sent at an agent's bidding, may count as keys.
        tcflush(stdin(), FlushArg::TCIFLUSH)?;
        execute!(stdout(), EnterAlternateScreen, EnableBracketedPaste)?;
        self.clear()
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

fn give_back() {
    if IS_TAKEN.swap(false, SeqCst) {
        // If the terminal has gone, there is nothing to put back.
        let _ = disable_raw_mode();
        let _ = execute!(stdout(), DisableBracketedPaste, LeaveAlternateScreen, Show);
    }
}

fn give_back_at_panics_and_signals() -> Result<()> {
    // Each holds standard output to the end, so that no further drawing follows.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let _output = stdout().lock();
        give_back();
        report(panic);
        process::exit(FAILURE.into());
    }));
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM])?;
    thread::spawn(move || {
        // While the terminal is lent, the keyboard's signals are for the program that has it.
        let is_for_us = |signal: &i32| IS_TAKEN.load(SeqCst) || ![SIGINT, SIGQUIT].contains(signal);
        if let Some(signal) = signals.forever().find(is_for_us) {
            let _output = stdout().lock();
            give_back();
            process::exit(128 + signal);
        }
    });
    Ok(())
}

/// Returns only if the terminal can't be read.
fn read_keys(shared: &Shared) -> Error {
    loop {
        let (held, dropped) = mpsc::channel();
        match event::read() {
            Ok(event) => shared.send(Event::Terminal(event, held)),
            Err(error) => return Error::new(error).context("can't read the terminal"),
        }
        // Nothing is ever sent.
        let _ = dropped.recv();
    }
}
