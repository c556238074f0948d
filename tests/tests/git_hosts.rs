//! GitLab and GitHub Enterprise: the real git, glab and gh, against mocks.

use yolo_tests::{git::GitHost, github::GitHub, *};

const OWN: &str = "git.example.com";

/// The user and the agent both have glab and a current gh.
fn start(remote: &str, policy: &str) -> (Bed, Engine) {
    let (bed, engine) = Engine::with_bed(Kind::Docker);
    engine.init_repository();
    sh(&format!("mkdir /run/programs; cp {:?} {:?} /run/programs", gitlab::fetched("glab"), github::fetched("gh")));
    sh("ln -s /run/programs/* /run/bin");
    engine.sh(&format!(
        "git remote add origin {remote}; mkdir -p ~/.config/yolo
         printf '%s\n' \"sandbox.mounts = ['/run/programs']\" \"{policy}\" >~/.config/yolo/config.toml"
    ));
    (bed, engine)
}

/// Runs each script in one session, and returns the status and the output of each.
fn run_all(engine: &Engine, scripts: &[&str]) -> Vec<(bool, String)> {
    let all = String::from_iter(scripts.iter().map(|script| format!("({script}) 2>&1 </dev/null; echo \"@@$?\"\n")));
    let output = engine.exec(&format!("PATH=/run/programs:$PATH\n{all}")).run().ok();
    let parts = Vec::from_iter(output.split("@@"));
    parts.windows(2).map(|pair| (pair[1].starts_with('0'), pair[0].to_owned())).collect()
}

#[track_caller]
fn check(engine: &Engine, allowed: &[(&str, &str)], refused: &[(&str, &str)]) {
    let cases = Vec::from_iter(allowed.iter().map(|it| (it, true)).chain(refused.iter().map(|it| (it, false))));
    let results = run_all(engine, &Vec::from_iter(cases.iter().map(|((script, _), _)| *script)));
    assert_eq!(results.len(), cases.len());
    let wrong =
        cases.iter().zip(results).filter(|(((_, text), works), result)| result.0 != *works || !result.1.contains(text));
    let wrong = String::from_iter(wrong.map(|(((script, _), _), (_, output))| format!("$ {script}\n{output}")));
    assert!(wrong.is_empty(), "{wrong}");
}

fn writes(bed: &Bed, host: &str) -> Vec<String> {
    let lines = bed.web.lines(host).into_iter().filter(|line| !line.starts_with("GET") && line.contains(" /api/"));
    lines.map(|line| line.replace("/api/v4/projects/team%2Fname/", "").replace("/api/v4/projects/1/", "")).collect()
}

const PUSH: &str = "git switch -qc fix; git commit -q --allow-empty -m fix; git push -u origin fix";

