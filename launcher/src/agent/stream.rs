//! The rules for the lines of JSON between Claude Code and a program that drives it, such as an editor or the Agent SDK.
//! That program runs on the host, and anything in the sandbox can write to it.

use super::redact::drop_secrets;
use crate::host::{escape_json, one_line};
use serde::Deserialize;
use serde_json::{Value, json};

/// The caller names itself in this variable.
pub const CALLER: &str = "CLAUDE_CODE_ENTRYPOINT";

/// The messages that only tell the caller something.
const REPORTS: &str = "active_goal assistant auth_status autocompact_state control_cancel_request control_response
    conversation_reset keep_alive prompt_suggestion rate_limit_event stream_event system tool_progress tool_use_summary";
/// The requests that ask the user.
const QUESTIONS: [&str; 3] = ["can_use_tool", "elicitation", "request_user_dialog"];
/// The requests that run the caller's hooks and tools.
const CALLS: [&str; 2] = ["hook_callback", "mcp_message"];

pub fn is_asked_for(args: &[String]) -> bool {
    args.iter().any(|arg| arg == "--input-format=stream-json")
        || args.windows(2).any(|pair| pair == ["--input-format", "stream-json"])
}

/// A program on the SDK has the hooks and tools that its author wrote for the agent. An editor's are the editor's own, and they
/// read the host's files and run code there.
pub fn defines_its_own_tools(caller: Option<&str>) -> bool {
    caller.is_none_or(|name| name == "cli" || name.starts_with("sdk-"))
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Pass,
    /// The caller may look at the files once it has this message.
    PassAfterEdits,
    /// The same, for the last message of a turn.
    EndsTurn {
        session: String,
    },
    /// A request has an `answer` for the agent.
    Refuse {
        what: String,
        answer: Option<String>,
    },
}

/// serde refuses a message that has one of these keys twice, which the caller might read in another way.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Message {
    r#type: String,
    subtype: Option<String>,
    session_id: Option<String>,
    request_id: Option<String>,
    request: Option<Box<Message>>,
}

