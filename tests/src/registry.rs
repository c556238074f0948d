//! A real `docker-registry` behind the bed's web server, with a token service and redirects to storage, as Docker Hub has.

use crate::{
    Bed, SERVICES,
    process::{Daemon, Run, command, eventually, sh},
    web::{Received, Response, response},
};
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use std::{
    fs,
    net::TcpStream,
    path::{Path, PathBuf},
    time::SystemTime,
};

pub const HUB: &str = "registry-1.docker.io";
pub const TOKENS: &str = "auth.docker.io";
pub const STORAGE: &str = "production.cloudflare.docker.com";
/// Only this user gets a token for the images below `private/`. Anyone gets one to pull or push the others.
pub const USER: &str = "tester";
pub const PASSWORD: &str = "made-up-registry-password";

/// `just registry` puts the registry and BusyBox here.
const PROGRAMS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/registry");
const ADDRESS: &str = "127.0.0.1:5000";

pub struct Registry {
    directory: PathBuf,
    _server: Daemon,
}

impl Registry {
    /// It starts with `library/busybox`, which also runs the sandbox's programs if it is given `-v /usr:/usr`.
    pub fn serve(bed: &Bed) -> Self {
        let directory = bed.path().join("registry");
        let settings = json!({
            "version": "0.1",
            "http": {"addr": ADDRESS, "relativeurls": true},
            "storage": {"filesystem": {"rootdirectory": directory}},
            "middleware": {"storage": [{"name": "redirect", "options": {"baseurl": format!("https://{STORAGE}")}}]},
            "auth": {"token": {
                "realm": format!("https://{TOKENS}/token"),
                "service": "registry",
                "issuer": "tokens",
                "rootcertbundle": directory.join("certificate"),
            }},
        });
        let settings = bed.write("registry/settings.yaml", settings.to_string());
        sh(&format!(
            "cd {directory:?}; openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tokens -keyout key -out certificate
             mkdir -p busybox/{{bin,etc,tmp}}; cd busybox; chmod 1777 tmp; cp {PROGRAMS}/busybox bin
             for name in $(bin/busybox --list); do [ -e bin/$name ] || ln -s busybox bin/$name; done
             ln -s usr/lib usr/lib64 .; printf '%s:x:%d:%d::/:/bin/sh\n' root 0 0 db 999 999 nobody 65534 65534 >etc/passwd
             tar -cf ../busybox.tar ."
        ));
        let mut server = Daemon::start(
            command(format!("{PROGRAMS}/docker-registry")).arg("serve").arg(settings),
            &directory.join("log"),
        );
        eventually("the registry listens", || {
            server.assert_is_running();
            TcpStream::connect(ADDRESS).is_ok()
        });

        let (for_tokens, for_storage) = (directory.clone(), directory.clone());
        bed.web.site(TOKENS, move |request| token(&for_tokens, request));
        bed.web.site(STORAGE, move |request| {
            response(200, "application/octet-stream", fs::read(for_storage.join(&request.path[1..])).unwrap())
        });
        [TOKENS, STORAGE].iter().for_each(|host| bed.resolver.set(host, &[SERVICES]));
        let registry = Self { directory, _server: server };
        registry.answer_at(bed, HUB);
        registry.add("library/busybox:latest", &[], json!({"Cmd": ["sh"]}));
        registry
    }

    pub fn answer_at(&self, bed: &Bed, host: &str) {
        bed.web.site(host, forward);
        bed.resolver.set(host, &[SERVICES]);
    }

    /// Adds an image of BusyBox and these archives.
    pub fn add(&self, name_and_tag: &str, archives: &[&Path], settings: Value) {
        self.add_whole(name_and_tag, &[&[&*self.directory.join("busybox.tar")], archives].concat(), settings);
    }

