//! `yolo log`.

use crate::{
    branch::{self, Branch},
    host::{Host, json_line, print},
    link::{Running, status},
    state::{Project, logs},
};
use anyhow::{Result, ensure};
use jiff::{Timestamp, tz::TimeZone};
use std::{
    collections::BTreeMap,
    net::Shutdown,
    sync::mpsc::{self, Receiver},
    thread,
    time::Duration,
};
use yolo_protocol::{Event, Outcome, link::Service, log::Reader};

/// A session's log is read this often while it is followed.
const READ_EVERY: Duration = Duration::from_millis(200);

pub struct Options {
    pub follow: bool,
    pub json: bool,
    pub refused_only: bool,
}

/// Shows one branch sandbox's log; or else that of the project's last session, and of all its running sandboxes.
pub fn run(host: &Host, branch: Option<&str>, options: &Options) -> Result<u8> {
    let (project, branches) = match branch {
        Some(name) => {
            let branch = Branch::find(host, name)?;
            branch::ensure_running(host, &branch)?;
            (None, vec![branch.sandbox])
        }
        None => {
            let project = Project::here(host)?;
            let running: Vec<_> = branch::started_in(host, &project, false).into_iter().flatten().collect();
            let has_run = !running.is_empty() || !logs::current(host, &project).is_empty();
            ensure!(has_run || options.follow, "no sandbox has run in {:?} yet", project.workspace);
            (Some(project), running)
        }
    };
    let from_branches = read_from_inside(&branches, options.follow)?;
    let mut readers = BTreeMap::<_, Reader>::new();
    loop {
        for directory in project.iter().flat_map(|project| logs::current(host, project)) {
            readers.entry(directory).or_default();
        }
        let mut events: Vec<_> =
            readers.iter_mut().flat_map(|(directory, reader)| reader.new_events(directory)).collect();
        if !options.follow {
            events.extend(from_branches.iter());
            return show(events, options).map(|()| 0);
        }
        events.extend(from_branches.try_iter());
        show(events, options)?;
        thread::sleep(READ_EVERY);
    }
}

/// A branch sandbox has its log on its own disk.
fn read_from_inside(sandboxes: &[Running], follow: bool) -> Result<Receiver<Event>> {
    let (sender, events) = mpsc::channel();
    for sandbox in sandboxes {
        let (log, sender) = (sandbox.open(Service::Log)?, sender.clone());
        (!follow).then(|| log.shutdown(Shutdown::Write)).transpose()?;
        // This fails once the log is no longer being shown.
        thread::spawn(move || status::lines(log).try_for_each(|event| sender.send(event).ok()));
    }
    Ok(events)
}

fn show(mut events: Vec<Event>, options: &Options) -> Result<()> {
    events.retain(|event| !options.refused_only || matches!(event.outcome, Outcome::Refused(_)));
    events.sort_by_key(|event| event.time);
    let lines = events.iter().map(|event| if options.json { json_line(event) } else { Ok(plain_line(event)) });
    print(&lines.collect::<Result<String>>()?)
}

fn plain_line(Event { time, guard, target, request, outcome }: &Event) -> String {
    let time = Timestamp::from_microsecond(*time as i64).unwrap_or_default().to_zoned(TimeZone::system());
    let (word, reason) = match outcome {
        Outcome::Allowed { reason } => ("allowed", reason.clone()),
        Outcome::Refused(refusal) => ("REFUSED", refusal.to_string()),
        Outcome::Failed(refusal) => ("failed", refusal.to_string()),
        Outcome::Waiting(_) => ("waiting", "for your answer".to_owned()),
        Outcome::Waited => ("waited", "no request waits any more".to_owned()),
        Outcome::Changed(change) => ("changed", format!("you added it to {}", change.list.key())),
    };
    let request = request.as_ref().map(|request| format!(" {request}")).unwrap_or_default();
    format!("{} {word:7} {guard:5} {target}{request}: {reason}", time.strftime("%T")).replace('\n', " ") + "\n"
}
