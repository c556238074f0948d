//! The ids of objects, as git's commands read them.

use bstr::BString;
use yolo_sync::git::Key;

/// Those that a fact with this `value` needs.
pub fn of(key: &Key, value: &Option<BString>) -> Vec<BString> {
    value.as_ref().map(|value| key.objects(value)).unwrap_or_default()
}

/// A line for each, which begins with `start`. A `^` there leaves out all that the id reaches.
pub fn lines(start: &str, ids: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    ids.into_iter().flat_map(|id| [start.as_bytes(), id.as_ref(), b"\n"].concat()).collect()
}
