//! Which tools a sandbox gets.

use crate::{
    config::Config,
    host::{files, git, program},
    state::tools::{Declared, Request, Tool},
};
use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions, OpenOptionsExt},
};
use nix::libc::O_NONBLOCK;
use rayon::prelude::*;
use std::{
    collections::BTreeMap,
    io::{self, Read},
    path::{Path, PathBuf},
};
use yolo_tools::{NEWER_YARN, Source, Wanted};

/// Other tools run on these, so they are installed first.
const RUNTIMES: [&str; 4] = ["nodejs", "openjdk", "python", "ruby"];

/// `files` has the start of each of the project's files that `yolo_tools::is_declaration`.
pub fn from_files(files: &BTreeMap<PathBuf, Vec<u8>>) -> Declared {
    let detected = yolo_tools::detect(files);
    let tool = |Wanted { source, package, versions, exact, declared, file, directory }| {
        let source = match source {
            Source::Conda => "conda",
            Source::Npm => "npm",
            Source::Debian => Request::DEBIAN,
        };
        let reason = format!("{file:?} asks for {package} {declared}");
        Tool {
            request: Request { source: source.to_owned(), package: package.to_owned(), versions, exact },
            reason,
            directory,
        }
    };
    Declared { tools: detected.wanted.into_iter().map(tool).collect(), notes: detected.notes }
}

/// What the user's checkout declares, where it has not been walked.
pub fn in_checkout(workspace: &Path) -> Declared {
    let list = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"];
    match program::ask(git::command(workspace).args(list)) {
        Ok(listing) => among(workspace, listing.split('\0').map(Path::new)),
        // It is no repository, and only its top is read.
        Err(_) => {
            among(workspace, files::children(workspace).iter().filter_map(|path| path.file_name().map(Path::new)))
        }
    }
}

/// What `paths` declare, which are all of the workspace's files, from its top.
pub fn among<'a>(workspace: &Path, paths: impl Iterator<Item = &'a Path>) -> Declared {
    let Ok(top) = Dir::open_ambient_dir(workspace, ambient_authority()) else { return Declared::default() };
    let (mut files, mut total) = (BTreeMap::new(), 0);
    // The first one is in a private directory, which is not listed.
    for path in [Path::new(".venv/pyvenv.cfg")].into_iter().chain(worth_reading(paths)) {
        if let Some(Ok(bytes)) = (total <= yolo_tools::MAX_BYTES).then(|| read_start(&top, path)) {
            total += bytes.len();
            files.insert(path.to_owned(), bytes);
        }
    }
    from_files(&files)
}

/// The outermost first, and only as many as detection would look at before it says that there are too many.
fn worth_reading<'a>(paths: impl Iterator<Item = &'a Path>) -> Vec<&'a Path> {
    let mut declarations: Vec<_> =
        Vec::from_iter(paths).into_par_iter().filter(|path| yolo_tools::is_declaration(path)).collect();
    declarations.sort_by_cached_key(|path| path.iter().count());
    declarations.truncate(yolo_tools::MAX_FILES + 1);
    declarations
}

/// It follows no link out of `top`, and does not wait for a pipe.
fn read_start(top: &Dir, path: &Path) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (top.open_with(path, OpenOptions::new().read(true).custom_flags(O_NONBLOCK))?, Vec::new());
    file.take(yolo_tools::bytes_needed(path) as u64).read_to_end(&mut bytes).map(|_| bytes)
}

pub fn request(package: &str, versions: String) -> Request {
    let is_newer_yarn = package == "yarn" && !versions.trim_start_matches(['=', '>', '~']).starts_with(['1', '*', '<']);
    let (source, versions) = match package {
        "npm" | "pnpm" | "yarn" => ("npm", versions.replace(',', " ").replace("==", "").replace('|', " || ")),
        "chromium" | "xvfb" => (Request::DEBIAN, versions),
        _ => ("conda", versions),
    };
    let package = if is_newer_yarn { NEWER_YARN } else { package };
    Request { source: source.to_owned(), package: package.to_owned(), versions: vec![versions], exact: 1 }
}

pub(super) fn name_in_policy(request: &Request) -> &str {
    if request.package == NEWER_YARN { "yarn" } else { &request.package }
}

/// `[tools]` overrules what was detected, and a later file an earlier one.
pub fn with_policy(mut declared: Declared, config: &Config) -> Declared {
    for layer in &config.layers {
        for (name, versions) in &layer.content.tools {
            let name = name.to_string();
            let package = yolo_tools::package_called(&name);
            declared.tools.retain(|tool| name_in_policy(&tool.request) != package);
            declared.tools.extend(versions.0.clone().map(|versions| Tool {
                reason: format!("{} asks for {package} {versions}", layer.source),
                request: request(package, versions),
                directory: PathBuf::new(),
            }));
        }
    }
    declared.tools.extend(of_agent(config));
    let is_runtime = |tool: &Tool| RUNTIMES.contains(&tool.request.package.as_str());
    declared.tools.sort_by_key(|tool| (!is_runtime(tool), tool.directory.iter().count()));
    declared
}

pub fn of_agent(config: &Config) -> Option<Tool> {
    config.agent.package.as_ref().map(|package| Tool {
        reason: format!("{} is the package {package}", config.agent.name),
        request: Request {
            source: "npm".to_owned(),
            package: package.clone(),
            versions: vec!["*".to_owned()],
            exact: 1,
        },
        directory: PathBuf::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{fs, os::unix::fs::symlink};
    use yolo_policy::Layer;

    fn requests(declared: Declared) -> Vec<String> {
        declared.tools.iter().map(|tool| format!("{} {}", tool.request.package, tool.request.versions[0])).collect()
    }

    #[test]
    fn policy_overrules_the_project_and_adds_to_it() {
        let files = [(".nvmrc", "20"), ("go.mod", "module a\ngo 1.24"), (".python-version", "3.11")];
        let declared = from_files(&files.map(|(path, text)| (path.into(), text.into())).into());
        let policy = Layer::from_toml("", "[tools]\njq = '*'\nnode = 22\ngolang = false").unwrap();
        let config = Config { layers: vec![policy], ..Config::default() };
        assert_eq!(requests(with_policy(declared, &config)), ["python 3.11.*", "nodejs 22", "jq *"]);
    }

    #[test]
    fn link_is_followed_within_the_project_alone_and_a_pipe_is_not_waited_for() {
        let directory = tempfile::tempdir().unwrap();
        let top = directory.path().join("project");
        fs::create_dir(&top).unwrap();
        fs::write(directory.path().join("outside"), "3.11").unwrap();
        fs::write(top.join("inside"), "20").unwrap();
        symlink("../outside", top.join(".python-version")).unwrap();
        symlink("inside", top.join(".nvmrc")).unwrap();
        nix::unistd::mkfifo(&top.join(".node-version"), nix::sys::stat::Mode::S_IRWXU).unwrap();
        let paths = [".python-version", ".nvmrc", ".node-version"].into_iter().map(Path::new);
        assert_eq!(requests(among(&top, paths)), ["nodejs 20.*"]);
    }
}
