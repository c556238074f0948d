//! The flags that describe a sandbox. Each is also a key of `[sandbox]`.

use crate::{config::Flags, runtime};
use clap::{Args, ValueHint, builder::PossibleValuesParser};
use std::{collections::BTreeMap, path};
use yolo_policy::{Cpus, Memory, Publish, SandboxTable, Text, Variable};

const HEADING: &str = "Sandbox (each can be saved under [sandbox])";

#[derive(Args, Debug, Default)]
#[command(next_help_heading = HEADING)]
pub struct SandboxFlags {
    #[command(flatten)]
    policy: PolicyFlags,
    /// Give the agent a variable, with your own value if none is given
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = variable)]
    env: Vec<(Variable, Option<String>)>,
    /// Give the agent one more directory, read-only unless you add :rw
    #[arg(long, value_name = "PATH[:ro|:rw]", value_parser = mount, value_hint = ValueHint::AnyPath)]
    mount: Vec<String>,
    /// Reach a server on the sandbox's localhost from your own, such as 5173 or 8080:3000
    #[arg(long, value_name = "[LOCAL:]PORT", value_delimiter = ',')]
    publish: Vec<Publish>,
    /// Limit its memory, such as 4g [default: three quarters of the engine's]
    #[arg(long, value_name = "SIZE")]
    memory: Option<Memory>,
    /// Limit its CPUs
    #[arg(long, value_name = "NUMBER")]
    cpus: Option<Cpus>,
    /// Lend it the access token of your own Claude Code
    #[arg(long)]
    host_login: bool,
    /// Sign the agent's commits with your key, which stays on your machine
    #[arg(long)]
    sign: bool,
    #[command(flatten)]
    runtime: RuntimeFlag,
    #[command(flatten)]
    dry_run: DryRunFlag,
}

#[derive(Args, Debug, Default)]
pub struct PolicyFlags {
    /// Allow one more entry: example.com, *.example.com, db.example.com:5432 or host:5432
    #[arg(long, value_name = "ENTRY")]
    allow: Vec<String>,
    /// Let the agent push to one more branch, such as the default one
    #[arg(long, value_name = "BRANCH")]
    allow_push: Vec<String>,
    /// Let the agent use your SSH agent, where push rules don't apply
    #[arg(long)]
    ssh: bool,
    /// Let docker and docker compose work inside
    #[arg(long)]
    containers: bool,
    /// Use another agent: codex, gemini, opencode, or one that you have described
    #[arg(long = "use", value_name = "AGENT")]
    agent: Option<String>,
}

#[derive(Args, Debug, Default)]
pub struct RuntimeFlag {
    /// What runs the sandbox
    #[arg(long, value_name = "NAME", value_parser = PossibleValuesParser::new(runtime::names()), ignore_case = true)]
    pub runtime: Option<String>,
}

#[derive(Args, Debug, Default)]
pub struct DryRunFlag {
    /// Print the runtime's command, and do not run it
    #[arg(long, help_heading = None)]
    pub dry_run: bool,
}

impl SandboxFlags {
    pub fn into_flags(self, incognito: bool) -> Flags {
        let Self { policy, env, mount, publish, memory, cpus, host_login, sign, runtime, dry_run } = self;
        // The last value of each name counts.
        let (given, passed): (Vec<_>, Vec<_>) =
            BTreeMap::from_iter(env).into_iter().partition(|(_, value)| value.is_some());
        let sandbox = SandboxTable {
            env: given.into_iter().filter_map(|(name, value)| Some((name, Text(value?)))).collect(),
            pass_env: passed.into_iter().map(|(name, _)| name).collect(),
            mounts: mount,
            publish,
            memory,
            cpus,
            host_login: host_login.then_some(true),
            sign: sign.then_some(true),
            ..policy.into_flags(runtime).sandbox
        };
        Flags { sandbox, incognito, dry_run: dry_run.dry_run }
    }
}

impl PolicyFlags {
    pub fn into_flags(self, RuntimeFlag { runtime }: RuntimeFlag) -> Flags {
        let Self { allow, allow_push, ssh, containers, agent } = self;
        let (ssh, containers) = (ssh.then_some(true), containers.then_some(true));
        Flags {
            sandbox: SandboxTable { allow, allow_push, ssh, containers, agent, runtime, ..SandboxTable::default() },
            ..Flags::default()
        }
    }
}

fn variable(text: &str) -> Result<(Variable, Option<String>), String> {
    let (name, value) = text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.to_owned())));
    Ok((name.to_owned().try_into()?, value))
}

/// In a file a relative path starts from the workspace, and here from the current directory.
fn mount(text: &str) -> Result<String, String> {
    if text.starts_with("~/") {
        return Ok(text.to_owned());
    }
    let absolute = path::absolute(text).map_err(|_| "it needs a path")?;
    absolute.into_os_string().into_string().map_err(|_| "its path is not UTF-8".to_owned())
}
