//! What the agent finds in its sandbox: Claude Code with the user's settings and history, git, and its variables.

pub mod command;
pub mod environment;
pub mod git_settings;
pub mod history;
pub mod login;
mod managed;
mod mcp;
mod plugins;
pub mod settings;
pub mod ssh;
pub mod time_zone;
