//! Runs programs. Each starts with an empty environment, so that the developer's own never reaches a test.

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use std::{
    env,
    ffi::OsStr,
    fs::File,
    io::{BufRead, BufReader, Write},
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    thread,
    time::{Duration, Instant},
};

pub const PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", PATH).env("LANG", "C.UTF-8").current_dir("/").stdin(Stdio::null());
    command
}

/// Runs a script on the bed's side, and returns what it printed.
#[track_caller]
pub fn sh(script: &str) -> String {
    command("bash").args(["-ec", script]).run().ok()
}

/// Returns the path of `yolo` or `yolo-init`, built with the same profile as this test.
pub fn binary(name: &str) -> PathBuf {
    let test = env::current_exe().unwrap();
    let found = test.ancestors().skip(1).take(2).map(|directory| directory.join(name)).find(|path| path.exists());
    found.unwrap_or_else(|| panic!("{name} is not built; run the tests with `just test`"))
}

/// The parts of a benchmark that its arguments name, or else all of them.
pub fn parts_in_arguments<T: Copy>(parts: &[(&str, T)]) -> Vec<T> {
    let wanted: Vec<_> = env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let names: Vec<_> = parts.iter().map(|(name, _)| *name).collect();
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the parts are {names:?}");
    let is_wanted = |name: &str| wanted.is_empty() || wanted.iter().any(|one| one == name);
    parts.iter().filter(|(name, _)| is_wanted(name)).map(|(_, part)| *part).collect()
}

#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(180);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(25));
    }
}

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    /// Asserts that the program succeeded, and returns its standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, 0, "{}\n{}", self.stdout, self.stderr);
        self.stdout.trim_end().to_owned()
    }

    /// Asserts that yolo itself failed, ran nothing that prints, and named `cause`.
    #[track_caller]
    pub fn refused(self, cause: &str) {
        assert_eq!(self.status, 125, "expected a refusal with {cause:?}: {self:#?}");
        assert_eq!(self.stdout, "", "nothing should have run: {self:#?}");
        crate::assert_contains(&self.stderr, cause);
    }
}

impl From<Output> for Ran {
    fn from(Output { status, stdout, stderr }: Output) -> Self {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let status = status.code().unwrap_or_else(|| -status.signal().unwrap());
        Self { status, stdout: text(&stdout), stderr: text(&stderr) }
    }
}

/// Any argument may be a script.
fn checked(command: &mut Command) -> &mut Command {
    command.get_args().for_each(|arg| crate::negation::refuse_unused(&arg.to_string_lossy()));
    command
}

pub trait Run {
    fn run(&mut self) -> Ran;
    fn run_with_input(&mut self, input: &str) -> Ran;
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        checked(self).output().unwrap_or_else(|error| panic!("{self:?}: {error}")).into()
    }

    fn run_with_input(&mut self, input: &str) -> Ran {
        let mut child =
            checked(self).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        child.wait_with_output().unwrap().into()
    }
}

/// A server that is ended when this is dropped.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Daemon {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        let file = File::create(log).unwrap();
        Self { child: command.stdout(file.try_clone().unwrap()).stderr(file).spawn().unwrap(), log: log.to_owned() }
    }

    /// Panics with the server's log if it has ended.
    pub fn assert_is_running(&mut self) {
        let log = || std::fs::read_to_string(&self.log).unwrap();
        assert!(self.child.try_wait().unwrap().is_none(), "the server has ended:\n{}", log());
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Once it has been waited for, its id may be another process's.
        if let Ok(None) = self.child.try_wait() {
            let _ = kill(self.pid(), Signal::SIGTERM);
            let _ = self.child.wait();
        }
    }
}

/// A command that runs alongside the test.
pub struct Background(pub Child);

impl Background {
    /// Starts the command, and returns once it has printed a line.
    pub fn start(command: &mut Command) -> Self {
        let mut child =
            checked(command).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        if BufReader::with_capacity(1, child.stdout.as_mut().unwrap()).lines().next().is_none() {
            panic!("it did not start: {:#?}", Self(child).finish());
        }
        Self(child)
    }

    /// Closes the command's input, and waits for it to exit.
    pub fn finish(self) -> Ran {
        self.0.wait_with_output().unwrap().into()
    }
}
