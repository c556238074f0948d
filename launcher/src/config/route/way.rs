//! A way to the model, as the rest of the launcher sees it.

use super::inputs::decides_route;
use crate::config::{claude::Values, command::HostCommand};
use secrecy::{ExposeSecret, SecretString};
use std::collections::BTreeMap;
use yolo_policy::{Credential, Domain, Entry, Layer, Model, Variable};

/// The variables that sign Claude Code in to Anthropic or to a gateway.
pub const KEYS: [&str; 3] = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"];

#[derive(Default)]
pub struct Route {
    /// The gateway or the cloud, in words for the user. It is `None` for Anthropic's own API.
    pub elsewhere: Option<String>,
    /// Whether it speaks a cloud's API, where a subscription does not count.
    pub is_cloud: bool,
    /// Whether `KEYS` and `apiKeyHelper` go unused, because the cloud has a credential of its own.
    pub has_cloud_credential: bool,
    /// What sends Claude Code in the sandbox this way. No value is a secret.
    pub variables: Values,
    /// The values of credentials that were taken out of other variables.
    pub values: BTreeMap<String, SecretString>,
    pub commands: Vec<HostCommand>,
    pub(super) hosts: Vec<Entry>,
    pub(super) model: Option<Model>,
    pub(super) credentials: BTreeMap<Variable, Credential>,
}

impl Route {
    /// The hosts and the credentials that it adds to the policy.
    pub fn layer(&self) -> Option<Layer> {
        if self.elsewhere.is_some() {
            return Some(Layer::of_model(self.credentials.clone()));
        }
        let mut layer = Layer::empty("your Claude Code settings");
        layer.content.credentials.clone_from(&self.credentials);
        (!self.credentials.is_empty()).then_some(layer)
    }

    /// Whether a variable of the user's settings has had its effect on the host, and so stays there.
    pub fn has_used(&self, name: &str) -> bool {
        let is_a_clouds = ["AWS_", "AZURE_", "CLOUDSDK_", "GOOGLE_"].iter().any(|start| name.starts_with(start));
        decides_route(name) || (self.is_cloud && is_a_clouds)
    }

    /// Whether both lead to the same place, and get their credential in the same way.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let essence = |route: &Self| {
            let values: Vec<_> = route.values.values().map(|value| value.expose_secret().to_owned()).collect();
            let commands: Vec<_> = route.commands.iter().map(|command| command.words.clone()).collect();
            (route.hosts.clone(), route.variables.clone(), values, commands)
        };
        essence(self) == essence(other)
    }

    /// Whether `entry` has one of the model's hosts in it.
    pub fn is_within(&self, entry: &Entry) -> bool {
        self.hosts.iter().any(|host| {
            let name = Domain::from_ascii(&Entry { port: None, ..host.clone() }.to_string());
            name.is_some_and(|name| host.granted_ports().iter().any(|&port| entry.covers(&name, port)))
        })
    }

    pub fn credential_names(&self) -> impl Iterator<Item = &str> {
        self.credentials.keys().map(Variable::as_str)
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.variables.insert(name.to_owned(), value.to_owned());
    }

    /// Lets the credential `name` go to the model's hosts.
    pub(super) fn admit(&mut self, name: &str) -> &mut Credential {
        let credential = Credential { hosts: self.hosts.clone(), model: self.model.clone(), ..Credential::default() };
        self.credentials.entry(Variable::from_words(name)).or_insert(credential)
    }
}
