//! The runtime, the image and the parts that every sandbox has.

use crate::{
    agent::{
        self,
        login::{Account, Source},
    },
    config::{Config, trust},
    host::{Host, agent_ids, real_path, say},
    image,
    runtime::{self, Running, Runtime},
    spec::{self, Build, Life, Limits, Message, Mount, Outline, PRIVATE, Part, Spec},
    state::{say_once, uses, watchers},
};
use anyhow::{Context, Result, ensure};
use nix::unistd::getuid;
use std::{
    os::unix::fs::{MetadataExt, lchown},
    path::Path,
    sync::Arc,
    thread,
};
use walkdir::{DirEntry, WalkDir};

pub struct Basis {
    pub runtime: Arc<dyn Runtime>,
    builds: Vec<Build>,
    has_image: bool,
}

/// What a session or a branch sandbox decides for itself.
pub struct Particulars<'a> {
    pub name: &'a str,
    pub host_directory: &'a Path,
    pub home: &'a Path,
    pub life: Life,
    pub account: Account,
}

impl Basis {
    /// For a session. Also returns the common parts. Nothing is built or written yet.
    pub fn prepare(config: &Config, account: Account) -> Result<(Self, Vec<Part>)> {
        Self::prepare_on(config, account, |runtime| {
            let Some(remote) = runtime.remote() else { return Ok(runtime) };
            ensure!(
                config.project.scratch.is_some(),
                "a session works on this machine's files, which {0} can't reach. For a sandbox there, with a clone of its \
                 own: yolo create BRANCH --runtime {0}",
                runtime.name()
            );
            // yolo's own sandboxes, which sign in or install tools, fill this machine's state.
            let local = remote.local();
            local.check().map(|()| local)
        })
    }

    /// The same for a branch sandbox, which every runtime can run.
    pub fn prepare_for_branch(config: &Config, account: Account) -> Result<(Self, Vec<Part>)> {
        Self::prepare_on(config, account, Ok)
    }

    fn prepare_on(
        config: &Config,
        account: Account,
        instead_of: impl FnOnce(Arc<dyn Runtime>) -> Result<Arc<dyn Runtime>>,
    ) -> Result<(Self, Vec<Part>)> {
        // Each of these waits for other programs, so they run side by side.
        thread::scope(|scope| {
            let runtime = scope.spawn(|| runtime::choose(&config.host, config.settings.runtime.as_deref()));
            let git_settings = scope.spawn(|| agent::git_settings::parts(config));
            let mut builds = image::builds(config)?;
            if account.source() == Some(Source::Stored) {
                // The login is refreshed in a sandbox of no project, where a build would go unseen and take too long.
                builds.splice(..0, image::build_for_no_project(config)?);
            }
            let runtime = instead_of(runtime.join().expect("it does not panic")?)?;
            let is_pushed = |tag| runtime.remote().is_some_and(|remote| remote.has_pushed(tag));
            let has_image = builds.last().is_some_and(|build| is_pushed(&build.tag) || runtime.has_image(&build.tag));

            let mut parts = git_settings.join().expect("it does not panic");
            parts.push(agent::environment::part(config, account));
            parts.extend([account.part(&config.host), agent::time_zone::part(config), settings_part(config)]);
            parts.push(super::ports::compose::part(config));
            Ok((Self { runtime, builds, has_image }, parts))
        })
    }

    pub fn image(&self) -> &str {
        self.builds.last().map_or("", |build| &build.tag)
    }

    pub fn has_image(&self) -> bool {
        self.has_image
    }

    /// Builds the image on first use.
    pub fn ensure_image(&self, host: &Host) -> Result<()> {
        for build in self.builds.iter().filter(|_| !self.has_image) {
            runtime::build::ensure(&*self.runtime, host, build)?;
        }
        self.runtime.prepare_image(self.image())
    }

    pub fn running(&self, name: &str) -> Running {
        Running { runtime: self.runtime.clone(), name: name.to_owned() }
    }

    /// Keeps what a starting sandbox uses from being dropped, and has what is long unused dropped.
    pub fn note_uses(&self, host: &Host, spec: &Spec) {
        uses::note_runtime(host, self.runtime.name());
        self.builds.iter().for_each(|build| uses::note(host, &build.tag));
        spec.tools.iter().filter_map(|tool| tool.file_name()?.to_str()).for_each(|name| uses::note(host, name));
        uses::tidy_if_due(host);
    }

    /// This reads the saved denies, so unless it is for a dry run, the sandbox must be on record by now.
    pub fn spec(&self, config: &Config, particulars: Particulars<'_>, parts: Vec<Part>) -> Result<Spec> {
        let Particulars { name, host_directory, home, life, account } = particulars;
        let limits = Limits {
            pids: config.pids_limit,
            mebibytes: config.settings.memory.map(|memory| memory.mebibytes),
            cpus: config.settings.cpus.map(|cpus| cpus.0),
        };
        let outline = Outline {
            name,
            image: self.image(),
            host_directory,
            home,
            life,
            login: account.mode(),
            is_watched: watchers::are_there(&config.host),
            limits,
            layers: config.layers_with_saved_denies()?,
            abilities: self.runtime.abilities(),
            agent_ids: self.runtime.remote().map_or_else(agent_ids, |remote| remote.agent_ids(name)),
        };
        spec::join(outline, parts)
    }
}

fn settings_part(Config { settings, layers, .. }: &Config) -> Part {
    // Of a writable one the sandbox gets a copy.
    let read_only = settings.mounts.iter().filter(|mount| !mount.writable);
    let mut part = Part::of_mounts(read_only.map(|mount| Mount::in_place(&mount.path, false)));
    part.messages.extend(settings.left_out.iter().cloned().map(Message::Warning));
    if layers.iter().any(|layer| layer.source == trust::FILE && layer.content.kubernetes != Default::default()) {
        part.warn(format!(
            "[kubernetes] in {} is left out, since it decides where your keys go. Put it in your own config.toml",
            trust::FILE
        ));
    }
    part
}

/// Tells the user what the parts had to say.
pub fn announce(host: &Host, spec: &Spec) -> Result<()> {
    for message in &spec.messages {
        match message {
            Message::Warning(text) => say(text),
            Message::Note(text) => say_once(host, text)?,
        }
    }
    Ok(())
}

/// Root's agent has another uid, so it is given the directories that it may write to. All of those are yolo's own.
pub fn give_directories_to_agent(host: &Host, spec: &Spec) -> Result<()> {
    if !getuid().is_root() {
        return Ok(());
    }
    let ((uid, gid), state) = (agent_ids(), real_path(&host.state));
    let own = spec.mounts.iter().filter(|mount| mount.writable && !mount.target.starts_with(PRIVATE));
    for source in own.map(|mount| real_path(&mount.source)).filter(|source| source.starts_with(&state)) {
        // Further down, yolo writes only in directories that it has made itself, and the innermost changes owner first.
        let is_roots = |entry: &DirEntry| entry.metadata().is_ok_and(|found| found.uid() == 0);
        let all = WalkDir::new(&source).into_iter().filter_entry(|entry| entry.depth() <= 2 || is_roots(entry));
        for entry in Vec::from_iter(all.flatten().filter(is_roots)).iter().rev() {
            lchown(entry.path(), Some(uid), Some(gid))
                .with_context(|| format!("can't give {:?} to the agent", entry.path()))?;
        }
    }
    Ok(())
}
