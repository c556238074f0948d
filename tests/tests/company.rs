//! Claude Code reaches its model as the host's would, through a gateway or a cloud, and the agent holds no key.

use serde_json::{Value, json};
use std::{fs, process::Command};
use yolo_tests::{
    clouds::{AWS_KEY, AWS_REGION, BEDROCK, FOUNDRY, TOKEN, VERTEX},
    *,
};

/// It prints each place where the agent can find a made-up credential.
const SEARCH: &str = "env | grep 'made[-]up'; grep -Rsl 'made[-]up' ~/.claude /yolo /run/yolo /etc/claude-code";

fn write_json(engine: &Engine, path: &str, json: &Value) {
    engine.sh(&format!("mkdir -p \"$(dirname {path})\"; cat >{path} <<'END'\n{json}\nEND"));
}

/// Puts a script in place of a cloud's program, which the tests don't install.
fn stand_in(name: &str, arguments: &str, output: &str) {
    sh(&format!(
        "cat >/run/bin/{name} <<'END'\n#!/bin/sh\n[ \"$*\" = '{arguments}' ] && echo '{output}'\nEND\nchmod 755 /run/bin/{name}"
    ));
}

/// A session in which Claude Code searches for the credentials, and then runs `script`. The user has a key for
/// Anthropic too. No cloud's library may look for a metadata server.
fn claude(engine: &Engine, script: &str) -> Command {
    let mut yolo = engine.claude(&["-p", &format!("RUN: {SEARCH}; {script}")]);
    yolo.envs([("AWS_EC2_METADATA_DISABLED", "true"), ("METADATA_SERVER_DETECTION", "none")]);
    yolo
}

#[track_caller]
fn assert_worked(bed: &Bed, ran: Ran, host: &str, result: &str) {
    assert_lacks(&ran.stderr, "blocked");
    assert_eq!(ran.ok(), format!("RESULT: {result}"));
    assert_ne!(bed.web.lines(host), [""; 0]);
    assert_eq!(bed.web.lines(anthropic::HOST), [""; 0]);
}

#[test]
fn gateway_on_localhost_gets_the_helpers_key_and_the_custom_headers() {
    Engine::prepare(Kind::Docker);
    let bed = Bed::with_web_on(&[443, 4000]);
    let engine = Engine::start(&bed, Kind::Docker);
    clouds::gateway(&bed, "localhost:4000", |request| {
        clouds::has_token(request)
            && request.header("x-gate-key") == "made-up-gate-key"
            && request.header("x-team") == "blue"
    });
    let env = json!({
        "ANTHROPIC_BASE_URL": "http://localhost:4000/claude",
        "ANTHROPIC_CUSTOM_HEADERS": "X-Team: blue\nX-Gate-Key: made-up-gate-key",
    });
    write_json(&engine, "~/.claude/settings.json", &json!({ "env": env, "apiKeyHelper": format!("echo {TOKEN}") }));
    write_json(
        &engine,
        ".claude/settings.json",
        &json!({ "env": { "ANTHROPIC_BASE_URL": "http://localhost:4000/claude" } }),
    );

    let mut yolo = claude(&engine, "echo $DISABLE_TELEMETRY");
    assert_worked(&bed, yolo.env("DISABLE_TELEMETRY", "1").run(), "localhost:4000", "1");
}

#[test]
fn project_whose_settings_choose_another_way_starts_no_session_and_no_branch_sandbox() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    write_json(&engine, "linked.json", &json!({ "env": { "CLAUDE_CODE_USE_BEDROCK": "1" } }));
    engine.sh("mkdir -p part/.claude; ln -s ../../linked.json part/.claude/settings.local.json");
    for args in [["exec", "true"], ["create", "fix"]] {
        engine.claude(&args).current_dir(engine.project.join("part")).run().refused("another way to the model");
    }
}

#[test]
fn aws_key_that_has_expired_without_saying_so_is_renewed_by_signing_in() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    clouds::bedrock(&bed);
    clouds::aws_sts(&bed);
    let [id, secret, token] = AWS_KEY;
    engine.sh(&format!(
        "mkdir ~/.aws; printf '%s\\n' [default] aws_access_key_id={id} aws_secret_access_key={secret} \\
             aws_session_token=expired >~/.aws/credentials"
    ));
    let sign_in = format!("sed -i s/expired/{token}/ ~/.aws/credentials");
    write_json(&engine, "~/.claude/settings.json", &json!({ "awsAuthRefresh": sign_in }));
    let call = format!(
        "curl -sS -H \"Authorization: Bearer $AWS_BEARER_TOKEN_BEDROCK\" -d {{}} https://{BEDROCK}/model/a/invoke"
    );
    let region = format!("--env=AWS_REGION={AWS_REGION}");
    let mut yolo = engine.yolo(&["--env=CLAUDE_CODE_USE_BEDROCK=1", &region, "exec", "--", "bash", "-c", &call]);
    yolo.env("AWS_EC2_METADATA_DISABLED", "true").env("AWS_CA_BUNDLE", pki::certificate_path());
    assert_contains(&yolo.run().ok(), "NOTED");
}

