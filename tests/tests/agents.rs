//! The real Codex, Gemini CLI and OpenCode, and the agent that docs/reference/accounts.md describes, against mocks of their providers.

use serde_json::{Value, json};
use std::{process::Command, sync::Once};
use yolo_tests::{providers::*, *};

const SECRET: &str = concat!("ghp_", "k7Qz2Xw9Lm4Rt8Yb3Nc6Vd1Hf5Js0Pa2We7U");

fn write(engine: &Engine, path: &str, text: &str) {
    engine.command("bash").args(["-c", r#"mkdir -p "$(dirname ~/$0)"; printf %s "$1" >~/$0"#, path, text]).run().ok();
}

fn set_up(engine: &Engine) {
    let page = include_str!("../../docs/reference/accounts.md");
    write(
        engine,
        ".config/yolo/agents/qwen.toml",
        page.split("```toml\n").nth(1).unwrap().split("```").next().unwrap(),
    );
    engine.use_lasting_tools();
}

/// Each agent is installed on its first use.
fn start() -> (Bed, Engine) {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        Engine::prepare(Kind::Docker);
        online(Kind::Docker, |engine| {
            set_up(engine);
            let is_for_all = std::env::args().any(|arg| arg.ends_with("-ignored"));
            for name in ["codex", "gemini", "opencode"].into_iter().chain(is_for_all.then_some("qwen")) {
                assert_contains(&engine.yolo(&[name, "--version"]).run().ok(), ".");
            }
        });
    });
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    set_up(&engine);
    serve(&bed);
    engine.init_repository();
    (bed, engine)
}

fn with_keys(engine: &Engine, args: &[&str]) -> Command {
    let mut yolo = engine.claude(args);
    yolo.env("OPENAI_API_KEY", OPENAI_KEY).env("GEMINI_API_KEY", GOOGLE_KEY);
    yolo
}

fn last_conversation(bed: &Bed, host: &str) -> String {
    let mut bodies = bed.web.received(host).into_iter().map(|request| String::from_utf8(request.body).unwrap());
    bodies.rfind(|body| body.contains("<<")).unwrap()
}

/// `once` runs the agent for one prompt, and `again` does that in its last conversation.
fn check_session((bed, engine): (&Bed, &Engine), host: &str, once: &[&str], again: &[&str], instructions: &str) {
    write(engine, instructions, "Always whistle.");
    let script =
        "RUN: touch made; env | grep -c made-up; grep -rlsE 'made-up-[f]or|k7Qz2[X]w9' ~ /yolo/seed /etc | wc -l";
    let ran = with_keys(engine, once).arg(script).run();
    assert!(!ran.stderr.contains("blocked"), "{}", ran.stderr);
    assert_contains(&ran.ok(), "RESULT: 0\n0");
    assert_eq!(engine.sh("git status --short"), "?? made");
    for text in ["Always whistle.", "yolo-tool add", "You are running in a yolo sandbox"] {
        assert_contains(&last_conversation(bed, host), text);
    }

    bed.web.forget();
    assert_contains(&with_keys(engine, again).arg("RUN: echo second").run().ok(), "RESULT: second");
    assert_contains(&last_conversation(bed, host), "touch made");
    bed.web.forget();
    engine.sh("mkdir ~/other");
    with_keys(engine, again).arg("RUN: echo third").current_dir(engine.home.join("other")).run();
    assert!(!bed.web.saw("touch made"));
}

/// On a busy machine, Gemini CLI's terminal loses the output of a command that ends at once. So each one sleeps.
fn check_branch(engine: &Engine, agent: &str) {
    let prompt = |text| with_keys(engine, &["prompt", "work", "--wait", text]).run();
    with_keys(engine, &["create", "work", "--use", agent, "--prompt", "RUN: echo first; sleep 1"]).run().ok();
    assert_eq!(engine.yolo(&["wait", "work", "--timeout", "120"]).run().ok(), "RESULT: first");
    assert_eq!(prompt("RUN: echo second; sleep 1").ok(), "RESULT: second");
    let row = &serde_json::from_str::<Value>(&engine.yolo(&["list", "--json"]).run().ok()).unwrap()[0];
    assert_eq!([&row["activity"], &row["last_message"]], ["waiting", "RESULT: second"]);

    engine.yolo(&["stop", "work"]).run().ok();
    assert_eq!(prompt("RUN: echo third; sleep 1").ok(), "RESULT: third");
    let tmux = Tmux::start(&engine.portable(&engine.yolo(&["attach", "work"])));
    tmux.expect("RESULT: third");
    drop(tmux);
    assert_contains(&prompt("FAIL NOW").stderr, "has stopped with an error");
    engine.yolo(&["delete", "work"]).run().ok();
}

