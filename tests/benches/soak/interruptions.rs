//! The launcher is killed in the middle of what it stores, while the user goes on working in the same checkout. Neither
//! their work nor yolo's records may be lost.

use crate::kills::moment;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use std::{
    os::unix::process::CommandExt,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};
use yolo_tests::*;

const LOGIN: &str = "~/.local/state/yolo/login/store";

/// Edits, commits and configures git until its input ends, and prints the number of each round that it has finished.
struct User<'a> {
    engine: &'a Engine,
    script: Background,
}

impl<'a> User<'a> {
    fn start(engine: &'a Engine) -> Self {
        // yolo may hold one of git's locks for a moment.
        let script = "n=$(ls mine 2>/dev/null | wc -l); mkdir -p mine; echo
                      while n=$((n + 1)); read -t 0.05; [ $? -gt 128 ]; do
                          echo $n >mine/$n; git add mine; git commit -qm mine$n mine
                          until git config branch.b$n.remote origin; do :; done; echo $n
                      done";
        Self { engine, script: Background::start(engine.command("bash").args(["-c", script])) }
    }

    fn assert_nothing_is_lost(self) {
        let rounds = self.script.finish().ok();
        let kept = self.engine.sh("git fsck --no-dangling >&2; git log --format=%s; git config --list; grep -r . mine");
        assert_ne!(rounds, "");
        for n in rounds.lines() {
            for line in [format!("mine{n}"), format!("branch.b{n}.remote=origin"), format!("mine/{n}:{n}")] {
                assert!(kept.lines().any(|kept| kept == line), "{line} was lost");
            }
        }
    }
}

/// Kills `yolo` after `delay`, and says whether it was still running. Every other time it also kills the programs that
/// share its process group, as the end of a job does.
fn kill_after(yolo: &mut Command, round: u64, longest: Duration) -> bool {
    let mut yolo = yolo.process_group(0).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    sleep(moment(round, longest));
    match round % 2 {
        0 => yolo.kill().unwrap(),
        _ => killpg(Pid::from_raw(yolo.id() as i32), Signal::SIGKILL).unwrap(),
    }
    yolo.wait().unwrap().code().is_none()
}

fn time_of(yolo: &mut Command) -> Duration {
    let start = Instant::now();
    yolo.run().ok();
    start.elapsed()
}

fn wait_for_clean_up(engine: &Engine) {
    eventually("no sandbox or launcher is left", || {
        let ours =
            "for pid in $(pgrep -x yolo); do ! [ /proc/$pid/ns/net -ef /proc/self/ns/net ] || echo; done; echo .";
        sh(ours) == "." && engine.containers().is_empty()
    });
}

fn report(work: &str, cut_short: u64, rounds: u64) {
    println!("Killed the launcher in {rounds} rounds of {work}. In {cut_short}, it had not finished");
    assert_ne!(cut_short, 0, "every kill came too late");
}

/// Gives 2,000 files in `data` a content that they have not had yet.
fn rewrite(mark: &str) -> String {
    format!("mkdir -p data; for n in $(seq 2000); do echo {mark} $n >data/$n; done")
}

const DIGEST: &str = "find data -type f | sort | xargs sha1sum | sha1sum";

pub fn during_a_sync(minutes: u64) {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let (user, rounds, mut cut_short) = (User::start(&engine), minutes * 3, 0);
    engine.sh(&rewrite("first"));
    let longest = time_of(&mut engine.exec("true"));
    for round in 0..rounds {
        let digest = engine.sh(&format!("{}; {DIGEST}", rewrite(&round.to_string())));
        cut_short += u64::from(kill_after(&mut engine.exec("true"), round, longest));
        wait_for_clean_up(&engine);
        // The next session builds on what this one has left, and must be whole.
        engine.exec("rm -r data").run().ok();
        engine.yolo(&["undo", "--yes", "data"]).run().ok();
        assert_eq!(engine.sh(DIGEST), digest, "round {round}");
    }
    user.assert_nothing_is_lost();
    report("a copy's update", cut_short, rounds);
}

