//! All that PID 1 and a guard tell each other. Each message is one line of JSON.
//!
//! PID 1 sends a guard its settings, and the guard reports that it is ready. After that PID 1 sends one order at a
//! time, and the guard reports that it is done. Each guard has types of its own, so neither can be sent the other's.

use serde::{Deserialize, Serialize};
use std::{
    io::{self, Write},
    ops::RangeInclusive,
    os::unix::net::UnixStream,
    path::PathBuf,
};
use yolo_policy::Layer;
use yolo_protocol::Credentials;
use yolo_proxy::{CompanyProxy, HeldCredentials, TokenDigest};

/// The gate's settings hold no secret.
#[derive(Serialize, Deserialize)]
pub struct GateSettings {
    pub layers: Vec<Layer>,
    pub log_directory: PathBuf,
    /// The company's proxy, without its password.
    pub company: Option<CompanyProxy>,
    pub missing_nftables_hint: String,
    pub compose_ports: Vec<RangeInclusive<u16>>,
    pub link_uid: Option<u32>,
}

#[derive(Serialize, Deserialize)]
pub struct ProxySettings {
    pub layers: Vec<Layer>,
    pub log_directory: PathBuf,
    pub company: Option<CompanyProxy>,
    pub held: HeldCredentials,
}

#[derive(Serialize, Deserialize)]
pub enum GateOrder {
    ChangePolicy(Vec<Layer>),
}

#[derive(Serialize, Deserialize)]
pub enum ProxyOrder {
    ChangePolicy(Vec<Layer>),
    AcceptToken(TokenDigest),
    Hold(Credentials),
    /// Both guards have the new policy.
    WakeWaitingRequests,
}

#[derive(Serialize, Deserialize)]
pub struct GateReady;

#[derive(Serialize, Deserialize)]
pub struct ProxyReady {
    /// The CA that the agent must trust, as PEM.
    pub certificate: String,
}

/// From a guard to PID 1.
#[derive(Serialize, Deserialize)]
pub enum Report<Ready> {
    Ready(Ready),
    /// The last order is in force.
    Done,
    /// The guard is about to exit.
    Failed {
        cause: String,
    },
}

pub fn send(mut channel: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    channel.write_all(&line)
}
