//! Downloads that a registry or GitHub redirects to a storage host.
//!
//! Anyone can rent such a host, so the agent may not reach it, or even resolve its name. The proxy reads the one URL
//! that the redirect names, at once, with nothing of the agent's request but its method. It follows no second redirect.

use crate::{redact::Mask, request::Request};
use hyper::{
    HeaderMap, Method, Response, Uri,
    header::{self, HeaderValue},
};
use percent_encoding::percent_decode;
use yolo_policy::{Destination, Policy, Refusal};

/// The request for the storage host, if `response` is such a redirect. Any other redirect is for the client to follow.
/// `is_trusted` says whether the request is such a download.
pub fn download<B>(
    request: &Request,
    response: &Response<B>,
    policy: &Policy,
    is_trusted: impl Fn() -> bool,
) -> Result<Option<Request>, Refusal> {
    let download = redirected(request, response).filter(|download| policy.is_storage(&download.host, download.port));
    let Some(download) = download.filter(|_| is_trusted()) else { return Ok(None) };
    if may_have_chosen(request, &download.host) {
        let reason = "it redirects to a storage host that the request itself may have chosen";
        return Err(Refusal::with(reason, format!("yolo allow {} --read-only", download.entry())));
    }
    Ok(Some(download))
}

/// The request that follows a redirect of a read to an HTTPS URL.
fn redirected<B>(request: &Request, response: &Response<B>) -> Option<Request> {
    let is_redirect = [301, 302, 303, 307, 308].contains(&response.status().as_u16());
    if !is_redirect || ![Method::GET, Method::HEAD].contains(&request.method) || request.is_websocket {
        return None;
    }
    // The URL may be signed, so its path and query stay byte for byte.
    let location = Uri::try_from(response.headers().get(header::LOCATION)?.as_bytes()).ok();
    let location = location.filter(|location| location.scheme_str() == Some("https"))?;
    Some(Request {
        host: Destination::parse(location.host()?)?,
        port: location.port_u16().unwrap_or(443),
        is_tls: true,
        method: request.method.clone(),
        path: location.path().to_owned(),
        query: location.query().map(str::to_owned),
        headers: HeaderMap::from_iter([(header::USER_AGENT, HeaderValue::from_static("yolo"))]),
        is_http2: false,
        is_websocket: false,
        has_held_credential: false,
    })
}

/// Whether the redirect may be an open one. A download has no query, does not name the storage host, and has no path
/// that could lead out of the trusted host's own bucket.
fn may_have_chosen(request: &Request, storage: &Destination) -> bool {
    let name = Mask::new([storage.to_string().as_str()].into_iter());
    let names_it = |text: &[u8]| {
        let mut decoded: Vec<_> = percent_decode(text).collect();
        name.bytes(&mut decoded.to_ascii_lowercase()) || name.bytes(&mut decoded)
    };
    // BuildKit tells a mirror which registry it stands in for, and glab names the job whose artifacts it wants.
    let is_plain = |query: &str| query == "ns=docker.io" || (query.starts_with("job=") && !query.contains(['&', ';']));
    request.query.as_ref().is_some_and(|query| !is_plain(query) || names_it(query.as_bytes()))
        || request.has_ambiguous_path()
        || names_it(request.path.as_bytes())
        || request.headers.values().any(|value| names_it(value.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{policy, request};

    const STORED: &str = "https://bucket.example.net/a/../file?signature=%2F";

    fn follow(line: &str, location: &str, is_trusted: bool) -> Result<Option<Request>, Refusal> {
        let response = Response::builder().status(302).header(header::LOCATION, location).body(()).unwrap();
        let request = request(&line.replacen(' ', " https://example.com", 1));
        download(&request, &response, &policy(r#"network.storage = ["*.example.net"]"#), || is_trusted)
    }

    #[test]
    fn redirect_is_followed_only_if_a_trusted_host_chose_it() {
        // `Some` says whether the proxy follows it, and `None` that it is refused.
        for (line, location, is_trusted, expected) in [
            ("GET /file", STORED, true, Some(true)),
            ("GET /file", STORED, false, Some(false)),
            ("POST /file", STORED, true, Some(false)),
            ("GET /file", "http://bucket.example.net/file", true, Some(false)),
            ("GET /file", "https://bucket.example.net:8443/file", true, Some(false)),
            ("GET /file", "https://other.example.com/file", true, Some(false)),
            ("GET /file?to=a", STORED, true, None),
            ("GET /file?job=test", STORED, true, Some(true)),
            ("GET /file?job=test&to=a", STORED, true, None),
            ("GET /..%2ffile", STORED, true, None),
            ("GET /Bucket%2eexample.net/file", STORED, true, None),
            ("GET /file x-to:bucket.example.net", STORED, true, None),
        ] {
            let is_followed = follow(line, location, is_trusted).ok().map(|download| download.is_some());
            assert_eq!(is_followed, expected, "{line} {location}");
        }
    }

    #[test]
    fn storage_host_gets_the_exact_url_and_none_of_the_agents_headers() {
        let download = follow("GET /file authorization:mine range:bytes=0-1", STORED, true).unwrap().unwrap();
        assert_eq!(download.outgoing(()).unwrap().uri(), STORED);
        assert_eq!(download.headers.keys().collect::<Vec<_>>(), [header::USER_AGENT]);
    }
}
