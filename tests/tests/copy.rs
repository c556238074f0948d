//! The agent works on a copy, which is to feel like the user's own directory.

use yolo_tests::*;

on_every_runtime!(claude_works_while_the_user_edits_commits_and_pulls; short: each_path_gets_its_treatment_in_a_large_monorepo);

const TOKEN: &str = concat!("ghp_", "R8kq2Vn7XwL4pZt9Ym3Bc6Hd1Js5Fg0AeUoI");

fn configure(engine: &Engine, text: &str) {
    engine.sh(&format!("mkdir -p ~/.config/yolo; cat >~/.config/yolo/config.toml <<'END'\n{text}\nEND"));
}

fn each_path_gets_its_treatment_in_a_large_monorepo(_: &Bed, engine: &Engine) {
    engine.init_repository();
    configure(engine, "workspace.hide = ['/data/customers']");
    engine.sh(&format!(
        "printf 'node_modules\\n.env\\n' >.gitignore; printf 'PORT=3000\\nKEY={TOKEN}\\n' >.env
         for n in $(seq 60); do mkdir -p packages/$n/node_modules; echo host >packages/$n/node_modules/index.js; done
         mkdir -p data/customers .claude; echo marker >data/customers/list; echo {{}} >.claude/settings.json"
    ));
    let script = "set -e; cat packages/60/node_modules/index.js .env; ls data; rm -r packages/2/node_modules
                  echo agent | tee packages/*/node_modules/index.js .claude/settings.json .git/hooks/pre-commit >/dev/null
                  echo more >>.env; git worktree add -q .claude/worktrees/w";
    let ran = engine.exec(script).run();
    assert_contains(&ran.stderr, "placeholders");
    assert_contains(&ran.stderr, "waiting for `yolo review`: .claude/settings.json");
    assert_eq!(ran.ok(), "host\nPORT=3000\nKEY=yolo-placeholder-for-KEY");
    let on_host = "cat packages/*/node_modules/index.js | uniq; cat .env .claude/settings.json .claude/worktrees/w/file; ! ls .git/hooks/pre-commit";
    assert_eq!(engine.sh(on_host), format!("host\nPORT=3000\nKEY={TOKEN}\n{{}}\none"));
    assert_eq!(engine.exec("cat packages/1/node_modules/index.js .git/hooks/pre-commit").run().ok(), "agent\nagent");
}

#[test]
fn private_directory_follows_the_hosts_installs_and_leaves_nothing_behind() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    configure(&engine, "workspace.private = ['build']");
    engine.sh("echo '{}' >package.json; mkdir -p vendored/node_modules; touch vendored/node_modules/a; git add .");
    let install =
        "mkdir node_modules build; echo agent | tee node_modules/a build/a vendored/node_modules/a package-lock.json";
    assert_contains(&engine.exec(install).run().stderr, "Run `npm install`");
    assert_eq!(engine.sh("ls; cat vendored/node_modules/a"), "file\npackage-lock.json\npackage.json\nvendored\nagent");
    assert_eq!(engine.exec("cat node_modules/a build/a").run().ok(), "agent\nagent");

    engine.sh("mkdir node_modules; echo host >node_modules/a");
    assert_eq!(engine.exec("cat node_modules/a; echo agent >node_modules/a").run().ok(), "host");
    configure(&engine, "workspace.shared = ['node_modules']");
    engine.exec("echo shared >>node_modules/a").run().ok();
    assert_eq!(engine.sh("cat node_modules/a"), "host\nshared");
}

#[test]
fn tokens_stay_masked_whatever_an_earlier_session_has_done() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh(&format!("echo .env >.gitignore; mkdir app other; echo KEY={TOKEN} | tee .env app/.env other/.env"));
    engine.exec("set -e; rm .gitignore; git add -f .env; git commit -qm x; mv app moved; chmod 0 other").run().ok();
    let search = "chmod 700 other; grep -rl ghp_ . ~ 2>/dev/null; cat .env moved/.env other/.env | uniq";
    assert_eq!(engine.exec(search).run().ok(), "KEY=yolo-placeholder-for-KEY");
    assert_eq!(engine.sh("cat .env"), format!("KEY={TOKEN}"));
}

