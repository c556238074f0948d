//! A sandbox on the user's own workspace, which lasts as long as the launcher. `run` reads from top to bottom.

mod describe;
mod driven;
mod end;
mod follow;
mod install;
mod life;
mod luggage;
mod refresh;
mod run;
mod running;
pub mod sign_in;
mod summary;
mod sync;

pub use describe::Work;
pub use end::recover;
pub use install::install_tools;
pub use refresh::refresh_login;
pub use run::run;
pub use running::{started, stop};
