//! Lists the files that the launcher carries for the image's build: those that go into the image as they are, and the
//! source of `yolo-init`, for where that must be compiled for Linux.

use std::{env, error::Error, fs, path::Path};
use walkdir::WalkDir;

const INIT_SOURCE: [&str; 22] = [
    ".cargo",
    "Cargo.lock",
    "Cargo.toml",
    "agents/claude.toml",
    "firewall/Cargo.toml",
    "firewall/src",
    "init/Cargo.toml",
    "init/src",
    "policy/Cargo.toml",
    "policy/containers.toml",
    "policy/defaults.toml",
    "policy/src",
    "protocol/Cargo.toml",
    "protocol/src",
    "proxy/Cargo.toml",
    "proxy/src",
    "secrets/Cargo.toml",
    "secrets/src",
    "sync/Cargo.toml",
    "sync/src",
    "tools/Cargo.toml",
    "tools/src",
];

fn main() -> Result<(), Box<dyn Error>> {
    let root = Path::new(&env::var("CARGO_MANIFEST_DIR")?).with_file_name("");
    list("source", &root, &INIT_SOURCE)?;
    list("rootfs", &root.join("images/rootfs"), &["."])
}

/// Writes `NAME.rs`, with the text of each file in these `parts` of `root`, and its path below `NAME/`.
fn list(name: &str, root: &Path, parts: &[&str]) -> Result<(), Box<dyn Error>> {
    let mut rows = String::new();
    for part in parts.iter().map(|part| root.join(part)) {
        println!("cargo::rerun-if-changed={}", part.display());
        for entry in WalkDir::new(part).sort_by_file_name() {
            let path = entry?.into_path();
            if path.is_file() {
                rows += &format!("({:?}, include_str!({path:?})),\n", Path::new(name).join(path.strip_prefix(root)?));
            }
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join(format!("{name}.rs")), format!("&[{rows}]"))?)
}
