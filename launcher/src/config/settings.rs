//! The settings that are both flags and keys of `[sandbox]`. Lists add up. Of single values a flag wins, and then the
//! last file.

use crate::{
    host::{Host, real_path},
    state::Project,
};
use anyhow::{Context, Result, anyhow, ensure};
use nix::unistd::{AccessFlags, access};
use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};
use yolo_policy::{Cpus, Layer, Memory, Publish, SandboxTable};

/// Looks up one of the user's environment variables.
pub type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// What the sandbox is for, which decides the saved settings that apply to it.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Session,
    /// It is often for a stranger's project, so no file gives it anything of the user's but the way to sign in.
    Incognito,
    /// It outlasts the launcher, so it can have nothing that lasts only as long as that.
    Branch,
    /// It has no agent, and takes only the runtime.
    YoloItself,
    /// None starts, so a way to the model that yolo would refuse is no obstacle.
    Policy,
}

#[derive(Debug, Default)]
pub struct Settings {
    pub runtime: Option<String>,
    pub agent: Option<String>,
    pub env: BTreeMap<String, String>,
    pub mounts: Vec<ExtraMount>,
    pub publish: Vec<Published>,
    pub memory: Option<Memory>,
    pub cpus: Option<Cpus>,
    pub ssh: bool,
    pub host_login: bool,
    pub sign: bool,
    /// Without it, the runtime's default applies.
    pub containers: Option<bool>,
    /// Whether a flag asks for them, and not only a file.
    pub needs_containers: bool,
    pub setup: Vec<String>,
    /// A sentence for each saved setting that does not apply.
    pub left_out: Vec<String>,
}

#[derive(Debug, PartialEq)]
pub struct ExtraMount {
    /// It has no link in it.
    pub path: PathBuf,
    pub writable: bool,
}

#[derive(Debug, PartialEq)]
pub struct Published {
    pub ports: Publish,
    /// Whether it comes from a file, and not from a flag.
    pub is_saved: bool,
}

impl Settings {
    pub fn resolve(
        files: &[Layer],
        flags: &SandboxTable,
        purpose: Purpose,
        host: &Host,
        project: &Project,
        environment: Environment<'_>,
    ) -> Result<Self> {
        let mut settings = Self::default();
        let mut mounts = Vec::new();
        let from_variable =
            environment("YOLO_RUNTIME").map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
        let from_variable = SandboxTable { runtime: from_variable, ..SandboxTable::default() };
        let saved = files.iter().map(|layer| (&layer.content.sandbox, Some(layer.source.as_str())));
        for (table, file) in saved.chain([(&from_variable, None), (flags, None)]) {
            // Each key is named here, so that a new one can't be forgotten. The policy has the first two by now.
            let SandboxTable {
                allow: _,
                allow_push: _,
                runtime,
                env,
                pass_env,
                mounts: written,
                publish,
                memory,
                cpus,
                ssh,
                host_login,
                containers,
                sign,
                agent,
                setup,
            } = table;
            settings.runtime = runtime.clone().or(settings.runtime);
            if purpose == Purpose::YoloItself && file.is_some() {
                continue;
            }
            settings.agent = agent.clone().or(settings.agent);
            settings.memory = memory.or(settings.memory);
            settings.cpus = cpus.or(settings.cpus);
            settings.host_login = host_login.unwrap_or(settings.host_login);
            let may_open = purpose != Purpose::Incognito || file.is_none();
            settings.containers = containers.filter(|&is_on| may_open || !is_on).or(settings.containers);
            settings.setup.extend(setup.clone());
            settings.env.extend(env.iter().map(|(name, value)| (name.as_str().to_owned(), value.0.clone())));
            if purpose == Purpose::Incognito && file.is_some() {
                continue;
            }
            settings.sign = sign.unwrap_or(settings.sign);
            for &ports in publish {
                // A local port leads to one place, so the last setting for it wins.
                settings.publish.retain(|earlier| earlier.ports.local != ports.local);
                settings.publish.push(Published { ports, is_saved: file.is_some() });
            }
            let lacks_agent = *ssh == Some(true) && environment("SSH_AUTH_SOCK").is_none();
            if let Some(file) = file.filter(|_| lacks_agent) {
                settings.left_out.push(format!("you have no SSH agent, so the setting `ssh` of {file} is left out"));
            } else {
                settings.ssh = ssh.unwrap_or(settings.ssh);
            }
            for name in pass_env.iter().map(|name| name.as_str()) {
                let value = environment(name).with_context(|| format!("the variable {name} is not set"));
                if let Some(value) = settings.unless_missing(value, file)? {
                    settings.env.insert(name.to_owned(), value);
                }
            }
            mounts.extend(written.iter().map(|text| (split_mount(text, host, &project.workspace), file)));
        }

        for ((path, writable), file) in mounts {
            let real = path.canonicalize().with_context(|| format!("can't mount {path:?}"));
            let Some(real) = settings.unless_missing(real, file)? else { continue };
            check_mount(&path, &real, writable, host, file.is_some())?;
            settings.mounts.push(ExtraMount { path: real, writable });
        }
        settings.needs_containers = flags.containers == Some(true);
        if purpose == Purpose::YoloItself {
            settings.containers = Some(false);
        }
        if purpose == Purpose::Branch {
            settings.leave_out_what_needs_a_session();
        }
        Ok(settings)
    }

