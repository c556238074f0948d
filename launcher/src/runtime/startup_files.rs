//! Writes a sandbox's start-up files to a directory of the host's, which a runtime then mounts or sends.

use crate::{
    host::{
        Host, files,
        secrets::{has_secret, without_secrets},
    },
    spec::{FileContent, Mount, STARTUP_FILES, Spec},
    state::say_once,
};
use anyhow::{Context, Error, Result, ensure};
use std::{
    collections::{BTreeMap, HashSet},
    fs::{self, File, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};
use walkdir::WalkDir;

const MAX_COPIED_BYTES: u64 = 256 << 20;
const MAX_PROBLEMS_TOLD: usize = 10;

/// The spec's mounts, and that of its start-up files.
pub fn mounts_with_files(spec: &Spec) -> Vec<Mount> {
    let mut mounts = spec.mounts.clone();
    if !spec.takes_files() {
        mounts.push(Mount { source: directory(spec), target: STARTUP_FILES.into(), writable: false });
    }
    mounts
}

pub fn directory(spec: &Spec) -> PathBuf {
    spec.host_directory.join("seed")
}

/// The directory is kept from one start to the next, so only what has changed is written. The user is told once of each
/// file that is left out.
pub fn write(host: &Host, spec: &Spec) -> Result<()> {
    let (directory, mut problems) = (directory(spec), Vec::new());
    let wanted = list(spec, &mut problems);
    files::create_open(&directory, Path::new(""))?;
    let directories: HashSet<_> = wanted.keys().flat_map(|name| name.ancestors().skip(1)).collect();
    let mut current = HashSet::new();
    for entry in WalkDir::new(&directory).contents_first(true) {
        let entry = entry?;
        let name = entry.path().strip_prefix(&directory)?;
        if entry.file_type().is_dir() {
            if !directories.contains(name) {
                fs::remove_dir(entry.path())?;
            }
        } else if wanted.get(name).is_some_and(|source| source.is_in(entry.path())) {
            current.insert(name.to_owned());
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    for (name, source) in wanted.iter().filter(|(name, _)| !current.contains(*name)) {
        let path = directory.join(name);
        files::create_open(&directory, &name.with_file_name(""))?;
        match source {
            Source::Text(text) => {
                fs::write(&path, text)?;
                files::set_mode(&path, source.mode())?;
            }
            Source::File(file, metadata) => problems.extend(copy(file, metadata, &path, source.mode()).err()),
        }
    }
    let mut told = problems.iter().take(MAX_PROBLEMS_TOLD);
    told.try_for_each(|problem| say_once(host, &format!("left out of the sandbox: {problem}")))
}

enum Source<'a> {
    Text(&'a str),
    File(PathBuf, Metadata),
}

impl Source<'_> {
    fn mode(&self) -> u32 {
        let is_program = match self {
            Self::Text(text) => text.starts_with("#!"),
            Self::File(_, metadata) => metadata.mode() & 0o100 != 0,
        };
        if is_program { 0o755 } else { 0o644 }
    }

    /// Whether the file at `path` is an earlier copy that is still right.
    fn is_in(&self, path: &Path) -> bool {
        let Ok(found) = path.metadata() else { return false };
        found.mode() & 0o777 == self.mode()
            && match self {
                Self::Text(text) => fs::read(path).is_ok_and(|bytes| bytes == text.as_bytes()),
                // Nix and its like give every file the same mtime, and a link can be turned back to an older file.
                Self::File(source, own) if own.mtime_nsec() == 0 => {
                    own.modified().ok() == found.modified().ok() && fs::read(source).ok() == fs::read(path).ok()
                }
                Self::File(_, own) => {
                    (own.len(), own.modified().ok()) == (found.len(), found.modified().ok())
                        && (own.ctime(), own.ctime_nsec()) < (found.ctime(), found.ctime_nsec())
                }
            }
    }
}

/// Each file by its name among the start-up files.
fn list<'a>(spec: &'a Spec, problems: &mut Vec<Error>) -> BTreeMap<PathBuf, Source<'a>> {
    let (mut all, mut total) = (BTreeMap::new(), 0);
    for file in &spec.files {
        let top = match &file.content {
            FileContent::CopyOf(top) => top,
            FileContent::Text(text) => {
                all.insert(file.name.clone(), Source::Text(text));
                continue;
            }
        };
        for entry in WalkDir::new(top).follow_links(true).into_iter().filter_entry(|entry| entry.file_name() != ".git")
        {
            let add = || -> Result<()> {
                let path = entry?.into_path();
                let metadata = path.metadata()?;
                if metadata.is_file() {
                    ensure!(total + metadata.len() <= MAX_COPIED_BYTES, "{path:?} is past 256 MiB in all");
                    total += metadata.len();
                    let name = file.name.iter().chain(path.strip_prefix(top)?).collect();
                    all.insert(name, Source::File(path, metadata));
                }
                Ok(())
            };
            problems.extend(add().err());
        }
    }
    all
}

