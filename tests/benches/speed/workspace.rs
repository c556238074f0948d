//! What a large project adds to a session: its first checkpoint, each later start and exit, and the idle watch.

use crate::{
    in_turns,
    projects::{self, make_files},
    report::{Report, Target::*},
    runtimes::{bare_run, seconds},
};
use std::{thread, time::Duration};
use yolo_tests::*;

const IDLE: Duration = Duration::from_secs(60);

pub fn large_project(report: &mut Report) {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    make_files(&engine, &engine.project.join("src"), 30_000);
    engine.sh("echo node_modules >.gitignore; git config --global gc.auto 0");
    engine.init_repository();
    engine.sh("git gc -q");

    let (mut yolo, mut bare) = (engine.yolo(&["exec", "--", "true"]), bare_run(&engine));
    yolo.run().ok();
    let mut round = 0;
    let [first, copy] = in_turns(3, || {
        // Nothing is deleted until the end, since ext4 is slow to use an inode again that has just been freed.
        round += 1;
        engine.sh(&format!("mv ~/.local/state/yolo/projects/*/checkpoints ~/checkpoints{round}; sync"));
        let cold = seconds(&mut yolo);
        engine.sh("sync");
        [cold - seconds(&mut yolo), seconds(engine.command("cp").args(["-a", ".", &format!("../copy{round}")]))]
    });

    make_files(&engine, &engine.project.join("node_modules"), 270_000);
    let fill = seconds(&mut yolo);
    engine.sh("sync");
    let [with, without] = in_turns(21, || [&mut yolo, &mut bare].map(seconds));

    let session = Background::start(&mut engine.exec("echo; cat"));
    let janitor = sh(&format!("pgrep -P {} janitor", session.0.id()));
    let busy = || {
        let threads = sh(&format!("cat /proc/{{{janitor},{}}}/task/*/schedstat", session.0.id()));
        threads.lines().map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum::<f64>()
    };
    // The watch makes two searches after a start.
    thread::sleep(Duration::from_secs(20));
    let before = busy();
    thread::sleep(IDLE);
    let idle = (busy() - before) / IDLE.as_secs_f64() * 100.0;
    session.finish().ok();

    let rows = [
        format!("The first checkpoint | {first:.2} s | `cp -a`: {copy:.2} s"),
        format!("The first copy of `node_modules` | {fill:.1} s |"),
        format!("A later `yolo exec -- true` | {:.0} ms | A bare `docker run`: {:.0} ms", with * 1e3, without * 1e3),
        format!("The launcher and the janitor, idle | {idle:.3}% of a core |"),
    ];
    report.table("workspace", "Work | yolo | Peer", rows);
    report.compare("A start and exit with 300,000 files, beside a bare `docker run`", with / without, AtMost(1.5));
    report.compare("The first checkpoint, beside `cp -a`", first / copy, AtMost(1.0));
    report.judge("An idle session's share of a core", idle, "%", AtMost(0.1));
}

/// The user commits before each start, so that what yolo knows of the repository is never up to date.
pub fn long_history(report: &mut Report) {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    projects::with_history(&engine, "history");
    let home = bed.path().join("other-home");
    sh(&format!("install -d -o {0} -g {0} {home:?}", engine.uid));
    projects::home_with_history(&engine, &home);

    let mut starts = [(); 3].map(|()| engine.yolo(&["exec", "--", "true"]));
    starts[1].current_dir(engine.home.join("history"));
    starts[2].env("HOME", home);
    let [small, commits, transcripts] = in_turns(21, || {
        starts.each_mut().map(|start| {
            let mut commit = engine.command("git");
            commit.current_dir(start.get_current_dir().unwrap()).args(["commit", "-qm.", "--allow-empty"]).run().ok();
            thread::sleep(Duration::from_millis(50));
            seconds(start)
        })
    });
    let head = "A small project | 20,000 commits and 5,000 tags | 2,000 transcripts and 200 skills";
    report.table(
        "history",
        head,
        [[small, commits, transcripts].map(|time| format!("{:.0} ms", time * 1e3)).join(" | ")],
    );
    report.compare("A start with 20,000 commits, beside a small project's", commits / small, AtMost(1.2));
    report.compare("A start with 2,000 transcripts and 200 skills, beside the same", transcripts / small, AtMost(1.2));
}
