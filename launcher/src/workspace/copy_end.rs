//! The copy, as the host reaches it. Whatever answers may be the agent, so each answer is bounded and checked.

use crate::{host::files, state::objects::Hash};
use anyhow::{Result, anyhow};
use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read, Write},
    path::PathBuf,
};
use yolo_sync::{
    Node, RelPath, Root,
    git::{FactChange, Failures},
    hash_start,
    link::{Link, is_garbled},
    messages::{GitTask, Report, Request},
    write::Change,
};

/// An answer of git's that is read into memory has no more.
const MOST_ANSWER_BYTES: u64 = 256 << 20;

pub struct CopyEnd {
    pub link: Link,
    /// What the copy has said unasked, since each of these was last cleared.
    pub has_changed: bool,
    pub is_awaited: bool,
    /// Where contents wait, until the pass is over.
    incoming: PathBuf,
}

/// The outer error is the link's own, and ends the session. The inner one is that of a single task.
pub type Outcome<T> = io::Result<Result<T>>;

impl CopyEnd {
    pub fn new(link: Link, incoming: PathBuf) -> Self {
        Self { link, has_changed: false, is_awaited: false, incoming }
    }

    /// Reads one report. Returns it unless it is one that comes unasked.
    pub fn hear(&mut self) -> io::Result<Option<Report>> {
        match self.link.receive()? {
            Report::Changed => self.has_changed = true,
            Report::Awaited => self.is_awaited = true,
            report => return Ok(Some(report)),
        }
        Ok(None)
    }

    pub fn answer(&mut self) -> io::Result<Report> {
        loop {
            if let Some(report) = self.hear()? {
                return Ok(report);
            }
        }
    }

    /// Why each write since the last call has failed, if it has. There were `count` of them.
    pub fn confirm(&mut self, count: usize) -> io::Result<BTreeMap<RelPath, String>> {
        self.link.send(&Request::Confirm)?;
        let mut failures = BTreeMap::new();
        for _ in 0..=count {
            match self.answer()? {
                Report::Unwritten(path, cause) => failures.insert(path, format!("{cause:.300}")),
                Report::Done => return Ok(failures),
                _ => break,
            };
        }
        Err(is_garbled())
    }

    /// Where `fetch` has put the content of a change.
    pub fn fetched(&self, change: &Change) -> PathBuf {
        let content = change.after.as_ref().and_then(Node::content).map(|hash| hash.to_string());
        self.incoming.join(format!("{}-{}", content.unwrap_or_default(), change.kept_bytes()))
    }

    pub fn temp_file(&self) -> io::Result<tempfile::NamedTempFile> {
        fs::create_dir_all(&self.incoming).and_then(|()| tempfile::NamedTempFile::new_in(&self.incoming))
    }

    pub fn temp_directory(&self) -> io::Result<tempfile::TempDir> {
        fs::create_dir_all(&self.incoming).and_then(|()| tempfile::tempdir_in(&self.incoming))
    }

    pub fn drop_fetched(&self) {
        // What stays is removed after the next pass.
        let _ = files::remove_tree(&self.incoming);
    }

    /// Gets the content of each change, which must be what the change says. An append stays one only if the copy's file
    /// starts with the one in `root`. Returns why each that is missing is so.
    pub fn fetch(
        &mut self,
        share: usize,
        root: &Root,
        changes: &mut [Change],
    ) -> io::Result<BTreeMap<RelPath, String>> {
        let mut failures = BTreeMap::new();
        let mut wanted: Vec<_> = changes.iter_mut().filter(|change| change.needs_content()).collect();
        for batch in wanted.chunks_mut(1000) {
            self.link
                .send(&Request::Read { share, changes: batch.iter().map(|change| (**change).clone()).collect() })?;
            for change in batch {
                let Report::Sending { is_append } = self.answer()? else { return Err(is_garbled()) };
                change.is_append &= is_append;
                if let Err(error) = self.receive_file(root, change)? {
                    failures.insert(change.path.clone(), format!("{error:#}"));
                }
            }
        }
        Ok(failures)
    }

    fn receive_file(&mut self, root: &Root, change: &Change) -> Outcome<()> {
        let size = change.after.as_ref().map_or(0, Node::size) - change.kept_bytes();
        let mut draft = match self.temp_file() {
            Ok(draft) => draft,
            Err(error) => return self.link.receive_content(&mut io::sink(), size).map(|_| Err(error.into())),
        };
        let received = self.link.receive_content(&mut draft, size)?;
        let check = || -> Result<()> {
            received?;
            let kept = change.kept_bytes();
            let mut hasher =
                if change.is_append { hash_start(&root.file(&change.path)?, kept)? } else { Default::default() };
            let size = kept + io::copy(&mut File::open(&draft)?, &mut hasher)?;
            let whole = (Hash::from(hasher), size);
            let claimed = change.after.as_ref().and_then(|node| Some((node.content()?, node.size())));
            anyhow::ensure!(Some(whole) == claimed, "it has changed meanwhile");
            Ok(draft.persist(self.fetched(change)).map(drop)?)
        };
        Ok(check())
    }

    /// Has the copy do a task in one of its repositories, and passes the answer on `to`.
    pub fn git(
        &mut self,
        (share, checkout): (usize, &RelPath),
        task: GitTask,
        mut input: impl Read,
        (to, most_bytes): (&mut dyn Write, u64),
    ) -> Outcome<()> {
        self.link.send(&Request::Git { share, checkout: checkout.clone(), task })?;
        self.link.send_content(|link| io::copy(&mut input, link).map(drop))?;
        let Report::Done = self.answer()? else { return Err(is_garbled()) };
        Ok(self.link.receive_content(to, most_bytes)?.map_err(|error| anyhow!("in the sandbox: {error}")))
    }

    pub fn ask_git(&mut self, repository: (usize, &RelPath), task: GitTask, input: impl Read) -> Outcome<Vec<u8>> {
        let mut answer = Vec::new();
        Ok(self.git(repository, task, input, (&mut answer, MOST_ANSWER_BYTES))?.map(|()| answer))
    }

    pub fn apply_facts(&mut self, repository: (usize, &RelPath), changes: &[FactChange]) -> Outcome<Failures> {
        let changes = postcard::to_stdvec(changes).map_err(io::Error::other)?;
        let answer = self.ask_git(repository, GitTask::Apply, &changes[..])?;
        Ok(answer.and_then(|answer| Ok(postcard::from_bytes(&answer)?)))
    }
}
