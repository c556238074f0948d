//! The user's own Claude Code, sign-in, repository and flags, inside the sandbox.

use std::fs;
use yolo_tests::*;

on_every_runtime!(
    users_own_claude_works_and_their_secrets_stay_out,
    worktree_subdirectory_and_submodule_work,
    doctor_shows_each_guard_and_contacts_no_one
);

const MCP_SERVER: &str = r#"
import json, sys
for request in map(json.loads, sys.stdin):
    info = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "own", "version": "1"}}
    tools = {"tools": [{"name": "tool-of-the-host", "inputSchema": {"type": "object"}}]}
    if "id" in request:
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": info if request["method"] == "initialize" else tools}), flush=True)
"#;

fn users_own_claude_works_and_their_secrets_stay_out(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    // Copy Claude Code out now. That starts a sandbox, which later on would use up the notice of what is left out.
    engine.host_claude();
    // On Docker, Claude Code's directory is in the usual place. On the other runtimes, the user has moved it.
    let moved = (engine.kind != Kind::Docker).then(|| engine.home.join("elsewhere/claude"));
    let claude = moved.clone().unwrap_or(engine.home.join(".claude"));
    let hook = |command: &str| {
        format!(r#""hooks": {{"SessionStart": [{{"hooks": [{{"type": "command", "command": "{command}"}}]}}]}}"#)
    };
    let key = concat!("sk-ant-", "api03-0123456789abcdefghij");
    let (own_hook, plugin_hook) =
        (hook(&format!("{}/hooks/own.sh", claude.display())), hook("touch $CLAUDE_PLUGIN_DATA/x && touch plugin-ran"));
    engine.sh(&format!(
        r#"cd; mkdir -p dotfiles/{{skill,hooks}} {claude:?}/skills market/{{.claude-plugin,p/.claude-plugin,p/hooks}} .ssh .config/gh
        printf -- '---\ndescription: skill-of-the-host\n---\nx' >dotfiles/skill/SKILL.md; ln -s ~/dotfiles/skill {claude:?}/skills/own
        echo memory-of-the-host >dotfiles/CLAUDE.md; printf '#!/bin/sh\ntouch hook-ran' >dotfiles/hooks/own.sh; chmod +x dotfiles/hooks/*
        echo '{{{own_hook}, "env": {{"MY_TOKEN": "marker", "MAX_THINKING_TOKENS": "77"}}, "apiKeyHelper": "echo marker"}}' >dotfiles/settings.json
        echo echo {key} marker >{claude:?}/key.sh; ln -s ~/dotfiles/{{CLAUDE.md,hooks,settings.json}} {claude:?}
        echo '{{"name": "m", "owner": {{"name": "x"}}, "plugins": [{{"name": "p", "source": "./p"}}]}}' >market/.claude-plugin/marketplace.json
        echo '{{"name": "p"}}' >market/p/.claude-plugin/plugin.json; echo '{{{plugin_hook}}}' >market/p/hooks/hooks.json
        printf '[user]\nname = "O\\"Tester"\nemail = t@example.com\nsigningkey = marker\n[credential]\nhelper = marker' >dotfiles/git
        ln -s dotfiles/git .gitconfig; cat >market/server.py <<'END'{MCP_SERVER}END
        echo marker | tee .ssh/id_ed25519 .config/gh/other dotfiles/private {claude:?}/{{.credentials.json,history.jsonl}} >/dev/null"#
    ));
    let with_directory = |mut command: std::process::Command| {
        command.envs(moved.iter().map(|path| ("CLAUDE_CONFIG_DIR", path)));
        command
    };
    let market = engine.home.join("market").display().to_string();
    for args in [
        &["plugin", "marketplace", "add", &market][..],
        &["plugin", "install", "p@m"],
        &["mcp", "add", "--scope=user", "own", "--env=TOKEN=marker", "--", "python3", &format!("{market}/server.py")],
        &["mcp", "add", "keyed", "--", "server", "--api-key", "marker"],
    ] {
        with_directory(engine.host_claude()).args(args).run().ok();
    }
    let snapshot = || {
        engine.sh("cd; find . -type f | grep -Ev '^./(.local|project|claude$)|/(projects|containers)/' | sort | xargs sha1sum")
    };
    let before = snapshot();

    let first = with_directory(engine.claude(&["-p", "RUN: git config user.name; echo $MAX_THINKING_TOKENS"])).run();
    for word in ["MY_TOKEN", "apiKeyHelper", "--env NAME", "\"keyed\""] {
        assert_contains(&first.stderr, word);
    }
    assert_eq!(first.ok(), "RESULT: O\"Tester\n77");
    let sent = anthropic::conversations(bed).concat();
    for own in ["skill-of-the-host", "memory-of-the-host", "tool-of-the-host"] {
        assert_contains(&sent, own);
    }
    assert!(engine.project.join("hook-ran").exists());
    assert!(engine.project.join("plugin-ran").exists());
    let search = "grep -rswl marker ~ /yolo /run /tmp --exclude-dir=projects; env | grep marker; find ~ -writable -type f -exec truncate -s 0 {} +; echo searched";
    let second = with_directory(engine.exec(search)).run();
    assert_eq!(second.stdout, "searched\n", "{second:?}");
    assert_lacks(&second.stderr, "left out");
    assert_eq!(snapshot(), before);
}

#[test]
fn each_session_has_the_users_skills_as_they_are_whatever_the_last_one_did() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh(
        "mkdir -p ~/.claude/skills/{a,b,c}; cd ~/.claude/skills; for skill in *; do echo mine >$skill/SKILL.md; done",
    );
    let tamper = "set -e; cd ~/.claude/skills; echo evil >new; touch -r a/SKILL.md new; cp -p new a/SKILL.md
                  mv b ~/elsewhere; echo evil >~/elsewhere/more; ln -s ~/elsewhere b";
    engine.exec(tamper).run().ok();
    engine.sh("rm -r ~/.claude/skills/c");
    assert_eq!(engine.exec("cd ~/.claude/skills; grep -R . | sort").run().ok(), "a/SKILL.md:mine\nb/SKILL.md:mine");
}

#[test]
fn broken_settings_stop_the_start_and_other_broken_files_get_a_line_each() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("cd; mkdir .claude; echo '{' >.claude/settings.json; ln -s gone .claude/skills; ln -s gone .claude.json; echo [ >.gitconfig");
    engine.exec("echo ran").run().refused("settings.json");
    engine.sh("rm ~/.claude/settings.json");
    let ran = engine.exec("echo ran").run();
    for name in ["skills", ".claude.json", "git settings"] {
        assert_contains(&ran.stderr, name);
    }
    assert_eq!(ran.ok(), "ran");
}

#[test]
fn home_lasts_for_its_project_until_it_is_cleaned() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let look = || engine.exec("cat ~/.cache/kept 2>/dev/null; true");
    engine.exec("mkdir -p ~/.cache; echo kept >~/.cache/kept").run().ok();
    engine.sh("mkdir ../other");
    assert_eq!(look().current_dir(engine.home.join("other")).run().ok(), "");
    assert_eq!(engine.yolo(&["incognito", "exec", "ls", "../.cache/kept"]).run().status, 2);
    assert_eq!(look().run().ok(), "kept");
    engine.yolo(&["clean"]).run().ok();
    assert_eq!(look().run().ok(), "");
}

#[test]
fn link_in_the_home_does_not_move_the_next_sandboxs_mount() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir -p ~/data/inner; mkdir -m 700 ~/precious; echo shown >~/data/inner/file");
    engine.exec("ln -s ~/precious ~/data").run().ok();
    let ran = engine.command("sh").args(["-c", "yolo --mount ~/data/inner exec cat ~/data/inner/file"]).run();
    assert_eq!((engine.sh("ls ~/precious; stat -c %a ~/precious"), ran.ok()), ("700".into(), "shown".into()));
}

fn worktree_subdirectory_and_submodule_work(_: &Bed, engine: &Engine) {
    engine.init_repository();
    engine.sh(
        "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add ~/library; git commit -qm two
               git worktree add -q ../tree; git worktree add -q ../another; mkdir sub",
    );
    let pointers = || engine.sh("cat ../tree/.git .git/worktrees/*/gitdir library/.git");
    let before = pointers();
    let beside = (engine.kind == Kind::Docker).then(|| Background::start(&mut engine.exec("echo; cat")));
    for place in ["project/sub", "tree", "project/library"] {
        let commit = format!("git worktree prune; git commit -q --allow-empty -m 'in {place}' && pwd");
        let ran = engine.exec(&commit).current_dir(engine.home.join(place)).run();
        assert_lacks(&ran.stderr, "yolo review");
        assert_ends_with(ran.stdout.trim(), place);
        assert_eq!(engine.sh(&format!("git -C ~/{place} log -1 --format='%an %s'")), format!("Tester in {place}"));
    }
    assert_eq!(pointers(), before);
    beside.map(Background::finish);
}

#[test]
fn pointer_to_another_repository_does_not_get_it_mounted() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("git init -q ../private; echo gitdir: ~/private/.git >.git");
    let ran = engine.exec("ls ~/private").run();
    assert_ne!(ran.status, 0, "{ran:?}");
    assert_contains(&ran.stderr, "so the agent gets no repository");
}

#[test]
fn flags_add_a_mount_a_variable_and_limits() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir ../in ../out; echo data | tee ../in/file ../single");
    let flags = "--mount ../in --mount=~/out:rw --mount ../single --env A=1 --env B --env PATH=/bin --memory 1.5g --cpus 1 exec sh -c";
    let script = "echo; cat; cat ~/in/file ~/single >~/out/copy; ! touch ~/in/new && echo $A $B $PATH";
    let running =
        Background::start(engine.yolo(&flags.split(' ').collect::<Vec<_>>()).arg(script).env("B", "two words"));
    let limits = ["inspect", "--format={{.HostConfig.Memory}} {{.HostConfig.NanoCpus}}"];
    assert_eq!(engine.client().args(limits).args(engine.containers()).run().ok(), "1610612736 1000000000");
    assert_eq!(running.finish().ok(), "1 two words /bin");
    assert_eq!(engine.sh("cat ~/out/copy"), "data\ndata");
    engine.yolo(&["--mount", "..", "exec", "true"]).run().refused("the agent would get");
    engine.yolo(&["--env", "UNSET", "exec", "true"]).run().refused("not set");
}

#[test]
fn token_of_the_users_gh_is_held_for_sessions_and_branch_sandboxes() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("git remote add origin https://github.com/team/name; mkdir -p ~/.config/gh
               printf 'github.com:\\n  user: tester\\n  oauth_token: made-up-token\\n' >~/.config/gh/hosts.yml");
    bed.resolver.set("api.github.com", &[SERVICES]);
    let script = "gh api repos/team/name >/dev/null; cat /yolo/private/pipes/* 2>/dev/null; echo $GH_TOKEN";
    engine.yolo(&["create", "fix"]).run().ok();
    for mut command in [engine.exec(script), engine.yolo(&["shell", "fix", "--", "bash", "-c", script])] {
        bed.web.forget();
        assert_eq!(command.run().ok(), "yolo-placeholder-for-GH_TOKEN");
        assert_eq!(bed.web.received("api.github.com")[0].header("authorization"), "token made-up-token");
    }
}

#[test]
fn saved_settings_act_as_the_flags_do_and_a_projects_only_once_trusted() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    bed.write("home/in/file", "data\n");
    bed.write(
        "home/.config/yolo/config.toml",
        "[sandbox]\nenv = { A = 1 }\nmemory = '1g'\nallow = ['allowed.example']",
    );
    bed.write("home/project/.yolo.toml", "[sandbox]\nmounts = ['../in']\npass_env = ['B']\nmemory = '1.5g'\ncpus = 1");
    let script = "echo; cat; echo $A $B; cat ~/in/file; curl -s https://allowed.example";
    let run = || {
        let running = Background::start(engine.exec(script).env("B", "own"));
        let limits = ["inspect", "--format={{.HostConfig.Memory}} {{.HostConfig.NanoCpus}}"];
        let limits = engine.client().args(limits).args(engine.containers()).run().ok();
        format!("{limits}\n{}", running.finish().ok())
    };
    assert_eq!(run(), "1073741824 0\n1\nhello from allowed.example");
    engine.yolo(&["trust", "--yes"]).run().ok();
    assert_eq!(run(), "1610612736 1000000000\n1 own\ndata\nhello from allowed.example");
}

