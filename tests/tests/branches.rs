//! Branch sandboxes, on each real engine.

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use serde_json::Value;
use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use yolo_tests::{git::GitHost, github::TOKEN, *};

on_every_runtime!(branch_sandbox_keeps_its_work_until_it_is_safe_elsewhere);

fn shell(engine: &Engine, branch: &str, script: &str) -> Ran {
    engine.yolo(&["shell", branch, "--", "bash", "-ec", script]).run()
}

fn list(engine: &Engine) -> Value {
    serde_json::from_str(&engine.yolo(&["list", "--json"]).run().ok()).unwrap()
}

fn branch_sandbox_keeps_its_work_until_it_is_safe_elsewhere(_: &Bed, engine: &Engine) {
    engine.init_repository();
    engine.yolo(&["create", "feature/é"]).run().ok();
    engine.claude(&["create", "feature/é"]).run().refused("has a sandbox already");
    let script = "git branch --show-current; cat file; echo two >file; git commit -qam two; touch new; curl -4s unlisted.example || true
                  rm -f /run/yolo/log/* /yolo/private/log/* 2>/dev/null || true
                  grep -c 'CapEff.*0000000000000000' /proc/self/status";
    assert_eq!(shell(engine, "feature/é", script).ok(), "feature/é\none\n1");
    assert_eq!(engine.sh("cat file"), "one");
    let mounts = ["inspect", "--format={{range .Mounts}}{{if .RW}}{{println .Source}}{{end}}{{end}}"];
    if engine.kind != Kind::Vm {
        let writable = engine.client().args(mounts).args(engine.containers()).run().ok();
        assert!(
            writable.lines().all(|source| source.contains("/yolo/branches/") || source.contains("/volumes/yolo-")),
            "{writable}"
        );
    }
    let row = &list(engine)[0];
    for count in ["unpushed", "uncommitted", "refusals"] {
        assert_eq!(row[count].as_u64(), Some(1), "{count}: {row}");
    }
    assert_contains(&engine.yolo(&["log"]).run().ok(), "yolo allow unlisted.example");
    engine.yolo(&["allow", "unlisted.example"]).run().ok();
    shell(engine, "feature/é", "curl -sf unlisted.example").ok();

    // Stop the sandbox as a reboot would. The image is then changed before the sandbox starts again.
    match engine.kind {
        Kind::Vm => engine.yolo(&["stop", "feature/é"]).run().ok(),
        _ => engine.client().arg("kill").args(engine.containers()).run().ok(),
    };
    eventually("it shows as stopped", || engine.yolo(&["list"]).run().ok().contains("stopped"));
    engine.client().args(["container", "prune", "--force"]).run().ok();
    engine.client().args(["volume", "prune", "--force"]).run().ok();
    assert_eq!(engine.client().args(["volume", "ls", "--quiet"]).run().ok(), "");
    engine.sh("mkdir -p ~/.config/yolo; cd ~/.config/yolo; echo 'image.dockerfile = \"more\"' >config.toml; echo ENV IMAGE=new >more");
    engine.yolo(&["delete", "feature/é"]).run().refused("1 uncommitted files and 1 commits");
    assert_eq!(shell(engine, "feature/é", "rm new; echo $IMAGE").ok(), "new");
    engine.yolo(&["fetch", "feature/é"]).run().ok();
    assert_eq!(engine.sh("git log -1 --format='%an %s' yolo/feature/é"), "Tester two");
    engine.yolo(&["delete", "feature/é"]).run().ok();
    assert_eq!(list(engine), serde_json::json!([]));
    assert_eq!(engine.containers(), [""; 0]);
}

#[test]
fn branch_sandbox_pushes_its_own_branch_alone() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let server = GitHost::serve(&bed, "github.com", Some(TOKEN));
    engine.init_repository();
    engine.yolo(&["create", "lost", "--repo", "team/missing"]).run().refused("can't clone");
    engine.yolo(&["create", "own", "--repo", "git@github.com:team/name.git"]).env("GH_TOKEN", TOKEN).run().ok();
    let ran = shell(&engine, "own", "git commit -q --allow-empty -m two; git push -q; git push origin HEAD:another");
    assert_contains(&ran.stderr, "may push only [own]");
    assert_eq!(server.refs(), "own:two trunk:one");
    assert_eq!(list(&engine).as_array().unwrap().len(), 1);
    engine.yolo(&["delete", "own"]).run().ok();
}

#[test]
fn delete_counts_ignored_files_that_no_build_makes_and_commits_in_submodules() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("printf '%s\\n' node_modules .env '*.pyc' '*.d' env data >.gitignore; git add .; git commit -qm ignore");
    engine.yolo(&["create", "b"]).run().ok();
    let rebuildable = "mkdir -p node_modules/p env; touch node_modules/p/index.js a.pyc env/pyvenv.cfg";
    shell(&engine, "b", &format!("{rebuildable}; mkdir conf.d data; touch .env a.d conf.d/site data/results.csv")).ok();
    engine.yolo(&["delete", "b"]).run().refused("no build would make again: .env, conf.d, data.");

    let submodule =
        "rm -r .env conf.d data; git clone -q . /tmp/library; git -c protocol.file.allow=always submodule -q add /tmp/library
                     git -C library commit -q --allow-empty -m inner; git commit -qam outer";
    shell(&engine, "b", submodule).ok();
    engine.yolo(&["delete", "b"]).run().refused("0 uncommitted files and 2 commits");
    shell(&engine, "b", "git -C library push -q origin HEAD:pushed").ok();
    engine.yolo(&["delete", "b"]).run().refused("0 uncommitted files and 1 commits");

    // A repository that is added by mistake is a submodule that .gitmodules does not list.
    let unlisted =
        "git init -q inner; git -C inner commit -q --allow-empty -m unlisted; git add inner; git commit -qm add";
    shell(&engine, "b", unlisted).ok();
    engine.yolo(&["delete", "b"]).run().refused("0 uncommitted files and 3 commits");
    assert_contains(&engine.yolo(&["fetch", "b"]).run().stderr, "fetched as yolo/b+inner+");
    engine.yolo(&["delete", "b"]).run().ok();
}

#[test]
fn delete_refuses_to_drop_work_that_git_status_in_the_clone_does_not_show() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.yolo(&["create", "b"]).run().ok();
    let second_clone = "git clone -q . ../second; git -C ../second commit -q --allow-empty -m two";
    for (work, reason, removal) in [
        (second_clone, "0 uncommitted files and 1 commits", "rm -rf ../second"),
        ("echo idea >../notes.md", "outside any repository: ~/notes.md.", "rm ../notes.md"),
        ("git update-index --assume-unchanged file; echo two >file", "Not committed: file.", "echo one >file"),
    ] {
        shell(&engine, "b", work).ok();
        engine.yolo(&["delete", "b"]).run().refused(reason);
        shell(&engine, "b", removal).ok();
    }
    engine.yolo(&["delete", "b"]).run().ok();
}

#[test]
fn fetch_brings_all_commits_that_delete_counts_and_says_what_stays() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.yolo(&["create", "b"]).run().ok();
    let work = "echo stashed >file; git stash -q; git switch -qc side; echo side >file; git commit -qam side; git switch -q b
                git clone -q . ../second; echo second >../second/file; git -C ../second commit -qam second; touch ../notes.md";
    shell(&engine, "b", work).ok();
    engine.yolo(&["delete", "b"]).run().refused("To keep the commits: yolo fetch b");
    let fetched = engine.yolo(&["fetch", "b"]).run();
    for said in ["fetched as yolo/b\n", "fetched as yolo/b+side\n", "outside any repository: ~/notes.md"] {
        assert_contains(&fetched.stderr, said);
    }
    fetched.ok();
    assert_eq!(engine.sh("git show yolo/b{+stash-0,+side,+second+b}:file"), "stashed\nside\nsecond");
    shell(&engine, "b", "rm ../notes.md").ok();
    engine.yolo(&["delete", "b"]).run().ok();
}

#[test]
fn create_that_is_interrupted_or_killed_leaves_nothing() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine
        .sh("mkdir -p ~/.config/yolo; echo 'sandbox.setup = \"touch ~/began; sleep 600\"' >~/.config/yolo/config.toml");
    let has_begun = || !engine.sh("find ~/.local/state/yolo/branches -name began || true").is_empty();
    for signal in [Signal::SIGINT, Signal::SIGKILL] {
        let mut create = engine.yolo(&["create", "b"]).process_group(0).spawn().unwrap();
        eventually("the setup has begun", has_begun);
        shell(&engine, "b", "true").refused("still being created");
        killpg(Pid::from_raw(create.id() as i32), signal).unwrap();
        assert_eq!(create.wait().unwrap().code(), (signal == Signal::SIGINT).then_some(130));
        assert_eq!(list(&engine), serde_json::json!([]));
        assert_eq!(engine.containers(), [""; 0]);
        assert_eq!(engine.sh("ls ~/.local/state/yolo/branches"), "");
    }
}

#[test]
fn of_several_creates_at_once_one_succeeds() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let creates = engine.at_once((0..4).map(|_| engine.yolo(&["create", "b"])));
    assert_eq!(creates.iter().filter(|ran| ran.status == 0).count(), 1, "{creates:?}");
    assert_eq!(creates.iter().filter(|ran| ran.stderr.contains("has a sandbox already")).count(), 3);
    assert_eq!(engine.containers().len(), 1);
}

#[test]
fn ten_run_side_by_side_and_cannot_reach_each_other() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let names: Vec<_> = (0..10).map(|n| format!("b{n}")).collect();
    for name in &names {
        engine.yolo(&["create", name]).run().ok();
    }
    assert_eq!(engine.yolo(&["list"]).run().ok().matches("running").count(), 10);
    let address = shell(&engine, "b0", "setsid python3 -m http.server 3000 &>/dev/null & hostname -i").ok();
    let _forward = Daemon::start(&mut engine.yolo(&["port-forward", "b0", "3000"]), &engine.home.join("forward.log"));
    eventually("the user reaches it", || engine.command("curl").arg("localhost:3000/file").run().stdout == "one\n");
    // A grant does not let one sandbox reach another, because the other's firewall still refuses the connection.
    engine.yolo(&["allow", &format!("{address}:3000")]).run().ok();
    assert_eq!(shell(&engine, "b1", &format!("curl -m 1 {address}:3000")).status, 28);
    for name in &names {
        engine.yolo(&["delete", name]).run().ok();
    }
}

#[test]
fn commands_take_several_branches_and_entries() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    for branch in ["one", "two", "three"] {
        engine.yolo(&["create", branch]).run().ok();
    }
    let completed = engine.yolo(&["--", "yolo", "stop", "t"]).env("YOLO_COMPLETE", "fish").run().ok();
    assert_eq!(completed.lines().collect::<BTreeSet<_>>(), BTreeSet::from(["three", "two"]));

    let fetch_both = "curl -s https://allowed.example https://unlisted.example || true";
    engine.yolo(&["allow", "allowed.example", "unlisted.example"]).run().ok();
    assert_eq!(shell(&engine, "one", fetch_both).ok(), "hello from allowed.example\nhello from unlisted.example");
    engine.yolo(&["deny", "allowed.example", "unlisted.example"]).run().ok();
    assert_eq!(shell(&engine, "one", fetch_both).ok(), "");
    assert_contains(&engine.yolo(&["log", "one"]).run().ok(), "allowed ");
    let refusals = engine.yolo(&["logs", "one", "--refused"]).run().ok();
    assert_contains(&refusals, "unlisted.example is denied");
    assert_lacks(&refusals, "allowed ");
    assert_eq!(engine.yolo(&["log", "two", "--refused"]).run().ok(), "");

    shell(&engine, "two", "touch unsaved").ok();
    engine.yolo(&["stop", "one", "two"]).run().ok();
    assert_eq!(engine.containers().len(), 1);
    engine.yolo(&["delete", "one", "misspelt"]).run().refused("no sandbox for \"misspelt\"");
    assert_eq!(list(&engine).as_array().unwrap().len(), 3);
    engine.yolo(&["delete", "one", "two", "three"]).run().refused("1 uncommitted files");
    assert_eq!(list(&engine).as_array().unwrap().len(), 1);
    assert_eq!(list(&engine)[0]["branch"], "two");
}
