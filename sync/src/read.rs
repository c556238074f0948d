//! Reads files that another program may be writing.

use crate::{
    database,
    index::{Entry, SECOND, Stamp, now},
    node::{Hash, Node},
    path::RelPath,
    sys,
};
use rustix::fs::fstat;
use sha2::{Digest, Sha256};
use std::{
    fs::File,
    io::{self, Read, Write},
    os::unix::fs::FileExt,
};

/// A file that a program keeps open is at rest once it has not changed for this long.
const REST: i64 = SECOND;

/// Returns `None` if the file is being written, unless it has only grown since it was `old`.
pub(crate) fn entry(path: &RelPath, file: &File, old: Option<&Node>) -> io::Result<Option<Entry>> {
    let (start, stat) = (now(), fstat(file)?);
    let stamp = Stamp::of(&stat);
    let has_writer = stamp.changed > start - REST && sys::is_being_written(file);
    let is_database = || {
        let mut magic = [0; 16];
        database::is_sidecar(path) || (file.read_exact_at(&mut magic, 0).is_ok() && magic == *database::MAGIC)
    };
    if has_writer && is_database() {
        return Ok(None);
    }

    let (mut hasher, old_size) = (Sha256::new(), old.map_or(0, Node::size).min(stamp.size));
    let mut size = io::copy(&mut file.take(old_size), &mut hasher)?;
    let has_only_grown = old.and_then(Node::content).is_none_or(|content| content == hasher.clone().into());
    size += io::copy(&mut file.take(stamp.size - old_size), &mut hasher)?;
    let is_at_rest = !has_writer && Stamp::of(&fstat(file)?) == stamp;
    if size != stamp.size || !(is_at_rest || (has_only_grown && !is_database())) {
        return Ok(None);
    }
    let mode = (stat.st_mode & 0o777 | 0o400) as _;
    let node = Node::File { mode, size, modified: stamp.modified, content: hasher.into() };
    Ok(Some(Entry { node, stamp: stamp.if_settled_at(start) }))
}

/// Copies the content of `node` from `file`, but for its first `skipped` bytes. Fails if `file` has any other content;
/// then no byte of a small file has been written.
pub fn copy_checked(file: impl Read, node: &Node, skipped: u64, to: &mut dyn Write) -> io::Result<()> {
    const SMALL_BYTES: u64 = 1 << 20;
    let (mut file, mut hasher) = (file.take(node.size()), Sha256::new());
    io::copy(&mut (&mut file).take(skipped), &mut hasher)?;
    let mut chunk = Vec::with_capacity(file.limit().min(SMALL_BYTES) as usize);
    loop {
        let length = (&mut file).take(SMALL_BYTES).read_to_end(&mut chunk)?;
        hasher.update(&chunk);
        if length == 0 || file.limit() == 0 {
            break;
        }
        to.write_all(&chunk)?;
        chunk.clear();
    }
    if file.limit() > 0 || Some(Hash::from(hasher)) != node.content() {
        return Err(has_changed());
    }
    to.write_all(&chunk)
}

pub(crate) fn has_changed() -> io::Error {
    io::Error::other("it has changed meanwhile")
}
