//! The paths of the workspace where the sandbox sees something else than the host's files. `choose` gives each its
//! treatment, and `make` prepares what is mounted over it. A mount fails closed, where a watch would fail open.

pub mod choose;
mod cover;
pub mod links;
pub mod make;
pub mod mask;
mod private;

pub use cover::{Cover, Private, Treatment};
