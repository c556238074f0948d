//! Docker and Podman, which share most of a command line.

use super::{
    client::Client,
    delivery::DISK_SCRIPT,
    interface::{Disks, Runtime},
    known_engine::{Kind, KnownEngine, Machine, Place},
    startup_files::mounts_with_files,
    volumes::{self, Volumes},
};
use crate::{
    host::{Host, agent_ids, company, program},
    spec::{Abilities, Build, HostFiles, Mount, Spec},
};
use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::{
        resource::{Resource, getrlimit},
        utsname::uname,
    },
    unistd::getuid,
};
use secrecy::ExposeSecret;
use std::{env, path::Path, process::Command, sync::OnceLock};
use yolo_protocol::variables;

/// What `yolo-init` needs to boot. It keeps KILL, and the gate NET_ADMIN.
pub const BOOT_CAPABILITIES: [&str; 6] = ["CHOWN", "KILL", "NET_ADMIN", "SETGID", "SETPCAP", "SETUID"];

/// The host's, as images and Podman name it.
pub const OCI_ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

pub struct Engine {
    flavour: Flavour,
    /// It is known once the engine has been checked.
    machine: OnceLock<Machine>,
    host: Option<Host>,
    known: OnceLock<KnownEngine>,
}

#[derive(Clone, Copy, PartialEq)]
enum Flavour {
    Docker,
    Podman,
    RootlessPodman,
}

impl Machine {
    fn of_docker(engine: &Engine) -> Result<Self> {
        // Podman under Docker's name has no such fields, and is then run under its own.
        let format = "{{.ServerVersion}}|{{.MemTotal}}|{{.MemoryLimit}}|{{.SwapLimit}}|{{.PidsLimit}}|{{.KernelVersion}}|\
                      {{.Architecture}}|{{.OperatingSystem}}|{{.SecurityOptions}} {{.DockerRootDir}}";
        let info = engine.ask(&["info", "--format", format])?;
        let [version, memory, limits_memory, limits_swap, limits_pids, kernel, architecture, system, setup] =
            info.splitn(9, '|').collect::<Vec<_>>()[..]
        else {
            bail!("docker: can't read what `docker info` says")
        };
        ensure!(!version.is_empty(), "docker: its daemon does not answer; start it");
        ensure!(
            !setup.contains(" /var/snap/docker/"),
            "docker: its snap can't start a container with no-new-privileges; use Podman, or Docker from apt"
        );
        let endpoint = engine.ask(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"])?.trim().to_owned();
        let kind = if !endpoint.starts_with("unix://") {
            Kind::Elsewhere
        } else if setup.contains("name=rootless") || setup.contains("name=userns") {
            Kind::WithOtherUsers
        } else if !cfg!(target_os = "linux") || uname()?.release() != kernel {
            Kind::Vm
        } else if system == "Docker Desktop" {
            Kind::Neighbour
        } else {
            Kind::Host
        };
        Ok(Self {
            memory_bytes: memory.parse().ok().filter(|_| limits_memory == "true"),
            can_limit_swap: limits_swap == "true",
            can_limit_pids: limits_pids == "true",
            has_other_architecture: kind == Kind::Elsewhere && architecture != env::consts::ARCH,
            kind,
            endpoint,
        })
    }

    /// On Linux, `podman info` would take as long as all the rest of a start.
    #[cfg(target_os = "linux")]
    fn of_podman(engine: &Engine) -> Result<Self> {
        if let Some(endpoint) = ["CONTAINER_CONNECTION", "CONTAINER_HOST"].into_iter().find_map(variables::get) {
            return Self::of_podmans_service(engine, Kind::Elsewhere, endpoint);
        }
        engine.ask(&["--version"])?;
        let has_controller = match std::fs::read_to_string("/sys/fs/cgroup/cgroup.controllers") {
            Ok(controllers) => controllers.contains("memory"),
            Err(_) => Path::new("/sys/fs/cgroup/memory").exists(),
        };
        let memory_bytes = nix::sys::sysinfo::sysinfo()?.ram_total();
        Ok(Self {
            memory_bytes: has_controller.then_some(memory_bytes),
            can_limit_swap: true,
            can_limit_pids: true,
            kind: Kind::Host,
            ..Self::default()
        })
    }

    #[cfg(not(target_os = "linux"))]
    fn of_podman(engine: &Engine) -> Result<Self> {
        Self::of_podmans_service(engine, Kind::Vm, String::new())
    }

    fn of_podmans_service(engine: &Engine, kind: Kind, endpoint: String) -> Result<Self> {
        let info = engine.ask(&["info", "--format", "{{.Host.MemTotal}} {{.Host.Arch}}"])?;
        let (memory, architecture) =
            info.trim().split_once(' ').context("podman: can't read what `podman info` says")?;
        Ok(Self {
            memory_bytes: memory.parse().ok(),
            can_limit_swap: true,
            can_limit_pids: true,
            has_other_architecture: kind == Kind::Elsewhere && architecture != OCI_ARCHITECTURE,
            kind,
            endpoint,
        })
    }
}

impl Engine {
    /// With a `host`, what the engine says of itself is remembered there.
    pub fn docker(host: Option<&Host>) -> Self {
        Self { host: host.cloned(), ..Self::of(Flavour::Docker) }
    }

