//! Sends a sandbox its start-up files and tools, where those can't be mounted. `disk.sh take` in the image is the other end.

use super::startup_files;
use crate::{host::say, spec::Spec};
use anyhow::{Context, Result};
use std::{
    io::{self, BufRead, BufWriter, Write},
    path::Path,
};

pub const DISK_SCRIPT: &str = "/usr/local/lib/yolo/disk.sh";

/// If the other end has failed, this succeeds, since that end says why.
pub fn send(spec: &Spec, from_script: &mut impl BufRead, to_script: impl Write) -> Result<()> {
    let there = Vec::from_iter(from_script.lines().map_while(Result::ok).take_while(|line| !line.is_empty()));
    let pack = || {
        let mut archive = tar::Builder::new(BufWriter::with_capacity(1 << 16, to_script));
        archive.follow_symlinks(false);
        // An empty list may mean that the script has ended, so the small files go first.
        archive.append_dir_all("seed", startup_files::directory(spec))?;
        for tool in spec.tools.iter().filter(|tool| !there.iter().any(|name| tool.ends_with(name))) {
            let name = tool.file_name().unwrap_or_default();
            say(&format!("copying {} to the sandbox's disk", name.display()));
            archive.append_dir_all(Path::new("tools").join(name), tool)?;
        }
        let mut last = tar::Header::new_gnu();
        last.set_size(0);
        last.set_mode(0o644);
        archive.append_data(&mut last, "whole", io::empty())?;
        archive.into_inner()?.flush()
    };
    let packed = pack().or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) });
    packed.context("can't read the sandbox's start-up files and tools")
}
