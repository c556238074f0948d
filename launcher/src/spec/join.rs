//! The one function that makes a whole sandbox out of its parts.

use super::{Abilities, HostFiles, Message, Mount, Part, StartupFile};
use crate::{config::Secrets, state::tools};
use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};
use yolo_policy::Layer;
use yolo_protocol::{BootSettings, RootStep, Step, login::LoginMode, variables};

/// A sandbox, described with no runtime in mind.
#[derive(Default)]
pub struct Spec {
    pub name: String,
    pub image: String,
    /// The sandbox's own directory on the host, where a runtime may keep files for it.
    pub host_directory: PathBuf,
    /// The outermost first.
    pub mounts: Vec<Mount>,
    pub disk_image: Option<PathBuf>,
    pub files: Vec<StartupFile>,
    /// The host's directories of the tools that it uses.
    pub tools: BTreeSet<PathBuf>,
    pub variables: BTreeMap<String, String>,
    pub secrets: Secrets,
    /// The policy from the host, as `yolo-init` gets it.
    pub layers: Vec<Layer>,
    pub limits: Limits,
    pub input: Input,
    /// What `yolo-init` runs as the agent, and where.
    pub command: Vec<String>,
    pub directory: PathBuf,
    pub messages: Vec<Message>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Limits {
    pub pids: u32,
    /// Without it, the runtime's default applies.
    pub mebibytes: Option<u64>,
    pub cpus: Option<f32>,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub enum Input {
    Terminal,
    Stream,
    #[default]
    Closed,
}

/// What a sandbox has exactly one of.
pub struct Outline<'a> {
    pub name: &'a str,
    pub image: &'a str,
    pub host_directory: &'a Path,
    pub home: &'a Path,
    pub life: Life,
    pub login: LoginMode,
    pub is_watched: bool,
    pub limits: Limits,
    /// The parts' layers come after these.
    pub layers: Vec<Layer>,
    pub abilities: Abilities,
    pub agent_ids: (u32, u32),
}

pub enum Life {
    /// It runs one command, and ends with that or with its launcher.
    Session { command: Vec<String>, directory: PathBuf, input: Input },
    /// It waits for commands. The launcher's first one is `prepare_command`.
    Detached,
}

/// The command that carries out the steps in a start-up file.
pub fn prepare_command(file: &str) -> Vec<String> {
    // The agent's `PATH` may be the user's choice.
    vec!["/usr/local/bin/yolo-init".to_owned(), "prepare".to_owned(), StartupFile::path(file).display().to_string()]
}

impl Spec {
    /// The start-up file that has the steps of all parts.
    pub const STEPS: &str = "steps.json";
    pub const GITIGNORE: &str = "gitignore";
    const BOOT_SETTINGS: &str = "boot.json";
}

/// The order of `parts` matters in two ways alone: a later mount replaces one with the same target, and a later layer
/// of the policy outranks an earlier one.
pub fn join(outline: Outline<'_>, parts: Vec<Part>) -> Result<Spec> {
    let mut spec = Spec {
        name: outline.name.to_owned(),
        image: outline.image.to_owned(),
        host_directory: outline.host_directory.to_owned(),
        limits: outline.limits,
        ..Spec::default()
    };
    let mut boot = BootSettings {
        layers: outline.layers.clone(),
        home: Some(outline.home.to_owned()),
        missing_nftables_hint: outline.abilities.own_kernel_hint.map(str::to_owned),
        is_tethered: matches!(outline.life, Life::Session { .. }),
        login: outline.login,
        is_watched: outline.is_watched,
        ..BootSettings::default()
    };
    let (mut mounts, mut steps) = (BTreeMap::new(), Vec::new());
    let (mut ignored, mut copies) = (Vec::new(), Vec::new());
    for part in parts {
        mounts.extend(part.mounts.into_iter().map(|mount| (mount.target.clone(), mount)));
        copies.extend(part.copies);
        ignored.extend(part.ignored_by_git);
        steps.extend(part.steps);
        spec.variables.extend(part.variables);
        spec.secrets.extend(part.secrets);
        spec.files.extend(part.files);
        spec.tools.extend(part.tools);
        spec.messages.extend(part.messages);
        spec.disk_image = part.disk_image.or(spec.disk_image);
        boot.layers.extend(part.layers);
        boot.compose_ports.extend(part.compose_ports);
        boot.layers.splice(..0, part.default_layers);
        boot.default_variables.extend(part.default_variables);
        boot.programs.extend(part.programs);
        boot.further_programs.extend(part.further_programs);
        boot.root_steps.extend(part.root_steps);
        boot.log = part.log.or(boot.log);
    }
    if outline.abilities.mounts == HostFiles::None {
        mounts.remove(Path::new(tools::IN_SANDBOX));
    }
    spec.mounts = mounts.into_values().collect();
    if let (HostFiles::None, Some(mount)) = (outline.abilities.mounts, spec.mounts.first()) {
        bail!("this runtime has none of your machine's files, so it can't mount {:?}", mount.source);
    }
    // The image's /root is closed, and root may have a project there and a home elsewhere.
    let outermost_in_root = spec.mounts.iter().find(|mount| mount.target.starts_with("/root"));
    if outermost_in_root.is_some_and(|mount| mount.target != Path::new("/root")) {
        boot.root_steps.push(RootStep::LetPass("/root".into()));
    }
    boot.has_copy = !copies.is_empty();
    steps.sort_by_key(Step::phase);
    for step in &mut steps {
        // The user may have mounted a part of their own home there.
        if let Step::Copy { to, except, .. } = step {
            let targets = spec.mounts.iter().map(|mount| &mount.target).chain(&copies);
            except.extend(targets.filter(|target| target.starts_with(&to) && *target != to).cloned());
        }
    }

    let (uid, gid) = outline.agent_ids;
    spec.variables.insert(BootSettings::VARIABLE.into(), StartupFile::path(Spec::BOOT_SETTINGS).display().to_string());
    spec.variables.insert(variables::USER.into(), format!("{uid}:{gid}"));
    spec.variables.insert(variables::PIDS_LIMIT.into(), outline.limits.pids.to_string());
    spec.files.push(StartupFile::text(Spec::BOOT_SETTINGS, serde_json::to_string(&boot)?));
    spec.files.push(StartupFile::text(Spec::GITIGNORE, ignored.join("\n")));
    spec.files.push(StartupFile::text(Spec::STEPS, serde_json::to_string(&steps)?));
    spec.layers = boot.layers;
    (spec.command, spec.directory, spec.input) = match outline.life {
        Life::Session { command, directory, input } => {
            ([prepare_command(Spec::STEPS), vec!["--".to_owned()], command].concat(), directory, input)
        }
        Life::Detached => (vec!["sleep".to_owned(), "infinity".to_owned()], "/".into(), Input::Closed),
    };
    Ok(spec)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::FileContent;

    fn joined(abilities: Abilities, parts: Vec<Part>) -> Result<Spec> {
        let outline = Outline {
            name: "name",
            image: "image",
            host_directory: "/run".as_ref(),
            home: "/home".as_ref(),
            life: Life::Detached,
            login: LoginMode::None,
            is_watched: false,
            limits: Limits::default(),
            layers: Vec::new(),
            abilities,
            agent_ids: (1000, 1000),
        };
        join(outline, parts)
    }

    fn engine() -> Abilities {
        Abilities { mounts: HostFiles::FilesAndDirectories, ..Abilities::default() }
    }

    fn file<T: serde::de::DeserializeOwned>(spec: &Spec, name: &str) -> T {
        match &spec.files.iter().find(|file| file.name == Path::new(name)).unwrap().content {
            FileContent::Text(text) => serde_json::from_str(text).unwrap(),
            FileContent::CopyOf(_) => panic!("{name} is a copy"),
        }
    }

    #[test]
    fn outer_mounts_come_first_and_a_later_one_replaces_an_earlier() {
        let first = Part::of_mounts([Mount::in_place("/a/b", true), Mount::in_place("/a", true)]);
        let spec = joined(engine(), vec![first, Part::of_mounts([Mount::in_place("/a/b", false)])]).unwrap();
        assert_eq!(spec.mounts, [Mount::in_place("/a", true), Mount::in_place("/a/b", false)]);
    }

    #[test]
    fn copy_is_entered_first_and_setup_last_whichever_part_has_them() {
        let setup = Step::Setup { script: "x".into(), directory: "/".into() };
        let (remove, check) = (Step::RemoveOwn("/a".into()), Step::EnterCopy("/a".into()));
        let parts = [&setup, &remove, &check].map(|step| Part { steps: vec![step.clone()], ..Part::default() });
        assert_eq!(file::<Vec<Step>>(&joined(engine(), parts.into()).unwrap(), Spec::STEPS), [check, remove, setup]);
    }

    #[test]
    fn remote_runtime_gets_a_whole_sandbox_with_no_mount() {
        let files = Part { files: vec![StartupFile::text("a", "b")], ..Part::default() };
        let spec = joined(Abilities::default(), vec![files]).unwrap();
        assert!(spec.files.iter().any(|file| file.name == Path::new("a")));
        assert_eq!(spec.mounts, []);
        let refused = joined(Abilities::default(), vec![Part::of_mounts([Mount::in_place("/a", false)])]);
        assert!(refused.is_err_and(|error| error.to_string().contains("can't mount \"/a\"")));
    }
}
