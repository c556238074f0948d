//! Pushes each directory in `PACKAGES` through the proxy, and prints every match that is refused. It fails if a push
//! goes wrong for another cause, or if one round of waivers does not let all of them through.

use std::{collections::BTreeMap, env, fs};
use yolo_tests::{git::GitHost, *};

const HOST: &str = "git.example";

fn main() {
    let source = fs::canonicalize(env::var("PACKAGES").expect("run this with `just packages`")).unwrap();
    let names = fs::read_dir(&source).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.filter(|name| !name.starts_with('.')).collect();
    names.sort();
    assert!(!names.is_empty(), "{source:?} has no package");

    let bed = Bed::new();
    let server = GitHost::serve(&bed, HOST, None);
    let (packages, repositories) = (bed.path().join("packages"), bed.path().join("repositories"));
    // The agent may not be able to enter the directories above the source.
    sh(&format!("mkdir {packages:?}; mount --bind -o ro {source:?} {packages:?}; mkdir -m 777 {repositories:?}"));
    // Avoid writing each git object to its own file, which would take most of the time.
    sh(&format!("git -C {:?}/team/name config receive.unpackLimit 1", server.root));
    let boot = |waivers: &[String]| {
        bed.boot(HOST).policy(&format!("git.repositories = ['{HOST}/team/name']\nsecrets.waive = {waivers:?}")).start()
    };
    let git = |name: &str| format!("git -c core.compression=1 --git-dir {repositories:?}/{name}");
    let push = |name: &str| format!("{} push -q https://{HOST}/team/name HEAD:refs/heads/{name}", git(name));

    let (sandbox, mut refused, mut waivers, mut counts) = (boot(&[]), Vec::new(), Vec::new(), BTreeMap::new());
    for name in &names {
        let commit = format!(
            "set -e; cd {packages:?}/{name}; git init -q --bare {repositories:?}/{name}
             {git} -c core.bigFileThreshold=1 --work-tree . add --force .
             {git} -c user.name=Tester -c user.email=tester@example.com --work-tree . commit -qm package",
            git = git(name)
        );
        sandbox.sh(&commit).ok();
        let ran = sandbox.sh(&push(name));
        if ran.status == 0 {
            continue;
        }
        let matches: Vec<_> = ran.stderr.lines().filter_map(|line| line.strip_prefix("remote:   [")).collect();
        assert!(!matches.is_empty(), "{name}: {ran:#?}");
        for (waiver, sentence) in matches.iter().map(|line| line.trim_end().split_once("] ").unwrap()) {
            println!("{name}: {sentence}");
            let kind = sentence.rsplit_once(" has ").and_then(|(_, rest)| rest.split(" in it").next());
            *counts.entry(kind.unwrap_or("what can't be scanned").to_owned()).or_insert(0) += 1;
            waivers.push(waiver.to_owned());
        }
        refused.push(name);
    }
    println!("\n{} of {} packages were refused. The matches: {counts:#?}", refused.len(), names.len());

    let sandbox = boot(&waivers);
    for name in refused {
        sandbox.sh(&push(name)).ok();
    }
    println!("With one round of waivers, every push passed.");
}
