//! The streams of a link, and those among them that are connections: to the sandbox's ports, and from it to the host's.

use anyhow::{Context, Result};
use bytes::Bytes;
use h2::{
    RecvStream, SendStream,
    client::{ResponseFuture, SendRequest},
};
use http::Request;
use std::{
    collections::BTreeSet,
    io::{self, Write},
    net::{self, Ipv4Addr, Ipv6Addr, SocketAddr},
    os::unix,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
    time::Duration,
};
use tokio::{
    net::{TcpListener, UnixStream},
    sync::{Semaphore, watch},
    task::JoinSet,
    time::{sleep, timeout},
};
use yolo_policy::Publish;
use yolo_protocol::{
    link::{self, Favour, Service, Wanted, Wire},
    ssh_agent,
};

const PING_EVERY: Duration = Duration::from_secs(15);
const FAVOURS_AT_ONCE: usize = 4;

/// What a sandbox may reach on the host.
#[derive(Clone)]
pub struct Host {
    /// The ports of the loopback that are granted now.
    pub granted: watch::Receiver<BTreeSet<u16>>,
    pub lent: Lent,
}

/// What it may use there besides ports.
#[derive(Clone, Default)]
pub struct Lent {
    /// The socket of the user's SSH agent.
    pub ssh_agent: Option<PathBuf>,
    pub favours: Option<Grant>,
}

/// Does a favour, or says why not. It may block.
pub type Grant = Arc<dyn Fn(Favour) -> Result<String> + Send + Sync>;

#[derive(Clone)]
pub struct Streams {
    requests: SendRequest<Bytes>,
    /// Published ports share this.
    room: Arc<Semaphore>,
}

/// `port` is the sandbox's, for the message.
pub fn listen(local: SocketAddr, port: u16) -> Result<net::TcpListener> {
    let advice = || format!("can't listen on {local}; choose another port, as in LOCAL:{port}");
    net::TcpListener::bind(local).with_context(advice)
}

pub fn listen_on_localhost(Publish { local, port }: Publish) -> Result<net::TcpListener> {
    // A Mac would let this take over from a server of the user's that listens on every address.
    if cfg!(target_os = "macos") && net::TcpStream::connect(("localhost", local)).is_ok() {
        anyhow::bail!("port {local} is in use. To take another: --publish {}:{port}", local.saturating_add(1));
    }
    // A browser tries ::1 first, so a server of the user's own there would answer in the sandbox's place.
    if let Err(error) = listen((Ipv6Addr::LOCALHOST, local).into(), port)
        && error.downcast_ref::<io::Error>().is_some_and(|cause| cause.kind() == io::ErrorKind::AddrInUse)
    {
        return Err(error);
    }
    listen((Ipv4Addr::LOCALHOST, local).into(), port)
}

/// Descriptors or memory have run out, and the end of another connection will free some.
pub(super) async fn wait_for_room() {
    sleep(Duration::from_millis(100)).await;
}

impl Streams {
    /// Returns once the sandbox's end answers. The future ends when that end is gone, and to drop it closes the link.
    pub async fn over(wire: impl Wire, needs_pings: bool) -> Result<(Self, impl Future<Output = ()>)> {
        let (requests, mut connection) = h2::client::Builder::new()
            .initial_window_size(link::STREAM_WINDOW)
            .initial_connection_window_size(link::CONNECTION_WINDOW)
            .max_frame_size(link::FRAME_BYTES)
            .enable_push(false)
            .max_header_list_size(1024)
            // Bytes for a connection that has just been reset are ordinary here, and must not count as errors.
            .max_concurrent_reset_streams(8 * link::MAX_CONNECTIONS)
            .reset_stream_duration(Duration::from_secs(30))
            .handshake(wire)
            .await?;
        let (mut pings, mut tasks) = (connection.ping_pong().context("no one else has asked for it")?, JoinSet::new());
        tasks.spawn(async { drop(connection.await) });
        pings.ping(h2::Ping::opaque()).await?;
        if needs_pings {
            tasks.spawn(async move {
                while let Ok(Ok(_)) = timeout(2 * PING_EVERY, pings.ping(h2::Ping::opaque())).await {
                    sleep(PING_EVERY).await;
                }
            });
        }
        let room = Arc::new(Semaphore::new(link::MAX_CONNECTIONS));
        Ok((Self { requests, room }, async move { drop(tasks.join_next().await) }))
    }

