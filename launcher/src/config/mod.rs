//! The flags, the policy files and the environment, resolved once into one value that nothing changes.

mod accounts;
pub mod agents;
mod claude;
mod command;
pub mod git_hosts;
mod image;
mod project_limits;
mod resolved;
mod route;
mod settings;
pub mod settings_file;
pub mod sign_in;
pub mod trust;
mod tuning;
mod variables;

pub use claude::{ClaudeFiles, Object, merge, pick, read_or_warn, variables_of};
pub use command::{HostCommand, Output, OwnCommand};
pub use image::ImageSources;
pub use resolved::{Config, Flags};
pub use route::{HELPER, KEYS};
pub use settings::{Purpose, split_mount};
pub use tuning::is_tuning_in_settings;
pub use variables::Secrets;
