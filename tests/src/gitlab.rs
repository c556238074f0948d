//! A mock of GitLab's REST API, on top of a git host. Project 1 is `team/name`, and any other is `other/name`.

use crate::{
    Bed,
    git::GitHost,
    web::{Received, Response, response},
};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub const TOKEN: &str = "made-up-gitlab-token";

/// Returns the path of a file that `just gitlab` has downloaded.
pub fn fetched(name: &str) -> PathBuf {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../target/gitlab").join(name);
    path.canonicalize().unwrap_or_else(|_| panic!("there is no {name}; run `just gitlab`"))
}

pub fn serve(bed: &Bed, host: &'static str) -> GitHost {
    let git = GitHost::serve(bed, host, Some(TOKEN));
    bed.web.part_of_site(host, "/api/", move |request| respond(host, request));
    git
}

/// As with an OAuth token, only this form counts.
pub fn has_token(request: &Received) -> bool {
    request.header("authorization") == format!("Bearer {TOKEN}")
}

fn respond(host: &str, request: &Received) -> Response {
    if !has_token(request) {
        return response(404, "application/json", r#"{"message": "404 Project Not Found"}"#);
    }
    const TIME: &str = "2026-01-01T00:00:00Z";
    let user = json!({ "id": 1, "username": "tester" });
    let thing = |kind: &str, title: &str| {
        json!({
            "id": 1, "iid": 1, "project_id": 1, "title": title, "state": "opened", "author": user, "created_at": TIME,
            "updated_at": TIME, "source_branch": "fix", "target_branch": "trunk", "source_project_id": 1, "issue_type": "issue",
            "references": { "full": "team/name#1" }, "web_url": format!("https://{host}/team/name/-/{kind}/1"),
            "user": { "can_merge": true }, "detailed_merge_status": "mergeable",
        })
    };
    let notes = json!([{ "id": 1, "body": "a remark", "author": user, "created_at": TIME }]);
    let job = json!({ "id": 7, "name": "test", "status": "failed", "ref": "fix", "created_at": TIME, "pipeline": { "id": 3 } });
    let path = request.path.split('?').next().unwrap().strip_prefix("/api/v4/").unwrap_or_default();
    let answer = match (&*request.method, &path.split('/').collect::<Vec<_>>()[..]) {
        (_, ["user"]) => user,
        (_, ["users"]) => json!([user]),
        (_, ["projects", id]) => {
            let path = if ["1", "team%2fname"].contains(&&*id.to_lowercase()) { "team/name" } else { "other/name" };
            json!({
                "id": 1, "path_with_namespace": path, "default_branch": "trunk", "runners_token": "for-runners",
                "merge_requests_enabled": true, "merge_requests_access_level": "enabled", "issues_enabled": true,
                "web_url": format!("https://{host}/{path}"), "http_url_to_repo": format!("https://{host}/{path}.git"),
            })
        }
        ("GET", [_, _, kind @ ("merge_requests" | "issues")]) => json!([thing(kind, "a proposal")]),
        (_, [_, _, kind @ ("merge_requests" | "issues")] | [_, _, kind @ ("merge_requests" | "issues"), _]) => {
            thing(kind, "a proposal")
        }
        ("GET", [.., "notes"]) => notes,
        ("GET", [.., "discussions"]) => json!([{ "id": "a", "individual_note": true, "notes": notes }]),
        (_, [.., "pipelines"] | [.., "jobs"]) => json!([job]),
        (_, [_, _, "jobs", _]) => job,
        (_, [.., "trace"]) => return response(200, "text/plain", "a test fails\n"),
        _ => Value::from_iter([("id", 1)]),
    };
    response(200, "application/json", answer.to_string())
}
