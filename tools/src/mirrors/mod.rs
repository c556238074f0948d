//! The package mirrors in the user's own settings, as settings for the sandbox.
//!
//! Those files also hold passwords, so none is copied. Each setting is written afresh from a URL that has passed
//! `Settings::mirror`.

mod cargo;
mod conda;
mod go;
mod images;
mod maven;
mod ruby;
mod settings;
mod uv;

pub use images::FILES as FILES_FOR_IMAGES;
pub use settings::Mirrors;
use settings::Settings;
use std::{collections::BTreeMap, path::PathBuf};

/// The files that [`read`] looks at, below the user's home.
pub const HOME_FILES: &[&str] = &[
    conda::FILES[0],
    conda::FILES[1],
    conda::FILES[2],
    conda::FILES[3],
    conda::FILES[4],
    go::FILES[0],
    go::FILES[1],
    cargo::FILES[0],
    cargo::FILES[1],
    maven::FILE,
    ruby::BUNDLER_FILE,
    ruby::GEM_FILE,
    uv::FILE,
];

/// `files` has those of [`HOME_FILES`] that exist, by the same paths. `variable` looks in the user's environment.
pub fn read(files: &BTreeMap<PathBuf, Vec<u8>>, variable: &dyn Fn(&str) -> Option<String>) -> Mirrors {
    let mut settings = Settings { files, variable, found: Mirrors::default() };
    for read in [conda::read, go::read, cargo::read, maven::read, ruby::read_bundler, ruby::read_gem, uv::read] {
        read(&mut settings);
    }
    settings.found
}

/// The same for containers, from those of [`FILES_FOR_IMAGES`] that exist.
pub fn read_for_images(files: &BTreeMap<PathBuf, Vec<u8>>) -> Mirrors {
    let mut settings = Settings { files, variable: &|_| None, found: Mirrors::default() };
    images::read(&mut settings);
    settings.found
}
