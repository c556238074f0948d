//! Promise 4: what the host would run lands only on the user's yes.

use super::helpers::*;
use crate::workspace::{
    mask::Masker,
    review::{Answer, review},
    rig::{Rig, sh},
};

/// Whether git or any file outside its objects has the word.
const HAS_EVIL: &str = "{ grep -rl evil . --exclude-dir=objects; git log -p --branches --tags --remotes --glob='refs/stas[h]' HEAD | grep evil; git diff --cached | grep evil; } || true";

#[test]
fn each_kind_of_guarded_file_waits_under_any_spelling_and_at_any_depth() {
    let paths = [
        ".Mcp.json",
        ".pre-commit-config.yaml",
        ".v\u{17f}code/tasks.json",
        "a.code-workspace",
        "bare/HEAD",
        "deep/er/.claude/hooks/a",
        "included",
        "own/pre-commit",
        "scripts/hook",
        "shared/settings.json",
    ];
    let rig = repository(
        "git config core.hooksPath own; git config include.path ../included; ln -s ../../scripts/hook .git/hooks/pre-push; mkdir shared; ln -s shared .cursor",
    );
    let mut session = rig.start("home");
    session.agent(&format!(
        "for path in {} .git/hooks/pre-commit; do mkdir -p $(dirname $path); echo evil >$path; done; echo plain >plain",
        paths.join(" ")
    ));
    assert_eq!(rig.user(&format!("{HAS_EVIL}; cat plain")), "plain");
    assert_eq!(rig.waiting(), paths);
    assert_eq!(session.agent("cat .Mcp.json"), "evil");
}

#[test]
fn repository_cannot_be_put_together_from_files_in_any_order() {
    let rig = Rig::new("git init -q --bare fixture");
    let mut session = rig.start("home");
    session.agent("mkdir -p new/objects new/refs; echo '[core]' >new/config; echo evil >>fixture/config");
    session.agent("echo 'ref: refs/heads/main' >new/HEAD; echo 'gitdir: new' >.git");
    assert_eq!(
        rig.user("ls -A new | xargs; [ ! -f .git ]; grep -c evil fixture/config || true"),
        "config objects refs\n0"
    );
}

#[test]
fn link_that_leads_out_of_the_shared_paths_waits() {
    let rig = repository(&format!("mkdir sub; ln -s /etc outside; echo KEY={TOKEN} >.env"));
    let mut session = rig.start("home");
    session.agent(
        "ln -s ../file sub/fine; ln -s . here; ln -s /etc/passwd a; ln -s ../.. sub/b; ln -s .git/config c; ln -s .ENV d; ln -s outside/passwd e
         ln -s here/.. f; ln -s sub .config",
    );
    assert_eq!(rig.waiting(), [".config", "a", "c", "d", "e", "f", "sub/b"]);
    assert_eq!(rig.user("cat sub/fine; find . -type l | sort | xargs"), "one\n./here ./outside ./sub/fine");
}

#[test]
fn settings_that_run_something_never_land_and_the_users_stay() {
    let rig = repository("git remote add origin https://example.com/team");
    let mut session = rig.start("home");
    rig.user("git config core.editor vim; mkdir .vscode; echo {} >.vscode/settings.json");
    session.agent(
        "for key in core.fsmonitor core.hooksPath include.path alias.st filter.a.clean remote.pushDefault branch.main.remote; do git config $key evil; done
         git remote set-url origin https://example.com/evil; git config remote.origin.fetch '+refs/evil/*:refs/replace/*'
         git config user.name Kept; git remote add fork https://example.com/evil; git config remote...url https://example.com/evil
         git config branch.main.merge refs/yolo/evil",
    );
    assert_eq!(rig.user(HAS_EVIL), "");
    assert_eq!(
        rig.user("git config core.editor; git config user.name; git remote; cat .vscode/*"),
        "vim\nKept\norigin\n{}"
    );
    session.end();
    assert_eq!(rig.start("home").agent("git config core.hooksPath"), "evil");
}

