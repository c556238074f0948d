//! Runs the secret scan over a request's body as it streams, and forwards only what the scan has passed.

use crate::{
    body::{self, Body, BodyReader, MemoryClaim},
    request::Request,
    shared::Shared,
    stop::Stop,
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, StreamBody};
use hyper::{body::Frame, header};
use std::{collections::VecDeque, sync::Arc, time::Duration};
use tokio::sync::oneshot;
use yolo_policy::Refusal;
use yolo_secrets::{Finding, Kind, Scan, Scanner};

/// This much of a body is scanned ahead of what is forwarded, so that the start of a secret never leaves. A smaller
/// body leaves whole or not at all.
const HELD_BACK: usize = 256 << 10;

/// Once a body is refused, the scan reads on for this long, so that the refusal can list the other matches too.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(2);

/// A first look, before the user is asked about a request. The whole body is scanned as it leaves.
pub async fn scan_start(body: &mut BodyReader, scanner: &Scanner) -> Result<(), Stop> {
    match scanner.scan(body.peek(HELD_BACK, Duration::from_secs(1)).await?, &[]) {
        // What is cut off can't always be decompressed, and that says nothing.
        Err(finding) if !finding.matches.is_empty() => Err(Refusal::for_finding("the body", finding).into()),
        _ => Ok(()),
    }
}

/// Returns the body to forward, which is scanned as it is sent. If the scan stops it part of the way through, the
/// receiver gets the cause.
pub async fn scan(
    request: &Request,
    body: BodyReader,
    shared: &Arc<Shared>,
    exempt: &[Kind],
) -> Result<(Body, Option<oneshot::Receiver<Stop>>), Stop> {
    let mut upload =
        Upload { body, shared: shared.clone(), scan: Some(Scan::new(exempt)), held: VecDeque::new(), held_bytes: 0 };
    let Some(first) = upload.next().await? else { return Ok((body::from_bytes(""), None)) };
    let start: Vec<_> = first.iter().chain(upload.held.iter().flat_map(|(bytes, _)| bytes)).take(4).copied().collect();
    check_encoding(request, &start).map_err(|finding| Refusal::for_finding("the body", finding))?;

    let (sender, receiver) = oneshot::channel();
    let rest = stream::try_unfold((upload, sender), async |(mut upload, sender)| match upload.next().await {
        Ok(bytes) => Ok(bytes.map(|bytes| (Frame::data(bytes), (upload, sender)))),
        Err(stop) => {
            // The server has answered already, so no one is waiting for the cause.
            if let Err(Stop::Refused(refusal)) = sender.send(stop) {
                upload.shared.record("(an upload)".to_owned(), None, yolo_protocol::Outcome::Refused(refusal));
            }
            Err("the upload was stopped".into())
        }
    });
    Ok((StreamBody::new(stream::iter([Ok(Frame::data(first))]).chain(rest)).boxed_unsync(), Some(receiver)))
}

/// The scan recognises gzip, zlib and zstd by their first bytes, so the body must start as its declared encoding does.
fn check_encoding(request: &Request, start: &[u8]) -> Result<(), Finding> {
    let declared: Vec<_> =
        request.headers.get_all(header::CONTENT_ENCODING).iter().map(|v| v.as_bytes().to_ascii_lowercase()).collect();
    match (&declared.join(&b',')[..], start) {
        (b"" | b"identity" | b"aws-chunked", _) => Ok(()),
        (b"gzip" | b"x-gzip", [0x1f, 0x8b, ..])
        | (b"deflate", [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..])
        | (b"zstd", [0x28, 0xb5, 0x2f, 0xfd]) => Ok(()),
        _ => Err(Finding::unscannable("its Content-Encoding is not gzip, deflate or zstd")),
    }
}

struct Upload {
    body: BodyReader,
    shared: Arc<Shared>,
    /// This is `None` once the whole body is scanned.
    scan: Option<Scan>,
    /// The chunks that are scanned and not yet sent. Those beyond `HELD_BACK` count toward the limit on buffered
    /// bodies.
    held: VecDeque<(Bytes, MemoryClaim)>,
    held_bytes: usize,
}

impl Upload {
    /// The next bytes that are safe to send.
    async fn next(&mut self) -> Result<Option<Bytes>, Stop> {
        while let Some(scan) = &mut self.scan {
            let is_enough = self.held_bytes - self.held.front().map_or(0, |(bytes, _)| bytes.len()) >= HELD_BACK;
            if is_enough && !scan.is_behind() {
                break;
            }
            let bytes = self.body.next().await?;
            let scanner = &self.shared.held().scanner;
            if (bytes.is_some() || self.held_bytes > 0)
                && let Err(first) = scan.push(scanner, bytes.as_deref().unwrap_or_default(), bytes.is_none())
            {
                let all = if bytes.is_some() { scan_the_rest(&mut self.body, scan, scanner).await } else { None };
                return Err(Refusal::for_finding("the body", all.unwrap_or(first)).into());
            }
            match bytes {
                Some(bytes) => {
                    let mut claim = MemoryClaim::default();
                    if is_enough {
                        claim.grow(bytes.len())?;
                    }
                    self.held_bytes += bytes.len();
                    self.held.push_back((bytes, claim));
                }
                None => self.scan = None,
            }
        }
        let Some((bytes, _claim)) = self.held.pop_front() else { return Ok(None) };
        self.held_bytes -= bytes.len();
        Ok(Some(bytes))
    }
}

/// Scans the rest of a refused body, to list its other matches. Nothing that this reads is forwarded.
async fn scan_the_rest(body: &mut BodyReader, scan: &mut Scan, scanner: &Scanner) -> Option<Finding> {
    let to_the_end = async {
        while let Ok(Some(bytes)) = body.next().await {
            scan.feed(scanner, &bytes, false);
            tokio::task::yield_now().await;
        }
        scan.feed(scanner, &[], true);
    };
    // When the time is up, the matches so far are listed.
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, to_the_end).await;
    scan.verdict().err()
}
