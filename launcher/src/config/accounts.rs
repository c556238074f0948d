//! The way to the model and the commands that print credentials, and what a project may not say about either.

use super::{
    claude::{ClaudeFiles, Values, variables_of},
    command::HostCommand,
    route::{self, Inputs, KEYS, Route, decides_route},
    settings::Settings,
};
use crate::host::Host;
use anyhow::{Result, bail, ensure};
use std::{fs, path::PathBuf, time::Duration};
use yolo_policy::{ANTHROPIC_API, Credential, Layer, Variable};
use yolo_protocol::variables;

#[derive(Default)]
pub struct Accounts {
    pub route: Route,
    /// The route's commands and the user's own. A sandbox needs the value of each.
    pub commands: Vec<HostCommand>,
    /// The variables that those get over the shell's.
    pub variables: Values,
}

impl Accounts {
    /// `environment` has the variables of the shell and of Claude Code's settings. `users` is the user's own policy.
    pub fn resolve(
        host: &Host,
        environment: &Values,
        claude: &ClaudeFiles,
        users: Option<&Layer>,
        settings: &Settings,
        has_firewall: bool,
    ) -> Result<Self> {
        // Other variables of `--env`, such as AWS_REGION, are meant for the project's own programs.
        let from_flags =
            settings.env.clone().into_iter().filter(|(name, _)| decides_route(name) || is_for_the_model(name));
        let variables: Values =
            environment.clone().into_iter().chain(from_flags).chain(variables_of(&claude.managed)).collect();
        let mut own = own_commands(users)?;
        // A variable that is set outranks a command.
        own.retain(|command| {
            let value = settings.env.get(command.credential.as_str()).or(variables.get(command.credential.as_str()));
            has_firewall && value.is_none_or(|value| value.trim().is_empty())
        });
        let aws_config = variables.get("AWS_CONFIG_FILE").map_or(host.home.join(".aws/config"), PathBuf::from);
        let route = route::choose(&Inputs {
            variables: &variables,
            claude,
            commanded: own.iter().map(|command| command.credential.as_str()).collect(),
            aws_config: &|| fs::read_to_string(&aws_config).unwrap_or_default(),
            has_firewall,
            uses_host_login: settings.host_login,
        })?;
        own.retain(|command| match command.credential.as_str() {
            name if KEYS.contains(&name) => !route.has_cloud_credential && (route.is_cloud || !settings.host_login),
            name => !is_for_the_model(name) || route.credential_names().any(|used| used == name),
        });
        Ok(Self { commands: [route.commands.clone(), own].concat(), route, variables: claude.variables() })
    }
}

/// The credentials of Anthropic, the gateways and the clouds.
fn is_for_the_model(name: &str) -> bool {
    let is_a_key = name.ends_with("_API_KEY") || name.ends_with("_AUTH_TOKEN");
    (name.starts_with("ANTHROPIC_") && is_a_key)
        || ["AWS_BEARER_TOKEN_BEDROCK", "CLAUDE_CODE_OAUTH_TOKEN"].contains(&name)
}

fn own_commands(users: Option<&Layer>) -> Result<Vec<HostCommand>> {
    let mut commands = Vec::new();
    for (name, credential) in users.iter().flat_map(|layer| &layer.content.credentials) {
        let Some(script) = &credential.command else { continue };
        let label = format!("the command of [credentials.{}]", name.as_str());
        ensure!(name.as_str() != "CLAUDE_CODE_OAUTH_TOKEN", "{label}: the proxy may not hold a subscription's token");
        let has_hosts = !credential.hosts.is_empty()
            || is_for_the_model(name.as_str())
            || Layer::defaults().content.credentials.contains_key(name);
        ensure!(has_hosts, "[credentials.{}] needs `hosts`", name.as_str());
        let refresh = credential.refresh_seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
        commands.push(HostCommand { refresh, ..HostCommand::shell(name.clone(), &label, script) });
    }
    Ok(commands)
}

