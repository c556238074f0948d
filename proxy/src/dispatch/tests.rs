use super::*;
use crate::testing::{assert_verdict, body, policy, request, server, shared};
use github::Host::{Api, Web};

const POLICY: &str = r#"
    git.repositories = ["me/app", "git.example.com/me/app"]
    network.registries = ["registry.example.com", "127.0.0.1"]
    credentials.GATEWAY_KEY = { hosts = ["llm.example.com"], model = { api = "anthropic" } }
"#;

fn picked(text: &str, swap: &Swap) -> Result<Rules, Refusal> {
    pick(&mut Request { has_held_credential: true, ..request(text) }, &policy(POLICY), swap)
}

#[test]
fn each_host_gets_its_own_services_rules() {
    for (text, rules) in [
        ("POST https://api.anthropic.com/v1/messages", Rules::Model(Endpoint::Messages)),
        ("POST https://platform.claude.com/v1/oauth/token", Rules::Scan(&[Kind::Anthropic, Kind::Assignment])),
        ("POST https://llm.example.com/v1/messages", Rules::Model(Endpoint::Messages)),
        ("GET https://github.com/me/app", Rules::GitHub(github::Place::public(Web))),
        ("POST https://api.github.com/graphql", Rules::GitHub(github::Place::public(Api))),
        ("POST http://API.GitHub.com:8080/graphql", Rules::GitHub(github::Place::public(Api))),
        ("POST https://github.com/me/app/git-receive-pack", Rules::Push(Push::Update)),
        ("GET https://git.example.com/me/app/info/refs?service=git-receive-pack", Rules::Push(Push::Advertisement)),
        ("POST https://example.com/v1/messages", Rules::Scan(&[])),
        ("POST https://api.anthropic.com.example.com/v1/messages", Rules::Scan(&[])),
        ("POST https://other.github.com/graphql", Rules::Scan(&[])),
    ] {
        assert_eq!(picked(text, &Swap::default()), Ok(rules), "{text}");
    }
}

#[test]
fn git_hosts_credential_gets_its_rules_at_any_host_but_for_a_push_and_github() {
    let credential = Variable::from_words("git token");
    let mut swap = Swap::default();
    swap.only_for_git = Some(credential.clone());
    for (text, rules) in [
        ("POST https://git.example.com/api/v4/snippets", Rules::GitHost(credential.clone())),
        ("POST https://llm.example.com/v1/messages", Rules::GitHost(credential.clone())),
        ("POST https://git.example.com/me/app/git-receive-pack", Rules::Push(Push::Update)),
        ("POST https://api.github.com/graphql", Rules::GitHub(github::Place::public(Api))),
    ] {
        assert_eq!(picked(text, &swap), Ok(rules), "{text}");
    }
}

#[test]
fn push_escapes_neither_the_models_rules_nor_githubs_need_of_a_token() {
    for (text, refusal) in [
        ("POST https://api.anthropic.com/me/app/git-receive-pack", Some("only the model, its files and sign-in")),
        ("POST https://llm.example.com/me/app/git-receive-pack", Some("only the model's own endpoints")),
        ("POST https://github.com/me/app/git-receive-pack", Some("no GitHub token")),
        ("POST https://git.example.com/me/app/git-receive-pack", None),
    ] {
        assert_verdict(pick(&mut request(text), &policy(POLICY), &Swap::default()), refusal, text);
    }
}

#[test]
fn only_a_registry_and_githubs_downloads_lead_to_storage() {
    for (text, may) in [
        ("GET https://registry.example.com/any/file", true),
        ("GET https://api.github.com/repos/me/app/actions/runs/1/logs", true),
        ("GET https://api.github.com/repositories/1/releases/assets/2", true),
        ("GET https://api.github.com/repos/me/app/contents/file", false),
        ("GET https://github.com/repos/me/app/releases/1", false),
        ("GET https://example.com/repos/me/app/releases/1", false),
    ] {
        assert_eq!(may_lead_to_storage(&request(text), &policy(POLICY)), may, "{text}");
    }
}

#[tokio::test]
async fn gos_rules_apply_at_a_registry_that_the_agent_may_not_write_to() {
    let text = format!("GET {}/example.com/module/@latest", server(&[]).await);
    for (toml, list, applies) in [
        (POLICY, List::Registries, true),
        (POLICY, List::ReadOnly, true),
        (POLICY, List::Allow, false),
        ("", List::ReadOnly, false),
    ] {
        let mut request = request(&text);
        let checked = check_request(&mut request, body(""), list, &Swap::default(), &policy(toml), &shared()).await;
        assert_eq!(checked.unwrap().1.own_response(&request, StatusCode::NOT_FOUND).is_some(), applies, "{list:?}");
    }
}
