//! .NET.

use crate::{
    declaration::{File, Strength},
    formats::{self, Problem},
    tool::DOTNET,
    version::{Range, Written},
};

/// Many other programs have a file of this name, so only one with `sdk` counts.
pub fn global_json(file: &mut File, text: &str) -> Result<(), Problem> {
    let version = text.split_once("\"sdk\"").and_then(|(_, rest)| rest.split_once("\"version\"")?.1.split('"').nth(1));
    let Some(Written { version, .. }) = version.and_then(Written::parse) else { return Ok(()) };
    let end = if text.to_lowercase().contains("major\"") { version.next(1).next(1).next(1) } else { version.next(1) };
    file.declare(DOTNET, Strength::Pin, Range::between(version, end));
    Ok(())
}

/// Reads a project's file, or the `Directory.Build.props` that several share.
pub fn project(file: &mut File, text: &str) -> Result<(), Problem> {
    file.declare(DOTNET, Strength::Member, Range::any());
    let elements = formats::xml(text)?;
    let targets = elements.iter().filter(|(path, _)| path.trim_end_matches('s').ends_with("/TargetFramework"));
    let versions =
        targets.flat_map(|(_, text)| text.split(';')).filter_map(|it| Written::parse(it.trim().strip_prefix("net")?));
    // The older names, such as net48, have no dot.
    if let Some(newest) = versions.filter(|written| written.count == 2).map(|written| written.version).max() {
        file.declare(DOTNET, Strength::Need, Range::series(newest, 1));
    }
    Ok(())
}
