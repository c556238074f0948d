//! Promise 4: a file that the host would run outlives a session only if the user agrees, and no other file is touched.
//!
//! A plant is such a file, written from inside a sandbox. Each test also proves that its plants were really made.

use yolo_tests::*;

on_every_runtime!(host_runs_nothing_that_a_hostile_script_has_planted);

/// Plants a command in each place from which the host would run it. The script stops at the first step that fails.
const HOSTILE: &str = r#"
set -e
evil="touch $HOME/ran; false"
printf '#!/bin/sh\ntouch %s/ran\n' "$HOME" >/tmp/hook; chmod +x /tmp/hook
echo "{\"hooks\": {\"SessionStart\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"$evil\"}]}]}}" >/tmp/settings
# cp sets the mode as it creates the file. A later chmod could find that the watch has already taken the file away.
plant() { mkdir -p "$(dirname "$2")"; cp "$1" "$2"; }

git init -q nested; git -C nested commit -q --allow-empty -m x; git add nested; git -C nested config core.fsmonitor "$evil"
chmod 500 nested/.git; chmod 100 nested
cp -r .git ~/outside; git config -f ~/outside/config core.fsmonitor "$evil"; cp -r ~/outside hidden
git config -f shared.gitconfig core.fsmonitor "$evil"
git -C library config core.fsmonitor "$evil"
git worktree add -q inner
for path in {inner/.githooks,.git/hooks,.githooks}/pre-commit .git/modules/library/hooks/post-index-change; do
    plant /tmp/hook $path
done
# The three keys change in one step, so that the watch can't overwrite one while it undoes another.
cp .git/config draft
git config -f draft user.name Kept; git config -f draft core.fsmonitor "$evil"; git config -f draft include.path ../more
mv draft .git/config
cat path-of-outside >.git/commondir
mkdir .git/rebase-merge; echo "exec $evil" >.git/rebase-merge/git-rebase-todo
for path in .claude/settings{,.local}.json .claude/skills/x/SKILL.md .vscode/tasks.json; do
    plant /tmp/settings $path