    pub fn podman(host: Option<&Host>) -> Self {
        let flavour = if getuid().is_root() { Flavour::Podman } else { Flavour::RootlessPodman };
        Self { host: host.cloned(), ..Self::of(flavour) }
    }

    /// For a runtime that can't build images itself.
    pub fn for_builds() -> Self {
        Some(Self::docker(None)).filter(|docker| docker.check().is_ok()).unwrap_or_else(|| Self::podman(None))
    }

    fn of(flavour: Flavour) -> Self {
        Self { flavour, machine: OnceLock::new(), host: None, known: OnceLock::new() }
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(self.name());
        // An emulated architecture has no seccomp, so the sandbox is always of the engine's own.
        command.env_remove("DOCKER_DEFAULT_PLATFORM");
        command
    }

    pub fn ask(&self, args: &[&str]) -> Result<String> {
        program::ask(self.command().args(args))
    }

    fn machine(&self) -> Machine {
        self.machine.get().cloned().unwrap_or_default()
    }

    /// There is none for an engine on another machine, nor for Podman in a VM.
    fn place(&self) -> Option<Place> {
        if self.flavour == Flavour::Docker {
            return Some(Place::DockersSocket(self.machine().endpoint.strip_prefix("unix://")?.into()));
        }
        let format = "{{.Host.ServiceIsRemote}} {{.Store.GraphRoot}}/{{.Store.GraphDriverName}}-images/images.json";
        let info = (self.machine().kind == Kind::Host).then(|| self.ask(&["info", "--format", format]))?.ok()?;
        Some(Place::PodmansListOfImages(info.trim().strip_prefix("false ")?.into()))
    }

    /// By default a sandbox has three quarters of the engine's memory, and no swap. As on Linux itself, `/dev/shm` may
    /// take half of what there is.
    fn memory_flags(&self, mebibytes: Option<u64>) -> Vec<String> {
        let Some(limit) = mebibytes.or(self.machine().memory_bytes.map(|bytes| (bytes >> 20) * 3 / 4)) else {
            return vec!["--shm-size=1024m".to_owned()];
        };
        // Docker warns at each start unless it is told to leave alone what it can't limit.
        let with_swap = if self.machine().can_limit_swap { format!("{limit}m") } else { "-1".to_owned() };
        vec![format!("--memory={limit}m"), format!("--memory-swap={with_swap}"), format!("--shm-size={}m", limit / 2)]
    }

    /// What every container of this engine needs, to have the agent's ids and the right limits.
    fn user_flags(&self) -> Vec<String> {
        let keep_id = (self.flavour == Flavour::RootlessPodman).then(|| "--userns=keep-id".to_owned());
        ["--user=0:0".to_owned()].into_iter().chain(keep_id).chain(self.ulimits()).collect()
    }

