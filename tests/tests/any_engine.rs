//! Docker where it can't use the user's files: rootless, with remapped users, on another machine, and in a VM.

use std::{fs, io::Write, os::unix::fs::MetadataExt};
use yolo_tests::*;

on_every_other_docker!(
    plain_docker_run_boots_with_each_guard,
    edits_and_commits_cross_both_ways_while_a_session_runs,
    second_session_finds_the_home_and_the_private_directory_of_the_first,
    session_after_a_prune_works_and_deletes_nothing,
    project_outside_the_home_directory_works,
    incognito_session_leaves_no_volume,
    clean_removes_the_volumes_of_sessions,
    image_with_the_users_additions_is_built,
    branch_sandboxs_work_outlasts_a_stop_and_a_prune,
    branch_sandboxs_work_outlasts_a_kill_after_claudes_turn_and_a_prune;
    short: doctor_finds_that_each_guard_holds
);

/// Leaves a commit, an edit, a new file, and a note beside the workspace.
const WORK: &str = "echo two >file; git commit -qam two; echo three >file; echo new >new; echo idea >../notes.md";

/// Some checks of `images/doctor.sh`, from its first guard to its last.
const CHECKS: [&str; 4] = [
    "unlisted names don't resolve",
    "the agent holds no credential",
    "processes are limited",
    "the workspace is writable",
];

/// This checks the engine and the image alone, so that a fault of theirs is not taken for one of the launcher's.
fn plain_docker_run_boots_with_each_guard(bed: &Bed, engine: &Engine) {
    let script = format!(
        "cd /tmp; curl -sS https://allowed.example; bash -c \"$(cat)\" doctor made-up-marker >/dev/null; cat results
         head -n 1 </dev/tcp/{UNLISTED}/22"
    );
    let mut docker = engine.client();
    docker.args(["run", "--rm", "-i", "--cap-add=NET_ADMIN", "--pids-limit=200", "--env=YOLO_PIDS_LIMIT=200"]);
    docker.args(["--env=GITHUB_TOKEN=made-up-marker", "--env=YOLO_EXTRA_DOMAINS=allowed.example"]);
    docker.args(["--entrypoint=yolo-init", &Engine::prepared_image(), "run", "--", "bash", "-c", &script]);
    let ran = docker.run_with_input(include_str!("../../images/doctor.sh"));
    assert_starts_with(&ran.stdout, "hello from allowed.example\n");
    CHECKS.iter().for_each(|check| assert_contains(&ran.stdout, &format!("ok\t{check}")));
    assert_lacks(&ran.stdout, "FAIL");
    assert_lacks(&ran.stdout, "\nhello");
    assert!(!bed.resolver.saw("unlisted"));
}

#[test]
#[ignore = "`just test-all` runs it"]
fn remote_engine_and_the_one_in_a_vm_can_mount_nothing_of_the_users() {
    for kind in [Kind::RemoteDocker, Kind::DockerInVm] {
        std::thread::spawn(move || {
            let (_bed, engine) = Engine::with_bed(kind);
            engine.sh("mkdir -p ~/.local/state/yolo");
            for path in ["$PWD", "~/.local/state/yolo", "$(command -v yolo-init)"] {
                let script =
                    format!("path={path}; docker run --rm --mount type=bind,src=$path,dst=/mnt {BASE_IMAGE} true");
                assert_contains(&engine.command("bash").args(["-c", &script]).run().stderr, "path does not exist");
            }
            let is_the_hosts = engine.sh("docker info --format '{{.KernelVersion}}'") == sh("uname -r");
            assert_eq!(is_the_hosts, kind == Kind::RemoteDocker);
        })
        .join()
        .unwrap();
    }
}

#[test]
#[ignore = "`just test-all` runs it"]
fn plain_client_ends_when_the_line_is_cut_and_works_once_it_is_mended() {
    let (_bed, engine) = Engine::with_bed(Kind::RemoteDocker);
    let run = ["run", "-i", "--name=box", BASE_IMAGE, "sh", "-c", "while echo tick; do sleep 0.1; done"];
    let mut client = Background::start(engine.client().args(run));
    engine.line().lose_data();
    writeln!(client.0.stdin.as_mut().unwrap(), "lost").unwrap();
    engine.line().wait_until_data_is_lost_both_ways();
    engine.line().cut();
    assert_ne!(client.finish().status, 0);
    assert_ne!(engine.client().arg("ps").run().status, 0);
    assert!(engine.line().has_refused());
    engine.line().mend();
    assert_eq!(engine.sh("docker ps --format '{{.Names}}'"), "box");
}

fn doctor_finds_that_each_guard_holds(bed: &Bed, engine: &Engine) {
    let report = engine.claude(&["doctor"]).run().ok();
    CHECKS.iter().for_each(|check| assert_contains(&report, &format!("ok    {check}")));
    assert!(!bed.resolver.saw("unlisted"));
    engine.wait_until_no_container_is_left();
}

