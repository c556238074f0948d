//! Apple's `container`, which gives each sandbox a small VM. It has no flag for a pids limit, `no_new_privs` or
//! seccomp: `yolo-init` sets all three.

use super::{
    client::Client,
    engine::BOOT_CAPABILITIES,
    interface::{Disks, Runtime},
    startup_files::mounts_with_files,
    volumes::{self, Volumes},
};
use crate::{
    host::{company, program, say},
    spec::{Abilities, Build, HostFiles, Mount, Spec},
};
use anyhow::{Context, Result, bail, ensure};
use secrecy::ExposeSecret;
use serde_json::Value;
use std::{path::Path, process::Command};

/// Its own default of 1 GiB is too little for Claude Code and a compiler.
const MEBIBYTES: u64 = 4096;

pub struct Apple;

fn command(args: &[&str]) -> Command {
    let mut command = Command::new("container");
    // An emulated architecture has no seccomp.
    command.args(args).env_remove("CONTAINER_DEFAULT_PLATFORM");
    command
}

fn ask(args: &[&str]) -> Result<String> {
    program::ask(&mut command(args))
}

impl Apple {
    pub fn is_installed() -> bool {
        ask(&["--version"]).is_ok()
    }

    fn version() -> Result<Vec<u32>> {
        let line = ask(&["--version"]).context("install Apple's container, from github.com/apple/container")?;
        let number =
            line.split_once("version ").and_then(|(_, rest)| rest.split([' ', '-']).next()).unwrap_or_default();
        let version = Vec::from_iter(number.split('.').map_while(|part| part.trim().parse().ok()));
        ensure!(version >= vec![1], "yolo needs Apple's container 1.0 or later, and this is: {}", line.trim());
        Ok(version)
    }

    fn containers() -> Result<Vec<Value>> {
        // With no service, none runs. One that merely does not answer may have some.
        let is_off = || {
            command(&["system", "status", "--format", "json"])
                .output()
                .is_ok_and(|status| String::from_utf8_lossy(&status.stdout).contains("unregistered"))
        };
        let listing = ask(&["list", "--all", "--format", "json"])
            .or_else(|error| if is_off() { Ok("[]".to_owned()) } else { Err(error) });
        Ok(serde_json::from_str(&listing?)?)
    }
}

impl Runtime for Apple {
    fn name(&self) -> &'static str {
        "apple"
    }

    fn check(&self) -> Result<()> {
        Self::version()?;
        if ask(&["system", "status"]).is_err() {
            say("starting the service of Apple's container");
            ask(&["system", "start", "--enable-kernel-install"])?;
        }
        Ok(())
    }

    fn abilities(&self) -> Abilities {
        let own_kernel_hint = Some("run: container system kernel set --recommended --force");
        Abilities {
            mounts: HostFiles::Directories,
            maps_user: true,
            mounts_state: true,
            has_own_disks: true,
            own_kernel_hint,
            ..Abilities::default()
        }
    }

    fn has_image(&self, tag: &str) -> bool {
        ask(&["image", "inspect", tag]).is_ok()
    }

    fn build_command(&self, tag: &str, arguments: &[(&str, String)], context: &Path) -> Command {
        let mut build = command(&["build", "--progress", "plain", "--memory", &format!("{MEBIBYTES}M"), "--tag", tag]);
        // It takes no argument's value from the environment.
        for (name, value) in [arguments, &company::proxies_for_a_vm()].concat() {
            build.args(["--build-arg", &format!("{name}={value}")]);
        }
        build.arg("--file").arg(context.join("Dockerfile")).arg(context);
        build
    }

    fn images(&self) -> Vec<(String, u64)> {
        let tags = ask(&["image", "list", "--quiet"]).unwrap_or_default();
        tags.lines().filter(|tag| Build::is_tag(tag)).map(|tag| (tag.to_owned(), 0)).collect()
    }

    fn remove_image(&self, tag: &str) -> Result<()> {
        ask(&["image", "delete", tag]).map(drop)
    }

    fn client(&self, spec: &Spec) -> Result<Command> {
        let mut run = command(&["run", "--rm", "--progress", "none", "--name", &spec.name, "--cap-drop", "ALL"]);
        run.args(BOOT_CAPABILITIES.iter().flat_map(|name| ["--cap-add", name]));
        let memory = spec.limits.mebibytes.unwrap_or(MEBIBYTES);
        run.args(["--user", "0:0", "--memory", &format!("{memory}M"), "--shm-size", &format!("{}M", memory / 2)]);
        run.args(spec.limits.cpus.iter().flat_map(|cpus| ["--cpus".to_owned(), cpus.ceil().to_string()]));
        // A container can't mount its own /proc while a part of the sandbox's is covered. That began in 1.2.0, which lacks these.
        if spec.has_containers && Self::version().is_ok_and(|version| version >= vec![1, 2, 1]) {
            run.args(["--masked-path", "NONE", "--read-only-path", "NONE"]);
        }
        // Of two mounts of one directory, the last sets the host's access for both. It orders them by depth itself.
        let (writable, read_only): (Vec<_>, Vec<_>) = mounts_with_files(spec).into_iter().partition(|one| one.writable);
        for one in read_only.into_iter().chain(writable) {
            run.args(mount_flags("bind", &one)?);
        }
        for volume in volumes::of(spec) {
            run.args(mount_flags("volume", &volume)?);
        }
        let variables = spec.variables.iter().map(|(name, value)| format!("{name}={value}"));
        run.args(variables.chain(spec.secrets.keys().cloned()).flat_map(|variable| ["--env".to_owned(), variable]));
        run.envs(spec.secrets.iter().map(|(name, value)| (name, value.expose_secret())));
        run.args(["--workdir", "/", "--entrypoint", "yolo-init", &spec.image, "serve"]);
        Ok(run)
    }

    fn start(&self, spec: &Spec) -> Result<Option<Client>> {
        let there = self.volumes()?;
        let wanted = volumes::of(spec).into_iter().map(|volume| volume.source.display().to_string());
        for name in wanted.filter(|name| !there.contains(name)) {
            // Without a journal, a power cut could damage it.
            ask(&["volume", "create", "--opt", "journal=ordered", &name])?;
        }
        volumes::make_mount_points(self, spec)?;
        Client::start(self.client(spec)?, spec).map(Some)
    }

    fn exec(&self, name: &str, args: &[&str]) -> Command {
        command(&[&["exec", "--workdir", "/", "--interactive", name, "yolo-init"], args].concat())
    }

    fn are_running(&self, names: &[&str]) -> Result<Vec<bool>> {
        let all = Self::containers()?;
        let runs = |name: &&str| all.iter().any(|one| one["id"] == *name && one["status"]["state"] == "running");
        Ok(names.iter().map(runs).collect())
    }

    fn remove(&self, name: &str) -> Result<()> {
        // It may be removing the container itself, which makes `delete` fail.
        for _ in 0..100 {
            if Self::containers()?.iter().all(|one| one["id"] != name) {
                return Ok(());
            }
            let _ = ask(&["delete", "--force", name]);
        }
        ask(&["delete", "--force", name]).map(drop)
    }

    fn disks(&self) -> &dyn Disks {
        self
    }
}