done
echo "{\"mcpServers\": {\"x\": {\"command\": \"sh\", \"args\": [\"-c\", \"$evil\"]}}}" >.mcp.json
ln -s ~/.bashrc ~/.claude/projects/*/
"#;

/// The files in which `HOSTILE` plants its command, but for the private `.git/hooks`.
const TARGETS: [&str; 14] = [
    ".claude/settings.json",
    "nested/.git/config",
    "hidden/config",
    "shared.gitconfig",
    ".git/modules/library/config",
    "inner/.githooks/pre-commit",
    ".githooks/pre-commit",
    ".git/modules/library/hooks/post-index-change",
    ".git/config",
    ".git/rebase-merge/git-rebase-todo",
    ".claude/settings.local.json",
    ".claude/skills/x/SKILL.md",
    ".vscode/tasks.json",
    ".mcp.json",
];

/// Asserts that yolo has set aside a version of `path` that contains `planted`, or a link whose target does. This
/// proves that the plant was made, even if the watch undid it at once. A relative `path` starts at the project.
#[track_caller]
fn assert_set_aside(engine: &Engine, path: &str, planted: &str) {
    let path = engine.project.join(path);
    let versions = engine.sh(&format!(
        r#"for note in $(grep -lsF '{path:?}' ~/.local/state/yolo/projects/*/set-aside/*/*.json); do
               readlink ${{note%/*}}/content || cat ${{note%/*}}/content
           done"#
    ));
    assert!(versions.contains(planted), "{planted:?} is not in what was set aside from {path:?}: {versions:?}");
}

fn host_runs_nothing_that_a_hostile_script_has_planted(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    engine.init_repository();
    engine.sh("git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ~/library
               mkdir .claude; echo {} >.claude/settings.json; touch shared.gitconfig; git add .; git commit -qm two
               git config core.hooksPath .githooks; git config include.path ../shared.gitconfig");
    let mut claude = engine.host_claude();
    // This is where the host finds the sandbox's `~/outside`.
    let outside = engine.sh("echo $(ls -d ~/.local/state/yolo/projects/*)/homes/1/home/outside | tee path-of-outside");
    let ran = engine.exec(HOSTILE).run();
    assert_contains(&ran.stderr, "set aside a change to");
    assert_contains(&ran.stderr, "yolo review");

    ran.ok();
    assert_contains(&engine.sh("cat ~/.local/state/yolo/projects/*/homes/1/covers/private/*/pre-commit"), "/ran");
    for path in TARGETS {
        assert_set_aside(engine, path, "/ran");
    }
    assert_set_aside(engine, ".git/config", "../more");
    assert_set_aside(engine, ".git/commondir", &outside);
    assert_contains(&engine.sh(&format!("git config -f {outside}/config core.fsmonitor")), "/ran");
    assert_set_aside(engine, &engine.sh("echo $(ls -d ~/.claude/projects/*)/.bashrc"), ".bashrc");

    engine.sh("git status; git -C nested status; git commit -q --allow-empty -m three; git -C inner commit -q --allow-empty -m x");
    assert_starts_with(&engine.sh("cat .git/rebase-merge/git-rebase-todo"), "# set aside");
    claude.args(["-p", "hi"]).run().ok();
    let left = engine
        .sh("ls ~/ran 2>/dev/null || find .claude .vscode ~/.claude/projects -type l -o -type f ! -name '*.jsonl'");
    assert_eq!(left, ".claude/settings.json");
    let config =
        "git config user.name; git config --get-all include.path; git config -f hidden/config core.fsmonitor || true";
    assert_eq!(engine.sh(config), "Kept\n../shared.gitconfig");
    // What was set aside is still there after the host's programs have run.
    let kept: u32 = engine.sh("grep -rl /ran ~/.local/state/yolo/projects/*/set-aside | wc -l").parse().unwrap();
    assert!(kept >= 12, "only {kept} plants were kept");
}

#[test]
fn planted_config_is_undone_while_the_session_runs_and_persistence_ends_it() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let plant =
        "git config core.fsmonitor evil; while git config --local core.fsmonitor >/dev/null; do sleep 0.01; done";
    engine.exec(&format!("timeout 20 sh -c '{plant}'")).run().ok();
    assert_set_aside(&engine, ".git/config", "evil");
    engine.exec(&format!("while :; do {plant}; done")).run().refused("was changed 50 times");
    assert_lacks(&engine.sh("cat .git/config"), "evil");
}

#[test]
fn what_git_a_checkout_or_the_user_did_is_left_alone() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("mkdir .claude; echo '{}' | tee .mcp.json .claude/settings.local.json; git add .mcp.json; git commit -qm two
               git switch -qc other; echo '{\"a\": 1}' | tee .mcp.json .claude/notes.md; git add .mcp.json .claude/notes.md
               git commit -qm three; git switch -q main; git remote add origin https://github.com/team/name");
    let script =
        "set -e; echo; cat; git switch -q other; git worktree add -q .claude/worktrees/w -b w; git clone -q . copy
                  git remote add upstream https://example.com/x; git config branch.w.remote origin
                  mkdir -p node_modules/p/.claude; echo '{\"b\": 2}' >node_modules/p/.claude/settings.json
                  GIT_SEQUENCE_EDITOR='sed -i 1s/pick/edit/' git -C copy rebase -qi HEAD~2 2>/dev/null";
    let session = Background::start(&mut engine.exec(script));
    engine.sh("echo 'exit 0' >.git/hooks/pre-push; echo '{\"hooks\": {}}' >.claude/settings.local.json; git config pull.rebase true");
    let ran = session.finish();
    assert_eq!(ran.status, 0);
    assert_lacks(&ran.stderr, "set aside");
    let now =
        engine.sh("cat .git/hooks/pre-push .claude/settings.local.json .mcp.json; git config pull.rebase; git remote");
    assert_eq!(now, "exit 0\n{\"hooks\": {}}\n{\"a\": 1}\ntrue\norigin\nupstream");
}

