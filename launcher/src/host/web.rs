//! Web requests of the host's own. They go through curl, so that the user's proxy and CAs count as they do elsewhere.

use super::program;
use anyhow::{Context, Result, ensure};
use http::{Request, Response};
use std::process::Command;
use url::Url;

/// Whether no one on the network can read or change what is sent to `url`.
pub fn is_private(url: &Url) -> bool {
    url.scheme() == "https" || is_loopback(url)
}

pub fn is_loopback(url: &Url) -> bool {
    url.scheme() == "http" && matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// It follows no redirect. Of the response's headers it returns `Content-Type` and `WWW-Authenticate`.
pub fn send(request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>> {
    let url = Url::parse(&request.uri().to_string())?;
    ensure!(is_private(&url), "{url} does not use HTTPS");
    let mut options = vec![("url", url.to_string()), ("request", request.method().to_string())];
    options.extend(is_loopback(&url).then(|| ("noproxy", "*".to_owned())));
    for (name, value) in request.headers() {
        options.push(("header", format!("{name}: {}", value.to_str()?)));
    }
    options.extend(
        (!request.body().is_empty()).then(|| ("data-raw", String::from_utf8_lossy(request.body()).into_owned())),
    );
    // They may have a secret, so they go on no command line.
    let line = |(name, value): &(&str, String)| format!("{name} = {}\n", serde_json::Value::from(value.as_str()));
    let mut curl = Command::new("curl");
    curl.args(
        "-q --silent --show-error --globoff --include --suppress-connect-headers --max-time 20 --config -".split(' '),
    );
    let answer = program::ask_with(&mut curl, String::from_iter(options.iter().map(line)).as_bytes())?;

    let mut rest = answer.as_str();
    loop {
        let (head, body) = rest.split_once("\r\n\r\n").with_context(|| format!("{url} gave no answer"))?;
        let status = head.split(' ').nth(1).and_then(|status| status.get(..3)).unwrap_or_default();
        if !status.starts_with('1') {
            let is_kept =
                |(name, _): &(&str, &str)| ["content-type", "www-authenticate"].contains(&&*name.to_lowercase());
            let kept = head.lines().filter_map(|line| line.split_once(':')).filter(is_kept);
            let response =
                kept.fold(Response::builder().status(status), |all, (name, value)| all.header(name, value.trim()));
            return Ok(response.body(body.into())?);
        }
        rest = body;
    }
}
