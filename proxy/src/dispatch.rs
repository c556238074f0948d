//! Decides which service's rules a request gets, and calls them.
//!
//! A service is a module, which is told what part the request's host plays in it. To add one, find its hosts in
//! `service`, give it a variant of `Rules`, and choose that in `pick`.

use crate::{
    anthropic::{self, Traffic},
    body::{self, Body, BodyReader},
    credentials::Swap,
    git::{self, Push},
    github, gitlab, go, model, registry,
    request::Request,
    shared::Shared,
    stop::Stop,
    upload,
};
use hyper::{Response, StatusCode, body::Incoming};
use std::sync::Arc;
use tokio::sync::oneshot;
use yolo_policy::{ANTHROPIC_API, Endpoint, GitApi, List, Policy, Refusal, Variable};
use yolo_secrets::Kind;

enum Service {
    Anthropic(anthropic::Host),
    GitHub(github::Place),
    GitLab,
}

/// Anthropic's and GitHub's hosts are known by name, on any port. The policy names the others: gateways, git hosts and registries.
fn service(request: &Request, policy: &Policy) -> Option<Service> {
    let is_gitlab = || policy.git_api(request.name()?, request.port).filter(|(api, _)| *api == GitApi::GitLab);
    (anthropic_host(request).map(Service::Anthropic))
        .or_else(|| github::Place::of(request, policy).map(Service::GitHub))
        .or_else(|| is_gitlab().map(|_| Service::GitLab))
}

/// The rules that judge a request and its body. If several fit, it gets the first.
#[derive(Debug, PartialEq)]
pub enum Rules {
    /// A push, to any host.
    Push(Push),
    GitHub(github::Place),
    GitLab,
    /// The request has this credential, which is for another git host of the project's.
    GitHost(Variable),
    Model(Endpoint),
    /// The secret scan alone, which lets these kinds pass.
    Scan(&'static [Kind]),
}

/// What the model's rules or git's refuse by the request's head is refused here, whichever rules come first.
pub fn pick(request: &mut Request, policy: &Policy, swap: &Swap) -> Result<Rules, Refusal> {
    let service = service(request, policy);
    let traffic = match (anthropic::gateway_for(request, policy), &service) {
        (Some(model), _) => model::classify_at_gateway(request, model, swap.is_for_another_service())?,
        (None, Some(Service::Anthropic(host))) => anthropic::classify(request, *host)?,
        (None, _) if swap.signs_in => Traffic::Other { exempt: &[Kind::Assignment] },
        (None, _) => Traffic::Other { exempt: &[] },
    };
    if swap.is_for_another_service() || matches!(traffic, Traffic::Model(_)) {
        request.call_users_machine_localhost();
    }
    Ok(match (git::classify(request, policy)?, service, &swap.only_for_git, traffic) {
        (Some(push), Some(Service::GitHub(_)), ..) => github::check_token(request).map(|()| Rules::Push(push))?,
        (Some(push), ..) => Rules::Push(push),
        (None, Some(Service::GitHub(place)), ..) => Rules::GitHub(place),
        (None, Some(Service::GitLab), ..) => Rules::GitLab,
        (None, _, Some(credential), _) => Rules::GitHost(credential.clone()),
        (None, _, None, Traffic::Model(endpoint)) => Rules::Model(endpoint),
        (None, _, None, Traffic::Other { exempt }) => Rules::Scan(exempt),
    })
}

/// What the rules have left to say once the server answers.
#[derive(Default)]
pub struct Pending {
    /// Why the request goes without the user's token, if that was taken out.
    pub withheld: Option<Refusal>,
    /// The model's endpoint, whose rules then judge a WebSocket's messages too.
    pub endpoint: Option<Endpoint>,
    late_stop: Option<oneshot::Receiver<Stop>>,
    if_not_cached: Option<Refusal>,
    is_advertisement: bool,
}

/// Returns the body to forward. `list` is the one that allows the host.
pub async fn check_request(
    request: &mut Request,
    body: BodyReader,
    list: List,
    swap: &Swap,
    policy: &Policy,
    shared: &Arc<Shared>,
) -> Result<(Body, Pending), Stop> {
    let rules = pick(request, policy, swap)?;
    let mut pending = Pending { is_advertisement: rules == Rules::Push(Push::Advertisement), ..Pending::default() };
    let checked;
    match rules {
        Rules::Push(Push::Advertisement) => {
            (checked, pending.late_stop) = upload::scan(request, body, shared, &[]).await?
        }
        Rules::Push(Push::Update) => checked = git::check(request, body, policy, shared).await?,
        Rules::GitHub(place) => {
            (checked, pending.withheld) = github::check(request, &place, body, policy, shared).await?
        }
        Rules::GitLab => (checked, pending.withheld) = gitlab::check(request, body, policy, shared).await?,
        Rules::GitHost(credential) => checked = git::api::check(request, body, &credential, shared).await?,
        Rules::Model(endpoint) => {
            let bytes = model::check(request, endpoint, body, policy, &shared.held().scanner).await?;
            if let Some(signer) = &swap.signer {
                signer.sign(request, &bytes).map_err(|error| Stop::Failed(format!("can't sign it: {error}")))?;
            }
            (checked, pending.endpoint) = (body::from_bytes(bytes), Some(endpoint));
        }
        Rules::Scan(exempt) => (checked, pending.late_stop) = upload::scan(request, body, shared, exempt).await?,
    }
    // Any registry may have images or be a Go mirror, so these rules come on top of the others.
    if list > List::Allow && policy.is_registry(&request.host) {
        registry::hide_client(request);
        pending.if_not_cached = go::check(request, policy, &shared.go_mirrors, &shared.upstream).await?;
    }
    Ok((checked, pending))
}

impl Pending {
    /// Fails if the scan has stopped the body part of the way through.
    pub fn check_upload(&mut self) -> Result<(), Stop> {
        self.late_stop.take().and_then(|mut late| late.try_recv().ok()).map_or(Ok(()), Err)
    }

