//! The link: the one stream between a running sandbox and the process on the host that holds it.
//!
//! The host sends a `Hello`, and the rest is HTTP/2, for its flow control and its half-closed streams. Each request names
//! a `Service`, and its two bodies are the bytes of one connection to that. So a large transfer holds up no other. The host
//! makes every request, and the sandbox can start nothing there by itself. Either side declines by dropping a stream.

mod carry;
pub mod process;
pub mod resume;

pub use carry::{Broken, carry, carry_tcp, connect_to_localhost, reset};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use std::{
    io::{self, Read, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite};

/// The sandbox listens on `SOCKET` in this directory. Where it has the host's kernel, that is a mount of the host's.
pub const DIRECTORY: &str = "/yolo/private/link";
pub const SOCKET: &str = "socket";

/// PID 1 prints these lines: once it takes links, and once it has killed every other process.
pub const HAS_BOOTED: &str = "booted";
pub const HAS_ENDED: &str = "ended";

/// Where the table sends the connections for granted ports of the host.
pub const RELAY_PORT: u16 = 61055;
pub const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// The host's reply to an answered `Accept`, once it has reached what is `Wanted`.
pub const REACHED: Bytes = Bytes::from_static(b"+");

/// The most connections of ports that are open at once, in each direction. Further ones wait.
pub const MAX_CONNECTIONS: usize = 512;
/// How many bytes of one connection may be on their way.
pub const STREAM_WINDOW: u32 = 256 << 10;
/// This has room for every stream's window, so that stalled connections hold up no other.
pub const CONNECTION_WINDOW: u32 = STREAM_WINDOW * 4 * MAX_CONNECTIONS as u32;
pub const FRAME_BYTES: u32 = 64 << 10;
const MAX_MESSAGE_BYTES: u32 = 16 << 20;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Hello {
    /// The link ends with this connection. It ends a resumable one too.
    Once,
    /// The link outlasts a dropped connection, as `resume` describes.
    Resumable,
    /// This connection takes the place of the one that was dropped.
    Resume,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Service {
    /// PID 1's control socket.
    Control,
    /// A new process, which the host describes with a `process::Task`.
    Spawn,
    /// The log's events as JSON lines, until the host has closed its half and all are sent.
    Log,
    /// For as long as this is open, the user is there to answer, so requests for unlisted hosts wait.
    Watch,
    /// That port of the sandbox's localhost.
    Connect(u16),
    /// It is answered with a `Wanted`, once a client in the sandbox wants something of the host's.
    Accept,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Wanted {
    Port(u16),
    SshAgent,
    /// The host reads a `Favour`, and replies with a `Result<String, String>`.
    Favour,
}

/// Where the agent asks for a `Favour`.
pub const FAVOURS_SOCKET: &str = "/run/yolo/favours.socket";

/// What only the host can do for the agent.
#[derive(Serialize, Deserialize)]
pub enum Favour {
    /// The reply is the signature for this commit.
    Sign(Vec<u8>),
    /// The host installs this well-known package in the store, and opens its registries.
    Install(String),
}

/// Whatever a link runs over.
pub trait Wire: AsyncRead + AsyncWrite + Send + Unpin + 'static {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Wire for T {}

/// The headers that say which `Service` is asked for, or what is `Wanted`.
pub fn headers(subject: impl Serialize) -> HeaderMap {
    let value = serde_json::to_vec(&subject).ok().and_then(|json| HeaderValue::from_bytes(&json).ok());
    value.map(|value| (http::header::SERVER, value)).into_iter().collect()
}

pub fn subject_in<T: DeserializeOwned>(headers: &HeaderMap) -> Option<T> {
    serde_json::from_slice(headers.get(http::header::SERVER)?.as_bytes()).ok()
}

/// JSON after its length, so that the reader takes none of the bytes that follow it.
pub fn encode(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let json = serde_json::to_vec(message)?;
    Ok([&(json.len() as u32).to_be_bytes(), &json[..]].concat())
}

pub fn send(mut to: impl Write, message: &impl Serialize) -> io::Result<()> {
    to.write_all(&encode(message)?)
}

pub fn receive<T: DeserializeOwned>(from: impl Read) -> io::Result<T> {
    Ok(serde_json::from_slice(&read_with_length(from)?)?)
}

pub async fn receive_async<T: DeserializeOwned>(from: &mut (impl AsyncRead + Unpin)) -> io::Result<T> {
    let mut json = buffer_of(from.read_u32().await?)?;
    from.read_exact(&mut json).await?;
    Ok(serde_json::from_slice(&json)?)
}

fn read_with_length(mut from: impl Read) -> io::Result<Vec<u8>> {
    let mut length = [0; 4];
    from.read_exact(&mut length)?;
    let mut bytes = buffer_of(u32::from_be_bytes(length))?;
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn buffer_of(length: u32) -> io::Result<Vec<u8>> {
    if length > MAX_MESSAGE_BYTES { Err(io::ErrorKind::InvalidData.into()) } else { Ok(vec![0; length as usize]) }
}

/// The usual soft limit on descriptors is too low for `MAX_CONNECTIONS`.
pub fn raise_descriptor_limit() -> io::Result<()> {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE)?;
    Ok(setrlimit(Resource::RLIMIT_NOFILE, soft.max(hard.min(4096)), hard)?)
}
