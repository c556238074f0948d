//! Contents, each kept once in a file that is named by its SHA-256.

use crate::host::files;
use anyhow::{Context, Result, ensure};
use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
};
pub use yolo_sync::Hash;

/// A smaller file is copied through memory, and a larger one by the file system, which may share its blocks.
const SMALL_BYTES: u64 = 256 << 10;

/// Nothing here waits for the disk, so whoever reads an object checks it.
#[derive(Clone)]
pub struct Objects {
    pub directory: PathBuf,
}

impl Objects {
    pub fn path(&self, hash: Hash) -> PathBuf {
        let name = hash.to_string();
        self.directory.join(&name[..2]).join(&name[2..])
    }

    /// A power cut leaves a new object too short.
    pub fn has(&self, hash: Hash, size: u64) -> bool {
        fs::metadata(self.path(hash)).is_ok_and(|found| found.len() == size)
    }

    pub fn add(&self, bytes: &[u8]) -> io::Result<Hash> {
        let hash = Hash::of(bytes);
        if !self.has(hash, bytes.len() as u64) {
            in_its_directory(&self.path(hash), |path| fs::write(path, bytes))?;
        }
        Ok(hash)
    }

    /// Returns the hash and the size of what was read, which may differ from `size` if the file is being written.
    pub fn add_file(&self, file: File, size: u64) -> io::Result<(Hash, u64)> {
        if size <= SMALL_BYTES {
            let mut bytes = Vec::with_capacity(size as usize + 1);
            file.take(2 * SMALL_BYTES).read_to_end(&mut bytes)?;
            return Ok((self.add(&bytes)?, bytes.len() as u64));
        }
        let draft = tempfile::TempPath::try_from_path(self.directory.join(format!("draft-{:x}", fastrand::u64(..))))?;
        in_its_directory(&draft, |path| files::clone_or_copy(&file, path))?;
        let (hash, size) = Hash::of_stream(File::open(&draft)?)?;
        if !self.has(hash, size) {
            in_its_directory(&self.path(hash), |path| fs::rename(&draft, path))?;
        }
        Ok((hash, size))
    }

    pub fn read(&self, hash: Hash) -> Result<Vec<u8>> {
        let path = self.path(hash);
        let bytes = fs::read(&path).with_context(|| format!("can't read {path:?}"))?;
        ensure!(Hash::of(&bytes) == hash, "{path:?} is damaged");
        Ok(bytes)
    }

    /// Takes in a file of yolo's own that has this content, and that will not be written to.
    pub fn link(&self, from: &Path, hash: Hash) -> io::Result<()> {
        match in_its_directory(&self.path(hash), |path| fs::hard_link(from, path)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                self.add_file(File::open(from)?, from.metadata()?.len()).map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Removes every other object, and what an interrupted copy has left.
    pub fn keep_only(&self, hashes: impl Iterator<Item = Hash>) -> io::Result<()> {
        let kept: HashSet<_> = hashes.map(|hash| self.path(hash)).collect();
        for place in files::children(&self.directory) {
            let all = if place.is_dir() { files::children(&place) } else { vec![place] };
            all.iter().filter(|path| !kept.contains(*path)).try_for_each(fs::remove_file)?;
        }
        Ok(())
    }
}

fn in_its_directory(path: &Path, write: impl Fn(&Path) -> io::Result<()>) -> io::Result<()> {
    match write(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            fs::create_dir_all(path.with_file_name("")).and_then(|()| write(path))
        }
        result => result,
    }
}