#[test]
fn what_a_link_led_to_stays_masked_or_hidden_once_the_link_is_gone() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    configure(&engine, "workspace.hide = ['customers']");
    engine.sh(&format!(
        "mkdir settings data; echo KEY={TOKEN} >settings/local; ln -s settings/local .env; echo ghp_ >data/list; ln -s data customers"
    ));
    engine.exec("rm .env").run().ok();
    engine.sh("rm -f .env customers");
    let ran = engine.exec("grep -r ghp_ .; cat settings/local").run();
    assert_contains(&ran.stderr, "links.json");
    assert_eq!(ran.ok(), "KEY=yolo-placeholder-for-KEY");
    engine.sh("git init -q; git -c user.name=Tester -c user.email=tester@example.com commit -q --allow-empty -m one");
    engine.yolo(&["create", "b", "--with-changes"]).run().ok();
    assert_eq!(
        engine.yolo(&["shell", "b", "--", "grep", "-rh", ".", "--exclude-dir=.git"]).run().ok(),
        "KEY=yolo-placeholder-for-KEY"
    );
    configure(&engine, "workspace.shared = ['.env']");
    assert_eq!(engine.exec("cat data/list settings/local").run().ok(), format!("ghp_\nKEY={TOKEN}"));
}

#[test]
fn proxy_takes_a_credential_from_the_masked_file() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    configure(&engine, "network.allow = ['allowed.example']\ncredentials.SERVICE.hosts = ['allowed.example']");
    engine.sh("echo 'export SERVICE=\"the-real-value\"' >.env");
    let script = ". ./.env; curl -s -H \"Authorization: Bearer $SERVICE\" https://allowed.example; ! env | cat - .env | grep real";
    assert_eq!(engine.exec(script).run().ok(), "hello from allowed.example");
    assert!(bed.web.saw("Bearer the-real-value"));
    engine.exec("echo SERVICE=a-strangers >.env.local").run().ok();
    assert_eq!(engine.exec(script).run().ok(), "hello from allowed.example");
    assert!(!bed.web.saw("a-strangers"));
    engine.sh("echo SERVICE=another >.env.local");
    engine.exec("true").run().refused("different values");
}

#[test]
fn hooks_are_installed_and_run_inside_and_the_host_is_as_it_was() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("mkdir .husky; echo 'echo hook ran >&2' >.husky/pre-commit; git add .; git commit -qm husky");
    let on_host = || engine.sh("cat .git/config; ls -A .husky .git/hooks");
    let before = on_host();
    let install = "git config core.hooksPath .husky/_; mkdir .husky/_; cd .husky/_; echo '*' >.gitignore; echo 'sh .husky/pre-commit' >pre-commit; chmod +x *; cd ../..";
    for script in [install, "true"] {
        let ran = engine.exec(&format!("{script}; git commit -q --allow-empty -m x")).run();
        assert_contains(&ran.stderr, "hook ran");
        assert_lacks(&ran.stderr, "yolo review");
        assert_eq!(on_host(), before);
    }
}

fn claude_works_while_the_user_edits_commits_and_pulls(bed: &Bed, engine: &Engine) {
    anthropic::serve(bed);
    engine.init_repository();
    engine.sh("git clone -q . ../team; cd ../team; mkdir .claude; echo {} >.claude/settings.json; git add .; git commit -qm team");
    let work = "RUN: echo agent >started; until git log -1 --format=%s | grep -q user; do sleep 0.1; done; cat .claude/settings.json file >seen; git add .; git commit -qm agent";
    let ran = std::thread::scope(|threads| {
        let claude = threads.spawn(|| engine.claude(&["-p", work]).run());
        while !engine.project.join("started").exists() && !claude.is_finished() {
            std::thread::sleep(std::time::Duration::from_millis(50));
        }
        engine.sh("git pull -q ../team; echo user >file; git commit -qm user file");
        claude.join().unwrap()
    });
    assert_contains(&ran.stderr, "the agent's work: 2 new files; 1 commit on main");
    ran.ok();
    assert_eq!(engine.sh("git status --short; git log --format=%s; cat seen"), "agent\nuser\nteam\none\n{}\nuser");
    assert_eq!(engine.sh("grep -l 'git commit -qm agent' ~/.claude/projects/*/*.jsonl | wc -l"), "1");
    engine.yolo(&["undo", "--yes"]).run().ok();
    assert_eq!(engine.sh("git status --short; git log --format=%s"), "user\nteam\none");
}

#[test]
fn random_steps_in_turns_end_as_in_a_plain_directory() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    take_turns(&engine, 1, 12);
}

#[test]
fn key_and_guarded_file_are_known_under_any_name_where_letter_case_is_folded() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let (image, disk, uid) = (bed.path().join("ntfs"), engine.home.join("disk"), engine.uid);
    sh(&format!(
        "truncate -s 50M {image:?}; mkntfs -qFQ {image:?} 2>/dev/null; mkdir {disk:?}
         lowntfs-3g -o ignore_case,uid={uid},gid={uid},umask=022,allow_other {image:?} {disk:?}"
    ));
    engine.sh(&format!(
        "mkdir ~/disk/project; cd ~/disk/project; echo KEY={TOKEN} >.env; echo user >notes; grep -q ghp_ .ENV"
    ));
    let script = "cat .ENV; cat .env; echo agent | tee .Env .MCP.json NOTES new >/dev/null";
    let ran = engine.exec(script).current_dir(disk.join("project")).run();
    let left = engine.sh("cd ~/disk/project; ls -A; cat .env notes");
    engine.wait_until_no_container_is_left();
    sh(&format!("umount {disk:?}"));
    assert_eq!(ran.ok(), "KEY=yolo-placeholder-for-KEY");
    assert_eq!(left, format!(".env\nnew\nnotes\nKEY={TOKEN}\nuser"));
}

