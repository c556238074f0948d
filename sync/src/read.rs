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
    collections::VecDeque,
    fs::File,
    io::{self, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
    sync::Mutex,
};

/// A file that a program keeps open is at rest once it has not changed for this long.
const REST: i64 = SECOND;

/// The digests of the first bytes of the files that have grown last, each with its file's stamp and its length. With them,
/// only the look that finds a file's growth reads its old bytes. They serve appends alone, which destroy nothing.
static STARTS: Mutex<VecDeque<(Stamp, u64, Sha256)>> = Mutex::new(VecDeque::new());

pub(crate) fn remember_start(stamp: Stamp, length: u64, hasher: &Sha256) {
    let mut starts = STARTS.lock().expect("nothing panics");
    starts.truncate(63);
    starts.push_front((stamp, length, hasher.clone()));
}

/// Hashes the first `length` bytes of `file`, unless that was done since it last changed. The file is then read from there.
pub fn hash_start(mut file: &File, length: u64) -> io::Result<Sha256> {
    if length == 0 {
        return Ok(Sha256::new());
    }
    let stamp = Stamp::of(&fstat(file)?);
    if let Some((.., hasher)) = STARTS.lock().expect("nothing panics").iter().find(|it| (it.0, it.1) == (stamp, length))
    {
        return file.seek(SeekFrom::Start(length)).map(|_| hasher.clone());
    }
    let mut hasher = Sha256::new();
    io::copy(&mut file.take(length), &mut hasher)?;
    remember_start(stamp, length, &hasher);
    Ok(hasher)
}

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
    if has_only_grown && (1..stamp.size).contains(&old_size) {
        remember_start(stamp, old_size, &hasher);
    }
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
pub fn copy_checked(file: File, node: &Node, skipped: u64, to: &mut dyn Write) -> io::Result<()> {
    const SMALL_BYTES: u64 = 1 << 20;
    let mut hasher = hash_start(&file, skipped)?;
    let mut file = file.take(node.size().saturating_sub(skipped));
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
