//! Settings of the project's and of the host's that must hold in a sandbox, or must not.

use std::io::{BufRead, BufReader, Write};
use yolo_tests::*;

#[test]
fn claude_codes_own_sandbox_is_neither_required_nor_warned_of() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    anthropic::serve(&bed);
    let required = r#"{"sandbox": {"enabled": true, "failIfUnavailable": true, "allowUnsandboxedCommands": false}}"#;
    for settings in [required, r#"{"sandbox": {"enabled": true}}"#] {
        engine.sh(&format!(
            "mkdir -p .claude ~/.claude; echo '{settings}' | tee {{.,~}}/.claude/settings.json .claude/settings.local.json"
        ));
        let ran = engine.claude(&["--settings", settings, "-p", "RUN: echo ran"]).run();
        assert_eq!(ran.stderr, "", "{settings}");
        assert_eq!(ran.ok(), "RESULT: ran");
    }
}

#[test]
fn sandbox_keeps_the_hosts_local_time() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let script = "date -d @1500000000 +%H:%M; git log -1 --date=format-local:%z --format=%ad
                  node -p 'new Date(1500000000000).toTimeString().slice(0, 5)'
                  python3 -c 'import time; print(time.strftime(\"%H:%M\", time.localtime(1500000000)))'";
    // The bed has an /etc of its own.
    sh("ln -sf /usr/share/zoneinfo/Asia/Kathmandu /etc/localtime; cp /usr/share/zoneinfo/Asia/Tokyo /run/zone");
    let of_host = "08:25\n+0545\n08:25\n08:25";
    assert_eq!(engine.exec(script).run().ok(), of_host);
    for (zone, time, offset) in [
        ("Asia/Kolkata", "08:10", "+0530"),
        (":/etc/localtime", "08:25", "+0545"),
        ("/run/zone", "11:40", "+0900"),
        ("JST-9", "11:40", "+0900"),
        ("", "02:40", "+0000"),
    ] {
        assert_eq!(
            engine.exec(script).env("TZ", zone).run().ok(),
            format!("{time}\n{offset}\n{time}\n{time}"),
            "{zone}"
        );
    }
    // A name that the host has and the image lacks.
    sh("mkdir /run/zones; cp /run/zone /run/zones/Renamed");
    assert_eq!(engine.exec("date +%z").envs([("TZDIR", "/run/zones"), ("TZ", "Renamed")]).run().ok(), "+0900");

    engine.yolo(&["create", "branch"]).run().ok();
    assert_eq!(engine.yolo(&["shell", "branch", "--", "bash", "-c", script]).run().ok(), of_host);
}

#[test]
fn permission_mode_that_the_caller_names_wins() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    anthropic::serve(&bed);
    for (file, flags) in [
        ("planned", &["--permission-mode", "plan"][..]),
        ("unasked", &["--permission-mode=default"]),
        ("bypassed", &["--permission-mode", "bypassPermissions"]),
        ("usual", &[]),
    ] {
        assert_contains(&engine.claude(&["-p", &format!("RUN: touch {file}")]).args(flags).run().stdout, "RESULT");
    }
    assert_eq!(engine.sh("ls"), "bypassed\nusual");

    // These are the flags and the message of the Agent SDK, when it has a `canUseTool`.
    let flags = [
        "--input-format",
        "stream-json",
        "--output-format",
        "stream-json",
        "--verbose",
        "--permission-mode=default",
        "--permission-prompt-tool",
        "stdio",
    ];
    let mut sdk = Background::start(
        engine
            .command("sh")
            .args(["-c", "echo; exec yolo \"$@\"", "sh"])
            .args(flags)
            .env("ANTHROPIC_API_KEY", anthropic::KEY),
    );
    let message = r#"{"type": "user", "message": {"role": "user", "content": "RUN: touch asked"}}"#;
    writeln!(sdk.0.stdin.as_ref().unwrap(), "{message}").unwrap();
    let mut lines = BufReader::new(sdk.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
    assert_contains(
        &lines.find(|line| line.contains("can_use_tool") || line.contains("RESULT")).unwrap(),
        "can_use_tool",
    );
    sdk.finish();
    assert_eq!(engine.sh("ls"), "bypassed\nusual");
}
