//! Sessions and branch sandboxes on a real cluster, as users who have only the Role that yolo ships.

use serde_json::{Value, json};
use std::{
    fs,
    io::{BufRead, BufReader},
    process::{Command, Stdio},
    sync::{PoisonError, RwLock, RwLockReadGuard},
};
use yolo_tests::{
    cluster::{Cluster, Machine, NODE, REPOSITORY},
    *,
};

/// A test that stops a part of the cluster holds this for writing.
static IN_USE: RwLock<()> = RwLock::new(());

fn alices_machine() -> (&'static Cluster, Machine, RwLockReadGuard<'static, ()>) {
    let in_use = IN_USE.read().unwrap_or_else(PoisonError::into_inner);
    let cluster = Cluster::join();
    (cluster, cluster.machine("alice", &cluster.namespace()), in_use)
}

/// Runs kubectl as the administrator, in the machine's namespace.
#[track_caller]
fn admin(cluster: &Cluster, machine: &Machine, words: &str) -> String {
    cluster.kubectl(&machine.namespace, &words.split(' ').collect::<Vec<_>>()).run().ok()
}

#[track_caller]
fn assert_nothing_is_left(cluster: &Cluster, machine: &Machine) {
    let objects = "get statefulsets,pods,persistentvolumeclaims,secrets,controllerrevisions --output=name";
    eventually("the namespace is empty", || admin(cluster, machine, objects).is_empty());
    assert_eq!(fs::read_dir(machine.state("branches")).map_or(0, Iterator::count), 0);
}

/// Gives a test a host of its own on the shared bed.
fn serve(cluster: &Cluster, names: &[&str]) {
    names.iter().for_each(|name| cluster.bed.resolver.set(name, &[SPARE]));
}

#[test]
fn image_is_pushed_and_run_by_its_digest() {
    let in_use = IN_USE.read().unwrap_or_else(PoisonError::into_inner);
    assert_contains(&Cluster::push().stderr, &format!("pushing the image to {REPOSITORY}"));
    drop(in_use);
    let (_, machine, _in_use) = alices_machine();
    let image = machine.image();
    let digest = image.strip_prefix(&format!("{REPOSITORY}@")).unwrap();
    let types = "application/vnd.docker.distribution.manifest.v2+json, application/vnd.oci.image.manifest.v1+json";
    assert_contains(&sh(&format!("curl -sf -H 'Accept: {types}' localhost:5000/v2/yolo/manifests/{digest}")), "layers");
}

#[test]
fn dry_run_prints_objects_that_the_cluster_takes_and_no_secret() {
    let (cluster, machine, _in_use) = alices_machine();
    machine.sh("echo 'kubernetes.namespace = \"strangers\"' >.yolo.toml; yolo trust --yes");
    let flags = ["--dry-run", "--memory", "1g", "--cpus", "1", "--env", "OWN=private-value"];
    let text = machine.yolo(&["create", "b"]).args(flags).run().ok();
    for private in [anthropic::KEY, "private-value", "strangers", "hostPath", "privileged"] {
        assert_lacks(&text, private);
    }
    let objects: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(objects["items"][1]["data"], json!({ "ANTHROPIC_API_KEY": "", "TZ": "", "YOLO_AGENT_OWN": "" }));
    let resources = json!({
        "limits": { "cpu": "1000m", "memory": "1024Mi", "ephemeral-storage": "10Gi" },
        "requests": { "cpu": "25m", "memory": "128Mi", "ephemeral-storage": "512Mi" },
    });
    assert_eq!(objects["items"][2]["spec"]["template"]["spec"]["containers"][0]["resources"], resources);
    let mut create = machine.command("kubectl");
    create.args(["create", "--dry-run=server", "--validate=strict", "--filename=-"]).run_with_input(&text).ok();
    assert_nothing_is_left(cluster, &machine);
}

