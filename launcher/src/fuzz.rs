//! The ways in for `fuzz/`, to the parsers that this crate keeps to itself.

use crate::{
    sandbox::ports::tunnel::{self, Tunnel},
    state::objects::Objects,
    workspace::{
        checkpoint::{diff, undo},
        covers::mask::{self, Masker},
        tree::{Snapshot, changes},
    },
};
use std::collections::BTreeSet;
use tokio::{
    io::{self, AsyncWrite, AsyncWriteExt},
    sync::watch,
};
use yolo_policy::Layer;

/// However a file is written, its masked copy gives a credential no value but a placeholder.
pub fn dotenv(text: &[u8]) {
    let layer = Layer::from_toml("a file", "credentials.KEY.hosts = ['example.com']").expect("it is a policy");
    let masked = Masker::new(&[layer]).mask(text);
    if mask::value_of(text, "KEY").is_some()
        && let Some(value) = mask::value_of(masked.as_deref().unwrap_or(text), "KEY")
    {
        assert!(value.contains("yolo-placeholder-for-"), "{value:?}");
    }
}

/// A checkpoint's list of files is refused, or else can be compared, shown and stored again.
pub fn checkpoint(bytes: &[u8]) {
    let Ok(snapshot) = Snapshot::decode(&[b"yolo snapshot 1\n", bytes].concat()) else { return };
    let encoded = snapshot.encode().expect("it was read from bytes");
    assert_eq!(Snapshot::decode(&encoded).expect("yolo reads what it writes"), snapshot);

    let (empty, objects) = (Snapshot::default(), Objects { directory: "/dev/null".into() });
    let snapshot = snapshot.moved_to("/moved".as_ref());
    for [before, after] in [[&empty, &snapshot], [&snapshot, &empty]] {
        diff::text(&changes::between(before, after, &objects), [before, after], &objects, false);
        undo::plan(before, after, &objects, |_| true);
    }
}

/// Whatever the sandbox's end of the ports' stream sends, the host's end stops when that does. No port is granted.
pub fn ports(bytes: &[u8]) {
    /// HTTP/2's empty SETTINGS, and the answer to the host's ping.
    const GREETING: [&[u8]; 2] = [b"\0\0\0\x04\0\0\0\0\0", b"\0\0\x08\x06\x01\0\0\0\0\x3b\x7c\xdb\x7a\x0b\x87\x16\xb4"];
    let carry = async {
        let (near, far) = io::duplex(1 << 20);
        let (mut from_host, mut to_host) = io::split(far);
        let listener = tokio::spawn(async move { io::copy(&mut from_host, &mut io::sink()).await });
        let (_grants, granted) = watch::channel(BTreeSet::new());
        let (tunnel, _) = tokio::join!(Tunnel::over(near, Some(granted)), send(GREETING, &mut to_host));
        let tunnel = tunnel.expect("the greeting is right");
        // These fail once the host's end has given up.
        let _ = send(bytes.chunks(32), &mut to_host).await;
        let _ = to_host.shutdown().await;
        tunnel.closed().await;
        listener.abort();
        Ok(())
    };
    tunnel::block_on(carry).expect("a runtime can be made");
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
