//! What yolo keeps on the host. All of it is written through `store`.

pub mod branches;
pub mod checkpoints;
pub mod digests;
pub mod disks;
mod git_places;
pub mod grants;
pub mod held;
pub mod homes;
pub mod journal;
pub mod login;
pub mod logs;
pub mod mcp_logins;
mod notes;
pub mod objects;
pub mod owed;
pub mod places;
pub mod ports;
pub mod project;
pub mod pulls;
pub mod runs;
pub mod store;
pub mod tools;
pub mod trust;
pub mod uses;
pub mod watchers;

pub use notes::say_once;
pub use project::Project;