    /// Returns `None` once the link is closed.
    pub async fn request(&self, service: Service) -> Option<(ResponseFuture, SendStream<Bytes>)> {
        let mut request = Request::post("http://sandbox/").body(()).ok()?;
        *request.headers_mut() = link::headers(service);
        self.requests.clone().ready().await.ok()?.send_request(request, false).ok()
    }

    /// Leads each client of `listener` to `port` of the sandbox's localhost. To drop this ends their connections.
    pub async fn lead_inward(self, listener: net::TcpListener, port: u16) -> Option<()> {
        let listener = listener.set_nonblocking(true).and_then(|()| TcpListener::from_std(listener)).ok()?;
        let mut connections = JoinSet::new();
        loop {
            let Ok((client, _)) = listener.accept().await else {
                wait_for_room().await;
                continue;
            };
            let place = self.room.clone().acquire_owned().await.ok()?;
            let (response, send) = self.request(Service::Connect(port)).await?;
            while connections.try_join_next().is_some() {}
            connections.spawn(async move {
                link::carry_tcp(client, send, async { Ok(response.await?.into_body()) }).await;
                drop(place);
            });
        }
    }

    /// Asks for one connection at a time, and only while there is room, so that a flood waits inside the sandbox.
    pub async fn lead_outward(self, host: Host) -> Option<()> {
        let [room, turns] = [link::MAX_CONNECTIONS, FAVOURS_AT_ONCE].map(|count| Arc::new(Semaphore::new(count)));
        loop {
            let place = room.clone().acquire_owned().await.ok()?;
            let (response, send) = self.request(Service::Accept).await?;
            let response = response.await.ok()?;
            let (wanted, Host { mut granted, lent }) = (link::subject_in(response.headers())?, host.clone());
            let turns = turns.clone();
            tokio::spawn(async move {
                let (_place, receive) = (place, response.into_body());
                let port = match wanted {
                    Wanted::Port(port) => port,
                    Wanted::SshAgent => {
                        let socket = lent.ssh_agent?;
                        return lead_to_thread(move |client| filter_ssh_requests(client, &socket), send, receive).await;
                    }
                    Wanted::Favour => {
                        let (grant, turn) = (lent.favours?, turns.acquire_owned().await.ok()?);
                        return lead_to_thread(move |client| (do_favour(client, &grant), turn).0, send, receive).await;
                    }
                };
                tokio::select! {
                    // This is looked at first, so a port that is not granted is never connected to.
                    biased;
                    _ = granted.wait_for(|granted| !granted.contains(&port)) => None,
                    ended = lead_to_port(port, send, receive) => ended,
                }
            });
        }
    }
}

async fn lead_to_port(port: u16, mut send: SendStream<Bytes>, receive: RecvStream) -> Option<()> {
    let service = link::connect_to_localhost(port).await.ok()?;
    send.send_data(link::REACHED, false).ok()?;
    link::carry_tcp(service, send, async { Ok(receive) }).await;
    Some(())
}

async fn lead_to_thread(
    serve: impl FnOnce(unix::net::UnixStream) -> io::Result<()> + Send + 'static,
    mut send: SendStream<Bytes>,
    receive: RecvStream,
) -> Option<()> {
    let (near, far) = unix::net::UnixStream::pair().ok()?;
    thread::Builder::new().spawn(move || serve(far)).ok()?;
    let mut near = near.set_nonblocking(true).and_then(|()| UnixStream::from_std(near)).ok()?;
    send.send_data(link::REACHED, false).ok()?;
    link::carry(near.split(), send, async { Ok(receive) }, false).await.ok()
}

