//! Has a runtime build the images that it lacks.

use super::{interface::Runtime, progress};
use crate::{
    host::{Host, company, files, real_path, say},
    spec::Build,
    state::store::Lock,
};
use anyhow::{Context, Result, ensure};
use std::{fs, path::Path, process::Command};

pub fn ensure(runtime: &dyn Runtime, host: &Host, build: &Build) -> Result<()> {
    let lock = host.state.join("build.lock");
    if Lock::is_held(&lock) {
        say("waiting for another yolo to finish building the image");
    }
    let _lock = Lock::wait(&lock)?;
    if runtime.has_image(&build.tag) {
        return Ok(());
    }
    say("building the sandbox's image; the first time, this takes a few minutes");
    // Apple's builder finds no files in a context that is behind a link, as a Mac's temporary directory is.
    let context = tempfile::tempdir_in(real_path(&host.state))?;
    let libraries = build.program.as_deref().map(with_libraries).transpose()?.unwrap_or_default();
    for (name, bytes) in build.files.iter().chain(&libraries) {
        let path = context.path().join(name);
        // Whatever the user's umask, the agent must be able to read the image's files.
        files::create_open(context.path(), &Path::new(name).with_file_name(""))?;
        fs::write(&path, bytes)?;
        files::set_mode(&path, if name.starts_with("init/") || bytes.starts_with(b"#!") { 0o755 } else { 0o644 })?;
    }
    progress::run(command(runtime, host, build, context.path()), &host.state.join("build.log"))
}

pub fn command(runtime: &dyn Runtime, host: &Host, build: &Build, context: &Path) -> Command {
    let mirrors = if build.takes_mirrors { company::mirrors(&host.home) } else { Vec::new() };
    runtime.build_command(&build.tag, &[&build.arguments[..], &mirrors].concat(), context)
}

/// `program`, its loader and its shared libraries, by their names in the build context.
fn with_libraries(program: &Path) -> Result<Vec<(String, Vec<u8>)>> {
    let listing = Command::new("ldd").arg(program).output().context("can't run ldd")?;
    let text = String::from_utf8_lossy(&listing.stdout);
    ensure!(listing.status.success() && !text.contains("not found"), "{program:?} lacks libraries:\n{text}");
    let paths = text.lines().filter_map(|line| Some(Path::new(&line[line.find('/')?..line.rfind(" (")?])));
    let name = |path: &Path| format!("init/{}", path.file_name().unwrap_or_default().display());
    paths.chain([program]).map(|path| Ok((name(path), fs::read(path)?))).collect()
}
