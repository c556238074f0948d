//! The environment variables that both `yolo` and `yolo-init` read. An empty one counts as unset.

use crate::policy_file;
use std::{env, path::Path};
use yolo_policy::{Api, BaseUrl, Change, Credential, Error, Layer, Model, Variable};

pub const NO_FIREWALL: &str = "YOLO_NO_FIREWALL";
pub const PIDS_LIMIT: &str = "YOLO_PIDS_LIMIT";
pub const USER: &str = "YOLO_USER";
/// The variables that send a program to a company's proxy. yolo's own proxy gets them, and the agent does not.
pub const PROXIES: [&str; 10] = [
    "HTTPS_PROXY",
    "https_proxy",
    "HTTP_PROXY",
    "http_proxy",
    "NO_PROXY",
    "no_proxy",
    "ALL_PROXY",
    "all_proxy",
    "FTP_PROXY",
    "ftp_proxy",
];
/// The prefix of a variable that is for the agent alone, so that the engine and `yolo-init` don't act on it. The agent
/// gets the variable without the prefix.
pub const FOR_AGENT: &str = "YOLO_AGENT_";
pub const POLICY: &str = "YOLO_POLICY";
const EXTRA_DOMAINS: &str = "YOLO_EXTRA_DOMAINS";

pub fn get(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// The layers that `YOLO_POLICY` and `YOLO_EXTRA_DOMAINS` add.
pub fn layers() -> Result<Vec<Layer>, Error> {
    let file = get(POLICY).map(|path| policy_file::read(Path::new(&path)).map_err(|e| Error::from_source(POLICY, e)));
    let list = get(EXTRA_DOMAINS).map(|list| Layer::from_list(EXTRA_DOMAINS, &list));
    file.into_iter().chain(list).collect()
}

/// For a sandbox with no launcher: the layer that leads to the gateway in `ANTHROPIC_BASE_URL`.
pub fn model_gateway() -> Result<Option<Layer>, Error> {
    const NAME: &str = "ANTHROPIC_BASE_URL";
    let base = get(NAME).as_deref().map(BaseUrl::parse).transpose().map_err(|error| Error::from_source(NAME, error))?;
    let Some(base) = base.filter(|base| !base.is_anthropics()) else { return Ok(None) };
    let custom = get("ANTHROPIC_CUSTOM_HEADERS").unwrap_or_default();
    let headers = custom.lines().filter_map(|line| line.split_once(':'));
    let headers = headers.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect();
    let model = Some(Model { headers, ..Model::new(Api::Anthropic, base.url.path()) });
    let credential = Credential { hosts: vec![base.entry], model, ..Credential::default() };
    let names = ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"].map(Variable::from_words);
    Ok(Some(Layer::of_model(names.map(|name| (name, credential.clone())).into())))
}

/// The changes that a sandbox had before its runtime restarted it, as a JSON list, the oldest first.
pub const CHANGES: &str = "YOLO_CHANGES";

pub fn changes() -> Result<Vec<Change>, Error> {
    serde_json::from_str(get(CHANGES).as_deref().unwrap_or("[]")).map_err(|error| Error::from_source(CHANGES, error))
}

pub fn no_firewall() -> Result<bool, Error> {
    let Some(value) = get(NO_FIREWALL) else { return Ok(false) };
    match value.to_ascii_lowercase().as_str() {
        "1" | "true" | "yes" => Ok(true),
        "0" | "false" | "no" => Ok(false),
        _ => Err(Error::from_source(NO_FIREWALL, format!("{value:?} is none of 1, true, yes, 0, false and no"))),
    }
}

pub fn pids_limit() -> Result<u32, Error> {
    // Threads count too, and parallel test runners start hundreds.
    const DEFAULT: u32 = 4096;
    // The most that the kernel accepts.
    const MAX: u32 = 4_194_304;
    let Some(value) = get(PIDS_LIMIT) else { return Ok(DEFAULT) };
    let limit = value.parse().ok().filter(|limit| (1..=MAX).contains(limit));
    limit.ok_or_else(|| Error::from_source(PIDS_LIMIT, format!("{value:?} is not a number from 1 to {MAX}")))
}
