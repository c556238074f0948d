//! The user's terminal and clipboard, with the real Claude Code, tmux, X server and xclip.

use base64::{Engine as _, prelude::BASE64_STANDARD};
use std::{fs, process::Command, thread, time::Duration};
use yolo_tests::*;

on_every_runtime!(
    ctrl_v_brings_an_image_for_a_moment_and_nothing_else_does,
    hang_up_ends_a_session_whose_keyboard_is_relayed,
    attach_passes_keys_colours_notifications_and_images,
);

/// One red pixel.
const PNG: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAIAAACQd1PeAAAADElEQVR4nGP4z8AAAAMBAQDJ/pLvAAAAAElFTkSuQmCC";
/// Its socket is abstract, so each bed has its own.
const DISPLAY: &str = ":77";

struct Desktop<'a> {
    bed: &'a Bed,
    clipboard_owner: Option<Daemon>,
    _server: Daemon,
}

impl<'a> Desktop<'a> {
    fn start(bed: &'a Bed) -> Self {
        let mut xvfb = command("Xvfb");
        xvfb.args([DISPLAY, "-nolock", "-noreset", "-nolisten", "unix", "-screen", "0", "64x64x8"]);
        let server = Daemon::start(&mut xvfb, &bed.path().join("xvfb.log"));
        eventually("the display is there", || !xclip().arg("-o").run().stderr.contains("open display"));
        Self { bed, clipboard_owner: None, _server: server }
    }

    fn copy(&mut self, target: &str, contents: &[u8]) {
        let mut owner = xclip();
        owner.args(["-quiet", "-t", target]).arg(self.bed.write("copied", contents));
        self.clipboard_owner = Some(Daemon::start(&mut owner, &self.bed.path().join("xclip.log")));
        eventually("it is copied", || xclip().args(["-o", "-t", target]).output().unwrap().stdout == contents);
    }

    fn copy_image(&mut self) {
        self.copy("image/png", &BASE64_STANDARD.decode(PNG).unwrap());
    }
}

fn xclip() -> Command {
    let mut xclip = command("xclip");
    xclip.args(["-display", DISPLAY, "-selection", "clipboard"]);
    xclip
}

/// Runs a script of the user's, who has a display and a made-up API key.
fn on_terminal(engine: &Engine, script: &str) -> Tmux {
    let mut shell = engine.command("bash");
    shell.args(["-c", script]).env("DISPLAY", DISPLAY).env("ANTHROPIC_API_KEY", anthropic::KEY);
    Tmux::start(&engine.portable(&shell))
}

/// Sends bytes, and returns once they have reached Claude Code and its input line is empty again.
fn send_and_clear(tmux: &Tmux, bytes: &str) {
    // Right after a reply of the terminal's, they would be ignored for that reason alone.
    thread::sleep(Duration::from_millis(500));
    tmux.send(bytes);
    tmux.send("arrived");
    tmux.expect("arrived");
    tmux.send("C-u");
    eventually("the line is empty", || !tmux.screen().contains("arrived"));
}

/// A key that comes right after a reply of the terminal's is taken for part of it, so this tries until it counts.
fn paste_image(tmux: &Tmux, key: &str) {
    // Claude Code may miss the key. Each that it gets pastes once more, however late, so the pauses grow.
    let mut pause = Duration::from_millis(500);
    eventually("the image is pasted", || {
        tmux.send(key);
        pause *= 2;
        thread::sleep(pause);
        tmux.screen().contains("[Image #")
    });
}

