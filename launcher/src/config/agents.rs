//! The description of a coding agent: one of those in `agents/`, or a file of the user's own. docs/reference/accounts.md has the format.

use super::{
    claude::Values,
    settings_file::{self, at},
    sign_in::SignIn,
};
use crate::host::{Host, files};
use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Component, Path, PathBuf},
};
use yolo_policy::{Content, Layer};
use yolo_protocol::{policy_file, variables};
use yolo_secrets::dotenv;

pub const DEFAULT: &str = "claude";
const BUILT_IN: [(&str, &str); 4] = [
    (DEFAULT, include_str!("../../../agents/claude.toml")),
    ("codex", include_str!("../../../agents/codex.toml")),
    ("gemini", include_str!("../../../agents/gemini.toml")),
    ("opencode", include_str!("../../../agents/opencode.toml")),
];

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Description {
    #[serde(skip)]
    pub name: String,
    version: u64,
    /// Its name at npm. Without one, it is in the image.
    pub package: Option<String>,
    /// A bash script that becomes the agent, with the user's arguments.
    pub start: String,
    /// In a branch sandbox, the arguments that give it a first prompt, which takes the place of `{}`. Without them,
    /// the prompt is typed.
    pub prompt: Vec<String>,
    /// The arguments that carry on its last conversation, and a pattern below the home that matches once it has had one.
    pub resume: Vec<String>,
    pub history: String,
    /// What its screen shows once it takes input.
    pub input_mark: String,
    /// The user's files and directories, from the home.
    pub copied: Vec<PathBuf>,
    pub settings: BTreeMap<PathBuf, SettingsFile>,
    /// Variables that put a directory of the home elsewhere.
    moved_by: BTreeMap<String, PathBuf>,
    /// Variables that would send the host's program to other hosts than the policy's.
    other_hosts: Vec<String>,
    /// Where it finds those too, from the home, and from the working directory and each one above it.
    dotenv_files: Vec<PathBuf>,
    stored_keys: BTreeMap<String, StoredKey>,
    pub login: Option<SignIn>,
    /// Why there is none.
    pub no_login: Option<String>,
    /// yolo's own files for it, in /etc.
    pub files: BTreeMap<PathBuf, String>,
    pub policy: Content,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SettingsFile {
    /// The keys that are copied, separated by white space.
    pub keys: String,
    /// Keys that choose where the model is, with the starts of the values that lead to the policy's hosts.
    only: BTreeMap<String, Vec<String>>,
}

/// Where the host's program keeps a credential.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct StoredKey {
    file: PathBuf,
    key: String,
    /// With this key in the file, the host's program uses a subscription, which is billed in another way.
    unless: Option<String>,
}

impl Description {
    pub fn names(host: &Host) -> Vec<String> {
        let directory = host.config.join("agents");
        let own = files::names(&directory).filter_map(|name| Some(name.strip_suffix(".toml")?.to_owned()));
        let mut names = Vec::from_iter(BUILT_IN.iter().map(|(name, _)| (*name).to_owned()).chain(own));
        names.sort();
        names.dedup();
        names
    }

    pub fn own_file(host: &Host, name: &str) -> PathBuf {
        host.config.join("agents").join(format!("{name}.toml"))
    }

    /// A file of the user's takes the place of a built-in one, but for the default's.
    pub fn find(host: &Host, name: &str) -> Result<Self> {
        let (name, path) = (name.to_lowercase(), Self::own_file(host, &name.to_lowercase()));
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        if is_plain && name != DEFAULT && path.symlink_metadata().is_ok() {
            return Self::parse(&name, &policy_file::read_text(&path)?).with_context(|| format!("can't use {path:?}"));
        }
        Self::built_in(&name)
            .with_context(|| format!("there is no agent {name:?}. Use one of: {}", Self::names(host).join(", ")))
    }

    pub fn built_in(name: &str) -> Option<Self> {
        let (_, text) = BUILT_IN.iter().find(|(known, _)| *known == name)?;
        Some(Self::parse(name, text).expect("it is tested"))
    }

    fn parse(name: &str, text: &str) -> Result<Self> {
        let own = Self { name: name.to_owned(), ..toml::from_str(text)? };
        ensure!(own.version == 1, "this yolo reads descriptions that have `version = 1`");
        ensure!(own.is_default() || !own.start.trim().is_empty(), "it needs a `start` script");
        let is_below = |path: &Path| path.components().all(|part| matches!(part, Component::Normal(_)));
        let mut in_home = own.copied.iter().chain(own.settings.keys()).chain(&own.dotenv_files);
        if let Some(path) = in_home.find(|path| !is_below(path) || path.starts_with("~") || *path == Path::new("")) {
            bail!("write {path:?} from your home, as in \".codex/config.toml\"");
        }
        // Root writes these, so the agent must not be able to put a symlink in their way.
        if let Some(path) = own.files.keys().find(|path| !path.strip_prefix("/etc").is_ok_and(is_below)) {
            bail!("{path:?} under [files] must be in /etc");
        }
        own.policy.check().map_err(anyhow::Error::msg)?;
        Ok(own)
    }

    /// Where the host's program has what the sandbox's has at `path`, which is from the home.
    pub fn on_host(&self, host: &Host, path: &Path) -> PathBuf {
        let moved =
            |(name, usual): (&String, _)| Some(Path::new(&variables::get(name)?).join(path.strip_prefix(usual).ok()?));
        self.moved_by.iter().find_map(moved).filter(|path| path.is_absolute()).unwrap_or(host.home.join(path))
    }

