//! Runs a command in a sandbox: for its answer, or on the user's own streams and with the signals that yolo gets.

use super::{Running, wire::IS_DOWN};
use crate::{
    host::{
        clipboard::Clipboard,
        keyboard::{Input, Keyboard},
        notification::notify,
        terminal::{self, RawMode},
    },
    runtime::INTERRUPTION,
};
use anyhow::{Context, Result, anyhow, bail};
use signal_hook::{consts::signal::*, iterator, low_level};
use std::{
    io::{self, BufReader, IsTerminal, Read, Write},
    net::Shutdown,
    os::{fd::AsFd, unix::net::UnixStream},
    process::Command,
    sync::{Arc, Mutex, atomic::Ordering::Relaxed, mpsc},
    thread,
    time::{Duration, Instant},
};
use yolo_protocol::link::process::{CHUNK_BYTES, Frame, Streams};

/// The command may be the agent's own.
const MAX_ANSWER_BYTES: usize = 1 << 20;
/// The script that hands an image to Claude Code, and removes it soon after.
const CLIPBOARDS_STAND_IN: &str = "/usr/local/bin/xclip";
const CTRL_C: u8 = 3;
/// How long a command has to end by itself, after a hang-up or SIGTERM.
pub const GRACE: Duration = Duration::from_secs(10);
/// Signals come to the whole process, so only the newest `Foreground` catches them.
static CATCHING: Mutex<Option<iterator::Handle>> = Mutex::new(None);

/// It fails from its deadline on, whatever the other end sends.
pub struct TimedReader {
    stream: UnixStream,
    deadline: Option<Instant>,
}

impl TimedReader {
    pub fn new(stream: &UnixStream, patience: Duration) -> io::Result<Self> {
        Ok(Self { stream: stream.try_clone()?, deadline: Instant::now().checked_add(patience) })
    }
}

impl Read for TimedReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        // A timeout of zero is an error.
        self.stream.set_read_timeout(self.deadline.map(|end| end.saturating_duration_since(Instant::now())))?;
        self.stream.read(buffer)
    }
}

/// What `command` prints. If it fails, its own words are the error.
pub fn ask(sandbox: &Running, command: &[impl AsRef<str>], input: &[u8], patience: Duration) -> Result<String> {
    let mut output = io::Cursor::new(vec![0; MAX_ANSWER_BYTES].into_boxed_slice());
    pipe(sandbox, command, input, &mut output, patience)?;
    Ok(String::from_utf8_lossy(&output.get_ref()[..output.position() as usize]).into_owned())
}

/// The same, with an input and an output of any size.
pub fn pipe(
    sandbox: &Running,
    command: &[impl AsRef<str>],
    mut input: impl Read,
    mut output: impl Write,
    patience: Duration,
) -> Result<()> {
    let mut stream = sandbox.spawn(command, Streams::Pipes)?;
    let mut answers = BufReader::new(TimedReader::new(&stream, patience)?);
    let (mut errors, mut frame) = (Vec::new(), Frame::Taken);
    loop {
        match frame {
            Frame::Taken => {
                let mut chunk = Vec::new();
                (&mut input).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
                stream.write_all(&if chunk.is_empty() { Frame::Close(0) } else { Frame::Data(0, chunk) }.encode())?;
            }
            Frame::Data(1, bytes) => output.write_all(&bytes).context("can't take all that the sandbox prints")?,
            Frame::Data(_, bytes) if errors.len() < 16 << 10 => errors.extend(bytes),
            Frame::Exit(0) => return Ok(()),
            Frame::Exit(_) => bail!("{}", String::from_utf8_lossy(&errors).trim().trim_start_matches("yolo: ")),
            _ => {}
        }
        frame = Frame::read(&mut answers).map_err(|_| anyhow!("{} does not answer", sandbox.name))?;
    }
}

/// Where a signal goes.
#[derive(Default)]
enum Target {
    /// There is no command yet.
    #[default]
    Start,
    Command(UnixStream),
    Yolo,
}

/// The way to a command that runs on the user's streams.
#[derive(Clone, Default)]
pub struct Foreground(Arc<Mutex<Target>>);

/// Takes a command's standard output as it arrives.
type Output<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

/// What of the user's input a command gets.
#[derive(Clone, Copy, PartialEq)]
pub enum Reads {
    Nothing,
    Input,
    /// Claude Code would take a keyboard that is relayed for a pipe, and wait for its end. On a terminal, Ctrl-V brings it the
    /// clipboard's image. The sandbox has no way to ask for that.
    AsAgent,
}

