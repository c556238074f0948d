//! Finds the ports that the project's Compose files publish, so that a refused connection to one can name its grant.
//! They grant nothing. An agent may have written these files, so what can't be read within bounds is passed over.

use crate::{config::Config, host::files, spec::Part};
use nix::fcntl::OFlag;
use std::{fs::File, io::Read, os::unix::fs::OpenOptionsExt, path::Path};
use yolo_secrets::dotenv;
use yolo_tools::compose::{is_compose_file, published};

const MAX_FILES: usize = 32;
const MAX_FILE_BYTES: u64 = 256 << 10;
const MAX_RANGES: usize = 1024;

/// It looks from the current directory up to the workspace's top, and in `docker/` there.
pub fn part(Config { project, settings, .. }: &Config) -> Part {
    let upwards = project.directory.ancestors().take_while(|directory| directory.starts_with(&project.workspace));
    let docker = Some(project.workspace.join("docker")).filter(|directory| !directory.is_symlink());
    let directories = upwards.map(Path::to_owned).chain(docker);
    let paths = directories.flat_map(|directory| files::children(&directory)).filter(|path| is_compose_file(path));
    let compose_ports = paths.take(MAX_FILES).flat_map(|path| {
        // The user's own environment is left out, or the file could make the log show a number from it.
        let variables = dotenv::values(read(&path.with_file_name(".env")).as_bytes());
        published(&read(&path), &variables)
    });
    // Where the user publishes a port, they expect its server in the sandbox.
    let compose_ports =
        compose_ports.filter(|ports| !settings.publish.iter().any(|own| ports.contains(&own.ports.port)));
    Part { compose_ports: compose_ports.take(MAX_RANGES).collect(), ..Part::default() }
}

/// The text is empty unless `path` is a regular file of a reasonable size.
fn read(path: &Path) -> String {
    let file = File::options().read(true).custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits()).open(path);
    let is_plain = |file: &File| file.metadata().is_ok_and(|found| found.is_file() && found.len() <= MAX_FILE_BYTES);
    let mut bytes = Vec::new();
    let _ = file.ok().filter(is_plain).map(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::Project;
    use std::{fs, os::unix::fs::symlink};

    #[test]
    fn variants_are_found_and_links_and_pipes_are_not_read() {
        let top = tempfile::tempdir().unwrap();
        let names = ["compose.yaml", "docker-compose.override.yml", "app/compose.dev.yml", "docker/docker-compose.yml"];
        for (port, name) in (1..).zip(names.into_iter().chain(["other.yml", "elsewhere/compose.yaml"])) {
            let path = top.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("\u{feff}services:\r\n  a:\r\n    ports: ['{port}$TENS:1']\r\n")).unwrap();
        }
        fs::write(top.path().join(".env"), "TENS=0").unwrap();
        symlink("other.yml", top.path().join("compose.link.yml")).unwrap();
        nix::unistd::mkfifo(&top.path().join("compose.pipe.yml"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let project = Project { workspace: top.path().into(), directory: top.path().join("app"), ..Project::default() };
        let mut found: Vec<_> =
            part(&Config { project, ..Config::default() }).compose_ports.into_iter().flatten().collect();
        found.sort();
        assert_eq!(found, [3, 4, 10, 20]);
    }
}
