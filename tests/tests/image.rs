//! The image's build: what the user sees of it, and what it does when a package registry can't be reached.

use std::{
    fs,
    net::TcpListener,
    time::{Duration, Instant},
};
use yolo_tests::*;

/// It prints on one stream, since an engine mixes two at any byte.
const FAILING_STEP: &str = "RUN echo 'yolo-phase: counting' && seq 100 && ls /missing 2>&1";

/// Has the user's own settings add `steps` to the image.
fn add_steps(engine: &Engine, steps: &str) {
    engine.sh("mkdir -p ~/.config/yolo; echo 'image.dockerfile = \"steps\"' >~/.config/yolo/config.toml");
    fs::write(engine.home.join(".config/yolo/steps"), steps).unwrap();
}

/// Runs the image's `registries.sh` as the build does, with made-up registries. The bed has no way out.
fn find_registries(engine: &Engine, pip_index: &str) -> Ran {
    let mut run = engine.client();
    run.args(["run", "--rm", "--network=host", "--entrypoint=bash"]);
    run.args(["--env=npm_config_registry=https://npm.example", "--env=YARN_REGISTRY=https://yarn.example"]);
    run.arg(format!("--env=PIP_INDEX_URL={pip_index}"));
    run.arg(engine.image()).args(["/usr/local/lib/yolo/registries.sh", "npm", "yarn", "pip"]).run()
}

#[test]
fn failed_build_shows_its_phases_and_the_last_lines_of_the_step() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    add_steps(&engine, FAILING_STEP);
    let log_path = engine.home.join(".local/state/yolo/build.log");
    for uses_buildkit in ["0", "1"] {
        let Ran { status, stderr, .. } = engine.exec("true").env("DOCKER_BUILDKIT", uses_buildkit).run();
        assert_eq!(status, 125, "{stderr}");
        assert_eq!(stderr.matches("] counting\n").count(), 1, "{stderr}");
        assert_contains(&stderr, "failed while counting:\n");
        assert_contains(&stderr, "ls: cannot access '/missing'");
        assert_contains(&stderr, log_path.to_str().unwrap());
        assert_lacks(&stderr, "seq 100");
        assert_lacks(&stderr, "YOLO_BASE_IMAGE");
        assert_contains(&fs::read_to_string(&log_path).unwrap(), "seq 100");
    }
}

#[test]
fn terminal_shows_the_phase_and_a_running_clock() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    // The step fails, so that no later run finds it in the cache.
    add_steps(&engine, "RUN echo 'yolo-phase: resting' && sleep 6 && false");
    let terminal = Tmux::start(&engine.portable(&engine.exec("true")));
    terminal.expect("] resting");
    let clock = || Some(terminal.screen().split_once("] resting")?.0.rsplit_once('[')?.1.to_owned());
    let first = clock().unwrap();
    eventually("the clock moves", || clock().is_some_and(|time| time != first));
    terminal.expect("failed while resting");
}

#[test]
fn unreachable_debian_mirror_is_named_as_the_cause() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    // Another certificate keeps the first steps from coming out of the cache.
    let certificate = rcgen::generate_simple_self_signed(["company.example".to_owned()]).unwrap().cert.pem();
    let path = engine.home.join("company.pem");
    fs::write(&path, certificate).unwrap();
    engine.exec("true").env("NODE_EXTRA_CA_CERTS", path).run().refused("needs the Debian mirror, and can't reach it");
}

#[test]
fn unreachable_registries_are_still_allowed_and_cause_one_warning() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let ran = find_registries(&engine, "https://pip.example/simple");
    let warnings: Vec<_> = ran.stderr.lines().filter(|line| line.starts_with("yolo-warning: ")).collect();
    assert_eq!(warnings.len(), 1, "{}", ran.stderr);
    assert_contains(warnings[0], "hosts of npm, pip,");
    assert_contains(warnings[0], "`yolo pull` tries again");
    let policy = ran.ok();
    assert_ends_with(&policy, "[\n    \"npm.example\",\n    \"pip.example\",\n    \"yarn.example\",\n]");
}

#[test]
#[ignore = "it waits out the script's time limit; `just test-all` runs it"]
fn registry_that_never_answers_delays_the_build_by_about_a_minute_at_most() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let _silent_server = TcpListener::bind((SPARE, 3141)).unwrap();
    let start = Instant::now();
    let policy = find_registries(&engine, &format!("https://{SPARE}:3141/simple")).ok();
    assert!(start.elapsed() < Duration::from_secs(70), "{:?}", start.elapsed());
    assert_contains(&policy, &format!("\"{SPARE}:3141\""));
}

#[test]
#[ignore = "it installs Claude Code again; `just test-all` runs it"]
fn pull_asks_the_registries_again_and_keeps_the_debian_packages() {
    Engine::prepare(Kind::Docker);
    online(Kind::Docker, |engine| {
        let Ran { status, stderr, .. } = engine.yolo(&["pull"]).run();
        assert_eq!(status, 0, "{stderr}");
        // Each pull makes a large image that no other test uses.
        engine.client().args(["rmi", &engine.image()]).run().ok();
        assert_contains(&stderr, "] finding the hosts of the package registries");
        assert_lacks(&stderr, "installing Debian packages");
    });
}
