//! The copy's end of the link. It runs in the sandbox with the agent's rights, and decides nothing: the host takes none of
//! its words on trust.

use crate::{
    fill::{self, Filler, Made},
    git::{FactChange, GitRules, Key, Repository},
    link::Link,
    messages::{GitTask, Purpose, Report, Request},
    node::{Node, Why},
    path::RelPath,
    read::copy_checked,
    root::remove_all,
    scan::Exceptions,
    side::{Found, Remembered, Side},
    write::{self, Change},
};
use anyhow::{Context, Result};
use bstr::ByteSlice;
use std::{
    fs::{self, File},
    io::{self, Write},
    mem,
    path::{Path, PathBuf},
    time::SystemTime,
};

/// The first line of a record. The rest is postcard's encoding of its generation and of `Remembered`.
const FORMAT: &[u8] = b"yolo copy 1\n";

pub struct Server {
    pub link: Link,
    pub copies: Vec<Copy>,
}

pub struct Copy {
    pub side: Side,
    record: PathBuf,
    exceptions: Exceptions,
    /// That of the record, if the host knows what that has.
    generation: Option<u64>,
    has_looked: bool,
    filler: Filler,
    /// Why each write since the last `Confirm` has failed.
    unwritten: Vec<(RelPath, String)>,
}

/// A request that is more than a matter of files.
pub enum Served {
    Looked { is_first_share: bool },
    Agreed,
    AgentEnded,
    Told(String),
    Closed,
}

struct NothingWithheld;

impl GitRules for NothingWithheld {}

impl Server {
    pub fn new(link: Link) -> Self {
        Self { link, copies: Vec::new() }
    }

    /// Waits for one request, and answers it.
    pub fn serve_one(&mut self) -> Result<Option<Served>> {
        let Self { link, copies } = self;
        match link.receive()? {
            Request::Open { path, record, generation } => copies.push(Copy::open(&path, record, generation)?),
            Request::Look { share, exceptions } => {
                copies[share].look(link, exceptions)?;
                return Ok(Some(Served::Looked { is_first_share: share == 0 }));
            }
            Request::Read { share, changes } => {
                changes.iter().try_for_each(|change| copies[share].send(link, change))?
            }
            Request::Write { share, changes, purpose } => copies[share].write(link, changes, purpose)?,
            Request::Confirm => {
                for copy in copies {
                    let made = copy.filler.finish(&copy.side.root.path);
                    copy.note_made(made);
                    copy.unwritten
                        .drain(..)
                        .try_for_each(|(path, cause)| link.send(&Report::Unwritten(path, cause)))?;
                }
                link.send(&Report::Done)?;
            }
            Request::Git { share, checkout, task } => copies[share].serve_git(link, &checkout, task)?,
            Request::Tell(text) => return Ok(Some(Served::Told(text))),
            Request::Agreed => return Ok(Some(Served::Agreed)),
            // Without a record, the next start only takes longer.
            Request::Save { share, generation } => drop(copies[share].save(generation)),
            Request::AgentEnded => return Ok(Some(Served::AgentEnded)),
            Request::Close => return Ok(Some(Served::Closed)),
        }
        Ok(None)
    }
}

impl Copy {
    fn open(path: &Path, record: PathBuf, wanted: Option<u64>) -> Result<Self> {
        let saved = Some(&record).filter(|record| record.is_file()).and_then(|record| fs::read(record).ok());
        let saved = saved.and_then(|bytes| postcard::from_bytes::<(u64, Remembered)>(bytes.strip_prefix(FORMAT)?).ok());
        let (generation, known) = saved.map_or_else(Default::default, |(generation, known)| (Some(generation), known));
        // On a disk of the runtime's own, the host can't have made it. If this fails, so does the next step.
        let _ = fs::create_dir_all(path);
        let side = Side::open(path, known).with_context(|| format!("can't open the copy of {path:?}"))?;
        let generation = generation.filter(|_| generation == wanted);
        Ok(Self {
            side,
            record,
            exceptions: Exceptions::default(),
            generation,
            has_looked: false,
            filler: Filler::default(),
            unwritten: Vec::new(),
        })
    }

