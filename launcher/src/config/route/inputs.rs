//! All that decides the way to the model.

use crate::config::claude::{ClaudeFiles, Object, Values};
use anyhow::{Result, anyhow};
use yolo_policy::BaseUrl;

pub struct Inputs<'a> {
    /// The shell's variables, with those of the settings and the flags over them.
    pub variables: &'a Values,
    pub claude: &'a ClaudeFiles,
    /// A project's settings. They are given only to learn whether they would choose another way.
    pub project: &'a Object,
    /// The credentials that have a `command` in the user's policy.
    pub commanded: Vec<&'a str>,
    /// Reads the AWS CLI's `config` file.
    pub aws_config: &'a dyn Fn() -> String,
    pub has_firewall: bool,
    pub uses_host_login: bool,
}

/// Whether this variable of Claude Code's says where the conversation goes, or with which account.
pub fn decides_route(name: &str) -> bool {
    const NAMES: [&str; 6] = [
        "ANTHROPIC_CUSTOM_HEADERS",
        "ANTHROPIC_FOUNDRY_RESOURCE",
        "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION",
        "ANTHROPIC_VERTEX_PROJECT_ID",
        "CLAUDE_CODE_API_KEY_HELPER_TTL_MS",
        "CLOUD_ML_REGION",
    ];
    // These have the prefix of a provider's switch, and are none.
    const FEATURES: [&str; 4] = ["CCR_V2", "COWORK_PLUGINS", "NATIVE_FILE_SEARCH", "POWERSHELL_TOOL"];
    NAMES.contains(&name)
        || name.starts_with("VERTEX_REGION_")
        || name.strip_prefix("CLAUDE_CODE_USE_").is_some_and(|rest| !FEATURES.contains(&rest))
        || (name.starts_with("CLAUDE_CODE_SKIP_") && name.ends_with("_AUTH"))
        || (name.starts_with("ANTHROPIC_") && name.ends_with("_BASE_URL"))
}

/// The credentials of Anthropic, the gateways and the clouds.
pub fn is_for_the_model(name: &str) -> bool {
    let is_a_key = name.ends_with("_API_KEY") || name.ends_with("_AUTH_TOKEN");
    (name.starts_with("ANTHROPIC_") && is_a_key)
        || ["AWS_BEARER_TOKEN_BEDROCK", "CLAUDE_CODE_OAUTH_TOKEN"].contains(&name)
}

impl Inputs<'_> {
    /// A setting that is a text, such as `apiKeyHelper`.
    pub fn setting(&self, key: &str) -> Option<&str> {
        let of_project = self.project.get(key).filter(|_| !self.claude.managed.contains_key(key));
        of_project.and_then(|value| value.as_str()).or(self.claude.text(key))
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| ["1", "true", "yes", "on"].contains(&value.to_ascii_lowercase().as_str()))
    }

    pub fn has_credential(&self, name: &str) -> bool {
        self.get(name).is_some() || self.commanded.contains(&name)
    }

    pub fn base_url(&self, name: &str) -> Result<Option<BaseUrl>> {
        self.get(name).map(BaseUrl::parse).transpose().map_err(|why| anyhow!("{name}: {why}"))
    }

    /// A variable whose value becomes a part of a host's name or of a path.
    pub fn word(&self, name: &str) -> Result<Option<&str>> {
        match self.get(name) {
            Some(word) if !word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c)) => {
                Err(anyhow!("{name}: {word:?} is not a plain name"))
            }
            word => Ok(word),
        }
    }
}
