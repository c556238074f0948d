//! Which objects a repository has, and which another would need of them.

use super::{
    facts::is_id,
    repository::{Repository, finish},
};
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::PathBuf,
    process::Stdio,
    thread,
};

/// Unlike git's other commands, `rev-list` can pass over what a partial clone lacks.
const LIST: [&str; 5] = ["rev-list", "--objects", "--missing=allow-any", "--ignore-missing", "--stdin"];

impl Repository {
    /// Those of `ids` that it does not have. Both have one on each line.
    pub fn lacking(&self, ids: &[u8]) -> Result<BString> {
        let found = self.ask(&[&LIST[..], &["--no-walk", "--filter=tree:0", "--no-object-names"]].concat(), ids)?;
        let found: BTreeSet<_> = found.lines().collect();
        Ok(ids
            .lines_with_terminator()
            .filter(|line| !found.contains(line.trim_ascii_end()))
            .flatten()
            .copied()
            .collect())
    }

    /// A line for each object that `revisions` reach. Those are an id on each line, with a `^` if it is to be left out.
    pub fn reachable(&self, revisions: &[u8]) -> Result<BString> {
        self.ask(&LIST, revisions)
    }

    /// Writes a pack with the `objects` that `reachable` has listed.
    pub fn pack(&self, objects: &[u8], to: &mut dyn Write) -> Result<()> {
        let mut pack = self.git(&["pack-objects", "--stdout", "--quiet", "--delta-base-offset"]);
        let mut pack = pack.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut output = pack.stdout.take().context("the pipe was asked for")?;
        thread::scope(|threads| {
            let packed = thread::Builder::new().spawn_scoped(threads, || finish(pack, objects))?;
            let copied = io::copy(&mut output, to);
            drop(output);
            copied?;
            packed.join().expect("it does not panic").map(drop)
        })
    }

    /// Git LFS's directory of large files.
    pub fn large_file_store(&self) -> PathBuf {
        let elsewhere = self.ask(&["config", "lfs.storage"], b"").unwrap_or_default();
        let store = Some(elsewhere.trim_ascii_end().to_path_lossy()).filter(|path| !path.as_os_str().is_empty());
        self.common.join(store.as_deref().unwrap_or("lfs".as_ref())).join("objects")
    }

    /// The SHA-256 and size of each large file that one of these `objects` points to.
    pub fn large_files_among(&self, objects: &[u8]) -> Result<BTreeSet<(String, u64)>> {
        let sizes =
            self.ask(&["cat-file", "--batch-check=%(objectname) %(objecttype) %(objectsize) %(rest)"], objects)?;
        let mut pointers = Vec::new();
        for line in sizes.lines() {
            if let [id, b"blob", size, ..] = line.fields_with(|c| c.is_ascii_whitespace()).collect::<Vec<_>>()[..]
                && size.to_str_lossy().parse().is_ok_and(|size: u64| (100..200).contains(&size))
            {
                pointers.extend([id, b"\n"].concat());
            }
        }
        let texts = self.ask(&["cat-file", "--batch"], &pointers)?;
        let lines: Vec<_> = texts.lines().collect();
        let large_file = |lines: &[&[u8]]| {
            let id = lines[0].strip_prefix(b"oid sha256:").filter(|id| is_id(id))?;
            Some((id.to_str().ok()?.to_owned(), lines[1].strip_prefix(b"size ")?.to_str().ok()?.parse().ok()?))
        };
        Ok(lines.windows(2).filter_map(large_file).collect())
    }
}

/// Its path in the `large_file_store`.
pub fn large_file_name(id: &str) -> String {
    format!("{}/{}/{id}", &id[..2], &id[2..4])
}
