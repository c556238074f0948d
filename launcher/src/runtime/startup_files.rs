//! Writes a sandbox's start-up files to a directory of the host's, which a runtime then mounts or sends.

use crate::{
    host::{Host, files, secrets::has_secret},
    spec::{FileContent, Mount, STARTUP_FILES, Spec},
    state::say_once,
};
use anyhow::{Context, Result, ensure};
use std::{
    fs::{self, File},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};
use walkdir::WalkDir;

const MAX_COPIED_BYTES: u64 = 256 << 20;
const MAX_PROBLEMS_TOLD: usize = 10;

/// The spec's mounts, and that of its start-up files.
pub fn mounts_with_files(spec: &Spec) -> Vec<Mount> {
    let mut mounts = spec.mounts.clone();
    mounts.push(Mount { source: directory(spec), target: STARTUP_FILES.into(), writable: false });
    mounts
}

pub fn directory(spec: &Spec) -> PathBuf {
    spec.host_directory.join("seed")
}

/// The user is told once of each file that is left out.
pub fn write(host: &Host, spec: &Spec) -> Result<()> {
    let (directory, mut problems, mut total) = (directory(spec), Vec::new(), 0);
    files::remove_tree(&directory)?;
    let place =
        |name: &Path| files::create_open(&directory, name.parent().unwrap_or(name)).map(|()| directory.join(name));
    for file in &spec.files {
        match &file.content {
            FileContent::Text(text) => {
                let path = place(&file.name)?;
                fs::write(&path, text)?;
                files::set_mode(&path, if text.starts_with("#!") { 0o755 } else { 0o644 })?;
            }
            FileContent::CopyOf(source) => {
                let entries = WalkDir::new(source).follow_links(true).into_iter();
                for entry in entries.filter_entry(|entry| entry.file_name() != ".git") {
                    let copy = || -> Result<()> {
                        let entry = entry?;
                        if !entry.file_type().is_file() {
                            return Ok(());
                        }
                        let inside: PathBuf = file.name.iter().chain(entry.path().strip_prefix(source)?).collect();
                        copy_file(entry.path(), &place(&inside)?, &mut total)
                    };
                    problems.extend(copy().err());
                }
            }
        }
    }
    let mut told = problems.iter().take(MAX_PROBLEMS_TOLD);
    told.try_for_each(|problem| say_once(host, &format!("left out of the sandbox: {problem}")))
}

/// `total` counts the bytes of all copies.
fn copy_file(source: &Path, target: &Path, total: &mut u64) -> Result<()> {
    let metadata = source.metadata()?;
    ensure!(*total + metadata.len() <= MAX_COPIED_BYTES, "{source:?} is past 256 MiB in all");
    *total += metadata.len();
    // Prose is for the model, which is sent it on the host too.
    let is_prose = source.extension().is_some_and(|extension| extension == "md");
    let is_private = source.file_name().is_some_and(|name| name.to_string_lossy().starts_with(".env"))
        || (!is_prose && fs::read_to_string(source).is_ok_and(|text| has_secret(&text)));
    ensure!(!is_private, "{source:?} seems to hold a secret. Pass that with --env NAME");
    fs::copy(source, target).with_context(|| format!("can't read {source:?}"))?;
    files::set_mode(target, if metadata.mode() & 0o100 == 0 { 0o644 } else { 0o755 })?;
    Ok(File::open(target)?.set_modified(metadata.modified()?)?)
}
