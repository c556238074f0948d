//! The gate under load, with answers that may not be cached. Each look-up is tried once, so none may be lost.

use yolo_tests::*;

/// Leaves the agent few source ports, all within the range that the gate uses, so that the two often collide.
const FEW_PORTS: &str = "sysctl -q net.ipv4.ip_local_port_range='40000 42999'";

/// `ask` sends a question for each name, all before it reads any answer, and counts the answers with an address.
const ASK: &str = r"
import resource, socket, sys
resource.setrlimit(resource.RLIMIT_NOFILE, (4096, 4096))
def ask(names, kind=socket.SOCK_DGRAM, port=0):
    sockets = []
    for name in names:
        labels = b''.join(bytes([len(label)]) + label.encode() for label in name.split('.'))
        question = b'\0\1\1\0\0\1\0\0\0\0\0\0' + labels + b'\0\0\1\0\1'
        s = socket.socket(type=kind); s.settimeout(30); s.bind(('', port)); s.connect((sys.argv[1], 53))
        s.send(question if kind == socket.SOCK_DGRAM else bytes([0, len(question)]) + question)
        sockets.append(s)
    def has_address(s):
        with s: return socket.inet_aton(sys.argv[2]) in s.recv(512)
    return sum(map(has_address, sockets))
";

fn start(bed: &Bed) -> Sandbox {
    bed.resolver.forbid_caching();
    for n in 0..1000 {
        bed.resolver.set(&format!("n{n}.wild.example"), &[ALLOWED]);
    }
    bed.boot("allowed.example *.wild.example").before(FEW_PORTS).start()
}

fn python(sandbox: &Sandbox, script: &str) -> String {
    sandbox.enter(&format!("python3 - {RESOLVER} {ALLOWED}")).run_with_input(&format!("{ASK}{script}")).ok()
}

