//! What the image needs to know of a company's network: its certificates and its package mirrors.

use super::{program, say};
use anyhow::{Context, Result};
use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};
use url::Url;
use yolo_protocol::variables;
use yolo_tools::mirrors::{self, Mirrors};

const CERTIFICATE: &str = "CERTIFICATE";
/// Debian's and Arch's, Fedora's, older Red Hat systems', SUSE's and macOS's.
const SYSTEM_BUNDLES: [&str; 5] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];

/// The certificates that the host trusts, as PEM. A private key in the same file stays behind.
pub fn certificates(further_files: Vec<PathBuf>) -> Result<String> {
    let system = SYSTEM_BUNDLES.iter().map(Path::new).find(|path| path.exists()).map(PathBuf::from);
    let named = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"].into_iter().filter_map(variables::get).map(PathBuf::from);
    let mut blocks = Vec::new();
    for path in system.into_iter().chain(named).chain(further_files).collect::<BTreeSet<_>>() {
        let in_file = fs::read(&path).map_err(anyhow::Error::from).and_then(|bytes| Ok(pem::parse_many(bytes)?));
        blocks.extend(in_file.with_context(|| format!("can't read the certificates in {path:?}"))?);
    }
    #[cfg(target_os = "macos")]
    blocks.extend(in_keychain());
    let config = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    let certificates = blocks.iter().filter(|block| block.tag() == CERTIFICATE);
    Ok(certificates.map(|block| pem::encode_config(block, config)).collect::<BTreeSet<_>>().into_iter().collect())
}

/// A Mac's bundle has only the public CAs. Where `SSL_CERT_FILE` or `SSL_CERT_DIR` is set, the library reads that instead.
#[cfg(target_os = "macos")]
fn in_keychain() -> Vec<pem::Pem> {
    let found = rustls_native_certs::load_native_certs();
    if let Some(error) = found.errors.first() {
        say(&format!("some of the certificates that this Mac trusts are left out: {error}"));
    }
    found.certs.iter().map(|certificate| pem::Pem::new(CERTIFICATE, certificate.to_vec())).collect()
}

/// The mirrors in the user's settings for conda, Go, Cargo, Maven, Ruby and uv.
pub fn mirrors_of_toolchains(home: &Path) -> Mirrors {
    mirrors::read(&read_all(home, mirrors::HOME_FILES), &variables::get)
}

pub fn mirrors_of_images(home: &Path) -> Mirrors {
    mirrors::read_for_images(&read_all(home, &mirrors::FILES_FOR_IMAGES))
}

fn read_all(home: &Path, paths: &[&str]) -> std::collections::BTreeMap<PathBuf, Vec<u8>> {
    paths.iter().filter_map(|path| Some((PathBuf::from(path), fs::read(home.join(path)).ok()?))).collect()
}

/// Build arguments with the registries that the host's npm, pip and conda use.
pub fn mirrors(home: &Path) -> Vec<(&'static str, String)> {
    // Not in the workspace, where the agent may have left an .npmrc or a pip.py.
    let ask = |name: &str, args: &[&str]| program::ask(Command::new(name).args(args).current_dir("/")).ok();
    let npm = variables::get("npm_config_registry").or_else(|| ask("npm", &["config", "get", "registry"]));
    let pip =
        variables::get("PIP_INDEX_URL").or_else(|| ask("python3", &["-m", "pip", "config", "get", "global.index-url"]));
    let conda = mirrors_of_toolchains(home).conda_channel.map(String::from);
    let mirrors = [("NPM_MIRROR", npm), ("PIP_MIRROR", pip), ("CONDA_MIRROR", conda)].into_iter();
    mirrors.filter_map(|(name, url)| Some((name, without_credentials(&url?)?))).collect()
}

/// The host's proxy settings, for a builder that has a network of its own and takes them on its command line. So those
/// with a password, and those on the host's loopback, are left out.
pub fn proxies_for_a_vm() -> Vec<(&'static str, String)> {
    let settings = variables::PROXIES.into_iter().filter_map(|name| Some((name, variables::get(name)?)));
    settings.filter(|(name, value)| name.eq_ignore_ascii_case("no_proxy") || is_open_to_a_vm(value)).collect()
}

/// The host's proxy settings that name its loopback, with `name` in place of that.
pub fn proxies_on_loopback_as(name: &str) -> Vec<(&'static str, String)> {
    let renamed = |variable: &'static str| {
        let value = variables::get(variable).filter(|_| !variable.eq_ignore_ascii_case("no_proxy"))?;
        let whole = if value.contains("://") { value } else { format!("http://{value}") };
        let mut url = Url::parse(&whole).ok().filter(is_on_loopback)?;
        url.set_host(Some(name)).ok().map(|()| (variable, url.into()))
    };
    variables::PROXIES.into_iter().filter_map(renamed).collect()
}

fn is_open_to_a_vm(proxy: &str) -> bool {
    let address = proxy.rsplit("://").next().unwrap_or(proxy);
    !proxy.contains('@') && Url::parse(&format!("http://{address}")).is_ok_and(|url| !is_on_loopback(&url))
}

fn is_on_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// The image holds no secret.
fn without_credentials(url: &str) -> Option<String> {
    let mut url = Url::parse(url.trim()).ok()?;
    url.set_username("").and_then(|()| url.set_password(None)).ok()?;
    url.set_query(None);
    if is_on_loopback(&url) {
        say(&format!("the sandbox can't reach your mirror at {url}, so it uses the usual registry"));
        return None;
    }
    Some(url.into())
}

#[cfg(test)]
mod tests {
    #[test]
    fn vm_gets_no_proxy_with_a_password_or_on_the_loopback() {
        let proxies =
            ["http://proxy.example:3128", "proxy.example:3128", "http://me:secret@proxy.example", "localhost:3128"];
        assert_eq!(proxies.map(super::is_open_to_a_vm), [true, true, false, false]);
    }

    #[test]
    fn mirror_loses_its_credentials() {
        let clean = super::without_credentials("https://me:secret@mirror.example:8443/simple/?token=x\n");
        assert_eq!(clean.as_deref(), Some("https://mirror.example:8443/simple/"));
    }
}
