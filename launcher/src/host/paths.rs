//! Where things are on the user's machine, and which of them an agent may be given.

use anyhow::{Context, Result, bail, ensure};
use etcetera::base_strategy::{BaseStrategy, Xdg};
use nix::{
    sys::stat::{Mode, umask},
    unistd::{getgid, getuid},
};
use std::{
    env,
    path::{Component, Path, PathBuf},
};

/// A workspace has its own path in the sandbox, where it must not hide the image's programs or settings.
const IMAGE_PATHS: [&str; 9] = [
    "/etc/yolo",
    "/etc/ssl",
    "/run/yolo",
    "/usr/bin",
    "/usr/lib",
    "/usr/local/bin",
    "/usr/local/lib/yolo",
    "/proc",
    "/yolo",
];

#[derive(Clone, Default)]
pub struct Host {
    pub home: PathBuf,
    /// Claude Code's own directory, `~/.claude`.
    pub claude: PathBuf,
    /// `~/.claude.json`.
    pub claude_state: PathBuf,
    pub config: PathBuf,
    pub state: PathBuf,
    pub umask: u32,
}

impl Host {
    pub fn read() -> Result<Self> {
        let xdg = Xdg::new().ok().filter(|xdg| xdg.home_dir().is_absolute() && xdg.home_dir().parent().is_some());
        let xdg = xdg.context("set HOME to your home directory")?;
        let home = xdg.home_dir().to_owned();
        let claude = env::var_os("CLAUDE_CONFIG_DIR").map(PathBuf::from).filter(|path| path.is_absolute());
        // It can only be read by setting it. No other thread runs yet.
        let mask = umask(Mode::all());
        umask(mask);
        Ok(Self {
            umask: mask.bits() as _,
            claude_state: claude.as_ref().unwrap_or(&home).join(".claude.json"),
            claude: claude.unwrap_or(home.join(".claude")),
            config: xdg.config_dir().join("yolo"),
            state: xdg.state_dir().context("XDG has a state directory")?.join("yolo"),
            home,
        })
    }

    /// Fails unless an agent may be given all of `path`, which has no link in it.
    pub fn check_shareable(&self, path: &Path) -> Result<()> {
        ensure!(path.to_str().is_some(), "its path is not UTF-8");
        let private = [&self.claude, &self.config, &self.state, &self.home.join(".ssh")].map(|path| real_path(path));
        let others = IMAGE_PATHS.map(PathBuf::from).into_iter().chain([real_path(&self.home), self.home.clone()]);
        if let Some(kept_out) = others.chain(private.clone()).find(|kept_out| kept_out.starts_with(path)) {
            bail!("the agent would get {kept_out:?}");
        }
        match private.iter().chain([&self.claude]).find(|private| path.starts_with(private)) {
            Some(private) => bail!("it is in {private:?}"),
            None => Ok(()),
        }
    }
}

/// `path` with the links resolved in as much of it as exists.
pub fn real_path(path: &Path) -> PathBuf {
    let resolve =
        |part: &Path| Some(part.canonicalize().ok()?.join(path.strip_prefix(part).ok()?).components().collect());
    path.ancestors().find_map(resolve).unwrap_or_else(|| path.to_owned())
}

/// `path` with each `..` taken out, as if it had no link in it.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

/// The agent has the user's uid and gid, so that what it writes on its disk is the user's. It is never root.
pub fn agent_ids() -> (u32, u32) {
    let unless_root = |id| if id == 0 { 1000 } else { id };
    (unless_root(getuid().as_raw()), unless_root(getgid().as_raw()))
}
