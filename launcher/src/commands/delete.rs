//! `yolo delete`.

use super::each_branch;
use crate::{
    branch::{self, Branch},
    host::{Host, one_line},
};
use anyhow::{Context, Result, ensure};

const FORCE: &str = "To drop it all the same, add --force";

pub fn run(host: &Host, names: &[String], force: bool) -> Result<u8> {
    each_branch::run(host, names, |branch| {
        if !force {
            check_nothing_is_lost(host, branch)?;
        }
        branch::remove(branch)
    })
}

fn check_nothing_is_lost(host: &Host, branch: &Branch) -> Result<()> {
    let (name, work) =
        (branch.name(), branch::ensure_running(host, branch).and_then(|()| branch::unsaved_work(branch)));
    let work = work.with_context(|| format!("can't tell whether work of {name} would be lost. {FORCE}"))?;
    let (files, commits, mut reasons) = (work.uncommitted.count, work.unpushed, Vec::new());
    if files > 0 || commits > 0 {
        reasons
            .push(format!("{name} has {files} uncommitted files and {commits} commits that are not pushed or fetched"));
    }
    reasons.extend((files > 0).then(|| format!("Not committed: {}", work.uncommitted)));
    reasons.extend(work.other_files().map(|files| format!("{name} has {files}")));
    reasons.extend((commits > 0).then(|| format!("To keep the commits: yolo fetch {name}")));
    ensure!(reasons.is_empty(), "{}. To look: yolo shell {name}. {FORCE}", one_line(&reasons.join(". "), 8000));
    Ok(())
}
