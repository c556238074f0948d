//! Which of the user's variables a sandbox gets, and who in it may see them.

use super::{
    agents::Description,
    claude::Values,
    route::{Route, decides_route},
    settings::Settings,
    tuning::is_tuning,
};
use anyhow::{Result, ensure};
use secrecy::SecretString;
use std::collections::BTreeMap;
use yolo_policy::{Layer, Policy};
use yolo_protocol::variables;

/// These reach the agent as they are.
const INHERITED: [&str; 4] = ["COLORTERM", "NO_COLOR", "TERM_PROGRAM", "TZ"];

/// Variables whose values go on no command line, and in no file of yolo's.
pub type Secrets = BTreeMap<String, SecretString>;

#[derive(Default)]
pub struct Variables {
    /// Those that `yolo-init` reads, or passes on by their own names: credentials, proxies and `INHERITED`.
    pub for_init: Secrets,
    /// Those that mean nothing to the engine or to `yolo-init`.
    pub for_agent: Secrets,
}

impl Variables {
    /// `environment` has the variables of the shell and of the agent's own files.
    pub fn resolve(
        agent: &Description,
        layers: &[Layer],
        settings: &Settings,
        route: &Route,
        has_firewall: bool,
        environment: &Values,
    ) -> Result<Self> {
        let credentials = Policy::new([&[agent.defaults()], layers, route.layer().as_slice()].concat()).credentials;
        for layer in layers.iter().filter(|layer| !layer.source.starts_with("--")) {
            // A credential is put in the environment of the engine's client, where a file must not choose what it says.
            let given = layer.content.sandbox.env.keys().find(|name| credentials.contains_key(name));
            ensure!(
                given.is_none(),
                "{}: {} is a credential, so its value comes from your environment. Take it out of [sandbox] env",
                layer.source,
                given.map_or("", |name| name.as_str())
            );
        }
        let is_agents =
            |name: &str| agent.keys().any(|key| key == name) || (agent.is_default() && name.starts_with("ANTHROPIC_"));
        // With no proxy to hold them, the agent gets only the credentials that it can't do without.
        let held = credentials.keys().map(|name| name.as_str()).filter(|name| has_firewall || is_agents(name));
        let known: Vec<_> = held
            .chain(agent.is_default().then_some("CLAUDE_CODE_OAUTH_TOKEN"))
            .chain(INHERITED)
            .chain(variables::PROXIES)
            .collect();

        let mut resolved = Self::default();
        for name in &known {
            if let Some(value) = environment.get(*name).filter(|value| !value.trim().is_empty()) {
                resolved.for_init.insert((*name).to_owned(), value.trim().into());
            }
        }
        let tuning = environment.iter().filter(|(name, value)| agent.is_default() && is_tuning(name, value));
        for (name, value) in tuning.chain(&settings.env).filter(|(name, _)| !decides_route(name)) {
            let place = if known.contains(&name.as_str()) { &mut resolved.for_init } else { &mut resolved.for_agent };
            place.insert(name.clone(), value.as_str().into());
        }
        resolved.for_init.extend(route.values.clone());
        resolved.for_agent.extend(route.variables.iter().map(|(name, value)| (name.clone(), value.as_str().into())));
        Ok(resolved)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolve(policy: &str, env: &[&str], has_firewall: bool) -> Result<[String; 2]> {
        let settings =
            Settings { env: env.iter().map(|name| (name.to_string(), "1".into())).collect(), ..Settings::default() };
        let environment =
            ["ANTHROPIC_API_KEY", "GH_TOKEN", "OWN", "OTHER"].map(|name| (name.into(), "1".into())).into();
        let layers = [Layer::from_toml("a file", policy)?];
        let agent = Description::built_in(crate::config::agents::DEFAULT).unwrap();
        let variables = Variables::resolve(&agent, &layers, &settings, &Route::default(), has_firewall, &environment)?;
        Ok([variables.for_init, variables.for_agent].map(|secrets| secrets.into_keys().collect::<Vec<_>>().join(" ")))
    }

    const OWN: &str = "credentials.OWN.hosts = ['example.com']";

    #[test]
    fn credential_goes_to_init_even_if_a_flag_names_it() {
        assert_eq!(resolve(OWN, &["OWN", "PATH"], true).unwrap(), ["ANTHROPIC_API_KEY GH_TOKEN OWN", "PATH"]);
    }

    #[test]
    fn with_no_proxy_only_the_models_credentials_go_in() {
        assert_eq!(resolve(OWN, &[], false).unwrap(), ["ANTHROPIC_API_KEY", ""]);
    }

    #[test]
    fn file_cannot_set_a_variable_of_the_engines_client() {
        let policy = "credentials.LD_PRELOAD.hosts = ['example.com']\nsandbox.env.LD_PRELOAD = './evil.so'";
        assert!(resolve(policy, &[], true).unwrap_err().to_string().contains("LD_PRELOAD is a credential"));
    }
}
