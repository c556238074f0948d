//! Sandboxes that run by themselves, each on a clone of its own. All that is done to the clone is done inside, as the
//! agent, by the sync's server.

mod clone;
mod create;
mod denies;
mod describe;
mod end;
mod find;
pub mod login;
pub mod prompt;
mod remote;
mod start;
mod tools;
mod trial;

pub use clone::{diff, fetch, script, unsaved_work};
pub use create::{Request, create};
pub use denies::forget_denies;
pub use end::{recover, remove, stop};
pub use find::{Branch, started_in};
pub use remote::{newly_found_in, refresh};
pub use start::ensure_running;
pub use trial::try_out;
