//! The launcher, the image and the real Claude Code, on each real engine.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};
use yolo_tests::*;

const SESSION: &str = "11111111-2222-4333-8444-555555555555";
const BOTH_HOSTS: &str = "RUN: curl -sS https://allowed.example; curl -sS https://unlisted.example; echo uid=$(id -u)";

on_every_runtime!(
    claude_reaches_an_allowed_host_and_no_other,
    session_goes_from_host_to_sandbox_and_back,
    old_host_transcript_survives,
    workspace_is_writable_and_keeps_its_owner,
    agent_has_no_privilege_and_a_pids_limit,
    streams_and_exit_status_come_through,
    signal_reaches_the_agent,
    interactive_claude_needs_no_dialog_and_survives_resize_ctrl_z_and_ctrl_c,
    user_grants_and_the_log_outlives_the_sandbox;
    short: sandbox_is_gone_after_the_launcher_is_killed, each_promise_holds
);
on_every_other_docker!(each_promise_holds, streams_and_exit_status_come_through, signal_reaches_the_agent);

fn history(engine: &Engine) -> PathBuf {
    fs::read_dir(engine.home.join(".claude/projects")).unwrap().next().unwrap().unwrap().path()
}

fn background(engine: &Engine, script: &str) -> Child {
    Background::start(&mut engine.exec(script)).0
}

#[track_caller]
fn assert_only_the_allowed_host_answered(bed: &Bed, output: &str) {
    assert_contains(output, "hello from allowed.example");
    assert_contains(output, "resolve host: unlisted.example");
    assert_contains(output, "uid=");
    assert_lacks(output, "uid=0");
    assert_eq!(bed.web.lines("unlisted.example"), [""; 0]);
    assert!(!bed.resolver.saw("unlisted"));
}

fn claude_reaches_an_allowed_host_and_no_other(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    let output = engine.claude(&["--allow", "allowed.example", "-p", BOTH_HOSTS]).run().ok();
    assert_only_the_allowed_host_answered(bed, &output);
    engine.wait_until_no_container_is_left();
    assert_contains(&anthropic::conversations(bed)[0], "yolo allow example.com");
    assert!(bed.web.received(anthropic::HOST).iter().any(|request| request.header("x-api-key") == anthropic::KEY));
}

fn session_goes_from_host_to_sandbox_and_back(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    let mut host = [engine.host_claude(), engine.host_claude()];
    // The path has over 200 characters, so Claude Code ends the name of its history directory with a hash.
    let project = engine
        .project
        .join(if engine.kind == Kind::Apple { "a b,c \"é🙂\"" } else { "a b,c:d \"é🙂\"" })
        .join("x".repeat(200));
    engine.command("mkdir").arg("-p").arg(&project).run().ok();
    host[0].current_dir(&project).args(["--session-id", SESSION, "-p", "first-on-host"]).run().ok();
    engine.claude(&["--resume", SESSION, "-p", "second-in-sandbox"]).current_dir(&project).run().ok();
    host[1].current_dir(&project).args(["--resume", SESSION, "-p", "third-on-host"]).run().ok();
    let last = anthropic::conversations(bed).into_iter().rfind(|text| text.contains("third-on-host")).unwrap();
    assert_contains(&last, "first-on-host");
    assert_contains(&last, "second-in-sandbox");
}

