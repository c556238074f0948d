//! No launcher stays with a branch sandbox, so a small process of its own, the follower, hands it each new access token
//! and each new value of a credential.

use super::find::Branch;
use crate::{
    agent::login::{Account, Source},
    config::{Config, Flags, Purpose},
    host::{Host, program},
    sandbox::{
        credentials::{Due, Supply},
        tokens,
    },
    spec::Part,
    state::{
        Project,
        branches::BranchDirectory,
        runs,
        store::{self, Lock, Stored},
    },
};
use anyhow::{Result, ensure};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use std::{
    env, fs,
    path::PathBuf,
    thread,
    time::{Duration, Instant},
};
use yolo_policy::{Layer, SandboxTable};
use yolo_protocol::{Credentials, login::Login};

pub const FOLLOW_COMMAND: &str = "__follow-login";
/// Only the runtime knows of a sandbox that has ended by itself, and it is slow to ask.
const ASK_RUNTIME_EVERY: Duration = Duration::from_secs(600);

const CHECK_EVERY: Duration = Duration::from_secs(2);

/// How the sandbox reached the model at its last boot. It holds no secret.
#[derive(Default, Serialize, Deserialize)]
struct LastBoot {
    /// The gateway or the cloud.
    elsewhere: Option<String>,
    /// Whether it takes no access token of a subscription.
    has_key: bool,
    due: Due,
}

impl Stored for LastBoot {
    const VERSION: u64 = 1;
}

impl LastBoot {
    fn path(directory: &BranchDirectory) -> PathBuf {
        directory.path.join("accounts.json")
    }

    /// A damaged record must not keep the user from their work.
    fn load(directory: &BranchDirectory) -> Option<Self> {
        store::load(&Self::path(directory)).ok().flatten()
    }
}

/// The token of the user's `gh`.
pub(super) fn part(config: &Config) -> Part {
    of_values(Supply::new(config, &config.project.workspace).github_token())
}

/// The first values of its other credentials. They are secrets of the sandbox, so it has them after a restart too.
pub(super) fn credentials(config: &Config, directory: &BranchDirectory) -> Result<Part> {
    if config.dry_run {
        return Ok(Part::default());
    }
    let supply = Supply::new(config, &config.project.workspace);
    let (mut part, due) = match supply.first_values() {
        Ok((values, due)) => (of_values(values), due),
        Err(error) if directory.unfinished_mark().exists() => return Err(error),
        // The user can still get at the work.
        Err(error) => {
            let mut part = Part::default();
            part.warn(format!("{error:#}. The sandbox starts without it, and yolo keeps trying"));
            (part, supply.commands.iter().map(|command| (command.credential.clone(), 0)).collect())
        }
    };
    let mut elsewhere = config.accounts.route.elsewhere.clone();
    // This shell may lack the variables of the one that created the sandbox.
    if let Some(before) = LastBoot::load(directory).and_then(|last| last.elsewhere).filter(|_| elsewhere.is_none()) {
        part.warn(format!(
            "this sandbox used {before}, which is not set here, so it can't reach the model. Stop it, and start it where that is set"
        ));
        part.layers.push(Layer::of_model(Default::default()));
        elsewhere = Some(before);
    }
    let record = LastBoot { elsewhere, has_key: Account::of_user(config).source().is_none(), due };
    store::save(&LastBoot::path(directory), &record).map(|()| part)
}

fn of_values(values: Credentials) -> Part {
    let secrets = values.iter().map(|(name, value)| (name.as_str().to_owned(), value.expose_secret().into()));
    Part { secrets: secrets.collect(), ..Part::default() }
}

/// What a sandbox gets once it has booted.
pub(super) struct SignIn(Option<Login>);

impl SignIn {
    pub fn prepare(host: &Host, branch: &Branch, account: Account) -> Result<Self> {
        let source = account.source();
        let token = source.map(|source| tokens::first(host, source, branch.sandbox.runtime.name())).transpose()?;
        let has_commands = LastBoot::load(&branch.directory).is_some_and(|last| !last.due.is_empty());
        mark(&branch.directory, source.is_some() || has_commands).map(|()| Self(token.flatten()))
    }

    pub fn hand_over(self, branch: &Branch) -> Result<()> {
        if let Some(token) = self.0 {
            tokens::hand_over(&branch.sandbox, &token)?;
        }
        start_follower(&branch.directory)
    }
}

/// Records whether the sandbox now needs a follower. The follower of an earlier boot then ends.
pub(super) fn mark(directory: &BranchDirectory, needs_follower: bool) -> Result<()> {
    let mark = directory.login_mark();
    match needs_follower {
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
    let mut is_wanted = || {
        if asked_at.elapsed() > ASK_RUNTIME_EVERY {
            asked_at = Instant::now();
            if matches!(branch.sandbox.is_running(), Ok(false)) {
                return false;
            }
        }
        fs::read(&mark).is_ok_and(|boot| boot == this_boot)
    };
    let last = LastBoot::load(&branch.directory).unwrap_or_default();
    let supplied = if last.due.is_empty() { Ok(()) } else { keep_fresh(host, &branch, &last) };
    if !last.has_key {
        return tokens::follow(host, Source::Stored, &branch.sandbox, None, is_wanted);
    }
    // If this one ends, the next command that uses the sandbox starts another.
    supplied?;
    while is_wanted() {
        thread::sleep(CHECK_EVERY);
    }
    Ok(())
}

/// Commands are never stored, so they are read from the user's files again. A project has no say in them.
fn keep_fresh(host: &Host, branch: &Branch, last: &LastBoot) -> Result<()> {
    let sandbox = SandboxTable { env: branch.record.flags.env.clone(), ..SandboxTable::default() };
    let flags = Flags { sandbox, incognito: branch.record.incognito, dry_run: true };
    let config = Config::resolve(host, Project::scratch(host)?, &flags, Purpose::Branch)?;
    ensure!(config.accounts.route.elsewhere == last.elsewhere, "the credential would go to another way's host");
    let mut supply = Supply::new(&config, branch.record.workspace.as_ref().unwrap_or(&config.project.workspace));
    supply.commands.retain(|command| last.due.contains_key(&command.credential));
    supply.keep_fresh(&branch.sandbox, &last.due);
    Ok(())
}
