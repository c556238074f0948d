//! What crosses between a workspace and a sandbox's copy of it.
//!
//! `plan` is pure, and decides which way each change goes. Both ends use the rest: `side` lists a directory, `write`
//! changes one, and `git` does both for its repositories. `server` is the copy's end of the `link`. The host's end,
//! which judges each change, is the launcher's `workspace` module. `clone` has what the server does for a branch sandbox.

pub mod clone;
pub mod database;
mod fill;
pub mod git;
mod index;
pub mod link;
pub mod messages;
mod node;
mod path;
pub mod plan;
mod read;
mod root;
mod scan;
pub mod server;
mod side;
mod sys;
mod watch;
pub mod write;

pub use index::Index;
pub use node::{Hash, Node, Why};
pub use path::{RelPath, folded};
pub use read::{copy_checked, hash_start};
pub use root::Root;
pub use scan::{Exceptions, Listing, Rules};
pub use side::{Found, Remembered, Side, hear_until_quiet};
pub use watch::Suspects;
pub use watch::may_change_unheard;
