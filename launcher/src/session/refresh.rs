//! Refreshes the stored login. Anthropic's terms leave a subscription's tokens to Claude Code, so that does it, in a
//! sandbox of its own.

use super::{Work, run};
use crate::{
    agent::login::Source,
    config::Config,
    host::{Host, files},
    state::{
        login,
        store::{self, Lock},
    },
};
use anyhow::{Result, ensure};
use nix::unistd::{dup2_stderr, dup2_stdout};
use std::fs::{self, File};
use yolo_policy::SandboxTable;

/// It does nothing unless the login is still the one with this `expiry`. A refresh token works once, so refreshes take
/// turns.
pub fn refresh_login(host: &Host, runtime: String, expiry: i64) -> Result<()> {
    let is_stale = || Source::Stored.read(host).is_none_or(|login| login.expires_at == Some(expiry));
    let _turn = Lock::wait(&login::refresh_log(host).with_extension("lock"))?;
    if !is_stale() {
        return Ok(());
    }
    let log = File::create(login::refresh_log(host))?;
    dup2_stdout(&log).and_then(|()| dup2_stderr(&log))?;
    remove_abandoned_locks(host);

    let file = login::file(host);
    let before = fs::read(&file)?;
    let flags = SandboxTable { runtime: Some(runtime), ..SandboxTable::default() };
    let ran = Config::for_yolo_itself(host, flags, false).and_then(|config| run(&config, &Work::RefreshLogin));
    match Source::Stored.read(host) {
        // The old refresh token is spent, so the new one must outlast a power cut.
        Some(_) => File::open(&file)?.sync_all()?,
        // Claude Code blanks a login that it could not refresh, even if a later try might work.
        None if file.exists() => store::write(&file, &before)?,
        None => {}
    }
    ran?;
    ensure!(!is_stale(), "Claude Code did not refresh the login");
    Ok(())
}

/// A Claude Code that was killed leaves its locks, and would keep the next one waiting.
fn remove_abandoned_locks(host: &Host) {
    let directory = login::directory(host);
    for path in [files::children(&directory), files::children(&directory.join(login::STORE))].concat() {
        if path.extension().is_some_and(|extension| extension == "lock") {
            // If it stays, Claude Code takes it over after a minute.
            let _ = files::remove_tree(&path);
        }
    }
}
