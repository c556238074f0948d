//! No launcher stays with a branch sandbox, so a small process of its own, the follower, hands it each new access token
//! and each new value of a credential.

use super::find::Branch;
use crate::{
    agent::login::{Account, Source},
    config::{Config, Flags, Purpose},
    host::{Host, program, say},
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
use serde_json::json;
use sha2::{Digest, Sha256};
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
    /// Of its commands, and of the account and the way that they are for.
    #[serde(default)]
    digest: String,
}

impl Stored for LastBoot {
    const VERSION: u64 = 1;
}

impl LastBoot {
    /// The follower that runs the commands holds a lock on it.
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
    let record = LastBoot { elsewhere, has_key: true, due, digest: digest(config, &supply) };
    store::save(&LastBoot::path(directory), &record).map(|()| part)
}

fn digest(config: &Config, supply: &Supply) -> String {
    let commands = Vec::from_iter(supply.commands.iter().map(|command| (&command.credential, &command.words)));
    let all = json!([commands, config.accounts.route.elsewhere, config.accounts.cloud_account]);
    format!("{:x}", Sha256::digest(all.to_string()))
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
        let last = LastBoot { has_key: source.is_none(), ..LastBoot::load(&branch.directory).unwrap_or_default() };
        store::save(&LastBoot::path(&branch.directory), &last)?;
        mark(&branch.directory, source.is_some() || !last.due.is_empty()).map(|()| Self(token.flatten()))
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

/// It does nothing if the sandbox has a follower for its login and for its commands, or needs none.
pub(super) fn start_follower(directory: &BranchDirectory) -> Result<()> {
    if !directory.login_mark().exists() {
        return Ok(());
    }
    let last = LastBoot::load(directory).unwrap_or_default();
    let mut is_needed = !last.has_key && !Lock::is_held(&directory.login_mark());
    if !last.due.is_empty() && !Lock::is_held(&LastBoot::path(directory)) {
        // The follower has no terminal, so this is checked here too.
        let host = Host::read()?;
        match Branch::find(&host, &directory.name).and_then(|branch| same_supply(&host, &branch, &last)) {
            Ok(_) => is_needed = true,
            Err(error) => say(&format!("this sandbox's credentials are not being renewed: {error:#}")),
        }
    }
    if is_needed {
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
    // Each job has a lock of its own, so that a later follower can take on the one that this one can't do.
    let mut runs_commands = None;
    if let Some(Ok(supply)) = (!last.due.is_empty()).then(|| same_supply(host, &branch, &last)) {
        runs_commands = Lock::try_take(&LastBoot::path(&branch.directory))?;
        if runs_commands.is_some() {
            supply.keep_fresh(&branch.sandbox, &last.due);
        }
    }
    if !last.has_key
        && let Some(_follows_login) = Lock::try_take(&mark)?
    {
        return tokens::follow(host, Source::Stored, &branch.sandbox, None, is_wanted);
    }
    while runs_commands.is_some() && is_wanted() {
        thread::sleep(CHECK_EVERY);
    }
    Ok(())
}

/// Commands are never stored, so they are read from the user's files again. A project has no say in them.
fn same_supply(host: &Host, branch: &Branch, last: &LastBoot) -> Result<Supply> {
    let sandbox = SandboxTable { env: branch.record.flags.env.clone(), ..SandboxTable::default() };
    let flags = Flags { sandbox, incognito: branch.record.incognito, dry_run: true };
    let config = Config::resolve(host, Project::scratch(host)?, &flags, Purpose::Branch)?;
    let mut supply = Supply::new(&config, branch.record.workspace.as_ref().unwrap_or(&config.project.workspace));
    supply.commands.retain(|command| last.due.contains_key(&command.credential));
    ensure!(
        digest(&config, &supply) == last.digest,
        "the gateway, the cloud's account or a command is not the one that it started with. Use a shell that has those, \
         or take today's with: yolo stop {}",
        branch.name()
    );
    Ok(supply)
}
