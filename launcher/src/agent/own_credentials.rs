//! The credentials that yolo sets up by itself: those of the project's git hosts, and the user's sign-ins to MCP servers.

use crate::{config::Config, spec::Part, state::mcp_logins};
use yolo_policy::{BaseUrl, Credential, GITHUB, GitApi, Layer, Policy};

pub fn part(config: &Config) -> Part {
    let (mut part, hosts) = (Part::default(), config.git_hosts());
    // gh and glab each have one variable for all hosts.
    for host in config.host_for_gh().iter().chain(hosts.iter().find(|host| host.api == GitApi::GitLab)) {
        let names = match host.api {
            GitApi::GitHub if host.is_tenant() => ["GH_HOST", "GH_TOKEN"],
            GitApi::GitHub => ["GH_HOST", "GH_ENTERPRISE_TOKEN"],
            GitApi::GitLab => ["GITLAB_HOST", "GITLAB_TOKEN"],
        };
        let values = [host.entry.to_string(), host.credential().placeholder()];
        part.default_variables.extend(names.map(str::to_owned).into_iter().zip(values));
    }
    part.default_layers.extend(hosts.iter().map(|host| host.layer()));

    let is_open = |host: &_| Policy::new(config.layers.clone()).explain_entry(host).is_ok_and(|(_, is_open)| is_open);
    if let Some(host) =
        config.host_pushed_to().filter(|host| hosts.is_empty() && host.to_string() != GITHUB && !is_open(host))
        && config.has_firewall
        && !config.incognito
        && !config.settings.ssh
    {
        part.note(format!(
            "the agent can't reach {host}. If that is a GitLab, add gitlab = [\"{host}\"] to [git] in ~/.config/yolo/config.toml; \
             for GitHub Enterprise, the key is github"
        ));
    }

    for (name, login) in &config.mcp_logins {
        let Ok(BaseUrl { url, entry }) = BaseUrl::parse(&login.url) else { continue };
        // The older transport takes its messages beside the path of its stream.
        let added_at = Some(url.path().trim_end_matches('/').trim_end_matches("/sse").to_owned());
        let mut layer = Layer::empty("yolo login --mcp");
        let credential = Credential { hosts: vec![entry], added_at, ..Credential::default() };
        layer.content.credentials.insert(mcp_logins::credential(name), credential);
        part.layers.push(layer);
    }
    part
}
