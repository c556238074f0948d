//! Claude Code's JSON files.

use crate::{host::files, spec::Message};
use std::path::Path;

pub use crate::config::Object;

/// A file that is missing or broken counts as empty. A broken one adds a warning to `messages`.
pub fn read(path: &Path, messages: &mut Vec<Message>) -> Object {
    files::read_json(path).map(Option::unwrap_or_default).unwrap_or_else(|error| {
        messages.push(Message::Warning(format!("{error:#}. The sandbox goes without it")));
        Object::new()
    })
}

/// `keys` are separated by white space.
pub fn pick(object: &Object, keys: &str) -> Object {
    keys.split_whitespace().filter_map(|key| Some((key.to_owned(), object.get(key)?.clone()))).collect()
}
