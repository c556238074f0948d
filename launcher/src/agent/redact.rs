//! Takes the secrets out of settings whose form yolo does not know.

use super::mcp::{is_reference, may_hold_a_secret};
use crate::config::Object;
use serde_json::Value;
use yolo_secrets::may_be_secret;

/// A variable or a header that may be a secret goes alone. Any other secret takes its table with it, since a server that
/// lacks its arguments would be a broken setting. `path` names the table, and has a dot at its end.
pub fn drop_secrets(table: &mut Object, path: &str, left_out: &mut Vec<String>) {
    let is_for_variables =
        |path: &str| ["env.", "environment.", "headers.", "variables."].iter().any(|end| path.ends_with(end));
    table.retain(|key, value| {
        let own_path = format!("{path}{key}.");
        let is_secret = match value {
            Value::String(text) if is_for_variables(path) => !only_names_one(key, text) && may_be_secret(key, text),
            Value::Object(fields) => {
                !is_for_variables(&own_path)
                    && fields.iter().any(|(key, value)| !value.is_object() && has_secret(key, value))
            }
            _ => has_secret(key, value),
        };
        match value {
            _ if is_secret => left_out.push(format!("{path}{key}, which may have a secret")),
            Value::Object(fields) => drop_secrets(fields, &own_path, left_out),
            _ => {}
        }
        !is_secret
    });
}

/// Whether the value stands for a variable, which may then be a credential's placeholder.
fn only_names_one(key: &str, text: &str) -> bool {
    let is_name = |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    is_reference(&text.replace("{env:", "${"))
        || text.strip_prefix('$').is_some_and(is_name)
        || (key.ends_with("_env_var") && is_name(text))
}

fn has_secret(key: &str, value: &Value) -> bool {
    match value {
        Value::String(text) if only_names_one(key, text) => false,
        // Prose is no command line.
        Value::String(text)
            if ["instructions", "prompt", "Prompt", "description", "template"].iter().any(|end| key.ends_with(end)) =>
        {
            yolo_secrets::has_secret(text)
        }
        Value::String(text) => may_hold_a_secret(&[&format!("--{key}"), text]),
        Value::Array(items) => {
            may_hold_a_secret(&Vec::from_iter(items.iter().filter_map(Value::as_str)))
                || items.iter().any(|item| has_secret(key, item))
        }
        Value::Object(fields) => fields.iter().any(|(key, value)| has_secret(key, value)),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn names_of_variables_and_prose_stay() {
        let variables = json!({ "A_TOKEN": "${OWN}", "B_TOKEN": "$OWN", "C_TOKEN": "Bearer {env:OWN}" });
        let mut settings = json!({
            "developer_instructions": "Key rules: be brief",
            "servers": {"own": {"bearer_token_env_var": "OWN_TOKEN", "env": variables}},
        });
        let mut left_out = Vec::new();
        drop_secrets(settings.as_object_mut().unwrap(), "", &mut left_out);
        assert_eq!(left_out, [""; 0]);
    }

    #[test]
    fn secret_goes_with_its_variable_or_else_with_its_table() {
        let token = format!("ghp_{}", "k7Qz2Xw9Lm4R".repeat(3));
        let mut settings = json!({
            "model": "claude-sonnet-4-5-20250929",
            "model_auto_compact_token_limit": 9,
            "instructions": format!("use {token}"),
            "servers": {
                "plain": {"command": "x", "env": {"DEBUG": "1", "API_KEY": "short"}, "http_headers": {"Cookie": "a=0123456789abcdefghijk"}},
                "flag": {"command": "x", "args": ["--password", "short"]},
                "path": {"url": "https://example.com/0123456789abcdefghijklmnop/mcp"},
                "login": {"url": "https://example.com", "oauth": {"clientSecret": "short"}},
            },
        });
        let mut left_out = Vec::new();
        drop_secrets(settings.as_object_mut().unwrap(), "", &mut left_out);
        let servers = json!({
            "plain": {"command": "x", "env": {"DEBUG": "1"}, "http_headers": {}},
            "login": {"url": "https://example.com"},
        });
        assert_eq!(
            settings,
            json!({"model": "claude-sonnet-4-5-20250929", "model_auto_compact_token_limit": 9, "servers": servers})
        );
        assert_eq!(left_out.len(), 6);
    }
}
