//! Git never crosses as files. Each end reads a repository as a set of facts, and applies the other end's through
//! plumbing that runs no hook or filter and fetches nothing.

mod apply;
mod facts;
mod objects;
mod read;
mod repositories;
mod repository;
mod stats;

pub use apply::{Failures, config_text};
pub use facts::{FactChange, Facts, IndexEntry, Key, Kind, Operation, OwnFile, is_id, stashes, symbolic_target};
pub use objects::large_file_name;
pub use read::is_inert_setting;
pub use repositories::{GitRules, Repositories};
pub use repository::{Repository, run};
