//! Mocks of the gateways and clouds that serve the model. Each checks the credential as its service does, and then
//! answers as the mock of Anthropic's API would.

use crate::{
    Bed, SERVICES, anthropic,
    web::{Received, Response, response},
};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::json;
use sha2::{Digest, Sha256};

pub const AWS_REGION: &str = "eu-west-1";
pub const BEDROCK: &str = "bedrock-runtime.eu-west-1.amazonaws.com";
pub const BEDROCK_CONTROL: &str = "bedrock.eu-west-1.amazonaws.com";
pub const VERTEX: &str = "us-east5-aiplatform.googleapis.com";
pub const FOUNDRY: &str = "mine.services.ai.azure.com";
/// Its id, its secret and its session token.
pub const AWS_KEY: [&str; 3] = ["made-up-aws-key-id", "made-up/aws+secret-of-the-user", "made-up-aws-session-token=="];
/// Bedrock's API key, and the token or key of each other mock.
pub const TOKEN: &str = "made-up-token-for-the-model";

fn serve(bed: &Bed, host: &str, site: impl Fn(&Received) -> Response + Send + Sync + 'static) {
    bed.resolver.set(host.split(':').next().unwrap(), &[SERVICES]);
    bed.web.site(host, site);
}

fn error(status: u16, message: &str) -> Response {
    response(status, "application/json", json!({ "message": message, "error": { "message": message } }).to_string())
}

fn path(request: &Received) -> &str {
    request.path.split('?').next().unwrap()
}

pub fn has_token(request: &Received) -> bool {
    request.header("authorization").strip_prefix("Bearer ") == Some(TOKEN)
}

/// A gateway that has the Messages API below `/claude`.
pub fn gateway(bed: &Bed, host: &str, accepts: impl Fn(&Received) -> bool + Send + Sync + 'static) {
    serve(bed, host, move |request| match path(request) {
        _ if !accepts(request) => error(401, "the gateway does not know this key"),
        "/claude/v1/messages" => anthropic::stream(request),
        _ => error(404, "no such route"),
    });
}

/// Its user has the project `mine`.
pub fn vertex(bed: &Bed) {
    const MODELS: &str = "/v1/projects/mine/locations/us-east5/publishers/anthropic/models/";
    serve(bed, VERTEX, |request| match path(request).strip_prefix(MODELS) {
        _ if !has_token(request) => error(401, "Request had invalid authentication credentials."),
        Some(call) if call.ends_with(":streamRawPredict") => anthropic::stream(request),
        Some(call) if call.ends_with(":rawPredict") => whole_message(),
        _ => error(404, "no such model"),
    });
}

pub fn foundry(bed: &Bed) {
    serve(bed, FOUNDRY, |request| match path(request) {
        _ if !has_token(request) && request.header("x-api-key") != TOKEN => error(401, "Access denied"),
        "/anthropic/v1/messages" => anthropic::stream(request),
        _ => error(404, "Resource not found"),
    });
}

