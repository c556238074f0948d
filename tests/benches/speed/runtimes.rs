//! What the launcher adds on each runtime: to a start, to an install, and for a branch sandbox.

use crate::{
    in_turns,
    report::{Report, Target::*},
};
use serde_json::{Map, json};
use std::{fs, path::Path, process::Command, time::Instant};
use yolo_tests::*;

const PACKAGES: usize = 500;

pub fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    command.run().ok();
    let time = start.elapsed().as_secs_f64();
    // The engine is still taking a session's sandbox down, which must not slow what is timed next.
    if command.get_args().next().is_some_and(|first| first == "exec") {
        std::thread::sleep(std::time::Duration::from_millis(400));
    }
    time
}

pub fn start(report: &mut Report) {
    let times = [("Docker", Kind::Docker), ("Podman", Kind::Podman), ("Rootless Podman", Kind::RootlessPodman)]
        .map(|(name, kind)| (name, in_project(kind, start_beside_the_engine)));
    let [vm] = in_project(Kind::Vm, |engine| in_turns(3, || [seconds(&mut engine.yolo(&["exec", "--", "true"]))]));
    let rows =
        times.map(|(name, all)| format!("{name} | {}", all.map(|time| format!("{:.0} ms", time * 1e3)).join(" | ")));
    let head =
        "Runtime | A bare `run` | With yolo's flags and mounts | `yolo --dry-run` | `yolo exec -- true` | `srt true`";
    report.table("start", head, rows.into_iter().chain([format!("VM, emulated | | | | {vm:.1} s |")]));
    let [bare, .., yolo, _] = times[0].1;
    report.compare("`yolo exec -- true`, beside a bare `docker run`", yolo / bare, AtMost(0.85));
    let [.., yolo, srt] = times[2].1;
    report.compare("The same on rootless Podman, beside `srt true`", yolo / srt, AtMost(0.5));
}

fn in_project<T: Send>(kind: Kind, work: impl FnOnce(&Engine) -> T + Send) -> T {
    let in_bed = || {
        let (_bed, engine) = Engine::with_bed(kind);
        engine.init_repository();
        work(&engine)
    };
    std::thread::scope(|scope| scope.spawn(in_bed).join().unwrap())
}

pub fn bare_run(engine: &Engine) -> Command {
    let mut bare = engine.client();
    bare.args(["run", "--rm", "--entrypoint=true", "--ulimit=nofile=1024:1024", "--ulimit=nproc=1024:1024"]);
    bare.arg(engine.image());
    bare
}

/// Runs a script as the user, on a project, with no guard.
pub fn in_bare_container(engine: &Engine, project: &Path, script: &str) -> Command {
    let mut bare = engine.client();
    bare.args(["run", "--rm", "--user=4242", "--env=HOME=/tmp", "--entrypoint=bash", "--workdir=/project"]);
    bare.args([&format!("--volume={}:/project", project.display()), &engine.image(), "-c", script]);
    bare
}

/// Anthropic's sandbox-runtime, with no host allowed. The user gets a copy, since they may not be able to read ours.
fn srt(engine: &Engine) -> Command {
    let copy = engine.home.join("srt");
    sh(&format!("cp -r {}/../target/srt {copy:?}", env!("CARGO_MANIFEST_DIR")));
    let mut srt = engine.command(copy.join("node_modules/.bin/srt"));
    srt.arg("true");
    srt
}

/// Two figures show where the time goes: the launcher's command with `true` in place of `yolo-init`, and its plan.
fn start_beside_the_engine(engine: &Engine) -> [f64; 5] {
    let (mut bare, mut srt) = (bare_run(engine), srt(engine));
    let mut yolo = engine.yolo(&["exec", "--", "true"]);
    yolo.run().ok();
    let mut plan = engine.yolo(&["--dry-run", "exec", "--", "true"]);
    let line = plan.run().ok();
    let sources: Vec<_> = line.split('"').filter_map(|field| field.strip_prefix("source=")).collect();
    let mut mounted = engine.command("sh");
    mounted.args(["-c", &line.replace("entrypoint=yolo-init", "entrypoint=true")]);
    let times = in_turns(21, || {
        // Make these directories again in every round, because yolo removes old logs.
        engine.command("mkdir").arg("-p").args(&sources).run().ok();
        [&mut bare, &mut mounted, &mut plan, &mut yolo, &mut srt].map(seconds)
    });
    engine.sh("rm -r ~/.local/state/yolo/run/*");
    times
}

/// Each made-up package contains twenty of the kernel's header files.
pub fn install(report: &mut Report) {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let registry = bed.path().join("registry");
    sh(&format!(
        "mkdir -p {registry:?}/package; cd {registry:?}; cp $(ls /usr/include/linux/*.h | head -n 20) package
         for n in $(seq {PACKAGES}); do echo \"{{\\\"name\\\": \\\"p$n\\\", \\\"version\\\": \\\"1.0.0\\\"}}\" >package/package.json; tar czf p$n.tgz package; done"
    ));
    bed.web.site("allowed.example", move |request| {
        web::response(200, "application/gzip", fs::read(registry.join(&request.path[1..])).unwrap())
    });
    let names = || (1..=PACKAGES).map(|n| format!("p{n}"));
    let root = json!({ "dependencies": names().map(|name| (name, json!("1.0.0"))).collect::<Map<_, _>>() });
    let locked = |name| {
        (
            format!("node_modules/{name}"),
            json!({ "version": "1.0.0", "resolved": format!("https://allowed.example/{name}.tgz") }),
        )
    };
    let packages: Map<_, _> = names().map(locked).chain([(String::new(), root.clone())]).collect();
    bed.write("home/project/package.json", root.to_string());
    bed.write("home/project/package-lock.json", json!({ "lockfileVersion": 3, "packages": packages }).to_string());
    engine.sh("cp -r . ../bare");

    let script = "rm -rf node_modules; TIMEFORMAT=%R
                  { time npm ci --silent --no-audit --no-update-notifier --cache /tmp/cache; } 2>&1";
    let (mut yolo, mut bare) = (engine.exec(script), in_bare_container(&engine, &engine.home.join("bare"), script));
    yolo.env("YOLO_EXTRA_DOMAINS", "allowed.example");
    let [with, without] = in_turns(15, || [&mut yolo, &mut bare].map(|command| command.run().ok().parse().unwrap()));
    report.table("npm", "In the sandbox | In a bare container", [format!("{with:.2} s | {without:.2} s")]);
    report.compare("Cold `npm ci`, beside a bare container", with / without, AtMost(1.05));
}

pub fn branches(report: &mut Report) {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    let times: Vec<_> = (0..10).map(|n| seconds(&mut engine.yolo(&["create", &format!("b{n}")]))).collect();
    let memory = engine.client().args(["stats", "--no-stream", "--format={{.MemUsage}}"]).run().ok();
    let memory: Vec<f64> = memory.lines().map(|line| line.split("MiB").next().unwrap().parse().unwrap()).collect();
    let range = |mut all: Vec<f64>| {
        all.sort_by(f64::total_cmp);
        format!("{:.1} to {:.1}", all[0], all[all.len() - 1])
    };
    report.table("branches", "`yolo create` | Memory of each", [format!("{} s | {} MiB", range(times), range(memory))]);
}
