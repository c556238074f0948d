use super::*;
use crate::testing::{body, policy, request, secret, server, shared};
use Verdict::{Refused, WithToken, WithoutToken};
use serde_json::json;

const POLICY: &str = r#"git = { repositories = ["127.0.0.1/me/sub/app"], readable = ["127.0.0.1/me/lib"] }"#;
const APP: &str = "/api/v4/projects/me%2Fsub%2Fapp";

#[derive(Debug, PartialEq)]
enum Verdict {
    WithToken,
    WithoutToken,
    Refused,
}

/// `line` is `METHOD TARGET`, with `@` for the project's path in the API. Returns the request as it is forwarded.
async fn checked(line: &str, text: &str) -> Result<Request, Stop> {
    let url = server(&[
        ("/api/v4/projects/1", r#"{"path_with_namespace":"me/sub/app"}"#),
        ("/api/v4/projects/2", r#"{"path_with_namespace":"me/other"}"#),
    ]);
    let line = line.replace('@', APP).replacen(' ', &format!(" {}", url.await), 1);
    let mut request = request(&format!("{line} private-token:mine sudo:root"));
    request.headers.get_mut("private-token").unwrap().set_sensitive(true);
    check(&mut request, body(text), &policy(POLICY), &shared()).await.map(|_| request)
}

async fn verdict(line: &str, text: &str) -> Verdict {
    match checked(line, text).await {
        Ok(request) if format!("{:?}", request.headers).contains("Sensitive") => WithToken,
        Ok(_) => WithoutToken,
        Err(Stop::Refused(_)) => Refused,
        Err(stop) => panic!("{line}: {stop:?}"),
    }
}

#[tokio::test]
async fn read_has_the_token_only_for_a_listed_part_of_a_listed_project() {
    for (line, expected) in [
        ("GET /api/v4/user", WithToken),
        ("GET @", WithToken),
        ("GET @/repository/files/a%2Fb/raw?ref=main", WithToken),
        ("GET /api/v4/projects/1/jobs/7/trace", WithToken),
        ("GET /api/v4/projects/me%2Flib/issues/1/notes", WithToken),
        ("GET /me/lib.git/info/refs?service=git-upload-pack", WithToken),
        ("POST /me/lib.git/git-upload-pack content-type:application/x-git-upload-pack-request", WithToken),
        ("POST /me/other.git/git-upload-pack content-type:application/x-git-upload-pack-request", WithoutToken),
        ("GET /api/v4/projects/2/issues", WithoutToken),
        ("GET /api/v4/projects/3", WithoutToken),
        ("GET /api/v4/projects/me%2Fsub", WithoutToken),
        ("GET /api/v4/projects", WithoutToken),
        ("GET /api/graphql?query=a", WithoutToken),
        ("GET /me/lib/-/settings/ci_cd", WithoutToken),
        ("GET @/variables", WithoutToken),
        ("GET @/pipelines/1/variables", WithoutToken),
        ("GET @/merge_requests/1/closes_issues", WithoutToken),
        ("GET @/repository/..%2f..%2f2", WithoutToken),
    ] {
        assert_eq!(verdict(line, "").await, expected, "{line}");
    }
}

#[tokio::test]
async fn write_is_a_listed_one_in_the_project() {
    for (line, json, expected) in [
        ("POST @/merge_requests", json!({ "title": "a", "target_project_id": 1 }), WithToken),
        ("PUT /api/v4/projects/1/issues/1", json!({ "state_event": "close" }), WithToken),
        ("POST /me/lib.git/info/lfs/objects/batch", json!({ "operation": "download" }), WithToken),
        ("POST /me/sub/app.git/info/lfs/objects/batch", json!({ "operation": "upload" }), Refused),
        ("POST @/merge_requests", json!({ "target_project_id": "2" }), Refused),
        ("POST @/merge_requests", json!({ "target_project_id": [2] }), Refused),
        ("POST /api/v4/projects/me%2Flib/issues", json!({}), Refused),
        ("PUT @/merge_requests/1/merge", json!({}), Refused),
        ("PUT @/merge_requests/1", json!({ "merge_after": "2020" }), Refused),
        ("PUT @/merge_requests/1", json!({ "id": 2 }), Refused),
        ("PUT @/merge_requests/1?description=/merge", json!({}), Refused),
        ("POST @/issues", json!({ "title": secret() }), Refused),
        ("POST @/issues", json!("title=a"), Refused),
        ("GET @/issues", json!({}), Refused),
        ("POST /api/graphql", json!({ "query": "{ a }" }), Refused),
    ] {
        assert_eq!(verdict(line, &json.to_string()).await, expected, "{line} {json}");
    }
}

#[tokio::test]
async fn line_that_could_be_a_quick_action_is_refused_and_a_path_is_not() {
    let actions =
        ["/merge", "a\n/Approve \n", "/mer\rge", "a\r/move x", " /merge", "/\0merge", "/shrug /merge", "/merge\t"];
    let others = ["/api/users is slow", "`/merge` it", "// a comment", "a /merge"];
    for (texts, expected) in [(&actions[..], Refused), (&others, WithToken)] {
        for text in texts {
            let json = json!({ "body": text }).to_string();
            assert_eq!(verdict("POST @/merge_requests/1/notes", &json).await, expected, "{text:?}");
        }
    }
}

#[tokio::test]
async fn read_loses_what_would_reach_further() {
    let line = "GET @/merge_requests/1?render_%68tml=true&page=2&Sudo=root&from_project_id=2&id=2&a=1;sudo=root";
    let request = checked(line, "").await.unwrap();
    assert_eq!(request.query.as_deref(), Some("page=2"));
    assert_eq!(Vec::from_iter(request.headers.values()), ["Bearer mine"]);
}

#[test]
fn answer_about_large_files_loses_its_token() {
    let with = |header| json!({ "objects": [{ "actions": { "download": { "href": "a", "header": header } } }] });
    let mut batch = with(json!({ "Authorization": "Basic lasting" }));
    remove_tokens_for_large_files(&mut batch);
    assert_eq!(batch, with(json!({})));
}