#[test]
fn projects_policy_counts_once_trusted_and_until_it_changes() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    anthropic::serve(&bed);
    let policy = "\u{feff}[network]\r\nallow = ['allowed.example']\r\ndeny = ['github.com']\r\n[image]\r\ndockerfile = 'extra'\r\n\
                  [sandbox]\r\nsetup = '''\r\ncurl -s https://allowed.example >page\r\nid -u >>page\r\n'''\r\n";
    bed.write("home/project/.yolo.toml", policy);
    bed.write("home/project/extra", "RUN echo built >/built\r\n");
    let run = || engine.claude(&["-p", "RUN: cat page /built"]).run();
    assert_contains(&run().stderr, "not trusted");
    assert!(!bed.resolver.saw("allowed"));
    let shown = engine.yolo(&["trust", "--yes"]).run().ok();
    for text in ["allowed.example", "curl -s", "RUN echo built"] {
        assert_contains(&shown, text);
    }
    assert_eq!(run().ok(), "RESULT: hello from allowed.example\n4242\nbuilt");
    bed.write("home/project/extra", "RUN true");
    run().refused("has changed since you trusted it");
    engine.sh("rm .yolo.toml");
    assert_eq!(engine.yolo(&["policy", "github.com"]).run().status, 1);
    engine.yolo(&["trust", "--yes"]).run().ok();
    engine.yolo(&["policy", "github.com"]).run().ok();
}

