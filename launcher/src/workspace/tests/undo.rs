//! `diff` and `undo` cover the agent's changes alone.

use super::helpers::*;
use crate::{
    state::journal::Journal,
    workspace::{
        leftovers,
        past::{Past, summary, undo::Undo},
        rig::Rig,
    },
};

const STATE: &str = "find . -name .git -prune -o -print | sort | xargs ls -ld | cut -c1-10; find . -name .git -prune -o -type f -print | sort | xargs cat
    git for-each-ref; git ls-files -s; git stash list; git symbolic-ref HEAD; git fsck --no-dangling";

#[test]
fn all_comes_back_even_after_gc_and_the_undo_can_be_taken_back() {
    let rig = repository(
        "git switch -qc side; git commit -q --allow-empty -m side; git switch -q main; git tag -am t t; echo two >file; git commit -qam two
         echo stashed >file; git stash -q; echo staged >file; git add file; echo edited >file; mkdir -p notes/empty; echo idea >notes/a; chmod 700 notes/a; ln -s notes link",
    );
    let before = rig.user(STATE);
    let mut session = rig.start("home");
    session.agent("git reset -q --hard HEAD~; git clean -qfdx; git stash drop -q; git branch -qD side; git tag -d t");
    session.agent("git switch -qc new; mkdir notes; echo agent >notes/b; git add .; git commit -qm agent");
    session.end();
    let after = rig.user(&format!(
        "git reflog expire --expire=now --all; git update-ref -d ORIG_HEAD; git gc -q --prune=now; {STATE}"
    ));
    assert_ne!(after, before);
    let (number, left) = rig.take_back(&rig.last_session());
    assert_eq!((rig.user(STATE), left), (before, Vec::new()));
    rig.take_back(&Past::since(&rig.config.project, number).unwrap());
    assert_eq!(rig.user(STATE), after);
}

#[test]
fn users_edits_and_commits_beside_the_agent_stay() {
    let rig = repository("seq 9 | tee both clash; git add .; git commit -qm two");
    let mut session = rig.start("home");
    session.agent("echo agent >new; sed -i.old 1s/.*/agent/ both clash; rm *.old; git branch agents");
    rig.user("echo user >file; git commit -qm user file; sed -i.old 9s/.*/user/ both; sed -i.old 1s/.*/user/ clash; rm *.old");
    session.agent("sed -i.old 5s/.*/agent/ both; rm *.old");
    session.end();
    assert!(!rig.diff().contains("+user") && rig.diff().contains("+agent"), "{}", rig.diff());
    let left = rig.undo();
    assert!(matches!(&left[..], [line] if line.starts_with("clash is left as it is")), "{left:?}");
    assert_eq!(
        rig.user("xargs <both; head -n 1 clash; ls; git branch; git log --format=%s"),
        "1 2 3 4 5 6 7 8 user\nuser\nboth\nclash\nfile\n* main\nuser\ntwo\none"
    );
}

#[test]
fn branch_that_the_user_has_built_on_stays_and_so_does_another_worktrees() {
    let rig = repository("");
    let mut session = rig.start("home");
    session.agent("echo agent >file; git commit -qam agent; git branch side");
    session.end();
    rig.user("git commit -q --allow-empty -m later; git worktree add -q ../other side");
    assert_eq!(rig.undo().len(), 2);
    assert_eq!(
        rig.user("git log --format=%s; git status --short; cat file; git -C ../other log --format=%s"),
        "later\nagent\none\nM  file\none\nagent\none"
    );
}

#[test]
fn temp_file_of_a_killed_undo_is_rescued_unless_it_is_gone_or_behind_a_link() {
    let rig = Rig::new("true");
    let mut session = rig.start("home");
    session.agent("for name in kept gone linked; do mkdir $name; touch $name/file; done");
    session.end();
    rig.user("for name in kept gone linked; do echo $name >$name/.yolo-draft-$name; done");
    let (past, project) = (rig.last_session(), &rig.config.project);
    let undo = Undo::plan(&past, project, &|_| true);
    let rescued = leftovers::directory(&project.state);
    rig.user(&format!("mkdir -p {rescued:?}; mv gone/.yolo-* {rescued:?}; mv linked ..; ln -s ../linked linked"));
    undo.apply(&past, project, &|_| true).unwrap();
    assert_eq!(rig.user(&format!("ls; cat {rescued:?}/.yolo-* ../linked/.yolo-*")), "linked\ngone\nkept\nlinked");
}

