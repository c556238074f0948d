//! Claude Code's variables that are no secret: the names of models, limits and switches.

use crate::host::secrets::has_secret;

/// Those that take any text. One that ends with an underscore is a prefix.
const TEXTS: &str = "ANTHROPIC_BEDROCK_REGION_PREFIX ANTHROPIC_BEDROCK_SERVICE_TIER ANTHROPIC_BETAS
    ANTHROPIC_CUSTOM_MODEL_OPTION ANTHROPIC_CUSTOM_MODEL_OPTION_ ANTHROPIC_DEFAULT_ ANTHROPIC_MODEL
    ANTHROPIC_SMALL_FAST_MODEL CLAUDE_AGENT_SDK_VERSION CLAUDE_CODE_EFFORT_LEVEL CLAUDE_CODE_EXTRA_BODY
    CLAUDE_CODE_QUESTION_PREVIEW_FORMAT CLAUDE_CODE_SUBAGENT_MODEL ENABLE_TOOL_SEARCH";
/// Those that take a number or a switch. The variables that Claude Code sets for its own children are not among them.
const SWITCHES: &str = "API_TIMEOUT_MS BASH_DEFAULT_TIMEOUT_MS BASH_MAX_ CLAUDE_AUTOCOMPACT_ CLAUDE_BASH_
    CLAUDE_CODE_ACCESSIBILITY CLAUDE_CODE_ALWAYS_ CLAUDE_CODE_ATTRIBUTION_HEADER CLAUDE_CODE_AUTO_COMPACT_
    CLAUDE_CODE_DISABLE_ CLAUDE_CODE_EMIT_ CLAUDE_CODE_ENABLE_ CLAUDE_CODE_EXPERIMENTAL_ CLAUDE_CODE_FILE_READ_ CLAUDE_CODE_GLOB_
    CLAUDE_CODE_HIDE_ CLAUDE_CODE_MAX_ CLAUDE_CODE_NO_FLICKER CLAUDE_CODE_SCROLL_SPEED CLAUDE_CODE_SDK_READS_
    CLAUDE_CODE_SYNTAX_HIGHLIGHT CLAUDE_STREAM_ DISABLE_ DO_NOT_TRACK ENABLE_CLAUDEAI_MCP_SERVERS ENABLE_PROMPT_CACHING_ FALLBACK_FOR_ALL_PRIMARY_MODELS
    FORCE_PROMPT_CACHING_ MAX_MCP_OUTPUT_TOKENS MAX_STRUCTURED_OUTPUT_RETRIES MAX_THINKING_TOKENS MCP_
    SLASH_COMMAND_TOOL_CHAR_BUDGET TASK_MAX_OUTPUT_LENGTH";
/// In Claude Code's own settings, any switch with one of these prefixes is meant for it.
const IN_SETTINGS: &str = "BASH_ CLAUDE_ ENABLE_ MAX_";

/// Whether the agent gets this variable of the user's shell.
pub fn is_tuning(name: &str, value: &str) -> bool {
    (is_among(SWITCHES, name) && is_switch(value)) || (is_among(TEXTS, name) && !has_secret(value))
}

/// The same, for the `env` of the user's settings.
pub fn is_tuning_in_settings(name: &str, value: &str) -> bool {
    is_tuning(name, value)
        || (is_among(IN_SETTINGS, name) && is_switch(value))
        || (name.ends_with("_MODEL") && !has_secret(value))
}

fn is_among(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| name == listed || (listed.ends_with('_') && name.starts_with(listed)))
}

fn is_switch(value: &str) -> bool {
    let words = ["true", "false", "yes", "no", "on", "off", "auto"];
    value.parse::<u32>().is_ok() || words.iter().any(|word| value.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn models_limits_and_switches_pass() {
        for (name, value) in [
            ("DISABLE_TELEMETRY", "1"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "True"),
            ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", "4096"),
            ("ANTHROPIC_DEFAULT_OPUS_MODEL", "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/a1"),
        ] {
            assert!(is_tuning(name, value), "{name}");
        }
    }

    #[test]
    fn secrets_and_the_marks_of_an_outer_claude_code_stay_out() {
        for (name, value) in [("MCP_CLIENT_SECRET", "word"), ("CLAUDE_CODE_SSE_PORT", "4000"), ("CLAUDECODE", "1")] {
            assert!(!is_tuning(name, value), "{name}");
        }
    }
}
