//! Carries out the launcher's steps before the agent starts.

use crate::user::User;
use anyhow::{Context, Result, ensure};
use nix::sys::stat::{Mode, umask};
use std::{
    env,
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{MetadataExt, PermissionsExt, lchown, symlink},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};
use yolo_protocol::{NEW_COPY_MARK, OWN_FILE_MARK, RootStep, Step};

const BROKEN_HOME: &str = "can't set up the sandbox's home. To start with a new one: yolo clean";

/// `yolo-init prepare`, which is already as confined as the agent.
pub fn run_from_file(path: &str) -> Result<()> {
    let steps: Vec<Step> = serde_json::from_slice(&fs::read(path).with_context(|| format!("can't read {path}"))?)?;
    steps.iter().try_for_each(run)
}

fn run(step: &Step) -> Result<()> {
    match step {
        Step::EnterCopy(directory) => {
            // It is not in the copy if it is hidden, or private and not filled.
            let entered = fs::create_dir_all(directory).and_then(|()| env::set_current_dir(directory));
            entered.with_context(|| format!("can't enter {directory:?}"))?;
        }
        Step::MakeDirectory(path) => _ = fs::create_dir_all(path),
        Step::Link { path, target } => {
            let _ = (fs::create_dir_all(path.with_file_name("")), fs::remove_file(path));
            let _ = symlink(target, path);
        }
        Step::Prune { path, like } => {
            prune(path, like).with_context(|| format!("can't remove {path:?}")).context(BROKEN_HOME)?
        }
        Step::RemoveOwn(path) => {
            let has_mark = |text: String| text.lines().next().is_some_and(|line| line.contains(OWN_FILE_MARK));
            if path.is_file() && fs::read_to_string(path).is_ok_and(has_mark) {
                let _ = fs::remove_file(path);
            }
        }
        Step::Copy { from, to, keep_newer, except } => copy(from, to, *keep_newer, except).context(BROKEN_HOME)?,
        Step::Repair { script, directories } => {
            let new = directories.iter().filter(|(directory, _)| directory.join(NEW_COPY_MARK).exists());
            let args: Vec<_> = new.flat_map(|(_, args)| args).collect();
            if !args.is_empty() {
                Command::new(script).args(args).stdin(Stdio::null()).stdout(io::stderr()).status()?;
            }
        }
        Step::SetUmask(mask) => _ = umask(Mode::from_bits_truncate(*mask)),
        Step::Setup { script, directory } => {
            let mut bash = Command::new("/bin/bash");
            // Standard input and output are Claude Code's.
            bash.args(["-ec", script]).current_dir(directory).stdin(Stdio::null()).stdout(io::stderr());
            ensure!(bash.status()?.success(), "[sandbox] setup failed, so nothing else was started");
        }
    }
    Ok(())
}

pub fn run_as_root(step: &RootStep, agent: &User) {
    // This fails where a mount is in the way, and then that is what the agent should see.
    let _ = match step {
        RootStep::MakeDirectory(path) => fs::create_dir_all(path),
        RootStep::LetPass(path) => fs::set_permissions(path, Permissions::from_mode(0o711)),
        RootStep::GiveToAgent(path) => {
            // A new file system has it.
            let _ = fs::remove_dir(path.join("lost+found"));
            lchown(path, Some(agent.uid), Some(agent.gid))
        }
        RootStep::Write { path, text } => {
            fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, text))
        }
        RootStep::Link { path, target } => {
            fs::create_dir_all(path.with_file_name("")).and_then(|()| symlink(target, path))
        }
    };
}

fn prune(path: &Path, like: &Path) -> io::Result<()> {
    let Ok(found) = path.symlink_metadata() else { return Ok(()) };
    let is_wanted = like.symlink_metadata().is_ok_and(|wanted| wanted.file_type() == found.file_type());
    match (is_wanted, found.is_dir()) {
        (true, true) => fs::read_dir(path)?.try_for_each(|entry| {
            let name = entry?.file_name();
            prune(&path.join(&name), &like.join(&name))
        }),
        (true, false) => Ok(()),
        (false, true) => fs::remove_dir_all(path),
        (false, false) => fs::remove_file(path),
    }
}

fn copy(from: &Path, to: &Path, keep_newer: bool, except: &[PathBuf]) -> Result<()> {
    let Some(source) = from.symlink_metadata().ok().filter(|_| !except.iter().any(|mount| mount == to)) else {
        return Ok(());
    };
    if source.is_symlink() {
        // Where a directory is in the way, the agent has installed its own.
        let _ = fs::remove_file(to);
        let _ = symlink(from.read_link()?, to);
        return Ok(());
    }
    if source.is_dir() {
        fs::create_dir_all(to).with_context(|| format!("can't create {to:?}"))?;
        return fs::read_dir(from)?.try_for_each(|entry| {
            let name = entry?.file_name();
            copy(&from.join(&name), &to.join(&name), keep_newer, except)
        });
    }
    let modified = source.modified()?;
    if let Ok(found) = to.symlink_metadata() {
        // An agent can set a file's time, so that does not show that it is the same.
        let is_same =
            || (found.mode(), found.len()) == (source.mode(), source.len()) && fs::read(to).ok() == fs::read(from).ok();
        if (keep_newer && found.modified()? >= modified) || is_same() {
            return Ok(());
        }
    }
    // The old file goes first, since it may be a link or read-only.
    let _ = fs::remove_file(to);
    fs::copy(from, to)
        .and_then(|_| File::open(to)?.set_modified(modified))
        .with_context(|| format!("can't write {to:?}"))
}
