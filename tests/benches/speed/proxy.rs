//! Downloads, uploads and small requests through the proxy, beside nginx and mitmproxy in its place.

use crate::{
    in_turns,
    report::{Report, Target::*},
};
use std::path::PathBuf;
use yolo_tests::*;

const ROUNDS: usize = 7;
const MITMPROXY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/mitmproxy/bin/mitmdump");
/// yolo's proxy sets this for itself, so its peers get it too, to keep the comparison fair.
const RENO: &str = "sysctl -q net.ipv4.tcp_congestion_control=reno";
const STREAMING: &str = "proxy_http_version 1.1; proxy_request_buffering off; proxy_buffering off;";

const HOLD_OPEN: &str = r#"ulimit -n 4096; python3 -c '
import http.client, ssl, sys
context = ssl.create_default_context()
held = [http.client.HTTPSConnection(sys.argv[1][8:], context=context) for _ in range(int(sys.argv[2]))]
for one in held: one.request("GET", "/small"); one.getresponse().read()
print(flush=True); sys.stdin.read()'"#;

pub fn beside_peers(report: &mut Report) {
    let origin = Origin::start();
    let (bed, identity) = (&origin.bed, &origin.identity);
    sh(&format!(
        "cd {:?}; head -c 256M /dev/urandom >random
         cat /usr/include/linux/*.h >headers; for n in $(seq 99); do cat headers; done | head -c 256M >text",
        bed.path()
    ));
    let relay = format!("stream {{ server {{ listen 8443; ssl_preread on; proxy_pass {ALLOWED}:443; }} }}");
    let mitmproxy = format!(
        "exec {MITMPROXY} -q -k --mode reverse:https://{ALLOWED}@8443 --certs {identity:?} \
         --set confdir=/run/mitmproxy --set stream_large_bodies=1m"
    );
    let hosts = format!("echo {ALLOWED} allowed.example >>/etc/hosts");
    let routes = [
        Route::own("No proxy", bed.boot("").env("YOLO_NO_FIREWALL", "1").before(&hosts)),
        Route::own("yolo, inspecting", bed.boot("allowed.example")),
        Route::peer("nginx, terminating", bed, &origin.terminating_proxy()),
        Route::peer("mitmproxy", bed, &mitmproxy),
        Route::own("yolo, passthrough", bed.boot("").policy("network.passthrough = ['allowed.example']")),
        Route::peer("nginx, `ssl_preread`", bed, &nginx(bed, "relay", &relay)),
        Route::peer("The same, behind a redirect", bed, &nginx(bed, "redirected", &relay)).redirected(),
    ];
    let each = |measure: &dyn Fn(&Route) -> f64| in_turns(ROUNDS, || routes.each_ref().map(measure));
    let upload = |file| each(&|route| route.transfer(&format!("/sink -T {:?}", bed.path().join(file)), "upload"));
    let (download, small) = (each(&|route| route.transfer("/large", "download")), each(&|route| route.requests(16, 2)));
    let (binary, text) = (upload("random"), upload("text"));

    let row = |n: usize| {
        format!("{} | {:.0} | {:.0} | {:.0} | {:.0}", routes[n].name, download[n], binary[n], text[n], small[n])
    };
    let head = "Route | Download, MB/s | Binary upload, MB/s | Text upload, MB/s | Small requests/s";
    report.table("proxy", head, (0..routes.len()).map(row));
    let [_, inspecting, terminating, mitmproxy, passthrough, preread] = std::array::from_fn(|n| n);
    for (work, ratio, least) in [
        ("Inspected download, beside nginx", download[inspecting] / download[terminating], 1.0),
        ("Small inspected requests, beside nginx", small[inspecting] / small[terminating], 0.8),
        ("Small inspected requests, beside mitmproxy", small[inspecting] / small[mitmproxy], 30.0),
        ("Scanned binary upload, beside the inspected download", binary[inspecting] / download[inspecting], 0.5),
        ("Scanned text upload, beside the inspected download", text[inspecting] / download[inspecting], 0.5),
        ("Passthrough download, beside `ssl_preread`", download[passthrough] / download[preread], 0.95),
        ("Small passthrough requests, beside `ssl_preread`", small[passthrough] / small[preread], 0.95),
    ] {
        report.compare(work, ratio, AtLeast(least));
    }
}

pub fn under_load(report: &mut Report) {
    let (origin, mut rows) = (Origin::start(), Vec::new());
    let peer = Route::peer("nginx", &origin.bed, &origin.terminating_proxy());
    let mut last_beside_peer = 0.0;
    let mut measure = |work: String, unit: &str, rounds, run: &dyn Fn(&Route) -> (f64, f64)| {
        let own = Route::own("yolo", origin.bed.boot("allowed.example"));
        let [speed, memory, peers] = in_turns(rounds, || {
            let (speed, memory) = run(&own);
            [speed, memory, run(&peer).0]
        });
        rows.push(format!("{work} | {speed:.0} {unit} | {peers:.0} {unit} | {memory:.0} MiB"));
        last_beside_peer = speed / peers;
        (speed, memory)
    };
    let downloads = [(1, "/large"), (10, "/huge")].map(|(size, file)| {
        measure(format!("A download of {size} GiB"), "MB/s", 3, &|route| {
            (route.transfer(file, "download"), route.memory())
        })
    });
    let open = [100, 1000].map(|count| {
        measure(format!("16 busy connections, and {count} more open"), "requests/s", 3, &|route| {
            let holder = Background::start(&mut route.sandbox.enter(&format!("{HOLD_OPEN} {} {count}", route.url)));
            ((route.requests(16, 2), route.memory()), holder.finish().ok()).0
        })
    });
    let busy = [100, 1000].map(|count| {
        measure(format!("{count} busy connections"), "requests/s", 1, &|route| {
            (route.requests(count, 20), route.memory())
        })
    });
    report.table("load", "Work | yolo | nginx, terminating | yolo's peak RSS", rows);
    report.compare("1,000 busy connections, beside nginx", last_beside_peer, AtLeast(0.8));
    let [(_, memory), (_, more_memory)] = downloads;
    report.judge("Memory, with 10 times the download", more_memory / memory, " ×", AtMost(1.2));
    // A request waits for those of the other busy connections.
    for (kind, [(speed, memory), (later_speed, more_memory)], queue) in [("open", open, 1.0), ("busy", busy, 10.0)] {
        let growth = (queue * speed / later_speed).max(more_memory / memory);
        report.judge(&format!("Latency or memory, with 10 times the {kind} connections"), growth, " ×", AtMost(10.0));
    }
}

struct Origin {
    _server: Daemon,
    bed: Bed,
    identity: PathBuf,
    /// The settings that every nginx that speaks HTTP shares.
    http: String,
}

impl Origin {
    fn start() -> Self {
        let bed = Bed::with_web_on(&[]);
        let (certificate, key) = pki::issue("allowed.example");
        let blocks = [pem::Pem::new("PRIVATE KEY", key.secret_der()), pem::Pem::new("CERTIFICATE", &*certificate)];
        let (identity, root) = (bed.write("identity.pem", pem::encode_many(&blocks)), bed.path());
        sh(&format!("cd {root:?}; truncate -s 1G large; truncate -s 10G huge; echo ok >small"));
        let http = format!(
            "access_log off; keepalive_requests 1000000; client_max_body_size 0; ssl_protocols TLSv1.3;
             ssl_certificate {identity:?}; ssl_certificate_key {identity:?};"
        );
        let config = format!(
            "http {{ {http} server {{ listen 443 ssl backlog=4096; root {root:?};
             location /sink {{ {STREAMING} proxy_pass http://127.0.0.1:81; }} }} }}"
        );
        let server =
            Daemon::start(command("sh").args(["-c", &nginx(&bed, "origin", &config)]), &root.join("origin.log"));
        std::thread::spawn(sink);
        Self { _server: server, bed, identity, http }
    }

    fn terminating_proxy(&self) -> String {
        let config = format!(
            "http {{ {} upstream origin {{ server {ALLOWED}:443; keepalive 2048; keepalive_requests 1000000; }}
             server {{ listen 8443 ssl backlog=4096; location / {{ {STREAMING} proxy_buffer_size 64k; proxy_buffers 8 64k;
             proxy_set_header Connection ''; proxy_ssl_protocols TLSv1.3; proxy_pass https://origin; }} }} }}",
            self.http
        );
        nginx(&self.bed, "terminating", &config)
    }
}

/// Returns the command that runs an nginx.
fn nginx(bed: &Bed, name: &str, config: &str) -> String {
    let head = format!("load_module /usr/lib/nginx/modules/ngx_stream_module.so; daemon off; pid /run/{name}.pid;");
    let path =
        bed.write(name, format!("{head} worker_rlimit_nofile 8192; events {{ worker_connections 4096; }} {config}"));
    format!("exec nginx -e stderr -c {path:?}")
}

struct Route {
    name: &'static str,
    sandbox: Sandbox,
    url: &'static str,
    _peer: Option<Daemon>,
}

impl Route {
    fn own(name: &'static str, boot: Boot) -> Self {
        Self { name, sandbox: boot.before(RENO).start(), url: "https://allowed.example", _peer: None }.once_ready()
    }

    /// The proxy that `script` starts has no firewall around it, and its clients go straight to it.
    fn peer(name: &'static str, bed: &Bed, script: &str) -> Self {
        let sandbox = bed
            .boot("")
            .env("YOLO_NO_FIREWALL", "1")
            .before("echo 127.0.0.1 allowed.example >>/etc/hosts")
            .before(RENO)
            .start();
        let mut server = command("nsenter");
        // Run it in its own session, like yolo's proxy, because the scheduler may share CPU time by session.
        server.args(["--net", "--target", &sandbox.init.to_string(), "setsid", "sh", "-c", script]);
        let server = Daemon::start(&mut server, &bed.path().join(format!("{name}.log")));
        Self { name, sandbox, url: "https://allowed.example:8443", _peer: Some(server) }.once_ready()
    }

    /// Clients reach it as they do yolo's proxy: they ask for the origin, and the kernel redirects them.
    fn redirected(self) -> Self {
        let rule =
            "chain redirected { type nat hook output priority -110; skuid 4321 tcp dport 443 redirect to 8443; }";
        let script = format!("nft 'table inet peer {{ {rule}; }}'; echo {ALLOWED} allowed.example >/etc/hosts");
        self.sandbox.as_root().args(["sh", "-ec", &script]).run().ok();
        Self { url: "https://allowed.example", ..self }.once_ready()
    }

    fn once_ready(self) -> Self {
        eventually(self.name, || self.sandbox.curl(&format!("{}/small", self.url)) == "ok\n");
        self
    }

    /// Returns the peak memory of yolo's processes, in MiB.
    fn memory(&self) -> f64 {
        self.sandbox.usage().peak
    }

    /// Returns the speed of one transfer, in MB per second.
    fn transfer(&self, arguments: &str, direction: &str) -> f64 {
        let curl = format!("curl -sSf --http1.1 -o /dev/null -w %{{speed_{direction}}} {}{arguments}", self.url);
        self.sandbox.sh(&curl).ok().parse::<f64>().unwrap() / 1e6
    }

    /// Returns the number of requests per second.
    fn requests(&self, connections: u32, seconds: u32) -> f64 {
        let wrk = format!("ulimit -n 4096; wrk -t 1 -c {connections} -d {seconds} --timeout 10 {}/small", self.url);
        let report = self.sandbox.sh(&wrk).ok();
        assert_lacks(&report, "Non-2xx");
        assert_lacks(&report, "errors");
        report.lines().find_map(|line| line.strip_prefix("Requests/sec:")?.trim().parse().ok()).unwrap()
    }
}

/// Reads each upload to its end before it answers, which nginx alone does only into a file.
fn sink() {
    use std::io::{BufRead, BufReader, Read, Write, copy};
    for stream in std::net::TcpListener::bind("127.0.0.1:81").unwrap().incoming() {
        let mut stream = BufReader::with_capacity(1 << 18, stream.unwrap());
        let head: Vec<_> = stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")?.parse().ok()).unwrap();
        copy(&mut stream.by_ref().take(length), &mut std::io::sink()).unwrap();
        stream.get_mut().write_all(b"HTTP/1.1 204 No Content\r\n\r\n").unwrap();
    }
}
