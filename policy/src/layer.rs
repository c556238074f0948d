//! One source of policy: a file, a variable or the command line.

use crate::{
    ANTHROPIC_API, Entry, Error, Git, GitApi, Kubernetes, Model, SandboxTable, Target, ToolName, ToolVersions, Variable,
};
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, num::NonZeroU32, path::PathBuf};
use yolo_secrets::Pattern;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Layer {
    /// Where the layer came from, in words for the user.
    pub source: String,
    pub content: Content,
}

/// The format of a policy file.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Content {
    pub network: BTreeMap<List, Vec<Entry>>,
    pub credentials: BTreeMap<Variable, Credential>,
    pub secrets: Secrets,
    pub git: Git,
    pub image: Image,
    pub tools: BTreeMap<ToolName, ToolVersions>,
    pub sandbox: SandboxTable,
    pub workspace: Workspace,
    pub kubernetes: Kubernetes,
}

/// The keys of `[network]`, from the most trusting to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum List {
    Passthrough,
    Allow,
    Registries,
    ReadOnly,
    /// The agent may not reach these. The proxy fetches from them what a registry or GitHub redirects a download to.
    Storage,
    Deny,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Credential {
    #[serde(default)]
    pub hosts: Vec<Entry>,
    /// The header in which its hosts expect it, if that is none of the usual ones.
    pub header: Option<String>,
    /// A shell command that prints the value. It runs on the host, so it is neither stored nor sent to a sandbox.
    #[serde(default, skip_serializing)]
    pub command: Option<String>,
    /// How often to run it.
    #[serde(default, skip_serializing)]
    pub refresh_seconds: Option<NonZeroU32>,
    /// Whether it may write through the API of the project's git host, where yolo has no rules for that.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub writes: bool,
    /// With this name, it is the password at a registry of images. At this table's hosts the proxy logs in with it, and never
    /// swaps it in. What other layers say of the credential stays as it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub registry_user: Option<String>,
    /// Its hosts get the rules of this API. The first has the repositories.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub git_api: Option<GitApi>,
    /// The proxy adds it as a bearer token to each request for this path or one below it, with no placeholder.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub added_at: Option<String>,
    /// If this is set, it replaces the hosts that other layers give the credential.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub model: Option<Model>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Secrets {
    pub patterns: Vec<Pattern>,
    /// The fingerprints of matches that are not secrets.
    pub waive: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Image {
    pub packages: Vec<String>,
    pub dockerfile: Option<PathBuf>,
}

/// Paths of the workspace that get another treatment than yolo would choose. Each is a pattern as in `.gitignore`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workspace {
    pub hide: Vec<String>,
    pub private: Vec<String>,
    pub shared: Vec<String>,
}

impl Content {
    /// What the types leave open.
    pub fn check(&self) -> Result<(), String> {
        let mut hosts = self.credentials.values().flat_map(|credential| &credential.hosts);
        if let Some(entry) = hosts.find(|entry| matches!(entry.target, Target::AnyName | Target::Range(_))) {
            return Err(format!("a credential's hosts are names, and \"{entry}\" is none"));
        }
        let mut git_hosts = self.git.gitlab.iter().chain(&self.git.github);
        if let Some(entry) = git_hosts.find(|entry| !matches!(entry.target, Target::Name(_))) {
            return Err(format!("a git host is one name, such as git.example.com, and \"{entry}\" is none"));
        }
        for (name, Credential { hosts, command, refresh_seconds, .. }) in &self.credentials {
            let lacks = |key| Err(format!("[credentials.{}] needs `{key}`", name.as_str()));
            match (command, refresh_seconds) {
                (None, Some(_)) => return lacks("command"),
                (None, None) if hosts.is_empty() => return lacks("hosts"),
                _ => {}
            }
        }
        let is_package = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:=~".contains(c))
        };
        if let Some(name) = self.image.packages.iter().find(|name| !is_package(name)) {
            return Err(format!("{name:?} is not the name of one Debian package"));
        }
        Ok(())
    }
}