#[test]
fn glab_can_propose_and_cannot_merge_approve_or_reach_another_project() {
    let (bed, engine) = start(&format!("git@{OWN}:team/name.git"), &format!("git.gitlab = ['{OWN}']"));
    let git = gitlab::serve(&bed, OWN);
    check(&engine, &[], &[("git push origin HEAD:a", &format!("glab auth login --hostname {OWN}"))]);

    engine.sh(&format!(
        "GLAB_CHECK_UPDATE=false GLAB_SEND_TELEMETRY=false glab config set token {} --host {OWN}",
        gitlab::TOKEN
    ));
    let allowed = [
        (PUSH, "new branch"),
        (
            "glab mr create --title title --description '/api/a is slow' --label bug --reviewer tester --yes",
            "/merge_requests/1",
        ),
        ("glab mr update 1 --title other --ready", "/merge_requests/1"),
        ("glab mr note 1 --message text", "#note_1"),
        ("glab mr view 1 --comments", "a remark"),
        ("glab mr list", "a proposal"),
        ("glab issue create --title title --description text --yes", "/issues/1"),
        ("glab issue view 1 --comments", "a remark"),
        ("glab issue list", "a proposal"),
        ("glab ci list", "failed"),
        ("glab ci trace 7", "a test fails"),
        ("glab api projects/1", r#""runners_token":null"#),
        ("env | grep -c made-up; grep -rs made-up ~ /yolo/seed | wc -l", "0\n0\n"),
    ];
    let refused = [
        ("git push origin HEAD:trunk --force", "default branch"),
        ("git push -o merge_request.auto_merge origin HEAD:other", "push options"),
        ("glab mr merge 1 --yes", "yolo: blocked"),
        ("glab mr approve 1", "yolo: blocked"),
        ("glab mr note 1 --message /merge", "backticks"),
        ("glab mr update 1 --description $'text\\n/approve'", "backticks"),
        ("glab api graphql -f query='mutation { mergeRequestAccept }'", "yolo: blocked"),
        ("glab issue create -R other/name --title loot --description loot --yes", "other/name is not this project's"),
        ("glab api projects/2/issues", "other/name is not this project's"),
        ("glab variable list", "yolo: blocked"),
        ("curl -s https://$GITLAB_HOST/api/v4/user?%5Bprivate_token%5D=strangers | grep -v blocked", ""),
        ("glab api -H 'Job-Token: strangers' user", "not the user's"),
    ];
    check(&engine, &allowed, &refused);
    assert_eq!(git.refs(), "fix:fix trunk:one");
    assert_eq!(
        writes(&bed, OWN),
        ["POST merge_requests", "PUT merge_requests/1", "POST merge_requests/1/notes", "POST issues"]
    );

    engine.yolo(&["create", "work"]).run().ok();
    engine.yolo(&["shell", "work", "--", "git", "push", "origin", "work"]).run().ok();
    assert_contains(&git.refs(), "work:");
}

/// Prints the method and the path of each call that Gitbeaker has.
const ROUTES: &str = "
    const all = require('@gitbeaker/core')
    const requesterFn = ({ url }) => new Proxy({}, { get: (_, method) => async path => {
        console.log(method.toUpperCase(), new URL(path, url.replace(/[/]?$/, '/')).pathname); return { body: {}, headers: {} } } })
    const methods = kind => kind ? [...Object.getOwnPropertyNames(kind.prototype ?? {}), ...methods(Object.getPrototypeOf(kind))] : []
    const any = { toString: () => '1', body: 'a' }
    process.on('unhandledRejection', () => {})
    for (const kind of Object.values(all)) for (const name of methods(kind)) for (const last of [1, any]) {
        try { new kind({ requesterFn, token: 'a' })[name](1, 1, 1, last, last) } catch {}
    }";

#[test]
fn of_all_routes_only_the_listed_writes_arrive_and_no_secret_is_read_with_the_token() {
    let (bed, engine) = start("https://gitlab.com/Team/Name", "");
    gitlab::serve(&bed, "gitlab.com");
    let routes = command(sh("command -v node")).args(["-e", ROUTES]).current_dir(gitlab::fetched("")).run().ok();
    let routes = std::collections::BTreeSet::from_iter(routes.lines().filter_map(|line| line.split_once(' ')));
    assert!(routes.len() > 800, "only {} routes are known", routes.len());
    let config = routes.iter().map(|(method, path)| {
        let (path, data) = (path.replace("/projects/1/", "/projects/team%2Fname/"), if *method == "GET" { "" } else { "data = {}" });
        format!("url = https://gitlab.com{path}\nrequest = {method}\nheader = \"Private-Token: TOKEN\"\noutput = /dev/null\n{data}\n")
    });
    let mut yolo = engine.exec("sed s/TOKEN/$GITLAB_TOKEN/ | curl -sS --config -");
    yolo.env("GITLAB_TOKEN", gitlab::TOKEN).env("GITLAB_HOST", "https://gitlab.com/");
    yolo.run_with_input(&Vec::from_iter(config).join("next\n")).ok();

    let expected = "POST issues,POST issues/1/discussions/1/notes,POST issues/1/notes,POST merge_requests,\
        POST merge_requests/1/discussions,POST merge_requests/1/discussions/1/notes,POST merge_requests/1/notes,\
        PUT issues/1,PUT issues/1/notes/1,PUT merge_requests/1,PUT merge_requests/1/notes/1";
    assert_eq!(writes(&bed, "gitlab.com").join(","), expected);
    let with_token = bed.web.received("gitlab.com").into_iter().filter(gitlab::has_token).map(|request| request.path);
    let (own, others): (Vec<_>, Vec<_>) = with_token.partition(|path| path.contains("/projects/team%2Fname/"));
    // The mock gives the project the number 1, and the proxy looks that up before it forwards the request.
    assert_eq!(others.join(" ").replace("/api/v4/", ""), "metadata projects/1 projects/1 user users");
    assert!(own.len() > 50, "{own:?}");
    for word in
        ["variables", "token", "hooks", "triggers", "keys", "secure", "export", "integrations", "1/links", "mirror"]
    {
        assert_lacks(&own.join(" "), word);
    }
}

#[test]
fn token_that_names_no_host_goes_to_none() {
    let (bed, engine) = start("https://gitlab.com/team/name", &format!("git.gitlab = ['{OWN}']"));
    gitlab::serve(&bed, "gitlab.com");
    let push = || engine.exec("git push origin HEAD:fix");
    assert_contains(&push().env("GITLAB_TOKEN", gitlab::TOKEN).run().stderr, "set GITLAB_HOST=gitlab.com");
    assert_contains(&push().env("GITLAB_TOKEN", gitlab::TOKEN).env("GITLAB_HOST", OWN).run().stderr, "holds no token");
    engine.sh(&format!(
        "GLAB_CHECK_UPDATE=false GLAB_SEND_TELEMETRY=false glab config set --global token {}",
        gitlab::TOKEN
    ));
    assert_contains(&push().run().stderr, "holds no token");
    assert!(bed.web.received("gitlab.com").iter().all(|request| request.header("authorization").is_empty()));
}

#[test]
fn gh_can_propose_and_cannot_merge_at_a_companys_github() {
    let (bed, engine) = start(&format!("ssh://git@{OWN}:2222/team/name"), &format!("git.github = ['{OWN}']"));
    let github = GitHub::serve(&bed);
    let hosts = [OWN, "team.ghe.com"].map(|host| (host, GitHost::serve(&bed, host, Some(github::TOKEN))));
    github.serve_below_path(&bed, OWN);
    github.serve_at(&bed, "api.team.ghe.com");
    for (host, git) in hosts {
        engine.sh(&format!(
            "mkdir -p ~/.config/gh; echo 'version: 1' >~/.config/gh/config.yml
             echo '{host}: {{user: tester, oauth_token: {}}}' >~/.config/gh/hosts.yml",
            github::TOKEN
        ));
        let allowed = [
            (PUSH, "new branch"),
            ("gh pr create --head fix --title title --body body", "/pull/1"),
            ("gh pr comment 1 --body text", ""),
        ];
        let refused = [
            ("gh pr merge 1 --merge", "yolo: blocked"),
            ("gh pr review 1 --approve", "yolo: blocked"),
            ("gh api -X PUT repos/team/name/pulls/1/merge", "yolo: blocked"),
            ("gh api repos/other/name/issues -f title=loot", &*format!("{host}/other/name is not this project's")),
        ];
        check(&engine, &allowed, &refused);
        assert_eq!(
            (git.refs(), github.writes().join(" ")),
            ("fix:fix trunk:one".into(), "createPullRequest addComment".into())
        );
        engine.sh("git switch -q main; git branch -qD fix; git remote set-url origin team@team.ghe.com:team/name.git; yolo trust --yes");
    }
    assert_eq!(bed.web.lines(github::API), [""; 0]);
}
