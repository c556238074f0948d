//! Reads a repository's facts.

use super::{
    facts::{Facts, HEADS, Key, Kind, NAMESPACES, Operation, OwnFile, is_id},
    repository::Repository,
};
use crate::path::RelPath;
use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice, ByteVec};
use std::{fs, path::Path};

/// The settings that run nothing and send nothing anywhere. `*` is any subsection, or else any key.
const INERT: &str = "
    core.logallrefupdates core.autocrlf core.eol core.safecrlf core.quotepath core.longpaths core.whitespace core.abbrev
    core.filemode user.name user.email init.defaultbranch
    branch.*.rebase branch.*.description branch.*.vscode-merge-base branch.*.gh-merge-base
    branch.*.github-pr-owner-number branch.*.github-pr-base-branch remote.*.gh-resolved
    remote.*.tagopt remote.*.prune submodule.active submodule.*.active submodule.*.branch
    pull.rebase pull.ff push.default push.autosetupremote fetch.prune merge.conflictstyle merge.ff rebase.autosquash
    rebase.autostash rebase.updaterefs diff.algorithm diff.renames commit.gpgsign commit.verbose tag.gpgsign gc.auto
    lfs.repositoryformatversion lfs.*.access lfs.*.locksverify color.* advice.* rerere.* status.*";

/// The other settings that the copy needs. The rest tell of one machine, or may hold a credential, and never cross.
const NEEDED: &str = "
    core.hookspath core.sparsecheckout core.sparsecheckoutcone core.commentchar extensions.partialclone commit.template
    lfs.url lfs.pushurl lfs.fetchinclude lfs.fetchexclude author.* committer.*
    alias.* blame.* branch.* diff.* filter.* log.* merge.* push.* remote.* submodule.* url.*";

const MAX_FILE_BYTES: u64 = 4 << 20;

fn is_listed(list: &str, key: &str) -> bool {
    let (section, rest) = key.split_once('.').unwrap_or_default();
    let shape = rest.rsplit_once('.').map_or(key.to_owned(), |(_, name)| format!("{section}.*.{name}"));
    list.split_whitespace().any(|listed| listed == shape || listed.strip_suffix(".*") == Some(section))
}

pub fn is_inert_setting(key: &str) -> bool {
    is_listed(INERT, key)
}

/// One line of git's configuration.
pub(super) struct Setting {
    pub is_own: bool,
    pub key: String,
    pub value: String,
}

impl Repository {
    /// `main` is the checkout that this is a worktree of, if that crosses too.
    pub fn facts(&self, main: Option<&RelPath>) -> Result<Facts> {
        let ((index, settings), (heads, refs)) = rayon::join(
            || rayon::join(|| self.index(), || self.settings()),
            || rayon::join(|| self.heads(), || self.refs()),
        );
        let (mut facts, settings, mut refs) = (index?, settings?, refs?);
        facts.extend(heads?);
        // One that is too large is carried on only where it is.
        facts.extend(self.operation().unwrap_or_default().value().map(|value| (Key::Operation, value)));
        if main.is_some() {
            refs.retain(|key, _| matches!(key, Key::Ref(name) if name.starts_with("refs/rewritten/")));
        } else {
            facts.extend(setting_facts(&settings));
        }
        facts.extend(refs);
        for file in OwnFile::ALL.into_iter().filter(|file| main.is_none() || *file == OwnFile::SparseCheckout) {
            facts.extend(read_file(&self.place_of(file))?.map(|text| (Key::File(file), text)));
        }
        let is_sha256 = settings.iter().any(|it| it.key == "extensions.objectformat" && it.value == "sha256");
        let kind = main.cloned().map_or(if is_sha256 { Kind::Sha256 } else { Kind::Sha1 }, Kind::WorktreeOf);
        facts.insert(Key::Repository, kind.value());
        facts.retain(|key, value| matches!(key, Key::Index(_)) || key.is_valid(Some(value)));
        Ok(facts)
    }

    pub(super) fn index(&self) -> Result<Facts> {
        let listing = self.ask(&["ls-files", "--stage", "-t", "-z"], b"")?;
        let mut facts = Vec::<(Key, BString)>::new();
        for (entry, path) in listing.split_str("\0").filter_map(|line| Some(line.split_at(line.find_byte(b'\t')?))) {
            let Some(key) = RelPath::new(&path[1..]).map(Key::Index) else { continue };
            let line = [if entry.starts_with(b"S") { b"S" } else { b"H" }, &entry[1..], b"\n"].concat();
            match facts.last_mut() {
                Some((last, value)) if *last == key => value.push_str(line),
                _ => facts.push((key, line.into())),
            }
        }
        self.mark_intents_to_add(&mut facts)?;
        Ok(Facts::from_iter(facts))
    }