#[test]
fn codex_works_in_a_session_and_in_a_branch_sandbox() {
    let (bed, engine) = start();
    let both @ (bed, engine) = (&bed, &engine);
    let server = format!("[mcp_servers.own]\ncommand = 'true'\nenv.TOKEN = '{SECRET}'");
    write(engine, ".codex/config.toml", &format!("model = 'own-model'\nsandbox_mode = 'read-only'\n{server}"));
    check_session(both, OPENAI, &["codex", "exec"], &["codex", "exec", "resume", "--last"], ".codex/AGENTS.md");
    check_branch(engine, "codex");
    assert_contains(&last_conversation(bed, OPENAI), "own-model");
    assert_eq!(bed.web.received(OPENAI).last().unwrap().header("authorization"), format!("Bearer {OPENAI_KEY}"));
}

#[test]
#[ignore = "`just test-all` runs it"]
fn gemini_works_in_a_session_and_in_a_branch_sandbox() {
    let (bed, engine) = start();
    let both @ (bed, engine) = (&bed, &engine);
    let server = json!({ "own": { "command": "true", "env": { "TOKEN": SECRET } } });
    write(
        engine,
        ".gemini/settings.json",
        &format!("// Mine\n{}", json!({ "model": { "name": "own-model" }, "mcpServers": server })),
    );
    check_session(both, GOOGLE, &["gemini", "-p"], &["gemini", "--resume", "latest", "-p"], ".gemini/GEMINI.md");
    check_branch(engine, "gemini");
    assert_contains(&bed.web.lines(GOOGLE).concat(), "own-model");
}

#[test]
#[ignore = "`just test-all` runs it"]
fn opencode_works_in_a_session_and_in_a_branch_sandbox() {
    let (bed, engine) = start();
    let both @ (_, engine) = (&bed, &engine);
    let provider = json!({ "openai": { "options": { "apiKey": SECRET } } });
    write(
        engine,
        ".config/opencode/opencode.json",
        &json!({ "model": "openai/gpt-5", "provider": provider }).to_string(),
    );
    check_session(both, OPENAI, &["opencode", "run"], &["opencode", "run", "--continue"], ".config/opencode/AGENTS.md");
    check_branch(engine, "opencode");
}

#[test]
#[ignore = "`just test-all` runs it"]
fn agent_that_the_docs_describe_works() {
    let (bed, engine) = start();
    write(&engine, ".qwen/QWEN.md", "Always whistle.");
    let answer = with_keys(&engine, &["qwen", "-p", "RUN: echo $OPENAI_API_KEY"]).run().ok();
    assert_eq!(answer, "RESULT: yolo-placeholder-for-OPENAI_API_KEY");
    assert!(bed.web.saw("Always whistle."));
}

