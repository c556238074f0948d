//! The `[git]` table of a policy, and the names of repositories.

use crate::{Destination, Entry, Site};
use serde::{Deserialize, Serialize};
use std::fmt;
use url::Url;

/// The `[git]` table.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Git {
    pub repositories: Vec<Repository>,
    /// Other repositories that may be read with the user's token.
    pub readable: Vec<Repository>,
    /// Git hosts of the project's beside those of the repositories above.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<Entry>,
    /// The user's own GitLab and GitHub Enterprise hosts.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub gitlab: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub github: Vec<Entry>,
    /// The branches that may be pushed. If this is unset, any but the default branch may be.
    pub branches: Option<Vec<String>>,
    /// Branches that may be pushed in addition to `branches`.
    pub allow_push: Vec<String>,
    pub pre_push: Vec<String>,
    pub commit_footer: Option<String>,
}

/// A kind of git host, for whose API the proxy has rules.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum GitApi {
    GitHub,
    GitLab,
}

impl GitApi {
    /// The program that has the user's login.
    pub fn program(self) -> &'static str {
        match self {
            Self::GitHub => "gh",
            Self::GitLab => "glab",
        }
    }
}

/// A repository's canonical name, which is the same for every protocol and port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Repository {
    host: Destination,
    path: String,
}

pub const GITHUB: &str = "github.com";

impl Repository {
    /// Returns `None` for a path that a server could read as another repository's.
    pub fn new(host: &Destination, path: &str) -> Option<Self> {
        let path = path.trim_matches('/');
        let path = if host.to_string() == GITHUB { path.to_ascii_lowercase() } else { path.to_owned() };
        let path = path.strip_suffix(".git").unwrap_or(&path).replace("%20", " ");
        let is_plain = |part: &str| {
            !["", ".", ".."].contains(&part)
                && part.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_.~+@ ".contains(&b))
        };
        // What is printed must read back as the same repository.
        let reads_back = path.trim() == path && !path.ends_with(".git");
        (reads_back && path.split('/').all(is_plain)).then(|| Self { host: host.clone(), path })
    }

    pub fn host(&self) -> Entry {
        self.host.entry(443, &Site::default())
    }

    pub(crate) fn is_same_but_for_case(&self, other: &Self) -> bool {
        self.host == other.host && self.path.eq_ignore_ascii_case(&other.path)
    }

    pub fn on_github(path: &str) -> Option<Self> {
        Self::new(&Destination::parse(GITHUB)?, path).filter(|repository| repository.path.split('/').count() == 2)
    }

    /// Parses a git remote, which may be written `user@host:path`, as a URL. Returns `None` for a local path.
    ///
    /// gix-url is not used: it would add several crates and a second idea of where a URL's host ends, and every check
    /// here would still be needed to refuse the other transports that it accepts.
    pub fn url(remote: &str) -> Option<Url> {
        let url = match remote.split_once(':')? {
            (_, rest) if rest.starts_with("//") => Url::parse(remote),
            (host, path) if !host.contains('/') && !path.starts_with(':') => {
                Url::parse(&format!("ssh://{host}/{path}"))
            }
            _ => return None,
        };
        let is_plain =
            |url: &Url| !url.username().starts_with('-') && url.host_str().and_then(Destination::parse).is_some();
        url.ok().filter(|url| ["https", "http", "ssh", "git"].contains(&url.scheme()) && is_plain(url))
    }
}

impl TryFrom<String> for Repository {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let plain = text.trim();
        let found = match (Self::url(plain), plain.split_once('/')) {
            (Some(url), _) => url.host_str().and_then(Destination::parse).and_then(|host| Self::new(&host, url.path())),
            (None, Some((host, path))) if host.contains(['.', '[']) => {
                Destination::parse(host).and_then(|host| Self::new(&host, path))
            }
            (None, _) => Self::on_github(plain),
        };
        found.ok_or_else(|| format!("bad repository {text:?}: write it like owner/name or git.example.com/group/name"))
    }
}

impl From<Repository> for String {
    fn from(repository: Repository) -> Self {
        repository.to_string()
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let has_dot = matches!(&self.host, Destination::Address(_)) || self.host.to_string().contains('.');
        write!(f, "{}{}/{}", self.host, if has_dot { "" } else { "." }, self.path)
    }
}
