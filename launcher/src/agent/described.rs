//! What an agent gets from its description: yolo's own files for it, and the user's without their secrets.

use super::{redact::drop_secrets, settings::Places};
use crate::{
    config::{Config, pick, settings_file},
    spec::{Part, StartupFile},
};
use anyhow::{Result, bail};
use serde_json::Value;
use std::path::{Path, PathBuf};
use yolo_protocol::{RootStep, Step};

/// The start-up file that tells the agent of its sandbox.
const EXPLANATION: &str = "explanation";

pub fn part(config: &Config, places: &Places<'_>, explanation: &str) -> Result<Part> {
    let (Config { agent, host, .. }, mut part) = (config, Part::default());
    // What yolo writes there would cross as the agent's work.
    let mounts = config.settings.mounts.iter().filter(|mount| mount.writable).map(|mount| &mount.path);
    for share in mounts.chain([&config.project.workspace]) {
        let overlaps = |own: &PathBuf| own.starts_with(share) || share.starts_with(own);
        if let Some(own) = agent.directories().into_iter().map(|path| places.home.join(path)).find(overlaps) {
            bail!(
                "{} can't work in {share:?}, since its own settings are in {own:?}. Use another agent there",
                agent.name
            );
        }
    }
    part.files.push(StartupFile::text(EXPLANATION, explanation));
    let directory = Value::from(places.work.to_string_lossy()).to_string();
    for (path, text) in &agent.files {
        part.root_steps.push(RootStep::Write { path: path.clone(), text: text.replace("{{directory}}", &directory) });
    }

    let in_home = |path: &Path| Path::new("home").join(path);
    for path in agent.copied.iter().chain(agent.settings.keys()) {
        part.steps.push(Step::Prune { path: places.home.join(path), like: StartupFile::path(in_home(path)) });
    }
    let (from, to) = (StartupFile::path("home"), places.home.to_owned());
    part.steps.push(Step::Copy { from, to, keep_newer: false, except: Vec::new() });
    let is_wanted = |path: &Path| !config.incognito && agent.on_host(host, path).exists();
    for path in agent.copied.iter().filter(|path| is_wanted(path)) {
        part.files.push(StartupFile::copy(in_home(path), agent.on_host(host, path)));
    }
    for (path, file) in agent.settings.iter().filter(|(path, _)| is_wanted(path)) {
        let all = settings_file::read(&agent.on_host(host, path))?.as_object().cloned().unwrap_or_default();
        let mut kept = pick(&all, &file.keys);
        let mut left_out = Vec::from_iter(all.keys().filter(|key| !kept.contains_key(*key)).cloned());
        drop_secrets(&mut kept, "", &mut left_out);
        if !left_out.is_empty() {
            part.note(format!("left out of ~/{}: {}", path.display(), left_out.join(", ")));
        }
        let text = if settings_file::is_toml(path) { toml::to_string(&kept)? } else { Value::from(kept).to_string() };
        part.files.push(StartupFile::text(in_home(path), text));
    }
    Ok(part)
}
