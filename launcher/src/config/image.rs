//! What every image is built from, whatever the project.

use super::claude;
use crate::{
    host::{Host, company},
    state::{digests, objects::Hash, pulls},
};
use anyhow::Result;
use std::{env, path::PathBuf};
use yolo_protocol::variables;

/// Podman rejects a name with no registry, or asks which one is meant.
const BASE_IMAGE: &str = "docker.io/library/node:24-trixie-slim";
const RUST_IMAGE: &str = "docker.io/library/rust:1-slim";

#[derive(Default)]
pub struct ImageSources {
    pub base: String,
    /// The image that compiles `yolo-init`, where none is installed beside `yolo`.
    pub rust: String,
    /// The `yolo-init` for Linux that is installed beside `yolo`, with its digest.
    pub init: Option<(PathBuf, Hash)>,
    /// The certificates that the host trusts, as PEM.
    pub certificates: String,
    /// When `yolo pull` last ran.
    pub pulled_at: String,
}

impl ImageSources {
    pub fn read(host: &Host) -> Result<Self> {
        let init = env::current_exe()?.canonicalize()?.with_file_name("yolo-init");
        let init = Some(init).filter(|init| cfg!(target_os = "linux") && init.exists());
        Ok(Self {
            init: init.map(|path| digests::of_yolo_init(host, &path).map(|digest| (path, digest))).transpose()?,
            base: variables::get("YOLO_BASE_IMAGE").unwrap_or_else(|| BASE_IMAGE.to_owned()),
            rust: variables::get("YOLO_RUST_IMAGE").unwrap_or_else(|| RUST_IMAGE.to_owned()),
            certificates: company::certificates(claude::certificate_files(host))?,
            pulled_at: pulls::last(host),
        })
    }
}
