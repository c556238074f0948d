//! What the tunnel adds to a connection, into a sandbox and out of it.

use crate::{
    in_turns,
    report::{Report, Target::*},
};
use std::{
    io::{BufRead, BufReader, Write},
    process::Stdio,
};
use yolo_tests::*;

/// Sends as many bytes as each client asks for.
const SERVER: &str = r#"
import socket, sys
server = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print(flush=True)
while True:
    with server.accept()[0] as client:
        client.sendall(bytes(int(client.recv(16))))
"#;

/// For each port on its input, prints the median milliseconds of a whole connection, and the MB/s of a large one.
const CLIENT: &str = r#"
import socket, statistics, sys, time
def fetch(port, size):
    start = time.perf_counter()
    with socket.create_connection(("127.0.0.1", port)) as server:
        server.sendall(b"%d" % size)
        while data := server.recv(1 << 20):
            size -= len(data)
    assert size == 0
    return time.perf_counter() - start
for port in map(int, sys.stdin):
    print(statistics.median(fetch(port, 100) for _ in range(300)) * 1e3, 64 / fetch(port, 64_000_000), flush=True)
"#;

const ON_HOST: u16 = 6001;
const INSIDE: u16 = 3000;

pub fn added_time(report: &mut Report) {
    let (_bed, engine) = Engine::with_bed(Kind::Docker);
    let python = |script: &str| {
        let mut python = engine.command("python3");
        python.args(["-c", script]);
        python
    };
    let mut server = Background::start(python(SERVER).arg(ON_HOST.to_string()));
    let mut client = Background(python(CLIENT).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut yolo = engine.yolo(&["--allow", &format!("host:{ON_HOST}"), "--publish", &INSIDE.to_string(), "exec"]);
    let both = format!("python3 -c \"$0\" {INSIDE} & exec python3 -c \"$1\"");
    let mut sandbox = Background::start(yolo.args(["sh", "-c", &both, SERVER, CLIENT]));

    let figures: [f64; 6] = in_turns(5, || {
        let all = [measure(&mut client, ON_HOST), measure(&mut client, INSIDE), measure(&mut sandbox, ON_HOST)];
        all.concat().try_into().unwrap()
    });
    sandbox.finish().ok();
    client.finish().ok();
    server.0.kill().and_then(|()| server.0.wait()).unwrap();

    let ways = ["On the host, with no sandbox", "`--publish`", "`--allow host:PORT`"];
    let rows =
        ways.iter().zip(figures.chunks(2)).map(|(way, its)| format!("{way} | {:.2} ms | {:.0} MB/s", its[0], its[1]));
    report.table("ports", "Way | Connect, ask, read and close | One download", rows);
    report.judge("Added to a connection by `--publish`", figures[2] - figures[0], " ms", AtMost(2.0));
    report.judge("Added to a connection to `host:PORT`", figures[4] - figures[0], " ms", AtMost(2.0));
    report.compare("A download through `--publish`, beside direct", figures[3] / figures[1], AtLeast(0.3));
    report.compare("A download from `host:PORT`, beside direct", figures[5] / figures[1], AtLeast(0.3));
}

fn measure(Background(client): &mut Background, port: u16) -> Vec<f64> {
    writeln!(client.stdin.as_mut().unwrap(), "{port}").unwrap();
    let line = BufReader::new(client.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    line.split(' ').map(|figure| figure.parse().unwrap()).collect()
}
