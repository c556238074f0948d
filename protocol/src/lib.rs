//! What the launcher, `yolo-init` and the guards tell each other: boot settings, control messages and events, and the
//! variables and files that both sides read.
#![forbid(unsafe_code)]

mod boot;
mod control;
mod event;
mod exit;
pub mod link;
pub mod log;
pub mod login;
pub mod policy_file;
pub mod refusals;
mod secret;
pub mod ssh_agent;
pub mod status;
mod steps;
mod text;
pub mod variables;
pub mod watchers;

pub use boot::{BootSettings, LinkSettings};
pub use control::Request;
pub use event::{Event, Outcome};
pub use exit::{FAILURE, shell_status};
pub use secret::{Credentials, Secret};
pub use steps::{NEW_COPY_MARK, OWN_FILE_MARK, RootStep, Step};
pub use text::{printable, spell_out};
