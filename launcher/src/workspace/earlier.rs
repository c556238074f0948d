//! What earlier releases, whose agents wrote in the checkout itself, have left behind.

use super::{places::Place, private::Fillable, share::Share, table};
use crate::{
    host::{Host, files, say},
    state::{
        Project,
        held::{Offer, Reason, What},
        journal::Location,
        objects::Hash,
        places::Projects,
        runs::RunDirectory,
        store::{self, Lock, Stored},
    },
};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::{
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};
use yolo_sync::{Node, RelPath, Root};
use yolo_tools::directories;

/// A file was set aside in a directory of its own, as `content`, with this beside it.
#[derive(Serialize, Deserialize)]
struct Note {
    root: PathBuf,
    relative: OsString,
    /// Whether the content is some keys of a git configuration, and not all of the file.
    is_part: bool,
}

impl Stored for Note {
    const VERSION: u64 = 1;
}

/// The note of each file that was set aside, and that the user has not decided on.
pub fn open_notes(project: &Project) -> Vec<PathBuf> {
    let places = files::children(&project.state.join("set-aside"));
    let mut notes: Vec<_> =
        places.iter().flat_map(|place| ["new.json", "told.json"].map(|name| place.join(name))).collect();
    notes.retain(|note| note.exists());
    notes.sort();
    notes
}

/// The offer, and the bytes of its file.
pub fn set_aside(host: &Host, project: &Project, note_file: &Path) -> Result<(Offer, Vec<u8>)> {
    let content = note_file.with_file_name("content");
    let advice = || format!("what was set aside is in {content:?}; copy it back yourself if you want it");
    let note: Note = store::load(note_file).with_context(advice)?.with_context(advice)?;
    let root = Projects::new(&host.state).follow(&project.name, &note.root);
    let path = RelPath::new(note.relative.as_encoded_bytes()).with_context(advice)?;
    let node = Root::open(&note_file.with_file_name(""))?
        .node(&RelPath::new("content").expect("it is a name"))?
        .with_context(advice)?;
    let mut bytes = if node.content().is_some() { fs::read(&content)? } else { Vec::new() };
    if note.is_part {
        bytes.splice(..0, fs::read(path.within(&root)).unwrap_or_default());
    }
    let reason = table::reason_for(&path.folded(), false).unwrap_or("Your machine may run it.");
    let offer = Offer {
        risk: None,
        replaces: None,
        location: Location { root: Some(root).filter(|root| *root != project.workspace), path },
        what: What::File(Some(node.with_content(&bytes))),
        reason: Reason::Risky(reason.to_owned()),
        sandbox: "an earlier release".to_owned(),
        home: None,
        declined: None,
    };
    Ok((offer, bytes))
}

pub fn mark_as_decided(note_file: &Path) -> Result<()> {
    store::rename(note_file, &note_file.with_file_name("decided.json"))
}

/// Such a session was checked only at its end. If a crash came first, this names each guarded file that it has changed.
pub fn check_crashed_sessions(host: &Host, project: &Project) -> Result<()> {
    let (directory, is_crashed) =
        (host.state.join("guarded"), |name: &str| !RunDirectory::named(host, name).has_launcher());
    let Ok(Some(text)) = store::read(&directory.join("ledger.json")) else { return Ok(()) };
    let (_lock, Ok(mut ledger)) = (Lock::wait(&directory)?, serde_json::from_str::<Value>(&text)) else {
        return Ok(());
    };
    let Some(sessions) = ledger["sessions"].as_object_mut() else { return Ok(()) };
    let is_here = |scope: &Value| {
        scope["workspace"]
            .as_str()
            .is_some_and(|then| Projects::new(&host.state).follow(&project.name, then.as_ref()) == project.workspace)
    };
    let count = sessions.len();
    sessions.retain(|name, scope| !(is_crashed(name) && is_here(scope)));
    let is_used = !sessions.is_empty();
    if sessions.len() < count {
        let all =
            walkdir::WalkDir::new(&project.workspace).into_iter().flatten().filter(|entry| !entry.file_type().is_dir());
        for path in all.map(walkdir::DirEntry::into_path) {
            let inside = RelPath::between(&project.workspace, &path).unwrap_or_default().folded();
            let is_gits = || {
                inside.names().any(|name| name == b".git")
                    && (inside.name() == b"config"
                        || (inside.parent().name() == b"hooks" && !inside.name().ends_with(b".sample")))
            };
            let is_as_before = || {
                fs::read(&path)
                    .is_ok_and(|bytes| ledger["baseline"][&*path.to_string_lossy()][1] == Hash::of(&bytes).to_string())
            };
            if (table::reason_for(&inside, false).is_some() || is_gits()) && !is_as_before() {
                say(&format!(
                    "{path:?} has changed since a session of an earlier yolo began, which a crash kept from being checked. Your machine may run it, so read it"
                ));
            }
        }
        store::write(&directory.join("ledger.json"), ledger.to_string().as_bytes())?;
    }
    Ok(if is_used { Ok(()) } else { files::remove_tree(&directory) }?)
}

/// A home kept each private directory under a digest of its path, and mounted it from there.
pub(super) fn move_private_directories(
    home: &Path,
    share: &mut Share,
    place: &Place,
    fillable: &[Fillable],
) -> Result<()> {
    let covers = home.join("covers");
    if !covers.exists() {
        return Ok(());
    }
    let directories =
        share.side.known.index.iter().filter(|(.., node)| node.is_directory()).map(|(above, name, _)| above.join(name));
    let named = directories
        .chain([RelPath::default()])
        .flat_map(|above| directories::names().chain(["build"]).map(move |name| above.join(name)));
    let present = share.left_out().map(|(path, ..)| path.clone());
    for path in Vec::from_iter(named.chain(present).chain(share.rules.patterns.named_private())) {
        let old = covers.join("private").join(format!("{:.16}", Hash::of(path.as_bytes()).to_string()));
        if !files::children(&old).is_empty() && share.shown(&path).is_none_or(|node| matches!(node, Node::LeftOut(_))) {
            files::create_open(&home.join(&place.source), path.as_path())?;
            fs::rename(&old, path.within(&home.join(&place.source)))?;
            let installed = fillable.iter().find(|directory| directory.path == path).and_then(Fillable::last_install);
            share.filled.extend(installed.map(|installed| (path, installed)));
        }
    }
    Ok(files::remove_tree(&covers)?)
}
