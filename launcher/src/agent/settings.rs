//! The sandbox's copy of the user's Claude Code configuration. It has the listed files and keys, and no others.

use super::{managed, mcp, plugins};
use crate::{
    config::{Config, Object, is_tuning_in_settings, pick, read_or_warn, variables_of},
    host::{Host, files, secrets::has_secret},
    spec::{Message, Part, StartupFile},
};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use std::{collections::BTreeMap, path::Path};
use yolo_policy::Variable;
use yolo_protocol::{RootStep, Step};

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
    part.steps.extend(
        replaced
            .map(|name| Step::Prune { path: places.claude.join(name), like: StartupFile::path("claude").join(name) }),
    );
    for (from, to) in [("claude", places.claude), ("home", places.home)] {
        part.steps.push(Step::Copy {
            from: StartupFile::path(from),
            to: to.to_owned(),
            keep_newer: false,
            except: Vec::new(),
        });
    }
    part.messages.extend(config.claude.warnings.iter().cloned().map(Message::Warning));
    let nothing = Object::new();
    let (settings, state) =
        if config.incognito { (&nothing, &nothing) } else { (&config.claude.settings, &config.claude.state) };
    let settings = listed_settings(settings, config, &mut part);
    let state = listed_state(state, config, places.work, &mut part);
    add_managed_servers(config, &mut part);
    part.files.push(StartupFile::text("claude/settings.json", Value::from(settings).to_string()));
    part.files.push(StartupFile::text("claude/.claude.json", Value::from(state).to_string()));
    let mut parts = vec![part, managed::part(config)];
    if !config.incognito {
        parts.extend([copies(&config.host, places), plugins::part(config)]);
    }
    parts
}

pub(super) fn is_copied(path: &Path) -> bool {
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

/// One saved rule with a token must not take the rules that deny with it. Returns how many it has dropped.
fn drop_items_with_secrets(value: &mut Value) -> usize {
    match value {
        Value::Object(fields) => fields.values_mut().map(drop_items_with_secrets).sum(),
        Value::Array(items) => {
            let further_down: usize = items.iter_mut().map(drop_items_with_secrets).sum();
            further_down + items.extract_if(.., |item| has_secret(&item.to_string())).count()
        }
        _ => 0,
    }
}

/// The sandbox's `settings.json`, from the user's.
fn listed_settings(all: &Object, config: &Config, part: &mut Part) -> Object {
    let path = config.host.claude.join("settings.json");
    let mut kept = pick(all, SETTINGS);
    if kept.values_mut().map(drop_items_with_secrets).sum::<usize>() > 0 {
        part.note(format!("left out of {path:?}: each rule or hook that has a secret"));
    }
    kept.retain(|_, value| !has_secret(&value.to_string()));
    let is_unused = |(name, _): &(String, String)| {
        !config.accounts.route.has_used(name) && !config.variables.for_init.contains_key(name)
    };
    let variables = variables_of(all).into_iter().filter(is_unused);
    let (tuning, others): (BTreeMap<_, _>, _) = variables.partition(|(name, value)| is_tuning_in_settings(name, value));
    kept.insert("env".into(), Value::from_iter(tuning));
    // These are managed settings too, but those that an organisation sends from its server replace them.
    kept.extend(managed::yolos_own());

    let is_left_out = |key: &&String| !kept.contains_key(*key) && !managed::RUN_ON_HOST.contains(&key.as_str());
    let left_out: Vec<_> = all.keys().filter(is_left_out).cloned().collect();
    if !left_out.is_empty() {
        part.note(format!("left out of {path:?}: {}. To pass any: yolo --settings JSON", left_out.join(", ")));
    }
    if !others.is_empty() {
        let names: Vec<_> = others.keys().cloned().collect();
        part.note(format!("left out of the env of {path:?}: {}. To pass one: --env NAME=VALUE", names.join(", ")));
    }
    kept.entry("enableAllProjectMcpServers").or_insert(true.into());
    kept
}

/// The sandbox's `.claude.json`, from the user's. It has an answer for each question of a first run in `work`.
fn listed_state(all: &Object, config: &Config, work: &Path, part: &mut Part) -> Object {
    let project = &config.project;
    let its_entry = |path: &&Path| all.get("projects")?.get(path.to_str()?)?.as_object().cloned();
    let users = [&*project.directory, &project.workspace, project.main_worktree()]
        .iter()
        .find_map(its_entry)
        .unwrap_or_default();
    let mut own = pick(&users, PROJECT_STATE);
    own.insert("mcpServers".into(), mcp::without_secrets(users.get("mcpServers"), config, part));
    own.insert("hasTrustDialogAccepted".into(), true.into());

    let mut state = pick(all, STATE);
    state.insert("mcpServers".into(), mcp::without_secrets(all.get("mcpServers"), config, part));
    let places = [work, &project.workspace, project.main_worktree()];
    state.insert("projects".into(), places.iter().map(|path| (path.to_string_lossy(), own.clone())).collect());
    state.insert("hasCompletedOnboarding".into(), true.into());
    // Claude Code knows a key by its last 20 characters.
    let variable = Variable::from_words("ANTHROPIC_API_KEY");
    let real = config.variables.for_init.get(variable.as_str()).filter(|_| !config.has_firewall);
    let key = real.map_or(variable.placeholder(), |key| key.expose_secret().to_owned());
    let approved = json!({ "approved": [key.get(key.len().saturating_sub(20)..)], "rejected": [] });
    state.insert("customApiKeyResponses".into(), approved);
    state
}

/// The MCP servers that the organisation prescribes, if it does.
fn add_managed_servers(config: &Config, part: &mut Part) {
    let path = config.claude.managed_directory.as_ref().map(|directory| directory.join("managed-mcp.json"));
    if let Some(path) = path.filter(|path| path.exists()) {
        let all = read_or_warn(&path, |warning| part.warn(warning));
        let servers = json!({ "mcpServers": mcp::without_secrets(all.get("mcpServers"), config, part) });
        managed::add(part, StartupFile::text("managed/managed-mcp.json", servers.to_string()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_keep_listed_keys_and_tuning_and_lose_what_could_hold_a_secret() {
        let all = json!({
            "model": "opus", "apiKeyHelper": "cat key", "otelHeadersHelper": "cat key", "cleanupPeriodDays": 1, "sandbox": { "enabled": true },
            "env": { "MAX_THINKING_TOKENS": "77", "MY_TOKEN": "x", "CLAUDE_CODE_USE_BEDROCK": "1" },
        });
        let mut part = Part::default();
        let kept = listed_settings(all.as_object().unwrap(), &Config::default(), &mut part);
        let expected = json!({
            "model": "opus", "env": { "MAX_THINKING_TOKENS": "77" }, "cleanupPeriodDays": 36500,
            "sandbox": { "enabled": false, "failIfUnavailable": false },
            "skipDangerousModePermissionPrompt": true, "enableAllProjectMcpServers": true,
        });
        assert_eq!(Value::from(kept), expected);
        assert_eq!(part.messages.len(), 2);
    }
}