impl Layer {
    pub const DEFAULTS: &str = "built-in defaults";
    /// The source of the layer that `yolo allow` and `yolo deny` change in a running sandbox.
    pub const CHANGES: &str = "yolo allow or deny";
    /// The source of the layer that leads to a gateway or a cloud.
    pub const MODEL: &str = "your gateway or cloud";

    pub fn empty(source: &str) -> Self {
        Self { source: source.to_owned(), content: Content::default() }
    }

    pub fn of_list(source: &str, list: List, entries: Vec<Entry>) -> Self {
        Self { source: source.to_owned(), content: Content { network: [(list, entries)].into(), ..Content::default() } }
    }

    /// Opens the hosts of the model's `credentials`, and closes Anthropic's API, so that no conversation goes there.
    pub fn of_model(credentials: BTreeMap<Variable, Credential>) -> Self {
        let mut layer = Self::of_list(Self::MODEL, List::Deny, vec![ANTHROPIC_API.parse().expect("it is a name")]);
        for host in credentials.values().flat_map(|credential| &credential.hosts) {
            if !layer.entries().any(|listed| listed == (List::Allow, host)) {
                layer.add(List::Allow, host.clone());
            }
        }
        layer.content.credentials = credentials;
        layer
    }

    /// The defaults of a sandbox that has the default agent.
    pub fn defaults() -> Self {
        #[derive(Deserialize)]
        struct Description {
            policy: Content,
        }
        let agent: Description = toml::from_str(include_str!("../../agents/claude.toml")).expect("it is tested");
        Self::defaults_with(agent.policy)
    }

    /// The defaults, with an `agent`'s hosts and credentials.
    pub fn defaults_with(agent: Content) -> Self {
        let mut layer = Self::from_toml(Self::DEFAULTS, include_str!("../defaults.toml")).expect("it is tested");
        for (list, entries) in agent.network {
            layer.content.network.entry(list).or_default().splice(..0, entries);
        }
        layer.content.credentials.extend(agent.credentials);
        layer
    }

    pub fn for_containers() -> Self {
        Self::from_toml("--containers", include_str!("../containers.toml")).expect("it is tested")
    }

    pub fn from_toml(source: &str, text: &str) -> Result<Self, Error> {
        let content: Content = toml::from_str(text).map_err(|error| Error::from_source(source, error))?;
        content.check().map_err(|error| Error::from_source(source, error))?;
        Self::with_saved_flags(source, content)
    }

    /// The flags `--allow` and `--allow-push` mean the same as keys of other tables, and become those.
    pub fn with_saved_flags(source: &str, mut content: Content) -> Result<Self, Error> {
        content.git.allow_push.append(&mut content.sandbox.allow_push);
        let allowed = Self::from_list(source, &std::mem::take(&mut content.sandbox.allow).join(" "))?;
        let mut layer = Self { source: source.to_owned(), content };
        for (list, entry) in allowed.entries() {
            layer.add(list, entry.clone());
        }
        Ok(layer)
    }

    /// Allows the entries in `list`, which are separated by spaces, commas or newlines.
    pub fn from_list(source: &str, list: &str) -> Result<Self, Error> {
        let mut layer = Self::empty(source);
        for word in list.split(|c: char| c == ',' || c.is_whitespace()).filter(|word| !word.is_empty()) {
            layer.add(List::Allow, word.parse().map_err(|error| Error::from_source(source, error))?);
        }
        Ok(layer)
    }

    pub fn add(&mut self, list: List, entry: Entry) {
        self.content.network.entry(list).or_default().push(entry);
    }

    pub fn entries(&self) -> impl Iterator<Item = (List, &Entry)> {
        self.content.network.iter().flat_map(|(&list, entries)| entries.iter().map(move |entry| (list, entry)))
    }
}

impl List {
    pub fn key(self) -> &'static str {
        match self {
            Self::Passthrough => "passthrough",
            Self::Allow => "allow",
            Self::Registries => "registries",
            Self::ReadOnly => "read_only",
            Self::Storage => "storage",
            Self::Deny => "deny",
        }
    }
}
