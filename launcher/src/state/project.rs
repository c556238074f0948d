//! Where a project is, and where yolo keeps its state.

use super::{
    git_places::GitPlaces,
    grants::SavedGrants,
    places::{Names, Projects},
};
use crate::host::{
    Host, files, git,
    git_layout::{Kind, Layout},
};
use anyhow::{Context, Result, anyhow};
use std::{
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};
use tempfile::TempDir;

#[derive(Clone, Default)]
pub struct Project {
    /// What the agent gets: the top of the git work tree, or else `directory`.
    pub workspace: PathBuf,
    /// Where the agent starts.
    pub directory: PathBuf,
    /// The repository's common git directory.
    pub git: Option<PathBuf>,
    /// What else git needs outside the workspace.
    pub git_places: GitPlaces,
    /// The name of `state`, by which other records refer to the project.
    pub name: String,
    pub state: PathBuf,
    /// The state that all worktrees of the repository share.
    pub shared_state: PathBuf,
    /// The projects around this one, of which only the state is known. Their restrictions apply here too.
    pub enclosing: Vec<Project>,
    /// The empty directory that is the workspace of a scratch project, for which no state is written.
    pub scratch: Option<Arc<TempDir>>,
}

impl Project {
    /// The project of the current directory. Nothing is written.
    pub fn here(host: &Host) -> Result<Self> {
        let directory = env::current_dir().and_then(|path| path.canonicalize()).context("can't find this directory")?;
        host.check_shareable(&directory).map_err(|cause| {
            anyhow!("{directory:?} can't be a workspace: {cause}. Start yolo in a project's directory")
        })?;
        let owner = |path: &Path| fs::metadata(path).map(|metadata| metadata.uid()).ok();
        let mut above = directory
            .ancestors()
            .take_while(|path| host.check_shareable(path).is_ok() && owner(path) == owner(&directory));
        let top = above.clone().find(|path| path.join(".git").exists());
        // An agent can delete `.git`. That must get it neither the repository above, nor a project with no limits.
        let projects = Projects::new(&host.state);
        let is_project = |path: &&Path| match top {
            Some(top) => *path == top || projects.is_known(path),
            None => projects.was_repository(path),
        };
        let found = above.find(is_project).unwrap_or(&directory);
        // Nor does a `.git` that it makes where it was started turn that into a project of its own.
        let around = (!projects.is_known(found)).then(|| projects.started_in(found)).flatten();
        let workspace = around.unwrap_or(found).to_owned();
        Ok(Self { directory, ..Self::at(host, workspace) })
    }

    /// The same, with its place recorded so that it is found again after a move.
    pub fn open(host: &Host) -> Result<Self> {
        let project = Self::here(host)?;
        let names =
            Projects::new(&host.state).remember(&project.workspace, &project.directory, project.main_worktree())?;
        Ok(project.with_names(host, names))
    }

    fn at(host: &Host, workspace: PathBuf) -> Self {
        let git = git::common_directory(&workspace).filter(|git| host.check_shareable(git).is_ok());
        let project = Self { directory: workspace.clone(), git, workspace, ..Self::default() };
        let names = Projects::new(&host.state).names(&project.workspace, project.main_worktree());
        project.with_names(host, names).with_git_places(host)
    }

    fn with_git_places(mut self, host: &Host) -> Self {
        let mut layout = Layout::read(&self.workspace, self.git.as_deref());
        layout.places.retain(|place, _| host.check_shareable(&place.path).is_ok());
        let enclosing: Vec<_> = self.enclosing.iter().map(|around| &*around.shared_state).collect();
        self.git_places = GitPlaces::decide(layout, &self.shared_state, &enclosing);
        Self { git: self.git.or(self.git_places.repository()), ..self }
    }

    /// The project as it will be after `yolo trust`.
    pub fn with_all_git_places(mut self) -> Self {
        self.git_places.granted.append(&mut self.git_places.withheld);
        Self { git: self.git.or(self.git_places.repository()), ..self }
    }