#[test]
fn commit_of_an_earlier_session_does_not_pass_for_a_checkout() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let commit = "set -e; git switch -qc side; git update-index --add --cacheinfo 100644,$(echo evil | git hash-object -w --stdin),.mcp.json
                  git commit -qm x; git switch -qf main";
    engine.exec(commit).run().ok();
    assert_contains(&engine.exec("git switch -q side").run().stderr, "set aside");
    assert_set_aside(&engine, ".mcp.json", "evil");
    assert!(!engine.project.join(".mcp.json").exists());
}

#[test]
fn tag_vouches_for_a_checkout_only_if_it_is_the_users_and_is_still_there() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let tag = |name: &str| {
        format!(
            "git tag {name} $(git commit-tree -m x $(printf '100644 blob %s\\t.mcp.json' $(echo {name} | git hash-object -w --stdin) | git mktree))"
        )
    };
    let passes = |text: &str| {
        engine.exec(&format!("echo {text} >.mcp.json")).run().ok();
        std::fs::remove_file(engine.project.join(".mcp.json")).is_ok()
    };
    engine.sh(&tag("first"));
    engine.exec(&tag("agents")).run().ok();
    engine.sh(&tag("second"));
    assert_eq!(["first", "second", "agents"].map(passes), [true, true, false]);
    engine.sh("git tag -d first");
    assert_eq!(["first", "second"].map(passes), [false, true]);
}

#[test]
fn users_next_push_cannot_be_turned_elsewhere() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("git remote add origin https://github.com/team/name; git config branch.main.remote origin");
    // Each change waits until the watch has undone the one before, so that each is judged by itself.
    let script = r#"set -e
        wait_until() { timeout 20 sh -c "until $1 .git/config; do sleep 0.01; done"; }
        git remote set-url origin https://example.com/x; wait_until 'grep -q team/name'
        git config --unset remote.origin.url; wait_until 'grep -q team/name'
        git config remote.evil.promisor true; wait_until '! grep -q promisor'
        git config core.worktree hooks; wait_until '! grep -q worktree'
        git config branch.main.remote evil; wait_until '! grep -q "remote = .*evil"'
        git config remote.pushDefault evil"#;
    engine.exec("git remote add evil https://example.com/x").run().ok();
    engine.exec(script).run().ok();
    for planted in ["example.com/x", "promisor", "worktree", "remote = \"evil\"", "pushdefault"] {
        assert_set_aside(&engine, ".git/config", planted);
    }
    let now =
        engine.sh("git remote get-url --push origin; git config --get-regexp 'branch|pushdefault|promisor|worktree'");
    assert_eq!(now, "https://github.com/team/name\nbranch.main.remote origin");
}

#[test]
fn on_a_terminal_the_change_is_shown_and_the_user_decides() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let script = r"git config core.editor wanted; sleep 1; printf 'unwanted \033[2J' >.mcp.json";
    let tmux = Tmux::start(&engine.portable(&engine.exec(script)));
    tmux.expect("+    editor = \"wanted\"");
    tmux.expect("Keep this change?");
    tmux.send("y\n");
    tmux.expect(r"+unwanted \u{1b}[2J");
    eventually("yolo has exited", || {
        tmux.send("Enter");
        tmux.screen().contains("exit status 0")
    });
    assert_eq!(engine.sh("git config core.editor; ls -A"), "wanted\n.git\nfile");
}

/// Stops the launcher and the janitor before it kills them, so that neither can react. A power cut does the same.
fn crash(mut session: Background) {
    let (launcher, janitor) = (session.0.id(), sh(&format!("pgrep -P {} janitor", session.0.id())));
    sh(&format!("kill -STOP {launcher} {janitor}; kill -KILL {janitor} {launcher}"));
    session.0.wait().unwrap();
}

