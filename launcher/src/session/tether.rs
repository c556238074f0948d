//! The pipe that ties a session's sandbox to the launcher. `yolo-init` starts the agent once a first message comes
//! through it, and ends the agent when it closes. So no agent runs on unwatched, however yolo's processes die.

use crate::{
    host::{files, say},
    runtime::Running,
    spec::{Abilities, Input, Mount, Part},
    state::runs::RunDirectory,
};
use anyhow::{Context, Result};
use nix::{
    sys::stat::Mode,
    unistd::{dup2_stdin, mkfifo},
};
use std::{
    fs::File,
    io::{self, IsTerminal, PipeWriter, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::{Path, PathBuf},
    process::Stdio,
    thread,
};
use yolo_protocol::{ALL_ENDED, PIPES, Start, TETHER};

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

    /// Call it before the sandbox is started. A thread then holds the pipe for as long as this process lives, and lets
    /// the agent start once `before_start` has returned.
    pub fn hold(self, sandbox: Running, before_start: impl FnOnce() -> Result<Start> + Send + 'static) -> Result<()> {
        let on_host = self.pipes.map(|pipes| make_pipe(&pipes.join(TETHER))).transpose()?;
        let held_input = (on_host.is_none() && !io::stdin().is_terminal()).then(HeldInput::take).transpose()?;
        thread::spawn(move || {
            // At an empty line, `yolo-init` gives up.
            let message = before_start().and_then(|start| Ok(serde_json::to_string(&start)?));
            let line = message.inspect_err(|error| say(&format!("{error:#}"))).unwrap_or_default() + "\n";
            let pipe = match on_host {
                Some(mut pipe) => pipe.write_all(line.as_bytes()).map(|()| pipe.into()).map_err(Into::into),
                None => send_from_inside(&sandbox, &line),
            };
            let Ok(_pipe) = pipe.inspect_err(|error| say(&format!("{error:#}"))) else { return };
            if let Some(input) = held_input {
                input.pass_on();
            }
            loop {
                thread::park();
            }
        });
        Ok(())
    }
}

/// The user's input, which the runtime's client does not get until the agent has been told to start. In Apple's
/// `container`, input that nothing reads yet holds up every other stream, and so would hold up the tether.
struct HeldInput {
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

    fn pass_on(mut self) {
        // However this ends, the agent sees the end of its input.
        let _ = io::copy(&mut self.from_user, &mut self.to_client);
    }
}

fn pipes(run: &RunDirectory) -> PathBuf {
    run.path.join("pipes")
}

/// Makes the pipes' directory, and the one through which `yolo-init` says that no process of the agent's is left. The janitor reads it.
pub fn make_pipe_for_end(run: &RunDirectory) -> Result<()> {
    files::create_open(&pipes(run), Path::new(""))?;
    make_pipe(&pipes(run).join(ALL_ENDED)).map(drop)
}

pub fn wait_for_end(run: &RunDirectory) -> io::Result<()> {
    File::options().read(true).write(true).open(pipes(run).join(ALL_ENDED))?.read_exact(&mut [0])
}

fn make_pipe(path: &Path) -> Result<File> {
    mkfifo(path, Mode::S_IRWXU).with_context(|| format!("can't make the pipe {path:?}"))?;
    // `yolo-init` may have any uid on the host. The directory above is private.
    files::set_mode(path, 0o666)?;
    // To open it for writing alone would wait for the sandbox.
    Ok(File::options().read(true).write(true).open(path)?)
}

/// A pipe does not reach into another kernel. There `yolo-init tether` holds it, for as long as its own input lasts.
/// This returns once `line` has arrived.
fn send_from_inside(sandbox: &Running, line: &str) -> Result<OwnedFd> {
    sandbox.wait_until_ready(|| true)?;
    let mut relay = sandbox.init(Input::Stream, &["tether"]);
    // The keyboard's signals are for the agent.
    relay.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
    let relay = relay.spawn()?;
    let (mut pipe, mut answer) = relay.stdin.zip(relay.stdout).context("the pipes were asked for")?;
    pipe.write_all(line.as_bytes())?;
    answer.read_exact(&mut [0]).context("the sandbox ended as it started")?;
    Ok(pipe.into())
}
