//! Fills the copy's private directories from the host's as a session starts, if the host has installed anew.

use super::{copy_end::CopyEnd, mask, share::Share};
use crate::{
    host::{files, progress},
    spec::{Part, StartupFile},
    state::objects::Hash,
};
use anyhow::Result;
use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::{ffi::OsStringExt, fs::MetadataExt},
    path::{Path, PathBuf},
};
use walkdir::{DirEntry, WalkDir};
use yolo_protocol::{NEW_COPY_MARK, Step};
use yolo_sync::{
    Node, RelPath, Why,
    git::Key,
    messages::{Purpose, Request},
    write::Change,
};
use yolo_tools::directories::{self, Fill, LOCK_FILES};

pub struct Fillable {
    pub path: RelPath,
    source: PathBuf,
    /// A directory that only the user's patterns make private has none.
    fill: Option<Fill>,
}

pub fn find(share: &Share) -> Vec<Fillable> {
    let mut all = Vec::new();
    for path in share.left_out_on_host(Why::Private) {
        let source = share.absolute(path);
        let by_content = || {
            let children = files::children(&source);
            directories::by_content(
                path.name(),
                &Vec::from_iter(children.iter().filter_map(|it| Some(it.file_name()?.as_encoded_bytes()))),
            )
        };
        let fill = directories::by_name(path.as_bytes(), |name| share.absolute(&path.parent().join(name)).exists())
            .or_else(by_content);
        if fill != Some(Fill::Empty) && yolo_sync::folded(path.name()) != ".git" {
            all.push(Fillable { path: path.clone(), source, fill });
        }
    }
    for checkout in share.side.known.repositories.checkouts() {
        let Some(source) = share.repository(checkout).ok().map(|repository| repository.common.join("hooks")) else {
            continue;
        };
        let has_hook =
            files::children(&source).iter().any(|hook| hook.extension().is_none_or(|ending| ending != "sample"));
        if has_hook && share.main_checkout(checkout) == *checkout {
            all.push(Fillable { path: checkout.join(".git/hooks"), source, fill: Some(Fill::Hooks) });
        }
    }
    all
}

/// What makes each new copy work in the sandbox.
pub fn part(share: &Share, all: &[Fillable]) -> Part {
    let with_args = |Fillable { path, fill, .. }: &Fillable| {
        let is_its = |(file, _, kind, _): &&(&str, _, Fill, _)| {
            Some(*kind) == *fill && share.absolute(&path.parent().join(file)).exists()
        };
        let (place, install) = (share.absolute(path), LOCK_FILES.iter().find(is_its).map_or("", |row| row.3));
        let args = [fill.as_ref()?.name(), place.to_str()?, install].map(str::to_owned);
        Some((place, args.into()))
    };
    let directories: Vec<_> = all.iter().filter_map(with_args).collect();
    if directories.is_empty() {
        return Part::default();
    }
    let files = vec![StartupFile::text("fill.sh", include_str!("../../../images/fill.sh"))];
    Part { files, steps: vec![Step::Repair { script: StartupFile::path("fill.sh"), directories }], ..Part::default() }
}

impl Fillable {
    /// Something that changes when the host installs there. It is `None` if there is nothing to copy.
    pub fn last_install(&self) -> Option<Hash> {
        // Each package manager for Node writes a file at the top. Python's are known by their directories.
        let depth = if self.fill == Some(Fill::Python) { 4 } else { 1 };
        // Tools keep their caches in such directories too.
        let is_cache = |entry: &DirEntry| {
            let name = entry.file_name().as_encoded_bytes();
            entry.depth() > 0 && entry.file_type().is_dir() && (name.starts_with(b".") || name == b"__pycache__")
        };
        let all = WalkDir::new(&self.source).follow_root_links(false).max_depth(depth).sort_by_file_name().into_iter();
        let mark = |entry: DirEntry| {
            let time = Some(&entry)
                .filter(|it| !it.file_type().is_dir())
                .and_then(|it| it.metadata().ok())
                .map(|it| (it.ctime(), it.ctime_nsec()));
            (entry.depth() > 0 || entry.path_is_symlink())
                .then(|| format!("{:?} {time:?}", entry.path().strip_prefix(&self.source)))
        };
        let marks: String = all.filter_entry(|entry| !is_cache(entry)).flatten().filter_map(mark).collect();
        (!marks.is_empty()).then(|| Hash::of(marks.as_bytes()))
    }

    fn is_in_copy(&self, share: &Share) -> bool {
        self.path.parent().name() == b".git" || share.in_copy(&self.path).is_some()
    }

