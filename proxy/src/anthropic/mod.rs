//! The rules for the model's hosts: Anthropic's, a gateway's or a cloud's. They are needed because the API can be told
//! to contact a URL, or to run an agent with a network of its own.

mod headers;
mod hosts;
pub mod subscription;
pub mod urls;

use crate::{body::BodyReader, request::Request, stop::Stop};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use flate2::read::MultiGzDecoder;
pub use hosts::{Host, SIGN_IN, gateway_for};
use hyper::header;
use serde::Deserialize;
use std::io::Read;
use url::Url;
use urls::{ANY_LABEL, MAX_URLS};
use yolo_policy::{Destination, Endpoint, List, Model, Policy, Refusal, Site};
use yolo_secrets::{Kind, Scanner};

const MODEL_PATHS: [&str; 3] = ["/v1/messages", "/v1/messages/count_tokens", "/v1/messages/batches"];
/// Any other parameter may name another account, or another operation.
const MODEL_PARAMETERS: [&str; 8] =
    ["after_id", "api-version", "before_id", "beta", "limit", "maxresults", "nexttoken", "type"];
/// The API's own limit for one message is 32 MB.
const MAX_MEBIBYTES: usize = 64;

#[derive(Debug, PartialEq)]
pub enum Traffic {
    /// A request to the model. It is not scanned, because one test key in a transcript would block every later turn.
    Model(Endpoint),
    Other {
        exempt: &'static [Kind],
    },
}

pub fn classify(request: &Request, host: Host) -> Result<Traffic, Refusal> {
    let path = request.path.as_str();
    // A server might decode an escape into another path.
    let is_under = |prefix| path.starts_with(prefix) && !path.contains('%');
    match host {
        _ if request.is_read() => Ok(Traffic::Other { exempt: &[] }),
        Host::SignIn if is_under("/v1/oauth/") => Ok(Traffic::Other { exempt: &[Kind::Anthropic, Kind::Assignment] }),
        Host::Api if MODEL_PATHS.contains(&path) => Ok(Traffic::Model(Endpoint::Messages)),
        Host::Api if is_under("/api/") || is_under("/v1/files") => Ok(Traffic::Other { exempt: &[] }),
        Host::Api | Host::SignIn => Err(Refusal::new(
            "of Anthropic's services only the model, its files and sign-in take data; others can reach any host",
        )),
    }
}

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
    let is_plain = !request.is_websocket && request.parameters().all(|(name, _)| MODEL_PARAMETERS.contains(&&*name));
    model.endpoint(request.method.as_str(), &request.decoded_path()).filter(|_| is_plain)
}

/// Returns the body unchanged, if the policy allows every URL that it asks the API to contact.
pub async fn check(
    request: &Request,
    endpoint: Endpoint,
    mut body: BodyReader,
    policy: &Policy,
    scanner: &Scanner,
) -> Result<Bytes, Stop> {
    if endpoint == Endpoint::Listing {
        let has_body = Refusal::new("this request to the model's host may have no body");
        return if body.is_empty().await? { Ok(Bytes::new()) } else { Err(has_body.into()) };
    }
    let bytes = body.collect(MAX_MEBIBYTES).await?;
    let unreadable = || {
        Refusal::new(format!(
            "a request to the model must be JSON of {MAX_MEBIBYTES} MiB and {MAX_URLS} URLs at most, plain or gzip"
        ))
    };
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
    let urls = match endpoint {
        Endpoint::EncodedMessages => urls::find(&encoded_messages(json).ok_or_else(unreadable)?),
        _ => urls::find(json),
    };
    let urls = urls.map_err(|_| unreadable())?;
    drop(inflated);
    crate::scan::in_memory(urls.join(" ").as_bytes(), scanner)
        .await
        .map_err(|finding| Refusal::for_finding("a URL for the API to contact", finding))?;
    for url in &urls {
        check_url(url, policy)?;
    }
    Ok(bytes)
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
            "the request lets the API contact any host; give web_fetch allowed_domains, and plain URLs",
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