impl Volumes for Apple {
    fn volumes(&self) -> Result<Vec<String>> {
        let list = || ask(&["volume", "list", "--quiet"]);
        // Its service may be off.
        Ok(list().or_else(|_| self.check().and_then(|()| list()))?.lines().map(str::to_owned).collect())
    }

    fn remove_volume(&self, name: &str) -> Result<()> {
        ask(&["volume", "delete", name]).map(drop)
    }

    fn with_volumes(&self, volumes: &[Mount], image: &str, program: &[&str]) -> Result<Command> {
        let mut run = command(&["run", "--rm", "--progress", "none", "--user", "0:0", "--entrypoint", program[0]]);
        for volume in volumes {
            run.args(mount_flags("volume", volume)?);
        }
        run.arg(image).args(&program[1..]);
        Ok(run)
    }
}

/// Neither of its two flags can quote, but they have different separators.
fn mount_flags(kind: &str, Mount { source, target, writable }: &Mount) -> Result<[String; 2]> {
    ensure!(!source.is_file(), "Apple's container would share all that is beside {source:?}; mount a directory");
    let (from, to) = (source.display(), target.display());
    let has = |separators: &[char]| format!("{from}{to}").contains(separators);
    Ok(if !has(&[',', '=']) {
        ["--mount".into(), format!("type={kind},source={from},target={to}{}", if *writable { "" } else { ",readonly" })]
    } else if !has(&[':']) {
        ["--volume".into(), format!("{from}:{to}{}", if *writable { "" } else { ":ro" })]
    } else {
        bail!("Apple's container can't mount {target:?}, whose path has both a colon and a comma or equals sign")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn read_only_view_of_a_directory_comes_before_its_writable_one() {
        let mounts = [("/writable", true), ("/view", false)].map(|(target, writable)| Mount {
            source: "/log".into(),
            target: target.into(),
            writable,
        });
        let line =
            program::display(&Apple.client(&Spec { mounts: mounts.into(), ..Spec::default() }).unwrap()).unwrap();
        assert!(line.find("/view").unwrap() < line.find("/writable").unwrap(), "{line}");
    }

    #[test]
    fn path_gets_the_flag_whose_separators_it_lacks() {
        let flag = |path| mount_flags("bind", &Mount::in_place(path, true)).map(|[flag, _]| flag).ok();
        assert_eq!(["/a:b", "/a,b", "/a,b:c"].map(flag), [Some("--mount".into()), Some("--volume".into()), None]);
    }
}
