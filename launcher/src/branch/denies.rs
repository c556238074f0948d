//! Keeps the denies of shared sandboxes in step with those that their projects have saved on this machine.

use super::find::Branch;
use crate::{
    host::{Host, files, say},
    sandbox::grants,
    state::{Project, grants::SavedGrants, owed::OwedDenies, places::Projects, store},
};
use anyhow::Result;
use yolo_policy::Change;

/// Tells the sandbox of each deny that it has missed. One from another machine has missed all that were saved before
/// this machine found it.
pub(super) fn tell_missed(host: &Host, branch: &Branch) -> Result<()> {
    let mark = branch.directory.saved_denies_mark();
    if branch.directory.is_adopted() && !mark.exists() {
        for state in files::children(&host.state.join("projects")).into_iter().filter(|state| state.is_dir()) {
            let (name, denied) =
                (state.file_name().unwrap_or_default().to_string_lossy(), SavedGrants::of(&state).denied());
            let may_have_denies = !denied.as_ref().is_ok_and(Vec::is_empty);
            let Some(path) = Projects::new(&host.state).last_seen(&name).filter(|_| may_have_denies) else {
                continue;
            };
            if branch.is_of(&Project::named(host, &name, &path)?) {
                denied?.iter().try_for_each(|entry| OwedDenies::of(&branch.directory.path).add(entry))?;
            }
        }
        store::write(&mark, b"owed\n")?;
    }
    grants::tell_owed_denies(&branch.sandbox)
}

/// A runtime may keep a sandbox's denies even while that is stopped, so a saved grant has to take them back there.
pub fn forget_denies(host: &Host, project: &Project, grants: &[Change]) {
    for branch in Branch::all(host).into_iter().filter(|branch| branch.is_of(project)) {
        let forget = |Change { entry, .. }: &Change| {
            let mut owed =
                OwedDenies::of(&branch.directory.path).all()?.into_iter().filter(|(_, denied)| denied == entry);
            owed.try_for_each(|(file, _)| store::remove(&file))?;
            branch.sandbox.runtime.forget_deny(&branch.sandbox.name, entry)
        };
        if let Err(error) = grants.iter().try_for_each(forget) {
            say(&format!(
                "an earlier deny may still hold in {}, until you allow it again: {error:#}",
                branch.sandbox.name
            ));
        }
    }
}
