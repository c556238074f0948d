//! The one function that makes a whole sandbox out of its parts.

use super::{Abilities, Disk, Message, Mount, Part, StartupFile, mounts};
use crate::config::Secrets;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};
use yolo_policy::Layer;
use yolo_protocol::{BootSettings, RootStep, Step, variables};

/// The agent's `PATH` may be the user's choice.
pub const INIT: &str = "/usr/local/bin/yolo-init";
/// It runs Claude Code in tmux in a branch sandbox, and lets the user in.
pub const TMUX_SCRIPT: &str = "/usr/local/lib/yolo/tmux.sh";

/// A sandbox, described with no runtime in mind.
#[derive(Default)]
pub struct Spec {
    pub name: String,
    pub image: String,
    /// The sandbox's own directory on the host, where a runtime may keep files for it.
    pub host_directory: PathBuf,
    /// The outermost first.
    pub mounts: Vec<Mount>,
    pub disk: Option<Disk>,
    /// Whether it is a session's.
    pub ends_with_launcher: bool,
    pub files: Vec<StartupFile>,
    /// The host's directories of the tools that it uses.
    pub tools: BTreeSet<PathBuf>,
    pub variables: BTreeMap<String, String>,
    pub secrets: Secrets,
    /// The policy from the host, as `yolo-init` gets it.
    pub layers: Vec<Layer>,
    pub limits: Limits,
    pub agent_ids: (u32, u32),
    /// Whether `yolo-init` is to make a user namespace, in which an engine mounts file systems and makes a network.
    pub has_containers: bool,
    /// As in `Part`.
    pub host_files: Vec<PathBuf>,
    pub messages: Vec<Message>,
}

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Limits {
    pub pids: u32,
    /// Without it, the runtime's default applies.
    pub mebibytes: Option<u64>,
    pub cpus: Option<f32>,
}

/// The command that carries out the steps in a start-up file.
pub fn prepare_command(file: &str) -> Vec<String> {
    vec![INIT.to_owned(), "prepare".to_owned(), StartupFile::path(file).display().to_string()]
}

impl Spec {
    /// The start-up file that has the steps of all parts.
    pub const STEPS: &str = "steps.json";
    pub const GITIGNORE: &str = "gitignore";
    const BOOT_SETTINGS: &str = "boot.json";

    /// Whether the start-up files and the tools are sent to its disk, and not mounted.
    pub fn takes_files(&self) -> bool {
        self.disk.as_ref().is_some_and(|disk| disk.takes_files)
    }
}

