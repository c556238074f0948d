//! The commands, with their help.

use super::flags::{DryRunFlag, PolicyFlags, RuntimeFlag, SandboxFlags};
use crate::{host::Host, runtime::vm::machine, sandbox::tokens, state::branches::BranchDirectory};
use clap::{Args, Parser, Subcommand};
use clap_complete::{ArgValueCandidates, CompletionCandidate};
use std::{
    net::{AddrParseError, IpAddr, Ipv4Addr},
    path::PathBuf,
};
use yolo_policy::Entry;

/// Run Claude Code without permission prompts, in a sandbox that reaches allowed names only
#[derive(Debug, Parser)]
#[command(name = "yolo", bin_name = "yolo", version, args_override_self = true, max_term_width = 100)]
#[command(override_usage = "yolo [OPTIONS] [CLAUDE ARGS]\n       yolo COMMAND [ARGS]")]
#[command(after_help = "Arguments that yolo does not know go to Claude Code, and so does all that follows `--`.

Examples:
  yolo                         Start Claude Code here
  yolo -p 'Fix the tests'      Give it a task, and wait for the result
  yolo --resume UUID           Carry on a session, even one that you began on the host
  yolo codex                   Start another agent: codex, gemini or opencode
  yolo -- --help               Show Claude Code's own help")]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub session: Session,
    /// The same as putting `incognito` first
    #[arg(long, hide = true, global = true)]
    pub as_incognito: bool,
}

#[derive(Args, Debug)]
pub struct Session {
    #[arg(last = true, hide = true)]
    pub agent_args: Vec<String>,
    #[command(flatten)]
    pub flags: SandboxFlags,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Start Claude Code without your settings, history or gh token, and keep nothing
    #[command(override_usage = "yolo incognito [OPTIONS] [CLAUDE ARGS]\n       yolo incognito exec -- COMMAND...")]
    #[command(after_help = "Example:\n  yolo incognito -p 'Explain this repository'")]
    Incognito(Session),

    /// Run any command in a new sandbox
    #[command(after_help = "Example:\n  yolo exec -- npm test")]
    Exec {
        /// The program and its arguments
        #[arg(last = true, required = true)]
        command: Vec<String>,
        #[command(flatten)]
        flags: SandboxFlags,
    },

    /// Show what the last or running session changed, or a branch sandbox's work
    #[command(after_help = "Examples:\n  yolo diff --stat\n  yolo diff -- src\n  yolo diff fix-login")]
    Diff {
        /// A branch sandbox [default: this project's last session]
        #[arg(add = branches())]
        branch: Option<String>,
        /// Show one line for each file
        #[arg(long)]
        stat: bool,
        /// Show only these files and directories
        #[arg(value_name = "PATH", last = true)]
        paths: Vec<PathBuf>,
    },

