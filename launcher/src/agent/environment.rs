//! The sandbox's variables, credentials among them.

use super::login::Account;
use crate::{
    config::{Config, KEYS},
    spec::Part,
};
use yolo_protocol::variables;

pub fn part(config: &Config, account: Account) -> Part {
    let mut part = Part::default();
    // The image knows no other terminal for sure.
    part.set("TERM", "xterm-256color");
    if !config.has_firewall {
        part.set(variables::NO_FIREWALL, 1);
    }
    part.secrets.extend(config.variables.for_init.clone());
    let for_agent = config.variables.for_agent.iter();
    part.secrets.extend(for_agent.map(|(name, value)| (format!("{}{name}", variables::FOR_AGENT), value.clone())));
    if account != Account::Variable || config.accounts.route.has_cloud_credential {
        part.secrets.retain(|name, _| !KEYS.contains(&name.as_str()));
    }
    if config.has_tenant_of_github() {
        part.secrets.retain(|name, _| !["GH_TOKEN", "GITHUB_TOKEN"].contains(&name.as_str()));
    }
    // Claude Code prefers a key, and the agent could read this token, which lasts a year.
    if KEYS[..2].iter().any(|key| part.secrets.contains_key(*key)) {
        part.secrets.remove(KEYS[2]);
    }
    part
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(account: Account) -> Vec<String> {
        let mut config = Config { has_firewall: true, ..Config::default() };
        config.variables.for_init.insert("ANTHROPIC_API_KEY".into(), "key".into());
        config.variables.for_init.insert("CLAUDE_CODE_OAUTH_TOKEN".into(), "unused beside a key".into());
        config.variables.for_agent.insert("PATH".into(), "/bin".into());
        part(&config, account).secrets.into_keys().collect()
    }

    #[test]
    fn agents_own_variables_are_renamed_so_that_the_engine_does_not_obey_them() {
        assert_eq!(names(Account::Variable), ["ANTHROPIC_API_KEY", "YOLO_AGENT_PATH"]);
    }

    #[test]
    fn key_stays_out_where_a_login_is_asked_for() {
        assert_eq!(names(Account::SigningIn), ["YOLO_AGENT_PATH"]);
    }
}
