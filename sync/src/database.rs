//! An SQLite database is up to three files, which make sense only together.

use crate::path::RelPath;

const SIDECARS: [&str; 2] = ["-wal", "-journal"];
pub(crate) const MAGIC: &[u8; 16] = b"SQLite format 3\0";

/// The database's own file, if `path` has the name of its log. Any other path is returned as it is.
pub fn main_file(path: &RelPath) -> &[u8] {
    let without = |ending: &&str| {
        path.as_bytes().strip_suffix(ending.as_bytes()).filter(|_| path.name().len() > ending.len() + 2)
    };
    SIDECARS.iter().find_map(without).unwrap_or(path.as_bytes())
}

pub fn is_sidecar(path: &RelPath) -> bool {
    main_file(path) != path.as_bytes()
}

/// The paths that cross together with `path`, itself among them.
pub fn members(path: &RelPath) -> impl Iterator<Item = RelPath> {
    ["", SIDECARS[0], SIDECARS[1]]
        .into_iter()
        .filter_map(|ending| RelPath::new([main_file(path), ending.as_bytes()].concat()))
}

/// Whether this is the shared memory of a database's connections, which the next one makes again. `is_beside` tells
/// whether its directory has a name.
pub(crate) fn is_shared_memory(name: &[u8], is_beside: impl Fn(&[u8]) -> bool) -> bool {
    name.strip_suffix(b"-shm").is_some_and(is_beside)
}
