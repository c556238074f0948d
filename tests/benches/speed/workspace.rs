//! What a large project adds to a session: its first copy, each later start and exit, an edit's way across, and idling.

use crate::{
    in_turns,
    projects::{self, make_files},
    report::{Report, Target::*},
    runtimes::{bare_run, seconds},
};
use std::{
    fs, thread,
    time::{Duration, Instant},
};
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
        engine.sh(&format!("mv ~/.local/state/yolo/projects/*/homes ~/homes{round}; sync"));
        let cold = seconds(&mut yolo);
        engine.sh("sync");
        [cold - seconds(&mut yolo), seconds(engine.command("cp").args(["-a", ".", &format!("../copy{round}")]))]
    });

    let (round_trip, status) = there_and_back(&engine);

    make_files(&engine, &engine.project.join("node_modules"), 270_000);
    let fill = seconds(&mut yolo);
    engine.sh("sync");
    let [with, without] = in_turns(21, || [&mut yolo, &mut bare].map(seconds));

    let session = Background::start(&mut engine.exec("echo; cat"));
    let init = engine.client().args(["inspect", "--format={{.State.Pid}}", &engine.containers()[0]]).run().ok();
    let others = sh(&format!("pgrep -d, -P {},{init}", session.0.id()));
    let busy = || {
        let threads = sh(&format!("cat /proc/{{{others},{}}}/task/*/schedstat", session.0.id()));
        threads.lines().map(|line| line.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum::<f64>()
    };
    thread::sleep(Duration::from_secs(5));
    let before = busy();
    thread::sleep(IDLE);
    let idle = (busy() - before) / IDLE.as_secs_f64() * 100.0;
    session.finish().ok();

    let rows = [
        format!("The first copy, of 30,000 files | {first:.2} s | `cp -a`: {copy:.2} s"),
        format!("An edit, there and back | {:.0} ms | `git status`: {:.0} ms", round_trip * 1e3, status * 1e3),
        format!("The first copy of `node_modules` | {fill:.1} s |"),
        format!("A later `yolo exec -- true` | {:.0} ms | A bare `docker run`: {:.0} ms", with * 1e3, without * 1e3),
        format!("All of yolo's processes, idle | {idle:.3}% of a core |"),
    ];
    report.table("workspace", "Work | yolo | Peer", rows);
    report.compare("A start and exit with 300,000 files, beside a bare `docker run`", with / without, AtMost(1.5));
    report.compare("The first copy, beside `cp -a`", first / copy, AtMost(1.5));
    report.compare("An edit's way there and back, beside `git status`", round_trip / status, AtMost(2.0));
    report.judge("An idle session's share of a core", idle, "%", AtMost(0.1));
}

/// The seconds until the agent's answer to an edit is on the host, and those of a `git status`.
fn there_and_back(engine: &Engine) -> (f64, f64) {
    let (question, answer) = (engine.project.join("src/p7/question"), engine.project.join("src/p9/answer"));
    let echo = "import pathlib, sys, time
question, last = pathlib.Path('src/p7/question'), ''
print(flush=True)
while last != 'end':
    time.sleep(0.0005)
    if (text := question.read_text()) not in ('', last):
        pathlib.Path('src/p9/answer').write_text(last := text)";
    engine.sh("touch src/p7/question; git status -s");
    let (session, mut round) = (Background::start(&mut engine.yolo(&["exec", "python3", "-c", echo])), 0);
    let [round_trip, status] = in_turns(51, || {
        round += 1;
        thread::sleep(Duration::from_millis(100));
        let (start, text) = (Instant::now(), round.to_string());
        fs::write(&question, &text).unwrap();
        while fs::read_to_string(&answer).ok().as_ref() != Some(&text) {
            thread::sleep(Duration::from_micros(500));
        }
        let round_trip = start.elapsed().as_secs_f64();
        thread::sleep(Duration::from_millis(100));
        [round_trip, seconds(engine.command("git").args(["--no-optional-locks", "status", "-s"]))]
    });
    fs::write(&question, "end").unwrap();
    session.finish().ok();
    (round_trip, status)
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
