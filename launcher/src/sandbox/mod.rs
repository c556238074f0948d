//! What sessions and branch sandboxes have in common. `start` reads from top to bottom.

pub mod alerts;
mod basis;
mod compose;
pub mod credentials;
mod favours;
pub mod grants;
pub mod install;
pub mod ports;
mod signer;
mod start;
pub mod tokens;

pub use basis::Basis;
pub use favours::Favours;
pub use start::{Life, Plan, Started, describe, start};
