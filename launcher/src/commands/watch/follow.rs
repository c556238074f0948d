//! The two threads of each sandbox. One follows its status and notifies the user, and the other counts its work.

use super::{
    events::{Nudge, Shared, Tracked},
    handle::Handle,
    model::{Phase, host_time},
};
use crate::{
    host::{Host, notification::notify},
    link::{Running, status},
    sandbox::alerts::Alerts,
};
use anyhow::{Result, ensure};
use std::{
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    thread,
    time::{Duration, Instant},
};

const ASK_EVERY: Duration = Duration::from_secs(10);
/// The least time between two counts of a sandbox's work, or two attempts to follow it.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
struct Followed {
    host: Host,
    shared: Shared,
    handle: Arc<Handle>,
    title: String,
}

pub fn start(host: &Host, shared: &Shared, handle: Handle) -> Tracked {
    let (sandbox, handle) = (handle.describe(host), Arc::new(handle));
    let ((follower, looks), (counter, counts)) = (Nudge::new(), Nudge::new());
    let one = Followed { host: host.clone(), shared: shared.clone(), handle: handle.clone(), title: sandbox.title() };
    let other = one.clone();
    thread::spawn(move || one.follow(&looks, &counter));
    thread::spawn(move || other.count(&counts));
    Tracked { sandbox, handle, follower }
}

impl Followed {
    /// A sandbox that gives no status is asked again only at a nudge.
    fn follow(&self, nudges: &Receiver<()>, counter: &Nudge) {
        loop {
            self.set(self.while_it_runs(counter).unwrap_or_else(|error| Phase::Unknown(format!("{error:#}"))));
            // Some may start, or answer again, with no event on this machine.
            let is_unattended = matches!(&*self.handle, Handle::Branch(branch) if branch.starts_unattended());
            let wait = if is_unattended { ASK_EVERY } else { Duration::MAX };
            if nudges.recv_timeout(wait) == Err(RecvTimeoutError::Disconnected) {
                return;
            }
        }
    }

    /// Returns the phase that it is in afterwards.
    fn while_it_runs(&self, counter: &Nudge) -> Result<Phase> {
        if self.handle.is_being_created() {
            return Ok(Phase::Starting);
        }
        while let Some(sandbox) = self.handle.running(&self.host)? {
            let followed = self.relay_statuses(&sandbox, counter);
            // It is ending, or else only the connection to it has broken.
            thread::sleep(PAUSE);
            if followed.is_err() && self.handle.running(&self.host)?.is_some() {
                followed?;
            }
        }
        Ok(Phase::Stopped)
    }

    fn relay_statuses(&self, sandbox: &Running, counter: &Nudge) -> Result<()> {
        let agent = if let Handle::Branch(branch) = &*self.handle { Some(branch.agent()) } else { None };
        let (is_branch, mut alerts, mut reports) = (agent.is_some(), Alerts::new(agent.unwrap_or_default()), None);
        for status in status::watch(sandbox)? {
            // A session notifies by itself.
            for text in alerts.update(&status).into_iter().filter(|_| is_branch) {
                let title = self.title.clone();
                thread::spawn(move || notify(&title, &text));
            }
            // A session with no agent never reports, so its count would stay at 0.
            let latest = status.activity.reports;
            if reports.replace(latest) != Some(latest) && (is_branch || latest > 0) {
                counter.send();
            }
            self.set(Phase::Running { status, received: host_time().as_secs() });
        }
        ensure!(reports.is_some(), "it runs, and does not answer");
        Ok(())
    }

    fn set(&self, phase: Phase) {
        self.shared.with(self.handle.name(), |tracked| tracked.sandbox.phase = phase);
    }

    /// However large the project is, this is busy for a fifth of the time at most.
    fn count(&self, nudges: &Receiver<()>) {
        for () in nudges {
            let start = Instant::now();
            let counts = self.handle.count(&self.host).unwrap_or_default();
            self.shared.with(self.handle.name(), |tracked| tracked.sandbox.counts = counts);
            thread::sleep(PAUSE.max(start.elapsed() * 4));
        }
    }
}
