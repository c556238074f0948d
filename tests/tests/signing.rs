//! `--sign`, with the real ssh-keygen, ssh-agent and gpg.

use yolo_tests::*;

fn start_with_ssh_key() -> (Bed, Engine) {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("mkdir ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/key; echo \"tester@example.com $(cat ~/.ssh/key.pub)\" >~/signers
               git config --global gpg.format ssh; git config --global user.signingkey '~/.ssh/key'
               git config --global gpg.ssh.allowedSignersFile ~/signers; git config --global commit.gpgsign true");
    (bed, engine)
}

fn signed(engine: &Engine, script: &str) -> std::process::Command {
    engine.yolo(&["exec", "--sign", "bash", "-ec", script])
}

/// Each commit's subject, after G if the host's git finds its signature good.
fn verdicts(engine: &Engine, revision: &str) -> String {
    engine.sh(&format!("git log --format='%G?:%s' {revision} | xargs"))
}

#[test]
fn host_signs_the_commits_of_a_session_a_rebase_and_a_branch_sandbox() {
    let (_bed, engine) = start_with_ssh_key();
    assert_contains(&engine.exec("git commit -q --allow-empty -m plain").run().stderr, "with your key: --sign");
    signed(&engine, "echo two >file; git commit -qam two; git rebase -q --force-rebase HEAD~2").run().ok();
    assert_eq!(verdicts(&engine, "main"), "G:two G:plain N:one");
    let log = engine.yolo(&["log"]).run().ok();
    assert_eq!((log.matches("signed with your key").count(), log.matches(": two").count()), (3, 2), "{log}");

    engine.yolo(&["create", "work", "--sign"]).run().ok();
    let commit = || engine.yolo(&["shell", "work", "--", "git", "commit", "--allow-empty", "-m", "more"]).run().ok();
    commit();
    engine.yolo(&["stop", "work"]).run().ok();
    commit();
    engine.yolo(&["fetch", "work"]).run().ok();
    assert_eq!(verdicts(&engine, "main..yolo/work"), "G:more G:more");
}

#[test]
fn key_may_be_in_an_ssh_agent_or_in_gpg() {
    let (bed, engine) = start_with_ssh_key();
    let socket = engine.home.join("agent");
    let _agent =
        Daemon::start(engine.command("ssh-agent").args(["-D", "-a"]).arg(&socket), &bed.path().join("agent.log"));
    eventually("the agent listens", || socket.exists());
    engine.sh("SSH_AUTH_SOCK=~/agent ssh-add -q ~/.ssh/key; git config user.signingkey \"key::$(cat ~/.ssh/key.pub)\"; rm ~/.ssh/*");
    signed(&engine, "git commit -q --allow-empty -m ssh; test -z \"${SSH_AUTH_SOCK:-}\"")
        .env("SSH_AUTH_SOCK", socket)
        .run()
        .ok();

    engine.sh("gpg -q --batch --passphrase '' --quick-generate-key 'Tester <tester@example.com>' ed25519
               git config --unset user.signingkey; git config --global --unset user.signingkey; git config --global --unset gpg.format");
    let ran = signed(&engine, "git commit -q --allow-empty -m gpg").run();
    let verdicts = verdicts(&engine, "main");
    engine.sh("gpgconf --kill all");
    assert_eq!((ran.ok(), verdicts), (String::new(), "G:gpg G:ssh N:one".to_owned()));
}

#[test]
fn nothing_but_a_commit_of_the_users_is_signed_and_only_with_the_flag() {
    let (_bed, engine) = start_with_ssh_key();
    // The user's own program counts what it is given. One that the repository names must not run.
    engine.sh("printf '#!/bin/sh\\necho >>~/count; exec ssh-keygen \"$@\"' >~/sign; chmod +x ~/sign; git config --global gpg.ssh.program ~/sign
               git config gpg.ssh.program false");
    let script = "git commit -q --allow-empty -m own
                  git tag -s -m a a || echo tag
                  echo bytes | yolo-init favour sign || echo bytes
                  git config user.email other@example.com; git commit -q --allow-empty -m other || echo other
                  git config --unset user.email";
    let ran = signed(&engine, script).run();
    assert_contains(&ran.stderr, "with the user as its committer");
    assert_eq!(ran.ok(), "tag\nbytes\nother");
    assert_contains(
        &engine.exec("git cat-file commit HEAD~ | yolo-init favour sign").run().stderr,
        "To permit it: yolo --sign",
    );
    assert_eq!(engine.sh("wc -l <~/count"), "1");
}
