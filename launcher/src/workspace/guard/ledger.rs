//! How the guarded files were before any sandbox could change them. All sandboxes share it, so that none takes what
//! another has planted for the way things were. It is on disk, so that it outlasts a crash.

use super::{
    checkouts::{self, Versions},
    files::{Content, Kind},
    scope::Scope,
};
use crate::{
    host::{Host, files::create_private, say},
    state::store::{self, Lock, NewerVersion, Stored},
};
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

#[derive(Default, Serialize, Deserialize)]
pub struct Ledger {
    pub sessions: BTreeMap<String, Scope>,
    /// Blobs that were first committed to a guarded path while a sandbox ran. No later checkout vouches for them.
    pub from_sandboxes: BTreeSet<String>,
    /// Sessions whose new commits git could not list. Those are looked for at the repository's next session.
    unread: Vec<Scope>,
    /// For each path, its kind and the hash under which its bytes are kept.
    baseline: BTreeMap<PathBuf, (Kind, String)>,
    #[serde(skip)]
    directory: PathBuf,
    #[serde(skip)]
    has_changed: bool,
    #[serde(skip)]
    _lock: Option<Lock>,
}

impl Stored for Ledger {
    const VERSION: u64 = 3;

    /// What version 3 has added to a scope has defaults.
    fn migrate(_version: u64, fields: &mut serde_json::Map<String, serde_json::Value>) {
        fields.entry("unread").or_insert(serde_json::json!([]));
    }
}

impl Ledger {
    pub fn lock(host: &Host) -> Result<Self> {
        let directory = host.state.join("guarded");
        create_private(&directory.join("content"))?;
        let (lock, file) = (Lock::wait(&directory)?, directory.join("ledger.json"));
        let ledger = match store::load(&file) {
            Ok(ledger) => ledger.unwrap_or_default(),
            Err(error) if error.is::<NewerVersion>() || error.is::<std::io::Error>() => return Err(error),
            Err(error) => {
                fs::rename(&file, file.with_extension("damaged"))?;
                say(&format!(
                    "{error:#}. yolo has begun a new one. If a session was running when that happened, look through its \
                     project's .git/config, .git/hooks and .claude yourself"
                ));
                Self::default()
            }
        };
        Ok(Self { directory, _lock: Some(lock), ..ledger })
    }

    pub fn save(&self) -> Result<()> {
        store::save(&self.directory.join("ledger.json"), self)
    }

    pub fn save_if_changed(&self) -> Result<()> {
        if self.has_changed { self.save() } else { Ok(()) }
    }

    /// Holds on to some of the disk, so that the guard can still work once an agent has filled the rest.
    pub fn keep_room(&self) {
        let reserve = self.directory.join("reserve");
        if !reserve.exists() {
            // Zeros would take no room on a file system that compresses. Where there is no room, none can be kept.
            let _ = fs::write(reserve, std::iter::repeat_with(|| fastrand::u8(..)).take(1 << 20).collect::<Vec<_>>());
        }
    }

    pub fn free_room(&self) {
        // It may have been freed already.
        let _ = fs::remove_file(self.directory.join("reserve"));
    }

    pub fn is_as(&self, path: &Path, now: Option<&Content>) -> bool {
        self.baseline.get(&key(path)) == now.map(summary).as_ref()
    }

    pub fn relocate(&mut self, from: &Path, to: &Path) {
        self.sessions.values_mut().chain(&mut self.unread).for_each(|scope| scope.relocate(from, to));
        let (from, to) = (key(from), key(to));
        let (moved, others): (BTreeMap<_, _>, _) =
            std::mem::take(&mut self.baseline).into_iter().partition(|(path, _)| path.starts_with(&from));
        self.baseline = others;
        self.baseline.extend(
            moved
                .into_iter()
                .map(|(path, how)| (to.iter().chain(path.iter().skip(from.iter().count())).collect(), how)),
        );
    }

    pub fn before(&self, path: &Path) -> Result<Option<Content>> {
        let read = |(kind, hash): &(Kind, String)| {
            let bytes = fs::read(self.directory.join("content").join(hash)).context("its earlier content is lost")?;
            let content = Content { kind: *kind, bytes };
            anyhow::ensure!(summary(&content).1 == *hash, "its earlier content is damaged");
            Ok(content)
        };
        self.baseline.get(&key(path)).map(read).transpose()
    }

    /// Makes `content` the way that `path` should be.
    pub fn set(&mut self, path: &Path, content: Option<&Content>) -> Result<()> {
        self.has_changed = true;
        let Some(content) = content else {
            self.baseline.remove(&key(path));
            return Ok(());
        };
        let summary = summary(content);
        let kept = self.directory.join("content").join(&summary.1);
        if !fs::read(&kept).is_ok_and(|bytes| bytes == content.bytes) {
            store::write_quickly(&kept, &content.bytes)?;
        }
        self.baseline.insert(key(path), summary);
        Ok(())
    }

    /// The versions that a checkout in `scope` may write with no question: none, if any may be a sandbox's.
    pub fn trusted_versions(&mut self, scope: &Scope, known: Option<Versions>) -> Option<Versions> {
        let is_same_repository = |other: &Scope| other.git == scope.git || other.set_aside == scope.set_aside;
        let versions =
            if self.unread.iter().any(is_same_repository) { checkouts::versions(scope).ok()? } else { known? };
        for earlier in self.unread.extract_if(.., |earlier| is_same_repository(earlier)) {
            self.from_sandboxes.extend(checkouts::new_blobs(&earlier.versions, &versions));
        }
        for running in self.sessions.values().filter(|running| is_same_repository(running)) {
            self.from_sandboxes.extend(checkouts::new_blobs(&running.versions, &versions));
        }
        Some(versions)
    }

    /// Records what has been committed to a guarded path since `scope` was surveyed.
    pub fn note_new_commits(&mut self, scope: Scope) {
        match checkouts::versions(&scope) {
            Ok(versions) => self.from_sandboxes.extend(checkouts::new_blobs(&scope.versions, &versions)),
            Err(_) if self.unread.iter().any(|earlier| earlier.set_aside == scope.set_aside) => {}
            Err(_) => self.unread.push(scope),
        }
    }

    pub fn forget_unguarded(&mut self) {
        let copies = self.sessions.values().flat_map(|scope| &scope.covers).map(|cover| &cover.source);
        let roots: Vec<_> =
            self.sessions.values().flat_map(|scope| &scope.roots).chain(copies).map(|root| key(root)).collect();
        self.baseline.retain(|path, _| roots.iter().any(|root| path.starts_with(root)));
        let in_use: BTreeSet<std::ffi::OsString> = self.baseline.values().map(|(_, hash)| hash.into()).collect();
        for entry in fs::read_dir(self.directory.join("content")).into_iter().flatten().flatten() {
            if !in_use.contains(&entry.file_name()) {
                let _ = fs::remove_file(entry.path());
            }
        }
    }
}

/// JSON has no room for a name that is not UTF-8.
fn key(path: &Path) -> PathBuf {
    path.as_os_str().as_bytes().escape_ascii().to_string().into()
}

fn summary(content: &Content) -> (Kind, String) {
    (content.kind, format!("{:x}", Sha256::digest(&content.bytes)))
}
