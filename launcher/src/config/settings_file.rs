//! Reads the files in which other programs keep their settings.

use anyhow::{Context, Result};
use serde_json::Value;
use std::path::Path;
use yolo_protocol::policy_file;

/// A file of TOML, or of JSON that may have comments. One that is missing is `null`.
pub fn read(path: &Path) -> Result<Value> {
    let read = || -> Result<Value> {
        let text = policy_file::read_text(path)?;
        if is_toml(path) {
            return Ok(toml::from_str(&text)?);
        }
        Ok(jsonc_parser::parse_to_serde_value(&text, &Default::default())?.unwrap_or_default())
    };
    if path.exists() { read().with_context(|| format!("can't read {path:?}")) } else { Ok(Value::Null) }
}

pub fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "toml")
}

/// `dotted` has the keys that lead to the value, such as `tokens.access_token`.
pub fn at<'a>(file: &'a Value, dotted: &str) -> &'a Value {
    dotted.split('.').fold(file, |value, key| &value[key])
}
