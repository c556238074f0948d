//! The host's services from inside a sandbox, and a sandbox's servers from the host.

use std::{
    io::{self, BufRead, BufReader, ErrorKind, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};
use yolo_tests::*;

on_every_runtime!(
    granted_port_leads_to_the_hosts_loopback_until_it_is_denied,
    proxy_keeps_its_rules_for_a_service_on_the_hosts_loopback,
    published_port_carries_connections_as_tcp_would,
    branch_sandbox_keeps_its_ports_with_no_launcher,
);

/// Prints the first line that a port sends, or `closed`.
const GREET: &str = "greet() { timeout 60 head -n 1 2>/dev/null </dev/tcp/$1/$2 | grep . || echo closed; } 2>/dev/null";

/// Listens on the address and port in its arguments. It says `inside`, echoes, and says `bye` after the client's end.
const ECHO_SERVER: &str = r#"
import socket, sys, threading
server = socket.create_server((sys.argv[1], int(sys.argv[2])), family=socket.getaddrinfo(sys.argv[1], 0)[0][0])
print("listening", flush=True)
def serve(client):
    with client:
        client.sendall(b"inside\n")
        while data := client.recv(65536):
            client.sendall(data)
        client.sendall(b"bye")
while True:
    threading.Thread(target=serve, args=server.accept()[:1]).start()
"#;

fn echo_server(address: &str, port: u16) -> String {
    format!("head -n 1 < <(setsid python3 -c '{ECHO_SERVER}' {address} {port} 2>/dev/null </dev/null)")
}

/// A session whose agent is a shell that the test types into.
struct Session(Background);

impl Session {
    fn start(engine: &Engine, flags: &[&str]) -> Self {
        Self::of(engine.yolo(flags))
    }

    fn of(mut yolo: Command) -> Self {
        let mut session = Self(Background::start(yolo.args(["exec", "--", "bash", "-c", "echo; exec bash"])));
        session.sh(GREET);
        session
    }

    fn sh(&mut self, script: &str) -> String {
        let shell = &mut self.0.0;
        writeln!(shell.stdin.as_mut().unwrap(), "{script}\necho END").unwrap();
        let lines = BufReader::with_capacity(1, shell.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        lines.take_while(|line| line != "END").collect::<Vec<_>>().join(" ")
    }
}

/// A service of the user's. It answers each connection with `reply`, and records what that sent once it has ended.
#[derive(Clone, Default)]
struct Service {
    accepted: Arc<Mutex<usize>>,
    ended: Arc<Mutex<Vec<String>>>,
}

impl Service {
    fn start(address: &str, port: u16, reply: &'static str) -> Self {
        let (listener, service) = (TcpListener::bind((address, port)).unwrap(), Self::default());
        let its = service.clone();
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                *its.accepted.lock().unwrap() += 1;
                let ended = its.ended.clone();
                thread::spawn(move || {
                    // A web server waits for the request.
                    if reply.starts_with("HTTP") {
                        let _ = client.peek(&mut [0]);
                    }
                    let mut sent = Vec::new();
                    let _ = client.write_all(reply.as_bytes()).and_then(|()| client.read_to_end(&mut sent));
                    ended.lock().unwrap().push(String::from_utf8_lossy(&sent).into_owned());
                });
            }
        });
        service
    }

    fn accepted(&self) -> usize {
        *self.accepted.lock().unwrap()
    }

    #[track_caller]
    fn all_that_was_sent(&self) -> String {
        eventually("each connection has ended", || self.ended.lock().unwrap().len() == self.accepted());
        self.ended.lock().unwrap().concat()
    }
}

/// Connects to the echo server through a local port, and reads its greeting.
#[track_caller]
fn connect(port: u16) -> TcpStream {
    let (mut stream, mut greeting) = (TcpStream::connect(("127.0.0.1", port)).unwrap(), [0; 7]);
    stream.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
    stream.read_exact(&mut greeting).unwrap();
    assert_eq!(&greeting, b"inside\n");
    stream
}

