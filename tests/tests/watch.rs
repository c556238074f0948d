//! `yolo watch` in a real terminal, with real sandboxes.

use std::{fs, process::Command};
use yolo_tests::*;

const ANSWER_KEYS: &str = "y allow  r read-only  s save  n deny";
const COLOUR: &str = "\x1b[38;5;";

fn open(engine: &Engine, command: &Command) -> Tmux {
    let tmux = Tmux::start(&engine.portable(command));
    tmux.resize(80, 24);
    tmux.expect("q quit");
    tmux
}

fn in_branch(engine: &Engine, script: &str) -> Command {
    engine.yolo(&["shell", "fix", "--", "bash", "-ec", script])
}

/// Returns a `PATH` on which this script is found as `name`.
fn path_with(engine: &Engine, name: &str, script: &str) -> String {
    engine.sh(&format!(
        "mkdir ~/bin; printf '#!/bin/sh\\n%s\\n' '{script}' >~/bin/{name}; chmod +x ~/bin/*; echo ~/bin:$PATH"
    ))
}

/// A script that reports what Claude Code's hook of that name would.
fn hook(name: &str, message: &str) -> String {
    format!(r#"yolo-init note <<<'{{"hook_event_name": "{name}", "last_assistant_message": "{message}"}}'"#)
}

/// Goes to the one request that waits, and presses `key`.
#[track_caller]
fn answer(tmux: &Tmux, host: &str, key: &str) {
    tmux.send("Home");
    tmux.expect_row(&[host, "waits"]);
    tmux.send("Tab");
    tmux.expect_row(&[&format!("> {host}")]);
    tmux.expect(ANSWER_KEYS);
    // Taken for keys, this would allow each host.
    tmux.paste("y");
    tmux.send(key);
}

#[test]
fn branch_sandbox_is_followed_answered_visited_and_stopped() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let path = path_with(&engine, "notify-send", r#"echo "$@" >>~/notified"#);
    let tmux = open(&engine, engine.yolo(&["watch"]).env("PAGER", "cat").env("PATH", path));
    tmux.expect("There is no sandbox");
    engine.yolo(&["create", "fix"]).run().ok();
    tmux.expect_row(&["> project", "fix", "no agent"]);

    let work = format!("echo two >file; git commit -qam two; touch a b; {}", hook("Stop", r"Done\u001b[2J"));
    in_branch(&engine, &work).run().ok();
    tmux.expect_row(&["fix", "finished", "2        1", r"Done\u{1b}[2J"]);
    assert_contains(&tmux.screen_with_styles(), COLOUR);

    let post = |host: &str| {
        bed.resolver.set(host, &[UNLISTED]);
        Background::start(&mut in_branch(&engine, &format!("echo; curl -sS -d data https://{host}")))
    };
    for (host, key, reply) in [
        ("once.example", "y", "hello from once.example"),
        ("read.example", "r", "read-only"),
        ("saved.example", "s", "hello from saved.example"),
        ("denied.example", "n", "is denied by"),
    ] {
        let request = post(host);
        tmux.expect_row(&[host, "waits"]);
        assert!(!bed.resolver.saw(&host.replace('.', "\x07")), "{host}");
        answer(&tmux, host, key);
        assert_contains(&request.finish().ok(), reply);
    }
    assert_eq!(["read.example", "denied.example"].map(|host| bed.web.lines(host).len()), [0, 0]);
    let saved = engine.sh("grep -rhoE '[a-z]+\\.example' ~/.local/state/yolo/projects/*/saved.toml");
    assert_eq!(saved, "saved.example");

    tmux.send("Home");
    tmux.send("d");
    tmux.expect("+two");
    tmux.expect("press Enter to go back");
    // It goes on notifying while the terminal is lent.
    in_branch(&engine, &hook("StopFailure", "Overloaded")).run().ok();
    let notified = || fs::read_to_string(engine.home.join("notified")).unwrap_or_default();
    eventually("it notifies", || notified().contains("yolo: project/fix Claude has stopped with an error: Overloaded"));
    tmux.send("Enter");
    tmux.expect_row(&["fix", "failed"]);

    in_branch(&engine, "tmux new-session -d -s claude 'echo inside; bash'").run().ok();
    tmux.send("a");
    tmux.expect("inside");
    tmux.send("echo $((6 * 7))-typed; tmux detach\n");
    tmux.expect("q quit");
    assert_contains(&in_branch(&engine, "tmux capture-pane -p -t claude").run().ok(), "42-typed");

    tmux.send("x");
    tmux.expect("Stop project/fix?");
    tmux.send("y");
    tmux.expect_row(&["> project", "stopped"]);
    engine.wait_until_no_container_is_left();
    in_branch(&engine, "true").run().ok();
    tmux.expect_row(&["> project", "no agent"]);
    engine.yolo(&["delete", "--force", "fix"]).run().ok();
    tmux.expect_row(&["> project", "gone"]);
    tmux.send("q");
    tmux.expect("exit status 0");
}

#[test]
fn session_is_seen_from_anywhere_and_its_launcher_cleans_up_after_a_stop() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let script = format!("touch file; echo new >added; {}; echo; sleep 600", hook("UserPromptSubmit", "On it"));
    let session = Background::start(&mut engine.exec(&script));
    let tmux = open(&engine, engine.yolo(&["watch"]).current_dir("/").env("NO_COLOR", "1").env("PAGER", "cat"));
    tmux.expect_row(&["> project", "(session)", "working", "1        -", "On it"]);
    assert_lacks(&tmux.screen_with_styles(), COLOUR);

    tmux.resize(3, 2);
    tmux.resize(130, 40);
    eventually("it fills the window", || tmux.screen().lines().nth(39).is_some_and(|row| row.contains("q quit")));
    tmux.send("a");
    tmux.expect(&format!("It runs in its own terminal, in {}", engine.project.display()));
    tmux.send("d");
    tmux.expect("+new");
    tmux.expect("press Enter to go back");
    tmux.send("Enter");
    tmux.expect("q quit");
    tmux.send("xy");
    let ended = session.finish();
    assert_eq!(ended.status, 143, "{ended:?}");
    assert_contains(&ended.stderr, "the agent's work: 1 new file");
    tmux.expect_row(&["> project", "gone"]);
}

