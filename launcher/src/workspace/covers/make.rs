//! Prepares what is mounted over each covered path. It is kept with the session's home, which has one sandbox at a time.

use super::{
    choose::{Rules, with_tracked_files},
    cover::{Cover, Private, Treatment},
    links::Links,
    private::{self, UNCHECKED},
};
use crate::{
    config::Config,
    host::{files, git},
    spec::{Abilities, HostFiles, Mount, PRIVATE, Part, StartupFile},
    state::objects::Hash,
    workspace::tree::{identity, open},
};
use anyhow::{Context, Result, ensure};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    path::{Path, PathBuf},
};
use yolo_protocol::Step;

const MOST_COVERS: usize = 1000;

/// Where a home keeps its covers.
pub fn directory(home: &Path) -> PathBuf {
    home.join("covers")
}

/// The covers, the outermost first. Nothing is written.
pub fn describe(
    treatments: &BTreeMap<PathBuf, Treatment>,
    links: &Links,
    workspace: &Path,
    home: &Path,
) -> Result<Vec<Cover>> {
    let mut treatments = treatments.clone();
    // An agent that could move a directory above a hidden path would take that out of its pattern, and likewise a
    // masked file away from its link. A mount can't be moved.
    let linked: BTreeSet<_> = links.iter(workspace).map(|(_, target)| target).collect();
    let hidden =
        treatments.iter().filter(|(path, treatment)| **treatment == Treatment::Hidden || linked.contains(*path));
    let above = hidden
        .flat_map(|(path, _)| path.ancestors().skip(1))
        .filter(|above| above.starts_with(workspace) && *above != workspace);
    for pinned in above.map(Path::to_owned).collect::<Vec<_>>() {
        if !pinned.ancestors().any(|outer| treatments.get(outer).is_some_and(|outer| *outer != Treatment::Shared)) {
            treatments.insert(pinned, Treatment::Shared);
        }
    }
    let count = treatments.len();
    ensure!(
        count <= MOST_COVERS,
        "{count} paths need a mount, and the limit is {MOST_COVERS}. Hide whole directories, not single files"
    );

    let cover = |(path, treatment): (PathBuf, Treatment)| {
        ensure!(path.to_str().is_some(), "can't keep {path:?} from the agent, since its name is not UTF-8. Rename it");
        // A private directory is found again by its place in the project, even if that has been moved.
        let place = path.strip_prefix(workspace).unwrap_or(&path);
        let name = format!("{:.16}", Hash::of(place.as_os_str().as_encoded_bytes()).to_string());
        let source = match treatment {
            Treatment::Private(_) => directory(home).join("private").join(name),
            Treatment::Guarded | Treatment::Masked | Treatment::Hidden => directory(home).join("session").join(name),
            Treatment::ReadOnly | Treatment::Shared => path.clone(),
        };
        Ok(Cover { identity: identity(&path), path, treatment, source, is_made: false })
    };
    treatments.into_iter().map(cover).collect()
}

/// The mounts, and what the user is to be told.
pub fn part(covers: &[Cover], config: &Config, home: &Path, abilities: Abilities) -> Part {
    let (mut part, workspace) = (Part::default(), &config.project.workspace);
    if abilities.mounts != HostFiles::FilesAndDirectories && !covers.is_empty() {
        part.mounts.push(Mount { source: directory(home), target: Path::new(PRIVATE).join("covers"), writable: true });
    }
    for Cover { path, treatment, source, .. } in covers {
        let writable = matches!(treatment, Treatment::Private(_) | Treatment::Guarded | Treatment::Shared);
        part.covers.push(Mount { source: source.clone(), target: path.clone(), writable });
        // `git clean` would fail on a mount, and the agent should not commit what is not the host's.
        let is_projects =
            *treatment == Treatment::Guarded || (*treatment == Treatment::Shared && !path.ends_with("worktrees"));
        if let Some(place) = path.strip_prefix(workspace).ok().filter(|_| !is_projects) {
            part.ignored_by_git.push(format!("/{}", git::literal_pattern(place)));
        }
        if *treatment == Treatment::Private(Private::NodeModules) && path.with_file_name("pnpm-lock.yaml").exists() {
            // pnpm would put its store on the project's own mount, in the repository. It reads the second name from 11 on.
            for name in ["npm_config_store_dir", "pnpm_config_store_dir"] {
                part.set(name, config.host.home.join(".local/share/pnpm/store").display());
            }
        }
    }
    let paths = |wanted| covers.iter().filter(move |cover| cover.treatment == wanted).map(|cover| cover.path.clone());
    for path in paths(Treatment::Masked) {
        part.note(format!("the agent gets {path:?} with placeholders for its secrets. To give it the real file, list it under [workspace] shared"));
    }
    for path in paths(Treatment::ReadOnly) {
        part.note(format!("{path:?} is too large for a checkpoint, so it is read-only. To change that, list it under [workspace] private or shared"));
    }
    for path in with_tracked_files(workspace, &paths(Treatment::Hidden).collect::<Vec<_>>()) {
        part.warn(format!(
            "{path:?} is hidden, but git has it. The agent can read it there, and may commit its absence"
        ));
    }
    for path in with_tracked_files(workspace, &paths(Treatment::Masked).collect::<Vec<_>>()) {
        part.warn(format!(
            "git tracks {path:?}, so the agent may commit its placeholders. Keep secrets in an ignored file"
        ));
    }
    part
}