fn edits_and_commits_cross_both_ways_while_a_session_runs(_: &Bed, engine: &Engine) {
    engine.init_repository();
    let script = "echo ready; echo two >file; git commit -qam two; mkdir new; echo agent >new/file
                  until [ -s from-host ]; do sleep 0.1; done; cat from-host; pwd";
    let session = Background::start(&mut engine.exec(script));
    let on_host = || engine.sh("git log -1 --format=%s; cat file new/file || true");
    eventually("the commit and the edit arrive", || on_host() == "two\ntwo\nagent");
    engine.sh("echo host >from-host");
    assert_eq!(session.finish().ok(), format!("host\n{}", engine.project.display()));
    assert_eq!(engine.sh("git status --short"), "?? from-host\n?? new/");
    assert_eq!(fs::metadata(engine.project.join("new/file")).unwrap().uid(), engine.uid);
}

fn second_session_finds_the_home_and_the_private_directory_of_the_first(_: &Bed, engine: &Engine) {
    engine.sh("echo '{}' >package.json");
    engine.exec("echo home >~/.note; mkdir node_modules; echo private >node_modules/a").run().ok();
    assert_eq!(engine.sh("ls -A; test ! -e ~/.note"), "package.json");
    assert_eq!(engine.exec("cat ~/.note node_modules/a").run().ok(), "home\nprivate");
}

fn session_after_a_prune_works_and_deletes_nothing(_: &Bed, engine: &Engine) {
    const STATE: &str =
        "git log --format=%s; git branch --format='%(refname:short)'; git status --short; cat file new mine";
    engine.init_repository();
    engine.sh("echo mine >mine; git branch side");
    engine.exec("echo two >file; git commit -qam two; echo new >new").run().ok();
    let before = engine.sh(STATE);
    assert_eq!(before, "two\none\nmain\nside\n?? mine\n?? new\ntwo\nnew\nmine");
    prune(engine);
    assert_eq!(engine.exec(STATE).run().ok(), before);
    assert_eq!(engine.sh(STATE), before);
    engine.exec("echo later >new").run().ok();
    assert_eq!(engine.sh("cat new"), "later");
}

/// It fails if there is no volume, since the test would then show nothing.
#[track_caller]
fn prune(engine: &Engine) {
    eventually("no container runs", || engine.sh("docker ps --quiet").is_empty());
    engine.client().args(["container", "prune", "--force"]).run();
    engine.wait_until_no_container_is_left();
    assert_ne!(engine.volumes(), [""; 0]);
    engine.remove_all_volumes();
}

fn project_outside_the_home_directory_works(_: &Bed, engine: &Engine) {
    sh(
        "mount -t tmpfs tmpfs /srv; mkdir -p /srv/team/app; echo host >/srv/team/app/file; chown -R 4242:4242 /srv/team/app",
    );
    let run = |script| engine.exec(script).current_dir("/srv/team/app").run().ok();
    assert_eq!(run("pwd; cat file; echo agent >new; echo home >~/.note"), "/srv/team/app\nhost");
    assert_eq!(sh("cat /srv/team/app/new"), "agent");
    assert_eq!(run("cat new ~/.note"), "agent\nhome");
}

fn incognito_session_leaves_no_volume(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    assert_eq!(engine.claude(&["incognito", "-p", "RUN: touch made; echo done"]).run().ok(), "RESULT: done");
    assert!(engine.project.join("made").exists());
    engine.wait_until_no_container_is_left();
    eventually("no volume is left", || engine.volumes().is_empty());
}

fn clean_removes_the_volumes_of_sessions(_: &Bed, engine: &Engine) {
    engine.sh("mkdir ../other; docker volume create the-users-own");
    for project in [&engine.project, &engine.home.join("other")] {
        engine.exec("echo agent >file").current_dir(project).run().ok();
    }
    engine.wait_until_no_container_is_left();
    assert_ne!(engine.volumes(), ["the-users-own"]);
    assert_eq!(engine.clean_all().ok(), "", "no image is left");
    assert_eq!(engine.volumes(), ["the-users-own"]);
    assert_eq!(engine.sh("cat file ../other/file"), "agent\nagent");
}

fn image_with_the_users_additions_is_built(_: &Bed, engine: &Engine) {
    // No earlier run can have built this, since each has another home.
    engine.sh("mkdir -p ~/.config/yolo; cd ~/.config/yolo; echo 'image.dockerfile = \"more\"' >config.toml
               echo \"RUN echo $HOME >/added\" >more");
    assert_eq!(engine.exec("cat /added").run().ok(), engine.home.to_str().unwrap());
    engine.wait_until_no_container_is_left();
    engine.client().args(["rmi", &engine.image()]).run().ok();
}

#[track_caller]
fn assert_the_branch_has_the_work(engine: &Engine) {
    let script = "git branch --show-current; git log --format=%s; git status --short; cat file new ../notes.md";
    let found = engine.yolo(&["shell", "b", "--", "bash", "-ec", script]).run().ok();
    assert_eq!(found, "b\ntwo\none\n M file\n?? new\nthree\nnew\nidea");
    assert_eq!(engine.sh("git status --short; git log --format=%s"), "one");
}

