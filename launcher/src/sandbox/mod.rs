//! What sessions and branch sandboxes have in common.

pub mod alerts;
mod basis;
pub mod credentials;
pub mod grants;
pub mod install;
pub mod paste;
pub mod ports;
pub mod status;
pub mod tokens;

pub use basis::{Basis, Particulars, announce, give_directories_to_agent};
