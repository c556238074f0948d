//! Checkouts whose git keeps its files in unusual places or formats.

use std::process::Command;
use yolo_tests::{git::GitHost, *};

on_every_runtime!(borrowed_objects_are_copied_and_their_place_is_not_shown);

/// The project becomes a repository `~/source`, with three commits, a directory and a tag.
fn make_source(engine: &Engine) {
    engine.init_repository();
    engine.sh("git config --global protocol.file.allow always; git config uploadpack.allowFilter true
         mkdir deep; echo one >deep/file; git add .; git commit -qm two; git tag -am first first; git gc -q
         echo three >file; git commit -qam three; cp -a . ../source; rm -rf .git ./*");
}

fn at(engine: &Engine, place: &str, mut command: Command) -> Ran {
    command.current_dir(engine.home.join(place)).run()
}

/// The agent commits, the host sees that, `yolo diff` shows it alone, and `yolo undo` takes it back.
fn check_session(engine: &Engine, place: &str) {
    let on_host = |script: &str| engine.sh(&format!("cd ~/{place}; {script}"));
    let state = || on_host("git fsck --no-dangling; git log --format=%s; git status --short");
    let before = state();
    let script =
        "set -e; git fsck --no-dangling --no-progress; git status --short; echo agent >>file; git commit -qam agent";
    let ran = at(engine, place, engine.exec(script));
    let from_git: Vec<_> = ran
        .stderr
        .lines()
        .filter(|line| !["yolo: ", "hint: ", "Resource limits"].iter().any(|own| line.starts_with(own)))
        .collect();
    assert_eq!(from_git, [""; 0], "{place}: {ran:?}");
    assert_contains(&ran.stderr, "the agent's work: 1 changed file; 1 commit on ");
    assert_lacks(&ran.stderr, "yolo review");
    assert_lacks(&ran.stderr, "yolo trust");
    assert_eq!(ran.ok(), "", "{place}");
    assert_eq!(state(), format!("agent\n{before}"), "{place}");

    let diff = at(engine, place, engine.yolo(&["diff"])).ok();
    assert_contains(&diff, "+agent");
    assert_lacks(&diff, "COMMIT_EDITMSG");
    at(engine, place, engine.yolo(&["undo", "--yes"])).ok();
    assert_eq!(state(), before, "{place}");
}

/// A branch sandbox has the same history and files, and its commit comes back.
fn check_branch(engine: &Engine, place: &str) {
    let name = format!("for-{place}");
    let yolo = |args: &[&str]| at(engine, place, engine.yolo(args)).ok();
    let look = "git fsck --no-dangling; git log --format=%H; git tag; git status --short; ls";
    yolo(&["create", &name]);
    let inside =
        yolo(&["shell", &name, "--", "bash", "-ec", &format!("{look}; echo agent >>file; git commit -qam agent")]);
    assert_eq!(inside, engine.sh(&format!("cd ~/{place}; {look}")));
    yolo(&["fetch", &name]);
    assert_ends_with(&engine.sh(&format!("git -C ~/{place} show yolo/{name}:file")), "\nagent");
}

fn borrowed_objects_are_copied_and_their_place_is_not_shown(_: &Bed, engine: &Engine) {
    make_source(engine);
    // The first alternate is named through a link, and its own is relative.
    engine.sh(
        "cd; git clone -q --shared --bare source middle; echo ../../source/.git/objects >middle/objects/info/alternates
         ln -s middle alias; git clone -q --shared middle project; echo ~/alias/objects >project/.git/objects/info/alternates",
    );
    check_session(engine, "project");
    assert_eq!(engine.exec("ls ~").run().ok(), "project");
}

#[test]
fn submodule_and_worktree_can_borrow() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    make_source(&engine);
    engine.sh(
        "cd; git clone -q source library; git clone -q --reference source file://$HOME/source project; cd project
         git worktree add -q ../tree; cd ../tree
         git submodule -q add --reference ~/library file://$HOME/library; git commit -qm four",
    );
    assert_eq!(at(&engine, "tree", engine.exec("git -C library show first:file")).ok(), "one");
    check_session(&engine, "tree");
    check_branch(&engine, "project");
}

#[test]
fn git_directory_and_its_parts_can_be_elsewhere() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    make_source(&engine);
    engine.sh("cd; mkdir store; for name in link objects pack; do git clone -q source $name; done
         git clone -q --separate-git-dir store/separate source separate; git -C separate worktree add -q ../other
         git clone -q --bare source store/.bare; git -C store/.bare worktree add -q ~/of-bare main
         mv link/.git store/link; ln -s ../store/link link/.git
         mv objects/.git/objects store/objects; ln -s ~/store/objects objects/.git/objects
         mv pack/.git/objects/pack store/packs; ln -s ~/store/packs pack/.git/objects/pack");
    for place in ["separate", "of-bare", "link", "objects", "pack"] {
        check_session(&engine, place);
    }
    check_branch(&engine, "separate");
}

#[test]
fn layouts_of_the_repo_tool_work() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    make_source(&engine);
    engine.sh("mkdir -p ../top/.repo/{projects,project-objects}; cd ../top
         for name in new old; do
             own=.repo/projects/$name.git shared=.repo/project-objects/$name.git
             git clone -q ~/source $name; mv $name/.git $own; mkdir -p $shared $own/rr-cache
             for part in hooks objects rr-cache; do mv $own/$part $shared; ln -s ../../../$shared/$part $own; done
         done
         ln -s ../.repo/projects/new.git new/.git
         mkdir old/.git; cp $own/{HEAD,index} old/.git; cd old/.git
         ln -s ../../$own/{config,info,logs,packed-refs,refs} ../../$shared/{hooks,objects,rr-cache} .");
    check_session(&engine, "top/new");
    check_session(&engine, "top/old");
}

#[test]
fn other_formats_and_a_file_monitor_work() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    make_source(&engine);
    engine.sh(
        r#"cd; git init -qb main --object-format=sha256 sha256; cd sha256; echo one >file; git add .; git commit -qm one
           git config core.splitIndex true; git update-index --split-index
           printf '#!/bin/sh\nprintf "token\\0/\\0"' >~/monitor; chmod +x ~/monitor; git config core.fsmonitor ~/monitor
           cd; git clone -q --depth 2 file://$HOME/source shallow; git -C shallow sparse-checkout set --sparse-index"#,
    );
    for place in ["sha256", "shallow"] {
        check_session(&engine, place);
        check_branch(&engine, place);
    }
}

#[test]
fn partial_clone_gets_what_it_lacks_from_its_remote() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let server = GitHost::serve(&bed, "github.com", None);
    make_source(&engine);
    let (source, served) = (engine.home.join("source/.git"), server.root.join("team/name"));
    sh(&format!("rm -r {served:?}; cp -r {source:?} {served:?}"));
    engine.sh("git clone -q --filter=tree:0 --sparse https://github.com/team/name .");
    check_branch(&engine, "project");
    assert_eq!(engine.exec("git show HEAD:deep/file").run().ok(), "one");
}

#[test]
fn branch_sandbox_gets_no_file_that_a_link_in_the_git_directory_leads_to() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    make_source(&engine);
    engine.sh("git clone -q ~/source .; printf '/*\\n# private\\n' >~/key; git config core.sparseCheckout true
               ln -s ~/key .git/info/sparse-checkout");
    engine.yolo(&["create", "fix"]).run().ok();
    let script = "cat file; grep -r private .git/info || echo none";
    assert_eq!(engine.yolo(&["shell", "fix", "--", "bash", "-c", script]).run().ok(), "three\nnone");
}

#[test]
fn large_files_can_be_stored_elsewhere() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("git lfs install --local; git config lfs.storage ~/large; git lfs track big; echo old >big; git add .; git commit -qm two");
    let script = "rm big; git checkout -q big; cat big; echo new >big; git commit -qam three";
    assert_eq!(engine.exec(script).run().ok(), "old");
    assert_eq!(engine.sh("rm big; git checkout -q big; cat big"), "new");
}

#[test]
fn project_that_borrows_objects_can_push_them_nowhere_until_it_is_trusted() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let server = GitHost::serve(&bed, "git.example", None);
    make_source(&engine);
    engine.sh("git clone -q --shared ~/source .; git remote set-url origin https://git.example/team/name");
    let push = || engine.exec("git push -q origin HEAD:taken").env("YOLO_EXTRA_DOMAINS", "git.example").run();
    assert_contains(&push().stderr, "To let it: yolo trust");
    assert_eq!(server.refs(), "trunk:one");
    engine.yolo(&["trust", "--yes"]).run().ok();
    push().ok();
    assert_eq!(server.refs(), "taken:three trunk:one");
}

#[test]
fn agent_cannot_choose_where_the_hosts_git_reads() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    make_source(&engine);
    engine.sh("cd; git clone -q --bare source bare; git -C bare worktree add -q ~/first");
    let plant = "set -e; mkdir -p {~/bare,.git}/objects/info; echo ~/source/.git/objects | tee ~/bare/objects/info/alternates >.git/objects/info/alternates
                 git clone -q --shared . inner";
    at(&engine, "first", engine.exec(plant)).ok();
    assert_eq!(engine.sh("find ~/bare ~/first -name alternates; git -C ~/first/inner fsck"), "");
}

#[test]
fn file_whose_filter_is_missing_is_not_committed_and_the_rest_of_git_works() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("printf '#!/bin/sh\\nexec tr a-z n-za-m\\n' >~/scramble; chmod +x ~/scramble; mkdir keys
         git config --global filter.vault.clean ~/scramble; git config --global filter.vault.smudge ~/scramble
         echo '*.key filter=vault' >keys/.gitattributes; echo plain >keys/a.key");
    engine.init_repository();
    let script =
        "git status --short; echo two >>file; git commit -qam two; echo more >>keys/a.key; echo new >keys/b.key
                  git status --short; git commit -qnam three || git add keys/b.key || git log --format=%s";
    let check = |mut yolo: std::process::Command, log: &str| {
        let ran = yolo.args(["--", "bash", "-ec", script]).run();
        assert_contains(&ran.stderr, "keys/a.key can't be committed here");
        assert_contains(&ran.stderr, "keys/b.key can't be committed here");
        assert_eq!(ran.ok(), format!(" M keys/a.key\n?? keys/b.key\n{log}"));
    };
    engine.yolo(&["create", "b"]).run().ok();
    check(engine.yolo(&["shell", "b"]), "two\none");
    // As after `git-crypt unlock`, the user has the plain text. Git trusts a file's time only if the index is newer.
    engine.sh("touch -d '1 hour ago' keys/a.key; git status --short");
    check(engine.yolo(&["exec"]), "two\none");
    assert_eq!(engine.sh("git show HEAD:keys/a.key; cat keys/a.key"), "cynva\nplain\nmore");

    // No stash takes the user's edit for unchanged, and no diff has its text.
    let ran = engine.exec("git stash -q; git diff keys").run();
    assert_contains(&ran.stderr, "keys/a.key can't be committed here");
    assert_contains(&ran.stdout, "+yolo: this file has changed");
    assert_eq!(engine.sh("cat keys/a.key"), "plain\nmore");
}
