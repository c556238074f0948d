//! No launcher stays with a branch sandbox, so a small process of its own hands it each new access token.

use super::find::Branch;
use crate::{
    agent::{
        environment,
        login::{Account, Source},
    },
    config::Config,
    host::{Host, program},
    sandbox::tokens,
    spec::Part,
    state::{
        branches::BranchDirectory,
        runs,
        store::{self, Lock},
    },
};
use anyhow::Result;
use std::{
    env, fs,
    time::{Duration, Instant},
};
use yolo_protocol::login::Login;

pub const FOLLOW_COMMAND: &str = "__follow-login";
/// Only the runtime knows of a sandbox that has ended by itself, and it is slow to ask.
const ASK_RUNTIME_EVERY: Duration = Duration::from_secs(600);

/// What it gets as it boots.
pub(super) fn part(config: &Config) -> Part {
    environment::github_token(config)
}

/// What a sandbox gets once it has booted.
pub(super) struct SignIn(Option<Login>);

impl SignIn {
    pub fn prepare(host: &Host, branch: &Branch, account: Account) -> Result<Self> {
        let source = account.source();
        let token = source.map(|source| tokens::first(host, source, branch.sandbox.runtime.name())).transpose()?;
        mark(&branch.directory, source.is_some()).map(|()| Self(token.flatten()))
    }

    pub fn hand_over(self, branch: &Branch) -> Result<()> {
        if let Some(token) = self.0 {
            tokens::hand_over(&branch.sandbox, &token)?;
        }
        start_follower(&branch.directory)
    }
}

/// Records whether the sandbox now uses the stored login. The follower of an earlier boot then ends.
pub(super) fn mark(directory: &BranchDirectory, uses_login: bool) -> Result<()> {
    let mark = directory.login_mark();
    match uses_login {
        true => store::write_quickly(&mark, runs::new_sandbox_name().as_bytes()),
        false if mark.exists() => store::remove(&mark),
        false => Ok(()),
    }
}

/// It does nothing if the sandbox has a follower, or needs none.
pub(super) fn start_follower(directory: &BranchDirectory) -> Result<()> {
    if directory.login_mark().exists() && !Lock::is_held(&directory.login_mark()) {
        program::detached_yolo(&env::current_exe()?, &[FOLLOW_COMMAND, &directory.name]).spawn()?;
    }
    Ok(())
}

/// The follower's own process.
pub fn follow(host: &Host, name: &str) -> Result<()> {
    program::rename_this_process("yolo-login");
    let branch = Branch::find(host, name)?;
    let mark = branch.directory.login_mark();
    let this_boot = fs::read(&mark)?;
    let Some(_only_follower) = Lock::try_take(&mark)? else { return Ok(()) };
    let mut asked_at = Instant::now();
    let is_wanted = || {
        if asked_at.elapsed() > ASK_RUNTIME_EVERY {
            asked_at = Instant::now();
            if matches!(branch.sandbox.is_running(), Ok(false)) {
                return false;
            }
        }
        fs::read(&mark).is_ok_and(|boot| boot == this_boot)
    };
    tokens::follow(host, Source::Stored, &branch.sandbox, None, is_wanted)
}