#[test]
fn session_that_changed_nothing_does_not_hide_the_one_before() {
    let rig = Rig::new("echo one >file");
    let mut session = rig.start("home");
    session.agent("rm file");
    session.end();
    rig.start("home").end();
    rig.undo();
    assert_eq!(rig.user("cat file"), "one");
}

#[test]
fn repository_that_the_agent_has_made_goes_too() {
    let rig = Rig::new("echo one >file");
    let mut session = rig.start("home");
    session.agent("git init -q; git add .; git commit -qm one; git worktree add -q tree");
    session.end();
    assert_eq!(
        (rig.user("git log --format=%s"), rig.undo(), rig.user("ls -A")),
        ("one".into(), Vec::new(), "file".into())
    );
}

#[test]
fn journal_keeps_each_version_of_the_users_and_only_the_last_of_the_agents() {
    let rig = Rig::new("echo first >file");
    let mut session = rig.start("home");
    (0..20).for_each(|number| drop(session.agent(&format!("echo {number} >file"))));
    rig.user("echo second >file");
    (20..40).for_each(|number| drop(session.agent(&format!("echo {number} >file"))));
    let journal = Journal::of_sandbox(&rig.config.project.state, &session.name).unwrap();
    assert_eq!(
        rig.user(&format!("cd {:?}; cat kept/*/* | sort; cat latest/*/* | sort", journal.directory)),
        "first\nsecond\n19\n39"
    );
}

#[test]
fn summary_is_a_few_plain_lines() {
    let rig = repository("echo idea >notes; echo 1 >uv.lock; git add uv.lock; git commit -qm two");
    let mut session = rig.start("home");
    session.agent("rm notes; mkdir -p new/__pycache__; touch new/{a,b,__pycache__/c}; git add new/a; git commit -qm a; echo 2 >uv.lock; git commit -qam b; git branch a");
    assert_eq!(
        summary::lines(&rig.last_session(), &rig.config.project),
        [
            "the agent's work: 1 changed file, 2 new files, 1 deleted file; 2 commits on main; new branch a",
            "git does not have what it replaced in notes",
            "to see it: yolo diff    To put it back: yolo undo",
            "the agent changed uv.lock. Run `uv sync`",
        ]
    );
}

#[test]
fn old_log_is_not_put_beside_a_database_that_the_user_has_changed() {
    let rig = Rig::new("echo one >a.db; echo log >a.db-wal");
    let mut session = rig.start("home");
    session.agent("rm a.db-wal");
    session.end();
    rig.user("echo user >a.db");
    assert_eq!((rig.undo().len(), rig.user("ls")), (1, "a.db".into()));
}

#[test]
fn sessions_that_took_turns_on_one_line_are_undone_together() {
    let rig = repository("");
    let [mut one, mut two] = ["one", "two"].map(|home| rig.start(home));
    one.agent("touch other");
    two.agent("echo a >file; git commit -qam a");
    one.agent("echo b >file; git commit -qam b");
    two.agent("echo c >file; git commit -qam c");
    one.end();
    two.end();
    assert_eq!(rig.take_back(&Past::since(&rig.config.project, 1).unwrap()).1, [""; 0]);
    assert_eq!(rig.user("cat file; git status --short; git log --format=%s"), "one\none");
}

#[test]
fn journal_of_version_1_is_still_undone() {
    let rig = repository("ln -s new link");
    let directory = rig.config.project.state.join("journal/1");
    std::fs::create_dir_all(&directory).unwrap();
    let record = r#"{"version": 1, "id": 1, "time": 1798000000, "ended": 1798000001000, "sandbox": "yolo-0"}"#;
    std::fs::write(directory.join("record.json"), record).unwrap();
    std::fs::write(
        directory.join("log"),
        b"yolo journal 1\n\x15\0\0\0\0\x01\0\0\x04link\x01\x02\x03old\x01\x02\x03new",
    )
    .unwrap();
    rig.undo();
    assert_eq!(rig.user("readlink link"), "old");
}
