//! Sends the host the log's events as they are written. The current directory is the log's, which the agent can't write.

use crate::status::{self, Changes};
use anyhow::Result;
use std::os::fd::AsFd;
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::net::unix::pipe;
use yolo_protocol::log::Reader;

/// It ends with a last read once the host has closed its half.
pub async fn send(mut host: DuplexStream) -> Result<()> {
    // The user's watches may be used up, and then it reads at each pause.
    let changes = Changes::of(&["."]).ok();
    let events = changes.as_ref().map(|changes| changes.as_fd().try_clone_to_owned()).transpose()?;
    let mut events = events.map(pipe::Receiver::from_owned_fd_unchecked).transpose()?;
    let (mut reader, mut is_last) = (Reader::default(), false);
    loop {
        for event in reader.new_events(".".as_ref()) {
            host.write_all((serde_json::to_string(&event)? + "\n").as_bytes()).await?;
        }
        if is_last {
            return Ok(host.shutdown().await?);
        }
        let change = async {
            tokio::time::sleep(status::PAUSE).await;
            // A flood takes several reads, and so a few more turns.
            events.as_mut()?.read(&mut [0; 16 << 10]).await.ok()
        };
        is_last = tokio::select! {
            _ = host.read_u8() => true,
            _ = change => false,
        };
    }
}
