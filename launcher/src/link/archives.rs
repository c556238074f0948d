//! Carries files between yolo's state and a disk that is a runtime's own. None of them is in a workspace.

use super::{Running, process};
use crate::host::files;
use anyhow::{Result, ensure};
use std::{
    fs::{self, File},
    io::{self, Seek, Write},
    path::Path,
    time::Duration,
};

/// It packs what the host keeps.
pub const KEEP_SCRIPT: &str = "/usr/local/lib/yolo/keep.sh";
pub const PATIENCE: Duration = Duration::from_secs(3600);

pub fn send(sandbox: &Running, from: &Path, to: &Path) -> Result<()> {
    if files::children(from).is_empty() {
        return Ok(());
    }
    let mut archive = tar::Builder::new(Vec::new());
    archive.follow_symlinks(false);
    archive.append_dir_all(".", from)?;
    let unpack = [KEEP_SCRIPT, "unpack", &to.to_string_lossy()];
    process::pipe(sandbox, &unpack, &*archive.into_inner()?, io::sink(), PATIENCE)
}

/// Writes what the script prints to `file`, which is in `directory`. That may take a third of the free space.
pub fn receive(sandbox: &Running, args: &[&str], file: &File, directory: &Path, patience: Duration) -> Result<()> {
    struct Bounded<'a>(&'a File, u64);
    impl Write for Bounded<'_> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.1 = self.1.checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::StorageFull)?;
            self.0.write_all(bytes).map(|()| bytes.len())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let output = Bounded(file, files::free_bytes(directory)? / 3);
    process::pipe(sandbox, &[&[KEEP_SCRIPT], args].concat(), io::empty(), output, patience)
}

/// Brings each entry of `from` that has changed since the boot, or else `all`. `left_out` has patterns of `find -path`.
pub fn fetch(sandbox: &Running, from: &Path, all: bool, left_out: &[&str], to: &Path) -> Result<()> {
    files::create_private(to)?;
    let (mut file, draft) = (tempfile::tempfile_in(to)?, tempfile::tempdir_in(to)?);
    let args = ["new", &from.to_string_lossy(), if all { "all" } else { "changed" }];
    receive(sandbox, &[&args, left_out].concat(), &file, to, PATIENCE)?;

    // The archive may be the agent's. The library reads each header into memory, and writes nothing outside `draft`.
    file.rewind()?;
    for entry in tar::Archive::new(&file).entries_with_seek()?.raw(true) {
        let header = entry?.header().clone();
        ensure!(header.entry_type().is_file() || header.entry_size()? <= 16 << 10, "the sandbox's archive is damaged");
    }
    file.rewind()?;
    tar::Archive::new(io::BufReader::new(file)).unpack(&draft)?;
    move_into(draft.path(), to)
}

/// No link is followed, and each file or new directory arrives in one step.
fn move_into(from: &Path, to: &Path) -> Result<()> {
    let is_directory = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    for new in files::children(from) {
        let place = to.join(new.file_name().unwrap_or_default());
        match (is_directory(&new), is_directory(&place)) {
            (true, true) => {
                move_into(&new, &place)?;
                continue;
            }
            // There may be none.
            (true, false) => _ = fs::remove_file(&place),
            (false, true) => files::remove_tree(&place)?,
            (false, false) => {}
        }
        fs::rename(new, place)?;
    }
    Ok(())
}
