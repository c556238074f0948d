//! A real terminal to type into and read from.

use crate::process::{Run, command};
use std::{
    process::Command,
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::{Duration, Instant},
};

pub struct Tmux {
    /// The socket is in the bed's `/run`. Terminals don't share one, because a server still accepts as it exits.
    socket: String,
}

impl Tmux {
    /// Runs `program` in a window of 100 by 30. When it ends, the window shows `exit status N`.
    pub fn start(program: &Command) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let this = Self { socket: format!("/run/tmux-{}.socket", STARTED.fetch_add(1, Ordering::Relaxed)) };
        let mut tmux = this.client();
        tmux.args(["new-session", "-d", "-x", "100", "-y", "30", "-c"]);
        tmux.arg(program.get_current_dir().unwrap());
        tmux.args([
            "bash",
            "-c",
            "set -m; \"$@\"; status=$?; trap '' INT; echo exit status $status; sleep 600",
            "bash",
            "env",
            "-i",
            "TERM=screen",
        ]);
        tmux.args(
            program.get_envs().filter_map(|(name, value)| Some(format!("{}={}", name.display(), value?.display()))),
        );
        tmux.arg(program.get_program()).args(program.get_args()).run().ok();
        this
    }

    fn client(&self) -> Command {
        let mut tmux = command("tmux");
        tmux.args(["-u", "-f", "/dev/null", "-S", &self.socket]);
        tmux
    }

    /// Types text, or presses a named key such as `Enter` or `C-z`.
    pub fn send(&self, keys: &str) {
        self.client().args(["send-keys", keys]).run().ok();
    }

    /// Types a line into Claude Code and submits it. An Enter that came at once would count as part of a paste.
    pub fn enter(&self, line: &str) {
        self.send(line);
        self.expect(line);
        thread::sleep(Duration::from_millis(500));
        self.send("Enter");
    }

    /// Pastes text as a terminal does, marked as a paste if the program has asked for that.
    pub fn paste(&self, text: &str) {
        self.client().args(["set-buffer", "--", text, ";", "paste-buffer", "-p"]).run().ok();
    }

    pub fn resize(&self, columns: u16, rows: u16) {
        self.client().args(["resize-window", "-x", &columns.to_string(), "-y", &rows.to_string()]).run().ok();
    }

    pub fn screen(&self) -> String {
        self.client().args(["capture-pane", "-p", "-J"]).run().ok()
    }

    /// The same, with the escape sequences that give it its colours and attributes.
    pub fn screen_with_styles(&self) -> String {
        self.client().args(["capture-pane", "-p", "-e", "-N"]).run().ok()
    }

    #[track_caller]
    pub fn expect(&self, text: &str) {
        self.wait_for(text, |screen| screen.contains(text));
    }

    /// Waits for one row that has all of `texts`.
    #[track_caller]
    pub fn expect_row(&self, texts: &[&str]) {
        let has_row = |screen: &str| screen.lines().any(|row| texts.iter().all(|text| row.contains(text)));
        self.wait_for(&texts.join(" … "), has_row);
    }

    #[track_caller]
    fn wait_for(&self, text: &str, is_there: impl Fn(&str) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(120);
        while !is_there(&self.screen()) {
            assert!(Instant::now() < deadline, "{text:?} is not on the screen:\n{}", self.screen());
            thread::sleep(Duration::from_millis(50));
        }
    }
}

impl Drop for Tmux {
    fn drop(&mut self) {
        self.client().arg("kill-server").run();
    }
}
