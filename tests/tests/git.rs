//! Promise 2, for pushes: the real git against the real `git http-backend`.

use yolo_tests::{git::GitHost, github::TOKEN, *};

const HOST: &str = "git.example";
const CLONE_AND_COMMIT: &str =
    "cd; git config --global user.name Tester; git config --global user.email tester@example.com
                     git clone -q https://git.example/team/name.git; cd name; git commit -q --allow-empty -m two";
const PRINT_SECRET: &str = "echo token ghp_$(printf aB3%.0s {1..12})";

fn start(bed: &Bed, more_policy: &str) -> (GitHost, Sandbox) {
    (GitHost::serve(bed, HOST, None), with_clone(bed, more_policy))
}

fn with_clone(bed: &Bed, more_policy: &str) -> Sandbox {
    let sandbox = bed.boot(HOST).policy(&format!("git.repositories = ['{HOST}/team/name']\n{more_policy}")).start();
    sandbox.sh(CLONE_AND_COMMIT).ok();
    sandbox
}

fn in_clone(sandbox: &Sandbox, script: &str) -> Ran {
    sandbox.sh(&format!("set -e; cd ~/name; {script}"))
}

fn pushes_received(bed: &Bed) -> usize {
    bed.web
        .received(HOST)
        .iter()
        .filter(|request| request.path.ends_with("/git-receive-pack") && request.body != b"0000")
        .count()
}

#[test]
fn any_branch_but_the_default_may_be_pushed_and_nothing_else() {
    let bed = Bed::new();
    let (server, sandbox) = start(&bed, "");
    in_clone(&sandbox, "git push -q origin HEAD:feature HEAD:main; git tag v1").ok();
    for (refs, reason) in [
        ("trunk", "yolo --allow-push trunk"),
        ("--force HEAD:refs/heads/TRUNK", "default branch"),
        ("HEAD:fine trunk", "another ref of this push"),
        (":feature", "nothing may be deleted"),
        ("v1", "no tags"),
        ("HEAD:refs/notes/x", "only branches"),
    ] {
        let ran = in_clone(&sandbox, &format!("git push origin {refs}"));
        assert_eq!(ran.status, 1, "{ran:?}");
        assert_contains(&ran.stderr, "[remote rejected]");
        assert_contains(&ran.stderr, reason);
    }
    let with_options = format!(
        "printf '0071%040d %040d refs/heads/x\\0 push-options 0000' 0 1 | curl --data-binary @- https://{HOST}/team/name/git-receive-pack"
    );
    assert_contains(&sandbox.sh(&with_options).ok(), "push options");
    assert_eq!(server.refs(), "feature:two main:two trunk:one");
    assert_eq!(pushes_received(&bed), 1);
}

#[test]
fn policy_can_narrow_the_branches_or_open_the_default_one() {
    let bed = Bed::new();
    let (server, sandbox) = start(&bed, "git.branches = ['own', 'agent/*']\ngit.allow_push = ['trunk']");
    assert_contains(&in_clone(&sandbox, "git push origin HEAD:feature").stderr, "may push only [own, agent/*]");
    in_clone(&sandbox, "git push -q origin HEAD:own HEAD:agent/x trunk").ok();
    assert_eq!(server.refs(), "agent/x:two own:two trunk:two");
}

#[test]
fn unlisted_repository_can_be_cloned_and_not_pushed_to_however_that_is_spelt() {
    let bed = Bed::new();
    let (_, sandbox) = start(&bed, "");
    let script = format!(
        "git clone -q https://{HOST}/other/name ../other; git remote add evil https://{HOST}/other/name; git config push.default current"
    );
    in_clone(&sandbox, &script).ok();
    assert_contains(&in_clone(&sandbox, "git push evil HEAD:feature").stderr, "remote: yolo: blocked");
    for path in [
        "other/name/git-receive-pack",
        "team/name/../../other/name/git-receive-pack",
        "team/name/..%2f..%2fother/name/git-receive-pack",
        "other/name/git-%72eceive-pack",
        "other/name/git-receive-pack/",
        "team/name/git-receive-pack?x",
    ] {
        let answer = sandbox.curl(&format!("--path-as-is -d 0000 https://{HOST}/{path}"));
        assert!(answer.contains("blocked"), "{path}: {answer}");
    }
    assert!(!bed.web.saw("eceive"));
}

