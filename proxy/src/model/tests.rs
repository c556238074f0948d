use super::*;
use crate::testing::{assert_verdict, body, policy, request, secret};
use hyper::header::HeaderValue;
use serde_json::json;
use yolo_policy::Api;

const SCANNED: Option<Traffic> = Some(Traffic::Other { exempt: &[] });
const MESSAGES: Option<Traffic> = Some(Traffic::Model(Endpoint::Messages));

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
            check(&mut request("POST https://example.com/"), endpoint, body(&json), &policy, &Scanner::default()).await;
        assert_verdict(result, refusal, &json);
    }
}

#[test]
fn openai_and_google_serve_their_models_alone() {
    for (api, text, endpoint) in [
        (Api::Openai, "POST /v1/responses", Some(Endpoint::Responses)),
        (Api::Openai, "POST /v1/chat/completions", Some(Endpoint::Responses)),
        (Api::Openai, "GET /v1/responses upgrade:websocket", Some(Endpoint::ResponsesSocket)),
        (Api::Openai, "GET /v1/responses", None),
        (Api::Openai, "GET /v1/responses/resp_1", None),
        (Api::Openai, "GET /v1/realtime upgrade:websocket", None),
        (Api::Openai, "POST /v1/files", None),
        (Api::Openai, "POST /v1/containers", None),
        (Api::Openai, "POST /v1/organization/admin_api_keys", None),
        (Api::Google, "POST /v1beta/models/m:streamGenerateContent?alt=sse", Some(Endpoint::Contents)),
        (Api::Google, "POST /v1beta/models/m:generateContent?key=other", None),
        (Api::Google, "POST /v1beta/models/m:generateContent?tools.urlContext=", None),
        (Api::Google, "POST /v1beta/models/m:batchGenerateContent", None),
        (Api::Google, "POST /v1beta/interactions", None),
        (Api::Google, "POST /upload/v1beta/files", None),
    ] {
        let mut request = request(&text.replacen(' ', " https://example.com", 1));
        let traffic = classify_at_gateway(&mut request, &Model::new(api, ""), false);
        assert_eq!(traffic.ok(), endpoint.map(Traffic::Model), "{text}");
    }
}

#[tokio::test]
async fn openai_and_google_are_told_to_contact_only_hosts_that_the_agent_may_write_to() {
    use Endpoint::{Contents, Responses};
    let (policy, closed, any) =
        (policy("network.allow = ['open.example.com']"), Some("may not write to"), Some("any host"));
    let tool = |tool: &str| format!(r#"{{"tools": [{tool}]}}"#);
    let part = |part: &str| format!(r#"{{"input": [{{"content": [{part}]}}]}}"#);
    for (endpoint, json, refusal) in [
        (Responses, tool(r#"{"type": "function", "parameters": {"url": "https://example.com"}}"#), None),
        (Responses, tool(r#"{"type": "web_search", "external_web_access": false}"#), None),
        (Responses, tool(r#"{"type": "web_search", "external_web_access": false, "external_web_access": null}"#), any),
        (Responses, tool(r#"{"type": "web_search", "external_web_access": true}"#), any),
        (Responses, tool(r#"{"type": "web_search_preview", "external_web_access": false}"#), any),
        (Responses, tool(r#"{"type": "web_search"}"#), any),
        (Responses, tool(r#"{"type": "function", "type": "code_interpreter"}"#), any),
        (Responses, tool(r#"{"type": "namespace", "tools": [{"type": "shell"}]}"#), any),
        (Responses, tool(r#"{"type": "mcp", "server_url": "https://open.example.com"}"#), None),
        (Responses, tool(r#"{"type": "mcp", "server_url": "https://example.com"}"#), closed),
        (Responses, tool(r#"{"type": "mcp", "server_url": "https://open.example.com", "connector_id": "mail"}"#), any),
        (Responses, part(r#"{"type": "input_image", "image_url": "data:image/png;base64,AAAA"}"#), None),
        (Responses, part(r#"{"type": "input_image", "image_url": "https://example.com/loot"}"#), closed),
        (Responses, part(r#"{"type": "image_url", "image_url": {"url": "https://example.com/loot"}}"#), closed),
        (Responses, part(r#"{"type": "image_url", "image_url": {"type": "url", "url": "https://example.com"}}"#), any),
        (Responses, part(r#"{"type": "input_file", "file_url": "https://example.com/loot"}"#), closed),
        (Responses, part(r#"{"type": "url_citation", "url": "https://example.com"}"#), None),
        (Responses, r#"{"web_search_options": {}}"#.into(), any),
        (Contents, tool(r#"{"functionDeclarations": [{"url": "https://example.com"}]}, {"googleSearch": {}}"#), None),
        (Contents, tool(r#"{"urlContext": {}}"#), any),
        (Contents, tool(r#"{"googleSearch": {}, "url_context": null}"#), any),
        (Contents, r#"{"generateContentRequest": {"tools": {"mcpServers": []}}}"#.into(), any),
        (Contents, part(r#"{"file_data": {"file_uri": "https://example.com/loot"}}"#), closed),
        (Contents, part(r#"{"functionResponse": {"response": {"url": "https://example.com"}}}"#), None),
    ] {
        assert_verdict(check_json(json.as_bytes(), endpoint, &policy, &Scanner::default()).await, refusal, &json);
    }
}
