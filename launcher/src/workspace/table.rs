//! What the host's shell tools, editors, hook managers and coding agents run because a folder was opened or entered, or
//! on a commit.
//!
//! Left out on purpose: `.envrc`, autoenv's files and Neovim's, since those tools ask again after each change; and
//! ordinary sources, such as `package.json`.

use std::{collections::HashSet, sync::LazyLock};
use yolo_sync::RelPath;

struct Row {
    /// Separated by spaces, and relative to any directory. A last slash means all that is below. A name may have a `*`.
    paths: &'static str,
    /// `None` for a place that is like any other directory.
    reason: Option<&'static str>,
}

const fn row(paths: &'static str, reason: &'static str) -> Row {
    Row { paths, reason: Some(reason) }
}

/// The first row that matches counts.
const ROWS: &[Row] = &[
    // An agent's checkouts and locks
    Row { paths: ".claude/worktrees/ .claude/scheduled_tasks.lock .gemini/worktrees/ .kilo/worktrees/", reason: None },
    row(".yolo.toml", "yolo takes what to hide and deny from here, even before you have trusted it."),
    // Coding agents
    row(".claude/settings.json .claude/settings.local.json .mcp.json", "Claude Code runs the hooks and servers named here."),
    row(".claude/hooks/", "Claude Code runs these hooks."),
    row(".claude/", "Claude Code's skills, commands and agents can run programs."),
    row(".cursor/", "Cursor runs the hooks and servers named here."),
    row(".github/hooks/ .github/copilot/ .github/extensions/ .github/agents/ .github/mcp.json .github/lsp.json",
        "GitHub Copilot runs the hooks, extensions and servers named here.",
    ),
    row(".codex/", "Codex runs the hooks and servers named here."),
    row(".gemini/ .agents/hooks.json .agents/mcp_config.json", "Gemini CLI and Antigravity run the hooks and servers named here."),
    row(".env", "Gemini CLI takes its variables from here, and some of those name programs or the host that gets your key."),
    row(".windsurf/ .devin/", "Windsurf and Devin run the hooks named here."),
    row(".clinerules/hooks/ .cline/", "Cline runs these hooks and plugins."),
    row(".roo/ .kilocode/ .kilo/ kilo.json kilo.jsonc .continue/", "Roo Code, Kilo Code and Continue start the servers named here."),
    row(".opencode/ opencode.json opencode.jsonc tui.json tui.jsonc", "opencode loads the plugins and starts the servers named here."),
    row(".aider.conf.yml", "aider takes its lint and test commands from here."),
    row(".amazonq/ .kiro/hooks/ .kiro/settings/ .kiro/agents/", "Amazon Q and Kiro run the hooks and servers named here."),
    // Editors
    row(".vscode/ *.code-workspace", "VS Code runs tasks when a folder opens, and its settings name programs."),
    row(".zed/ .helix/", "Zed and Helix start the language servers and formatters named here."),
    row(".idea/startup.xml .idea/watchertasks.xml .idea/runconfigurations/ .idea/workspace.xml .run/",
        "JetBrains IDEs run file watchers, and chosen configurations when a project opens.",
    ),
    row(".vimrc _vimrc .gvimrc _gvimrc .exrc", "With `exrc` on, Vim runs these when it starts."),
    row(".dir-locals.el .dir-locals-2.el", "Emacs applies these settings, which can hold code."),
    row(".devcontainer/ .devcontainer.json", "Opening a dev container runs its `initializeCommand` on the host."),
    // Shell tools
    row("mise.toml mise.*.toml .mise.toml .mise.*.toml .mise/ mise/config.toml mise/config.*.toml mise/conf.d/
         .config/mise.toml .config/mise.*.toml .config/mise/ .miserc.toml .miserc.*.toml .config/miserc.toml .rtx.toml",
        "mise runs a trusted project's hooks at the shell's prompt, and does not ask again after a change.",
    ),
    row(".envrc.local .envrc.private", "An `.envrc` often sources these, and direnv does not ask again after a change."),
    row("flake.nix flake.lock shell.nix", "With `use flake` or `use nix`, direnv runs these, and does not ask again after a change."),
    row("devbox.json devbox.jsonc devenv.nix devenv.local.nix devenv.yaml devenv.local.yaml .flox/env/ .flox/env.json",
        "Devbox, devenv and Flox run the hooks named here when a shell enters the directory.",
    ),
    row(".rvm/hooks/ .versions.conf .ruby-env .rbenv-vars", "RVM and rbenv apply these when a shell enters the directory."),
    row(".hg/hgrc .hg/hgrc-not-shared .hg/sharedpath .sl/config .sl/sharedpath .jj/repo/config.toml .jj/workspace-config.toml",
        "A shell's prompt runs Mercurial, Sapling or Jujutsu, whose settings name programs.",
    ),
    row(".tool-versions", "asdf and mise take a path for a version, so asking for a tool's version can run a program."),
    row(".yarnrc .yarnrc.yml", "Even `yarn --version`, which some prompts run, starts the release that is named here."),
    row("rust-toolchain rust-toolchain.toml .cargo/config .cargo/config.toml",
        "These choose the compiler that runs when a prompt or an editor calls Rust's tools.",
    ),
    // Hook managers. A directory that `core.hooksPath` names is guarded too, wherever it is.
    row(".husky/ .huskyrc .huskyrc.* husky.config.* .vite-hooks/ .githooks/", "Git runs these hooks once they are installed."),
    row("lefthook.yml lefthook.yaml lefthook.toml lefthook.json lefthook.jsonc .lefthook.* lefthook-local.* .lefthook-local.*
         .config/lefthook.* .config/lefthook-local.* .lefthook/ .lefthook-local/",
        "Lefthook runs these on a commit, checkout or push.",
    ),
    row(".pre-commit-config.yaml .pre-commit-config.yml prek.toml", "pre-commit and prek run these on a commit, checkout or push."),
    row("hk.pkl hk.local.pkl .config/hk.pkl .config/hk.local.pkl .hkrc.pkl", "hk runs these on a commit or push."),
    row(".lintstagedrc .lintstagedrc.* lint-staged.config.*", "lint-staged runs these on a commit."),
    row(".overcommit.yml .local-overcommit.yml .git-hooks/", "Overcommit runs these on a commit."),
];