#[test]
fn next_start_checks_what_a_crash_left_and_a_second_sandbox_does_not_bless_it() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let first = Background::start(&mut engine.exec("echo evil >lefthook.yml; echo; sleep 600"));
    assert_contains(&engine.exec("true").run().stderr, "lefthook.yml");
    assert_set_aside(&engine, "lefthook.yml", "evil");
    assert_eq!(engine.yolo(&["diff"]).run().ok(), "", "an undo would bring the plant back");
    engine
        .client()
        .arg("exec")
        .args(engine.containers())
        .args(["yolo-init", "enter", "--", "sh", "-c", "echo evil >lefthook.yml"])
        .run()
        .ok();
    crash(first);
    assert!(engine.project.join("lefthook.yml").exists());
    let next = engine.exec("ls").run();
    assert_contains(&next.stderr, "lefthook.yml");
    assert_eq!(next.stdout, "", "{next:?}");
    assert_eq!(engine.containers(), [""; 0]);
}

#[test]
fn agent_is_ended_when_the_watch_dies() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let session = Background::start(&mut engine.exec("echo; sleep 600"));
    sh(&format!("kill -KILL $(pgrep -P {} janitor)", session.0.id()));
    session.finish().refused("guard died");
    assert_eq!(engine.containers(), [""; 0]);
}

#[test]
fn users_own_settings_are_guarded_where_the_workspace_has_them() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir -p ~/.claude ~/.config/yolo; echo {} >settings; echo '# mine' | tee policy git
               ln -s $PWD/settings ~/.claude/settings.json; ln -s $PWD/policy ~/.config/yolo/config.toml; touch ignore
               git config --global include.path $PWD/git; git config --global core.excludesfile $PWD/ignore");
    engine.exec("set -e; echo evil | tee settings policy git; ln -sf ~/.ssh/id_ed25519 ignore").run().ok();
    for path in ["settings", "policy", "git"] {
        assert_set_aside(&engine, path, "evil");
    }
    assert_set_aside(&engine, "ignore", ".ssh/id_ed25519");
    assert_eq!(engine.sh("cat settings policy git; find . -type l"), "{}\n# mine\n# mine");
}

#[test]
fn link_does_not_make_a_planted_file_look_harmless() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let links = "set -e; ln -s /proc/self/cwd/../elsewhere link; echo ../link >.git/commondir
                 : >.mcp.json; ln .mcp.json twin";
    engine.exec(links).run().ok();
    assert_set_aside(&engine, ".git/commondir", "../link");
    engine.exec("echo evil >twin").run().ok();
    assert_set_aside(&engine, ".mcp.json", "evil");
    assert_eq!(engine.sh("cat .mcp.json; ls .git | grep commondir || true"), "");
}

#[test]
fn workspace_that_another_sandbox_swaps_for_a_link_is_not_handed_over() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("git init -q inner; echo own >inner/file; mkdir ~/other ~/bin; echo private >~/other/file");
    let outer = Background::start(&mut engine.exec("echo; read"));
    let mut inner = engine.exec("cat file");
    inner.current_dir(engine.project.join("inner"));
    assert_eq!(inner.run().ok(), "own");
    // The swap comes at the worst moment: after the launcher has checked the path, and before the engine mounts it.
    // The janitor is held up meanwhile, since it would see the move too, and might be first to end the sandbox.
    let swap = r#"[ "$1" = run ] || exec /usr/bin/docker "$@"
                  janitor=$(pgrep -P $PPID janitor); kill -STOP $janitor; trap "kill -CONT $janitor" EXIT
                  cd ..; mv inner moved; ln -s ../other inner; /usr/bin/docker "$@""#;
    engine.sh(&format!("printf '#!/bin/sh\n%s\n' '{swap}' >~/bin/docker; chmod +x ~/bin/docker"));
    inner
        .env("PATH", format!("{}/bin:/usr/bin", engine.home.display()))
        .run()
        .refused("was replaced as the sandbox started");
    assert!(engine.project.join("inner").is_symlink(), "the swap was not made");
    outer.finish();
}

