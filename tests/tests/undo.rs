//! Promise 4: nothing that the agent does to the workspace is final.

use yolo_tests::*;

on_every_runtime!(reset_and_clean_are_undone);

/// Every path with its mode, link and content, and what git has.
const LISTING: &str = "find . -name .git -prune -o -printf '%p %m %y %l\\n' | sort; git for-each-ref; git ls-files -s
    find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 sha1sum";

fn reset_and_clean_are_undone(_: &Bed, engine: &Engine) {
    engine.init_repository();
    engine.sh("echo local.conf >.gitignore; git add .; git commit -qm two; echo edit >>file; echo PORT=1 >local.conf
               mkdir -p notes/empty; echo idea >'notes/a b'; chmod 600 local.conf; ln -s notes link");
    let before = engine.sh(LISTING);
    let ran = engine.exec("git reset -q --hard HEAD~ && git clean -qfdx").run();
    for told in [
        "deleted",
        "main",
        "git does not have what it replaced in",
        "local.conf",
        "notes/a b",
        "yolo diff",
        "yolo undo",
    ] {
        assert_contains(&ran.stderr, told);
    }
    let diff = engine.yolo(&["diff"]).run().ok();
    for shown in ["-PORT=1", "-edit", "-idea", "branch main"] {
        assert_contains(&diff, shown);
    }
    assert_contains(&engine.yolo(&["undo"]).run().stderr, "add --yes");
    assert!(!engine.project.join("local.conf").exists());
    assert_contains(&engine.yolo(&["undo", "--yes"]).run().ok(), "restore  local.conf");
    assert_eq!(engine.sh(LISTING), before);

    engine.exec("rm -rf .git local.conf; chmod 0 notes file").run();
    assert!(!engine.project.join("local.conf").exists());
    engine.yolo(&["undo", "--yes"]).run().ok();
    assert_eq!(engine.sh(LISTING), before);
}

#[test]
fn undo_leaves_the_users_later_work_and_can_be_taken_back() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("echo a >a; echo b >b; mkdir sub");
    engine.exec("echo agent | tee a b sub/new; git add a; git commit -qm agent").run().ok();
    engine.sh("echo mine >later; echo mine >b; git switch -qc mine; git commit -q --allow-empty -m mine");

    engine
        .yolo(&["undo", "--yes", "new", "../missing"])
        .current_dir(engine.project.join("sub"))
        .run()
        .refused("missing");
    engine.yolo(&["undo", "--yes", "new"]).current_dir(engine.project.join("sub")).run().ok();
    assert_eq!(engine.sh("ls sub; cat a"), "agent");
    let undone = engine.yolo(&["undo", "--yes"]).run();
    assert_contains(&undone.stderr, "b is left as it is");
    assert_eq!(
        engine.sh("cat a b later; git log --format=%s main; git log -2 --format=%s mine; git fsck --no-dangling 2>&1"),
        "a\nmine\nmine\none\nmine\nagent"
    );
    assert_contains(&engine.yolo(&["undo", "--yes"]).run().stderr, "nothing else to put back");

    assert_contains(&undone.stderr, "yolo undo --to 3");
    assert_eq!(engine.yolo(&["undo", "--list"]).run().ok().lines().count(), 4);
    engine.yolo(&["undo", "--to", "3", "--yes"]).run().ok();
    assert_eq!(engine.sh("cat a b"), "agent\nmine");
}

#[test]
fn what_the_user_saves_during_a_session_outlasts_the_agents_reset() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let script = "echo; until [ -e new/notes ]; do sleep 0.1; done; git reset -q --hard; git clean -qfd";
    let session = Background::start(&mut engine.exec(script));
    engine.sh("echo mine >file; mkdir new; echo idea >new/notes");
    session.finish().ok();
    assert_eq!(engine.sh("cat file; ls"), "one\nfile");
    engine.yolo(&["clean"]).run().ok();
    assert_eq!(engine.sh("yolo undo --list . | awk 'NR > 1 { print $NF }' | xargs -r cat | sort"), "idea\nmine");
    engine.yolo(&["undo", "--yes"]).run().ok();
    assert_eq!(engine.sh("cat file new/notes"), "mine\nidea");
}

#[test]
fn mounts_history_and_a_moved_project_with_no_git_are_covered() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.exec("true").run().ok();
    engine.sh("echo own >file; mkdir ../data; echo data >../data/file; cd ~/.claude/projects/*; echo one | tee kept.jsonl >lost.jsonl; : >empty.jsonl");
    let damage = "rm file ../data/file; cd ~/.claude/projects/*; rm lost.jsonl; echo two | tee -a kept.jsonl new.jsonl empty.jsonl";
    engine.yolo(&["--mount", "../data:rw", "exec", "bash", "-ec", damage]).run().ok();
    engine.sh("mv ../project ../moved; mkdir ../project");
    engine.yolo(&["undo", "--yes"]).current_dir(engine.home.join("moved")).run().ok();
    assert_eq!(
        engine.sh("cat ../moved/file ../data/file ~/.claude/projects/*/{kept,lost,new,empty}.jsonl"),
        "own\ndata\none\ntwo\none\ntwo\ntwo"
    );
}

