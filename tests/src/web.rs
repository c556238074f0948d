//! One web server for every name and address of the bed, which remembers what it received.

use crate::pki;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{HeaderMap, Request, body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use rustls::{ServerConfig, crypto::aws_lc_rs::default_provider, server::Acceptor};
use std::{
    collections::HashMap,
    convert::Infallible,
    io,
    sync::{Arc, Mutex},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::mpsc,
};
use tokio_rustls::LazyConfigAcceptor;
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{handshake::derive_accept_key, protocol::Role},
};

/// Every other port speaks TLS.
const PLAIN_PORTS: [u16; 2] = [80, 4000];

pub type Response = hyper::Response<UnsyncBoxBody<Bytes, Infallible>>;
type Site = Arc<dyn Fn(&Received) -> Response + Send + Sync>;
type Socket = Arc<dyn Fn(&[u8]) -> Vec<String> + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Received {
    pub host: String,
    pub method: String,
    /// The path includes the query.
    pub path: String,
    pub headers: HeaderMap,
    /// The part of the body that has arrived so far. For a WebSocket, these are its messages.
    pub body: Vec<u8>,
    pub is_http2: bool,
    pub client_port: u16,
}

impl Received {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Returns the method and the path, such as `GET /path?query`.
    pub fn line(&self) -> String {
        format!("{} {}", self.method, self.path)
    }
}

#[derive(Clone, Default)]
pub struct Web {
    sites: Arc<Mutex<HashMap<String, Site>>>,
    sockets: Arc<Mutex<HashMap<String, Socket>>>,
    received: Arc<Mutex<Vec<Received>>>,
}

pub fn response(status: u16, content_type: &str, body: impl Into<Bytes>) -> Response {
    let builder = hyper::Response::builder().status(status).header("content-type", content_type);
    builder.body(Full::new(body.into()).boxed_unsync()).unwrap()
}

pub fn redirect(location: &str) -> Response {
    let mut redirect = response(302, "text/plain", "");
    redirect.headers_mut().insert("location", location.parse().unwrap());
    redirect
}

