//! Keeps Go's module mirrors and checksum databases from being relays. Asked for a module that it does not have, each
//! of them contacts whichever host the module's path names, and tells it the rest of the path.
//!
//! So a mirror is asked only for what it has cached, and a checksum database only about what a mirror has cached. The
//! requests are known by their shape, at any registry.

mod mirrors;
pub mod protocol;

use crate::{
    body::{self, Body},
    request::Request,
    stop::Stop,
    upstream::Upstream,
};
use hyper::{Method, Response, StatusCode, header};
pub use mirrors::Mirrors;
use protocol::Asked;
use yolo_policy::{Destination, Layer, List, Policy, Refusal, Site};

/// Applies the rules to a request for a registry. If that now asks for a cached module alone, it returns what to say
/// when there is none.
pub async fn check(
    request: &mut Request,
    policy: &Policy,
    mirrors: &Mirrors,
    upstream: &Upstream,
) -> Result<Option<Refusal>, Stop> {
    match protocol::parse(request)? {
        Some(Asked::Module { base, module }) => {
            let mirror = mirrors.remember(request, base, upstream).await?;
            let refusal = check_fetch(&module, policy).err();
            if refusal.is_some() {
                mirror.ask_for_cached_only(request);
            }
            return Ok(refusal);
        }
        Some(Asked::Checksum { module, version }) => {
            if let Err(refusal) = check_fetch(&module, policy)
                && !mirrors.have_cached(&module, &version, policy, upstream).await?
            {
                return Err(refusal.into());
            }
        }
        Some(Asked::Support { base }) => drop(mirrors.remember(request, base, upstream).await?),
        None => {}
    }
    Ok(None)
}

/// The response for a module that is not cached. It keeps the mirror's status, because go asks for each prefix of a
/// package's path, and carries on only after a 404 or a 410.
pub fn explain_miss(request: &Request, status: StatusCode, refusal: &Refusal) -> Option<Response<Body>> {
    if ![StatusCode::NOT_FOUND, StatusCode::GONE].contains(&status) || request.method == Method::HEAD {
        return None;
    }
    let response = Response::builder().status(status).header(header::CONTENT_TYPE, "text/plain; charset=utf-8");
    response.body(body::from_bytes(format!("yolo: {refusal}\n"))).ok()
}

/// A module may be fetched for the agent if the user lets it write to the module's host. Reading is not enough: a page
/// there can send the mirror on to any other host, and the public mirror publishes the path of all that it fetches.
fn check_fetch(module: &str, policy: &Policy) -> Result<(), Refusal> {
    let host = module.split('/').next().and_then(Destination::parse);
    let host = host.ok_or_else(|| Refusal::new("a Go module's path must start with a host name"))?;
    match policy.verdict(&host, 443, &Site::default()) {
        Ok(rule) if rule.list <= List::Allow && policy.source(rule) != Layer::DEFAULTS => Ok(()),
        _ => {
            let reason = format!("the Go mirror has not cached this, and may not fetch it from {host} for the agent");
            Err(Refusal::allow(reason, &host.entry(443, &Site::default())))
        }
    }
}

#[cfg(test)]
mod tests;
