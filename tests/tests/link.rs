//! The one stream between the host and a sandbox, and the processes at its ends.

use std::{fs, process::Stdio};
use yolo_tests::*;

const TOKEN: &str = concat!("ghp_", "aB3aB3aB3aB3aB3aB3aB3aB3aB3aB3aB3aB3");

/// It prints a line, and a second once the host that it was allowed is closed.
const UNTIL_DENIED: &str = "curl -sf https://allowed.example >/dev/null; echo ready
    while curl -sf https://allowed.example >/dev/null; do sleep 0.1; done; echo closed";

fn container(engine: &Engine) -> String {
    engine.containers().pop().unwrap()
}

#[test]
fn agent_cannot_reach_the_link_or_the_spawner() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let script = r#"for socket in /yolo/private/link/socket /run/yolo/control/{socket,spawner}; do
            python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' $socket 2>&1 | tail -n 1
        done
        for pid in $(pgrep -f 'yolo-init (link|spawne[r])'); do
            kill -0 $pid 2>/dev/null && echo signalled; head -c 1 /proc/$pid/environ 2>/dev/null; ls /proc/$pid/fd 2>/dev/null
        done
        pgrep -cf 'yolo-init (link|spawne[r])'; id -ru; ls /proc/$$/fd | xargs"#;
    let refused = "PermissionError: [Errno 13] Permission denied\n".repeat(3);
    // The link, the spawner, and the parents of the copy and of the agent.
    assert_starts_with(&engine.exec(script).run().ok(), &format!("{refused}4\n{}\n0 1 2", engine.uid));
}

/// Each of its children is the agent's for a moment before its exec.
#[test]
fn spawner_has_no_credential() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh(&format!("echo API_TOKEN={TOKEN} >.env"));
    let policy = bed.write("policy.toml", "credentials.API_TOKEN.hosts = ['allowed.example']");
    let mut yolo = engine.claude(&["exec", "--", "bash", "-c", "echo; cat"]);
    let session = Background::start(yolo.env("YOLO_POLICY", policy));
    let environment = |pattern: &str| {
        let pid = engine
            .sh(&format!("docker top {} -o pid,args | grep -m 1 '{pattern}' | cut -d ' ' -f 1", container(&engine)));
        fs::read_to_string(format!("/proc/{pid}/environ")).unwrap()
    };
    let spawners = environment("yolo-init spawner");
    assert_contains(&spawners, "YOLO_USER=");
    [TOKEN, anthropic::KEY].iter().for_each(|secret| assert_lacks(&spawners, secret));
    session.finish().ok();
}

#[test]
fn large_transfer_delays_no_deny() {
    let (_bed, engine) = Engine::with_bed(Kind::Apple);
    // No one reads the output and the agent reads no input, so both stay full. Nothing but the link leads in.
    let script = format!("yes & {{ {UNTIL_DENIED}; }} >state; sleep 600");
    let mut yolo = engine.yolo(&["--allow", "allowed.example", "exec", "--", "bash", "-c", &script]);
    let mut session = yolo.stdin(fs::File::open("/dev/zero").unwrap()).stdout(Stdio::piped()).spawn().unwrap();
    let state = || fs::read_to_string(engine.project.join("state")).unwrap_or_default();
    eventually("the agent has started", || state() == "ready\n");
    engine.yolo(&["deny", "allowed.example"]).env("PATH", "/nowhere").run().ok();
    eventually("the host is closed", || state() == "ready\nclosed\n");
    drop(session.stdout.take());
    sh(&format!("kill {}", session.id()));
    assert_eq!(session.wait().unwrap().code(), Some(143));
}

#[test]
fn deny_holds_while_the_launcher_is_stopped() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let script = format!("{UNTIL_DENIED}; touch /tmp/closed; cat");
    let session = Background::start(&mut engine.yolo(&["--allow", "allowed.example", "exec", "bash", "-c", &script]));
    sh(&format!("kill -STOP {}", session.0.id()));
    engine.yolo(&["deny", "allowed.example"]).run().ok();
    let is_closed = || engine.client().args(["exec", &container(&engine), "ls", "/tmp/closed"]).run().status == 0;
    eventually("the host is closed", is_closed);
    sh(&format!("kill -CONT {}", session.0.id()));
    assert_eq!(session.finish().ok(), "closed");
}