#[test]
fn work_that_a_full_disk_keeps_out_waits_and_damages_nothing() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir ~/disk");
    let disk = engine.home.join("disk");
    sh(&format!("mount -t tmpfs -o size=8m,uid={} tmpfs {disk:?}", engine.uid));
    engine.sh("mkdir ~/disk/project; echo user >~/disk/project/large");
    let in_project = |mut command: std::process::Command| command.current_dir(disk.join("project")).run();
    let ran = in_project(engine.exec("head -c 20M /dev/zero >large; echo agent >small"));
    assert_contains(&ran.stderr, "no room");
    assert_eq!(engine.sh("cat ~/disk/project/*"), "user\nagent");
    sh(&format!("mount -o remount,size=80m {disk:?}"));
    in_project(engine.yolo(&["review", "--yes"])).ok();
    assert_eq!(engine.sh("wc -c <~/disk/project/large"), "20971520");
    engine.wait_until_no_container_is_left();
    sh(&format!("umount {disk:?}"));
}

#[test]
fn with_no_room_for_a_copy_the_agent_does_not_start() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("mkdir ~/.local; head -c 20M /dev/urandom >large");
    sh(&format!("mount -t tmpfs -o size=10m,uid={} tmpfs {:?}", engine.uid, engine.home.join(".local")));
    engine.exec("echo ran").run().refused("no room for a copy");
    engine.sh("mkdir -p ~/.config/yolo; echo 'workspace.hide = [\"large\"]' >~/.config/yolo/config.toml");
    engine.exec("true").run().ok();
    assert!(engine.project.join("large").exists());
    engine.wait_until_no_container_is_left();
    sh(&format!("umount {:?}", engine.home.join(".local")));
}

#[test]
fn after_a_power_cut_nothing_has_landed_unjudged_and_the_work_is_offered() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let mut session = Background::start(&mut engine.exec("echo; cat"));
    sh(&format!("kill -STOP {}", session.0.id()));
    engine.sh("cd ~/.local/state/yolo/projects/*/homes/1/home/project; echo agent | tee work lefthook.yml");
    session.0.kill().unwrap();
    session.0.wait().unwrap();
    assert_contains(&engine.exec("true").run().stderr, "waiting for `yolo review`");
    assert_eq!(engine.sh("ls"), "");
    engine.wait_until_no_container_is_left();
    engine.yolo(&["review", "--yes", "work"]).run().ok();
    assert_eq!(engine.sh("ls; cat work"), "work\nagent");
}

#[test]
fn incognito_session_keeps_a_copy_that_has_work_which_could_not_cross() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    configure(&engine, "workspace.hide = ['notes']");
    let ran = engine.yolo(&["incognito", "exec", "sh", "-c", "echo idea >notes"]).run();
    let (_, place) = ran.stderr.split_once("its copy is kept as ").unwrap_or_else(|| panic!("{ran:?}"));
    assert_eq!(engine.sh(&format!("cat {}/notes", place.lines().next().unwrap())), "idea");
}

#[test]
fn incognito_session_whose_launcher_is_killed_keeps_its_copy() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let mut session = Background::start(&mut engine.yolo(&["incognito", "exec", "sh", "-c", "echo; cat"]));
    sh(&format!("kill -STOP {}", session.0.id()));
    engine.sh("echo idea >$(echo ~/.local/state/yolo/run/*/own/home/project)/notes");
    session.0.kill().unwrap();
    session.0.wait().unwrap();
    assert_contains(&engine.exec("true").run().stderr, "its copy is kept as");
    assert_eq!(engine.sh("cat ~/.local/state/yolo/projects/*/held/leftovers/*/workspace/notes"), "idea");
}

#[test]
fn agent_is_ended_when_its_changes_can_no_longer_cross() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let ran = engine.exec("pkill -KILL -f 'yolo-init cop[y]'; sleep 60; echo outlived").run();
    ran.refused("and so has the agent");
    engine.wait_until_no_container_is_left();
}

#[test]
fn write_through_a_hard_link_has_landed_when_the_command_returns() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh("echo one >file");
    engine.exec("mkdir node_modules; ln file node_modules/same").run().ok();
    engine.exec("echo two >>node_modules/same; touch other").run().ok();
    assert_eq!(engine.sh("cat file"), "one\ntwo");
}
