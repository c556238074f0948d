//! Where on a GitHub a request is. The rules are written for the paths of the public one.

use super::access::Host;
use crate::request::Request;
use yolo_policy::{Destination, GITHUB, GitApi, Policy, Repository};

/// A GitHub Enterprise Server has its API below these paths of its one host.
const SERVERS_REST: &str = "/api/v3";
const SERVERS_GRAPHQL: &str = "/api/graphql";

#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    pub host: Host,
    /// The host that has the repositories.
    site: Destination,
    is_below_path: bool,
}

impl Place {
    pub fn public(host: Host) -> Self {
        Self { host, site: Destination::parse(GITHUB).expect("it is a name"), is_below_path: false }
    }

    /// The public hosts are known by name, on any port.
    pub fn of(request: &Request, policy: &Policy) -> Option<Self> {
        let name = request.name()?;
        let site = match name.as_str() {
            GITHUB => return Some(Self::public(Host::Web)),
            "api.github.com" => return Some(Self::public(Host::Api)),
            _ => policy.git_api(name, request.port).filter(|(api, _)| *api == GitApi::GitHub)?.1,
        };
        let is_below_path = request.host == site && servers_api_path(&request.path).is_some();
        let host = if request.host != site || is_below_path { Host::Api } else { Host::Web };
        Some(Self { host, site, is_below_path })
    }

    /// The request as the public GitHub would get it.
    pub fn as_public(&self, request: &Request) -> Request {
        let path = servers_api_path(&request.path).filter(|_| self.is_below_path);
        Request { path: path.unwrap_or(&request.path).to_owned(), ..request.clone() }
    }

    /// What the public API has at `path`.
    pub fn own_path(&self, path: &str) -> String {
        match (self.is_below_path, path) {
            (false, _) => path.to_owned(),
            (true, "/graphql") => SERVERS_GRAPHQL.to_owned(),
            (true, _) => [SERVERS_REST, path].concat(),
        }
    }

    pub fn repository(&self, name: &str) -> Option<Repository> {
        Repository::new(&self.site, name).filter(|_| name.trim_matches('/').split('/').count() == 2)
    }
}

fn servers_api_path(path: &str) -> Option<&str> {
    if path == SERVERS_GRAPHQL {
        Some("/graphql")
    } else {
        path.strip_prefix(SERVERS_REST).filter(|it| it.starts_with('/'))
    }
}