fn ctrl_v_brings_an_image_for_a_moment_and_nothing_else_does(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    let mut desktop = Desktop::start(bed);
    let tmux = on_terminal(engine, "stty -g >~/before; yolo; status=$?; stty -g >~/after; exit $status");
    tmux.expect("bypass permissions on");
    tmux.resize(140, 40);
    tmux.expect(&"─".repeat(130));

    for (target, text) in [("UTF8_STRING", "a password"), ("image/png", "a password that claims to be an image")] {
        desktop.copy(target, text.as_bytes());
        send_and_clear(&tmux, "C-v");
    }
    desktop.copy_image();
    send_and_clear(&tmux, "\x1b[200~\x16\x1b[201~");
    send_and_clear(&tmux, "\x1b]l\x16\x1b\\");
    // Whatever is brought leaves a link behind.
    tmux.enter("RUN: xclip -o -t TARGETS 2>&-; echo $? $(ls /tmp | grep -c clipboard) brought");
    tmux.expect("RESULT: ");
    assert_contains(&tmux.screen(), "RESULT: 1 0 brought");

    paste_image(&tmux, "\x1b[118;5u");
    tmux.enter("look");
    tmux.expect("NOTED");
    assert_contains(&anthropic::conversations(bed).concat(), PNG);
    tmux.enter("RUN: while xclip -o -t image/png &>/dev/null; do sleep 0.1; done; echo gone");
    tmux.expect("RESULT: gone");

    tmux.enter("/exit");
    tmux.expect("exit status 0");
    assert_eq!(engine.sh("cat ~/after"), engine.sh("cat ~/before"));
}

fn hang_up_ends_a_session_whose_keyboard_is_relayed(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    let tmux = on_terminal(engine, "yolo 2>~/errors");
    tmux.expect("bypass permissions on");
    send_and_clear(&tmux, "typed");
    drop(tmux);
    eventually("the sandbox is gone", || engine.containers().is_empty());
}

fn attach_passes_keys_colours_notifications_and_images(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    let mut desktop = Desktop::start(bed);
    desktop.copy_image();
    engine.init_repository();
    engine.claude(&["create", "work"]).env("TERM_PROGRAM", "ghostty").env("COLORTERM", "truecolor").run().ok();
    // Claude Code would notify only after a minute.
    let hurry =
        "cd ${CLAUDE_CONFIG_DIR:-~}; jq '.messageIdleNotifThresholdMs = 100' .claude.json >new; cp new .claude.json";
    engine.yolo(&["shell", "work", "--", "bash", "-ec", hurry]).run().ok();
    let tmux = on_terminal(engine, "script --quiet --flush --return --command 'yolo attach work' ~/received");
    let expect_received = |what: &str, sequence: &str| {
        eventually(what, || {
            String::from_utf8_lossy(&fs::read(engine.home.join("received")).unwrap()).contains(sequence)
        });
    };
    tmux.expect("bypass permissions on");
    expect_received("true colour arrives", "\x1b[38;2;");
    expect_received("the title arrives", "\x1b]0;✳ Claude Code");
    expect_received("focus events are asked for", "\x1b[?1004h");
    // Debian 12's tmux asks for level 1 of these keys, and later ones for level 2.
    expect_received("Shift+Enter is asked for", "\x1b[>4;");

    paste_image(&tmux, "\x1b[27;5;118~");
    tmux.send("one\x1b[27;2;13~");
    tmux.enter("two");
    tmux.expect("NOTED");
    let sent = anthropic::conversations(bed).concat();
    assert_contains(&sent, "one\\ntwo");
    assert_contains(&sent, PNG);
    expect_received("the notification arrives", "\x1b]777;notify;Claude Code;");

    tmux.resize(140, 10);
    tmux.expect(&"─".repeat(130));
    expect_received("the mouse is asked for", "\x1b[?1006h");
    eventually("the wheel scrolls to the start", || {
        tmux.send("\x1b[<64;5;5M");
        tmux.screen().contains("Claude Code v")
    });
    tmux.send("C-b");
    tmux.send("d");
    tmux.expect("exit status 0");
}

#[test]
fn terminals_reply_with_the_clipboards_text_arrives_empty() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let script = r"stty -icanon -echo; echo asking; read -rd $'\a' reply; echo got ${reply:1}.";
    let tmux = Tmux::start(&engine.portable(&engine.exec(script)));
    tmux.expect("asking");
    tmux.send("\x1b]52;c;YSBwYXNzd29yZA==\x07");
    tmux.expect("exit status 0");
    assert_contains(&tmux.screen(), "got ]52;.");
}
