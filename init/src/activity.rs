//! What the agent is doing. Its hooks run `yolo-init note`, as the agent, which keeps that in one file. The input is that of
//! Claude Code's hooks, into which the descriptions of other agents translate theirs.

use crate::{
    copy,
    paths::{ACTIVITY, ACTIVITY_DIRECTORY},
    user::User,
};
use anyhow::{Context, Result};
use nix::libc::{O_NOFOLLOW, O_NONBLOCK};
use serde_json::{Value, json};
use std::{
    env,
    fs::{self, File},
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt, lchown},
    time::SystemTime,
};
use yolo_protocol::status::{Activity, State};

const MAX_FILE_BYTES: u64 = 256 << 10;

pub fn make_directory(user: &User) -> Result<()> {
    // A restarted container still has it.
    let _ = fs::create_dir(ACTIVITY_DIRECTORY);
    lchown(ACTIVITY_DIRECTORY, Some(user.uid), Some(user.gid)).context(ACTIVITY_DIRECTORY)
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}

/// The agent may have put anything in the file's place.
pub fn read() -> Option<Activity> {
    let file = File::options().read(true).custom_flags(O_NOFOLLOW | O_NONBLOCK).open(ACTIVITY).ok()?;
    serde_json::from_reader(io::BufReader::new(file.take(MAX_FILE_BYTES))).ok()
}

/// Takes a hook's input.
pub fn note() -> Result<()> {
    let input: Value = serde_json::from_reader(io::stdin().lock())?;
    if is_from_a_claude_that_the_agent_started() {
        return Ok(());
    }
    let event = input["hook_event_name"].as_str().unwrap_or_default();
    // The agent acts on what the user has saved, and is not reported as finished before its work has landed.
    if matches!(event, "UserPromptSubmit" | "Stop" | "StopFailure") {
        copy::wait_for_agreement()?;
    }
    if let Some(news) = matches!(event, "UserPromptSubmit" | "PostToolBatch").then(copy::take_news).flatten() {
        let output = json!({ "hookSpecificOutput": { "hookEventName": event, "additionalContext": news } });
        writeln!(io::stdout(), "{output}")?;
    }
    let directory = File::open(ACTIVITY_DIRECTORY)?;
    directory.lock()?;
    let draft = format!("{ACTIVITY}.new");
    let activity = after(read().unwrap_or_default(), &input);
    // Without the mark, a Pod that is replaced only waits for its user.
    let _ = mark_for_next_pod(activity.state);
    fs::write(&draft, serde_json::to_vec(&activity)?)?;
    fs::set_permissions(&draft, fs::Permissions::from_mode(0o644))?;
    Ok(fs::rename(draft, ACTIVITY)?)
}

/// A Pod's home has a file for as long as the agent works, so that `tmux.sh` has it carry on in the next Pod.
fn mark_for_next_pod(state: State) -> Result<()> {
    let directory = env::home_dir().context("there is no home")?.join(".local/state");
    let mark = directory.join(format!("yolo-working-{}", env::var("YOLO_BOOT_ID")?));
    fs::create_dir_all(directory)?;
    Ok(if state == State::Working {
        File::options().append(true).create(true).open(mark).map(drop)
    } else {
        fs::remove_file(mark)
    }?)
}

/// Claude Code sets `CLAUDECODE` for the programs that it runs.
fn is_from_a_claude_that_the_agent_started() -> bool {
    let environment = env::var("CLAUDE_PID").ok().and_then(|pid| fs::read(format!("/proc/{pid}/environ")).ok());
    environment.is_some_and(|all| all.split(|&byte| byte == 0).any(|variable| variable == b"CLAUDECODE=1"))
}

