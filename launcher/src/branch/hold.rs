//! No launcher stays with a branch sandbox, so a process of its own holds its link. That carries its ports, hands it each new
//! access token and each new value of a credential, and keeps its work on the host if need be.

use super::{
    backup,
    describe::stored_config,
    find::Branch,
    login::{LastBoot, same_supply},
};
use crate::{
    agent::login::Source,
    host::{Host, print, program, say},
    link::{HOLDS, Holder, Running, streams::Lent},
    sandbox::{Favours, credentials::Supply, grants, tokens},
    state::{ports::PortsRecord, store::Lock},
};
use anyhow::Result;
use nix::unistd::{dup2_stderr, dup2_stdout};
use std::{fs::File, sync::Arc, thread, time::Duration};
use yolo_protocol::link::Hello;

/// The holder's own process.
pub fn hold(host: &Host, name: &str) -> Result<()> {
    program::rename_this_process("yolo-link");
    let branch = Branch::find(host, name)?;
    let sandbox = Running { may_start_holder: false, ..branch.sandbox.clone() };
    sandbox.runtime.check()?;
    let (own_host, record, own_sandbox) = (host.clone(), branch.record.clone(), sandbox.clone());
    let grant = move |favour| Favours::new(&stored_config(&own_host, &record)?, &own_sandbox)?.grant(favour);
    let link = Holder::new(&sandbox)?.hold(Hello::Once, Lent { ssh_agent: None, favours: Some(Arc::new(grant)) })?;
    grants::tell_owed_denies(&sandbox)?;

    let last = LastBoot::load(&branch.directory);
    let (takes_tokens, last) = (last.as_ref().is_some_and(|last| !last.has_key), last.unwrap_or_default());
    let supply = (!last.due.is_empty()).then(|| same_supply(host, &branch, &last)).transpose();
    let supply = supply.inspect_err(|error| say(&format!("{error:#}"))).ok().flatten();
    let runs_commands = supply.as_ref().map(|_| Lock::wait(&LastBoot::path(&branch.directory)));
    supply.iter().for_each(|supply| supply.keep_fresh(&sandbox, &last.due));
    let keeps_away_from = branch.record.workspace.as_ref().unwrap_or(&branch.directory.path);
    Supply::of_own(host, &last.own, keeps_away_from).keep_fresh(&sandbox, &last.due);
    if takes_tokens {
        let (host, sandbox) = (host.clone(), sandbox.clone());
        thread::spawn(move || tokens::follow(&host, Source::Stored, &sandbox, None));
    }
    let needs_backup = sandbox.runtime.disks().needs_backup(&branch.directory);
    if needs_backup {
        let (directory, sandbox) = (branch.directory.clone(), sandbox.clone());
        thread::spawn(move || backup::keep_saving(directory, sandbox));
    }
    print(&format!("{HOLDS}\n"))?;
    let null = File::options().write(true).open("/dev/null")?;
    dup2_stdout(&null).and(dup2_stderr(&null))?;
    link.wait();

    // The sandbox may run on. Then another holder takes over, if it has work that no command would start it for.
    drop(runs_commands);
    let has_ports = sandbox.ports().load()? != PortsRecord::default();
    let is_needed = sandbox.runtime.abilities().may_lose_connection
        && (has_ports || last.signs || !last.own.is_empty() || supply.is_some() || takes_tokens || needs_backup);
    for pause in (0..).take_while(|_| is_needed).map(|tries: u32| Duration::from_secs(1 << tries.min(6))) {
        thread::sleep(pause);
        if !sandbox.directory.exists()
            || matches!(sandbox.is_running(), Ok(false))
            || branch.sandbox.ensure_holder().is_ok()
        {
            break;
        }
    }
    Ok(())
}

/// Gives a running sandbox its holder. One that can't run the credentials' commands is replaced, if this shell has what they need.
pub fn ensure(host: &Host, branch: &Branch) -> Result<()> {
    let is_unserved = |last: &LastBoot| !last.due.is_empty() && !Lock::is_held(&LastBoot::path(&branch.directory));
    if let Some(last) =
        LastBoot::load(&branch.directory).filter(|last| branch.sandbox.has_holder() && is_unserved(last))
    {
        match same_supply(host, branch, &last) {
            Ok(_) => branch.sandbox.end_holder()?,
            Err(error) => say(&format!("{error:#}")),
        }
    }
    branch.sandbox.ensure_holder()
}
