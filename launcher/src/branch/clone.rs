//! Gets commits into and out of a branch sandbox's clone. They travel as a pack, which is data alone: the sandbox gets
//! none of the repository's settings, and the host's git never opens the agent's repository.

use super::{describe::SCRIPT, find::Branch};
use crate::{
    config::Config,
    host::{bounded, git, program, real_path},
    spec::{Input, StartupFile},
    state::Project,
    workspace::uncommitted::Uncommitted,
};
use anyhow::{Context, Result, ensure};
use std::{
    io::{self, BufWriter, Read, Write},
    path::PathBuf,
    process::{Command, Stdio},
    time::Duration,
};
use yolo_sync::{RelPath, Root};

const PATIENCE: Duration = Duration::from_secs(60);

/// Runs `images/branch.sh` in the sandbox.
pub fn script(branch: &Branch, input: Input, args: &[&str]) -> Command {
    branch.sandbox.enter(input, &[&[&*StartupFile::path(SCRIPT).to_string_lossy()], args].concat())
}

pub(super) fn from_remote(branch: &Branch) -> Result<()> {
    let remote = branch.record.remote.as_deref().unwrap_or_default();
    let cloned = script(branch, Input::Closed, &["clone", remote]).stdin(Stdio::null()).status()?;
    ensure!(cloned.success(), "can't clone {remote}. If its host is not GitHub, add --allow HOST");
    Ok(())
}

fn commit(project: &Project, name: &str) -> Result<String> {
    program::ask(git::command(&project.workspace).args([
        "rev-parse",
        "--verify",
        "--quiet",
        &format!("{name}^{{commit}}"),
    ]))
}

/// The commit that a new sandbox for `branch` starts from.
fn start_of(branch: &str, project: &Project) -> Result<String> {
    let starts = [format!("refs/heads/{branch}"), format!("refs/remotes/origin/{branch}"), "HEAD".to_owned()];
    starts.iter().find_map(|name| commit(project, name).ok()).context("this repository has no commit yet")
}

pub(super) fn starts_at_head(branch: &str, project: &Project) -> Result<bool> {
    Ok(start_of(branch, project)? == commit(project, "HEAD")?)
}

/// Makes these `paths` in the clone what they are in the checkout. `kind` is `changes` or `ignored`.
pub(super) fn bring(branch: &Branch, config: &Config, all: &Uncommitted, kind: &str, paths: &[PathBuf]) -> Result<()> {
    if paths.is_empty() {
        return Ok(());
    }
    let list: Vec<_> = paths.iter().flat_map(|path| [path.as_os_str().as_encoded_bytes(), b"\0"].concat()).collect();
    program::ask_with(&mut script(branch, Input::Stream, &["remove"]), &list)?;
    let mut unpack = script(branch, Input::Stream, &["bring", kind]).stdin(Stdio::piped()).spawn()?;
    let packed = all.pack(config, paths, BufWriter::new(unpack.stdin.take().context("the pipe was asked for")?));
    let is_unpacked = unpack.wait()?.success();
    packed?;
    ensure!(is_unpacked, "can't copy your uncommitted files");
    Ok(())
}

