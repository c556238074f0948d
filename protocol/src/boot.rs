//! What the launcher tells `yolo-init`, beyond the documented variables.

use crate::{
    Credentials, RootStep,
    login::{Login, LoginMode},
};
use serde::{Deserialize, Serialize};
use std::{ops::RangeInclusive, path::PathBuf};
use yolo_policy::Layer;

/// Passed as a JSON file, since a policy can outgrow the environment. It holds no secret.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct BootSettings {
    /// The policy from the host.
    pub layers: Vec<Layer>,
    /// The agent's home. It is made if it is not there.
    pub home: Option<PathBuf>,
    /// Where the log is writable, if that is not where the agent reads it.
    pub log: Option<PathBuf>,
    /// What the user should do if the kernel has no nftables. It is set only if the sandbox has a kernel of its own,
    /// and `yolo-init` relies on that.
    pub missing_nftables_hint: Option<String>,
    pub root_steps: Vec<RootStep>,
    /// Variables that the agent gets unless they are set.
    pub default_variables: Vec<(String, String)>,
    /// The directories of the project's tools, which come before the system's in `PATH`.
    pub programs: Vec<PathBuf>,
    /// Those of the programs that came with them, which come last.
    pub further_programs: Vec<PathBuf>,
    /// Whether the agent runs only while the launcher holds the pipe `TETHER`.
    pub is_tethered: bool,
    /// Whether it has a copy of a workspace, which is kept in step through `LINK`.
    pub has_copy: bool,
    pub login: LoginMode,
    /// Whether a `yolo watch` is about to follow it.
    #[serde(default)]
    pub is_watched: bool,
    /// The ports that the project's Compose files publish. They only explain refusals.
    #[serde(default)]
    pub compose_ports: Vec<RangeInclusive<u16>>,
}

/// Where the sandbox has the host's kernel, a session has the launcher's pipes mounted here.
pub const PIPES: &str = "/yolo/private/pipes";
pub const TETHER: &str = "tether";
/// A socket, on which the launcher or its relay listens.
pub const LINK: &str = "link";
/// If these are there, they take the place of standard output and standard error.
pub const OUTPUTS: [&str; 2] = ["output", "errors"];
/// It gets the exit status, as one byte, once no process but PID 1 is left and that has nothing more to write.
pub const ALL_ENDED: &str = "all-ended";

/// The one line that the launcher sends through `TETHER`, which lets the agent start.
#[derive(Serialize, Deserialize)]
pub struct Start {
    pub login: Option<Login>,
    /// The first values of the credentials that commands on the host print.
    pub credentials: Credentials,
}

impl BootSettings {
    /// The variable that holds the file's path.
    pub const VARIABLE: &str = "YOLO_BOOT_SETTINGS";
}
