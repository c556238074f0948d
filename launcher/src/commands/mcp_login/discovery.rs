//! Finds out where an MCP server has its users sign in, as MCP's authorization spec says. The server may be a stranger's.

use crate::{
    host::{one_line, web},
    state::mcp_logins::without_query,
};
use anyhow::{Context, Result, bail, ensure};
use http::{Request, header};
use serde::{Deserialize, de::DeserializeOwned};
use url::Url;

pub struct Discovered {
    pub resource: String,
    pub scopes: Vec<String>,
    pub server: AuthorizationServer,
}

/// RFC 9728.
#[derive(Deserialize)]
struct ProtectedResource {
    resource: String,
    authorization_servers: Vec<Url>,
    #[serde(default)]
    scopes_supported: Vec<String>,
}

/// RFC 8414.
#[derive(Deserialize)]
pub struct AuthorizationServer {
    pub issuer: String,
    pub authorization_endpoint: Url,
    pub token_endpoint: Url,
    pub registration_endpoint: Option<Url>,
    #[serde(default)]
    code_challenge_methods_supported: Vec<String>,
    #[serde(default)]
    scopes_supported: Vec<String>,
    #[serde(default)]
    pub token_endpoint_auth_methods_supported: Vec<String>,
    #[serde(default)]
    pub authorization_response_iss_parameter_supported: bool,
}

pub fn discover(url: &Url) -> Result<Discovered> {
    // Only a server on this machine may lead to another there.
    let check = |other: &Url| {
        ensure!(
            other.scheme() == "https" || (web::is_loopback(url) && web::is_loopback(other)),
            "{other} does not use HTTPS"
        );
        Ok(())
    };
    let probe = Request::post(url.as_str()).header(header::ACCEPT, "application/json, text/event-stream");
    let probe = probe
        .header(header::CONTENT_TYPE, "application/json")
        .body(br#"{"jsonrpc":"2.0","id":0,"method":"ping"}"#.into())?;
    let response = web::send(probe)?;
    let challenge =
        response.headers().get(header::WWW_AUTHENTICATE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let parameter = |name: &str| Some(challenge.split_once(&format!("{name}=\""))?.1.split_once('"')?.0);

    let named = parameter("resource_metadata").map(Url::parse).transpose()?;
    named.iter().try_for_each(check)?;
    let places =
        named.into_iter().chain([url.path(), ""].map(|path| well_known(url, "oauth-protected-resource", path)));
    // An older server is its own authorization server.
    let ProtectedResource { resource, authorization_servers, scopes_supported } =
        first_found(places)?.unwrap_or(ProtectedResource {
            resource: without_query(url.as_str()).to_owned(),
            authorization_servers: vec![url.join("/")?],
            scopes_supported: Vec::new(),
        });
    // Otherwise it could get a token for another server.
    let is_own = format!("{}/", without_query(url.as_str()))
        .starts_with(&format!("{}/", without_query(Url::parse(&resource)?.as_str())));
    ensure!(is_own, "it asks for a token for another server, {}", one_line(&resource, 200));

    let issuer = authorization_servers.first().context("it names no place to sign in")?;
    check(issuer)?;
    let places =
        ["oauth-authorization-server", "openid-configuration"].map(|name| well_known(issuer, name, issuer.path()));
    let appended = Url::parse(&format!("{}/.well-known/openid-configuration", without_query(issuer.as_str())))?;
    let Some(server) = first_found::<AuthorizationServer>(places.into_iter().chain([appended]))? else {
        bail!("it does not say how to sign in. If it takes a token of yours, put that in its `headers`");
    };
    ensure!(without_query(&server.issuer) == without_query(issuer.as_str()), "{issuer} calls itself by another name");
    ensure!(
        server.code_challenge_methods_supported.iter().any(|method| method == "S256"),
        "{issuer} does not support PKCE"
    );
    [&server.authorization_endpoint, &server.token_endpoint]
        .into_iter()
        .chain(&server.registration_endpoint)
        .try_for_each(check)?;

    let mut scopes = parameter("scope").map_or(scopes_supported, |all| all.split(' ').map(str::to_owned).collect());
    // Without this, some give no refresh token.
    let offline = server.scopes_supported.iter().find(|scope| *scope == "offline_access");
    scopes.extend(offline.filter(|scope| !scopes.is_empty() && !scopes.contains(scope)).cloned());
    Ok(Discovered { resource, scopes, server })
}

fn well_known(base: &Url, name: &str, path: &str) -> Url {
    let mut url = base.clone();
    url.set_path(&format!("/.well-known/{name}{}", path.trim_end_matches('/')));
    url.set_query(None);
    url
}

fn first_found<T: DeserializeOwned>(places: impl Iterator<Item = Url>) -> Result<Option<T>> {
    for place in places {
        let response =
            web::send(Request::get(place.as_str()).header(header::ACCEPT, "application/json").body(Vec::new())?)?;
        if let Ok(found) = serde_json::from_slice(response.body()) {
            return Ok(Some(found));
        }
    }
    Ok(None)
}
