//! A session's workspace before its sandbox starts: the first look at the host, and what the sandbox needs for the copy.

use super::{
    describe, earlier, filters, leftovers,
    links::Links,
    mask,
    places::{self, Place},
    private::{self, Fillable},
    review,
    share::{Rules, Share},
};
use crate::{
    config::Config,
    host::{files, git, program, real_path},
    spec::{Abilities, HostFiles, Mount, Part},
};
use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use nix::unistd::{AccessFlags, access};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};
use yolo_protocol::Step;
use yolo_sync::{Node, RelPath, Why, write::is_draft};

pub struct Workspace {
    /// The first has the project.
    pub(super) shares: Vec<Prepared>,
    /// The home's directory on the host.
    pub(super) home: PathBuf,
}

pub(super) struct Prepared {
    pub share: Share,
    pub place: Place,
    pub fillable: Vec<Fillable>,
    /// The files that are new or changed and not read yet, with their sizes.
    unread: BTreeMap<RelPath, u64>,
}

impl Workspace {
    /// `history` is the directory of Claude Code's that the sandbox shares, if any. In a dry run nothing is written.
    pub fn look(config: &Config, home: &Path, history: Option<&Path>) -> Result<Self> {
        let Config { project, settings, .. } = config;
        let writable = settings.mounts.iter().filter(|mount| mount.writable).map(|mount| &mount.path);
        let all: BTreeSet<_> = writable.chain([&project.workspace]).collect();
        let mut tops: Vec<_> = all
            .iter()
            .filter(|path| !all.iter().any(|outer| path.starts_with(outer) && outer != *path))
            .map(|it| it.as_path())
            .collect();
        tops.sort_by_key(|top| !project.workspace.starts_with(top));

        let mut shares = Vec::new();
        for target in tops.into_iter().chain(history.filter(|history| history.exists())) {
            let (place, is_history) = (Place::new(config, target), Some(target) == history);
            let read_only = settings
                .mounts
                .iter()
                .filter(|mount| !mount.writable)
                .filter_map(|mount| RelPath::between(target, &mount.path));
            // `memory/` goes into the prompts of the host's Claude, so the sandbox has its own.
            let mounted = read_only.chain(RelPath::new("memory").filter(|_| is_history)).filter(|path| !path.is_top());
            let rules =
                Rules::new(&real_path(target), config, BTreeMap::from_iter(mounted.map(|path| (path, Why::Special))))?;
            let mut share = Share::open(project, rules, places::record(home, &place.key), is_history)?;
            let unread = share.glance()?;
            shares.push(Prepared { fillable: private::find(&share), share, place, unread });
        }
        Ok(Self { shares, home: home.to_owned() })
    }

    /// The workspace's files, from its top. Private and hidden ones are not among them.
    pub fn files(&self, workspace: &Path) -> Vec<PathBuf> {
        let Prepared { share, unread, .. } = &self.shares[0];
        let (index, top) =
            (&share.side.known.index, RelPath::between(&share.side.root.path, workspace).unwrap_or_default());
        let known = index.iter().filter(|(.., node)| !node.is_directory() && !matches!(node, Node::LeftOut(_)));
        // A new file may have turned out to be hidden.
        let new = unread.keys().filter(|path| index.get(path).is_none() && index.has_directory(&path.parent()));
        let all = known.map(|(directory, name, _)| directory.join(name)).chain(new.cloned());
        all.filter_map(|path| Some(path.strip_prefix(&top)?.as_path().to_owned())).collect()
    }

    pub fn places(&self) -> Vec<Place> {
        self.shares.iter().map(|prepared| prepared.place.clone()).collect()
    }

    /// What the agent is told of its workspace.
    pub fn explanation(&self) -> String {
        let sentence = |paths: Vec<PathBuf>, text: &str| {
            if paths.is_empty() { String::new() } else { format!(" {text}: {:?}.", &paths[..paths.len().min(10)]) }
        };
        [
            " You work on a copy of the user's checkout. Files and git changes cross both ways at once, and the user may be \
             working there too. Dependency and build directories are your own. A change to what the user's git, editor, \
             shell or agents would run, such as .claude/, .vscode/ or hook settings, waits for their review, and so do commits \
             that have one.",
            &sentence(self.masked(), "These files have placeholders where the user's have secrets. Leave each placeholder in its place"),
            &sentence(self.left_out(Why::Hidden), "These paths are hidden from you, so never commit their deletion"),
            &sentence(self.left_out(Why::TooLarge), "These are read-only"),
        ]
        .concat()
    }

    fn shares(&self) -> impl Iterator<Item = &Share> {
        self.shares.iter().map(|prepared| &prepared.share)
    }

    fn masked(&self) -> Vec<PathBuf> {
        self.shares().flat_map(|share| share.masks.paths().map(|path| share.absolute(path))).collect()
    }

    fn left_out(&self, why: Why) -> Vec<PathBuf> {
        self.shares().flat_map(|share| share.left_out_on_host(why).map(|path| share.absolute(path))).collect()
    }

