//! The ways in for `fuzz/`, to the parsers that this crate keeps to itself.

use crate::{
    credentials::Swap,
    dispatch,
    git::{self, commands::Commands},
    github, gitlab, go,
    model::{self, contacts, dialects},
    request::Request,
};
use futures_util::FutureExt;
use serde_json::{Value, json};
use std::sync::LazyLock;
use yolo_policy::{Layer, Policy};
use yolo_secrets::Scanner;

static POLICY: LazyLock<Policy> = LazyLock::new(|| Policy::new(vec![Layer::defaults()]));

pub fn push(bytes: &[u8]) {
    let mut pack = bytes;
    if let Ok(commands) = Commands::parse(bytes) {
        commands.rejection(&[], |update| POLICY.check_ref(update.name, &[]).err().unwrap_or_default().to_string());
        pack = commands.pack;
    }
    let scanner = Scanner::default();
    let mut scan = std::pin::pin!(git::secrets::scan(pack, 20, &scanner));
    while scan.as_mut().now_or_never().is_none() {}
}

/// `METHOD HOST TARGET`, and the body on the lines after it. What is forwarded must be judged as the original was.
pub fn request(text: &str) {
    let (line, body) = text.split_once('\n').unwrap_or((text, ""));
    for dialect in [&dialects::ANTHROPIC, &dialects::OPENAI, &dialects::GOOGLE] {
        let urls = contacts::find(body.as_bytes(), dialect);
        let _ = urls.map(|urls| urls.iter().try_for_each(|url| model::check_url(url, &POLICY)));
    }
    let mut query = json!({ "query": body });
    if let Ok(access) = github::graphql::judge(&mut query) {
        // Printing it may add tokens.
        assert!(github::graphql::judge(&mut query).is_ok_and(|again| again == access) || body.len() > 2000);
    }

    let [method, host, target] = line.splitn(3, ' ').collect::<Vec<_>>()[..] else { return };
    let Ok(given) = hyper::Request::builder().method(method).uri(target).header("host", host).body(()) else { return };
    let Ok(mut request) = Request::normalise(given.into_parts().0, true, 443) else { return };
    if let Ok(forwarded) = request.outgoing(()) {
        let again = Request::normalise(forwarded.into_parts().0, true, 443).expect("it was accepted once");
        assert_eq!((&again.host, &again.path, &again.query), (&request.host, &request.path, &request.query));
    }
    let json = serde_json::from_str::<Value>(body).ok();
    for host in [github::Host::Web, github::Host::Api] {
        let _ = github::rest::read(&request, host);
        let _ = github::rest::write(&request, host, json.as_ref());
    }
    let _ = (gitlab::routes::read(&request), gitlab::routes::write(&request, &json.unwrap_or_default()));
    let _ = go::protocol::parse(&request);
    let _ = dispatch::pick(&mut request, &POLICY, &Swap::default());
}
