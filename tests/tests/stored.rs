//! What yolo stores: the first release's state opens whole, and a damaged record affects only its own subject.

use std::{fs::File, process::Command};
use yolo_tests::*;

on_every_runtime!(state_of_the_first_release_opens_whole);

const STATE: &str = "~/.local/state/yolo";

fn in_old_project(command: Command) -> Ran {
    first_release::in_its_project(command).run()
}

fn state_of_the_first_release_opens_whole(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed).sign_in();
    first_release::restore(engine);
    let yolo = |args: &[&str]| in_old_project(engine.yolo(args));
    assert!(yolo(&["log"]).ok().contains("unlisted.example is denied by"));
    let reviewed = format!("{:?}", yolo(&["review"]));
    assert!(reviewed.contains(".mcp.json"), "what was set aside: {reviewed}");
    assert!(reviewed.contains("tasks.json"), "what the power cut left: {reviewed}");

    let script = "cat ~/note; curl -s https://unlisted.example https://allowed.example";
    let first_session =
        first_release::in_its_project(engine.exec(script)).env("YOLO_EXTRA_DOMAINS", "unlisted.example").run();
    let said = first_session.stderr.clone();
    assert_eq!(first_session.ok(), "kept\nhello from allowed.example");
    engine.sh(&format!("rm {}/project/.yolo.toml", first_release::HOME));
    let policy = yolo(&["policy"]).ok();
    for kept in ["unlisted.example", "docs.example", "github.com/team/name"] {
        assert!(policy.contains(kept), "{kept}: {policy}");
    }
    // Emulated, Claude Code takes minutes.
    if engine.kind != Kind::Vm {
        assert_eq!(yolo(&["-p", "hi"]).ok(), "NOTED");
    }

    assert_eq!(engine.client().args(["volume", "ls", "--quiet"]).run().ok(), "", "{said}");
    let script = "git log -1 --format=%s; cat link; stat -c %a draft ~/locked; echo $MODE; touch new; curl -s https://unlisted.example || true";
    assert_eq!(in_old_project(shell(engine, "fix", script)).ok(), "two\ndraft\n400\n0\ndev");
    let listed: serde_json::Value = serde_json::from_str(&yolo(&["list", "--json"]).ok()).unwrap();
    assert_eq!(listed[0]["refusals"], 1);
    assert_eq!(yolo(&["log", "fix", "--refused"]).ok().lines().count(), 2, "one is in the old log");
    yolo(&["fetch", "fix"]).ok();
    assert_eq!(engine.sh(&format!("git -C {}/project log -1 --format=%s yolo/fix", first_release::HOME)), "two");
    yolo(&["delete", "fix"]).refused("Not committed: draft, link, new.");
    in_old_project(shell(engine, "fix", "rm -f draft link new; chmod 700 ~/locked; rm -r ~/locked")).ok();
    yolo(&["delete", "fix"]).ok();
}

/// Commit 39e6de1 wrote this home. Its one session committed, deleted `notes` and planted `.mcp.json`, and then reset `file`,
/// which the user had saved meanwhile.
const WITH_CHECKPOINTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/state-39e6de1.tar.gz");

#[test]
fn checkpoints_saved_versions_and_set_aside_files_still_restore() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    sh(&format!("tar -xpzf {WITH_CHECKPOINTS:?} -C /run"));
    let yolo = |args: &[&str]| in_old_project(engine.yolo(args)).ok();
    let on_host = |script: &str| engine.sh(&format!("cd {}/project; {script}", first_release::HOME));
    let saved = yolo(&["undo", "--list", "file"]);
    let copies: Vec<_> = saved.lines().skip(1).filter_map(|line| line.split(' ').next_back()).collect();
    assert_contains(&on_host(&format!("cat {}", copies.join(" "))), "saved");
    assert_contains(&yolo(&["diff"]), "-idea");
    yolo(&["undo", "--yes"]);
    assert_eq!(on_host("cat notes; git log --format=%s; git status --short"), "idea\none\n?? notes");
    assert_contains(&yolo(&["review"]), "+planted");
    yolo(&["review", "--yes"]);
    assert_eq!(yolo(&["exec", "cat", ".mcp.json", "node_modules/installed"]), "planted\ninside");
}

#[test]
fn volume_that_was_pruned_before_the_upgrade_is_reported_and_not_replaced() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let name = first_release::restore(&engine);
    engine.client().args(["volume", "rm", &name]).run().ok();
    in_old_project(shell(&engine, "fix", "true")).refused("the work of fix is gone");
    assert_eq!(engine.client().args(["volume", "ls", "--quiet"]).run().ok(), "");
    in_old_project(engine.yolo(&["delete", "fix", "--force"])).ok();
}

