//! A described agent's sign-in. The agent's own program makes and refreshes it, in a sandbox with no project. The proxy holds
//! its access token, as it holds what any credential's command prints.

use super::{
    HostCommand, Output,
    settings_file::{self, at},
};
use crate::host::Host;
use anyhow::Result;
use serde::Deserialize;
use std::{env, path::PathBuf};
use yolo_policy::{Entry, Variable};

/// The hidden command that prints the access token.
pub const COMMAND: &str = "__token";
/// The agent gets the middle part of the access token in this variable. Without the signature, that opens nothing.
pub const CLAIMS: &str = "YOLO_LOGIN_CLAIMS";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignIn {
    /// These bash scripts keep their files in `$LOGIN`.
    pub start: String,
    pub refresh: String,
    /// What they reach.
    pub hosts: Vec<Entry>,
    /// The JSON file there that has the access token, which is a JWT, and its key.
    pub file: PathBuf,
    key: String,
    pub credential: Variable,
}

pub fn directory(host: &Host, agent: &str) -> PathBuf {
    host.state.join("logins").join(agent)
}

impl SignIn {
    pub fn token(&self, host: &Host, agent: &str) -> Result<Option<String>> {
        Ok(at(&settings_file::read(&directory(host, agent).join(&self.file))?, &self.key).as_str().map(str::to_owned))
    }

    pub(super) fn command(&self, agent: &str, runtime: Option<&str>) -> Result<HostCommand> {
        let yolo = env::current_exe()?.display().to_string();
        let words = [&yolo, COMMAND, agent].into_iter().chain(runtime).map(str::to_owned).collect();
        Ok(HostCommand::new(self.credential.clone(), format!("your login for {agent}"), words, Output::Token))
    }
}
