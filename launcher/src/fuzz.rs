//! The ways in for `fuzz/`, to the parsers that this crate keeps to itself.

use crate::{
    link::streams::{Host, Streams},
    workspace::{mask::Masker, rig::Rig},
};
use std::collections::BTreeSet;
use tokio::{
    io::{self, AsyncWrite, AsyncWriteExt},
    sync::watch,
};
use yolo_policy::Layer;
use yolo_secrets::dotenv::value_of;

/// However a file is written, its masked copy gives a credential no value but a placeholder.
pub fn dotenv(text: &[u8]) {
    let layer = Layer::from_toml("a file", "credentials.KEY.hosts = ['example.com']").expect("it is a policy");
    let masked = Masker::new(&[layer]).mask(text);
    if value_of(text, "KEY").is_some()
        && let Some(value) = value_of(masked.as_deref().unwrap_or(text), "KEY")
    {
        assert!(value.contains("yolo-placeholder-for-"), "{value:?}");
    }
}

/// Whatever the copy sends, nothing is planted and nothing is written outside the workspace. The first byte says how many
/// of an honest copy's answers come first.
pub fn copy(bytes: &[u8]) {
    let Some((honest, lies)) = bytes.split_first() else { return };
    let rig = Rig::new("echo user >file; mkdir directory; ln -s .. up");
    let mut session = rig.open("session");
    let (mut count, honest, mut lies) = (0, usize::from(honest % 8), lies.to_owned());
    session.wire().change_answers = Box::new(move |answer| {
        count += 1;
        if count > honest {
            *answer = std::mem::take(&mut lies);
        }
    });
    // An error ends the session, as it should.
    let _ = session.fill().and_then(|()| session.try_sync());
    let names = |directory: &std::path::Path| BTreeSet::from_iter(crate::host::files::children(directory));
    assert_eq!(names(&rig.project().with_file_name("")), [rig.project()].into());
    for planted in [".mcp.json", ".git/hooks/pre-commit", ".vscode/tasks.json", "node_modules", "HEAD"] {
        assert!(!rig.project().join(planted).is_file(), "{planted}");
    }
}

/// Whatever the sandbox's end of the link sends, the host's end stops when that does. No port is granted.
pub fn ports(bytes: &[u8]) {
    /// HTTP/2's empty SETTINGS, and the answer to the host's ping.
    const GREETING: [&[u8]; 2] = [b"\0\0\0\x04\0\0\0\0\0", b"\0\0\x08\x06\x01\0\0\0\0\x3b\x7c\xdb\x7a\x0b\x87\x16\xb4"];
    let carry = async {
        let (near, far) = io::duplex(1 << 20);
        let (mut from_host, mut to_host) = io::split(far);
        let listener = tokio::spawn(async move { io::copy(&mut from_host, &mut io::sink()).await });
        let (_grants, granted) = watch::channel(BTreeSet::new());
        let (opened, _) = tokio::join!(Streams::over(near, false), send(GREETING, &mut to_host));
        let (streams, connection) = opened.expect("the greeting is right");
        tokio::spawn(streams.lead_outward(Host { granted, lent: Default::default() }));
        // These fail once the host's end has given up.
        let _ = send(bytes.chunks(32), &mut to_host).await;
        let _ = to_host.shutdown().await;
        connection.await;
        listener.abort();
    };
    tokio::runtime::Builder::new_current_thread().enable_all().build().expect("it can be made").block_on(carry);
}

/// Before each part, the host's end gets the time to make its next request.
async fn send(parts: impl IntoIterator<Item = &[u8]>, to_host: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    for part in parts {
        for _ in 0..4 {
            tokio::task::yield_now().await;
        }
        to_host.write_all(part).await?;
    }
    Ok(())
}
