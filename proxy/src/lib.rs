//! The transparent proxy that all of the agent's web traffic is redirected to.
//!
//! `serve` works out which protocol a connection speaks, and `exchange` takes each request through every rule, in
//! order. `dispatch` decides which service's rules are among them.
#![forbid(unsafe_code)]

mod anthropic;
mod authority;
mod aws;
mod body;
mod company;
mod connection;
mod credentials;
mod crypto;
mod dial;
mod dispatch;
mod exchange;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod git;
mod github;
mod gitlab;
mod go;
mod held;
mod http2;
mod idle;
mod mcp;
mod model;
mod redact;
mod registry;
mod request;
mod route;
mod scan;
mod serve;
mod server;
mod shared;
mod sockets;
mod stop;
mod storage;
#[cfg(test)]
mod testing;
mod upload;
mod upstream;
mod waiting;
mod websocket;

pub use anthropic::subscription::TokenDigest;
use anyhow::{Context, Result};
use authority::Authority;
pub use company::CompanyProxy;
use held::Held;
pub use held::HeldCredentials;
use nix::sys::socket::{setsockopt, sockopt};
use shared::Shared;
use std::{
    convert::Infallible,
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    sync::Arc,
    time::Duration,
};
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::{Semaphore, watch},
};
use upstream::Upstream;
use yolo_policy::{Policy, Refusal};
use yolo_protocol::{Credentials, Outcome, log::Log, watchers::Watchers};

/// The proxy's port. It is above the ephemeral range, and the agent's own servers are unlikely to want it.
pub const PORT: u16 = 61080;
const MAX_CONNECTIONS: usize = 2048;
const ACCEPT_BACKOFF: Duration = Duration::from_millis(50);

pub struct Config {
    pub policy: Policy,
    pub held: HeldCredentials,
    /// The certificates that real servers are verified against, as PEM.
    pub roots: Vec<u8>,
    pub company: Option<CompanyProxy>,
    pub gate_port: u16,
    pub log: Log,
    pub watchers: Watchers,
}

pub struct Proxy {
    listeners: Vec<TcpListener>,
    shared: Arc<Shared>,
}

impl Proxy {
    pub fn bind(Config { policy, held, roots, company, gate_port, log, watchers }: Config) -> Result<Self> {
        let mut listeners = vec![listen(Ipv4Addr::LOCALHOST.into()).context("can't bind the proxy's port")?];
        // This fails where IPv6 is off, and then nothing can arrive there.
        listeners.extend(listen(Ipv6Addr::LOCALHOST.into()));
        let shared = Shared {
            held: watch::Sender::new(Arc::new(Held::default().with(held.values, &policy))),
            policy: watch::Sender::new(Arc::new(policy)),
            subscription: held.subscription,
            authority: Authority::new().context("can't make the sandbox's CA")?,
            upstream: Upstream::new(dial::Dialler::new(roots, company, gate_port)?, MAX_CONNECTIONS),
            log,
            waiting: waiting::WaitingRoom::new(watchers),
            push_lock: Default::default(),
            go_mirrors: Default::default(),
        };
        Ok(Self { listeners, shared: Arc::new(shared) })
    }

    /// Lets one more access token of the user's subscription through.
    pub fn accept_token(&self, token: TokenDigest) {
        self.shared.subscription.add(token);
    }

    /// Uses these values from the next request on. The scan and the mask keep knowing the ones that they replace.
    pub fn hold(&self, values: Credentials) {
        self.shared.held.send_replace(Arc::new(self.shared.held().with(values, &self.shared.policy())));
    }

    /// The CA that the agent must trust, as PEM. Its key never leaves this process.
    pub fn certificate(&self) -> &str {
        &self.shared.authority.certificate
    }

    /// Closes the connections that `policy` treats differently. Sockets to denied servers are shut down before this
    /// returns, because the firewall changes next and would then block the packets that close them.
    pub async fn change_policy(&self, policy: Policy) {
        self.shared.policy.send_replace(Arc::new(policy));
        self.shared.upstream.dialler.sockets.hang_up_on_denied(&self.shared.policy());
    }

    /// Lets the requests that wait for the user go on, if the policy has their answer. The gate must have it too.
    pub fn wake_waiting_requests(&self) {
        self.shared.waiting.wake_all();
    }

    pub async fn serve(&self) -> Infallible {
        let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let accept = async |listener: &TcpListener| -> Infallible {
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    // The process is probably out of descriptors. The listener stays readable, and the kernel gives no
                    // event when a descriptor is free again, so back off instead of spinning.
                    tokio::time::sleep(ACCEPT_BACKOFF).await;
                    continue;
                };
                let Ok(slot) = slots.clone().try_acquire_owned() else {
                    let refusal = Refusal::new(format!("more than {MAX_CONNECTIONS} connections are open"));
                    self.shared.record("(a connection)".to_owned(), None, Outcome::Refused(refusal));
                    continue;
                };
                let shared = self.shared.clone();
                tokio::spawn(async move {
                    serve::connection(shared, stream).await;
                    drop(slot);
                });
            }
        };
        futures_util::future::select_all(self.listeners.iter().map(|listener| Box::pin(accept(listener)))).await.0
    }
}

fn listen(address: IpAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // The machine's default congestion control may pace each packet, which only slows loopback down. If reno is not
    // permitted, the default still works.
    let _ = setsockopt(&socket, sockopt::TcpCongestion, &"reno".into());
    socket.bind((address, PORT).into())?;
    socket.listen(MAX_CONNECTIONS as u32)
}
