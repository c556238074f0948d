//! Replaces the agent's placeholders with the real credentials, in requests to each credential's own hosts.

use crate::{
    anthropic::{self, subscription::Subscription},
    aws::Signer,
    held::Held,
    request::{Request, without_brackets},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::header::{self, HeaderName, HeaderValue};
use secrecy::SecretString;
use yolo_policy::{Credential, Policy, Refusal, Variable};

const HEADERS: [&str; 8] = [
    "authorization",
    "x-api-key",
    "api-key",
    "x-goog-api-key",
    "x-auth-token",
    "private-token",
    "job-token",
    "deploy-token",
];
const PARAMETERS: [&str; 8] =
    ["access_token", "private_token", "job_token", "bearer_token", "feed_token", "api_key", "apikey", "client_secret"];

/// The headers to put in place of those with placeholders, once the request has passed every other rule.
#[derive(Default)]
pub struct Swap {
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The encoded forms in which the server will see a real value.
    secrets: Vec<SecretString>,
    /// Whether the request has the user's subscription token, which is forwarded unchanged.
    pub own_login: bool,
    /// Whether the sandbox is there to sign in, so that its requests may have the secrets of that.
    pub signs_in: bool,
    /// Whether the request has a credential that is for the model alone, and whether it has any other.
    has_models_credential: bool,
    has_other_credential: bool,
    /// Whether it has the token of a `yolo login --mcp`.
    pub has_sign_in: bool,
    /// One of its credentials that may make no write but a push.
    pub only_for_git: Option<Variable>,
    /// What takes the placeholder's place, if that stands for an AWS key.
    pub signer: Option<Signer>,
}

/// If the policy names a credential for the request's host, whether or not it is set, every other credential is
/// refused. With a stranger's credential, the agent could upload data to the stranger's account.
pub fn check(
    request: &mut Request,
    policy: &Policy,
    held: &Held,
    subscription: &Subscription,
    anthropic_host: Option<anthropic::Host>,
) -> Result<Swap, Refusal> {
    subscription.check_for_new_credentials(request, anthropic_host)?;
    // From here on, this mark means that a value is one of the user's credentials.
    request.headers.values_mut().for_each(|value| value.set_sensitive(false));
    let mut swap = Swap { signs_in: subscription.signs_in, ..Swap::default() };
    let Some(name) = request.name().cloned() else { return Ok(swap) };
    let host_credentials: Vec<_> = policy.credentials_for(&name, request.port).collect();
    let Some((first, Credential { git_api, hosts, .. })) = host_credentials.first() else { return Ok(swap) };
    let held_for_host: Vec<_> = host_credentials
        .iter()
        .filter_map(|&(variable, credential)| Some((variable, held.newest(variable)?, credential)))
        .collect();
    let not_the_users = || match git_api.filter(|_| held_for_host.is_empty()) {
        Some(api) => Refusal::with(
            "yolo holds no token for this host",
            format!("run `{} auth login --hostname {}`, and start yolo again", api.program(), hosts[0]),
        ),
        None => Refusal::with(
            "the request has a credential that is not the user's",
            format!("if it is yours, set {} to it where you start yolo", first.as_str()),
        ),
    };
    add_placeholder(request, &held_for_host);

    request.has_held_credential = !held_for_host.is_empty();
    let has_its_own_credential = |name: &HeaderName| {
        let mut custom = host_credentials.iter().filter_map(|(_, credential)| credential.header.as_ref());
        custom.any(|custom| custom.eq_ignore_ascii_case(name.as_str()))
    };
    if !has_its_own_credential(&header::COOKIE) {
        request.headers.remove(header::COOKIE);
    }
    if request.parameters().any(|(name, _)| PARAMETERS.contains(&without_brackets(&name))) {
        return Err(not_the_users());
    }
    let is_for_credentials = |name: &HeaderName| HEADERS.contains(&name.as_str()) || has_its_own_credential(name);
    // A gateway may want a key of its own, in a header of its own, beside the user's subscription.
    let has_api_key = held_for_host.iter().any(|(_, _, credential)| credential.header.is_none());
    for (name, value) in request.headers.iter().filter(|(name, value)| is_for_credentials(name) && !value.is_empty()) {
        let value = value.to_str().map_err(|_| not_the_users())?;
        let mut usable = held_for_host.iter().filter(|(.., credential)| is_for_this_path(credential, request));
        let swapped = usable.find_map(|&(variable, real, credential)| {
            Some((substitute(value, &variable.placeholder(), real)?, real, variable, credential))
        });
        if swapped.is_none()
            && !has_api_key
            && name == header::AUTHORIZATION
            && subscription.is_own(request, anthropic_host, policy, value)?
        {
            swap.own_login = true;
            continue;
        }
        let (swapped, real, variable, credential @ Credential { model, .. }) = swapped.ok_or_else(not_the_users)?;
        if !request.is_private() {
            return Err(Refusal::with("a credential is sent over TLS only", "use https://"));
        }
        if policy.is_only_for_git(credential) {
            swap.only_for_git = Some(variable.clone());
        }
        swap.has_sign_in |= credential.added_at.is_some();
        swap.has_models_credential |= model.is_some();
        swap.has_other_credential |= model.is_none();
        if let Some(region) = model.as_ref().and_then(|model| model.aws_region.clone()) {
            swap.signer = Some(Signer { key: real.into(), region });
            continue;
        }
        if let Some(encoded) = swapped.strip_prefix("Basic ") {
            swap.secrets.push(encoded.into());
        }
        let mut swapped = HeaderValue::try_from(swapped).map_err(|_| not_the_users())?;
        swapped.set_sensitive(true);
        swap.headers.push((name.clone(), swapped));
    }
    Ok(swap)
}

/// Gives a request with no credential the one that is `added_at` the longest start of its path.
fn add_placeholder(request: &mut Request, held: &[(&Variable, &str, &Credential)]) {
    let usable = held.iter().filter(|(.., credential)| is_for_this_path(credential, request));
    let fitting = usable.filter_map(|(name, _, credential)| Some((credential.added_at.as_ref()?, name)));
    let bearer =
        fitting.max().and_then(|(_, name)| HeaderValue::try_from(format!("Bearer {}", name.placeholder())).ok());
    if let Some(bearer) = bearer.filter(|_| request.is_private()) {
        request.headers.entry(header::AUTHORIZATION).or_insert(bearer);
    }
}

/// A host may have a stranger's server at another path.
fn is_for_this_path(credential: &Credential, request: &Request) -> bool {
    credential.added_at.as_ref().is_none_or(|path| {
        !request.has_ambiguous_path()
            && request.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    })
}

/// Returns `value` with `real` in place of `placeholder`, or `None` if `value` has any other credential.
fn substitute(value: &str, placeholder: &str, real: &str) -> Option<String> {
    match value.split_once(' ') {
        None => (value == placeholder).then(|| real.to_owned()),
        Some((scheme, encoded)) if scheme.eq_ignore_ascii_case("basic") => {
            let decoded = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
            let pair = match decoded.split_once(':')? {
                (user, password) if password == placeholder => format!("{user}:{real}"),
                (user, password @ ("" | "x-oauth-basic")) if user == placeholder => format!("{real}:{password}"),
                _ => return None,
            };
            Some(format!("Basic {}", BASE64_STANDARD.encode(pair)))
        }
        Some((scheme, token)) => {
            let is_scheme = scheme.len() < 12 && scheme.bytes().all(|byte| byte.is_ascii_alphabetic());
            (is_scheme && token.trim() == placeholder).then(|| format!("{scheme} {real}"))
        }
    }
}

impl Swap {
    /// Whether the request is made with a credential of the user's, and with none of the model's.
    pub fn is_for_another_service(&self) -> bool {
        self.has_other_credential && !self.has_models_credential && !self.own_login
    }

    /// Puts the real credentials in the request, and returns the texts that must be masked in the response.
    pub fn apply(&mut self, request: &mut Request) -> Vec<SecretString> {
        if !self.headers.is_empty() {
            // A compressed response could not be searched for the credentials.
            request.headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        if self.signer.is_some() {
            request.headers.remove(header::AUTHORIZATION);
        }
        for (name, value) in self.headers.drain(..) {
            request.headers.insert(name, value);
        }
        std::mem::take(&mut self.secrets)
    }
}
