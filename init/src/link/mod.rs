//! The sandbox's end of the link, which is `yolo-init link serve`. It joins each stream of the host's to a socket, and reads
//! none of their bytes and none of the agent's files. It has a uid of its own and no capability, and knows no policy.

mod log;
mod outward;

use crate::{
    paths::{CONTROL_SOCKET, LOG_AS_WRITTEN, SPAWNER_SOCKET, WATCHERS},
    privileges,
    publish::listen,
    relay_port, sys,
    user::LINK_UID,
};
use anyhow::{Context, Result};
use http::Response;
use nix::unistd::{Gid, Pid, Uid, setsid};
use outward::{Exchange, Offers};
use std::{
    env,
    fs::{self, File},
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        fd::{AsFd, OwnedFd},
        unix::{self, process::CommandExt},
    },
    path::Path,
    process::{Command, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};
use tokio::{
    net::{UnixListener, UnixStream},
    time::timeout,
};
use yolo_protocol::{
    LinkSettings,
    link::{self, Hello, Service, Wanted, Wire, resume},
};

/// For PID 1. As a new program with no environment, the process has nothing of PID 1's memory.
pub fn start(settings: &LinkSettings) -> Result<Pid> {
    fs::create_dir_all(link::DIRECTORY).context(link::DIRECTORY)?;
    let listener = OwnedFd::from(listen(&Path::new(link::DIRECTORY).join(link::SOCKET))?);
    let mut process = Command::new("/proc/self/exe");
    process.arg0("yolo-init").args(["link", "serve", &serde_json::to_string(settings)?]).env_clear();
    Ok(
        Pid::from_raw(
            process.stdin(listener).stdout(Stdio::null()).spawn().context("can't start the link")?.id() as i32
        ),
    )
}

/// `yolo-init link`, for a host that can't reach the socket: it joins that to the standard streams.
pub fn join_standard_streams() -> Result<()> {
    // With `dyn`, `io::copy` does not use `splice`, which would keep a pipe locked while it waits for the socket.
    let pump =
        |from: &mut dyn Read, to: &mut dyn Write| io::copy(&mut io::BufReader::with_capacity(256 << 10, from), to);
    let socket = unix::net::UnixStream::connect(Path::new(link::DIRECTORY).join(link::SOCKET));
    let (mut socket, mut output) =
        (socket.context("no sandbox of yolo's runs here")?, File::from(io::stdout().as_fd().try_clone_to_owned()?));
    let mut inward = socket.try_clone()?;
    thread::Builder::new().spawn(move || (pump(&mut io::stdin(), &mut inward), inward.shutdown(Shutdown::Write)))?;
    Ok(pump(&mut socket, &mut output).map(drop)?)
}

/// `yolo-init link end`, for a host whose launcher has been killed. That looks like a dropped connection otherwise.
pub fn end() -> Result<()> {
    let socket = unix::net::UnixStream::connect(Path::new(link::DIRECTORY).join(link::SOCKET))?;
    Ok(link::send(socket, &Hello::Once)?)
}

/// Its standard input is the socket on which it listens.
pub fn run(settings: &str) -> Result<u8> {
    sys::close_inherited_descriptors()?;
    setsid()?;
    let settings: LinkSettings = serde_json::from_str(settings)?;
    let listener = unix::net::UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    // The port is shared among root's sockets alone, so these are made first.
    let (ports, mut sockets) = (relay_port::listen()?, vec![(listen(link::FAVOURS_SOCKET.as_ref())?, Wanted::Favour)]);
    sockets.extend(settings.ssh_agent.as_deref().map(listen).transpose()?.map(|socket| (socket, Wanted::SshAgent)));
    env::set_current_dir(LOG_AS_WRITTEN)?;
    link::raise_descriptor_limit()?;
    privileges::drop_to(Uid::from_raw(LINK_UID), Gid::from_raw(LINK_UID), &[])?;

    // Use one thread, so that it keeps working when the agent has used up the pids.
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (listener, offers) = (outward::with_tokio(listener)?, Offers::listen(ports, sockets)?);
        if let Some(patience) = settings.wait_for_launcher {
            return serve_launcher(&listener, patience, offers).await.map(|()| 0);
        }
        loop {
            let ((mut wire, _), offers) = (listener.accept().await?, offers.clone());
            tokio::spawn(async move {
                link::receive_async::<Hello>(&mut wire).await?;
                serve(wire, offers).await
            });
        }
    })
}