    fn save(&self, generation: u64) -> Result<()> {
        if self.side.is_unsaved || self.generation != Some(generation) {
            let draft = self.record.with_extension("new");
            fs::create_dir_all(self.record.with_file_name(""))?;
            fs::write(&draft, postcard::to_extend(&(generation, &self.side.known), FORMAT.to_vec())?)?;
            fs::rename(draft, &self.record)?;
        }
        if !self.side.must_look_again() && self.side.suspects.is_empty() {
            fs::write(self.mark_of_rest(), postcard::to_stdvec(&self.exceptions)?)?;
        }
        Ok(())
    }

    /// A file with the last exceptions. It is there only if no agent has run since the record was made.
    fn mark_of_rest(&self) -> PathBuf {
        self.record.with_extension("at-rest")
    }

    /// Returns when the copy came to rest, if its record is still good for a look with these `exceptions`.
    fn take_mark_of_rest(&self, exceptions: &Exceptions) -> Option<SystemTime> {
        let mark = self.mark_of_rest();
        let (time, bytes) = (mark.symlink_metadata().ok().filter(fs::Metadata::is_file)?.modified(), fs::read(&mark));
        fs::remove_file(mark).ok()?;
        time.ok().filter(|_| self.generation.is_some() && bytes.ok() == postcard::to_stdvec(exceptions).ok())
    }

    /// Removes the files that a killed copy has left half written.
    fn remove_drafts(&mut self) -> Found {
        let drafts = self.side.known.index.iter().filter(|(.., node)| **node == Node::LeftOut(Why::Draft));
        for path in Vec::from_iter(drafts.map(|(directory, name, _)| directory.join(name))) {
            // If it stays, it is left out.
            let _ = remove_all(&path.within(&self.side.root.path));
            self.side.suspects.paths.insert(path);
        }
        self.side.look(&self.exceptions).unwrap_or_default()
    }

    fn look(&mut self, link: &mut Link, exceptions: Option<Exceptions>) -> Result<()> {
        if let Some(exceptions) = exceptions {
            self.exceptions = exceptions;
            self.side.suspects.everything = true;
        }
        let is_first = !mem::replace(&mut self.has_looked, true);
        if let Some(time) = is_first.then(|| self.take_mark_of_rest(&self.exceptions)).flatten() {
            self.side.skip_old_directories(time, true);
        }
        let is_replaced = !self.side.root.is_in_place();
        if is_replaced {
            let path = self.side.root.path.clone();
            // Anything else may be in its place.
            let _ = fs::remove_file(&path);
            fs::create_dir_all(&path)?;
            self.side = Side::open(&path, Remembered::default())?;
        }
        // The agent may have taken the rights to the top away. Until it gives them back, nothing is known.
        let (mut found, mut changed) = (Vec::new(), Vec::new());
        // No commit may cross before the files that were written for it, and git is read after those.
        for _ in 0..4 {
            found.extend(self.side.look(&self.exceptions).unwrap_or_default());
            let in_git = self.side.look_at_git(&NothingWithheld);
            if in_git.is_empty() {
                break;
            }
            changed.extend(in_git);
        }
        found.extend(is_first.then(|| self.remove_drafts()).into_iter().flatten());
        let known = &self.side.known;
        if is_first {
            known.repositories.checkouts().for_each(|checkout| remove_locks(&checkout.within(&self.side.root.path)));
        }

        let is_lost = is_replaced || (is_first && known.index.iter().all(|(.., node)| node.content().is_none()));
        if is_lost || (is_first && self.generation.is_none()) {
            link.send(if is_lost { &Report::Lost } else { &Report::Everything })?;
            for (directory, name, node) in known.index.iter() {
                link.send(&Report::Node(directory.join(name), Some(node.clone())))?;
            }
            for checkout in known.repositories.checkouts() {
                link.send(&Report::Checkout(checkout.clone()))?;
                let mut facts = known.repositories.facts(checkout).into_iter().flatten();
                facts.try_for_each(|(key, value)| link.send(&Report::Fact(key.clone(), Some(value.clone()))))?;
            }
        } else {
            found.into_iter().try_for_each(|(path, _, node)| link.send(&Report::Node(path, node)))?;
            for (checkout, changes) in changed {
                link.send(&Report::Checkout(checkout))?;
                changes.into_iter().try_for_each(|change| link.send(&Report::Fact(change.key, change.after)))?;
            }
        }
        let trouble = known.repositories.troubles.clone().pop_first();
        Ok(link.send(&Report::Looked { must_look_again: self.side.must_look_again(), trouble })?)
    }

