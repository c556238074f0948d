//! Keeps the user's secrets out of what is copied into a sandbox.

use std::{fs, path::Path};
pub use yolo_secrets::{has_secret, without_secrets};

pub fn file_has_secret(path: &Path) -> bool {
    path.is_file() && fs::read_to_string(path).is_ok_and(|text| has_secret(&text))
}