/// A session has one link, and ends with that.
async fn serve_launcher(listener: &UnixListener, patience: Duration, offers: Arc<Offers>) -> Result<()> {
    let next_wire = async || -> Result<(Hello, UnixStream)> {
        loop {
            let (mut wire, _) = listener.accept().await?;
            if let Ok(Ok(hello)) = timeout(Duration::from_secs(5), link::receive_async(&mut wire)).await {
                return Ok((hello, wire));
            }
        }
    };
    let mut wire = match timeout(patience, next_wire()).await.context("the launcher has not come")?? {
        (Hello::Once, wire) => return serve(wire, offers).await.or(Ok(())),
        (Hello::Resumable, wire) => wire,
        // The sandbox has been restarted.
        (Hello::Resume, mut wire) => return Ok(resume::refuse(&mut wire).await?),
    };
    let (mut resumable, lasting) = resume::Resumable::new();
    tokio::spawn(serve(lasting, offers));
    loop {
        // The host may notice a drop first.
        let next = tokio::select! {
            next = next_wire() => next?,
            ended = resumable.run_over(wire, || ()) => match ended {
                Ok(()) => return Ok(()),
                Err(_) => timeout(resume::PATIENCE, next_wire()).await.context("the launcher has not come back")??,
            },
        };
        let (Hello::Resume, next) = next else { return Ok(()) };
        wire = next;
    }
}

async fn serve(wire: impl Wire, offers: Arc<Offers>) -> Result<()> {
    let mut host = h2::server::Builder::new()
        .initial_window_size(link::STREAM_WINDOW)
        .initial_connection_window_size(link::CONNECTION_WINDOW)
        .max_frame_size(link::FRAME_BYTES)
        // The user's clients may give up as often as they like.
        .max_pending_accept_reset_streams(usize::MAX)
        .max_local_error_reset_streams(None)
        .handshake(wire)
        .await?;
    let _is_linked = offers.count_link();
    while let Some(exchange) = host.accept().await {
        tokio::spawn(answer(exchange?, offers.clone()));
    }
    Ok(())
}

async fn answer((request, mut respond): Exchange, offers: Arc<Offers>) -> Option<()> {
    let path = match link::subject_in(request.headers())? {
        Service::Control => CONTROL_SOCKET,
        Service::Spawn => SPAWNER_SOCKET,
        Service::Accept => return offers.add((request, respond)),
        Service::Connect(port) => {
            let server = link::connect_to_localhost(port).await.ok()?;
            let send = respond.send_response(Response::new(()), false).ok()?;
            link::carry_tcp(server, send, async { Ok(request.into_body()) }).await;
            return Some(());
        }
        Service::Watch => {
            // With no firewall nothing reads the pipe, and to open it for writing alone would wait.
            let _watching = File::options().read(true).write(true).open(WATCHERS).ok()?;
            let _open = respond.send_response(Response::new(()), false).ok()?;
            return request.into_body().data().await.map(drop);
        }
        Service::Log => {
            let (near, far) = tokio::io::duplex(link::FRAME_BYTES as usize);
            tokio::spawn(log::send(far));
            return join(near, (request, respond)).await;
        }
    };
    join(UnixStream::connect(path).await.ok()?, (request, respond)).await
}

async fn join(socket: impl Wire, (request, mut respond): Exchange) -> Option<()> {
    let send = respond.send_response(Response::new(()), false).ok()?;
    link::carry(tokio::io::split(socket), send, async { Ok(request.into_body()) }, true).await.ok()
}