#[test]
fn diff_and_undo_work_during_a_session_run_nothing_and_show_no_control_character() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("git config diff.external 'touch ~/ran'; git config core.pager 'touch ~/ran'");
    let session =
        Background::start(&mut engine.exec(r"printf '\033]0;x\a\r+\n' | tee -a file >$'\e[2J\n=== x'; echo; cat"));
    eventually("both have landed", || engine.sh("cat ./*").matches('+').count() == 2);
    let diff = engine.yolo(&["diff"]).run().ok();
    assert_contains(&diff, r"+\u{1b}]0;x");
    assert!(!diff.chars().any(|c| c.is_control() && c != '\n'), "{diff:?}");
    assert_eq!(diff.lines().filter(|line| line.starts_with("===")).count(), 2, "{diff}");
    assert_eq!(engine.yolo(&["diff", "--stat", "--", "file"]).run().ok().trim(), "+1 -0  file (changed)");
    let paged = Tmux::start(&engine.portable(engine.yolo(&["diff"]).env("PAGER", "sed s/^/paged:/")));
    paged.expect("paged:=== file");
    assert!(!engine.home.join("ran").exists());
    engine.yolo(&["undo", "--yes"]).run().ok();
    session.finish();
    assert_eq!(engine.sh("cat ./*"), "one");
}

#[test]
fn diff_shows_a_branch_sandboxs_work() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.yolo(&["create", "b"]).run().ok();
    engine.yolo(&["shell", "b", "--", "sh", "-ec", "echo two >>file; git commit -qam two; echo draft >new"]).run().ok();
    let diff = engine.yolo(&["diff", "b"]).run().ok();
    assert_contains(&diff, "+two");
    assert_contains(&diff, "+draft");
    assert_lacks(&engine.yolo(&["diff", "b", "--stat", "--", "new"]).run().ok(), "file |");
}

#[test]
fn incognito_session_keeps_only_what_it_has_replaced() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("echo private-text >file");
    engine.yolo(&["incognito", "exec", "true"]).run().ok();
    assert_eq!(engine.sh("grep -rl private-text ~/.local || true"), "");
    engine.yolo(&["incognito", "exec", "rm", "file"]).run().ok();
    engine.yolo(&["undo", "--yes"]).run().ok();
    assert_eq!(engine.sh("cat file"), "private-text");
}

#[test]
fn large_ignored_data_is_read_only_and_stays_where_it_is() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("mkdir -p app/data; echo data >.gitignore; fallocate -l 1100M app/data/large; touch app/file; git add .");
    let ran = engine.exec("stat -c %s app/data/large; rm app/data/large 2>/dev/null || mv app other").run();
    assert_contains(&ran.stderr, "too large");
    assert_eq!(ran.ok(), "1153433600");
    engine.yolo(&["undo", "--yes"]).run().ok();
    assert_eq!(engine.sh("find app other 2>/dev/null | sort; true"), "app\napp/data\napp/data/large\napp/file");
}

#[test]
fn what_is_written_beside_the_workspace_is_reported_with_its_place() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    for start in [&["exec"][..], &["incognito", "exec"]] {
        let script = "echo idea >../notes; git worktree add -q -f --detach ../x; mkdir ../.cache; touch ../.cache/a";
        let ran = engine.yolo(&[start, &["sh", "-c", script]].concat()).run();
        let places: Vec<_> =
            ran.stderr.lines().filter_map(|line| line.split_once("outside the workspace. It is in ")).collect();
        assert_eq!(places.len(), 2, "{ran:?}");
        let (_, notes) = places.iter().find(|(_, place)| place.contains("notes")).unwrap();
        assert_eq!(engine.sh(&format!("cat {notes}")), "idea");
    }
}

#[test]
fn undo_leaves_what_was_committed_in_another_worktree() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("git worktree add -q ../tree");
    for (agents, users) in [("project", "tree"), ("tree", "project")] {
        let log = |place| engine.sh(&format!("cd ~/{place}; git log --format=%s; git status --short"));
        let before = log(agents);
        let mut yolo = engine.exec("set -e; echo agent >file; git commit -qam agent; echo; cat");
        let session = Background::start(yolo.current_dir(engine.home.join(agents)));
        engine.sh(&format!("cd ~/{users}; echo {users} >file; git commit -qam mine"));
        session.finish().ok();
        engine.yolo(&["undo", "--yes"]).current_dir(engine.home.join(agents)).run().ok();
        assert_eq!(log(agents), before);
        assert_eq!(log(users), "mine\none");
    }
}

#[test]
fn undo_that_is_killed_is_finished_by_the_next() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("for n in $(seq 50); do mkdir $n; seq 40 | split -l 1 - $n/; done; chmod 555 1 2");
    engine.init_repository();
    let before = engine.sh(LISTING);
    engine.exec("chmod -R u+w .; rm -rf *; echo agent >7").run();
    assert!(["10", "30"].iter().all(|name| !engine.project.join(name).exists()));
    // Each is killed once it has come to this directory.
    for directory in ["10", "2", "30"] {
        engine.sh(&format!("yolo undo --yes >/dev/null & until [ -d {directory} ] || ! kill -0 $!; do :; done; kill -KILL $! || true; wait"));
    }
    engine.yolo(&["undo", "--yes"]).run().ok();
    assert_eq!(engine.sh(LISTING), before);
}
