//! The agent's command line.

use crate::config::Config;
use anyhow::Result;

/// Claude Code's own subcommands.
pub const SUBCOMMANDS: [&str; 19] = [
    "accept-program",
    "agents",
    "auth",
    "auto-mode",
    "config",
    "gateway",
    "import",
    "install",
    "kill",
    "mcp",
    "plugin",
    "plugins",
    "purge",
    "remote-control",
    "respawn",
    "setup-token",
    "ultrareview",
    "update",
    "upgrade",
];

const ABOUT_TOOLS: &str = " You have no root. The toolchains that the project declares are installed. To get any other \
    program or version, run `yolo-tool add NAME[=VERSION]` with its name on conda-forge, such as `postgresql=17`, \
    `redis-server` or `go`; you need not ask. Run the servers that tests need yourself, on localhost.";

/// What an agent is told of its sandbox. Behind a firewall, that includes how to deal with a refusal.
pub fn explanation(has_firewall: bool, about_workspace: &str) -> String {
    let about_network = if has_firewall { include_str!("system-prompt.txt").trim_end() } else { "" };
    [about_network, ABOUT_TOOLS, about_workspace].concat()
}

/// `args` are the user's.
pub fn of(config: &Config, args: &[String], about_workspace: &str) -> Vec<String> {
    if config.agent.is_default() {
        return claude(args, config.has_firewall, about_workspace);
    }
    [of_script(config, &config.agent.start), args.to_vec()].concat()
}

/// Runs a script of a described agent's.
pub fn of_script(config: &Config, script: &str) -> Vec<String> {
    // The project may have another Node in its `PATH`.
    let node = "NODE=$(PATH=/usr/local/bin:/usr/bin command -v node)";
    let package =
        if config.agent.package.is_some() { "PACKAGE=${YOLO_PACKAGE:?the agent is not installed}" } else { "" };
    let script = format!("{node} {package}\n{script}");
    ["/bin/bash", "-O", "extglob", "-ec", &script, &config.agent.name].map(str::to_owned).into()
}

/// The variables that `tmux.sh` reads in a branch sandbox.
pub fn for_tmux(config: &Config) -> Result<String> {
    let agent = &config.agent;
    let lists = [
        ("name", &vec![agent.name.clone()]),
        ("command", &of(config, &[], "")),
        ("prompt", &agent.prompt),
        ("resume", &agent.resume),
        ("history", &vec![agent.history.clone()]),
        ("input_mark", &vec![agent.input_mark.clone()]),
    ];
    let line = |(name, words): (&str, &Vec<String>)| {
        Ok(format!("{name}=({})\n", shlex::try_join(words.iter().map(String::as_str))?))
    };
    lists.into_iter().map(line).collect()
}

fn claude(args: &[String], has_firewall: bool, about_workspace: &str) -> Vec<String> {
    const APPEND: &str = "--append-system-prompt";
    let (mut args, ours) = (args.to_vec(), explanation(has_firewall, about_workspace));
    // Claude Code takes this flag once, so the user's text gets ours added.
    let theirs = args.iter().rposition(|arg| arg.starts_with(APPEND));
    match theirs.map(|at| (at, &args[at][APPEND.len()..])) {
        None => args.insert(0, format!("{APPEND}={ours}")),
        Some((at, "")) if at + 1 < args.len() => args[at + 1] += &format!("\n\n{ours}"),
        Some((at, rest)) if rest.starts_with('=') => args[at] += &format!("\n\n{ours}"),
        Some(_) => {}
    }
    let flag = (!names_a_mode(&args)).then(|| "--dangerously-skip-permissions".to_owned());
    ["claude".to_owned()].into_iter().chain(flag).chain(args).collect()
}

/// The Agent SDK passes `permissionMode` as the first of these flags, and `canUseTool` as the second.
fn names_a_mode(args: &[String]) -> bool {
    let mut flags = args.iter().take_while(|arg| *arg != "--").map(|arg| arg.split('=').next().unwrap_or(arg));
    let is_in_settings = args.windows(2).any(|pair| pair[0] == "--settings" && pair[1].contains("\"defaultMode\""));
    is_in_settings || flags.any(|flag| ["--permission-mode", "--permission-prompt-tool"].contains(&flag))
}

pub fn needs_model(args: &[String]) -> bool {
    const LOCAL: [&str; 8] = ["--help", "-h", "--version", "-v", "auth", "mcp", "plugin", "doctor"];
    !args.first().is_some_and(|first| LOCAL.contains(&first.as_str()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn users_own_system_prompt_gets_yolos_added() {
        for args in [&["--append-system-prompt", "mine"][..], &["--append-system-prompt=mine"]] {
            let command =
                super::claude(&args.iter().map(|arg| arg.to_string()).collect::<Vec<_>>(), true, "").join(" ");
            assert_eq!(command.matches("--append-system-prompt").count(), 1, "{command}");
            assert!(command.contains("mine\n\nYou are running in a yolo sandbox"), "{command}");
        }
    }
}
