mod ecosystems;
mod hostile;
mod mirrors;
mod subprojects;

use std::{collections::BTreeMap, path::PathBuf};
use yolo_tools::{Detected, Wanted};

type Files<'a> = &'a [(&'a str, &'a str)];

fn by_path(files: Files) -> BTreeMap<PathBuf, Vec<u8>> {
    files.iter().map(|(path, text)| (path.into(), text.as_bytes().into())).collect()
}

/// Reads the files as the launcher does.
fn detect(files: Files) -> Detected {
    let mut files = by_path(files);
    files.retain(|path, _| yolo_tools::is_declaration(path));
    for (path, bytes) in &mut files {
        bytes.truncate(yolo_tools::bytes_needed(path));
    }
    yolo_tools::detect(&files)
}

/// The first choice of each tool, as in `nodejs 24.*, nodejs 16.* in legacy`, for files that cause no note.
#[track_caller]
fn best(files: Files) -> String {
    let detected = detect(files);
    assert_eq!(detected.notes, [""; 0]);
    let describe = |wanted: &Wanted| match wanted.directory.to_str().unwrap() {
        "" => format!("{} {}", wanted.package, wanted.versions[0]),
        directory => format!("{} {} in {directory}", wanted.package, wanted.versions[0]),
    };
    detected.wanted.iter().map(describe).collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn only(files: Files) -> Wanted {
    let [wanted] = detect(files).wanted.try_into().unwrap();
    wanted
}
