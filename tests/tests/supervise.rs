//! Walking away from an agent: prompts, waiting, notifications, and what is said at the end.

use serde_json::{Value, json};
use std::fs;
use yolo_tests::*;

fn listed(engine: &Engine) -> Value {
    serde_json::from_str::<Value>(&engine.yolo(&["list", "--json"]).run().ok()).unwrap()[0].take()
}

fn in_branch(engine: &Engine, script: &str) -> String {
    engine.yolo(&["shell", "work", "--", "bash", "-ec", script]).run().ok()
}

#[test]
fn script_prompts_a_branch_and_waits_for_each_answer() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    anthropic::serve(&bed);
    engine.init_repository();
    let slow = "RUN: touch begun; until [ -e go ]; do sleep 0.1; done; echo \"$((6 * 7))\";";
    engine.claude(&["create", "work", "--prompt", slow]).run().ok();
    assert_eq!(engine.yolo(&["wait", "work", "--timeout", "1"]).run().status, 124);
    assert_eq!(listed(&engine)["activity"], "working");
    in_branch(&engine, "touch go");
    assert_eq!(engine.yolo(&["wait", "work"]).run().ok(), "RESULT: 42");
    let row = listed(&engine);
    assert_eq!(
        [&row["activity"], &row["last_message"], &row["refusals"]],
        [&json!("waiting"), &json!("RESULT: 42"), &json!(0)]
    );
    assert_contains(&engine.yolo(&["fetch", "work"]).run().stderr, "2 files have changes that are not committed");

    // This one is pasted into the Claude Code that runs. The agent's own Claude Code does not end the wait.
    let nested = "RUN: claude -p hello >/dev/null\nsleep 3; printf '%s\\033[2J' second";
    assert_eq!(engine.yolo(&["prompt", "work", nested, "--wait"]).run().ok(), "RESULT: second\\u{1b}[2J");
    let tmux = Tmux::start(&engine.portable(&engine.yolo(&["attach", "work"])));
    tmux.expect("RESULT: 42");
    tmux.send("C-b");
    tmux.send("d");
    tmux.expect("exit status 0");

    engine.yolo(&["stop", "work"]).run().ok();
    assert_eq!(listed(&engine)["activity"], "stopped");
    engine.yolo(&["wait", "work"]).run().refused("is stopped");
    assert_eq!(engine.claude(&["prompt", "work", "--wait", "RUN: echo third"]).run().ok(), "RESULT: third");
    assert_contains(anthropic::conversations(&bed).last().unwrap(), "RESULT: 42");
    // What Claude Code keeps in the home is no work.
    in_branch(&engine, "rm begun go");
    engine.yolo(&["delete", "work"]).run().ok();
}

#[test]
fn question_of_claudes_ends_the_wait_and_a_prompt_answers_it() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let options = ["Red", "Blue"].map(|label| json!({ "label": label, "description": label }));
    let input = json!({ "questions": [{ "question": "Which colour?", "header": "Colour", "options": options, "multiSelect": false }] });
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let events = [
        json!({ "type": "message_start", "message": { "id": "m", "role": "assistant", "content": [], "usage": usage } }),
        json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "tool_use", "id": "t", "name": "AskUserQuestion", "input": {} } }),
        json!({ "type": "content_block_delta", "index": 0, "delta": { "type": "input_json_delta", "partial_json": input.to_string() } }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": "tool_use" }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ];
    let events = events.map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).concat();
    bed.web.site(anthropic::HOST, move |_| web::response(200, "text/event-stream", events.clone()));
    engine.init_repository();
    engine.claude(&["create", "work", "--prompt", "Paint it"]).run().ok();
    let waited = engine.yolo(&["wait", "work"]).run();
    assert_eq!((waited.status, &*waited.stdout), (1, "Which colour?\n"));
    assert_contains(&waited.stderr, "Claude has a question");
    anthropic::serve(&bed);
    engine.yolo(&["prompt", "work", "--wait", "!Green, please"]).run().ok();
    assert_contains(anthropic::conversations(&bed).last().unwrap(), "!Green, please");
}