    /// The directories that have its files, from the home.
    pub fn directories(&self) -> BTreeSet<&Path> {
        let files = self.copied.iter().chain(self.settings.keys());
        files.map(|path| path.parent().filter(|above| *above != Path::new("")).unwrap_or(path)).collect()
    }

    /// Whether it is Claude Code, for which the launcher has code too.
    pub fn is_default(&self) -> bool {
        self.name.is_empty() || self.name == DEFAULT
    }

    /// What every sandbox of this agent's may reach.
    pub fn defaults(&self) -> Layer {
        Layer::defaults_with(self.policy.clone())
    }

    /// The variables that sign it in.
    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.policy.credentials.keys().map(|name| name.as_str())
    }

    /// Such as "Set OPENAI_API_KEY".
    pub fn how_to_sign_in(&self) -> String {
        let is_key = |name: &&str| self.login.as_ref().is_none_or(|login| login.credential.as_str() != *name);
        let keys = format!("Set {}", Vec::from_iter(self.keys().filter(is_key)).join(" or "));
        match &self.login {
            Some(_) => format!("{keys}, or run `yolo login --use {}`", self.name),
            None => keys,
        }
    }

    /// The keys that the host's program has stored.
    pub(super) fn read_stored_keys(&self, host: &Host) -> Result<Values> {
        let mut values = Values::new();
        for (name, StoredKey { file, key, unless }) in &self.stored_keys {
            let file = settings_file::read(&self.on_host(host, file))?;
            let is_in_use = unless.as_ref().is_none_or(|other| at(&file, other).is_null());
            values.extend(at(&file, key).as_str().filter(|_| is_in_use).map(|value| (name.clone(), value.to_owned())));
        }
        Ok(values)
    }

    /// Fails if the host's program would take the user's code and key to another host than the sandbox would.
    pub(super) fn check_hosts(&self, host: &Host, directory: &Path, variables: &Values) -> Result<()> {
        let is_on = |value: &String| !["", "0", "false"].contains(&&*value.trim().to_lowercase());
        let set_in =
            |values: &Values| self.other_hosts.iter().find(|name| values.get(*name).is_some_and(is_on)).cloned();
        let mut cause = set_in(variables);
        for name in &self.dotenv_files {
            let above = directory.ancestors().map(|directory| directory.join(name));
            for path in above.chain([self.on_host(host, name)]).filter(|path| path.is_file()) {
                // What yolo can't read, the host's program can't either.
                let values = Values::from_iter(dotenv::values(&fs::read(&path).unwrap_or_default()));
                cause = cause.or(set_in(&values).map(|variable| format!("{variable} in {path:?}")));
            }
        }
        for (path, SettingsFile { only, .. }) in &self.settings {
            let file = settings_file::read(&self.on_host(host, path))?;
            let differs = |key: &str, values: &[String]| {
                let is_listed = |own: &str| values.iter().any(|start| own.starts_with(start));
                !at(&file, key).is_null() && !at(&file, key).as_str().is_some_and(is_listed)
            };
            let found = only.iter().find(|(key, values)| differs(key, values));
            cause = cause.or(found.map(|(key, _)| format!("{key} in ~/{}", path.display())));
        }
        match cause {
            None => Ok(()),
            Some(cause) => bail!(
                "{cause} chooses another way to the model than the one that yolo has for {}, so nothing was started. To use \
                 that way, describe it in {:?}",
                self.name,
                Self::own_file(host, &self.name)
            ),
        }
    }
}

pub fn is_built_in_key(variable: &yolo_policy::Variable) -> bool {
    let has_it = |agent: Description| agent.policy.credentials.contains_key(variable);
    BUILT_IN.iter().any(|(name, text)| Description::parse(name, text).is_ok_and(has_it))
}

/// What an agent is called in a sentence.
pub fn title(name: Option<&str>) -> String {
    let mut letters = name.unwrap_or(DEFAULT).chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_agent_has_its_own_hosts_and_credentials_alone() {
        let policies = BUILT_IN.map(|(name, text)| {
            yolo_policy::Policy::new(vec![Description::parse(name, text).unwrap().defaults()]).explain()
        });
        let having = |text: &str| policies.each_ref().map(|policy| policy.contains(text));
        assert_eq!(having("api.anthropic.com"), [true, false, false, true]);
        assert_eq!(having("platform.claude.com"), [true, false, false, false]);
        assert_eq!(having("OPENAI_API_KEY"), [false, true, false, true]);
        assert_eq!(having("GH_TOKEN"), [true; 4]);
    }

    #[test]
    fn mistake_in_a_description_is_named() {
        for (text, cause) in [
            ("start = 'x'", "version = 1"),
            ("version = 1", "`start`"),
            ("version = 1\nstart = 'x'\ncopied = ['~/.x']", "from your home"),
            ("version = 1\nstart = 'x'\ncopied = ['../x']", "from your home"),
            ("version = 1\nstart = 'x'\nfiles.x = ''", "in /etc"),
            ("version = 1\nstart = 'x'\npolicy.credentials.KEY.hosts = ['*']", "hosts are names"),
            ("version = 1\nstrat = 'x'", "unknown field `strat`"),
        ] {
            assert!(Description::parse("x", text).err().unwrap().to_string().contains(cause), "{text}");
        }
    }
}
