//! Sandboxes with containers, in a bed. No Debian mirror is in reach there, so they get the Docker that another has installed.

use crate::{Bed, Engine, Kind, online, places::CACHE, process::Run, registry::Registry};
use std::{
    fs::{self, File},
    process::Command,
};

/// What `docker` installs in the home at its first use.
const INSTALLED: &str = ".local/share/yolo-containers/programs .docker/cli-plugins";

pub struct Containers {
    pub engine: Engine,
    pub registry: Registry,
    pub bed: Bed,
}

impl Containers {
    pub fn on(kind: Kind) -> Self {
        let archive = archive();
        let (bed, engine) = Engine::with_bed(kind);
        fs::create_dir(bed.path().join("docker")).unwrap();
        fs::copy(archive, bed.path().join("docker/installed.tar")).unwrap();
        Self { registry: Registry::serve(&bed), engine, bed }
    }

    /// The flags that give a sandbox containers, and the archive that `unpack` takes.
    pub fn flags(&self) -> [String; 2] {
        ["--containers".to_owned(), format!("--mount={}/docker", self.bed.path().display())]
    }

    /// A script that installs Docker, unless the home has it. Each build of the image wants it under another name.
    pub fn unpack(&self) -> String {
        format!(
            "[ -d ~/.docker/cli-plugins ] || (cd; tar -xf {}/docker/installed.tar; cd .local/share/yolo-containers/programs
             name=$(stat --format=%Y /var/lib/dpkg/status); [ -e $name ] || ln -s * $name)",
            self.bed.path().display()
        )
    }

    /// Returns a command that runs a bash script with `yolo --containers exec`. The script ends at its first error.
    pub fn exec(&self, flags: &[&str], script: &str) -> Command {
        let mut yolo = self.engine.yolo(flags);
        yolo.args(self.flags()).args(["exec", "--", "bash", "-ec", &format!("{}\n{script}", self.unpack())]);
        yolo
    }
}

/// Installs Docker as a user would, by calling it, once for each image.
fn archive() -> String {
    Engine::prepare(Kind::Docker);
    let lock = File::create(format!("{CACHE}/containers.lock")).unwrap();
    lock.lock().unwrap();
    let archive = format!("{CACHE}/containers-{}.tar", Engine::prepared_image().rsplit(':').next().unwrap());
    if !fs::exists(&archive).unwrap() {
        crate::sh(&format!("rm -f {CACHE}/containers-*.tar"));
        let new = tempfile::NamedTempFile::new_in(CACHE).unwrap();
        let script = format!("docker info >&2; docker compose version >&2; tar -c -C ~ {INSTALLED}");
        online(Kind::Docker, |engine| {
            engine
                .yolo(&["--containers", "exec", "--", "bash", "-ec", &script])
                .stdout(new.reopen().unwrap())
                .run()
                .ok()
        });
        new.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
        new.persist(&archive).unwrap();
    }
    archive
}