    /// Adds an image of these archives alone, by writing the registry's files.
    pub fn add_whole(&self, name_and_tag: &str, archives: &[&Path], settings: Value) {
        let (name, tag) = name_and_tag.split_once(':').unwrap();
        let write = |path: String, bytes: &[u8]| {
            let path = self.directory.join("docker/registry/v2").join(path);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, bytes)).unwrap();
        };
        let blob = |kind: &str, links: &str, bytes: &[u8]| {
            let hash = String::from_iter(Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")));
            let digest = format!("sha256:{hash}");
            write(format!("blobs/sha256/{}/{hash}/data", &hash[..2]), bytes);
            write(format!("repositories/{name}/{links}/sha256/{hash}/link"), digest.as_bytes());
            json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": digest, "size": bytes.len()})
        };
        let layers = Vec::from_iter(archives.iter().map(|it| blob("layer.v1.tar", "_layers", &fs::read(it).unwrap())));
        let image = json!({
            "architecture": if cfg!(target_arch = "x86_64") { "amd64" } else { "arm64" },
            "os": "linux",
            "config": settings,
            "rootfs": {"type": "layers", "diff_ids": Vec::from_iter(layers.iter().map(|layer| &layer["digest"]))},
        });
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": "application/vnd.oci.image.manifest.v1+json",
            "config": blob("config.v1+json", "_layers", image.to_string().as_bytes()),
            "layers": layers,
        });
        let manifest = blob("manifest.v1+json", "_manifests/revisions", manifest.to_string().as_bytes());
        let link = format!("repositories/{name}/_manifests/tags/{tag}/current/link");
        write(link, manifest["digest"].as_str().unwrap().as_bytes());
    }
}

/// The registry's own answer. Only reads arrive whole, which is enough to see that a write has got there.
fn forward(request: &Received) -> Response {
    // Some registries have their token service here.
    if request.path == "/v2/token" {
        let mut challenge = response(401, "text/plain", "");
        challenge.headers_mut().insert("www-authenticate", "Basic".parse().unwrap());
        return challenge;
    }
    let mut curl = command("curl");
    curl.args(["--silent", "--include", &format!("http://{ADDRESS}{}", request.path)]);
    curl.args(if request.method == "HEAD" { vec!["--head"] } else { vec!["--request", &request.method] });
    for name in ["accept", "authorization"] {
        for value in request.headers.get_all(name) {
            curl.args(["--header", &format!("{name}: {}", value.to_str().unwrap())]);
        }
    }
    let answer = curl.run().stdout;
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    let mut response = response(head[9..12].parse().unwrap(), "text/plain", body.to_owned());
    for (name, value) in head.lines().filter_map(|line| line.split_once(": ")) {
        response.headers_mut().insert(name.parse::<hyper::header::HeaderName>().unwrap(), value.parse().unwrap());
    }
    response
}

/// Grants each scope that is asked for, but `private/` only to the user.
fn token(directory: &Path, request: &Received) -> Response {
    let login = format!("Basic {}", BASE64_STANDARD.encode(format!("{USER}:{PASSWORD}")));
    let query = request.path.replace("%3A", ":").replace("%2F", "/").replace("%2C", ",");
    let scopes = query.split(['?', '&']).filter_map(|pair| pair.strip_prefix("scope=repository:")?.split_once(':'));
    let access = scopes
        .filter(|(name, _)| !name.starts_with("private/") || request.header("authorization") == login)
        .map(|(name, actions)| json!({"type": "repository", "name": name, "actions": Vec::from_iter(actions.split(','))}));
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let certificate = pem::parse(fs::read(directory.join("certificate")).unwrap()).unwrap();
    let parts = [
        json!({"typ": "JWT", "alg": "RS256", "x5c": [BASE64_STANDARD.encode(certificate.contents())]}),
        json!({"iss": "tokens", "aud": "registry", "exp": now + 300, "access": Vec::from_iter(access)}),
    ];
    let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let sign = "openssl dgst -sha256 -sign key | basenc --base64url --wrap=0 | tr -d =";
    let signature = command("sh").args(["-c", sign]).current_dir(directory).run_with_input(&signed).ok();
    response(200, "application/json", json!({"token": format!("{signed}.{signature}"), "expires_in": 300}).to_string())
}