/// What the agent is told of the covers.
pub fn explanation(covers: &[Cover]) -> String {
    let sentence = |is_so: fn(Treatment) -> bool, text: &str| {
        let paths: Vec<_> =
            covers.iter().filter(|cover| is_so(cover.treatment)).map(|cover| &cover.path).take(10).collect();
        if paths.is_empty() { String::new() } else { format!(" {text}: {paths:?}.") }
    };
    [
        sentence(
            |it| it == Treatment::Masked,
            "These files are read-only, and have placeholders where the user's have secrets",
        ),
        sentence(|it| it == Treatment::Hidden, "These paths are hidden from you, so never commit their deletion"),
        sentence(|it| it == Treatment::ReadOnly, "These are read-only"),
        sentence(|it| it == Treatment::Guarded, "Your changes to these reach the user only after their review"),
        sentence(
            |it| matches!(it, Treatment::Private(_)),
            "Directories such as these are your own mounts, which you can empty but not remove",
        ),
    ]
    .concat()
}

/// Makes the mount points that the host lacks, and notes their identities.
pub fn mount_points(covers: &mut Vec<Cover>, roots: &[PathBuf]) -> Result<()> {
    let guarded: Vec<_> =
        covers.iter().filter(|cover| cover.treatment == Treatment::Guarded).map(|cover| cover.path.clone()).collect();
    for cover in covers.iter_mut().filter(|cover| cover.identity.is_none()) {
        // Inside a copy, the mount point is in the copy.
        if cover.treatment == Treatment::Shared || !guarded.iter().any(|outer| cover.path.starts_with(outer)) {
            let (parent, name) = open::parent(roots, &cover.path)?;
            // Where the user can't make it, nor can the agent.
            cover.is_made = parent.create_dir(name).is_ok();
            cover.identity = identity(&cover.path);
        }
    }
    let is_in_a_copy = |cover: &Cover| {
        cover.treatment != Treatment::Shared && guarded.iter().any(|outer| cover.path.starts_with(outer))
    };
    covers.retain(|cover| cover.identity.is_some() || is_in_a_copy(cover));
    Ok(())
}

/// Removes the mount points that yolo has made, unless they are `in_use`.
pub fn remove_mount_points(covers: &[Cover], roots: &[PathBuf], in_use: impl Fn(&Path) -> bool) {
    for cover in covers.iter().filter(|cover| cover.is_made && !in_use(&cover.path)) {
        // This fails if anything is in it.
        let _ = open::parent(roots, &cover.path).and_then(|(parent, name)| parent.remove_dir(name));
    }
}

/// Writes the source of each cover. The guarded copies are left empty, for the guard to fill.
pub fn sources(covers: &[Cover], roots: &[PathBuf], rules: &Rules, config: &Config, home: &Path) -> Result<Part> {
    let (mut part, base) = (Part::default(), directory(home));
    files::remove_tree(&base.join("session"))?;
    ["private", "session"].iter().try_for_each(|name| files::create_open(&base, name.as_ref()))?;
    let from_host = private::Source {
        roots,
        masker: &rules.masker,
        is_hidden: &|path, is_directory| rules.is_hidden(path, is_directory),
    };
    let mut masked_texts = Vec::new();
    let mut to_check = Vec::new();
    for (number, Cover { path, treatment, source, .. }) in covers.iter().enumerate() {
        match treatment {
            Treatment::Private(kind) => {
                private::prepare(&from_host, path, *kind, source)?;
                if source.join(UNCHECKED).symlink_metadata().is_ok()
                    && let Some(kind) = private::kind_to_check(path, *kind, source)
                {
                    to_check.extend([kind.to_owned(), path.display().to_string()]);
                }
            }
            Treatment::Masked => {
                let text = open::read(roots, path).with_context(|| format!("can't read {path:?}"))?;
                fs::write(source, rules.masker.mask(&text).as_ref().unwrap_or(&text))?;
                masked_texts.push(text);
                files::set_mode(source, 0o644)?;
            }
            Treatment::Guarded | Treatment::Hidden => make_empty(source, path.is_dir())?,
            Treatment::ReadOnly | Treatment::Shared => {}
        }
        let outer = covers[..number].iter().rfind(|outer| path.starts_with(&outer.path));
        if let Some(outer) = outer.filter(|outer| outer.treatment == Treatment::Guarded) {
            let inside = path.strip_prefix(&outer.path)?;
            files::create_open(&outer.source, &inside.with_file_name(""))?;
            make_empty(&outer.source.join(inside), !source.is_file())?;
        }
    }
    if !to_check.is_empty() {
        part.files.push(StartupFile::text("fill.sh", include_str!("../../../../images/fill.sh")));
        part.steps.push(Step::Try([vec![StartupFile::path("fill.sh").display().to_string()], to_check].concat()));
    }
    part.secrets = rules.masker.credentials_in(&masked_texts, config)?;
    Ok(part)
}

fn make_empty(path: &Path, is_directory: bool) -> Result<()> {
    if is_directory {
        return files::create_open(path, Path::new(""));
    }
    File::create(path)?;
    files::set_mode(path, 0o644)
}
