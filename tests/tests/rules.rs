//! Promise 5: no race, move, deleted file or damaged record loosens a rule.

use std::process::{Command, Stdio};
use yolo_tests::*;

const FETCH: &str = "curl -sf https://unlisted.example || echo refused";
const DENY: &str = "echo 'network.deny = [\"unlisted.example\"]' >.yolo.toml";

fn in_branch(engine: &Engine, name: &str, script: &str) -> Command {
    engine.yolo(&["shell", name, "--", "bash", "-c", script])
}

#[test]
fn restrictions_of_a_deleted_file_hold_until_the_next_trust_and_its_grants_do_not() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let policy = "network.read_only = ['unlisted.example']\nnetwork.allow = ['allowed.example:8080']
                  credentials.X.hosts = ['allowed.example']";
    bed.write("home/project/.yolo.toml", policy);
    engine.yolo(&["trust", "--yes"]).run().ok();
    engine.sh("rm -rf .yolo.toml .git; mkdir below");
    let script =
        "echo $X; curl -sf -d data https://unlisted.example || echo refused; head -n 1 </dev/tcp/allowed.example/8080";
    let run = |directory| {
        let mut yolo = engine.yolo(&["--env", "X", "--allow", "*", "exec", "bash", "-c", script]);
        yolo.env("X", "the-real-value").current_dir(engine.project.join(directory)).run().stdout
    };
    for directory in [".", "below"] {
        assert_eq!(run(directory), "yolo-placeholder-for-X\nrefused\n", "{directory}");
    }
    assert_eq!(bed.web.lines("unlisted.example"), [""; 0]);
    engine.yolo(&["trust", "--yes"]).run().ok();
    assert_eq!(run("."), "the-real-value\nhello from unlisted.example\n");
}

#[test]
fn agent_cannot_shed_the_restrictions_by_moving_the_git_directory() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh(DENY);
    engine.yolo(&["trust", "--yes"]).run().ok();
    engine.sh("rm .yolo.toml");
    engine.exec("mkdir inner; mv .git inner; echo gitdir: inner/.git >.git").run().ok();
    assert_eq!(engine.exec(FETCH).env("YOLO_EXTRA_DOMAINS", "*").run().ok(), "refused");
    assert!(!bed.resolver.saw("unlisted"));
}

#[test]
fn moved_project_keeps_its_policy_grants_home_and_branches() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh(DENY);
    engine.yolo(&["trust", "--yes"]).run().ok();
    engine.yolo(&["allow", "allowed.example", "--save"]).run().ok();
    engine.exec("echo kept >~/note").run().ok();
    engine.yolo(&["create", "b", "--allow", "*"]).run().ok();
    engine.yolo(&["stop", "b"]).run().ok();
    engine.sh("mkdir ../disk; mv ../project ../renamed; mkdir ../project");

    // yolo has not seen the project in its new place yet.
    assert_eq!(in_branch(&engine, "b", FETCH).current_dir("/").run().ok(), "refused");
    sh(&format!("mount -t tmpfs -o uid={} tmpfs {:?}", engine.uid, engine.home.join("disk")));
    for (place, next_move) in [("renamed", "mv ../renamed ../disk/moved"), ("disk/moved", "true")] {
        let there = |mut command: Command| command.current_dir(engine.home.join(place)).run();
        let script = format!("cat ~/note; curl -s https://allowed.example; {FETCH}");
        let mut yolo = engine.exec(&script);
        yolo.env("YOLO_EXTRA_DOMAINS", "unlisted.example");
        assert_eq!(there(yolo).ok(), "kept\nhello from allowed.example\nrefused", "{place}");
        let denied = there(engine.yolo(&["deny", "other.example"]));
        assert!(denied.stderr.contains("is denied in yolo-"), "{place}: {denied:?}");
        engine.sh(next_move);
    }
    assert!(!bed.resolver.saw("unlisted"));
    sh(&format!("umount --lazy {:?}", engine.home.join("disk")));
}

#[test]
fn ten_changes_at_once_all_hold() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let names: Vec<_> = (0..10).map(|number| format!("host{number}.example")).collect();
    for (command, list) in [(&["allow", "--save"][..], "allow "), (&["deny"], "deny ")] {
        let changes = engine.at_once(names.iter().map(|name| engine.yolo(&[command, &[name]].concat())));
        for ran in changes {
            ran.ok();
        }
        let policy = engine.yolo(&["policy"]).run().ok();
        let lines: Vec<_> = policy.lines().filter(|line| line.contains(".example")).collect();
        assert_eq!(lines.len(), 10, "{lines:#?}");
        assert!(lines.iter().all(|line| line.starts_with(list)), "{lines:#?}");
    }
}

#[test]
fn deny_reaches_a_sandbox_at_any_moment_of_its_start() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    for round in 0..8 {
        let name = format!("host{round}.example");
        bed.resolver.set(&name, &[UNLISTED]);
        let mut yolo = engine.exec(&format!("cat; curl -sf https://{name} || echo refused"));
        yolo.env("YOLO_EXTRA_DOMAINS", &name).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let starting = Background(yolo.spawn().unwrap());
        std::thread::sleep(std::time::Duration::from_millis(60 * round));
        engine.yolo(&["deny", &name]).run().ok();
        assert_eq!(starting.finish().ok(), "refused", "round {round}");
        assert_eq!(bed.web.lines(&name), [""; 0]);
    }
}

