//! The rules for GitLab, apart from pushes. As on GitHub, every read may be forwarded, but has the user's token only if it is
//! about a listed project, and a short list of writes is allowed there. GraphQL never has the token.

pub mod routes;

use crate::{
    body::{self, Body, BodyReader},
    request::Request,
    route, scan,
    shared::Shared,
    stop::Stop,
};
use hyper::{
    Response,
    body::Incoming,
    header::{self, HeaderValue},
};
use routes::{API, Access};
use serde_json::Value;
use yolo_policy::{Policy, Refusal, Repository};

const MAX_MEBIBYTES: usize = 16;

/// Returns the body to forward. If the token was removed from the request, it also returns the reason.
pub async fn check(
    request: &mut Request,
    body: BodyReader,
    policy: &Policy,
    shared: &Shared,
) -> Result<(Body, Option<Refusal>), Stop> {
    let mut bytes = body.collect(MAX_MEBIBYTES).await?;
    routes::drop_parameters(request);
    let access = match routes::fetch(request) {
        Some(access) => access,
        None if request.is_read() && bytes.is_empty() => routes::read(request),
        None => {
            let json = serde_json::from_slice(&bytes).unwrap_or_default();
            let access = routes::write(request, &json)?;
            bytes = request
                .with_json(&json, if access.writes { "application/json" } else { "application/vnd.git-lfs+json" });
            access
        }
    };
    let scanned = scan::in_memory(&bytes, &shared.held().scanner).await;
    scanned.map_err(|finding| Refusal::for_finding("the body", finding))?;

    let had_token = request.headers.values().any(HeaderValue::is_sensitive);
    send_token_as_bearer(request);
    let withheld = first_unlisted(&access, request, policy, shared).await?;
    match withheld {
        Some(refusal) if access.writes => return Err(refusal.into()),
        Some(_) => request.remove_credentials(),
        None => {}
    }
    Ok((body::from_bytes(bytes), withheld.filter(|_| had_token)))
}

/// glab has no way to know that its placeholder may stand for an OAuth token, which GitLab takes only in this form.
fn send_token_as_bearer(request: &mut Request) {
    let token = request.headers.remove("private-token").filter(HeaderValue::is_sensitive);
    if let Some(Ok(mut bearer)) = token.map(|token| HeaderValue::from_bytes(&[b"Bearer ", token.as_bytes()].concat())) {
        bearer.set_sensitive(true);
        request.headers.insert(header::AUTHORIZATION, bearer);
    }
}

async fn first_unlisted(
    access: &Access,
    request: &Request,
    policy: &Policy,
    shared: &Shared,
) -> Result<Option<Refusal>, Stop> {
    let Some(projects) = &access.projects else {
        let reason = "only this project's code, merge requests, issues and pipelines are read with your token";
        return Ok(Some(Refusal::with(reason, "do it yourself, outside the sandbox")));
    };
    for project in projects {
        let mut path = project.clone();
        if route::is_number(project) {
            let (_, answer) = shared.upstream.ask(request, &format!("{API}projects/{project}"), None).await?;
            let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
            path = answer["path_with_namespace"].as_str().unwrap_or_default().to_owned();
        }
        let repository =
            Repository::new(&request.host, &path).ok_or_else(|| Refusal::new("it names no project of this one's"));
        if let Err(refusal) = repository.and_then(|repository| policy.check_repository(&repository, access.writes)) {
            return Ok(Some(refusal));
        }
    }
    Ok(None)
}

/// `request` is as it was forwarded, and `withheld` is what `check` returned.
pub async fn check_response(
    request: &Request,
    withheld: Option<Refusal>,
    response: Response<Incoming>,
) -> Result<Response<Body>, Stop> {
    // To a stranger, GitLab says that a private project is not there.
    if let Some(refusal) = withheld.filter(|_| [401, 403, 404].contains(&response.status().as_u16())) {
        Err(refusal.into())
    } else if routes::in_project(request).is_some_and(|(_, below)| below.is_empty()) {
        body::edit_json(response, |project| drop(project.get_mut("runners_token").map(Value::take))).await
    } else if routes::repository(request, "/info/lfs/objects/batch").is_some() {
        body::edit_json(response, remove_tokens_for_large_files).await
    } else {
        Ok(response.map(body::boxed))
    }
}

/// Such a token can also push. Without it, git-lfs sends the placeholder.
fn remove_tokens_for_large_files(batch: &mut Value) {
    for object in batch.get_mut("objects").and_then(Value::as_array_mut).into_iter().flatten() {
        object
            .pointer_mut("/actions/download/header")
            .and_then(Value::as_object_mut)
            .map(|all| all.remove("Authorization"));
        object.as_object_mut().map(|fields| fields.remove("authenticated"));
    }
}

/// Whether GitLab may answer with a redirect to storage of its own choosing.
pub fn is_download(request: &Request) -> bool {
    routes::repository(request, "/gitlab-lfs/objects/").is_some()
        || routes::in_project(request).is_some_and(|(_, below)| route::fits("jobs/**", &below))
}

#[cfg(test)]
mod tests;