    /// What a flag asks for must be there. A file is often a whole team's, so what it asks for may be left out.
    fn unless_missing<T>(&mut self, found: Result<T>, file: Option<&str>) -> Result<Option<T>> {
        match (found, file) {
            (Err(error), Some(file)) => {
                self.left_out.push(format!("{error:#}, so that setting of {file} is left out"));
                Ok(None)
            }
            (found, _) => found.map(Some),
        }
    }

    fn leave_out_what_needs_a_session(&mut self) {
        let switches = [("ssh", &mut self.ssh), ("host_login", &mut self.host_login)];
        let mut names: Vec<_> =
            switches.into_iter().filter_map(|(name, is_on)| std::mem::take(is_on).then(|| name.to_owned())).collect();
        names.extend(
            self.mounts
                .extract_if(.., |mount| mount.writable)
                .map(|mount| format!("the writable mount {:?}", mount.path)),
        );
        self.left_out
            .extend(names.iter().map(|name| format!("{name} is for sessions alone, so a branch sandbox goes without")));
    }
}

/// The path, made absolute from `directory`, and whether it is to be writable.
pub fn split_mount(text: &str, host: &Host, directory: &Path) -> (PathBuf, bool) {
    let (path, writable) = match text.strip_suffix(":rw") {
        Some(path) => (path, true),
        None => (text.strip_suffix(":ro").unwrap_or(text), false),
    };
    // A shell leaves the tilde in `--mount=~/data` alone, and so does TOML.
    (path.strip_prefix("~/").map_or_else(|| directory.join(path), |rest| host.home.join(rest)), writable)
}

