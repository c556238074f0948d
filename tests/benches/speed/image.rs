//! What is made again when one input of the sandbox changes. It installs from the real registries.

use crate::report::Report;
use std::time::Instant;
use yolo_tests::*;

pub fn after_a_change(report: &mut Report) {
    Engine::prepare(Kind::Docker);
    let rows = online(Kind::Docker, |engine| {
        let start_after =
            |change: &str| engine.command("bash").args(["-ec", &format!("{change}; yolo exec -- true")]).run();
        let add = |lines: &str| format!("mkdir -p ~/.config/yolo; printf '{lines}' >~/.config/yolo/config.toml");
        start_after(&add("image.packages = [\"tree\"]\ntools.just = \"*\"")).ok();
        let mut images = vec![engine.image()];
        let mut row = |work: &str, change: &str| {
            let start = Instant::now();
            let ran = start_after(change);
            let time = start.elapsed().as_secs_f64();
            let phases: Vec<_> =
                ran.stderr.lines().filter_map(|line| Some(line.split_once("] ")?.1.to_owned())).collect();
            ran.ok();
            images.push(engine.image());
            format!("{work} | {time:.0} s | {}", if phases.is_empty() { "None".to_owned() } else { phases.join("; ") })
        };
        sh(&format!("echo >>{}", engine.sh("command -v yolo-init")));
        let rows = [
            row("A new yolo", "true"),
            row("`yolo pull`", "yolo pull"),
            row("One more of `[tools]`", &add("image.packages = [\"tree\"]\ntools.just = \"*\"\ntools.shfmt = \"*\"")),
            row("One more of `[image] packages`", &add("image.packages = [\"tree\", \"bc\"]")),
        ];
        images.dedup();
        // The next run must not find these in the cache.
        engine.client().arg("rmi").args(images).run().ok();
        rows
    });
    report.table("image", "Change | The next start | Phases of the build", rows);
}
