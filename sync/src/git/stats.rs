//! Tells a new index which of its files are unchanged. `git update-index --refresh` finds the same, but on one core and with
//! a slower SHA-1, which for a large project takes as long as to copy it. The format is that of gitformat-index(5).

use super::repository::Repository;
use crate::{
    index::{Stamp, now},
    path::RelPath,
    root::{Root, file_in},
};
use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use rustix::fs::fstat;
use sha1::{Digest, Sha1};
use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::MetadataExt,
};

/// An entry has ten numbers of four bytes, and then its id, its flags and its path.
const ID: usize = 40;
const FLAGS: usize = 60;
const PATH: usize = 62;

impl Repository {
    /// It fails, and changes nothing, unless the index is of version 2 and uses SHA-1.
    pub(super) fn note_unchanged_files(&self) -> Result<()> {
        let (index, lock) = (self.own.join("index"), self.own.join("index.lock"));
        let mut locked = File::create_new(&lock)?;
        let mut write = || -> Result<()> {
            let mut bytes = fs::read(&index)?;
            let (body, checksum) = bytes.split_last_chunk_mut::<20>().context("it is too short")?;
            ensure!(body.starts_with(b"DIRC\0\0\0\x02") && Sha1::digest(&body)[..] == checksum[..]);
            let root = Root::open(&self.work_tree)?;
            let mut entries = entries(body).context("it is damaged")?;
            let neighbours = entries.par_chunk_by_mut(|(one, _), (next, _)| one.split().0 == next.split().0);
            neighbours.for_each(|entries| {
                let Ok(directory) = root.directory(&entries[0].0.parent()) else { return };
                for (path, entry) in entries {
                    // Git looks at the rest.
                    let _ = file_in(&directory, path.name()).and_then(|file| note_if_unchanged(entry, file));
                }
            });
            *checksum = Sha1::digest(body).into();
            Ok(locked.write_all(&bytes).and_then(|()| fs::rename(&lock, &index))?)
        };
        write().inspect_err(|_| drop(fs::remove_file(&lock)))
    }
}

fn entries(body: &mut [u8]) -> Option<Vec<(RelPath, &mut [u8])>> {
    let (header, mut rest) = body.split_first_chunk_mut::<12>().map(|(header, rest)| (*header, rest))?;
    let next = |_| {
        let length = rest.get(PATH..)?.iter().position(|byte| *byte == 0)?;
        // One to eight NULs follow the path.
        let entry = rest.split_off_mut(..(PATH + length + 8) & !7)?;
        Some((RelPath::new(&entry[PATH..PATH + length])?, entry))
    };
    (0..u32::from_be_bytes(*header.last_chunk()?)).map(next).collect()
}

fn note_if_unchanged(entry: &mut [u8], mut file: File) -> io::Result<()> {
    let (stamp, found) = (Stamp::of(&fstat(&file)?).if_settled_at(now()), file.metadata()?);
    let mut hasher = Sha1::new_with_prefix(format!("blob {}\0", found.len()));
    io::copy(&mut file, &mut hasher)?;
    if hasher.finalize()[..] == entry[ID..FLAGS] && stamp == Some(Stamp::of(&fstat(&file)?)) {
        let times = [found.ctime(), found.ctime_nsec(), found.mtime(), found.mtime_nsec()].map(|time| time as u32);
        let place = [found.dev() as u32, found.ino() as u32];
        // The mode, which is between these, stays git's own.
        let numbers =
            (0..).zip(times.into_iter().chain(place)).chain((7..).zip([found.uid(), found.gid(), found.len() as u32]));
        numbers.for_each(|(at, number): (usize, u32)| entry[4 * at..][..4].copy_from_slice(&number.to_be_bytes()));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::process::Command;

    #[test]
    fn git_takes_the_unchanged_files_for_clean_and_no_others() {
        let top = tempfile::tempdir().unwrap();
        let sh = |script: &str| {
            let output = Command::new("sh").args(["-ec", script]).current_dir(&top).env("HOME", "/nowhere").output();
            output.map(|it| String::from_utf8([it.stdout, it.stderr].concat()).unwrap()).unwrap()
        };
        sh(
            "git init -q; mkdir d; for name in a ab d/abcdefgh d/edited run; do echo $name >$name; done; git add .
            git read-tree $(git write-tree); echo d/EDITED >d/edited; chmod +x run; touch -t 200001010000 a ab d/* run",
        );
        assert_eq!(sh("git diff-files --name-only | xargs"), "a ab d/abcdefgh d/edited run\n");
        Repository::open(top.path()).unwrap().note_unchanged_files().unwrap();
        assert_eq!(
            sh("git diff-files --name-only | xargs; git fsck --no-dangling 2>&1 | grep -v notice"),
            "d/edited run\n"
        );
    }
}
