//! The process that keeps the copy of the workspace in step with the host. It has the agent's rights and no more. Its standard
//! input is a stream of the link.

use crate::{
    agent::Agent,
    paths::{AGREEMENT_SOCKET, NEWS},
    publish::listen,
};
use anyhow::{Context, Result, ensure};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::signal::{Signal, kill},
    unistd::{Pid, Uid},
};
use std::{
    fs::{self, File},
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        fd::AsFd,
        unix::net::{UnixListener, UnixStream},
    },
    thread,
    time::{Duration, Instant},
};
use yolo_sync::{
    hear_until_quiet,
    link::{Link, is_closed},
    messages::Report,
    server::{Copy, Served, Server},
};

/// Threads count against the agent's limit of processes.
const MOST_THREADS: usize = 4;

/// Returns once the launcher has seen all that has happened on either side, or at once if this is no session.
pub fn wait_for_agreement() -> Result<()> {
    match UnixStream::connect(AGREEMENT_SOCKET) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        socket => socket?.read_exact(&mut [0]).context("the workspace was not copied"),
    }
}

/// What the launcher has had to tell the agent since the last call.
pub fn take_news() -> Option<String> {
    let news = fs::read_to_string(NEWS).ok()?;
    fs::remove_file(NEWS).ok().map(|()| news)
}

/// `yolo-init copy`.
pub fn run() -> Result<u8> {
    // It ends all of its user's processes, which it may do nowhere else.
    ensure!(Agent::published()?.user.uid() == Uid::current(), "only the launcher runs this, in a sandbox");
    let threads = thread::available_parallelism()?.get().min(MOST_THREADS);
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // There is none until the agent starts. A branch sandbox has none.
    let mut listener = None::<UnixListener>;
    let mut server = Server::new(Link::new(socket.try_clone()?, socket.try_clone()?));

    // Those who have come since the last look, and those whom that look serves.
    let (mut waiting, mut served) = (Vec::new(), Vec::<UnixStream>::new());
    let (mut agent_started, mut has_worked, mut has_reported) = (None::<Instant>, false, true);
    loop {
        if !server.link.has_input() {
            server.link.flush()?;
            let events = server.copies.iter().filter(|_| !has_reported).filter_map(|copy| copy.side.events());
            let watched = [socket.as_fd()].into_iter().chain(listener.as_ref().map(AsFd::as_fd)).chain(events);
            let mut watched: Vec<_> = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
            poll(&mut watched, PollTimeout::NONE)?;
            let first = watched.iter().position(|fd| fd.any() != Some(false));
            if first != Some(0) {
                let report = if let Some(listener) = listener.as_ref().filter(|_| first == Some(1)) {
                    listener.accept().map(|(waiter, _)| waiting.push(waiter)).map(|()| Report::Awaited)?
                } else {
                    hear_until_quiet(&mut Vec::from_iter(server.copies.iter_mut().map(|copy| &mut copy.side)));
                    (has_reported, has_worked) = (true, agent_started.is_some());
                    Report::Changed
                };
                server.link.send(&report)?;
                continue;
            }
        }
        match server.serve_one() {
            Ok(Some(Served::Looked { is_first_share: true })) => {
                served.append(&mut waiting);
                has_reported = false;
            }
            Ok(Some(Served::AgentEnded)) => {
                // The last look must find the files at rest. This reaches every process of the agent's user but this one.
                let _ = kill(Pid::from_raw(-1), Signal::SIGKILL);
                // A write through a hard link has no event, and the next start trusts this look. So it is at everything,
                // unless the agent has ended at once and left no trace.
                has_worked |= agent_started.is_some_and(|time| time.elapsed() > Duration::from_secs(2));
                for Copy { side, .. } in &mut server.copies {
                    side.hear();
                    side.suspects.everything |= has_worked || !side.suspects.is_empty();
                }
            }
            Ok(Some(Served::Agreed)) => {
                if agent_started.is_none() {
                    (agent_started, listener) = (Some(Instant::now()), Some(listen(AGREEMENT_SOCKET.as_ref())?));
                }
                served.drain(..).for_each(|mut waiter| drop(waiter.write_all(b".")));
            }
            // The agent can do without it.
            Ok(Some(Served::Told(line))) => {
                drop(
                    File::options().append(true).create(true).open(NEWS).and_then(|mut news| writeln!(news, "{line}")),
                );
            }
            Ok(Some(Served::Looked { .. }) | None) => {}
            // The launcher waits for the stream's end, which must not wait for the kernel to drop the watches.
            Ok(Some(Served::Closed)) => return Ok(socket.shutdown(Shutdown::Both).map(|()| 0)?),
            // The launcher says why, or else is gone.
            Err(error) if error.downcast_ref().is_some_and(is_closed) => return Ok(0),
            Err(error) => return Err(error),
        }
    }
}
