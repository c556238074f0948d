//! A normalised request. The rules judge the same form that is forwarded, so the server can't read it differently.

use hyper::{
    HeaderMap, Method, Uri, Version,
    header::{self, HeaderName, HeaderValue},
    http::{request::Parts, uri::Authority},
};
use std::borrow::Cow;
use url::Url;
use yolo_policy::{Destination, Domain, Entry, Refusal, Site};

pub const MAX_HEAD_BYTES: usize = 64 << 10;

/// These headers apply to one hop only, or would make the server use another method or URL than the one that was
/// judged.
const NOT_FORWARDED: [&str; 15] = [
    "alt-svc",
    "connection",
    "expect",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
    "x-forwarded-host",
    "x-http-method",
    "x-http-method-override",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
];

#[derive(Clone)]
pub struct Request {
    pub host: Destination,
    pub port: u16,
    pub is_tls: bool,
    pub method: Method,
    /// The path, with `.` and `..` resolved.
    pub path: String,
    pub query: Option<String>,
    pub headers: HeaderMap,
    pub is_http2: bool,
    pub is_websocket: bool,
    /// Whether the proxy holds a credential for this host, even if this request does not use it.
    pub has_held_credential: bool,
}

impl Request {
    pub fn normalise(parts: Parts, is_tls: bool, port: u16) -> Result<Self, Refusal> {
        let Parts { method, uri, version, mut headers, .. } = parts;
        let size = headers.iter().map(|(name, value)| name.as_str().len() + value.len()).sum::<usize>();
        if size + uri.path_and_query().map_or(0, |target| target.as_str().len()) > MAX_HEAD_BYTES {
            return Err(Refusal::new("the URL and headers are over 64 KiB"));
        }
        // A server answers TRACE with the request's headers, which would include a credential.
        if [Method::CONNECT, Method::TRACE].contains(&method) || !uri.path().starts_with('/') {
            return Err(Refusal::new("this kind of request is never forwarded; the sandbox needs no proxy settings"));
        }
        let host = only_host(&uri, &headers, port)?;
        let is_websocket =
            headers.get(header::UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket"));
        headers.remove(header::HOST);
        // WebSocket frames could not be scanned if the compression extension were agreed.
        headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
        if headers.contains_key(header::TRANSFER_ENCODING) {
            headers.remove(header::CONTENT_LENGTH);
        }
        let takes_trailers = listed(&headers, header::TE).any(|item| item.eq_ignore_ascii_case(b"trailers"));
        strip_hop_by_hop_headers(&mut headers);
        // gRPC needs this. The other values of `TE` ask for compression, which the proxy would not undo.
        if takes_trailers {
            headers.insert(header::TE, HeaderValue::from_static("trailers"));
        }
        // HTTP/2 splits this header up, and HTTP/1.1 must not.
        let cookies: Vec<_> = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes).collect();
        if let ([_, _, ..], Ok(joined)) = (&cookies[..], HeaderValue::from_bytes(&cookies.join(&b"; "[..]))) {
            headers.insert(header::COOKIE, joined);
        }
        let path = without_dot_segments(uri.path())?;
        let query = uri.query().map(str::to_owned);
        Ok(Self {
            host,
            port,
            is_tls,
            method,
            path,
            query,
            headers,
            is_http2: version == Version::HTTP_2,
            is_websocket,
            has_held_credential: false,
        })
    }

    /// A GET of `target`, a path and perhaps a query, from the same host and with the same credentials.
    pub fn with_target(&self, target: &str) -> Self {
        let (path, query) =
            target.split_once('?').map_or((target, None), |(path, query)| (path, Some(query.to_owned())));
        let kept = self.headers.iter().filter(|(name, value)| {
            value.is_sensitive() || [header::AUTHORIZATION, header::COOKIE, header::USER_AGENT].contains(name)
        });
        let headers = kept.map(|(name, value)| (name.clone(), value.clone())).collect();
        Self { method: Method::GET, path: path.to_owned(), query, headers, ..self.clone() }
    }

    /// Takes out the user's credentials, once they have been swapped in.
    pub fn remove_credentials(&mut self) {
        let held = self.headers.iter().filter(|(_, value)| value.is_sensitive());
        for name in Vec::from_iter(held.map(|(name, _)| name.clone())) {
            self.headers.remove(name);
        }
    }

    /// Returns `json` as a body, and sets the headers for that. The server then reads what was judged: no key is there twice,
    /// and it can't be taken for a form.
    pub fn with_json(&mut self, json: &serde_json::Value, content_type: &'static str) -> bytes::Bytes {
        let text = json.to_string();
        self.headers.remove(header::CONTENT_ENCODING);
        self.headers.insert(header::CONTENT_LENGTH, text.len().into());
        self.headers.insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
        text.into()
    }

    pub fn name(&self) -> Option<&Domain> {
        if let Destination::Name(name) = &self.host { Some(name) } else { None }
    }

