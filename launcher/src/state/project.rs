//! Where a project is, and where yolo keeps its state.

use super::{
    git_places::GitPlaces,
    grants::SavedGrants,
    places::{Names, Projects},
    store::Lock,
};
use crate::host::{Host, files, git, git_layout::Layout};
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

    /// One process at a time writes in the checkout, and in the records of what was and was not written there.
    pub fn lock_checkout(&self) -> Result<Lock> {
        Lock::wait(&self.state.join("checkout.lock"))
    }

    pub fn saved_grants(&self) -> SavedGrants {
        SavedGrants::of(&self.state)
    }
}