fn old_host_transcript_survives(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    engine.host_claude().args(["--session-id", SESSION, "-p", "long ago"]).run().ok();
    let transcript = history(engine).join(format!("{SESSION}.jsonl"));
    sh(&format!("touch -d '60 days ago' {transcript:?}"));
    // Claude Code cleans up about five seconds into a run.
    engine.claude(&["--settings", r#"{"cleanupPeriodDays": 1}"#, "-p", "RUN: sleep 9"]).run().ok();
    assert!(transcript.exists());
}

fn workspace_is_writable_and_keeps_its_owner(_: &Bed, engine: &Engine) {
    engine.command("touch").arg("old").run().ok();
    let script = "echo x >>old && mkdir -p new/deep && git init -q && git status -s >/dev/null && touch ~/x && pwd";
    assert_eq!(engine.exec(script).run().ok(), engine.project.to_str().unwrap());
    for name in [".", "old", "new/deep"] {
        let metadata = fs::metadata(engine.project.join(name)).unwrap();
        assert_eq!(metadata.uid(), engine.uid, "{name}");
        assert_eq!(metadata.gid(), engine.uid, "{name}");
    }
}

fn agent_has_no_privilege_and_a_pids_limit(_: &Bed, engine: &Engine) {
    // Where the sandbox has no cgroup of its own, the user's other processes count against the limit too.
    let script =
        "grep -cE '^Cap.*0{16}$|^NoNewPrivs:.1' /proc/self/status; grep CapPrm /proc/1/status; cat /proc/1/comm
        touch ~/.program; chmod 4755 ~/.program 2>/dev/null; find ~/.program -perm /4000
        python3 -c 'import threading, time
try:
    for _ in range(99): threading.Thread(target=time.sleep, args=[60], daemon=True).start()
except RuntimeError: print(5 < threading.active_count() <= 40)'";
    let ran = engine.exec(script).env("YOLO_PIDS_LIMIT", "40").run();
    // Where the sandbox has no cgroup of its own, the kernel does not report that the limit was hit.
    assert!(
        ran.stderr.contains("limit of 40 processes") || [Kind::RootlessPodman, Kind::Apple].contains(&engine.kind),
        "{ran:?}"
    );
    assert_eq!(ran.ok(), "6\nCapPrm:\t0000000000000020\nyolo-init\nTrue");
}

fn streams_and_exit_status_come_through(_: &Bed, engine: &Engine) {
    let ran = engine.exec("tr a-z A-Z; echo error >/dev/stderr; exit 7").run_with_input("piped\n");
    // Ignore the warnings that rootless Podman prints on cgroup v1, and that yolo prints for an emulated VM.
    let stderr: Vec<_> =
        ran.stderr.lines().filter(|line| !line.contains("Resource limits") && !line.contains("KVM")).collect();
    assert_eq!(ran.status, 7);
    assert_eq!(ran.stdout, "PIPED\n");
    assert_eq!(stderr, ["error"]);
    assert_eq!(engine.yolo(&["exec", "--", "no-such-program"]).run().status, 127);
}

fn signal_reaches_the_agent(_: &Bed, engine: &Engine) {
    let mut yolo = background(engine, "trap 'exit 42' TERM; echo ready; sleep 600 & wait");
    kill(Pid::from_raw(yolo.id() as i32), Signal::SIGTERM).unwrap();
    assert_eq!(yolo.wait().unwrap().code(), Some(42));
}

#[test]
fn agent_that_ignores_a_hang_up_is_killed_and_its_last_work_crosses() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let script = "trap 'echo last >notes' HUP; echo ready; while :; do sleep 1 & wait; done";
    // The tests themselves may run under `nohup`.
    let args = ["--default-signal=HUP", "yolo", "exec", "bash", "-c", script];
    let mut yolo = Background::start(engine.command("env").args(args)).0;
    kill(Pid::from_raw(yolo.id() as i32), Signal::SIGHUP).unwrap();
    eventually("the session has ended", || yolo.try_wait().unwrap().is_some());
    assert_eq!((yolo.wait().unwrap().code(), engine.sh("cat notes")), (Some(137), "last".into()));
}

/// A terminal that closes sends more than one, and some of these come after the agent has ended.
#[test]
fn repeated_hang_up_does_not_cut_the_last_passes_short() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let mut yolo = background(&engine, "trap 'echo last >notes; exit 42' HUP; echo ready; sleep 600 & wait");
    let start = Instant::now();
    while start.elapsed().as_millis() < 500 && yolo.try_wait().unwrap().is_none() {
        kill(Pid::from_raw(yolo.id() as i32), Signal::SIGHUP).unwrap();
        thread::sleep(Duration::from_millis(1));
    }
    assert!(yolo.wait().unwrap().code().is_some());
    assert_eq!(engine.sh("cat notes"), "last");
}

#[test]
fn session_under_nohup_outlasts_a_hang_up() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let script = "trap 'exit 1' HUP; trap 'exit 42' TERM; echo ready; sleep 600 & wait";
    let mut yolo = Background::start(engine.command("nohup").args(["yolo", "exec", "bash", "-c", script])).0;
    for signal in [Signal::SIGHUP, Signal::SIGTERM] {
        kill(Pid::from_raw(yolo.id() as i32), signal).unwrap();
    }
    assert_eq!(yolo.wait().unwrap().code(), Some(42));
}

fn sandbox_is_gone_after_the_launcher_is_killed(_: &Bed, engine: &Engine) {
    let mut yolo =
        background(engine, "mkdir -p ~/locked/in; chmod 0 ~/locked; trap '' TERM HUP; echo ready; sleep 600");
    assert!(!engine.containers().is_empty());
    yolo.kill().and_then(|()| yolo.wait()).unwrap();
    engine.wait_until_no_container_is_left();
    engine.yolo(&["review"]).run().ok();
}