    /// Such an entry looks like an empty file, but a comparison with a tree passes over it.
    fn mark_intents_to_add(&self, facts: &mut [(Key, BString)]) -> Result<()> {
        // The empty blob and the empty tree, under SHA-1 and under SHA-256.
        const EMPTY: [[&str; 2]; 2] = [
            ["e69de29bb2d1d6434b8b29ae775ad8c2e48c5391", "4b825dc642cb6eb9a060e54bf8d69288fbee4904"],
            [
                "473a0f4c3be8a93681a267e3b1e9a7dcda1185436fe141f7749120a303721813",
                "6ef19b41225c5369f1c104d45d8d85efa9b057b53b14b4b9b939dd74decc5321",
            ],
        ];
        for [blob, tree] in EMPTY {
            let ending = format!(" {blob} 0\n");
            let is_empty = |value: &[u8]| value.starts_with(b"H") && value.ends_with(ending.as_bytes());
            let empty: Vec<_> = facts.iter_mut().filter(|(_, value)| is_empty(value)).collect();
            if empty.is_empty() {
                continue;
            }
            let list = ["diff-index", "--cached", "--ita-invisible-in-index", "--name-only", "-z", tree];
            let added = self.ask(&list, b"")?;
            let added: std::collections::HashSet<_> = added.split_str("\0").collect();
            for (key, value) in empty {
                if matches!(key, Key::Index(path) if !added.contains(path.as_bytes())) {
                    value[0] = b'N';
                }
            }
        }
        Ok(())
    }

    pub(super) fn heads(&self) -> Result<Facts> {
        let found = self.ask(&["cat-file", "--batch-check=%(objectname)"], (HEADS.join("\n") + "\n").as_bytes())?;
        let pairs = HEADS.iter().zip(found.lines()).filter(|(_, id)| is_id(id));
        let mut facts: Facts = pairs.map(|(name, id)| (Key::Ref((*name).to_owned()), id.into())).collect();
        let head = Key::Ref("HEAD".to_owned());
        match self.ask(&["symbolic-ref", "--quiet", "HEAD"], b"") {
            Ok(branch) => drop(facts.insert(head, [b"ref: ", branch.trim_ascii_end()].concat().into())),
            Err(error) => ensure!(facts.contains_key(&head), error),
        }
        Ok(facts)
    }

    /// With the stashes.
    fn refs(&self) -> Result<Facts> {
        let format = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)";
        let listing = self.ask(&[&["for-each-ref", format, "refs/stash"][..], &NAMESPACES].concat(), b"")?;
        let pairs = listing.lines().filter_map(|line| line.to_str().ok()?.split_once(' '));
        let mut facts: Facts = pairs.map(|(name, value)| (Key::Ref(name.to_owned()), value.into())).collect();
        if facts.remove(&Key::Ref("refs/stash".to_owned())).is_some() {
            facts.extend(self.stashes()?.map(|value| (Key::Stashes, value)));
        }
        Ok(facts)
    }

    pub(crate) fn stashes(&self) -> Result<Option<BString>> {
        let list =
            ["log", "--walk-reflogs", "--no-show-signature", "--ignore-missing", "--format=%H %gs", "refs/stash", "--"];
        let lines: Vec<_> = self.ask(&list, b"")?.lines_with_terminator().rev().flatten().copied().collect();
        Ok(Some(lines.into()).filter(|lines: &BString| !lines.is_empty()))
    }

    /// Those of every scope.
    pub(super) fn settings(&self) -> Result<Vec<Setting>> {
        let listing = self.ask(&["config", "--list", "--show-scope", "-z"], b"")?;
        let listing = listing.to_str_lossy();
        let fields: Vec<_> = listing.split('\0').collect();
        let setting = |[scope, pair]: &[&str; 2]| {
            let (key, value) = pair.split_once('\n').unwrap_or((pair, "true"));
            Setting { is_own: ["local", "worktree"].contains(scope), key: key.to_owned(), value: value.to_owned() }
        };
        Ok(fields.as_chunks().0.iter().map(setting).collect())
    }

    pub(super) fn operation(&self) -> Result<Operation> {
        let mut names = Vec::from(Operation::FILES.map(str::to_owned));
        for directory in Operation::DIRECTORIES {
            let entries = fs::read_dir(self.own.join(directory)).into_iter().flatten().flatten();
            names.extend(entries.map(|entry| format!("{directory}/{}", entry.file_name().display())));
        }
        let mut operation = Operation::default();
        for name in names.into_iter().filter(|name| Operation::is_name(name)) {
            operation.0.extend(read_file(&self.own.join(&name))?.map(|text| (name, text)));
            let size: usize = operation.0.values().map(|text| text.len()).sum();
            ensure!(size as u64 <= MAX_FILE_BYTES, "its unfinished rebase has files of over 4 MiB");
        }
        Ok(operation)
    }
}

pub(super) fn setting_facts(settings: &[Setting]) -> Facts {
    let mut facts = Facts::new();
    for Setting { key, value, .. } in settings.iter().filter(|setting| setting.is_own) {
        if is_listed(INERT, key) || is_listed(NEEDED, key) {
            facts.entry(Key::Setting(key.clone())).or_default().push_str([value, "\0"].concat());
        }
    }
    facts
}

/// A link is passed over, since it could lead to a secret.
pub(super) fn read_file(path: &Path) -> Result<Option<BString>> {
    let Some(found) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) else { return Ok(None) };
    ensure!(found.len() <= MAX_FILE_BYTES, "{path:?} has over 4 MiB");
    Ok(Some(fs::read(path)?.into()))
}