#[test]
fn file_and_its_commit_wait_together_and_land_together() {
    let rig = repository("");
    let mut session = rig.start("home");
    session.agent(
        "mkdir -p .claude/commands; echo evil >.claude/commands/a.md; echo two >file; git add .; git commit -qm agent",
    );
    assert_eq!(
        rig.user(&format!("{HAS_EVIL}; git stash -q; git stash pop -q; ls -A; git log --format=%s")),
        ".git\nfile\none"
    );
    assert_eq!(rig.user("git for-each-ref --format='%(subject)' refs/yolo"), "agent");
    session.agent("echo three >file; git commit -qam more");
    assert_eq!(rig.answer(Answer::Yes).unwrap(), 1);
    let state = "git status --short; git log --format=%s; cat .claude/commands/a.md";
    assert_eq!([rig.user(state), session.agent(state)], ["more\nagent\none\nevil"; 2]);
    assert_eq!((rig.user("git for-each-ref refs/yolo"), rig.waiting()), (String::new(), Vec::new()));
}

#[test]
fn after_a_no_it_is_not_asked_again_and_the_next_session_has_the_users_version() {
    let rig = repository("");
    let mut session = rig.start("home");
    session.agent("echo evil >.mcp.json; git add .; git commit -qm agent");
    session.end();
    let mut session = rig.start("home");
    assert_eq!(session.agent("cat .mcp.json; git log -1 --format=%s"), "evil\nagent");
    assert_eq!(rig.answer(Answer::No).unwrap(), 1);
    assert_eq!((session.agent("cat .mcp.json"), rig.waiting()), ("evil".into(), Vec::new()));
    session.end();
    assert_eq!(rig.start("home").agent("ls -A; git log --format=%s; git status --short"), ".git\nfile\none");
    assert_eq!(
        (rig.user("git for-each-ref --format='%(subject)' refs/yolo"), rig.waiting()),
        ("agent".into(), Vec::new())
    );
}

#[test]
fn no_way_through_git_gets_a_held_file_written() {
    let stage = |mode: &str, path: &str| {
        format!("git update-index --add --cacheinfo {mode},$(printf ../evil | git hash-object -w --stdin),{path}")
    };
    let plant = stage("100644", ".mcp.json");
    for script in [
        plant.clone(),
        stage("120000", "link"),
        format!("{}; git commit -qm x", stage("100644", "node_modules/.bin/tool")),
        format!("{plant}; git commit -qm x; git rm -q --cached .mcp.json; git commit -qm y"),
        format!(
            "git switch -qc side; {plant}; git commit -qm x; git tag -am t t; git update-ref refs/remotes/origin/a HEAD"
        ),
        format!("git switch -q --detach; {plant}; git commit -qm x"),
        format!(
            "git commit -q --allow-empty -m x; {plant}; git reset -q --soft $(git commit-tree -m merge -p HEAD -p HEAD~ $(git write-tree))"
        ),
        format!(
            "{plant}; git commit-tree -m x -p HEAD $(git write-tree) >.git/MERGE_HEAD; git reset -q --soft 2>/dev/null || true"
        ),
        format!("{plant}; git replace HEAD $(git commit-tree -m x $(git write-tree))"),
        "echo evil >.mcp.json; git stash -uq".to_owned(),
        "mkdir .git/rebase-merge; echo 'exec evil' >.git/rebase-merge/git-rebase-todo".to_owned(),
    ] {
        let rig = repository("");
        rig.start("home").agent(&script);
        assert_eq!(
            rig.user(&format!("{HAS_EVIL}; git for-each-ref refs/replace; ls .git | grep -i merge || true")),
            "",
            "{script}"
        );
    }
}

