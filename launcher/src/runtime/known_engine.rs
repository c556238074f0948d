//! What an engine said of itself at an earlier start. Each run of its client takes a tenth of a container's start or
//! more, so for as long as the client would reach the same engine, yolo does not run it to ask again.

use crate::{
    host::{Host, files},
    state::store::{self, Stored},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::{
    env, fs,
    io::{self, Read, Write},
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    time::Duration,
};

/// What an engine runs on.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Machine {
    /// `None` where the kernel can't limit memory.
    pub memory_bytes: Option<u64>,
    pub can_limit_swap: bool,
    pub can_limit_pids: bool,
    pub kind: Kind,
    /// Where its client reaches it.
    pub endpoint: String,
    pub has_other_architecture: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Host,
    /// Docker Desktop under WSL, which has the host's kernel and files, but not its sockets.
    #[default]
    Neighbour,
    /// It is on the host, and its containers' users are none of the host's.
    WithOtherUsers,
    /// The host may share its directories with it.
    Vm,
    Elsewhere,
}

/// Where to learn whether an engine has an image.
#[derive(Serialize, Deserialize)]
pub enum Place {
    DockersSocket(PathBuf),
    PodmansListOfImages(PathBuf),
}

#[derive(Serialize, Deserialize)]
pub struct KnownEngine {
    pub machine: Machine,
    place: Place,
    fingerprint: Value,
}

impl Stored for KnownEngine {
    const VERSION: u64 = 3;
}

impl KnownEngine {
    /// There is none unless the client would reach the same engine as then, and that is still there.
    pub fn recall(host: &Host, engine: &str) -> Option<Self> {
        let known: Self = store::load(&file(host, engine)).ok()??;
        let is_there = || match &known.place {
            Place::DockersSocket(socket) => answers_yes(socket, "/_ping"),
            Place::PodmansListOfImages(list) => list.exists(),
        };
        (known.fingerprint == fingerprint(host, &known.place) && is_there()).then_some(known)
    }

    pub fn remember(host: &Host, engine: &str, machine: Machine, place: Place) {
        // It is only a cache.
        let _ = store::save(&file(host, engine), &Self { machine, fingerprint: fingerprint(host, &place), place });
    }

    /// If this says no, the client must be asked.
    pub fn has_image(&self, tag: &str) -> bool {
        #[derive(Deserialize)]
        struct Image {
            #[serde(default)]
            names: Vec<String>,
        }
        match &self.place {
            Place::DockersSocket(socket) => answers_yes(socket, &format!("/images/{tag}/json")),
            Place::PodmansListOfImages(list) => {
                let images: Vec<Image> = files::read_json(list).ok().flatten().unwrap_or_default();
                images.iter().flat_map(|image| &image.names).any(|name| name == tag)
            }
        }
    }
}

/// Only the status is read, so this takes no HTTP library.
fn answers_yes(socket: &Path, path: &str) -> bool {
    let ask = || -> io::Result<bool> {
        let (mut daemon, mut status) = (UnixStream::connect(socket)?, [0; 12]);
        daemon.set_read_timeout(Some(Duration::from_secs(2)))?;
        daemon.write_all(format!("GET {path} HTTP/1.0\r\nHost: docker\r\n\r\n").as_bytes())?;
        daemon.read_exact(&mut status).map(|()| status.ends_with(b" 200"))
    };
    ask().unwrap_or(false)
}

fn file(host: &Host, engine: &str) -> PathBuf {
    host.state.join(engine).with_extension("json")
}

/// All that decides which engine the client reaches, and when that was started.
fn fingerprint(host: &Host, place: &Place) -> Value {
    let modified = |path: &Path| path.metadata().and_then(|found| found.modified()).ok();
    let path = env::var("PATH").unwrap_or_default();
    match place {
        Place::DockersSocket(socket) => {
            let variables = ["DOCKER_CONTEXT", "DOCKER_HOST"].map(|name| env::var(name).ok());
            let named = env::var("DOCKER_CONFIG").ok();
            let settings = named.as_ref().map_or(host.home.join(".docker"), PathBuf::from).join("config.json");
            let context = files::read_json::<Value>(&settings).ok().flatten().map(|all| all["currentContext"].clone());
            // Under systemd, the socket outlasts the daemon.
            json!([path, named, variables, context, modified(socket), modified(&socket.with_extension("pid"))])
        }
        Place::PodmansListOfImages(_) => {
            let named = ["CONTAINERS_STORAGE_CONF", "CONTAINERS_CONF"].map(|name| env::var(name).ok());
            let variables = ["CONTAINER_CONNECTION", "CONTAINER_HOST", "STORAGE_DRIVER", "XDG_DATA_HOME"];
            let variables = variables.map(|name| env::var(name).ok());
            let directories = ["/etc/containers".into(), host.config.with_file_name("containers")];
            let settings = directories.iter().flat_map(|it| [it.join("storage.conf"), it.join("containers.conf")]);
            let programs = env::split_paths(&path).map(|it| it.join("podman"));
            let files = settings.chain(programs).chain(named.iter().flatten().map(PathBuf::from));
            let times: Vec<_> = files.map(|file| modified(&file)).collect();
            // The machine may have more memory after a reboot.
            json!([path, named, variables, times, fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()])
        }
    }
}
