//! The values of the credentials that the proxy holds. The host may replace one at any time.

use crate::anthropic::subscription::Subscription;
use anyhow::{Result, ensure};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use yolo_policy::{Credential, Policy, Variable};
use yolo_protocol::{Credentials, Secret, variables};
use yolo_secrets::Scanner;

/// How many values of one credential are known. One that has been replaced may still be valid.
const REMEMBERED: usize = 16;
/// A shorter word of a value is no secret by itself, such as `Bearer`.
const MIN_WORD_LENGTH: usize = 12;

/// What the proxy starts with: those of the policy's credentials that are set in the environment.
#[derive(Serialize, Deserialize)]
pub struct HeldCredentials {
    pub values: Credentials,
    pub(crate) subscription: Subscription,
}

impl HeldCredentials {
    pub fn from_environment(policy: &Policy, signs_in: bool) -> Result<Self> {
        let mut values = Credentials::new();
        for (name, credential) in &policy.credentials {
            // One from a file in the workspace has the prefix, so that it means nothing to the engine. Such a file
            // does not choose the account that the conversation goes to at a gateway or a cloud.
            let from_file = variables::get(&[variables::FOR_AGENT, name.as_str()].concat());
            let value = variables::get(name.as_str()).or(from_file.filter(|_| credential.model.is_none()));
            let Some(value) = value.as_deref().map(Secret::from) else { continue };
            ensure!(value.fits_in_a_header(), "{} has a character that no header can carry", name.as_str());
            values.insert(name.clone(), value);
        }
        Ok(Self { values, subscription: Subscription::from_environment(signs_in) })
    }
}

/// The recent values of each credential, and a scanner that knows them all.
#[derive(Default)]
pub struct Held {
    /// The newest is first.
    values: BTreeMap<Variable, Vec<Secret>>,
    pub scanner: Scanner,
}

impl Held {
    pub fn with(&self, newest: Credentials, policy: &Policy) -> Self {
        let mut values = self.values.clone();
        for (name, value) in newest {
            let recent = values.entry(name).or_default();
            recent.retain(|earlier| *earlier != value);
            recent.insert(0, value);
            recent.truncate(REMEMBERED);
        }
        let scanner = policy.scanner(values.values().flatten().flat_map(secrets_in));
        Self { values, scanner }
    }

    pub fn newest(&self, name: &Variable) -> Option<&str> {
        self.values.get(name)?.first().map(Secret::expose_secret)
    }

    /// The texts that a response from the credential's hosts must not show.
    pub fn to_mask(&self, name: &Variable, credential: &Credential) -> impl Iterator<Item = &str> + use<'_> {
        // A local gateway often takes any word for a key. To mask that word would damage the code that the model writes.
        // So it is with a short value that an MCP server's header takes from a variable.
        let may_be_a_word = credential.model.is_some() || name.as_str().starts_with("YOLO_MCP_");
        let min_length = if may_be_a_word { MIN_WORD_LENGTH } else { 0 };
        self.values.get(name).into_iter().flatten().flat_map(secrets_in).filter(move |text| text.len() >= min_length)
    }
}

/// The value, and its long words: it may be a whole header, or the parts of an AWS key.
fn secrets_in(value: &Secret) -> impl Iterator<Item = &str> {
    let whole = value.expose_secret();
    whole.split(' ').filter(|word| (MIN_WORD_LENGTH..whole.len()).contains(&word.len())).chain([whole])
}