fn shell(engine: &Engine, name: &str, script: &str) -> Command {
    engine.yolo(&["shell", name, "--", "bash", "-ec", script])
}

#[test]
fn damaged_branch_record_blocks_nothing_and_its_work_can_be_fetched() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.yolo(&["create", "damaged", "--allow", "*"]).run().ok();
    shell(&engine, "damaged", "git commit -q --allow-empty -m work").run().ok();
    let name = engine.sh(&format!("cd {STATE}/branches; : >$(echo */branch.json); ls"));

    engine.yolo(&["create", "whole", "--allow", "*"]).run().ok();
    let listed = engine.yolo(&["list"]).run();
    assert!(listed.stderr.contains(&format!("yolo fetch {name}")), "{listed:?}");
    assert_eq!(listed.ok().matches("running").count(), 2);
    engine.yolo(&["delete", "damaged", "--force"]).run().refused(&format!("yolo delete {name}"));
    engine.yolo(&["deny", "unlisted.example"]).run().ok();
    for sandbox in [&name, "whole"] {
        let reached = shell(&engine, sandbox, "curl -s https://unlisted.example https://allowed.example").run();
        assert_eq!(reached.ok(), "hello from allowed.example", "{sandbox}");
    }

    // Its policy is not known any more.
    engine.yolo(&["stop", &name]).run().ok();
    assert_eq!(shell(&engine, &name, "curl -s https://api.anthropic.com || echo refused").run().ok(), "refused");
    engine.yolo(&["delete", &name]).run().refused("1 commits");
    engine.yolo(&["fetch", &name]).run().ok();
    assert_eq!(engine.sh(&format!("git log -1 --format=%s yolo/{name}")), "work");
    engine.yolo(&["delete", &name]).run().ok();
    assert_eq!(bed.web.lines("unlisted.example"), [""; 0]);
}

#[test]
fn other_damaged_records_affect_their_own_project_at_most_and_name_the_cure() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.yolo(&["deny", "unlisted.example"]).run().ok();
    engine.exec("echo evil >.mcp.json").run().ok();
    engine.sh("mkdir ../other");
    let empty = |file: &str| engine.sh(&format!(": >$(echo {STATE}/{file})"));
    let other_project_starts = || engine.exec("true").current_dir(engine.home.join("other")).run().ok();

    empty("projects/project-*/homes/1/shares/workspace");
    engine.exec("echo agent >file").run().ok();
    empty("projects/project-*/journal/1/record.json");
    engine.yolo(&["undo", "--yes"]).run().refused("yolo undo --list");
    engine.exec("true").run().ok();

    empty("projects/project-*/held/list");
    engine.exec("echo ran").run().refused("delete it");
    other_project_starts();
    engine.sh(&format!("rm {STATE}/projects/project-*/held/list"));
    empty("projects/project-*/project.json");
    assert_contains(&engine.exec("true").run().stderr, "waiting for `yolo review`: .mcp.json");

    empty("projects/project-*/trust.json");
    engine.exec("echo ran").run().refused("yolo trust");
    other_project_starts();
    engine.yolo(&["trust", "--yes"]).run().ok();
    assert_eq!(engine.yolo(&["--allow", "*", "policy", "unlisted.example"]).run().status, 1);

    empty("projects/project-*/saved.toml");
    engine.exec("echo ran").run().refused("or delete it");
    other_project_starts();
}

#[test]
fn deny_reaches_a_session_whose_record_is_damaged() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let mut yolo = engine.exec("echo; cat; curl -s https://unlisted.example https://allowed.example");
    let session = Background::start(yolo.env("YOLO_EXTRA_DOMAINS", "*"));
    engine.sh(&format!(": >$(echo {STATE}/run/*/record.json)"));
    engine.yolo(&["deny", "unlisted.example"]).run().ok();
    assert_eq!(session.finish().ok(), "hello from allowed.example");
    assert_eq!(bed.web.lines("unlisted.example"), [""; 0]);
}

#[test]
fn output_that_cannot_be_written_is_an_error_and_no_panic() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.exec("curl -s https://unlisted.example; true").run().ok();
    for args in [&["list"][..], &["list", "--json"], &["log"], &["--help"], &["--version"], &["--dry-run"], &["doctor"]]
    {
        let full = File::create("/dev/full").unwrap();
        engine.yolo(args).stdout(full).run().refused("No space left on device");
    }
    assert_eq!(engine.yolo(&["stop", "missing"]).stderr(File::create("/dev/full").unwrap()).run().status, 125);
    let (reader, closed) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(engine.yolo(&["list"]).stdout(closed).run().stderr, "");
}
