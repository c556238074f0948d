//! Sends the host the log's events as they are written. The current directory is the log's, which the agent can't write.

use crate::status::{self, Changes};
use anyhow::Result;
use std::os::fd::AsFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::unix::pipe;
use yolo_protocol::log::Reader;

/// It ends with a last read once the host has closed its half.
pub async fn send(mut host: DuplexStream) -> Result<()> {
    let (mut reader, mut events, mut is_last) = (Reader::default(), None::<pipe::Receiver>, false);
    loop {
        for event in reader.new_events(".".as_ref()) {
            host.write_all((serde_json::to_string(&event)? + "\n").as_bytes()).await?;
        }
        if is_last {
            return Ok(host.shutdown().await?);
        }
        let change = async {
            tokio::time::sleep(status::PAUSE).await;
            match &mut events {
                // A flood takes several reads, and so a few more turns.
                Some(events) => _ = events.read(&mut [0; 16 << 10]).await,
                // The kernel is slow to drop a watch, so a quick command gets none. While the user's are used up, the log is
                // read at each pause.
                None => events = watch().ok(),
            }
        };
        is_last = tokio::select! {
            _ = host.read_u8() => true,
            () = change => false,
        };
    }
}

fn watch() -> Result<pipe::Receiver> {
    Ok(pipe::Receiver::from_owned_fd_unchecked(Changes::of(&["."])?.as_fd().try_clone_to_owned()?)?)
}
