//! Keeps the copy in step for as long as the sandbox runs.

use super::{
    copy_end::CopyEnd,
    describe,
    leftovers::Work,
    pass::{Lane, Moment, Session, Stage, Syncer, reserve_branches},
    past,
    private::{self, Installed},
    start::{Prepared, Workspace},
};
use crate::{
    config::Config,
    host::{notification::notify, say},
    state::{
        Project,
        held::{Held, Reason},
    },
};
use anyhow::{Result, bail};
use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
};
use std::{
    io::{self, PipeReader, Read},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::net::UnixStream,
    },
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};
use yolo_sync::{
    RelPath, Why, hear_until_quiet,
    link::{Link, is_closed, is_garbled},
    messages::Request,
};

/// Where there are no events, or a file is being written, looks are at least this far apart.
const LOOK_AGAIN: Duration = Duration::from_millis(300);
/// After a crash, only what has crossed since the last save can be taken for a conflict.
const SAVE_AFTER: Duration = Duration::from_secs(2);

/// A workspace whose sandbox is about to start.
pub struct Starting {
    workspace: Workspace,
    project: Project,
    sandbox: String,
    /// The user's own settings, which may be in the workspace.
    configuration: Vec<PathBuf>,
    remotes: Vec<String>,
    /// Where the copy keeps its records.
    records: PathBuf,
    notes: Vec<String>,
}

impl Starting {
    pub fn new(workspace: Workspace, config: &Config, sandbox: &str, configuration: Vec<PathBuf>) -> Self {
        Self {
            workspace,
            project: config.project.clone(),
            sandbox: sandbox.to_owned(),
            configuration: [configuration, config.policy_files.clone()].concat(),
            remotes: config.remotes.fetch.clone(),
            records: config.host.home.join(".local/state/yolo-copy"),
            notes: Vec::new(),
        }
    }

    /// `connect` waits for the sandbox's copy. Once `when_filled` is called, the agent may start, and `agent` is to be closed at
    /// its end. Returns what the user is to be told, once all has crossed.
    pub fn run(
        mut self,
        connect: impl FnOnce() -> Option<UnixStream>,
        when_filled: impl FnOnce(),
        agent: &PipeReader,
    ) -> Result<Vec<String>> {
        let looked = self.look();
        let Some(copy) = connect() else { return Ok(Vec::new()) };
        // Only now is there a sandbox that a failure can end.
        let installed = looked?;
        let mut syncer = self.open(Link::new(copy.try_clone()?, copy.try_clone()?))?;
        let outcome = syncer.fill(installed).and_then(|()| {
            syncer.session.copy.is_awaited = true;
            syncer.step().map(|()| when_filled())?;
            syncer.follow([copy.as_fd(), agent.as_fd()])?;
            syncer.session.copy.link.send(&Request::AgentEnded)?;
            syncer.finish()
        });
        let notes = syncer.close(outcome)?;
        // The copy saves its record, and then ends. Without that, the next start only takes longer.
        let _ = copy
            .set_read_timeout(Some(Duration::from_secs(5)))
            .and_then(|()| io::copy(&mut (&copy).take(1 << 20), &mut io::sink()));
        Ok(notes)
    }

    /// It runs while the sandbox starts. Returns each share's private directories that have something to copy.
    pub(super) fn look(&mut self) -> Result<Vec<Installed>> {
        let mut installed = Vec::new();
        for Prepared { share, fillable, .. } in &mut self.workspace.shares {
            for path in share.first_look()?.iter().map(|path| share.absolute(path)) {
                self.notes
                    .push(format!("{path:?} had grown too large for a copy. From the next session on it is read-only"));
            }
            installed.push(fillable.drain(..).filter_map(|it| it.last_install().map(|last| (it, last))).collect());
        }
        Ok(installed)
    }

