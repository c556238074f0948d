//! What crosses of the work tree, and what does not.

use super::helpers::*;
use crate::workspace::{
    review::Answer,
    rig::{Rig, sh},
};
use std::{
    fs::File,
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

#[test]
fn make_does_no_work_twice_and_sees_each_edit() {
    let rig = Rig::new("echo a >source; touch -t 200001010000 source; echo a >result; touch -t 200001020000 result");
    let mut session = rig.start("home");
    session.agent("[ result -nt source ]; touch source");
    rig.user("[ source -nt result ]; touch result; touch -t 200001030000 source");
    session.agent("[ result -nt source ]");
    assert_eq!(rig.diff(), "");
}

#[test]
fn in_a_conflict_the_user_wins_and_the_agents_version_is_kept() {
    let rig = Rig::new("echo one >file");
    let mut session = rig.start("home");
    sh(&session.copy, "echo agent >file");
    rig.user("echo user >file");
    assert_eq!([session.agent("cat file"), rig.user("cat file")], ["user"; 2]);
    assert_eq!(rig.waiting(), ["file"]);
    rig.answer(Answer::Yes).unwrap();
    assert_eq!([session.agent("cat file"), rig.user("cat file")], ["agent"; 2]);
}

#[test]
fn private_directories_can_be_removed_and_made_again_and_never_cross() {
    let rig = repository(
        "mkdir -p node_modules/a build-aux pkg/__pycache__; echo host | tee node_modules/a/x build-aux/x pkg/__pycache__/x Cargo.toml pkg/x",
    );
    let mut session = rig.start("home");
    assert_eq!(session.agent("cat node_modules/a/x build-aux/x; ls pkg"), "host\nhost\nx");
    session.agent("rm -r node_modules pkg; mkdir -p node_modules/b target .venv/bin env/bin; echo agent | tee node_modules/b/x target/x .venv/bin/python env/{pyvenv.cfg,bin/python}");
    assert_eq!(
        rig.user("find . -name .git -prune -o -type f -print | grep -v 'argo\\|file' | sort"),
        "./build-aux/x\n./node_modules/a/x\n./pkg/__pycache__/x"
    );
    assert_eq!(session.agent("[ ! -e pkg ]; ls node_modules"), "b");
    session.end();
    assert_eq!(rig.start("home").agent("ls node_modules"), "b");
    rig.user("mkdir node_modules/c");
    assert_eq!(rig.start("home").agent("ls node_modules"), "a\nc");
}

#[test]
fn directory_that_git_tracks_is_shared_and_the_agent_cannot_make_one_so() {
    let rig = repository(
        "mkdir -p vendored/node_modules node_modules; echo host | tee vendored/node_modules/a node_modules/a; git add vendored",
    );
    let mut session = rig.start("home");
    session.agent("echo agent | tee -a vendored/node_modules/a node_modules/a; git add -f node_modules/a");
    assert_eq!(rig.user("cat vendored/node_modules/a node_modules/a; git ls-files node_modules"), "host\nagent\nhost");
}

#[test]
fn hidden_path_reaches_no_copy_under_any_name_and_is_not_written() {
    let rig =
        Rig::new("mkdir -p data/customers real; echo marker | tee data/customers/list real/list; ln -s real Linked");
    rig.start("home").end();
    let rig = rig.with_policy("workspace.hide = ['/data/customers', 'linked']");
    let mut session = rig.start("home");
    assert_eq!(session.agent("grep -r marker . || ls -A . data | xargs"), ".: data data:");
    session.agent("mkdir data/Customers real; echo agent | tee data/Customers/list real/list; mv data moved");
    rig.user("rm Linked");
    session.end();
    assert_eq!(rig.user("cat data/customers/list real/list"), "marker\nmarker");
    assert_eq!(rig.start("other").agent("grep -r marker . || true"), "");
}

#[test]
fn key_is_masked_whenever_and_wherever_the_user_writes_it() {
    let rig = repository("");
    let mut session = rig.start("home");
    rig.user(&format!(
        "mkdir .claude settings; echo KEY={TOKEN} | tee .env settings/local .a.env.swp a.env.bak .nfs0001; ln -s settings/local .env.local
         echo '{{\"env\": {{\"key\": \"{TOKEN}\"}}}}' | tee .mcp.json .claude/settings.local.json
         git remote add origin https://me:{TOKEN}@example.com/a; git config http.extraheader {TOKEN}; git stash -uq; git stash apply -q"
    ));
    let search = "grep -rl ghp_ . || git cat-file --batch-all-objects --batch | grep -c ghp_ || cat .env .env.local; git remote get-url origin";
    assert_eq!(
        session.agent(search),
        "0\nKEY=yolo-placeholder-for-KEY\nKEY=yolo-placeholder-for-KEY\nhttps://example.com/a"
    );
    session.agent("echo change >file; git stash -q; git stash pop -q");
    assert_eq!(rig.user("git stash list | wc -l").trim(), "1");
}

#[test]
fn stash_is_withheld_for_a_secret_of_its_own_or_a_file_that_cannot_be_read() {
    let lose = "id=$(git rev-parse stash:.npmrc); rm -f .git/objects/$(echo $id | sed 's,..,&/,')";
    for (steps, stashes) in [
        ("touch notes; git stash -uq".to_owned(), 1),
        ("rm .npmrc; git stash -q".to_owned(), 1),
        ("echo a=b >>.npmrc; git stash -q".to_owned(), 0),
        ("echo a=b >>.npmrc; touch notes; git stash -uq".to_owned(), 0),
        ("echo a=b >>.npmrc; git add .; git show HEAD:.npmrc >.npmrc; git stash -q".to_owned(), 0),
        (format!("echo a=b >.npmrc; git stash -q; {lose}"), 0),
    ] {
        let rig = repository(&format!("echo _authToken={TOKEN} >.npmrc; git add .; git commit -qm two; {steps}"));
        let seen = rig.start("home").agent("git log -1 --format=%s; git stash list | wc -l | xargs");
        assert_eq!(seen, format!("two\n{stashes}"), "{steps}");
    }
}

#[test]
fn both_can_change_a_port_in_a_masked_file() {
    let rig = Rig::new(&format!("printf 'PORT=1\\nKEY={TOKEN}\\n' >.env; chmod 600 .env"));
    let mut session = rig.start("home");
    rig.user("sed -i.old s/=1/=2/ .env; rm .env.old");
    assert_eq!(session.agent("head -n 1 .env; sed -i.old s/=2/=3/ .env; rm .env.old; chmod 666 .env"), "PORT=2");
    assert_eq!((rig.user("head -n 1 .env"), rig.waiting()), ("PORT=2".into(), vec![".env".into()]));
    rig.answer(Answer::Yes).unwrap();
    assert_eq!(rig.user("cat .env; find .env -perm 600"), format!("PORT=3\nKEY={TOKEN}\n.env"));
    assert_eq!(session.agent("cat .env"), "PORT=3\nKEY=yolo-placeholder-for-KEY");
    assert_eq!(rig.waiting(), [""; 0]);
}

#[test]
fn key_that_the_agent_has_made_or_that_git_has_is_not_masked() {
    let rig = repository(&format!("echo KEY={TOKEN} >test.env; git add test.env"));
    let mut session = rig.start("home");
    session.agent("cp test.env own.env");
    session.end();
    assert_eq!(rig.start("home").agent("cat test.env own.env | uniq"), format!("KEY={TOKEN}"));
}

#[test]
fn growing_log_costs_only_its_new_bytes_either_way() {
    let rig = Rig::new("seq 100000 >big.log");
    let (mut session, sent) = (rig.start("home"), Arc::new(AtomicUsize::new(0)));
    let counter = || {
        let sent = sent.clone();
        Box::new(move |bytes: &mut Vec<u8>| _ = sent.fetch_add(bytes.len(), Ordering::Relaxed))
    };
    session.wire().change_requests = counter();
    session.wire().change_answers = counter();
    for round in 0..3 {
        rig.user("echo user >>big.log");
        session.agent(&format!("echo agent >>big.log; echo {round} >>big.log"));
    }
    assert_eq!(rig.user("tail -n 4 big.log | xargs"), "1 user agent 2");
    assert!(sent.load(Ordering::Relaxed) < 10_000, "{sent:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn file_that_a_program_is_writing_is_not_swapped_away_from_it() {
    let rig = Rig::new("echo one >file");
    let mut session = rig.start("home");
    let mut writer = File::options().append(true).open(rig.project().join("file")).unwrap();
    session.agent("echo agent >file");
    writer.write_all(b"user\n").unwrap();
    drop(writer);
    assert_eq!([session.agent("cat file"), rig.user("cat file")], ["one\nuser"; 2]);
    assert_eq!(rig.waiting(), ["file"]);
}

#[cfg(target_os = "linux")]
#[test]
fn database_crosses_only_whole_and_at_rest() {
    let rig = Rig::new(r"printf 'SQLite format 3\0one' >a.db; echo one >a.db-wal");
    let writer = File::options().append(true).open(rig.project().join("a.db-wal")).unwrap();
    (&writer).write_all(b"two\n").unwrap();
    // This keeps it from coming to rest, however long the start takes.
    let (stop, stopped) = std::sync::mpsc::channel::<()>();
    let writing = std::thread::spawn(move || {
        while stopped.recv_timeout(std::time::Duration::from_millis(10)).is_err() {
            (&writer).write_all(b".").unwrap();
        }
    });
    let mut session = rig.start("home");
    assert_eq!(session.agent("ls; rm -f a.db*"), "");
    stop.send(()).unwrap();
    writing.join().unwrap();
    assert_eq!(session.agent("ls"), "a.db\na.db-wal");

    sh(&session.copy, "echo agent >>a.db-wal");
    rig.user("echo user >>a.db");
    assert_eq!(session.agent("cat a.db*"), rig.user("cat a.db*"));
    assert_eq!(rig.user("grep -c agent a.db-wal || true"), "0");
}

#[test]
fn sparse_file_is_neither_read_nor_copied_and_the_user_is_told() {
    let rig = Rig::new("");
    let mut session = rig.start("home");
    session.agent("dd if=/dev/null of=huge bs=1 seek=100000000000 2>/dev/null; echo small >small");
    assert!(session.end().concat().contains("huge stays in the agent's copy"));
    assert_eq!(rig.user("ls"), "small");
}

#[test]
fn copy_that_is_lost_or_replaced_is_filled_again_and_deletes_nothing() {
    let rig = repository("mkdir directory; echo two >directory/file");
    let state = "ls . directory; git log --format=%s; git status --short";
    let look = |rig: &Rig| rig.user(state);
    let before = look(&rig);
    let mut session = rig.start("home");
    for damage in ["mv $PWD $PWD.old", "rm -rf .git", "rm -rf .git; git init -q"] {
        session.agent(damage);
        assert_eq!([session.agent(state), look(&rig)], [&*before; 2], "{damage}");
    }
    session.end();
    for damage in ["rm -rf .git ./*", "rm -r directory .git/objects", "rm -r ../../.local"] {
        sh(&rig.copy_in("home"), damage);
        let mut session = rig.start("home");
        assert_eq!([session.agent(state), look(&rig)], [&*before; 2], "{damage}");
        session.end();
    }
}

#[test]
fn what_a_crash_has_left_is_offered_as_one_and_not_applied() {
    let rig = repository("");
    rig.start("home").end();
    let session = rig.start("home");
    sh(&session.copy, "echo agent >file; mkdir new; echo agent >new/file; git add .; git commit -qm agent");
    drop(session);
    let mut session = rig.start("home");
    let state = "cat file; ls; git log --format=%s; git status --short";
    assert_eq!([session.agent(state), rig.user(state)], ["one\nfile\none"; 2]);
    assert_eq!(rig.answer(Answer::Yes).unwrap(), 1);
    assert_eq!([session.agent(state), rig.user(state)], ["agent\nfile\nnew\nagent\none"; 2]);
}

#[test]
fn two_sessions_share_a_checkout_and_each_has_its_own_journal() {
    let rig = repository("");
    let [mut one, mut two] = ["one", "two"].map(|home| rig.start(home));
    one.agent("echo one >a; git add a; git commit -qm a");
    assert_eq!(two.agent("cat a; echo two >b"), "one");
    assert_eq!(one.agent("cat b"), "two");
    two.end();
    one.end();
    rig.undo();
    assert_eq!(rig.user("git status --short; git log --format=%s"), "?? b\none");
}

#[test]
fn moved_project_ends_the_session_and_loses_nothing() {
    let mut rig = Rig::new("echo one >file");
    let mut session = rig.start("home");
    sh(&session.copy, "echo agent >file");
    rig.user("mv ../project ../moved; mkdir ../project");
    assert!(session.try_sync().unwrap_err().to_string().contains("was moved"));
    drop(session);
    rig.config.project.workspace.set_file_name("moved");
    rig.start("home").end();
    rig.answer(Answer::Yes).unwrap();
    assert_eq!(rig.user("ls ../project; cat file"), "agent");
}

#[test]
fn file_that_a_killed_copy_has_left_half_written_is_sent_again_and_not_offered() {
    let rig = repository("");
    let session = rig.start("home");
    sh(&session.copy, "printf o >file; chmod 300 file; touch .yolo-draft-1");
    drop(session);
    assert_eq!(rig.start("home").agent("cat file; git status --short"), "one");
    assert_eq!(rig.waiting(), [""; 0]);
}

/// With records that are newer than every directory, neither side lists any at first.
#[test]
fn edits_in_old_directories_are_found_between_sessions_and_during_them() {
    let rig = repository("mkdir -p a/b; echo old | tee a/b/one a/b/two; echo PORT=1 >a/b/.env");
    let age = || sh(&rig.config.project.state, "find home/shares home/.local -type f -exec touch -t 203701010000 {} +");
    rig.start("home").end();
    age();
    rig.user(&format!("echo user >a/b/one; echo GH_TOKEN={TOKEN} >a/b/.env"));
    let mut session = rig.start("home");
    assert_eq!(session.agent("cat a/b/one; grep -c ghp_R8 a/b/.env || true; echo agent >a/b/two"), "user\n0");
    assert_eq!(rig.user("cat a/b/two"), "agent");
    session.end();
    age();

    let session = rig.start("home");
    sh(&session.copy, "echo crashed >a/b/two");
    drop(session);
    age();
    rig.start("home").end();
    assert_eq!(rig.waiting(), ["a/b/two"]);
}

#[test]
fn key_of_rails_is_left_out() {
    let rig = repository(
        "mkdir -p config/credentials; echo 0123456789abcdef | tee config/{master,credentials/production}.key",
    );
    assert_eq!(rig.start("home").agent("find config"), "config\nconfig/credentials");
}

/// The user acts after the host's look, and before the agent's changes land.
#[test]
fn directory_that_the_user_changes_at_the_last_moment_ends_the_same_on_both_sides() {
    for (setup, agents, users) in
        [("", "mkdir -p d/e; echo a >d/e/a", "mkdir d"), ("mkdir d; echo a >d/a", "rm -r d; echo a >d", "rm d/a")]
    {
        let rig = Rig::new(&format!("echo one >file; {setup}"));
        let mut session = rig.start("home");
        sh(&session.copy, agents);
        let (project, mut requests) = (rig.project(), 0);
        session.wire().change_requests = Box::new(move |_| {
            requests += 1;
            (requests == 2).then(|| sh(&project, users));
        });
        session.sync();
        session.sync();
        rig.user("rm -r d; echo user >d");
        assert_eq!(session.agent("cat d"), "user");
        assert_eq!((session.end(), rig.waiting()), (Vec::new(), Vec::new()));
    }
}
