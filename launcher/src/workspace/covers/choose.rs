//! The walk at a session's start, which gives each path its treatment.

use super::{
    cover::{Private, Treatment},
    links::Links,
    mask::{self, Masker},
};
use crate::{
    host::{files, git, program},
    workspace::tree::{Entry, Locked, Snapshot, identity, name_of, open, walk},
};
use anyhow::{Context, Result, bail};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use rayon::prelude::*;
use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    sync::Mutex,
};
use yolo_policy::{Layer, Workspace};

/// Ignored data that is larger than this is read-only.
const LARGE_BYTES: u64 = 1 << 30;
/// Each mount adds a little to every start. Further dependency directories are shared, and are in the checkpoint.
const MOST_PRIVATE: usize = 200;

/// A lock file, and the directory that an install or a build makes beside it.
const MADE_BESIDE: [(&str, &str, Private); 9] = [
    ("package-lock.json", "node_modules", Private::NodeModules),
    ("pnpm-lock.yaml", "node_modules", Private::NodeModules),
    ("yarn.lock", "node_modules", Private::NodeModules),
    ("bun.lock", "node_modules", Private::NodeModules),
    ("bun.lockb", "node_modules", Private::NodeModules),
    ("uv.lock", ".venv", Private::VirtualEnvironment),
    ("pdm.lock", ".venv", Private::VirtualEnvironment),
    ("requirements.txt", ".venv", Private::VirtualEnvironment),
    ("Cargo.lock", "target", Private::BuildOutput),
];

const C_PROJECTS: [&str; 2] = ["CMakeLists.txt", "meson.build"];
/// With these, only the project's top gets such a directory, or one that has asked for it.
const MAY_HAVE_BESIDE: [&str; 6] =
    ["package.json", "Cargo.toml", "pyproject.toml", "poetry.toml", C_PROJECTS[0], C_PROJECTS[1]];

/// The policy's `[workspace]` tables.
pub struct Rules {
    workspace: PathBuf,
    hide: Gitignore,
    private: Gitignore,
    named_private: Vec<PathBuf>,
    shared: Gitignore,
    pub masker: Masker,
}

impl Rules {
    pub fn new(workspace: &Path, layers: &[Layer]) -> Result<Self> {
        let patterns = |list: fn(&Workspace) -> &Vec<String>, may_negate: bool| -> Result<Gitignore> {
            let mut builder = GitignoreBuilder::new(workspace);
            builder.allow_unclosed_class(false);
            for layer in layers {
                for pattern in list(&layer.content.workspace) {
                    let bad = || format!("{}: bad pattern {pattern:?} in [workspace]", layer.source);
                    anyhow::ensure!(
                        may_negate || !pattern.starts_with('!'),
                        "{}: what is hidden has no exceptions",
                        bad()
                    );
                    let pattern = pattern.trim();
                    let pattern = pattern.strip_prefix("./").map_or(pattern.to_owned(), |rest| format!("/{rest}"));
                    builder.add_line(None, &pattern).with_context(bad)?;
                }
            }
            Ok(builder.build()?)
        };
        let private = layers.iter().flat_map(|layer| &layer.content.workspace.private);
        let plain =
            private.filter(|pattern| !pattern.contains(['*', '?', '[', '{', '\\', '!']) && !pattern.contains(".."));
        Ok(Self {
            named_private: plain
                .map(|name| workspace.join(name.trim().trim_matches('/')).components().collect())
                .collect(),
            workspace: workspace.to_owned(),
            hide: patterns(|table| &table.hide, false)?,
            private: patterns(|table| &table.private, true)?,
            shared: patterns(|table| &table.shared, true)?,
            masker: Masker::new(layers),
        })
    }

    fn matches(&self, patterns: &Gitignore, path: &Path, is_directory: bool) -> bool {
        !patterns.is_empty() && path.starts_with(&self.workspace) && patterns.matched(path, is_directory).is_ignore()
    }

    pub fn is_hidden(&self, path: &Path, is_directory: bool) -> bool {
        self.matches(&self.hide, path, is_directory)
    }

    /// Whether a pattern names this very file, and not just a directory above it.
    pub fn is_listed_as_shared(&self, file: &Path) -> bool {
        self.matches(&self.shared, file, false)
    }

    pub fn is_shared(&self, path: &Path, is_directory: bool) -> bool {
        path.ancestors().enumerate().any(|(up, path)| self.matches(&self.shared, path, is_directory || up > 0))
    }

