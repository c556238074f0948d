//! Pushes, which the proxy holds, unpacks and scans before the server gets them.

use crate::{
    in_turns, projects,
    report::{Report, Target::*},
    runtimes::in_bare_container,
};
use yolo_tests::{git::GitHost, *};

const URL: &str = "https://git.example/team/name";

pub fn pushes(report: &mut Report) {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let server = GitHost::serve(&bed, "git.example", None).root.join("team/name");
    engine.init_repository();
    // Each copy of the headers has its letters shifted, so that git finds no likeness between them.
    engine.sh("for n in $(seq 50); do head -c 1000000 /dev/urandom >random$n; done
               cat /usr/include/linux/*.h | head -c 2500000 >../headers; abc=abcdefghijklmnopqrstuvwxyz
               for n in $(seq 20); do mkdir text$n; tr $abc ${abc:n}${abc::n} <../headers | split -C 25000 - text$n/; done
               git add .; git commit -qm large; git gc -q");
    projects::with_history(&engine, "history");

    let times = |directory: &str, prepare: &str, before_each: &dyn Fn()| {
        let directory = engine.home.join(directory);
        engine.sh(&format!("git -C {directory:?} remote add origin {URL}"));
        let script = format!("{prepare}; TIMEFORMAT=%R; {{ time git push -q origin HEAD:refs/heads/work; }} 2>&1");
        let (mut yolo, mut bare) = (engine.exec(&script), in_bare_container(&engine, &directory, &script));
        yolo.current_dir(&directory).env("YOLO_EXTRA_DOMAINS", "git.example");
        let time = |command: &mut std::process::Command| {
            before_each();
            command.run().ok().parse::<f64>().unwrap()
        };
        in_turns(5, || [&mut yolo, &mut bare].map(time))
    };
    let large = times("project", "true", &|| _ = sh(&format!("rm -r {server:?}; git init -q --bare {server:?}")));
    sh(&format!(
        "rm -r {server:?}; cp -r {:?} {server:?}; git -C {server:?} config core.bare true",
        engine.home.join("history/.git")
    ));
    let commit = "echo more >>d0/f0.js; git -c user.name=Tester -c user.email=tester@example.com commit -qam more";
    let small = times("history", commit, &|| ());

    let rows = [("100 MB: half random, half text", large), ("One commit, among 20,000 with 5,000 tags", small)];
    let rows = rows.map(|(work, [with, without])| format!("{work} | {with:.2} s | {without:.2} s"));
    report.table("git", "Push | In the sandbox | In a bare container", rows);
    report.compare("`git push` of 100 MB, beside a bare container", large[0] / large[1], AtMost(1.5));
    report.compare("`git push` of one commit, beside a bare container", small[0] / small[1], AtMost(1.5));
}
