//! Keeps up with the branch sandboxes that other machines of the user's know too.

use super::{denies, end, find::Branch};
use crate::{
    host::{Host, say},
    link::Running,
    runtime::{self, Runtime},
    state::{Project, branches::BranchDirectory},
};
use anyhow::Result;
use std::{collections::BTreeMap, thread};

/// Learns which sandboxes the user has on such runtimes, and returns their states by their names. With none
/// in use, it asks no one. A runtime that does not answer is reported, and its sandboxes have no state.
pub fn refresh(host: &Host) -> BTreeMap<String, &'static str> {
    let listing = runtime::list_shared(host);
    listing.failures.iter().for_each(|failure| say(&format!("{failure:#}")));
    catch_up(host, &listing.states);
    listing.states
}

/// The same before a new sandbox is made, which fails at once if the user can't make one.
pub(super) fn prepare_for_new(host: &Host, runtime: &dyn Runtime) -> Result<()> {
    let listing = thread::scope(|threads| {
        let listing = threads.spawn(|| runtime.list());
        runtime.check_access().map(|()| listing.join().expect("it does not panic"))
    })?;
    listing.inspect(|listing| catch_up(host, &listing.states));
    Ok(())
}

/// Does what has had to wait until the runtime answers.
fn catch_up(host: &Host, states: &BTreeMap<String, &str>) {
    for branch in Branch::all(host).iter().filter(|branch| branch.starts_unattended()) {
        let done = if branch.directory.unfinished_mark().exists() {
            end::recover_one(host, branch)
        } else if states.contains_key(&branch.sandbox.name) {
            denies::tell_missed(host, branch)
        } else {
            Ok(())
        };
        if let Err(error) = done {
            say(&format!("{error:#}"));
        }
    }
}

/// The project's sandboxes that this machine has not known of until now.
pub fn newly_found_in(host: &Host, project: &Project) -> Vec<Result<Running>> {
    let known: Vec<_> = BranchDirectory::all(host).into_iter().map(|(directory, _)| directory.name).collect();
    for failure in runtime::list_shared(host).failures {
        say(&format!(
            "if your other machines have made sandboxes, those get the deny only at the next `yolo list` here: {failure:#}"
        ));
    }
    let new = Branch::all(host)
        .into_iter()
        .filter(|branch| branch.directory.is_adopted() && !known.contains(&branch.sandbox.name));
    new.filter(|branch| branch.is_of(project)).map(|branch| Ok(branch.sandbox)).collect()
}
