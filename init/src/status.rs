//! `yolo-init status` and `yolo-init log`, which tell the launcher what a sandbox has done, and then follow it.

use crate::{
    activity,
    agent::Agent,
    memory,
    paths::{ACTIVITY_DIRECTORY, AGENT, LOG_AS_WRITTEN, LOG_DIRECTORY, WATCH_DIRECTORY, WATCHERS},
    privileges,
    publish::make_closed_directory,
    user::SPAWNER_UID,
};
use anyhow::{Context, Result};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        inotify::{AddWatchFlags, InitFlags, Inotify},
        stat::Mode,
    },
    unistd::{Gid, Uid, mkfifo},
};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::{MetadataExt, PermissionsExt, symlink},
    },
    path::Path,
    thread,
    time::Duration,
};
use yolo_protocol::{
    log::Reader,
    status::{Activity, State, Status},
    watchers::Watchers,
};

/// Changes that come faster than this are reported together.
pub const PAUSE: Duration = Duration::from_millis(100);
/// The use of memory sends no event, so it is read this often, in milliseconds, while Claude works.
const READ_MEMORY_EVERY: u16 = 5000;

#[derive(Clone, Copy, PartialEq)]
pub enum Extent {
    Once,
    Follow,
    /// The user is there to answer, so requests for unlisted hosts wait.
    Watch,
}

/// PID 1 calls this before the guards start.
pub fn make_directory(log_directory: &Path, is_watched: bool, has_link: bool) -> Result<()> {
    make_closed_directory(WATCH_DIRECTORY, has_link)?;
    mkfifo(WATCHERS, Mode::empty()).context(WATCHERS)?;
    fs::set_permissions(WATCHERS, fs::Permissions::from_mode(0o666))?;
    is_watched.then(|| Watchers::expect(WATCHERS.as_ref())).transpose().context(WATCHERS)?;
    symlink(log_directory, LOG_AS_WRITTEN).context(LOG_AS_WRITTEN)
}

/// Prints a line of JSON, and another at each change.
pub fn print(extent: Extent) -> Result<()> {
    let has_own_kernel = Agent::published()?.has_own_kernel;
    let booted = fs::metadata(AGENT)?;
    let is_of_this_boot = |time: u64| time as i64 >= booted.mtime() * 1_000_000 + booted.mtime_nsec() / 1000;
    // The spawner starts it in that directory, and with its uid.
    let is_from_spawner = Uid::current().as_raw() == SPAWNER_UID;
    if !is_from_spawner {
        std::env::set_current_dir(LOG_AS_WRITTEN).context("only the user can do that, on the host")?;
    }
    let changes = (extent != Extent::Once).then(|| Changes::of(&[".", ACTIVITY_DIRECTORY])).transpose()?;
    // With no firewall nothing reads the pipe, and to open it for writing alone would wait.
    let _watching =
        (extent == Extent::Watch).then(|| File::options().read(true).write(true).open(WATCHERS)).transpose()?;
    if !is_from_spawner {
        // This process reads what the agent writes.
        privileges::drop_to(Uid::from_raw(SPAWNER_UID), Gid::from_raw(SPAWNER_UID), &[])?;
    }

    let (mut reader, mut status, mut is_first) = (Reader::without_allowed(), Status::default(), true);
    loop {
        let mut next = Status { memory_bytes: memory::in_use(has_own_kernel), ..status.clone() };
        next.activity = activity::read().unwrap_or(Activity { since: booted.mtime() as u64, ..Activity::default() });
        for event in reader.new_events(".".as_ref()).into_iter().filter(|event| is_of_this_boot(event.time)) {
            next.refusals.add(event);
        }
        let is_working = next.activity.state == State::Working;
        if std::mem::take(&mut is_first) || next != status {
            status = Status { now: activity::now(), ..next };
            writeln!(io::stdout(), "{}", serde_json::to_string(&status)?)?;
        }
        let Some(changes) = &changes else { return Ok(()) };
        if !changes.wait(is_working.then_some(READ_MEMORY_EVERY).into())? {
            return Ok(());
        }
    }
}

pub fn print_log(follow: bool) -> Result<()> {
    // The agent may follow the log too, through its own view.
    let directory = if Uid::effective().is_root() { LOG_AS_WRITTEN } else { LOG_DIRECTORY };
    let changes = follow.then(|| Changes::of(&[directory])).transpose()?;
    let mut reader = Reader::default();
    loop {
        for event in reader.new_events(directory.as_ref()) {
            writeln!(io::stdout(), "{}", serde_json::to_string(&event)?)?;
        }
        let Some(changes) = &changes else { return Ok(()) };
        if !changes.wait(PollTimeout::NONE)? {
            return Ok(());
        }
    }
}

pub struct Changes(Inotify);

impl AsFd for Changes {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Changes {
    pub fn of(directories: &[&str]) -> Result<Self> {
        let inotify = Inotify::init(InitFlags::IN_NONBLOCK).context("can't watch files")?;
        for &directory in directories {
            inotify
                .add_watch(directory, AddWatchFlags::IN_MODIFY | AddWatchFlags::IN_MOVED_TO)
                .context("can't watch files")?;
        }
        Ok(Self(inotify))
    }

    /// Returns false at the end of standard input, which is the only sign that the launcher has gone.
    fn wait(&self, timeout: PollTimeout) -> Result<bool> {
        thread::sleep(PAUSE);
        let input = io::stdin();
        let mut watched = [input.as_fd(), self.0.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
        poll(&mut watched, timeout)?;
        self.clear();
        Ok(watched[0].any() == Some(false))
    }

    pub fn clear(&self) {
        // The kernel's queue holds 16,384 events, so this ends even during a flood.
        (0..1024).map_while(|_| self.0.read_events().ok()).for_each(drop);
    }
}
