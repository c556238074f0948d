//! The host's end of the tunnel to a sandbox. `yolo_protocol::tunnel` has the protocol.

use crate::{runtime::Running, spec::Input};
use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use h2::{
    RecvStream, SendStream,
    client::{ResponseFuture, SendRequest},
};
use http::Request;
use std::{
    collections::BTreeSet,
    io::Read,
    net::SocketAddr,
    process::{Child, Stdio},
    sync::Arc,
    time::Duration,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream, unix::pipe},
    sync::{Semaphore, watch},
    task::JoinHandle,
};
use yolo_protocol::tunnel;

/// The ports of the host's loopback that are granted now.
pub type Granted = watch::Receiver<BTreeSet<u16>>;

pub struct Tunnel {
    requests: SendRequest<Bytes>,
    connection: JoinHandle<Result<(), h2::Error>>,
    /// Published ports share this.
    room: Arc<Semaphore>,
}

pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tunnel::raise_descriptor_limit()?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// `port` is the sandbox's, for the message.
pub fn listen(local: SocketAddr, port: u16) -> Result<std::net::TcpListener> {
    let advice = || format!("can't listen on {local}; choose another port, as in LOCAL:{port}");
    std::net::TcpListener::bind(local).with_context(advice)
}

impl Tunnel {
    /// Returns once the sandbox's end answers. With `granted`, the sandbox can reach those ports through it.
    pub async fn open(sandbox: &Running, granted: Option<Granted>) -> Result<Self> {
        let args: &[_] = if granted.is_some() { &["relay", "--host-ports"] } else { &["relay"] };
        let mut relay = sandbox.init(Input::Stream, args);
        let mut relay = relay.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (from, to) = relay.stdout.take().zip(relay.stdin.take()).context("the pipes were asked for")?;
        let pipes =
            tokio::io::join(pipe::Receiver::from_owned_fd(from.into())?, pipe::Sender::from_owned_fd(to.into())?);
        let tunnel = Self::over(pipes, granted).await;
        tunnel.map_err(|_| anyhow!("can't carry the ports of {}: {}", sandbox.name, failure_of(relay)))
    }

    /// The same, over the streams of a relay that has been started.
    pub async fn over(
        pipes: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        granted: Option<Granted>,
    ) -> Result<Self> {
        let (requests, mut connection) = h2::client::Builder::new()
            .initial_window_size(tunnel::STREAM_WINDOW)
            .initial_connection_window_size(tunnel::CONNECTION_WINDOW)
            .enable_push(false)
            .max_header_list_size(1024)
            // Bytes for a connection that has just been reset are ordinary here, and must not count as errors.
            .max_concurrent_reset_streams(8 * tunnel::MAX_CONNECTIONS)
            .reset_stream_duration(Duration::from_secs(30))
            .handshake(pipes)
            .await?;
        let mut pings = connection.ping_pong().context("no one else has asked for it")?;
        let connection = tokio::spawn(connection);
        pings.ping(h2::Ping::opaque()).await?;
        if let Some(granted) = granted {
            tokio::spawn(accept_from_sandbox(requests.clone(), granted));
        }
        Ok(Self { requests, connection, room: Arc::new(Semaphore::new(tunnel::MAX_CONNECTIONS)) })
    }

