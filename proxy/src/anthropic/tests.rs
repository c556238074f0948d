use super::*;
use crate::testing::{assert_verdict, policy, request};
use subscription::{Subscription, TokenDigest};

const SCANNED: Option<Traffic> = Some(Traffic::Other { exempt: &[] });
const MESSAGES: Option<Traffic> = Some(Traffic::Model(Endpoint::Messages));

#[test]
fn only_the_model_its_files_and_sign_in_take_data() {
    for (host, method, path, traffic) in [
        (Host::Api, "POST", "/v1/messages", MESSAGES),
        (Host::Api, "POST", "/v1/messages/count_tokens", MESSAGES),
        (Host::Api, "POST", "/v1/files", SCANNED),
        (Host::Api, "POST", "/api/event", SCANNED),
        (Host::Api, "GET", "/v1/agents", SCANNED),
        (Host::Api, "POST", "/v1/agents", None),
        (Host::Api, "POST", "/api/../v1/agents", None),
        (Host::Api, "POST", "/api/..%2fv1/agents", None),
        (Host::Api, "POST", "/v1/oauth/token", None),
        (Host::SignIn, "POST", "/v1/messages", None),
        (Host::SignIn, "POST", "/api/event", None),
    ] {
        assert_eq!(classify(&request(&format!("{method} https://example.com{path}")), host).ok(), traffic, "{path}");
    }
}

#[test]
fn subscriptions_token_passes_only_if_it_is_the_users_and_for_the_model() {
    let subscription = Subscription::from_environment(false);
    subscription.add(TokenDigest::of("sk-ant-oat-mine"));
    let policy = policy(r#"credentials.KEY = { hosts = ["llm.example.com"], model = { api = "anthropic" } }"#);
    for (url, host, token, is_own) in [
        ("https://example.com/", Some(Host::Api), "sk-ant-oat-mine", Some(true)),
        ("https://llm.example.com/", None, "sk-ant-oat-mine", Some(true)),
        ("https://example.com/", Some(Host::Api), "sk-ant-oat-other", None),
        ("http://example.com/", Some(Host::Api), "sk-ant-oat-mine", Some(false)),
        ("https://example.com/", Some(Host::SignIn), "sk-ant-oat-mine", Some(false)),
        ("https://example.com/", None, "sk-ant-oat-mine", Some(false)),
    ] {
        let result = subscription.is_own(&request(&format!("POST {url}")), host, &policy, &format!("Bearer {token}"));
        assert_eq!(result.ok(), is_own, "{url} {token}");
    }
}

#[test]
fn agent_gets_no_new_credential() {
    for (signs_in, host, text, refusal) in [
        (false, Host::SignIn, "POST https://example.com/v1/oauth/token", Some("can't sign in")),
        (true, Host::SignIn, "POST https://example.com/v1/oauth/token", None),
        (true, Host::Api, "POST https://example.com/api/oauth/Create%5Fapi_key", Some("may not make an API key")),
    ] {
        let result = Subscription::from_environment(signs_in).check_for_new_credentials(&request(text), Some(host));
        assert_verdict(result, refusal, text);
    }
}
