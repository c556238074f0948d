use super::*;
use crate::testing::{assert_verdict, body, policy, request, secret, server, shared, text_of};
use flate2::{Compression, read::ZlibEncoder};
use std::{collections::HashSet, io::Read};
use yolo_policy::Variable;

const OLD: &str = "1111111111111111111111111111111111111111";
const ZERO: &str = "0000000000000000000000000000000000000000";

#[test]
fn push_is_recognised_in_any_spelling_and_passes_only_as_git_sends_it() {
    let policy = policy(r#"git = { repositories = ["example.com/me/app"], readable = ["example.com/me/lib"] }"#);
    for (method, target, expected) in [
        ("GET", "me/app.git/info/refs?service=git-receive-pack", Ok(Some(Push::Advertisement))),
        ("POST", "me/app.git/git-receive-pack", Ok(Some(Push::Update))),
        ("GET", "other/app/info/refs?service=git-upload-pack", Ok(None)),
        ("POST", "other/app/git-upload-pack", Ok(None)),
        ("GET", "other/app/info/refs?service=git-receive-pack", Err("not this project's")),
        ("POST", "me/lib/git-receive-pack", Err("not this project's")),
        ("POST", "me/app/../lib/git-receive-pack", Err("not this project's")),
        ("PUT", "me/app/git-receive-pack", Err("not in the form")),
        ("POST", "me/app/git-receive-pack?a=b", Err("not in the form")),
        ("POST", "me/app/Git-Receive%2dPack", Err("not in the form")),
        ("POST", "me/app/git-receive-pack content-encoding:gzip", Err("not in the form")),
        ("POST", "me/app/other content-type:application/x-git-receive-pack-request", Err("not in the form")),
    ] {
        let result = classify(&mut request(&format!("{method} https://example.com/{target}")), &policy);
        match expected {
            Ok(push) => assert_eq!(result, Ok(push), "{target}"),
            Err(refusal) => assert_verdict(result, Some(refusal), target),
        }
    }
}

/// One command, and a pack with one file.
fn push(command: &str, file: &str) -> Vec<u8> {
    let mut bytes = [&pkt_line::encode(command.as_bytes()), FLUSH, b"PACK\0\0\0\x02\0\0\0\x01"].concat();
    // These two bytes say that a blob of this size follows.
    bytes.extend([0xb0 | (file.len() & 15) as u8, (file.len() >> 4) as u8]);
    ZlibEncoder::new(file.as_bytes(), Compression::fast()).read_to_end(&mut bytes).unwrap();
    // The pack's checksum is for the server to check.
    bytes.extend([0; 20]);
    bytes
}

#[test]
fn commands_are_plain_updates_of_plain_refs() {
    let update = |name: &str| format!("{OLD} {OLD} {name}");
    for (command, is_read) in [
        (update("refs/heads/a/b\0 side-band-64k\n"), true),
        (format!("shallow {OLD}"), true),
        (update("refs/heads/../tags/a"), false),
        (update("refs/heads//a"), false),
        (update("refs/heads/main."), false),
        (update("refs/heads/a\\b"), false),
        (update("refs/heads/a b"), false),
        (format!("{OLD} 1 refs/heads/a"), false),
        ("push-cert\0".into(), false),
    ] {
        assert_eq!(Commands::parse(&push(&command, "")).is_ok(), is_read, "{command}");
    }
}

#[tokio::test]
async fn push_updates_any_branch_but_the_default_and_has_no_secret() {
    let refs = &[("/app/info/refs", "001e# service=git-upload-pack\n000000281 HEAD\0symref=HEAD:refs/heads/trunk\n")];
    let request = request(&format!("POST {}/app/git-receive-pack", server(refs).await));
    for (new, name, file, refusal) in [
        (OLD, "refs/heads/work", "text", None),
        (OLD, "refs/heads/main", "text", None),
        (OLD, "refs/heads/trunk", "text", Some("the default branch")),
        (OLD, "refs/tags/v1", "text", Some("no tags")),
        (ZERO, "refs/heads/work", "text", Some("nothing may be deleted")),
        (OLD, "refs/heads/work\0push-options", "text", Some("push options")),
        (OLD, "refs/heads/work", &secret(), Some("a GitHub token")),
        (OLD, &format!("refs/heads/{}", secret()), "text", Some("a ref's name")),
    ] {
        let push = body(push(&format!("{OLD} {new} {name}"), file));
        assert_verdict(check(&request, push, &policy(""), &shared()).await, refusal, name);
    }
}

#[tokio::test]
async fn file_is_found_under_each_of_its_paths() {
    let tree = |id: &str, entries: &str| (id.into(), pack::Object { kind: "tree", offset: 0, bytes: entries.into() });
    let objects = [tree("T", "40000 src\0S100644 copy\0F"), tree("S", "100644 file\0F100644 other\0O")];
    let paths = paths::Paths::new(&objects, &HashSet::from([&b"F"[..]]), 10).await;
    for (id, expected) in [("F", &["copy", "src/file"][..]), ("S", &["src"]), ("T", &[]), ("O", &[])] {
        assert_eq!(paths.of(id.as_bytes()), expected.iter().map(|path| path.as_bytes()).collect::<Vec<_>>(), "{id}");
    }
}

async fn check_api(method: &str, target: &str, text: &str) -> Result<Body, Stop> {
    let mut request = request(&format!("{method} https://example.com/{target}"));
    api::check(&mut request, body(text), &Variable::from_words("token"), &shared()).await
}

#[tokio::test]
async fn git_hosts_credential_reads_and_fetches_and_makes_no_other_write() {
    const FETCH: &str = "me/app/git-upload-pack content-type:application/x-git-upload-pack-request";
    const REFUSED: Option<&str> = Some("no write but a push");
    for (method, target, text, refusal) in [
        ("GET", "api/v4/projects", "", None),
        ("POST", FETCH, "0000", None),
        ("POST", FETCH, &secret(), Some("a GitHub token")),
        ("POST", &format!("api/v4/{FETCH}"), "0000", REFUSED),
        ("POST", "me/app/git-upload-pack", "0000", REFUSED),
        ("GET", "api/v4/projects", "text", REFUSED),
        ("POST", "api/v4/snippets", "{}", REFUSED),
        ("DELETE", "api/v4/projects/1", "", REFUSED),
        ("POST", "me/app/info/lfs/objects/batch", r#"{"operation":"upload"}"#, REFUSED),
    ] {
        assert_verdict(check_api(method, target, text).await, refusal, target);
    }
}

#[tokio::test]
async fn request_for_large_files_keeps_only_its_own_keys() {
    let sent = check_api("POST", "me/app/info/lfs/objects/batch", r#"{"operation":"download","content":"a"}"#).await;
    assert_eq!(text_of(sent.unwrap()).await, r#"{"operation":"download"}"#);
}
