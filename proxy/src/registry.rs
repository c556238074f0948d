//! Registries of images, to which the proxy logs in on the agent's behalf.
//!
//! A token service gives out tokens that can push, and some repeat the password in them. So the agent gets none: when the
//! registry answers a read with a challenge, the proxy meets that and sends the read again. To the agent the registry looks open.

use crate::{
    body::{self, BodyReader},
    held::Held,
    request::Request,
    stop::{Stop, describe},
    upstream::Upstream,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper::{
    HeaderMap, Method, Response, StatusCode,
    header::{self, HeaderValue},
};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use std::collections::BTreeMap;
use url::Url;
use yolo_policy::{Credential, Destination, Policy, Refusal, Site, Variable};

/// Quay shows the owner of an image the `User-Agent` of each pull, which so could carry any text to a stranger.
pub fn hide_client(request: &mut Request) {
    if request
        .lenient_path()
        .split(['/', '\\'])
        .find(|part| !["", "."].contains(part))
        .is_some_and(|it| it.starts_with("v2"))
    {
        request.headers.insert(header::USER_AGENT, HeaderValue::from_static("yolo"));
    }
}

pub struct Login<'a> {
    variable: &'a Variable,
    credential: &'a Credential,
    /// The user and the password, as HTTP's Basic scheme has them.
    encoded: SecretString,
    password: SecretString,
    /// Where a token is to be had, with its query. Without one, the registry takes the password itself.
    token_service: Option<Url>,
}

/// The user's login, if `response` is a registry's challenge to a read.
pub fn login_for<'a, B>(
    request: &Request,
    response: &Response<B>,
    policy: &'a Policy,
    held: &Held,
) -> Option<Login<'a>> {
    let is_read = [Method::GET, Method::HEAD].contains(&request.method) && !request.is_websocket;
    // Some token services are below `/v2/` too, and would give the agent a token.
    let parts = Vec::from_iter(request.path.split('/'));
    let is_for_images = !request.has_ambiguous_path()
        && matches!(parts[..], ["", "v2", ""] | ["", "v2", _, .., "blobs" | "manifests" | "referrers" | "tags", _]);
    if response.status() != StatusCode::UNAUTHORIZED || !is_read || !is_for_images || !request.is_private() {
        return None;
    }
    let challenge = response.headers().get(header::WWW_AUTHENTICATE)?.to_str().ok()?;
    let is_basic = challenge.split(' ').next()?.eq_ignore_ascii_case("basic");
    let token_service = if is_basic { None } else { Some(token_url(challenge)?) };
    let name = request.name()?;
    let mut logins = policy.registry_logins.iter().rev();
    let (variable, credential) = logins.find(|(_, it)| it.hosts.iter().any(|host| host.covers(name, request.port)))?;
    let password = held.newest(variable)?;
    let encoded = BASE64_STANDARD.encode(format!("{}:{password}", credential.registry_user.as_ref()?)).into();
    Some(Login { variable, credential, encoded, password: password.into(), token_service })
}

/// A challenge reads `Bearer realm="URL",service="NAME",scope="repository:NAME:pull"`.
fn token_url(challenge: &str) -> Option<Url> {
    let pieces = Vec::from_iter(challenge.split('"'));
    let pairs = pieces
        .chunks_exact(2)
        .filter_map(|pair| Some((pair[0].strip_suffix('=')?.rsplit([' ', ',']).next()?, pair[1])));
    let parameters = BTreeMap::from_iter(pairs);
    let query = parameters.iter().filter(|(name, _)| ["service", "scope"].contains(name));
    Url::parse_with_params(parameters.get("realm")?, query).ok()
}

impl Login<'_> {
    /// What a server may repeat.
    pub fn secrets(&self) -> [SecretString; 2] {
        [self.encoded.clone(), self.password.clone()]
    }

    /// Puts what the registry asks for in `request`, and returns the secret in that.
    pub async fn authorize(
        &self,
        request: &mut Request,
        policy: &Policy,
        upstream: &Upstream,
    ) -> Result<SecretString, Stop> {
        #[derive(Deserialize)]
        struct Answer {
            token: Option<String>,
            access_token: Option<String>,
        }

        let Some(url) = &self.token_service else {
            return set_authorization(request, "Basic", &self.encoded).map(|()| self.encoded.clone());
        };
        let mut question = self.question(url, request, policy)?;
        set_authorization(&mut question, "Basic", &self.encoded)?;
        let response =
            upstream.send(&question, body::from_bytes("")).await.map_err(|error| Stop::Failed(describe(&*error)))?;
        let (status, name) = (response.status(), self.variable.as_str());
        let no_token = || Stop::Failed(format!("{} gives no token for {name} ({status})", question.host));
        let bytes = BodyReader::response(response.into_body()).collect(1).await?;
        let answer: Answer = serde_json::from_slice(&bytes).map_err(|_| no_token())?;
        let token = SecretString::from(answer.token.or(answer.access_token).ok_or_else(no_token)?);
        set_authorization(request, "Bearer", &token).map(|()| token)
    }

    /// Like any credential, the password goes only to its own hosts.
    fn question(&self, url: &Url, request: &Request, policy: &Policy) -> Result<Request, Refusal> {
        let host = url.host_str().and_then(Destination::parse).filter(|_| url.scheme() == "https");
        let (host, port) = (host.ok_or(Refusal::new("its token service has no TLS"))?, url.port().unwrap_or(443));
        let question = Request {
            host,
            port,
            method: Method::GET,
            path: url.path().to_owned(),
            query: url.query().map(str::to_owned),
            headers: HeaderMap::from_iter([(header::USER_AGENT, HeaderValue::from_static("yolo"))]),
            is_tls: true,
            ..request.clone()
        };
        if !question.name().is_some_and(|name| self.credential.hosts.iter().any(|own| own.covers(name, port))) {
            let permit = format!("add {} to the hosts of [credentials.{}]", question.entry(), self.variable.as_str());
            return Err(Refusal::with("its token service is on another host", permit));
        }
        policy.verdict(&question.host, port, &Site::default()).map(|_| question)
    }
}

fn set_authorization(request: &mut Request, scheme: &str, secret: &SecretString) -> Result<(), Stop> {
    let value = HeaderValue::try_from(format!("{scheme} {}", secret.expose_secret()));
    let mut value = value.map_err(|_| Stop::Failed("no header can carry the registry's token".into()))?;
    value.set_sensitive(true);
    request.headers.insert(header::AUTHORIZATION, value);
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::testing;

    const LOGIN: &str = "credentials.GH_TOKEN = { hosts = ['ghcr.io', 'api.github.com'], registry_user = 'me' }";

    #[test]
    fn login_takes_no_rule_from_the_credentials_other_hosts_and_adds_no_swap() {
        let policy = testing::policy(LOGIN);
        let has_swap = |host| {
            policy
                .credentials_for(&yolo_policy::Domain::from_ascii(host).unwrap(), 443)
                .any(|(name, _)| name.as_str() == "GH_TOKEN")
        };
        assert_eq!(["github.com", "api.github.com", "ghcr.io"].map(has_swap), [true, true, false]);
    }
}
