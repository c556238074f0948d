//! The GitLab and GitHub Enterprise hosts that a project has a repository on. The public GitHub is in the defaults.

use super::command::OwnCommand;
use yolo_policy::{Credential, Entry, GitApi, Layer, List, Policy, Repository, Target, Variable};

/// The hidden command that prints the token.
pub const COMMAND: &str = "__git-token";

#[derive(PartialEq)]
pub struct GitHost {
    pub api: GitApi,
    pub entry: Entry,
}

/// `layers` has the project's remotes first. Only the public hosts count for a `stranger`.
pub(super) fn among(layers: &[Layer], is_for_a_stranger: bool) -> Vec<GitHost> {
    let tables = || layers.iter().map(|layer| &layer.content.git);
    let as_host = |repository: &Repository| {
        let entry = repository.host();
        let Target::Name(name) = &entry.target else { return None };
        let own = tables().filter(|_| !is_for_a_stranger).flat_map(|git| {
            git.gitlab
                .iter()
                .map(|host| (GitApi::GitLab, host))
                .chain(git.github.iter().map(|host| (GitApi::GitHub, host)))
        });
        let found = match own.into_iter().find(|(_, host)| host.target == entry.target) {
            _ if name.as_str() == yolo_policy::GITHUB => return None,
            Some((api, host)) => GitHost { api, entry: host.clone() },
            None if name.as_str() == "gitlab.com" => GitHost { api: GitApi::GitLab, entry: entry.clone() },
            None if name.as_str().ends_with(".ghe.com") => GitHost { api: GitApi::GitHub, entry: entry.clone() },
            None => return None,
        };
        // With a credential of the user's own there, the host stays as they have set it up.
        let policy = Policy::new(layers.to_vec());
        policy.credentials_for(name, found.entry.port.unwrap_or(443)).next().is_none().then_some(found)
    };
    let mut hosts = Vec::new();
    for host in tables().flat_map(|git| git.repositories.iter().chain(&git.readable)).filter_map(as_host) {
        if !hosts.contains(&host) {
            hosts.push(host);
        }
    }
    hosts
}

impl GitHost {
    pub fn name(&self) -> String {
        Entry { port: None, ..self.entry.clone() }.to_string()
    }

    /// GitHub runs it for a company, with its API on a host of its own.
    pub fn is_tenant(&self) -> bool {
        self.api == GitApi::GitHub && self.name().ends_with(".ghe.com")
    }

    /// No two hosts have the same.
    pub fn credential(&self) -> Variable {
        Variable::from_words(&format!("YOLO_TOKEN_FOR_{}", self.name().replace('-', "_0").replace('.', "_1")))
    }

    pub fn layer(&self) -> Layer {
        let of_api = self.is_tenant().then(|| format!("api.{}", self.entry).parse().ok()).flatten();
        let hosts = Vec::from_iter([self.entry.clone()].into_iter().chain(of_api));
        let mut layer = Layer::of_list("the project's git host", List::Allow, hosts.clone());
        let credential = Credential { hosts, git_api: Some(self.api), ..Credential::default() };
        layer.content.credentials.insert(self.credential(), credential);
        layer
    }

    pub(super) fn command(&self) -> OwnCommand {
        OwnCommand {
            credential: self.credential(),
            label: format!("{}'s login for {}", self.api.program(), self.entry),
            args: vec![COMMAND.to_owned(), self.api.program().to_owned(), self.entry.to_string()],
            expires: self.api == GitApi::GitLab,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(toml: &str, is_for_a_stranger: bool) -> String {
        let own = "git.gitlab = ['git.example.com:8443', 'unused.example.com']\ngit.github = ['code.example.com']";
        let layers = [toml, own].map(|text| Layer::from_toml("a file", text).unwrap());
        Vec::from_iter(among(&layers, is_for_a_stranger).iter().map(|host| host.command().args[1..].join(" ")))
            .join(", ")
    }

    #[test]
    fn host_counts_if_a_repository_is_on_it_and_the_user_has_no_credential_for_it() {
        let all = "git.readable = ['git@git.example.com:a/b', 'gitlab.com/a/b', 'gitlab.com/a/c', 'code.example.com/a/b', 'a/b', 'other.example/a/b']";
        assert_eq!(hosts(all, false), "glab git.example.com:8443, glab gitlab.com, gh code.example.com");
        assert_eq!(hosts(all, true), "glab gitlab.com");
        assert_eq!(hosts(&format!("{all}\ncredentials.OWN.hosts = ['gitlab.com']"), true), "");
    }
}
