//! A sandbox with no clone, for `yolo doctor` on a runtime that can't run a session.

use super::{create::register, describe::Prepared, end, find::Branch, remote, start};
use crate::{
    config::{Config, KEYS},
    host::program,
    spec::Input,
    state::{
        branches::{BranchDirectory, BranchRecord},
        runs,
    },
};
use anyhow::Result;

/// Runs `command` as the agent, in its home, and returns the file `results` that it has written there. The sandbox gets
/// no key for the model.
pub fn try_out(mut config: Config, command: &[&str]) -> Result<String> {
    config.variables.for_init.retain(|name, _| !KEYS.contains(&name.as_str()));
    let (host, name) = (config.host.clone(), runs::new_sandbox_name());
    let mut record = BranchRecord { branch: name.clone(), incognito: true, ..BranchRecord::default() };
    let mut prepared = Prepared::new(config, &record, false)?;
    if let Some(runtime) = prepared.basis.runtime.remote() {
        remote::prepare_for_new(&host, runtime)?;
    }
    prepared.basis.ensure_image(&host)?;
    record.runtime = prepared.basis.runtime.name().to_owned();
    let directory = BranchDirectory::named(&host, &name);
    let branch = Branch { sandbox: prepared.basis.running(&name), directory, record, damage: None };

    // It stays marked as unfinished, so the next yolo removes it if this one is killed.
    let _in_use = register(&host, &branch)?;
    let results = branch.lock().and_then(|lock| {
        branch.sandbox.runtime.disks().create(&branch.directory)?;
        start::boot(&host, &branch, &mut prepared, &lock)?;
        let in_home = [&["bash", "-c", "cd && \"$@\" >&2; cat results", "bash"], command].concat();
        program::ask(&mut branch.sandbox.enter(Input::Closed, &in_home))
    });
    let removed = end::remove(&branch);
    results.and_then(|results| removed.map(|()| results))
}