fn check_mount(written: &Path, real: &Path, writable: bool, host: &Host, is_saved: bool) -> Result<()> {
    // An agent, perhaps another project's, could point such a link anywhere, and the next sandbox would then get that.
    let is_agents_link = |part: &&Path| {
        let part: PathBuf = part.components().collect();
        let directory = real_path(&part.with_file_name(""));
        is_saved
            && part.is_symlink()
            && host.check_shareable(&directory).is_ok()
            && access(&directory, AccessFlags::W_OK).is_ok()
    };
    if let Some(link) = written.ancestors().find(is_agents_link) {
        return Err(anyhow!(
            "can't mount {written:?}: {link:?} is a link that an agent could change. Name where it should lead"
        ));
    }
    host.check_shareable(real).with_context(|| format!("can't mount {written:?}"))?;
    ensure!(real.is_dir() || !writable, "{written:?} is a file, which can only be mounted read-only");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::{fs, os::unix::fs::symlink};

    struct Machine {
        top: PathBuf,
        _directory: tempfile::TempDir,
    }

    impl Machine {
        fn new() -> Self {
            let directory = tempfile::tempdir().unwrap();
            let top = directory.path().canonicalize().unwrap();
            for name in ["home", "project", "library", "private"] {
                fs::create_dir(top.join(name)).unwrap();
            }
            Self { top, _directory: directory }
        }

        /// The flags are written as one more `[sandbox]` table.
        fn resolve(&self, files: &[&str], flags: &str, purpose: Purpose) -> Result<Settings> {
            let layer = |text: &&str| Layer::from_toml("a file", &format!("[sandbox]\n{text}")).unwrap();
            let home = self.top.join("home");
            let host =
                Host { claude: home.join("c"), config: home.join("d"), state: home.join("s"), home, ..Host::default() };
            let project = Project { workspace: self.top.join("project"), ..Project::default() };
            let environment = |name: &str| ["SET", "SSH_AUTH_SOCK"].contains(&name).then(|| "own".to_owned());
            let files: Vec<_> = files.iter().map(layer).collect();
            Settings::resolve(&files, &layer(&flags).content.sandbox, purpose, &host, &project, &environment)
        }
    }

    #[test]
    fn flag_wins_over_the_last_file_and_that_over_the_first() {
        let files = [
            "memory = '1g'\ncpus = 1\nssh = true\nenv = { A = 1, B = true }",
            "memory = '2 GiB'\ncpus = 2\nssh = false",
        ];
        let settings =
            Machine::new().resolve(&files, "cpus = 3\nenv.A = 'flag'\npass_env = ['SET']", Purpose::Session).unwrap();
        assert_eq!(settings.memory, Some(Memory { mebibytes: 2048 }));
        assert_eq!(settings.cpus, Some(Cpus(3.0)));
        assert!(!settings.ssh);
        assert_eq!(format!("{:?}", settings.env), r#"{"A": "flag", "B": "true", "SET": "own"}"#);
    }

    #[test]
    fn flag_replaces_a_saved_port_that_has_the_same_local_one() {
        let settings =
            Machine::new().resolve(&["publish = [5173, '80:3000']"], "publish = ['80:8000']", Purpose::Branch).unwrap();
        let found: Vec<_> = settings.publish.iter().map(|one| (String::from(one.ports), one.is_saved)).collect();
        assert_eq!(found, [("5173:5173".to_owned(), true), ("80:8000".to_owned(), false)]);
    }

    #[test]
    fn saved_mount_is_relative_to_the_workspace() {
        let machine = Machine::new();
        let settings = machine.resolve(&["mounts = ['../library:rw']"], "", Purpose::Session).unwrap();
        assert_eq!(settings.mounts, [ExtraMount { path: machine.top.join("library"), writable: true }]);
    }

    #[test]
    fn saved_mount_is_refused_if_the_agent_could_have_redirected_it() {
        let machine = Machine::new();
        symlink("../private", machine.top.join("project/data")).unwrap();
        symlink("../private", machine.top.join("library/inner")).unwrap();
        for mounts in ["'data'", "'data/.'", "'data/../private'", "'../library/inner'"] {
            let error = machine.resolve(&[&format!("mounts = [{mounts}]")], "", Purpose::Session).unwrap_err();
            assert!(error.to_string().contains("a link that an agent could change"), "{mounts}: {error}");
        }
    }

    #[test]
    fn what_is_missing_is_an_error_for_a_flag_and_is_left_out_for_a_file() {
        let machine = Machine::new();
        for setting in ["mounts = ['../missing']", "pass_env = ['UNSET']"] {
            assert!(machine.resolve(&[], setting, Purpose::Session).is_err(), "{setting}");
            assert_eq!(machine.resolve(&[setting], "", Purpose::Session).unwrap().left_out.len(), 1, "{setting}");
        }
    }

    #[test]
    fn branch_sandbox_gets_nothing_that_lasts_only_as_long_as_a_session() {
        let file = "ssh = true\nhost_login = true\nmounts = ['../library:rw', '../private']";
        let settings = Machine::new().resolve(&[file], "", Purpose::Branch).unwrap();
        assert_eq!((settings.ssh, settings.host_login, settings.mounts.len()), (false, false, 1));
        assert_eq!(settings.left_out.len(), 3);
    }

    #[test]
    fn incognito_session_gets_nothing_of_the_users_from_a_file() {
        let file = "ssh = true\npass_env = ['SET']\nmounts = ['../library']\npublish = [3000]\ncpus = '2'";
        let settings = Machine::new().resolve(&[file], "", Purpose::Incognito).unwrap();
        assert_eq!(format!("{settings:?}"), format!("{:?}", Settings { cpus: Some(Cpus(2.0)), ..Settings::default() }));
    }

    #[test]
    fn sandbox_that_signs_in_takes_only_the_runtime_from_a_file() {
        let file = "runtime = 'vm'\nssh = true\nmounts = ['../library']\nenv.NODE_OPTIONS = 'x'";
        let settings = Machine::new().resolve(&[file], "", Purpose::YoloItself).unwrap();
        assert_eq!(
            format!("{settings:?}"),
            format!("{:?}", Settings { runtime: Some("vm".into()), containers: Some(false), ..Settings::default() })
        );
    }
}
