//! The host's end of the link to a running sandbox. `yolo_protocol::link` has the protocol.
//!
//! One process holds the link: a session's launcher, or a process of its own for a branch sandbox. Every command reaches the
//! sandbox through that holder's socket.

pub mod archives;
mod holder;
pub mod process;
mod running;
pub mod status;
pub mod streams;
mod wire;

pub use holder::{Held, Holder};
pub use running::{HOLD_COMMAND, HOLDS, Running};