pub fn during_an_undo(minutes: u64) {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let digest = engine.sh(&format!("echo data >.gitignore; {}; {DIGEST}", rewrite("mine")));
    let damage = |round| engine.exec(&format!("{}; rm data/1*", rewrite(&format!("agent{round}")))).run().ok();
    damage(u64::MAX);
    let (longest, rounds, mut cut_short) = (time_of(&mut engine.yolo(&["undo", "--yes"])), minutes * 3, 0);
    for round in 0..rounds {
        damage(round);
        let user = User::start(&engine);
        cut_short += u64::from(kill_after(&mut engine.yolo(&["undo", "--yes"]), round, longest));
        engine.yolo(&["undo", "--yes"]).run().ok();
        sleep(Duration::from_millis(100));
        user.assert_nothing_is_lost();
        assert_eq!(engine.sh(DIGEST), digest, "round {round}");
    }
    report("an undo", cut_short, rounds);
}

pub fn during_a_migration(minutes: u64) {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let look = || {
        let script = "git log -1 --format=%s; cat link; stat -c %a draft ~/locked";
        first_release::in_its_project(engine.yolo(&["shell", "fix", "--", "bash", "-ec", script]))
    };
    let (rounds, mut longest, mut cut_short) = (minutes * 2, None, 0);
    for round in 0..=rounds {
        first_release::restore(&engine);
        match longest {
            None => longest = Some(time_of(&mut look())),
            Some(longest) => cut_short += u64::from(kill_after(&mut look(), round, longest)),
        }
        assert_eq!(look().run().ok(), "two\ndraft\n400\n0", "round {round}");
        let yolo = |args: &[&str]| first_release::in_its_project(engine.yolo(args)).run();
        assert_contains(&yolo(&["policy"]).ok(), "docs.example");
        assert_contains(&yolo(&["review"]).stdout, ".mcp.json");
        yolo(&["delete", "fix", "--force"]).ok();
        wait_for_clean_up(&engine);
        sh(&format!("rm -r {} /run/volume", first_release::HOME));
    }
    report("a migration", cut_short, rounds);
}

pub fn during_an_install(minutes: u64) {
    Engine::prepare(Kind::Docker);
    online(Kind::Docker, |engine| {
        engine.init_repository();
        engine.sh("mkdir -p ~/.config/yolo; echo 'tools.just = \"*\"' >~/.config/yolo/config.toml");
        let (user, rounds, mut cut_short) = (User::start(engine), minutes.min(10), 0);
        let longest = time_of(&mut engine.exec("true"));
        for round in 1..=rounds {
            engine.sh("chmod -R u+w ~/.local/state/yolo/tools; rm -r ~/.local/state/yolo/tools");
            cut_short += u64::from(kill_after(&mut engine.exec("true"), round, longest));
            assert_starts_with(&engine.exec("just --version").run().ok(), "just ");
            wait_for_clean_up(engine);
        }
        user.assert_nothing_is_lost();
        report("a tool's install", cut_short, rounds);
    });
}

pub fn during_a_refresh(minutes: u64) {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let subscription = anthropic::serve(&bed);
    engine.init_repository();
    // Each token has expired by the time that it is stored, so each start spends a refresh token.
    subscription.account().lifetime = Some(Duration::from_secs(1));
    engine.sh(&format!("umask 077; mkdir -p {LOGIN}; echo '{}' >{LOGIN}/.credentials.json", subscription.sign_in()));
    let (user, rounds, mut cut_short) = (User::start(&engine), minutes * 2, 0);
    let longest = time_of(&mut engine.exec("true"));
    for round in 0..rounds {
        cut_short += u64::from(kill_after(&mut engine.exec("true"), round, longest));
        wait_for_clean_up(&engine);
        assert_contains(&engine.sh(&format!("cat {LOGIN}/.credentials.json")), &subscription.account().refresh_token);
    }
    assert_ne!(subscription.account().grants.len(), 0);
    assert_eq!(subscription.account().bad_refreshes, 0);
    user.assert_nothing_is_lost();
    report("a login's refresh", cut_short, rounds);
}
