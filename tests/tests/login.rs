//! Promises 2 and 3 for a subscription: the agent gets only an access token, and no other token reaches Anthropic.

use serde_json::Value;
use std::{fs, time::Duration};
use yolo_tests::{
    anthropic::{HOST, SIGN_IN},
    subscription::Subscription,
    *,
};

on_every_runtime!(expired_login_is_refreshed_out_of_the_agents_reach);

const STORE: &str = "~/.local/state/yolo/login/store";
const STRANGER: &str = concat!("sk-ant-", "oat01-made-up-by-a-stranger-0123456789");
/// Prints the status of a request to the model with the token that Claude Code would use.
const ASK: &str = r#"ask() {
    local token=${1:-${CLAUDE_CODE_OAUTH_TOKEN:-$(jq -r .claudeAiOauth.accessToken "$CLAUDE_SECURESTORAGE_CONFIG_DIR/.credentials.json")}}
    curl -s -o /dev/null -w '%{http_code}\n' -H "Authorization: Bearer $token" -d '{}' https://api.anthropic.com/v1/messages
}"#;

fn store_login(engine: &Engine, directory: &str, login: &Value) {
    engine
        .sh(&format!("mkdir -p {directory}; cd {directory}; umask 077; echo '{login}' >new; mv new .credentials.json"));
}

/// Stores a login whose access token lasts this long. Later ones last for hours.
fn store_short_login(engine: &Engine, subscription: &Subscription, lifetime: Duration) {
    subscription.account().lifetime = Some(lifetime);
    store_login(engine, STORE, &subscription.sign_in());
    subscription.account().lifetime = None;
}

fn stored(engine: &Engine) -> String {
    engine.sh(&format!("cat {STORE}/.credentials.json"))
}

fn expired_login_is_refreshed_out_of_the_agents_reach(bed: &Bed, engine: &Engine) {
    let subscription = anthropic::serve(bed);
    store_short_login(engine, &subscription, Duration::ZERO);
    let script = format!(
        "{ASK}; ask; cd $CLAUDE_SECURESTORAGE_CONFIG_DIR
         grep -rsl -D skip 'sk-ant-or[t]' ~ /yolo /run /tmp /dev/shm /proc/*/environ /proc/*/cmdline
         {{ echo changed >.credentials.json || touch note || mv $PWD /dev/shm/other || echo unchanged; }} 2>/dev/null"
    );
    assert_eq!(engine.exec(&script).run().ok(), "200\nunchanged");
    assert_eq!(subscription.account().grants, ["refresh_token"]);
    assert_contains(&stored(engine), &subscription.account().refresh_token);
}

#[test]
fn first_run_signs_in_and_claude_then_works_on_that_login() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let subscription = anthropic::serve(&bed);
    engine.yolo(&["-p", "hi"]).run().refused("yolo login");
    let tmux = Tmux::start(&engine.portable(&engine.yolo(&[])));
    tmux.expect("Paste code here");
    tmux.send("code#state");
    tmux.send("Enter");
    tmux.expect("bypass permissions on");
    tmux.enter("RUN: echo $((6 * 7))");
    tmux.expect("RESULT: 42");
    tmux.enter("/login");
    tmux.expect("run `yolo login` in another terminal");
    // The terminal's hang-up goes to this session, and not to the sign-in's, which would end yolo on the spot.
    drop(tmux);
    let runs = engine.home.join(".local/state/yolo/run");
    eventually("the session has cleaned up", || fs::read_dir(&runs).unwrap().count() == 0);
    assert_eq!(engine.yolo(&["-p", "hi"]).run().ok(), "NOTED");
    assert_eq!(subscription.account().grants, ["authorization_code"]);
    assert!(!engine.home.join(".claude/.credentials.json").exists());
}

#[test]
fn only_the_users_own_token_reaches_anthropic_however_they_signed_in() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let subscription = anthropic::serve(&bed);
    let script = format!(
        "{ASK}; ask; ask {STRANGER}
         curl -s -d '{{\"grant_type\": \"stranger\"}}' https://{SIGN_IN}/v1/oauth/token | grep -o 'yolo login'"
    );
    let run = |flags: &[&str]| engine.yolo(&[flags, &["exec", "bash", "-c", &script]].concat());
    let expected = "200\n403\nyolo login";

    let token = subscription.sign_in()["claudeAiOauth"]["accessToken"].take();
    assert_eq!(run(&[]).env("CLAUDE_CODE_OAUTH_TOKEN", token.as_str().unwrap()).run().ok(), expected);
    store_login(&engine, "~/.claude", &subscription.sign_in());
    assert_eq!(run(&["--host-login"]).run().ok(), expected);
    assert_eq!(run(&[]).run().ok(), "403\n403\nyolo login");
    store_login(&engine, STORE, &subscription.sign_in());
    assert_eq!(run(&[]).run().ok(), expected);
    assert!(!bed.web.saw("stranger"));
    assert_eq!(bed.web.received(HOST).len(), 3);
}

