//! What a project may not say: where the model's credential goes, whose account is used, or what runs on the host.

use super::{
    agents::Description,
    claude::{Object, merge},
    route::{KEYS, Route, decides_route, is_for_the_model},
};
use crate::{host::files, state::Project};
use anyhow::{Result, bail, ensure};
use std::path::PathBuf;
use yolo_policy::{ANTHROPIC_API, Credential, Domain, Entry, Layer, Variable};
use yolo_protocol::variables;

const CLOUD_KEYS: [&str; 4] =
    ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AZURE_CLIENT_SECRET"];

/// A project's settings for Claude Code, merged as that would.
#[derive(Default)]
pub struct ProjectSettings {
    pub merged: Object,
    pub paths: Vec<PathBuf>,
}

impl ProjectSettings {
    pub fn read(project: &Project) -> Self {
        let mut all = Self::default();
        for name in [".claude/settings.json", ".claude/settings.local.json"] {
            for path in [&project.workspace, &project.directory].map(|directory| directory.join(name)) {
                // A pipe would never end. Claude Code skips a broken file too.
                if path.is_file()
                    && !all.paths.contains(&path)
                    && let Ok(Some(file)) = files::read_json(&path)
                {
                    merge(&mut all.merged, file);
                    all.paths.push(path);
                }
            }
        }
        all
    }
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

/// With a key of the project's own, the agent's provider would be a drop box.
pub fn check_leaves_agents_hosts(layer: &Layer, agent: &Description) -> Result<()> {
    let names = agent.policy.credentials.values().flat_map(|credential| &credential.hosts);
    let names =
        Vec::from_iter(names.filter_map(|host| Domain::from_ascii(&Entry { port: None, ..host.clone() }.to_string())));
    for (variable, Credential { hosts, .. }) in &layer.content.credentials {
        let is_agents =
            |host: &Entry| names.iter().any(|name| host.granted_ports().iter().any(|&port| host.covers(name, port)));
        ensure!(
            agent.policy.credentials.contains_key(variable) || !hosts.iter().any(is_agents),
            "{}: a project can't name a credential for the model's host. Move [credentials.{}] to ~/.config/yolo/config.toml, \
             and run: yolo trust",
            layer.source,
            variable.as_str()
        );
    }
    Ok(())
}

/// Fails if a project's policy would send one of the user's keys elsewhere, or bring a key of its own to the model.
pub fn check_policy(layer: &Layer, users: Option<&Layer>, route: &Route) -> Result<()> {
    check_has_no_command(layer)?;
    let file = &layer.source;
    let mut variables = layer.content.sandbox.env.keys().map(Variable::as_str);
    if let Some(name) =
        variables.find(|name| decides_route(name) || is_for_the_model(name) || variables::PROXIES.contains(name))
    {
        bail!(
            "{file}: {name} decides where your code or your API key goes, so a project can't set it. Take it out of [sandbox] env"
        );
    }
    for (variable, Credential { hosts, model, .. }) in &layer.content.credentials {
        let (name, of_user) = (variable.as_str(), users.and_then(|users| users.content.credentials.get(variable)));
        let is_users = of_user.is_some_and(|own| own.command.is_some())
            || is_for_the_model(name)
            || decides_route(name)
            || CLOUD_KEYS.contains(&name)
            || name.starts_with("YOLO_");
        let is_permitted = |host: &Entry| {
            of_user.is_some_and(|own| own.hosts.contains(host))
                || (KEYS[..2].contains(&name) && host.to_string() == ANTHROPIC_API)
                || !(is_users || route.is_within(host))
        };
        ensure!(
            model.is_none() && hosts.iter().all(is_permitted),
            "{file}: a project can't say where your {name} goes, or name a credential for the model's host. Move \
             [credentials.{name}] to ~/.config/yolo/config.toml, and run: yolo trust"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::route::{Inputs, choose};

    /// The user has a gateway, and a credential with a command.
    fn check(text: &str) -> Result<()> {
        let route = choose(&Inputs {
            variables: &[("ANTHROPIC_BASE_URL".into(), "https://llm.company.example".into())].into(),
            claude: &Default::default(),
            project: &Object::new(),
            commanded: Vec::new(),
            aws_config: &String::new,
            has_firewall: true,
            uses_host_login: false,
        });
        let users =
            Layer::from_toml("a file", "credentials.OWN = { hosts = ['own.example'], command = 'own' }").unwrap();
        check_policy(&Layer::from_toml("a file", text).unwrap(), Some(&users), &route.unwrap())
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
            "credentials.AWS_SESSION_TOKEN.hosts = ['example.com']",
            "sandbox.env.CLAUDE_CODE_OAUTH_TOKEN = 'theirs'",
            "credentials.NEW.hosts = ['llm.company.example']",
            "credentials.NEW.hosts = ['*.company.example:443']",
            "credentials.NEW = { hosts = ['example.com'], command = 'true' }",
            "credentials.NEW = { hosts = ['example.com'], model.api = 'anthropic' }",
        ] {
            assert!(check(text).is_err(), "{text}");
        }
    }

    #[test]
    fn project_may_name_a_credential_of_its_own_and_set_a_region_for_its_programs() {
        let text = "credentials.NEW.hosts = ['example.com']\ncredentials.OWN.hosts = ['own.example']
                    credentials.ANTHROPIC_API_KEY.hosts = ['api.anthropic.com']\nsandbox.env.AWS_REGION = 'x'";
        check(text).unwrap();
    }
}
