//! `yolo wait`.

use crate::{
    branch::{self, Branch},
    host::{Host, print, say},
    link::status,
};
use anyhow::{Result, bail, ensure};
use std::{
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};
use yolo_protocol::status::{Activity, State};

/// A turn that ends may be followed at once by the next, for a queued prompt or at a hook's bidding.
const SETTLE: Duration = Duration::from_secs(1);
/// The status with which `timeout` ends too.
const TIMED_OUT: u8 = 124;

pub fn run(host: &Host, names: &[String], seconds: Option<u32>) -> Result<u8> {
    branch::recover(host);
    let branches: Vec<_> = names.iter().map(|name| Branch::find(host, name)).collect::<Result<_>>()?;
    for_branches(&branches, seconds.map(|seconds| Instant::now() + Duration::from_secs(seconds.into())))
}

/// Prints the agent's last message in each. The status is 0 only if each has finished its turn.
pub(super) fn for_branches(branches: &[Branch], deadline: Option<Instant>) -> Result<u8> {
    let mut status = 0;
    for branch in branches {
        let (name, agent) = (branch.name(), branch.agent());
        let Some(activity) = until_not_working(branch, deadline)? else {
            say(&format!("{agent} is still working in {name}"));
            status = TIMED_OUT;
            continue;
        };
        branch::save_now(branch);
        if !activity.message.is_empty() {
            let label = if branches.len() > 1 { format!("{name}: ") } else { String::new() };
            print(&format!("{label}{}\n", activity.message.replace('\t', "    ")))?;
        }
        let problem = match activity.state {
            State::Finished | State::Ready | State::Working => continue,
            State::Asking => "has a question",
            State::Failed => "has stopped with an error",
            State::Absent => "is not running",
        };
        say(&format!("{agent} {problem} in {name}. To look: yolo attach {name}"));
        status = status.max(1);
    }
    Ok(status)
}

/// Returns `None` if the agent is still working at the `deadline`.
fn until_not_working(branch: &Branch, deadline: Option<Instant>) -> Result<Option<Activity>> {
    // One that is starting holds the lock.
    drop(branch.lock()?);
    ensure!(branch.sandbox.is_running()?, "the sandbox for {} is stopped", branch.name());
    let (mut follower, (sender, activities)) = (status::follow(&branch.sandbox)?, mpsc::channel());
    thread::spawn(move || follower.try_for_each(|status| sender.send(status.activity)));
    let (mut last, mut since) = (activities.recv().ok(), Instant::now());
    while let Some(activity) = last {
        let is_working = activity.state == State::Working;
        let until = if is_working { deadline } else { Some(since + SETTLE) };
        let left = until.map_or(Duration::MAX, |time| time.saturating_duration_since(Instant::now()));
        last = match activities.recv_timeout(left) {
            Err(RecvTimeoutError::Disconnected) => None,
            Ok(next) if !left.is_zero() => Some(next),
            _ => return Ok(Some(activity).filter(|_| !is_working)),
        };
        if is_working {
            since = Instant::now();
        }
    }
    bail!(
        "the sandbox for {0} has ended, or does not answer. To start it anew: yolo stop {0}; yolo attach {0}",
        branch.name()
    )
}
