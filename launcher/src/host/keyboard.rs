//! Stands between the user's keyboard and a runtime's client, to act on Ctrl-V before the client gets it, and to keep
//! the terminal from giving the clipboard away.
//!
//! Only the client's standard input is replaced, by a pseudo-terminal. It still writes to the user's terminal and gets
//! that terminal's signals.

use super::{
    clipboard_replies::ClipboardReplies,
    keys::{Keys, PAUSE},
};
use anyhow::Result;
use nix::{
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl},
    sys::{
        select::{FdSet, select},
        signal::{Signal, kill},
        termios::{LocalFlags, SetArg, cfmakeraw, tcgetattr, tcsetattr},
        time::TimeVal,
    },
    unistd::{Pid, read, write},
};
use rustix::{
    fs::{Mode, OFlags, open},
    pty::{grantpt, ptsname, unlockpt},
    termios::{tcgetwinsize, tcsetwinsize},
};
use signal_hook::{
    consts::SIGWINCH,
    iterator::{Handle, Signals},
};
use std::{
    io::{self, PipeReader, PipeWriter, stdin},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    process::{Child, Command},
    thread::{self, JoinHandle},
    time::Duration,
};

/// Nothing tells when a terminal's modes change, so they are looked at this often while the client starts.
const CHECK_MODES_EVERY: Duration = Duration::from_millis(5);

/// Once this is dropped, the keyboard is no longer read. The caller puts the terminal's modes back after that.
pub struct Keyboard {
    stop: Option<PipeWriter>,
    relay: Option<JoinHandle<Result<()>>>,
    resizes: Handle,
}

impl Keyboard {
    /// Starts `client`. Standard input must be a terminal.
    pub fn spawn(mut client: Command, on_ctrl_v: impl Fn() + Send + 'static) -> Result<(Child, Self)> {
        let mut resizes = Signals::new([SIGWINCH])?;
        let (master, slave) = open_like_users_terminal()?;
        let (stopped, stop) = io::pipe()?;
        let resized = slave.try_clone()?;
        let child = client.stdin(slave.try_clone()?).spawn()?;

        let (pid, handle) = (Pid::from_raw(child.id() as i32), resizes.handle());
        thread::spawn(move || {
            for _ in &mut resizes {
                // The client had the signal too, but may have looked before the size was copied.
                let _ = copy_size(&resized).map(|()| kill(pid, Signal::SIGWINCH));
            }
        });
        let relay = thread::spawn(move || Relay { master, slave, stopped }.run(on_ctrl_v));
        Ok((child, Self { stop: Some(stop), relay: Some(relay), resizes: handle }))
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        self.resizes.close();
        drop(self.stop.take());
        // It fails when the terminal has gone, and then there is no one to tell.
        let _ = self.relay.take().map(JoinHandle::join);
    }
}

/// Returns the master and the slave.
fn open_like_users_terminal() -> Result<(OwnedFd, OwnedFd)> {
    // `openpty` would leave both open in every program that yolo starts.
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
    let master = open("/dev/ptmx", flags, Mode::empty())?;
    grantpt(&master)?;
    unlockpt(&master)?;
    let slave = open(ptsname(&master, Vec::new())?, flags, Mode::empty())?;
    fcntl(&master, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    tcsetattr(&slave, SetArg::TCSANOW, &tcgetattr(stdin())?)?;
    copy_size(&slave)?;
    Ok((master, slave))
}

fn copy_size(slave: &OwnedFd) -> Result<()> {
    Ok(tcsetwinsize(slave, tcgetwinsize(stdin())?)?)
}

/// When this is dropped, the client sees its terminal hang up.
struct Relay {
    master: OwnedFd,
    slave: OwnedFd,
    stopped: PipeReader,
}

enum Awaited {
    Time(Duration),
    Input(Option<Duration>),
    RoomForOutput,
}

#[derive(PartialEq)]
enum Woken {
    Ready,
    TimedOut,
    Stopped,
}

impl Relay {
    fn run(&self, on_ctrl_v: impl Fn()) -> Result<()> {
        // Until the client takes the keyboard, Ctrl-C is a signal and its messages need their line ends.
        while !self.share_raw_mode()? {
            if self.wait(Awaited::Time(CHECK_MODES_EVERY))? == Woken::Stopped {
                return Ok(());
            }
        }
        let mut replies = ClipboardReplies::default();
        let (mut keys, mut buffer, mut until_pause) = (Keys::default(), [0; 4096], None);
        loop {
            match self.wait(Awaited::Input(until_pause.take()))? {
                Woken::Stopped => return Ok(()),
                Woken::TimedOut => keys.note_pause(),
                Woken::Ready => {
                    let length = match read(stdin(), &mut buffer) {
                        Ok(0) => return Ok(()),
                        Err(Errno::EAGAIN | Errno::EINTR) => 0,
                        length => length?,
                    };
                    if keys.has_ctrl_v(&buffer[..length]) {
                        on_ctrl_v();
                    }
                    self.pass_on(&replies.emptied(&buffer[..length]))?;
                    until_pause = Some(PAUSE);
                }
            }
        }
    }

    /// If the client has made one of the two terminals raw, makes the other raw too, and returns true. A client may
    /// choose either, since it has the user's as its output.
    fn share_raw_mode(&self) -> Result<bool> {
        let users = stdin();
        for (one, other) in [(self.slave.as_fd(), users.as_fd()), (users.as_fd(), self.slave.as_fd())] {
            if !tcgetattr(one)?.local_flags.intersects(LocalFlags::ICANON | LocalFlags::ISIG) {
                let mut modes = tcgetattr(other)?;
                cfmakeraw(&mut modes);
                tcsetattr(other, SetArg::TCSANOW, &modes)?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn pass_on(&self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() && self.wait(Awaited::RoomForOutput)? == Woken::Ready {
            match write(&self.master, bytes) {
                Err(Errno::EAGAIN | Errno::EINTR) => {}
                written => bytes = &bytes[written?..],
            }
        }
        Ok(())
    }

    /// It uses `select`, because macOS's `poll` does not take terminals.
    fn wait(&self, awaited: Awaited) -> Result<Woken> {
        let users = stdin();
        let (input, output, timeout) = match awaited {
            Awaited::Time(time) => (None, None, Some(time)),
            Awaited::Input(timeout) => (Some(users.as_fd()), None, timeout),
            Awaited::RoomForOutput => (None, Some(self.master.as_fd()), None),
        };
        loop {
            let (mut readable, mut writable) = (set_of([input, Some(self.stopped.as_fd())]), set_of([output]));
            let mut timeout = timeout.map(|time| TimeVal::new(time.as_secs() as _, time.subsec_micros() as _));
            return Ok(match select(None, &mut readable, &mut writable, None, &mut timeout) {
                Err(Errno::EINTR) => continue,
                Err(error) => return Err(error.into()),
                Ok(0) => Woken::TimedOut,
                Ok(_) if readable.contains(self.stopped.as_fd()) => Woken::Stopped,
                Ok(_) => Woken::Ready,
            });
        }
    }
}

fn set_of<'fd>(descriptors: impl IntoIterator<Item = Option<BorrowedFd<'fd>>>) -> FdSet<'fd> {
    let mut set = FdSet::new();
    descriptors.into_iter().flatten().for_each(|descriptor| set.insert(descriptor));
    set
}
