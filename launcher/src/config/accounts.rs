//! The way to the model, and the commands that print credentials.

use super::{
    agents::{self, Description},
    claude::{ClaudeFiles, Object, Values, variables_of},
    command::HostCommand,
    project_limits::ProjectSettings,
    route::{self, Inputs, KEYS, Route, decides_route, is_for_the_model},
    settings::Settings,
};
use crate::host::Host;
use anyhow::{Result, ensure};
use std::{fs, path::PathBuf, time::Duration};
use yolo_policy::{Layer, SandboxTable};

/// These tell a cloud's tools which account to use.
const ACCOUNT_VARIABLES: [&str; 6] = [
    "AWS_CONFIG_FILE",
    "AWS_PROFILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AZURE_CONFIG_DIR",
    "CLOUDSDK_CONFIG",
    "GOOGLE_APPLICATION_CREDENTIALS",
];
/// A project may set these for its own programs. They count for the model only where the user has set them.
const SHARED_VARIABLES: [&str; 3] = ["AWS_DEFAULT_REGION", "AWS_PROFILE", "AWS_REGION"];

#[derive(Default)]
pub struct Accounts {
    pub route: Route,
    /// The route's commands and the user's own. A sandbox needs the value of each.
    pub commands: Vec<HostCommand>,
    /// The variables that those get over the shell's.
    pub variables: Values,
    /// Those of all variables that choose an account at the cloud that is in use.
    pub cloud_account: Values,
}

pub struct Sources<'a> {
    pub host: &'a Host,
    /// The variables of the shell and of Claude Code's settings.
    pub environment: &'a Values,
    pub claude: &'a ClaudeFiles,
    pub project: &'a ProjectSettings,
    /// The user's own policy.
    pub users: Option<&'a Layer>,
    pub flags: &'a SandboxTable,
    pub settings: &'a Settings,
    pub has_firewall: bool,
}

impl Accounts {
    /// Fails if the host's Claude Code would take another way here, because of the project's settings.
    pub fn resolve(sources: &Sources<'_>) -> Result<Self> {
        let (users, keys) = Self::with(sources, &Object::new())?;
        let is_same = |(other, its_keys): (Self, Values)| {
            users.route.is_same_as(&other.route) && users.cloud_account == other.cloud_account && keys == its_keys
        };
        ensure!(
            sources.project.paths.is_empty() || Self::with(sources, &sources.project.merged).is_ok_and(is_same),
            "this project's settings ({}) choose another way to the model or another account than yours, and a project \
             can't say where your key or your code goes. If you want that way, put the same `env` and helpers in \
             ~/.claude/settings.json. If not, take them out of the project's",
            Vec::from_iter(sources.project.paths.iter().map(|path| format!("{path:?}"))).join(", ")
        );
        Ok(users)
    }

    /// For an agent that has only its description's keys.
    pub fn of_described(
        agent: &Description,
        users: Option<&Layer>,
        variables: &Values,
        settings: &Settings,
        has_firewall: bool,
    ) -> Result<Self> {
        let mut commands = own_commands(users, &agent.defaults(), variables, settings, has_firewall)?;
        commands.retain(|it| {
            !is_for_the_model(it.credential.as_str()) || agent.policy.credentials.contains_key(&it.credential)
        });
        Ok(Self { commands, ..Self::default() })
    }

    /// Also returns the model's keys that are in variables.
    fn with(sources: &Sources<'_>, project: &Object) -> Result<(Self, Values)> {
        let &Sources { host, environment, claude, users, flags, settings, has_firewall, .. } = sources;
        let tables = users.map(|layer| &layer.content.sandbox).into_iter().chain([flags]);
        let given =
            tables.flat_map(|table| &table.env).map(|(name, value)| (name.as_str().to_owned(), value.0.clone()));
        let shared: Values = given.filter(|(name, _)| SHARED_VARIABLES.contains(&name.as_str())).collect();
        let own = settings.env.clone().into_iter().filter(|(name, _)| decides_route(name) || is_for_the_model(name));
        let managed = variables_of(&claude.managed);
        let mut variables = environment.clone();
        variables.extend(shared.clone().into_iter().chain(own).chain(variables_of(project)).chain(managed.clone()));
        variables.retain(|_, value| !value.trim().is_empty());

        let mut own = own_commands(users, &Layer::defaults(), &variables, settings, has_firewall)?;
        let aws_config = variables.get("AWS_CONFIG_FILE").map_or(host.home.join(".aws/config"), PathBuf::from);
        let route = route::choose(&Inputs {
            variables: &variables,
            claude,
            project,
            commanded: own.iter().map(|command| command.credential.as_str()).collect(),
            aws_config: &|| fs::read_to_string(&aws_config).unwrap_or_default(),
            has_firewall,
            uses_host_login: settings.host_login,
        })?;
        let is_used = |name: &str| match name {
            _ if KEYS.contains(&name) => !route.has_cloud_credential && (route.is_cloud || !settings.host_login),
            _ => route.credential_names().any(|used| used == name),
        };
        own.retain(|command| !is_for_the_model(command.credential.as_str()) || is_used(command.credential.as_str()));

        let those = |is_wanted: &dyn Fn(&str) -> bool| -> Values {
            variables.clone().into_iter().filter(|(name, _)| is_wanted(name)).collect()
        };
        let keys = those(&|name| is_for_the_model(name) && is_used(name));
        let accounts = Self {
            cloud_account: those(&|name| {
                route.is_cloud && !route.commands.is_empty() && ACCOUNT_VARIABLES.contains(&name)
            }),
            commands: [route.commands.clone(), own].concat(),
            variables: claude.variables().into_iter().chain(shared).chain(managed).collect(),
            route,
        };
        Ok((accounts, keys))
    }
}

