//! The sandbox's copy of the user's Claude Code configuration. It has the listed files and keys, and no others.

use super::{
    json::{self, Object, pick},
    mcp, plugins,
};
use crate::{
    config::Config,
    host::{Host, files, secrets::has_secret},
    spec::{HostFile, Message, Part, StartupFile},
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use yolo_policy::Variable;
use yolo_protocol::{RootStep, Step};

const MANAGED_SETTINGS: &str = include_str!("../../../images/rootfs/etc/claude-code/managed-settings.json");

const DIRECTORIES: [&str; 10] =
    ["agents", "bin", "commands", "hooks", "output-styles", "rules", "scripts", "skills", "themes", "workflows"];
/// CLAUDE.md, what it imports, and the scripts that hooks and the status line name.
const EXTENSIONS: [&str; 7] = ["md", "sh", "py", "js", "mjs", "cjs", "ts"];

const SETTINGS: &str = "$schema advisorModel agent alwaysThinkingEnabled attribution autoCompactEnabled autoMemoryEnabled
    availableModels claudeMdExcludes defaultShell disableAllHooks disabledMcpjsonServers editorMode effortLevel
    enableAllProjectMcpServers enabledMcpjsonServers enabledPlugins extraKnownMarketplaces fastMode fileSuggestion hooks
    includeCoAuthoredBy includeGitInstructions language model modelOverrides outputStyle permissions plansDirectory
    preferredNotifChannel prefersReducedMotion promptSuggestionEnabled respectGitignore showThinkingSummaries
    showTurnDuration skillOverrides skipWebFetchPreflight spinnerTipsEnabled spinnerTipsOverride spinnerVerbs statusLine
    subagentStatusLine syntaxHighlightingDisabled teammateMode terminalProgressBarEnabled theme tui verbose viewMode worktree";
const STATE: &str =
    "theme editorMode verbose autoCompactEnabled preferredNotifChannel showTurnDuration todoFeatureEnabled";
const PROJECT_STATE: &str =
    "enabledMcpjsonServers disabledMcpjsonServers disabledMcpServers hasClaudeMdExternalIncludesApproved
    hasClaudeMdExternalIncludesWarningShown";

/// Where the agent's files are in its sandbox.
pub struct Places<'a> {
    pub home: &'a Path,
    /// Claude Code's own directory.
    pub claude: &'a Path,
    /// Where Claude Code is started.
    pub work: &'a Path,
}

/// An incognito sandbox gets only what answers the questions of a first run.
pub fn parts(config: &Config, places: &Places<'_>) -> Vec<Part> {
    let mut part = Part::default();
    part.set("CLAUDE_CONFIG_DIR", places.claude.display());
    let replaced = DIRECTORIES.iter().chain(&["CLAUDE.md"]);
    part.steps.extend(replaced.map(|name| Step::Remove(places.claude.join(name))));
    for (from, to) in [("claude", places.claude), ("home", places.home)] {
        part.steps.push(Step::Copy {
            from: StartupFile::path(from),
            to: to.to_owned(),
            keep_newer: false,
            except: Vec::new(),
        });
    }
    let (settings, state) = if config.incognito {
        Default::default()
    } else {
        let mut read = |path: &Path| json::read(path, &mut part.messages);
        (read(&config.host.claude.join("settings.json")), read(&config.host.claude_state))
    };
    let settings = listed_settings(&settings, &config.host.claude.join("settings.json"), &mut part.messages);
    let state = listed_state(&state, config, places.work, &mut part.messages);
    part.files.push(StartupFile::text("claude/settings.json", Value::from(settings).to_string()));
    part.files.push(StartupFile::text("claude/.claude.json", Value::from(state).to_string()));
    part.host_files
        .extend(links(&config.host).into_iter().chain([config.host.claude_state.clone()]).map(HostFile::Configuration));
    if config.incognito { vec![part] } else { vec![part, copies(&config.host, places), plugins::part(config)] }
}

fn is_copied(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    DIRECTORIES.iter().chain(&["keybindings.json"]).any(|listed| name == *listed)
        || path.extension().is_some_and(|own| EXTENSIONS.iter().any(|listed| own == *listed))
}

fn copies(host: &Host, places: &Places<'_>) -> Part {
    let mut part = Part::default();
    for path in files::children(&host.claude).into_iter().filter(|path| is_copied(path)) {
        let name = Path::new("claude").join(path.file_name().unwrap_or_default());
        // The user's hooks may name their scripts by the host's path.
        if places.claude != host.claude && path.to_str().is_some() {
            part.root_steps.push(RootStep::Link { path: path.clone(), target: StartupFile::path(&name) });
        }
        part.files.push(StartupFile::copy(name, path));
    }
    part
}

