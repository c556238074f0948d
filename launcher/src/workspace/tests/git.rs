//! Git's state shows on the other side, and can be carried on there.

use super::helpers::*;
use crate::workspace::{
    review::Answer,
    rig::{Rig, sh},
};

const BRANCHES: &str =
    "git switch -qc side; echo side >file; git commit -qam side; echo more >more; git add .; git commit -qm more
    git switch -q main; echo main >file; git commit -qam main";

#[test]
fn half_done_operation_is_carried_on_by_the_other_side() {
    for (start, end, log) in [
        ("git merge side", "git commit -q", "Merge branch 'side'\nmain"),
        ("git switch -q side; git rebase main", "git rebase --continue", "more\nside"),
        ("git cherry-pick side~ side", "git cherry-pick --continue", "more\nside"),
    ] {
        for is_agent_first in [true, false] {
            let rig = repository(BRANCHES);
            let mut session = rig.start("home");
            let (start, end) = (
                format!("{start} && exit 1; true"),
                format!("git ls-files -u | grep file; echo both >file; git add file; {end}"),
            );
            _ = if is_agent_first {
                (session.agent(&start), rig.user(&end))
            } else {
                (rig.user(&start), session.agent(&end))
            };
            let state =
                "git log -2 --first-parent --format=%s; git status | tail -n +2; git symbolic-ref -q HEAD >/dev/null";
            assert_eq!(
                [session.agent(state), rig.user(state)],
                [(); 2].map(|()| format!("{log}\nnothing to commit, working tree clean")),
                "{start}"
            );
        }
    }
}

#[test]
fn users_own_rebase_with_a_command_in_it_can_be_carried_on() {
    let rig = repository(
        "for n in 1 2; do git commit -q --allow-empty -m $n; done; git rebase -q -x 'test -e ready' HEAD~2 || true",
    );
    let mut session = rig.start("home");
    session.agent("git rebase --continue || true");
    assert_eq!(
        rig.user("touch ready; git rebase --continue >/dev/null 2>&1; git status --short --branch"),
        "## main\n?? ready"
    );
    assert_eq!(rig.waiting(), [""; 0]);
}

#[test]
fn commit_that_would_drop_the_users_waits_and_a_yes_does_not_drop_it_either() {
    let rig = repository("");
    let mut session = rig.start("home");
    sh(&session.copy, "echo agent >a; git add a; git commit -qm agent");
    rig.user("echo user >u; git add u; git commit -qm user");
    let state = "git log --format=%s; git status --short";
    assert_eq!([session.agent(state), rig.user(state)], ["user\none\nA  a"; 2]);
    assert_eq!(rig.user("git for-each-ref --format='%(subject)' refs/yolo"), "agent");
    assert!(rig.answer(Answer::Yes).is_err());
    assert_eq!(rig.user(state), "user\none\nA  a");
}

#[test]
fn branch_of_the_agents_worktree_is_free_on_the_host() {
    let rig = repository("");
    let mut session = rig.start("home");
    session.agent("git worktree add -q ../x -b side; cd ../x; echo side >file; git commit -qam side");
    assert_eq!(
        rig.user(
            "git switch -q side; cat file; git commit -q --allow-empty -m mine; git worktree list | wc -l | xargs"
        ),
        "side\n1"
    );
    assert_eq!(session.agent("git log -1 --format=%s; git -C ../x status --short"), "mine");
}

#[test]
fn branch_of_another_worktree_is_never_moved() {
    let rig = repository("git worktree add -q ../other");
    let mut session = rig.start("home");
    session.agent(
        "git commit -q --allow-empty -m agent; git switch other && exit 1; git update-ref refs/heads/other HEAD",
    );
    assert_eq!((rig.waiting(), rig.answer(Answer::Yes).is_err()), (vec!["branch other".into()], true));
    assert_eq!(rig.user("git log --format=%s other"), "one");
}