fn granted_port_leads_to_the_hosts_loopback_until_it_is_denied(bed: &Bed, engine: &Engine) {
    let [database, cache, private] =
        [("127.0.0.1", 6001, "database\n"), ("::1", 6002, "cache\n"), ("::", 6003, "private\n")]
            .map(|(address, port, reply)| Service::start(address, port, reply));
    bed.write(
        "home/project/compose.yaml",
        "services:\n  db:\n    ports: ['${DB_PORT:-6001}:5432', '6003:1', '6005:1']",
    );
    let mut session = Session::start(engine, &[]);
    assert_eq!(session.sh("greet localhost 6001; greet host 6001; greet localhost 6009"), "closed closed closed");
    assert_eq!(database.accepted(), 0);
    assert_eq!(session.sh(&format!("{}; greet localhost 6005", echo_server("127.0.0.1", 6005))), "listening inside");

    engine.yolo(&["allow", "host:6001", "host:6002", "host:6004", "host:6005"]).run().ok();
    let each_way = "greet host 6001; greet localhost 6001; greet 127.0.0.1 6002; greet host.docker.internal 6002";
    assert_eq!(session.sh(each_way), "database database cache cache");
    assert_eq!(cache.all_that_was_sent(), "");
    let others = "greet host 6003; greet localhost 6003; greet localhost 61055; greet host 6004";
    assert_eq!(session.sh(others), "closed closed closed closed");
    assert_eq!(private.accepted(), 0);

    // The agent's own server keeps its port on localhost.
    Service::start("127.0.0.1", 6005, "outside\n");
    assert_eq!(session.sh("greet localhost 6005; greet host 6005"), "inside outside");
    // A VM has no way to the host but through its loopback.
    if engine.kind != Kind::Vm {
        let host = session.sh("getent ahostsv4 host | awk '{ print $1; exit }'");
        Service::start(Engine::arrives_at(&host), 6004, "elsewhere\n");
        assert_eq!(session.sh("greet host 6004"), "elsewhere");
    }

    assert_eq!(
        session.sh("exec 3</dev/tcp/localhost/6001 4<>/dev/tcp/host/6002; head -n 1 <&3; head -n 1 <&4"),
        "database cache"
    );
    engine.yolo(&["deny", "host:6001"]).run().ok();
    assert_eq!(database.all_that_was_sent(), "");
    assert_eq!(session.sh("greet host 6001; greet localhost 6001; greet localhost 6002"), "closed closed cache");
    assert_eq!(database.accepted(), 3);
    // The host's side knows nothing of a denied address, so the table alone ends this connection.
    session.sh("echo before >&4; greet host 6002");
    engine.yolo(&["deny", "0.0.0.0/0"]).run().ok();
    assert_eq!(session.sh("echo after >&4; timeout 10 cat <&4; greet localhost 6002"), "closed");

    let ran = session.0.finish();
    assert_eq!(cache.all_that_was_sent(), "before\n");
    let summary = |port| ran.stderr.lines().find(|line| line.contains(&format!("blocked localhost:{port}")));
    assert_contains(
        summary(6003).unwrap(),
        "Compose file has that port on your machine. To permit it: yolo allow host:6003",
    );
    assert_eq!([summary(6005), summary(6009)], [None, None]);
}

fn proxy_keeps_its_rules_for_a_service_on_the_hosts_loopback(bed: &Bed, engine: &Engine) {
    const PAGE: &str = "HTTP/1.1 200 OK\r\ncontent-length: 5\r\nconnection: close\r\n\r\npage\n";
    let docs = Service::start("127.0.0.1", 6001, PAGE);
    let policy = "network.read_only = ['host:6001']\nnetwork.allow = ['host:8443', 'host:80', 'host:5432']\n\
                  credentials.API_TOKEN.hosts = ['host:8443']";
    let mut yolo = engine.yolo(&[]);
    yolo.env("YOLO_POLICY", bed.write("policy.toml", policy)).env("API_TOKEN", "made-up-token-of-the-api");
    let mut session = Session::of(yolo);
    assert_eq!(session.sh("curl -s host:6001/read; curl -s host; greet localhost 5432"), "page hello from host hello");
    assert_contains(&session.sh("curl -s -d data host:6001/write"), "read-only");
    let around = "for place in localhost:6001 '[::1]:6001' localhost:8443 localhost:61055
                  do curl -s $place/write; echo $?; done";
    assert_eq!(session.sh(around), "7 7 7 7");
    assert_eq!(session.sh("curl -s -H \"authorization: Bearer $API_TOKEN\" https://host:8443"), "hello from host");
    assert!(bed.web.saw("Bearer made-up-token-of-the-api"));
    assert_contains(&docs.all_that_was_sent(), "GET /read");
    assert_eq!(docs.accepted(), 1);

    // The agent can't take the link's place.
    let listen = "import socket; socket.create_server((\"127.0.0.1\", 61055), reuse_port=True)";
    assert_contains(&session.sh(&format!("python3 -c '{listen}' 2>&1")), "Address already in use");
    session.0.finish().ok();
}