    fn send(&mut self, link: &mut Link, change: &Change) -> io::Result<()> {
        let root = &self.side.root;
        let is_append = root.file(&change.path).is_ok_and(|file| change.clone().checked_against(&file).is_append);
        link.send(&Report::Sending { is_append })?;
        link.send_content(|to| {
            let node = change.after.as_ref().ok_or(io::ErrorKind::InvalidInput)?;
            copy_checked(root.file(&change.path)?, node, if is_append { change.kept_bytes() } else { 0 }, to)
        })
    }

    /// An error is the link's own.
    fn write(&mut self, link: &mut Link, changes: Vec<Change>, purpose: Purpose) -> io::Result<()> {
        let mut unread = changes.iter().filter(|change| change.needs_content()).count();
        let content = &mut |_: &Change, to: &mut dyn Write| {
            unread -= 1;
            link.receive_content(to, u64::MAX)?
        };
        let written = match &changes[..] {
            [Change { path, before: Some(Node::LeftOut(_)), .. }] => remove_all(&path.within(&self.side.root.path)),
            [change @ Change { before: None, after: Some(Node::File { size, .. }), .. }]
                if purpose != Purpose::Update && *size <= fill::MOST_BYTES_OF_A_FILE =>
            {
                let mut bytes = Vec::with_capacity(*size as usize);
                content(change, &mut bytes).map(|()| {
                    let made = self.filler.add(&self.side.root.path, change.clone(), bytes);
                    self.note_made(made);
                })
            }
            _ if purpose == Purpose::FillPrivate => write::apply(&self.side.root, &changes, content),
            _ => self.side.write(&changes, content),
        };
        if let Err(error) = written {
            self.unwritten.extend(changes.into_iter().map(|change| (change.path, error.to_string())));
        }
        (0..unread).try_for_each(|_| link.receive_content(&mut io::sink(), u64::MAX).map(drop))
    }

    /// The index takes no file of a private directory, since it does not have that directory.
    fn note_made(&mut self, made: Made) {
        for (change, stamp) in made {
            match stamp {
                Ok(stamp) => self.side.note_written(&[change], vec![Some(stamp)]),
                Err(error) => {
                    self.side.suspects.paths.insert(change.path.clone());
                    self.unwritten.push((change.path, error.to_string()));
                }
            }
        }
    }

