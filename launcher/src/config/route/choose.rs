//! Chooses the way that the host's Claude Code would take, or says why a sandbox can't take it.

use super::{
    clouds,
    inputs::{Inputs, decides_route},
    way::{KEYS, Route},
};
use crate::config::{claude::Values, command::HostCommand};
use anyhow::{Context, Result, bail, ensure};
use std::time::Duration;
use yolo_policy::{ANTHROPIC_API, Api, Model, Target, Variable};
use yolo_secrets::may_be_secret;

/// The credential that `apiKeyHelper` prints.
pub const HELPER: &str = "YOLO_API_KEY_HELPER";
const CUSTOM_HEADERS: &str = "ANTHROPIC_CUSTOM_HEADERS";

type Cloud = fn(&Inputs<'_>) -> Result<Route>;
/// In Claude Code's order of precedence.
const CLOUDS: [(&str, Cloud); 3] = [
    ("CLAUDE_CODE_USE_BEDROCK", clouds::bedrock),
    ("CLAUDE_CODE_USE_FOUNDRY", clouds::foundry),
    ("CLAUDE_CODE_USE_VERTEX", clouds::vertex),
];

pub fn choose(inputs: &Inputs<'_>) -> Result<Route> {
    check_is_supported(inputs)?;
    let cloud = CLOUDS.iter().find(|(switch, _)| inputs.is_on(switch));
    let mut route = match cloud {
        Some((switch, route)) => route(inputs).with_context(|| format!("{switch} is set"))?,
        None => anthropic_or_gateway(inputs)?,
    };
    if route.elsewhere.is_some() {
        for (switch, _) in CLOUDS {
            route.set(switch, if cloud.is_some_and(|(chosen, _)| *chosen == switch) { "1" } else { "0" });
        }
    }
    if !route.has_cloud_credential {
        add_keys(&mut route, inputs)?;
    }
    add_custom_headers(&mut route, inputs)?;
    let is_on_this_machine = route.hosts.iter().any(|host| host.target == Target::Host);
    ensure!(
        inputs.has_firewall || !(route.is_cloud || is_on_this_machine || !route.commands.is_empty()),
        "your way to the model needs yolo's proxy, which YOLO_NO_FIREWALL turns off. Unset that"
    );
    Ok(route)
}

fn check_is_supported(inputs: &Inputs<'_>) -> Result<()> {
    const CANNOT: &str = "yolo can't reach the model that way, and will not use another in its place";
    let is_other_provider = |name: &&String| {
        name.starts_with("CLAUDE_CODE_USE_")
            && decides_route(name)
            && inputs.is_on(name)
            && !CLOUDS.iter().any(|(switch, _)| switch == name)
    };
    if let Some(name) = inputs.variables.keys().find(is_other_provider) {
        bail!("{name} is set. {CANNOT}. It knows gateways, Bedrock, Vertex and Foundry");
    }
    let has_key = KEYS.iter().any(|name| inputs.has_credential(name)) || inputs.setting("apiKeyHelper").is_some();
    for (name, counts, why) in [
        ("CLAUDE_CODE_CLIENT_CERT", true, "the proxy has no mutual TLS"),
        ("ANTHROPIC_UNIX_SOCKET", true, "the sandbox does not get that socket"),
        ("ANTHROPIC_PROFILE", !has_key, "the agent would hold that profile's login"),
        ("ANTHROPIC_FEDERATION_RULE_ID", !has_key, "the agent would hold the identity token"),
    ] {
        ensure!(!counts || inputs.get(name).is_none(), "{name} is set, and {why}. {CANNOT}");
    }
    for key in ["customHeadersHelper", "forceLoginGatewayUrl", "policyHelper", "policyHelpers"] {
        let is_set = [&inputs.claude.managed, &inputs.claude.settings].iter().any(|file| file.contains_key(key));
        ensure!(!is_set, "Claude Code's settings have {key}, which yolo can't apply in a sandbox");
    }
    Ok(())
}

fn anthropic_or_gateway(inputs: &Inputs<'_>) -> Result<Route> {
    let Some(base) = inputs.base_url("ANTHROPIC_BASE_URL")?.filter(|base| !base.is_anthropics()) else {
        return Ok(Route { hosts: vec![ANTHROPIC_API.parse()?], ..Route::default() });
    };
    let mut route = Route {
        elsewhere: Some(format!("the gateway at {}", base.entry)),
        hosts: vec![base.entry.clone()],
        model: Some(Model::new(Api::Anthropic, base.url.path())),
        ..Route::default()
    };
    route.set("ANTHROPIC_BASE_URL", base.as_str());
    Ok(route)
}

/// Claude Code in the sandbox has a placeholder for each of these, and chooses among them as it does on the host.
fn add_keys(route: &mut Route, inputs: &Inputs<'_>) -> Result<()> {
    if route.elsewhere.is_some() {
        route.admit("ANTHROPIC_API_KEY");
        route.admit("ANTHROPIC_AUTH_TOKEN");
    }
    let script = inputs.setting("apiKeyHelper").filter(|_| route.is_cloud || !inputs.uses_host_login);
    let Some(script) = script else { return Ok(()) };
    const LIFETIME: &str = "CLAUDE_CODE_API_KEY_HELPER_TTL_MS";
    let milliseconds = inputs.get(LIFETIME).map(str::parse).transpose().context(format!("{LIFETIME} is no number"))?;
    route.admit(HELPER);
    route.commands.push(HostCommand {
        refresh: milliseconds.map(Duration::from_millis),
        ..HostCommand::shell(Variable::from_words(HELPER), "apiKeyHelper", script)
    });
    Ok(())
}

fn add_custom_headers(route: &mut Route, inputs: &Inputs<'_>) -> Result<()> {
    let Some(text) = inputs.get(CUSTOM_HEADERS) else { return Ok(()) };
    let (mut lines, mut plain) = (Vec::new(), Values::new());
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        let header = line.split_once(':').map(|(name, value)| (name.trim(), value.trim()));
        let header = header.filter(|(name, _)| http::HeaderName::try_from(*name).is_ok());
        let (name, value) =
            header.with_context(|| format!("line {number} of {CUSTOM_HEADERS} is not like `Name: value`"))?;
        if !inputs.has_firewall || value.is_empty() || !may_be_secret(name, value) {
            lines.push(format!("{name}: {value}"));
            plain.insert(name.to_owned(), value.to_owned());
            continue;
        }
        ensure!(
            !name.eq_ignore_ascii_case("proxy-authorization"),
            "{CUSTOM_HEADERS}: the proxy does not forward {name}"
        );
        let credential = format!("YOLO_HEADER_{number}");
        route.admit(&credential).header = Some(name.to_owned());
        lines.push(format!("{name}: {}", Variable::from_words(&credential).placeholder()));
        route.values.insert(credential, value.into());
    }
    for model in route.credentials.values_mut().filter_map(|credential| credential.model.as_mut()) {
        model.headers.clone_from(&plain);
    }
    // It may have had a secret in it, so it travels as credentials do, and no flag that sets it is stored.
    route.values.insert(CUSTOM_HEADERS.to_owned(), lines.join("\n").into());
    Ok(())
}
