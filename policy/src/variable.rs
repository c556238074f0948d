//! The name of an environment variable.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Variable(String);

impl Variable {
    /// A name of yolo's own making. Each character that a name can't have becomes an underscore.
    pub fn from_words(words: &str) -> Self {
        let name = words.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        Self::try_from(name).expect("yolo's own names start with a letter")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// What the agent sees in place of the value.
    pub fn placeholder(&self) -> String {
        format!("yolo-placeholder-for-{}", self.0)
    }
}

impl TryFrom<String> for Variable {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if is_name { Ok(Self(name)) } else { Err(format!("{name:?} is not the name of a variable")) }
    }
}
