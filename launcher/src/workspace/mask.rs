//! Which files of a workspace are masked, and with what of the user's policy. `yolo_secrets::mask` does the masking.

use super::table;
use crate::config::{Config, Secrets};
use anyhow::{Error, Result, ensure};
use std::{collections::BTreeSet, io::Read};
use yolo_policy::Layer;
use yolo_protocol::variables;
pub use yolo_secrets::mask::{MAX_BYTES, has_placeholder};
use yolo_secrets::{dotenv::value_of, mask, names::is_file_for_secrets};
use yolo_sync::{RelPath, Root, folded};

/// Whether this is a file in which people keep secrets, under any letter case.
pub fn may_apply_to(path: &RelPath) -> bool {
    let path = path.folded();
    is_file_for_secrets(&String::from_utf8_lossy(path.name()))
        || (table::reason_for(&path, false).is_some() && !path.name().ends_with(b".md"))
}

/// A quick test, which each name in such a file's path would fail only if `may_apply_to` does.
pub fn may_be_in_path(name: &[u8]) -> bool {
    let name = folded(name);
    is_file_for_secrets(&name) || table::starts_with(name.as_bytes())
}

/// The first `MAX_BYTES` of a file, if it can be read.
pub fn read(root: &Root, path: &RelPath) -> Option<Vec<u8>> {
    let mut text = Vec::new();
    root.file(path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut text)).ok().map(|_| text)
}

pub struct Masker(mask::Masker);

impl Masker {
    pub fn new(layers: &[Layer]) -> Self {
        let credentials = layers.iter().flat_map(|layer| layer.content.credentials.keys());
        Self(mask::Masker {
            credentials: credentials.map(|name| name.as_str().to_owned()).collect(),
            patterns: layers.iter().flat_map(|layer| layer.content.secrets.patterns.clone()).collect(),
        })
    }

    /// The values that the files with these `texts` give to credentials which the user's environment does not set.
    pub fn credentials_in(&self, texts: &[Vec<u8>], config: &Config) -> Result<Secrets> {
        let is_wanted = |name: &&str| config.has_firewall && !config.variables.for_init.contains_key(*name);
        let mut secrets = Secrets::new();
        for name in self
            .0
            .credentials
            .iter()
            .map(String::as_str)
            .filter(is_wanted)
            .filter(|name| !config.agent.keys().any(|key| key == *name))
        {
            let mut values: BTreeSet<_> = texts.iter().filter_map(|text| value_of(text, name)).collect();
            // An agent can add a file, and must not get the proxy to hold a stranger's token in place of the user's.
            ensure!(
                values.len() <= 1,
                "this project's files give {name} different values. Set the right one in your environment"
            );
            secrets.extend(values.pop_first().map(|value| ([variables::FOR_AGENT, name].concat(), value.into())));
        }
        Ok(secrets)
    }

    /// `None` if `text` has no secret.
    pub fn mask(&self, text: &[u8]) -> Option<Vec<u8>> {
        self.0.mask(text)
    }

    /// Puts each secret of `real` back in `edited`, which was made from its masked text.
    pub fn unmask(&self, edited: &[u8], real: &[u8]) -> Result<Vec<u8>> {
        self.0.unmask(edited, real).map_err(Error::msg)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credential_of_the_policy_is_masked() {
        let masker = Masker::new(&[Layer::from_toml("a file", "credentials.OWN.hosts = ['example.com']").unwrap()]);
        assert_eq!(masker.mask(b"OWN=word").unwrap(), b"OWN=yolo-placeholder-for-OWN");
    }

    #[test]
    fn settings_and_an_editors_temp_files_may_be_masked_under_any_letter_case_and_sources_are_not() {
        let applies = |path: &str| {
            let path = RelPath::new(path).unwrap();
            assert!(path.names().any(may_be_in_path) || !may_apply_to(&path), "{path:?}");
            may_apply_to(&path)
        };
        for path in [".ENV", "a/.Mcp.json", ".claude/settings.local.json", "#.env#", ".npmrc~", ".env.swp", "sedAb12Cd"]
        {
            assert!(applies(path), "{path}");
        }
        for path in ["secrets.py", "settings.json", ".claude/commands/a.md", "README"] {
            assert!(!applies(path), "{path}");
        }
    }
}
