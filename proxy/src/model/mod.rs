//! The rules for requests to a model, at any provider, gateway or cloud. They are needed because a key there can do more than
//! call a model, and because the API can be told to contact a URL.

pub mod contacts;
pub mod dialects;
mod headers;

use crate::{
    anthropic::{SIGN_IN, Traffic},
    body::BodyReader,
    request::Request,
    stop::Stop,
};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use contacts::{ANY_LABEL, MAX_URLS};
use flate2::read::MultiGzDecoder;
use hyper::header;
use serde::Deserialize;
use std::io::Read;
use url::Url;
use yolo_policy::{Destination, Endpoint, List, Model, Policy, Refusal, Site};
use yolo_secrets::Scanner;

/// Any other parameter may name another account, or another operation.
const MODEL_PARAMETERS: [&str; 12] = [
    "after_id",
    "alt",
    "api-version",
    "before_id",
    "beta",
    "client_version",
    "limit",
    "maxresults",
    "nexttoken",
    "pagesize",
    "pagetoken",
    "type",
];
/// The API's own limit for one message is 32 MB.
const MAX_MEBIBYTES: usize = 64;

/// `is_for_another_service` says that the request has a credential of the user's that is not the model's. A request to
/// the model loses the headers that may not go there.
pub fn classify_at_gateway(
    request: &mut Request,
    model: &Model,
    is_for_another_service: bool,
) -> Result<Traffic, Refusal> {
    match endpoint(request, model) {
        Some(endpoint) => headers::keep_only_the_users(request, model).map(|()| Traffic::Model(endpoint)),
        None if is_for_another_service => Ok(Traffic::Other { exempt: &[] }),
        None => Err(Refusal::with(
            "only the model's own endpoints are open here, since the model's credential can do much more",
            "give the other service a credential of its own, under [credentials] in the policy",
        )),
    }
}

fn endpoint(request: &Request, model: &Model) -> Option<Endpoint> {
    let is_plain = request.parameters().all(|(name, _)| MODEL_PARAMETERS.contains(&&*name));
    let endpoint = model.endpoint(request.method.as_str(), &request.decoded_path())?;
    (is_plain && request.is_websocket == (endpoint == Endpoint::ResponsesSocket)).then_some(endpoint)
}

/// Returns the body unchanged, if the policy allows every URL that it asks the API to contact.
pub async fn check(
    request: &mut Request,
    endpoint: Endpoint,
    mut body: BodyReader,
    policy: &Policy,
    scanner: &Scanner,
) -> Result<Bytes, Stop> {
    if matches!(endpoint, Endpoint::Listing | Endpoint::ResponsesSocket) {
        let has_body = Refusal::new("this request to the model's host may have no body");
        return if body.is_empty().await? { Ok(Bytes::new()) } else { Err(has_body.into()) };
    }
    let bytes = body.collect(MAX_MEBIBYTES).await?;
    let mut inflated = Vec::new();
    let json = match request.headers.get_all(header::CONTENT_ENCODING).iter().collect::<Vec<_>>()[..] {
        [] => &bytes[..],
        [encoding] if encoding == "gzip" => {
            MultiGzDecoder::new(&bytes[..])
                .take((MAX_MEBIBYTES << 20) as u64)
                .read_to_end(&mut inflated)
                .map_err(|_| unreadable())?;
            &inflated
        }
        _ => return Err(unreadable().into()),
    };
    check_json(json, endpoint, policy, scanner).await?;
    // The server must not read it as a form.
    request.headers.insert(header::CONTENT_TYPE, header::HeaderValue::from_static("application/json"));
    Ok(bytes)
}

/// The same for a body that is decoded, or for one message of a WebSocket.
pub async fn check_json(json: &[u8], endpoint: Endpoint, policy: &Policy, scanner: &Scanner) -> Result<(), Refusal> {
    let urls = match endpoint {
        Endpoint::EncodedMessages => {
            contacts::find(&encoded_messages(json).ok_or_else(unreadable)?, &dialects::ANTHROPIC)
        }
        Endpoint::Messages | Endpoint::Listing => contacts::find(json, &dialects::ANTHROPIC),
        Endpoint::Responses | Endpoint::ResponsesSocket => contacts::find(json, &dialects::OPENAI),
        Endpoint::Contents => contacts::find(json, &dialects::GOOGLE),
    };
    let urls = urls.map_err(|_| unreadable())?;
    crate::scan::in_memory(urls.join(" ").as_bytes(), scanner)
        .await
        .map_err(|finding| Refusal::for_finding("a URL for the API to contact", finding))?;
    for url in &urls {
        check_url(url, policy)?;
    }
    Ok(())
}

fn unreadable() -> Refusal {
    Refusal::new(format!(
        "a request to the model must be JSON of {MAX_MEBIBYTES} MiB and {MAX_URLS} URLs at most, plain or gzip"
    ))
}

/// The request to the model in Bedrock's `{"input": {"invokeModel": {"body": BASE64}}}`, which may have nothing else.
fn encoded_messages(json: &[u8]) -> Option<Vec<u8>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    enum Wrapped {
        Input(Box<Wrapped>),
        InvokeModel(Box<Wrapped>),
        Body(String),
    }
    let Wrapped::Input(input) = serde_json::from_slice(json).ok()? else { return None };
    let Wrapped::InvokeModel(call) = *input else { return None };
    let Wrapped::Body(body) = *call else { return None };
    BASE64_STANDARD.decode(body).ok()
}

pub fn check_url(url: &str, policy: &Policy) -> Result<(), Refusal> {
    // URL parsers disagree about the host of a URL that has one of these characters.
    let parsed = Url::parse(url).ok().filter(|_| !url.contains(['@', '\\', ' ', '\t', '\r', '\n']));
    let place = parsed.and_then(|url| Some((Destination::parse(url.host_str()?)?, url.port_or_known_default()?)));
    let Some((host, port)) = place else {
        return Err(Refusal::new(
            "the request lets the API contact any host; use no hosted tool that fetches or searches live, give web_fetch allowed_domains, and write plain URLs",
        ));
    };
    if matches!(&host, Destination::Name(name) if name.as_str() == SIGN_IN || policy.credentials_for(name, port).next().is_some())
    {
        return Err(Refusal::new(format!(
            "the request has the API contact {host}, where the sandbox's rules would not follow"
        )));
    }
    match policy.verdict(&host, port, &Site::default()) {
        Ok(rule) if rule.list <= List::Allow => Ok(()),
        _ => {
            let entry = host.entry(port, &Site::default()).to_string().replace(ANY_LABEL, "*");
            let reason = format!("the request has the API contact {entry}, which the agent may not write to");
            Err(entry.parse().map_or_else(|_| Refusal::new(&reason), |entry| Refusal::allow(&reason, &entry)))
        }
    }
}

#[cfg(test)]
mod tests;
