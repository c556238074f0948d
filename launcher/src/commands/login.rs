//! `yolo login`.

use crate::{
    config::Config,
    host::Host,
    session::{self, Work},
};
use anyhow::Result;
use yolo_policy::SandboxTable;

pub fn run(host: &Host, agent: Option<&str>, runtime: Option<String>, dry_run: bool) -> Result<u8> {
    let flags = SandboxTable { runtime, agent: agent.map(str::to_owned), ..SandboxTable::default() };
    let config = Config::for_yolo_itself(host, flags, dry_run)?;
    if config.agent.is_default() { session::run(&config, &Work::SignIn) } else { session::sign_in::start(config) }
}
