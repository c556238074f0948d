//! Reads request and response bodies, within a limit on the memory that they take together.

use crate::stop::Stop;
use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use hyper::{
    Response,
    body::{Body as _, Incoming},
    header,
};
use serde_json::Value;
use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};
use tokio::time::{Instant, timeout_at};
use yolo_policy::Refusal;

pub type Error = Box<dyn std::error::Error + Send + Sync>;
pub type Body = UnsyncBoxBody<Bytes, Error>;

pub fn from_bytes(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(Into::into).boxed_unsync()
}

pub fn boxed(body: Incoming) -> Body {
    body.map_err(Into::into).boxed_unsync()
}

/// A response that is no JSON stays as it is.
pub async fn edit_json(response: Response<Incoming>, edit: impl FnOnce(&mut Value)) -> Result<Response<Body>, Stop> {
    let (mut head, body) = response.into_parts();
    let bytes = BodyReader::response(body).collect(16).await?;
    let Ok(mut json) = serde_json::from_slice(&bytes) else { return Ok(Response::from_parts(head, from_bytes(bytes))) };
    edit(&mut json);
    head.headers.remove(header::CONTENT_LENGTH);
    Ok(Response::from_parts(head, from_bytes(json.to_string())))
}

/// The body of the agent's request, or of a response that a rule reads.
pub struct BodyReader {
    /// `None` once it has ended.
    rest: Option<Body>,
    is_request: bool,
    /// What `peek` has read, and `next` has yet to give.
    ahead: Buffer,
}

impl BodyReader {
    /// A response that a rule reads, and perhaps rewrites. Its trailers are dropped.
    pub fn response(body: Incoming) -> Self {
        Self { rest: (!body.is_end_stream()).then(|| boxed(body)), is_request: false, ahead: Buffer::default() }
    }

    /// The agent's request. It is refused if it has trailers: they are headers that come after the rules have run.
    pub fn request(body: Body) -> Self {
        Self { rest: (!body.is_end_stream()).then_some(body), is_request: true, ahead: Buffer::default() }
    }

    /// The start of the body, as far as it comes within `patience`. It is still there for `next`.
    pub async fn peek(&mut self, enough_bytes: usize, patience: Duration) -> Result<&[u8], Stop> {
        let deadline = Instant::now() + patience;
        while self.ahead.bytes.len() < enough_bytes
            && let Some(bytes) = timeout_at(deadline, self.read()).await.unwrap_or(Ok(None))?
        {
            self.ahead.claim.grow(bytes.len())?;
            self.ahead.bytes.extend_from_slice(&bytes);
        }
        Ok(&self.ahead.bytes)
    }

    pub async fn next(&mut self) -> Result<Option<Bytes>, Stop> {
        if self.ahead.bytes.is_empty() {
            return self.read().await;
        }
        Ok(Some(Bytes::from_owner(std::mem::take(&mut self.ahead))))
    }

    async fn read(&mut self) -> Result<Option<Bytes>, Stop> {
        while let Some(body) = &mut self.rest {
            match body.frame().await.transpose().map_err(|_| Stop::Failed("the body was broken off".into()))? {
                Some(frame) => match frame.into_data() {
                    Ok(bytes) if !bytes.is_empty() => return Ok(Some(bytes)),
                    Err(frame) if self.is_request && frame.trailers_ref().is_some_and(|fields| !fields.is_empty()) => {
                        let permit = "send them as headers, or add the host to [network] passthrough in the policy";
                        return Err(Refusal::with("the request has trailers, which are not forwarded", permit).into());
                    }
                    _ => {}
                },
                None => self.rest = None,
            }
        }
        Ok(None)
    }

    /// This consumes the first chunk, so a body that is not empty must not be forwarded afterwards.
    pub async fn is_empty(&mut self) -> Result<bool, Stop> {
        Ok(self.next().await?.is_none())
    }

    pub async fn collect(mut self, max_mebibytes: usize) -> Result<Bytes, Stop> {
        let all = self.up_to(max_mebibytes << 20).await?;
        if all.len() > max_mebibytes << 20 {
            return Err(Refusal::new(format!("the body is over {max_mebibytes} MiB")).into());
        }
        Ok(all)
    }

    /// Reads the whole body, but stops at the first chunk that takes it over `max_bytes`.
    pub async fn up_to(&mut self, max_bytes: usize) -> Result<Bytes, Stop> {
        let mut all = Buffer::default();
        while all.bytes.len() <= max_bytes
            && let Some(bytes) = self.next().await?
        {
            all.claim.grow(bytes.len())?;
            all.bytes.extend_from_slice(&bytes);
        }
        Ok(Bytes::from_owner(all))
    }
}

impl Drop for BodyReader {
    /// Drains the body, because many clients read a refusal only after they have sent their whole request.
    fn drop(&mut self) {
        if let Some(mut body) = self.rest.take() {
            let drain = async move { while let Some(Ok(_)) = body.frame().await {} };
            tokio::spawn(tokio::time::timeout(Duration::from_secs(5), drain));
        }
    }
}

/// A share of the memory that buffered bodies may take up. It is given back when it is dropped.
#[derive(Default)]
pub struct MemoryClaim(usize);

static CLAIMED: AtomicUsize = AtomicUsize::new(0);

impl MemoryClaim {
    pub fn grow(&mut self, bytes: usize) -> Result<(), Refusal> {
        self.0 += bytes;
        let fits = CLAIMED.fetch_add(bytes, Relaxed) + bytes <= 512 << 20;
        if !fits {
            return Err(Refusal::new("the requests that are under way take up over 512 MiB together"));
        }
        Ok(())
    }
}

impl Drop for MemoryClaim {
    fn drop(&mut self) {
        CLAIMED.fetch_sub(self.0, Relaxed);
    }
}

#[derive(Default)]
struct Buffer {
    bytes: Vec<u8>,
    claim: MemoryClaim,
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