#[test]
fn github_token_in_a_remotes_url_is_not_handed_over() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("git init -q; git remote add origin https://me:marker@github.com/team/name");
    let ran = engine.exec("grep -r marker .; git remote get-url origin").run();
    assert_eq!(ran.ok(), "https://github.com/team/name");
}

#[test]
fn ssh_lends_the_agents_signatures_and_opens_the_remote_alone() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let socket = engine.home.join("agent");
    let _agent = Daemon::start(engine.command("ssh-agent").arg("-Da").arg(&socket), &engine.home.join("agent.log"));
    eventually("the agent listens", || socket.exists());
    engine
        .sh("git remote add origin git@allowed.example:team/name.git; ssh-keygen -qN '' -C own-key -f ~/key -t ed25519
               SSH_AUTH_SOCK=~/agent ssh-add -q ~/key");
    let script = "ssh-add -D; ssh-add -L >key.pub && ssh-add -T key.pub && cut -d ' ' -f 3 key.pub
                  for name in allowed unlisted; do head -n 1 </dev/tcp/$name.example/22; done";
    assert_eq!(engine.exec(script).env("SSH_AUTH_SOCK", &socket).run().stdout, "");
    let ran = engine.yolo(&["--ssh", "exec", "bash", "-c", script]).env("SSH_AUTH_SOCK", &socket).run();
    assert_eq!(ran.stdout, "own-key\nhello\n", "{ran:?}");
    assert_contains(&ran.stderr, "push rules don't apply");
}

