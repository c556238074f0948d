//! The rules for pushes over git's smart HTTP, to any host. A push is buffered, and forwarded only if all of it passes.

pub mod api;
pub mod commands;
mod pack;
mod paths;
mod pkt_line;
pub mod secrets;

use crate::{
    body::{self, Body, BodyReader},
    request::Request,
    scan,
    shared::Shared,
    stop::Stop,
};
use commands::{Commands, Update};
use hyper::{Method, Response, StatusCode, body::Incoming, header};
use pkt_line::{FLUSH, Packet};
use yolo_policy::{Policy, Refusal, Repository};

const SERVICE: &str = "git-receive-pack";
const RESULT_TYPE: &str = "application/x-git-receive-pack-result";
const MAX_MEBIBYTES: usize = 128;

#[derive(Debug, PartialEq)]
pub enum Push {
    /// The first step, in which the server lists its refs and what it can do.
    Advertisement,
    /// The second step, in which the client sends its ref updates and the pack.
    Update,
}

/// Which step of a push this is, if any. It is an error if the repository is not listed.
pub fn classify(request: &mut Request, policy: &Policy) -> Result<Option<Push>, Refusal> {
    let (push, path) = if request.is_read() {
        let path = request.path.strip_suffix("/info/refs");
        match path.filter(|_| request.query.as_deref() == Some("service=git-receive-pack")) {
            Some(path) => (Push::Advertisement, Some(path)),
            None => return Ok(None),
        }
    } else {
        let types = request
            .headers
            .get_all(header::CONTENT_TYPE)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase());
        if !types.chain([request.lenient_path()]).any(|text| text.contains(SERVICE)) {
            return Ok(None);
        }
        let is_plain = request.method == Method::POST
            && request.query.is_none()
            && !request.headers.contains_key(header::CONTENT_ENCODING);
        (Push::Update, request.path.strip_suffix("/git-receive-pack").filter(|_| is_plain))
    };
    let repository = path.and_then(|path| Repository::new(&request.host, path));
    policy.check_repository(
        &repository.ok_or_else(|| Refusal::new("this push is not in the form that git sends"))?,
        true,
    )?;
    request.headers.remove("git-protocol");
    request.headers.remove(header::ACCEPT_ENCODING);
    Ok(Some(push))
}

/// Edits the server's capabilities, so that git sends a self-contained pack, and no push options or certificate.
pub async fn amend_advertisement(response: Response<Incoming>) -> Result<Response<Body>, Stop> {
    let (mut head, body) = response.into_parts();
    let all = BodyReader::response(body).collect(MAX_MEBIBYTES).await?;
    let mut rest = &all[..];
    let mut amended = Vec::new();
    while let Some(packet) = pkt_line::read(&mut rest) {
        let Packet::Data(line) = packet else {
            amended.extend(FLUSH);
            continue;
        };
        // The capabilities follow a NUL in the line of the first ref.
        let Some((first, listed)) = str::from_utf8(line).ok().and_then(|line| line.split_once('\0')) else {
            amended.extend(pkt_line::encode(line));
            continue;
        };
        let kept: Vec<_> = listed.split_whitespace().filter(|capability| !capability.starts_with("push-")).collect();
        amended.extend(pkt_line::encode(format!("{first}\0{} no-thin\n", kept.join(" ")).as_bytes()));
        break;
    }
    head.headers.remove(header::CONTENT_LENGTH);
    Ok(Response::from_parts(head, body::from_bytes([&amended, rest].concat())))
}

pub async fn check(request: &Request, mut body: BodyReader, policy: &Policy, shared: &Shared) -> Result<Body, Stop> {
    let _lock = shared.push_lock.lock().await;
    let bytes = body.up_to(MAX_MEBIBYTES << 20).await?;
    let commands = Commands::parse(&bytes)?;
    scan::in_memory(&bytes[..bytes.len() - commands.pack.len()], &shared.held().scanner)
        .await
        .map_err(|finding| Refusal::for_finding("a ref's name", finding))?;
    // Before a large push, git sends an empty one to test its credentials.
    if bytes == FLUSH {
        return Ok(body::from_bytes(bytes));
    }
    let defaults = default_branches(request, shared).await?;
    let verdict = |update: &Update<'_>| match update.is_deletion {
        true => Err(Refusal::new("nothing may be deleted")),
        false => policy.check_ref(update.name, &defaults),
    };
    let reject = |refusal, body| Stop::RefusedInProtocol { refusal, content_type: RESULT_TYPE, body };
    if let Err(refusal) = commands.updates.iter().try_for_each(verdict) {
        while body.next().await?.is_some() {}
        let reason = |update: &Update<'_>| {
            verdict(update).map_or_else(|own| own.to_string(), |()| "another ref of this push is refused".into())
        };
        return Err(reject(refusal, commands.rejection(&[], reason)));
    }
    let (refusal, details) = if bytes.len() > MAX_MEBIBYTES << 20 {
        while body.next().await?.is_some() {}
        (Refusal::new(format!("a push may be {MAX_MEBIBYTES} MiB at most")), Vec::new())
    } else if commands.capabilities.contains(&"push-options") {
        // Some servers merge a branch when a push option asks them to.
        (Refusal::new("push options are not allowed"), Vec::new())
    } else {
        match secrets::scan(commands.pack, commands.hash_bytes, &shared.held().scanner).await {
            Ok(()) => return Ok(body::from_bytes(bytes)),
            Err(report) => (report.refusal, report.details),
        }
    };
    // The details end with the waivers, which are too long to repeat for each ref.
    let reason = if details.is_empty() { refusal.to_string() } else { refusal.reason.clone() };
    Err(reject(refusal, commands.rejection(&details, |_| reason.clone())))
}

/// Asks the server which refs may be its default branch. A server with no commit on that branch does not name it, and
/// then `main` and `master` are assumed.
async fn default_branches(request: &Request, shared: &Shared) -> Result<Vec<String>, Stop> {
    let target = format!("{}info/refs?service=git-upload-pack", request.path.strip_suffix(SERVICE).unwrap_or_default());
    let (status, answer) = shared.upstream.ask(request, &target, None).await?;
    let mut lines = pkt_line::lines(&answer).map(String::from_utf8_lossy);
    if status != StatusCode::OK || !lines.next().is_some_and(|first| first.starts_with("# service=")) {
        return Err(Stop::Failed(format!("the server does not tell its default branch ({status})")));
    }
    let first = lines.next().unwrap_or_default();
    let named = first.split([' ', '\0', '\n']).find_map(|capability| capability.strip_prefix("symref=HEAD:"));
    let usual = vec!["refs/heads/main".to_owned(), "refs/heads/master".to_owned()];
    if named.is_none() && first.contains(" HEAD\0") {
        // The server has a default branch and does not name it, so it may be any branch at the same commit as HEAD.
        let id = first.split(' ').next().unwrap_or_default();
        let same: Vec<_> = lines.filter_map(|line| Some(line.strip_prefix(id)?.trim().to_owned())).collect();
        return Ok([same, usual].concat());
    }
    Ok(named.map_or(usual, |name| vec![name.to_owned()]))
}

#[cfg(test)]
mod tests;
