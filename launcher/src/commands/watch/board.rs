//! The two lists on the screen, and the cursor.
//!
//! An agent decides which lines come and go, so it must not be able to put one under the user's finger. The cursor's
//! line and those above it in its list keep their places, even once they are gone. Only the lines below are sorted anew.

use super::model::{Phase, Sandbox};
use std::time::{Duration, Instant};
use yolo_protocol::refusals::RefusedHost;

/// A line takes an answer once it has been in its place for this long. A key that comes sooner was meant for another.
pub const SETTLE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Board {
    pub sandboxes: Vec<Sandbox>,
    pub hosts: Vec<HostLine>,
    pub cursor: Cursor,
    /// How many lines of the cursor's list are scrolled off its top.
    pub scrolled: usize,
    /// Whether the last drawing had room for the whole name on the cursor's line.
    pub shows_whole_name: bool,
    /// Whether the user is being asked to confirm a stop.
    pub asks_to_stop: bool,
    /// It is shown until the next key.
    pub notice: Option<String>,
    /// When the last byte came of what may be a reply of the terminal's.
    pub last_of_reply: Option<Instant>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cursor {
    pub list: List,
    pub index: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum List {
    #[default]
    Sandboxes,
    Hosts,
}

#[derive(Clone)]
pub struct HostLine {
    /// The name of the sandbox that has refused it.
    pub sandbox: String,
    pub sandbox_title: String,
    /// Its `waits_since` is by the host's clock.
    pub host: RefusedHost,
    /// Whether the sandbox no longer lists it.
    pub is_cleared: bool,
    placed: Instant,
}

impl HostLine {
    /// What an answer would apply to, or else what was refused.
    pub fn name(&self) -> String {
        self.host.offer.as_ref().map_or_else(|| self.host.name.clone(), ToString::to_string)
    }

    pub fn waits_since(&self) -> Option<u64> {
        self.host.waits_since.filter(|_| !self.is_cleared)
    }

    pub fn time_to_settle(&self, now: Instant) -> Duration {
        (self.placed + SETTLE).saturating_duration_since(now)
    }

    fn is_for_same_host(&self, other: &Self) -> bool {
        self.sandbox == other.sandbox && self.host.name == other.host.name
    }
}

impl Board {
    pub fn update(&mut self, sandboxes: Vec<Sandbox>, now: Instant) {
        let as_cleared = |line: &HostLine| HostLine { is_cleared: true, ..line.clone() };
        let kept = self.kept(List::Hosts, &self.hosts);
        let mut hosts = merge(kept, host_lines(&sandboxes, now), HostLine::is_for_same_host, as_cleared);
        for (index, (line, before)) in hosts.iter_mut().zip(&self.hosts).enumerate() {
            // Tab goes to a line that waits, so one that begins to is as good as new.
            let has_cursor = self.cursor == Cursor { list: List::Hosts, index };
            let draws_tab = !has_cursor && line.waits_since().is_some() && before.waits_since().is_none();
            if line.is_for_same_host(before) && line.host.offer == before.host.offer && !draws_tab {
                line.placed = before.placed;
            }
        }
        self.hosts = hosts;

        let as_gone = |sandbox: &Sandbox| Sandbox { phase: Phase::Gone, ..sandbox.clone() };
        let kept = self.kept(List::Sandboxes, &self.sandboxes);
        self.sandboxes = merge(kept, sandboxes, |one, other| one.name == other.name, as_gone);
    }

    /// The lines of `list` that must keep their places.
    fn kept<'a, Line>(&self, list: List, lines: &'a [Line]) -> &'a [Line] {
        lines.get(..=self.cursor.index).filter(|_| self.cursor.list == list).unwrap_or_default()
    }

    /// For when keys may be on their way that were meant for something else than this list.
    pub fn unsettle(&mut self, now: Instant) {
        self.hosts.iter_mut().for_each(|line| line.placed = now);
    }

    pub fn selected_host(&self) -> Option<&HostLine> {
        self.hosts.get(self.cursor.index).filter(|_| self.cursor.list == List::Hosts)
    }

    /// The cursor's sandbox, or that of the cursor's host.
    pub fn selected_sandbox(&self) -> Option<&Sandbox> {
        match self.selected_host() {
            Some(line) => self.sandboxes.iter().find(|sandbox| sandbox.name == line.sandbox),
            None => self.sandboxes.get(self.cursor.index),
        }
    }

    /// Moves through both lists as if they were one.
    pub fn move_by(&mut self, lines: isize) {
        let above_hosts = self.sandboxes.len();
        let from = self.cursor.index + if self.cursor.list == List::Hosts { above_hosts } else { 0 };
        let to = from.saturating_add_signed(lines).min((above_hosts + self.hosts.len()).saturating_sub(1));
        match to.checked_sub(above_hosts).filter(|_| !self.hosts.is_empty()) {
            Some(index) => self.move_to(List::Hosts, index),
            None => self.move_to(List::Sandboxes, to),
        }
    }

    /// Moves to the next request that waits. If there is no other, it moves to the top of the other list.
    pub fn move_to_next_request(&mut self) {
        let passed = self.kept(List::Hosts, &self.hosts).len();
        let mut others = (passed..self.hosts.len()).chain(0..passed.saturating_sub(1));
        match others.find(|&index| self.hosts[index].waits_since().is_some()) {
            Some(index) => self.move_to(List::Hosts, index),
            None if passed == 0 && !self.hosts.is_empty() => self.move_to(List::Hosts, 0),
            None => self.move_to(List::Sandboxes, 0),
        }
    }

    fn move_to(&mut self, list: List, index: usize) {
        if list != self.cursor.list {
            self.scrolled = 0;
        }
        self.cursor = Cursor { list, index };
    }

    /// Scrolls no further than it takes to have the cursor in a list of this height.
    pub fn scroll_to_cursor(&mut self, height: usize) {
        let index = self.cursor.index;
        self.scrolled = self.scrolled.clamp(index.saturating_sub(height.saturating_sub(1)), index);
    }

    /// For how long the screen stays right if no event comes. `clock` is the host's.
    pub fn time_until_it_looks_different(&self, clock: Duration, now: Instant) -> Duration {
        let until_next_unit = |seconds: u64| {
            let unit = [86400, 3600, 60].into_iter().find(|unit| seconds >= *unit).unwrap_or(1);
            unit - seconds % unit
        };
        let durations = self.sandboxes.iter().filter_map(|sandbox| sandbox.seconds_in_state(clock.as_secs()));
        let countdowns = self.hosts.iter().filter_map(HostLine::waits_since).map(|_| 1);
        let ticks = durations.map(until_next_unit).chain(countdowns);
        let ticks = ticks.map(|seconds| Duration::from_secs(clock.as_secs() + seconds) - clock);
        let settles = self.selected_host().map(|line| line.time_to_settle(now)).filter(|time| !time.is_zero());
        ticks.chain(settles).min().unwrap_or(Duration::MAX)
    }
}