#[test]
fn create_brings_uncommitted_changes_and_a_masked_dotenv() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh(
        "mkdir -p old ~/.config/{git,yolo}; echo x >old/gone; git add .; git commit -qm two
         echo .env >~/.config/git/ignore; echo log >.gitignore
         printf 'network.allow = [\"allowed.example\"]\nworkspace.hide = [\"customers\"]\ncredentials.KEY.hosts = [\"allowed.example\"]\n' \
             >~/.config/yolo/config.toml
         echo two >file; rm -r old; echo now-a-file >old; echo 'echo ran' >'new script'; chmod +x 'new script'; git add 'new script'
         ln -s ~/.gitconfig link; mkdir customers; echo private >customers/list; echo noise >log
         printf 'MODE=dev\nKEY=the-real-key\n' >old.conf; ln -s old.conf .env
         mv customers store; ln -s store customers
         git config filter.edited.clean 'touch ~/ran; cat'; echo '* filter=edited' >.git/info/attributes",
    );
    engine.yolo(&["create", "work", "--with-changes", "--with-dotenv"]).run().ok();
    assert_eq!(
        in_branch(&engine, "git status --porcelain"),
        " M file\n D old/gone\n?? .gitignore\n?? link\n?? \"new script\"\n?? old\n?? old.conf"
    );
    assert_eq!(
        in_branch(&engine, "cat file old .env; './new script'; test -L link; ls | wc -l"),
        "two\nnow-a-file\nMODE=dev\nKEY=yolo-placeholder-for-KEY\nran\n5"
    );
    in_branch(&engine, ". ./.env; curl -sf -H \"Authorization: Bearer $KEY\" https://allowed.example");
    assert_eq!(bed.web.received("allowed.example")[0].header("authorization"), "Bearer the-real-key");
    assert!(!engine.home.join("ran").exists(), "the host ran a filter");
    // The dotenv file is no work of the agent's.
    in_branch(&engine, "git reset -q --hard; git clean -qfd");
    engine.yolo(&["delete", "work"]).run().ok();

    engine.sh("git branch earlier HEAD^");
    engine.yolo(&["create", "earlier", "--with-changes"]).run().refused("is at another commit");
}

#[test]
fn session_notifies_and_ends_with_what_is_still_closed_and_how_to_resume() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    anthropic::serve(&bed);
    bed.resolver.set("github.com", &[SERVICES]);
    // The desktop is not real here.
    fs::write("/run/bin/notify-send", "#!/bin/sh\necho \"$3|$4\" >>~/notified\n").unwrap();
    sh("chmod 755 /run/bin/notify-send");
    let tmux = Tmux::start(&engine.portable(&engine.claude(&[])));
    tmux.expect("bypass permissions on");
    tmux.enter("RUN: for h in a a b; do curl -s https://$h.example; done; sleep 10; echo '<b>'");
    eventually("the end of the turn is notified", || engine.sh("cat ~/notified || true").contains("finished"));
    let notified = engine.sh("cat ~/notified");
    assert_starts_with(&notified, "yolo: project|a.example ");
    assert_contains(&notified, "yolo: project|Claude has finished: RESULT: ");
    engine.yolo(&["allow", "b.example"]).run().ok();
    tmux.enter("/exit");
    tmux.expect("exit status 0");

    let screen = tmux.screen();
    let said: Vec<_> = screen.lines().map(str::trim_end).filter(|line| line.starts_with("yolo: ")).collect();
    let blocked: Vec<_> = said.iter().filter(|line| line.contains("blocked")).collect();
    assert_eq!(blocked.len(), 1, "{screen}");
    assert_starts_with(blocked[0], "yolo: blocked a.example");
    let id = screen.split("claude --resume ").nth(1).unwrap().split_whitespace().next().unwrap();
    assert_ends_with(said.last().unwrap(), &format!("yolo --resume {id}"));
}
