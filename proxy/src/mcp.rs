//! Notices a remote MCP server that asks for a sign-in, which only the host can make.

use crate::request::Request;
use hyper::{
    HeaderMap, Response, StatusCode,
    header::{self, HeaderName},
};
use yolo_policy::{Domain, Refusal};

/// What the user is to be told, if `response` is such a server's. `request` is as it was forwarded.
pub fn need_of_sign_in<B>(request: &Request, response: &Response<B>, has_sign_in: bool) -> Option<Refusal> {
    let has = |headers: &HeaderMap, name: HeaderName, text: &str| {
        headers.get_all(name).iter().any(|value| value.to_str().is_ok_and(|value| value.to_lowercase().contains(text)))
    };
    let is_asked = response.status() == StatusCode::UNAUTHORIZED
        && has(response.headers(), header::WWW_AUTHENTICATE, "bearer")
        && has(&request.headers, header::ACCEPT, "text/event-stream")
        && (has_sign_in || !request.headers.contains_key(header::AUTHORIZATION));
    if !is_asked {
        return None;
    }
    // The agent has chosen the path, and the user may paste the command.
    let is_plain =
        request.path.len() < 200 && request.path.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    let server = match request.name() {
        _ if !is_plain => "NAME".to_owned(),
        name if name.is_some_and(Domain::is_host) => format!("http://localhost:{}{}", request.port, request.path),
        _ => format!("https://{}{}", request.entry(), request.path),
    };
    Some(Refusal::with("this MCP server needs a sign-in", format!("yolo login --mcp {server}")))
}
