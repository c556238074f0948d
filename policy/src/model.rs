//! The model's endpoints at a gateway or a cloud. A credential there can do far more than call a model, so it is used
//! for these alone.

use crate::{Entry, Target};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use url::{Host, Url};

/// The host that is closed while the model is reached elsewhere.
pub const ANTHROPIC_API: &str = "api.anthropic.com";

/// Marks a credential as one for the model at its hosts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Model {
    pub api: Api,
    /// What the path of each endpoint starts with. For Vertex it ends with the user's project.
    #[serde(default)]
    pub path: String,
    /// If this is set, the credential is an AWS key that signs each request: its id, its secret and perhaps a session
    /// token, separated by spaces. A host that names its own region overrules this one.
    pub aws_region: Option<String>,
    /// The user's custom headers that are no secret.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Api {
    Anthropic,
    Bedrock,
    Vertex,
    Foundry,
    Openai,
    /// The same API for a subscription.
    Chatgpt,
    Google,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Endpoint {
    /// Its body is that of the Messages API.
    Messages,
    /// Bedrock's count of tokens, which takes such a body in base64.
    EncodedMessages,
    /// Its body is that of OpenAI's Responses API or Chat Completions.
    Responses,
    /// A WebSocket, each of whose messages is such a body.
    ResponsesSocket,
    /// Its body is that of the Gemini API.
    Contents,
    /// It only reads, such as the list of models.
    Listing,
}

impl Model {
    pub fn new(api: Api, path: &str) -> Self {
        Self { api, path: path.trim_end_matches('/').to_owned(), aws_region: None, headers: BTreeMap::new() }
    }

    /// `path` is percent-decoded.
    pub fn endpoint(&self, method: &str, path: &str) -> Option<Endpoint> {
        let is_plain = |rest: &&str| {
            !rest.contains("..") && rest.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.:@[]".contains(c))
        };
        let rest = path.strip_prefix(&self.path).filter(is_plain)?.strip_prefix('/')?;
        match (self.api, method, &rest.split('/').collect::<Vec<_>>()[..]) {
            (Api::Anthropic | Api::Foundry, "POST", ["v1", "messages"] | ["v1", "messages", "count_tokens"])
            | (Api::Anthropic, "POST", ["v1", "messages", "batches"])
            // A model's id may be an ARN, which has a slash in it.
            | (Api::Bedrock, "POST", ["model", _, .., "invoke" | "invoke-with-response-stream"]) => Some(Endpoint::Messages),
            (Api::Bedrock, "POST", ["model", _, .., "count-tokens"]) => Some(Endpoint::EncodedMessages),
            (Api::Vertex, "POST", ["locations", _, "publishers", "anthropic", "models", call]) => {
                matches!(call.split_once(':')?.1, "rawPredict" | "streamRawPredict").then_some(Endpoint::Messages)
            }
            (Api::Anthropic, "GET" | "HEAD", [""] | ["api", "hello"] | ["v1", "models", ..])
            | (Api::Bedrock, "GET", ["inference-profiles" | "foundation-models", ..]) => Some(Endpoint::Listing),
            (Api::Openai, "POST", ["v1", "responses"] | ["v1", "responses", "compact"] | ["v1", "chat", "completions"]) => Some(Endpoint::Responses),
            (Api::Openai, "GET", ["v1", "responses"]) => Some(Endpoint::ResponsesSocket),
            (Api::Chatgpt, "POST", ["codex", "responses"] | ["codex", "responses", "compact"]) => Some(Endpoint::Responses),
            (Api::Chatgpt, "GET", ["codex", "responses"]) => Some(Endpoint::ResponsesSocket),
            // The models, the workspace's place, its settings and notices, and what is left of the plan.
            (Api::Chatgpt, "GET", ["codex", "models"] | ["wham", "accounts", "check"] | ["wham", "config", "bundle"] | ["wham", "settings", "user"])
            | (Api::Chatgpt, "GET", ["wham", "usage" | "rate-limit-reset-credits" | "workspace-messages"]) => Some(Endpoint::Listing),
            (Api::Google, "POST", ["v1" | "v1beta", "models", call]) => {
                matches!(call.split_once(':')?.1, "countTokens" | "generateContent" | "streamGenerateContent").then_some(Endpoint::Contents)
            }
            (Api::Openai | Api::Google, "GET", ["v1" | "v1beta", "models"] | ["v1" | "v1beta", "models", _]) => Some(Endpoint::Listing),
            _ => None,
        }
    }
}

/// Where a gateway or a cloud is, as the sandbox reaches it.
#[derive(Clone, Debug)]
pub struct BaseUrl {
    pub url: Url,
    pub entry: Entry,
}

impl BaseUrl {
    /// `localhost` becomes `host`, since the URL was written for the user's machine. An error says why no key may go
    /// there.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        const SYNTAX: &str = "write it like https://llm.example.com or http://localhost:4000";
        let mut url = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme())).ok_or(SYNTAX)?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("the agent could read the password in it; send that in a header");
        }
        let is_loopback = match url.host().ok_or(SYNTAX)? {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback() || address.is_unspecified(),
            Host::Ipv6(address) => address.is_loopback(),
        };
        if is_loopback && url.scheme() == "https" {
            return Err("in the sandbox your machine has another name than in that certificate; use http:// for it");
        }
        if is_loopback {
            url.set_host(Some("host")).map_err(|_| SYNTAX)?;
        }
        let with_port = format!("{}:{}", url.host_str().ok_or(SYNTAX)?, url.port_or_known_default().ok_or(SYNTAX)?);
        let entry: Entry = with_port.parse().map_err(|_| SYNTAX)?;
        match entry.target {
            Target::Host => Ok(Self { url, entry }),
            _ if url.scheme() == "http" => Err("plain HTTP would show your key to the network; use https://"),
            Target::Name(_) => Ok(Self { entry: Entry { port: url.port(), ..entry }, url }),
            _ => Err("a key goes only to a host that has a name; write the name that is in its certificate"),
        }
    }

    /// The URL with no slash at its end.
    pub fn as_str(&self) -> &str {
        self.url.as_str().trim_end_matches('/')
    }

    pub fn is_anthropics(&self) -> bool {
        self.url.host_str() == Some(ANTHROPIC_API)
    }
}
