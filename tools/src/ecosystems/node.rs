//! Node and its package managers.

use super::{browsers, pin::pin};
use crate::{
    declaration::{File, Strength},
    formats::{self, Problem, setting},
    tool::{BUN, NODE, NPM, PNPM, Tool, YARN},
    version::{Dialect, Range, Version, Written},
};

const LOCK_FILES: &[&str] = &["package-lock.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb"];

fn named(name: &str) -> Option<&'static Tool> {
    Tool::named(name).filter(|tool| [NODE, NPM, PNPM, YARN, BUN].contains(tool))
}

pub fn package_json(file: &mut File, text: &str) -> Result<(), Problem> {
    let [manager, volta, dev_engines, engines, dependencies @ ..] =
        formats::json(text, ["packageManager", "volta", "devEngines", "engines", "dependencies", "devDependencies"])?;
    browsers::declare_for(
        file,
        dependencies.iter().filter_map(|all| all.as_object()).flat_map(|all| all.keys().map(String::as_str)),
    );
    let is_member = file.is_below(&["package.json"]) && !file.is_beside(LOCK_FILES);
    let strength = if is_member { Strength::Member } else { Strength::Need };
    file.declare(NODE, strength, Range::any());

    let manager = manager.as_str().and_then(|text| text.trim_start_matches('^').split_once('@'));
    let volta = volta.as_object().into_iter().flatten();
    for (name, version) in manager.into_iter().chain(volta.filter_map(|(name, v)| Some((name.as_str(), v.as_str()?)))) {
        match named(name) {
            Some(tool) if is_member => file.declare_text(tool, Strength::Hint, version, Dialect::Npm),
            Some(tool) => pin(file, tool, version),
            None => {}
        }
    }
    for key in ["runtime", "packageManager"] {
        // A list holds alternatives.
        let entry = dev_engines[key].get(0).unwrap_or(&dev_engines[key]);
        if let Some(tool) = entry["name"].as_str().and_then(named) {
            file.declare_text(tool, strength, entry["version"].as_str().unwrap_or("*"), Dialect::Npm);
        }
    }
    // npm comes with Node. For the others, an entry often says only that a library can be used with them.
    let pnpm = if is_member { Strength::Hint } else { Strength::Need };
    let rows =
        [("node", NODE, strength), ("pnpm", PNPM, pnpm), ("yarn", YARN, Strength::Hint), ("bun", BUN, Strength::Hint)];
    for (name, tool, strength) in rows {
        // Projects forbid a package manager with words such as "please-use-yarn".
        let is_range = |text: &&str| tool == NODE || text.contains(|c: char| c.is_ascii_digit());
        if let Some(range) = engines[name].as_str().filter(is_range) {
            file.declare_text(tool, strength, range, Dialect::Npm);
        }
    }
    Ok(())
}

fn majors(first: u32, last: u32) -> Range {
    Range::between(Version::new(first, 0), Version::new(last + 1, 0))
}

pub fn pnpm_lock(file: &mut File, text: &str) -> Result<(), Problem> {
    let range = match setting(text, "lockfileVersion").and_then(Written::parse).map(|format| format.version.0) {
        Some([5, 4, _]) => majors(7, 7),
        Some([0..=5, ..]) => majors(6, 6),
        Some([6, ..]) => majors(8, 8),
        Some([7..=9, ..]) => Range::at_least(Version::new(9, 0)),
        Some(_) => Range::at_least(Version::new(11, 0)),
        None => Range::any(),
    };
    file.declare(PNPM, Strength::Need, range);
    Ok(())
}

pub fn yarn_lock(file: &mut File, text: &str) -> Result<(), Problem> {
    let format = text.split_once("__metadata:").and_then(|(_, rest)| Written::parse(setting(rest, "version")?));
    let range = match format.map(|format| format.version.major()) {
        None => majors(1, 1),
        Some(..=4) => majors(2, 2),
        Some(5 | 6) => majors(3, 3),
        Some(_) => Range::at_least(Version::new(4, 0)),
    };
    file.declare(YARN, Strength::Need, range);
    Ok(())
}
