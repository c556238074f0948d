//! What the agent finds in its sandbox: itself with the user's settings and history, git, and its variables.

pub mod command;
mod described;
pub mod environment;
pub mod git_settings;
pub mod history;
pub mod host_files;
pub mod login;
mod managed;
mod mcp;
pub mod own_credentials;
mod plugins;
mod redact;
pub mod settings;
pub mod ssh;
pub mod stream;
pub mod time_zone;

use crate::{config::Config, spec::Part};

/// The agent's own files, and the user's settings for it.
pub fn parts(config: &Config, places: &settings::Places<'_>, about_workspace: &str) -> anyhow::Result<Vec<Part>> {
    if config.agent.is_default() {
        return Ok(settings::parts(config, places));
    }
    Ok(vec![described::part(config, places, &command::explanation(config.has_firewall, about_workspace))?])
}
