//! Serves one connection from the agent: detects TLS and the HTTP version, and inspects the traffic or passes it
//! through.

use crate::{
    body, connection::Connection, dial::CONNECT_TIMEOUT, exchange, http2, idle, request::MAX_HEAD_BYTES,
    server::Stream, shared::Shared, stop::describe,
};
use bytes::Bytes;
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use nix::sys::socket::{SockaddrIn, SockaddrIn6, getsockopt, sockopt};
use rustls::server::{Accepted, Acceptor};
use std::{convert::Infallible, io, net::SocketAddr, sync::Arc, time::Duration};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};
use tokio_rustls::StartHandshake;
use yolo_policy::{Destination, List, Refusal, Site};
use yolo_protocol::Outcome;

/// How long a client may take to send its first byte, and again for each step of a TLS handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADERS: usize = 200;
const TLS_HANDSHAKE: u8 = 22;

pub async fn connection(shared: Arc<Shared>, stream: TcpStream) {
    let Ok(original) = stream.set_nodelay(true).and_then(|()| original_destination(&stream)) else { return };
    let connection = Arc::new(Connection::new(shared, original));
    let mut first_byte = [0];
    match timeout(HANDSHAKE_TIMEOUT, stream.peek(&mut first_byte)).await {
        Ok(Ok(1)) => {}
        // Browsers open connections that they never use.
        _ => return,
    }
    let (stream, idle) = idle::watch(stream);
    let work = async {
        if first_byte == [TLS_HANDSHAKE] {
            serve_tls(&connection, stream).await
        } else {
            serve_http(&connection, stream, None).await
        }
    };
    tokio::select! {
        biased;
        () = connection.revoked() => {}
        () = work => {}
        () = idle => {}
    }
}

fn original_destination(stream: &TcpStream) -> io::Result<SocketAddr> {
    Ok(if stream.local_addr()?.is_ipv4() {
        SockaddrIn::from(getsockopt(stream, sockopt::OriginalDst)?).into()
    } else {
        SockaddrIn6::from(getsockopt(stream, sockopt::Ip6tOriginalDst)?).into()
    })
}

async fn serve_tls(connection: &Arc<Connection>, mut stream: impl Stream) {
    let Ok(Ok((accepted, client_hello))) = timeout(HANDSHAKE_TIMEOUT, read_client_hello(&mut stream)).await else {
        return connection.record(None, Outcome::Refused(Refusal::new("the TLS greeting can't be read")));
    };
    let host = match tls_host(connection, accepted.client_hello().server_name()) {
        Ok(host) => host,
        Err(refusal) => return connection.record(None, Outcome::Refused(refusal)),
    };
    let verdict = connection.admit(&connection.shared.policy(), &host);
    if verdict == Ok(List::Passthrough) {
        return pass_through(connection, stream, &host, &client_hello).await;
    }
    // An unlisted name gets a handshake too, so that the client can read the refusal as an HTTP response.
    let handshake = async {
        let config = connection.shared.authority.impersonate(&host.bare())?;
        anyhow::Ok(timeout(HANDSHAKE_TIMEOUT, StartHandshake::from_parts(accepted, stream).into_stream(config)).await??)
    };
    match handshake.await {
        Ok(stream) => serve_http(connection, stream, Some(host)).await,
        Err(error) => {
            let failure = Refusal::with(
                format!("the client broke off the TLS handshake ({error}): it may not trust the sandbox's CA"),
                format!(
                    "add \"{}\" to [network] passthrough in the policy",
                    host.entry(connection.original.port(), &Site::default())
                ),
            );
            // A client that is killed also breaks off its handshake. Only a TLS alert suggests that it distrusts the
            // CA, so only then does the summary suggest passthrough.
            let is_alert = error.downcast_ref::<io::Error>().is_some_and(|e| e.kind() == io::ErrorKind::InvalidData);
            let failure = if is_alert { failure } else { Refusal::new(failure.to_string()) };
            connection.record(Some(&host), verdict.map_or_else(Outcome::Refused, |_| Outcome::Failed(failure)));
        }
    }
}