/// Returns the line as the caller may get it. It has no character that any reader takes for the end of a line, since the
/// text after that would be a message of its own.
pub fn judge(line: &[u8], may_call: bool) -> (String, Verdict) {
    let line = escape_json(String::from_utf8_lossy(line).trim());
    let message: Message = serde_json::from_str(&line).ok().filter(|_| line.starts_with('{')).unwrap_or_default();
    let (kind, subtype) = (&*message.r#type, message.subtype.unwrap_or_default());
    let request = message.request.and_then(|request| request.subtype).unwrap_or_default();
    let verdict = match kind {
        "control_request" if QUESTIONS.contains(&&*request) || (may_call && CALLS.contains(&&*request)) => {
            Verdict::PassAfterEdits
        }
        "control_request" => {
            let error = "yolo does not pass this request on to the program outside the sandbox";
            let response = json!({ "subtype": "error", "request_id": message.request_id, "error": error });
            let answer = Some(format!("{}\n", json!({ "type": "control_response", "response": response })));
            Verdict::Refuse { what: format!("the request \"{}\"", one_line(&request, 40)), answer }
        }
        "user" => Verdict::PassAfterEdits,
        "result" => Verdict::EndsTurn { session: message.session_id.unwrap_or_default() },
        // It goes to the caller's `sessionStore`.
        "transcript_mirror" if may_call => Verdict::Pass,
        // With these, a plugin steers the editor.
        _ if REPORTS.split_whitespace().any(|known| known == kind) && !subtype.starts_with("ui_") => Verdict::Pass,
        "" => Verdict::Refuse { what: "a line that is no message".to_owned(), answer: None },
        _ => Verdict::Refuse { what: format!("the message \"{}\"", one_line(kind, 40)), answer: None },
    };
    (line, verdict)
}

/// A message that the caller shows in the conversation.
pub fn warning(text: &str, session: &str) -> String {
    let uuid = format!("{:08x}-0000-4000-8000-{:012x}", fastrand::u32(..), fastrand::u64(..1 << 48));
    let message = json!({
        "type": "system", "subtype": "informational", "level": "warning", "content": text, "session_id": session, "uuid": uuid,
    });
    escape_json(&message.to_string())
}

/// A caller hands on the user's MCP servers and variables, with their tokens. `text` is a line of its input, or one of its
/// arguments. The user's own words and answers stay as they are.
pub fn without_secrets(text: String, left_out: &mut Vec<String>) -> String {
    let (flag, json) = text.split_at(if text.starts_with("--") { text.find('=').map_or(0, |at| at + 1) } else { 0 });
    let (Ok(mut value), before) = (serde_json::from_str::<Value>(json), left_out.len()) else { return text };
    if value["type"] != "user" && value["type"] != "control_response" {
        clean(&mut value, left_out);
    }
    if left_out.len() == before { text } else { format!("{flag}{value}") }
}

fn clean(value: &mut Value, left_out: &mut Vec<String>) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| clean(item, left_out)),
        Value::Object(fields) => {
            for (key, value) in fields {
                let path = match key.as_str() {
                    "mcpServers" | "servers" => "the MCP server ".to_owned(),
                    "env" | "variables" => format!("{key}."),
                    _ => {
                        clean(value, left_out);
                        continue;
                    }
                };
                // A subagent has a list of such tables.
                let tables = if let Value::Array(items) = value { items } else { std::slice::from_mut(value) };
                tables
                    .iter_mut()
                    .filter_map(Value::as_object_mut)
                    .for_each(|table| drop_secrets(table, &path, left_out));
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(line: &str, may_call: bool) -> bool {
        !matches!(judge(line.as_bytes(), may_call).1, Verdict::Refuse { .. })
    }

    #[test]
    fn only_questions_reach_an_editor_and_a_program_gets_its_own_calls_too() {
        for (subtype, expected) in [
            ("can_use_tool", [true, true]),
            ("mcp_message", [false, true]),
            ("hook_callback", [false, true]),
            ("oauth_token_refresh", [false, false]),
            ("anything_new", [false, false]),
        ] {
            let line = json!({ "type": "control_request", "request_id": "1", "request": { "subtype": subtype } });
            assert_eq!([false, true].map(|may_call| passes(&line.to_string(), may_call)), expected, "{subtype}");
        }
    }

    #[test]
    fn line_that_could_be_read_in_two_ways_is_refused() {
        for line in [
            r#"{"type": "assistant", "type": "control_request"}"#,
            r#"{"type": "assistant", "typ\u0065": "control_request"}"#,
            r#"{"type": "control_request", "request": {"subtype": "can_use_tool", "subtype": "ui_open"}}"#,
            "{\"type\": \"assistant\", \"a\":\r{\"type\": \"control_request\"}\r}",
            r#"{"type": "assistant"} {"type": "control_request"}"#,
            r#"["assistant"]"#,
            r#"{"type": "system", "subtype": "ui_open"}"#,
        ] {
            assert!(!passes(line, true), "{line}");
        }
    }

    #[test]
    fn text_keeps_its_meaning() {
        let (line, verdict) = judge("{\"type\":\"assistant\",\"text\":\"a\u{2028}é \\ud83d\"}\r\n".as_bytes(), false);
        assert_eq!((&*line, verdict), ("{\"type\":\"assistant\",\"text\":\"a\\u2028é \\ud83d\"}\n", Verdict::Pass));
    }

    #[test]
    fn servers_token_is_left_out_of_an_argument_and_of_a_request() {
        let servers = r#"{"a":{"command":"x","env":{"API_KEY":"word"}}}"#;
        for form in [
            r#"--mcp-config={"mcpServers":%}"#,
            r#"{"mcpServers":%}"#,
            r#"{"request":{"servers":%}}"#,
            r#"{"agents":{"own":{"mcpServers":[%]}}}"#,
            "--settings=%",
        ] {
            let expected = form.replace('%', r#"{"a":{"command":"x","env":{}}}"#);
            assert_eq!(without_secrets(form.replace('%', servers), &mut Vec::new()), expected);
        }
    }
}
