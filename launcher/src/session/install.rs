//! Fills the store of tools, in a sandbox that has no agent, no credential and none of a project's files.

use super::{Work, run::run_with};
use crate::{
    config::Config,
    host::Host,
    spec::{Mount, Part, StartupFile},
    state::tools::{IN_SANDBOX, Request, ToolStore},
};
use anyhow::Result;
use std::{fs, io};
use yolo_policy::{Entry, Layer, List, SandboxTable, Target};
use yolo_protocol::variables;

const REQUESTS: &str = "requests.json";

/// Standard input has a JSON list of pairs: a key, and a `Request`.
pub fn install_tools(host: &Host, runtime: String) -> Result<u8> {
    let requests = io::read_to_string(io::stdin())?;
    let store = ToolStore::of(host);
    let _lock = store.lock()?;
    let mut unanswered: Vec<(String, Request)> = serde_json::from_str(&requests)?;
    unanswered.retain(|(key, _)| store.is_open(key));
    if unanswered.is_empty() {
        return Ok(0);
    }
    for (key, _) in unanswered {
        // The installer answers the requests that have no such file.
        let _ = fs::remove_file(store.answer_file(&key));
    }
    let flags = SandboxTable { runtime: Some(runtime), ..SandboxTable::default() };
    let mut config = Config::for_yolo_itself(host, flags, false)?;
    config.variables.for_init.retain(|name, _| variables::PROXIES.contains(&name.as_str()));

    let mut part = Part::of_mounts([Mount { source: store.path.clone(), target: IN_SANDBOX.into(), writable: true }]);
    part.files.push(StartupFile::text(REQUESTS, requests));
    // A package manager's hosts are not known until it has been installed and asked.
    let any_name = Entry { target: Target::AnyName, port: None };
    part.default_layers.push(Layer::of_list("the tools' installer", List::ReadOnly, vec![any_name]));
    let command =
        ["/usr/local/bin/yolo-tool", "fill", &StartupFile::path(REQUESTS).to_string_lossy()].map(str::to_owned);
    run_with(&config, &Work::Command(command.into()), vec![part])
}
