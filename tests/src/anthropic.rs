//! A mock of the Messages API. To a prompt `RUN: COMMAND` it answers with a Bash tool call, then repeats the result.

use crate::{
    Bed, SERVICES,
    subscription::Subscription,
    web::{Received, Response, response},
};
use flate2::read::GzDecoder;
use serde_json::{Value, json};

pub const HOST: &str = "api.anthropic.com";
pub const SIGN_IN: &str = "platform.claude.com";
/// Made-up keys are written in pieces, so that this repository passes yolo's own secret scan.
pub const KEY: &str = concat!("sk-ant-", "api03-made-up-for-the-tests-0123456789abcdef");

pub fn serve(bed: &Bed) -> Subscription {
    let subscription = Subscription::default();
    bed.resolver.set(SIGN_IN, &[SERVICES]);
    for host in [HOST, SIGN_IN] {
        let subscription = subscription.clone();
        bed.web.site(host, move |request| subscription.respond(request).unwrap_or_else(|| respond(request)));
    }
    subscription
}

/// The text of each conversation that the model was sent.
pub fn conversations(bed: &Bed) -> Vec<String> {
    let requests = bed.web.received(HOST).into_iter().filter(is_turn);
    requests.map(|request| body(&request).to_string()).collect()
}

fn is_turn(request: &Received) -> bool {
    request.path.split('?').next() == Some("/v1/messages")
}

fn body(request: &Received) -> Value {
    if request.headers.get("content-encoding").is_some_and(|encoding| encoding == "gzip") {
        serde_json::from_reader(GzDecoder::new(&request.body[..]))
    } else {
        serde_json::from_slice(&request.body)
    }
    .unwrap_or_default()
}

fn respond(request: &Received) -> Response {
    if !is_turn(request) {
        return response(if request.path.ends_with("/hello") { 200 } else { 404 }, "application/json", "{}");
    }
    stream(request)
}

/// The model's answer, as server-sent events.
pub(crate) fn stream(request: &Received) -> Response {
    let events = events(request).map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap()));
    response(200, "text/event-stream", events.concat())
}

pub(crate) fn events(request: &Received) -> [Value; 6] {
    let body = body(request);
    let last = body["messages"].as_array().into_iter().flatten().rfind(|message| message["role"] == "user");
    let content = last.map_or(&Value::Null, |message| &message["content"]);
    let blocks = content.as_array().cloned().unwrap_or_else(|| vec![json!({ "text": content })]);
    let result = blocks.iter().find(|block| block["type"] == "tool_result");
    let command = blocks.iter().rev().find_map(|block| block["text"].as_str()?.strip_prefix("RUN: "));
    let text = |text: String| {
        (json!({ "type": "text", "text": "" }), json!({ "type": "text_delta", "text": text }), "end_turn")
    };
    let (block, delta, stop_reason) = match (result, command) {
        (Some(result), _) => text(format!("RESULT: {}", result["content"].as_str().unwrap_or_default())),
        (None, Some(command)) => (
            json!({ "type": "tool_use", "id": format!("toolu_{}", request.body.len()), "name": "Bash", "input": {} }),
            json!({ "type": "input_json_delta", "partial_json": json!({ "command": command }).to_string() }),
            "tool_use",
        ),
        (None, None) => text("NOTED".to_owned()),
    };
    let usage = json!({ "input_tokens": 1, "output_tokens": 1 });
    let id = format!("msg_{}", request.body.len());
    let message = json!({ "id": id, "type": "message", "role": "assistant", "model": body["model"], "content": [], "usage": usage });
    [
        json!({ "type": "message_start", "message": message }),
        json!({ "type": "content_block_start", "index": 0, "content_block": block }),
        json!({ "type": "content_block_delta", "index": 0, "delta": delta }),
        json!({ "type": "content_block_stop", "index": 0 }),
        json!({ "type": "message_delta", "delta": { "stop_reason": stop_reason }, "usage": usage }),
        json!({ "type": "message_stop" }),
    ]
}
