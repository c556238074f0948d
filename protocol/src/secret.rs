//! Credentials on their way from the launcher to the proxy.

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, Serializer};
use std::collections::BTreeMap;
use yolo_policy::Variable;

/// The value of each credential.
pub type Credentials = BTreeMap<Variable, Secret>;

/// It is serialised as a plain string, because it must reach another process. It has no `Debug`, so that it is not
/// printed by mistake.
#[derive(Clone, Deserialize)]
#[serde(transparent)]
pub struct Secret(SecretString);

impl Secret {
    pub fn is_empty(&self) -> bool {
        self.expose_secret().is_empty()
    }

    pub fn fits_in_a_header(&self) -> bool {
        self.expose_secret().bytes().all(|byte| (b' '..=b'~').contains(&byte))
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl ExposeSecret<str> for Secret {
    fn expose_secret(&self) -> &str {
        self.0.expose_secret()
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.expose_secret() == other.expose_secret()
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.expose_secret())
    }
}