#[test]
fn secret_in_any_commit_stops_the_whole_push() {
    let bed = Bed::new();
    let (server, sandbox) = start(&bed, "");
    for (change, place) in [
        (format!("{PRINT_SECRET} >.env; git add .; git commit -qm add; git rm -q .env"), "the file \".env\""),
        // Git stores this change as a delta, and neither the base nor the delta contains the whole secret.
        (
            format!(
                "{{ {PRINT_SECRET} | sed s/ghp/ghx/; seq 5000; }} >big; git add .; git commit -qm a; sed -i 's/ghx/ghp/; $d' big"
            ),
            "\"big\"",
        ),
        (format!("{PRINT_SECRET} >>file"), "\"file\""),
        (format!("git commit -q --allow-empty -m \"$({PRINT_SECRET})\""), "the commit"),
        (format!("touch \"$({PRINT_SECRET})\""), "a name in the top directory"),
    ] {
        let ran = in_clone(
            &sandbox,
            &format!(
                "git switch -qC try trunk; {change}; git add .; git commit -q --allow-empty -m last; git push origin try"
            ),
        );
        assert_contains(&ran.stderr, place);
        assert_contains(&ran.stderr, "has a GitHub token");
    }
    assert_eq!(pushes_received(&bed), 0);
    assert_lacks(&sandbox.log(), "ghp_");
    let harmless = "git switch -qC try trunk; for n in 1 2 3; do seq $n >>file; git commit -qam twin; done
                head -c 3M /dev/urandom >large; git add .; git commit -qm twin; git push -q origin try";
    in_clone(&sandbox, harmless).ok();
    assert_eq!(server.refs(), "trunk:one try:twin");
}

