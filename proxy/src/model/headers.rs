//! The headers that go to the model at a gateway or a cloud. Any other may name another account there, or have the
//! gateway send the request and the user's key on to another host.

use crate::request::Request;
use hyper::header::{HeaderName, HeaderValue};
use yolo_policy::{Api, Model, Refusal};

/// What Claude Code sends by itself. One that ends with a dash is a prefix.
const CLAUDE_CODES: [&str; 17] = [
    "accept",
    "accept-encoding",
    "amz-sdk-",
    "anthropic-beta",
    "anthropic-dangerous-direct-browser-access",
    "anthropic-version",
    "authorization",
    "content-encoding",
    "content-length",
    "content-type",
    "user-agent",
    "x-amzn-bedrock-accept",
    "x-amzn-bedrock-service-tier",
    "x-app",
    "x-claude-",
    "x-client-request-id",
    "x-stainless-",
];

/// The same for the clients of the other APIs.
const OPENAIS: [&str; 12] = [
    "chatgpt-account-id",
    "openai-beta",
    "originator",
    "sec-websocket-key",
    "sec-websocket-version",
    "session-id",
    "session_id",
    "thread-id",
    "version",
    "x-codex-",
    "x-openai-",
    "x-session-affinity",
];
const GOOGLES: [&str; 1] = ["x-goog-api-client"];

/// Leaves the agent's own headers and the user's credentials, which are swapped in by now. Then it adds the user's
/// custom headers, so that the agent can neither change nor omit one.
pub fn keep_only_the_users(request: &mut Request, model: &Model) -> Result<(), Refusal> {
    let more: &[&str] = match model.api {
        Api::Openai | Api::Chatgpt => &OPENAIS,
        Api::Google => &GOOGLES,
        Api::Anthropic | Api::Bedrock | Api::Vertex | Api::Foundry => &[],
    };
    let is_usual = |name: &str| {
        CLAUDE_CODES.iter().chain(more).any(|own| name == *own || (own.ends_with('-') && name.starts_with(own)))
    };
    let kept = request.headers.iter().filter(|(name, value)| value.is_sensitive() || is_usual(name.as_str()));
    request.headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
    for (name, value) in &model.headers {
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        let (name, value) = header.ok_or_else(|| Refusal::new(format!("your custom header {name:?} can't be sent")))?;
        request.headers.insert(name, value);
    }
    Ok(())
}
