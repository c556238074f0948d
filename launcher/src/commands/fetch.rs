//! `yolo fetch`.

use crate::{
    branch::{self, Branch},
    host::{Host, one_line, say},
    state::Project,
};
use anyhow::{Result, ensure};

pub fn run(host: &Host, name: &str) -> Result<u8> {
    branch::recover(host);
    let (branch, project) = (Branch::find(host, name)?, Project::here(host)?);
    ensure!(project.git.is_some(), "run `yolo fetch` in the repository that should get the branch");
    branch::ensure_running(host, &branch)?;
    let (name, fetched) = (branch.name(), branch::fetch(&branch, &project)?);
    fetched.names.iter().for_each(|name| say(&format!("fetched as {name}")));
    ensure!(fetched.failures.is_empty(), "{}. To look: yolo shell {name}", fetched.failures.join(". "));
    let work = branch::unsaved_work(&branch)?;
    match work.uncommitted.count {
        0 => {}
        1 => say(&format!("1 file has changes that are not committed, and stays behind. To see it: yolo diff {name}")),
        count => say(&format!(
            "{count} files have changes that are not committed, and stay behind. To see them: yolo diff {name}"
        )),
    }
    let commits = (work.unpushed > 0).then(|| format!("{} commits that are not fetched", work.unpushed));
    for rest in commits.into_iter().chain(work.other_files()) {
        say(&format!("{name} still has {}. To look: yolo shell {name}", one_line(&rest, 3000)));
    }
    Ok(0)
}
