//! `yolo attach`.

use super::shell;
use crate::{host::Host, link::process::Reads};
use anyhow::{Result, ensure};

pub fn run(host: &Host, name: &str) -> Result<u8> {
    ensure!(shell::is_on_terminal(), "`yolo attach` needs a terminal");
    shell::join(host, name, &["attach"], Reads::AsAgent)
}
