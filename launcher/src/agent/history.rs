//! One project's transcripts, shared so that `--resume` works both ways.

use crate::{
    config::Config,
    host::files,
    spec::{Mount, Part, StartupFile},
};
use anyhow::Result;
use std::path::{Path, PathBuf};
use yolo_protocol::Step;

pub struct History {
    pub on_host: PathBuf,
    /// All directories and worktrees of a repository have the same.
    memory: PathBuf,
}

impl History {
    pub fn of(Config { host, project, .. }: &Config) -> Self {
        let of = |path: &Path| host.claude.join("projects").join(slug(&path.to_string_lossy()));
        Self { on_host: of(&project.directory), memory: of(project.main_worktree()).join("memory") }
    }

    /// `memory/` goes into the prompts of the host's Claude, so the sandbox has its own in that place, which is kept in
    /// `home`. The host's files replace the sandbox's where they are newer.
    pub fn part(&self, home: &Path) -> Part {
        let mounts = [Mount { target: self.on_host.join("memory"), ..self.own_memory(home) }, self.own_memory(home)];
        let mut part = Part::of_mounts(mounts);
        for file in files::children(&self.memory).into_iter().filter(|path| path.is_file() && !path.is_symlink()) {
            part.files.push(StartupFile::copy(Path::new("memory").join(file.file_name().unwrap_or_default()), file));
        }
        part.steps.push(Step::Copy {
            from: StartupFile::path("memory"),
            to: self.memory.clone(),
            keep_newer: true,
            except: Vec::new(),
        });
        part
    }

    pub fn own_memory(&self, home: &Path) -> Mount {
        Mount { source: home.join("memory"), target: self.memory.clone(), writable: true }
    }

    pub fn prepare(&self) -> Result<()> {
        files::create_private(&self.on_host)
    }
}

/// The name that Claude Code gives the history directory of the project at `path`.
fn slug(path: &str) -> String {
    const MAX: usize = 200;
    let keep = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric).map_or('-', char::from);
    let slug: String = path.encode_utf16().map(keep).collect();
    if slug.len() <= MAX {
        return slug;
    }
    let hash = path.encode_utf16().fold(0i32, |hash, unit| hash.wrapping_mul(31).wrapping_add(unit.into()));
    let places = std::iter::successors(Some(hash.unsigned_abs()), |rest| (*rest >= 36).then_some(rest / 36));
    let base36: Vec<_> = places.filter_map(|rest| char::from_digit(rest % 36, 36)).collect();
    format!("{}-{}", &slug[..MAX], base36.iter().rev().collect::<String>())
}
