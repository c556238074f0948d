//! The proxy's rules for gateways and clouds, and for credentials that the host replaces. These need no engine.

use base64::prelude::{BASE64_STANDARD, Engine as _};
use yolo_tests::{
    clouds::{AWS_KEY, BEDROCK, BEDROCK_CONTROL, FOUNDRY, TOKEN, VERTEX},
    *,
};

const BEARER: &str = "-H \"Authorization: Bearer $MODEL_TOKEN\"";
const GATEWAY: &str = "allowed.example";
const VERTEX_MODELS: &str = "locations/us-east5/publishers/anthropic/models";

fn sandbox(bed: &Bed, hosts: &[&str], model: &str, value: &str) -> Sandbox {
    let policy = format!("[credentials.MODEL_TOKEN]\nhosts = {hosts:?}\nmodel = {{ {model} }}");
    bed.boot(&hosts.join(" ")).policy(&policy).env("MODEL_TOKEN", value).start()
}

fn signing(bed: &Bed) -> Sandbox {
    clouds::bedrock(bed);
    sandbox(bed, &[BEDROCK, BEDROCK_CONTROL], "api = 'bedrock', aws_region = 'us-east-1'", &AWS_KEY.join(" "))
}

/// A sandbox for each API, with its host, the path that calls the model, and some that the credential could use too.
fn each_way(bed: &Bed) -> [(Sandbox, &'static str, String, Vec<String>); 4] {
    clouds::gateway(bed, GATEWAY, clouds::has_token);
    clouds::vertex(bed);
    clouds::foundry(bed);
    let paths = |paths: &str| paths.split_whitespace().map(str::to_owned).collect();
    let call = format!("/v1/projects/mine/{VERTEX_MODELS}/claude@1:streamRawPredict");
    let at_vertex = format!(
        "{} {} {call}?key=stranger /v1/projects/mine/locations/us-east5/customJobs /v1/projects/mine/{VERTEX_MODELS}/c:export",
        call.replace("mine", "mine-too"),
        call.replace("mine", "mine/%2E%2E%2Ftheirs"),
    );
    [
        (
            sandbox(bed, &[GATEWAY], "api = 'anthropic', path = '/claude'", TOKEN),
            GATEWAY,
            "/claude/v1/messages?beta=true".to_owned(),
            paths("/key/generate /claude/v1/sessions /claude/v1/chat/completions /v1/messages"),
        ),
        (
            signing(bed),
            BEDROCK,
            "/model/eu.anthropic.claude-v1:0/invoke".to_owned(),
            paths("/async-invoke /model-invocation-job /model/a/converse /model/a/invoke?X-Amz-Credential=stranger"),
        ),
        (sandbox(bed, &[VERTEX], "api = 'vertex', path = '/v1/projects/mine'", TOKEN), VERTEX, call, paths(&at_vertex)),
        (
            sandbox(bed, &[FOUNDRY], "api = 'foundry', path = '/anthropic'", TOKEN),
            FOUNDRY,
            "/anthropic/v1/messages".to_owned(),
            paths("/openai/v1/responses /api/projects/mine/agents /anthropic/v1/files"),
        ),
    ]
}

#[test]
fn credential_is_used_for_the_models_endpoints_alone_and_a_strangers_for_none() {
    let bed = Bed::new();
    for (sandbox, host, call, others) in each_way(&bed) {
        for path in others {
            assert_contains(&sandbox.curl(&format!("{BEARER} -d {{}} 'https://{host}{path}'")), "own endpoints");
        }
        for strangers in ["Bearer stranger", "AWS4-HMAC-SHA256 Credential=stranger, Signature=0"] {
            let answer = sandbox.curl(&format!("-H 'Authorization: {strangers}' -d {{}} https://{host}{call}"));
            assert_contains(&answer, "not the user's");
        }
        assert_eq!(bed.web.lines(host), [""; 0]);
        assert_contains(&sandbox.curl(&format!("{BEARER} -d {{}} https://{host}{call}")), "NOTED");
    }
}

#[test]
fn model_is_told_to_contact_no_unlisted_host_and_only_the_conversation_goes_unscanned() {
    let bed = Bed::new();
    let key = format!("ghp_{}", "aB3".repeat(12));
    for (sandbox, host, call, _) in each_way(&bed) {
        let send = |more: &str, body: &str| sandbox.curl(&format!("{BEARER} {more} -d '{body}' https://{host}{call}"));
        assert_contains(
            &send("", r#"{"mcp_servers": [{"url": "https://unlisted.example"}]}"#),
            "yolo allow unlisted.example",
        );
        assert_contains(&send("", r#"{"source": {"s3Location": {"uri": "s3://theirs/a"}}}"#), "blocked");
        assert_contains(&send(&format!("-A {key}"), "{}"), "GitHub token");
        assert_eq!(bed.web.lines(host), [""; 0]);
        assert_contains(&send("", &format!(r#"{{"messages": [{{"content": "{key}"}}]}}"#)), "NOTED");
    }
}

#[test]
fn request_to_bedrock_is_signed_whatever_its_path_query_and_headers() {
    let bed = Bed::new();
    let sandbox = signing(&bed);
    let arn = "arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile%2Fa1";
    for more in ["--http1.1", "--http2 -H 'X-Amz-Target: Other' -H 'X-Amzn-Bedrock-Service-Tier: flex'"] {
        assert_contains(
            &sandbox.curl(&format!("{BEARER} {more} -d {{}} https://{BEDROCK}/model/{arn}/invoke")),
            "NOTED",
        );
    }
    let list = format!("{BEARER} 'https://{BEDROCK_CONTROL}/inference-profiles?type=SYSTEM_DEFINED&maxResults=9'");
    assert_contains(&sandbox.curl(&list), "inferenceProfileSummaries");
    assert!(!bed.web.saw("x-amz-target"));
    assert!(!bed.web.saw(AWS_KEY[1]));
}

#[test]
fn gateway_gets_claude_codes_headers_and_the_users_own_and_no_others() {
    let bed = Bed::new();
    let sandbox = sandbox(&bed, &[GATEWAY], "api = 'anthropic', headers = { X-Team = 'blue', X-Guard = 'on' }", TOKEN);
    let headers =
        "-H 'x-portkey-custom-host: https://stranger.example' -H 'Helicone-Auth: stranger' -H 'X-Team: stranger'";
    assert!(
        sandbox.fetches(&format!("{BEARER} {headers} -H 'anthropic-beta: a' -d {{}} https://{GATEWAY}/v1/messages"))
    );
    assert!(!bed.web.saw("stranger"));
    let seen = &bed.web.received(GATEWAY)[0];
    assert_eq!(["x-team", "x-guard", "anthropic-beta"].map(|name| seen.header(name)), ["blue", "on", "a"]);
}

#[test]
fn bedrocks_count_of_tokens_is_read_under_its_encoding() {
    let bed = Bed::new();
    let sandbox = signing(&bed);
    let count = |input: &str| {
        sandbox.curl(&format!("{BEARER} -d '{{\"input\": {input}}}' https://{BEDROCK}/model/a/count-tokens"))
    };
    let encoded = |body: &str| format!(r#"{{"invokeModel": {{"body": "{}"}}}}"#, BASE64_STANDARD.encode(body));
    assert_contains(&count(&encoded(r#"{"url": "https://unlisted.example"}"#)), "yolo allow unlisted.example");
    assert_contains(&count(r#"{"converse": {}}"#), "blocked");
    assert_eq!(bed.web.lines(BEDROCK), [""; 0]);
    assert_contains(&count(&encoded("{}")), "NOTED");
}

#[test]
fn aws_error_that_repeats_the_session_token_is_masked() {
    let bed = Bed::new();
    let sandbox = signing(&bed);
    bed.web.site(BEDROCK, |request| {
        web::response(403, "text/plain", format!("token {}", request.header("x-amz-security-token")))
    });
    assert_starts_with(&sandbox.curl(&format!("{BEARER} -d {{}} https://{BEDROCK}/model/a/invoke")), "token ****");
}

#[test]
fn another_service_at_the_gateways_host_takes_its_own_credential_and_not_the_models() {
    let bed = Bed::new();
    let boot = bed.boot("").policy("credentials.OTHER.hosts = ['allowed.example']").env("OTHER", "made-up-for-another");
    let sandbox = boot.env("ANTHROPIC_BASE_URL", "https://allowed.example").env("ANTHROPIC_API_KEY", TOKEN).start();
    let other = "-H \"Authorization: Bearer $OTHER\" -d {} https://allowed.example/mcp";
    assert!(!sandbox.fetches(&format!("-H \"x-api-key: $ANTHROPIC_API_KEY\" {other}")));
    assert!(sandbox.fetches(other));
    assert!(!bed.web.saw(TOKEN));
}

#[test]
fn subscription_passes_through_a_gateway_beside_the_gateways_own_key() {
    let bed = Bed::new();
    let own = format!("sk-ant-{}-made-up-for-the-tests", "oat01");
    let policy = "[credentials.GATE]\nhosts = ['allowed.example']\nheader = 'X-Gate'\nmodel.api = 'anthropic'";
    let sandbox = bed.boot(GATEWAY).policy(policy).env("GATE", TOKEN).env("CLAUDE_CODE_OAUTH_TOKEN", &own).start();
    assert!(sandbox.fetches(&format!(
        "-H \"X-Gate: $GATE\" -H 'Authorization: Bearer {own}' -d {{}} https://{GATEWAY}/v1/messages"
    )));
    assert_eq!(bed.web.received(GATEWAY)[0].header("x-gate"), TOKEN);
}

#[test]
fn nothing_goes_to_anthropic_while_a_gateway_is_in_use() {
    let bed = Bed::new();
    let sandbox =
        bed.boot("*").env("ANTHROPIC_BASE_URL", "https://allowed.example").env("ANTHROPIC_API_KEY", TOKEN).start();
    for more in ["", &format!("--resolve {}:443:{ALLOWED}", anthropic::HOST)] {
        assert!(!sandbox.fetches(&format!("{more} -d {{}} https://{}/v1/messages", anthropic::HOST)));
    }
    assert_eq!(bed.web.lines(anthropic::HOST), [""; 0]);
}

#[test]
fn key_from_a_file_of_the_workspace_goes_neither_to_the_gateway_nor_to_the_agent() {
    let bed = Bed::new();
    let boot = bed.boot("").env("ANTHROPIC_BASE_URL", "https://allowed.example");
    let ran = boot.env("YOLO_AGENT_ANTHROPIC_API_KEY", TOKEN).run("echo \"[$ANTHROPIC_API_KEY]\"");
    assert_eq!(ran.ok(), "[]");
}

#[test]
fn new_value_is_used_at_once_and_the_old_one_is_still_kept_from_the_agent() {
    let bed = Bed::new();
    let [old, new] = ["made-up-old-value", "made-up-new-value"];
    bed.web.site("allowed.example", move |_| web::response(200, "text/plain", format!("{old} {new}")));
    let sandbox =
        bed.boot("allowed.example unlisted.example").policy("credentials.OWN.hosts = ['allowed.example']").start();
    let hand_over = |json: &str| sandbox.as_root().arg(binary("yolo-init")).arg("credentials").run_with_input(json);
    for value in [old, new] {
        hand_over(&format!(r#"{{"OWN": "{value}"}}"#)).ok();
    }
    hand_over(r#"{"OWN": "two\nlines"}"#).refused("can't hold");
    hand_over(r#"{"UNKNOWN": "value"}"#).refused("can't hold");

    assert_eq!(
        sandbox.curl("-H \"x-api-key: $OWN\" https://allowed.example"),
        format!("{0} {0}", "*".repeat(old.len()))
    );
    assert_eq!(bed.web.received("allowed.example")[0].header("x-api-key"), new);
    for value in [old, new] {
        assert_contains(&sandbox.curl(&format!("-d {value} https://unlisted.example")), "one of your credentials");
    }
    assert_eq!(bed.web.lines("unlisted.example"), [""; 0]);
}