fn interactive_claude_needs_no_dialog_and_survives_resize_ctrl_z_and_ctrl_c(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    let tmux = Tmux::start(&engine.portable(&engine.claude(&[])));
    tmux.expect("bypass permissions on");
    tmux.resize(140, 30);
    tmux.expect(&"─".repeat(130));
    tmux.send("C-z");
    // What is typed while it is suspended may be lost.
    eventually("Claude Code takes input", || {
        tmux.send("C-u");
        tmux.send("typed");
        std::thread::sleep(std::time::Duration::from_millis(500));
        tmux.screen().lines().any(|line| line.starts_with('❯') && line.contains("typed"))
    });
    // Ctrl-C clears the input line.
    tmux.send("C-c");
    for (line, answer) in [("RUN: echo $((6 * 7))", "RESULT: 42"), ("/exit", "exit status 0")] {
        tmux.enter(line);
        tmux.expect(answer);
    }
}

fn user_grants_and_the_log_outlives_the_sandbox(bed: &Bed, engine: &Engine) {
    let script = "curl -s https://unlisted.example; echo ready; until [ -e go ]; do sleep 0.1; done
                  rm -f /run/yolo/log/* /yolo/private/log/*; curl -sf https://unlisted.example";
    let mut yolo = background(engine, script);
    assert_eq!(engine.yolo(&["policy", "unlisted.example"]).run().status, 1);
    engine.yolo(&["allow", "unlisted.example", "--save"]).run().ok();
    bed.write("home/project/go", "");
    assert!(yolo.wait().unwrap().success());
    let log = engine.yolo(&["log", "--json"]).run().ok();
    assert_contains(&log, r#""permit":"yolo allow unlisted.example""#);
    assert_contains(&log, "GET /");
    assert_contains(&engine.yolo(&["policy", "unlisted.example"]).run().ok(), "saved.toml");
    engine.yolo(&["deny", "unlisted.example"]).run().ok();
    assert_ne!(engine.exec("curl -sf https://unlisted.example").run().status, 0);
    assert_eq!(bed.web.received("unlisted.example").len(), 1);
}

fn each_promise_holds(bed: &Bed, engine: &Engine) {
    Promises::prepare(bed, engine)
        .check(|flags, script| engine.yolo(&[flags, &["exec", "bash", "-c", script]].concat()));
    engine.wait_until_no_container_is_left();
    // This takes a minute in an emulated VM, so only `just test-all` runs it there.
    if engine.kind != Kind::Vm {
        claude_reaches_an_allowed_host_and_no_other(bed, engine);
    }
}

#[test]
#[ignore = "`just test-all` runs it"]
fn agents_home_at_root_runs_nothing_as_root_in_a_vm() {
    let (_bed, engine) = Engine::with_bed(Kind::Vm);
    sh("mount -t tmpfs -o uid=4242 tmpfs /root");
    // sshd runs one more command as the VM powers off.
    let mut yolo = engine.exec("mkdir ~/.ssh; echo \"touch $PWD/ran\" | tee ~/.ssh/rc ~/.bashrc");
    yolo.env("HOME", "/root").env("XDG_STATE_HOME", engine.home.join(".local/state")).run().ok();
    assert_eq!(engine.sh("ls"), "");
}

#[test]
fn apple_is_checked_and_what_it_cannot_mount_is_named() {
    let (_bed, engine) = Engine::with_bed(Kind::Apple);
    engine.exec("echo ran").env("STAND_IN_VERSION", "0.11.0").run().refused("1.0 or later");
    engine.sh("rm ~/.container-service");
    assert_eq!(engine.exec("echo ran").run().ok(), "ran");
    engine.sh("mkdir ../a,b:c; touch ../file");
    engine.yolo(&["--mount", "../a,b:c", "exec", "true"]).run().refused("colon and a comma");
    engine.yolo(&["--mount", "../file", "exec", "true"]).run().refused("mount a directory");
}

/// Returns the `docker run` command from the documentation, with `flags` added.
fn plain_docker_run(engine: &Engine, flags: &[&str]) -> Command {
    let docs = include_str!("../../docs/reference/yolo-init.md");
    let documented =
        docs.split_whitespace().filter(|word| word.starts_with("--cap-") || word.starts_with("--security-opt="));
    let mut docker = engine.client();
    docker.args(["run", "--rm"]).args(documented.collect::<std::collections::BTreeSet<_>>()).args(flags);
    docker.args(["--env=YOLO_EXTRA_DOMAINS=allowed.example", "--env=ANTHROPIC_API_KEY"]).arg(engine.image());
    docker.env("ANTHROPIC_API_KEY", anthropic::KEY);
    docker
}

#[test]
fn plain_docker_run_works_on_the_bridge_and_on_a_user_defined_network() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    anthropic::serve(&bed);
    engine.client().args(["network", "create", "compose"]).run();
    for flags in [&["--network=bridge"][..], &["--network=compose", "--env=YOLO_USER=4242:4242"]] {
        let output =
            plain_docker_run(&engine, flags).args(["--dangerously-skip-permissions", "-p", BOTH_HOSTS]).run().ok();
        assert_only_the_allowed_host_answered(&bed, &output);
    }
    engine.client().args(["network", "rm", "compose"]).run().ok();
}

#[test]
fn documented_dockerfile_puts_another_image_behind_the_firewall() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let recipe = include_str!("../../docs/reference/yolo-init.md")
        .split("```")
        .find_map(|block| block.strip_prefix("dockerfile"));
    let recipe =
        recipe.unwrap().replace("localhost/yolo:TAG", &engine.image()).replace("debian:trixie-slim", BASE_IMAGE);
    engine.client().args(["build", "--tag=own", "-"]).run_with_input(&recipe).ok();
    let script = "id -un; for host in allowed unlisted; do head -n 1 </dev/tcp/$host.example/8080; done";
    let run = [
        "run",
        "--rm",
        "--cap-add=NET_ADMIN",
        "--env=YOLO_EXTRA_DOMAINS=allowed.example:8080",
        "own",
        "bash",
        "-c",
        script,
    ];
    assert_eq!(engine.client().args(run).run().stdout, "dev\nhello\n");
    assert!(!bed.resolver.saw("unlisted"));
}

#[test]
fn dockers_own_resolver_is_no_way_round_the_gate() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.client().args(["network", "create", "compose"]).run();
    let flags = ["--detach", "--name=box", "--network=compose", "--entrypoint=yolo-init"];
    plain_docker_run(&engine, &flags).args(["run", "--", "sleep", "600"]).run().ok();
    let enter = |args: &[&str]| engine.client().args(["exec", "box", "yolo-init", "enter", "--"]).args(args).run();
    eventually("the sandbox is up", || enter(&["true"]).status == 0);
    let ask_its_real_ports = r"
import socket, contextlib
question = b'\0\1\1\0\0\1\0\0\0\0\0\0\6secret\7example\0\0\1\0\1'
for table, kind, prefix in [('udp', socket.SOCK_DGRAM, b''), ('tcp', socket.SOCK_STREAM, bytes([0, len(question)]))]:
    port = next(line.split()[1][9:] for line in open('/proc/net/' + table) if line.split()[1].startswith('0B00007F'))
    with socket.socket(type=kind) as s, contextlib.suppress(OSError):
        s.settimeout(5); s.connect(('127.0.0.11', int(port, 16))); s.send(prefix + question); s.recv(99)";
    enter(&["python3", "-c", ask_its_real_ports]).ok();
    assert_contains(&enter(&["curl", "-sS", "https://allowed.example"]).ok(), "hello");
    assert!(!bed.resolver.saw("secret"));

    let pid = engine.client().args(["inspect", "--format={{.State.Pid}}", "box"]).run().ok();
    assert_contains(&sh(&format!("nsenter --net --target {pid} iptables -t nat -S")), "DOCKER_OUTPUT -d 127.0.0.11");
    engine.client().args(["rm", "--force", "box"]).run().ok();
    engine.client().args(["network", "rm", "compose"]).run().ok();
}

#[test]
fn plain_docker_run_without_the_flags_fails_closed() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.client().args(["run", "--rm", &engine.image(), "--version"]).run().refused("--cap-add=NET_ADMIN");
}

#[test]
#[ignore = "`just test-all` runs it"]
fn what_root_lands_in_a_users_workspace_is_that_users() {
    let (_bed, engine) = Engine::with_bed(Kind::Podman);
    sh(&format!("cd {:?}; touch theirs; chown 1000:1000 theirs; chown 5000:5000 .; chmod 755 .", engine.project));
    engine.exec("touch new && rm -f theirs").run().ok();
    assert_eq!(fs::metadata(engine.project.join("new")).unwrap().uid(), 5000);
    assert!(!engine.project.join("theirs").exists());
}

#[test]
#[ignore = "`just test-all` runs it"]
fn project_in_roots_directory_works_with_a_home_elsewhere() {
    let (bed, engine) = Engine::with_bed(Kind::Podman);
    sh(&format!("cd {:?}; mkdir -m 700 root root/project; touch root/key; mount --bind root /root", bed.path()));
    let ran = engine.exec("touch new; ls /root /root/key").current_dir("/root/project").run();
    assert!(bed.path().join("root/project/new").exists(), "{}", ran.stderr);
    assert_eq!(ran.stdout, "");
}

#[test]
fn sandbox_sees_this_history_and_nothing_else_of_the_host() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.exec("true").run().ok();
    let memory = history(&engine).join("memory/MEMORY.md");
    let plant = format!(
        "cd; mkdir .claude/projects/other $(dirname {memory:?}); echo marker | tee key .claude/projects/other/a; echo mine >{memory:?}"
    );
    engine.command("sh").args(["-c", &plant]).run().ok();
    let script = format!("grep -rl marker ~; env | grep marker; cat {memory:?}; echo planted >{memory:?}");
    assert_eq!(engine.exec(&script).env("GH_TOKEN", "marker").env("MY_SECRET", "marker").run().ok(), "mine");
    assert_eq!(fs::read_to_string(memory).unwrap(), "mine\n");
}

#[test]
fn incognito_shares_and_keeps_no_history() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    anthropic::serve(&bed);
    assert_eq!(engine.claude(&["incognito", "-p", "RUN: touch made; echo done"]).run().ok(), "RESULT: done");
    assert!(engine.project.join("made").exists());
    assert!(!engine.home.join(".claude").exists());
    assert_eq!(engine.sh("find ~/.local/state/yolo -path '*/homes' -o -name '*.jsonl'"), "");
}