fn after(before: Activity, input: &Value) -> Activity {
    let text = |key: &str| input[key].as_str();
    let event = text("hook_event_name").unwrap_or_default();
    // Claude carries on by itself once these report. A shell may be a server, which never does.
    let is_at_work = |task: &Value| matches!(task["type"].as_str(), Some("subagent" | "workflow"));
    let awaits_subagents = input["background_tasks"].as_array().is_some_and(|tasks| tasks.iter().any(is_at_work));
    let state = match (event, text("notification_type"), before.state) {
        ("PostToolBatch", ..) if text("agent_id").is_some() => before.state,
        ("SessionStart", _, State::Absent) => State::Ready,
        ("UserPromptSubmit" | "PostToolBatch", ..) => State::Working,
        ("PreToolUse", ..) | (_, Some("permission_prompt" | "elicitation_dialog"), _) => State::Asking,
        ("Stop", ..) if awaits_subagents => State::Working,
        // No hook runs when the user interrupts a turn, so that shows only once Claude Code has been idle for a while.
        ("Stop", ..) | (_, Some("idle_prompt"), State::Working | State::Asking) => State::Finished,
        ("StopFailure", ..) => State::Failed,
        ("SessionEnd", ..) => State::Absent,
        _ => before.state,
    };
    let question = input["tool_input"]["questions"][0]["question"].as_str();
    let message = text("last_assistant_message").or(question).map(str::to_owned);
    let message = message.or_else(|| last_message_in(text("transcript_path").filter(|_| event == "PostToolBatch")?));
    let has_prompt = event == "UserPromptSubmit" || text("source") == Some("resume");
    Activity {
        state,
        since: if state == before.state { before.since } else { now() },
        // `tmux.sh` takes a report for a sign that the agent has its prompt, and a start may be reported after that is typed.
        reports: before.reports.wrapping_add(u64::from(event != "SessionStart")),
        message: message.unwrap_or(before.message).chars().take(Activity::MAX_MESSAGE_CHARACTERS).collect(),
        conversation: text("session_id").filter(|_| has_prompt).map(str::to_owned).or(before.conversation),
    }
}

/// Only the end of the transcript is read.
fn last_message_in(transcript: &str) -> Option<String> {
    let (mut file, mut end) = (File::open(transcript).ok()?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata().ok()?.len().saturating_sub(MAX_FILE_BYTES))).ok()?;
    file.read_to_end(&mut end).ok()?;
    let records = end.rsplit(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    records.filter(|record| record["type"] == "assistant").find_map(|record| {
        record["message"]["content"].as_array()?.iter().find_map(|block| Some(block["text"].as_str()?.to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn states(inputs: &[Value]) -> Vec<State> {
        let next = |activity: &mut Activity, input| {
            *activity = after(activity.clone(), input);
            Some(activity.state)
        };
        inputs.iter().scan(Activity::default(), next).collect()
    }

    fn hook(name: &str) -> Value {
        json!({ "hook_event_name": name })
    }

    #[test]
    fn turn_with_a_question_goes_from_working_to_asking_and_back() {
        let names = ["SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolBatch", "Stop", "SessionEnd"];
        let expected = [State::Ready, State::Working, State::Asking, State::Working, State::Finished, State::Absent];
        assert_eq!(states(&names.map(hook)), expected);
    }

    #[test]
    fn claude_that_awaits_a_subagent_is_working_and_one_that_left_a_server_running_is_not() {
        let stop = |kind| json!({ "hook_event_name": "Stop", "background_tasks": [{ "type": kind }] });
        assert_eq!(states(&[stop("subagent"), stop("shell")]), [State::Working, State::Finished]);
    }

    #[test]
    fn late_start_is_not_taken_for_the_prompts_report() {
        let reports = ["SessionStart", "UserPromptSubmit"].map(|name| after(Activity::default(), &hook(name)).reports);
        assert_eq!(reports, [0, 1]);
    }

    #[test]
    fn interrupted_turn_ends_once_claude_is_idle() {
        let idle = json!({ "hook_event_name": "Notification", "notification_type": "idle_prompt" });
        assert_eq!(states(&[hook("UserPromptSubmit"), idle]), [State::Working, State::Finished]);
    }
}