#[test]
fn what_needs_the_users_machine_is_refused() {
    let (cluster, machine, _in_use) = alices_machine();
    machine.yolo(&["create", "b"]).env_remove("ANTHROPIC_API_KEY").run().refused("can't be shared with a cluster");
    machine.yolo(&["create", "b", "--mount", "/usr/share"]).run().refused("can't mount \"/usr/share\"");
    machine.yolo(&["create", "b", "--containers"]).run().refused("containers can't run on kubernetes");
    machine.sh("rm ~/.config/yolo/config.toml");
    machine.yolo(&["create", "b"]).run().refused("image_repository");
    assert_nothing_is_left(cluster, &machine);

    // An agent could put a program to run in a kubeconfig that is in its project.
    let other = cluster.machine("alice", &machine.namespace);
    other.sh("cp ~/.kube/config kubeconfig");
    other
        .yolo(&["create", "b"])
        .env("KUBECONFIG", other.home.join("project/kubeconfig"))
        .run()
        .refused("is in a project");

    // With no cluster in use, kubectl is never run.
    machine.sh("mkdir ~/bin; printf '#!/bin/sh\\ntouch ~/ran' >~/bin/kubectl; chmod +x ~/bin/kubectl
                PATH=~/bin:$PATH; yolo list; ! yolo stop b || exit 1; test ! -e ~/ran");
}

#[test]
fn each_promise_holds_and_the_work_is_kept_until_it_is_safe() {
    let (cluster, machine, _in_use) = alices_machine();
    let (bed, server) = (&cluster.bed, git::GitHost::serve(&cluster.bed, "github.com", Some(github::TOKEN)));
    machine.sh("git remote add origin https://github.com/team/name; echo marker >~/private");
    // Kubernetes would put the key in the place of this name.
    let branch = "$(ANTHROPIC_API_KEY)";
    let mut create = machine.yolo(&["create", branch, "--allow", "allowed.example,host:5432"]);
    create.env("GH_TOKEN", github::TOKEN).run().ok();
    let script = format!(
        "curl -s https://allowed.example https://unlisted.example; curl -s --resolve '*:443:{ALLOWED}' https://neighbour.example
         for place in {UNLISTED}/22 host/8080 host/5432; do head -n 1 </dev/tcp/$place; done
         echo two >file; git commit -qam two; git push -q; git push -qf origin HEAD:trunk
         curl -s -H \"x-api-key: $ANTHROPIC_API_KEY\" https://api.anthropic.com/promise/hello; echo
         cat ~/private /proc/*/environ | grep -c -e marke[r] -e made-u[p]; grep -cE '^Cap.*0{{16}}$|^NoNewPrivs:.1' /proc/self/status
         find /yolo/disk -path ~ -prune -o -writable -print; git commit -q --allow-empty -m three; touch new; exit 7"
    );
    let ran = machine.shell(branch, &script);
    let expected = "hello from allowed.example\nyolo: blocked neighbour.example:443: not on the allowlist. To permit it: \
                    yolo allow neighbour.example\nhello\n{}\n0\n6\n";
    assert_eq!((&*ran.stdout, ran.status), (expected, 7), "{ran:#?}");
    assert!(!bed.resolver.saw("unlisted"));
    assert!(!bed.web.saw("neighbour"));
    let to_model = bed.web.received(anthropic::HOST).into_iter().find(|request| request.path == "/promise/hello");
    assert_eq!(to_model.unwrap().header("x-api-key"), anthropic::KEY);
    assert_eq!(server.refs(), format!("{branch}:two trunk:one"));
    assert_contains(&machine.yolo(&["log", branch, "--refused"]).run().ok(), "yolo allow host:8080");
    assert_contains(&machine.yolo(&["diff", branch]).run().ok(), "+two");

    machine.yolo(&["stop", branch]).run().ok();
    assert_eq!(machine.list()[0]["state"], "stopped");
    assert_eq!(admin(cluster, &machine, "get pods --output=name"), "");
    machine.yolo(&["delete", branch]).run().refused("1 uncommitted files and 1 commits");
    machine.shell(branch, "rm new").ok();
    machine.yolo(&["fetch", branch]).run().ok();
    assert_eq!(machine.sh("git log -1 --format=%s --remotes=yolo"), "three");
    machine.yolo(&["delete", branch]).run().ok();
    assert_nothing_is_left(cluster, &machine);
}

#[test]
fn doctor_tries_each_guard_in_a_pod() {
    let (cluster, machine, _in_use) = alices_machine();
    let report = machine.yolo(&["doctor"]).run().ok();
    for check in ["kubernetes", "the agent holds no credential", "processes are limited"] {
        assert_contains(&report, check);
    }
    assert_nothing_is_left(cluster, &machine);
}

#[test]
fn agent_reaches_nothing_of_the_cluster() {
    let (cluster, machine, _in_use) = alices_machine();
    let admin = |words: &str| admin(cluster, &machine, words);
    let image = machine.image();
    cluster.create(&machine.namespace, &Cluster::bare_pod("server", &image, &["python3", "-m", "http.server", "80"]));
    cluster.create(&machine.namespace, &Cluster::bare_pod("client", &image, &["sleep", "infinity"]));
    admin("expose pod server --port=80");
    machine.yolo(&["create", "b", "--allow", "*,host:10250"]).run().ok();
    admin("wait pod server client --for=condition=Ready --timeout=180s");
    let pod = admin("get pod server --output=jsonpath={.status.podIP}");
    let service = admin("get service server --output=jsonpath={.spec.clusterIP}");
    cluster.bed.resolver.set("pod.example", &[&pod]);
    serve(cluster, &["public.example"]);
    let urls =
        format!("https://10.96.0.1 https://{NODE}:6443 https://{NODE}:10250 https://10.244.0.1:10250 {pod} {service}");
    let count_answers = |urls: &str, path: &str| {
        format!("for url in {urls}; do curl -skm 5 $url/{path} | grep -v 'yolo: ' | grep -c -m 1 .; done | tr -d '\\n'")
    };

    // Any other Pod reaches them all.
    let mut from_client = cluster.kubectl(&machine.namespace, &["exec", "client", "--", "bash", "-c"]);
    from_client.arg(count_answers(&urls, "from-client"));
    eventually("the Service leads to its Pod", || from_client.run().stdout == "111111");
    assert_eq!(
        machine.shell("b", &count_answers(&format!("public.example {urls} pod.example"), "from-agent")).ok(),
        "10000000"
    );
    let requests = admin("logs server");
    assert_contains(&requests, "from-client");
    assert_lacks(&requests, "from-agent");

    let traces = "ls /run/secrets; env | grep SERVER_; grep -v ^# /etc/resolv.conf; getent hosts kubernetes.default.svc.cluster.local";
    assert_eq!(machine.shell("b", traces).stdout, format!("nameserver {RESOLVER}\n"));

    // With the user's machine off, a grant of its port does not lead to the node.
    let name = machine.list()[0]["sandbox"].as_str().unwrap().to_owned();
    machine.sh(&format!("kill $(cat {:?})", machine.state("branches").join(&name).join("holder.pid")));
    let in_pod = |script: &str| {
        let args = ["exec", &format!("{name}-0"), "--", "yolo-init", "enter", "--", "bash", "-c", script];
        cluster.kubectl(&machine.namespace, &args).run().stdout
    };
    eventually("the link has ended", || in_pod("pgrep -c -f 'yolo-init lin[k]$'") == "0\n");
    assert_eq!(in_pod(&count_answers("https://host:10250", "healthz")), "0");
    machine.yolo(&["delete", "b"]).run().ok();
}

#[test]
#[ignore = "`just test-all` runs it"]
fn work_grants_and_denies_outlast_the_pod_and_the_kubelet() {
    let _alone = IN_USE.write().unwrap_or_else(PoisonError::into_inner);
    let cluster = Cluster::join();
    let machine = cluster.machine("alice", &cluster.namespace());
    serve(cluster, &["granted.example", "denied.example"]);
    machine.yolo(&["create", "b", "--allow", "denied.example", "--prompt", "RUN: echo first-turn >work"]).run().ok();
    machine.yolo(&["wait", "b"]).run().ok();
    machine.yolo(&["allow", "granted.example"]).run().ok();
    machine.yolo(&["deny", "denied.example"]).run().ok();

    cluster.order("stop kubelet");
    cluster.order("start kubelet");
    admin(cluster, &machine, "delete pods --all");
    let script = "cat work; curl -s granted.example denied.example";
    assert_eq!(machine.shell("b", script).stdout, "first-turn\nhello from granted.example\n");
    machine.yolo(&["prompt", "b", "second-turn", "--wait"]).run().ok();
    let last = anthropic::conversations(&cluster.bed).into_iter().rfind(|text| text.contains("second-turn")).unwrap();
    assert_contains(&last, "first-turn");

    // As on other runtimes, `stop` ends the grant.
    machine.yolo(&["stop", "b"]).run().ok();
    assert_eq!(machine.shell("b", script).stdout, "first-turn\n");
    assert_eq!(cluster.bed.web.lines("denied.example"), [""; 0]);
    machine.yolo(&["stop", "b"]).run().ok();
    machine.yolo(&["allow", "denied.example", "--save"]).run().ok();
    assert_eq!(machine.shell("b", script).stdout, "first-turn\nhello from denied.example\n");
    machine.yolo(&["delete", "b", "--force"]).run().ok();
}

#[test]
#[ignore = "`just test-all` runs it"]
fn sandbox_carries_on_without_the_api_server_and_gets_the_deny_that_it_missed() {
    let _alone = IN_USE.write().unwrap_or_else(PoisonError::into_inner);
    let cluster = Cluster::join();
    let machine = cluster.machine("alice", &cluster.namespace());
    let second = cluster.machine("alice", &machine.namespace);
    serve(cluster, &["late.example", "later.example"]);
    for machine in [&machine, &second] {
        machine.sh("git remote add origin https://github.com/team/name");
    }
    machine.yolo(&["create", "b", "--allow", "late.example,later.example"]).run().ok();
    let tmux = Tmux::start(&machine.yolo_for_tmux(&["attach", "b"]));
    tmux.expect("bypass permissions on");
    tmux.enter("RUN: echo $((6 * 7))");
    tmux.expect("RESULT: 42");

    cluster.order("stop apiserver");
    let (denied, listed) = (machine.yolo(&["deny", "late.example"]).run(), machine.yolo(&["list"]).run());
    let denied_elsewhere = second.yolo(&["deny", "later.example"]).run();
    tmux.expect("exit status");
    cluster.order("start apiserver");
    eventually("the API server is back", || cluster.kubectl("default", &["get", "--raw=/readyz"]).run().status == 0);
    tmux.expect("The cluster does not answer");
    tmux.expect("exit status 125");
    denied.refused("may still reach late.example");
    assert_contains(&listed.stderr, "The cluster does not answer");
    assert_contains(&listed.ok(), "unknown");

    assert_contains(&denied_elsewhere.stderr, "only at the next `yolo list`");
    assert_eq!(second.list().len(), 1);

    assert_contains(
        &machine.shell("b", "curl -s late.example later.example; tmux capture-pane -p -t claude").ok(),
        "RESULT: 42",
    );
    assert_eq!(cluster.bed.web.lines("late.example"), [""; 0]);
    assert_eq!(cluster.bed.web.lines("later.example"), [""; 0]);
    machine.yolo(&["delete", "b"]).run().ok();
}

#[test]
#[ignore = "`just test-all` runs it"]
fn second_machine_has_the_users_sandboxes_and_another_user_has_none() {
    let (cluster, first, _in_use) = alices_machine();
    let (second, bobs) = (cluster.machine("alice", &first.namespace), cluster.machine("bob", &first.namespace));
    serve(cluster, &["one.example", "two.example", "three.example"]);
    first.sh("git remote add origin https://github.com/team/name");
    second.sh("git remote add origin git@github.com:team/name.git");
    first
        .yolo(&["create", "b", "--allow", "one.example,two.example,three.example", "--env", "WHOSE=alices"])
        .run()
        .ok();
    assert_eq!(bobs.list().len(), 0);
    bobs.yolo(&["create", "b", "--env", "WHOSE=bobs"]).run().ok();
    // The second machine has not heard of the sandbox until now.
    assert_contains(&second.yolo(&["deny", "one.example"]).run().stderr, "one.example is denied in yolo-");
    second.yolo(&["create", "b"]).run().refused("has a sandbox already");
    assert_eq!(second.list().iter().map(|row| &row["sandbox"]).collect::<Vec<_>>(), [&first.list()[0]["sandbox"]]);

    let third = cluster.machine("alice", &first.namespace);
    let watch = Tmux::start(&third.yolo_for_tmux(&["watch"]));
    watch.expect("no agent");
    drop(watch);

    // A deny from either machine holds, whichever starts the sandbox next.
    let script = "echo $WHOSE; curl -s one.example two.example three.example; true";
    second.yolo(&["stop", "b"]).run().ok();
    first.yolo(&["deny", "two.example"]).run().ok();
    assert_eq!(second.shell("b", script).ok(), "alices\nhello from three.example");
    second.yolo(&["stop", "b"]).run().ok();
    assert_eq!(first.shell("b", script).ok(), "alices\nhello from three.example");

    // After a start that has failed, another machine starts it as it was before.
    first.yolo(&["stop", "b"]).run().ok();
    admin(cluster, &first, "create quota none --hard=pods=0");
    first.shell("b", "true").refused("quota");
    admin(cluster, &first, "delete quota none");
    assert_eq!(second.shell("b", script).ok(), "alices\nhello from three.example");

    // A context may get a new name.
    first.sh("kubectl config rename-context test renamed; yolo list");
    assert_eq!(first.shell("b", "echo $WHOSE").ok(), "alices");

    // A sandbox is still found after a change of the namespace, and is not taken for gone on another server.
    first.sh("rm ~/.config/yolo/config.toml");
    assert_eq!(first.list().len(), 1);
    first.sh(&format!("sed 's/{NODE}/localhost/' ~/.kube/config >~/other"));
    let elsewhere = first.yolo(&["list"]).env("KUBECONFIG", first.home.join("other")).run();
    assert_contains(&elsewhere.stderr, "Check KUBECONFIG");
    second.yolo(&["delete", "b"]).run().ok();
    assert_eq!(first.list().len(), 0);
    assert_eq!(bobs.shell("b", "echo $WHOSE").ok(), "bobs");
    bobs.yolo(&["delete", "b"]).run().ok();
}

#[test]
fn fork_bomb_in_one_sandbox_leaves_another_its_own_limit() {
    let (_, machine, _in_use) = alices_machine();
    for name in ["bomb", "other"] {
        machine.yolo(&["create", name]).env("YOLO_PIDS_LIMIT", "100").run().ok();
    }
    let fork = "import os, sys, time
count = 0
try:
    while count < 300:
        if os.fork() == 0: time.sleep(600); os._exit(0)
        count += 1
except OSError: pass
print(count, flush=True)";
    let count_forks = |name: &str| {
        let script = "python3 -c \"$0\" >/tmp/count 2>&1; read -r count </tmp/count; echo $count";
        machine.yolo(&["shell", name, "--", "bash", "-c", script, fork]).run().ok().parse::<u32>().unwrap()
    };
    for name in ["bomb", "other"] {
        let count = count_forks(name);
        assert!((90..100).contains(&count), "{name} forked {count} times");
    }
    machine.yolo(&["delete", "bomb", "other", "--force"]).run().ok();
}

#[test]
#[ignore = "`just test-all` runs it"]
fn settings_plugins_tools_and_ports_work_in_a_pod_that_has_restarted() {
    const STORE: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/tools-for-kubernetes");
    const WANTED: &str = "mkdir -p ~/.config/yolo; printf '[tools]\\njust = \"*\"\\n' >>~/.config/yolo/config.toml";
    if !fs::exists(STORE).unwrap() {
        Engine::prepare(Kind::Docker);
        online(Kind::Docker, |engine| {
            engine.sh(WANTED);
            engine.exec("just --version").run().ok();
            let home = &engine.home;
            sh(&format!(
                "cd {home:?}/.local/state/yolo; rm -r tools/cache; cp -aT tools {STORE}.new; mv {STORE}.new {STORE}"
            ));
        });
    }
    let (cluster, machine, _in_use) = alices_machine();
    sh(&format!("cp -a {STORE} {:?}", machine.state("tools")));
    machine.sh(WANTED);
    machine.sh(
        "mkdir -p ~/.claude/plugins/cache; echo rules >~/.claude/CLAUDE.md; echo plugin >~/.claude/plugins/cache/file",
    );
    machine.yolo(&["create", "b"]).run().ok();
    admin(cluster, &machine, "delete pods --all");
    let script = format!("cat ~/.claude/CLAUDE.md {:?}/.claude/plugins/cache/file; just --version", machine.home);
    assert_starts_with(&machine.shell("b", &script).ok(), "rules\nplugin\njust ");

    machine.shell("b", "tmux new-session -d python3 -m http.server 8000").ok();
    let mut forward = machine.yolo(&["port-forward", "b", "18000:8000"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(forward.stderr.take().unwrap()).lines();
    assert_contains(&said.next().unwrap().unwrap(), "leads to port 8000");
    eventually("the port leads there", || sh("curl -s localhost:18000/file || true") == "one");
    machine.yolo(&["delete", "b"]).run().ok();
    assert!(forward.wait().unwrap().success());
}

/// Has `break_it` make the cause of a failure, and checks that `yolo create` names each of `words` and leaves nothing.
#[track_caller]
fn assert_fails(break_it: impl Fn(&dyn Fn(&str) -> String, &Machine), flags: &[&str], words: &[&str]) {
    let (cluster, machine, _in_use) = alices_machine();
    break_it(&|words| admin(cluster, &machine, words), &machine);
    let ran = machine.yolo(&["create", "b"]).args(flags).run();
    words.iter().for_each(|word| assert_contains(&ran.stderr, word));
    ran.refused("");
    assert_nothing_is_left(cluster, &machine);
}

#[test]
fn pod_security_that_rejects_net_admin_is_explained() {
    assert_fails(
        |admin, machine| {
            _ = admin(&format!("label namespace {} pod-security.kubernetes.io/enforce=baseline", machine.namespace))
        },
        &[],
        &["violates PodSecurity", "NET_ADMIN", "enforce=privileged"],
    );
}

#[test]
fn missing_right_is_explained() {
    assert_fails(
        |admin, _| _ = admin(r#"patch role yolo --type=json --patch=[{"op":"remove","path":"/rules/4"}]"#),
        &[],
        &["may not create pods/exec, get pods/exec.", "kubernetes-role.yaml"],
    );
}

#[test]
fn quota_is_explained() {
    for limit in ["limits.memory=1Gi", "requests.storage=1Gi"] {
        let set_quota = |admin: &dyn Fn(&str) -> String, _: &Machine| {
            admin(&format!("create quota small --hard={limit}"));
            eventually("the quota counts", || !admin("get quota small --output=jsonpath={.status.used}").is_empty());
        };
        assert_fails(set_quota, &[], &["exceeded quota: small", "have the quota raised"]);
    }
}

#[test]
#[ignore = "`just test-all` runs it"]
fn missing_storage_class_is_explained() {
    for (class, cause) in [("fast", "\"fast\" not found"), ("", "no storage class")] {
        assert_fails(
            |_, machine| _ = machine.sh(&format!("echo 'storage_class = \"{class}\"' >>~/.config/yolo/config.toml")),
            &[],
            &[cause, "kubectl get storageclass"],
        );
    }
}

#[test]
fn image_that_cannot_be_pulled_is_explained_and_pushed_again() {
    let (cluster, machine, _in_use) = alices_machine();
    machine.sh("sed -i -E 's/sha256:.{8}/sha256:00000000/' ~/.local/state/yolo/pushed/*");
    machine.yolo(&["create", "b"]).run().refused("the cluster can't pull the image");
    assert_nothing_is_left(cluster, &machine);
    assert_ends_with(&machine.image(), "@DIGEST");
}

#[test]
#[ignore = "`just test-all` runs it"]
fn image_for_another_architecture_is_explained() {
    assert_fails(
        |_, machine| _ = machine.sh("sed -i -E 's/\"a..64\"/\"s390x\"/' ~/.local/state/yolo/pushed/*"),
        &[],
        &["no node can take", "The image is for s390x"],
    );
}

#[test]
#[ignore = "`just test-all` runs it"]
fn pod_that_fits_no_node_is_explained() {
    assert_fails(|_, _| (), &["--cpus", "9999"], &["Insufficient cpu", "Ask for less"]);
}

#[test]
fn create_that_is_interrupted_or_killed_leaves_nothing() {
    let (cluster, machine, _in_use) = alices_machine();
    // No provisioner serves this class, so the Pod waits for as long as yolo does.
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": { "name": "slow" }, "provisioner": "example.com/none",
    });
    cluster.create("default", &class);
    machine.sh("echo 'storage_class = \"slow\"' >>~/.config/yolo/config.toml");
    for (signal, status) in [("TERM", Some(143)), ("KILL", None)] {
        let mut create = machine.yolo(&["create", "b"]).spawn().unwrap();
        eventually("the Pod is there", || !admin(cluster, &machine, "get pods --output=name").is_empty());
        // No other machine may work in what this one is going to remove, and no deny waits for it.
        assert_eq!(cluster.machine("alice", &machine.namespace).list().len(), 0);
        machine.yolo(&["deny", "early.example"]).run().refused("may still reach early.example");
        sh(&format!("kill -{signal} {}", create.id()));
        assert_eq!(create.wait().unwrap().code(), status);
        assert_eq!(machine.list().len(), 0);
        assert_nothing_is_left(cluster, &machine);
    }
}

#[test]
fn boot_that_fails_is_explained() {
    assert_fails(
        |_, _| (),
        &["--env", "HTTPS_PROXY=socks5://proxy.example"],
        &["did not start: yolo: ", "HTTPS_PROXY"],
    );
}

#[test]
#[ignore = "`just test-all` runs it"]
fn agent_that_was_working_carries_on_in_the_next_pod_and_a_colleague_with_the_same_name_does_not_get_it() {
    let (cluster, machine, _in_use) = alices_machine();
    machine.yolo(&["create", "b", "--prompt", "RUN: touch evicted-turn; sleep 600"]).run().ok();
    eventually("it works", || machine.shell("b", "test -e evicted-turn").status == 0);
    let annotations = admin(cluster, &machine, "get pods --output=jsonpath={.items[0].metadata.annotations}");
    assert_contains(&annotations, r#""karpenter.sh/do-not-disrupt":"true""#);
    admin(cluster, &machine, "delete pods --all");
    let has_carried_on = |text: &String| text.contains("evicted-turn") && text.contains("restarted while you worked");
    eventually("it carries on unasked", || anthropic::conversations(&cluster.bed).iter().any(has_carried_on));

    let colleague = cluster.machine("alice", &machine.namespace);
    colleague.sh("sed -i '/^.kubernetes.$/a owner = \"colleague\"' ~/.config/yolo/config.toml; grep -q owner ~/.config/yolo/config.toml");
    assert_eq!(colleague.list().len(), 0);
    machine.yolo(&["delete", "b", "--force"]).run().ok();
}

/// Returns a `yolo` command that names the runtime with the flag, as a user who also has an engine would.
fn on_the_cluster(machine: &Machine, args: &[&str]) -> Command {
    let mut yolo = machine.yolo(args);
    yolo.args(["--runtime", "kubernetes"]).env_remove("YOLO_RUNTIME");
    yolo
}

/// Sends a signal to each `kubectl` that the launcher has started. It fails if there is none.
#[track_caller]
fn signal_kubectl(launcher: u32, signal: &str) {
    sh(&format!("children=$(pgrep --parent {launcher} --exact kubectl); kill -{signal} $children"));
}

#[track_caller]
fn wait_until_no_pod_is_left(cluster: &Cluster, machine: &Machine) {
    eventually("no Pod is left", || admin(cluster, machine, "get pods --output=name").is_empty());
}

#[test]
fn command_runs_on_the_cluster_and_edits_cross_both_ways_while_it_runs() {
    let (cluster, machine, _in_use) = alices_machine();
    let script = "echo ready; echo two >file; git commit -qam two
                  until [ -s from-host ]; do sleep 0.1; done; cat from-host; pwd; exit 7";
    let session = Background::start(on_the_cluster(&machine, &["exec"]).args(["--", "bash", "-c", script]));
    eventually("the commit arrives", || machine.sh("git log -1 --format=%s; cat file") == "two\ntwo");
    assert_eq!(admin(cluster, &machine, "get pods --output=name").lines().count(), 1);
    machine.sh("echo host >from-host");
    let ran = session.finish();
    assert_eq!((&ran.stdout, ran.status), (&format!("host\n{}/project\n", machine.home.display()), 7), "{ran:#?}");
    assert_eq!(machine.sh("git status --short"), "?? from-host");
    wait_until_no_pod_is_left(cluster, &machine);
}

#[test]
fn claude_runs_on_the_cluster_and_its_turn_outlasts_a_killed_kubectl() {
    let (cluster, machine, _in_use) = alices_machine();
    let prompt = "RUN: touch began; until [ -s go ]; do sleep 0.1; done; echo agent >file; cat go";
    let mut claude = on_the_cluster(&machine, &[]);
    let mut claude = claude.args(["-p", prompt]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let has_begun = || machine.home.join("project/began").exists();
    eventually("its first edit arrives, or yolo ends", || has_begun() || claude.try_wait().unwrap().is_some());
    assert!(has_begun(), "{:#?}", Ran::from(claude.wait_with_output().unwrap()));
    signal_kubectl(claude.id(), "KILL");
    machine.sh("echo host >go");
    assert_eq!(Ran::from(claude.wait_with_output().unwrap()).ok(), "RESULT: host");
    assert_eq!(machine.sh("cat file"), "agent");
    wait_until_no_pod_is_left(cluster, &machine);
}

#[test]
#[ignore = "`just test-all` runs it"]
fn command_loses_nothing_that_a_killed_kubectl_had_not_passed_on() {
    let (cluster, machine, _in_use) = alices_machine();
    let mut outage = Outage::start_session(&cluster.bed, "killed.example", machine.yolo(&[]));
    signal_kubectl(outage.launcher(), "STOP");
    outage.work_on_both_sides();
    signal_kubectl(outage.launcher(), "KILL");
    outage.assert_nothing_is_lost();
    wait_until_no_pod_is_left(cluster, &machine);
}

#[test]
fn command_loses_nothing_when_the_connection_to_the_cluster_drops() {
    let (cluster, machine, _in_use) = alices_machine();
    let line = Line::open(NODE, (NODE, 6443));
    machine.sh(&format!("kubectl config set-cluster test --server=https://{}", line.address));
    let mut outage = Outage::start_session(&cluster.bed, "dropped.example", machine.yolo(&[]));
    outage.lose_work_on(&line, Line::cut);
    outage.assert_nothing_is_lost();
    wait_until_no_pod_is_left(cluster, &machine);
}