fn published_port_carries_connections_as_tcp_would(bed: &Bed, engine: &Engine) {
    engine.yolo(&["port-forward", "3000"]).run().refused("no session");
    let busy = engine.yolo(&["--publish", "8080:3000", "exec", "echo", "ran"]).run();
    busy.refused("8080; choose another port, as in LOCAL:3000: Address already in use");
    bed.write("home/.config/yolo/config.toml", "sandbox.publish = [3000, 8080]");
    bed.write("home/project/compose.yaml", "services: { web: { ports: ['3000:3000'] } }");
    let mut session = Session::start(engine, &["--publish", "9001:3001"]);
    let unserved = TcpStream::connect("127.0.0.1:3000").and_then(|mut stream| stream.read(&mut [0]));
    assert_eq!(unserved.unwrap_err().kind(), ErrorKind::ConnectionReset);
    // Docker may turn IPv6 off in a container.
    let has_ipv6 = session.sh("grep -c ' lo$' /proc/net/if_inet6") == "1";
    assert!(has_ipv6 || [Kind::Docker, Kind::Apple].contains(&engine.kind));
    let servers = [echo_server("127.0.0.1", 3000), echo_server(if has_ipv6 { "::1" } else { "127.0.0.1" }, 3001)];
    assert_eq!(session.sh(&servers.join("; ")), "listening listening");
    connect(9001);
    assert!(TcpStream::connect((LAN, 3000)).is_err());

    // A client that does not read is soon unable to write, and holds up no other.
    let mut stalled = connect(3000);
    stalled.set_write_timeout(Some(Duration::from_millis(500))).unwrap();
    let written = io::copy(&mut io::repeat(0).take(256 << 20), &mut stalled);
    assert_eq!(written.unwrap_err().kind(), ErrorKind::WouldBlock);
    let sent: Vec<u8> = (0..3u32 << 18).flat_map(u32::to_le_bytes).collect();
    let (stream, mut received) = (connect(3000), Vec::new());
    thread::scope(|threads| {
        threads.spawn(|| (&stream).write_all(&sent).and_then(|()| stream.shutdown(Shutdown::Write)).unwrap());
        (&stream).read_to_end(&mut received).unwrap();
    });
    assert!(received == [&sent[..], b"bye"].concat(), "{} bytes came back", received.len());

    // Connections that end, in good order or not, make room for others.
    drop(stalled);
    for number in 0..600 {
        connect(3000).write_all(&vec![0; number % 2]).unwrap();
    }
    eventually("the server has no client", || session.sh("ps -o nlwp= -C python3 | sort -u | tr -d ' '") == "1");
    assert_eq!(session.sh("pgrep -cu 65003"), "1");

    let mut forward = engine.yolo(&["port-forward", "9000:3000"]).stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(forward.stderr.take().unwrap()).lines();
    assert_contains(&said.next().unwrap().unwrap(), "127.0.0.1:9000 leads to port 3000");
    connect(9000);
    assert!(TcpStream::connect((LAN, 9000)).is_err());
    let messages = session.0.finish().stderr;
    assert_contains(&messages, "port 8080 is not published: can't listen on");
    assert!(!messages.contains("yolo allow"), "{messages}");
    TcpListener::bind("127.0.0.1:3000").unwrap();
    assert_contains(&said.next().unwrap().unwrap(), "the sandbox has ended");
    assert!(forward.wait().unwrap().success());
}

fn branch_sandbox_keeps_its_ports_with_no_launcher(_: &Bed, engine: &Engine) {
    let [_, later] =
        [(6001, "database\n"), (6002, "later\n")].map(|(port, reply)| Service::start("127.0.0.1", port, reply));
    let shell =
        |script: &str| engine.yolo(&["shell", "fix", "--", "bash", "-c", &format!("{GREET}\n{script}")]).run().ok();
    engine.init_repository();
    engine.yolo(&["create", "busy", "--publish", "8080"]).run().refused("can't listen on");
    engine.yolo(&["create", "fix", "--allow", "host:6001", "--publish", "9000:3000"]).run().ok();
    shell(&echo_server("127.0.0.1", 3000));
    connect(9000);
    engine.yolo(&["allow", "host:6002"]).run().ok();
    assert_eq!(shell("greet localhost 6001; greet host 6002"), "database\nlater");

    // The next command replaces a holder that was killed.
    engine.sh("kill -KILL $(cat ~/.local/state/yolo/branches/*/holder.pid)");
    eventually("the local port is closed", || TcpStream::connect("127.0.0.1:9000").is_err());
    assert_eq!(shell("greet localhost 6002"), "later");
    connect(9000);

    // A grant that was not saved lasts until the sandbox stops, and its flags last longer.
    engine.yolo(&["stop", "fix"]).run().ok();
    assert!(TcpStream::connect("127.0.0.1:9000").is_err());
    let script = format!("greet localhost 6001; greet localhost 6002; {}", echo_server("127.0.0.1", 3000));
    assert_eq!(shell(&script), "database\nclosed\nlistening");
    assert_eq!(later.accepted(), 2);
    connect(9000);
    engine.yolo(&["delete", "--force", "fix"]).run().ok();
    assert!(TcpStream::connect("127.0.0.1:9000").is_err());
}