impl Foreground {
    /// Signals go to the command. The first one that comes before that runs goes into `INTERRUPTION`, and `give_up` is called. Any
    /// other ends yolo.
    pub fn catch_signals(&self, give_up: impl FnOnce() + Send + 'static) -> Result<()> {
        let (mut signals, own) = (iterator::Signals::new([SIGINT, SIGQUIT, SIGTERM, SIGWINCH])?, self.clone());
        if let Some(earlier) = CATCHING.lock().expect("it does not panic").replace(signals.handle()) {
            earlier.close();
        }
        thread::spawn(move || {
            if !is_under_nohup() {
                // If this fails, a hang-up ends yolo, and with that the sandbox.
                let _ = signals.add_signal(SIGHUP);
            }
            let (mut give_up, mut last) = (Some(give_up), None::<Instant>);
            for signal in &mut signals {
                if signal == SIGWINCH {
                    terminal::size().map(|(rows, columns)| own.send(&Frame::Resize(rows, columns)));
                    continue;
                }
                // A terminal that closes, or a program such as `timeout`, sends its signal twice.
                let is_repeat = last.is_some_and(|time| time.elapsed() < Duration::from_secs(1));
                last = last.filter(|_| is_repeat).or(Some(Instant::now()));
                if own.pass_on(signal) || is_repeat {
                    continue;
                }
                match give_up.take().filter(|_| !matches!(*own.target(), Target::Yolo)) {
                    Some(give_up) => {
                        INTERRUPTION.store(signal as usize, Relaxed);
                        thread::spawn(give_up);
                    }
                    None => drop(low_level::emulate_default_handler(signal)),
                }
            }
        });
        Ok(())
    }

    /// Returns whether there is a command to take it.
    fn pass_on(&self, signal: i32) -> bool {
        let is_sent = !IS_DOWN.load(Relaxed) && self.send(&Frame::Signal(signal as u8));
        if is_sent && [SIGHUP, SIGTERM].contains(&signal) {
            let own = self.clone();
            thread::spawn(move || {
                thread::sleep(GRACE);
                own.kill();
            });
        }
        is_sent
    }

    /// Kills the command, now or as it starts.
    pub fn kill(&self) {
        if let Target::Command(stream) = std::mem::replace(&mut *self.target(), Target::Yolo) {
            // It may have ended already.
            let _ = (&stream).write_all(&Frame::Signal(SIGKILL as u8).encode());
        }
    }

    /// From now on, a signal ends yolo.
    pub fn release(&self) {
        *self.target() = Target::Yolo;
    }

