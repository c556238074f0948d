//! A sandbox on the user's own workspace, which lasts as long as the launcher. `run` reads from top to bottom.

mod follow;
mod foreground;
mod install;
pub mod janitor;
mod output;
mod refresh;
mod run;
mod running;
mod ssh_relay;
mod summary;
mod sync;
mod tether;

pub use install::install_tools;
pub use refresh::refresh_login;
pub use run::{Work, run};
pub use running::{started, stop, when_ready};