    /// The treatment of what need not be looked into.
    fn for_whole(&self, path: &Path, is_directory: bool) -> Option<Treatment> {
        if self.is_hidden(path, is_directory) && !path.is_symlink() {
            return Some(Treatment::Hidden);
        }
        let name = is_directory.then(|| name_of(path))?.to_str()?;
        let kind = match name {
            "node_modules" if is_removed_by_yarn(&self.workspace, path) => return None,
            "node_modules" => Private::NodeModules,
            ".tox" | ".nox" => Private::BuildOutput,
            "target" if path.with_file_name("Cargo.toml").exists() => Private::BuildOutput,
            _ if is_build_of_c(name) && C_PROJECTS.iter().any(|file| path.with_file_name(file).exists()) => {
                Private::BuildOutput
            }
            _ if is_virtual_environment(path) => Private::VirtualEnvironment,
            _ if self.matches(&self.private, path, true) => Private::Other,
            _ => return None,
        };
        let is_in_git = path.iter().any(|part| part == ".git");
        (path.to_str().is_some() && !is_in_git && !self.is_shared(path, true)).then_some(Treatment::Private(kind))
    }
}

/// After `python -m venv .` a directory has sources too, and those must stay shared.
fn is_virtual_environment(path: &Path) -> bool {
    const USUAL: &str = "bin etc include lib lib64 man share pyvenv.cfg CACHEDIR.TAG .gitignore .lock .DS_Store";
    let is_usual = |child: &PathBuf| USUAL.split(' ').any(|name| child.ends_with(name));
    path.join("pyvenv.cfg").exists() && path.join("bin").is_dir() && files::children(path).iter().all(is_usual)
}

/// Such a directory has the paths and the findings of the tools that filled it.
fn is_build_of_c(name: &str) -> bool {
    ["build", "_build", "builddir", "out"].contains(&name)
        || ["build-", "cmake-build-"].iter().any(|start| name.starts_with(start))
}

/// Unless its linker is `node-modules`, each install of Yarn 2 and later removes that directory, and fails on a mount.
fn is_removed_by_yarn(workspace: &Path, node_modules: &Path) -> bool {
    let start_of = |name: &str| {
        let bytes = open::read_start(&[workspace.to_owned()], &node_modules.with_file_name(name), 64 << 10).ok()?;
        Some(String::from_utf8_lossy(&bytes).into_owned())
    };
    let names_newer_yarn = |text: String| text.contains("\"yarn@") && !text.contains("\"yarn@1.");
    let has_linker =
        |text: String| text.lines().any(|line| line.contains("nodeLinker") && line.contains("node-modules"));
    (start_of("yarn.lock").is_some_and(|text| text.contains("\n__metadata:"))
        || start_of("package.json").is_some_and(names_newer_yarn))
        && !start_of(".yarnrc.yml").is_some_and(has_linker)
}

pub struct Chosen {
    pub snapshot: Snapshot,
    pub treatments: BTreeMap<PathBuf, Treatment>,
    pub links: Links,
}