#[test]
fn users_policy_counts_and_the_projects_does_not() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    bed.write("home/.config/yolo/config.toml", "network.allow = ['allowed.example']");
    bed.write("home/project/.yolo.toml", "network.allow = ['unlisted.example']");
    let ran = engine.exec(&format!("{} 2>&1", BOTH_HOSTS.replace("RUN:", "exec 2>&1;"))).run();
    assert_contains(&ran.stderr, ".yolo.toml is not trusted");
    assert_only_the_allowed_host_answered(&bed, &ran.stdout);
}

#[test]
fn launcher_names_what_is_wrong_before_it_starts_anything() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    for directory in [&engine.home, bed.path(), "/".as_ref(), "/usr/local".as_ref()] {
        engine.exec("echo ran").current_dir(directory).run().refused("can't be a workspace");
    }
    engine.yolo(&["--allow", "a..b"]).run().refused("--allow: bad entry \"a..b\"");
    engine.exec("echo ran").env("PATH", "/nowhere").run().refused("no engine answers");
    let ran = engine.exec("echo ran").env("YOLO_BASE_IMAGE", "localhost/missing").run();
    ran.refused("set YOLO_BASE_IMAGE");
}

#[test]
fn image_has_its_tools_and_allows_its_registries() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let tools = "for tool in claude node npm git gh rg fd fzf jq curl vim pip cc make; do $tool --version || exit; done
                 tmux -V && python3 -m venv /tmp/venv && ! command -v sudo";
    engine.exec(tools).run().ok();
    let registry = engine.exec("npm config get registry").run().ok();
    bed.resolver.set(registry.split('/').nth(2).unwrap(), &[SERVICES]);
    assert_starts_with(&engine.exec(&format!("curl -sS {registry}")).run().ok(), "hello from");
}

#[test]
fn output_is_whole_when_yolo_returns_and_its_loss_ends_the_command_or_is_named() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let count = "yolo exec -- sh -c 'seq 200000; seq 5 >/dev/stderr; exit 7' >../out 2>../errors || echo $?; cat ../out ../errors | wc -l";
    assert_eq!(engine.sh(count), "7\n200005");
    let endless = "yolo exec -- sh -c 'while :; do echo line >/dev/stdout; done' | head -n 1; echo ${PIPESTATUS[0]}";
    assert_eq!(engine.sh(endless), "line\n141");
    engine.command("sh").args(["-c", "yolo exec echo lost >/dev/full"]).run().refused("No space left");
    engine.wait_until_no_container_is_left();
}