    /// The proxy's own response, if that takes the place of the server's.
    pub fn own_response(&self, request: &Request, status: StatusCode) -> Option<Response<Body>> {
        go::explain_miss(request, status, self.if_not_cached.as_ref()?)
    }

    /// `request` is as it was forwarded.
    pub async fn check_response(
        self,
        request: &Request,
        response: Response<Incoming>,
        policy: &Policy,
    ) -> Result<Response<Body>, Stop> {
        match service(request, policy) {
            _ if self.is_advertisement && response.status() == StatusCode::OK => {
                git::amend_advertisement(response).await
            }
            Some(Service::GitHub(place)) => {
                github::check_response(request, &place, self.withheld, response, policy).await
            }
            Some(Service::GitLab) => gitlab::check_response(request, self.withheld, response).await,
            _ => Ok(response.map(body::boxed)),
        }
    }
}

/// Whether the proxy follows this request's redirect to a storage host.
pub fn may_lead_to_storage(request: &Request, policy: &Policy) -> bool {
    policy.is_registry(&request.host)
        || match service(request, policy) {
            Some(Service::GitHub(place)) => github::rest::is_download(&place.as_public(request), place.host),
            Some(Service::GitLab) => gitlab::is_download(request),
            _ => false,
        }
}

/// A subscription's token is judged with the credentials, before any rules are picked.
pub fn anthropic_host(request: &Request) -> Option<anthropic::Host> {
    let hosts = [(ANTHROPIC_API, anthropic::Host::Api), (anthropic::SIGN_IN, anthropic::Host::SignIn)];
    hosts.into_iter().find(|(name, _)| request.is_for(name)).map(|(_, host)| host)
}

/// gh and glab show an error's text only from their API's JSON.
pub fn takes_refusals_as_json(request: &Request, policy: &Policy) -> bool {
    match service(request, policy) {
        Some(Service::GitHub(place)) => place.host == github::Host::Api,
        Some(Service::GitLab) => request.path.starts_with("/api/"),
        _ => false,
    }
}

#[cfg(test)]
mod tests;