    /// The engine's seccomp and AppArmor profiles refuse namespaces and mounts, and `yolo-init` has a filter in their place. The
    /// kernel lets a container mount its own `/proc` and `/sys` only if nothing covers a part of the sandbox's.
    fn flags_for_containers(&self) -> [String; 4] {
        let is_restricted =
            std::fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").is_ok_and(|on| on == b"1\n");
        // Ubuntu lets no unconfined program use a user namespace. This profile of its own permits that, and confines nothing.
        let is_ubuntus = is_restricted && self.machine().kind == Kind::Host && self.flavour != Flavour::RootlessPodman;
        [
            "--security-opt=seccomp=unconfined".to_owned(),
            format!("--security-opt=apparmor={}", if is_ubuntus { "rootlesskit" } else { "unconfined" }),
            format!(
                "--security-opt={}",
                if self.flavour == Flavour::Docker { "systempaths=unconfined" } else { "unmask=ALL" }
            ),
            "--device=/dev/net/tun".to_owned(),
        ]
    }

    /// As root, Podman asks for higher limits than it may be able to have.
    fn ulimits(&self) -> Vec<String> {
        if self.flavour != Flavour::Podman {
            return Vec::new();
        }
        let limits = [
            ("nofile", Resource::RLIMIT_NOFILE, 1 << 20),
            #[cfg(target_os = "linux")]
            ("nproc", Resource::RLIMIT_NPROC, 1 << 15),
        ];
        let flag = |(name, resource, most): (&str, _, u64)| {
            let limit = getrlimit(resource).ok()?.1.min(most);
            Some(format!("--ulimit={name}={limit}:{limit}"))
        };
        limits.into_iter().filter_map(flag).collect()
    }
}

impl Runtime for Engine {
    fn name(&self) -> &'static str {
        if self.flavour == Flavour::Docker { "docker" } else { "podman" }
    }

    fn check(&self) -> Result<()> {
        if self.machine.get().is_some() {
            return Ok(());
        }
        let machine = match self.host.as_ref().and_then(|host| KnownEngine::recall(host, self.name())) {
            Some(known) => self.known.get_or_init(|| known).machine.clone(),
            None if self.flavour == Flavour::Docker => Machine::of_docker(self)?,
            None => Machine::of_podman(self)?,
        };
        self.machine.get_or_init(|| machine);
        Ok(())
    }

    fn abilities(&self) -> Abilities {
        let Machine { kind, has_other_architecture, .. } = self.machine();
        let has_hosts_files = [Kind::Host, Kind::Neighbour].contains(&kind);
        Abilities {
            mounts: match kind {
                Kind::Elsewhere => HostFiles::None,
                // It may drop the mount of a single file.
                Kind::Vm => HostFiles::Directories,
                _ => HostFiles::FilesAndDirectories,
            },
            maps_user: has_hosts_files || kind == Kind::Vm,
            mounts_state: has_hosts_files,
            has_own_disks: !has_hosts_files,
            has_other_architecture,
            outlives_client: true,
            may_lose_connection: kind == Kind::Elsewhere,
            shares_host_kernel: kind == Kind::Host,
            ..Abilities::default()
        }
    }

    fn agent_ids(&self, _disk: &str) -> (u32, u32) {
        // The user's own may be past the 65,536 that such an engine has.
        if self.abilities().maps_user { agent_ids() } else { (1000, 1000) }
    }

    fn location(&self) -> Result<String> {
        self.check().map(|()| self.machine().endpoint)
    }

    fn has_image(&self, tag: &str) -> bool {
        self.known.get().is_some_and(|known| known.has_image(tag))
            || self.ask(&["image", "inspect", "--format", "{{.Id}}", tag]).is_ok()
    }

    fn prepare_image(&self, _tag: &str) -> Result<()> {
        if let (Some(host), None, Some(machine)) = (&self.host, self.known.get(), self.machine.get())
            && let Some(place) = self.place()
        {
            KnownEngine::remember(host, self.name(), machine.clone(), place);
        }
        Ok(())
    }

