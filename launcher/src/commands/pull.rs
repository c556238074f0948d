//! `yolo pull`: builds the image again, from the step that installs Claude Code.

use crate::{
    agent::login::Account,
    config::{Config, Flags, Purpose},
    host::{Host, print, program, say},
    image, runtime,
    sandbox::Basis,
    state::{Project, pulls},
};
use anyhow::Result;
use yolo_policy::SandboxTable;

pub fn run(host: &Host, runtime: Option<String>, dry_run: bool) -> Result<u8> {
    let project = Project::here(host).or_else(|_| Project::scratch(host))?;
    // The project is only read: this is not its first run.
    let flags = Flags { sandbox: SandboxTable { runtime, ..SandboxTable::default() }, incognito: true, dry_run: true };
    let config = Config::resolve(host, project, &flags, Purpose::YoloItself)?;
    let runtime = runtime::choose(host, config.settings.runtime.as_deref())?;
    if dry_run {
        for build in image::builds(&config, &[])? {
            print(&program::display(&runtime::build::command(&*runtime, host, &build, "CONTEXT".as_ref()))?)?;
        }
        return Ok(0);
    }
    pulls::record_now(host)?;
    let (basis, _) = Basis::prepare(&config, Account::None, runtime)?;
    basis.ensure_image(host)?;
    say(&format!("built {}", basis.image()));
    Ok(0)
}
