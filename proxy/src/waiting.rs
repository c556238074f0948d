//! Keeps a request for an unlisted host waiting while the user is watching, so that their yes lets it through. Nothing
//! of it leaves meanwhile, and its name is not looked up.

use std::{collections::HashMap, sync::Mutex, time::Duration};
use tokio::{sync::Notify, time::timeout};
use yolo_policy::{Refusal, RefusalKind};
use yolo_protocol::{Outcome, refusals::WAIT_SECONDS, watchers::Watchers};

const MAX_HOSTS: usize = 16;
const MAX_REQUESTS_PER_HOST: usize = 32;
/// A watcher that leaves sends no event.
const LOOK_FOR_WATCHERS_EVERY: Duration = Duration::from_secs(1);

pub struct WaitingRoom {
    watchers: Watchers,
    /// How many requests wait for each host.
    requests: Mutex<HashMap<String, usize>>,
    answered: Notify,
}

/// One request's place. It is given up however the request ends.
struct Place<'a, Record: Fn(Outcome)> {
    room: &'a WaitingRoom,
    host: &'a str,
    record: Record,
}

impl WaitingRoom {
    pub fn new(watchers: Watchers) -> Self {
        Self { watchers, requests: Mutex::default(), answered: Notify::new() }
    }

    /// Whether a request that is refused in this way would wait.
    pub fn takes(&self, refusal: &Refusal) -> bool {
        refusal.is(RefusalKind::Unlisted) && self.watchers.are_there()
    }

    /// Has each request look at the policy again. The gate must have that policy by now.
    pub fn wake_all(&self) {
        self.answered.notify_waiters();
    }

    /// Returns once the user has allowed or denied `host`, has stopped watching, or has not answered in time. If too
    /// many requests wait already, it returns at once. `refusal` says how the policy in force refuses the host.
    pub async fn wait(&self, host: &str, refusal: impl Fn() -> Option<Refusal>, record: impl Fn(Outcome)) {
        let Some(_place) = refusal().and_then(|refusal| self.take_place(host, refusal, record)) else { return };
        let wait = async {
            while match timeout(LOOK_FOR_WATCHERS_EVERY, self.answered.notified()).await {
                Ok(()) => refusal().is_some_and(|refusal| self.takes(&refusal)),
                Err(_) => self.watchers.are_there(),
            } {}
        };
        // Either way, it is the policy that decides what follows.
        let _ = timeout(Duration::from_secs(WAIT_SECONDS), wait).await;
    }

    fn take_place<'a, Record: Fn(Outcome)>(
        &'a self,
        host: &'a str,
        refusal: Refusal,
        record: Record,
    ) -> Option<Place<'a, Record>> {
        let mut requests = self.requests.lock().expect("a panic ends the guard");
        let has_room = requests.len() < MAX_HOSTS;
        match requests.get_mut(host) {
            Some(count) if *count < MAX_REQUESTS_PER_HOST => *count += 1,
            None if has_room => {
                requests.insert(host.to_owned(), 1);
                record(Outcome::Waiting(refusal));
            }
            _ => return None,
        }
        Some(Place { room: self, host, record })
    }
}

impl<Record: Fn(Outcome)> Drop for Place<'_, Record> {
    fn drop(&mut self) {
        let mut requests = self.room.requests.lock().expect("a panic ends the guard");
        let count = requests.get_mut(self.host).expect("this request is counted");
        *count -= 1;
        if *count == 0 {
            requests.remove(self.host);
            (self.record)(Outcome::Waited);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{cell::RefCell, io, os::fd::AsRawFd};
    use tokio::time::Instant;

    #[tokio::test(start_paused = true)]
    async fn request_that_gets_no_answer_waits_for_a_minute() {
        let (pipe, _watcher) = io::pipe().unwrap();
        let room = WaitingRoom::new(Watchers::open(format!("/proc/self/fd/{}", pipe.as_raw_fd()).as_ref()).unwrap());
        let refusal = Refusal::offer("unlisted", "a.example".parse().unwrap());
        let (start, log) = (Instant::now(), RefCell::new(Vec::new()));
        room.wait("a.example", || Some(refusal.clone()), |outcome| log.borrow_mut().push(outcome)).await;
        assert_eq!(start.elapsed().as_secs(), 60);
        assert_eq!(log.take(), [Outcome::Waiting(refusal), Outcome::Waited]);
    }
}
