//! The port to which the table sends the host's granted ports. The proxy's requests to the host may go there with a credential in them, so the agent must never
//! get to listen on it, even if the link dies. PID 1 holds it from boot, and the kernel shares it with root alone.

use anyhow::{Context, Result};
use nix::sys::socket::{self, AddressFamily, Backlog, SockFlag, SockType, SockaddrStorage, setsockopt, sockopt};
use std::{
    net::{IpAddr, SocketAddr, TcpListener},
    os::fd::{AsRawFd, OwnedFd},
};
use yolo_protocol::link::{LOCALHOST, RELAY_PORT};

/// Sockets that are bound to the port, and do not listen.
pub fn reserve() -> Result<Vec<OwnedFd>> {
    let [v4, v6] = LOCALHOST.map(bind);
    // The second fails where IPv6 is off, and then nothing can arrive there.
    Ok([v4.context("can't bind the relay's port")?].into_iter().chain(v6).collect())
}

pub fn listen() -> Result<Vec<TcpListener>> {
    let listen = |bound: OwnedFd| Ok(socket::listen(&bound, Backlog::MAXCONN).map(|()| bound.into())?);
    reserve()?.into_iter().map(listen).collect()
}

fn bind(address: IpAddr) -> nix::Result<OwnedFd> {
    let family = if address.is_ipv4() { AddressFamily::Inet } else { AddressFamily::Inet6 };
    let tcp = socket::socket(family, SockType::Stream, SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK, None)?;
    setsockopt(&tcp, sockopt::ReusePort, &true)?;
    socket::bind(tcp.as_raw_fd(), &SockaddrStorage::from(SocketAddr::new(address, RELAY_PORT)))?;
    Ok(tcp)
}