/// `spec` and `boot` come with what a sandbox has exactly one of, and the parts add the rest. The order of `parts` matters in
/// two ways alone: a later mount replaces one with the same target, and a later layer of the policy outranks an earlier one.
pub fn join(mut spec: Spec, mut boot: BootSettings, mut parts: Vec<Part>, abilities: Abilities) -> Result<Spec> {
    let wanted = parts.iter_mut().flat_map(|part| part.mounts.drain(..)).map(|it| (it.target.clone(), it)).collect();
    let lookups = parts.iter_mut().flat_map(|part| part.lookups.drain(..)).collect();
    let disk = parts.iter().find_map(|part| part.disk.clone());
    let (arranged, disk) = mounts::arrange(wanted, lookups, disk, &spec.host_directory, abilities)?;
    parts.push(arranged);
    spec.disk = disk;

    spec.has_containers = parts.iter().any(|part| part.has_containers);
    boot.has_containers = spec.has_containers;
    let (mut steps, mut ignored, mut copies) = (Vec::new(), Vec::new(), Vec::new());
    for part in parts {
        spec.mounts.extend(part.mounts);
        copies.extend(part.copies);
        ignored.extend(part.ignored_by_git);
        steps.extend(part.steps);
        spec.variables.extend(part.variables);
        spec.secrets.extend(part.secrets);
        spec.files.extend(part.files);
        spec.tools.extend(part.tools);
        spec.messages.extend(part.messages);
        spec.host_files.extend(part.host_files);
        boot.layers.extend(part.layers);
        boot.compose_ports.extend(part.compose_ports);
        boot.layers.splice(..0, part.default_layers);
        boot.default_variables.extend(part.default_variables);
        boot.programs.extend(part.programs);
        boot.further_programs.extend(part.further_programs);
        boot.root_steps.extend(part.root_steps);
        boot.log = part.log.or(boot.log);
    }
    // The image's /root is closed, and root may have a project there and a home elsewhere.
    let volumes = spec.disk.iter().flat_map(|disk| &disk.volumes).map(|volume| &volume.target);
    let outermost_in_root =
        spec.mounts.iter().map(|mount| &mount.target).chain(volumes).filter(|it| it.starts_with("/root")).min();
    if outermost_in_root.is_some_and(|target| target != Path::new("/root")) {
        boot.root_steps.push(RootStep::LetPass("/root".into()));
    }
    steps.sort_by_key(Step::phase);
    for step in &mut steps {
        // The user may have mounted a part of their own home there.
        if let Step::Copy { to, except, .. } = step {
            let targets = spec.mounts.iter().map(|mount| &mount.target).chain(&copies);
            except.extend(targets.filter(|target| target.starts_with(&to) && *target != to).cloned());
        }
    }

    spec.variables.insert(BootSettings::VARIABLE.into(), StartupFile::path(Spec::BOOT_SETTINGS).display().to_string());
    spec.variables.insert(variables::USER.into(), format!("{}:{}", spec.agent_ids.0, spec.agent_ids.1));
    spec.variables.insert(variables::PIDS_LIMIT.into(), spec.limits.pids.to_string());
    spec.files.push(StartupFile::text(Spec::BOOT_SETTINGS, serde_json::to_string(&boot)?));
    spec.files.push(StartupFile::text(Spec::GITIGNORE, ignored.join("\n")));
    spec.files.push(StartupFile::text(Spec::STEPS, serde_json::to_string(&steps)?));
    spec.layers = boot.layers;
    Ok(spec)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::{FileContent, HostFiles};

    fn joined(abilities: Abilities, parts: Vec<Part>) -> Result<Spec> {
        join(Spec { host_directory: "/run".into(), ..Spec::default() }, BootSettings::default(), parts, abilities)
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

    fn on_own_disk(mounts: &[(&str, &str, bool)], abilities: Abilities) -> Result<Spec> {
        let mount = |&(source, target, writable): &(&str, &str, bool)| Mount {
            source: source.into(),
            target: target.into(),
            writable,
        };
        joined(abilities, vec![Part { disk: Some("disk".into()), ..Part::of_mounts(mounts.iter().map(mount)) }])
    }

    #[test]
    fn runtime_that_sees_no_file_gets_volumes_for_the_home_and_refuses_the_users_mounts() {
        let own = [("/run/home", "/home", true), ("/run/claude", "/home/.claude", true), ("/run/copy", "/srv", true)];
        let spec =
            on_own_disk(&[&own[..], &[("/state/login", "/yolo/login", true)]].concat(), Abilities::default()).unwrap();
        let disk = spec.disk.unwrap();
        let targets = Vec::from_iter(disk.volumes.iter().map(|volume| volume.target.to_str().unwrap()));
        assert_eq!(
            (targets, spec.mounts, disk.lent.len()),
            (vec!["/home", "/srv", "/yolo/login", "/yolo/disk"], vec![], 1)
        );
        let refused = on_own_disk(&[("/a", "/a", false)], Abilities::default());
        assert!(refused.is_err_and(|error| error.to_string().contains("can't mount \"/a\"")));
    }

    #[test]
    fn copy_below_a_read_only_mount_has_a_volume_of_its_own() {
        let mounts =
            [("/run/home", "/home", true), ("/home/src", "/home/src", false), ("/run/copy", "/home/src/app", true)];
        let spec = on_own_disk(&mounts, engine()).unwrap();
        assert_eq!(spec.disk.unwrap().volumes[1].target, Path::new("/home/src/app"));
        assert_eq!(spec.mounts, [Mount::in_place("/home/src", false)]);
    }
}
