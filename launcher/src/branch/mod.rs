//! Sandboxes that run by themselves, each on a clone of its own. All that is done to the clone is done inside, as the
//! agent, by the sync's server.

mod backup;
mod clone;
mod create;
mod denies;
mod describe;
mod end;
mod find;
mod hold;
mod login;
pub mod prompt;
mod shared;
mod start;
mod tools;

pub use backup::save_now;
pub use clone::{diff, fetch, unsaved_work};
pub use create::{Request, create};
pub use denies::forget_denies;
pub use end::{recover, remove, stop};
pub use find::{Branch, are_running, started_in};
pub use hold::hold;
pub use shared::{newly_found_in, refresh};
pub use start::ensure_running;
