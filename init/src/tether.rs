//! The pipe that ties a session to its launcher. The agent starts once the launcher's line has come through it, and is
//! ended when it closes: then nothing on the host takes its changes any more.

use crate::control::Control;
use anyhow::{Context, Result, ensure};
use nix::{
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl},
    libc::O_NONBLOCK,
    sys::{signal::kill, stat::Mode},
    unistd::{Pid, dup2_stderr, dup2_stdout, mkfifo},
};
use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::{
        fd::AsFd,
        unix::{fs::OpenOptionsExt, net::UnixListener},
    },
    path::{Path, PathBuf},
    sync::mpsc,
    thread,
};
use yolo_protocol::{ALL_ENDED, LINK, OUTPUTS, PIPES, Start, TETHER, relay::pump};

const START_TIMEOUT_MILLISECONDS: u16 = 60_000;

pub fn path(pipe: &str) -> PathBuf {
    Path::new(PIPES).join(pipe)
}

/// From here on, all output goes to the launcher's pipes, if it has made any.
pub fn redirect_output() -> Result<()> {
    for (name, redirect) in OUTPUTS.into_iter().zip([dup2_stdout::<File>, dup2_stderr::<File>]) {
        // With no launcher to read it, a blocking open would never return.
        if let Ok(pipe) = File::options().write(true).custom_flags(O_NONBLOCK).open(path(name)) {
            fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
            redirect(pipe)?;
        }
    }
    Ok(())
}

/// Waits for the launcher. Returns the pipe, which from then on is readable only once it has closed.
pub fn wait_for_start(control: &mut Control) -> Result<(File, Start)> {
    fs::create_dir_all(PIPES)?;
    match mkfifo(&path(TETHER), Mode::S_IRWXU) {
        Ok(()) | Err(Errno::EEXIST) => {}
        Err(error) => return Err(error.into()),
    }
    let pipe = File::options().read(true).custom_flags(O_NONBLOCK).open(path(TETHER)).context(TETHER)?;
    let is_readable = control.serve_until_readable(pipe.as_fd(), START_TIMEOUT_MILLISECONDS)?;
    ensure!(is_readable, "the launcher has not said to start");
    // A long line arrives in pieces.
    fcntl(&pipe, FcntlArg::F_SETFL(OFlag::empty()))?;
    let mut line = String::new();
    BufReader::new(&pipe).read_line(&mut line)?;
    Ok((pipe, serde_json::from_str(&line).ok().context("the launcher did not let the agent start")?))
}

/// Spares the host the wait while the engine takes the sandbox down.
pub fn report_if_all_have_ended(status: u8) {
    // What `enter` has started is no child of PID 1's, and may still be dying.
    if kill(Pid::from_raw(-1), None) == Err(Errno::ESRCH) {
        // If this fails, the host waits for the engine.
        let pipe = File::options().write(true).custom_flags(O_NONBLOCK).open(path(ALL_ENDED));
        let _ = pipe.and_then(|mut pipe| pipe.write_all(&[status]));
    }
}

/// `yolo-init tether`: holds the pipe for a launcher on another kernel, until standard input ends. It prints an empty
/// line once it has passed on the first. From then on its standard streams are the link.
pub fn hold() -> Result<()> {
    let mut pipe = File::options().write(true).open(path(TETHER)).context("no sandbox is waiting here")?;
    let listener = UnixListener::bind(path(LINK)).context(LINK)?;
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    pipe.write_all(line.as_bytes())?;
    writeln!(io::stdout())?;
    // Only a sandbox with a workspace connects, and the launcher sends no other anything.
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let (sender, accepted) = mpsc::channel();
    thread::spawn(move || -> Result<()> {
        let (mut link, _) = listener.accept()?;
        sender.send(link.try_clone()?)?;
        Ok(pump(&mut link, &mut output)?)
    });
    if !io::stdin().lock().fill_buf()?.is_empty() {
        // Once the link has closed, the pipe is still held.
        let _ = pump(&mut io::stdin(), &mut accepted.recv()?);
    }
    Ok(pump(&mut io::stdin(), &mut io::sink())?)
}
