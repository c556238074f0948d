//! What Docker said of itself at an earlier start. Each run of its client takes about a tenth of a container's start,
//! so for as long as the same daemon is running, yolo asks that only whether it has the image.

use crate::{
    host::{Host, files},
    state::store::{self, Stored},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{
    env,
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    time::Duration,
};

/// What an engine runs on.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Machine {
    /// `None` where the kernel can't limit memory.
    pub memory_bytes: Option<u64>,
    pub can_limit_swap: bool,
    pub is_host: bool,
    /// Whether it is a VM, with which the host shares its directories. Docker Desktop under WSL is neither.
    #[serde(default)]
    pub is_vm: bool,
}

#[derive(Serialize, Deserialize)]
pub struct KnownDocker {
    pub machine: Machine,
    socket: PathBuf,
    fingerprint: Value,
}

impl Stored for KnownDocker {
    const VERSION: u64 = 1;
}

impl KnownDocker {
    /// There is none unless the client would reach the same daemon as then, and that answers.
    pub fn recall(host: &Host) -> Option<Self> {
        let known: Self = store::load(&file(host)).ok()??;
        (known.fingerprint == fingerprint(host, &known.socket) && known.answers_yes("/_ping")).then_some(known)
    }

    /// `endpoint` is the address that the client uses.
    pub fn remember(host: &Host, machine: Machine, endpoint: &str) {
        let Some(socket) = endpoint.trim().strip_prefix("unix://").map(PathBuf::from) else { return };
        // It is only a cache.
        let _ = store::save(&file(host), &Self { machine, fingerprint: fingerprint(host, &socket), socket });
    }

    pub fn has_image(&self, tag: &str) -> bool {
        self.answers_yes(&format!("/images/{tag}/json"))
    }

    /// Only the status is read, so this takes no HTTP library.
    fn answers_yes(&self, path: &str) -> bool {
        let ask = || -> io::Result<bool> {
            let (mut daemon, mut status) = (UnixStream::connect(&self.socket)?, [0; 12]);
            daemon.set_read_timeout(Some(Duration::from_secs(2)))?;
            daemon.write_all(format!("GET {path} HTTP/1.0\r\nHost: docker\r\n\r\n").as_bytes())?;
            daemon.read_exact(&mut status).map(|()| status.ends_with(b" 200"))
        };
        ask().unwrap_or(false)
    }
}

fn file(host: &Host) -> PathBuf {
    host.state.join("docker.json")
}

/// All that decides which daemon the client reaches, and when that was started.
fn fingerprint(host: &Host, socket: &Path) -> Value {
    let variables = ["DOCKER_CONFIG", "DOCKER_CONTEXT", "DOCKER_HOST", "PATH"].map(|name| env::var(name).ok());
    let settings = variables[0].as_ref().map_or(host.home.join(".docker"), PathBuf::from).join("config.json");
    let context = files::read_json::<Value>(&settings).ok().flatten().map(|all| all["currentContext"].clone());
    // Under systemd, the socket outlasts the daemon.
    let starts = [socket, &socket.with_extension("pid")].map(|path| path.metadata().and_then(|it| it.modified()).ok());
    json!([variables, context, starts])
}