    /// Take back what the agent changed in the last session
    #[command(
        after_help = "Examples:\n  yolo undo\n  yolo undo notes.md\n  yolo undo --list\n  yolo undo --list notes.md\n  yolo undo --to 12"
    )]
    Undo {
        /// Put back only these files and directories
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Take back this session or undo, and all later ones
        #[arg(long, value_name = "ID")]
        to: Option<u64>,
        /// List the sessions and undos; or with a PATH, your versions there that an agent has replaced
        #[arg(long, conflicts_with_all = ["to", "yes"])]
        list: bool,
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },

    /// Show all of your sandboxes on one screen, and answer their requests for unlisted hosts
    #[command(after_help = "Example:\n  yolo watch")]
    Watch,

    /// Open hosts to this project's running sandboxes
    #[command(
        after_help = "Examples:\n  yolo allow example.com db.example.com:5432\n  yolo allow docs.example.com --read-only --save"
    )]
    Allow {
        /// example.com, *.example.com, db.example.com:5432, 203.0.113.0/24 or host:5432
        #[arg(value_name = "ENTRY", required = true)]
        entries: Vec<Entry>,
        /// Allow only requests that send no data
        #[arg(long)]
        read_only: bool,
        /// Keep it for this project's later sandboxes
        #[arg(long)]
        save: bool,
    },

    /// Close hosts in all of this project's sandboxes, now and later
    #[command(
        after_help = "To take it back: yolo allow ENTRY --save\n\nExample:\n  yolo deny example.com '*.example.org'"
    )]
    Deny {
        /// As for `yolo allow`. With no port, it closes every port
        #[arg(value_name = "ENTRY", required = true)]
        entries: Vec<Entry>,
    },

    /// Show what was allowed and refused
    #[command(alias = "logs", after_help = "Examples:\n  yolo log --refused\n  yolo log fix-login -f")]
    Log {
        /// A branch sandbox [default: the last session, and all that run in this project]
        #[arg(add = branches())]
        branch: Option<String>,
        /// Keep showing new events
        #[arg(short, long)]
        follow: bool,
        /// Show only the refusals
        #[arg(long)]
        refused: bool,
        /// Print a line of JSON for each event
        #[arg(long)]
        json: bool,
    },

    /// Show the rules and where each comes from, or the verdict for one host
    #[command(after_help = "Example:\n  yolo policy example.com")]
    Policy {
        /// One name or address. The exit status is 1 if it is refused
        entry: Option<Entry>,
        #[command(flatten)]
        flags: PolicyFlags,
        #[command(flatten)]
        runtime: RuntimeFlag,
    },

    /// Reach a server that listens in a sandbox
    #[command(allow_missing_positional = true)]
    #[command(after_help = "Examples:\n  yolo port-forward 3000\n  yolo port-forward fix-login 8080:3000")]
    PortForward {
        /// A branch sandbox [default: this project's newest session]
        #[arg(add = branches())]
        branch: Option<String>,
        /// The port in the sandbox, and before it your own if that differs
        #[arg(value_name = "[LOCAL:]PORT", value_parser = ports)]
        ports: (u16, u16),
        /// The address to listen on
        #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1", value_parser = address)]
        bind: IpAddr,
    },

    /// Start a detached sandbox with its own clone and branch
    #[command(after_help = "Example:\n  yolo create fix-login --prompt 'Fix the login bug, and open a pull request'")]
    Create {
        /// It starts from the branch of this name, or else from HEAD
        branch: String,
        /// Clone this, and not the current repository
        #[arg(long, value_name = "URL")]
        repo: Option<String>,
        /// Set the agent to work on this
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
        prompt: Option<String>,
        /// Bring this checkout's uncommitted changes
        #[arg(long, conflicts_with = "repo")]
        with_changes: bool,
        /// Bring this checkout's ignored .env files, with placeholders for their secrets
        #[arg(long, conflicts_with = "repo")]
        with_dotenv: bool,
        #[command(flatten)]
        flags: SandboxFlags,
    },

    /// Give the agent another prompt in a branch sandbox
    #[command(
        after_help = "Examples:\n  yolo prompt fix-login 'Add a test too'\n  yolo prompt fix-login --wait <review.txt"
    )]
    Prompt {
        #[command(flatten)]
        branch: OneBranch,
        /// The prompt [default: standard input]
        #[arg(allow_hyphen_values = true)]
        text: Option<String>,
        /// Then wait, as `yolo wait` does
        #[arg(long)]
        wait: bool,
    },

    /// Wait until the agent has stopped working in branch sandboxes, and print its last message
    #[command(
        after_help = "The status is 1 if the agent has a question, has failed or is not running, and 124 at the timeout.