fn do_favour(client: unix::net::UnixStream, grant: &Grant) -> io::Result<()> {
    link::send(&client, &grant(link::receive(&client)?).map_err(|error| format!("{error:#}")))
}

/// Passes on the requests that only list keys or sign.
fn filter_ssh_requests(mut client: unix::net::UnixStream, socket: &Path) -> io::Result<()> {
    let ask = |request: &[u8]| {
        let mut agent = unix::net::UnixStream::connect(socket)?;
        agent.write_all(request).and_then(|()| ssh_agent::read_message(&mut agent))
    };
    loop {
        let request = ssh_agent::read_message(&mut client)?;
        let reply = ssh_agent::is_allowed(&request).then(|| ask(&request)).and_then(Result::ok);
        client.write_all(&reply.unwrap_or(ssh_agent::FAILURE.into()))?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use http::Response;
    use std::io::ErrorKind;
    use tokio::io::DuplexStream;

    /// Stands in for a sandbox that names any port it likes.
    struct Sandbox(tokio::sync::mpsc::UnboundedReceiver<(Request<RecvStream>, h2::server::SendResponse<Bytes>)>);

    impl Sandbox {
        async fn start(granted: watch::Receiver<BTreeSet<u16>>) -> Self {
            let (near, far): (DuplexStream, _) = tokio::io::duplex(1 << 16);
            let (sender, offers) = tokio::sync::mpsc::unbounded_channel();
            tokio::spawn(async move {
                let mut host = h2::server::handshake(far).await.unwrap();
                while let Some(Ok(offer)) = host.accept().await {
                    sender.send(offer).unwrap();
                }
            });
            let (streams, connection) = Streams::over(near, false).await.unwrap();
            tokio::spawn(connection);
            tokio::spawn(streams.lead_outward(Host { granted, lent: Lent::default() }));
            Self(offers)
        }

        /// Returns the stream, if the host has reached the port.
        async fn ask(&mut self, port: u16) -> Option<(SendStream<Bytes>, RecvStream)> {
            let (request, mut respond) = self.0.recv().await.unwrap();
            let mut response = Response::new(());
            *response.headers_mut() = link::headers(Wanted::Port(port));
            let send = respond.send_response(response, false);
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
    async fn host_connects_to_granted_ports_alone_whatever_the_sandbox_names() {
        let ((open, open_port), (closed, closed_port)) = (service(), service());
        let (grants, granted) = watch::channel(BTreeSet::from([open_port]));
        let mut sandbox = Sandbox::start(granted).await;
        assert!(sandbox.ask(closed_port).await.is_none());
        assert_eq!(closed.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

        let (_send, mut receive) = sandbox.ask(open_port).await.unwrap();
        let _accepted = open.accept().unwrap();
        grants.send_replace(BTreeSet::new());
        assert!(receive.data().await.unwrap().is_err());
        assert!(sandbox.ask(open_port).await.is_none());
        assert_eq!(open.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    }

    #[tokio::test]
    async fn host_asks_for_no_connection_past_its_limit_until_one_ends() {
        link::raise_descriptor_limit().unwrap();
        let (listener, port) = service();
        let listener = TcpListener::from_std(listener).unwrap();
        let (_grants, granted) = watch::channel(BTreeSet::from([port]));
        let mut sandbox = Sandbox::start(granted).await;
        let mut held = Vec::new();
        for _ in 0..link::MAX_CONNECTIONS {
            held.push((sandbox.ask(port).await.unwrap(), listener.accept().await.unwrap()));
        }
        assert!(tokio::time::timeout(Duration::from_millis(100), sandbox.0.recv()).await.is_err());
        held.pop();
        assert!(sandbox.ask(port).await.is_some());
    }
}