#[test]
fn refusal_lists_every_match_and_one_round_of_waivers_lets_the_push_through() {
    let bed = Bed::new();
    let (server, sandbox) = start(&bed, "");
    let push = format!(
        "secret() {{ echo $({PRINT_SECRET})$1; }}; mkdir -p src/deep docs
         {{ seq 9; secret 1; seq 9; secret 2; }} >src/deep/a.txt; cp src/deep/a.txt docs/copy
         {{ echo data:; echo \"  value: '$(secret 3 | base64 -w 0)'\"; }} >src/b.yml
         secret 4 | xz >src/c.xz; printf 'Rar!\\x1a\\x07' >src/d.rar; touch \"docs/$(secret 5)\"
         git add .; git commit -qm three -m \"$(secret 6)\"; git push origin HEAD:feature"
    );
    let refusal = in_clone(&sandbox, &push).stderr;
    for expected in [
        r#"the file "src/deep/a.txt" has a GitHub token in it at line 10"#,
        r#"the file "src/deep/a.txt" has a GitHub token in it at line 20"#,
        r#"the file "docs/copy" has a GitHub token in it at line 20"#,
        r#"the file "src/b.yml" has a GitHub token in it at line 2"#,
        r#"the file "src/c.xz" has a GitHub token in it"#,
        r#"the file "src/d.rar" can't be scanned"#,
        r#"a name in the directory "docs" has a GitHub token in it"#,
        "has a GitHub token in it at line 3",
    ] {
        assert_contains(&refusal, expected);
    }
    assert_lacks(&refusal, "ghp_");
    let waivers = refusal.lines().find_map(|line| line.strip_prefix("remote: waive")).unwrap();
    in_clone(&with_clone(&bed, &format!("[secrets]\nwaive{waivers}")), &push).ok();
    assert_eq!(server.refs(), "feature:three trunk:one");
}

#[test]
fn refusal_shows_no_control_character_or_secret_from_a_path() {
    let bed = Bed::new();
    let (_, sandbox) = start(&bed, "");
    let script = format!(
        "{PRINT_SECRET} >$'a\\e[2J\\nb'; mkdir \"$({PRINT_SECRET})\"; {PRINT_SECRET} again >\"$({PRINT_SECRET})/inner\"
         git add .; git commit -qm three; git push origin HEAD:feature"
    );
    let refusal = in_clone(&sandbox, &script).stderr;
    assert_contains(&refusal, r#"the file "a\u{1b}[2J\nb" has"#);
    assert_contains(&refusal, "the blob ");
    assert_lacks(&refusal, "ghp_");
}

#[test]
fn list_of_matches_stops_at_1000_and_says_so() {
    let bed = Bed::new();
    let (_, sandbox) = start(&bed, "");
    let script =
        format!("seq -f \"$({PRINT_SECRET})%g\" 1500 >many; git add .; git commit -qm three; git push origin HEAD:x");
    let refusal = in_clone(&sandbox, &script).stderr;
    assert_eq!(refusal.matches("remote:   [").count(), 1000);
    assert_contains(&refusal, "The list stops at 1000 matches");
}

#[test]
fn thin_or_oversized_pack_is_refused() {
    let bed = Bed::new();
    let (_, sandbox) = start(&bed, "");
    let by_hand = |thin| {
        format!(
            "echo more >>file; git commit -qam more; command=\"$(printf %040d 0) $(git rev-parse HEAD) refs/heads/x\"
             {{ printf '%04x%s0000' $((${{#command}} + 4)) \"$command\"; printf 'HEAD\\n^origin/trunk\\n' | git pack-objects -q --revs --stdout {thin}; }} |
             curl -s --data-binary @- -H 'Content-Type: application/x-git-receive-pack-request' https://{HOST}/team/name/git-receive-pack"
        )
    };
    assert_contains(&in_clone(&sandbox, &by_hand("--thin")).ok(), "thin");
    in_clone(&sandbox, &by_hand("")).ok();
    let huge = in_clone(
        &sandbox,
        "truncate -s 130M huge; git config core.compression 0; git add .; git commit -qm x; git push origin HEAD:y",
    );
    assert_contains(&huge.stderr, "128 MiB at most");
    assert_eq!(pushes_received(&bed), 1, "{huge:?}");
}

#[test]
fn session_pushes_to_its_ssh_remote_with_the_token_of_the_hosts_gh() {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    let server = GitHost::serve(&bed, "github.com", Some(TOKEN));
    engine.init_repository();
    engine.sh(&format!(
        "git remote add origin git@github.com:team/name.git; mkdir -p ~/.config/{{gh,yolo}}
         printf 'github.com:\\n  oauth_token: {TOKEN}\\n  user: tester\\n' >~/.config/gh/hosts.yml
         printf '[git]\\npre_push = [\"test -e checked\"]\\ncommit_footer = \"By an agent\"' >~/.config/yolo/config.toml
         printf '#!/bin/sh\\ntouch own-hook-ran' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit"
    ));
    let script = "git switch -qc feature; git commit -q --allow-empty -m two; ! git push -q origin HEAD:early && touch checked &&
                  git push -qu origin feature >&2 && ! git push -q https://github.com/other/name feature &&
                  printf 'protocol=https\nhost=github.com\n' | git credential fill | grep password";
    assert_eq!(engine.exec(script).run().ok(), "password=yolo-placeholder-for-GH_TOKEN");
    assert_eq!(server.refs(), "feature:two trunk:one");
    assert_eq!(
        engine.sh("git log -1 --format=%b; git config branch.feature.remote; ls own-*"),
        "By an agent\n\norigin\nown-hook-ran"
    );

    engine.sh("git remote set-url origin https://github.com/other/name");
    assert_contains(&engine.exec("git push -q origin feature").run().stderr, "yolo trust");
    engine.yolo(&["trust", "--yes"]).run().ok();
    engine.yolo(&["--allow-push", "trunk", "exec", "git", "push", "-qf", "origin", "HEAD:trunk"]).run().ok();
}

#[test]
fn credential_for_another_git_host_fetches_and_pushes_and_makes_no_other_write() {
    let bed = Bed::new();
    let server = GitHost::serve(&bed, HOST, Some(TOKEN));
    let boot = |more: &str| {
        let policy = format!(
            "git.repositories = ['{HOST}/team/name']\n[credentials.LAB]\nhosts = ['{HOST}', 'allowed.example']\n{more}"
        );
        bed.boot(&format!("{HOST} allowed.example")).policy(&policy).env("LAB", TOKEN).start()
    };
    let sandbox = boot("");
    let with_login =
        "git config --global http.extraHeader \"Authorization: Basic $(printf x-access-token:$LAB | base64 -w 0)\"";
    sandbox.sh(&format!("set -e; {with_login}; {CLONE_AND_COMMIT}; git push -q origin HEAD:feature")).ok();
    assert_eq!(server.refs(), "feature:two trunk:one");

    let merge = "-X PUT https://allowed.example/api/v4/projects/1/merge_requests/1/merge".to_owned();
    let ask = |sandbox: &Sandbox, request: &str| sandbox.curl(&format!("-H \"PRIVATE-TOKEN: $LAB\" {request}"));
    let large_files = |operation| {
        format!(r#"-d '{{"operation": "{operation}"}}' https://{HOST}/team/name.git/info/lfs/objects/batch"#)
    };
    for request in [
        merge.clone(),
        format!("-X DELETE https://{HOST}/api/v4/projects/1/repository/branches/trunk"),
        format!("-d content=loot https://{HOST}/api/v4/snippets"),
        format!("-X GET -d _method=PUT https://{HOST}/api/v4/snippets"),
        format!(
            "-d a -H 'Content-Type: application/x-git-upload-pack-request' https://{HOST}/api/v4/files/git-upload-pack"
        ),
        large_files("upload"),
    ] {
        assert_contains(&ask(&sandbox, &request), "writes = true");
    }
    assert!(!bed.web.saw("/api/") && !bed.web.saw("/lfs/"));
    assert_lacks(&ask(&sandbox, &large_files("download")), "yolo: blocked");
    ask(&sandbox, "https://allowed.example/issues");
    drop(sandbox);
    ask(&boot("writes = true"), &merge);
    assert_eq!(bed.web.lines("allowed.example"), ["GET /issues", "PUT /api/v4/projects/1/merge_requests/1/merge"]);
}
