//! All that the host and the copy tell each other. The host asks, and the copy answers in the same order.

use crate::{clone, git::Key, node::Node, path::RelPath, scan::Exceptions, write::Change};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// Which of the opened directories, counted from 0.
pub type Share = usize;

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// The copy of one more directory is at `path`, and keeps what it knows in `record`. If that is not of the
    /// `generation` that the host remembers, the first look reports all that is there.
    Open {
        path: PathBuf,
        record: PathBuf,
        generation: Option<u64>,
    },
    /// It is answered by what has changed, and then `Looked`.
    Look {
        share: Share,
        exceptions: Option<Exceptions>,
    },
    /// It is answered by `Sending` and a content for each.
    Read {
        share: Share,
        changes: Vec<Change>,
    },
    /// One group, followed by each content that it needs.
    Write {
        share: Share,
        changes: Vec<Change>,
        purpose: Purpose,
    },
    /// It is answered by `Unwritten` for each `Write` that has failed since the last one, and then `Done`.
    Confirm,
    /// It is followed by a content, and answered by one.
    Git {
        share: Share,
        checkout: RelPath,
        task: GitTask,
    },
    /// A line for the agent.
    Tell(String),
    /// Those who waited at the last look may go on.
    Agreed,
    /// The copy is to remember this share as of that generation.
    Save {
        share: Share,
        generation: u64,
    },
    Close,
    /// The agent has exited, so its other processes are to be ended before the last look.
    AgentEnded,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Purpose {
    /// These two come before the agent starts, so no one can read half of a new file.
    FillShared,
    FillPrivate,
    Update,
}

/// Each takes one content and gives one.
#[derive(Serialize, Deserialize)]
pub enum GitTask {
    /// From a `Kind` to the new repository's facts. With an empty content, the repository is removed.
    Replace,
    /// From ids to those that it lacks.
    Lacking,
    /// From revisions to a pack.
    Pack,
    /// From a name in the store of Git LFS to that file.
    ReadLargeFile,
    /// The content becomes the file at this path in the git directory.
    Store(RelPath),
    /// It takes the branches that the host has checked out elsewhere, each with its worktree.
    Reserve,
    /// From a list of `FactChange` to the `Failures`.
    Apply,
    /// It takes an empty content. The share is a branch sandbox's home.
    OfClone(clone::Task),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Report {
    /// These two may come at any time between others. This one says that a look would find something.
    Changed,
    /// Someone waits until both sides agree.
    Awaited,
    /// What follows is all that the copy has.
    Everything,
    /// The copy was lost, so nothing that it lacks was deleted.
    Lost,
    Node(RelPath, Option<Node>),
    /// The facts that follow are those of this checkout.
    Checkout(RelPath),
    Fact(Key, Option<BString>),
    Looked {
        must_look_again: bool,
        /// A repository that can't be read, and why.
        trouble: Option<(RelPath, String)>,
    },
    Sending {
        is_append: bool,
    },
    Unwritten(RelPath, String),
    Done,
}
