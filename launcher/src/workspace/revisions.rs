//! The ids of objects, as git's commands read and list them.

use bstr::{BString, ByteSlice};
use yolo_sync::git::Key;

/// Those that a fact with this `value` needs.
pub fn of(key: &Key, value: &Option<BString>) -> Vec<BString> {
    value.as_ref().map(|value| key.objects(value)).unwrap_or_default()
}

/// A line for each, which begins with `start`. A `^` there leaves out all that the id reaches.
pub fn lines(start: &str, ids: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    ids.into_iter().flat_map(|id| [start.as_bytes(), id.as_ref(), b"\n"].concat()).collect()
}

/// The mode and id that a commit gives to a path, if `field` is a change from `git diff-tree -c --raw`. That is
/// `:MODE MODE ID ID STATUS`, with one more colon, mode and id for each further parent.
pub fn new_mode_and_id(field: &[u8]) -> Option<(&[u8], &[u8])> {
    let parents = field.iter().take_while(|byte| **byte == b':').count();
    let words: Vec<_> = field[parents..].split_str(" ").collect();
    words.get(parents).copied().zip(words.get(2 * parents + 1).copied()).filter(|_| parents > 0)
}