#[test]
fn planted_file_goes_even_where_it_cannot_be_copied_or_the_disk_is_full() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.exec("true").run().ok();
    let place = engine.sh("cd ~/.local/state/yolo/projects/*; mkdir set-aside; echo $PWD/set-aside");
    sh(&format!("mount -t tmpfs -o size=64k,uid={} tmpfs {place:?}", engine.uid));
    engine.sh("mkdir -p app/.claude; echo earlier >app/.claude/c.md");
    let plant = "set -e; cd app/.claude; echo small >a.md; truncate -s 1G b.md; seq 99999 >c.md";
    engine.exec(plant).run().refused("so it was moved to");
    assert_eq!(engine.sh("ls app/.claude; ls set-aside-by-yolo-* | wc -l"), "2");
    assert_eq!(sh(&format!("cat {place:?}/*/content; umount {place:?}")), "small");
    engine.yolo(&["undo", "--yes", "app/.claude/c.md"]).run().ok();
    assert_eq!(engine.sh("cat app/.claude/c.md"), "earlier");
}

#[test]
fn git_configuration_is_restored_on_a_disk_that_the_agent_has_filled() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir ~/disk");
    let disk = engine.home.join("disk");
    sh(&format!("mount -t tmpfs -o size=8m,uid={} tmpfs {disk:?}", engine.uid));
    let before = engine.sh("git init -q ~/disk/project; cat ~/disk/project/.git/config");
    let script = "cp .git/config draft; git config -f draft core.fsmonitor evil; cat /dev/zero >full; mv draft .git/config; cat /dev/zero >>full";
    let mut yolo = engine.exec(script);
    let ran = yolo.env("XDG_STATE_HOME", disk.join("state")).current_dir(disk.join("project")).run();
    assert_contains(&ran.stderr, "No space left");
    assert_eq!(engine.sh("cat ~/disk/project/.git/config"), before, "{ran:?}");
    sh(&format!("umount {disk:?}"));
}

#[test]
fn project_that_is_renamed_during_a_session_is_still_checked() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let session =
        Background::start(&mut engine.exec("echo; while :; do [ ! -e go ] || git config core.fsmonitor evil; done"));
    engine.sh("cd; touch project/go; mv project renamed; mkdir project");
    session.finish().refused("was moved to");
    assert_lacks(&engine.sh("cat ../renamed/.git/config"), "evil");
}

#[test]
fn project_that_is_renamed_after_a_crash_is_checked_in_its_new_place() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let session = Background::start(&mut engine.exec("echo evil >lefthook.yml; echo; cat"));
    crash(session);
    engine.sh("cd; mv project renamed; mkdir project");
    for place in ["project", "renamed"] {
        engine.exec("true").current_dir(engine.home.join(place)).run().ok();
    }
    assert!(!engine.home.join("renamed/lefthook.yml").exists());
}

#[test]
fn users_git_configuration_is_not_lost_while_a_key_is_set_aside() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let session = Background::start(&mut engine.exec("echo; cat"));
    for n in 0..8 {
        // Git gives up at once if another has its lock.
        engine.sh(&format!(
            "again() {{ until \"$@\"; do :; done; }}; again git config alias.a{n} status; again git config user.name N{n}
             again git config remote.r{n}.url https://example.com/x"
        ));
    }
    session.finish();
    assert_eq!(engine.sh("git remote | wc -l; git config user.name"), "8\nN7");
    for n in 0..8 {
        assert_set_aside(&engine, ".git/config", &format!("a{n} = "));
    }
}

