//! Brings the commits that the survey counts into the user's repository, under `refs/remotes/yolo/`.

use super::end::{CloneEnd, ROOT};
use crate::{
    host::{files, one_line},
    workspace::pass::{is_partial, receive_large_files, receive_pack},
};
use anyhow::{Result, ensure};
use bstr::ByteSlice;
use std::{collections::BTreeSet, path::Path};
use yolo_sync::{
    clone::{Commits, MOST_TIPS, Task},
    git::{Repository, is_id, run},
    link::is_garbled,
};

#[derive(Default)]
pub struct Fetched {
    /// Such as `yolo/fix+stash-0`.
    pub names: Vec<String>,
    /// A sentence for each thing that could not be brought.
    pub failures: Vec<String>,
}

/// The user's repository.
struct Target {
    repository: Repository,
    is_partial: bool,
    /// How many more bytes it takes.
    room: u64,
}

impl CloneEnd {
    /// The clone's ref `source` becomes `yolo/BRANCH`, even if it has nothing new.
    pub fn fetch(&mut self, workspace: &Path, source: &str, branch: &str) -> Result<Fetched> {
        let repository = Repository::open(workspace)?;
        let (is_partial, room) =
            (is_partial(Some(&repository.facts(None)?)), files::free_bytes(&repository.common)? / 2);
        let (mut target, mut fetched) = (Target { repository, is_partial, room }, Fetched::default());
        let mut own: Option<String> = self.ask(Task::Resolve(source.to_owned()))?;
        let survey = self.survey()?;
        let tips: usize = survey.repositories.iter().map(|commits| commits.tips.len()).sum();
        ensure!(tips <= MOST_TIPS && survey.repositories.len() <= MOST_TIPS + 1, is_garbled());
        fetched.failures.extend(own.is_none().then(|| format!("the clone has no {source}")));
        fetched.failures.extend(survey.trouble.map(|trouble| one_line(&trouble, 500)));

        let mut taken = BTreeSet::new();
        for commits in &survey.repositories {
            let own = own.take_if(|_| commits.name.is_empty());
            let others = commits.tips.iter().filter(|tip| own.is_none() || tip.name != source);
            let others = others.map(|tip| (commits.suffix_for(tip, &mut taken), tip.commit.clone()));
            let wanted: Vec<_> = own.clone().map(|commit| (String::new(), commit)).into_iter().chain(others).collect();
            let mut kept = Vec::new();
            // One at a time, so that a flaw in one history keeps no other from coming.
            for (suffix, commit) in wanted {
                let name = format!("yolo/{branch}{suffix}");
                match self.fetch_one(&mut target, commits, &kept, &commit, &name)? {
                    Ok(()) => {
                        kept.push(commit);
                        fetched.names.push(name);
                    }
                    Err(error) => {
                        fetched.failures.push(format!("can't fetch {name}: {}", one_line(&format!("{error:#}"), 300)))
                    }
                }
            }
            self.ask_in::<()>((ROOT, &commits.checkout), Task::NoteFetched(kept))?;
        }
        Ok(fetched)
    }

    /// The outer error is the link's own.
    fn fetch_one(
        &mut self,
        Target { repository, is_partial, room }: &mut Target,
        commits: &Commits,
        kept: &[String],
        commit: &str,
        name: &str,
    ) -> Result<Result<()>> {
        let (from, bases) = ((ROOT, &commits.checkout), Vec::from_iter(commits.bases.iter().chain(kept).cloned()));
        ensure!(is_id(commit.as_bytes()) && bases.iter().all(|id| is_id(id.as_bytes())), is_garbled());
        let lacking = repository.lacking(format!("{commit}\n{}\n", bases.join("\n")).trim_end().as_bytes())?;
        let lacking: BTreeSet<_> = lacking.lines().collect();
        let known = bases.iter().filter(|id| !lacking.contains(id.as_bytes())).map(|id| format!("^{id}\n"));
        let revisions = format!("{commit}\n{}", String::from_iter(known)).into_bytes();
        if lacking.contains(commit.as_bytes())
            && let Err(error) = receive_pack(&mut self.copy, from, (repository, *is_partial), &revisions, room)?
        {
            return Ok(Err(error));
        }
        let large_files = receive_large_files(&mut self.copy, from, repository, &revisions, room)?;
        Ok(large_files.and_then(|()| {
            // Git has checked each new object, but the sandbox may have named an old one whose history is not all here.
            let (missing, commit) =
                (if *is_partial { "--missing=allow-any" } else { "--missing=error" }, format!("{commit}^{{commit}}"));
            repository.ask(&["rev-list", "--quiet", "--objects", missing, &commit, "--not", "--all"], b"")?;
            let update = ["update-ref", "-m", "yolo fetch", "--no-deref", &format!("refs/remotes/{name}"), &commit];
            run(&mut repository.git_as_owner(&update), b"").map(drop)
        }))
    }
}
