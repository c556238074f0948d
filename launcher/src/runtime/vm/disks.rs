//! What QEMU boots from, made once and kept: the kernel and initramfs, and each image as a read-only disk.

use super::programs::{BOARD, CONSOLE, CURE, QEMU};
use crate::{
    config::ImageSources,
    host::{Host, files, program, say},
    runtime::{build, engine::Engine},
    spec::Build,
    state::say_once,
};
use anyhow::{Context, Result, ensure};
use std::{
    env,
    fs::{self, File},
    io,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::SystemTime,
};

fn boot_build(host: &Host) -> Result<Build> {
    let sources = ImageSources::read(host)?;
    let files = [
        ("Dockerfile", include_str!("../../../../images/vm/Dockerfile")),
        ("modules", include_str!("../../../../images/vm/modules")),
        ("init.sh", include_str!("../../../../images/vm/init.sh")),
        ("host-ca.crt", &sources.certificates),
    ];
    Ok(Build::new(Build::text_files(&files), vec![("BASE_IMAGE", sources.base.clone())], &sources.pulled_at))
}

/// It has `kernel` and `initramfs`, and `kvm` if that works.
pub fn boot_files(host: &Host) -> Result<PathBuf> {
    Ok(image_files(host, &boot_build(host)?.tag))
}

/// It has `root`, and the image's variables in `environment`.
pub fn image_files(host: &Host, tag: &str) -> PathBuf {
    host.state.join("vm/cache").join(tag.replace(['/', ':'], "-"))
}

pub fn prepare(host: &Host, engine: &Engine, tag: &str) -> Result<()> {
    let boot_files = boot_files(host)?;
    make(&boot_files, |draft| {
        let build = boot_build(host)?;
        build::ensure(engine, host, &build)?;
        with_container(engine, &build.tag, |container| {
            program::ask(engine.command().args(["cp", &format!("{container}:/out/.")]).arg(draft)).map(drop)
        })?;
        if has_kvm(draft) {
            fs::write(draft.join("kvm"), "")?;
        }
        Ok(())
    })?;
    if !uses_kvm(&boot_files) {
        say_once(
            host,
            "KVM is not open to you or does not work here, so the VM is emulated, and is many times slower",
        )?;
    }
    make(&image_files(host, tag), |draft| {
        say("making the VM's disk from the image");
        fs::write(
            draft.join("environment"),
            engine.ask(&["image", "inspect", "--format", "{{json .Config.Env}}", tag])?,
        )?;
        with_container(engine, tag, |container| {
            let mut export = engine.command().args(["export", container]).stdout(Stdio::piped()).spawn()?;
            let mut pack = Command::new("sqfstar");
            pack.args([
                "-quiet",
                "-no-progress",
                "-no-xattrs",
                "-comp",
                "lz4",
                "-root-mode",
                "755",
                "-root-uid",
                "0",
                "-root-gid",
                "0",
            ]);
            let mut archive = File::from(OwnedFd::from(export.stdout.take().context("the pipe was asked for")?));
            let packed = pack.arg(draft.join("root")).stdin(archive.try_clone()?).output();
            // sqfstar need not read past the archive's end mark, and the engine would fail if it could not write the rest.
            io::copy(&mut archive, &mut io::sink())?;
            let (packed, exported) = (packed.with_context(|| format!("can't run sqfstar; {CURE}")), export.wait()?);
            let packed = packed?;
            ensure!(
                packed.status.success() && exported.success(),
                "can't make the VM's disk, so try again. The export ended with {exported}, and sqfstar with {}. {}",
                packed.status,
                String::from_utf8_lossy(&packed.stderr)
            );
            Ok(())
        })
    })
}

/// Has `fill` make the directory `path`, unless it is there.
fn make(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    if let Ok(found) = File::open(path) {
        return Ok(found.set_modified(SystemTime::now())?);
    }
    let cache = path.with_file_name("");
    files::create_private(&cache)?;
    let draft = tempfile::tempdir_in(cache)?;
    fill(draft.path())?;
    // Another yolo may have been faster.
    fs::rename(&draft, path).or_else(|error| if path.exists() { Ok(()) } else { Err(error.into()) })
}

/// The container is never started.
fn with_container(engine: &Engine, tag: &str, work: impl FnOnce(&str) -> Result<()>) -> Result<()> {
    let container = engine.ask(&["create", "--entrypoint=true", tag])?;
    work(container.trim()).and(engine.ask(&["rm", container.trim()]).map(drop))
}

/// Under another hypervisor, KVM may open and then not run a guest. This one has no root, so it ends at once.
fn has_kvm(boot_files: &Path) -> bool {
    let mut qemu = Command::new("timeout");
    qemu.args([
        "--signal=KILL",
        "10",
        QEMU,
        "-machine",
        BOARD,
        "-accel",
        "kvm",
        "-cpu",
        "host",
        "-nodefaults",
        "-no-reboot",
    ]);
    qemu.args([
        "-display",
        "none",
        "-serial",
        "stdio",
        "-kernel",
        "kernel",
        "-append",
        &format!("console={CONSOLE} panic=-1"),
    ]);
    !can_open_kvm() || program::ask(qemu.current_dir(boot_files)).is_ok_and(|console| console.contains("mount root"))
}

fn can_open_kvm() -> bool {
    File::options().read(true).write(true).open("/dev/kvm").is_ok()
}

pub fn uses_kvm(boot_files: &Path) -> bool {
    boot_files.join("kvm").exists() && can_open_kvm()
}

/// A sandbox's own disk. It takes up only what is written to it.
pub fn create_disk_image(path: &Path) -> Result<()> {
    files::create_private(&path.with_file_name(""))?;
    let draft = tempfile::NamedTempFile::new_in(path.with_file_name(""))?;
    draft.as_file().set_len(64 << 30)?;
    let mut mkfs = Command::new("mkfs.ext4");
    mkfs.env("PATH", format!("{}:/usr/sbin:/sbin", env::var("PATH").unwrap_or_default()));
    program::ask(mkfs.args(["-q", "-F", "-m", "0", "-E", "root_owner=0:0,lazy_journal_init=1"]).arg(draft.path()))
        .context(CURE)?;
    Ok(draft.persist(path).map(drop)?)
}
