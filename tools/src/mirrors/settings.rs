//! What each tool's reader is given, and the one check that every mirror's address passes.

use crate::formats::{self, Problem};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};
use url::{Host, Position, Url};

const MAX_FILE_SIZE: usize = 256 << 10;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mirrors {
    pub variables: Vec<(String, String)>,
    /// Each file's path below the sandbox's home, and its text.
    pub files: Vec<(PathBuf, String)>,
    /// Every mirror, `conda_channel` too. Their hosts are to be allowed, read-only.
    pub urls: Vec<Url>,
    /// The mirror of conda-forge: the directory that holds `noarch/`, with a slash at its end.
    pub conda_channel: Option<Url>,
    pub notes: Vec<String>,
}

pub struct Settings<'a> {
    pub files: &'a BTreeMap<PathBuf, Vec<u8>>,
    pub variable: &'a dyn Fn(&str) -> Option<String>,
    pub found: Mirrors,
}

impl Settings<'_> {
    pub fn variable(&self, name: &str) -> Option<String> {
        (self.variable)(name).filter(|value| !value.trim().is_empty())
    }

    /// The parsed file, if it exists. One that can't be parsed gets a note.
    pub fn file<T>(&mut self, path: &str, parse: fn(&str) -> Result<T, Problem>) -> Option<T> {
        let bytes = self.files.get(Path::new(path))?;
        let parsed = match bytes.len() {
            MAX_FILE_SIZE.. => Err(Problem::TooLarge { limit: MAX_FILE_SIZE }),
            _ => parse(&formats::text(bytes)),
        };
        parsed
            .inspect_err(|problem| {
                self.note(format!("can't look for mirrors in {}: {problem}", Path::new("~").join(path).display()))
            })
            .ok()
    }

    pub fn note(&mut self, note: String) {
        if !self.found.notes.contains(&note) {
            self.found.notes.push(note);
        }
    }

    /// The address without credentials, if the sandbox can use it. Its host will be allowed.
    pub fn mirror(&mut self, tool: &str, text: &str) -> Option<Url> {
        let Some((url, had_credentials)) = without_credentials(text) else {
            self.note(format!(
                "the sandbox doesn't use your {tool} mirror, because that isn't a plain HTTP or HTTPS address"
            ));
            return None;
        };
        if is_local(&url) {
            self.note(format!(
                "the sandbox doesn't use your {tool} mirror at {url}, because it can't reach your localhost"
            ));
            return None;
        }
        if had_credentials {
            self.note(format!("the sandbox uses your {tool} mirror at {url} without your credentials"));
        }
        if !self.found.urls.contains(&url) {
            self.found.urls.push(url.clone());
        }
        Some(url)
    }

    pub fn set(&mut self, name: &str, value: String) {
        self.found.variables.push((name.into(), value));
    }

    pub fn write(&mut self, path: &str, text: String) {
        self.found.files.push((path.into(), text));
    }
}

/// Also says whether there were any. The result needs no escaping in a quoted string of TOML or YAML, or in XML.
pub fn without_credentials(text: &str) -> Option<(Url, bool)> {
    let given = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
    // Conda's servers take a token in the path, as `/t/TOKEN`.
    let path = match given.path().split_once("/t/") {
        Some((before, after)) => format!("{before}/{}", after.split_once('/').map_or("", |(_token, rest)| rest)),
        None => given.path().into(),
    };
    let clean = given.origin().ascii_serialization() + &path;
    // This also refuses a `$VARIABLE`.
    let is_plain = clean.chars().all(|c| c.is_ascii_alphanumeric() || "-._~/:%+[]".contains(c));
    // After an unescaped `/`, `?` or `#` in a password, the password's start is taken for the host and port.
    if !is_plain || given[Position::BeforePath..].contains('@') {
        return None;
    }
    let had_credentials =
        !given.username().is_empty() || given.password().is_some() || given.query().is_some() || path != given.path();
    Some((Url::parse(&clean).ok()?, had_credentials))
}

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback() || address.is_unspecified(),
        None => true,
    }
}