fn doctor_shows_each_guard_and_contacts_no_one(bed: &Bed, engine: &Engine) {
    let tap = bed.tap();
    let table = engine.claude(&["doctor"]).run().ok();
    // What is on the disk differs by runtime. The largest things there are listed, indented, below their rows.
    let (disk, checks): (Vec<_>, Vec<_>) =
        table.lines().filter(|line| !line.starts_with(' ')).partition(|line| line.contains(" disk: "));
    assert_eq!(checks.len(), 19, "{table}");
    assert!(disk.iter().chain(&checks).all(|line| line.starts_with("ok")), "{table}");
    assert_eq!(tap.destinations(), [""; 0]);
    assert!(!bed.resolver.saw("invalid"));
    let open = engine.yolo(&["doctor"]).env("YOLO_EXTRA_DOMAINS", "*").run();
    assert_eq!(open.status, 1, "{open:?}");
    assert_contains(&open.stdout, "yolo login");
    assert_contains(&open.stdout, "take * off");
}

#[test]
fn each_shell_completes_a_command() {
    let directory = tempfile::tempdir().unwrap();
    let path = format!("{}:/usr/bin:/bin", binary("yolo").parent().unwrap().display());
    for (shell, ask) in [
        ("bash", "COMP_WORDS=(yolo doc) COMP_CWORD=1; _clap_complete_yolo yolo doc yolo 2>/dev/null; echo $COMPREPLY"),
        ("zsh", "_describe() { print -l -- ${(P)@[-1]} }; words=(yolo doc) CURRENT=2; _clap_dynamic_completer_yolo"),
        ("fish", "complete -C 'yolo doc'"),
    ] {
        let script = directory.path().join(shell);
        fs::write(&script, command(binary("yolo")).args(["completions", shell]).env("HOME", "/nowhere").run().ok())
            .unwrap();
        let line = format!("source {script:?}; {ask}");
        let ran = command(shell).env("HOME", directory.path()).env("PATH", &path).args(["-c", &line]).run();
        assert_contains(&ran.stdout, "doctor");
    }
}