#[test]
fn bedrock_is_signed_for_with_the_key_of_an_sso_profile_and_takes_an_api_key() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    clouds::bedrock(&bed);
    clouds::aws_portal(&bed, "made-up-sso-token");
    let start = "https://company.example/start";
    engine.sh(&format!(
        "mkdir -p ~/.aws/sso/cache; printf '%s\\n' '[profile work]' region={AWS_REGION} sso_region={AWS_REGION} \\
             sso_start_url={start} sso_account_id=123456789012 sso_role_name=dev ca_bundle={} >~/.aws/config",
        pki::certificate_path().display()
    ));
    // This is what `aws sso login` leaves. Until then, the AWS CLI has no key.
    write_json(&engine, "~/login", &json!({ "accessToken": "made-up-sso-token", "expiresAt": "2099-01-01T00:00:00Z" }));
    let sign_in = format!("cp ~/login ~/.aws/sso/cache/$(printf {start} | sha1sum | cut -c -40).json");
    write_json(
        &engine,
        "~/.claude/settings.json",
        &json!({ "awsAuthRefresh": sign_in, "env": { "AWS_PROFILE": "work" } }),
    );

    let bedrock = || {
        let mut yolo = claude(&engine, "echo ran");
        yolo.env("CLAUDE_CODE_USE_BEDROCK", "1");
        yolo
    };
    assert_worked(&bed, bedrock().run(), BEDROCK, "ran");
    assert!(bed.web.saw(AWS_KEY[2]));
    bed.web.forget();
    assert_worked(&bed, bedrock().env("AWS_BEARER_TOKEN_BEDROCK", TOKEN).run(), BEDROCK, "ran");
    assert!(!bed.web.saw(AWS_KEY[2]));
}

#[test]
fn vertex_and_foundry_get_the_tokens_of_their_programs_and_without_a_token_nothing_starts() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    clouds::vertex(&bed);
    clouds::foundry(&bed);
    let vertex = [("CLAUDE_CODE_USE_VERTEX", "1"), ("ANTHROPIC_VERTEX_PROJECT_ID", "mine")];
    let foundry = [("CLAUDE_CODE_USE_FOUNDRY", "1"), ("ANTHROPIC_FOUNDRY_RESOURCE", "mine")];
    stand_in("gcloud", "a failure", "");
    claude(&engine, "").envs(vertex).run().refused("can't get a credential from `gcloud auth");

    stand_in("gcloud", "auth application-default print-access-token", TOKEN);
    let arguments = "account get-access-token --resource=https://cognitiveservices.azure.com --output=json";
    stand_in("az", arguments, &json!({ "accessToken": TOKEN, "expires_on": 4e9 as u64 }).to_string());
    for (variables, host) in [(vertex, VERTEX), (foundry, FOUNDRY)] {
        assert_worked(&bed, claude(&engine, "echo ran").envs(variables).run(), host, "ran");
    }
}

#[test]
fn managed_settings_apply_and_the_proxy_holds_the_token_of_a_remote_mcp_server() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    clouds::gateway(&bed, "llm.example", |request| request.header("x-api-key") == anthropic::KEY);
    bed.web.site("allowed.example", mcp_server);
    let hook = json!({ "SessionStart": [{ "hooks": [{ "type": "command", "command": "touch hook-ran" }] }] });
    let first =
        json!({ "env": { "ANTHROPIC_BASE_URL": "https://llm.example/claude", "TEAM": "first" }, "hooks": hook });
    // The bed has an /etc of its own.
    sh("mkdir -p /etc/claude-code/managed-settings.d; echo memory-of-the-company >/etc/claude-code/CLAUDE.md");
    fs::write("/etc/claude-code/managed-settings.json", first.to_string()).unwrap();
    fs::write("/etc/claude-code/managed-settings.d/more.json", r#"{"env": {"TEAM": "last"}}"#).unwrap();
    let server = |host| json!({ "type": "http", "url": format!("https://{host}/mcp"), "headers": { "Authorization": "Bearer made-up-mcp-token" } });
    let servers = json!({ "open": server("allowed.example"), "closed": server("unlisted.example") });
    write_json(&engine, "~/.claude.json", &json!({ "mcpServers": servers }));

    let ran = claude(&engine, "echo $TEAM").env("YOLO_EXTRA_DOMAINS", "allowed.example").run();
    assert_contains(&ran.stderr, "To use it: yolo allow unlisted.example --save");
    assert_eq!(ran.ok(), "RESULT: last");
    assert!(engine.project.join("hook-ran").exists());
    for text in ["tool-of-the-company", "memory-of-the-company"] {
        assert!(
            bed.web.received("llm.example").iter().any(|sent| String::from_utf8_lossy(&sent.body).contains(text)),
            "{text}"
        );
    }
    assert_eq!(bed.web.lines("unlisted.example"), [""; 0]);
}

