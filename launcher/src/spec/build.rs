//! One build of an image, as plain data. Its tag is the hash of all that goes into it.

use sha2::{Digest, Sha256};
use std::path::PathBuf;

pub struct Build {
    pub tag: String,
    /// The build context. One of them is `Dockerfile`.
    pub files: Vec<(String, Vec<u8>)>,
    pub arguments: Vec<(&'static str, String)>,
    /// Whether it also takes the host's package mirrors, which are slow to find and so are no part of the tag.
    pub takes_mirrors: bool,
    /// A program that is to be put in `init/`, with its shared libraries.
    pub program: Option<PathBuf>,
}

impl Build {
    pub const REPOSITORY: &str = "localhost/yolo";

    pub fn is_tag(tag: &str) -> bool {
        tag.split_once(':').is_some_and(|(repository, _)| repository == Self::REPOSITORY)
    }

    /// `generation` is when `yolo pull` last ran, so that every image follows.
    pub fn new(files: Vec<(String, Vec<u8>)>, arguments: Vec<(&'static str, String)>, generation: &str) -> Self {
        let mut hash = Sha256::new_with_prefix(generation);
        let values = arguments.iter().map(|(name, value)| (*name, value.as_bytes()));
        for (name, bytes) in values.chain(files.iter().map(|(name, bytes)| (name.as_str(), &bytes[..]))) {
            hash.update(name);
            hash.update(Sha256::digest(bytes));
        }
        let tag = format!("{}:{:.16x}", Self::REPOSITORY, hash.finalize());
        Self { tag, files, arguments, takes_mirrors: false, program: None }
    }

    pub fn text_files(files: &[(&str, &str)]) -> Vec<(String, Vec<u8>)> {
        files.iter().map(|(name, text)| ((*name).to_owned(), text.as_bytes().to_vec())).collect()
    }
}