#[test]
fn list_and_allow_do_not_run_the_engine_for_a_sandbox_that_has_its_holder() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    for name in ["one", "two", "three"] {
        engine.yolo(&["create", name]).run().ok();
    }
    engine.sh("mkdir ~/bin; printf '#!/bin/sh\necho $1 >>~/asked; exec /usr/bin/docker \"$@\"' >~/bin/docker; chmod +x ~/bin/*");
    let calls = |args: &[&str]| {
        engine.sh(": >~/asked");
        let printed = engine.yolo(args).env("PATH", format!("{}/bin:/usr/bin", engine.home.display())).run().ok();
        (printed.matches("running").count(), engine.sh("cat ~/asked"))
    };
    assert_eq!([calls(&["list"]), calls(&["allow", "unlisted.example"])], [(3, String::new()), (0, String::new())]);
    engine.yolo(&["shell", "two", "--", "curl", "-sf", "https://unlisted.example"]).run().ok();
    assert_eq!(bed.web.received("unlisted.example").len(), 1);
    engine.yolo(&["stop", "one", "two"]).run().ok();
    assert_eq!(calls(&["list"]), (1, "ps".to_owned()));
}

#[test]
fn link_that_an_agent_left_does_not_move_a_mount() {
    let (_bed, engine) = Engine::with_bed(Kind::Apple);
    engine.sh("mkdir -p ~/shared/data; echo mine >~/shared/data/file");
    engine.exec("mkdir ~/shared; ln -s /etc/yolo/policy.d ~/shared/data; chmod +t ~/shared").run().ok();
    let mut yolo = engine.yolo(&[
        "--mount",
        "../shared/data",
        "exec",
        "bash",
        "-c",
        "cat ~/shared/data/file /etc/yolo/policy.d/file",
    ]);
    let ran = yolo.run();
    assert_eq!((&*ran.stdout, ran.status), ("mine\n", 1), "{ran:?}");
}

#[test]
fn work_beside_the_workspace_reaches_the_host_from_a_volume_even_after_a_crash() {
    let (_bed, engine) = Engine::with_bed(Kind::Apple);
    let script = "echo idea >../notes.md; mkdir -p ~/.local/bin; printf '#!/bin/sh\nexit 1' >~/.local/bin/tar; chmod +x ~/.local/bin/tar
                  echo; cat";
    let mut session = Background::start(&mut engine.exec(script));
    session.0.kill().and_then(|()| session.0.wait()).unwrap();
    assert_contains(&engine.yolo(&["clean"]).run().stderr, "may have work that has not reached you");
    engine.exec("true").run().ok();
    assert_contains(&engine.yolo(&["clean"]).run().stderr, "beside the workspace, so that is kept");
    assert_eq!(engine.sh("cat ~/.local/state/yolo/projects/*/outside/*/notes.md"), "idea");
    assert_eq!(engine.volumes(), [""; 0]);
}

#[test]
fn home_that_is_on_the_host_stays_in_use_where_new_ones_are_volumes() {
    let (_bed, engine) = Engine::with_bed(Kind::Apple);
    engine.exec("echo kept >~/.note").env("YOLO_RUNTIME", "docker").run().ok();
    assert_eq!(engine.exec("cat ~/.note").run().ok(), "kept");
    assert_eq!(engine.volumes(), [""; 0]);
}

#[test]
fn session_on_a_remote_engine_is_owed_a_deny_and_ends_with_its_launcher() {
    let (_bed, engine) = Engine::with_bed(Kind::RemoteDocker);
    let script = format!("{UNTIL_DENIED} >state; sleep 600");
    let mut session =
        Background::start(&mut engine.yolo(&["--allow", "allowed.example", "exec", "bash", "-c", &script]));
    engine.line().cut();
    assert_contains(&engine.yolo(&["deny", "allowed.example"]).run().stderr, "may still reach allowed.example");
    engine.line().mend();
    eventually("the host is closed", || engine.project.join("state").exists());
    session.0.kill().and_then(|()| session.0.wait()).unwrap();
    engine.wait_until_no_container_is_left();
    engine.yolo(&["review"]).run().ok();
}