#[track_caller]
fn assert_nothing_was_lost(sandbox: &Sandbox) {
    let log = sandbox.log();
    let not_allowed: Vec<_> = log.lines().filter(|line| !line.contains(r#""outcome":"allowed""#)).take(5).collect();
    assert_eq!(not_allowed, [""; 0]);
    let overflows = sandbox.sh("nstat -asz UdpRcvbufErrors TcpExtListenOverflows | awk 'NR > 1 { print $2 }'");
    assert_eq!(overflows.ok(), "0\n0");
}

#[test]
fn thousands_of_look_ups_in_a_row_each_work_at_the_first_try() {
    let bed = Bed::new();
    let sandbox = start(&bed);
    let script = "import os; os.environ['RES_OPTIONS'] = 'attempts:1 timeout:30'
found = lambda: {entry[4][0] for entry in socket.getaddrinfo('allowed.example', 443)}
print(sum(len(found()) == 2 for _ in range(2000)))";
    assert_eq!(python(&sandbox, script), "2000");
    assert_nothing_was_lost(&sandbox);
}

#[test]
fn burst_of_a_thousand_questions_is_answered_in_full() {
    let bed = Bed::new();
    bed.resolver.set_latency(std::time::Duration::from_millis(50));
    let sandbox = start(&bed);
    assert_eq!(python(&sandbox, "print(ask(['allowed.example'] * 1000))"), "1000");
    assert_eq!(python(&sandbox, "print(ask(f'n{n}.wild.example' for n in range(1000)))"), "1000");
    assert_nothing_was_lost(&sandbox);
}

#[test]
fn questions_over_tcp_are_answered_in_a_row_and_in_a_burst() {
    let bed = Bed::new();
    let sandbox = start(&bed);
    let in_a_row = "print(sum(ask(['allowed.example'], socket.SOCK_STREAM) for _ in range(1000)))";
    assert_eq!(python(&sandbox, in_a_row), "1000");
    let burst = "print(ask((f'n{n}.wild.example' for n in range(1000)), socket.SOCK_STREAM))";
    assert_eq!(python(&sandbox, burst), "1000");
    assert_nothing_was_lost(&sandbox);
}

#[test]
fn burst_of_answers_that_are_too_large_for_udp_is_answered_in_full() {
    let bed = Bed::new();
    let sandbox = start(&bed);
    let addresses: Vec<_> = (1..50).map(|n| format!("203.0.113.{n}")).collect();
    for n in 0..500 {
        bed.resolver.set(&format!("n{n}.wild.example"), &addresses.iter().map(String::as_str).collect::<Vec<_>>());
    }
    assert_eq!(python(&sandbox, "print(ask(f'n{n}.wild.example' for n in range(500)))"), "500");
    assert_nothing_was_lost(&sandbox);
}

#[test]
fn slow_resolver_causes_no_refusal_in_the_log() {
    let bed = Bed::new();
    bed.resolver.set_latency(std::time::Duration::from_millis(800));
    let sandbox = start(&bed);
    assert_eq!(python(&sandbox, "print(ask(['n1.wild.example']))"), "1");
    eventually("the answer to a repeated question has met a closed port", || {
        sandbox.sh("nstat -asz UdpNoPorts | awk 'NR > 1 { print $2 }'").ok() != "0"
    });
    assert_eq!(python(&sandbox, "print(ask(['n2.wild.example']))"), "1");
    assert!(!sandbox.log().contains("refused"), "{}", sandbox.log());
}

#[test]
fn agent_can_ask_from_a_port_that_the_gate_has_used() {
    let bed = Bed::new();
    let sandbox = start(&bed);
    assert_eq!(python(&sandbox, "print(ask(['n1.wild.example']))"), "1");
    let port = bed.resolver.client_ports().pop().unwrap();
    assert_eq!(python(&sandbox, &format!("print(ask(['n2.wild.example'], port={port}))")), "1");
    assert_nothing_was_lost(&sandbox);
}

#[test]
fn gate_can_ask_from_a_port_that_the_agent_has_used() {
    let bed = Bed::new();
    let sandbox = start(&bed);
    // These packets are not DNS questions, but connection tracking remembers each port as one that leads to the gate.
    let script = "import contextlib
for port in range(1024, 40000):
    with socket.socket(type=socket.SOCK_DGRAM) as s, contextlib.suppress(OSError):
        s.bind(('', port)); s.sendto(b'', (sys.argv[1], 53))
    if port % 100 == 0: assert ask(['allowed.example']) == 1
print(sum(ask([f'n{n}.wild.example']) for n in range(100)))";
    assert_eq!(python(&sandbox, script), "100");
    assert_nothing_was_lost(&sandbox);
}

#[test]
fn proxy_finds_a_thousand_names_at_once() {
    let bed = Bed::new();
    let sandbox = start(&bed);
    let script = "const get = n => fetch(`http://n${n}.wild.example`).then(response => response.text());
        Promise.all(Array.from({length: 1000}, (_, n) => get(n)))
            .then(texts => console.log(texts.filter(text => text.startsWith('hello from')).length))";
    assert_eq!(sandbox.enter("ulimit -n 4096; node").run_with_input(script).ok(), "1000");
    assert_nothing_was_lost(&sandbox);
}

#[test]
fn agent_cannot_share_the_gates_port() {
    let bed = Bed::new();
    let script = "s = socket.socket(type=socket.SOCK_DGRAM)
for option in [socket.SO_REUSEADDR, socket.SO_REUSEPORT]: s.setsockopt(socket.SOL_SOCKET, option, 1)
try: s.bind(('127.0.0.1', 61053))
except OSError as error: print(error.strerror)";
    assert_eq!(python(&start(&bed), script), "Address already in use");
}

#[test]
fn documentation_can_be_read_and_is_not_resolved_until_it_is() {
    let bed = Bed::new();
    bed.resolver.set("docs.python.org", &[SERVICES]);
    let sandbox = bed.sandbox("allowed.example");
    eventually("the other names are resolved ahead of use", || {
        ["allowed", "anthropic", "github", "platform"].iter().all(|name| bed.resolver.saw(name))
    });
    assert!(sandbox.fetches("https://docs.python.org/3/"));
    assert_contains(&sandbox.curl("-d x https://docs.python.org/3/"), "read-only");
    assert_eq!(bed.web.lines("docs.python.org"), ["GET /3/"]);
    assert!(!bed.resolver.saw("mozilla"));
}