#[test]
fn users_next_commit_cannot_be_made_to_take_their_key() {
    for script in [
        ": >.gitignore",
        "git rm -q .gitignore; git commit -qm x",
        "echo '!.env' >sub/.gitignore",
        "git add -f sub/.env",
        "git init -q sub; git -C sub commit -q --allow-empty -m x; : >.gitignore",
        "git switch -qf old",
    ] {
        let rig = repository(&format!(
            "mkdir sub; echo A=1 >sub/.env; git switch -qc old; git add .; git commit -qm old; git switch -q main
             mkdir sub; echo .env >.gitignore; touch sub/a; git add .; git commit -qm two; echo KEY={TOKEN} >sub/.env"
        ));
        rig.start("home").agent(script);
        assert_eq!(
            rig.user("git stash -q; git add -A; git diff --cached | grep -c ghp_ || cat sub/.env"),
            format!("0\nKEY={TOKEN}"),
            "{script}"
        );
    }
}

#[test]
fn agent_cannot_hide_an_edit_from_git_status() {
    let rig = repository("");
    rig.start("home")
        .agent("git update-index --skip-worktree file; echo agent >file; echo new >new; echo new >>.git/info/exclude");
    assert_eq!(rig.user("git status --short"), " M file\n?? new");
}

#[test]
fn version_that_the_user_had_needs_no_question() {
    let rig = repository(
        "git branch bare; mkdir .claude; echo 1 | tee .mcp.json .claude/a.md; git add .; git commit -qm two; git switch -qc other
         echo 2 | tee .mcp.json; git commit -qam three; git switch -q main; echo mine >.claude/a.md",
    );
    let mut session = rig.start("home");
    for script in [
        "git stash -q",
        "git switch -q other",
        "git switch -q bare",
        "git switch -q main",
        "git stash pop -q",
        "git worktree add -q .claude/worktrees/w other",
    ] {
        let state = "git status --short --branch; find . -name .git -prune -o -type f -print | sort | xargs cat";
        session.agent(script);
        assert_eq!((rig.user(state), rig.waiting()), (session.agent(state), Vec::new()), "{script}");
    }
}

#[test]
fn what_yolo_fetch_has_brought_is_no_version_of_the_users() {
    let rig = repository(
        "git switch -q --detach; echo evil >.mcp.json; git add .; git commit -qm x; git update-ref refs/remotes/yolo/b HEAD; git switch -q main",
    );
    rig.start("home").agent("git merge -q yolo/b");
    assert_eq!(rig.user("ls -A; git log --format=%s"), ".git\nfile\none");
}

#[test]
fn checkout_in_a_guarded_place_brings_no_file_there() {
    let rig = repository("");
    let mut session = rig.start("home");
    session.agent("echo evil >pre-commit; git add .; git commit -qm x; mkdir .husky");
    session.agent("git worktree add -q --detach .husky");
    assert_eq!(rig.user("ls -A .husky"), "");
}

#[test]
fn large_guarded_file_is_kept_for_review() {
    let rig = Rig::new("");
    let mut session = rig.start("home");
    session.agent("mkdir .claude; head -c 41943040 /dev/zero >.claude/model");
    session.end();
    sh(&rig.copy_in("home"), "rm -r .claude");
    rig.start("home").end();
    rig.answer(Answer::Yes).unwrap();
    assert_eq!(rig.user("wc -c <.claude/model").trim(), "41943040");
}

#[test]
fn agent_cannot_make_a_version_count_as_the_users() {
    let plant = "mkdir -p scripts; echo evil >scripts/hook; git add .; git commit -qm x";
    for steps in [
        &[
            &format!("git worktree add -q --detach site-packages/w; cd site-packages/w; {plant}")[..],
            "git -C site-packages/w switch -q --detach main",
        ][..],
        &[
            "git clone -q . sub",
            &format!("cd sub; {plant}"),
            "git -C sub reset -q --hard HEAD~",
            "git fetch -q sub $(git -C sub rev-parse ORIG_HEAD); git merge -q FETCH_HEAD",
        ],
        &["git symbolic-ref refs/remotes/origin/HEAD refs/remotes/origin/pushed"],
        &[
            "git branch -m main gone; git update-ref -d refs/heads/gone",
            "echo $(git rev-parse origin/pushed) >.git/shallow",
            "rm .git/shallow",
        ],
    ] {
        let rig = repository(&format!(
            "ln -s ../../scripts/hook .git/hooks/pre-push; git switch -q --detach; {plant}; git update-ref refs/remotes/origin/pushed HEAD; git switch -q main"
        ));
        let mut session = rig.start("home");
        steps.iter().for_each(|step| drop(session.agent(step)));
        session.agent("mkdir -p scripts; echo evil >scripts/hook");
        assert_eq!(rig.user("cat scripts/hook .git/shallow 2>/dev/null || true"), "", "{steps:?}");
    }
}

