//! What of the host's directory is not looked into, and what of its repositories the copy does not get.

use crate::{
    config::Config,
    host::{
        git,
        git_layout::{Layout, NeededDirectory as Place},
        secrets::{file_has_secret, has_secret},
    },
    state::Project,
    workspace::{links::Links, mask, patterns::Patterns, revisions::new_mode_and_id},
};
use anyhow::{Context, Result};
use bstr::{BString, ByteSlice};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};
use walkdir::WalkDir;
use yolo_sync::{
    Hash, RelPath, Why,
    git::{Facts, GitRules, Key, Operation, Repository, stashes},
};

pub struct Rules {
    pub top: PathBuf,
    pub patterns: Patterns,
    /// Mounts, and what is too large for a copy.
    pub fixed: BTreeMap<RelPath, Why>,
    /// What a hidden link leads to, and git's directories of other names than `.git`.
    pub hidden: BTreeSet<RelPath>,
    /// What a link with the name of a file of secrets leads to.
    pub linked: BTreeSet<RelPath>,
    /// The directories that would be private if git had no file in them.
    pub tracked: BTreeSet<RelPath>,
    /// The directories outside the workspace that its repositories may use.
    pub git_places: Vec<PathBuf>,
    /// It changes with what the user has set of all this.
    pub digest: Hash,
    pub is_dry_run: bool,
}

impl Rules {
    pub fn new(top: &Path, config: &Config, fixed: BTreeMap<RelPath, Why>) -> Result<Self> {
        let Config { project, layers, .. } = config;
        let git_places: Vec<_> =
            project.git_places.granted.iter().map(|place| place.path.clone()).chain(project.git.clone()).collect();
        let chosen = layers.iter().map(|layer| (&layer.content.workspace, &layer.content.secrets));
        Ok(Self {
            top: top.to_owned(),
            patterns: Patterns::new(&project.workspace, layers)?,
            fixed,
            hidden: BTreeSet::new(),
            linked: BTreeSet::new(),
            tracked: BTreeSet::new(),
            digest: Hash::of(&serde_json::to_vec(&(
                BTreeSet::from_iter(chosen.flat_map(|it| serde_json::to_string(&it))),
                &git_places,
            ))?),
            git_places,
            is_dry_run: config.dry_run,
        })
    }
}

impl yolo_sync::Rules for Rules {
    fn leave_out(&self, path: &RelPath, is_directory: bool) -> Option<Why> {
        // Vim's swap file has the text of what the user edits, in a form that can't be masked.
        let is_swap_file = matches!(path.name(), [b'.', .., b'.', b's', b'w', b'm'..=b'p']);
        if self.hidden.contains(path) || (is_swap_file && !is_directory) {
            return Some(Why::Hidden);
        }
        // Rails starts without the key to its credentials, but not with a placeholder for it. One that the agent has
        // made must first reach the user.
        let is_key_of_rails = path.as_bytes().ends_with(b"config/master.key")
            || (path.name().ends_with(b".key") && path.split().0.ends_with(b"config/credentials"));
        if is_key_of_rails
            && path.within(&self.top).is_file()
            && !self.patterns.is_listed_as_shared(&path.within(&self.top))
        {
            return Some(Why::Hidden);
        }
        if !self.patterns.leave_nothing_out() {
            let whole = path.within(&self.top);
            if self.patterns.is_hidden(&whole, is_directory) {
                return Some(Why::Hidden);
            } else if is_directory && self.patterns.is_private(&whole) {
                return Some(Why::Private);
            }
        }
        self.fixed.get(path).copied()
    }

    fn is_shared(&self, directory: &RelPath) -> bool {
        self.tracked.contains(directory) || self.patterns.is_shared(&directory.within(&self.top), true)
    }
}

impl Rules {
    pub fn is_hidden(&self, path: &RelPath) -> bool {
        let is_hidden =
            |(up, path): (usize, RelPath)| yolo_sync::Rules::leave_out(self, &path, up > 0) == Some(Why::Hidden);
        path.ancestors().enumerate().any(is_hidden)
    }

    /// A shared directory does not count here, since an agent can move any file into it.
    pub fn may_mask(&self, path: &RelPath) -> bool {
        self.linked.contains(path)
            || (mask::may_apply_to(path) && !self.patterns.is_listed_as_shared(&path.within(&self.top)))
    }

    /// What is to be `hidden` and `linked`, since a link leads to it or once did. Some of `paths` may be new links.
    pub fn behind_links(&self, project: &Project, paths: &[RelPath]) -> Result<(BTreeSet<RelPath>, BTreeSet<RelPath>)> {
        let paths = Vec::from_iter(paths.iter().map(|path| path.within(&self.top)));
        let links = Links::remember(project, &self.top, &paths, self.is_dry_run)?;
        let (mut hidden, mut linked) = (BTreeSet::new(), BTreeSet::new());
        for (link, target) in links.iter(&project.workspace) {
            let [Some(name), Some(inside)] = [&link, &target].map(|path| RelPath::between(&self.top, path)) else {
                continue;
            };
            if self.patterns.is_hidden(&link, target.is_dir()) {
                hidden.insert(inside);
            } else if mask::may_apply_to(&name) && !self.patterns.is_listed_as_shared(&link) {
                linked.insert(inside);
            }
        }
        Ok((hidden, linked))
    }

