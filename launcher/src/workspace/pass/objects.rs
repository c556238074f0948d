//! Carries the objects that facts need, and the large files of Git LFS that those point to.

use super::state::{EarlyPack, Lane, Pack, Session};
use crate::{
    host::{bounded, git},
    state::objects::Hash,
    workspace::{
        copy_end::{CopyEnd, Outcome},
        revisions::{self, lines},
        share::Share,
    },
};
use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};
use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, Read, Seek},
    path::Path,
    thread,
    time::Duration,
};
use tempfile::TempDir;
use yolo_sync::{
    RelPath,
    git::{FactChange, Facts, Key, OwnFile, Repository, is_id, large_file_name, run},
    messages::GitTask,
};

/// Old commits of well-known projects have these flaws, which harm no one.
const STRICT: &str =
    "--strict=badTimezone=ignore,zeroPaddedFilemode=ignore,missingSpaceBeforeDate=ignore,missingTaggerEntry=ignore";

fn wanted_by<'a>(changes: impl IntoIterator<Item = &'a FactChange>) -> Vec<u8> {
    lines("", BTreeSet::from_iter(changes.into_iter().flat_map(|change| revisions::of(&change.key, &change.after))))
}

/// A line for each object that `changes` need, and that `repository` does not have.
pub fn lacking<'a>(repository: &Repository, changes: impl IntoIterator<Item = &'a FactChange>) -> Result<BString> {
    let wanted = wanted_by(changes);
    if wanted.is_empty() { Ok(BString::default()) } else { repository.lacking(&wanted) }
}

/// The commits that one side is known to have. Tags are left out, since there may be thousands.
fn commits_of(share: &Share, checkout: &RelPath, is_of_copy: bool) -> BTreeSet<BString> {
    let mut commits = BTreeSet::new();
    for checkout in BTreeSet::from([checkout.clone(), share.main_checkout(checkout)]) {
        let refs = share
            .host_facts(&checkout)
            .into_iter()
            .flat_map(|facts| facts.range(Key::Ref(String::new())..Key::Ref("refs/tags/".into())));
        for (key, on_host) in refs {
            let differing = share.differing_fact(&checkout, key).filter(|_| is_of_copy);
            commits.extend(
                differing.map_or(Some(on_host), |versions| versions.agreed.as_ref()).filter(|id| is_id(id)).cloned(),
            );
        }
    }
    commits
}

pub fn is_partial(facts: Option<&Facts>) -> bool {
    let names = facts.into_iter().flat_map(|facts| facts.range(Key::Setting(String::new())..));
    let mut names = names.map_while(|(key, _)| if let Key::Setting(name) = key { Some(name) } else { None });
    names.any(|name| name.ends_with(".promisor") || name == "extensions.partialclone")
}

/// There is none unless the copy lacks the share's own repository.
pub fn start_early_pack(session: &Session, share: &Share) -> Option<EarlyPack> {
    let top = RelPath::default();
    share.differing_fact(&top, &Key::Repository).filter(|it| it.copy.is_none())?;
    let facts = share.host_facts(&top)?;
    let wanted = lines("", BTreeSet::from_iter(facts.iter().flat_map(|(key, value)| key.objects(value))));
    let (repository, directory) = (share.repository(&top).ok()?, session.copy.temp_directory().ok()?);
    let (revisions, is_partial) = (wanted.clone(), is_partial(Some(facts)));
    Some((wanted, thread::spawn(move || pack_with_index(&repository, is_partial, &revisions, directory))))
}

/// Gives the copy what it needs for the host's `changes`. A repository that `is_new` has nothing yet.
pub fn send(
    lane: &Lane,
    session: &mut Session,
    checkout: &RelPath,
    changes: &[FactChange],
    is_new: bool,
) -> Outcome<()> {
    let (share, to, mut wanted) = (&lane.share, (lane.number, checkout), wanted_by(changes));
    if !is_new && !wanted.is_empty() {
        let lacking = match session.copy.ask_git(to, GitTask::Lacking, &wanted[..])? {
            Ok(lacking) => lacking,
            Err(error) => return Ok(Err(error)),
        };
        // The copy could name any object of the host's.
        let lacking: BTreeSet<_> = lacking.lines_with_terminator().collect();
        wanted = wanted.lines_with_terminator().filter(|line| lacking.contains(line)).flatten().copied().collect();
    }
    // Once a shallow clone is deepened, the copy lacks what is behind its commits.
    if changes.iter().any(|change| change.key == Key::File(OwnFile::Shallow) && change.before.is_some()) {
        wanted.extend(lines("", commits_of(share, checkout, false)));
    } else if wanted.is_empty() {
        return Ok(Ok(()));
    } else {
        wanted.extend(lines("^", commits_of(share, checkout, true)));
    }
    let pack = match session.early_pack.take_if(|(revisions, _)| checkout.is_top() && *revisions == wanted) {
        Some((_, early)) => early.join().expect("it does not panic"),
        None => {
            let (directory, main) = (session.copy.temp_directory()?, share.host_facts(&share.main_checkout(checkout)));
            share.repository(checkout).and_then(|it| pack_with_index(&it, is_partial(main), &wanted, directory))
        }
    };
    match pack {
        Ok(pack) => send_pack(&mut session.copy, to, pack),
        Err(error) => Ok(Err(error)),
    }
}

