//! Pushes the image. A Pod names it by the digest that the push gave, so whoever can move a tag can't change it.

use super::super::{
    engine::{Engine, OCI_ARCHITECTURE},
    interface::Runtime,
};
use crate::{
    host::{Host, program, say},
    state::store::{self, Stored},
};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::{fs, path::PathBuf};

#[derive(Serialize, Deserialize)]
pub struct Pushed {
    /// The repository and the digest.
    pub reference: String,
    pub architecture: String,
}

impl Stored for Pushed {
    const VERSION: u64 = 1;
}

impl Pushed {
    /// If the record is damaged, the image is pushed again.
    pub fn load(host: &Host, repository: &str, tag: &str) -> Option<Self> {
        store::load(&record_file(host, repository, tag)).ok()?
    }

    pub fn forget(host: &Host, repository: &str, tag: &str) {
        // Another yolo may have done so.
        let _ = fs::remove_file(record_file(host, repository, tag));
    }

    /// For a dry run before the first push.
    pub fn to_be(repository: &str) -> Self {
        Self { reference: format!("{repository}@DIGEST"), architecture: OCI_ARCHITECTURE.to_owned() }
    }
}

fn record_file(host: &Host, repository: &str, tag: &str) -> PathBuf {
    host.state.join("pushed").join(format!("{:.32x}.json", Sha256::digest(format!("{repository} {tag}"))))
}

/// The engine sends only the layers that the registry lacks.
pub fn push(host: &Host, engine: &Engine, repository: &str, tag: &str) -> Result<()> {
    let found = engine.ask(&["image", "inspect", "--format", "{{.Id}} {{.Architecture}}", tag])?;
    let (id, architecture) =
        found.trim().trim_start_matches("sha256:").split_once(' ').context("the image has no id")?;
    // Two builds with one tag differ, and a registry may delete the one that loses the tag.
    let target = format!("{repository}:{id:.16}");
    engine.ask(&["tag", tag, &target]).context("[kubernetes] image_repository must be a repository, with no tag")?;
    say(&format!("pushing the image to {repository}; the first time, this takes a few minutes"));
    let digest = push_for_digest(engine, &target)
        .with_context(|| format!("can't push to {repository}. If it needs a password, run: {} login", engine.name()))?;
    let pushed = Pushed { reference: format!("{repository}@{digest}"), architecture: architecture.to_owned() };
    store::save(&record_file(host, repository, tag), &pushed)
}

/// Docker prints the digest, and Podman writes it to a file.
fn push_for_digest(engine: &Engine, target: &str) -> Result<String> {
    let (mut push, file) = (engine.command(), tempfile::NamedTempFile::new()?);
    push.arg("push");
    if engine.name() == "podman" {
        push.arg("--digestfile").arg(file.path());
    }
    let said = program::ask(push.arg(target))? + " " + &fs::read_to_string(file.path())?;
    let digest = said.split_whitespace().rfind(|word| word.starts_with("sha256:"));
    digest.map(str::to_owned).context("the push gave no digest")
}
