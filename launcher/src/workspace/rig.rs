//! Both ends of the link in one thread, with no sandbox, for tests and the fuzzer. The copy answers whenever the host has
//! sent it something, so a run depends on nothing but its steps.
#![cfg_attr(not(test), allow(dead_code))]

use super::{
    live::Starting,
    pass::{Moment, Syncer},
    private::Installed,
    start::Workspace,
};
use crate::{config::Config, host::Host, state::Project};
use anyhow::Result;
use std::{
    collections::VecDeque,
    env, fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    process::Command,
    sync::{Arc, Mutex, MutexGuard},
};
use tempfile::TempDir;
use yolo_policy::Layer;
use yolo_sync::{link::Link, server::Server};

#[cfg(test)]
#[path = "../../../tests/src/negation.rs"]
mod negation;

pub struct Rig {
    pub config: Config,
    _directories: [TempDir; 2],
}

/// Runs a script in `directory`, with none of the developer's settings, and returns its status and all that it has printed.
pub fn try_sh(directory: &Path, script: &str) -> (bool, String) {
    #[cfg(test)]
    negation::refuse_unused(script);
    let mut shell = Command::new("bash");
    shell.args(["-ec", &format!("exec 2>&1; umask 022; {script}")]).current_dir(directory).env_clear();
    shell.env("PATH", env::var_os("PATH").unwrap_or_default()).envs([
        ("HOME", "/nowhere"),
        ("GIT_EDITOR", "true"),
        ("LC_ALL", "C"),
    ]);
    // With these fixed, the same steps make the same commits.
    for role in ["AUTHOR", "COMMITTER"] {
        let fields = [("NAME", "Tester"), ("EMAIL", "tester@example.com"), ("DATE", "2000-01-01T00:00:00Z")];
        shell.envs(fields.map(|(field, value)| (format!("GIT_{role}_{field}"), value)));
    }
    let output = shell.output().expect("there is a shell");
    (output.status.success(), String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}

#[track_caller]
pub fn sh(directory: &Path, script: &str) -> String {
    let (has_succeeded, output) = try_sh(directory, script);
    assert!(has_succeeded, "{script}\n{output}");
    output
}

impl Rig {
    /// The user runs `script` in a new project. `YOLO_TEST_PROJECTS` names a directory for that on another file system.
    pub fn new(script: &str) -> Self {
        let above = env::var_os("YOLO_TEST_PROJECTS").map_or(env::temp_dir(), PathBuf::from);
        let directories = [above, env::temp_dir()].map(|above| tempfile::tempdir_in(above).expect("there is room"));
        let [workspace, own] =
            directories.each_ref().map(|directory| directory.path().canonicalize().expect("it is there"));
        let (workspace, state) = (workspace.join("project"), own.join("state"));
        [&workspace, &state].into_iter().try_for_each(fs::create_dir).expect("there is room");
        sh(&workspace, script);
        let git = Some(workspace.join(".git")).filter(|git| git.exists());
        let project = Project { directory: workspace.clone(), workspace, git, state, ..Project::default() };
        let host = Host { home: own.join("home"), claude: own.join("claude"), state: own, ..Host::default() };
        Self { config: Config { host, project, ..Config::default() }, _directories: directories }
    }

    pub fn with_policy(mut self, text: &str) -> Self {
        self.config.layers = vec![Layer::from_toml("a file", text).expect("it is a policy")];
        self
    }

    pub fn project(&self) -> PathBuf {
        self.config.project.workspace.clone()
    }

    #[track_caller]
    pub fn user(&self, script: &str) -> String {
        sh(&self.project(), script)
    }

    pub fn copy_in(&self, home: &str) -> PathBuf {
        self.config.project.state.join(home).join("copies/workspace")
    }

    /// A session whose copy is filled. One with the same `home` has the same copy.
    pub fn start(&self, home: &str) -> Session {
        let mut session = self.open(home);
        session.fill().expect("the copy can be filled");
        session
    }

    pub fn open(&self, home: &str) -> Session {
        let (copy, directory) = (self.copy_in(home), self.config.project.state.join(home));
        let mut workspace = Workspace::look(&self.config, &directory, None).expect("the project can be read");
        workspace.prepare_home(true).expect("there is room");
        workspace.shares[0].place.target = copy.clone();
        let config = Config {
            host: Host { home: directory, ..Host::default() },
            project: self.config.project.clone(),
            ..Config::default()
        };
        let name = format!("session-{}", fastrand::u64(..));
        let mut starting = Starting::new(workspace, &config, &name, Vec::new());

        let [requests, answers] = [(); 2].map(|()| Queue::default());
        let server = Server::new(Link::new(requests.clone(), answers.clone()));
        let wire =
            Wire { server, requests, answers, change_requests: Box::new(|_| {}), change_answers: Box::new(|_| {}) };
        let end = HostEnd { wire: Arc::new(Mutex::new(wire)), sent: Vec::new(), received: Queue::default() };
        let (wire, installed) = (end.wire.clone(), starting.look().expect("the project can be read"));
        let syncer = starting.open(Link::new(end.received.clone(), end)).expect("nothing is sent yet");
        Session { syncer, name, copy, wire, installed }
    }
}

pub struct Session {
    pub(super) syncer: Syncer,
    pub name: String,
    pub copy: PathBuf,
    wire: Arc<Mutex<Wire>>,
    installed: Vec<Installed>,
}

impl Session {
    pub fn wire(&self) -> MutexGuard<'_, Wire> {
        self.wire.lock().expect("nothing has panicked")
    }

    pub fn fill(&mut self) -> Result<()> {
        self.syncer.fill(std::mem::take(&mut self.installed))
    }

    pub fn try_sync(&mut self) -> Result<()> {
        self.syncer.lanes[0].share.side.catch_up();
        self.wire().server.copies.iter_mut().for_each(|copy| copy.side.catch_up());
        self.syncer.settle(Moment::Awaited)
    }

    pub fn sync(&mut self) {
        self.try_sync().expect("the link holds");
    }

    /// The agent sees the user's latest changes, runs `script`, and has its own changes cross.
    #[track_caller]
    pub fn agent(&mut self, script: &str) -> String {
        self.sync();
        let output = sh(&self.copy, script);
        self.sync();
        output
    }

    /// Returns what the user is told.
    pub fn end(mut self) -> Vec<String> {
        self.wire().server.copies.iter_mut().for_each(|copy| copy.side.catch_up());
        let outcome = self.syncer.finish();
        self.syncer.close(outcome).expect("the link holds")
    }
}

