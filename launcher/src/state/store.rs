//! How every record is kept: changed under a lock, replaced in one step, and marked with its format's version.

use crate::host::files;
use anyhow::{Context, Result, anyhow, ensure};
use bstr::ByteSlice;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Map, Value};
use std::{
    fs::{self, File, TryLockError},
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
};
use tempfile::NamedTempFile;

/// A record that is stored as a JSON object. One with no `version` key is of version 1.
pub trait Stored: Serialize + DeserializeOwned {
    const VERSION: u64;

    /// Turns the fields of a record of `version` into those of the next version.
    fn migrate(_version: u64, _fields: &mut Map<String, Value>) {}
}

/// Returns `None` if there is no such file.
pub fn load<T: Stored>(path: &Path) -> Result<Option<T>> {
    let Some(text) = read(path)? else { return Ok(None) };
    let damaged = || format!("{path:?} is damaged");
    let mut fields: Map<String, Value> = serde_json::from_str(&text).with_context(damaged)?;
    let version = fields.remove("version").map_or(Some(1), |version| version.as_u64()).with_context(damaged)?;
    ensure!(version <= T::VERSION, NewerVersion(path.to_owned()));
    for older in version..T::VERSION {
        T::migrate(older, &mut fields);
    }
    serde_json::from_value(fields.into()).map(Some).with_context(damaged)
}

/// The error for a record that is whole, and that only a later release can read.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} was written by a newer yolo, so upgrade this one")]
pub struct NewerVersion(PathBuf);

pub fn save<T: Stored>(path: &Path, record: &T) -> Result<()> {
    write(path, &with_version(record)?)
}

/// Like `save`, but it does not wait for the disk. It is for a cache.
pub fn save_quickly<T: Stored>(path: &Path, record: &T) -> Result<()> {
    write_quickly(path, &with_version(record)?)
}

fn with_version<T: Stored>(record: &T) -> Result<Vec<u8>> {
    let mut json = serde_json::to_value(record)?;
    json["version"] = T::VERSION.into();
    Ok(json.to_string().into())
}

/// Reads a record that is too large for JSON. It starts with the line `format`, which has its version, and the rest is in
/// postcard's encoding.
pub fn load_binary<T: DeserializeOwned>(path: &Path, format: &str) -> Result<Option<T>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        bytes => bytes.with_context(|| format!("can't read {path:?}"))?,
    };
    let rest = after_format(&bytes, format, path)?;
    postcard::from_bytes(rest).map(Some).with_context(|| format!("{path:?} is damaged"))
}

pub fn after_format<'a>(bytes: &'a [u8], format: &str, path: &Path) -> Result<&'a [u8]> {
    let name = format.trim_end_matches(|c: char| c.is_ascii_digit() || c == '\n');
    let version_of =
        |text: &[u8]| text.lines().next()?.strip_prefix(name.as_bytes())?.to_str().ok()?.parse::<u64>().ok();
    bytes.strip_prefix(format.as_bytes()).ok_or_else(|| match version_of(bytes) > version_of(format.as_bytes()) {
        true => NewerVersion(path.to_owned()).into(),
        false => anyhow!("{path:?} is damaged"),
    })
}

pub fn binary(format: &str, record: &impl Serialize) -> Result<Vec<u8>> {
    Ok(postcard::to_extend(record, format.as_bytes().to_vec())?)
}

/// Returns `None` if there is no such file. An empty file is an error, since yolo never writes one.
pub fn read(path: &Path) -> Result<Option<String>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => return Ok(None),
        bytes => bytes.with_context(|| format!("can't read {path:?}"))?,
    };
    ensure!(!bytes.is_empty(), "{path:?} is damaged: it is empty");
    String::from_utf8(bytes).map(Some).with_context(|| format!("{path:?} is damaged"))
}

/// Replaces a private file. A reader sees the old content or the new, whole, even after a power cut.
pub fn write(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let draft = draft(path, content)?;
        draft.as_file().sync_data()?;
        draft.persist(path)?;
        sync_directory_of(path)
    };
    write().with_context(|| format!("can't write {path:?}"))
}

