//! Decides which changes of a sandbox's status the user is notified of.

use std::{
    collections::VecDeque,
    time::{Duration, Instant},
};
use yolo_protocol::status::{State, Status};

/// For one sandbox, of each of the two kinds: changes of the agent's state, and refused hosts.
const MOST_PER_MINUTE: usize = 3;

#[derive(Default)]
pub struct Alerts {
    /// What the agent is called.
    agent: String,
    /// A turn that ends sooner than this many seconds is not notified.
    shortest_turn: u64,
    last: Option<Status>,
    of_state: RateLimit,
    of_hosts: RateLimit,
}

impl Alerts {
    pub fn new(agent: String) -> Self {
        Self { agent, ..Self::default() }
    }

    /// For a session in the user's own terminal. They are still there if a turn ends within seconds.
    pub fn for_session(agent: String) -> Self {
        Self { shortest_turn: 10, last: Some(Status::default()), ..Self::new(agent) }
    }

    /// The texts to notify of, now that the sandbox has this `status`. By default, the first status is no news.
    pub fn update(&mut self, status: &Status) -> Vec<String> {
        let Some(last) = self.last.replace(status.clone()) else { return Vec::new() };
        let of_state = self.change_of_state(&last, status).filter(|_| self.of_state.allows_one());
        of_state.into_iter().chain(new_hosts(&last, status).filter(|_| self.of_hosts.allows_one())).collect()
    }

    fn change_of_state(&self, last: &Status, Status { activity, .. }: &Status) -> Option<String> {
        let seconds = activity.since.saturating_sub(last.activity.since);
        let is_same = (activity.state, seconds) == (last.activity.state, 0);
        let is_too_soon =
            self.shortest_turn > 0 && (last.activity.state != State::Working || seconds < self.shortest_turn);
        let what = match activity.state {
            _ if is_same || is_too_soon => return None,
            State::Finished => "has finished",
            State::Asking => "waits for your answer",
            State::Failed => "has stopped with an error",
            State::Absent | State::Ready | State::Working => return None,
        };
        Some(match activity.headline() {
            "" => format!("{} {what}", self.agent),
            headline => format!("{} {what}: {headline}", self.agent),
        })
    }
}

fn new_hosts(last: &Status, status: &Status) -> Option<String> {
    let is_known = |name: &str| last.refusals.hosts.iter().any(|known| known.name == name);
    let mut hosts = status.refusals.hosts.iter().filter(|host| !is_known(&host.name));
    let first = hosts.next()?;
    Some(match hosts.count() {
        0 => format!("{} was refused: {}", first.name, first.reasons.first()?.reason),
        more => format!("{} and {more} more were refused", first.name),
    })
}

/// The times of the notifications in the last minute.
#[derive(Default)]
struct RateLimit(VecDeque<Instant>);

impl RateLimit {
    fn allows_one(&mut self) -> bool {
        self.0.retain(|time| time.elapsed() < Duration::from_secs(60));
        let has_room = self.0.len() < MOST_PER_MINUTE;
        self.0.extend(has_room.then(Instant::now));
        has_room
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use yolo_policy::Refusal;
    use yolo_protocol::{Event, Outcome, refusals::Refusals, status::Activity};

    fn in_state(state: State, since: u64) -> Status {
        Status {
            activity: Activity { state, since, message: "\nDone.\nMore".into(), ..Activity::default() },
            ..Status::default()
        }
    }

    fn with_hosts(count: usize) -> Status {
        let refused = |number| Event {
            time: 0,
            guard: "gate".into(),
            target: format!("h{number}.example"),
            request: None,
            outcome: Outcome::Refused(Refusal::new("closed")),
        };
        Status { refusals: Refusals::of((0..count).map(refused)), ..Status::default() }
    }

    fn texts(mut alerts: Alerts, all: &[Status]) -> Vec<String> {
        all.iter().flat_map(|status| alerts.update(status)).collect()
    }

    #[test]
    fn end_of_a_turn_is_notified_once_and_what_came_before_the_watch_is_not() {
        let all = [(State::Finished, 1), (State::Working, 2), (State::Finished, 3), (State::Finished, 3)];
        let all = all.map(|(state, since)| in_state(state, since));
        assert_eq!(texts(Alerts::new("Claude".into()), &all), ["Claude has finished: Done."]);
    }

    #[test]
    fn session_notifies_only_of_a_turn_that_took_a_while() {
        let all = [(State::Working, 100), (State::Finished, 103), (State::Working, 110), (State::Asking, 130)];
        let all = all.map(|(state, since)| in_state(state, since));
        assert_eq!(texts(Alerts::for_session("Claude".into()), &all), ["Claude waits for your answer: Done."]);
    }

    #[test]
    fn flood_of_hosts_is_limited_and_leaves_room_for_the_end_of_the_turn() {
        let mut all: Vec<_> = [0, 1, 1, 5, 6, 7, 8].map(with_hosts).into();
        all.push(in_state(State::Finished, 9));
        let expected = [
            "h0.example was refused: closed",
            "h1.example and 3 more were refused",
            "h5.example was refused: closed",
            "Claude has finished: Done.",
        ];
        assert_eq!(texts(Alerts::new("Claude".into()), &all), expected);
    }
}