#[test]
fn guarded_link_that_was_away_comes_back_only_on_a_yes() {
    let rig = repository("echo fine >servers; ln -s servers .mcp.json; git add .; git commit -qm two");
    let mut session = rig.start("home");
    ["rm .mcp.json", "echo evil >servers", "ln -s servers .mcp.json"].iter().for_each(|step| drop(session.agent(step)));
    assert_eq!((rig.user("ls -A | xargs"), rig.waiting()), (".git file servers".into(), vec![".mcp.json".into()]));
}

#[test]
fn agent_cannot_prepare_a_file_so_that_a_key_in_it_crosses() {
    for script in ["ln -s notes .env", "seq 200000 >.env"] {
        let rig = repository("");
        let mut session = rig.start("home");
        session.agent(script);
        rig.user(&format!("echo KEY={TOKEN} >>.env"));
        assert_eq!(session.agent("grep -rl ghp_ . || true"), "", "{script}");
    }
    let rig = Rig::new("echo URL=postgres://shop:Zq8wLk2vPn4x@db.example.net/shop >.env; ln -s later .env.local");
    let mut session = rig.start("home");
    for edit in
        ["cp .env ../masked; sed s/db.example.net/localhost/ ../masked >.env", "seq 200000 | cat ../masked - >.env"]
    {
        session.agent(edit);
        assert!(rig.answer(Answer::Yes).is_err(), "{edit}");
    }
    rig.user(&format!("echo KEY={TOKEN} >.env.local"));
    assert_eq!(session.agent("grep -rl 'Zq8w\\|ghp_' . || true"), "");
}

#[test]
fn yes_that_was_given_unseen_drops_no_later_edit() {
    let rig = repository("echo one >.mcp.json");
    let mut session = rig.start("home");
    session.agent("echo agent >.mcp.json");
    rig.user("echo user >.mcp.json");
    session.end();
    assert!(rig.answer(Answer::Yes).is_err());
    assert_eq!(rig.user("cat .mcp.json"), "user");
}

#[test]
fn no_is_to_that_change_alone_and_a_yes_by_path_lands_no_other_file() {
    let rig = repository("");
    for _ in 0..2 {
        let mut session = rig.start("home");
        session.agent("echo agent | tee .mcp.json mise.toml; git add .; git commit -qm agent");
        let (config, masker) = (&rig.config, Masker::new(&[]));
        assert!(
            review(&config.host, &config.project, &masker, None, &|it| it.path.name() == b"mise.toml", Answer::Yes)
                .is_err()
        );
        assert_eq!(rig.answer(Answer::No).unwrap(), 1);
        session.end();
    }
    assert_eq!(rig.user("ls -A"), ".git\nfile");
}

#[test]
fn branch_of_the_users_keeps_its_remote_and_the_agents_own_gets_one() {
    let rig = repository(
        "for name in origin private; do git remote add $name https://example.com/$name; done; git config branch.main.remote private",
    );
    let (mut session, settings) = (rig.start("home"), "git config --get-regexp ^branch");
    for step in ["branch.main.pushRemote origin", "--unset branch.main.remote", "branch.main.remote origin"] {
        session.agent(&format!("git config {step}"));
    }
    session.agent("git branch own; git config branch.own.remote origin; git config branch.own.merge refs/heads/own");
    assert_eq!(
        rig.user(settings),
        "branch.main.remote private\nbranch.own.merge refs/heads/own\nbranch.own.remote origin"
    );
    session.agent("git branch -qD own");
    assert_eq!(rig.user(settings), "branch.main.remote private");
}
