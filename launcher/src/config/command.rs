//! A command on the host that prints a credential's value.

use serde::{Deserialize, Serialize};
use std::{env, time::Duration};
use yolo_policy::{GITHUB, Variable};

#[derive(Clone, Debug, PartialEq)]
pub struct HostCommand {
    pub credential: Variable,
    /// What messages call it. Its own text may have a secret in it.
    pub label: String,
    pub words: Vec<String>,
    pub output: Output,
    /// How soon it runs again, at the latest.
    pub refresh: Option<Duration>,
    /// A shell command that signs the user in again, for when this one fails.
    pub sign_in: Option<String>,
    /// A command that fails if a temporary AWS key has expired, for one that does not say when it does.
    pub check: Option<Vec<String>>,
}

/// A hidden command of yolo's that prints a token as `Output::Azure`, or nothing if the user has none.
#[derive(Clone, Serialize, Deserialize)]
pub struct OwnCommand {
    pub credential: Variable,
    pub label: String,
    pub args: Vec<String>,
    pub expires: bool,
}

impl OwnCommand {
    pub fn on_host(&self) -> HostCommand {
        let yolo = env::current_exe().unwrap_or("yolo".into()).display().to_string();
        let words = [vec![yolo], self.args.clone()].concat();
        let refresh = self.expires.then_some(Duration::from_secs(120));
        HostCommand { refresh, ..HostCommand::new(self.credential.clone(), self.label.clone(), words, Output::Azure) }
    }
}

/// What a command prints.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Output {
    Token,
    /// JSON with an AWS key, as a `credential_process` or `aws sts` prints it.
    Aws,
    /// JSON with a token, as `az` prints it.
    Azure,
}

impl HostCommand {
    pub(super) fn new(credential: Variable, label: String, words: Vec<String>, output: Output) -> Self {
        Self { credential, label, words, output, refresh: None, sign_in: None, check: None }
    }

    /// `line` has words that are separated by single spaces.
    pub fn program(credential: &str, line: &str, output: Output) -> Self {
        let words = line.split(' ').map(str::to_owned).collect();
        Self::new(Variable::from_words(credential), format!("`{line}`"), words, output)
    }

    pub fn shell(credential: Variable, label: &str, script: &str) -> Self {
        Self::new(credential, label.to_owned(), Self::shell_words(script), Output::Token)
    }

    pub fn shell_words(script: &str) -> Vec<String> {
        ["/bin/sh", "-c", script].map(str::to_owned).into()
    }

    /// Its token does not expire, so it runs once.
    pub fn github() -> Self {
        Self::program("GH_TOKEN", &format!("gh auth token --hostname {GITHUB}"), Output::Token)
    }
}