pub fn send_pack(copy: &mut CopyEnd, to: (usize, &RelPath), (files, _directory): Pack) -> Outcome<()> {
    for (name, file) in files.into_iter().filter_map(|(name, path)| Some((RelPath::new(name)?, File::open(path).ok()?)))
    {
        if let Err(error) = copy.ask_git(to, GitTask::Store(name), file)? {
            return Ok(Err(error));
        }
    }
    Ok(Ok(()))
}

/// With the pack's index among its files, the copy need not read the pack.
pub fn pack_with_index(
    repository: &Repository,
    is_partial: bool,
    revisions: &[u8],
    temporary: TempDir,
) -> Result<Pack> {
    let (objects, directory) = (repository.reachable(revisions)?, temporary.path());
    if objects.is_empty() {
        return Ok((Vec::new(), temporary));
    }
    // Git writes a pack among its own objects first, so it gets a directory of those that is not the user's.
    ["info", "pack"].iter().try_for_each(|name| fs::create_dir(directory.join(name)))?;
    fs::write(directory.join("info/alternates"), repository.common.join("objects").as_os_str().as_encoded_bytes())?;
    let mut pack = repository.git(&["pack-objects", "--quiet", "--delta-base-offset", "--window=0", "--compression=1"]);
    let names = run(pack.env("GIT_OBJECT_DIRECTORY", directory).arg(directory.join("pack/pack")), &objects)?;

    let mut files = Vec::new();
    let store = repository.large_file_store();
    for (id, _) in store.exists().then(|| repository.large_files_among(&objects)).transpose()?.into_iter().flatten() {
        files.push((format!("lfs/objects/{}", large_file_name(&id)), store.join(large_file_name(&id))));
    }
    for name in names.lines().map(|name| format!("pack/pack-{}", name.as_bstr())) {
        if is_partial {
            fs::write(directory.join(format!("{name}.promisor")), "")?;
        }
        files.extend(
            ["pack", "promisor", "idx"]
                .map(|ending| (format!("objects/{name}.{ending}"), directory.join(format!("{name}.{ending}")))),
        );
    }
    Ok((files, temporary))
}

/// Gets from the copy what the host needs for the agent's `changes`. Git checks each object.
pub fn fetch(lane: &Lane, session: &mut Session, checkout: &RelPath, changes: &[&FactChange]) -> Outcome<()> {
    let share = &lane.share;
    let found = share.repository(checkout).and_then(|it| Ok((lacking(&it, changes.iter().copied())?, it)));
    let (wanted, repository) = match found {
        Ok((wanted, _)) if wanted.is_empty() => return Ok(Ok(())),
        Ok(found) => found,
        Err(error) => return Ok(Err(error)),
    };
    let revisions = [&wanted[..], &lines("^", commits_of(share, checkout, false))].concat();
    let is_partial = is_partial(share.host_facts(&share.main_checkout(checkout)));
    let (from, room) = ((lane.number, checkout), session.room(share));
    let mut left = room;
    let received = receive_pack(&mut session.copy, from, (&repository, is_partial), &revisions, &mut left)?;
    let checked = received.and_then(|()| {
        // An unfinished rebase may have any word that looks like an id, and a partial clone lacks blobs anyway.
        let is_needed = |change: &&&FactChange| {
            change.key != Key::Operation && !(is_partial && matches!(change.key, Key::Index(_)))
        };
        let needed = changes.iter().filter(is_needed).copied();
        ensure!(lacking(&repository, needed)?.is_empty(), "the sandbox lacks an object that it names");
        Ok(())
    });
    let attributes = checkout.join(".gitattributes");
    let uses_lfs = share.side.known.index.get(&attributes).or(share.in_copy(&attributes)).is_some()
        || repository.common.join("lfs").exists();
    let outcome = match checked {
        Ok(()) if uses_lfs => receive_large_files(&mut session.copy, from, &repository, &revisions, &mut left)?,
        checked => checked,
    };
    session.other_bytes += room - left;
    Ok(outcome)
}

