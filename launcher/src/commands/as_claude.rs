//! `yolo-claude`, which a program can run in place of `claude`. None of its arguments is yolo's.

use super::{agent, exec::session_config, login};
use crate::{
    agent::stream,
    config::{Flags, agents},
    host::{Host, notification::notify},
    session::{self, Work},
};
use anyhow::{Context, Result};
use std::path::Path;
use yolo_protocol::variables;

pub fn run(host: &Host, mut args: Vec<String>) -> Result<u8> {
    // VS Code puts the path of its own Claude Code first.
    if args.first().map(Path::new).is_some_and(|path| path.is_absolute() && path.ends_with("claude")) {
        args.remove(0);
    }
    if args == ["--args-from-env"] {
        let json = variables::get("CLAUDE_CODE_ARGS_FROM_ENV").unwrap_or_default();
        args = serde_json::from_str(&json).context("can't read CLAUDE_CODE_ARGS_FROM_ENV")?;
    }
    let mut flags = Flags::default();
    flags.sandbox.agent = Some(agents::DEFAULT.to_owned());
    match Vec::from_iter(args.iter().map(String::as_str))[..] {
        ["auth", "login", ..] => login::run(host, None, None, false),
        // These need no copy of the project, which would take long beside a session that uses the first copy.
        ["--version" | "-v" | "--help" | "-h"]
        | ["auth", "status", ..]
        | ["plugin", "list", ..]
        | ["plugin", "marketplace", "list", ..] => {
            session::run(&session_config(host, &flags)?, &Work::AboutClaude(args))
        }
        // The person has no terminal, and not every editor shows why its agent has ended.
        _ if stream::is_asked_for(&args) => {
            agent::run(host, &flags, args).inspect_err(|error| notify("Claude Code", &format!("{error:#}")))
        }
        _ => agent::run(host, &flags, args),
    }
}