    fn build_command(&self, tag: &str, arguments: &[(&str, String)], context: &Path) -> Command {
        let mut command = self.command();
        // On the host's network, a company's resolver and a proxy on localhost work as they do for the user.
        let may_share_network = self.check().is_err() || self.machine().kind != Kind::WithOtherUsers;
        command.arg("build").args(may_share_network.then_some("--network=host"));
        command.args(["--force-rm", "--tag", tag]).args(self.ulimits());
        command.args(arguments.iter().map(|(name, value)| format!("--build-arg={name}={value}")));
        // The builder keeps these out of the image.
        let proxies = variables::PROXIES.iter().filter(|name| env::var_os(name).is_some());
        command.args(proxies.map(|name| format!("--build-arg={name}"))).arg(context);
        if self.machine.get().is_some() && [Kind::Vm, Kind::Neighbour].contains(&self.machine().kind) {
            // There the host's network is the VM's. Docker Desktop, Colima and Podman's machine all know this name.
            command.envs(company::proxies_on_loopback_as("host.docker.internal"));
        }
        command
    }

    fn images(&self) -> Vec<(String, u64)> {
        let tags = self.ask(&["images", "--format={{.Repository}}:{{.Tag}}", Build::REPOSITORY]).unwrap_or_default();
        let size = |tag| self.ask(&["image", "inspect", "--format={{.Size}}", tag]).ok()?.trim().parse().ok();
        tags.lines().filter(|tag| Build::is_tag(tag)).map(|tag| (tag.to_owned(), size(tag).unwrap_or(0))).collect()
    }

    fn remove_image(&self, tag: &str) -> Result<()> {
        self.ask(&["rmi", tag]).map(drop)
    }

    fn client(&self, spec: &Spec) -> Result<Command> {
        let mut command = self.command();
        command.args(["run", "--rm", "--pull=never", "--log-driver=none", "--name", &spec.name]);
        command.arg("--cap-drop=ALL").args(BOOT_CAPABILITIES.map(|name| format!("--cap-add={name}")));
        // Under SELinux the other way to share a directory is to relabel the user's files.
        command.args(["--security-opt=no-new-privileges", "--security-opt=label=disable", "--init=false"]);
        command.args(self.user_flags()).arg(match self.flavour {
            Flavour::Docker => "--add-host=host.docker.internal:host-gateway",
            Flavour::Podman | Flavour::RootlessPodman => "--http-proxy=false",
        });
        command.args(spec.has_containers.then(|| self.flags_for_containers()).into_iter().flatten());
        // `yolo-init` has another way.
        command.args(self.machine().can_limit_pids.then(|| format!("--pids-limit={}", spec.limits.pids)));
        command.args(self.memory_flags(spec.limits.mebibytes));
        command.args(spec.limits.cpus.map(|limit| format!("--cpus={limit}")));
        command.args(mounts_with_files(spec).iter().map(|mount| mount_flag("bind", mount)));
        command.args(volumes::of(spec).iter().map(|volume| mount_flag("volume", volume)));
        command.args(spec.variables.iter().map(|(name, value)| format!("--env={name}={value}")));
        for (name, value) in &spec.secrets {
            command.arg(format!("--env={name}")).env(name, value.expose_secret());
        }
        match spec.takes_files() {
            true => command.args(["--workdir=/", "--interactive", "--entrypoint", DISK_SCRIPT, &spec.image, "boot"]),
            false => command.args(["--workdir=/", "--entrypoint=yolo-init", &spec.image, "serve"]),
        };
        Ok(command)
    }

    fn start(&self, spec: &Spec) -> Result<Option<Client>> {
        volumes::make_mount_points(self, spec)?;
        Client::start(self.client(spec)?, spec).map(Some)
    }

    fn exec(&self, name: &str, args: &[&str]) -> Command {
        let mut command = self.command();
        command.args(["exec", "--workdir=/", "--interactive", name, "yolo-init"]).args(args);
        command
    }

    fn are_running(&self, names: &[&str]) -> Result<Vec<bool>> {
        let running = self.ask(&["ps", "--format={{.Names}}", "--filter=name=yolo-"])?;
        Ok(names.iter().map(|name| running.lines().any(|line| line == *name)).collect())
    }

    fn remove(&self, name: &str) -> Result<()> {
        let is_gone =
            || self.ask(&["ps", "--all", "--quiet", &format!("--filter=name={name}")]).map(|found| found.is_empty());
        // The engine may be removing it too, which makes `rm` fail.
        for _ in 0..100 {
            if is_gone()? {
                return Ok(());
            }
            // Podman's `rm` would first wait for it to end by itself.
            let _ = (self.ask(&["kill", name]), self.ask(&["rm", "--force", name]));
        }
        self.ask(&["rm", "--force", name]).map(drop)
    }