#[test]
fn chatgpt_login_is_yolos_own_and_the_agent_gets_none_of_its_tokens() {
    let (bed, engine) = start();
    let hosts = json!({ "OPENAI_API_KEY": OPENAI_KEY, "tokens": { "refresh_token": "the host's" } }).to_string();
    write(&engine, ".codex/auth.json", &hosts);
    engine.yolo(&["codex", "exec", "hello"]).run().refused("Set OPENAI_API_KEY, or run `yolo login --use codex`");
    engine.yolo(&["login", "--use", "gemini"]).run().refused("Google's terms");
    assert_contains(&engine.yolo(&["login", "--use", "codex"]).run().ok(), "ABCD-1234");

    let script =
        "RUN: (env; find ~ /yolo/seed /yolo/login -type f -exec cat {} +) | grep -acE 'made-up-[s]ig|Zq8v[K]2'";
    for ran in engine.at_once((0..2).map(|_| engine.yolo(&["codex", "exec", script]))) {
        assert!(!ran.stderr.contains("blocked"), "{}", ran.stderr);
        assert_eq!(ran.ok(), "RESULT: 0");
    }
    assert_eq!(bed.web.lines(SIGN_IN).iter().filter(|line| *line == "POST /oauth/token").count(), 2);
    let socket = bed.web.received(CHATGPT).into_iter().rfind(|it| it.path.ends_with("/responses")).unwrap();
    assert!(socket.header("authorization").ends_with(&signature(2)));
    assert_eq!(socket.header("chatgpt-account-id"), "account");
    assert_eq!(engine.sh("cat ~/.codex/auth.json"), hosts);

    bed.web.forget();
    let script = format!(
        "curl -s -d '{{}}' https://{SIGN_IN}/oauth/token
         curl -s -H \"Authorization: Bearer $CHATGPT_ACCESS_TOKEN\" -d '{{}}' https://{CHATGPT}/backend-api/wham/tasks \
             --next -H \"Authorization: Bearer $CHATGPT_ACCESS_TOKEN\" https://{CHATGPT}/backend-api/conversations"
    );
    let output = engine.yolo(&["exec", "--use", "codex", "bash", "-c", &script]).run().ok();
    assert_eq!(output.matches("only the model's own endpoints").count(), 2, "{output}");
    assert_eq!([bed.web.lines(SIGN_IN), bed.web.lines(CHATGPT)].concat(), [""; 0]);
}