    fn serve_git(&mut self, link: &mut Link, checkout: &RelPath, task: GitTask) -> io::Result<()> {
        let top = self.side.root.path.clone();
        let (repository, mut input) = (Repository::open(&checkout.within(&top)), Vec::new());
        let mut is_received = false;
        let mut receive = |to: &mut dyn Write| {
            is_received = true;
            link.receive_content(to, u64::MAX)?
        };
        let received = match (&task, &repository) {
            (GitTask::Store(path), Ok(repository)) => repository.store(&path.within(&repository.common), &mut receive),
            _ => receive(&mut input),
        };
        if !is_received {
            link.receive_content(&mut io::sink(), u64::MAX).map(drop)?;
        }

        let (side, replaced) = (&mut self.side, self.record.with_extension("replaced.git"));
        let answer = |to: &mut dyn Write| -> Result<()> {
            received?;
            match task {
                GitTask::Replace => {
                    side.is_unsaved = true;
                    // The last one is kept if it can be, since it may have commits that could not be read.
                    let old = checkout.within(&top).join(".git");
                    if old.is_dir()
                        && remove_all(&replaced).and(fs::create_dir_all(replaced.with_file_name(""))).is_ok()
                    {
                        let _ = fs::rename(old, &replaced);
                    }
                    let mut facts = side.known.repositories.replace(&top, checkout, None)?;
                    if !input.is_empty() {
                        facts = side.known.repositories.replace(&top, checkout, Some(&input))?;
                    }
                    to.write_all(&postcard::to_stdvec(&facts)?)?;
                }
                GitTask::Lacking => to.write_all(&repository?.lacking(&input)?)?,
                GitTask::Pack => {
                    repository.and_then(|repository| repository.pack(&repository.reachable(&input)?, to))?
                }
                GitTask::ReadLargeFile => {
                    io::copy(&mut File::open(repository?.large_file_store().join(input.to_path()?))?, to)?;
                }
                GitTask::Reserve => reserve(&repository?, postcard::from_bytes(&input)?)?,
                GitTask::Store(_) => drop(repository?),
                GitTask::Apply => {
                    let (repository, changes) =
                        (Repository { is_copy: true, ..repository? }, postcard::from_bytes::<Vec<FactChange>>(&input)?);
                    detach_other_worktrees(side, &repository, &changes)?;
                    side.is_unsaved = true;
                    let failures = side.known.repositories.apply(checkout, &repository, &changes);
                    if changes.iter().filter(|change| matches!(change.key, Key::Ref(_))).count() > 100 {
                        // Each loose ref is a file to read at each look. If this fails, they only stay loose.
                        let _ = repository.ask(&["pack-refs", "--all"], b"");
                    }
                    to.write_all(&postcard::to_stdvec(&failures)?)?;
                }
                GitTask::OfClone(task) => to.write_all(&task.answer(&top, checkout)?)?,
            }
            Ok(())
        };
        link.send(&Report::Done)?;
        link.send_content(|to| answer(to).map_err(|error| io::Error::other(format!("{error:#}"))))
    }
}

/// A worktree that the agent has made beside the workspace keeps its files when the user moves its branch.
fn detach_other_worktrees(side: &Side, repository: &Repository, changes: &[FactChange]) -> Result<()> {
    for (branch, place) in repository.checked_out()? {
        let is_moved = changes.iter().any(|change| change.key == Key::Ref(branch.clone()));
        let is_own = |other: &Repository| other.common == repository.common && !place.starts_with(&side.root.path);
        if let Some(other) = Repository::open(&place).ok().filter(|other| is_moved && is_own(other)) {
            other.ask(&["update-ref", "--no-deref", "HEAD", "HEAD"], b"")?;
        }
    }
    Ok(())
}

/// Gives each branch the record of a worktree, though there is none.
fn reserve(repository: &Repository, branches: Vec<(String, PathBuf)>) -> io::Result<()> {
    let record = |number: usize| repository.common.join(format!("worktrees/on-the-host-{number}"));
    (0..).map(record).take_while(|old| old.exists()).try_for_each(fs::remove_dir_all)?;
    for (number, (branch, place)) in branches.into_iter().enumerate() {
        let (head, pointer) = (format!("ref: {branch}"), format!("{}/.git", place.display()));
        for (name, text) in
            [("locked", "it is the user's"), ("commondir", "../.."), ("gitdir", &pointer), ("HEAD", &head)]
        {
            repository.store(&record(number).join(name), |file| writeln!(file, "{text}"))?;
        }
    }
    Ok(())
}

/// A git that was ended with the last agent may have left these.
fn remove_locks(work_tree: &Path) {
    let Ok(Repository { own, common, .. }) = Repository::open(work_tree) else { return };
    let places = [own, common.join("refs/heads"), common];
    for entry in places.iter().flat_map(fs::read_dir).flatten().flatten() {
        if entry.file_name().as_encoded_bytes().ends_with(b".lock") {
            // If it stays, git names it.
            let _ = fs::remove_file(entry.path());
        }
    }
}
