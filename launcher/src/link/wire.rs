//! Makes the connection that a link runs over, and makes it again when it is dropped.

use super::Running;
use crate::{
    host::{files, one_line, program, say},
    runtime::{self, INTERRUPTION},
};
use anyhow::{Context, Result};
use std::{
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};
use tokio::{
    io::{AsyncWriteExt, DuplexStream},
    net::{UnixStream, unix::pipe},
    task::JoinHandle,
};
use yolo_protocol::link::{
    self, Hello, Wire,
    resume::{self, Resumable},
};

/// Whether this process's link waits for a new connection. Nothing reaches the agent meanwhile, not even Ctrl-C.
pub(super) static IS_DOWN: AtomicBool = AtomicBool::new(false);

/// A program that a connection needs, if any. To drop this ends it.
pub struct Program(Option<Child>);

impl Program {
    /// What it said as it failed.
    pub fn failure(mut self, name: &str) -> String {
        let errors = self.0.as_mut().and_then(|client| client.kill().ok().and(client.stderr.take()));
        let text = errors.map(|errors| program::start_of(errors, 4096)).unwrap_or_default();
        match text.trim().trim_start_matches("yolo: ") {
            "" => "it has ended".to_owned(),
            usage if usage.starts_with("usage:") => format!("an older yolo started it. First run: yolo stop {name}"),
            cause => one_line(cause, 500),
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        // It may have ended already.
        let _ = self.0.as_mut().map(|client| client.kill().and_then(|()| client.wait()));
    }
}

pub async fn connect(sandbox: &Running, hello: Hello) -> Result<(Box<dyn Wire>, Program)> {
    let mounted = runtime::link_directory(&sandbox.directory);
    let (mut wire, client): (Box<dyn Wire>, _) = if mounted.exists() {
        let socket = files::with_socket(&mounted, link::SOCKET, |path| std::os::unix::net::UnixStream::connect(path));
        let socket = socket.with_context(|| format!("{} has ended", sandbox.name))?;
        (Box::new(socket.set_nonblocking(true).and_then(|()| UnixStream::from_std(socket))?), None)
    } else {
        let mut client = sandbox.runtime.exec(&sandbox.name, &["link"]);
        // The keyboard's signals are not for it.
        client.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut client = client.spawn().with_context(|| format!("can't run {}", client.get_program().display()))?;
        let (from, to) = client.stdout.take().zip(client.stdin.take()).context("the pipes were asked for")?;
        let (from, to) = (pipe::Receiver::from_owned_fd(from.into())?, pipe::Sender::from_owned_fd(to.into())?);
        (Box::new(tokio::io::join(from, to)), Some(client))
    };
    // If this fails, so does what follows, which then says why.
    let _ = wire.write_all(&link::encode(&hello)?).await;
    Ok((wire, Program(client)))
}

/// Returns a stream that outlasts `wire`, and the task that sees to that.
pub fn keep_up(sandbox: Running, mut wire: Box<dyn Wire>) -> Result<(DuplexStream, JoinHandle<()>)> {
    // If this process is killed, the shell's input ends. It then tells the sandbox that no new connection will come.
    let (end, mut shell) = (sandbox.runtime.exec(&sandbox.name, &["link", "end"]), Command::new("/bin/sh"));
    shell.args(["-c", r#"read -r _; exec "$0" "$@""#]).arg(end.get_program()).args(end.get_args());
    shell.current_dir("/").process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    let last_word = Program(Some(shell.spawn()?));

    let (mut resumable, lasting) = Resumable::new();
    let task = tokio::spawn(async move {
        let (mut down_since, mut _client, _last_word) = (Instant::now(), None, last_word);
        let when_connected = || {
            if IS_DOWN.swap(false, Relaxed) {
                say("the connection is back");
            }
        };
        while resumable.run_over(wire, when_connected).await.is_err() {
            if !IS_DOWN.swap(true, Relaxed) {
                down_since = Instant::now();
                say("the connection to the sandbox is lost, and yolo is making a new one. Ctrl-C gives up");
            }
            tokio::time::sleep((down_since.elapsed() / 4).clamp(Duration::from_millis(100), Duration::from_secs(5)))
                .await;
            let its = sandbox.clone();
            let has_ended = tokio::task::spawn_blocking(move || matches!(its.runtime.is_running(&its.name), Ok(false)));
            let gives_up = INTERRUPTION.load(Relaxed) != 0 || down_since.elapsed() > resume::PATIENCE;
            if gives_up || has_ended.await.unwrap_or(true) {
                return;
            }
            let Ok((next, client)) = connect(&sandbox, Hello::Resume).await else { return };
            (wire, _client) = (next, Some(client));
        }
    });
    Ok((lasting, task))
}
