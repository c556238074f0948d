//! Finds what an agent has written beside the workspace. That lands in the sandbox's home, where no one would look.

use crate::{config::Config, host::files, spec::Mount};
use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};
use walkdir::WalkDir;

/// A line for each such file or directory that was made since `start`. `home` is where the host keeps the sandbox's
/// home directory. An incognito session's is about to be dropped, so there they are moved to the project's state.
pub fn lines(config: &Config, sandbox: &str, home: &Path, mounts: &[Mount], start: SystemTime) -> Vec<String> {
    let Ok(workspace) = config.project.workspace.strip_prefix(&config.host.home) else { return Vec::new() };
    let is_new = |path: &PathBuf| {
        path.symlink_metadata().and_then(|found| found.created().or(found.modified())).is_ok_and(|time| time >= start)
    };
    let has_a_file = |path: &PathBuf| WalkDir::new(path).into_iter().flatten().any(|entry| entry.file_type().is_file());
    let real_directories = workspace.ancestors().skip(1).map(|above| home.join(above)).filter(|above| {
        above
            .canonicalize()
            .is_ok_and(|real| real == crate::host::real_path(home).join(above.strip_prefix(home).unwrap_or(above)))
    });

    let shared = config.settings.mounts.iter().map(|mount| &mount.path).chain([&config.project.workspace]);
    let mut lines = Vec::new();
    for mut path in real_directories.flat_map(|directory| files::children(&directory)).filter(is_new).filter(has_a_file)
    {
        let relative = path.strip_prefix(home).unwrap_or(&path).to_owned();
        let seen_as = config.host.home.join(&relative);
        // Programs keep their own files in a home, under names that start with a dot.
        if relative.as_os_str().as_encoded_bytes().starts_with(b".") && relative.iter().count() == 1
            || mounts.iter().map(|mount| &mount.target).chain(shared.clone()).any(|place| place.starts_with(&seen_as))
        {
            continue;
        }
        if config.incognito {
            let kept = config.project.state.join("outside").join(sandbox).join(&relative);
            if files::create_private(&kept.with_file_name("")).is_ok() && fs::rename(&path, &kept).is_ok() {
                path = kept;
            }
        }
        lines.push(format!("the agent wrote {seen_as:?}, which is outside the workspace. It is in {path:?}"));
    }
    lines
}