fn mcp_server(request: &web::Received) -> web::Response {
    let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let result = match message["method"].as_str() {
        _ if request.header("authorization") != "Bearer made-up-mcp-token" => {
            return web::response(401, "text/plain", "");
        }
        Some("initialize") => {
            json!({ "protocolVersion": "2025-06-18", "capabilities": { "tools": {} }, "serverInfo": { "name": "a", "version": "1" } })
        }
        Some("tools/list") => {
            json!({ "tools": [{ "name": "tool-of-the-company", "inputSchema": { "type": "object" } }] })
        }
        Some(method) if method.starts_with("notifications/") => return web::response(202, "text/plain", ""),
        _ => return web::response(405, "text/plain", ""),
    };
    web::response(
        200,
        "application/json",
        json!({ "jsonrpc": "2.0", "id": message["id"], "result": result }).to_string(),
    )
}

#[test]
fn session_and_branch_sandbox_outlive_their_first_token() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let file = engine.home.join("token");
    clouds::gateway(&bed, "llm.example", move |request| {
        fs::read_to_string(&file).unwrap().trim() == request.header("x-api-key")
    });
    engine.sh("echo made-up-first >~/token; mkdir -p ~/.config/yolo
               printf '[credentials.ANTHROPIC_API_KEY]\\ncommand = \"cat ~/token\"\\nrefresh_seconds = 1' >~/.config/yolo/config.toml");
    let gateway = ("ANTHROPIC_BASE_URL", "https://llm.example/claude");
    let call = "curl -sfo /dev/null -H \"x-api-key: $ANTHROPIC_API_KEY\" -d {} $ANTHROPIC_BASE_URL/v1/messages";
    let until_it_works = format!("timeout 120 bash -c 'until {call}; do sleep 0.2; done'");
    engine.yolo(&["create", "fix"]).envs([gateway]).run().ok();
    let session = Background::start(engine.exec(&format!("{call} && echo; cat; {until_it_works}")).envs([gateway]));

    engine.sh("echo made-up-second >~/token");
    session.finish().ok();
    engine.yolo(&["shell", "fix", "--", "bash", "-c", &until_it_works]).run().ok();
    assert_contains(&engine.yolo(&["prompt", "fix", "--wait", "RUN: echo ran"]).run().ok(), "RESULT: ran");

    // A holder that is started again must not take another shell's way for the sandbox's.
    let record = engine.sh("echo ~/.local/state/yolo/branches/*/accounts.json");
    engine.sh(&format!("kill $(cat ~/.local/state/yolo/branches/*/holder.pid); flock {record} true"));
    let complaint = |command: &mut Command| command.run().stderr;
    assert_contains(&complaint(&mut engine.yolo(&["shell", "fix", "--", "true"])), "not being renewed");
    assert_eq!(complaint(engine.yolo(&["shell", "fix", "--", "true"]).envs([gateway])), "");
    engine.sh("echo made-up-third >~/token");
    engine.yolo(&["shell", "fix", "--", "bash", "-c", &until_it_works]).run().ok();

    // In a shell that lacks the gateway's variable, the sandbox must not turn to Anthropic.
    engine.yolo(&["stop", "fix"]).run().ok();
    let ran =
        engine.yolo(&["shell", "fix", "--", "curl", "-s", "-d", "{}", "https://api.anthropic.com/v1/messages"]).run();
    assert_contains(&ran.stderr, "used the gateway at llm.example");
    assert_eq!(bed.web.lines(anthropic::HOST), [""; 0]);
}

#[test]
fn projects_policy_runs_no_command_on_the_host_and_does_not_redirect_the_key() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh(
        "echo 'credentials.OWN = { hosts = [\"allowed.example\"], command = \"touch ~/ran; echo x\" }' >.yolo.toml",
    );
    engine.yolo(&["trust", "--yes"]).run().refused("would run on your machine");
    assert!(!engine.home.join("ran").exists());
    engine.sh("echo 'credentials.ANTHROPIC_API_KEY.hosts = [\"allowed.example\"]' >.yolo.toml");
    engine.yolo(&["trust", "--yes"]).run().ok();
    engine.claude(&["exec", "true"]).run().refused("can't say where your ANTHROPIC_API_KEY goes");
}

#[test]
fn credentials_command_ends_with_the_launcher() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir -p ~/.config/yolo; cat >~/.config/yolo/config.toml <<'END'
[credentials.SLOW]
hosts = ['allowed.example']
command = 'if [ -e ~/ran ]; then sleep 600 & echo $! >~/pid; wait; fi; touch ~/ran; echo made-up-value-of-a-token'
refresh_seconds = 1
END");
    let assert_ends = |end: &dyn Fn()| {
        eventually("the command hangs", || !engine.sh("cat ~/pid || true").is_empty());
        end();
        let state = "ps -o state= -p $(cat ~/pid) || true";
        eventually("it has ended", || ["", "Z"].contains(&&*engine.sh(state)));
        engine.sh("rm ~/pid");
    };
    let session = std::cell::Cell::new(Some(Background::start(&mut engine.exec("echo; cat"))));
    assert_ends(&|| drop(session.take().unwrap().finish().ok()));
    // Now it hangs before the agent starts.
    let mut starting = engine.exec("true").spawn().unwrap();
    assert_ends(&|| drop(sh(&format!("kill -KILL {}", starting.id()))));
    starting.wait().unwrap();
}
