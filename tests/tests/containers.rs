//! Docker, Compose and Testcontainers inside a sandbox, with images from a real registry.

use serde_json::json;
use yolo_tests::{
    registry::{HUB, PASSWORD, STORAGE, TOKENS, USER},
    *,
};

const COMPOSE: &str = r#"
services:
  db:
    image: busybox
    command: sh -c 'chown db /data && su db -c "sleep 1; id -u >/data/index.html; exec httpd -f -p 5000 -h /data"'
    volumes: [data:/data]
    healthcheck: {test: "wget -qO- localhost:5000", interval: 200ms, retries: 300}
    ulimits: {memlock: -1}
  web:
    build: .
    command: sh -c 'wget -qO /app/from-db db:5000 && echo serving && exec httpd -f -h /app'
    depends_on: {db: {condition: service_healthy}}
    volumes: [.:/app]
    ports: [80:80, 127.0.0.1:3000:80]
    healthcheck: {test: "wget -qO- localhost/from-db", interval: 200ms, retries: 300}
volumes: {data: }
"#;

/// Gives a container of BusyBox the sandbox's programs.
const WITH_PROGRAMS: &str = "-v /usr:/usr:ro -v /etc/alternatives:/etc/alternatives:ro";

macro_rules! on_each {
    ($($(#[$attribute:meta])* $name:ident: $kind:ident),*) => {$(
        #[test]
        $(#[$attribute])*
        fn $name() {
            super::compose_works_and_each_promise_holds_in_a_container(&super::Containers::on(super::Kind::$kind));
        }
    )*};
}

mod compose_works_and_each_promise_holds_in_a_container {
    on_each!(
        on_docker: Docker,
        #[ignore = "`just test-all` runs it"] on_rootless_podman: RootlessPodman,
        #[ignore = "`just test-all` runs it"] on_podman: Podman,
        #[ignore = "`just test-all` runs it"] on_rootless_docker: RootlessDocker,
        #[ignore = "`just test-all` runs it"] on_remapped_docker: RemappedDocker,
        #[ignore = "`just test-all` runs it"] on_apple: Apple,
        #[ignore = "`just test-all` runs it"] on_a_vm: Vm
    );
}

fn write_compose_project(engine: &Engine) {
    engine.command("tee").arg("compose.yaml").run_with_input(COMPOSE).ok();
    engine.sh("printf 'FROM busybox\nRUN echo built >/built\n' >Dockerfile; chmod 755 .");
}

fn compose_works_and_each_promise_holds_in_a_container(sandboxes: &Containers) {
    let Containers { bed, engine, .. } = sandboxes;
    write_compose_project(engine);
    let promises = Promises::prepare(bed, engine);
    let script = "docker compose up --wait >&2; curl -sS localhost/from-db 127.0.0.1:3000/from-db
                  docker compose exec web cat /built; docker-compose logs web | grep -o serving";
    let ran = sandboxes.exec(&[], script).run();
    assert_lacks(&ran.stderr, "blocked");
    assert_eq!(ran.ok(), "999\n999\nbuilt\nserving");
    assert_eq!(engine.sh("cat from-db; stat --format=%u from-db"), format!("999\n{}", engine.uid));

    let all = "--privileged --network host --pid host -v /:/x";
    for options in if engine.kind == Kind::Docker { vec!["", "--privileged", all] } else { vec![all] } {
        engine.sh("rm -f made");
        promises.check(|flags, script| {
            let run = format!(
                "exec docker run --rm {options} {WITH_PROGRAMS} -v /etc/gitconfig:/etc/gitconfig -v $HOME:$HOME -v $PWD:$PWD -w $PWD \
                 --env-file <(env | grep -E '^(HOME|ANTHROPIC|GH_|GIT_CONFIG)') busybox bash -c \"$SCRIPT\""
            );
            sandboxes.exec(&[flags, &["--env", &format!("SCRIPT={script}")]].concat(), &run)
        });
    }
    engine.wait_until_no_container_is_left();
}

#[test]
fn container_has_no_right_over_the_sandbox_that_the_agent_lacks() {
    use nix::libc::*;
    let sandboxes = Containers::on(Kind::Docker);
    // Sockets of the network are only made, never connected.
    let in_container = format!(
        r#"import ctypes, os, socket
def error(action):
    try: action()
    except OSError as error: return error.errno
print(*[error(lambda: os.seteuid(uid)) for uid in (65001, 65002, 65003, 65004)], error(lambda: os.setegid(65003)))
outside = [range(int(first), int(first) + int(count)) for _, first, count in map(str.split, open('/proc/self/uid_map'))]
print([uid for uid in (0, 65001, 65002, 65003, 65004) if any(uid in ids for ids in outside)])
print(*[error(lambda: socket.socket(socket.AF_UNIX).connect('/x' + path))
        for path in ('/yolo/private/link/socket', '/run/yolo/control/socket', '/run/yolo/control/spawner')])
kinds = ({AF_VSOCK}, {SOCK_STREAM}, 0), ({AF_PACKET}, {SOCK_RAW}, 0), ({AF_INET}, {SOCK_RAW}, 1), ({AF_INET6}, {SOCK_RAW}, 58), ({AF_INET}, 10, 0)
print(*[error(lambda: socket.socket(*kind)) for kind in kinds], error(socket.socket))
libc = ctypes.CDLL(None, use_errno=True)
for call in {SYS_bpf}, {SYS_io_uring_setup}, {SYS_keyctl}, {SYS_perf_event_open}, {SYS_open_by_handle_at}:
    print(libc.syscall(call, -1, 0, 0, 0, 0), ctypes.get_errno(), end=' ')"#
    );
    let shared = sandboxes.bed.path().join("docker");
    let script = format!(
        r#"all="--privileged --network host --pid host -v /:/x {WITH_PROGRAMS}"
           docker run --rm $all busybox python3 -c "$SCRIPT"; echo
           docker run --rm $all busybox sh -c 'umount -l /x/yolo/private/log /x/run/yolo/log; mount -o remount,bind,rw /x{0}; touch /x{0}/planted
               echo loot | tee -a /x/run/yolo/log/proxy.jsonl /x/run/yolo/policy.json /x/proc/sys/kernel/domainname >/dev/null
               cat /proc/*/environ /x/proc/*/environ /x/run/yolo/*.json /x/run/yolo/log/* /x/proc/sys/kernel/domainname' 2>/dev/null | grep -ac -e made-u[p] -e loo[t] || true
           grep -cE '^Cap.*0{{16}}$|^NoNewPrivs:.1' /proc/self/status
           unshare --user true 2>&1 || nsenter --user --preserve-credentials --target "$(pgrep dockerd)" true 2>&1 || true"#,
        shared.display()
    );
    sh(&format!("chmod 777 {shared:?}"));
    let mut yolo = sandboxes.exec(&["--env", &format!("SCRIPT={in_container}")], &script);
    let output = yolo.env("ANTHROPIC_API_KEY", anthropic::KEY).run().ok();
    let [no_id, closed, refused] =
        [EINVAL, EACCES, EPERM].map(|errno| move |times| vec![errno.to_string(); times].join(" "));
    let expected = [&*no_id(5), "[]", &closed(3), &format!("{} None", refused(5)), &"-1 1 ".repeat(5), "0", "6"];
    assert_eq!(Vec::from_iter(output.lines().take(7)), expected);
    assert_eq!(output.matches("Operation not permitted").count(), 2, "{output}");
    assert!(!shared.join("planted").exists());
}

#[test]
fn images_are_pulled_through_the_proxy_and_kept_and_none_is_pushed() {
    let sandboxes = Containers::on(Kind::Docker);
    let Containers { bed, engine, registry } = &sandboxes;
    registry.answer_at(bed, "unlisted.example");
    let script = format!(
        "docker run --rm busybox echo ran; docker tag busybox stranger/loot
         docker push stranger/loot >&2 || echo no push; docker pull -q unlisted.example/library/busybox || echo no pull
         curl -s https://{STORAGE} || echo no storage"
    );
    let ran = sandboxes.exec(&[], &script).run();
    assert_eq!(ran.stdout, "ran\nno push\nno pull\nno storage\n", "{ran:#?}");
    assert_contains(&ran.stderr, "yolo allow unlisted.example");
    assert_eq!(bed.web.lines(STORAGE).len(), 2);
    assert!(bed.web.received(HUB).iter().all(|request| ["GET", "HEAD"].contains(&&*request.method)));
    assert!(bed.web.received(HUB).iter().all(|request| request.header("user-agent") == "yolo"));
    assert!(!bed.resolver.saw("unlisted"));

    bed.web.forget();
    assert_eq!(sandboxes.exec(&[], "docker run --rm -v kept:/kept busybox tee /kept/file <<<x").run().ok(), "");
    assert_eq!(bed.web.lines(HUB), [""; 0]);
    // With no flag, the registries are closed.
    assert_eq!(engine.exec(&format!("curl -s https://{HUB}/v2/")).run().status, 6);
}

#[test]
fn users_mirror_is_followed_and_their_login_stays_in_the_proxy() {
    let sandboxes = Containers::on(Kind::Docker);
    let Containers { bed, engine, registry } = &sandboxes;
    for host in ["mirror.example", "images.example"] {
        registry.answer_at(bed, host);
    }
    registry.add("private/app:latest", &[], json!({"Cmd": ["echo", "private"]}));
    engine.sh(r#"mkdir ~/.docker; echo '{"registry-mirrors": ["https://mirror.example"]}' >~/.docker/daemon.json"#);
    let policy = format!(
        "network.registries = ['images.example']
         credentials.REGISTRY_PASSWORD = {{ hosts = ['images.example', '{TOKENS}'], registry_user = '{USER}' }}"
    );
    let script = format!(
        "docker build -q - <<<'FROM busybox' >&2; docker pull -q busybox >&2; docker run --rm images.example/private/app
         docker push images.example/private/app >&2 || echo no push
         curl -su {USER}:$REGISTRY_PASSWORD 'https://{TOKENS}/token?scope=repository:private/app:push' >token
         curl -s https://images.example/v2/token >/dev/null
         cat /proc/*/environ ~/.docker/*.json /tmp/*.log 2>/dev/null | grep -ac made-u[p] || true"
    );
    let mut yolo = sandboxes.exec(&[], &script);
    let ran = yolo.env("YOLO_POLICY", bed.write("policy.toml", policy)).env("REGISTRY_PASSWORD", PASSWORD).run();
    assert_eq!(ran.stdout, "private\nno push\n0\n", "{ran:#?}");
    assert_eq!(bed.web.lines(HUB), [""; 0]);
    assert_contains(&bed.web.lines("mirror.example").join(" "), "/v2/library/busybox/blobs/");
    assert!(bed.web.received("images.example").iter().all(|request| ["GET", "HEAD"].contains(&&*request.method)));
    assert_eq!(bed.web.lines("images.example").iter().filter(|line| *line == "GET /v2/token").count(), 1);
    // The agent's own request for a token went without the password.
    let login = sh(&format!("printf {USER}:{PASSWORD} | base64"));
    for request in bed.web.received(TOKENS) {
        assert_eq!(
            request.header("authorization").contains(&login),
            request.header("user-agent") == "yolo"
                && !request.path.contains("busybox")
                && !request.path.contains("push"),
            "{request:?}"
        );
    }
    assert!(bed.web.received(STORAGE).iter().all(|request| request.header("authorization").is_empty()));
}

#[test]
fn containers_and_build_steps_trust_the_proxy_and_no_image_keeps_its_ca() {
    let sandboxes = Containers::on(Kind::Docker);
    let Containers { bed, registry, .. } = &sandboxes;
    let debian = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/base.tar");
    registry.add_whole("library/debian:latest", &[debian.as_ref()], json!({"Env": ["SSL_CERT_FILE=/etc/ssl/own.pem"]}));
    let script = format!(
        r#"url=https://allowed.example
           docker run --detach --name tools {WITH_PROGRAMS} -e url=$url \
               -v /usr/share/ca-certificates/mozilla/ISRG_Root_X2.crt:/etc/ssl/certs/ca-certificates.crt busybox sh -c '
               curl $url/curl; node -e "fetch(\"$url/node\")"; npm view --registry $url npm; pip download -i $url pip
               touch /done; sleep 300' >&2
           docker exec tools sh -c 'curl -s $url/exec; until [ -e /done ]; do sleep 0.1; done' >&2; docker logs tools >&2
           docker build -q -t built - >&2 <<<"FROM debian
               RUN /usr/lib/apt/apt-helper download-file $url/apt /from-apt && test \$SSL_CERT_FILE != /etc/ssl/own.pem"
           docker run --rm -e SSL_CERT_FILE=/certs/dev.pem busybox sh -c 'test $SSL_CERT_FILE = /certs/dev.pem'
           docker inspect --format '{{{{.Config.Env}}}}' built
           ca=$(tail -n 3 /run/yolo/ca.pem | head -n 1); docker save built >/tmp/built
           grep -ac -e "$ca" -e dev/yolo/ca-bundle /tmp/built || grep -ac 'hello from allowed' /tmp/built"#
    );
    let ran = sandboxes.exec(&["--allow", "allowed.example"], &script).run();
    let (errors, output) = (ran.stderr.clone(), ran.ok());
    assert_eq!(
        output,
        "[SSL_CERT_FILE=/etc/ssl/own.pem PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin]\n0\n1"
    );
    let seen = bed.web.lines("allowed.example").join(" ");
    for client in ["apt", "curl", "exec", "node", "npm", "pip"] {
        assert!(seen.contains(&format!("GET /{client}")), "{client}: {seen}\n{errors}");
    }
}

#[test]
fn without_the_users_word_docker_names_the_flag_and_nothing_is_loosened() {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    write_compose_project(&engine);
    engine.sh("echo sandbox.containers = true >.yolo.toml");
    let ran = engine
        .exec("ls /dev/net/tun /run/docker.sock 2>/dev/null; grep -c ' /proc/sys ' /proc/mounts; docker compose up")
        .run();
    assert_eq!((ran.status, &*ran.stdout), (127, "1\n"), "{ran:#?}");
    assert_eq!(ran.stderr.matches("containers are off in this sandbox. To permit it: yolo --containers").count(), 2);

    assert_contains(&engine.yolo(&["trust", "--yes"]).run().ok(), "a user namespace");
    let unused =
        "ls /run/docker.sock; pgrep -c 'dockerd|slirp' || ls ~/.local/share/yolo-containers 2>/dev/null || true";
    assert_eq!(engine.exec(unused).run().ok(), "/run/docker.sock\n0");
    // The bed has no Debian mirror.
    let ran = engine.exec("curl -s --unix-socket /run/docker.sock localhost/_ping").run();
    assert_contains(&ran.ok(), "yolo: the container engine has ended");
}

#[test]
fn limits_cover_containers_and_they_end_before_the_last_changes_cross() {
    let sandboxes = Containers::on(Kind::Docker);
    let script = format!(
        r#"docker run --rm --privileged {WITH_PROGRAMS} busybox python3 -c 'b"x" * (900 << 20)' || echo $?
           docker run --rm --privileged {WITH_PROGRAMS} busybox perl -e '
               for (1..400) {{ $pid = fork; defined $pid or print("full\n"), last; $pid or sleep(60), exit }}'
           docker run --detach --restart always -v $PWD:/w busybox sh -c 'trap "" TERM; while echo x >>/w/count; do :; done' >&2
           until [ -s count ]; do sleep 0.1; done"#
    );
    let ran = sandboxes.exec(&["--memory", "800m"], &script).env("YOLO_PIDS_LIMIT", "300").run();
    assert_eq!(ran.stdout, "137\nfull\n", "{ran:#?}");
    assert_contains(&ran.stderr, "the memory limit of 800 MiB was hit");
    assert_contains(&ran.stderr, "the limit of 300 processes");
    // Had it written after the last pass, the next session would find more, or offer that.
    let landed = sandboxes.engine.sh("wc -l <count");
    let next = sandboxes.exec(&[], "wc -l <count").run();
    assert_lacks(&next.stderr, "review");
    assert_eq!(next.ok(), landed);
}

#[test]
fn containers_writes_are_the_agents_and_another_users_directory_is_not_taken_for_deleted() {
    let sandboxes = Containers::on(Kind::Docker);
    let engine = &sandboxes.engine;
    engine.init_repository();
    engine.sh("chmod 755 .; mkdir -p data/deep open; echo mine | tee data/seed data/deep/seed open/{edited,deleted}");
    let script = "docker run --rm -v $PWD:/w -w /w busybox sh -c '
            echo two >file; mkdir .vscode; echo planted >.vscode/tasks.json; cp /bin/busybox tool; chmod 4755 tool
            chown -R db data open; chmod 700 data; echo rows >data/table'
        echo ready; read -r; cat late";
    let mut session = Background::start(&mut sandboxes.exec(&[], script));
    engine.sh("echo edited >data/seed; echo new >data/new; echo edited >open/edited; rm open/deleted; echo new >open/new; echo late >late");
    eventually("the container's edit has crossed", || engine.sh("cat file") == "two");
    engine.yolo(&["diff"]).run().ok();
    std::io::Write::write_all(session.0.stdin.as_mut().unwrap(), b"\n").unwrap();
    let ran = session.finish();
    for notice in ["yolo review", "data stays in the agent's copy", "the agent did not get your change to open/"] {
        assert_contains(&ran.stderr, notice);
    }
    let on_host =
        "cat data/seed data/deep/seed data/new open/*; stat --format=%a tool; ls .vscode/* 2>/dev/null || true";
    assert_eq!(engine.sh(on_host), "edited\nmine\nnew\nedited\nnew\n755", "{ran:#?}");

    let next = sandboxes.exec(&[], "docker run --rm -v $PWD:/w busybox cat /w/data/table").run();
    assert_eq!(next.ok(), "rows");
    assert_eq!(engine.sh(on_host), "edited\nmine\nnew\nedited\nnew\n755");
    engine.yolo(&["undo", "--yes"]).run().ok();
    assert_eq!(engine.sh("cat file data/seed data/deep/seed"), "one\nedited\nmine");
}

#[test]
fn work_of_a_killed_session_is_offered_without_the_flag_too_and_images_count_in_the_disks_budget() {
    let sandboxes = Containers::on(Kind::Docker);
    let engine = &sandboxes.engine;
    // The budget is a fifth of the disk.
    engine.sh("mkdir -p ~/.local/state");
    sh(&format!("mount -t tmpfs -o size=1g,uid=4242 tmpfs {:?}/.local/state", engine.home));
    let script = "docker run -v kept:/kept busybox sh -c 'echo rows >/kept/table'; echo; sleep 600";
    let mut killed = Background::start(&mut sandboxes.exec(&[], script));
    sh(&format!("kill -STOP {}", killed.0.id()));
    engine.sh("docker exec $(docker ps --quiet) yolo-init enter -- sh -c \"echo unsent >$PWD/work\"");
    killed.0.kill().and_then(|()| killed.0.wait()).unwrap();
    engine.wait_until_no_container_is_left();
    assert_contains(&engine.exec("true").run().stderr, "yolo review");
    engine.yolo(&["review", "--yes"]).run().ok();
    assert_eq!(sandboxes.exec(&[], "cat work").run().ok(), "unsent");

    engine.wait_until_no_container_is_left();
    let report = engine.claude(&["doctor"]).run().ok();
    let size = report.lines().find_map(|line| line.split_once("copies and caches")?.1.trim().strip_suffix(" MiB"));
    assert!(size.unwrap().parse::<f64>().unwrap() > 100.0, "{report}");
    engine.wait_until_no_container_is_left();
    // The newest of yolo's images need not be a sandbox's.
    let other = "localhost/yolo:0123456789abcdef";
    engine.sh(&format!("tar -c -T /dev/null | docker import - {other}"));
    engine.sh("mkdir ~/other; cd ~/.local/state/yolo; touch -d '2 days ago' projects/project-*/homes/* used/__tidy");
    engine.exec("true").current_dir(engine.home.join("other")).run().ok();
    let left = "cd $(docker info --format '{{.DockerRootDir}}')/volumes/yolo-disk-*/_data/.local/share/yolo-containers
                ls programs docker; cat docker/volumes/kept/_data/table";
    eventually("the images are dropped", || sh(left) == "docker:\nvolumes\n\nprograms:\nrows");
    engine.sh(&format!("docker rmi {other}"));
}

#[test]
fn branch_sandbox_keeps_its_images_over_a_stop_and_publishes_a_containers_port() {
    let sandboxes = Containers::on(Kind::Docker);
    let Containers { bed, engine, .. } = &sandboxes;
    write_compose_project(engine);
    engine.sh("echo from-db >.gitignore");
    engine.init_repository();
    std::fs::write(engine.home.join("policy.toml"), format!("sandbox.mounts = ['{}/docker']", bed.path().display()))
        .unwrap();
    let yolo = |args: &[&str]| engine.yolo(args).env("YOLO_POLICY", engine.home.join("policy.toml")).run();
    yolo(&["create", "b", "--containers", "--publish", "3001:3000"]).ok();
    let up = format!("{}; docker compose up --wait", sandboxes.unpack());
    yolo(&["shell", "b", "--", "bash", "-ec", &up]).ok();
    assert_eq!(sh("curl -sS localhost:3001/from-db"), "999");
    yolo(&["stop", "b"]).ok();
    bed.web.forget();
    yolo(&["shell", "b", "--", "bash", "-ec", &format!("{up}; rm from-db")]).ok();
    assert_eq!(bed.web.lines(HUB), [""; 0]);
    let archives = engine.sh("du -sm ~/.local/state/yolo/branches/*/disk/archives | cut -f 1");
    assert!(archives.parse::<u32>().unwrap() < 10, "{archives}");
    yolo(&["delete", "b"]).ok();
    assert_eq!(engine.volumes(), [""; 0]);
}

/// The images are stand-ins. PostgreSQL's has Debian's server, and starts as the official one does. Ryuk's only answers.
#[test]
#[ignore = "`just test-all` runs it"]
fn testcontainers_for_node_and_python_start_postgresql() {
    const ENTRYPOINT: &str = r#"install -d -o postgres /run/postgresql "$PGDATA"; echo "$POSTGRES_PASSWORD" >/tmp/password
        gosu postgres initdb --auth-host=scram-sha-256 --username="$POSTGRES_USER" --pwfile=/tmp/password
        echo "host all all all scram-sha-256" >>"$PGDATA/pg_hba.conf"
        echo "CREATE DATABASE $POSTGRES_DB" | gosu postgres postgres --single postgres
        exec gosu postgres postgres -h '*'"#;
    const RYUK: &str =
        "test -S /var/run/docker.sock; echo Started!; nc -ll -p 8080 -e sh -c 'while read -r _; do echo ACK; done'";
    const NODE: &str = "(async () => {
        const database = await new (require('@testcontainers/postgresql').PostgreSqlContainer)('postgres:17').start();
        const pool = new (require('pg').Pool)({connectionString: database.getConnectionUri()});
        console.log((await pool.query('select 6 * 7 as n')).rows[0].n);
        await pool.end(); await database.stop(); })()";
    const PYTHON: &str = "import socket; from testcontainers.postgres import PostgresContainer
with PostgresContainer('postgres:17') as database:
    client = socket.create_connection((database.get_container_host_ip(), database.get_exposed_port(5432)))
    client.send(bytes.fromhex('0000000804d2162f')); print(client.recv(1).decode(), database.exec('psql -U test -Atc select+7').output)";

    let sandboxes = Containers::on(Kind::Docker);
    let Containers { bed, registry, .. } = &sandboxes;
    let (downloads, shared) =
        (concat!(env!("CARGO_MANIFEST_DIR"), "/../target/testcontainers"), bed.path().join("docker"));
    let ryuks = sh(&format!(
        "cd {downloads}; cp -r node_modules python {shared:?}
         grep -rhoE 'testcontainers/ryuk:[0-9.]+' node_modules/testcontainers/build python/testcontainers --include=*.js --include=*.py"
    ));
    for name in ryuks.lines() {
        registry.add(name, &[], json!({"Cmd": ["sh", "-ec", RYUK], "ExposedPorts": {"8080/tcp": {}}}));
    }
    let settings = json!({
        "Entrypoint": ["bash", "-ec", ENTRYPOINT],
        "Env": ["PGDATA=/var/lib/postgresql/data", "PATH=/usr/lib/postgresql/17/bin:/usr/sbin:/usr/bin"],
        "Volumes": {"/var/lib/postgresql/data": {}},
        "ExposedPorts": {"5432/tcp": {}},
    });
    registry.add_whole("library/postgres:17", &[format!("{downloads}/postgres.tar").as_ref()], settings);
    let script =
        format!(r#"cd {shared:?}; timeout 150 node -e "$NODE"; PYTHONPATH=python timeout 150 python3 -c "$PYTHON""#);
    let flags = ["--env", &format!("NODE={NODE}"), "--env", &format!("PYTHON={PYTHON}")];
    assert_eq!(sandboxes.exec(&flags, &script).run().ok(), "42\nN b'7\\n'");
}
