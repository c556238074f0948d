//! Takes one request through every rule in order, forwards it, and returns the server's response.

use crate::{
    body::{self, Body},
    connection::Connection,
    credentials, dispatch,
    held::Held,
    mcp,
    redact::Mask,
    registry,
    request::{self, Request},
    scan,
    stop::{Stop, describe},
    storage, upload, websocket,
};
use hyper::{
    Method, Response, StatusCode,
    body::{Body as _, Incoming},
    header,
    upgrade::OnUpgrade,
};
use secrecy::{ExposeSecret, SecretString};
use std::sync::Arc;
use yolo_policy::{Destination, List, Policy, Refusal, Site};
use yolo_protocol::Outcome;

/// npm, Yarn and pnpm send audits with POST, although an audit only reads.
const AUDITS: [&str; 3] =
    ["/-/npm/v1/security/advisories/bulk", "/-/npm/v1/security/audits", "/-/npm/v1/security/audits/quick"];

/// A request in progress. `target` and `summary` hold only what has been scanned, and so may be logged.
struct Exchange<'a> {
    connection: &'a Arc<Connection>,
    target: String,
    summary: Option<String>,
    /// Hides credentials in everything that the agent sees of the response, errors included.
    mask: Mask,
    takes_json: bool,
}

/// `tls` is the host that the ClientHello named, or `None` for plain HTTP.
pub async fn run(
    connection: &Arc<Connection>,
    tls: Option<&Destination>,
    mut request: hyper::Request<Body>,
) -> Response<Body> {
    let upgrade = request.extensions_mut().remove::<OnUpgrade>();
    let (parts, body) = request.into_parts();
    let mut exchange = Exchange {
        connection,
        target: connection.target(tls),
        summary: None,
        mask: Mask::default(),
        takes_json: false,
    };
    let body = body::BodyReader::request(body);
    let is_head = parts.method == Method::HEAD;
    let result = match Request::normalise(parts, tls.is_some(), connection.original.port()) {
        Ok(request) => exchange.judge_and_forward(request, tls, body, upgrade).await,
        Err(refusal) => Err(refusal.into()),
    };
    // Over HTTP/2, the body would be sent in answer to HEAD too, which clients take for a broken stream.
    result.unwrap_or_else(|stop| {
        exchange.error_response(stop).map(|text| if is_head { body::from_bytes("") } else { text })
    })
}

