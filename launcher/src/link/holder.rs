//! Holds a sandbox's link, in a thread, and serves the commands that ask for a stream of it.

use super::{
    Running,
    running::{Answer, Ask, SOCKET},
    streams::{self, Host, Lent, Streams},
    wire,
};
use crate::{
    host::{files, say},
    state::{ports::PortFiles, store::Lock},
};
use anyhow::{Context, Result, anyhow};
use std::{
    collections::BTreeSet,
    fs,
    os::unix::net,
    process,
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
    time::Duration,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    sync::{oneshot, watch},
};
use yolo_protocol::link::{self, Hello};

/// From the moment that this exists, commands wait for it.
pub struct Holder {
    sandbox: Running,
    listener: net::UnixListener,
    _is_alive: Lock,
}

/// To drop it closes the link.
pub struct Held {
    close: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Held {
    /// Returns once the sandbox's end is gone, in whatever way.
    pub fn wait(self) {
        let _ = self.thread.join();
    }

    pub fn close(self) {
        drop(self.close);
        let _ = self.thread.join();
    }
}

impl Holder {
    /// There must be no other.
    pub fn new(sandbox: &Running) -> Result<Self> {
        // The last holder has left it.
        let _ = fs::remove_file(sandbox.directory.join(SOCKET));
        let listener = files::with_socket(&sandbox.directory, SOCKET, |path| net::UnixListener::bind(path));
        let listener = listener.with_context(|| format!("can't make a socket in {:?}", sandbox.directory))?;
        fs::write(sandbox.pid_file(), process::id().to_string())?;
        Ok(Self { sandbox: sandbox.clone(), listener, _is_alive: Lock::wait(&sandbox.pid_file())? })
    }

    /// Returns once the link and the sandbox's ports work.
    pub fn hold(self, hello: Hello, lent: Lent) -> Result<Held> {
        link::raise_descriptor_limit()?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let ((close, closed), (ready, outcome)) = (oneshot::channel(), mpsc::channel());
        let thread = thread::spawn(move || {
            let failure = runtime.block_on(self.run(hello, lent, || drop(ready.send(Ok(()))), closed));
            runtime.shutdown_background();
            let _ = ready.send(failure);
        });
        outcome.recv()?.map(|()| Held { close, thread })
    }

    async fn run(
        self,
        hello: Hello,
        lent: Lent,
        when_ready: impl FnOnce(),
        closed: oneshot::Receiver<()>,
    ) -> Result<()> {
        let Self { sandbox, listener, _is_alive } = self;
        let ((mut wire, client), mut keeper) = (wire::connect(&sandbox, hello).await?, None);
        if matches!(hello, Hello::Resumable) {
            let (lasting, task) = wire::keep_up(sandbox.clone(), wire)?;
            (wire, keeper) = (Box::new(lasting), Some(task));
        }
        // Nothing else would tell of a connection that has died in silence.
        let needs_pings = keeper.is_none() && sandbox.runtime.abilities().may_lose_connection;
        let Ok((streams, connection)) = Streams::over(wire, needs_pings).await else {
            return Err(anyhow!("can't reach {}: {}", sandbox.name, client.failure(&sandbox.name)));
        };

        let ports = sandbox.ports();
        let record = ports.load()?;
        let (grants, granted) = watch::channel(record.granted);
        tokio::spawn(streams.clone().lead_outward(Host { granted, lent }));
        for publish in record.published {
            match streams::listen_on_localhost(publish) {
                Ok(listener) => drop(tokio::spawn(streams.clone().lead_inward(listener, publish.port))),
                Err(error) => say(&format!("port {} is not published: {error:#}", publish.port)),
            }
        }
        let listener = listener.set_nonblocking(true).and_then(|()| UnixListener::from_std(listener))?;
        let server = Arc::new(Server { streams, ports, grants });
        when_ready();
        tokio::select! {
            () = server.serve(listener) => {}
            () = connection => {}
            _ = closed => {}
        }
        // It tells the other end that this is no dropped connection.
        if let Some(keeper) = keeper {
            let _ = tokio::time::timeout(Duration::from_secs(1), keeper).await;
        }
        Ok(())
    }
}

struct Server {
    streams: Streams,
    ports: PortFiles,
    grants: watch::Sender<BTreeSet<u16>>,
}

impl Server {
    async fn serve(self: Arc<Self>, listener: UnixListener) {
        loop {
            match listener.accept().await {
                Ok((client, _)) => drop(tokio::spawn(self.clone().answer(client))),
                Err(_) => streams::wait_for_room().await,
            }
        }
    }

    async fn answer(self: Arc<Self>, mut client: UnixStream) -> Option<()> {
        let reply =
            async |client: &mut UnixStream, answer: Answer| client.write_all(&link::encode(&answer).ok()?).await.ok();
        match link::receive_async(&mut client).await.ok()? {
            Ask::Open(service) => {
                let (response, send) = self.streams.request(service).await?;
                let receive = response.await.ok()?.into_body();
                reply(&mut client, Ok(String::new())).await?;
                link::carry(client.split(), send, async { Ok(receive) }, true).await.ok()
            }
            Ask::Publish(local, port) => match streams::listen(local, port) {
                Ok(listener) => {
                    reply(&mut client, Ok(listener.local_addr().ok()?.to_string())).await?;
                    tokio::select! {
                        ended = self.streams.clone().lead_inward(listener, port) => ended,
                        _ = client.read_u8() => None,
                    }
                }
                Err(error) => reply(&mut client, Err(format!("{error:#}"))).await,
            },
            Ask::ReadPorts => {
                // A record that can't be read grants nothing.
                self.grants.send_replace(self.ports.load().map(|record| record.granted).unwrap_or_default());
                reply(&mut client, Ok(String::new())).await
            }
        }
    }
}
