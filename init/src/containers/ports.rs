//! Puts a container's published port on the sandbox's own addresses.
//!
//! The engine has a network of its own, and no right to join the sandbox's. But a socket stays in the network in which it was
//! made, so a process there hands out new ones.

use crate::{paths::SOCKETS_FOR_CONTAINERS, publish};
use anyhow::{Context, Result};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType, sockopt,
};
use std::{
    fs::File,
    io::{self, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    net::{SocketAddr, TcpListener},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    thread,
    time::Duration,
};
use tokio::{io::copy_bidirectional_with_sizes, net::TcpStream, task::JoinSet};

const BUFFER: usize = 64 << 10;

/// For the process in the sandbox's network. A client sends one byte, which says whether it wants IPv6.
pub fn hand_out_sockets() -> Result<()> {
    let listener = publish::listen(SOCKETS_FOR_CONTAINERS.as_ref())?;
    let answer = |mut client: UnixStream| -> io::Result<usize> {
        let mut is_ipv6 = [0];
        client.read_exact(&mut is_ipv6)?;
        let socket = new_socket(is_ipv6 == [1])?;
        let (sockets, mut space) = ([socket.as_fd()], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(&sockets));
        Ok(net::sendmsg(&client, &[IoSlice::new(b".")], &mut rights, SendFlags::empty())?)
    };
    thread::Builder::new().spawn(move || listener.incoming().flatten().for_each(|client| _ = answer(client)))?;
    Ok(())
}

fn socket_of_the_sandbox(is_ipv6: bool) -> Result<OwnedFd> {
    let mut server = UnixStream::connect(SOCKETS_FOR_CONTAINERS)?;
    server.write_all(&[is_ipv6.into()])?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(&server, &mut [IoSliceMut::new(&mut [0])], &mut rights, RecvFlags::empty())?;
    let socket = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut sockets) => sockets.next(),
        _ => None,
    });
    socket.context("the sandbox has no socket of that kind")
}

fn new_socket(is_ipv6: bool) -> io::Result<OwnedFd> {
    let family = if is_ipv6 { AddressFamily::INET6 } else { AddressFamily::INET };
    Ok(net::socket_with(family, SocketType::STREAM, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC, None)?)
}

fn listen(socket: OwnedFd, address: SocketAddr) -> Result<TcpListener> {
    sockopt::set_socket_reuseaddr(&socket, true)?;
    if address.is_ipv6() {
        sockopt::set_ipv6_v6only(&socket, true)?;
    }
    net::bind(&socket, &address).with_context(|| format!("can't listen on {address}"))?;
    Ok(net::listen(&socket, 4096).map(|()| socket.into())?)
}

/// `yolo-init containers publish`, in the engine's network. It listens in both networks until Docker ends it. Docker reads
/// its standard output to the end: 0, or else 1 and the cause.
pub fn publish([address, port]: [&str; 2], [target, target_port]: [&str; 2]) -> Result<()> {
    let address = SocketAddr::new(address.parse()?, port.parse()?);
    let target = SocketAddr::new(target.parse()?, target_port.parse()?);
    let listeners = [socket_of_the_sandbox(address.is_ipv6()), new_socket(address.is_ipv6()).map_err(Into::into)];
    let listeners = listeners.into_iter().map(|socket| listen(socket?, address)).collect::<Result<Vec<_>>>();
    let listeners = listeners.inspect_err(|error| println!("1\n{error:#}"))?;
    println!("0");
    nix::unistd::dup2_stdout(File::create("/dev/null")?)?;

    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let mut relays = JoinSet::from_iter(listeners.into_iter().map(|listener| relay(listener, target)));
        Ok(relays.join_next().await.context("there are two")???)
    })
}

async fn relay(listener: TcpListener, target: SocketAddr) -> io::Result<()> {
    let listener = tokio::net::TcpListener::from_std(listener)?;
    loop {
        let Ok((mut client, _)) = listener.accept().await else {
            // It has no descriptor left for now.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        tokio::spawn(async move {
            let mut server = TcpStream::connect(target).await?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            copy_bidirectional_with_sizes(&mut client, &mut server, BUFFER, BUFFER).await
        });
    }
}