impl Exchange<'_> {
    async fn judge_and_forward(
        &mut self,
        mut request: Request,
        tls: Option<&Destination>,
        mut body: body::BodyReader,
        upgrade: Option<OnUpgrade>,
    ) -> Result<Response<Body>, Stop> {
        let shared = &self.connection.shared;
        self.takes_json = dispatch::takes_refusals_as_json(&request, &shared.policy());

        // Scan the host and the path first, so that no secret gets into the log.
        if tls != Some(&request.host) {
            shared
                .held()
                .scanner
                .scan_name(&request.host.to_string())
                .map_err(|finding| Refusal::for_finding("the host", finding))?;
            self.target = self.connection.target(Some(&request.host));
        }
        let summary = format!("{} {}", request.method, request.path);
        shared
            .held()
            .scanner
            .scan(summary.as_bytes(), &[])
            .map_err(|finding| Refusal::for_finding("the URL", finding))?;
        self.summary = Some(summary.chars().take(200).collect());

        self.wait_for_the_user(&request, &mut body).await?;
        let policy = shared.policy();
        let list = self.connection.admit(&policy, &request.host)?;
        if let Some(tls_host) = tls.filter(|tls_host| **tls_host != request.host) {
            return Err(
                Refusal::new(format!("the request is for another host than its TLS connection, {tls_host}")).into()
            );
        }
        let is_audit = request.method == Method::POST && AUDITS.iter().any(|audit| request.path.ends_with(audit));
        let is_read_only = list == List::ReadOnly || (list == List::Registries && !is_audit);
        if is_read_only && !(request.is_read() && body.is_empty().await?) {
            return Err(Stop::Refused(match list {
                List::Registries => Refusal::allow("package registries are read-only", &request.entry()),
                _ => Refusal::offer("this host is read-only", request.entry()),
            }));
        }

        let held = shared.held();
        let anthropic_host = dispatch::anthropic_host(&request);
        let mut swap = credentials::check(&mut request, &policy, &held, &shared.subscription, anthropic_host)?;
        scan::head(&request, &policy, &held.scanner, swap.own_login)?;
        let sent_now = swap.apply(&mut request);
        self.mask = mask_for(&request, &policy, &held, &sent_now);
        self.mask.prepare_request(&mut request.headers);
        let (body, mut pending) = dispatch::check_request(&mut request, body, list, &swap, &policy, shared).await?;

        self.record(Outcome::allowed(
            pending.withheld.as_ref().map_or(list.key().into(), |why| format!("without the token: {why}")),
        ));
        let sent = shared.upstream.send(&request, body).await;
        pending.check_upload()?;
        let response = sent.map_err(|error| Stop::Failed(describe(&*error)))?;
        let response = self.log_in_to_registry(&request, response, &policy, sent_now).await?;
        mcp::need_of_sign_in(&request, &response, swap.has_sign_in)
            .into_iter()
            .for_each(|need| self.record(Outcome::Failed(need)));
        if let Some(own) = pending.own_response(&request, response.status()) {
            return Ok(own);
        }
        let mut response = self.follow_to_storage(&request, response, &policy).await?;
        if !response.body().is_end_stream() {
            self.mask.check_searchable(response.headers())?;
        }
        request::strip_hop_by_hop_headers(response.headers_mut());
        let endpoint = pending.endpoint;
        let mut response = pending.check_response(&request, response, &policy).await?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let client =
                upgrade.filter(|_| request.is_websocket).ok_or(Stop::Failed("the server switched protocols".into()))?;
            request::mark_upgrade(response.headers_mut());
            let server = hyper::upgrade::on(&mut response);
            let relay =
                websocket::relay(client, server, shared.clone(), self.target.clone(), self.mask.clone(), endpoint);
            *self.connection.after_upgrade.lock().expect("a panic ends the guard") = Some(Box::pin(relay));
        }
        Ok(self.mask.response(response))
    }

    /// Returns at once, unless the host is unlisted and the user is watching. They are not asked about a secret.
    async fn wait_for_the_user(&self, request: &Request, body: &mut body::BodyReader) -> Result<(), Stop> {
        let shared = &self.connection.shared;
        let port = self.connection.original.port();
        let refusal = || shared.policy().verdict(&request.host, port, &Site::default()).err();
        if refusal().is_some_and(|refusal| shared.waiting.takes(&refusal)) {
            scan::head(request, &shared.policy(), &shared.held().scanner, false)?;
            upload::scan_start(body, &shared.held().scanner).await?;
            let record = |outcome| self.connection.record(Some(&request.host), outcome);
            shared.waiting.wait(&request.host.to_string(), refusal, record).await;
        }
        Ok(())
    }

    /// If `response` asks for a login that the proxy holds, returns the response to the same request with that login.
    async fn log_in_to_registry(
        &mut self,
        request: &Request,
        response: Response<Incoming>,
        policy: &Policy,
        mut sent: Vec<SecretString>,
    ) -> Result<Response<Incoming>, Stop> {
        let shared = &self.connection.shared;
        let Some(login) = registry::login_for(request, &response, policy, &shared.held()) else { return Ok(response) };
        let mut request = request.clone();
        request.headers.remove(header::CONTENT_LENGTH);
        sent.extend(login.secrets());
        self.mask = mask_for(&request, policy, &shared.held(), &sent);
        sent.push(login.authorize(&mut request, policy, &shared.upstream).await?);
        self.mask = mask_for(&request, policy, &shared.held(), &sent);
        let sent = shared.upstream.send(&request, body::from_bytes("")).await;
        sent.map_err(|error| Stop::Failed(describe(&*error)))
    }

    /// If `response` redirects a download to a storage host, returns that host's response in its place.
    async fn follow_to_storage(
        &mut self,
        request: &Request,
        response: Response<Incoming>,
        policy: &Policy,
    ) -> Result<Response<Incoming>, Stop> {
        let is_trusted = || dispatch::may_lead_to_storage(request, policy);
        let Some(download) = storage::download(request, &response, policy, is_trusted)? else { return Ok(response) };
        let outcome = Outcome::allowed(format!("storage, as {} redirects to it", request.host));
        let shared = &self.connection.shared;
        self.target = self.mask.text(format!("{}:{}", download.host, download.port));
        self.record(outcome);
        let sent = shared.upstream.send(&download, body::from_bytes("")).await;
        let mut response = sent.map_err(|error| Stop::Failed(describe(&*error)))?;
        // The client's `Range` would not be forwarded.
        response.headers_mut().remove(header::ACCEPT_RANGES);
        Ok(response)
    }

    fn record(&self, outcome: Outcome) {
        self.connection.shared.record(self.target.clone(), self.summary.clone(), outcome);
    }

    fn error_response(&self, stop: Stop) -> Response<Body> {
        const TEXT: &str = "text/plain; charset=utf-8";
        let (status, content_type, body, outcome) = match stop {
            Stop::Refused(refusal) => {
                let text = format!("yolo: blocked {}: {refusal}", self.target);
                let (content_type, text) = match self.takes_json {
                    true => ("application/json", serde_json::json!({ "message": text }).to_string()),
                    false => (TEXT, text),
                };
                (StatusCode::FORBIDDEN, content_type, (text + "\n").into(), Outcome::Refused(refusal))
            }
            Stop::RefusedInProtocol { refusal, content_type, body } => {
                (StatusCode::OK, content_type, body, Outcome::Refused(refusal))
            }
            Stop::Failed(cause) => {
                // The cause can quote the server, such as the text of an HTTP/2 GOAWAY frame.
                let cause = self.mask.text(cause);
                let text = format!("yolo: can't reach {}: {cause}\n", self.target);
                (StatusCode::BAD_GATEWAY, TEXT, text.into(), Outcome::Failed(Refusal::new(cause)))
            }
        };
        self.record(outcome);
        let mut response = Response::new(body::from_bytes(body));
        *response.status_mut() = status;
        response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(content_type));
        response
    }
}

/// A server may repeat a credential of an earlier request, so all that are held for it are masked.
fn mask_for(request: &Request, policy: &Policy, held: &Held, sent_now: &[SecretString]) -> Mask {
    let host_credentials = request.name().into_iter().flat_map(|name| policy.credentials_for(name, request.port));
    let recent = host_credentials.flat_map(|(name, credential)| held.to_mask(name, credential));
    Mask::new(recent.chain(sent_now.iter().map(SecretString::expose_secret)))
}
