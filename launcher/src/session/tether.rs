//! The pipe that ties a session's sandbox to the launcher. `yolo-init` starts the agent once a first message comes
//! through it, and ends the agent when it closes. So no agent runs on, however yolo's processes die. Beside it is the
//! link, which keeps the copy of the workspace in step.

use crate::{
    host::{files, say},
    runtime::Running,
    spec::{Abilities, Input, Mount, Part},
    state::runs::RunDirectory,
};
use anyhow::{Context, Result};
use nix::{
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::stat::Mode,
    unistd::{dup2_stdin, mkfifo},
};
use signal_hook::consts::SIGCHLD;
use std::{
    fs::File,
    io::{self, IsTerminal, PipeWriter, Read, Write},
    os::{
        fd::{AsFd, AsRawFd, OwnedFd},
        unix::{net::UnixListener, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::Stdio,
    sync::mpsc::{self, Receiver, Sender},
    thread,
};
use yolo_protocol::{ALL_ENDED, LINK, PIPES, Start, TETHER};

pub struct Tether {
    /// The directory of the pipes on the host, where the sandbox has the host's kernel.
    pipes: Option<PathBuf>,
}

impl Tether {
    pub fn new(run: &RunDirectory, abilities: Abilities) -> Self {
        Self { pipes: abilities.shares_host_kernel.then(|| pipes(run)) }
    }

    pub fn part(&self) -> Part {
        Part::of_mounts(self.pipes.clone().map(|source| Mount { source, target: PIPES.into(), writable: true }))
    }

    /// Where the pipes for the agent's output go, if it is to have any. A client that reads the keyboard must end before the
    /// launcher does, so then the output goes through the engine.
    pub fn place_for_output(&self) -> Option<&Path> {
        self.pipes.as_deref().filter(|_| !io::stdin().is_terminal())
    }

    /// Call it before the sandbox is started. A thread then holds the pipe for as long as this process lives, and lets
    /// the sandbox go on once `before_start` has returned.
    pub fn hold(
        self,
        sandbox: Running,
        before_start: impl FnOnce() -> Result<Start> + Send + 'static,
    ) -> Result<Tethered> {
        let on_host = self.pipes.as_ref().map(|pipes| make_pipe(&pipes.join(TETHER))).transpose()?;
        let listener = self.pipes.as_deref().map(listen).transpose()?;
        let input = (on_host.is_none() && !io::stdin().is_terminal()).then(HeldInput::take).transpose()?;
        let (sender, links) = mpsc::channel();
        let canceller = Canceller(sender.clone());
        thread::spawn(move || {
            // At an empty line, `yolo-init` gives up.
            let message = before_start().and_then(|start| Ok(serde_json::to_string(&start)?));
            let line = message.inspect_err(|error| say(&format!("{error:#}"))).unwrap_or_default() + "\n";
            let connect = || -> Result<[OwnedFd; 2]> {
                let Some((mut pipe, listener)) = on_host.as_ref().zip(listener) else {
                    return send_from_inside(&sandbox, &line);
                };
                pipe.write_all(line.as_bytes())?;
                let (socket, _) = listener.accept()?;
                Ok([socket.try_clone()?.into(), socket.into()])
            };
            // Through the relay, the link's output is the pipe too.
            let link = connect()
                .and_then(|link| Ok((link[1].try_clone()?, link)))
                .inspect_err(|error| say(&format!("{error:#}")));
            let (_pipe, link) = link.ok().unzip();
            // A sandbox with no workspace does not wait for this.
            let _ = sender.send(link);
            loop {
                thread::park();
            }
        });
        Ok(Tethered { links, input, canceller })
    }
}

pub struct Tethered {
    /// It gives the link's input and output, or `None` if the sandbox has ended before there was one.
    pub links: Receiver<Option<[OwnedFd; 2]>>,
    pub input: Option<HeldInput>,
    pub canceller: Canceller,
}

/// To drop it ends the wait for the link.
pub struct Canceller(Sender<Option<[OwnedFd; 2]>>);

impl Drop for Canceller {
    fn drop(&mut self) {
        // The wait may be over already.
        let _ = self.0.send(None);
    }
}

fn listen(pipes: &Path) -> Result<UnixListener> {
    // A socket's path must be short.
    let directory = File::open(pipes)?;
    let listener = UnixListener::bind(format!("/proc/self/fd/{}/{LINK}", directory.as_raw_fd()))
        .context("can't make the link's socket")?;
    files::set_mode(&pipes.join(LINK), 0o666).map(|()| listener)
}

/// The user's input, which the runtime's client does not get until the agent starts. In Apple's
/// `container`, input that nothing reads yet holds up every other stream, and so would hold up the link.
pub struct HeldInput {
    from_user: File,
    to_client: PipeWriter,
}

impl HeldInput {
    /// From here on, this process's standard input is a pipe, which the client inherits.
    fn take() -> io::Result<Self> {
        let (from_user, (reader, to_client)) = (io::stdin().as_fd().try_clone_to_owned()?.into(), io::pipe()?);
        dup2_stdin(reader)?;
        Ok(Self { from_user, to_client })
    }

    pub fn pass_on(mut self) {
        // However this ends, the agent sees the end of its input.
        thread::spawn(move || io::copy(&mut self.from_user, &mut self.to_client));
    }
}

fn pipes(run: &RunDirectory) -> PathBuf {
    run.path.join("pipes")
}

/// The pipe through which `yolo-init` gives its status as it is about to exit.
pub struct End {
    pipe: File,
    status: Option<u8>,
}

impl End {
    /// It also makes the pipes' directory. The status comes with a `SIGCHLD`, as a client's does.
    pub fn new(run: &RunDirectory) -> Result<Self> {
        files::create_open(&pipes(run), Path::new(""))?;
        let pipe = make_pipe(&pipes(run).join(ALL_ENDED))?;
        let watched = pipe.try_clone()?;
        thread::spawn(move || {
            while !is_readable(&watched, PollTimeout::NONE) {}
            signal_hook::low_level::raise(SIGCHLD)
        });
        Ok(Self { pipe, status: None })
    }

    pub fn status(&mut self) -> Option<u8> {
        if self.status.is_none() && is_readable(&self.pipe, PollTimeout::ZERO) {
            self.status = io::BufReader::new(&self.pipe).bytes().next().and_then(Result::ok);
        }
        self.status
    }
}

fn is_readable(pipe: &File, timeout: PollTimeout) -> bool {
    poll(&mut [PollFd::new(pipe.as_fd(), PollFlags::POLLIN)], timeout) == Ok(1)
}

pub fn make_pipe(path: &Path) -> Result<File> {
    mkfifo(path, Mode::S_IRWXU).with_context(|| format!("can't make the pipe {path:?}"))?;
    // `yolo-init` may have any uid on the host. The directory above is private.
    files::set_mode(path, 0o666)?;
    // To open it for writing alone would wait for the sandbox.
    Ok(File::options().read(true).write(true).open(path)?)
}

/// A pipe does not reach into another kernel. There `yolo-init tether` holds it, for as long as its own input lasts.
/// This returns the link once `line` has arrived.
fn send_from_inside(sandbox: &Running, line: &str) -> Result<[OwnedFd; 2]> {
    sandbox.wait_until_ready(|| true)?;
    let mut relay = sandbox.init(Input::Stream, &["tether"]);
    // The keyboard's signals are for the agent.
    relay.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let relay = relay.spawn()?;
    let (mut pipe, mut answer) = relay.stdin.zip(relay.stdout).context("the pipes were asked for")?;
    pipe.write_all(line.as_bytes())?;
    answer.read_exact(&mut [0]).context("the sandbox ended as it started")?;
    Ok([answer.into(), pipe.into()])
}
