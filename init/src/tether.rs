//! The pipe that ties a session to its launcher. The agent starts once the launcher's line has come through it, and is
//! ended when it closes: then nothing on the host is watching the workspace any more.

use crate::control::Control;
use anyhow::{Context, Result, ensure};
use nix::{
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl},
    libc::O_NONBLOCK,
    sys::{signal::kill, stat::Mode},
    unistd::{Pid, mkfifo},
};
use std::{
    fs::{self, File},
    io::{self, BufRead, BufReader, Write},
    os::{fd::AsFd, unix::fs::OpenOptionsExt},
    path::{Path, PathBuf},
};
use yolo_protocol::{ALL_ENDED, PIPES, Start, TETHER};

const START_TIMEOUT_MILLISECONDS: u16 = 60_000;

fn path(pipe: &str) -> PathBuf {
    Path::new(PIPES).join(pipe)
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

/// Lets the host check the workspace while the engine is still taking the sandbox down.
pub fn report_if_all_have_ended() {
    // What `enter` has started is no child of PID 1's, and may still be dying.
    if kill(Pid::from_raw(-1), None) == Err(Errno::ESRCH) {
        // If this fails, the host waits for the engine.
        let pipe = File::options().write(true).custom_flags(O_NONBLOCK).open(path(ALL_ENDED));
        let _ = pipe.and_then(|mut pipe| pipe.write_all(b"."));
    }
}

/// `yolo-init tether`: holds the pipe for a launcher on another kernel, until standard input ends. It prints an empty
/// line once it has passed on the first.
pub fn hold() -> Result<()> {
    let mut pipe = File::options().write(true).open(path(TETHER)).context("no sandbox is waiting here")?;
    let mut line = String::new();
    io::stdin().read_line(&mut line)?;
    pipe.write_all(line.as_bytes())?;
    writeln!(io::stdout())?;
    Ok(yolo_protocol::relay::pump(&mut io::stdin(), &mut pipe)?)
}
