//! What is done in a sandbox before its agent starts.

use serde::{Deserialize, Serialize};
use std::path::PathBuf;

pub const OWN_FILE_MARK: &str = "yolo wrote this for your mirror";
/// `images/fill.sh` removes it from a private directory once that works in the sandbox.
pub const NEW_COPY_MARK: &str = ".yolo-new-copy";

/// `yolo-init prepare` carries these out as the agent, so the launcher never writes among what an agent has left.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Step {
    /// Goes to this directory in the copy of the workspace.
    EnterCopy(PathBuf),
    /// It is no failure if this can't be done.
    MakeDirectory(PathBuf),
    /// Makes a symlink, unless the agent has a directory of its own there.
    Link { path: PathBuf, target: PathBuf },
    /// Removes `path`, or what is in it, but for what `like` has too.
    Prune { path: PathBuf, like: PathBuf },
    /// Removes a file if it starts with a line that has `OWN_FILE_MARK`.
    RemoveOwn(PathBuf),
    /// Copies all that is in `from`, over what is in `to`. Links stay links, and replace no directory.
    Copy {
        from: PathBuf,
        to: PathBuf,
        keep_newer: bool,
        /// Nothing is written at or below these. `spec::join` lists the mounts below `to` here.
        except: Vec<PathBuf>,
    },
    /// Runs `script` if any of these private directories has a `NEW_COPY_MARK`, with the arguments that belong to each
    /// of those. If it fails, it says so itself, and the agent starts all the same.
    Repair { script: PathBuf, directories: Vec<(PathBuf, Vec<String>)> },
    /// The user's own, for all that follows.
    SetUmask(u32),
    /// A `[sandbox] setup` script of the user's.
    Setup { script: String, directory: PathBuf },
}

impl Step {
    /// Steps run in this order, whichever part of the launcher asked for them.
    pub fn phase(&self) -> u8 {
        match self {
            Self::EnterCopy(_) => 0,
            Self::MakeDirectory(_) | Self::Link { .. } => 1,
            Self::Prune { .. } | Self::RemoveOwn(_) => 2,
            Self::Copy { .. } => 3,
            Self::Repair { .. } => 4,
            Self::SetUmask(_) => 5,
            Self::Setup { .. } => 6,
        }
    }
}

/// PID 1 carries these out as root, in the image's own files. It is no failure if one can't be done.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum RootStep {
    MakeDirectory(PathBuf),
    Link {
        path: PathBuf,
        target: PathBuf,
    },
    /// Gemini CLI takes a system's settings only from a file of root's.
    Write {
        path: PathBuf,
        text: String,
    },
    /// Lets anyone pass through this directory, and not list it.
    LetPass(PathBuf),
    /// The top of a volume is root's at first.
    GiveToAgent(PathBuf),
}
