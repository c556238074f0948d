//! The versions of files that were saved while a session ran. Each list of them is an object of the checkpoints, and
//! names the list before it.

use super::{
    checkpoints::Checkpoint,
    objects::{Hash, Objects},
};
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::ffi::OsString;

/// The first line of a stored round. The rest is postcard's encoding of `Round`. A release takes a round that it
/// can't read for lost, so a new format needs a new version of the checkpoint's record too.
const FORMAT: &[u8] = b"yolo saves 1\n";

/// What one look at the workspace has found.
#[derive(Serialize, Deserialize)]
pub struct Round {
    pub earlier: Option<Hash>,
    /// In seconds since 1970.
    pub time: i64,
    pub files: Vec<Saved>,
    /// Whether no later version was kept.
    pub has_used_up_the_room: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Saved {
    /// From the workspace's top, if it is in the workspace.
    pub path: OsString,
    pub content: Hash,
    pub size: u64,
}

impl Round {
    pub fn save(&self, objects: &Objects) -> Result<Hash> {
        Ok(objects.add(&postcard::to_extend(self, FORMAT.to_vec())?)?)
    }
}

/// The rounds of a checkpoint's session, each with its object, the newest first. They end at one that is lost.
pub fn rounds<'a>(objects: &'a Objects, checkpoint: &Checkpoint) -> impl Iterator<Item = (Hash, Round)> + use<'a> {
    let load = move |hash: Option<Hash>| {
        let bytes = objects.read(hash?).ok()?;
        hash.zip(postcard::from_bytes::<Round>(bytes.strip_prefix(FORMAT)?).ok())
    };
    std::iter::successors(load(checkpoint.saves), move |(_, round)| load(round.earlier))
}
