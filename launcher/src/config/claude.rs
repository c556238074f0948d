//! Claude Code's settings on the host: the user's, and those that their organisation manages. A project's are not
//! among them, since an agent or a stranger may have written those.

use crate::host::{Host, files, program};
use anyhow::{Context, Result};
use serde_json::{Map, Value};
use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::{Path, PathBuf},
    process::Command,
};

pub type Object = Map<String, Value>;
pub type Values = BTreeMap<String, String>;

const MANAGED_DIRECTORY: &str =
    if cfg!(target_os = "macos") { "/Library/Application Support/ClaudeCode" } else { "/etc/claude-code" };

#[derive(Default)]
pub struct ClaudeFiles {
    /// `settings.json` and `.claude.json`.
    pub settings: Object,
    pub state: Object,
    pub managed: Object,
    /// Where the organisation's other files are, such as its `CLAUDE.md`.
    pub managed_directory: Option<PathBuf>,
    /// A sentence for each of the user's files that is broken, and so counts as empty.
    pub warnings: Vec<String>,
}

impl ClaudeFiles {
    pub fn read(host: &Host) -> Result<Self> {
        let mut warnings = Vec::new();
        let settings = files::read_json(&host.claude.join("settings.json")).context(
            "your settings for Claude Code may name a gateway or deny a tool, so no sandbox starts without them",
        )?;
        let settings = settings.unwrap_or_default();
        let state = read_or_warn(&host.claude_state, |warning| warnings.push(warning));
        let managed = read_managed().context("Claude Code's managed settings must apply in the sandbox")?;
        Ok(Self { settings, state, managed, managed_directory: Some(MANAGED_DIRECTORY.into()), warnings })
    }

    /// What a sandbox with no agent needs: the rules for signing in.
    pub fn for_signing_in(mut self) -> Self {
        self.managed.retain(|key, _| ["forceLoginMethod", "forceLoginOrgUUID"].contains(&key.as_str()));
        Self { managed: self.managed, ..Self::default() }
    }

    /// A setting that is a text, such as `apiKeyHelper`.
    pub fn text(&self, key: &str) -> Option<&str> {
        let found = [&self.managed, &self.settings, &self.state].into_iter().find_map(|file| file.get(key)?.as_str());
        found.filter(|text| !text.trim().is_empty())
    }

    /// The variables that the settings give Claude Code. They outrank those of the shell.
    pub fn variables(&self) -> Values {
        [&self.state, &self.settings, &self.managed].into_iter().flat_map(variables_of).collect()
    }
}

/// The files of CAs that the user's or the managed settings name.
pub fn certificate_files(host: &Host) -> Vec<PathBuf> {
    // `ClaudeFiles::read` reports a file that is broken.
    let users = files::read_json(&host.claude.join("settings.json")).ok().flatten();
    let mut variables: Values = users.iter().chain(&read_managed().ok()).flat_map(variables_of).collect();
    let named = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].into_iter().filter_map(|name| variables.remove(name));
    // A relative path would lead into the workspace. Claude Code starts without a file that is missing.
    named.map(PathBuf::from).filter(|path| path.is_absolute() && path.is_file()).collect()
}

/// A file that is missing or broken counts as empty. For a broken one, `warn` gets a sentence.
pub fn read_or_warn(path: &Path, warn: impl FnOnce(String)) -> Object {
    files::read_json(path).map(Option::unwrap_or_default).unwrap_or_else(|error| {
        warn(format!("{error:#}. The sandbox goes without it"));
        Object::new()
    })
}

/// `keys` are separated by white space.
pub fn pick(object: &Object, keys: &str) -> Object {
    keys.split_whitespace().filter_map(|key| Some((key.to_owned(), object.get(key)?.clone()))).collect()
}

/// The `env` of a settings file.
pub fn variables_of(file: &Object) -> Values {
    let all = file.get("env").and_then(Value::as_object).into_iter().flatten().filter(|(_, value)| !value.is_null());
    all.map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))).collect()
}

fn read_managed() -> Result<Object> {
    if let Some(profile) = device_profile() {
        let json = program::ask(Command::new("/usr/bin/plutil").args(["-convert", "json", "-o", "-"]).arg(profile))?;
        return Ok(serde_json::from_str(&json)?);
    }
    let directory = Path::new(MANAGED_DIRECTORY);
    let drop_ins = directory.join("managed-settings.d");
    let names = files::names(&drop_ins).filter(|name| name.ends_with(".json") && !name.starts_with('.'));
    let drop_ins: BTreeSet<_> = names.map(|name| drop_ins.join(name)).collect();
    let mut all = Object::new();
    for path in [directory.join("managed-settings.json")].into_iter().chain(drop_ins) {
        merge(&mut all, files::read_json(&path)?.unwrap_or_default());
    }
    Ok(all)
}

/// On a Mac, the settings that device management has installed take the place of the files.
fn device_profile() -> Option<PathBuf> {
    let place =
        |user: String| Path::new("/Library/Managed Preferences").join(user).join("com.anthropic.claudecode.plist");
    let places = [env::var("USER").unwrap_or_default(), String::new()].map(place);
    places.into_iter().find(|path| cfg!(target_os = "macos") && path.exists())
}

/// Tables are merged and lists add up, as Claude Code does it. Any other value of `later` wins.
pub fn merge(all: &mut Object, later: Object) {
    for (key, value) in later {
        match (all.entry(key).or_insert(Value::Null), value) {
            (Value::Object(earlier), Value::Object(later)) => merge(earlier, later),
            (Value::Array(earlier), Value::Array(later)) => earlier.extend(later),
            (earlier, later) => *earlier = later,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn object(value: Value) -> Object {
        serde_json::from_value(value).unwrap()
    }

    #[test]
    fn managed_settings_outrank_the_users() {
        let files = ClaudeFiles {
            settings: object(json!({ "apiKeyHelper": "own", "env": { "A": "own", "B": 2 } })),
            managed: object(json!({ "apiKeyHelper": "managed", "env": { "A": "managed" } })),
            ..ClaudeFiles::default()
        };
        assert_eq!(files.text("apiKeyHelper"), Some("managed"));
        assert_eq!(format!("{:?}", files.variables()), r#"{"A": "managed", "B": "2"}"#);
    }

    #[test]
    fn certificates_of_the_users_settings_are_found() {
        let directory = tempfile::tempdir().unwrap();
        let [settings, certificate] = ["settings.json", "ca.pem"].map(|name| directory.path().join(name));
        std::fs::write(settings, json!({ "env": { "NODE_EXTRA_CA_CERTS": certificate } }).to_string()).unwrap();
        std::fs::write(&certificate, "").unwrap();
        assert_eq!(certificate_files(&Host { claude: directory.path().into(), ..Host::default() }), [certificate]);
    }

    #[test]
    fn later_file_adds_to_lists_and_replaces_other_values() {
        let mut all = object(json!({ "model": "a", "permissions": { "deny": ["a"], "ask": ["a"] } }));
        merge(&mut all, object(json!({ "model": "b", "permissions": { "deny": ["b"] } })));
        assert_eq!(Value::from(all), json!({ "model": "b", "permissions": { "deny": ["a", "b"], "ask": ["a"] } }));
    }
}
