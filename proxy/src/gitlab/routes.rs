//! What a request to GitLab would do. It does no I/O.

use crate::{
    request::{Request, without_brackets},
    route,
};
use hyper::Method;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use yolo_policy::Refusal;

pub const API: &str = "/api/v4/";

/// What glab asks about the account.
const ACCOUNT_PATHS: [&str; 4] = ["user", "users", "version", "metadata"];
/// The reads that get the token, below `projects/ID/`. The others may give a secret, as variables and triggers do, or lead to
/// another project, as an issue's links do.
const READS: &str = "repository/** releases/** labels milestones members members/all users
    merge_requests merge_requests/# merge_requests/#/notes/** merge_requests/#/discussions/** merge_requests/#/approvals
    merge_requests/#/approval_state merge_requests/#/changes merge_requests/#/commits merge_requests/#/diffs
    merge_requests/#/raw_diffs merge_requests/#/versions/** merge_requests/#/pipelines merge_requests/#/reviewers
    issues issues/# issues/#/notes/** issues/#/discussions/**
    pipelines pipelines/latest pipelines/# pipelines/#/jobs pipelines/#/bridges pipelines/#/test_report
    jobs jobs/# jobs/#/trace jobs/#/artifacts/** jobs/artifacts/**";
const WRITES: [&str; 11] = [
    "POST merge_requests",
    "PUT merge_requests/#",
    "POST merge_requests/#/notes",
    "PUT merge_requests/#/notes/#",
    "POST merge_requests/#/discussions",
    "POST merge_requests/#/discussions/*/notes",
    "POST issues",
    "PUT issues/#",
    "POST issues/#/notes",
    "PUT issues/#/notes/#",
    "POST issues/#/discussions/*/notes",
];
/// What those may set. The last names a project, which is judged too.
const FIELDS: &str =
    "title description body position internal labels add_labels remove_labels assignee_id assignee_ids reviewer_ids
    milestone_id state_event discussion_locked confidential due_date weight issue_type squash remove_source_branch
    allow_collaboration source_branch target_branch target_project_id";
/// A parameter with one of these words in its name acts as another user, or reads from another project. HTML does that, since
/// it has the title of each issue that a text names.
const DROPPED_PARAMETERS: [&str; 3] = ["sudo", "project", "html"];

#[derive(Debug, Default, PartialEq)]
pub struct Access {
    pub writes: bool,
    /// Each is a path or a number. The request may have the token if all are listed. With `None` it may not.
    pub projects: Option<Vec<String>>,
}

impl Access {
    fn reading(project: Option<&str>) -> Self {
        Self { writes: false, projects: project.map(|project| vec![project.to_owned()]) }
    }
}

/// The repository's path, if git or git-lfs asks for `ending` of one.
pub fn repository<'a>(request: &'a Request, ending: &str) -> Option<&'a str> {
    let is_plain = !request.path.starts_with("/api/") && !request.path.contains("/-/") && !request.path.contains('%');
    request
        .path
        .split_once(ending)
        .filter(|(_, rest)| is_plain && (rest.is_empty() || ending.ends_with('/')))
        .map(|it| it.0)
}

/// The project, and the segments below it.
pub fn in_project(request: &Request) -> Option<(String, Vec<&str>)> {
    let mut segments = request.path.strip_prefix(API)?.strip_prefix("projects/")?.split('/');
    let project = percent_decode_str(segments.next()?).decode_utf8_lossy().into_owned();
    (!request.has_ambiguous_path()).then(|| (project, segments.collect()))
}

pub fn drop_parameters(request: &mut Request) {
    // Some servers end a parameter at a semicolon too.
    let is_kept = |(name, pair): &(String, &str)| {
        without_brackets(name) != "id"
            && !pair.contains(';')
            && !DROPPED_PARAMETERS.iter().any(|word| name.contains(word))
    };
    let kept = Vec::from_iter(request.parameters().filter(is_kept).map(|(_, pair)| pair)).join("&");
    request.query = Some(kept).filter(|query| !query.is_empty());
    request.headers.remove("sudo");
}

pub fn read(request: &Request) -> Access {
    if request.path.strip_prefix(API).is_some_and(|path| ACCOUNT_PATHS.contains(&path)) {
        return Access { writes: false, projects: Some(Vec::new()) };
    }
    let Some((project, below)) = in_project(request) else {
        return Access::reading(["/info/refs", "/gitlab-lfs/objects/"].iter().find_map(|end| repository(request, end)));
    };
    let is_listed = below.is_empty() || READS.split_whitespace().any(|pattern| route::fits(pattern, &below));
    Access::reading(is_listed.then_some(&project))
}

pub fn fetch(request: &Request) -> Option<Access> {
    let has_type =
        request.headers.get("content-type").is_some_and(|kind| kind == "application/x-git-upload-pack-request");
    let is_plain = request.method == Method::POST && request.query.is_none() && has_type;
    repository(request, "/git-upload-pack").filter(|_| is_plain).map(|path| Access::reading(Some(path)))
}

/// `json` is `Null` if the body is no JSON.
pub fn write(request: &Request, json: &Value) -> Result<Access, Refusal> {
    let fields = json.as_object().filter(|_| request.query.is_none()).ok_or_else(|| forbidden("this request"))?;
    let for_large_files = |ending| repository(request, ending).filter(|_| request.method == Method::POST);
    let download = for_large_files("/info/lfs/objects/batch").filter(|_| json["operation"] == "download");
    if let Some(path) = download.or_else(|| for_large_files("/info/lfs/locks/verify")) {
        return Ok(Access::reading(Some(path)));
    }
    let listed = in_project(request).filter(|(_, below)| route::is_listed(&WRITES, &request.method, below));
    let mut projects = vec![listed.ok_or_else(|| forbidden("this request"))?.0];
    if let Some(name) = fields.keys().find(|name| !FIELDS.split_whitespace().any(|listed| listed == *name)) {
        return Err(forbidden(&format!("to set {:.40}", name.replace(|c: char| !c.is_ascii_graphic(), "?"))));
    }
    if has_quick_action(json) {
        let reason = "GitLab would take a line that starts with `/WORD` for a command, such as /merge";
        return Err(Refusal::with(reason, "put that word in backticks"));
    }
    projects.extend(fields.get("target_project_id").map(|id| id.as_str().map_or(id.to_string(), str::to_owned)));
    Ok(Access { writes: true, projects: Some(projects) })
}

/// It does not read Markdown, so that it can't disagree with GitLab on where a block of code ends.
fn has_quick_action(value: &Value) -> bool {
    let is_action = |line: &str| {
        let line = line.replace(|c: char| c.is_control() && c != '\t', "");
        let word = line.split_whitespace().next().and_then(|first| first.strip_prefix('/'));
        word.is_some_and(|word| !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || c == '_'))
    };
    match value {
        // GitLab drops a carriage return, and a browser would take it for the end of a line.
        Value::String(text) => text.split('\n').chain(text.split(['\n', '\r'])).any(is_action),
        Value::Array(items) => items.iter().any(has_quick_action),
        Value::Object(fields) => fields.values().any(has_quick_action),
        _ => false,
    }
}

fn forbidden(what: &str) -> Refusal {
    Refusal::with(
        format!(
            "on GitLab the agent may open and edit merge requests and issues, and comment, and {what} is none of those"
        ),
        "do it yourself, outside the sandbox",
    )
}
