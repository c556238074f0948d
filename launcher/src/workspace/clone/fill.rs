//! Makes the clone. It gets the commits and the shape of the user's repository, and none of its other settings.

use super::end::{CloneEnd, HOME};
use crate::{
    host::{git, program, say},
    state::Project,
    workspace::{
        mask,
        pass::{is_partial, pack_with_index, send_pack},
        revisions::lines,
        uncommitted::Uncommitted,
    },
};
use anyhow::{Context, Result, bail};
use std::{collections::BTreeMap, path::Path};
use yolo_sync::{
    Node, Root,
    clone::Task,
    copy_checked,
    git::{FactChange, Facts, Key, OwnFile, Repository},
    messages::{GitTask, Purpose, Request},
    write::Change,
};

fn commit(workspace: &Path, name: &str) -> Result<String> {
    let args = ["rev-parse", "--verify", "--quiet", &format!("{name}^{{commit}}")];
    Ok(program::ask(git::command(workspace).args(args))?.trim().to_owned())
}

/// The commit that a new sandbox for `branch` starts from.
fn start_of(branch: &str, workspace: &Path) -> Result<String> {
    let starts = [format!("refs/heads/{branch}"), format!("refs/remotes/origin/{branch}"), "HEAD".to_owned()];
    starts.iter().find_map(|name| commit(workspace, name).ok()).context("this repository has no commit yet")
}

pub fn starts_at_head(branch: &str, project: &Project) -> Result<bool> {
    Ok(start_of(branch, &project.workspace)? == commit(&project.workspace, "HEAD")?)
}

/// The clone is as shallow, as partial and as sparse as the checkout that has `all` these facts.
fn facts_of_clone(all: &Facts, remote: Option<&str>) -> Facts {
    let is_wanted = |key: &Key| match key {
        Key::Ref(name) => name.starts_with("refs/remotes/origin/") || name.starts_with("refs/tags/"),
        Key::File(file) => [OwnFile::Shallow, OwnFile::SparseCheckout].contains(file),
        Key::Setting(name) if name.starts_with("core.sparse") => all.contains_key(&Key::File(OwnFile::SparseCheckout)),
        Key::Setting(name) => name == "remote.origin.partialclonefilter",
        _ => false,
    };
    let remote = remote.map(|url| [("url", url), ("fetch", "+refs/heads/*:refs/remotes/origin/*")]);
    let partial = is_partial(Some(all)).then_some([("promisor", "true"), ("partialclonefilter", "blob:none")]);
    let setting = |(name, value)| (Key::Setting(format!("remote.origin.{name}")), format!("{value}\0").into());
    let mut facts: Facts = remote.into_iter().chain(partial).flatten().map(setting).collect();
    facts.extend(all.iter().filter(|(key, _)| is_wanted(key)).map(|(key, value)| (key.clone(), value.clone())));
    facts
}

impl CloneEnd {
    pub fn download(&mut self, url: &str, branch: &str) -> Result<()> {
        let advice = || format!("can't clone {url}. If its host is not GitHub, add --allow HOST");
        self.start(Task::Download { url: url.to_owned(), branch: branch.to_owned() }).with_context(advice)
    }

    pub fn fill(&mut self, workspace: &Path, branch: &str, remote: Option<&str>) -> Result<()> {
        let (commit, repository) = (start_of(branch, workspace)?, Repository::open(workspace)?);
        let all = repository.facts(None)?;
        let advice = ". A partial clone gets files from its remote, which may need --allow HOST";
        self.send_commits(&repository, &all, facts_of_clone(&all, remote), &commit)
            .and_then(|()| self.start(Task::CheckOut { branch: branch.to_owned(), commit }))
            .with_context(|| format!("can't copy this repository{}", if is_partial(Some(&all)) { advice } else { "" }))
    }

    fn start(&mut self, task: Task) -> Result<()> {
        self.ask(task).map(|warnings: String| warnings.lines().take(20).for_each(say))
    }

    fn send_commits(&mut self, repository: &Repository, all: &Facts, facts: Facts, commit: &str) -> Result<()> {
        let ids = facts.iter().flat_map(|(key, value)| key.objects(value)).chain([commit.into()]);

        let pack = pack_with_index(repository, is_partial(Some(all)), &lines("", ids), self.copy.temp_directory()?)?;
        self.ask::<()>(Task::MakeRoom { going: Vec::new(), coming: Vec::new() })?;
        let (copy, clone) = (&mut self.copy, (HOME, &self.work));
        copy.ask_git(clone, GitTask::Replace, &all[&Key::Repository][..])??;
        send_pack(copy, clone, pack)??;
        let changes = facts.into_iter().map(|(key, value)| FactChange { key, before: None, after: Some(value) });
        match copy.apply_facts(clone, &Vec::from_iter(changes))??.pop_first() {
            Some((key, cause)) => bail!("{key:?}: {cause:.300}"),
            None => Ok(()),
        }
    }

    /// Makes these files in the clone what they are in the checkout, but with placeholders for their secrets.
    pub fn bring(&mut self, files: &Uncommitted) -> Result<()> {
        let Some(rules) = &files.rules else { return Ok(()) };
        let root = Root::open(&rules.top)?;
        let (going, mut coming) = ([&files.changed[..], &files.dotenv].concat(), BTreeMap::new());
        for path in &going {
            let node = root.node(path).with_context(|| format!("can't read {path:?}"))?;
            let node = node.filter(|node| matches!(node, Node::File { .. } | Node::Link { .. }));
            coming.extend(node.map(|node| (path.clone(), node)));
        }
        self.ask::<()>(Task::MakeRoom { going, coming: coming.keys().cloned().collect() })?;
        for (path, node) in &coming {
            let (mut text, is_file) = (Vec::new(), node.content().is_some());
            if is_file && node.size() <= mask::MAX_BYTES && rules.may_mask(path) {
                copy_checked(root.file(path)?, node, 0, &mut text).with_context(|| format!("can't read {path:?}"))?;
            }
            let masked = rules.patterns.masker.mask(&text);
            let shown = masked.as_ref().map_or(node.clone(), |text| node.clone().with_content(text));
            let changes = vec![Change::new(self.work.join(path), None, Some(shown.touched()))];
            self.copy.link.send(&Request::Write { share: HOME, changes, purpose: Purpose::Update })?;
            if is_file {
                self.copy.link.send_content(|to| match &masked {
                    Some(text) => to.write_all(text),
                    None => copy_checked(root.file(path)?, node, 0, to),
                })?;
            }
        }
        if let Some((path, cause)) = self.copy.confirm(coming.len())?.pop_first() {
            bail!("{path:?}: {cause}");
        }
        self.ask(Task::NoteBrought(files.dotenv.clone()))
    }
}
