//! The runtime, the image and the parts that every sandbox has.

use super::signer::Signer;
use crate::{
    agent::{
        self,
        login::{Account, Source},
    },
    config::{Config, trust},
    host::Host,
    image,
    runtime::{self, Runtime},
    spec::{Build, Message, Mount, Part, Spec},
    state::{
        tools::{Declared, Request},
        uses,
    },
};
use anyhow::{Result, bail};
use std::{sync::Arc, thread};

pub struct Basis {
    pub runtime: Arc<dyn Runtime>,
    builds: Vec<Build>,
    has_image: bool,
}

impl Basis {
    /// Also returns the common parts. Nothing is built or written yet.
    pub fn prepare(config: &Config, account: Account, runtime: Arc<dyn Runtime>) -> Result<(Self, Vec<Part>)> {
        if let Some(why) = runtime.abilities().why_no_containers.filter(|_| config.settings.needs_containers) {
            bail!("containers can't run on {}: {why}. Use another runtime, or go without --containers", runtime.name());
        }
        let signer = config.settings.sign.then(|| Signer::of(config)).transpose()?;
        // Each of these waits for other programs, so they run side by side.
        thread::scope(|scope| {
            let git_settings = scope.spawn(|| agent::git_settings::parts(config));
            let basis = Self::with_packages(config, account, runtime, &[])?;

            let mut parts = git_settings.join().expect("it does not panic");
            parts.push(agent::environment::part(config, account));
            parts.extend([account.part(&config.host), agent::time_zone::part(config), settings_part(config)]);
            parts.push(super::compose::part(config));
            parts.push(agent::own_credentials::part(config));
            parts.push(Part {
                messages: signer.map(|it| Message::Note(it.notice())).into_iter().collect(),
                ..Part::default()
            });
            Ok((basis, parts))
        })
    }

    fn with_packages(config: &Config, account: Account, runtime: Arc<dyn Runtime>, packages: &[&str]) -> Result<Self> {
        let mut builds = image::builds(config, packages)?;
        if account.source() == Some(Source::Stored) {
            // The login is refreshed in a sandbox of no project, where a build would go unseen and take too long.
            builds.splice(..0, image::build_for_no_project(config, packages)?);
        }
        let has_image = builds.last().is_some_and(|build| runtime.can_run_image(&build.tag));
        Ok(Self { runtime, builds, has_image })
    }

    /// Moves those of the tools that come from Debian, such as a browser, into the image.
    pub fn take_packages(&mut self, config: &Config, account: Account, tools: &mut Declared) -> Result<()> {
        let taken = Vec::from_iter(tools.tools.extract_if(.., |tool| tool.request.source == Request::DEBIAN));
        if !taken.is_empty() {
            let packages = Vec::from_iter(taken.iter().map(|tool| tool.request.package.as_str()));
            *self = Self::with_packages(config, account, self.runtime.clone(), &packages)?;
        }
        Ok(())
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

    /// Keeps what a starting sandbox uses from being dropped, and has what is long unused dropped.
    pub fn note_uses(&self, host: &Host, spec: &Spec) {
        uses::note_runtime(host, self.runtime.name());
        self.builds.iter().for_each(|build| uses::note(host, &build.tag));
        spec.tools.iter().filter_map(|tool| tool.file_name()?.to_str()).for_each(|name| uses::note(host, name));
        uses::tidy_if_due(host);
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