    fn disks(&self) -> &dyn Disks {
        self
    }
}

impl Volumes for Engine {
    fn volumes(&self) -> Result<Vec<String>> {
        Ok(self.ask(&["volume", "ls", "--quiet"])?.lines().map(str::to_owned).collect())
    }

    fn with_volumes(&self, volumes: &[Mount], image: &str, program: &[&str]) -> Result<Command> {
        let mut command = self.command();
        command.args(["run", "--rm", "--pull=never", "--log-driver=none", "--network=none"]).args(self.user_flags());
        command.args([
            "--cap-drop=ALL",
            "--cap-add=CHOWN",
            "--cap-add=DAC_OVERRIDE",
            "--cap-add=FOWNER",
            "--security-opt=label=disable",
        ]);
        command.args(volumes.iter().map(|volume| mount_flag("volume", volume)));
        command.args(["--entrypoint", program[0], image]).args(&program[1..]);
        Ok(command)
    }

    fn remove_volume(&self, name: &str) -> Result<()> {
        self.ask(&["volume", "rm", "--force", name]).map(drop)
    }
}

/// The flag's value is CSV, so a quoted path may hold commas and colons.
fn mount_flag(kind: &str, Mount { source, target, writable }: &Mount) -> String {
    let field = |key: &str, path: &Path| format!("\"{key}={}\"", path.to_string_lossy().replace('"', "\"\""));
    let access = if *writable { "" } else { ",readonly" };
    format!("--mount=type={kind},{},{}{access}", field("source", source), field("target", target))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::Limits;

    fn args(flavour: Flavour, machine: Machine, spec: &Spec) -> Vec<String> {
        let client = Engine { machine: machine.into(), ..Engine::of(flavour) }.client(spec).unwrap();
        client.get_args().map(|arg| arg.to_str().unwrap().to_owned()).collect()
    }

    fn has(flavour: Flavour, spec: &Spec, flag: &str) -> bool {
        args(flavour, Machine::default(), spec).iter().any(|arg| arg == flag)
    }

    #[test]
    fn memory_is_limited_as_far_as_the_machine_can() {
        let memory_flags = |memory_bytes, can_limit_swap, mebibytes| {
            let spec = Spec { limits: Limits { mebibytes, ..Limits::default() }, ..Spec::default() };
            let mut args = args(Flavour::Docker, Machine { memory_bytes, can_limit_swap, ..Machine::default() }, &spec);
            args.retain(|arg| arg.starts_with("--memory") || arg.starts_with("--shm"));
            args.join(" ")
        };
        assert_eq!(memory_flags(Some(8 << 30), true, None), "--memory=6144m --memory-swap=6144m --shm-size=3072m");
        assert_eq!(memory_flags(Some(8 << 30), false, Some(512)), "--memory=512m --memory-swap=-1 --shm-size=256m");
        assert_eq!(memory_flags(None, false, None), "--shm-size=1024m");
    }

    #[test]
    fn secret_is_in_the_clients_environment_and_not_on_its_command_line() {
        let spec = Spec { secrets: [("KEY".to_owned(), "value".into())].into(), ..Spec::default() };
        let client = Engine::of(Flavour::Docker).client(&spec).unwrap();
        assert!(client.get_envs().any(|pair| pair == ("KEY".as_ref(), Some("value".as_ref()))));
        assert!(!program::display(&client).unwrap().contains("value"));
    }

    #[test]
    fn only_rootless_podman_maps_the_users_id() {
        let maps = [Flavour::Docker, Flavour::Podman, Flavour::RootlessPodman]
            .map(|flavour| has(flavour, &Spec::default(), "--userns=keep-id"));
        assert_eq!(maps, [false, false, true]);
    }

    #[test]
    fn path_cannot_add_an_option_to_its_mount() {
        let flag = mount_flag("bind", &Mount::in_place(r#"/a",source=/"#, false));
        assert_eq!(flag, r#"--mount=type=bind,"source=/a"",source=/","target=/a"",source=/",readonly"#);
    }
}