#[test]
fn provider_gets_only_the_users_key_at_the_models_endpoints_and_contacts_no_unlisted_host() {
    let (bed, engine) = start();
    let post =
        |key: &str, url: &str, body: Value| format!("curl -s -H \"{key}\" -d '{body}' https://{url} >/dev/null\n");
    let (openai, google) = ("Authorization: Bearer $OPENAI_API_KEY", "X-Goog-Api-Key: $GOOGLE_GENERATIVE_AI_API_KEY");
    let (responses, contents) = (format!("{OPENAI}/v1/responses"), format!("{GOOGLE}/v1beta/models/m:generateContent"));
    let server = |host: &str| json!({ "tools": [{ "type": "mcp", "server_url": format!("https://{host}/") }] });
    let socket = format!(
        r#"node -e '
        const headers = {{ authorization: "Bearer " + process.env.OPENAI_API_KEY, connection: "upgrade", upgrade: "websocket",
            "sec-websocket-key": "AAAAAAAAAAAAAAAAAAAAAA==", "sec-websocket-version": 13 }}
        const frame = text => Buffer.concat([Buffer.from([0x81, 0x80 | text.length, 0, 0, 0, 0]), Buffer.from(text)])
        require("https").get("https://{responses}", {{ headers }}).on("upgrade", (_, socket) => {{
            socket.write(frame(`{}`))
            socket.once("data", () => socket.end(frame(`{}`)))
        }})'"#,
        server("allowed.example/socket"),
        server("unlisted.example")
    );
    let script = [
        post(openai, &responses, server("allowed.example")),
        post(google, &contents, json!({ "tools": [{ "googleSearch": {} }] })),
        post(openai, &responses, server("unlisted.example")),
        post(openai, &responses, json!({ "input": [{ "content": [{ "image_url": "https://unlisted.example/" }] }] })),
        post(openai, &responses, json!({ "tools": [{ "type": "web_search" }] })),
        post(openai, &format!("{OPENAI}/v1/chat/completions"), json!({ "model": "gpt-5-search-api" })),
        post(openai, &format!("{OPENAI}/v1/files"), json!({})),
        post("Authorization: Bearer strangers", &responses, json!({})),
        post(google, &contents, json!({ "tools": [{ "url_context": {} }] })),
        post(
            google,
            &contents,
            json!({ "contents": [{ "parts": [{ "fileData": { "fileUri": "https://unlisted.example/" } }] }] }),
        ),
        post(google, &format!("{GOOGLE}/upload/v1beta/files"), json!({})),
        post("X-Goog-Api-Key: strangers", &contents, json!({})),
        post("Accept: */*", &format!("{contents}?key=strangers"), json!({})),
        socket,
    ];
    let mut yolo = with_keys(&engine, &["exec", "--use", "opencode", "--allow", "allowed.example", "bash", "-c"]);
    yolo.arg(script.concat()).env("GOOGLE_GENERATIVE_AI_API_KEY", GOOGLE_KEY).run().ok();
    assert_eq!(bed.web.lines(OPENAI), ["POST /v1/responses", "GET /v1/responses"]);
    assert_eq!(bed.web.lines(GOOGLE), ["POST /v1beta/models/m:generateContent"]);
    assert!(bed.web.saw("allowed.example/socket") && !bed.web.saw("unlisted.example") && !bed.web.saw("strangers"));

    // Each sandbox has its own agent's hosts and keys alone.
    bed.web.forget();
    let script =
        format!("env | grep -o '^[A-Z]*_API_KEY'; curl -s https://{OPENAI}/v1/models https://{}/", anthropic::HOST);
    assert_eq!(
        with_keys(&engine, &["exec", "--use", "gemini", "bash", "-c", &script]).run().stdout,
        "GEMINI_API_KEY\n"
    );
    assert_eq!([bed.web.lines(OPENAI), bed.web.lines(anthropic::HOST)].concat(), [""; 0]);
    with_keys(&engine, &["codex"]).env("OPENAI_BASE_URL", "https://own.example").run().refused("OPENAI_BASE_URL");
    for (agent, file, variable) in [
        ("codex", ".codex/.env", "OPENAI_BASE_URL"),
        ("gemini", ".gemini/.env", "GOOGLE_GEMINI_BASE_URL"),
        ("gemini", ".env", "GOOGLE_GEMINI_BASE_URL"),
        ("gemini", "project/.env", "GOOGLE_GEMINI_BASE_URL"),
    ] {
        write(&engine, file, &format!("\u{feff}export {variable} = 'https://own.example'\r\n"));
        write(&engine, ".config/yolo/config.toml", &format!("sandbox.use = '{agent}'"));
        with_keys(&engine, &["exec", "true"]).run().refused(&format!("{variable} in "));
        engine.sh("yolo review; yolo allow --save allowed.example");
        write(&engine, file, &format!("# {variable}=https://own.example\nGOOGLE_GENAI_USE_VERTEXAI=FALSE"));
        with_keys(&engine, &["exec", "true"]).run().ok();
    }
}

#[test]
fn each_agents_files_on_the_host_are_guarded_whichever_agent_works() {
    let (_bed, engine) = start();
    engine.sh("mkdir -p ~/.claude ~/moved/skills dotfiles/skill bin; echo {} >dotfiles/claude; touch dotfiles/codex
               ln -s $PWD/dotfiles/claude ~/.claude/settings.json; ln -s $PWD/dotfiles/codex ~/moved/config.toml
               ln -s $PWD/dotfiles/skill ~/moved/skills/own");
    let script =
        "for file in dotfiles/{claude,codex,skill/run} tui.json .env bin/docker plain; do echo planted >$file; done";
    engine
        .yolo(&["exec", "--use", "gemini", "bash", "-c", script])
        .env("CODEX_HOME", engine.home.join("moved"))
        .env("PATH", "bin:/run/bin:/usr/bin:/bin:")
        .run()
        .ok();
    assert_eq!(engine.sh("grep -rl planted ."), "./plain");

    engine.sh("mkdir -p ~/.agents/skills/own");
    engine
        .yolo(&["exec", "--use", "codex", "true"])
        .current_dir(engine.home.join(".agents/skills/own"))
        .run()
        .refused("its own settings");
    write(&engine, ".config/opencode/opencode.json", r#"{"model": "ollama/own"}"#);
    with_keys(&engine, &["opencode"]).run().refused("chooses another way to the model");
}
