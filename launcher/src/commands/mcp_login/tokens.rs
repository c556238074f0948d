//! Gets an MCP server's tokens, and keeps them fresh.

use crate::{
    host::{Host, one_line, print, program, web},
    state::{
        mcp_logins::{self, McpLogin, Tokens},
        store::{self, Lock},
    },
};
use anyhow::{Context, Result, anyhow, ensure};
use jiff::Timestamp;
use oauth2::{
    AuthType, ClientId, ClientSecret, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, RefreshToken,
    RequestTokenError, TokenResponse, TokenUrl,
    basic::{BasicClient, BasicRequestTokenError, BasicTokenResponse},
};
use serde_json::json;
use std::{env, io};

type Client = BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;

/// In seconds: how long before its expiry a token is renewed, unless that is over half of its life.
const AHEAD: i64 = 300;

pub fn client(login: &McpLogin) -> Result<Client> {
    let mut client = BasicClient::new(ClientId::new(login.client.id.clone()));
    if let Some(secret) = &login.client.secret {
        client = client.set_client_secret(ClientSecret::new(secret.clone()));
    }
    let place = if login.client.sends_secret_in_body { AuthType::RequestBody } else { AuthType::BasicAuth };
    Ok(client.set_auth_type(place).set_token_uri(TokenUrl::new(login.token_endpoint.clone())?))
}

pub fn send(request: HttpRequest) -> io::Result<HttpResponse> {
    web::send(request).map_err(io::Error::other)
}

/// Stores `login` with the tokens of `answer`.
pub fn save(
    host: &Host,
    mut login: McpLogin,
    answer: Result<BasicTokenResponse, BasicRequestTokenError<io::Error>>,
) -> Result<()> {
    let answer = answer.map_err(|error| match error {
        RequestTokenError::ServerResponse(words) => anyhow!("it refuses: {}", one_line(&words.to_string(), 200)),
        RequestTokenError::Request(cause) => cause.into(),
        _ => anyhow!("its answer has no token"),
    })?;
    let now = Timestamp::now().as_second();
    // A token that can be renewed is likely to end, even if the server does not say when.
    let life = answer
        .expires_in()
        .map(|life| life.as_secs().min(u32::MAX.into()) as i64)
        .or(answer.refresh_token().map(|_| 3600));
    login.tokens = Tokens {
        access: answer.access_token().secret().clone(),
        refresh: answer.refresh_token().map(|token| token.secret().clone()).or(login.tokens.refresh),
        issued_at: now,
        expires_at: life.map(|life| now + life),
    };
    store::save(&mcp_logins::path(host, &login.name()), &login)
}

/// A refresh token works once, so all that change a login take turns.
pub fn take_turn(host: &Host, name: &str) -> Result<Lock> {
    Lock::wait(&mcp_logins::path(host, name).with_extension("lock"))
}

fn load(host: &Host, name: &str) -> Result<McpLogin> {
    store::load(&mcp_logins::path(host, name))?.context("you have signed out")
}

fn is_due(Tokens { issued_at, expires_at, .. }: &Tokens) -> bool {
    expires_at.is_some_and(|end| end - Timestamp::now().as_second() <= AHEAD.min((end - issued_at) / 2))
}

/// Prints the access token, which it has refreshed first if that is due.
pub fn print_access_token(host: &Host, name: &str) -> Result<()> {
    if is_due(&load(host, name)?.tokens) {
        let yolo = env::current_exe()?;
        program::with_no_parent("", &[&yolo.to_string_lossy(), mcp_logins::COMMAND, name, "--refresh"]).output()?;
    }
    let McpLogin { url, tokens, .. } = load(host, name)?;
    let lasts = tokens.expires_at.is_none_or(|end| end > Timestamp::now().as_second());
    ensure!(
        lasts,
        "it has expired, and could not be renewed. If you are online, run: yolo login --mcp {}",
        mcp_logins::without_query(&url)
    );
    print(&json!({ "accessToken": tokens.access, "expires_on": tokens.expires_at }).to_string())
}

pub fn refresh(host: &Host, name: &str) -> Result<()> {
    let _turn = take_turn(host, name)?;
    let login = load(host, name)?;
    let Some(token) = login.tokens.refresh.clone().filter(|_| is_due(&login.tokens)).map(RefreshToken::new) else {
        return Ok(());
    };
    let answer =
        client(&login)?.exchange_refresh_token(&token).add_extra_param("resource", &login.resource).request(&send);
    save(host, login, answer)
}