    /// The mounts and steps, the credentials of masked files, and what the user is to be told.
    pub fn parts(&self, config: &Config, abilities: Abilities) -> Result<Vec<Part>> {
        let project = &config.project;
        let mut part = Part::of_mounts(self.shares.iter().filter_map(|prepared| prepared.place.mount(&self.home)));
        part.steps.push(Step::EnterCopy(project.directory.clone()));
        part.copies = self.shares.iter().map(|prepared| prepared.place.target.clone()).collect();
        let texts =
            self.shares().flat_map(|share| share.masks.paths().filter_map(|it| mask::read(&share.side.root, it)));
        let texts = Vec::from_iter(texts);
        part.secrets = self.shares[0].share.rules.patterns.masker.credentials_in(&texts, config)?;
        self.add_large_data(&mut part, abilities);

        for path in self.masked() {
            part.note(format!("the agent gets {path:?} with placeholders for its secrets. To give it the real file, list it under [workspace] shared"));
        }
        for path in with_tracked_files(&project.workspace, &self.left_out(Why::Hidden)) {
            part.warn(format!("{path:?} is hidden, but git has it, and the agent can read it there"));
        }
        if access(&project.workspace, AccessFlags::W_OK).is_err() {
            part.warn("you can't write to this directory, so the agent's changes will stay in its copy");
        }
        add_git_troubles(&mut part, config, &self.shares[0].share);
        part.messages.extend(review::reminder(project)?.map(crate::spec::Message::Warning));
        let fills = self.shares.iter().map(|prepared| private::part(&prepared.share, &prepared.fillable));
        let filters = self
            .names_a_filter(project.git.as_deref())
            .then(|| filters::part(&project.workspace, &self.shares[0].share));
        Ok([part, Links::load(&project.state)?.notes(project)].into_iter().chain(fills).chain(filters).collect())
    }

    /// To have the sandbox look for filters would slow every start.
    fn names_a_filter(&self, repository: Option<&Path>) -> bool {
        let Prepared { share, unread, .. } = &self.shares[0];
        let known = share.side.known.index.iter().filter(|(_, name, _)| *name == b".gitattributes");
        let new = unread.keys().filter(|path| path.name() == b".gitattributes").cloned();
        let all = known.map(|(directory, name, _)| directory.join(name)).chain(new).map(|it| share.absolute(&it));
        let all = all.chain(repository.map(|repository| repository.join("info/attributes")));
        all.filter_map(|path| git::read_small_file(&path)).any(|text| filters::are_named_in(&text))
    }

    fn add_large_data(&self, part: &mut Part, abilities: Abilities) {
        for share in self.shares() {
            for path in share.left_out_on_host(Why::TooLarge) {
                let whole = share.absolute(path);
                let can_mount = whole.to_str().is_some()
                    && abilities.mounts
                        >= if whole.is_dir() { HostFiles::Directories } else { HostFiles::FilesAndDirectories };
                let treatment =
                    if can_mount && share.rules.fixed.contains_key(path) && !share.rules.has_secrets_below(path) {
                        part.mounts.push(Mount::in_place(&whole, false));
                        "it is read-only"
                    } else {
                        "the agent does not get it"
                    };
                part.note(format!("{whole:?} is too large for a copy, so {treatment}. To change that, list it under [workspace] private or shared"));
            }
        }
    }

    /// Gets the home ready. No sandbox may be running on it.
    pub fn prepare_home(&mut self, is_on_host: bool) -> Result<()> {
        places::arrange(&self.home, &Vec::from_iter(self.shares.iter().map(|prepared| &prepared.place)))?;
        let Prepared { share, place, fillable, .. } = &mut self.shares[0];
        earlier::move_private_directories(&self.home, share, place, fillable)?;

        let mut needed = 0;
        for Prepared { share, unread, .. } in &mut self.shares {
            let leftovers = share.left_out().filter(|(path, ..)| is_draft(path.name())).map(|it| share.absolute(it.0));
            leftovers::rescue_drafts(&share.project, &Vec::from_iter(leftovers))?;
            needed += share
                .differences
                .values()
                .filter(|it| it.copy.is_none())
                .filter_map(|it| it.host.as_ref())
                .map(|it| it.size())
                .chain(unread.iter().filter(|(path, _)| share.shown(path).is_none()).map(|(_, size)| *size))
                .sum::<u64>();
        }
        let free = files::free_bytes(&self.home)?;
        ensure!(
            needed <= free || !is_on_host,
            "there is no room for a copy of the workspace, so the agent was not started. It takes {}, and {:?} has {} free. Free \
             some space, as with `yolo clean`, or put what the agent does not need under [workspace] hide",
            HumanBytes(needed),
            self.home,
            HumanBytes(free)
        );
        Ok(())
    }
}

fn add_git_troubles(part: &mut Part, Config { project, .. }: &Config, share: &Share) {
    for path in project.git_places.strange.iter().take(3) {
        part.warn(format!("git here names {path:?}, which does not look like git's, so the agent gets no repository"));
    }
    if !project.git_places.withheld.is_empty() {
        let places = describe::some_of(project.git_places.withheld.iter().map(|place| format!("{:?}", place.path)));
        part.warn(format!("git here needs {places}, so the agent gets no repository. To let it: yolo trust"));
    }
    for (checkout, cause) in share.side.known.repositories.troubles.iter().take(3) {
        part.warn(format!("the agent gets no repository in {:?}: {cause}", share.absolute(checkout)));
    }
}

/// Those of `paths` that git has a file at or below.
fn with_tracked_files(workspace: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    let inside: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(workspace).ok()).take(1000).collect();
    if inside.is_empty() {
        return Vec::new();
    }
    let mut list = git::command(workspace);
    list.args(["--literal-pathspecs", "ls-files", "-z", "--recurse-submodules", "--"]).args(&inside);
    let tracked = program::ask(&mut list).unwrap_or_default();
    let with_any: BTreeSet<_> = tracked.split_terminator('\0').flat_map(|file| Path::new(file).ancestors()).collect();
    inside.into_iter().filter(|path| with_any.contains(path)).map(|path| workspace.join(path)).collect()
}