/// Lists `roots`, of which none is inside another.
pub fn choose(rules: &Rules, roots: &[PathBuf], history: Option<&Path>, earlier_links: &Links) -> Result<Chosen> {
    let treatments = Mutex::new(BTreeMap::new());
    let leave_out = |path: &Path, is_directory, _| {
        let treatment =
            rules.for_whole(path, is_directory).filter(|_| history.is_none_or(|history| !path.starts_with(history)));
        treatment
            .map(|treatment| treatments.lock().expect("no task panics").insert(path.to_owned(), treatment))
            .is_some()
    };
    let mut snapshot = walk(roots, roots, Locked::Leave, &leave_out);
    (snapshot.workspace, snapshot.history) = (rules.workspace.clone(), history.map(Path::to_owned));

    // What turns out not to be private is listed after all.
    let mut private: Vec<_> = treatments
        .lock()
        .expect("no task panics")
        .iter()
        .filter(|(_, treatment)| **treatment != Treatment::Hidden)
        .map(|(path, _)| path.clone())
        .collect();
    private.sort_by_key(|path| path.iter().count());
    let mut shared = private.split_off(private.len().min(MOST_PRIVATE));
    shared.extend(
        with_tracked_files(&rules.workspace, &private)
            .into_iter()
            .filter(|path| !rules.matches(&rules.private, path, true)),
    );
    let only_hidden = |path: &Path, is_directory, identity| {
        rules.is_hidden(path, is_directory) && leave_out(path, is_directory, identity)
    };
    snapshot.add_all(walk(roots, &shared, Locked::Leave, &only_hidden));
    let mut treatments = treatments.into_inner().expect("no task panics");
    treatments.retain(|path, _| !shared.contains(path));

    let room = MOST_PRIVATE.saturating_sub(private.len());
    let links = earlier_links.updated(&snapshot, |path, is_directory| rules.is_hidden(path, is_directory));
    let (made, with_secrets) =
        rayon::join(|| still_to_be_made(rules, &snapshot), || files_with_secrets(rules, &snapshot, &links));
    treatments.extend(made.into_iter().take(room));
    treatments.extend(with_secrets);
    for (link, target) in links.iter(&rules.workspace) {
        if rules.is_hidden(&link, target.is_dir()) && snapshot.get(&target).is_some() && !roots.contains(&target) {
            treatments.insert(target, Treatment::Hidden);
        }
    }
    let unreadable = || snapshot.iter().filter(|(_, entry)| matches!(entry, Entry::Unreadable(_)));
    if let Some((path, _)) = unreadable().find(|(path, _)| path.symlink_metadata().is_err()) {
        bail!("can't look into {:.200}..., whose path is too long. Move or remove it", path.display().to_string());
    }
    // The agent could unlock such a directory, and no checkpoint has it.
    treatments.extend(unreadable().map(|(path, _)| (path.to_owned(), Treatment::Hidden)));
    treatments.extend(
        too_large(rules, &snapshot)
            .into_iter()
            .map(|path| (path, Treatment::ReadOnly))
            .filter(|(path, _)| !treatments.contains_key(path))
            .collect::<Vec<_>>(),
    );
    for (path, _) in
        treatments.iter().filter(|(_, treatment)| [Treatment::Hidden, Treatment::ReadOnly].contains(treatment))
    {
        snapshot.replace(path, identity(path).map(Entry::LeftOut));
    }
    // Nothing is mounted inside what is hidden.
    let hidden: Vec<_> = treatments
        .iter()
        .filter(|(_, treatment)| **treatment == Treatment::Hidden)
        .map(|(path, _)| path.clone())
        .collect();
    treatments.retain(|path, _| !hidden.iter().any(|outer| path.starts_with(outer) && path != outer));
    Ok(Chosen { snapshot, treatments, links })
}

/// Those of `paths` that git has a file at or below.
pub fn with_tracked_files(workspace: &Path, paths: &[PathBuf]) -> Vec<PathBuf> {
    let inside: Vec<_> = paths.iter().filter_map(|path| path.strip_prefix(workspace).ok()).collect();
    if inside.is_empty() {
        return Vec::new();
    }
    let mut list = git::command(workspace);
    list.args(["--literal-pathspecs", "ls-files", "-z", "--recurse-submodules", "--"]).args(&inside);
    let tracked = program::ask(&mut list).unwrap_or_default();
    let with_any: HashSet<_> = tracked.split_terminator('\0').flat_map(|file| Path::new(file).ancestors()).collect();
    inside.into_iter().filter(|path| with_any.contains(path)).map(|path| workspace.join(path)).collect()
}

