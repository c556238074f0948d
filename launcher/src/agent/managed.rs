//! The managed settings of a sandbox: the organisation's, with the way to the model and yolo's own over them. They
//! outrank a project's settings.

use crate::{
    config::{self, Config, HELPER, Object, is_tuning_in_settings, variables_of},
    spec::{Part, StartupFile},
};
use secrecy::ExposeSecret;
use serde_json::Value;
use std::path::Path;
use yolo_policy::Variable;
use yolo_protocol::{RootStep, variables};
use yolo_secrets::{has_secret, may_be_secret};

const DIRECTORY: &str = "/etc/claude-code";
/// These are in the image too.
const YOLOS_OWN: &str = include_str!("../../../images/rootfs/etc/claude-code/managed-settings.json");
/// The settings whose commands yolo runs on the host.
pub const RUN_ON_HOST: [&str; 4] = ["apiKeyHelper", "awsAuthRefresh", "awsCredentialExport", "gcpAuthRefresh"];

pub fn yolos_own() -> Object {
    serde_json::from_str(YOLOS_OWN).expect("it is tested")
}

pub fn part(config: &Config) -> Part {
    let mut part = Part::default();
    let settings = settings(config, &mut part);
    if settings != yolos_own() {
        // Claude Code reads this directory after the image's file, and adds up the hooks of all that are there.
        add(&mut part, StartupFile::text("managed/managed-settings.d/host.json", Value::from(settings).to_string()));
    }
    let memory = config.claude.managed_directory.as_ref().map(|directory| directory.join("CLAUDE.md"));
    if let Some(path) = memory.filter(|path| path.exists()) {
        add(&mut part, StartupFile::copy("managed/CLAUDE.md", path));
    }
    part
}

/// Shows a start-up file below `managed/` in Claude Code's directory for managed files.
pub fn add(part: &mut Part, file: StartupFile) {
    let path = Path::new(DIRECTORY).join(file.name.strip_prefix("managed").expect("the callers name it so"));
    part.root_steps.push(RootStep::Link { path, target: StartupFile::path(&file.name) });
    part.files.push(file);
}

fn settings(config: &Config, part: &mut Part) -> Object {
    let route = &config.accounts.route;
    let mut settings = config.claude.managed.clone();
    let mut env = variables_of(&settings);
    settings.retain(|key, _| key != "env" && !RUN_ON_HOST.contains(&key.as_str()));
    env.retain(|name, _| {
        !["NODE_EXTRA_CA_CERTS", "SSL_CERT_FILE"].contains(&&**name)
            && !route.has_used(name)
            && !config.variables.for_init.contains_key(name)
            && !variables::PROXIES.contains(&&**name)
    });

    let mut left_out = Vec::new();
    let mut keep = |name: &String, is_kept: bool| {
        left_out.extend((!is_kept).then(|| name.clone()));
        is_kept
    };
    settings.retain(|key, value| {
        keep(key, !["otelHeadersHelper", "proxyAuthHelper"].contains(&&**key) && !has_secret(&value.to_string()))
    });
    env.retain(|name, value| {
        // The sandbox has other paths and other certificates than the host.
        let is_the_hosts = value.starts_with(['/', '~']) || name == "CLAUDE_CODE_CERT_STORE";
        keep(name, !is_the_hosts && (is_tuning_in_settings(name, value) || !may_be_secret(name, value)))
    });
    if !left_out.is_empty() {
        let names = left_out.join(", ");
        part.note(format!("left out of the managed settings, as a secret or a path of your machine: {names}"));
    }
    if settings.get("permissions").is_some_and(|rules| rules["disableBypassPermissionsMode"] == "disable") {
        part.warn(
            "your organisation's managed settings forbid skipping permissions, and they apply in the sandbox too",
        );
    }

    env.extend(route.variables.clone());
    let headers = route.values.get_key_value("ANTHROPIC_CUSTOM_HEADERS").filter(|_| config.has_firewall);
    env.extend(headers.map(|(name, with_placeholders)| (name.clone(), with_placeholders.expose_secret().to_owned())));
    if !env.is_empty() {
        settings.insert("env".into(), Value::from_iter(env));
    }
    if route.credential_names().any(|name| name == HELPER) {
        settings.insert("apiKeyHelper".into(), format!("echo {}", Variable::from_words(HELPER).placeholder()).into());
        part.note("your apiKeyHelper runs on this machine, and the sandbox's proxy holds what it prints");
    }
    if route.elsewhere.is_some() {
        // It would tell Anthropic each host that is fetched, and fail, since Anthropic's API is closed.
        settings.insert("skipWebFetchPreflight".into(), true.into());
    }
    config::merge(&mut settings, yolos_own());
    settings
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn organisations_settings_stay_but_for_secrets_and_what_yolo_needs() {
        let mut config = Config::default();
        config.claude.managed = serde_json::from_value(json!({
            "permissions": { "deny": ["WebSearch"] }, "cleanupPeriodDays": 7, "awsAuthRefresh": "aws sso login",
            "env": {
                "OTEL_METRICS_EXPORTER": "otlp", "MAX_THINKING_TOKENS": 77,
                "OTEL_EXPORTER_OTLP_HEADERS": "a=b", "NODE_EXTRA_CA_CERTS": "/etc/ca.pem", "HTTPS_PROXY": "proxy",
            },
        }))
        .unwrap();
        let mut expected = Value::from(yolos_own());
        expected["permissions"] = json!({ "deny": ["WebSearch"] });
        expected["env"] = json!({ "OTEL_METRICS_EXPORTER": "otlp", "MAX_THINKING_TOKENS": "77" });
        assert_eq!(Value::from(settings(&config, &mut Part::default())), expected);
    }

    #[test]
    fn sandbox_gets_no_further_file_where_there_is_nothing_to_manage() {
        assert_eq!(part(&Config::default()).files.len(), 0);
    }
}