fn copy(source: &Path, metadata: &Metadata, target: &Path, mode: u32) -> Result<()> {
    let bytes = fs::read(source).with_context(|| format!("can't read {source:?}"))?;
    let is_dotenv = source.file_name().is_some_and(|name| name.to_string_lossy().starts_with(".env"));
    // Prose is still of use without its secrets, and often has examples that only look like one.
    let shown = match source.extension().is_some_and(|extension| extension == "md") {
        true => without_secrets(&bytes),
        false => Some(bytes).filter(|bytes| !is_dotenv && !str::from_utf8(bytes).is_ok_and(has_secret)),
    };
    fs::write(target, shown.with_context(|| format!("{source:?} seems to hold a secret. Pass that with --env NAME"))?)?;
    files::set_mode(target, mode)?;
    Ok(File::open(target)?.set_modified(metadata.modified()?)?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::StartupFile;

    #[test]
    fn directory_follows_the_users_files_from_one_start_to_the_next() {
        let top = tempfile::tempdir().unwrap();
        let (skills, host) = (top.path().join("skills"), Host { state: top.path().join("state"), ..Host::default() });
        let files = vec![StartupFile::copy("skills", skills), StartupFile::text("boot", "text")];
        let spec = Spec { host_directory: top.path().into(), files, ..Spec::default() };
        let after = |script: &str| {
            let sh =
                |script| std::process::Command::new("sh").args(["-ec", script]).current_dir(&top).output().unwrap();
            assert!(sh(script).status.success(), "{script}");
            write(&host, &spec).unwrap();
            String::from_utf8(sh("cd seed; grep -r . | sort | xargs").stdout).unwrap()
        };
        let first = "mkdir -p skills/a; echo one >skills/a/file; echo one >skills/b; touch -t 200001010000 skills/b";
        assert_eq!(after(first), "boot:text skills/a/file:one skills/b:one\n");
        let second = "rm -r skills/a; echo two >skills/a; echo two >skills/b; touch -t 200001010000 skills/b";
        assert_eq!(after(second), "boot:text skills/a:two skills/b:two\n");
        let third = "rm skills/a; mkdir skills/a; echo three >skills/a/file; echo https://me:pw@host >skills/b";
        assert_eq!(after(third), "boot:text skills/a/file:three\n");
        let prose = "rm -r skills/*; echo use ghp_$(printf aB3%.0s $(seq 12)) here >skills/a.md";
        assert_eq!(after(prose), "boot:text skills/a.md:use (a secret that yolo has left out) here\n");
        let versions =
            "rm -r skills/*; echo old >old; echo new >new; touch -t 200001010000 old new; ln -s ../new skills/c";
        assert_eq!(after(versions), "boot:text skills/c:new\n");
        assert_eq!(after("ln -sf ../old skills/c"), "boot:text skills/c:old\n");
    }
}