/// Like `write`, this and `remove` return once the change is on the disk.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    fs::rename(from, to).with_context(|| format!("can't rename {from:?}"))?;
    sync_directory_of(to)
}

pub fn remove(path: &Path) -> Result<()> {
    fs::remove_file(path).with_context(|| format!("can't remove {path:?}"))?;
    sync_directory_of(path)
}

fn sync_directory_of(path: &Path) -> Result<()> {
    Ok(File::open(path.with_file_name(""))?.sync_all()?)
}

/// Like `write`, but it does not wait for the disk. It is for a file whose reader would notice any damage.
pub fn write_quickly(path: &Path, content: &[u8]) -> Result<()> {
    draft(path, content)
        .and_then(|draft| Ok(draft.persist(path).map(drop)?))
        .with_context(|| format!("can't write {path:?}"))
}

fn draft(path: &Path, content: &[u8]) -> Result<NamedTempFile> {
    let directory = path.parent().context("a file has a directory")?;
    files::create_private(directory)?;
    let mut draft = NamedTempFile::new_in(directory)?;
    draft.write_all(content)?;
    Ok(draft)
}

/// A lock on a directory or a file. It ends when this is dropped, or with the process.
pub struct Lock {
    _file: File,
}

impl Lock {
    /// Waits for the lock. If nothing is at `path`, a file is made there.
    pub fn wait(path: &Path) -> Result<Self> {
        let file = open_or_create(path)?;
        file.lock().with_context(|| format!("can't lock {path:?}"))?;
        Ok(Self { _file: file })
    }

    /// Returns `None` if another holds the lock. `path` must exist.
    pub fn try_take(path: &Path) -> Result<Option<Self>> {
        let file = File::open(path).with_context(|| format!("can't open {path:?}"))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(error) => Err(error).with_context(|| format!("can't lock {path:?}")),
        }
    }

    pub fn is_held(path: &Path) -> bool {
        File::open(path).is_ok_and(|file| file.try_lock_shared().is_err())
    }
}

fn open_or_create(path: &Path) -> Result<File> {
    let create = |_| -> Result<File> {
        files::create_private(&path.with_file_name(""))?;
        Ok(File::options().append(true).create(true).open(path)?)
    };
    File::open(path).or_else(create).with_context(|| format!("can't open {path:?}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde::Deserialize;

    #[derive(Debug, PartialEq, Serialize, Deserialize)]
    struct Example {
        new_name: u8,
    }

    impl Stored for Example {
        const VERSION: u64 = 2;

        fn migrate(_version: u64, fields: &mut Map<String, Value>) {
            fields.insert("new_name".to_owned(), fields["old_name"].clone());
        }
    }

    fn load_text(text: &str) -> Result<Option<Example>> {
        let file = NamedTempFile::new()?;
        fs::write(&file, text)?;
        load(file.path())
    }

    #[test]
    fn record_with_no_version_is_migrated_and_a_saved_one_is_not() {
        assert_eq!(load_text(r#"{"old_name": 7}"#).unwrap(), Some(Example { new_name: 7 }));
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("new/record.json");
        assert_eq!(load::<Example>(&path).unwrap(), None);
        save(&path, &Example { new_name: 8 }).unwrap();
        assert_eq!(load(&path).unwrap(), Some(Example { new_name: 8 }));
    }

    #[test]
    fn damaged_record_and_newer_record_are_told_apart() {
        for text in ["", "{", "[]", "\0\0\0", r#"{"version": 2}"#, r#"{"version": "2"}"#] {
            let error = load_text(text).unwrap_err();
            assert!(error.to_string().contains("is damaged"), "{text:?}: {error}");
        }
        assert!(load_text(r#"{"version": 3}"#).unwrap_err().is::<NewerVersion>());

        let is_newer = |bytes| after_format(bytes, "yolo log 2\n", Path::new("log")).unwrap_err().is::<NewerVersion>();
        assert!(is_newer(b"yolo log 10\n"));
        assert!(![&b"yolo log 1\n"[..], b"yolo log \0\0", b"yolo log 2", b""].into_iter().any(is_newer));
    }
}