/// Adds what `revisions` reach in the copy to the host's `repository`. Its bytes are taken off `room`.
pub fn receive_pack(
    copy: &mut CopyEnd,
    from: (usize, &RelPath),
    (repository, is_partial): (&Repository, bool),
    revisions: &[u8],
    room: &mut u64,
) -> Outcome<()> {
    let mut pack = match copy.temp_file() {
        Ok(pack) => pack,
        Err(error) => return Ok(Err(error.into())),
    };
    Ok(copy.git(from, GitTask::Pack, revisions, (&mut pack, *room))?.and_then(|()| {
        *room -= pack.as_file().metadata()?.len();
        add_pack(repository, pack.reopen()?, is_partial)
    }))
}

/// The same for the large files that those objects point to.
pub fn receive_large_files(
    copy: &mut CopyEnd,
    from: (usize, &RelPath),
    repository: &Repository,
    revisions: &[u8],
    room: &mut u64,
) -> Outcome<()> {
    let large_files = repository.reachable(revisions).and_then(|objects| repository.large_files_among(&objects));
    let Ok(large_files) = large_files else { return Ok(large_files.map(drop)) };
    for (id, size) in large_files {
        let (name, mut draft) = (large_file_name(&id), copy.temp_file()?);
        let place = repository.large_file_store().join(&name);
        if !place.exists() {
            // The agent may not have it either, and then the host's git gets it from the remote.
            let received = copy.git(from, GitTask::ReadLargeFile, name.as_bytes(), (&mut draft, size.min(*room)))?;
            if received.is_ok() && Hash::of_stream(draft.reopen()?)?.0.to_string() == id {
                *room = room.saturating_sub(size);
                if let Err(error) = repository.store(&place, |to| io::copy(&mut draft.reopen()?, to).map(drop)) {
                    return Ok(Err(error.into()));
                }
            }
        }
    }
    Ok(Ok(()))
}

/// Git checks each object, and that all which it names are there, unless the repository `is_partial`.
pub fn add_pack(repository: &Repository, mut pack: File, is_partial: bool) -> Result<()> {
    let mut header = [0; 12];
    pack.read_exact(&mut header).context("that is no pack")?;
    // As git does itself, since many small packs would soon make it repack everything.
    let is_small = u32::from_be_bytes([header[8], header[9], header[10], header[11]]) < 100;
    let mut add = |args: &[&str], most_bytes: &str| {
        pack.rewind()?;
        let mut git = repository.git_as_owner(args);
        bounded::run(git.env("GIT_ALLOC_LIMIT", most_bytes).stdin(pack.try_clone()?), Duration::from_secs(600))
    };
    // A few bytes in a pack can stand for a huge object, so a large one stays packed.
    if is_small && !is_partial && add(&["unpack-objects", "-q", STRICT], "2m").is_ok() {
        return Ok(());
    }
    add(&["index-pack", "--stdin", if is_partial { "--fsck-objects" } else { STRICT }], "2g")
}

/// The commit that each remote says its default branch is at. The agent can't push there, so the user's team has chosen it.
pub fn default_branches(remotes: &[String]) -> Vec<BString> {
    let ask = |url: &String| {
        let mut git = git::command(Path::new("/"));
        git.env("GIT_ALLOW_PROTOCOL", "https:http:ssh:git").args(["ls-remote", "--", url, "HEAD"]);
        // The terminal is the agent's, so nothing may ask for a password.
        git.envs([
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GCM_INTERACTIVE", "never"),
            ("GIT_ASKPASS", "true"),
            ("GIT_SSH_COMMAND", "ssh -o BatchMode=yes"),
        ]);
        let listing = bounded::ask(&mut git, Vec::new(), Duration::from_secs(10), 1 << 20).ok()??;
        listing.lines().find_map(|line| line.strip_suffix(b"\tHEAD").filter(|id| is_id(id)).map(BString::from))
    };
    remotes.iter().take(4).filter_map(ask).collect()
}
