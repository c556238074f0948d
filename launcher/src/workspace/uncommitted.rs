//! The files of a checkout that no commit has, for a branch sandbox to start with. As in a session, what is hidden is
//! left out, and secrets become placeholders.

use super::{links::Links, mask, patterns::Patterns};
use crate::{
    config::Config,
    host::{git, real_path, say},
    spec::Part,
};
use anyhow::{Context, Result, ensure};
use std::{
    ffi::OsStr,
    io::{ErrorKind, Read, Write},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
};
use tar::{Builder, EntryType, Header};
use yolo_sync::{RelPath, Root};

/// The paths are relative to the workspace.
#[derive(Default)]
pub struct Uncommitted {
    /// Those that are changed, new or deleted.
    pub changed: Vec<PathBuf>,
    /// The dotenv and key files that git ignores.
    pub dotenv: Vec<PathBuf>,
    /// What the links with the name of a dotenv file lead to. These paths are absolute.
    behind_dotenv_links: Vec<PathBuf>,
}

impl Uncommitted {
    pub fn find(config: &Config) -> Result<Self> {
        let workspace = &config.project.workspace;
        let rules = Patterns::new(workspace, &config.layers)?;
        let status = ["--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=all"];
        let status = listing(git::without_filters(workspace).args(status).args(["-uall", "--ignored=matching"]))?;
        let status: Vec<_> = status.split(|&byte| byte == 0).filter_map(|line| line.split_at_checked(3)).collect();
        let tracked = listing(git::command(workspace).args(["ls-files", "-z"]))?;

        // What a link leads to gets the treatment of the link's own name.
        let names = tracked.split(|&byte| byte == 0).chain(status.iter().map(|(_, name)| *name));
        let paths = names.map(|name| workspace.join(OsStr::from_bytes(name)));
        let links = paths.filter(|path| (rules.is_hidden(path, true) || may_be_masked(path)) && path.is_symlink());
        let (links, earlier) = (
            links.filter_map(|link| Some((link.clone(), link.canonicalize().ok()?))),
            Links::load(&config.project.state)?,
        );
        let (hidden, masked): (Vec<_>, Vec<_>) =
            links.chain(earlier.iter(workspace)).partition(|(link, target)| rules.is_hidden(link, target.is_dir()));
        let [behind_hidden_links, behind_dotenv_links] =
            [hidden, masked].map(|links| links.into_iter().map(|(_, target)| target).collect::<Vec<_>>());
        let is_hidden = |(up, path): (usize, &Path)| {
            rules.is_hidden(path, up > 0)
                || (path != workspace && behind_hidden_links.iter().any(|target| target == path))
        };

        let mut found = Self { behind_dotenv_links, ..Self::default() };
        for (state, name) in status {
            let path = Path::new(OsStr::from_bytes(name));
            let whole = workspace.join(path);
            if whole.ancestors().take_while(|above| above.starts_with(workspace)).enumerate().any(is_hidden) {
                continue;
            }
            match (state, name.ends_with(b"/")) {
                (b"!! ", false) if found.may_have_secrets(&whole) => found.dotenv.push(path.to_owned()),
                (b"!! ", _) => {}
                (_, true) => say(&format!("{path:?} is a repository of its own, so it is left out")),
                (_, false) => found.changed.push(path.to_owned()),
            }
        }
        Ok(found)
    }

    fn may_have_secrets(&self, whole: &PathBuf) -> bool {
        may_be_masked(whole) || self.behind_dotenv_links.contains(whole)
    }

    /// Writes a tar archive of those `paths` that exist. No link is followed.
    pub fn pack(&self, config: &Config, paths: &[PathBuf], to: impl Write) -> Result<()> {
        let workspace = &config.project.workspace;
        let (rules, mut archive) = (Patterns::new(workspace, &config.layers)?, Builder::new(to));
        for path in paths {
            let whole = workspace.join(path);
            let is_settings = RelPath::between(workspace, &whole).is_some_and(|path| mask::may_apply_to(&path));
            let masker = ((is_settings || self.may_have_secrets(&whole)) && !rules.is_listed_as_shared(&whole))
                .then_some(&rules.masker);
            add(&mut archive, masker, workspace, path).with_context(|| format!("can't read {path:?}"))?;
        }
        Ok(archive.finish()?)
    }
}

fn may_be_masked(path: &Path) -> bool {
    RelPath::between("/".as_ref(), path).is_some_and(|path| mask::may_apply_to(&RelPath::default().join(path.name())))
}

/// A path need not be UTF-8.
fn listing(git: &mut Command) -> Result<Vec<u8>> {
    let output = git.output()?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

fn add(archive: &mut Builder<impl Write>, masker: Option<&mask::Masker>, workspace: &Path, path: &Path) -> Result<()> {
    let (root, whole) = (Root::open(workspace)?, workspace.join(path));
    let inside = RelPath::between(workspace, &whole).context("it is outside the workspace")?;
    let metadata = match root.directory(&inside.parent()).and_then(|_| whole.symlink_metadata()) {
        Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => return Ok(()),
        // A link has taken the place of a directory above it.
        Err(error) if error.raw_os_error() == Some(nix::libc::ELOOP) => return Ok(()),
        found => found?,
    };
    let mut header = Header::new_gnu();
    header.set_mode(if metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 });
    header.set_size(0);
    if metadata.is_symlink() {
        header.set_entry_type(EntryType::Symlink);
        archive.append_link(&mut header, path, whole.read_link()?)?;
    } else if metadata.is_file() {
        let mut file = root.file(&inside)?.take(metadata.len());
        if let Some(masker) = masker.filter(|_| metadata.len() <= mask::MAX_BYTES) {
            let mut text = Vec::new();
            file.read_to_end(&mut text)?;
            let text = masker.mask(&text).unwrap_or(text);
            header.set_size(text.len() as u64);
            archive.append_data(&mut header, path, &text[..])?;
        } else {
            header.set_size(metadata.len());
            archive.append_data(&mut header, path, &mut file)?;
            ensure!(file.limit() == 0, "it is being written");
        }
    }
    Ok(())
}

/// The credentials that these files of the workspace have now, for the proxy to hold. A link counts if it
/// stays in the workspace.
pub fn credentials(config: &Config, dotenv: &[PathBuf]) -> Result<Part> {
    let workspace = &config.project.workspace;
    let read = |path: &PathBuf| {
        let (inside, mut text) = (RelPath::between(workspace, &real_path(&workspace.join(path)))?, Vec::new());
        Root::open(workspace)
            .and_then(|root| root.file(&inside)?.take(mask::MAX_BYTES).read_to_end(&mut text))
            .ok()
            .map(|_| text)
    };
    let texts: Vec<_> = dotenv.iter().filter_map(read).collect();
    Ok(Part { secrets: mask::Masker::new(&config.layers).credentials_in(&texts, config)?, ..Part::default() })
}
