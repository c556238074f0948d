//! The `[sandbox]` table, which has a key for each of the launcher's flags.

use crate::Variable;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, str::FromStr};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SandboxTable {
    pub runtime: Option<String>,
    /// Each may be several entries, separated by spaces or commas.
    pub allow: Vec<String>,
    pub allow_push: Vec<String>,
    pub env: BTreeMap<Variable, Text>,
    /// Variables whose values come from the user's environment.
    pub pass_env: Vec<Variable>,
    /// Each is `PATH`, `PATH:ro` or `PATH:rw`.
    pub mounts: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub publish: Vec<Publish>,
    pub memory: Option<Memory>,
    pub cpus: Option<Cpus>,
    pub ssh: Option<bool>,
    pub host_login: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub containers: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sign: Option<bool>,
    #[serde(rename = "use", skip_serializing_if = "Option::is_none")]
    pub agent: Option<String>,
    /// A script that runs as the agent, before the agent itself.
    pub setup: Option<String>,
}

/// The value of a variable. People write `PORT = 3000` and `DEBUG = true` as often as they write a string.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Scalar")]
pub struct Text(pub String);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a variable's value is a string, a whole number, true or false")]
enum Scalar {
    String(String),
    Number(i64),
    Switch(bool),
}

impl TryFrom<Scalar> for Text {
    type Error = &'static str;

    fn try_from(value: Scalar) -> Result<Self, Self::Error> {
        match value {
            Scalar::String(text) if text.contains('\0') => Err("a variable's value can't have a NUL in it"),
            Scalar::String(text) => Ok(Self(text)),
            Scalar::Number(number) => Ok(Self(number.to_string())),
            Scalar::Switch(switch) => Ok(Self(switch.to_string())),
        }
    }
}

/// A port of the host's 127.0.0.1 that leads to one on the sandbox's localhost. It is written `[LOCAL:]PORT`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "PortText", into = "String")]
pub struct Publish {
    pub local: u16,
    pub port: u16,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a port to publish is written like 3000 or \"8080:3000\"")]
enum PortText {
    Number(i64),
    String(String),
}

impl FromStr for Publish {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (local, port) = text.split_once(':').unwrap_or((text, text));
        let [local, port] = [local, port].map(|number| number.trim().parse().ok().filter(|&number| number != 0));
        let publish = local.zip(port).map(|(local, port)| Self { local, port });
        publish.ok_or("write it like 3000 or 8080:3000, with ports from 1 to 65535")
    }
}

impl TryFrom<PortText> for Publish {
    type Error = &'static str;

    fn try_from(text: PortText) -> Result<Self, Self::Error> {
        match text {
            PortText::Number(number) => number.to_string().parse(),
            PortText::String(text) => text.parse(),
        }
    }
}

impl From<Publish> for String {
    fn from(Publish { local, port }: Publish) -> Self {
        format!("{local}:{port}")
    }
}

/// An amount of memory. As with Docker, `4g` and `4GB` both mean 4 GiB.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Scalar", into = "String")]
pub struct Memory {
    pub mebibytes: u64,
}

impl FromStr for Memory {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unit_completed = if text.ends_with('i') { format!("{text}B") } else { text.to_owned() };
        let bytes = parse_size::Config::new().with_binary().parse_size(unit_completed).ok();
        let mebibytes = bytes.map(|bytes| bytes >> 20).filter(|size| (64..1_000_000_000).contains(size));
        mebibytes
            .map(|mebibytes| Self { mebibytes })
            .ok_or_else(|| format!("{text:?} is not a size from 64m up, such as 4g"))
    }
}

impl TryFrom<Scalar> for Memory {
    type Error = String;

    fn try_from(value: Scalar) -> Result<Self, String> {
        Text::try_from(value)?.0.parse()
    }
}

impl From<Memory> for String {
    fn from(memory: Memory) -> Self {
        format!("{}m", memory.mebibytes)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Count")]
pub struct Cpus(pub f32);

#[derive(Deserialize)]
#[serde(untagged, expecting = "the number of CPUs is a number, such as 2")]
enum Count {
    Number(f32),
    String(String),
}

impl TryFrom<Count> for Cpus {
    type Error = &'static str;

    fn try_from(count: Count) -> Result<Self, Self::Error> {
        match count {
            Count::Number(number) => number.try_into(),
            Count::String(text) => text.parse(),
        }
    }
}

const CPUS_FORM: &str = "the number of CPUs is a number from 0.01 up, such as 2";

impl TryFrom<f32> for Cpus {
    type Error = &'static str;

    fn try_from(count: f32) -> Result<Self, Self::Error> {
        if (0.01..1e4).contains(&count) { Ok(Self(count)) } else { Err(CPUS_FORM) }
    }
}

impl FromStr for Cpus {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.trim().parse::<f32>().map_err(|_| CPUS_FORM)?.try_into()
    }
}

impl SandboxTable {
    /// A line for each setting that gives the agent something of the user's machine.
    pub(crate) fn openings(&self) -> Vec<(&'static str, String)> {
        let mounts = self.mounts.iter().map(|mount| ("mount", mount.clone()));
        let values = self.env.iter().map(|(name, value)| ("variable", format!("{}={:?}", name.as_str(), value.0)));
        let passed = self.pass_env.iter().map(|name| ("variable", format!("{}, with your own value", name.as_str())));
        let ports = self.publish.iter();
        let ports = ports.map(|Publish { local, port }| ("publish", format!("its port {port}, on your port {local}")));
        let switches = [
            ("ssh", self.ssh, "the use of your SSH keys"),
            ("host_login", self.host_login, "your Claude Code's access token"),
            ("sign", self.sign, "your signature on the agent's commits"),
            ("containers", self.containers, "a user namespace, which opens more of your kernel"),
        ];
        let switches = switches.into_iter().filter(|(_, is_on, _)| *is_on == Some(true));
        let agent = self.agent.iter().map(|name| ("use", format!("{name:?}, whose provider gets your code")));
        mounts
            .chain(agent)
            .chain(values)
            .chain(passed)
            .chain(ports)
            .chain(switches.map(|(key, _, what)| (key, what.to_owned())))
            .collect()
    }

    /// A line for each of the other settings, apart from those that are also keys of another table.
    pub(crate) fn other_lines(&self) -> Vec<(&'static str, String)> {
        let lines = [
            ("runtime", self.runtime.clone()),
            ("memory", self.memory.map(String::from)),
            ("cpus", self.cpus.map(|cpus| cpus.0.to_string())),
            ("setup", self.setup.as_ref().map(|script| format!("{script:?}"))),
        ];
        lines.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }
}