    pub fn is_for(&self, name: &str) -> bool {
        self.name().is_some_and(|own| own.as_str() == name)
    }

    /// Whether no one on the network can read the request.
    pub fn is_private(&self) -> bool {
        self.is_tls || self.name().is_some_and(Domain::is_host)
    }

    /// A server on the user's loopback knows itself as localhost, and may refuse any other name.
    pub fn call_users_machine_localhost(&mut self) {
        if !self.is_tls && self.name().is_some_and(Domain::is_host) {
            let name = HeaderValue::try_from(format!("localhost:{}", self.port)).expect("it is plain text");
            self.headers.insert(header::HOST, name);
        }
    }

    /// Whether the method is one that only reads. The caller must check that there is no body.
    pub fn is_read(&self) -> bool {
        [Method::GET, Method::HEAD, Method::OPTIONS].contains(&self.method) && !self.is_websocket
    }

    pub fn decoded_path(&self) -> Cow<'_, str> {
        percent_encoding::percent_decode_str(&self.path).decode_utf8_lossy()
    }

    /// The path as a lenient server may read it: percent-decoded and in lower case.
    pub fn lenient_path(&self) -> String {
        self.decoded_path().to_lowercase()
    }

    /// Whether a server that decodes the path would find a `..` in it, or more to decode.
    pub fn has_ambiguous_path(&self) -> bool {
        let path = self.decoded_path();
        path.contains('%') || path.split(['/', '\\', ';']).any(|part| part == "..")
    }

    /// The policy entry that would allow this request.
    pub fn entry(&self) -> Entry {
        self.host.entry(self.port, &Site::default())
    }

    /// The names in the query, in lower case, each with its whole `name=value`.
    pub fn parameters(&self) -> impl Iterator<Item = (String, &str)> {
        let name = |pair: &str| {
            percent_encoding::percent_decode_str(pair.split('=').next().unwrap_or_default())
                .decode_utf8_lossy()
                .to_ascii_lowercase()
        };
        self.query.iter().flat_map(|query| query.split('&')).map(move |pair| (name(pair), pair))
    }

    pub fn outgoing<B>(&self, body: B) -> hyper::http::Result<hyper::Request<B>> {
        let (scheme, usual_port) = if self.is_tls { ("https", 443) } else { ("http", 80) };
        let port = if self.port == usual_port { String::new() } else { format!(":{}", self.port) };
        let query = self.query.as_ref().map(|query| format!("?{query}")).unwrap_or_default();
        let uri = format!("{scheme}://{}{port}{}{query}", self.host, self.path);
        let mut outgoing = hyper::Request::builder().method(&self.method).uri(uri).body(body)?;
        *outgoing.headers_mut() = self.headers.clone();
        if self.is_websocket {
            mark_upgrade(outgoing.headers_mut());
        }
        Ok(outgoing)
    }
}

/// The part of a parameter's name that Rails takes for it.
pub fn without_brackets(name: &str) -> &str {
    name.split(['[', ']']).find(|part| !part.is_empty()).unwrap_or_default()
}

/// The host, on which the URL and every `Host` header must agree.
fn only_host(uri: &Uri, headers: &HeaderMap, port: u16) -> Result<Destination, Refusal> {
    let in_headers = headers.get_all(header::HOST).iter().map(|value| Authority::try_from(value.as_bytes()).ok());
    let mut hosts = uri.authority().cloned().map(Some).into_iter().chain(in_headers).map(|authority| {
        let authority =
            authority.filter(|a| a.port_u16().is_none_or(|named| named == port) && !a.as_str().contains('@'))?;
        Destination::parse(authority.host())
    });
    let host = hosts.next().flatten().filter(|first| hosts.all(|other| other.as_ref() == Some(first)));
    host.ok_or_else(|| Refusal::new("the request must name one host, with the port that it was sent to"))
}

fn without_dot_segments(path: &str) -> Result<String, Refusal> {
    // Any other path stays byte for byte, since it may be signed.
    if !["/.", "/%2e", "/%2E", "\\"].iter().any(|odd| path.contains(odd)) {
        return Ok(path.to_owned());
    }
    let url = Url::parse(&format!("http://host{path}")).map_err(|_| Refusal::new("the path can't be read"))?;
    Ok(url.path().to_owned())
}

/// The items of a header whose value is a list.
fn listed(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = &[u8]> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

pub fn strip_hop_by_hop_headers(headers: &mut HeaderMap) {
    let listed = listed(headers, header::CONNECTION).filter_map(|name| HeaderName::from_bytes(name).ok());
    let names: Vec<_> =
        headers.keys().filter(|name| NOT_FORWARDED.contains(&name.as_str())).cloned().chain(listed).collect();
    for name in names {
        headers.remove(name);
    }
}

pub fn mark_upgrade(headers: &mut HeaderMap) {
    headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
}
