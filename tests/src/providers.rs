//! Mocks of OpenAI's and Google's APIs. To a prompt `RUN: COMMAND` each calls the agent's shell tool, then repeats the result.
//! The prompt `FAIL NOW` gets an error.

use crate::{
    Bed, SERVICES,
    web::{Received, Response, response},
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};
use std::{
    sync::atomic::{AtomicU32, Ordering::Relaxed},
    time::UNIX_EPOCH,
};

pub const OPENAI: &str = "api.openai.com";
pub const CHATGPT: &str = "chatgpt.com";
pub const SIGN_IN: &str = "auth.openai.com";
pub const GOOGLE: &str = "generativelanguage.googleapis.com";
pub const OPENAI_KEY: &str = concat!("sk-proj-", "made-up-for-the-tests-0123456789abcdef");
pub const GOOGLE_KEY: &str = concat!("AIza", "made-up-for-the-tests-0123456789abc");

pub fn serve(bed: &Bed) {
    for host in [OPENAI, CHATGPT, SIGN_IN, GOOGLE] {
        bed.resolver.set(host, &[SERVICES]);
    }
    bed.web.site(OPENAI, |request| match request.line().as_str() {
        _ if request.header("authorization") != format!("Bearer {OPENAI_KEY}") => response(401, "text/plain", ""),
        _ if is_to_fail(&request.body) => response(400, "application/json", error().to_string()),
        "POST /v1/responses" => stream(responses(&request.body)),
        "POST /v1/chat/completions" => stream(chat(&request.body)),
        _ => response(404, "application/json", "{}"),
    });
    for host in [OPENAI, CHATGPT] {
        bed.web.socket(host, |message| {
            let events = if is_to_fail(message) { vec![error()] } else { responses(message) };
            events.iter().map(Value::to_string).collect()
        });
    }
    bed.web.site(CHATGPT, chatgpt);
    let tokens_made = AtomicU32::new(0);
    bed.web.site(SIGN_IN, move |request| sign_in(request, &tokens_made));
    bed.web.site(GOOGLE, google);
}

pub fn refresh_token(number: u32) -> String {
    format!("rt_{}{number}", concat!("Zq8vK2mXw7", "Lp4TnB9sYd3HfR6"))
}

/// The end of an access token.
pub fn signature(number: u32) -> String {
    format!("made-up-signature-{number}")
}

/// The first access token is due for a refresh at once. Each refresh token works once.
fn sign_in(request: &Received, tokens_made: &AtomicU32) -> Response {
    let (body, last) = (String::from_utf8_lossy(&request.body), tokens_made.load(Relaxed));
    let answer = match request.path.as_str() {
        "/api/accounts/deviceauth/usercode" => {
            json!({ "device_auth_id": "a", "user_code": "ABCD-1234", "interval": "1" })
        }
        "/api/accounts/deviceauth/token" => {
            json!({ "authorization_code": "a", "code_challenge": "b", "code_verifier": refresh_token(0) })
        }
        "/oauth/token" if body.contains(&refresh_token(last)) => {
            let number = tokens_made.fetch_add(1, Relaxed) + 1;
            let expiry = UNIX_EPOCH.elapsed().unwrap().as_secs() + if number == 1 { 100 } else { 3600 };
            let account =
                json!({ "chatgpt_account_id": "account", "chatgpt_user_id": "user", "chatgpt_plan_type": "plus" });
            let claims = json!({ "exp": expiry, "https://api.openai.com/auth": account }).to_string();
            let token = format!("e30.{}.{}", BASE64_URL_SAFE_NO_PAD.encode(claims), signature(number));
            json!({ "id_token": token, "access_token": token, "refresh_token": refresh_token(number) })
        }
        _ => return response(401, "application/json", "{}"),
    };
    response(200, "application/json", answer.to_string())
}