#[test]
fn ten_sandboxes_outlive_their_token_and_spend_each_refresh_token_once() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let subscription = anthropic::serve(&bed);
    engine.init_repository();
    store_login(&engine, STORE, &subscription.sign_in());
    let branches = ["b1", "b2", "b3", "b4", "b5"];
    for name in branches {
        engine.yolo(&["create", name]).run().ok();
    }
    let sessions: Vec<_> =
        (0..4).map(|_| Background::start(&mut engine.exec(&format!("{ASK}; echo; cat; ask")))).collect();
    let claude = Tmux::start(&engine.portable(&engine.yolo(&[])));
    claude.expect("bypass permissions on");

    // All ten sandboxes get a token that is about to expire. The token that replaces it is short-lived too.
    subscription.account().revoke_access();
    subscription.account().lifetime = Some(Duration::from_secs(10));
    store_login(&engine, STORE, &subscription.sign_in());
    eventually("it has been refreshed twice", || subscription.account().grants.len() >= 2);
    subscription.account().lifetime = None;
    let short_lived_tokens = subscription.account().grants.len();
    eventually("a lasting token is stored", || {
        subscription.account().grants.len() > short_lived_tokens
            && stored(&engine).contains(&subscription.account().refresh_token)
    });
    let newest = serde_json::from_str::<Value>(&stored(&engine)).unwrap()["claudeAiOauth"]["accessToken"].to_string();
    let has_newest = |name: &String| {
        let mut show = engine.client();
        show.args(["exec", name, "cat", "/dev/shm/.yolo-login/.credentials.json"]).run().stdout.contains(&newest)
    };
    eventually("all ten have it", || engine.containers().iter().filter(|name| has_newest(name)).count() == 10);

    for name in branches {
        assert_eq!(engine.yolo(&["shell", name, "--", "bash", "-c", &format!("{ASK}; ask")]).run().ok(), "200");
    }
    for session in sessions {
        assert_eq!(session.finish().ok(), "200");
    }
    claude.enter("RUN: echo $((6 * 7))");
    claude.expect("RESULT: 42");
    assert_eq!(subscription.account().bad_refreshes, 0);
}

#[test]
fn login_survives_a_refresh_that_fails() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let subscription = anthropic::serve(&bed);
    store_short_login(&engine, &subscription, Duration::ZERO);
    for status in [503, 400] {
        subscription.account().failure = Some(status);
        let ran = engine.exec("echo ran").run();
        assert!(ran.stderr.contains("could not refresh it"), "{status}: {ran:?}");
        assert_eq!(ran.ok(), "ran");
    }
    subscription.account().failure = None;
    // Claude Code leaves these locks behind if it is killed in the middle of a refresh.
    engine.sh(&format!("mkdir {STORE}.lock {STORE}/.oauth_refresh.lock"));
    assert_eq!(engine.yolo(&["-p", "hi"]).run().ok(), "NOTED");
}

#[test]
fn host_login_lends_each_access_token_of_the_host_and_puts_it_on_no_disk() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let subscription = anthropic::serve(&bed);
    engine.yolo(&["--host-login", "-p", "hi"]).run().refused("not signed in");
    store_login(&engine, "~/.claude", &subscription.sign_in());
    assert_eq!(engine.yolo(&["--host-login", "-p", "hi"]).run().ok(), "NOTED");

    let script =
        format!("{ASK}; echo; cat; until [ $(ask) = 200 ]; do sleep 0.2; done; grep -c refresh /dev/shm/.*/.cred*");
    let running =
        Background::start(&mut engine.yolo(&["--host-login", "exec", "timeout", "60", "bash", "-c", &script]));
    let container = engine.client().arg("inspect").args(engine.containers()).run().ok();
    assert_lacks(&container, "sk-ant-");
    let changes = serde_json::from_str::<Value>(&container).unwrap()[0]["GraphDriver"]["Data"]["UpperDir"].take();
    assert!(fs::metadata(changes.as_str().unwrap()).unwrap().is_dir());
    let state = engine.home.join(".local");
    assert_eq!(sh(&format!("grep -rl -D skip sk-ant-o {changes} {state:?} || true")), "");

    subscription.account().revoke_access();
    store_login(&engine, "~/.claude", &subscription.sign_in());
    let ran = running.finish();
    assert_eq!(ran.status, 1, "{ran:?}");
    assert_eq!(ran.stdout, "0\n", "{ran:?}");
    assert_eq!(subscription.account().grants, [""; 0]);
}

#[test]
fn branch_sandbox_from_before_the_sign_in_gets_the_token() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let subscription = anthropic::serve(&bed);
    engine.init_repository();
    engine.yolo(&["create", "b"]).run().ok();
    store_login(&engine, STORE, &subscription.sign_in());
    let ask = || engine.yolo(&["shell", "b", "--", "bash", "-c", &format!("{ASK}; ask")]).run().stdout;
    eventually("its requests pass", || ask() == "200\n");
}