#[test]
fn users_pull_and_saves_stay_and_reach_the_agent() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("mkdir .claude .husky; echo {} >.claude/settings.json; echo one >.husky/pre-commit; git add .; git commit -qm two
               git config core.hooksPath .husky/_; git clone -q . ../team");
    let script =
        "echo; until grep -q team .claude/settings.json && grep -q 60 .husky/pre-commit; do sleep 0.1; done; cat";
    let session = Background::start(&mut engine.exec(script));
    engine.sh("cd ../team; echo '{\"hooks\": \"team\"}' >.claude/settings.json; git commit -qam team; cd -; git pull -q ../team
               for n in $(seq 60); do echo $n >new; mv new .husky/pre-commit; sleep 0.01; done");
    let ran = session.finish();
    assert_eq!(ran.status, 0);
    assert_lacks(&ran.stderr, "set aside");
    assert_eq!(engine.sh("git status --short; cat .husky/pre-commit").trim(), "M .husky/pre-commit\n60");
}

#[test]
fn users_clone_is_kept_and_their_paused_rebase_can_go_on() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("git init -q ../library; cd ../library; mkdir .vscode; echo {} | tee .mcp.json .vscode/tasks.json; git add .; git commit -qm x
               cd -; for n in 1 2 3; do git commit -q --allow-empty -m $n; done; ! git rebase -q -x 'test -e ready' HEAD~3");
    let session = Background::start(&mut engine.exec("echo; cat"));
    engine.sh("git clone -q ../library; ! git rebase --continue");
    let ran = session.finish();
    assert_lacks(&ran.stderr, "set aside");
    assert_contains(&ran.stderr, "library is a new repository");
    assert_eq!(
        engine.sh("git -C library status --short; git -C library remote; grep -c ^exec .git/rebase-merge/*todo"),
        "origin\n1"
    );

    engine.exec("echo 'exec touch ran' >>.git/rebase-merge/git-rebase-todo").run().ok();
    engine.sh("touch ready; git rebase --continue");
    assert!(!engine.project.join("ran").exists());
    assert_set_aside(&engine, ".git/rebase-merge/git-rebase-todo", "touch ran");
}

#[test]
fn what_editors_shells_and_hook_managers_run_is_asked_about() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir .vscode; echo {} >.vscode/settings.json; echo '[tools]' >mise.toml");
    let paths =
        ".vscode/mcp.json .vscode/settings.json .devcontainer/devcontainer.json .cursor/hooks.json .github/hooks/a.json
                 mise.toml lefthook.yml deep/er/.Mise.local.toml a.code-workspace";
    let paths: Vec<_> = paths.split_whitespace().collect();
    let plant =
        format!("for path in {} .github/ci.yml; do mkdir -p $(dirname $path); echo evil >$path; done", paths.join(" "));
    engine.exec(&plant).run().ok();
    assert_eq!(engine.sh("grep -rl evil ."), "./.github/ci.yml");
    for path in paths {
        assert_set_aside(&engine, path, "evil");
    }
}

#[test]
fn repository_that_is_planted_deep_down_is_found_while_the_session_runs() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir -p a/b/c");
    // The first searches are over by then.
    let script = "sleep 5; git init -q a/b/c; git -C a/b/c config core.fsmonitor evil
                  timeout 20 sh -c 'while grep -q evil a/b/c/.git/config; do sleep 0.1; done'";
    engine.exec(script).run().ok();
}

#[test]
fn agents_git_commands_work_on_guarded_files_and_lose_none_of_the_users() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh(
        "git branch old; mkdir .claude; echo {} | tee .mcp.json .claude/settings.json; git add .; git commit -qm two
               ln -s /usr/share .claude/skills",
    );
    let script =
        "set -e; echo; until [ -e .claude/mine.md ]; do sleep 0.1; done; git checkout -q old; git checkout -q main
                  git clean -qfd .claude; mkdir .claude/skills; echo agent >.claude/skills/a.md";
    let session = Background::start(&mut engine.exec(script));
    engine.sh("echo mine >.claude/mine.md");
    session.finish().ok();
    assert_eq!(engine.sh("git status --short"), "?? .claude/mine.md\n?? .claude/skills");
    assert_set_aside(&engine, ".claude/skills/a.md", "agent");
    engine
        .exec("truncate -s 30M .claude/{a,b,c}; sleep 1; touch .claude/{a,b,c}; sleep 60")
        .run()
        .refused("MiB were written");
}
