use super::*;
use crate::config::claude::ClaudeFiles;
use anyhow::Result;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

const AWS_CONFIG: &str =
    "[default]\nregion = eu-west-1\n\n[profile work] # mine\r\nsso_region = x\r\nregion=ap-south-1\r\n";

/// `variables` are like `A=1,B=2`.
fn chosen_with(variables: &str, settings: Value) -> Result<Route> {
    let pairs = variables.split(',').filter_map(|pair| pair.split_once('='));
    choose(&Inputs {
        variables: &pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        claude: &ClaudeFiles { settings: serde_json::from_value(settings)?, ..ClaudeFiles::default() },
        project: &Default::default(),
        commanded: Vec::new(),
        aws_config: &|| AWS_CONFIG.to_owned(),
        has_firewall: !variables.contains("YOLO_NO_FIREWALL"),
        uses_host_login: false,
    })
}

fn chosen(variables: &str) -> Route {
    chosen_with(variables, json!({})).unwrap()
}

fn hosts(route: &Route) -> Vec<String> {
    route.hosts.iter().map(ToString::to_string).collect()
}

fn commands(route: &Route) -> Vec<String> {
    route.commands.iter().map(|command| command.words.join(" ")).collect()
}

#[test]
fn with_nothing_set_the_policy_gains_nothing() {
    for variables in [
        "",
        "CLAUDE_CODE_USE_BEDROCK=0",
        "CLAUDE_CODE_USE_POWERSHELL_TOOL=1",
        "ANTHROPIC_BASE_URL=https://api.anthropic.com/",
    ] {
        assert!(chosen(variables).layer().is_none(), "{variables}");
    }
}

#[test]
fn gateway_on_localhost_becomes_a_port_of_the_users_machine() {
    for name in ["localhost", "127.0.0.1", "[::1]", "0.0.0.0"] {
        let route = chosen(&format!("ANTHROPIC_BASE_URL=http://{name}:4000/"));
        assert_eq!(hosts(&route), ["host:4000"]);
        assert_eq!(route.variables["ANTHROPIC_BASE_URL"], "http://host:4000");
    }
}

#[test]
fn way_that_a_sandbox_cannot_take_is_refused_with_its_cause() {
    for (variables, cause) in [
        ("ANTHROPIC_BASE_URL=http://llm.example.com", "plain HTTP"),
        ("ANTHROPIC_BASE_URL=https://me:word@llm.example.com", "password"),
        ("ANTHROPIC_BASE_URL=https://192.0.2.1", "has a name"),
        ("ANTHROPIC_BASE_URL=localhost:4000", "write it like"),
        ("ANTHROPIC_CUSTOM_HEADERS=no colon", "line 1"),
        ("CLAUDE_CODE_USE_MANTLE=true", "CLAUDE_CODE_USE_MANTLE is set"),
        ("CLAUDE_CODE_CLIENT_CERT=/me.pem", "mutual TLS"),
        ("CLAUDE_CODE_USE_VERTEX=1,GOOGLE_CLOUD_PROJECT=other", "ANTHROPIC_VERTEX_PROJECT_ID"),
        ("CLAUDE_CODE_USE_FOUNDRY=1", "ANTHROPIC_FOUNDRY_RESOURCE"),
        ("CLAUDE_CODE_USE_FOUNDRY=1,ANTHROPIC_FOUNDRY_RESOURCE=r,AZURE_CLIENT_SECRET=s", "az login"),
        ("CLAUDE_CODE_USE_BEDROCK=1,AWS_REGION=example.com/", "not a plain name"),
        ("CLAUDE_CODE_USE_BEDROCK=1,YOLO_NO_FIREWALL=1", "needs yolo's proxy"),
    ] {
        let error = chosen_with(variables, json!({})).err().map(|error| format!("{error:#}")).unwrap_or_default();
        assert!(error.contains(cause), "{variables}: {error}");
    }
}

#[test]
fn only_the_secret_values_of_custom_headers_are_held() {
    let route = chosen("ANTHROPIC_CUSTOM_HEADERS=X-Team: blue\r\ncf-aig-authorization:Bearer word");
    let headers = route.values["ANTHROPIC_CUSTOM_HEADERS"].expose_secret();
    assert_eq!(headers, "X-Team: blue\ncf-aig-authorization: yolo-placeholder-for-YOLO_HEADER_2");
    assert_eq!(route.values["YOLO_HEADER_2"].expose_secret(), "Bearer word");
}

#[test]
fn bedrock_takes_its_credential_in_claude_codes_order() {
    const KEY: &str = "CLAUDE_CODE_USE_BEDROCK=1,AWS_ACCESS_KEY_ID=id,AWS_SECRET_ACCESS_KEY=secret";
    let export = || json!({ "awsCredentialExport": "export", "apiKeyHelper": "unused" });
    let with_token = chosen_with(&format!("{KEY},AWS_BEARER_TOKEN_BEDROCK=token"), export()).unwrap();
    assert_eq!((with_token.commands.len(), with_token.values.len()), (0, 0));
    assert_eq!(commands(&chosen_with(KEY, export()).unwrap()), ["/bin/sh -c export"]);
    let with_profile = chosen(&format!("{KEY},AWS_PROFILE=work"));
    assert_eq!(commands(&with_profile), ["aws configure export-credentials --format=process --profile=work"]);
    assert_eq!(chosen(KEY).values["AWS_BEARER_TOKEN_BEDROCK"].expose_secret(), "id secret");
}

#[test]
fn bedrocks_region_is_the_variables_and_then_the_profiles() {
    for (variables, region) in [
        ("AWS_REGION=us-west-2", "us-west-2"),
        ("AWS_PROFILE=work", "ap-south-1"),
        ("", "eu-west-1"),
        ("AWS_PROFILE=x", "us-east-1"),
    ] {
        let route = chosen(&format!("CLAUDE_CODE_USE_BEDROCK=1,CLAUDE_CODE_USE_VERTEX=1,{variables}"));
        assert_eq!(hosts(&route), ["bedrock-runtime", "bedrock"].map(|name| format!("{name}.{region}.amazonaws.com")));
    }
}

#[test]
fn vertex_has_a_host_for_each_region_and_one_project() {
    let route = chosen(
        "CLAUDE_CODE_USE_VERTEX=1,ANTHROPIC_VERTEX_PROJECT_ID=mine,CLOUD_ML_REGION=global,VERTEX_REGION_A=eu,VERTEX_REGION_B=us-east5",
    );
    let expected =
        ["aiplatform", "aiplatform.eu.rep", "us-east5-aiplatform"].map(|name| format!("{name}.googleapis.com"));
    assert_eq!(hosts(&route), expected);
    assert_eq!(route.model.unwrap().path, "/v1/projects/mine");
}

#[test]
fn gateway_in_front_of_a_cloud_takes_the_gateways_keys_and_no_clouds() {
    let variables = "CLAUDE_CODE_USE_BEDROCK=1,CLAUDE_CODE_SKIP_BEDROCK_AUTH=1,ANTHROPIC_BEDROCK_BASE_URL=https://llm.example.com/b";
    let route = chosen_with(variables, json!({ "apiKeyHelper": "helper" })).unwrap();
    assert_eq!(hosts(&route), ["llm.example.com"]);
    assert_eq!(Vec::from_iter(route.credential_names()), ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", HELPER]);
    assert_eq!(commands(&route), ["/bin/sh -c helper"]);
}
