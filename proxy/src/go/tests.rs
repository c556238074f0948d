use super::*;
use crate::testing::{assert_verdict, policy, request, server, shared};

const POLICY: &str = r#"
    network.allow = ["open.example.com"]
    network.read_only = ["read.example.com"]
"#;

#[test]
fn request_is_known_by_its_path_and_refused_if_that_has_two_readings() {
    for (path, expected) in [
        ("/a.example/m/@v/v1.zip", "a.example/m at /"),
        ("/go/cache/a.example/m/%40LATEST", "a.example/m at /go/cache/"),
        ("/a.example/lookup/b.example/@v/list", "a.example/lookup/b.example at /"),
        ("/lookup/a.example/m@v1", "the sum of a.example/m v1"),
        ("/sumdb/sum.example/lookup/a.example/m@v1", "the sum of a.example/m v1"),
        ("/go/sumdb/sum.example/supported", "support at /go/"),
        ("/@scope/package/-/package.tgz", "nothing"),
        ("/a.example//m/@v/list", "refused"),
        ("/a.example/m/@v/b.example/@v/list", "refused"),
        ("/a.example/..%2fb.example/@v/list", "refused"),
        ("/a.example/m/%2540v/list", "refused"),
    ] {
        let asked = match protocol::parse(&request(&format!("GET https://example.com{path}"))) {
            Ok(Some(Asked::Module { base, module })) => format!("{module} at {base}/"),
            Ok(Some(Asked::Checksum { module, version })) => format!("the sum of {module} {version}"),
            Ok(Some(Asked::Support { base })) => format!("support at {base}/"),
            Ok(None) => "nothing".into(),
            Err(_) => "refused".into(),
        };
        assert_eq!(asked, expected, "{path}");
    }
}

#[tokio::test]
async fn mirror_fetches_only_from_a_host_that_the_user_lets_the_agent_write_to() {
    let url = server(&[("/cached-only/golang.org/x/text/@v/v0.21.0.mod", "module golang.org/x/text")]).await;
    let shared = shared();
    for (host, may_fetch) in
        [("open.example.com", true), ("read.example.com", false), ("other.example.com", false), ("github.com", false)]
    {
        let mut request = request(&format!("GET {url}/{host}/m/@latest"));
        let refusal = check(&mut request, &policy(POLICY), &shared.go_mirrors, &shared.upstream).await.unwrap();
        let has_header = request.headers.contains_key("disable-module-fetch");
        assert_eq!(
            [refusal.is_some(), has_header, request.path.starts_with("/cached-only/")],
            [!may_fetch; 3],
            "{host}"
        );
    }
}

#[tokio::test]
async fn checksum_is_looked_up_only_for_what_is_cached_or_may_be_fetched() {
    let url = server(&[("/other.example.com/m/@v/v1.info", r#"{"Version":"v1"}"#)]).await;
    let mirror = url.trim_start_matches("http://");
    let (policy, shared) = (policy(&format!("{POLICY}\nnetwork.registries = [{mirror:?}]")), shared());
    for (path, refusal) in [
        ("lookup/open.example.com/m@v1", None),
        ("lookup/other.example.com/m@v1", Some("has not cached this")),
        // From this request on, the mirror is known.
        ("sumdb/sum.example/supported", None),
        ("lookup/other.example.com/m@v1", None),
        ("lookup/other.example.com/m@v2", Some("has not cached this")),
    ] {
        let mut request = request(&format!("GET {url}/{path}"));
        assert_verdict(check(&mut request, &policy, &shared.go_mirrors, &shared.upstream).await, refusal, path);
    }
}
