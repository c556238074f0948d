//! Leads the sandbox's clients to the host: to a granted port, to the user's SSH agent, or for a favour. The table decides
//! what reaches this, and the host decides what it connects to.

use anyhow::Result;
use bytes::Bytes;
use h2::{RecvStream, SendStream, server::SendResponse};
use http::{Request, Response};
use nix::sys::socket::{SockaddrIn, SockaddrIn6, getsockopt, sockopt};
use std::{net::SocketAddr, os::unix, sync::Arc, time::Duration};
use tokio::{
    net::{TcpListener, TcpStream, UnixListener},
    sync::{Mutex, Semaphore, mpsc, watch},
};
use yolo_protocol::link::{self, Wanted};

/// A request of the host's, and the way to answer it.
pub type Exchange = (Request<RecvStream>, SendResponse<Bytes>);

/// The hosts' `Accept` requests that have no connection yet.
pub struct Offers {
    new: mpsc::UnboundedSender<Exchange>,
    open: Mutex<mpsc::UnboundedReceiver<Exchange>>,
    /// It has a receiver for each link.
    links: watch::Sender<()>,
}

pub fn with_tokio(listener: unix::net::UnixListener) -> Result<UnixListener> {
    listener.set_nonblocking(true)?;
    Ok(UnixListener::from_std(listener)?)
}

impl Offers {
    pub fn listen(
        ports: Vec<std::net::TcpListener>,
        sockets: Vec<(unix::net::UnixListener, Wanted)>,
    ) -> Result<Arc<Self>> {
        let (new, open) = mpsc::unbounded_channel();
        let offers = Arc::new(Self { new, open: Mutex::new(open), links: watch::Sender::new(()) });
        for listener in ports {
            tokio::spawn(accept_clients(TcpListener::from_std(listener)?, offers.clone()));
        }
        for (listener, wanted) in sockets {
            tokio::spawn(accept_socket_clients(with_tokio(listener)?, wanted, offers.clone()));
        }
        Ok(offers)
    }

    /// A link counts until this is dropped.
    pub fn count_link(&self) -> impl Send + use<> {
        self.links.subscribe()
    }

    pub fn add(&self, offer: Exchange) -> Option<()> {
        self.new.send(offer).ok()
    }

    /// Returns `None` unless a host has reached what is `wanted`.
    async fn ask_host(&self, wanted: Wanted) -> Option<(SendStream<Bytes>, RecvStream)> {
        let take_offer = async {
            loop {
                let ((request, mut respond), mut response) = (self.open.lock().await.recv().await?, Response::new(()));
                *response.headers_mut() = link::headers(wanted);
                // An offer may be of a link that has ended.
                if let Ok(send) = respond.send_response(response, false) {
                    return Some((send, request.into_body()));
                }
            }
        };
        let (send, mut receive) = tokio::select! {
            offer = take_offer => offer?,
            () = self.links.closed() => return None,
        };
        let reply = receive.data().await?.ok()?;
        receive.flow_control().release_capacity(reply.len()).ok()?;
        (reply == link::REACHED).then_some((send, receive))
    }
}

async fn accept_socket_clients(listener: UnixListener, wanted: Wanted, offers: Arc<Offers>) {
    let room = Arc::new(Semaphore::new(64));
    while let (Ok(place), Ok((mut client, _))) = (room.clone().acquire_owned().await, listener.accept().await) {
        let offers = offers.clone();
        tokio::spawn(async move {
            let (_place, (send, receive)) = (place, offers.ask_host(wanted).await?);
            link::carry(client.split(), send, async { Ok(receive) }, false).await.ok()
        });
    }
}

async fn accept_clients(listener: TcpListener, offers: Arc<Offers>) {
    let room = Arc::new(Semaphore::new(link::MAX_CONNECTIONS));
    while let Ok(place) = room.clone().acquire_owned().await {
        let Ok((client, _)) = listener.accept().await else {
            // Descriptors or memory have run out, and the end of another connection will free some.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let offers = offers.clone();
        tokio::spawn(async move {
            lead_to_host(client, &offers).await;
            drop(place);
        });
    }
}

/// Carries a connection that the table has redirected. A server in the sandbox keeps its port on localhost, and a
/// service that is not on the host's loopback is still reached at the address that the client asked for.
async fn lead_to_host(client: TcpStream, offers: &Offers) {
    let Some(wanted) = original_destination(&client) else { return link::reset(client) };
    let is_for_localhost = wanted.ip().is_loopback();
    if is_for_localhost && let Ok(server) = link::connect_to_localhost(wanted.port()).await {
        join(client, server).await;
    } else if let Some((send, receive)) = offers.ask_host(Wanted::Port(wanted.port())).await {
        link::carry_tcp(client, send, async { Ok(receive) }).await;
    } else if !is_for_localhost && let Ok(server) = TcpStream::connect(wanted).await {
        join(client, server).await;
    } else {
        link::reset(client);
    }
}

/// Returns `None` for a connection that was not redirected.
fn original_destination(client: &TcpStream) -> Option<SocketAddr> {
    let own = client.local_addr().ok()?;
    let original = if own.is_ipv4() {
        SockaddrIn::from(getsockopt(client, sockopt::OriginalDst).ok()?).into()
    } else {
        SockaddrIn6::from(getsockopt(client, sockopt::Ip6tOriginalDst).ok()?).into()
    };
    Some(original).filter(|original| *original != own)
}

async fn join(mut client: TcpStream, mut server: TcpStream) {
    // These fail only if a connection has ended already, which the copying then finds.
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    if tokio::io::copy_bidirectional(&mut client, &mut server).await.is_err() {
        link::reset(client);
        link::reset(server);
    }
}
