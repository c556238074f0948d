//! The policy's `[workspace]` tables.

use super::mask::Masker;
use anyhow::{Context, Result, ensure};
use ignore::gitignore::{Gitignore, GitignoreBuilder};
use std::path::{Path, PathBuf};
use yolo_policy::{Layer, Workspace};
use yolo_sync::RelPath;

pub struct Patterns {
    workspace: PathBuf,
    hide: Gitignore,
    private: Gitignore,
    shared: Gitignore,
    /// The patterns of private directories, as they are written.
    written_private: Vec<String>,
    pub masker: Masker,
}

impl Patterns {
    pub fn new(workspace: &Path, layers: &[Layer]) -> Result<Self> {
        let patterns =
            |list: fn(&Workspace) -> &Vec<String>, may_negate: bool, has_any_case: bool| -> Result<Gitignore> {
                let mut builder = GitignoreBuilder::new(workspace);
                builder.allow_unclosed_class(false).case_insensitive(has_any_case)?;
                for layer in layers {
                    for pattern in list(&layer.content.workspace) {
                        let bad = || format!("{}: bad pattern {pattern:?} in [workspace]", layer.source);
                        ensure!(may_negate || !pattern.starts_with('!'), "{}: what is hidden has no exceptions", bad());
                        let pattern = pattern.trim();
                        let pattern = pattern.strip_prefix("./").map_or(pattern.to_owned(), |rest| format!("/{rest}"));
                        builder.add_line(None, &pattern).with_context(bad)?;
                    }
                }
                Ok(builder.build()?)
            };
        Ok(Self {
            workspace: workspace.to_owned(),
            hide: patterns(|table| &table.hide, false, true)?,
            private: patterns(|table| &table.private, true, true)?,
            shared: patterns(|table| &table.shared, true, false)?,
            written_private: layers.iter().flat_map(|layer| layer.content.workspace.private.clone()).collect(),
            masker: Masker::new(layers),
        })
    }

    /// The private directories that the patterns name, if each is taken for a path.
    pub fn named_private(&self) -> impl Iterator<Item = RelPath> {
        self.written_private
            .iter()
            .filter_map(|pattern| RelPath::new(pattern.trim().trim_start_matches("./").trim_matches('/')))
    }

    /// Whether no pattern hides anything or makes it private.
    pub fn leave_nothing_out(&self) -> bool {
        self.hide.is_empty() && self.private.is_empty()
    }

    fn matches(&self, patterns: &Gitignore, path: &Path, is_directory: bool) -> bool {
        !patterns.is_empty() && path.starts_with(&self.workspace) && patterns.matched(path, is_directory).is_ignore()
    }

    pub fn is_hidden(&self, path: &Path, is_directory: bool) -> bool {
        self.matches(&self.hide, path, is_directory)
    }

    pub fn is_private(&self, directory: &Path) -> bool {
        self.matches(&self.private, directory, true) && !self.is_shared(directory, true)
    }

    /// Whether a pattern names this very file, and not just a directory above it.
    pub fn is_listed_as_shared(&self, file: &Path) -> bool {
        self.matches(&self.shared, file, false)
    }

    pub fn is_shared(&self, path: &Path, is_directory: bool) -> bool {
        path.ancestors().enumerate().any(|(up, path)| self.matches(&self.shared, path, is_directory || up > 0))
    }
}
