//! What can be at a path.

use bstr::BString;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::{fmt, io, time::SystemTime};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Node {
    /// Its mode always has the owner's three bits.
    Directory {
        mode: u16,
    },
    /// `modified` is in nanoseconds since 1970. It crosses too, so that `make` does no work twice.
    File {
        mode: u16,
        size: u64,
        modified: i64,
        content: Hash,
    },
    Link {
        target: BString,
    },
    /// Something is there that was not looked into. Nothing at or below it counts as deleted.
    LeftOut(Why),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Why {
    Private,
    Hidden,
    TooLarge,
    /// A `.git`, which crosses by its meaning.
    Git,
    /// A pipe, a socket or a device.
    Special,
    Unreadable,
    /// One of `write`'s temp files.
    Draft,
}

impl Node {
    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }

    pub fn content(&self) -> Option<Hash> {
        match self {
            Self::File { content, .. } => Some(*content),
            _ => None,
        }
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::File { size, .. } => *size,
            _ => 0,
        }
    }

    /// The same with this moment as its time, so that builds notice it.
    pub fn touched(mut self) -> Self {
        if let Self::File { modified, .. } = &mut self {
            *modified = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64;
        }
        self
    }

    /// The same file with other bytes.
    pub fn with_content(mut self, bytes: &[u8]) -> Self {
        if let Self::File { size, content, .. } = &mut self {
            (*size, *content) = (bytes.len() as u64, Hash::of(bytes));
        }
        self
    }

    /// Whether the two differ in their time at most.
    pub fn are_alike(one: Option<&Self>, other: Option<&Self>) -> bool {
        match (one, other) {
            (Some(Self::File { mode, content, .. }), Some(Self::File { mode: its_mode, content: its_content, .. })) => {
                (mode, content) == (its_mode, its_content)
            }
            _ => one == other,
        }
    }

    /// Whether a listing could have this. The host takes no other node from the copy.
    pub fn is_valid(&self) -> bool {
        match self {
            Self::Directory { mode } => mode & !0o077 == 0o700,
            Self::File { mode, .. } => mode & !0o377 == 0o400,
            Self::Link { target } => (1..4096).contains(&target.len()) && !target.contains(&0),
            Self::LeftOut(_) => true,
        }
    }
}

/// A SHA-256.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Hash([u8; 32]);

impl Hash {
    pub fn of(bytes: &[u8]) -> Self {
        Sha256::new_with_prefix(bytes).into()
    }

    /// Also returns how many bytes were read.
    pub fn of_stream(mut stream: impl io::Read) -> io::Result<(Self, u64)> {
        let mut hasher = Sha256::new();
        io::copy(&mut stream, &mut hasher).map(|size| (hasher.into(), size))
    }
}

impl From<Sha256> for Hash {
    fn from(hasher: Sha256) -> Self {
        Self(hasher.finalize().into())
    }
}

impl fmt::Display for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:x}", sha2::digest::Output::<Sha256>::from(self.0))
    }
}

impl fmt::Debug for Hash {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:.12}", self.to_string())
    }
}