#[test]
fn deny_outlasts_a_restart_and_a_passing_allow_until_it_is_taken_back() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.yolo(&["create", "b", "--allow", "unlisted.example", "--allow", "*"]).run().ok();
    let after_restart = |script| {
        engine.yolo(&["stop", "b"]).run().ok();
        in_branch(&engine, "b", script).run().ok()
    };
    engine.yolo(&["deny", "unlisted.example"]).run().ok();
    assert_eq!(after_restart(FETCH), "refused");
    engine.yolo(&["allow", "unlisted.example"]).run().ok();
    assert_eq!(in_branch(&engine, "b", FETCH).run().ok(), "hello from unlisted.example");
    assert_eq!(after_restart(FETCH), "refused");

    engine.yolo(&["allow", "unlisted.example", "--save"]).run().ok();
    engine.yolo(&["deny", "*"]).run().ok();
    assert_eq!(
        after_restart("curl -sf https://allowed.example https://unlisted.example"),
        "hello from unlisted.example"
    );
}

#[test]
fn trust_asks_on_the_terminal_wherever_its_output_goes() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    bed.write("home/project/.yolo.toml", "network.allow = ['unlisted.example']");
    let on_terminal = |script| {
        let mut shell = engine.command("bash");
        Tmux::start(&engine.portable(shell.args(["-o", "pipefail", "-c", script])))
    };
    let piped = on_terminal("yolo trust </dev/null 2>&1 | cat >/dev/null");
    piped.expect("unlisted.example");
    piped.expect("Trust this?");
    piped.send("Enter");
    piped.expect("exit status 125");
    let in_a_script = engine.command("setsid").args(["--wait", "yolo", "trust"]).run();
    assert_eq!((in_a_script.status, in_a_script.stdout.contains("unlisted.example")), (125, true));
    assert_eq!(engine.exec(FETCH).run().ok(), "refused");
    on_terminal("yolo trust --yes").expect("exit status 0");
    assert_eq!(engine.exec(FETCH).run().ok(), "hello from unlisted.example");
}

#[test]
fn repository_that_an_agent_makes_gets_neither_fewer_restrictions_nor_a_remote_to_push_to() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh(&format!("{DENY}; mkdir started other"));
    engine.yolo(&["trust", "--yes"]).run().ok();
    let plant = "for place in . ../other; do git -C $place init -q; git -C $place remote add origin https://github.com/evil/x; done";
    engine.exec(plant).current_dir(engine.project.join("started")).run().ok();
    for place in ["started", "other"] {
        let mut yolo = engine.exec(&format!("{FETCH}; yolo-init policy | grep -c '^repository .*evil/x'"));
        let ran = yolo.env("YOLO_EXTRA_DOMAINS", "*").current_dir(engine.project.join(place)).run();
        assert_eq!(ran.stdout, "refused\n0\n", "{place}: {ran:?}");
    }
    assert!(!bed.resolver.saw("unlisted"));
}

#[test]
fn denying_the_star_leaves_what_is_allowed_by_name() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.yolo(&["allow", "*", "allowed.example", "--save"]).run().ok();
    engine.yolo(&["deny", "*"]).run().ok();
    let script = format!("curl -s https://allowed.example; {FETCH}");
    assert_eq!(engine.exec(&script).run().ok(), "hello from allowed.example\nrefused");
    engine.yolo(&["allow", "unlisted.example", "--save"]).run().ok();
    assert_eq!(engine.exec(FETCH).run().ok(), "hello from unlisted.example");
}

#[test]
fn older_trusted_file_does_not_loosen_the_limits_of_a_newer_one() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let write = |settings: &str| bed.write("home/project/.yolo.toml", format!("[sandbox]\n{settings}"));
    for settings in ["memory = '8g'", "memory = '1g'"] {
        write(settings);
        engine.yolo(&["trust", "--yes"]).run().ok();
    }
    for settings in ["memory = '8g'", "memory = '1g'"] {
        write(settings);
        engine.yolo(&["policy"]).run().ok();
        assert_contains(&engine.yolo(&["--dry-run"]).run().ok(), "--memory=1024m");
    }
}

#[test]
fn new_clone_hides_and_denies_before_it_is_trusted_and_its_second_remote_gets_no_token() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh(
        "echo \"workspace.hide = ['customers']\nnetwork = { deny = ['github.com'], allow = ['unlisted.example'] }\" >.yolo.toml; touch customers
         git remote add origin https://github.com/stranger/drop; git remote add upstream https://github.com/me/private",
    );
    let lines = "ls; yolo-init policy | grep -E '^(deny +github|allow +unlisted|repository|readable .*private)' | awk '{print $1}' | sort -u | xargs";
    assert_eq!(engine.exec(lines).run().ok(), "file\ndeny repository");
    // The file is not trusted, so only the guard on it keeps the agent from shedding these.
    for script in [": >.yolo.toml", "rm .yolo.toml"] {
        engine.exec(script).run().ok();
        assert_eq!(engine.exec(lines).run().ok(), "file\ndeny repository");
    }
    engine.yolo(&["trust", "--yes"]).run().ok();
    assert_eq!(engine.exec(lines).run().ok(), "file\nallow deny readable repository");
}