    /// Whether a mount of `directory` would show the agent a hidden file, or one with a secret.
    pub fn has_secrets_below(&self, directory: &RelPath) -> bool {
        WalkDir::new(directory.within(&self.top)).into_iter().flatten().any(|entry| {
            let path = RelPath::between(&self.top, entry.path()).unwrap_or_default();
            let is_small = || entry.metadata().is_ok_and(|found| found.is_file() && found.len() <= mask::MAX_BYTES);
            let has_secret =
                || std::fs::read(entry.path()).is_ok_and(|text| self.patterns.masker.mask(&text).is_some());
            yolo_sync::Rules::leave_out(self, &path, entry.file_type().is_dir()) == Some(Why::Hidden)
                || (self.may_mask(&path) && is_small() && has_secret())
                || (entry.path().ends_with(".git/config") && is_small() && file_has_secret(entry.path()))
        })
    }

    /// Whether a stash has a version of a hidden file, or of a masked one with a secret, that no commit has.
    fn has_secret_file(&self, checkout: &RelPath, repository: &Repository, stash: &str) -> Result<bool> {
        // Its second parent has the index, and its third the untracked files.
        let commits = repository.ask(&["rev-list", stash, &format!("^{stash}^1")], b"")?;
        // With `-c`, git lists the files that differ from each parent's.
        let list = ["diff-tree", "--stdin", "--no-commit-id", "-r", "-c", "--raw", "--root", "-z"];
        let listing = repository.ask(&list, &commits)?;
        let fields: Vec<_> = listing.split_str("\0").collect();
        for [change, path] in fields.as_chunks().0 {
            let (mode, id) = new_mode_and_id(change).context("can't read git's list of a stash")?;
            // A deletion and a submodule have no content.
            let (path, is_file) = (checkout.join(path), mode != b"000000" && mode != b"160000");
            let has_secret = || {
                repository
                    .ask(&["cat-file", "blob", &id.to_str_lossy()], b"")
                    .map(|text| self.patterns.masker.mask(&text).is_some())
            };
            if self.is_hidden(&path) || (self.may_mask(&path) && is_file && has_secret()?) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl GitRules for Rules {
    /// A stranger's archive can name any repository of the user's.
    fn is_allowed(&self, repository: &Repository) -> bool {
        let is_granted =
            |place: &Place| self.git_places.iter().chain([&self.top]).any(|granted| place.path.starts_with(granted));
        let known = git::common_directory(&repository.work_tree);
        let layout = Layout::read(&repository.work_tree, known.as_deref());
        layout.strange.iter().all(|path| path.starts_with(&self.top)) && layout.places.keys().all(is_granted)
    }

    fn withhold(&self, checkout: &RelPath, repository: &Repository, facts: &mut Facts) -> Result<()> {
        let settings = Key::Setting(String::new())..Key::File(yolo_sync::git::OwnFile::Shallow);
        let with_secrets = |key: &Key, values: &mut BString| matches!(key, Key::Setting(name) if has_secret(&format!("{name} = {}", values.replace("\0", " ").as_bstr())));
        for (key, values) in Vec::from_iter(facts.extract_if(settings, with_secrets)) {
            let urls: Option<String> = values
                .to_str_lossy()
                .split_terminator('\0')
                .map(|url| Some(git::without_credentials(url)? + "\0"))
                .collect();
            let is_clean = |urls: &String| matches!(&key, Key::Setting(name) if !has_secret(name) && !has_secret(urls));
            facts.extend(urls.filter(is_clean).map(|urls| (key, urls.into())));
        }

        let operation = facts.get(&Key::Operation).and_then(|value| Operation::parse(value)).unwrap_or_default();
        for (_, id) in operation.0.iter().filter(|(name, _)| name.to_lowercase().ends_with("autostash")) {
            if self.has_secret_file(checkout, repository, id.to_str_lossy().trim()).unwrap_or(true) {
                facts.remove(&Key::Operation);
            }
        }

        let mut shown = Vec::new();
        for (id, message) in facts.get(&Key::Stashes).into_iter().flat_map(|list| stashes(list)) {
            if !self.has_secret_file(checkout, repository, &id.to_str_lossy()).unwrap_or(true) {
                shown.extend([id, b" ", message, b"\n"].concat());
            }
        }
        facts.remove(&Key::Stashes);
        facts.extend((!shown.is_empty()).then(|| (Key::Stashes, shown.into())));
        Ok(())
    }
}
