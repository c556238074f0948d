//! A path that can't lead out of the directory that it starts in, unless a link is followed.

use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::{
    borrow::Borrow,
    collections::BTreeMap,
    ffi::OsStr,
    fmt,
    ops::Bound,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

/// Names with one slash between them. The empty path is the directory itself. Paths are ordered as bytes, so a directory
/// comes before all that is in it.
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "BString")]
pub struct RelPath(BString);

impl TryFrom<BString> for RelPath {
    type Error = &'static str;

    fn try_from(bytes: BString) -> Result<Self, Self::Error> {
        let is_name = |name: &[u8]| !matches!(name, b"" | b"." | b"..") && name.len() <= 1024 && !name.contains(&0);
        let is_valid =
            bytes.is_empty() || (bytes.len() <= Self::MAX_BYTES && bytes.split(|byte| *byte == b'/').all(is_name));
        if is_valid { Ok(Self(bytes)) } else { Err("this is no relative path") }
    }
}

impl RelPath {
    pub const MAX_BYTES: usize = 4096;

    pub fn new(bytes: impl AsRef<[u8]>) -> Option<Self> {
        BString::from(bytes.as_ref()).try_into().ok()
    }

    /// `path` as it is seen from `directory`, if it is there or below.
    pub fn between(directory: &Path, path: &Path) -> Option<Self> {
        Self::new(path.strip_prefix(directory).ok()?.components().collect::<PathBuf>().as_os_str().as_bytes())
    }

    /// `rest` must be valid itself, as a name from a directory's listing is.
    pub fn join(&self, rest: impl AsRef<[u8]>) -> Self {
        let slash: &[u8] = if self.is_top() || rest.as_ref().is_empty() { b"" } else { b"/" };
        Self([&self.0, slash, rest.as_ref()].concat().into())
    }

    pub fn is_top(&self) -> bool {
        self.0.is_empty()
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn as_path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.0))
    }

    /// The absolute path, for one that starts in `directory`.
    pub fn within(&self, directory: &Path) -> PathBuf {
        if self.is_top() { directory.to_owned() } else { directory.join(self.as_path()) }
    }

    /// The path of its directory, and its name there.
    pub fn split(&self) -> (&[u8], &[u8]) {
        self.0.rfind_byte(b'/').map_or((b"", &self.0), |slash| (&self.0[..slash], &self.0[slash + 1..]))
    }

    pub fn name(&self) -> &[u8] {
        self.split().1
    }

    pub fn parent(&self) -> Self {
        Self(self.split().0.into())
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &[u8]> {
        self.0.split(|byte| *byte == b'/').filter(|name| !name.is_empty())
    }

    /// This path and then each directory above it, but for the top.
    pub fn ancestors(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), |path| Some(path.parent())).take_while(|path| !path.is_top())
    }

    /// What follows `above`, if this path is there or below.
    pub fn strip_prefix(&self, above: &Self) -> Option<Self> {
        let rest = self.0.strip_prefix(above.as_bytes())?;
        Some(Self(if above.is_top() || rest.is_empty() { rest } else { rest.strip_prefix(b"/")? }.into()))
    }

    pub fn starts_with(&self, above: &Self) -> bool {
        self.0.starts_with(&above.0) && (above.is_top() || self.0.get(above.0.len()).is_none_or(|next| *next == b'/'))
    }

    /// The entries of `map` that are below this path.
    pub fn below<'a, T>(&self, map: &'a BTreeMap<Self, T>) -> std::collections::btree_map::Range<'a, Self, T> {
        // `0` is the byte that follows `/`.
        let [start, end] = [b"/", b"0"].map(|last| Self([&self.0[..], last].concat().into()));
        if self.is_top() {
            map.range::<Self, _>((Bound::Excluded(self), Bound::Unbounded))
        } else {
            map.range(start..end)
        }
    }

    pub fn folded(&self) -> Self {
        let keep_if_invalid =
            |name: &[u8]| Self::new(folded(name)).filter(|it| !it.is_top()).map_or(name.into(), |it| it.0);
        Self(bstr::join("/", self.names().map(keep_if_invalid)).into())
    }
}

impl Borrow<[u8]> for RelPath {
    fn borrow(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for RelPath {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for RelPath {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A name as the most lenient file system compares it. A Mac's takes a long s for an s and the kelvin sign for a k, HFS+
/// skips invisible characters, and Windows drops dots and spaces at the end.
pub fn folded(name: &[u8]) -> String {
    let name = String::from_utf8_lossy(name);
    let mut name = if name.is_ascii() {
        name.to_ascii_lowercase()
    } else {
        let is_skipped =
            |c| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
        name.replace(is_skipped, "").to_lowercase().to_uppercase().to_lowercase()
    };
    name.truncate(name.trim_end_matches(['.', ' ']).len());
    name
}

#[cfg(test)]
mod tests {
    use super::*;

    fn path(text: &str) -> RelPath {
        RelPath::new(text).unwrap()
    }

    #[test]
    fn path_that_could_lead_elsewhere_is_refused_on_the_link_too() {
        for text in ["/a", "a/", "a//b", "..", "a/../b", "./a", "a\0b", &"a/".repeat(3000)] {
            assert_eq!(RelPath::new(text), None, "{text}");
            assert!(postcard::from_bytes::<RelPath>(&postcard::to_stdvec(text).unwrap()).is_err(), "{text}");
        }
    }

    #[test]
    fn neighbour_with_a_longer_name_is_not_below() {
        let map = BTreeMap::from(["a", "a b", "a.c", "a/b", "a/b/c", "a0", "ab"].map(|text| (path(text), ())));
        assert_eq!(Vec::from_iter(path("a").below(&map).map(|(path, ())| path.clone())), ["a/b", "a/b/c"].map(path));
        assert_eq!(path("").below(&map).count(), map.len());
        assert_eq!((path("ab").starts_with(&path("a")), path("ab").strip_prefix(&path("a"))), (false, None));
    }

    #[test]
    fn each_spelling_that_a_file_system_takes_for_a_name_folds_to_it() {
        for name in [".VSCode", ".v\u{17f}code", ".vs\u{200c}code", ".vscode. "] {
            assert_eq!(folded(name.as_bytes()), ".vscode");
        }
    }
}
