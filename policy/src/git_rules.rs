//! Decides which repositories the agent may use, and which of their refs it may push.

use crate::{Credential, Destination, Domain, GITHUB, Git, GitApi, Policy, Refusal, Repository, Target};

impl Policy {
    fn git(&self) -> impl DoubleEndedIterator<Item = &Git> {
        self.layers.iter().map(|layer| &layer.content.git)
    }

    /// The rules that this host has by its credential, and the host whose repositories it serves.
    pub fn git_api(&self, name: &Domain, port: u16) -> Option<(GitApi, Destination)> {
        self.credentials_for(name, port).find_map(|(_, credential)| match &credential.hosts.first()?.target {
            Target::Name(first) => Some((credential.git_api?, Destination::Name(first.clone()))),
            _ => None,
        })
    }

    pub fn check_repository(&self, repository: &Repository, writes: bool) -> Result<(), Refusal> {
        let mut with_rules = self.credentials.values().filter(|it| it.git_api.is_some()).flat_map(|it| &it.hosts);
        let ignores_case = with_rules.any(|host| host.target == repository.host().target);
        let is_it =
            |listed: &Repository| listed == repository || (ignores_case && listed.is_same_but_for_case(repository));
        if self.git().any(|git| git.repositories.iter().any(is_it) || (!writes && git.readable.iter().any(is_it))) {
            return Ok(());
        }
        let permit =
            format!("add \"{repository}\" to [git] {} in the policy", if writes { "repositories" } else { "readable" });
        Err(Refusal::with(format!("{repository} is not this project's repository"), permit))
    }

    /// Whether `credential` is for a git host of the project's, and so may make no write there but a push. That holds at its
    /// other hosts too, since the API may have one of its own. GitHub has its own rules.
    pub fn is_only_for_git(&self, credential: &Credential) -> bool {
        let repositories = self.git().flat_map(|git| git.repositories.iter().chain(&git.readable));
        let hosts = repositories.map(Repository::host).chain(self.git().flat_map(|git| git.hosts.iter().cloned()));
        let names = hosts.filter_map(|host| if let Target::Name(name) = host.target { Some(name) } else { None });
        let is_for = |name: Domain| {
            credential.hosts.iter().any(|host| host.granted_ports().iter().any(|port| host.covers(&name, *port)))
        };
        let has_rules = credential.model.is_some() || credential.git_api.is_some();
        !credential.writes && !has_rules && names.filter(|name| name.as_str() != GITHUB).any(is_for)
    }

    /// Whether a push may update `name`, a full ref. `defaults` are the refs that may be the default branch.
    pub fn check_ref(&self, name: &str, defaults: &[String]) -> Result<(), Refusal> {
        let Some(branch) = name.strip_prefix("refs/heads/") else {
            return Err(Refusal::new("only branches may be pushed, and no tags"));
        };
        // A server on a Mac or on Windows takes `Main` for `main`.
        let is_default = defaults.iter().any(|default| default.eq_ignore_ascii_case(name));
        let matches_branch = |pattern: &String| {
            let pattern = pattern.strip_prefix("refs/heads/").unwrap_or(pattern);
            pattern == branch
                || (!is_default && pattern.strip_suffix('*').is_some_and(|start| branch.starts_with(start)))
        };
        let reason = match self.git().rev().find_map(|git| git.branches.as_ref()) {
            _ if self.git().flat_map(|git| &git.allow_push).any(matches_branch) => return Ok(()),
            Some(branches) if branches.iter().any(matches_branch) => return Ok(()),
            Some(branches) => format!("this sandbox may push only [{}]", branches.join(", ")),
            None if is_default => "the default branch is for the user to merge into".to_owned(),
            None => return Ok(()),
        };
        let is_plain = branch.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte));
        Err(Refusal::with(reason, format!("yolo --allow-push {}", if is_plain { branch } else { "BRANCH" })))
    }
}
