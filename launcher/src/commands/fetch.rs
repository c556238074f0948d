//! `yolo fetch`.

use crate::{
    branch::{self, Branch, UnsavedWork},
    host::{Host, say},
    state::Project,
};
use anyhow::{Result, ensure};

pub fn run(host: &Host, name: &str) -> Result<u8> {
    branch::recover(host);
    let (branch, project) = (Branch::find(host, name)?, Project::here(host)?);
    ensure!(project.git.is_some(), "run `yolo fetch` in the repository that should get the branch");
    branch::ensure_running(host, &branch)?;
    branch::fetch(&branch, &project)?;
    say(&format!("fetched as yolo/{}", branch.name()));
    let name = branch.name();
    match UnsavedWork::of(&branch)?.uncommitted {
        0 => {}
        1 => say(&format!("1 file has changes that are not committed, and stays behind. To see it: yolo diff {name}")),
        count => say(&format!(
            "{count} files have changes that are not committed, and stay behind. To see them: yolo diff {name}"
        )),
    }
    Ok(0)
}