/// The dependency directories that the host does not have yet, the outermost first. Without a mount there, the
/// agent's install would become the host's.
fn still_to_be_made(rules: &Rules, snapshot: &Snapshot) -> Vec<(PathBuf, Treatment)> {
    let mut made = Vec::new();
    for (path, _) in snapshot.within(&rules.workspace) {
        let name = name_of(path);
        if MAY_HAVE_BESIDE.iter().all(|file| name != *file) && MADE_BESIDE.iter().all(|(file, ..)| name != *file) {
            continue;
        }
        let Some(directory) = path.parent() else { continue };
        let is_top = || directory == rules.workspace;
        let is_in_pnpm_workspace =
            || directory.ancestors().any(|above| snapshot.get(&above.join("pnpm-workspace.yaml")).is_some());
        let beside = match name.to_str() {
            Some("package.json") if is_top() || is_in_pnpm_workspace() => Some(("node_modules", Private::NodeModules)),
            Some("Cargo.toml") if is_top() => Some(("target", Private::BuildOutput)),
            Some("CMakeLists.txt" | "meson.build") if is_top() => Some(("build", Private::BuildOutput)),
            Some("poetry.toml") if wants_own_environment(&snapshot.roots, path) => {
                Some((".venv", Private::VirtualEnvironment))
            }
            // Poetry would take an empty `.venv` for a request to use that.
            Some("requirements.txt" | "pyproject.toml")
                if !is_top() || snapshot.get(&directory.join("poetry.lock")).is_some() =>
            {
                None
            }
            Some("pyproject.toml") => Some((".venv", Private::VirtualEnvironment)),
            _ => MADE_BESIDE.iter().find(|(file, ..)| name == *file).map(|(_, made, kind)| (*made, *kind)),
        };
        made.extend(beside.map(|(name, kind)| (directory.join(name), Treatment::Private(kind))));
    }
    // A pattern with no wildcard names one directory.
    let named = rules
        .named_private
        .iter()
        .filter(|path| path.parent().is_some_and(|above| snapshot.get(above).is_some_and(Entry::is_directory)));
    made.extend(named.map(|path| (path.clone(), Treatment::Private(Private::Other))));
    // It is there, and empty, while another session uses it.
    let is_free =
        |path: &Path| snapshot.get(path).is_none_or(|entry| entry.is_directory() && snapshot.within(path).count() == 1);
    made.retain(|(path, _)| is_free(path) && path.to_str().is_some() && !rules.is_shared(path, true));
    made.retain(|(path, _)| !path.ends_with("node_modules") || !is_removed_by_yarn(&rules.workspace, path));
    made.sort_by_key(|(path, _)| path.iter().count());
    made
}

fn wants_own_environment(roots: &[PathBuf], poetry_settings: &Path) -> bool {
    let text = open::read_start(roots, poetry_settings, 64 << 10).ok().and_then(|bytes| String::from_utf8(bytes).ok());
    text.is_some_and(|text| text.replace(' ', "").contains("in-project=true"))
}

fn files_with_secrets(rules: &Rules, snapshot: &Snapshot, links: &Links) -> Vec<(PathBuf, Treatment)> {
    // A shared directory does not count here, since an agent can move any other into it.
    let is_named =
        |path: &Path| mask::may_apply_to(path) && !snapshot.is_history(path) && !rules.is_listed_as_shared(path);
    let named = snapshot.iter().filter(|(path, _)| is_named(path)).map(|(path, _)| path.to_owned());
    let linked = links.iter(&rules.workspace).filter(|(link, _)| is_named(link)).map(|(_, target)| target);
    let is_small_file =
        |path: &PathBuf| matches!(snapshot.get(path), Some(Entry::File { size, .. }) if *size <= mask::MAX_BYTES);
    let candidates: Vec<_> = named.chain(linked).filter(is_small_file).collect();
    let treatment = |path: &Path| {
        let Ok(text) = open::read(&snapshot.roots, path) else { return Some(Treatment::Hidden) };
        (rules.masker.mask(&text).is_some() && !is_in_git(path, &text)).then_some(Treatment::Masked)
    };
    candidates.into_par_iter().filter_map(|path| treatment(&path).map(|treatment| (path, treatment))).collect()
}

/// Whether the agent can get this very text from git anyway. It does not count that a file is tracked or not ignored,
/// since an agent can make it so.
fn is_in_git(path: &Path, text: &[u8]) -> bool {
    let name = format!(":./{}", path.file_name().unwrap_or_default().display());
    let blob = program::ask(git::command(&path.with_file_name("")).args(["cat-file", "blob", &name]));
    blob.is_ok_and(|blob| blob.lines().eq(String::from_utf8_lossy(text).lines()))
}

fn too_large(rules: &Rules, snapshot: &Snapshot) -> Vec<PathBuf> {
    let size = |path: &Path| snapshot.within(path).map(|(_, entry)| entry.size()).sum::<u64>();
    if size(&rules.workspace) <= LARGE_BYTES {
        return Vec::new();
    }
    let list = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
    let ignored = program::ask(git::command(&rules.workspace).args(list)).unwrap_or_default();
    let ignored = ignored.split_terminator('\0').map(|path| rules.workspace.join(path.trim_end_matches('/')));
    ignored.filter(|path| size(path) > LARGE_BYTES && !rules.is_shared(path, path.is_dir())).collect()
}
