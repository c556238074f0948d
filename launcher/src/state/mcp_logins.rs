//! The user's sign-ins to remote MCP servers.

use super::{
    Project,
    objects::Hash,
    store::{self, Stored},
};
use crate::host::{Host, files, say};
use serde::{Deserialize, Serialize};
use std::path::PathBuf;
use yolo_policy::Variable;

/// The hidden command that prints an access token.
pub const COMMAND: &str = "__mcp-token";

#[derive(Clone, Serialize, Deserialize)]
pub struct McpLogin {
    pub url: String,
    /// The one project that may use it, unless the server is among the user's own for all projects.
    pub project: Option<String>,
    /// What the tokens are for, and where they are renewed.
    pub resource: String,
    pub token_endpoint: String,
    pub client: Client,
    pub tokens: Tokens,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    pub secret: Option<String>,
    pub sends_secret_in_body: bool,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// In seconds since 1970.
    pub issued_at: i64,
    pub expires_at: Option<i64>,
}

impl Stored for McpLogin {
    const VERSION: u64 = 1;
}

/// A server's query often holds its options, which don't change whose account it is.
pub fn without_query(url: &str) -> &str {
    url.split(['?', '#']).next().unwrap_or(url).trim_end_matches('/')
}

impl McpLogin {
    pub fn is_for(&self, url: &str) -> bool {
        without_query(&self.url) == without_query(url)
    }

    pub fn name(&self) -> String {
        let both = serde_json::json!([without_query(&self.url), self.project]);
        format!("{:.12}", Hash::of(both.to_string().as_bytes()).to_string())
    }
}

fn directory(host: &Host) -> PathBuf {
    host.state.join("mcp-logins")
}

pub fn path(host: &Host, name: &str) -> PathBuf {
    directory(host).join(format!("{name}.json"))
}

pub fn credential(name: &str) -> Variable {
    Variable::from_words(&format!("YOLO_MCP_LOGIN_{name}"))
}

/// Those that `project` may use, each with its name.
pub fn of(host: &Host, project: &Project) -> Vec<(String, McpLogin)> {
    let load = |file: String| {
        let name = file.strip_suffix(".json")?.to_owned();
        let loaded = store::load::<McpLogin>(&path(host, &name));
        let login = loaded
            .inspect_err(|error| say(&format!("{error:#}. Delete it, and sign in to that MCP server again")))
            .ok()??;
        login.project.as_ref().is_none_or(|own| *own == project.name).then_some((name, login))
    };
    files::names(&directory(host)).filter_map(load).collect()
}
