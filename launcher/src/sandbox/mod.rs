//! What sessions and branch sandboxes have in common. `start` reads from top to bottom.

pub mod alerts;
mod basis;
mod compose;
pub mod credentials;
pub mod grants;
pub mod install;
pub mod ports;
mod start;
pub mod tokens;

pub use basis::Basis;
pub use start::{Life, Plan, Started, describe, start};
