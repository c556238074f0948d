//! Each cloud's hosts, and where its credential comes from.

use super::{inputs::Inputs, way::Route};
use crate::config::command::{HostCommand, Output};
use anyhow::{Context, Result, anyhow, ensure};
use std::time::Duration;
use yolo_policy::{Api, BaseUrl, Entry, Model, Variable};

pub fn bedrock(inputs: &Inputs<'_>) -> Result<Route> {
    // Claude Code sends this one as a bearer token. Where it stands for an AWS key, the proxy signs the request.
    const TOKEN: &str = "AWS_BEARER_TOKEN_BEDROCK";
    const SMALL_REGION: &str = "ANTHROPIC_SMALL_FAST_MODEL_AWS_REGION";
    let profile = inputs.get("AWS_PROFILE");
    let region = inputs.word("AWS_REGION")?.or(inputs.word("AWS_DEFAULT_REGION")?).map(str::to_owned);
    let region = region.or_else(|| region_of_profile(&(inputs.aws_config)(), profile.unwrap_or("default")));
    let region = region.as_deref().unwrap_or("us-east-1");
    let small_region = inputs.word(SMALL_REGION)?;

    let mut base =
        inputs.base_url("ANTHROPIC_BEDROCK_BASE_URL")?.or(inputs.base_url("AWS_ENDPOINT_URL_BEDROCK_RUNTIME")?);
    if base.is_none() && inputs.is_on("AWS_USE_FIPS_ENDPOINT") {
        base = Some(url(&format!("https://bedrock-runtime-fips.{region}.amazonaws.com"))?);
    }
    let runtimes =
        [region].into_iter().chain(small_region).map(|region| format!("bedrock-runtime.{region}.amazonaws.com"));
    let hosts = runtimes.chain([format!("bedrock.{region}.amazonaws.com")]);
    let mut route = cloud("Amazon Bedrock", Api::Bedrock, ("ANTHROPIC_BEDROCK_BASE_URL", base), hosts, "")?;
    route.set("AWS_REGION", region);
    route.variables.extend(small_region.map(|region| (SMALL_REGION.to_owned(), region.to_owned())));

    if inputs.has_credential(TOKEN) {
        route.admit(TOKEN);
        return Ok(route);
    }
    if skips_authentication(&mut route, inputs, "CLAUDE_CODE_SKIP_BEDROCK_AUTH") {
        return Ok(route);
    }
    if let Some(model) = &mut route.admit(TOKEN).model {
        model.aws_region = Some(region.to_owned());
    }
    // As in the AWS SDK that Claude Code has, a profile outranks a key in the environment.
    let key = inputs.get("AWS_ACCESS_KEY_ID").zip(inputs.get("AWS_SECRET_ACCESS_KEY")).filter(|_| profile.is_none());
    let mut command = match (inputs.setting("awsCredentialExport"), key) {
        (Some(script), _) => HostCommand::shell(Variable::from_words(TOKEN), "awsCredentialExport", script),
        (None, Some((id, secret))) => {
            let parts: Vec<_> = [id, secret].into_iter().chain(inputs.get("AWS_SESSION_TOKEN")).collect();
            route.values.insert(TOKEN.to_owned(), parts.join(" ").into());
            return Ok(route);
        }
        (None, None) => {
            let mut command = HostCommand::program(TOKEN, "aws configure export-credentials", Output::Aws);
            command.words.push("--format=process".to_owned());
            let profile = profile.map(|profile| format!("--profile={profile}"));
            command.words.extend(profile.clone());
            let check = ["aws", "sts", "get-caller-identity", &format!("--region={region}")].map(str::to_owned);
            command.check = inputs.setting("awsAuthRefresh").map(|_| check.into_iter().chain(profile).collect());
            command
        }
    };
    command.output = Output::Aws;
    command.sign_in = inputs.setting("awsAuthRefresh").map(str::to_owned);
    route.commands.push(command);
    Ok(route)
}

pub fn vertex(inputs: &Inputs<'_>) -> Result<Route> {
    const PROJECT: &str = "ANTHROPIC_VERTEX_PROJECT_ID";
    const SKIP: &str = "CLAUDE_CODE_SKIP_VERTEX_AUTH";
    const TOKEN: &str = "ANTHROPIC_AUTH_TOKEN";
    // Claude Code does not take the project from Google's own variables.
    let project = inputs
        .word(PROJECT)?
        .with_context(|| format!("set {PROJECT}, since your token may go to that project alone"))?;
    let mut regions = vec![("CLOUD_ML_REGION", inputs.word("CLOUD_ML_REGION")?.unwrap_or("us-east5"))];
    for name in inputs.variables.keys().filter(|name| name.starts_with("VERTEX_REGION_")) {
        regions.extend(inputs.word(name)?.map(|region| (name.as_str(), region)));
    }
    let hosts = regions.iter().map(|(_, region)| match *region {
        "global" => "aiplatform.googleapis.com".to_owned(),
        "us" | "eu" => format!("aiplatform.{region}.rep.googleapis.com"),
        _ => format!("{region}-aiplatform.googleapis.com"),
    });
    let base = ("ANTHROPIC_VERTEX_BASE_URL", inputs.base_url("ANTHROPIC_VERTEX_BASE_URL")?);
    let mut route = cloud("Google Vertex AI", Api::Vertex, base, hosts, "/v1")?;
    // Anyone can give the user access to a project of their own, and read what is sent to the model there.
    if let Some(model) = &mut route.model {
        model.path += &format!("/projects/{project}");
    }
    for (name, value) in regions.into_iter().chain([(PROJECT, project)]) {
        route.set(name, value);
    }
    if !skips_authentication(&mut route, inputs, SKIP) {
        // With this switch, Claude Code sends `TOKEN` in place of a token that it gets from Google itself.
        route.set(SKIP, "1");
        route.admit(TOKEN);
        route.commands.push(HostCommand {
            refresh: Some(Duration::from_secs(120)),
            sign_in: inputs.setting("gcpAuthRefresh").map(str::to_owned),
            ..HostCommand::program(TOKEN, "gcloud auth application-default print-access-token", Output::Token)
        });
    }
    Ok(route)
}

