//! The rules for the REST API, and for what git and git-lfs ask of github.com.

use super::{
    access::{Access, Host, Subject, check_review, forbidden_write},
    search,
};
use crate::{
    request::Request,
    route::{self, is_number},
};
use serde_json::Value;
use yolo_policy::Refusal;

/// The allowed writes, under `/repos/OWNER/NAME/`.
const WRITES: [&str; 15] = [
    "POST pulls",
    "PATCH pulls/#",
    "POST pulls/#/comments",
    "POST pulls/#/comments/#/replies",
    "PATCH pulls/comments/#",
    "POST pulls/#/reviews",
    "POST pulls/#/requested_reviewers",
    "POST issues",
    "PATCH issues/#",
    "POST issues/#/comments",
    "PATCH issues/comments/#",
    "POST issues/#/assignees",
    "POST issues/#/labels",
    "PUT issues/#/labels",
    "DELETE issues/#/labels/*",
];
/// What gh asks about the account.
const ACCOUNT_PATHS: [&str; 4] = ["/", "/user", "/rate_limit", "/meta"];
/// Paths with these words may not be read. Webhook addresses and variables are often secrets too.
const SECRET_WORDS: [&str; 4] = ["secret", "variables", "hooks", "jitconfig"];
/// Below these, a path has the user's own file and branch names, which may contain those words.
const FREE_FORM: [&str; 9] =
    ["contents", "git", "branches", "commits", "compare", "labels", "readme", "releases", "tarball"];

pub fn read(request: &Request, host: Host) -> Result<Access, Refusal> {
    let lenient = request.lenient_path();
    let lenient: Vec<_> = lenient.split(['/', '\\']).filter(|part| !part.is_empty()).collect();
    let below = match lenient[..] {
        ["repos", _, _, ref below @ ..]
        | ["repositories" | "orgs" | "organizations" | "enterprises", _, ref below @ ..]
        | ["user", ref below @ ..] => below,
        _ => &[],
    };
    let is_secret = |part: &&str| SECRET_WORDS.iter().any(|word| part.contains(word));
    let is_free_form =
        below.first().is_some_and(|first| FREE_FORM.contains(first)) || below.starts_with(&["actions", "workflows"]);
    if host == Host::Api && !is_free_form && below.iter().any(is_secret) {
        return Err(Refusal::with(
            "secrets, variables and webhooks are not for the agent to read",
            "do it yourself, outside the sandbox",
        ));
    }
    if search::is_search(request, host) {
        return Ok(search::access(request));
    }
    let subject = match (host, &request.path[1..].split('/').collect::<Vec<_>>()[..]) {
        _ if lenient.contains(&"..") => None,
        (Host::Api, _) if ACCOUNT_PATHS.contains(&request.path.as_str()) => return Ok(Access::default()),
        (Host::Api, ["repositories", number, ..]) if is_number(number) => Some(Subject::Number((*number).to_owned())),
        (Host::Api, ["repos", owner, name, ..]) | (Host::Web, [owner, name, ..]) => {
            Some(Subject::Named(format!("{owner}/{name}")))
        }
        _ => None,
    };
    Ok(Access {
        out_of_scope: subject.is_none().then(|| "this request".to_owned()),
        subjects: subject.into_iter().collect(),
        ..Access::default()
    })
}

/// `json` is `None` if the body is not JSON.
pub fn write(request: &Request, host: Host, json: Option<&Value>) -> Result<Access, Refusal> {
    let refusal = || forbidden_write("this request");
    // A parameter can stand in for the method, or for a field of the body.
    let json = json
        .filter(|json| {
            request.query.is_none() && ["_method", "agent_assignment"].iter().all(|key| json.get(key).is_none())
        })
        .ok_or_else(refusal)?;
    let parts: Vec<_> = request.path[1..].split('/').collect();
    let fits = |routes: &[&str], below: &[&str]| route::is_listed(routes, &request.method, below);
    let (owner, name, writes) = match (host, &parts[..]) {
        _ if request.lenient_path().split(['/', '\\']).any(|part| part == "..") => return Err(refusal()),
        (Host::Api, ["repos", owner, name, below @ ..]) if fits(&WRITES, below) => {
            check_review(&json["event"])?;
            (owner, name, true)
        }
        (Host::Web, [owner, name, below @ ..]) if fits(&["POST info/lfs/objects/batch"], below) => {
            (owner, name, json["operation"] != "download")
        }
        (Host::Web, [owner, name, below @ ..]) if fits(&["POST info/lfs/locks/verify"], below) => (owner, name, false),
        _ => return Err(refusal()),
    };
    Ok(Access { writes, subjects: vec![Subject::Named(format!("{owner}/{name}"))], ..Access::default() })
}

/// Whether GitHub may answer with a redirect to storage of its own choosing: for a log, an artifact or a release's file.
pub fn is_download(request: &Request, host: Host) -> bool {
    let parts: Vec<_> = request.path[1..].split('/').collect();
    host == Host::Api
        && matches!(
            parts[..],
            ["repos", _, _, "actions" | "releases", ..] | ["repositories", _, "actions" | "releases", ..]
        )
}