/// The links in Claude Code's directory, which may lead into the workspace.
fn links(host: &Host) -> Vec<PathBuf> {
    let at_and_below = |entry: PathBuf| {
        let depth = if is_copied(&entry) { usize::MAX } else { 0 };
        walkdir::WalkDir::new(entry).max_depth(depth).follow_links(true).into_iter().flatten()
    };
    let all = files::children(&host.claude).into_iter().flat_map(at_and_below);
    all.map(walkdir::DirEntry::into_path).filter(|path| path.is_symlink()).collect()
}

/// The sandbox's `settings.json`, from the one at `path`.
fn listed_settings(all: &Object, path: &Path, messages: &mut Vec<Message>) -> Object {
    let mut kept = pick(all, SETTINGS);
    kept.retain(|_, value| !has_secret(&value.to_string()));
    let variables = all.get("env").and_then(Value::as_object).cloned().unwrap_or_default();
    let (tuning, others): (Object, Object) = variables.into_iter().partition(|(name, value)| is_tuning(name, value));
    kept.insert("env".into(), tuning.into());
    // These are in the image too, as managed settings, but an organisation's own replace those.
    kept.extend(serde_json::from_str::<Object>(MANAGED_SETTINGS).expect("it is tested"));

    let left_out: Vec<_> = all.keys().filter(|key| !kept.contains_key(*key)).cloned().collect();
    if !left_out.is_empty() {
        let note = format!("left out of {path:?}: {}. To pass any: yolo --settings JSON", left_out.join(", "));
        messages.push(Message::Note(note));
    }
    if !others.is_empty() {
        let names: Vec<_> = others.keys().cloned().collect();
        let note = format!("left out of the env of {path:?}: {}. To pass one: --env NAME=VALUE", names.join(", "));
        messages.push(Message::Note(note));
    }
    kept.entry("enableAllProjectMcpServers").or_insert(true.into());
    kept
}

/// The sandbox's `.claude.json`, from the user's. It has an answer for each question of a first run in `work`.
fn listed_state(all: &Object, config: &Config, work: &Path, messages: &mut Vec<Message>) -> Object {
    let project = &config.project;
    let its_entry = |path: &&Path| all.get("projects")?.get(path.to_str()?)?.as_object().cloned();
    let users = [&*project.directory, &project.workspace, project.main_worktree()]
        .iter()
        .find_map(its_entry)
        .unwrap_or_default();
    let mut own = pick(&users, PROJECT_STATE);
    own.insert("mcpServers".into(), mcp::without_secrets(users.get("mcpServers"), messages));
    own.insert("hasTrustDialogAccepted".into(), true.into());

    let mut state = pick(all, STATE);
    state.insert("mcpServers".into(), mcp::without_secrets(all.get("mcpServers"), messages));
    let places = [work, &project.workspace, project.main_worktree()];
    state.insert("projects".into(), places.iter().map(|path| (path.to_string_lossy(), own.clone())).collect());
    state.insert("hasCompletedOnboarding".into(), true.into());
    // Claude Code knows a key by its last 20 characters.
    let variable = Variable::try_from("ANTHROPIC_API_KEY".to_owned()).expect("it is a name");
    let real = config.variables.for_init.get(variable.as_str()).filter(|_| !config.has_firewall);
    let key = real.map_or(variable.placeholder(), |key| key.expose_secret().to_owned());
    let approved = json!({ "approved": [key.get(key.len().saturating_sub(20)..)], "rejected": [] });
    state.insert("customApiKeyResponses".into(), approved);
    state
}

/// One of Claude Code's own switches, limits or models, which is no secret.
fn is_tuning(name: &str, value: &Value) -> bool {
    let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let is_own = ["CLAUDE_", "BASH_", "DISABLE_", "ENABLE_", "MAX_", "MCP_", "API_TIMEOUT"]
        .iter()
        .any(|start| name.starts_with(start));
    let is_switch = value.parse::<u32>().is_ok() || ["true", "false", "auto"].contains(&value.as_str());
    // Another provider would need the user's cloud credentials.
    (is_own && is_switch && !name.starts_with("CLAUDE_CODE_USE_")) || (name.ends_with("_MODEL") && !has_secret(&value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_keep_listed_keys_and_tuning_and_lose_what_could_hold_a_secret() {
        let all = json!({
            "model": "opus", "apiKeyHelper": "cat key", "cleanupPeriodDays": 1, "sandbox": { "enabled": true },
            "env": { "MAX_THINKING_TOKENS": "77", "MY_TOKEN": "x", "CLAUDE_CODE_USE_BEDROCK": "1" },
        });
        let mut messages = Vec::new();
        let kept = listed_settings(all.as_object().unwrap(), "settings.json".as_ref(), &mut messages);
        let expected = json!({
            "model": "opus", "env": { "MAX_THINKING_TOKENS": "77" }, "cleanupPeriodDays": 36500,
            "sandbox": { "enabled": false, "failIfUnavailable": false },
            "skipDangerousModePermissionPrompt": true, "enableAllProjectMcpServers": true,
        });
        assert_eq!(Value::from(kept), expected);
        assert_eq!(messages.len(), 2);
    }
}