fn branch_sandboxs_work_outlasts_a_stop_and_a_prune(_: &Bed, engine: &Engine) {
    engine.init_repository();
    engine.yolo(&["create", "b"]).run().ok();
    engine.yolo(&["shell", "b", "--", "bash", "-ec", WORK]).run().ok();
    engine.yolo(&["stop", "b"]).run().ok();
    prune(engine);
    assert_the_branch_has_the_work(engine);
}

fn branch_sandboxs_work_outlasts_a_kill_after_claudes_turn_and_a_prune(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    engine.init_repository();
    engine.claude(&["create", "b", "--prompt", &format!("RUN: {WORK}")]).run().ok();
    engine.claude(&["wait", "b"]).run().ok();
    engine.sh("docker kill $(docker ps --quiet)");
    prune(engine);
    assert_the_branch_has_the_work(engine);
}

#[test]
#[ignore = "`just test-all` runs it"]
fn declared_tool_is_installed_once_on_a_remote_engine() {
    Engine::prepare(Kind::RemoteDocker);
    online(Kind::RemoteDocker, |engine| {
        engine.sh("mkdir -p ~/.config/yolo ../other; echo 'tools.just = \"*\"' >~/.config/yolo/config.toml");
        let first = engine.exec("just --version").run();
        assert_contains(&first.stderr, "installing just");
        assert_starts_with(&first.ok(), "just ");
        let second = engine.exec("just --version").current_dir(engine.home.join("other")).run();
        assert_lacks(&second.stderr, "installing");
        assert_starts_with(&second.ok(), "just ");

        prune(engine);
        assert_starts_with(&engine.exec("just --version").run().ok(), "just ");
    });
}

#[test]
#[ignore = "`just test-all` runs it"]
fn login_on_a_remote_engine_is_refreshed_and_outlasts_a_prune() {
    let (bed, engine) = Engine::with_bed(Kind::RemoteDocker);
    let subscription = anthropic::serve(&bed);
    let tmux = Tmux::start(&engine.portable(&engine.yolo(&["login"])));
    tmux.expect("Paste code here");
    tmux.send("code#state");
    tmux.send("Enter");
    tmux.expect("exit status 0");
    assert_eq!(subscription.account().grants[0], "authorization_code");

    engine.sh(r#"sed -i -E 's/("expiresAt":)[0-9]+/\11/' ~/.local/state/yolo/login/store/.credentials.json"#);
    let ran = engine.yolo(&["-p", "hi"]).run();
    assert_eq!(ran.stdout.trim(), "NOTED", "{ran:?}\n{}", engine.sh("cat ~/.local/state/yolo/refresh.log"));
    assert_eq!(subscription.account().grants.last().unwrap(), "refresh_token");
    let stored = engine.sh("cat ~/.local/state/yolo/login/store/.credentials.json");
    assert_contains(&stored, &subscription.account().refresh_token);

    prune(&engine);
    assert_eq!(engine.yolo(&["-p", "hi"]).run().ok(), "NOTED");
    assert_eq!(subscription.account().bad_refreshes, 0);
}

#[test]
#[ignore = "`just test-all` runs it"]
fn read_only_mount_is_refused_on_a_remote_engine_with_its_cause() {
    let (_bed, engine) = Engine::with_bed(Kind::RemoteDocker);
    engine.sh("mkdir ../data");
    let ran = engine.yolo(&["exec", "--mount", "../data:ro", "--", "echo", "ran"]).run();
    assert_contains(&ran.stderr, engine.home.join("data").to_str().unwrap());
    ran.refused("can't mount");
    assert_eq!(engine.containers(), [""; 0]);
}

#[test]
#[ignore = "`just test-all` runs it"]
fn remote_engine_is_found_through_a_context() {
    let (_bed, engine) = Engine::with_bed(Kind::RemoteDocker);
    engine.sh(&format!(
        "unset DOCKER_HOST; docker context create far --docker host={REMOTE_DOCKER}; docker context use far"
    ));
    engine.exec("echo agent >file").env_remove("DOCKER_HOST").run().ok();
    assert_eq!(engine.sh("cat file"), "agent");
}

fn assert_session_outlasts(cut: fn(&Line)) {
    let (bed, engine) = Engine::with_bed(Kind::RemoteDocker);
    engine.init_repository();
    let mut outage = Outage::start_session(&bed, "outage.example", engine.yolo(&[]));
    outage.lose_work_on(engine.line(), cut);
    outage.assert_nothing_is_lost();
    engine.wait_until_no_container_is_left();
}

#[test]
fn session_on_a_remote_engine_loses_nothing_when_the_connection_is_cut() {
    assert_session_outlasts(Line::cut);
}

#[test]
#[ignore = "`just test-all` runs it"]
fn session_on_a_remote_engine_loses_nothing_when_only_the_users_end_knows_of_the_cut() {
    assert_session_outlasts(Line::cut_without_telling_the_server);
}