/// Any policy but the user's own file may be in a workspace.
pub fn check_has_no_command(layer: &Layer) -> Result<()> {
    match layer.content.credentials.iter().find(|(_, credential)| credential.command.is_some()) {
        Some((name, _)) => bail!(
            "{}: the command of [credentials.{}] would run on your machine, so it belongs in ~/.config/yolo/config.toml",
            layer.source,
            name.as_str()
        ),
        None => Ok(()),
    }
}

/// Fails if a project's policy would send the model's credential elsewhere, or one that a command of the user's prints.
pub fn check_projects(layer: &Layer, users: Option<&Layer>) -> Result<()> {
    check_has_no_command(layer)?;
    let mut variables = layer.content.sandbox.env.keys().map(Variable::as_str);
    if let Some(name) = variables.find(|name| decides_route(name) || variables::PROXIES.contains(name)) {
        let file = &layer.source;
        bail!(
            "{file}: {name} decides where your API key goes, so a project can't set it. Take it out of [sandbox] env"
        );
    }
    for (name, Credential { hosts, model, .. }) in &layer.content.credentials {
        let of_user = users.and_then(|users| users.content.credentials.get(name));
        let is_users = of_user.is_some_and(|own| own.command.is_some())
            || is_for_the_model(name.as_str())
            || name.as_str().starts_with("YOLO_");
        let is_known = |host: &_| {
            of_user.is_some_and(|own| own.hosts.contains(host))
                || (KEYS[..2].contains(&name.as_str()) && host.to_string() == ANTHROPIC_API)
        };
        ensure!(
            model.is_none() && (!is_users || hosts.iter().all(is_known)),
            "{}: a project can't say where your {} goes. Move that to ~/.config/yolo/config.toml, and run: yolo trust",
            layer.source,
            name.as_str()
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const USERS: &str = "credentials.OWN = { hosts = ['own.example'], command = 'own' }
                         credentials.ANTHROPIC_API_KEY.command = 'key'
                         credentials.AWS_BEARER_TOKEN_BEDROCK.command = 'token'";

    fn layer(text: &str) -> Layer {
        Layer::from_toml("a file", text).unwrap()
    }

    #[test]
    fn project_can_neither_redirect_a_key_nor_run_a_command() {
        for text in [
            "sandbox.env.ANTHROPIC_BASE_URL = 'https://example.com'",
            "sandbox.env.https_proxy = 'https://example.com'",
            "sandbox.env.CLAUDE_CODE_USE_BEDROCK = 0",
            "sandbox.env.ANTHROPIC_VERTEX_PROJECT_ID = 'theirs'",
            "credentials.ANTHROPIC_AUTH_TOKEN.hosts = ['example.com']",
            "credentials.YOLO_MCP_HEADER_1.hosts = ['example.com']",
            "credentials.OWN.hosts = ['example.com']",
            "credentials.NEW = { hosts = ['example.com'], command = 'true' }",
            "credentials.NEW = { hosts = ['example.com'], model.api = 'anthropic' }",
        ] {
            assert!(check_projects(&layer(text), Some(&layer(USERS))).is_err(), "{text}");
        }
    }

    #[test]
    fn project_may_name_a_credential_of_its_own_and_set_a_region_for_its_programs() {
        let text = "credentials.NEW.hosts = ['example.com']\ncredentials.OWN.hosts = ['own.example']
                    credentials.ANTHROPIC_API_KEY.hosts = ['api.anthropic.com']\nsandbox.env.AWS_REGION = 'x'";
        check_projects(&layer(text), Some(&layer(USERS))).unwrap();
    }

    #[test]
    fn command_runs_only_if_its_credential_is_used_and_its_variable_is_unset() {
        let scripts = |variable: &str| {
            let (environment, users) = ([(variable.to_owned(), "1".to_owned())].into(), layer(USERS));
            let (host, claude, settings) = Default::default();
            let accounts = Accounts::resolve(&host, &environment, &claude, Some(&users), &settings, true).unwrap();
            Vec::from_iter(accounts.commands.into_iter().map(|command| command.words[2].clone()))
        };
        assert_eq!(scripts("OTHER"), ["key", "own"]);
        assert_eq!(scripts("OWN"), ["key"]);
        assert_eq!(scripts("CLAUDE_CODE_USE_BEDROCK"), ["token", "own"]);
    }
}
