//! What the launcher tells `yolo-init`, beyond the documented variables.

use crate::{RootStep, login::LoginMode};
use serde::{Deserialize, Serialize};
use std::{ops::RangeInclusive, path::PathBuf, time::Duration};
use yolo_policy::{Content, Layer};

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
    #[serde(default)]
    pub link: LinkSettings,
    pub login: LoginMode,
    /// Whether a `yolo watch` is about to follow it.
    #[serde(default)]
    pub is_watched: bool,
    /// The ports that the project's Compose files publish. They only explain refusals.
    #[serde(default)]
    pub compose_ports: Vec<RangeInclusive<u16>>,
    /// The agent's own hosts and credentials, if it is not the default one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub agent_policy: Option<Content>,
    /// Whether an engine for containers starts at its first call.
    #[serde(default)]
    pub has_containers: bool,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct LinkSettings {
    /// A session waits this long for its one link, and ends with that. Any other sandbox takes links as they come.
    pub wait_for_launcher: Option<Duration>,
    /// The socket that leads to the user's SSH agent.
    pub ssh_agent: Option<PathBuf>,
}

impl BootSettings {
    /// The variable that holds the file's path.
    pub const VARIABLE: &str = "YOLO_BOOT_SETTINGS";
}