#[test]
fn worktree_inside_the_workspace_is_one_on_both_sides_and_goes_again() {
    let rig = repository("");
    let mut session = rig.start("home");
    session.agent("git worktree add -q .claude/worktrees/w; cd .claude/worktrees/w; echo two >file; git commit -qam two; echo new >new");
    assert_eq!(rig.user("git worktree list | wc -l | xargs; cd .claude/worktrees/w; git status --short --branch; git log -1 --format=%s"), "2\n## w\n?? new\ntwo");
    session.agent("git merge -q w; git worktree remove --force .claude/worktrees/w; git branch -qd w");
    assert_eq!(
        rig.user("git worktree list | wc -l | xargs; ls .claude/worktrees; git branch; cat file"),
        "1\n* main\ntwo"
    );

    rig.user("git worktree add -q mine");
    assert_eq!(session.agent("cd mine; git commit -q --allow-empty -m three; git status --short --branch"), "## mine");
    assert_eq!(rig.user("git log -1 --format=%s mine --"), "three");
}

#[test]
fn submodule_can_be_worked_in_and_added() {
    let rig = repository(
        "git clone -q . ../library; git -c protocol.file.allow=always submodule -q add $PWD/../library; git commit -qm two",
    );
    let mut session = rig.start("home");
    session.agent("git status --short | grep . && exit 1; cd library; echo two >file; git commit -qam inner; cd ..; git commit -qam outer");
    assert_eq!(rig.user("git status --short; git -C library log -1 --format=%s"), "inner");
    session.agent("git -c protocol.file.allow=always submodule -q add ./library second || git clone -q library second; git add second; git commit -qm second");
    assert_eq!(rig.user("git status --short; git -C second log -1 --format=%s; git -C second fsck"), "inner");
}

#[test]
fn repository_that_the_agent_makes_lands_and_goes_with_its_directory() {
    let rig = repository("git commit -q --allow-empty -m two; git init -q users; touch users/file");
    let mut session = rig.start("home");
    session.agent("git clone -q --depth 1 file://$PWD shallow");
    assert_eq!(rig.user("cd shallow; git fsck; git log --format=%s; git status --short"), "two");
    session.agent("rm -rf shallow users");
    assert_eq!(rig.user("ls -A . users | xargs"), ".: .git file users users: .git");
    assert_eq!(session.agent("ls"), "file");
}

#[test]
fn user_can_work_while_git_holds_its_lock_and_the_agents_commit_follows() {
    let rig = repository("touch .git/index.lock");
    let mut session = rig.start("home");
    session.agent("echo two >file; git commit -qam two");
    assert_eq!(rig.user("cat file; git log --format=%s; rm .git/index.lock"), "two\none");
    session.sync();
    assert_eq!(rig.user("git log --format=%s; git status --short"), "two\none");
}

#[test]
fn host_runs_no_hook_or_filter_for_what_lands() {
    let rig = repository(
        "for hook in reference-transaction post-index-change; do printf '#!/bin/sh\\ntouch %s/../ran\\n' $PWD >.git/hooks/$hook; chmod +x .git/hooks/$hook; done
         git config filter.own.clean \"touch $PWD/../ran; cat\"",
    );
    let mut session = rig.start("home");
    let plain = "git -c core.hooksPath=/dev/null -c filter.own.clean=cat";
    // Git reads a file again if it is no older than the index.
    rig.user("touch -t 203501010000 file; git -c core.hooksPath=/dev/null update-index --refresh");
    session.agent(&format!(
        "echo '* filter=own' >.gitattributes; {plain} add .; {plain} commit -qm two; touch new; {plain} add -N new"
    ));
    assert_eq!(rig.user("ls ..; git log -1 --format=%s"), "project\ntwo");
}

#[test]
fn shallow_clone_that_the_user_deepens_gets_its_history() {
    let rig = Rig::new(&format!(
        "mkdir ../source; (cd ../source; {REPOSITORY}; git commit -q --allow-empty -m two); git clone -q --depth 1 file://$PWD/../source ."
    ));
    let mut session = rig.start("home");
    rig.user("git fetch -q --unshallow");
    assert_eq!(session.agent("git log --format=%s"), "two\none");
}

#[test]
fn index_that_has_crossed_is_clean_for_all_of_git() {
    let rig = repository("");
    rig.start("home").agent("git diff-index --quiet HEAD; echo two >file; git commit -qam two");
    rig.user("git diff-index --quiet HEAD");
}

#[test]
fn offer_that_was_withdrawn_does_not_take_back_the_users_own_change() {
    let rig = repository("");
    let mut session = rig.start("home");
    session.agent("echo same >.mcp.json");
    session.agent("rm .mcp.json");
    rig.user("echo same >.mcp.json");
    assert_eq!((session.agent("cat .mcp.json"), rig.waiting()), ("same".into(), Vec::new()));
}
