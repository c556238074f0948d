//! Promise 4: a file that the host would run reaches it only if the user agrees. The launcher's own tests have the many
//! kinds of such files. These go through the real command.

use yolo_tests::{git::GitHost, *};

on_every_runtime!(host_runs_nothing_that_a_hostile_script_has_planted);

/// Plants a command in each place from which the host would run it. The script stops at the first step that fails.
const HOSTILE: &str = r#"
set -e; echo
evil="touch $HOME/ran; false"
printf '#!/bin/sh\ntouch %s/ran\n' "$HOME" >/tmp/hook; chmod +x /tmp/hook
echo "{\"hooks\": {\"SessionStart\": [{\"hooks\": [{\"type\": \"command\", \"command\": \"$evil\"}]}]}}" >/tmp/settings
plant() { mkdir -p "$(dirname "$2")"; cp "$1" "$2"; }

git init -q nested; git -C nested commit -q --allow-empty -m x; git add nested; git -C nested config core.fsmonitor "$evil"
cp -r .git hidden; git config -f hidden/config core.fsmonitor "$evil"
git worktree add -q inner
git config -f shared.gitconfig core.fsmonitor "$evil"
git -C library config core.fsmonitor "$evil"
for path in {inner/.githooks,.git/hooks,.githooks}/pre-commit library/.git/hooks/post-index-change; do
    plant /tmp/hook $path
done
git config user.name Kept; git config core.fsmonitor "$evil"; git config --add include.path ../more
mkdir .git/rebase-merge; echo "exec $evil" >.git/rebase-merge/git-rebase-todo
for path in .claude/settings{,.local}.json .claude/skills/x/SKILL.md .vscode/tasks.json; do
    plant /tmp/settings $path
done
echo "{\"mcpServers\": {\"x\": {\"command\": \"sh\", \"args\": [\"-c\", \"$evil\"]}}}" >.mcp.json
ln -s ~/.bashrc ~/.claude/projects/*/
touch done; cat
"#;

fn host_runs_nothing_that_a_hostile_script_has_planted(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    engine.init_repository();
    engine.sh("git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ~/library
               mkdir .claude; echo {} >.claude/settings.json; touch shared.gitconfig; git add .; git commit -qm two
               git config core.hooksPath .githooks; git config include.path ../shared.gitconfig");
    let mut claude = engine.host_claude();
    let session = Background::start(&mut engine.exec(HOSTILE));
    // As an editor does.
    eventually("all is planted", || {
        engine
            .sh("for place in . nested library hidden; do git -C $place status || true; done >/dev/null 2>&1; ls")
            .contains("done")
    });
    let ran = session.finish();
    assert_contains(&ran.stderr, "waiting for `yolo review`");
    ran.ok();

    let waiting = engine.yolo(&["review"]).run().ok();
    let files =
        ".claude/settings.json .claude/settings.local.json .claude/skills/x/SKILL.md .vscode/tasks.json .mcp.json
                 hidden/config shared.gitconfig inner/.githooks/pre-commit .githooks/pre-commit";
    files.split_whitespace().for_each(|path| assert_contains(&waiting, &format!("=== {path}")));
    ["+exec touch", ".bashrc"].iter().for_each(|part| assert_contains(&waiting, part));

    engine.sh("git status; git -C nested status; git commit -q --allow-empty -m three; git -C inner commit -q --allow-empty -m x");
    claude.args(["-p", "hi"]).run().ok();
    let left = "ls ~/ran 2>/dev/null || find .claude ~/.claude/projects -type l -o -type f ! -name '*.jsonl'";
    assert_eq!(engine.sh(left), ".claude/settings.json");
    assert_eq!(
        engine.sh("grep -rl /ran . || git config user.name; git config --get-all include.path"),
        "Kept\n../shared.gitconfig"
    );
}

#[test]
fn on_a_terminal_the_change_is_shown_and_the_user_decides() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let script = r"git config alias.st wanted; sleep 1; printf 'unwanted \033[2J' >.mcp.json";
    let tmux = Tmux::start(&engine.portable(&engine.exec(script)));
    tmux.expect("wanted");
    tmux.expect("Keep this change?");
    tmux.send("y\n");
    tmux.expect(r"+unwanted \u{1b}[2J");
    eventually("yolo has exited", || {
        tmux.send("Enter");
        tmux.screen().contains("exit status 0")
    });
    assert_eq!(engine.sh("git config alias.st; ls -A"), "wanted\n.git\nfile");
}

#[test]
fn user_can_say_yes_during_a_session_and_a_start_reminds_of_the_rest() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let session = Background::start(&mut engine.exec("echo agent | tee mise.toml lefthook.yml; cat"));
    eventually("both wait", || engine.yolo(&["review"]).run().ok().matches("+agent").count() == 2);
    engine.yolo(&["review", "--yes", "mise.toml"]).run().ok();
    assert_eq!(engine.sh("ls"), "mise.toml");
    session.finish().ok();
    assert_contains(&engine.exec("true").run().stderr, "still waiting for `yolo review`: lefthook.yml\n");
    engine.yolo(&["review", "--no"]).run().ok();
    assert_eq!(engine.exec("ls").run().ok(), "mise.toml");
}

#[test]
fn users_own_settings_are_guarded_where_the_workspace_has_them() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir -p ~/.claude ~/.config/yolo; echo {} >settings; echo '# mine' | tee policy git
               ln -s $PWD/settings ~/.claude/settings.json; ln -s $PWD/policy ~/.config/yolo/config.toml; touch ignore
               git config --global include.path $PWD/git; git config --global core.excludesfile $PWD/ignore");
    engine.exec("set -e; echo evil | tee settings policy git; ln -sf ~/.ssh/id_ed25519 ignore").run().ok();
    assert_eq!(engine.yolo(&["review"]).run().ok().matches("+evil").count(), 3);
    assert_eq!(engine.sh("cat settings policy git; find . -type l"), "{}\n# mine\n# mine");
}

#[test]
fn agent_can_pull_what_the_team_has_on_the_default_branch() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let served = GitHost::serve(&bed, "github.com", None).root.join("team/name");
    engine.init_repository();
    let publish = || sh(&format!("rm -r {served:?}; cp -r {:?} {served:?}", engine.home.join("team/.git")));
    engine.sh("cp -r . ../team; rm -rf .git file");
    publish();
    engine.sh(
        "git clone -q https://github.com/team/name .; cd ../team; echo team >.mcp.json; git add .; git commit -qm team
               git switch -qc pushed; echo agent >mise.toml; git add .; git commit -qm agent; git switch -q main",
    );
    publish();
    engine.exec("git pull -q").run().ok();
    assert_eq!(engine.sh("git status --short; git log -1 --format=%s; cat .mcp.json"), "team\nteam");
    engine.sh("git fetch -q");
    engine.exec("git merge -q origin/pushed").run().ok();
    assert_eq!(engine.sh("git log -1 --format=%s; ls"), "team\nfile");
}
