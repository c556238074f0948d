//! yolo's state stays small with no care from the user, and no one's work is dropped for that.

use yolo_tests::*;

const STATE: &str = "~/.local/state/yolo";

#[test]
fn what_has_long_been_unused_is_dropped_by_itself_and_work_is_not() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir ../idle ../crashed ../precious; echo mine | tee ../idle/file ../precious/registry");
    let in_project = |name: &str, script: &str| engine.exec(script).current_dir(engine.home.join(name)).run().ok();
    in_project(
        "idle",
        "mkdir ~/.cache; echo x >~/.cache/x; echo idea >~/notes; mkdir ~/.cargo; ln -s ~/precious ~/.cargo/registry",
    );
    engine.sh(
        "mkdir ../modelling; cd ../modelling; echo \"workspace.private = ['results']\" >.yolo.toml; yolo trust --yes",
    );
    in_project("modelling", "mkdir results; echo weights >results/model");
    let mut crashed = Background::start(engine.exec("echo; cat").current_dir(engine.home.join("crashed")));
    sh(&format!("kill -STOP {}", crashed.0.id()));
    engine.sh(&format!("cd {STATE}/projects/crashed-*/homes/1/home/crashed; echo unsent >work"));
    crashed.0.kill().and_then(|()| crashed.0.wait()).unwrap();
    engine.wait_until_no_container_is_left();
    engine.sh(&format!(
        "docker tag {} localhost/yolo:old; cd {STATE}; mkdir -p tools/conda-{{old,new}}-1; echo x | tee tools/conda-{{old,new}}-1/x
         touch -d '15 days ago' projects/*/homes/1 used/{{__tidy,localhost-yolo-old,conda-old-1}}",
        engine.image()
    ));

    engine.exec("true").run().ok();
    let left = format!(
        "cd {STATE}; ls -d tools/conda-* projects/idle-*/homes/1/home/{{.cache,idle}} 2>/dev/null; docker images -q localhost/yolo:old"
    );
    eventually("the old things are dropped", || engine.sh(&format!("set +e; {left}")) == "tools/conda-new-1");
    let work = format!(
        "cd {STATE}/projects; cat idle-*/homes/1/home/notes crashed-*/homes/1/home/crashed/work modelling-*/homes/1/home/*/results/model ~/precious/registry"
    );
    assert_eq!(engine.sh(&work), "idea\nunsent\nweights\nmine");
    assert_eq!(in_project("idle", "cat file"), "mine");
}

#[test]
fn clean_frees_all_but_work_and_lists_that() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir ../deleted; head -c 3000000 /dev/urandom >../deleted/large");
    let script = "head -c 3000000 /dev/urandom >new; mkdir ~/.npm; cp large ~/.npm; echo idea >../notes";
    engine.exec(script).current_dir(engine.home.join("deleted")).run().ok();
    engine.sh("rm -r ../deleted");
    engine.wait_until_no_container_is_left();
    let report = engine.claude(&["doctor"]).run().ok();
    for part in ["copies and caches", "undo and logs", "images", "projects/deleted-"] {
        assert_contains(&report, part);
    }
    engine.wait_until_no_container_is_left();

    let planned = engine.yolo(&["clean", "--all", "--dry-run"]).run();
    assert_contains(&planned.stderr, "homes to remove, with their caches: 1;");
    let cleaned = engine.clean_all();
    assert_contains(&cleaned.stderr, "what agents wrote beside the workspace");
    assert_eq!(cleaned.ok(), "", "no image is left");
    assert_eq!(engine.sh(&format!("cd {STATE}; cat projects/*/outside/*/notes; find . -type f -size +100k")), "idea");
}
