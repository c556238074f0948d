//! A Go module mirror and a checksum database. Like the public ones, they fetch a module that they do not have.

use crate::{
    Bed, Boot, SERVICES,
    web::{Received, Response, redirect, response, zip},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{KeyPair, SigningKey};
use sha2::{Digest, Sha256};
use std::{
    collections::BTreeSet,
    path::Path,
    sync::{Arc, Mutex},
};

pub const MIRROR: &str = "mirror.example";
pub const CHECKSUMS: &str = "checksums.example";
/// Where the mirror keeps the modules' archives.
pub const STORAGE: &str = "storage.googleapis.com";
/// Each module has the version `v1.0.0` and the package `sub`. Only the first is cached from the start.
pub const MODULES: [&str; 2] = ["vanity.example/Lib", "fresh.example/lib"];

/// How a mirror can be asked for cached modules alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// With `/cached-only`. The checksum database has a host of its own.
    Public,
    /// With `Disable-Module-Fetch`. It is served under `/go`, and forwards requests to the checksum database.
    Company,
}

impl Kind {
    /// The path at which the mirror is served.
    pub fn base(self) -> &'static str {
        if self == Self::Company { "/go" } else { "" }
    }
}

pub struct GoMirror {
    kind: Kind,
    key: KeyPair,
    fetched: Mutex<BTreeSet<String>>,
}

impl GoMirror {
    pub fn serve(bed: &Bed, kind: Kind) -> Arc<Self> {
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        let mirror = Arc::new(Self { kind, key, fetched: Mutex::default() });
        for host in [MIRROR, CHECKSUMS, STORAGE] {
            let mirror = mirror.clone();
            bed.resolver.set(host, &[SERVICES]);
            bed.web.site(host, move |request| {
                mirror.respond(request).unwrap_or_else(|| response(404, "text/plain", "not found"))
            });
        }
        mirror
    }

    /// A sandbox in which `/run/go/bin/go` uses these servers, with the toolchain that `just go` has downloaded.
    pub fn boot(&self, bed: &Bed) -> Boot {
        let toolchain = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/go/conda").canonicalize();
        let toolchain = toolchain.expect("there is no Go toolchain; run `just go`");
        let id: String = self.key_id().iter().map(|byte| format!("{byte:02x}")).collect();
        bed.boot("")
            .policy(&format!("network.registries = ['{MIRROR}', '{CHECKSUMS}']"))
            .before(&format!("mkdir /run/go; mount --bind {toolchain:?} /run/go"))
            .env("GOPROXY", format!("https://{MIRROR}{},direct", self.kind.base()))
            .env("GOSUMDB", format!("{CHECKSUMS}+{id}+{}", BASE64_STANDARD.encode(self.public_key())))
    }

    /// Each `MODULE@VERSION` for which a server has contacted the module's own host.
    pub fn fetched(&self) -> Vec<String> {
        self.fetched.lock().unwrap().iter().cloned().collect()
    }

    fn respond(&self, request: &Received) -> Option<Response> {
        let path = request.path.replace("%21l", "L").replace("!l", "L").replace("%40", "@");
        match (request.host.as_str(), self.kind) {
            (STORAGE, _) => {
                let files = files(&path[1..]);
                Some(response(200, "application/zip", zip(&files.each_ref().map(|(path, text)| (&**path, &**text)))))
            }
            (CHECKSUMS, _) => self.checksums(&path),
            (_, Kind::Public) => match path.strip_prefix("/cached-only") {
                Some("/golang.org/x/text/@v/v0.21.0.mod") => text("module golang.org/x/text\n"),
                Some(path) => self.module(path, false),
                None => self.module(&path, true),
            },
            (_, Kind::Company) => match path.strip_prefix(&format!("/go/sumdb/{CHECKSUMS}")) {
                Some("/supported") => text(""),
                Some(path) => self.checksums(path),
                None => self.module(path.strip_prefix("/go")?, request.header("disable-module-fetch") != "true"),
            },
        }
    }

    /// The module's position in `MODULES`, if it is cached or can be fetched.
    fn find(&self, module: &str, version: &str, may_fetch: bool) -> Option<usize> {
        let position = MODULES.iter().position(|known| *known == module).filter(|_| version == "v1.0.0");
        if position != Some(0) && may_fetch {
            self.fetched.lock().unwrap().insert(format!("{module}@{version}"));
        }
        position.filter(|&position| position == 0 || may_fetch)
    }

    fn module(&self, path: &str, may_fetch: bool) -> Option<Response> {
        let (module, file) = path[1..].split_once("/@")?;
        let (version, ending) =
            file.strip_prefix("v/").and_then(|file| file.rsplit_once('.')).unwrap_or(("v1.0.0", file));
        self.find(module, version, may_fetch)?;
        match ending {
            "v/list" => text("v1.0.0\n"),
            "info" | "latest" => text(r#"{"Version": "v1.0.0", "Time": "2026-01-01T00:00:00Z"}"#),
            "mod" => text(&files(module)[0].1),
            "zip" => Some(redirect(&format!("https://{STORAGE}/{module}"))),
            _ => None,
        }
    }

    /// The database is a tree of two records.
    fn checksums(&self, path: &str) -> Option<Response> {
        let leaves = MODULES.map(|module| sha256(&[&[0], record(module).as_bytes()])).concat();
        if path == "/tile/8/0/000.p/2" {
            return Some(response(200, "application/octet-stream", leaves));
        }
        let (module, version) = path.strip_prefix("/lookup/")?.split_once('@')?;
        let position = self.find(module, version, true)?;
        let tree = format!("go.sum database tree\n2\n{}\n", BASE64_STANDARD.encode(sha256(&[&[1], &leaves])));
        let signature = BASE64_STANDARD.encode([self.key_id(), self.key.sign(tree.as_bytes()).unwrap()].concat());
        text(&format!("{position}\n{}\n{tree}\n\u{2014} {CHECKSUMS} {signature}\n", record(module)))
    }

    fn public_key(&self) -> Vec<u8> {
        [&[1], self.key.public_key_raw()].concat()
    }

    fn key_id(&self) -> Vec<u8> {
        sha256(&[CHECKSUMS.as_bytes(), b"\n", &self.public_key()])[..4].to_vec()
    }
}

fn text(text: &str) -> Option<Response> {
    Some(response(200, "text/plain", text.to_owned()))
}

fn files(module: &str) -> [(String, String); 2] {
    [
        (format!("{module}@v1.0.0/go.mod"), format!("module {module}\n")),
        (format!("{module}@v1.0.0/sub/sub.go"), "package sub\n".to_owned()),
    ]
}

/// The module's two lines of `go.sum`.
pub fn record(module: &str) -> String {
    let hash = |files: &[(String, String)]| {
        let lines: String = files.iter().map(|(path, text)| format!("{:x}  {path}\n", Sha256::digest(text))).collect();
        BASE64_STANDARD.encode(Sha256::digest(lines))
    };
    let files = files(module);
    let go_mod = [("go.mod".to_owned(), files[0].1.clone())];
    format!("{module} v1.0.0 h1:{}\n{module} v1.0.0/go.mod h1:{}\n", hash(&files), hash(&go_mod))
}

fn sha256(parts: &[&[u8]]) -> Vec<u8> {
    Sha256::digest(parts.concat()).to_vec()
}