fn own_commands(
    users: Option<&Layer>,
    defaults: &Layer,
    variables: &Values,
    settings: &Settings,
    has_firewall: bool,
) -> Result<Vec<HostCommand>> {
    let mut commands = Vec::new();
    for (name, credential) in users.iter().flat_map(|layer| &layer.content.credentials) {
        let Some(script) = &credential.command else { continue };
        let label = format!("the command of [credentials.{}]", name.as_str());
        ensure!(name.as_str() != "CLAUDE_CODE_OAUTH_TOKEN", "{label}: the proxy may not hold a subscription's token");
        let has_hosts = !credential.hosts.is_empty()
            || is_for_the_model(name.as_str())
            || defaults.content.credentials.contains_key(name);
        ensure!(has_hosts || agents::is_built_in_key(name), "[credentials.{}] needs `hosts`", name.as_str());
        // A variable that is set outranks a command.
        let value = settings.env.get(name.as_str()).or(variables.get(name.as_str()));
        if !has_hosts || !has_firewall || value.is_some_and(|value| !value.trim().is_empty()) {
            continue;
        }
        let refresh = credential.refresh_seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
        commands.push(HostCommand { refresh, ..HostCommand::shell(name.clone(), &label, script) });
    }
    Ok(commands)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    const USERS: &str = "credentials.OWN = { hosts = ['own.example'], command = 'own' }
                         credentials.ANTHROPIC_API_KEY.command = 'key'";
    const BEDROCK: &str = "CLAUDE_CODE_USE_BEDROCK=1";

    /// `shell` is like `A=1 B=2`, and `flags` is the value of `[sandbox] env`.
    fn resolve(shell: &str, flags: &str, project: Value) -> Result<Accounts> {
        let pairs = shell.split(' ').filter_map(|pair| pair.split_once('='));
        Accounts::resolve(&Sources {
            host: &Host { home: "/nowhere".into(), ..Host::default() },
            environment: &pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
            claude: &ClaudeFiles::default(),
            project: &ProjectSettings { merged: serde_json::from_value(project)?, paths: vec!["settings.json".into()] },
            users: Some(&Layer::from_toml("a file", USERS)?),
            flags: &Layer::from_toml("flags", &format!("sandbox.env = {{ {flags} }}"))?.content.sandbox,
            settings: &Settings::default(),
            has_firewall: true,
        })
    }

    #[test]
    fn command_runs_only_if_its_credential_is_used_and_its_variable_is_unset() {
        let scripts = |shell: &str| {
            let commands = resolve(shell, "", json!({})).unwrap().commands;
            Vec::from_iter(commands.into_iter().map(|command| command.words[2].clone()))
        };
        assert_eq!(scripts(""), ["key", "own"]);
        assert_eq!(scripts("OWN=1"), ["key"]);
        assert_eq!(scripts(BEDROCK), ["export-credentials", "own"]);
    }

    #[test]
    fn flags_choose_the_region_and_the_profile() {
        let accounts = resolve(BEDROCK, "AWS_REGION = 'eu-west-1', AWS_PROFILE = 'work'", json!({})).unwrap();
        assert_eq!(accounts.route.variables["AWS_REGION"], "eu-west-1");
        assert_eq!(accounts.commands[0].words.last().unwrap(), "--profile=work");
    }

    #[test]
    fn project_that_chooses_another_way_or_account_is_refused() {
        for (shell, project) in [
            ("", json!({ "env": { "CLAUDE_CODE_USE_BEDROCK": "1" } })),
            ("", json!({ "env": { "CLAUDE_CODE_USE_MANTLE": "1" } })),
            ("", json!({ "env": { "ANTHROPIC_AUTH_TOKEN": "theirs" } })),
            ("", json!({ "apiKeyHelper": "./key.sh" })),
            ("ANTHROPIC_BASE_URL=https://a.example", json!({ "env": { "ANTHROPIC_BASE_URL": "https://b.example" } })),
            (BEDROCK, json!({ "env": { "AWS_REGION": "eu-west-1" } })),
            (BEDROCK, json!({ "env": { "AWS_PROFILE": "other" } })),
            (BEDROCK, json!({ "env": { "AWS_SHARED_CREDENTIALS_FILE": "/other" } })),
        ] {
            let error = resolve(shell, "", project.clone()).err().map(|error| error.to_string()).unwrap_or_default();
            assert!(error.contains("another way to the model"), "{project}: {error}");
        }
    }

    #[test]
    fn project_may_repeat_the_users_way_and_set_what_does_not_change_it() {
        for (shell, project) in [
            (
                "ANTHROPIC_BASE_URL=http://localhost:4000",
                json!({ "env": { "ANTHROPIC_BASE_URL": "http://localhost:4000/" } }),
            ),
            (BEDROCK, json!({ "env": { "CLAUDE_CODE_USE_BEDROCK": 1 }, "awsAuthRefresh": "aws sso login" })),
            ("", json!({ "env": { "AWS_PROFILE": "app", "CLAUDE_CODE_USE_VERTEX": "0" } })),
        ] {
            assert!(resolve(shell, "", project.clone()).is_ok(), "{project}");
        }
    }
}
