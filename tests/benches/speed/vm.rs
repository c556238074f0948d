//! Work in a VM's copy, beside the same work in a directory that the host shares with it.

use crate::{
    in_turns, projects,
    report::{Report, Target::*},
};
use std::io::{BufRead, BufReader, Write};
use yolo_tests::*;

const STATUS: &str = "git --no-optional-locks status -s";
/// It reads each source file, and writes to the guest's memory, since a shared directory is read-only.
const BUILD: &str = "find . -name '*.js' | sort | xargs cat >/tmp/bundle.js";

pub fn copy_beside_a_share(report: &mut Report) {
    let (_bed, engine) = Engine::with_bed(Kind::Vm);
    engine.init_repository();
    ["copied", "shared"].iter().for_each(|name| projects::with_files(&engine, name, 3000));
    let [copied, shared] = ["copied", "shared"].map(|name| engine.home.join(name));

    let agent = r#"echo; while read -r line; do TIMEFORMAT=%R; { time eval "$line" || exit; } 2>&1; done"#;
    let mut yolo = engine.yolo(&["--mount", shared.to_str().unwrap(), "exec", "--", "bash", "-c", agent]);
    let mut session = Background::start(yolo.current_dir(&copied));
    let work = [(&copied, STATUS), (&shared, STATUS), (&copied, BUILD), (&shared, BUILD)];
    let [status, shared_status, build, shared_build] = in_turns(5, || {
        work.map(|(place, line)| -> f64 {
            writeln!(session.0.stdin.as_mut().unwrap(), "sleep 1; cd {place:?}\n{line}").unwrap();
            BufReader::new(session.0.stdout.as_mut().unwrap()).lines().nth(1).unwrap().unwrap().parse().unwrap()
        })
    });
    session.finish().ok();

    let rows = [
        format!("`git status` | {status:.2} s | {shared_status:.2} s"),
        format!("A bundle of all files | {build:.2} s | {shared_build:.2} s"),
    ];
    report.table("vm", "Work | In the copy | In a shared directory", rows);
    report.compare("`git status` in the VM, beside a shared directory", status / shared_status, AtMost(0.5));
    report.compare("A build in the VM, beside a shared directory", build / shared_build, AtMost(0.5));
}
