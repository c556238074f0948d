//! A branch sandbox's credentials: their first values, and what its holder must know to keep them fresh.

use super::find::Branch;
use crate::{
    agent::login::Account,
    config::{Config, Flags, OwnCommand, Purpose},
    host::Host,
    sandbox::credentials::{Due, Supply},
    spec::Part,
    state::{
        Project,
        branches::BranchDirectory,
        store::{self, Stored},
    },
};
use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use std::path::PathBuf;
use yolo_policy::{Layer, SandboxTable};
use yolo_protocol::Credentials;

/// How the sandbox reached the model at its last boot. It holds no secret.
#[derive(Default, Serialize, Deserialize)]
pub struct LastBoot {
    /// The gateway or the cloud.
    elsewhere: Option<String>,
    /// Whether it takes no access token of a subscription.
    pub has_key: bool,
    pub due: Due,
    /// Of its commands, and of the account and the way that they are for.
    #[serde(default)]
    digest: String,
    /// The credentials that yolo's own commands renew.
    #[serde(default)]
    pub own: Vec<OwnCommand>,
    #[serde(default)]
    pub signs: bool,
}

impl Stored for LastBoot {
    const VERSION: u64 = 1;
}

impl LastBoot {
    /// A holder that runs the commands holds a lock on it.
    pub fn path(directory: &BranchDirectory) -> PathBuf {
        directory.path.join("accounts.json")
    }

    /// A damaged record must not keep the user from their work.
    pub fn load(directory: &BranchDirectory) -> Option<Self> {
        store::load(&Self::path(directory)).ok().flatten()
    }
}

pub fn first_values(
    config: &Config,
    supply: &Supply,
    directory: &BranchDirectory,
    account: Account,
) -> Result<(Credentials, Part)> {
    let mut part = Part::default();
    let (values, due) = match supply.first_values() {
        Ok(first) => first,
        Err(error) if directory.unfinished_mark().exists() => return Err(error),
        // The user can still get at the work.
        Err(error) => {
            part.warn(format!("{error:#}. The sandbox starts without it, and yolo keeps trying"));
            (Credentials::new(), supply.commands.iter().map(|command| (command.credential.clone(), 0)).collect())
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
    let record = LastBoot {
        elsewhere,
        has_key: account.source().is_none(),
        due,
        digest: digest(config, supply),
        own: config.own_commands().into_iter().filter(|it| it.expires).collect(),
        signs: config.settings.sign,
    };
    store::save(&LastBoot::path(directory), &record).map(|()| (values, part))
}

fn digest(config: &Config, supply: &Supply) -> String {
    let commands = Vec::from_iter(supply.commands.iter().map(|command| (&command.credential, &command.words)));
    let all = json!([commands, config.accounts.route.elsewhere, config.accounts.cloud_account]);
    format!("{:x}", Sha256::digest(all.to_string()))
}

/// Commands are never stored, so they are read from the user's files again. A project has no say in them.
pub fn same_supply(host: &Host, branch: &Branch, last: &LastBoot) -> Result<Supply> {
    let sandbox = SandboxTable { env: branch.record.flags.env.clone(), ..SandboxTable::default() };
    let flags = Flags { sandbox, incognito: branch.record.incognito, dry_run: true };
    let config = Config::resolve(host, Project::scratch(host)?, &flags, Purpose::Branch)?;
    let mut supply = Supply::new(&config, branch.record.workspace.as_ref().unwrap_or(&config.project.workspace));
    supply.optional.clear();
    supply.commands.retain(|command| last.due.contains_key(&command.credential));
    ensure!(
        digest(&config, &supply) == last.digest,
        "this sandbox's credentials are not being renewed: the gateway, the cloud's account or a command is not the one that it started with. Use a shell that has those, \
         or take today's with: yolo stop {}",
        branch.name()
    );
    Ok(supply)
}
