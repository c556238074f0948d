//! Gives each path its treatment: by its names as the most lenient file system folds them, and by all that either side has
//! around it. So what the agent adds can only make a treatment stricter.

use super::named::{HOOKS, Named};
use crate::workspace::share::Share;
use bstr::ByteSlice;
use std::{cell::RefCell, collections::HashMap};
use yolo_sync::{Node, RelPath, Rules, Why, write::is_draft};
use yolo_tools::directories;

const GIT_DIRECTORY: &str =
    "With a HEAD, git takes a directory for a repository, and runs what its configuration names.";
const LEADS_OUT: &str = "This link leads to something that the agent does not share with you.";
const TAKES_SECRETS: &str = "A key that you write there would go to another file.";
/// What git takes orders from, or finds its way by, in a directory that has a `HEAD`.
const GIT_NAMES: [&str; 9] =
    ["config", "config.worktree", "commondir", "hooks", "objects", "refs", "remotes", "branches", "modules"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Treatment {
    Shared,
    Guarded(&'static str),
    Masked,
    Private,
    Hidden,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    File,
    /// Or anything else that decides what is below it, such as a submodule.
    Link,
    Directory,
}

pub struct Paths<'a> {
    pub share: &'a Share,
    named: &'a Named,
    /// By their folded paths.
    unshared: HashMap<RelPath, Treatment>,
    /// The folded paths of the hooks of checkouts that only the copy has so far.
    new_hooks: Vec<RelPath>,
    directories: RefCell<HashMap<RelPath, Treatment>>,
}

impl<'a> Paths<'a> {
    pub fn new(share: &'a Share, named: &'a Named) -> Self {
        let mut unshared: HashMap<_, _> = share.masks.paths().map(|path| (path.folded(), Treatment::Masked)).collect();
        let mut new_hooks = Vec::new();
        for (path, on_host, in_copy) in share.left_out() {
            match (on_host, in_copy) {
                (Some(Why::Hidden | Why::TooLarge | Why::Unreadable), _) => {
                    unshared.insert(path.folded(), Treatment::Hidden)
                }
                (Some(Why::Private), _) | (_, Some(Why::Private)) => unshared.insert(path.folded(), Treatment::Private),
                _ => None,
            };
            if in_copy == Some(Why::Git) {
                new_hooks.extend(named.hooks.iter().map(|hooks| path.parent().folded().join(hooks)));
            }
        }
        Self { share, named, unshared, new_hooks, directories: RefCell::default() }
    }

    pub fn treatment(&self, path: &RelPath, shape: Shape) -> Treatment {
        let above = self.of_directory(&path.parent());
        let folded = path.folded();
        let own = match shape {
            _ if above != Treatment::Shared => above,
            Shape::Directory => return self.of_directory(path),
            _ => self.by_rules(path, &folded, shape),
        };
        if own != Treatment::Shared {
            return own;
        }
        let is_link = shape == Shape::Link;
        let is_hook =
            self.new_hooks.iter().any(|hooks| folded.starts_with(hooks) || (is_link && hooks.starts_with(&folded)));
        let reason = self.named.reason_for(&folded, is_link).or(is_hook.then_some(HOOKS));
        let reason = reason.or_else(|| (is_link && self.share.rules.may_mask(path)).then_some(TAKES_SECRETS));
        reason.or_else(|| self.is_gits(path).then_some(GIT_DIRECTORY)).map_or(Treatment::Shared, Treatment::Guarded)
    }

    /// The same for a link, which must also lead to a shared path, in the host's tree and in the copy's.
    pub fn of_link(&self, path: &RelPath, target: &[u8]) -> Treatment {
        let is_shared = |end: RelPath| {
            end.is_top()
                || [Shape::File, Shape::Directory]
                    .into_iter()
                    .all(|shape| self.treatment(&end, shape) == Treatment::Shared)
        };
        let stays_inside = |in_copy| self.resolve(path.parent(), target, in_copy, &mut 16).is_some_and(is_shared);
        match self.treatment(path, Shape::Link) {
            Treatment::Shared if !stays_inside(false) || !stays_inside(true) => Treatment::Guarded(LEADS_OUT),
            own => own,
        }
    }

    pub fn of_node(&self, path: &RelPath, node: &Node) -> Treatment {
        match node {
            Node::Directory { .. } => self.treatment(path, Shape::Directory),
            Node::Link { target } => self.of_link(path, target),
            _ => self.treatment(path, Shape::File),
        }
    }

    fn resolve(&self, mut place: RelPath, mut target: &[u8], in_copy: bool, links_left: &mut u8) -> Option<RelPath> {
        *links_left = links_left.checked_sub(1)?;
        if target.starts_with(b"/") {
            let rest = target.strip_prefix(self.share.side.root.path.as_os_str().as_encoded_bytes())?;
            (place, target) = (RelPath::default(), if rest.is_empty() { rest } else { rest.strip_prefix(b"/")? });
        }
        let mut has_descended = false;
        for name in target.split_str("/").filter(|name| !matches!(*name, b"" | b".")) {
            if name == b".." {
                // A name before it could become a link later, and then it would lead elsewhere.
                place = Some(place.parent()).filter(|_| !has_descended && !place.is_top())?;
                continue;
            }
            (has_descended, place) = (true, place.join(name));
            if let Some(Node::Link { target }) =
                if in_copy { self.share.in_copy(&place) } else { self.share.shown(&place) }
            {
                place = self.resolve(place.parent(), target, in_copy, links_left)?;
            }
        }
        Some(place)
    }

    /// A directory itself is never guarded, since an empty one runs nothing.
    fn of_directory(&self, path: &RelPath) -> Treatment {
        if let Some(known) =
            if path.is_top() { Some(Treatment::Shared) } else { self.directories.borrow().get(path).copied() }
        {
            return known;
        }
        let treatment = match self.of_directory(&path.parent()) {
            Treatment::Shared => self.by_rules(path, &path.folded(), Shape::Directory),
            above => above,
        };
        self.directories.borrow_mut().insert(path.clone(), treatment);
        treatment
    }

    fn by_rules(&self, path: &RelPath, folded: &RelPath, shape: Shape) -> Treatment {
        let rules = &self.share.rules;
        let is_beside = |name: &[u8]| self.is_on_either_side(&path.parent().join(name));
        let is_in_table = || {
            directories::by_name(folded.as_bytes(), is_beside).is_some()
                || (shape == Shape::Directory && directories::by_content(folded.name(), &self.names_in(path)).is_some())
        };
        match [path, folded].into_iter().find_map(|path| rules.leave_out(path, shape != Shape::File)) {
            Some(Why::Private) => Treatment::Private,
            Some(_) => Treatment::Hidden,
            None if folded.name() == b".git" || is_draft(folded.name()) => Treatment::Private,
            None if shape != Shape::File && is_in_table() && !rules.is_shared(path) => Treatment::Private,
            None => self.unshared.get(folded).copied().unwrap_or(Treatment::Shared),
        }
    }

    fn is_on_either_side(&self, path: &RelPath) -> bool {
        self.share.shown(path).or(self.share.in_copy(path)).is_some()
    }

    fn names_in(&self, directory: &RelPath) -> Vec<&'a [u8]> {
        let in_copy = directory.below(&self.share.differences).filter(|(_, versions)| versions.copy.is_some());
        let in_copy = in_copy.map(|(path, _)| path.split()).filter(|(above, _)| *above == directory.as_bytes());
        self.share.side.known.index.names(directory).chain(in_copy.map(|(_, name)| name)).collect()
    }

    /// Git knows its directories by what is in them, whatever they are called.
    fn is_gits(&self, path: &RelPath) -> bool {
        let has_head = |directory: RelPath| {
            let nodes = ["HEAD", "head"]
                .map(|name| directory.join(name))
                .map(|head| [self.share.shown(&head), self.share.in_copy(&head)]);
            nodes.into_iter().flatten().flatten().any(|node| !node.is_directory())
        };
        let name = |path: &RelPath| yolo_sync::folded(path.name());
        name(path) == "head"
            || path.ancestors().any(|part| GIT_NAMES.contains(&&*name(&part)) && has_head(part.parent()))
    }
}