    fn target(&self) -> std::sync::MutexGuard<'_, Target> {
        self.0.lock().expect("it does not panic")
    }

    fn send(&self, frame: &Frame) -> bool {
        matches!(&mut *self.target(), Target::Command(stream) if (&*stream).write_all(&frame.encode()).is_ok())
    }

    /// Returns the command's exit status, or `None` if the sandbox or the link has ended first. From then on, a signal ends yolo.
    pub fn run(&self, sandbox: &Running, command: &[impl AsRef<str>], reads: Reads) -> Result<Option<u8>> {
        let size = terminal::size().filter(|_| reads != Reads::Nothing && io::stdout().is_terminal());
        let _raw = size.map(|_| RawMode::enter()).transpose()?;
        let streams = size.map_or(Streams::Pipes, |(rows, columns)| Streams::Terminal(rows, columns));
        let stream = self.start(sandbox, command, streams)?;
        let (taken, is_taken) = mpsc::sync_channel(1);
        let keyboard = self.relay_input(sandbox, reads, size.is_some(), is_taken)?;
        let mut output = |bytes: &[u8]| terminal::write_all(io::stdout().as_fd(), bytes);
        let status = self.relay_output(&stream, size.is_some(), &taken, &mut output);
        // Each of these ends a wait of the keyboard's.
        drop((taken, stream.shutdown(Shutdown::Both)));
        drop(keyboard);
        self.release();
        status.context("can't write the agent's output")
    }

    /// The same, with `input` and `output` in place of the user's.
    pub fn run_between(
        &self,
        sandbox: &Running,
        command: &[String],
        mut input: impl Iterator<Item = String> + Send + 'static,
        output: Output<'_>,
    ) -> Result<Option<u8>> {
        let stream = self.start(sandbox, command, Streams::Pipes)?;
        let (own, (taken, is_taken)) = (self.clone(), mpsc::sync_channel(1));
        thread::spawn(move || {
            let send = |chunk: &[u8]| own.send(&Frame::Data(0, chunk.to_vec())) && is_taken.recv().is_ok();
            input.all(|text| text.as_bytes().chunks(CHUNK_BYTES).all(send)) && own.send(&Frame::Close(0))
        });
        let status = self.relay_output(&stream, false, &taken, output);
        drop(stream.shutdown(Shutdown::Both));
        self.release();
        status.context("can't write the agent's output")
    }

    fn start(&self, sandbox: &Running, command: &[impl AsRef<str>], streams: Streams) -> Result<UnixStream> {
        let stream = sandbox.spawn(command, streams)?;
        let own_stream = stream.try_clone()?;
        if matches!(std::mem::replace(&mut *self.target(), Target::Command(own_stream)), Target::Yolo) {
            self.kill();
        }
        Ok(stream)
    }

    /// Without a terminal, each chunk waits until the one before `is_taken`.
    fn relay_input(
        &self,
        sandbox: &Running,
        reads: Reads,
        has_terminal: bool,
        is_taken: mpsc::Receiver<()>,
    ) -> io::Result<Option<Keyboard>> {
        if reads == Reads::Nothing || (reads == Reads::AsAgent && !has_terminal && io::stdin().is_terminal()) {
            self.send(&Frame::Close(0));
            return Ok(None);
        }
        let clipboard = (reads == Reads::AsAgent && has_terminal).then(Clipboard::find).flatten();
        let (own, sandbox) = (self.clone(), sandbox.clone());
        let pass_on = move |input: Input| match input {
            Input::Bytes(bytes) => {
                if IS_DOWN.load(Relaxed) && has_terminal {
                    // The screen does not answer, so nothing waits for the sandbox here.
                    let _ = bytes.contains(&CTRL_C).then(|| low_level::raise(SIGINT));
                }
                own.send(&Frame::Data(0, bytes)) && (has_terminal || is_taken.recv().is_ok())
            }
            Input::CtrlV => {
                // The screen is Claude Code's, so a message would be drawn over.
                if let Some(Err(error)) = clipboard.map(|clipboard| bring_image(clipboard, &sandbox)) {
                    notify("Ctrl-V", &format!("can't paste the image: {error:#}"));
                }
                true
            }
            Input::End => own.send(&Frame::Close(0)),
        };
        Keyboard::read(pass_on).map(Some)
    }

    /// It goes on until the command or the link has ended, even if it is to fail.
    fn relay_output(
        &self,
        stream: &UnixStream,
        has_terminal: bool,
        taken: &mpsc::SyncSender<()>,
        output: Output<'_>,
    ) -> io::Result<Option<u8>> {
        let (mut stream, mut failure) = (BufReader::with_capacity(CHUNK_BYTES, stream), None);
        let status = loop {
            match Frame::read(&mut stream) {
                Ok(Frame::Data(number, bytes)) => {
                    let written =
                        if number == 1 { output(&bytes) } else { terminal::write_all(io::stderr().as_fd(), &bytes) };
                    if let Err(error) = written {
                        self.send(&Frame::Close(number));
                        let matters = error.kind() != io::ErrorKind::BrokenPipe && !has_terminal;
                        failure = failure.or(matters.then_some(error));
                    }
                }
                Ok(Frame::Taken) if !has_terminal => drop(taken.try_send(())),
                Ok(Frame::Exit(status)) => break Some(status),
                Ok(_) => {}
                Err(_) => break None,
            }
        };
        failure.map_or(Ok(status), Err)
    }
}

/// A child inherits that a signal is ignored, so it can find that out with no `unsafe` here.
fn is_under_nohup() -> bool {
    Command::new("/bin/sh").args(["-c", "kill -HUP $$"]).output().is_ok_and(|shell| shell.status.success())
}

fn bring_image(clipboard: Clipboard, sandbox: &Running) -> Result<()> {
    let Some(image) = clipboard.image()? else { return Ok(()) };
    let keep = [CLIPBOARDS_STAND_IN, "--keep", image.media_type];
    ask(sandbox, &keep, &image.bytes, Duration::from_secs(15)).context("the sandbox did not take it").map(drop)
}
