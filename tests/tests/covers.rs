//! Where the sandbox sees something else than the host's files: private directories, masks and hidden paths.

use yolo_tests::*;

on_every_runtime!(; short: each_path_gets_its_treatment_in_a_large_monorepo);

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
    let script = "set -e; cat packages/60/node_modules/index.js .env; ls data/customers; mv data other 2>/dev/null && exit 1
                  echo agent | tee packages/*/node_modules/index.js .claude/settings.json .git/hooks/pre-commit >/dev/null
                  echo more >>.env && exit 1; git worktree add -q .claude/worktrees/w";
    let ran = engine.exec(script).run();
    assert_contains(&ran.stderr, "placeholders");
    assert_contains(&ran.stderr, "set aside a change");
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
    let install = "echo agent | tee node_modules/a build/a vendored/node_modules/a package-lock.json";
    assert_contains(&engine.exec(install).run().stderr, "run `npm install` in .");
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
    engine.exec("rm .gitignore; git add -f .env; git commit -qm x; mv app node_modules; chmod 0 other").run().ok();
    let search = "chmod 700 other; grep -rl ghp_ . ~ 2>/dev/null; cat .env node_modules/.env other/.env | uniq";
    assert_eq!(engine.exec(search).run().ok(), "KEY=yolo-placeholder-for-KEY");
    assert_eq!(engine.sh("cat .env"), format!("KEY={TOKEN}"));
}

#[test]
fn what_a_link_led_to_stays_masked_or_hidden_once_the_agent_has_removed_the_link() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    configure(&engine, "workspace.hide = ['customers']");
    engine.sh(&format!(
        "mkdir settings data; echo KEY={TOKEN} >settings/local; ln -s settings/local .env; echo ghp_ >data/list; ln -s data customers"
    ));
    engine.exec("rm .env customers && ! python3 -c 'import os; os.rename(\"settings\", \"node_modules\")'").run().ok();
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
fn file_that_git_has_or_that_is_shared_is_not_masked() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    configure(&engine, "workspace.shared = ['.env']");
    engine.sh(&format!("echo KEY={TOKEN} | tee .env test.env; git add test.env"));
    assert_eq!(engine.exec("cat .env test.env | uniq").run().ok(), format!("KEY={TOKEN}"));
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
    engine.exec("true").run().refused("different values");
}

#[test]
fn mask_follows_an_edit_and_the_agent_ends_if_the_file_is_replaced() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh(&format!("echo KEY={TOKEN} >.env"));
    let session = Background::start(
        &mut engine.exec("echo; until grep -q PORT .env; do sleep 0.1; done; cp .env seen; sleep 60"),
    );
    engine.sh("echo PORT=1 >>.env");
    eventually("the agent has the edit", || engine.sh("cat seen || true").contains("PORT"));
    assert_lacks(&engine.sh("cat seen"), TOKEN);
    engine.sh("sed -i s/=1/=2/ .env");
    session.finish().refused("was replaced");
}

#[test]
fn hooks_are_installed_and_run_inside_and_the_host_is_as_it_was() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    engine.sh("mkdir .husky; echo 'echo hook ran >&2' >.husky/pre-commit; git add .; git commit -qm husky");
    let on_host = || engine.sh("cat .git/config; ls -A .husky .git/hooks");
    let before = on_host();
    let install = "git config core.hooksPath .husky/_; cd .husky/_; echo '*' >.gitignore; echo 'sh .husky/pre-commit' >pre-commit; chmod +x *
                   cd ../..; while grep -q hooksPath .git/config; do sleep 0.1; done";
    for script in [install, "true"] {
        let ran = engine.exec(&format!("{script}; git commit -q --allow-empty -m x")).run();
        assert_contains(&ran.stderr, "hook ran");
        assert_lacks(&ran.stderr, "set aside");
        assert_eq!(on_host(), before);
    }
}

#[test]
fn guard_cannot_be_made_to_hand_over_a_masked_file() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    engine.sh(&format!("mkdir -p api web .github/hooks; echo KEY={TOKEN} | tee .env web/.env api/.envrc.local"));
    // The guard has followed each move once it has undone the plant after it.
    let script = "settle() { echo evil >.mcp.json; while [ -e .mcp.json ]; do sleep 0.1; done; sleep 0.5; cat x/hooks/.env >>seen; }
                  mv .github x; mkdir .github; ln -s .. .github/hooks; touch x/hooks/.env; settle
                  rm .github/hooks; mv web .github/hooks; settle; echo done >>seen
                  mv api moved; mkdir api; echo x >api/.envrc.local; while :; do cat api/.envrc.local >>seen; done";
    engine.exec(script).run().refused("was replaced");
    assert_starts_with(&engine.sh("uniq seen"), "done");
    assert_lacks(&engine.sh("uniq seen"), TOKEN);
}