    /// From now on, each client of `listener` is led to `port` of the sandbox's localhost.
    pub fn publish(&self, listener: std::net::TcpListener, port: u16) -> Result<()> {
        listener.set_nonblocking(true)?;
        let (listener, requests, room) = (TcpListener::from_std(listener)?, self.requests.clone(), self.room.clone());
        tokio::spawn(async move {
            loop {
                let Ok((client, _)) = listener.accept().await else {
                    // Descriptors or memory have run out, and the end of another connection will free some.
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let Ok(place) = room.clone().acquire_owned().await else { return };
                let Some((response, send)) = request(&requests, tunnel::CONNECT, Some(port)).await else { return };
                tokio::spawn(async move {
                    tunnel::carry(client, send, async { Ok(response.await?.into_body()) }).await;
                    drop(place);
                });
            }
        });
        Ok(())
    }

    /// Returns once the sandbox's end is gone, in whatever way.
    pub async fn closed(self) {
        let _ = self.connection.await;
    }
}

/// What the relay said as it failed.
fn failure_of(mut relay: Child) -> String {
    let mut text = String::new();
    // Whatever could be read is shown.
    let _ = relay.stderr.take().map(|errors| errors.take(1024).read_to_string(&mut text));
    match text.trim().trim_start_matches("yolo: ") {
        "" => "it has ended".to_owned(),
        usage if usage.starts_with("usage:") => "an older yolo started it; stop it, and start it again".to_owned(),
        cause => cause.to_owned(),
    }
}

/// Returns `None` once the tunnel is closed.
async fn request(
    requests: &SendRequest<Bytes>,
    kind: &str,
    port: Option<u16>,
) -> Option<(ResponseFuture, SendStream<Bytes>)> {
    let mut request = Request::post(kind).body(()).ok()?;
    request.headers_mut().extend(port.map(|port| (http::HeaderName::from_static(tunnel::PORT), port.into())));
    requests.clone().ready().await.ok()?.send_request(request, false).ok()
}

/// Asks for one connection at a time, and only while there is room, so that a flood waits inside the sandbox.
async fn accept_from_sandbox(requests: SendRequest<Bytes>, granted: Granted) -> Option<()> {
    let room = Arc::new(Semaphore::new(tunnel::MAX_CONNECTIONS));
    loop {
        let place = room.clone().acquire_owned().await.ok()?;
        let (response, send) = request(&requests, tunnel::ACCEPT, None).await?;
        let response = response.await.ok()?;
        let (port, mut granted) = (tunnel::port_in(response.headers())?, granted.clone());
        tokio::spawn(async move {
            tokio::select! {
                // This is looked at first, so a port that is not granted is never connected to.
                biased;
                _ = granted.wait_for(|granted| !granted.contains(&port)) => {}
                _ = lead_to_service(port, send, response.into_body()) => {}
            }
            drop(place);
        });
    }
}

async fn lead_to_service(port: u16, mut send: SendStream<Bytes>, receive: RecvStream) -> Option<()> {
    let service: TcpStream = tunnel::connect_to_localhost(port).await.ok()?;
    send.send_data(tunnel::REACHED, false).ok()?;
    tunnel::carry(service, send, async { Ok(receive) }).await;
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use http::Response;
    use std::io::ErrorKind;
    use tokio::io::DuplexStream;

    /// Stands in for a relay that names any port it likes.
    struct Relay(tokio::sync::mpsc::UnboundedReceiver<(Request<RecvStream>, h2::server::SendResponse<Bytes>)>);

    impl Relay {
        async fn start(granted: Granted) -> Self {
            let (near, far): (DuplexStream, _) = tokio::io::duplex(1 << 16);
            let (sender, offers) = tokio::sync::mpsc::unbounded_channel();
            tokio::spawn(async move {
                let mut host = h2::server::handshake(far).await.unwrap();
                while let Some(Ok(offer)) = host.accept().await {
                    sender.send(offer).unwrap();
                }
            });
            Tunnel::over(near, Some(granted)).await.unwrap();
            Self(offers)
        }

        /// Returns the stream, if the host has reached the port.
        async fn ask(&mut self, port: u16) -> Option<(SendStream<Bytes>, RecvStream)> {
            let (request, mut respond) = self.0.recv().await.unwrap();
            let send = respond.send_response(Response::builder().header(tunnel::PORT, port).body(()).unwrap(), false);
            let mut receive = request.into_body();
            receive.data().await?.ok().map(|_| (send.unwrap(), receive))
        }
    }

    fn service() -> (std::net::TcpListener, u16) {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let port = listener.local_addr().unwrap().port();
        (listener, port)
    }

    #[tokio::test]
    async fn host_connects_to_granted_ports_alone_whatever_the_relay_names() {
        let ((open, open_port), (closed, closed_port)) = (service(), service());
        let (grants, granted) = watch::channel(BTreeSet::from([open_port]));
        let mut relay = Relay::start(granted).await;
        assert!(relay.ask(closed_port).await.is_none());
        assert_eq!(closed.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

        let (_send, mut receive) = relay.ask(open_port).await.unwrap();
        let _accepted = open.accept().unwrap();
        grants.send_replace(BTreeSet::new());
        assert!(receive.data().await.unwrap().is_err());
        assert!(relay.ask(open_port).await.is_none());
        assert_eq!(open.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }

    #[tokio::test]
    async fn host_asks_for_no_connection_past_its_limit_until_one_ends() {
        tunnel::raise_descriptor_limit().unwrap();
        let (listener, port) = service();
        let listener = TcpListener::from_std(listener).unwrap();
        let (_grants, granted) = watch::channel(BTreeSet::from([port]));
        let mut relay = Relay::start(granted).await;
        let mut held = Vec::new();
        for _ in 0..tunnel::MAX_CONNECTIONS {
            held.push((relay.ask(port).await.unwrap(), listener.accept().await.unwrap()));
        }
        assert!(tokio::time::timeout(Duration::from_millis(100), relay.0.recv()).await.is_err());
        held.pop();
        assert!(relay.ask(port).await.is_some());
    }
}
