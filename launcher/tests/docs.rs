//! Each link in the docs leads somewhere.

use regex::Regex;
use std::{
    fs,
    path::{Path, PathBuf},
};

fn has_heading(page: &Path, anchor: &str) -> bool {
    let is_kept = |c: char| c.is_alphanumeric() || "-_ ".contains(c);
    let text = fs::read_to_string(page).unwrap().to_lowercase();
    let mut headings = text.lines().filter(|line| line.starts_with('#'));
    headings.any(|line| line.replace(|c| !is_kept(c), "").trim().replace(' ', "-") == anchor)
}

#[test]
fn each_link_has_its_file_and_its_heading() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let files = [".", "docs", "docs/reference", "docs/internals"].map(|name| fs::read_dir(root.join(name)).unwrap());
    let paths = files.into_iter().flatten().map(|entry| entry.unwrap().path());
    let pages: Vec<PathBuf> = paths.filter(|path| path.extension() == Some("md".as_ref())).collect();
    assert!(pages.len() > 12);
    let link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    let mut broken = Vec::new();
    for page in pages {
        for (whole, [file, anchor]) in link.captures_iter(&fs::read_to_string(&page).unwrap()).map(|it| it.extract()) {
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || has_heading(&target, anchor)) {
                broken.push(format!("{}: {whole}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}
