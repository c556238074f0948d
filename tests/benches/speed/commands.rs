//! Each command with a usual amount of work, and with ten times that.

use crate::{
    in_turns, projects,
    report::{Report, Target::*},
    runtimes::seconds,
};
use std::{process::Command, time::Instant};
use yolo_tests::*;

const RUNS: usize = 7;

/// A project of 3,000 files times its `scale`.
struct Project<'a> {
    engine: &'a Engine,
    scale: usize,
}

impl Project<'_> {
    fn here(&self, mut command: Command) -> Command {
        // Each has a state of its own, so that `list` and `watch` show its sandboxes alone.
        let state = self.engine.home.join(format!("state{}", self.scale));
        command.current_dir(self.engine.home.join(format!("times{}", self.scale))).env("XDG_STATE_HOME", state);
        command
    }

    fn yolo(&self, words: &str) -> Command {
        self.here(self.engine.yolo(&words.split(' ').collect::<Vec<_>>()))
    }

    /// A script that changes ten files times the scale.
    fn edit(&self) -> String {
        format!("for file in $(git ls-files | head -n {}); do echo more >>$file; done", 10 * self.scale)
    }

    fn git_status(&self) -> f64 {
        seconds(self.here(self.engine.command("git")).args(["status", "--short"]))
    }

    fn diff_and_undo(&self) -> [f64; 5] {
        let session =
            Background::start(&mut self.here(self.engine.exec(&format!("{}; sleep 0.1; echo; cat", self.edit()))));
        let (status_during, during) = (self.git_status(), seconds(&mut self.yolo("diff")));
        session.finish().ok();
        let (status_after, after) = (self.git_status(), seconds(&mut self.yolo("diff")));
        [status_during, during, status_after, after, seconds(&mut self.yolo("undo --yes"))]
    }

    fn log(&self) -> f64 {
        let requests = format!("curl -s 'https://allowed.example/[1-{}]' >/dev/null", 1000 * self.scale);
        self.here(self.engine.exec(&requests)).env("YOLO_EXTRA_DOMAINS", "allowed.example").run().ok();
        in_turns(RUNS, || [seconds(&mut self.yolo("log"))])[0]
    }

    fn create_and_fetch(&self) -> [f64; 2] {
        let create = seconds(&mut self.yolo("create b"));
        let commits = format!("{}; git commit -qam work", self.edit());
        self.yolo("shell b -- bash -ec").arg(commits).run().ok();
        let fetch = seconds(&mut self.yolo("fetch b"));
        self.yolo("delete b --force").run().ok();
        self.here(self.engine.command("git")).args(["update-ref", "-d", "refs/remotes/yolo/b"]).run().ok();
        [create, fetch]
    }

    /// With one sandbox times the scale, in a project of one file.
    fn list_allow_and_watch(&self) -> [f64; 4] {
        let yolo = |words: &str| {
            let mut yolo = self.yolo(words);
            yolo.current_dir(&self.engine.project);
            yolo
        };
        let names: Vec<_> = (0..self.scale).map(|number| format!("b{number}")).collect();
        names.iter().for_each(|name| _ = yolo("create").arg(name).run().ok());
        let watch = || {
            let start = Instant::now();
            let terminal = Tmux::start(&self.engine.portable(&yolo("watch")));
            eventually("each row is filled", || terminal.screen().matches("no agent").count() >= self.scale);
            start.elapsed().as_secs_f64()
        };
        let times = in_turns(RUNS, || {
            [
                seconds(&mut yolo("list")),
                seconds(&mut yolo("allow one.example")),
                watch(),
                seconds(self.engine.client().arg("ps")),
            ]
        });
        yolo("delete --force").args(names).run().ok();
        times
    }

    fn all(&self) -> [f64; 12] {
        projects::with_files(self.engine, &format!("times{}", self.scale), 3000 * self.scale);
        let of_sessions = in_turns(RUNS, || self.diff_and_undo());
        let of_branches = in_turns(3, || self.create_and_fetch());
        [&of_sessions[..], &[self.log()], &of_branches, &self.list_allow_and_watch()].concat().try_into().unwrap()
    }
}

pub fn with_ten_times_the_work(report: &mut Report) {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let [usual, large] = [1, 10].map(|scale| Project { engine: &engine, scale }.all());
    let names = [
        "`git status`, during a session | 3,000 files, 10 changed",
        "`yolo diff`, during a session | The same",
        "`git status`, after it | The same",
        "`yolo diff`, after it | The same",
        "`yolo undo` | The same",
        "`yolo log` | 1,000 requests",
        "`yolo create` | 3,000 files",
        "`yolo fetch` | The same, 10 changed",
        "`yolo list` | One sandbox",
        "`yolo allow` | The same",
        "`yolo watch`, until each row is filled | The same",
        "`docker ps` | The same",
    ];
    let rows = (0..names.len()).map(|n| format!("{} | {:.0} ms | {:.0} ms", names[n], usual[n] * 1e3, large[n] * 1e3));
    report.table("commands", "Command | Usual work | Its time | Ten times the work", rows);
    let beside_git = [usual, large].map(|times| (times[1] / times[0]).max(times[3] / times[2]));
    report.compare("`yolo diff`, beside `git status`", beside_git[0].max(beside_git[1]), AtMost(2.0));
    report.compare("`yolo list` of ten sandboxes, beside `docker ps`", large[8] / large[11], AtMost(2.0));
    report.compare("`yolo allow` with ten sandboxes, beside `docker ps`", large[9] / large[11], AtMost(2.0));
    let growth = (4..names.len()).map(|n| large[n] / usual[n]).fold(0.0, f64::max);
    report.judge("Any other command, with 10 times the work", growth, " ×", AtMost(10.0));
}
