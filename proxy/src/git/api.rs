//! At a git host whose API yolo has no rules for, the user's credential may read and fetch. It makes no write but a judged
//! push, since one could merge, delete a branch, or publish anything as a snippet.

use crate::{
    body::{self, Body, BodyReader},
    request::Request,
    scan,
    shared::Shared,
    stop::Stop,
};
use hyper::{Method, header};
use serde_json::Value;
use yolo_policy::{Refusal, Repository, Variable};

const MAX_MEBIBYTES: usize = 16;

/// For a request that is no push. Returns the body to forward.
pub async fn check(
    request: &mut Request,
    body: BodyReader,
    credential: &Variable,
    shared: &Shared,
) -> Result<Body, Stop> {
    let refusal = || {
        let permit = format!("add `writes = true` to [credentials.{}] in the policy", credential.as_str());
        Refusal::with("at the project's git host, your credential makes no write but a push", permit)
    };
    // Elsewhere, such as below /api/, a server could take these endings for the name of a file to write.
    let is_of_repository = |ending: &str| {
        let repository = request.path.strip_suffix(ending).and_then(|path| Repository::new(&request.host, path));
        let above = request.path.strip_suffix(ending).and_then(|path| path.rsplit_once('/')).unwrap_or_default().0;
        let is_api = above.split('/').any(|part| ["api", "rest", "_apis", "2.0"].contains(&part));
        request.method == Method::POST && request.query.is_none() && repository.is_some() && !is_api
    };
    let is_fetch = is_of_repository("/git-upload-pack")
        && request
            .headers
            .get(header::CONTENT_TYPE)
            .is_some_and(|kind| kind == "application/x-git-upload-pack-request");
    let is_for_large_files = is_of_repository("/info/lfs/objects/batch");
    if !(request.is_read() || is_fetch || is_for_large_files) {
        return Err(refusal().into());
    }
    let mut bytes = body.collect(MAX_MEBIBYTES).await?;
    if is_for_large_files {
        let json = serde_json::from_slice::<Value>(&bytes).ok().filter(|json| json["operation"] == "download");
        // Written again from the keys that LFS has, it can't be a request of another kind.
        let mut json = json.ok_or_else(refusal)?;
        let is_known = |key: &str| ["operation", "objects", "ref", "transfers", "hash_algo"].contains(&key);
        json.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| is_known(key)));
        bytes = request.with_json(&json, "application/vnd.git-lfs+json");
    } else if !is_fetch && !bytes.is_empty() {
        return Err(refusal().into());
    }
    scan::in_memory(&bytes, &shared.held().scanner)
        .await
        .map_err(|finding| Refusal::for_finding("the body", finding))?;
    Ok(body::from_bytes(bytes))
}
