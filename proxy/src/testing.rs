//! What the unit tests of the rules have in common.

use crate::{
    anthropic::subscription::Subscription,
    authority::Authority,
    body::{self, Body, BodyReader},
    dial::Dialler,
    held::Held,
    request::Request,
    shared::Shared,
    stop::Stop,
    upstream::Upstream,
    waiting::WaitingRoom,
};
use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::{Response, Uri, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use std::{env, fs, process, sync::Arc, thread};
use tokio::{net::TcpListener, sync::watch};
use yolo_policy::{Layer, Policy};
use yolo_protocol::{log::Log, watchers::Watchers};

/// The defaults, and a policy file with this text.
pub fn policy(toml: &str) -> Policy {
    Policy::new(vec![Layer::defaults(), Layer::from_toml("the test", toml).unwrap()])
}

/// Reads `METHOD URL`, and then any headers as `name:value`, all separated by spaces.
pub fn request(text: &str) -> Request {
    let words: Vec<_> = text.split(' ').collect();
    let uri: Uri = words[1].parse().unwrap();
    let is_tls = uri.scheme_str() == Some("https");
    let port = uri.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
    let mut builder = hyper::Request::builder().method(words[0]).uri(uri);
    for (name, value) in words[2..].iter().map(|header| header.split_once(':').unwrap()) {
        builder = builder.header(name, value);
    }
    Request::normalise(builder.body(()).unwrap().into_parts().0, is_tls, port).unwrap()
}

pub fn body(bytes: impl AsRef<[u8]>) -> BodyReader {
    BodyReader::request(body::from_bytes(Bytes::copy_from_slice(bytes.as_ref())))
}

pub async fn text_of(body: Body) -> String {
    String::from_utf8_lossy(&body.collect().await.unwrap().to_bytes()).into_owned()
}

/// A made-up token that the scan recognises.
pub fn secret() -> String {
    format!("ghp_{}", "k7Qz2Xw9Lm4R".repeat(3))
}

/// Asserts that the request passed if `refusal` is `None`, and otherwise that it was refused with those words.
#[track_caller]
pub fn assert_verdict<T>(result: Result<T, impl Into<Stop>>, refusal: Option<&str>, case: &str) {
    match (result.err().map(Into::into), refusal) {
        (None, None) => {}
        (Some(Stop::Refused(given) | Stop::RefusedInProtocol { refusal: given, .. }), Some(words))
            if given.reason.contains(words) => {}
        (stop, _) => panic!("{case}: expected {refusal:?}, and got {stop:?}"),
    }
}

/// It holds no credential and has no gate, so it reaches a `server` by its address and resolves no name.
pub fn shared() -> Arc<Shared> {
    let directory = env::temp_dir().join(format!("yolo-proxy-{}-{:?}", process::id(), thread::current().id()));
    fs::create_dir(&directory).unwrap();
    fs::write(directory.join("watchers"), "").unwrap();
    let (log, watchers) = (Log::open(&directory, "proxy"), Watchers::open(&directory.join("watchers")));
    fs::remove_dir_all(directory).unwrap();
    Arc::new(Shared {
        policy: watch::Sender::default(),
        held: watch::Sender::new(Arc::new(Held::default())),
        subscription: Subscription::from_environment(false),
        authority: Authority::new().unwrap(),
        upstream: Upstream::new(Dialler::new(Vec::new(), None, 0).unwrap(), 1),
        log: log.unwrap(),
        waiting: WaitingRoom::new(watchers.unwrap()),
        push_lock: Default::default(),
        go_mirrors: Default::default(),
    })
}

/// Starts a server on the loopback that has these paths and answers 404 to any other. Returns its URL.
pub async fn server(pages: &'static [(&str, &str)]) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let answer = service_fn(move |request: hyper::Request<_>| {
        let page = pages.iter().find(|(path, _)| *path == request.uri().path());
        let (status, text) = page.map_or((404, ""), |&(_, text)| (200, text));
        std::future::ready(Response::builder().status(status).body(body::from_bytes(text)))
    });
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), answer));
        }
    });
    url
}
