//! The rules for Anthropic's own hosts, where the API can also run an agent with a network of its own.

mod hosts;
pub mod subscription;

use crate::request::Request;
pub use hosts::{Host, SIGN_IN, gateway_for};
use yolo_policy::{Endpoint, Refusal};
use yolo_secrets::Kind;

const MODEL_PATHS: [&str; 3] = ["/v1/messages", "/v1/messages/count_tokens", "/v1/messages/batches"];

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

#[cfg(test)]
mod tests;