fn chatgpt(request: &Received) -> Response {
    let account = json!({ "id": "account", "workspace_backend_origin": "NO_CONSTRAINT", "account_routing_override": "NO_CONSTRAINT" });
    match request.path.split('?').next().unwrap() {
        _ if !request.header("authorization").contains("made-up-signature") => response(401, "text/plain", ""),
        "/backend-api/wham/accounts/check" => {
            response(200, "application/json", json!({ "accounts": [account] }).to_string())
        }
        "/backend-api/codex/models" => response(200, "application/json", r#"{"models": []}"#),
        _ => response(404, "application/json", "{}"),
    }
}

fn is_to_fail(body: &[u8]) -> bool {
    let text = String::from_utf8_lossy(body);
    text.rsplit_once("FAIL NOW").is_some_and(|(_, after)| !after.contains("RUN: "))
}

fn error() -> Value {
    json!({ "type": "error", "status": 400, "error": { "type": "invalid_request_error", "message": "made to fail" } })
}

fn stream(events: Vec<Value>) -> Response {
    let event = |event: &Value| match event["type"].as_str() {
        Some(kind) => format!("event: {kind}\ndata: {event}\n\n"),
        None => format!("data: {event}\n\n"),
    };
    response(200, "text/event-stream", String::from_iter(events.iter().map(event)))
}

enum Turn {
    Say(String),
    Run(String),
}

/// `last` is the last item of the conversation. The agents wrap a prompt and a result in their own ways, so a result is what
/// the command has printed between `<<` and `>>`.
fn turn(last: &Value, is_result: bool, has_tools: bool) -> Turn {
    fn texts(value: &Value) -> Vec<&str> {
        match value {
            Value::String(text) => vec![text],
            Value::Array(items) => items.iter().flat_map(texts).collect(),
            Value::Object(fields) => fields.values().flat_map(texts).collect(),
            _ => Vec::new(),
        }
    }
    let texts = texts(last);
    let result = texts.iter().find_map(|text| Some(text.rsplit_once("<<")?.1.split_once(">>")?.0));
    match texts.iter().find_map(|text| text.split_once("RUN: ")?.1.lines().next()) {
        _ if is_result => Turn::Say(format!("RESULT: {}", result.map_or(texts.concat(), str::to_owned))),
        Some(command) if has_tools => Turn::Run(format!("printf '<<%s>>' \"$({})\"", command.trim_end_matches('"'))),
        _ => Turn::Say("NOTED".to_owned()),
    }
}

fn last_of(list: &Value, is_wanted: impl Fn(&Value) -> bool) -> &Value {
    list.as_array().into_iter().flatten().rfind(|item| is_wanted(item)).unwrap_or(&Value::Null)
}

fn responses(body: &[u8]) -> Vec<Value> {
    let (id, body) = (fastrand::u32(..), serde_json::from_slice::<Value>(body).unwrap_or_default());
    let last = last_of(&body["input"], |item| item["role"] == "user" || item.get("output").is_some());
    let is_opencode = body["tools"].to_string().contains("\"name\":\"bash\"");
    let is_title = body["input"].to_string().contains("title generator");
    let mut events = Vec::new();
    let item = match turn(last, last.get("output").is_some(), !is_title) {
        Turn::Run(command) => {
            let (name, arguments) = match is_opencode {
                true => ("bash", json!({ "command": command, "description": "Run it" })),
                false => ("exec_command", json!({ "cmd": command })),
            };
            json!({ "type": "function_call", "id": format!("fc_{id}"), "call_id": format!("call_{id}"), "name": name,
                "arguments": arguments.to_string(), "status": "completed" })
        }
        Turn::Say(text) => {
            let id = format!("msg_{id}");
            events
                .push(json!({ "type": "response.output_text.delta", "item_id": id, "output_index": 0, "delta": text }));
            json!({ "type": "message", "id": id, "role": "assistant", "content": [{ "type": "output_text", "text": text }] })
        }
    };
    let mut empty = item.clone();
    empty["content"] = json!([]);
    let usage = json!({ "input_tokens": 1, "output_tokens": 1, "total_tokens": 2 });
    let whole = json!({ "id": format!("resp_{id}"), "created_at": 1, "model": body["model"], "usage": usage });
    events.insert(0, json!({ "type": "response.output_item.added", "output_index": 0, "item": empty }));
    events.push(json!({ "type": "response.output_item.done", "output_index": 0, "item": item }));
    // Codex warms a connection up with a request for no output.
    events.retain(|_| body["generate"] != false);
    events.insert(0, json!({ "type": "response.created", "response": whole }));
    events.push(json!({ "type": "response.completed", "response": whole }));
    events
}

fn chat(body: &[u8]) -> Vec<Value> {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let last = last_of(&body["messages"], |_| true);
    let (delta, reason) = match turn(last, last["role"] == "tool", body.get("tools").is_some()) {
        Turn::Run(command) => {
            let arguments = json!({ "command": command, "is_background": false }).to_string();
            let function = json!({ "name": "run_shell_command", "arguments": arguments });
            (
                json!({ "tool_calls": [{ "index": 0, "id": "call", "type": "function", "function": function }] }),
                "tool_calls",
            )
        }
        Turn::Say(text) => (json!({ "content": text }), "stop"),
    };
    vec![json!({ "id": "chat", "choices": [{ "index": 0, "delta": delta, "finish_reason": reason }] })]
}

fn google(request: &Received) -> Response {
    if request.header("x-goog-api-key") != GOOGLE_KEY {
        return response(401, "text/plain", "");
    }
    if is_to_fail(&request.body) {
        return response(400, "application/json", error().to_string());
    }
    let body: Value = serde_json::from_slice(&request.body).unwrap_or_default();
    let last = last_of(&body["contents"], |_| true);
    let is_result = last["parts"][0].get("functionResponse").is_some();
    let part = match turn(last, is_result, body["tools"].to_string().contains("run_shell_command")) {
        // Gemini CLI asks a model which model to use.
        _ if body["generationConfig"]["responseMimeType"] == "application/json" => {
            json!({ "text": json!({ "complexity_reasoning": "", "complexity_score": 1 }).to_string() })
        }
        Turn::Run(command) => {
            json!({ "functionCall": { "name": "run_shell_command", "args": { "command": command } } })
        }
        Turn::Say(text) => json!({ "text": text }),
    };
    let answer = json!({ "candidates": [{ "content": { "role": "model", "parts": [part] }, "finishReason": "STOP" }] });
    if request.path.contains("stream") {
        stream(vec![answer])
    } else {
        response(200, "application/json", answer.to_string())
    }
}