Example:
  yolo wait fix-login && yolo fetch fix-login"
    )]
    Wait {
        #[command(flatten)]
        branches: Branches,
        /// Give up after this long
        #[arg(long, value_name = "SECONDS")]
        timeout: Option<u32>,
    },

    /// Join the agent in a branch sandbox
    #[command(after_help = "To detach, press Ctrl-B and then D.\n\nExample:\n  yolo attach fix-login")]
    Attach(OneBranch),

    /// Open a shell, or run a command, in a branch sandbox
    #[command(after_help = "Example:\n  yolo shell fix-login -- git status")]
    Shell {
        #[command(flatten)]
        branch: OneBranch,
        /// The program and its arguments [default: bash]
        #[arg(last = true)]
        command: Vec<String>,
    },

    /// List the branch sandboxes of every project
    #[command(aliases = ["ls", "ps"], after_help = "Example:\n  yolo list --json")]
    List {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },

    /// Bring a branch sandbox's commits into this repository, as yolo/BRANCH
    #[command(after_help = "Example:\n  yolo fetch fix-login && git log yolo/fix-login")]
    Fetch(OneBranch),

    /// Stop branch sandboxes, and keep their work
    #[command(after_help = "Example:\n  yolo stop fix-login new-search")]
    Stop(Branches),

    /// Delete branch sandboxes, unless work would be lost
    #[command(after_help = "Example:\n  yolo delete fix-login new-search")]
    Delete {
        #[command(flatten)]
        branches: Branches,
        /// Drop work that is not saved anywhere else
        #[arg(long)]
        force: bool,
    },

    /// Sign in with a subscription, or to an MCP server
    #[command(after_help = "Examples:\n  yolo login\n  yolo login --mcp linear")]
    Login {
        /// Sign in to this remote MCP server, by its name or its URL
        #[arg(long, value_name = "NAME", conflicts_with_all = ["agent", "runtime", "dry_run"])]
        mcp: Option<String>,
        /// Sign in for another agent than Claude Code, such as codex
        #[arg(long = "use", value_name = "AGENT")]
        agent: Option<String>,
        #[command(flatten)]
        runtime: RuntimeFlag,
        #[command(flatten)]
        dry_run: DryRunFlag,
    },

    /// Show this project's .yolo.toml and remotes, and accept them
    #[command(after_help = "Example:\n  yolo trust")]
    Trust {
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
    },

    /// Go through the agent's changes that wait for your yes, also during a session
    #[command(after_help = "Examples:\n  yolo review\n  yolo review --yes .vscode/settings.json")]
    Review {
        /// Go through only those that are about these files and directories
        #[arg(value_name = "PATH")]
        paths: Vec<PathBuf>,
        /// Keep them all, and do not ask
        #[arg(short, long)]
        yes: bool,
        /// Keep none, and do not ask
        #[arg(long, conflicts_with = "yes")]
        no: bool,
    },

    /// Check the runtime, the image and the sign-in, and try each guard
    #[command(after_help = "Example:\n  yolo doctor --runtime podman")]
    Doctor(RuntimeFlag),

    /// Build the image again, and get the newest agents
    #[command(after_help = "Example:\n  yolo pull")]
    Pull {
        #[command(flatten)]
        runtime: RuntimeFlag,
        #[command(flatten)]
        dry_run: DryRunFlag,
    },

    /// Remove the homes, caches and old journals of this project's sessions
    #[command(after_help = "Example:\n  yolo clean --all --dry-run")]
    Clean {
        /// Remove those of every project, and the tools and images
        #[arg(long)]
        all: bool,
        /// Only say what would be removed
        #[arg(long)]
        dry_run: bool,
    },

    /// Print a script that completes yolo's commands in your shell
    #[command(after_help = "Example:\n  echo 'source <(yolo completions bash)' >>~/.bashrc")]
    Completions {
        #[arg(value_parser = ["bash", "zsh", "fish"])]
        shell: String,
    },

    // The rest are for yolo itself, and for its packaging.
    /// What a link named `yolo-claude` runs
    #[command(name = "__claude", hide = true)]
    AsClaude {
        #[arg(last = true)]
        args: Vec<String>,
    },
    #[command(name = "__man", hide = true)]
    Man { directory: PathBuf },
    #[command(name = crate::state::uses::TIDY_COMMAND, hide = true)]
    Tidy,
    #[command(name = machine::COMMAND, hide = true)]
    Machine { description: String },
    #[command(name = crate::link::HOLD_COMMAND, hide = true)]
    Hold { name: String },
    #[command(name = crate::sandbox::install::COMMAND, hide = true)]
    InstallTools { runtime: String },
    #[command(name = tokens::REFRESH_COMMAND, hide = true)]
    RefreshLogin { runtime: String, expiry: i64 },
    #[command(name = crate::config::sign_in::COMMAND, hide = true)]
    Token { agent: String, runtime: Option<String> },
    #[command(name = crate::config::git_hosts::COMMAND, hide = true)]
    GitToken { program: String, git_host: Entry },
    #[command(name = crate::state::mcp_logins::COMMAND, hide = true)]
    McpToken {
        name: String,
        #[arg(long)]
        refresh: bool,
    },
}

#[derive(Args, Debug)]
pub struct OneBranch {
    /// The branch, or the sandbox's own name in `yolo list`
    #[arg(value_name = "BRANCH", add = branches())]
    pub name: String,
}

#[derive(Args, Debug)]
pub struct Branches {
    /// A branch, or a sandbox's own name in `yolo list`
    #[arg(value_name = "BRANCH", required = true, add = branches())]
    pub names: Vec<String>,
}

fn branches() -> ArgValueCandidates {
    ArgValueCandidates::new(|| {
        let all = Host::read().map(|host| BranchDirectory::all(&host)).unwrap_or_default();
        let names = all.into_iter().filter_map(|(_, record)| Some(record.ok()?.branch));
        // Bash would put any other character on the command line unquoted.
        let plain = names.filter(|name| name.chars().all(|c| c.is_alphanumeric() || "._/-+@".contains(c)));
        plain.map(CompletionCandidate::new).collect()
    })
}

fn ports(text: &str) -> Result<(u16, u16), &'static str> {
    let (local, port) = text.split_once(':').unwrap_or((text, text));
    local.parse().ok().zip(port.parse().ok()).ok_or("write it like 3000 or 8080:3000")
}

fn address(text: &str) -> Result<IpAddr, AddrParseError> {
    if text == "localhost" { Ok(Ipv4Addr::LOCALHOST.into()) } else { text.parse() }
}