#[test]
fn terminal_is_needed_and_is_given_back_at_a_key_and_at_a_signal() {
    let bed = Bed::new();
    let yolo = binary("yolo");
    command(&yolo).arg("watch").env("HOME", bed.path()).run().refused("needs a terminal");
    let script = format!(
        "before=$(stty -g); sh -c 'echo $$ >~/pid; exec \"$0\" watch' {yolo:?}; status=$?
         [ $(stty -g) = $before ] && exit $status"
    );
    for (signal, status) in [(None, 0), (Some("TERM"), 143), (Some("INT"), 130), (Some("HUP"), 129)] {
        let tmux = Tmux::start(command("bash").args(["-c", &script]).env("HOME", bed.path()));
        tmux.expect("q quit");
        match signal {
            Some(name) => drop(sh(&format!("kill -{name} $(cat {:?})", bed.path().join("pid")))),
            None => tmux.send("C-c"),
        }
        tmux.expect(&format!("exit status {status}"));
        assert_lacks(&tmux.screen(), "q quit");
    }
}

#[test]
fn first_request_of_a_new_session_waits_for_the_answer() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let tmux = open(&engine, &engine.yolo(&["watch"]));
    let session = Background::start(&mut engine.exec("echo; curl -sS https://unlisted.example"));
    answer(&tmux, "unlisted.example", "y");
    assert_eq!(session.finish().ok(), "hello from unlisted.example");
    assert_eq!(bed.web.lines("unlisted.example"), ["GET /"]);
}