    pub(super) fn open(self, mut link: Link) -> Result<Syncer> {
        let mut lanes = Vec::new();
        for (number, Prepared { share, place, .. }) in self.workspace.shares.into_iter().enumerate() {
            link.send(&Request::Open {
                path: place.target,
                record: self.records.join(&place.key),
                generation: share.generation,
            })?;
            lanes.push(Lane::new(number, share, self.configuration.clone()));
        }
        let home = self.workspace.home;
        let session = Session {
            copy: CopyEnd::new(link, home.join("incoming")),
            on_record: Held::load(&self.project)?
                .offers
                .into_iter()
                .filter(|offer| offer.home.as_ref() == Some(&home))
                .collect(),
            project: self.project,
            sandbox: self.sandbox,
            home,
            moment: Moment::Start,
            lander: None,
            other_bytes: 0,
            remotes: self.remotes,
            asked_remotes: None,
            withdrawn: Vec::new(),
            notes: self.notes,
            has_progressed: false,
            must_look_again: false,
            is_copy_busy: false,
            early_pack: None,
        };
        Ok(Syncer { lanes, session })
    }
}

impl Syncer {
    /// Makes the copy like the host, but for what waits for an answer.
    pub fn fill(&mut self, installed: Vec<Installed>) -> Result<()> {
        self.settle(Moment::Start)?;
        let Self { lanes, session } = self;
        if let Some(failure) =
            lanes.iter().flat_map(|lane| lane.failures.values()).find(|it| it.cause.contains("No space left"))
        {
            bail!(
                "there is no room for a copy of the workspace: {}. Free some space, as with `yolo clean`",
                failure.cause
            );
        }
        for (lane, directories) in lanes.iter_mut().zip(installed) {
            let problems = private::fill(&mut lane.share, lane.number, &mut session.copy, directories)?;
            problems.into_iter().take(3).for_each(|problem| session.note(problem));
            let unsent = lane.share.side.busy().filter(|path| lane.share.absolute(path).exists());
            let names =
                Vec::from_iter(unsent.map(|path| describe::path(&lane.location(path), &session.project.workspace)));
            if !names.is_empty() {
                let names = describe::some_of(names.into_iter());
                session.tell_agent(&format!(
                    "a program of the user's is writing {names}. You get that once it is at rest"
                ))?;
            }
            reserve_branches(lane, session)?;
        }
        lanes.iter().try_for_each(|lane| Work::MayNotHaveCrossed.note(&lane.share.record))
    }

