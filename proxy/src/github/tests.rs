use super::*;
use crate::testing::{body, policy, request, secret, server, shared, text_of};
use Verdict::{Refused, WithToken, WithoutToken};
use hyper::header;

const POLICY: &str = r#"git = { repositories = ["me/app"], readable = ["me/lib"] }"#;

#[derive(Debug, PartialEq)]
enum Verdict {
    WithToken,
    WithoutToken,
    Refused,
}

/// `line` is `METHOD TARGET`. The server says that every node is in `me/app`, and that no repository is public.
async fn with_token(line: &str) -> Request {
    let url = server(&[
        ("/graphql", r#"{"data":{"node":{"nameWithOwner":"me/app"}}}"#),
        ("/repositories/1", r#"{"full_name":"me/app","temp_clone_token":"lasting"}"#),
        ("/search/code", r#"{"items":[{"repository":{"full_name":"me/lib"}}]}"#),
        ("/search/commits", r#"{"items":[{"repository":{"full_name":"me/other"}}]}"#),
    ]);
    let mut request = request(&format!("{} authorization:mine", line.replacen(' ', &format!(" {}", url.await), 1)));
    request.headers.values_mut().for_each(|value| value.set_sensitive(true));
    Request { has_held_credential: true, ..request }
}

async fn verdict(host: Host, line: &str, text: &str) -> Verdict {
    let mut request = with_token(line).await;
    match check(&mut request, &Place::public(host), body(text), &policy(POLICY), &shared()).await {
        Ok(_) if request.headers.contains_key(header::AUTHORIZATION) => WithToken,
        Ok(_) => WithoutToken,
        Err(Stop::Refused(_)) => Refused,
        Err(stop) => panic!("{line}: {stop:?}"),
    }
}

#[tokio::test]
async fn read_has_the_token_only_in_a_listed_repository() {
    for (host, line, expected) in [
        (Host::Api, "GET /user", WithToken),
        (Host::Api, "GET /repos/Me/App/pulls", WithToken),
        (Host::Api, "GET /repos/me/lib/contents/secrets.md", WithToken),
        (Host::Api, "GET /repositories/1/issues", WithToken),
        (Host::Api, "GET /repositories/2/issues", WithoutToken),
        (Host::Api, "GET /repos/me/other", WithoutToken),
        (Host::Api, "GET /repos/me/app/..%2fother", WithoutToken),
        (Host::Api, "GET /user/repos", WithoutToken),
        (Host::Api, "GET /repos/me/app/actions/%53ecrets", Refused),
        (Host::Api, "GET /orgs/me/hooks", Refused),
        (Host::Api, "GET /search/issues?q=repo:me/app+bug", WithToken),
        (Host::Api, "GET /search/issues?q=repo:me/other+bug", WithoutToken),
        (Host::Api, "GET /search/issues?q=repo:me/app&q=bug", WithoutToken),
        (Host::Web, "POST /me/lib.git/git-upload-pack", WithToken),
        (Host::Web, "POST /me/other.git/git-upload-pack", WithoutToken),
    ] {
        assert_eq!(verdict(host, line, "").await, expected, "{line}");
    }
}

#[tokio::test]
async fn write_is_a_listed_one_in_the_projects_repository() {
    for (host, line, text, expected) in [
        (Host::Api, "POST /repos/me/app/pulls", "{}", WithToken),
        (Host::Api, "DELETE /repos/me/app/issues/1/labels/bug", "", WithToken),
        (Host::Api, "POST /repos/me/app/pulls/1/reviews", r#"{"event":"COMMENT"}"#, WithToken),
        (Host::Api, "POST /repos/me/app/pulls/1/reviews", r#"{"event":"APPROVE"}"#, Refused),
        (Host::Api, "PUT /repos/me/app/pulls/1/merge", "{}", Refused),
        (Host::Api, "POST /repos/me/lib/pulls", "{}", Refused),
        (Host::Api, "POST /gists", "{}", Refused),
        (Host::Api, "POST /repos/me/app/pulls?_method=DELETE", "{}", Refused),
        (Host::Api, "POST /repos/me/app/pulls", r#"{"_method":"DELETE"}"#, Refused),
        (Host::Api, "POST /repos/me/app/pulls", "title=a", Refused),
        (Host::Api, "POST /repos/me/app/issues", &json!({ "body": secret() }).to_string(), Refused),
        (Host::Web, "POST /repos/me/app/pulls", "{}", Refused),
        (Host::Web, "POST /me/app/info/lfs/objects/batch", r#"{"operation":"upload"}"#, WithToken),
        (Host::Web, "POST /me/lib/info/lfs/objects/batch", r#"{"operation":"download"}"#, WithToken),
        (Host::Web, "POST /me/lib/info/lfs/objects/batch", r#"{"operation":"upload"}"#, Refused),
    ] {
        assert_eq!(verdict(host, line, text).await, expected, "{line} {text}");
    }
}

#[tokio::test]
async fn graphql_is_judged_by_each_field() {
    for (query, expected) in [
        ("{ viewer { login } }", WithToken),
        ("{ viewer { repositories { nodes { name } } } }", WithoutToken),
        ("{ viewer { ...all } } fragment all on User { gists { nodes { name } } }", WithoutToken),
        (r#"{ repository(owner: "me", name: "app") { issues { nodes { author { login } } } } }"#, WithToken),
        (r#"{ repository(owner: "me", name: "app") { parent { issues { nodes { title } } } } }"#, WithoutToken),
        (r#"{ repository(owner: "me", name: "other") { name } }"#, WithoutToken),
        (r#"{ repository(owner: "me", name: "app", name: "other") { name } }"#, Refused),
        (r#"{ repository(owner: "me", name: "app") { name: tempCloneToken } }"#, Refused),
        (r#"{ search(type: ISSUE, query: "repo:me/app") { issueCount } }"#, WithToken),
        (r#"{ search(type: ISSUE, query: "bug") { issueCount } }"#, WithoutToken),
        (r#"mutation { addComment(input: { subjectId: "1" }) { clientMutationId } }"#, WithToken),
        (r#"mutation { addComment: mergePullRequest(input: { subjectId: "1" }) { clientMutationId } }"#, Refused),
        (r#"mutation { addPullRequestReview(input: { pullRequestId: "1", event: APPROVE }) { a } }"#, Refused),
        (r#"mutation { createIssue(input: { repositoryId: "1", projectIds: ["2"] }) { a } }"#, Refused),
    ] {
        let text = json!({ "query": query }).to_string();
        assert_eq!(verdict(Host::Api, "POST /graphql", &text).await, expected, "{query}");
    }
}

#[test]
fn search_is_limited_only_if_every_reading_of_it_is() {
    for (query, is_advanced, count) in [
        ("repo:me/app repo:me/lib label:\"a b\"", false, 2),
        ("(repo:me/app OR repo:me/lib) bug", true, 2),
        ("repo:me/app (bug OR crash)", true, 1),
        ("(repo:me/app OR repo:me/lib) bug", false, 0),
        ("(repo:me/app OR bug)", true, 0),
        ("repo:me/app OR bug", true, 0),
        ("NOT repo:me/app", true, 0),
        ("-repo:me/app", false, 0),
        ("repo:me/app Org:me", false, 0),
        ("\"a repo:me/app b\"", false, 0),
        ("repo:me/app \"open", false, 0),
    ] {
        assert_eq!(search::repositories(query, is_advanced).len(), count, "{query}");
    }
}

#[tokio::test]
async fn answer_shows_no_token_for_cloning_and_no_result_from_an_unlisted_repository() {
    for (line, shown) in [
        ("GET /repositories/1", Some(r#""temp_clone_token":null"#)),
        ("GET /search/code", Some("me/lib")),
        ("GET /search/commits", None),
    ] {
        let request = with_token(line).await;
        let response = shared().upstream.send(&request, body::from_bytes("")).await.unwrap();
        match (check_response(&request, &Place::public(Host::Api), None, response, &policy(POLICY)).await, shown) {
            (Ok(response), Some(shown)) => assert!(text_of(response.into_body()).await.contains(shown), "{line}"),
            (result, _) => assert!(shown.is_none() && matches!(result, Err(Stop::Refused(_))), "{line}"),
        }
    }
}