/// Returns the list of the clone's files.
pub(super) fn from_project(branch: &Branch, project: &Project) -> Result<String> {
    let git = || git::command(&project.workspace);
    let start = start_of(branch.name(), project)?;
    let refs = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/remotes/origin", "refs/tags"];
    let refs = program::ask(git().args(refs))?;
    let remote = branch.record.remote.as_deref().unwrap_or_default();

    // The clone gets the shape of the checkout: as shallow, as partial and as sparse.
    let setting = |args: &[&str]| program::ask(git().arg("config").args(args)).unwrap_or_default();
    // A link could lead to the user's secrets.
    let own_file = |directory: &str, name: &str| {
        let directory = program::ask(git().args(["rev-parse", directory])).ok()?;
        let directory = real_path(&project.workspace.join(directory.trim_end_matches('\n')));
        io::read_to_string(Root::open(&directory).ok()?.file(&RelPath::new(name)?).ok()?.take(16 << 20)).ok()
    };
    let is_partial = !setting(&["--get-regexp", r"^(remote\..*\.promisor|extensions\.partialclone)$"]).is_empty();
    let filter = setting(&["--default=blob:none", "remote.origin.partialCloneFilter"]);
    let is_sparse = setting(&["--type=bool", "core.sparseCheckout"]).trim() == "true";
    let cone = setting(&["--type=bool", "--default=false", "core.sparseCheckoutCone"]);
    let patterns = is_sparse.then(|| own_file("--git-dir", "info/sparse-checkout")).flatten();
    let shape = [if is_partial { filter.trim() } else { "" }, if patterns.is_some() { cone.trim() } else { "" }];
    let texts = [own_file("--git-common-dir", "shallow").unwrap_or_default(), patterns.unwrap_or_default(), refs];
    let sizes = texts.each_ref().map(|text| text.len().to_string());
    let args = [&["copy", remote, start.trim()][..], &shape, &sizes.each_ref().map(String::as_str)].concat();
    let mut copy = script(branch, Input::Stream, &args).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let mut input = copy.stdin.take().context("the pipe was asked for")?;
    input.write_all(texts.concat().as_bytes()).context("can't copy this repository")?;

    // Unlike `pack-objects`, `rev-list` can pass over the trees that a partial clone lacks.
    let mut list = git();
    list.args(["rev-list", "--objects", "--missing=allow-promisor", start.trim(), "--remotes=origin", "--tags", "--"]);
    let mut list = list.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    let mut pack = git()
        .args(["pack-objects", "--stdout", "--quiet", "--delta-base-offset"])
        .stdin(list.stdout.take().context("the pipe was asked for")?)
        .stdout(input)
        .spawn()?;
    let copied = copy.wait_with_output()?;
    let advice =
        if is_partial { ". A partial clone gets files from its remote, which may need --allow HOST" } else { "" };
    ensure!(
        list.wait()?.success() && pack.wait()?.success() && copied.status.success(),
        "can't copy this repository{advice}"
    );
    Ok(String::from_utf8_lossy(&copied.stdout).into_owned())
}

/// Brings the branch into `project`, as `yolo/BRANCH`. The sandbox must be running.
pub fn fetch(branch: &Branch, project: &Project) -> Result<()> {
    let source = if branch.damage.is_some() { "HEAD".to_owned() } else { format!("refs/heads/{}", branch.name()) };
    let bundle = tempfile::NamedTempFile::new()?;
    let mut make = script(branch, Input::Closed, &["bundle", &source]);
    let mut make = make.stdin(Stdio::null()).stdout(bundle.reopen()?).stderr(Stdio::piped()).spawn()?;
    let errors = program::start_of(make.stderr.take().context("the pipe was asked for")?, 64 << 10);
    ensure!(make.wait()?.success(), "can't read the branch: {}", errors.trim());

    let target = format!("refs/remotes/yolo/{}", branch.name());
    let mut git = git::command(&project.workspace);
    git.env("GIT_ALLOW_PROTOCOL", "file").args(["fetch", "--quiet", "--no-tags", "--no-recurse-submodules"]);
    git.arg(bundle.path()).arg(format!("+{source}:{target}"));
    program::ask(&mut git)?;
    let commit = program::ask(git::command(&project.workspace).args(["rev-parse", &target]))?;
    program::ask(&mut script(branch, Input::Closed, &["fetched", commit.trim()])).map(drop)
}

/// What deleting a sandbox would lose.
pub struct UnsavedWork {
    pub uncommitted: u32,
    pub unpushed: u32,
    /// What git ignores, apart from dependencies, caches and the results of builds.
    pub ignored: Vec<String>,
}

impl UnsavedWork {
    /// The sandbox must be running.
    pub fn of(branch: &Branch) -> Result<Self> {
        // The agent can make its git take any time.
        let report = bounded::ask(&mut script(branch, Input::Closed, &["status"]), Vec::new(), PATIENCE, 16 << 20)?;
        let report =
            String::from_utf8(report.with_context(|| format!("git can't read the clone of {}", branch.name()))?)?;
        let mut lines = report.lines();
        let (uncommitted, unpushed) =
            lines.next().and_then(|line| line.split_once(' ')).context("the sandbox gave no counts")?;
        Ok(Self {
            uncommitted: uncommitted.parse()?,
            unpushed: unpushed.parse()?,
            ignored: lines.map(str::to_owned).collect(),
        })
    }
}