    /// Returns once the agent has ended.
    fn follow(&mut self, [copy, agent]: [BorrowedFd<'_>; 2]) -> Result<()> {
        let (mut last_pass, mut debt) = (Duration::ZERO, Duration::ZERO);
        let mut waiting = self.session.on_record.len();
        while poll(&mut [PollFd::new(agent, PollFlags::POLLIN)], PollTimeout::ZERO) != Ok(1) {
            let idle_since = Instant::now();
            if !self.wait([copy, agent], last_pass)? {
                continue;
            }
            // However fast either side writes, passes take a third of the time at most.
            debt = debt.saturating_sub(idle_since.elapsed());
            if debt > Duration::from_secs(1) {
                self.rest([copy, agent], (last_pass * 2).min(Duration::from_secs(1)))?;
                debt = debt.saturating_sub(last_pass * 2);
            }
            let start = Instant::now();
            self.step()?;
            last_pass = start.elapsed();
            debt = (debt + last_pass * 2).min(Duration::from_secs(2));

            let Session { on_record, project, .. } = &self.session;
            if std::mem::replace(&mut waiting, on_record.len()) == 0 && !on_record.is_empty() {
                let (name, offer) = (
                    project.workspace.file_name().unwrap_or_default().display().to_string(),
                    describe::offer(&on_record[0], &project.workspace),
                );
                thread::spawn(move || notify(&name, &format!("{offer} waits for `yolo review`")));
            }
        }
        Ok(())
    }

    /// Returns early if someone waits, or if the agent has ended.
    fn rest(&mut self, streams: [BorrowedFd<'_>; 2], time: Duration) -> Result<()> {
        let (copy, end) = (&mut self.session.copy, Instant::now() + time);
        while let Some(left) = end.checked_duration_since(Instant::now()).filter(|_| !copy.is_awaited) {
            let mut watched = streams.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            let has_news = copy.link.has_input()
                || (poll(&mut watched, PollTimeout::try_from(left)?).is_ok() && watched[0].any() != Some(false));
            if !has_news {
                break;
            }
            copy.hear()?.map_or(Ok(()), |_| Err(is_garbled()))?;
        }
        Ok(())
    }

    /// One pass; or if someone waits, as many as it takes.
    fn step(&mut self) -> Result<()> {
        if !std::mem::take(&mut self.session.copy.is_awaited) {
            return self.settle(Moment::Live);
        }
        self.lanes.iter_mut().for_each(|lane| lane.share.side.catch_up());
        self.settle(Moment::Awaited)?;
        let link = &mut self.session.copy.link;
        Ok(link.send(&Request::Agreed).and_then(|()| link.flush())?)
    }

    /// Returns whether there is reason for a pass.
    fn wait(&mut self, streams: [BorrowedFd<'_>; 2], last_pass: Duration) -> Result<bool> {
        let Self { lanes, session } = self;
        let copy = &mut session.copy;
        if session.has_progressed || copy.has_changed || copy.is_awaited {
            return Ok(true);
        }
        let retries = lanes
            .iter()
            .flat_map(|lane| lane.failures.values())
            .map(|it| it.next_try.saturating_duration_since(Instant::now()));
        let again = retries
            .map(|time| time.max(last_pass * 2 + Duration::from_millis(10)))
            .chain(session.must_look_again.then(|| LOOK_AGAIN.max(last_pass * 20)))
            .min();
        let save = lanes
            .iter()
            .any(|lane| lane.share.is_unsaved)
            .then_some(SAVE_AFTER)
            .filter(|save| again.is_none_or(|it| it > *save));

        let watched = streams.into_iter().chain(lanes.iter().filter_map(|lane| lane.share.side.events()));
        let mut watched: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let timeout = save.or(again).map_or(PollTimeout::NONE, |time| time.try_into().unwrap_or(PollTimeout::MAX));
        let count = match (!copy.link.has_input()).then(|| poll(&mut watched, timeout)) {
            Some(Err(Errno::EINTR)) => return Ok(false),
            count => count.transpose()?,
        };
        if count.is_none() || watched[0].any() != Some(false) {
            copy.hear()?.map_or(Ok(()), |_| Err(is_garbled()))?;
            return Ok(false);
        }
        if watched[1].any() != Some(false) {
            return Ok(false);
        }
        if count == Some(0) && save.is_some() {
            // Without the record, the next start only takes longer.
            lanes.iter_mut().filter(|lane| lane.share.is_unsaved).for_each(|lane| drop(lane.share.save(None)));
            return Ok(false);
        }
        hear_until_quiet(&mut Vec::from_iter(lanes.iter_mut().map(|lane| &mut lane.share.side)));
        Ok(true)
    }

    /// The last passes. The agent's processes have ended.
    pub fn finish(&mut self) -> Result<()> {
        self.lanes.iter_mut().for_each(|lane| lane.share.side.catch_up());
        self.settle(Moment::End)?;
        // A program on the host, such as an editor's `git status`, may have been in the way for a moment. One of the agent's
        // may not have died yet.
        for pause in [20, 100, 400].map(Duration::from_millis) {
            let mut failures = self.lanes.iter().flat_map(|lane| lane.failures.values());
            if self.session.is_copy_busy || failures.any(|failure| failure.stage != Stage::Inward) {
                thread::sleep(pause);
                self.settle(Moment::End)?;
            }
        }
        Ok(())
    }

    /// Saves what is known, however the session has ended.
    pub fn close(self, outcome: Result<()>) -> Result<Vec<String>> {
        let Self { mut lanes, mut session } = self;
        let mut generations = Vec::new();
        for Lane { number, share, .. } in &mut lanes {
            let generation = share.generation.filter(|_| !share.is_unsaved).unwrap_or_else(|| fastrand::u64(..));
            generations.push(outcome.is_ok().then_some(generation));
            if outcome.is_ok() {
                session.copy.link.send(&Request::Save { share: *number, generation })?;
            }
        }
        // The sandbox may be gone.
        let _ = session.copy.link.send(&Request::Close).and_then(|()| session.copy.link.flush());
        session.copy.drop_fetched();
        for (Lane { share, .. }, generation) in lanes.iter_mut().zip(generations) {
            share.side.stop_watching();
            if share.is_unsaved || share.side.is_unsaved || share.generation != generation {
                // Without the record, the next start only takes longer.
                let _ = share.save(generation);
            }
        }
        if let Some(lander) = &mut session.lander {
            lander.journal.end().unwrap_or_else(|error| say(&format!("{error:#}")));
            // What stays is dropped after the next session.
            let _ = past::retention::drop_old(&session.project, past::retention::Keep::Recent);
        }
        let mut left = Vec::new();
        for lane @ Lane { share, .. } in &lanes {
            let own = left_behind(lane, &session);
            let is_users_private = |(path, _, why): (&RelPath, _, _)| {
                why == Some(Why::Private) && share.rules.patterns.is_private(&share.absolute(path))
            };
            if outcome.is_ok() && own.is_empty() {
                let work = if share.left_out().any(is_users_private) { Work::Private } else { Work::Crossed };
                // Without it, the copy is only kept longer.
                let _ = work.note(&share.record);
            }
            left.extend(own);
        }
        match outcome {
            Ok(()) => Ok([session.notes, left].concat()),
            Err(error) if error.downcast_ref().is_some_and(is_closed) => bail!(
                "the copy has stopped, and so has the agent. If any of its work had not reached you yet, the next session offers it"
            ),
            Err(error) => {
                Err(error
                    .context("the agent was ended. The next session offers any of its work that had not reached you"))
            }
        }
    }
}

/// What has not crossed, and does not wait for an answer either.
fn left_behind(lane: &Lane, session: &Session) -> Vec<String> {
    let name = |(path, key): &(RelPath, Option<_>)| match key {
        Some(key) => describe::fact(&lane.location(path), key, &session.project.workspace),
        None => describe::path(&lane.location(path), &session.project.workspace),
    };
    let mut by_cause = std::collections::BTreeMap::<_, Vec<_>>::new();
    for (item, cause) in &lane.staying {
        let failure = lane
            .waiting
            .get(item)
            .and_then(|offer| if let Reason::Failed(cause) = &offer.reason { Some(cause) } else { None });
        by_cause.entry(failure.unwrap_or(cause).as_str()).or_default().push(name(item));
    }
    for (path, on_host, _) in
        lane.share.left_out().filter(|(.., why)| matches!(why, Some(Why::TooLarge | Why::Unreadable)))
    {
        let cause = "it can't be read, or has holes of over 1 GiB";
        on_host.is_none().then(|| by_cause.entry(cause).or_default().push(name(&(path.clone(), None))));
    }
    let line = |(cause, names): (&str, Vec<String>)| {
        format!("{} stays in the agent's copy: {cause}", describe::some_of(names.into_iter()))
    };
    let mut lines: Vec<_> = by_cause.into_iter().take(5).map(line).collect();
    lines.extend(lane.share.trouble_in_copy.iter().map(|(checkout, cause)| {
        format!("the agent's commits in {} may not have reached you: {cause:.300}", name(&(checkout.clone(), None)))
    }));
    let unsent = lane.failures.iter().filter(|(_, failure)| failure.stage == Stage::Inward).take(1);
    lines.extend(
        unsent.map(|(item, failure)| format!("the agent did not get your change to {}: {}", name(item), failure.cause)),
    );
    lines
}
