//! A session's own steps in the start of its sandbox, and all that it holds from then on.

use super::{
    follow::{Conversation, LogCopy},
    luggage::Luggage,
    sync::Sync,
};
use crate::{
    config::Config,
    link::{Held, Holder, Running, process::Foreground, streams::Lent},
    runtime::Client,
    sandbox::{
        Life,
        credentials::{Due, Supply},
    },
    spec::{Mount, Part, Spec},
    state::{
        homes::Home,
        runs::{RunDirectory, RunRecord},
        store::Lock,
    },
    workspace::{live::Starting, places, start::Workspace},
};
use anyhow::{Context, Result};
use yolo_protocol::{Credentials, link::Hello};

pub struct Session<'a> {
    pub config: &'a Config,
    pub home: &'a Home,
    pub run: RunDirectory,
    pub record: RunRecord,
    pub sandbox: Running,
    pub foreground: Foreground,
    pub workspace: Option<Workspace>,
    pub lent: Lent,
    pub so_far: SoFar,
}

/// Each step of the start adds to it.
#[derive(Default)]
pub struct SoFar {
    pub supply: Option<(Supply, Due)>,
    /// It shows the launcher to be alive.
    pub on_record: Option<Lock>,
    holder: Option<(Holder, Lock)>,
    pub mounts: Vec<Mount>,
    pub luggage: Option<Luggage>,
    pub sync: Option<Sync>,
    pub link: Option<Held>,
    pub client: Option<Client>,
    pub log: Option<LogCopy>,
    pub conversation: Option<Conversation>,
}

impl Life for Session<'_> {
    fn first_values(&mut self, supply: &Supply) -> Result<(Credentials, Part)> {
        let (values, due) = supply.first_values()?;
        self.so_far.supply = Some((supply.clone(), due));
        Ok((values, Part::default()))
    }

    fn go_on_record(&mut self) -> Result<()> {
        let sandbox = self.sandbox.clone();
        // With the sandbox, every wait for it ends. If this fails, the clean-up says why.
        self.foreground.catch_signals(move || drop(sandbox.runtime.remove(&sandbox.name)))?;
        self.so_far.on_record = Some(self.run.create()?);
        self.so_far.holder = Some((Holder::new(&self.sandbox)?, self.sandbox.lock_holders_start()?));
        self.run.save(&self.record)
    }

    fn prepare_disk(&mut self, spec: &Spec) -> Result<()> {
        let copies = self.workspace.as_ref().map(Workspace::places).unwrap_or_default();
        self.so_far.luggage = Luggage::prepare(self.config, self.home, spec, copies)?;
        self.workspace.iter_mut().try_for_each(|workspace| workspace.prepare_home(spec.disk.is_none()))?;
        places::make_mount_points(&self.record.home, &spec.mounts)?;
        let starting = |workspace| Starting::new(workspace, self.config, &self.run.name, spec.host_files.clone());
        self.so_far.sync =
            self.workspace.take().map(|it| Sync::start(starting(it), self.foreground.clone())).transpose()?;
        self.so_far.mounts = spec.mounts.clone();
        Ok(())
    }

    fn hold_link(&mut self) -> Result<()> {
        let (holder, _is_booting) = self.so_far.holder.take().context("it is on record by now")?;
        let hello = if self.sandbox.runtime.abilities().may_lose_connection { Hello::Resumable } else { Hello::Once };
        self.so_far.link = Some(holder.hold(hello, self.lent.clone())?);
        self.so_far.luggage.iter().try_for_each(|luggage| luggage.carry_in(&self.sandbox))?;
        self.so_far.sync.iter().try_for_each(|sync| sync.connect(&self.sandbox))
    }
}