/// The host that a TLS connection is for. A client that connects to an address sends no server name, so the address is
/// used if the policy allows it.
fn tls_host(connection: &Connection, server_name: Option<&str>) -> Result<Destination, Refusal> {
    let Some(name) = server_name else {
        let address = Destination::Address(connection.original.ip());
        let verdict = connection.admit(&connection.shared.policy(), &address);
        return verdict
            .map(|_| address)
            .map_err(|refusal| Refusal { reason: "TLS with no server name".into(), ..refusal });
    };
    connection
        .shared
        .held()
        .scanner
        .scan_name(name)
        .map_err(|finding| Refusal::for_finding("the server name", finding))?;
    Destination::parse(name).ok_or_else(|| Refusal::new("the server name is not a host name"))
}

async fn pass_through(connection: &Connection, mut stream: impl Stream, host: &Destination, client_hello: &[u8]) {
    let dial = async {
        timeout(CONNECT_TIMEOUT, connection.shared.upstream.dialler.tunnel(host, connection.original.port())).await?
    };
    match dial.await {
        Ok(mut server) => {
            connection.record(Some(host), Outcome::allowed("passthrough"));
            if server.write_all(client_hello).await.is_ok() {
                // Either side may close or reset the connection, and neither is an error of the proxy's.
                let _ = tokio::io::copy_bidirectional_with_sizes(&mut stream, &mut server, 16 << 10, 128 << 10).await;
            }
        }
        Err(error) => connection.record(Some(host), Outcome::Failed(Refusal::new(format!("{error:#}")))),
    }
}

/// `tls` is the host that the ClientHello named, or `None` for plain HTTP.
async fn serve_http(connection: &Arc<Connection>, stream: impl Stream, tls: Option<Destination>) {
    let (mut reader, writer) = tokio::io::split(stream);
    let mut start = Vec::with_capacity(1024);
    while start.len() < http2::PREFACE_START.len() {
        let Ok(1..) = reader.read_buf(&mut start).await else { return };
    }
    let is_http2 = start.starts_with(http2::PREFACE_START);
    let stream = tokio::io::join(io::Cursor::new(start).chain(reader), writer);
    let answer = |request| {
        let connection = connection.clone();
        let tls = tls.clone();
        async move { exchange::run(&connection, tls.as_ref(), request).await }
    };
    let parse_error = if is_http2 {
        let error = http2::serve(stream, answer).await.err();
        error.filter(h2::Error::is_library).map(|error| describe(&error))
    } else {
        let mut server = http1::Builder::new();
        server.max_buf_size(4 * MAX_HEAD_BYTES).max_headers(MAX_HEADERS).auto_date_header(false);
        let service = service_fn(|request| {
            let response = answer(request.map(body::boxed));
            async { Ok::<_, Infallible>(response.await) }
        });
        let error = server.serve_connection(TokioIo::new(stream), service).with_upgrades().await.err();
        error.filter(hyper::Error::is_parse).map(|error| describe(&error))
    };
    if let Some(cause) = parse_error {
        let refusal = Refusal::new(format!("this is not HTTP that can be read ({cause})"));
        connection.record(tls.as_ref(), Outcome::Refused(refusal));
    }
    let after_upgrade = connection.after_upgrade.lock().expect("a panic ends the guard").take();
    if let Some(after_upgrade) = after_upgrade {
        after_upgrade.await;
    }
}

/// Returns the parsed ClientHello and its raw bytes. rustls refuses one of over 64 KiB.
async fn read_client_hello(stream: &mut impl Stream) -> io::Result<(Accepted, Bytes)> {
    let mut acceptor = Acceptor::default();
    let mut client_hello = Vec::with_capacity(4096);
    loop {
        let start = client_hello.len();
        if stream.take(4096).read_buf(&mut client_hello).await? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        let mut fresh = &client_hello[start..];
        while !fresh.is_empty() {
            acceptor.read_tls(&mut fresh)?;
        }
        if let Some(accepted) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
            return Ok((accepted, client_hello.into()));
        }
    }
}