    /// The places as they are by now.
    pub fn git_places_again(&self, host: &Host) -> GitPlaces {
        Self::at(host, self.workspace.clone()).git_places
    }

    fn with_names(self, host: &Host, Names { own, main, enclosing }: Names) -> Self {
        let projects = Projects::new(&host.state);
        let state_only = |name: &String| {
            let main = projects.recorded_names(name).map_or(name.clone(), |names| names.main);
            Self { state: projects.path(name), shared_state: projects.path(&main), ..Self::default() }
        };
        let enclosing = enclosing.iter().map(state_only).collect();
        Self { state: projects.path(&own), shared_state: projects.path(&main), name: own, enclosing, ..self }
    }

    /// An empty project, for the commands that need a sandbox and no project.
    pub fn scratch(host: &Host) -> Result<Self> {
        // An engine in a VM, such as Colima, has the user's home and not their temporary directory.
        files::create_private(&host.state)?;
        let directory = tempfile::Builder::new().prefix("scratch-").tempdir_in(&host.state)?;
        let project = Self::at(host, directory.path().canonicalize()?);
        Ok(Self { scratch: Some(Arc::new(directory)), ..project })
    }

    /// The project that was recorded as `name` at `first_path`. If its directory can't be found, an empty one stands
    /// in for that, so that its stored limits still hold.
    pub fn named(host: &Host, name: &str, first_path: &Path) -> Result<Self> {
        let projects = Projects::new(&host.state);
        let path = projects.last_seen(name).unwrap_or(first_path.into());
        let names = projects.recorded_names(name).unwrap_or(Names {
            own: name.into(),
            main: name.into(),
            enclosing: Vec::new(),
        });
        match path.is_dir().then(|| Self::at(host, path)).filter(|project| project.name == name) {
            Some(project) => Ok(project),
            None => Ok(Self::scratch(host)?.with_names(host, names)),
        }
    }

    pub fn main_worktree(&self) -> &Path {
        self.git.as_ref().filter(|git| git.ends_with(".git")).and_then(|git| git.parent()).unwrap_or(&self.workspace)
    }

    /// The project's directories that the agent may write to.
    pub fn roots(&self) -> impl Iterator<Item = &PathBuf> {
        let places = self.git_places.granted.iter().filter(|place| place.is_writable()).map(|place| &place.path);
        let git = self.git.iter().filter(|git| !git.starts_with(&self.workspace));
        places.filter(|path| self.git.as_ref() != Some(path)).chain(git).chain([&self.workspace])
    }

    /// Whether `path` is among objects that git keeps outside its own directory. Other repositories may use those too.
    pub fn is_in_git_store(&self, path: &Path) -> bool {
        self.git_places.granted.iter().any(|place| place.kind == Kind::Store && path.starts_with(&place.path))
    }

    pub fn set_aside(&self) -> PathBuf {
        self.state.join("set-aside")
    }

    pub fn saved_grants(&self) -> SavedGrants {
        SavedGrants::of(&self.state)
    }
}

/// Whether the repository has a format that Debian 12's git, 2.39, can't open.
pub fn needs_newer_git(project: &Project) -> bool {
    const KNOWN: [&str; 6] = ["noop", "noop-v1", "objectformat", "partialclone", "preciousobjects", "worktreeconfig"];
    let mut config = project.git.iter().flat_map(|git| git::read_config(&git.join("config")));
    config.any(|(key, _)| key.strip_prefix("extensions.").is_some_and(|name| !KNOWN.contains(&name)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_extension_that_debians_git_lacks_needs_a_newer_one() {
        let git = tempfile::tempdir().unwrap();
        let project = Project { git: Some(git.path().into()), ..Project::default() };
        for (line, is_needed) in
            [("objectFormat = sha256", false), ("refStorage = reftable", true), ("relativeWorktrees = true", true)]
        {
            fs::write(git.path().join("config"), format!("[extensions]\n\t{line}\n")).unwrap();
            assert_eq!(needs_newer_git(&project), is_needed, "{line}");
        }
    }
}