pub type Tamper = Box<dyn FnMut(&mut Vec<u8>) + Send>;

pub struct Wire {
    pub server: Server,
    requests: Queue,
    answers: Queue,
    /// Each is given all that one end sends at a time.
    pub change_requests: Tamper,
    pub change_answers: Tamper,
}

/// When it is empty, its reader sees the end of the link.
#[derive(Clone, Default)]
struct Queue(Arc<Mutex<VecDeque<u8>>>);

impl Queue {
    fn lock(&self) -> MutexGuard<'_, VecDeque<u8>> {
        self.0.lock().expect("nothing has panicked")
    }
}

impl Read for Queue {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.lock().read(buffer)
    }
}

impl Write for Queue {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct HostEnd {
    wire: Arc<Mutex<Wire>>,
    sent: Vec<u8>,
    received: Queue,
}

impl Write for HostEnd {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.sent.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.sent.is_empty() {
            return Ok(());
        }
        let wire = &mut *self.wire.lock().expect("nothing has panicked");
        (wire.change_requests)(&mut self.sent);
        wire.requests.lock().extend(self.sent.drain(..));
        while (wire.server.link.has_input() || !wire.requests.lock().is_empty()) && wire.server.serve_one().is_ok() {}
        wire.server.link.flush()?;
        let mut answer = Vec::from_iter(wire.answers.lock().drain(..));
        (wire.change_answers)(&mut answer);
        self.received.write_all(&answer)
    }
}
