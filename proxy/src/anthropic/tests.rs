use super::*;
use crate::testing::{assert_verdict, body, policy, request, secret};
use hyper::header::HeaderValue;
use serde_json::json;
use subscription::{Subscription, TokenDigest};
use yolo_policy::Api;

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
fn gateway_serves_the_model_alone_unless_another_service_has_its_own_credential() {
    for (text, is_for_another_service, traffic) in [
        ("POST https://example.com/llm/v1/messages?beta=true", false, MESSAGES),
        ("GET https://example.com/llm/v1/models", false, Some(Traffic::Model(Endpoint::Listing))),
        ("POST https://example.com/llm/v1/messages?account=other", false, None),
        ("POST https://example.com/llm/v1/messages upgrade:websocket", false, None),
        ("GET https://example.com/keys", false, None),
        ("GET https://example.com/keys", true, SCANNED),
    ] {
        let model = Model::new(Api::Anthropic, "/llm");
        assert_eq!(classify_at_gateway(&mut request(text), &model, is_for_another_service).ok(), traffic, "{text}");
    }
}

#[test]
fn gateway_gets_only_claude_codes_headers_and_the_users() {
    let model = Model { headers: [("x-team".into(), "mine".into())].into(), ..Model::new(Api::Anthropic, "") };
    let mut request = request("POST https://example.com/v1/messages x-stainless-os:Linux x-route:other x-team:other");
    classify_at_gateway(&mut request, &model, false).unwrap();
    let value = |name| request.headers.get(name).map(HeaderValue::as_bytes);
    assert_eq!(["x-stainless-os", "x-route", "x-team"].map(value), [Some(&b"Linux"[..]), None, Some(b"mine")]);
}

#[tokio::test]
async fn api_is_told_to_contact_only_hosts_that_the_agent_may_write_to() {
    let policy = policy(r#"network.allow = ["open.example.com", "*.wide.example.com", "wide.example.com"]"#);
    let url = |url: &str| json!({ "source": { "type": "url", "url": url } }).to_string();
    let fetch = |domains: &[&str]| json!({ "type": "web_fetch_1", "allowed_domains": domains }).to_string();
    let encoded = |json| json!({ "input": { "invokeModel": { "body": BASE64_STANDARD.encode(json) } } }).to_string();
    for (endpoint, json, refusal) in [
        (Endpoint::Messages, json!({ "text": secret() }).to_string(), None),
        (Endpoint::Messages, json!({ "type": "web_search_result", "url": "https://example.com" }).to_string(), None),
        (Endpoint::Messages, url("https://open.example.com/a"), None),
        (Endpoint::Messages, url("https://example.com"), Some("may not write to")),
        (Endpoint::Messages, url("https://claude.ai"), Some("may not write to")),
        (Endpoint::Messages, url("https://github.com"), Some("rules would not follow")),
        (Endpoint::Messages, url("https://platform.claude.com"), Some("rules would not follow")),
        (Endpoint::Messages, url("https://example.com@open.example.com"), Some("any host")),
        (Endpoint::Messages, url(&format!("https://open.example.com/{}", secret())), Some("a GitHub token")),
        (Endpoint::Messages, fetch(&["wide.example.com"]), None),
        (Endpoint::Messages, fetch(&["open.example.com"]), Some("*.open.example.com")),
        (Endpoint::Messages, fetch(&[]), Some("any host")),
        (Endpoint::Messages, "{} {}".into(), Some("must be JSON")),
        (Endpoint::EncodedMessages, encoded(url("https://open.example.com")), None),
        (Endpoint::EncodedMessages, encoded(url("https://example.com")), Some("may not write to")),
        (Endpoint::Listing, "{}".into(), Some("may have no body")),
    ] {
        let result =
            check(&request("POST https://example.com/"), endpoint, body(&json), &policy, &Scanner::default()).await;
        assert_verdict(result, refusal, &json);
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
