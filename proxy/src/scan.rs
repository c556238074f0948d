//! Runs the secret scan over what is in memory: a request's head, or a body that a rule has read whole.

use crate::request::Request;
use hyper::header;
use yolo_policy::{Policy, Refusal};
use yolo_secrets::{Finding, Kind, Place, Scan, Scanner};

/// A header or parameter that is meant for a credential has a name that ends with one of these.
const CREDENTIAL_ENDINGS: [&str; 6] = ["auth", "cookie", "credential", "key", "secret", "token"];
const SIGNATURES: [&str; 2] = ["x-amz-signature", "signature"];
/// In a signed URL these name the signer's key, which is no secret of the user's.
const SIGNERS: [&str; 3] = ["x-amz-credential", "awsaccesskeyid", "x-amz-security-token"];

/// Scans the query and the headers. `own_login` says that the `Authorization` header has the user's subscription token,
/// and that the request is for the model.
pub fn head(request: &Request, policy: &Policy, scanner: &Scanner, own_login: bool) -> Result<(), Refusal> {
    let mut findings = Vec::new();
    let allowed_kinds = |is_authorization| own_kinds(request, policy, is_authorization);
    let mut scan = |place, text: &[u8], exempt: &[Kind]| {
        if let Err(finding) = scanner.scan(text, exempt) {
            findings.push((place, finding));
        }
    };

    let is_signed = request.parameters().any(|(name, _)| SIGNATURES.contains(&name.as_str()));
    let mut signers = Vec::new();
    let mut credentials = Vec::new();
    let mut others = Vec::new();
    for (name, pair) in request.parameters() {
        if is_signed && SIGNERS.contains(&name.as_str()) {
            signers.push(pair);
        } else if is_for_a_credential(&name) {
            credentials.push(pair);
        } else {
            others.push(pair);
        }
    }
    scan("the URL", signers.join("&").as_bytes(), &[Kind::Aws]);
    scan("the URL", others.join("&").as_bytes(), &[]);
    if !credentials.is_empty() {
        scan("the URL", credentials.join("&").as_bytes(), &allowed_kinds(false));
    }

    // A NUL keeps two headers from being read as one run of base64.
    let mut names = String::new();
    let mut others = Vec::new();
    for (name, value) in &request.headers {
        names.extend([name.as_str(), "\0"]);
        if [header::AUTHORIZATION, header::COOKIE].contains(name) {
            let mut exempt = allowed_kinds(name == header::AUTHORIZATION);
            // A session cookie looks like a password, but only returns to the server that set it.
            exempt.push(Kind::Assignment);
            if own_login {
                exempt.push(Kind::Anthropic);
            }
            scan("a header", value.as_bytes(), &exempt);
        } else if is_for_a_credential(name.as_str()) {
            scan("a header", value.as_bytes(), &allowed_kinds(false));
        } else {
            others.extend_from_slice(value.as_bytes());
            others.push(0);
        }
    }
    scan("a header", &others, &[]);
    if let Err(finding) = scanner.scan_name(&names) {
        findings.push(("a header", finding));
    }
    if findings.is_empty() { Ok(()) } else { Err(Refusal::for_findings(&findings)) }
}

/// In any other header or parameter, a service may store a token as text, where another of its users can read it.
fn is_for_a_credential(name: &str) -> bool {
    let is_stored = name.contains("-meta-") || name.contains("idempotency");
    !is_stored && CREDENTIAL_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// The kinds of token that may go to the request's host, because it is their own service.
fn own_kinds(request: &Request, policy: &Policy, is_authorization: bool) -> Vec<Kind> {
    let takes_any = |name: &&_| request.is_tls && policy.credentials_for(name, request.port).next().is_none();
    let Some(name) = request.name().filter(takes_any) else { return Vec::new() };
    let is_registry = policy.is_registry(&request.host);
    yolo_secrets::kinds_allowed_at(Place { host: name.as_str(), is_registry, is_authorization })
}

/// Scans a buffer in chunks and yields between them, because the proxy has one thread and a small chunk may inflate to
/// a lot.
pub async fn in_memory(bytes: &[u8], scanner: &Scanner) -> Result<(), Finding> {
    let mut scan = Scan::new(&[]);
    for chunk in bytes.chunks(32 << 10) {
        scan.feed(scanner, chunk, false);
        tokio::task::yield_now().await;
    }
    scan.push(scanner, &[], true)
}