pub fn foundry(inputs: &Inputs<'_>) -> Result<Route> {
    const BASE_URL: &str = "ANTHROPIC_FOUNDRY_BASE_URL";
    const RESOURCE: &str = "ANTHROPIC_FOUNDRY_RESOURCE";
    const TOKEN: &str = "ANTHROPIC_FOUNDRY_AUTH_TOKEN";
    const KEY: &str = "ANTHROPIC_FOUNDRY_API_KEY";
    let (base, resource) = (inputs.base_url(BASE_URL)?, inputs.word(RESOURCE)?);
    ensure!(base.is_some() || resource.is_some(), "set {RESOURCE} or {BASE_URL}");
    let resource = resource.filter(|_| base.is_none());
    let host = resource.map(|resource| format!("{resource}.services.ai.azure.com"));
    let mut route = cloud("Microsoft Foundry", Api::Foundry, (BASE_URL, base), host.into_iter(), "/anthropic")?;
    route.variables.extend(resource.map(|resource| (RESOURCE.to_owned(), resource.to_owned())));
    route.admit(TOKEN);
    route.admit(KEY);
    if inputs.has_credential(TOKEN)
        || inputs.has_credential(KEY)
        || skips_authentication(&mut route, inputs, "CLAUDE_CODE_SKIP_FOUNDRY_AUTH")
    {
        return Ok(route);
    }
    // Claude Code would take these before the login of `az`, which may be another account.
    for name in ["AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_FEDERATED_TOKEN_FILE"] {
        ensure!(
            inputs.get(name).is_none(),
            "yolo gets its token from `az`, which does not read {name}. Run `az login --service-principal`, and unset that"
        );
    }
    let mut command = HostCommand::program(TOKEN, "az account get-access-token", Output::Azure);
    command.words.extend(["--resource=https://cognitiveservices.azure.com", "--output=json"].map(str::to_owned));
    route.commands.push(command);
    Ok(route)
}

/// `hosts` and `path` are the cloud's own. A base URL, which comes with its variable's name, replaces them.
fn cloud(
    name: &str,
    api: Api,
    (variable, base): (&str, Option<BaseUrl>),
    hosts: impl Iterator<Item = String>,
    path: &str,
) -> Result<Route> {
    let mut route = Route { is_cloud: true, has_cloud_credential: true, ..Route::default() };
    route.model = Some(Model::new(api, base.as_ref().map_or(path, |base| base.url.path())));
    match base {
        Some(base) => {
            route.set(variable, base.as_str());
            route.hosts.push(base.entry);
        }
        None => {
            route.hosts =
                hosts.map(|host| Ok(url(&format!("https://{host}"))?.entry)).collect::<Result<Vec<Entry>>>()?
        }
    }
    route.elsewhere = route.hosts.first().map(|host| format!("{name} at {host}"));
    Ok(route)
}

fn url(text: &str) -> Result<BaseUrl> {
    BaseUrl::parse(text).map_err(|_| anyhow!("{text:?} is no URL; check the name of your region or resource"))
}

/// With `switch` on, a gateway in front of the cloud holds the cloud's credential, and takes a key of its own.
fn skips_authentication(route: &mut Route, inputs: &Inputs<'_>, switch: &str) -> bool {
    if inputs.is_on(switch) {
        route.set(switch, "1");
        route.has_cloud_credential = false;
    }
    inputs.is_on(switch)
}

/// `config` is the text of the AWS CLI's file.
fn region_of_profile(config: &str, profile: &str) -> Option<String> {
    let lines = config.lines().map(|line| line.split(['#', ';']).next().unwrap_or_default().trim());
    let is_its_heading = |line: &str| {
        let name = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).map(str::trim);
        name.is_some_and(|name| name.strip_prefix("profile ").unwrap_or(name).trim().trim_matches('"') == profile)
    };
    let section = lines.skip_while(|line| !is_its_heading(line)).skip(1).take_while(|line| !line.starts_with('['));
    let mut settings = section.filter_map(|line| line.split_once('='));
    settings.find(|(key, _)| key.trim() == "region").map(|(_, region)| region.trim().to_owned())
}
