//! The ways to be signed in: a credential for the proxy, the login of `yolo login`, or a loan of the host's.
//!
//! Of a login, an agent's sandbox gets the access token alone. The stored one is mounted only in the sandboxes that
//! sign in and refresh, which have no agent and no workspace.

use crate::{
    config::{Config, HELPER, KEYS},
    host::{Host, program},
    spec::{Mount, Part},
    state,
};
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use sha2::{Digest, Sha256};
use std::{fs, process::Command};
use yolo_protocol::{
    login::{self, CredentialsFile, Login, LoginMode},
    variables,
};

pub const SIGN_IN_COMMAND: [&str; 4] = ["claude", "auth", "login", "--claudeai"];
/// It refreshes a login that has less than five minutes left, and asks nothing of the model.
pub const REFRESH_COMMAND: [&str; 3] = ["claude", "mcp", "list"];
/// It moves Claude Code's login, and none of its other files.
const STORE_VARIABLE: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";
pub const MOUNTED_AT: &str = "/yolo/login";

/// Where a sandbox's access token comes from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Source {
    Stored,
    Host,
}

/// How a sandbox is signed in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Account {
    /// By a credential from a variable or a command, or at a cloud.
    Variable,
    Login(Source),
    /// It has no agent. Claude Code signs in there, or refreshes the stored login.
    SigningIn,
    /// The same for a described agent's program, whose login is elsewhere.
    SigningInDescribed,
    None,
}

impl Account {
    /// For a sandbox with an agent.
    pub fn of_user(config: &Config) -> Self {
        if !config.agent.is_default() || config.accounts.route.is_cloud {
            Self::Variable
        } else if config.settings.host_login {
            Self::Login(Source::Host)
        } else if KEYS.iter().chain(&[HELPER]).any(|name| config.has_credential(name)) {
            Self::Variable
        } else {
            Self::Login(Source::Stored)
        }
    }

    /// If the user has yet to sign in, this says how.
    pub fn missing(self, config: &Config) -> Option<String> {
        if config.lacks_key() {
            return Some(config.agent.how_to_sign_in());
        }
        (self == Self::Login(Source::Stored) && Source::Stored.read(&config.host).is_none())
            .then(|| "Set ANTHROPIC_API_KEY, run `yolo login`, or add --host-login".to_owned())
    }

    pub fn source(self) -> Option<Source> {
        if let Self::Login(source) = self { Some(source) } else { None }
    }

    pub fn mode(self) -> LoginMode {
        match self {
            Self::Variable | Self::None => LoginMode::None,
            Self::Login(_) => LoginMode::TakesTokens,
            Self::SigningIn | Self::SigningInDescribed => LoginMode::SignsIn,
        }
    }

    pub fn part(self, host: &Host) -> Part {
        let mut part = Part::default();
        match self {
            Self::Variable | Self::SigningInDescribed | Self::None => {}
            Self::Login(_) => part.set(STORE_VARIABLE, login::DIRECTORY),
            Self::SigningIn => {
                part.mounts.push(Mount {
                    source: state::login::directory(host),
                    target: MOUNTED_AT.into(),
                    writable: true,
                });
                part.set(STORE_VARIABLE, format!("{MOUNTED_AT}/{}", state::login::STORE));
            }
        }
        part
    }
}

impl Source {
    pub fn read(self, host: &Host) -> Option<Login> {
        let text = match self {
            // Agents of the first release could write there, so it may be a link or a pipe.
            Self::Stored if !state::login::file(host).symlink_metadata().ok()?.is_file() => None,
            Self::Stored => fs::read_to_string(state::login::file(host)).ok(),
            Self::Host => from_keychain().or_else(|| fs::read_to_string(host.claude.join(".credentials.json")).ok()),
        };
        let file: CredentialsFile = serde_json::from_str(&text?).ok()?;
        Some(file.login).filter(|login| !login.access_token.is_empty())
    }
}

fn from_keychain() -> Option<String> {
    let suffix = variables::get("CLAUDE_CONFIG_DIR").map(|path| format!("-{:.8x}", Sha256::digest(path)));
    let service = format!("Claude Code-credentials{}", suffix.unwrap_or_default());
    let ask = || program::ask(Command::new("security").args(["find-generic-password", "-w", "-s", &service])).ok();
    cfg!(target_os = "macos").then(ask).flatten()
}

/// yolo never refreshes this one, which would sign the host out.
pub fn of_host(host: &Host) -> Result<Login> {
    let login = Source::Host.read(host);
    let login =
        login.context("--host-login: Claude Code is not signed in on this machine. Run `yolo login` instead")?;
    ensure!(
        milliseconds_left(&login) > 0,
        "--host-login: the host's token has expired. Run claude there once, or use `yolo login`"
    );
    Ok(login)
}

pub fn milliseconds_left(login: &Login) -> i64 {
    login.expires_at.unwrap_or(i64::MAX).saturating_sub(Timestamp::now().as_millisecond())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_login_is_mounted_only_where_there_is_no_agent() {
        for account in [Account::Variable, Account::Login(Source::Stored), Account::Login(Source::Host), Account::None]
        {
            assert_eq!(account.part(&Host::default()).mounts, [], "{account:?}");
        }
        assert_eq!(Account::SigningIn.part(&Host::default()).mounts.len(), 1);
    }
}
