//! Makes the agent's programs trust the proxy's CA.

use crate::{
    agent::Variables,
    paths::{CA_BUNDLE, CAS_FOR_NODE},
};
use anyhow::{Context, Result, ensure};
use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest};
use std::{
    fs::{self, File},
    io::{self, Write},
};
use yolo_protocol::variables;

const SYSTEM_BUNDLE: &str = "/etc/ssl/certs/ca-certificates.crt";
/// Programs that bring their own list of CAs, and the variable that replaces it.
const BUNDLE_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
    "DENO_CERT",
];
/// Debian's Java reads this list, and `yolo-tool` links each other Java's to it.
const JAVA_LIST: &str = "/etc/ssl/certs/java/cacerts";
const NODE_VARIABLE: &str = "NODE_EXTRA_CA_CERTS";

/// Fills the bundles with the CAs that real servers are verified against. The agent needs those too, for the hosts that
/// are passed through.
pub fn write_real_cas() -> Result<()> {
    let path = variables::get("SSL_CERT_FILE").unwrap_or_else(|| SYSTEM_BUNDLE.to_owned());
    let mut bundle = File::create(CA_BUNDLE).with_context(|| format!("can't write {CA_BUNDLE}"))?;
    File::open(&path)
        .and_then(|mut roots| io::copy(&mut roots, &mut bundle))
        .with_context(|| format!("can't read {path}; set SSL_CERT_FILE to a bundle of CAs"))?;
    // As in Node, a missing file is ignored.
    let extra = variables::get(NODE_VARIABLE).and_then(|path| fs::read(path).ok()).unwrap_or_default();
    append(CA_BUNDLE, &extra)?;
    // Node reads its file at every start, so that one is kept short.
    fs::write(CAS_FOR_NODE, extra).with_context(|| format!("can't write {CAS_FOR_NODE}"))
}

/// Adds the proxy's CA to the bundles, and returns the variables that point to them.
pub fn add_ca(certificate: &str) -> Result<Variables> {
    append(CA_BUNDLE, certificate.as_bytes())?;
    append(CAS_FOR_NODE, certificate.as_bytes())?;
    // The system's bundle serves programs that start with an empty environment. If /etc is read-only, the variables
    // still serve the others.
    let _ = append(SYSTEM_BUNDLE, certificate.as_bytes());
    let _ = add_for_java(certificate);
    let variables = BUNDLE_VARIABLES.iter().map(|&name| (name, CA_BUNDLE)).chain([(NODE_VARIABLE, CAS_FOR_NODE)]);
    Ok(variables.map(|(name, path)| (name.to_owned(), Some(path.to_owned()))).collect())
}

fn append(path: &str, certificates: &[u8]) -> Result<()> {
    let file = File::options().append(true).open(path);
    file.and_then(|mut file| file.write_all(&[b"\n", certificates].concat()))
        .with_context(|| format!("can't write {path}"))
}

/// Java's `keytool` would take a hundred times as long as the rest of a boot. The format, JKS, is a magic number, a
/// version, a count, the entries and a checksum.
fn add_for_java(certificate: &str) -> Result<()> {
    const START: &[u8] = b"\xfe\xed\xfe\xed\0\0\0\x02";
    let (mut list, certificate) = (fs::read(JAVA_LIST)?, pem::parse(certificate)?.into_contents());
    ensure!(list.starts_with(START) && list.len() >= 12 + SHA1_OUTPUT_LEN, "it has another format");
    list.truncate(list.len() - SHA1_OUTPUT_LEN);
    let count = u32::from_be_bytes(list[8..12].try_into()?) + 1;
    list[8..12].copy_from_slice(&count.to_be_bytes());
    // An entry is its kind, its name, a time, the certificate's type, and the certificate with its length.
    list.extend(b"\0\0\0\x02\0\x04yolo\0\0\0\0\0\0\0\0\0\x05X.509");
    list.extend(u32::try_from(certificate.len())?.to_be_bytes());
    list.extend(certificate);
    // The checksum starts with the usual password and a fixed phrase.
    let password: Vec<_> = "changeit".encode_utf16().flat_map(u16::to_be_bytes).collect();
    let checksum = digest(&SHA1_FOR_LEGACY_USE_ONLY, &[&password, &b"Mighty Aphrodite"[..], &list].concat());
    Ok(fs::write(JAVA_LIST, [&list, checksum.as_ref()].concat())?)
}