/// It takes `TOKEN`, or a signature by `AWS_KEY`.
pub fn bedrock(bed: &Bed) {
    for host in [BEDROCK, BEDROCK_CONTROL] {
        serve(bed, host, |request| match path(request).rsplit('/').next().unwrap() {
            _ if !has_token(request) && check_signature(request).is_none() => {
                error(403, "The signature does not match.")
            }
            "inference-profiles" => response(200, "application/json", r#"{"inferenceProfileSummaries": []}"#),
            "invoke" | "count-tokens" => whole_message(),
            "invoke-with-response-stream" => {
                let frames = anthropic::events(request).map(|event| event_frame(&event.to_string()));
                response(200, "application/vnd.amazon.eventstream", frames.concat())
            }
            _ => error(404, "UnknownOperationException"),
        });
    }
}

/// IAM Identity Center's portal, which gives `AWS_KEY` for the access token of `aws sso login`.
pub fn aws_portal(bed: &Bed, access_token: &'static str) {
    serve(bed, &format!("portal.sso.{AWS_REGION}.amazonaws.com"), move |request| {
        if request.header("x-amz-sso_bearer_token") != access_token {
            return error(401, "Session token not found or invalid");
        }
        let [id, secret, token] = AWS_KEY;
        let key =
            json!({ "accessKeyId": id, "secretAccessKey": secret, "sessionToken": token, "expiration": 4e12 as u64 });
        response(200, "application/json", json!({ "roleCredentials": key }).to_string())
    });
}

/// AWS's token service, which knows the session token of `AWS_KEY` alone.
pub fn aws_sts(bed: &Bed) {
    serve(bed, &format!("sts.{AWS_REGION}.amazonaws.com"), |request| {
        let (status, xml) = match request.header("x-amz-security-token") == AWS_KEY[2] {
            true => (200, "<GetCallerIdentityResponse><GetCallerIdentityResult/></GetCallerIdentityResponse>"),
            false => (403, "<ErrorResponse><Error><Code>ExpiredToken</Code></Error></ErrorResponse>"),
        };
        response(status, "text/xml", xml)
    });
}

/// Claude Code asks for one to see whether a model is there.
fn whole_message() -> Response {
    let (content, usage) =
        (json!([{ "type": "text", "text": "NOTED" }]), json!({ "input_tokens": 1, "output_tokens": 1 }));
    let message = json!({ "type": "message", "role": "assistant", "content": content, "stop_reason": "end_turn", "usage": usage });
    response(200, "application/json", message.to_string())
}

/// One message of AWS's event stream: its lengths, their checksum, its headers, its payload, and a checksum of it all.
fn event_frame(event: &str) -> Vec<u8> {
    let mut headers = Vec::new();
    for (name, value) in [(":event-type", "chunk"), (":content-type", "application/json"), (":message-type", "event")] {
        headers.extend([&[name.len() as u8], name.as_bytes(), &[7, 0, value.len() as u8], value.as_bytes()].concat());
    }
    let payload = json!({ "bytes": BASE64_STANDARD.encode(event) }).to_string();
    let with_checksum = |bytes: Vec<u8>| {
        let mut checksum = flate2::Crc::new();
        checksum.update(&bytes);
        [&bytes[..], &checksum.sum().to_be_bytes()].concat()
    };
    let lengths = [16 + headers.len() + payload.len(), headers.len()].map(|length| (length as u32).to_be_bytes());
    with_checksum([with_checksum(lengths.concat()), headers, payload.into()].concat())
}

/// Signature Version 4, computed from what has arrived. It shares no code with the crate that the proxy signs with.
fn check_signature(request: &Received) -> Option<()> {
    let [id, secret, session_token] = AWS_KEY;
    let fields = request.header("authorization").strip_prefix("AWS4-HMAC-SHA256 ")?;
    let field = |name| fields.split(',').find_map(|field| field.trim().strip_prefix(name)?.strip_prefix('='));
    let time = request.header("x-amz-date");
    let scope = format!("{}/{AWS_REGION}/bedrock/aws4_request", time.get(..8)?);
    let signed: Vec<_> = field("SignedHeaders")?.split(';').collect();
    let mut must_be_signed = request.headers.keys().map(|name| name.as_str()).filter(|name| name.starts_with("x-amz-"));
    let is_complete = signed.contains(&"host") && must_be_signed.all(|name| signed.contains(&name));

    let value = |name: &str| if name == "host" { &request.host } else { request.header(name) };
    let headers: String = signed.iter().map(|name| format!("{name}:{}\n", value(name).trim())).collect();
    let mut query: Vec<_> = request.path.split_once('?').map_or("", |(_, query)| query).split('&').collect();
    query.sort();
    // The path is encoded once more than it was sent.
    let is_unreserved = |c: char| c.is_ascii_alphanumeric() || "/-_.~".contains(c);
    let encode = |c: char| if is_unreserved(c) { c.to_string() } else { format!("%{:02X}", c as u8) };
    let path: String = path(request).chars().map(encode).collect();
    let body = Sha256::digest(&request.body);
    let canonical =
        format!("{}\n{path}\n{}\n{headers}\n{}\n{body:x}", request.method, query.join("&"), signed.join(";"));

    let to_sign = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{:x}", Sha256::digest(canonical));
    let signature = scope.split('/').chain([&*to_sign]).fold(format!("AWS4{secret}").into_bytes(), hmac);
    let signature: String = signature.iter().map(|byte| format!("{byte:02x}")).collect();
    let is_users =
        field("Credential")? == format!("{id}/{scope}") && request.header("x-amz-security-token") == session_token;
    (is_complete && is_users && field("Signature")? == signature).then_some(())
}

/// HMAC-SHA256, for a key of up to 64 bytes.
fn hmac(mut key: Vec<u8>, text: &str) -> Vec<u8> {
    key.resize(64, 0);
    let padded = |with: u8| Sha256::new_with_prefix(Vec::from_iter(key.iter().map(|byte| byte ^ with)));
    padded(0x5c).chain_update(padded(0x36).chain_update(text).finalize()).finalize().to_vec()
}
