//! One sandbox as plain data. Each module above returns its `Part`, and `join` makes the `Spec` that a runtime starts.

mod abilities;
mod build;
mod join;
mod mounts;
mod part;

pub use abilities::{Abilities, HostFiles};
pub use build::Build;
pub use join::{INIT, Limits, Spec, TMUX_SCRIPT, join, prepare_command};
pub use mounts::{Disk, Volume};
pub use part::{DISK, FileContent, Message, Mount, PRIVATE, Part, STARTUP_FILES, StartupFile};