    fn has_place_in_copy(&self, share: &Share) -> bool {
        let above = self.path.parent();
        let has_repository = || share.differing_fact(&above.parent(), &Key::Repository).is_none();
        if above.name() == b".git" { has_repository() } else { share.has_directory_in_copy(&above) }
    }
}

/// Directories, each with its `last_install`.
pub type Installed = Vec<(Fillable, Hash)>;

/// Returns what the user is to be told.
pub fn fill(share: &mut Share, number: usize, copy: &mut CopyEnd, all: Installed) -> Result<Vec<String>> {
    let mut problems = Vec::new();
    for (directory, installed) in all {
        if (share.filled.get(&directory.path) == Some(&installed) && directory.is_in_copy(share))
            || !directory.has_place_in_copy(share)
        {
            continue;
        }
        // Half a copy must not pass for a whole one after a crash.
        if share.filled.remove(&directory.path).is_some() {
            share.save(None)?;
        }
        let count = send(share, number, copy, &directory)?;
        match copy.confirm(count)?.into_iter().next() {
            Some((path, cause)) => problems.push(format!("can't copy {path:?} for the sandbox: {cause}")),
            None => share.filled.extend([(directory.path, installed)]),
        }
        share.is_unsaved = true;
    }
    Ok(problems)
}

type Content<'a> = &'a mut dyn FnMut(&mut dyn Write) -> io::Result<()>;

/// Returns how many writes it has asked for.
fn send(
    share: &Share,
    number: usize,
    copy: &mut CopyEnd,
    Fillable { path: top, source, fill }: &Fillable,
) -> io::Result<usize> {
    let mut count = 0;
    let mut write = |change: Change, content: Option<Content<'_>>| {
        count += 1;
        copy.link.send(&Request::Write { share: number, changes: vec![change], purpose: Purpose::FillPrivate })?;
        content.map_or(Ok(()), |content| copy.link.send_content(content))
    };
    write(Change::new(top.clone(), Some(Node::LeftOut(Why::Private)), None), None)?;
    let place = |entry: &DirEntry| top.join(RelPath::between(source, entry.path()).unwrap_or_default());
    let is_shown = |entry: &DirEntry| {
        let patterns = &share.rules.patterns;
        let is_hidden = || patterns.is_hidden(&share.absolute(&place(entry)), entry.file_type().is_dir());
        entry.file_name() != ".git" && (patterns.leave_nothing_out() || !is_hidden())
    };
    let all: Vec<_> =
        WalkDir::new(source).follow_root_links(false).into_iter().filter_entry(is_shown).flatten().collect();
    let bar = progress("copying dependencies for the sandbox", all.len() as u64 * 4096);
    for entry in all {
        bar.inc(4096);
        let new = |node| Change::new(place(&entry), None, Some(node));
        if entry.file_type().is_dir() {
            write(new(Node::Directory { mode: 0o755 }), None)?;
        } else if let Some(target) = entry.path_is_symlink().then(|| fs::read_link(entry.path()).ok()).flatten() {
            write(new(Node::Link { target: target.into_os_string().into_vec().into() }), None)?;
        // The host's tools can't use a file that the user can't read, either.
        } else if let Some(Ok(mut file)) = entry.file_type().is_file().then(|| File::open(entry.path())) {
            let found = file.metadata()?;
            let node = file_node(
                (found.mode() & 0o777 | 0o400) as u16,
                found.len(),
                found.mtime() * 1_000_000_000 + found.mtime_nsec(),
            );
            let is_users_script =
                top.parent().name() == b".git" || (*fill == Some(Fill::Python) && entry.file_name() == "activate");
            let may_have_secrets = found.len() <= mask::MAX_BYTES
                && (is_users_script || mask::may_be_in_path(entry.file_name().as_encoded_bytes()));
            write(
                new(node),
                Some(&mut |to| match may_have_secrets {
                    true => read_masked(share, entry.path()).and_then(|text| to.write_all(&text)),
                    false => io::copy(&mut file, to).map(drop),
                }),
            )?;
        }
    }
    if fill.is_some() && !source.is_symlink() {
        write(Change::new(top.join(NEW_COPY_MARK), None, Some(file_node(0o644, 0, 0))), Some(&mut |_| Ok(())))?;
    }
    Ok(count)
}

/// Neither side keeps track of a private file, so its digest does not matter.
fn file_node(mode: u16, size: u64, modified: i64) -> Node {
    Node::File { mode, size, modified, content: Hash::of(b"") }
}

fn read_masked(share: &Share, path: &Path) -> io::Result<Vec<u8>> {
    fs::read(path).map(|text| share.rules.patterns.masker.mask(&text).unwrap_or(text))
}
