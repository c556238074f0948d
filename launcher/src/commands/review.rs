//! `yolo review`.

use super::paths::Selection;
use crate::{
    config::{Config, Flags, Purpose},
    host::{Host, say},
    session,
    state::Project,
    workspace::{
        earlier,
        mask::Masker,
        review::{Answer, review},
    },
};
use anyhow::{Result, ensure};
use std::path::PathBuf;

pub fn run(host: &Host, paths: &[PathBuf], yes: bool, no: bool) -> Result<u8> {
    let project = Project::open(host)?;
    session::recover(host);
    earlier::check_crashed_sessions(host, &project)?;
    let flags = Flags { sandbox: Default::default(), incognito: false, dry_run: true };
    // The policy says which further values are secrets. A placeholder that can't be put back is refused.
    let masker = Masker::new(&Config::resolve(host, project.clone(), &flags, Purpose::Policy)?.layers);
    let answer = if yes {
        Answer::Yes
    } else if no {
        Answer::No
    } else {
        Answer::Ask
    };
    let selection = Selection::of_any(&project, paths);
    if review(host, &project, &masker, None, &|location| selection.has(location), answer)? == 0 {
        ensure!(
            paths.iter().all(|path| path.symlink_metadata().is_ok()),
            "nothing is waiting for review there. To give Claude these words as a prompt, put them in quotes"
        );
        say(&format!("nothing is waiting for review {}", if paths.is_empty() { "in this project" } else { "there" }));
    }
    Ok(0)
}
