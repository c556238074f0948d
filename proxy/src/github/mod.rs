//! The rules for GitHub, apart from pushes. Every read may be forwarded, but has the user's token only if it is about a
//! listed repository. A short list of writes is allowed, in those repositories alone.

mod access;
pub mod graphql;
mod place;
pub mod rest;
mod search;

use crate::{
    body::{self, Body, BodyReader},
    request::Request,
    shared::Shared,
    stop::Stop,
};
pub use access::Host;
use access::{Access, Subject};
use hyper::{Method, Response, StatusCode, body::Incoming, header::HeaderValue};
pub use place::Place;
use serde_json::{Value, json};
use yolo_policy::{Policy, Refusal};

const MAX_MEBIBYTES: usize = 16;
/// The most subjects that the proxy looks up for one request.
const MAX_NODES: usize = 20;

pub fn check_token(request: &Request) -> Result<(), Refusal> {
    if request.has_held_credential {
        return Ok(());
    }
    Err(Refusal::with("yolo holds no GitHub token", "run `gh auth login` or set GH_TOKEN, and start yolo again"))
}

/// Returns the body to forward. If the token was removed from the request, it also returns the reason.
pub async fn check(
    request: &mut Request,
    place: &Place,
    body: BodyReader,
    policy: &Policy,
    shared: &Shared,
) -> Result<(Body, Option<Refusal>), Stop> {
    let mut bytes = body.collect(MAX_MEBIBYTES).await?;
    let (host, public) = (place.host, &place.as_public(request));
    let is_fetch = request.method == Method::POST && host == Host::Web && request.path.ends_with("/git-upload-pack");
    let access = if request.is_read() && bytes.is_empty() || is_fetch {
        rest::read(public, host)?
    } else {
        let mut json = if bytes.is_empty() { Ok(json!({})) } else { serde_json::from_slice::<Value>(&bytes) };
        let is_graphql = host == Host::Api && request.method == Method::POST && public.path == "/graphql";
        let access = match &mut json {
            Ok(json) if is_graphql && request.query.is_none() => graphql::judge(json)?,
            json => rest::write(public, host, json.as_ref().ok())?,
        };
        let kind = if host == Host::Api { "application/json" } else { "application/vnd.git-lfs+json" };
        bytes = request.with_json(&json.unwrap_or_default(), kind);
        access
    };
    crate::scan::in_memory(&bytes, &shared.held().scanner)
        .await
        .map_err(|finding| Refusal::for_finding("the body", finding))?;
    if access.writes {
        check_token(request)?;
    }
    let withheld = match &access.out_of_scope {
        Some(what) => Some(Refusal::new(format!(
            "{what} is beyond this project's repositories, so it gets no token. For public data use `gh api repos/...`"
        ))),
        None => first_unlisted(&access, request, place, policy, shared).await?,
    };
    if let Some(refusal) = withheld.clone().filter(|_| access.writes) {
        return Err(refusal.into());
    }
    if withheld.is_some() {
        request.remove_credentials();
    }
    Ok((body::from_bytes(bytes), withheld))
}

/// The refusal for the first subject that is not in a listed repository, if there is one.
async fn first_unlisted(
    Access { subjects, writes, is_summary, .. }: &Access,
    request: &Request,
    place: &Place,
    policy: &Policy,
    shared: &Shared,
) -> Result<Option<Refusal>, Stop> {
    const OWNER: &str = "query($id: ID!) { node(id: $id) { ... on Repository { nameWithOwner } \
        ... on RepositoryNode { repository { nameWithOwner } } ... on PullRequestReviewThread { repository { nameWithOwner } } } }";
    if subjects.len() > MAX_NODES {
        return Err(Refusal::new(format!("one request may name {MAX_NODES} things at most")).into());
    }
    for subject in subjects {
        let answer = match subject {
            Subject::Named(name) => json!({ "full_name": name }).to_string().into(),
            Subject::Number(number) => {
                shared.upstream.ask(request, &place.own_path(&format!("/repositories/{number}")), None).await?.1
            }
            Subject::Node(id) => {
                let question = json!({ "query": OWNER, "variables": { "id": id } }).to_string();
                shared.upstream.ask(request, &place.own_path("/graphql"), Some(question)).await?.1
            }
        };
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let pointers = ["/full_name", "/data/node/nameWithOwner", "/data/node/repository/nameWithOwner"];
        let repository = pointers.iter().find_map(|pointer| place.repository(answer.pointer(pointer)?.as_str()?));
        let repository =
            repository.ok_or_else(|| Refusal::new("it names something that is in no repository of this project's"));
        if let Err(refusal) = repository.and_then(|repository| policy.check_repository(&repository, *writes))
            && !(*is_summary && is_public(subject, request, place, shared).await?)
        {
            return Ok(Some(refusal));
        }
    }
    Ok(None)
}

async fn is_public(subject: &Subject, request: &Request, place: &Place, shared: &Shared) -> Result<bool, Stop> {
    const VISIBILITY: &str =
        "query($owner: String!, $name: String!) { repository(owner: $owner, name: $name) { visibility } }";
    let Subject::Named(full_name) = subject else { return Ok(false) };
    let (owner, name) = full_name.split_once('/').unwrap_or_default();
    let question = json!({ "query": VISIBILITY, "variables": { "owner": owner, "name": name } }).to_string();
    let (_, answer) = shared.upstream.ask(request, &place.own_path("/graphql"), Some(question)).await?;
    let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
    Ok(answer["data"]["repository"]["visibility"] == "PUBLIC")
}

/// Applies the rules for GitHub's answers. `request` is as it was forwarded, and `withheld` is what `check` returned.
pub async fn check_response(
    request: &Request,
    place: &Place,
    withheld: Option<Refusal>,
    response: Response<Incoming>,
    policy: &Policy,
) -> Result<Response<Body>, Stop> {
    let (host, request) = (place.host, &place.as_public(request));
    let needs_token = response.status() == StatusCode::UNAUTHORIZED
        || (request.path == "/graphql" && !response.status().is_success());
    if let Some(refusal) = withheld.filter(|_| needs_token) {
        return Err(refusal.into());
    }
    let parts = || request.path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>();
    let has_token = || request.headers.values().any(HeaderValue::is_sensitive);
    if host == Host::Api && matches!(parts()[..], ["repos", _, _] | ["repositories", _]) {
        body::edit_json(response, remove_clone_token).await
    } else if search::is_search(request, host) && has_token() && response.status().is_success() {
        let (head, body) = response.into_parts();
        let bytes = BodyReader::response(body).collect(MAX_MEBIBYTES).await?;
        search::check_results(&bytes, place, policy)?;
        Ok(Response::from_parts(head, body::from_bytes(bytes)))
    } else {
        Ok(response.map(body::boxed))
    }
}

/// Removes the token for cloning that GitHub puts in its description of a private repository.
fn remove_clone_token(repository: &mut Value) {
    for owner in ["", "/parent", "/source", "/template_repository"] {
        repository.pointer_mut(&format!("{owner}/temp_clone_token")).map(Value::take);
    }
}

#[cfg(test)]
mod tests;
