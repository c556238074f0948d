//! What a large project adds to a session: its first copy, each later start and exit, an edit's way across, and idling.

use crate::{
    in_turns,
    projects::{self, make_files},
    report::{Report, Target::*},
    runtimes::{bare_run, seconds},
};
use std::{
    fs,
    io::{BufRead, BufReader, Write},
    process::Command,
    thread,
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
    engine.sh("sync");
    let fill = seconds(&mut yolo);
    engine.sh("sync");
    let copy_of_modules = seconds(engine.command("cp").args(["-a", "node_modules", "../modules"]));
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
        format!("The first copy of `node_modules` | {fill:.1} s | `cp -a`: {copy_of_modules:.1} s"),
        format!("A later `yolo exec -- true` | {:.0} ms | A bare `docker run`: {:.0} ms", with * 1e3, without * 1e3),
        format!("All of yolo's processes, idle | {idle:.3}% of a core |"),
    ];
    report.table("workspace", "Work | yolo | Peer", rows);
    report.compare("A start and exit with 300,000 files, beside a bare `docker run`", with / without, AtMost(1.0));
    report.compare(
        "The first start with 270,000 files in `node_modules`, beside `cp -a`",
        fill / copy_of_modules,
        AtMost(1.0),
    );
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

/// The agent runs each line that it is given, and says how long after its end the host had all of it.
pub fn git_and_depth(report: &mut Report) {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    make_files(&engine, &engine.project.join("src"), 30_000);
    engine.sh("git config --global gc.auto 0");
    engine.init_repository();
    engine.sh("git switch -qc other; git ls-files src | head -n 10000 | xargs sed -i 's/$/ /'; git commit -qam other; git gc -q
               cp -a . ../other; git switch -q main; cp -a . ../main; cp -a . ../target; git status -s; sync");

    let agent = r#"echo; while read -r line; do TIMEFORMAT=%R; eval "$line"; { time yolo-init copy wait; } 2>&1; done"#;
    let mut session = Background::start(&mut engine.exec(agent));
    let mut until_crossed = |line: &str| -> f64 {
        thread::sleep(Duration::from_millis(500));
        writeln!(session.0.stdin.as_mut().unwrap(), "{line}").unwrap();
        BufReader::new(session.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap().parse().unwrap()
    };
    let mut branches = ["other", "main"].into_iter().cycle();
    let [checkout, rsync] = in_turns(6, || {
        let branch = branches.next().unwrap();
        let crossed = until_crossed(&format!("git switch -q {branch}"));
        assert_eq!(engine.sh("git branch --show-current; git --no-optional-locks status -s; sync"), branch);
        [
            crossed,
            seconds(engine.command("rsync").args(["-a", "--exclude=.git", &format!("../{branch}/"), "../target"])),
        ]
    });
    let [commit, status] = in_turns(15, || {
        let crossed = until_crossed("echo more >>file; git commit -qam more");
        [crossed, seconds(engine.command("git").args(["--no-optional-locks", "status", "-s"]))]
    });
    session.finish().ok();

    let [shallow, deep] = [100, 1000].map(|depth| {
        engine.sh(&format!("git init -q ~/deep{depth}"));
        let here = |mut command: Command| seconds(command.current_dir(engine.home.join(format!("deep{depth}"))));
        in_turns(3, || {
            here(engine.exec(&format!("mkdir -p {0}; echo text >{0}file", "d/".repeat(depth))));
            [here(engine.yolo(&["diff"])) + here(engine.yolo(&["undo", "--yes"]))]
        })[0]
    });
    let rows = [
        format!("A commit, until it shows | {:.0} ms | `git status`: {:.0} ms", commit * 1e3, status * 1e3),
        format!("A checkout of 10,000 files, until it has crossed | {checkout:.2} s | `rsync -a`: {rsync:.2} s"),
        format!(
            "`diff` and `undo` of a tree 1,000 deep | {:.0} ms | One 100 deep: {:.0} ms",
            deep * 1e3,
            shallow * 1e3
        ),
    ];
    report.table("crossing", "Work | yolo | Peer", rows);
    report.compare("A commit until it shows, beside `git status`", commit / status, AtMost(3.0));
    report.compare("A checkout of 10,000 files, beside `rsync -a`", checkout / rsync, AtMost(2.0));
    report.judge("`diff` and `undo`, with 10 times the depth", deep / shallow, " ×", AtMost(10.0));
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
