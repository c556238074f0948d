//! A subscription's access token is never swapped: Anthropic's terms leave it to Claude Code. The proxy knows the
//! digests of the user's own tokens, and lets no other through.

use super::hosts::{Host, gateway_for};
use crate::request::Request;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::{collections::BTreeSet, sync::Mutex};
use yolo_policy::{Api, Policy, Refusal};
use yolo_protocol::variables;

const LOGIN_HINT: &str = "run `yolo login` on your machine";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct TokenDigest([u8; 32]);

impl TokenDigest {
    pub fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }
}

#[derive(Serialize, Deserialize)]
pub struct Subscription {
    /// Whether this sandbox has no agent, and is there for an agent's program to sign in or refresh its login.
    pub(crate) signs_in: bool,
    /// Expired tokens stay in the set. Anthropic then reports the expiry itself, which makes Claude Code look for a new
    /// token.
    own_tokens: Mutex<BTreeSet<TokenDigest>>,
}

impl Subscription {
    pub fn from_environment(signs_in: bool) -> Self {
        let token = variables::get("CLAUDE_CODE_OAUTH_TOKEN");
        Self { signs_in, own_tokens: Mutex::new(token.as_deref().map(TokenDigest::of).into_iter().collect()) }
    }

    pub(crate) fn add(&self, token: TokenDigest) {
        self.own_tokens.lock().expect("a panic ends the guard").insert(token);
    }

    /// Whether `authorization` is the user's own token, on its way to Anthropic's API or to a gateway to it.
    pub(crate) fn is_own(
        &self,
        request: &Request,
        host: Option<Host>,
        policy: &Policy,
        authorization: &str,
    ) -> Result<bool, Refusal> {
        let is_for_model =
            host == Some(Host::Api) || gateway_for(request, policy).is_some_and(|model| model.api == Api::Anthropic);
        let token = authorization.strip_prefix("Bearer ").filter(|_| request.is_private() && is_for_model);
        let Some(token) = token else { return Ok(false) };
        if self.signs_in || self.own_tokens.lock().expect("a panic ends the guard").contains(&TokenDigest::of(token)) {
            Ok(true)
        } else if token.starts_with("sk-ant-oat") {
            Err(Refusal::with(
                "the request has a subscription's token that is not the user's",
                format!("if it is yours, {LOGIN_HINT}"),
            ))
        } else {
            Ok(false)
        }
    }

    /// Refuses the requests whose answer would be a lasting credential.
    pub(crate) fn check_for_new_credentials(&self, request: &Request, host: Option<Host>) -> Result<(), Refusal> {
        if host == Some(Host::SignIn) && !request.is_read() && !self.signs_in {
            return Err(Refusal::with(
                "the agent's sandbox can't sign in, since the agent would get the login",
                LOGIN_HINT,
            ));
        }
        if host == Some(Host::Api) && request.lenient_path().contains("create_api_key") {
            return Err(Refusal::new("the agent may not make an API key"));
        }
        Ok(())
    }
}