/// The requests that wait come first, the oldest on top. Then the sandboxes take turns, each with its newest host
/// first, so that one's flood does not bury the others' refusals.
fn host_lines(sandboxes: &[Sandbox], now: Instant) -> Vec<HostLine> {
    let mut lines = Vec::new();
    for sandbox in sandboxes {
        for (turn, host) in sandbox.refused_hosts().iter().rev().enumerate() {
            let waits_since = host.waits_since.map(|time| sandbox.on_host_clock(time));
            let line = HostLine {
                sandbox: sandbox.name.clone(),
                sandbox_title: sandbox.title(),
                host: RefusedHost { waits_since, ..host.clone() },
                is_cleared: false,
                placed: now,
            };
            // The sandbox's own time does not waver from one status to the next.
            lines.push((host.waits_since.map_or((u64::MAX, turn), |time| (time, usize::MAX - turn)), line));
        }
    }
    lines.sort_by_key(|(rank, _)| *rank);
    lines.into_iter().map(|(_, line)| line).collect()
}

/// `current` in a new order: first those that are in `kept`, each in its place there, and then the rest.
fn merge<Line>(
    kept: &[Line],
    mut current: Vec<Line>,
    is_same: impl Fn(&Line, &Line) -> bool,
    stand_in: impl Fn(&Line) -> Line,
) -> Vec<Line> {
    let mut lines = Vec::new();
    for old in kept {
        let found = current.iter().position(|line| is_same(line, old));
        lines.push(found.map_or_else(|| stand_in(old), |index| current.remove(index)));
    }
    lines.extend(current);
    lines
}
