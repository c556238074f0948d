//! One sandbox as plain data. Each module above returns its `Part`, and `join` makes the `Spec` that a runtime starts.

mod abilities;
mod build;
mod join;
mod part;

pub use abilities::{Abilities, HostFiles};
pub use build::Build;
pub use join::{Input, Life, Limits, Outline, Spec, join, prepare_command};
pub use part::{FileContent, Message, Mount, PRIVATE, Part, STARTUP_FILES, StartupFile};
