//! Reads which toolchains and ports a project declares, and which package mirrors its user has. It does no I/O.
//!
//! A project's files are untrusted. Only numbers are taken from them: each package's name comes from the table in
//! `tool.rs`, and each version spec is written afresh. `files.rs` says which files are read, a reader in `ecosystems/`
//! turns each into declarations, and `choose.rs` turns those into as few downloads as it can.

#![forbid(unsafe_code)]

mod choose;
mod commands;
pub mod compose;
mod declaration;
pub mod directories;
mod ecosystems;
mod files;
mod formats;
pub mod mirrors;
mod tool;
mod version;

pub use choose::{MAX_DIRECTORIES, MAX_VERSIONS, Wanted};
pub use commands::COMMANDS;
pub use files::{MAX_BYTES, MAX_FILES, bytes_needed, is_declaration};
use std::{collections::BTreeMap, path::PathBuf};
pub use tool::{ALIASES, NEWER_YARN, Source, package_called};

/// Further notes are only counted.
const MAX_NOTES: usize = 8;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Detected {
    pub wanted: Vec<Wanted>,
    /// Sentences for the user, such as why a file can't be understood. Paths in them are quoted and escaped.
    pub notes: Vec<String>,
}

/// `files` has the first [`bytes_needed`] bytes of each file that [`is_declaration`], by its path in the workspace.
pub fn detect(files: &BTreeMap<PathBuf, Vec<u8>>) -> Detected {
    let mut notes = Vec::new();
    let declarations = files::read_all(files, &mut notes);
    let wanted = choose::choose(declarations, &mut notes);
    if notes.len() > MAX_NOTES {
        let more = notes.drain(MAX_NOTES - 1..).count();
        notes.push(format!("there are {more} more problems with the files that declare the project's tools"));
    }
    Detected { wanted, notes }
}
