//! Notifies the user on their desktop, or else through their terminal.

use super::{output::one_line, program};
use std::{fs::File, io::Write, process::Command};
use yolo_protocol::variables;

const OFF: &str = "YOLO_NO_NOTIFICATIONS";

/// `sandbox` names it for the user. It returns once the notification has been handed over.
pub fn notify(sandbox: &str, text: &str) {
    let is_off = variables::get(OFF).is_some_and(|value| !["0", "false", "no"].contains(&&*value.to_lowercase()));
    let (title, text) = (one_line(&format!("yolo: {sandbox}"), 80), one_line(text, 200));
    if is_off || on_desktop(&title, &text).is_some_and(|mut command| program::ask(command.current_dir("/")).is_ok()) {
        return;
    }
    // A terminal that does not know the first sequence still rings. With no terminal, there is no one to tell.
    let sequence = format!("\x1b]9;{title}: {text}\x07\x07");
    let _ =
        File::options().write(true).open("/dev/tty").and_then(|mut terminal| terminal.write_all(sequence.as_bytes()));
}

fn on_desktop(title: &str, text: &str) -> Option<Command> {
    // Over SSH, the desktop is not the one that the user looks at.
    if variables::get("SSH_CONNECTION").is_some() {
        return None;
    }
    if cfg!(target_os = "macos") {
        let mut command = Command::new("osascript");
        let show = "display notification (item 2 of texts) with title (item 1 of texts)";
        command.args(["-e", "on run texts", "-e", show, "-e", "end run", title, text]);
        return Some(command);
    }
    // The body may have markup, and notify-send expands backslashes in it.
    let body = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\\', "\\\\");
    let mut command = Command::new("notify-send");
    command.args(["--app-name=yolo", "--", title, &body]);
    Some(command)
}