/// A zip archive of these paths and texts.
pub fn zip(files: &[(&str, &str)]) -> Vec<u8> {
    const SCRIPT: &str = "import sys, zipfile
with zipfile.ZipFile(sys.stdout.buffer, 'w') as archive:
    for path, text in zip(sys.argv[1::2], sys.argv[2::2]): archive.writestr(path, text)";
    let arguments = files.iter().flat_map(|&(path, text)| [path, text]);
    let output = crate::command("python3").args(["-c", SCRIPT]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

impl Web {
    pub(crate) async fn start(ports: &[u16]) -> Self {
        let web = Self::default();
        for &port in ports {
            let (listener, web) = (TcpListener::bind(("::", port)).await.unwrap(), web.clone());
            tokio::spawn(async move {
                while let Ok((stream, client)) = listener.accept().await {
                    let web = web.clone();
                    stream.set_nodelay(true).unwrap();
                    tokio::spawn(async move {
                        if PLAIN_PORTS.contains(&port) {
                            web.serve(stream, client.port()).await
                        } else {
                            web.serve_tls(stream, client.port()).await
                        }
                    });
                }
            });
        }
        web
    }

    /// Sets how `host` answers. By default, a host answers `hello from NAME`.
    pub fn site(&self, host: &str, site: impl Fn(&Received) -> Response + Send + Sync + 'static) {
        self.sites.lock().unwrap().insert(host.to_owned(), Arc::new(site));
    }

    /// The same for the paths that start with `start`. The others are answered as before.
    pub fn part_of_site(
        &self,
        host: &str,
        start: &'static str,
        part: impl Fn(&Received) -> Response + Send + Sync + 'static,
    ) {
        let rest = self.sites.lock().unwrap()[host].clone();
        self.site(host, move |request| if request.path.starts_with(start) { part(request) } else { rest(request) });
    }

    /// Sets the messages with which `host` answers each message of a WebSocket. By default, it echoes them.
    pub fn socket(&self, host: &str, socket: impl Fn(&[u8]) -> Vec<String> + Send + Sync + 'static) {
        self.sockets.lock().unwrap().insert(host.to_owned(), Arc::new(socket));
    }

    /// Makes `host` answer one request. Each text sent to the returned channel is streamed in the response's body.
    pub fn stream(&self, host: &str, content_type: &str) -> mpsc::UnboundedSender<&'static str> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let texts = futures_util::stream::poll_fn(move |context| receiver.poll_recv(context));
        let body = http_body_util::StreamBody::new(texts.map(|text| Ok(hyper::body::Frame::data(Bytes::from(text)))));
        let only = Mutex::new(Some(response(200, content_type, "").map(|_| body.boxed_unsync())));
        self.site(host, move |_| only.lock().unwrap().take().unwrap());
        sender
    }

    pub fn received(&self, host: &str) -> Vec<Received> {
        self.received.lock().unwrap().iter().filter(|request| request.host == host).cloned().collect()
    }

    /// Forgets the requests received so far. Call it only while no request is under way.
    pub fn forget(&self) {
        self.received.lock().unwrap().clear();
    }

    pub fn lines(&self, host: &str) -> Vec<String> {
        self.received(host).iter().map(Received::line).collect()
    }

    /// Whether `text` was anywhere in a request, to any host.
    pub fn saw(&self, text: &str) -> bool {
        let all = |r: &Received| format!("{} {} {:?} {}", r.host, r.path, r.headers, String::from_utf8_lossy(&r.body));
        self.received.lock().unwrap().iter().any(|request| all(request).contains(text))
    }

    async fn serve_tls(self, stream: TcpStream, client_port: u16) -> io::Result<()> {
        let start = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        let (certificate, key) = pki::issue(start.client_hello().server_name().unwrap_or(crate::SPARE));
        let builder =
            ServerConfig::builder_with_provider(Arc::new(default_provider())).with_safe_default_protocol_versions();
        let mut config = builder.unwrap().with_no_client_auth().with_single_cert(vec![certificate], key).unwrap();
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        self.serve(start.into_stream(Arc::new(config)).await?, client_port).await
    }

    async fn serve(
        self,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        client_port: u16,
    ) -> io::Result<()> {
        let service = service_fn(move |request| self.clone().respond(request, client_port));
        let server = auto::Builder::new(TokioExecutor::new());
        server.serve_connection_with_upgrades(TokioIo::new(stream), service).await.map_err(io::Error::other)
    }

    async fn respond(self, mut request: Request<Incoming>, client_port: u16) -> hyper::Result<Response> {
        let upgrade = hyper::upgrade::on(&mut request);
        let (head, mut body) = request.into_parts();
        let host = head.uri.host().or_else(|| head.headers.get("host")?.to_str().ok()).unwrap_or_default().to_owned();
        let path = head.uri.path_and_query().map(ToString::to_string).unwrap_or_default();
        let index = {
            let mut received = self.received.lock().unwrap();
            received.push(Received {
                host,
                method: head.method.to_string(),
                path,
                headers: head.headers,
                body: Vec::new(),
                is_http2: head.version == hyper::Version::HTTP_2,
                client_port,
            });
            received.len() - 1
        };
        while let Some(frame) = body.frame().await {
            self.received.lock().unwrap()[index].body.extend(frame?.data_ref().into_iter().flatten());
        }
        let request = self.received.lock().unwrap()[index].clone();
        if request.header("upgrade") == "websocket" {
            tokio::spawn(self.answer_messages(upgrade, index));
            let accept = derive_accept_key(request.header("sec-websocket-key").as_bytes());
            let head =
                hyper::Response::builder().status(101).header("connection", "upgrade").header("upgrade", "websocket");
            return Ok(head.header("sec-websocket-accept", accept).body(Default::default()).unwrap());
        }
        let site = self.sites.lock().unwrap().get(&request.host).cloned();
        Ok(match site {
            Some(site) => tokio::task::spawn_blocking(move || site(&request)).await.unwrap(),
            None if request.method == "HEAD" => response(200, "text/plain", ""),
            None => response(200, "text/plain", format!("hello from {}\n", request.host)),
        })
    }

    async fn answer_messages(self, upgrade: hyper::upgrade::OnUpgrade, index: usize) -> Option<()> {
        let mut socket = WebSocketStream::from_raw_socket(TokioIo::new(upgrade.await.ok()?), Role::Server, None).await;
        loop {
            let message = socket.next().await?.ok()?;
            self.received.lock().unwrap()[index].body.extend(message.clone().into_data());
            let host = self.received.lock().unwrap()[index].host.clone();
            let own = self.sockets.lock().unwrap().get(&host).cloned().filter(|_| message.is_text());
            let answers = own.map(|answer| answer(&message.clone().into_data()).into_iter().map(Into::into).collect());
            for answer in answers.unwrap_or(vec![message]) {
                socket.send(answer).await.ok()?;
            }
        }
    }
}