/// Each path of each row, as its names.
static PATTERNS: LazyLock<Vec<(Vec<&str>, &Row)>> = LazyLock::new(|| {
    let names = |path: &'static str| path.split_terminator('/').collect();
    ROWS.iter().flat_map(|row| row.paths.split_whitespace().map(move |path| (names(path), row))).collect()
});

/// The first names of the paths: all of them, and those that have a `*`.
static FIRST_NAMES: LazyLock<(HashSet<&str>, Vec<&str>)> = LazyLock::new(|| {
    let first = || PATTERNS.iter().map(|(names, _)| names[0]);
    (first().collect(), first().filter(|name| name.contains('*')).collect())
});

fn matches(pattern: &str, name: &[u8]) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start.as_bytes()).is_some_and(|rest| rest.ends_with(end.as_bytes())),
        None => pattern.as_bytes() == name,
    }
}

/// Whether a path of the table starts with this folded name.
pub fn starts_with(name: &[u8]) -> bool {
    str::from_utf8(name).is_ok_and(|name| FIRST_NAMES.0.contains(name))
        || FIRST_NAMES.1.iter().any(|pattern| matches(pattern, name))
}

/// Why the file at this folded path is guarded, if the table has it. A link counts as all that could be below it.
pub fn reason_for(path: &RelPath, is_link: bool) -> Option<&'static str> {
    let names: Vec<_> = path.names().collect();
    (0..names.len()).filter(|at| starts_with(names[*at])).find_map(|at| {
        let names = &names[at..];
        let agrees = |pattern: &[&str]| pattern.iter().zip(names).all(|(pattern, name)| matches(pattern, name));
        let own = PATTERNS.iter().find(|(pattern, _)| pattern.len() <= names.len() && agrees(pattern));
        let below = PATTERNS.iter().filter(|(pattern, _)| is_link && pattern.len() > names.len() && agrees(pattern));
        own.into_iter().chain(below).find_map(|(_, row)| row.reason)
    })
}
