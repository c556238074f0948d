//! A real Docker or Podman inside the bed, with yolo's image, and a user who has a home and a project.

use crate::{
    Bed, Kind, Line,
    bed::isolate,
    docker::{Docker, REMOTE_DOCKER},
    places::{BINARIES, CACHE},
    process::{Daemon, PATH, Ran, Run, binary, command, eventually, sh},
    storage::Storage,
};
use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, gettid},
};
use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::OnceLock,
    thread,
};

pub const BASE_IMAGE: &str = "localhost/yolo-test-base";
/// The host's address under pasta, and the one by which a sandbox reaches that.
const OUTWARD: &str = "192.168.77.2";
const OUTWARD_FROM_INSIDE: &str = "169.254.1.2";

pub struct Engine {
    pub kind: Kind,
    pub uid: u32,
    pub home: PathBuf,
    pub project: PathBuf,
    docker: Option<Docker>,
    _storage: Storage,
}

impl Engine {
    pub fn start(bed: &Bed, kind: Kind) -> Self {
        // Pasta gives a sandbox the address and routes of the host's way out, so the bed gets one that leads nowhere.
        if kind == Kind::RootlessPodman && !sh("podman --version").contains("version 4.") {
            sh(&format!(
                "ip link add outward up type veth peer name nowhere; ip link set nowhere up
                 ip address add {OUTWARD}/24 dev outward; ip route add default via 192.168.77.1"
            ));
        }
        Self::start_in(bed.path(), kind, kind.storage())
    }

    /// Gets the image, unless an earlier test has. Call it before `Bed::new`, because a bed can't reach a registry.
    pub fn prepare(kind: Kind) {
        static PREPARED: [OnceLock<Result<(), ()>>; 9] = [const { OnceLock::new() }; 9];
        let kind = if matches!(kind, Kind::RemoteDocker | Kind::DockerInVm) { Kind::Docker } else { kind };
        let prepared =
            PREPARED[kind as usize].get_or_init(|| thread::spawn(move || get_image(kind)).join().map_err(drop));
        prepared.expect("the image's build failed");
    }

    /// The bed and the engine that most tests start with.
    pub fn with_bed(kind: Kind) -> (Bed, Self) {
        Self::prepare(kind);
        let bed = Bed::new();
        let engine = Self::start(&bed, kind);
        (bed, engine)
    }

    fn start_in(directory: &Path, kind: Kind, taken: Storage) -> Self {
        let uid = if kind == Kind::Podman { 0 } else { 4242 };
        let (home, storage) = (directory.join("home"), taken.path.clone());
        let project = home.join("project");
        sh(&format!(
            "mkdir -p {BINARIES} {storage} {project:?} /run/user/{uid} /etc/containers
             cp {:?} {:?} {:?} {BINARIES}
             groupadd --gid 4242 tester
             useradd --no-log-init --uid 4242 --gid 4242 --home-dir {home:?} tester
             echo tester:200000:65536 | tee /etc/subuid >/etc/subgid
             printf '[storage]\ndriver = \"overlay\"\ngraphroot = \"{storage}\"\nrootless_storage_path = \"{storage}\"\nrunroot = \"/run/user/{uid}/storage\"\n' \
                 >/run/storage.conf
             printf '[engine]\nruntime = \"runc\"\ncgroup_manager = \"cgroupfs\"\nevents_logger = \"none\"\n' \
                 >/etc/containers/containers.conf
             chown -R {uid}:{uid} {home:?} /run/user/{uid}
             chmod 700 {home:?} {project:?}",
            binary("yolo"),
            binary("yolo-init"),
            binary("container"),
        ));
        if kind == Kind::Apple {
            fs::write(home.join(".container-service"), "").unwrap();
        }
        if kind == Kind::Vm {
            let path = std::env::var("PATH").unwrap();
            let state = home.join(".local/state/yolo/vm");
            sh(&format!(
                "cp $(PATH={path:?}:/usr/libexec command -v virtiofsd) {BINARIES}
                 mkdir -p {CACHE}/vm {state:?}; ln -s {CACHE}/vm {state:?}/cache; chown -R {uid}:{uid} {home:?} {CACHE}/vm"
            ));
        }
        if matches!(kind, Kind::RootlessPodman | Kind::RootlessDocker) {
            sh(&format!("chown {uid}:{uid} {storage}"));
        }
        if matches!(kind, Kind::RootlessPodman | Kind::RootlessDocker | Kind::RemappedDocker) {
            // Most systems let any user open this device.
            sh("mknod -m 666 /run/tun c 10 200; mount --bind /run/tun /dev/net/tun");
        }
        let docker = (!kind.is_podman()).then(|| Docker::start(kind, directory, &home, &storage));
        let mut engine = Self { kind, uid, home, project, docker, _storage: taken };
        eventually("the engine answers", || {
            engine.docker.iter_mut().for_each(Docker::assert_is_running);
            engine.client().arg("ps").run().status == 0
        });
        // The last test on this storage may have left some.
        if kind.is_podman() {
            engine.client().args(["volume", "rm", "--all", "--force"]).run().ok();
        } else if !engine.volumes().is_empty() {
            engine.sh("docker ps --all --quiet | xargs --no-run-if-empty docker rm --force");
            engine.remove_all_volumes();
        }
        engine
    }

    /// Returns a command that runs `program` as the user, in their project.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = command(program.as_ref());
        command.uid(self.uid).gid(self.uid).current_dir(&self.project).env("HOME", &self.home);
        command
            .env("XDG_RUNTIME_DIR", format!("/run/user/{}", self.uid))
            .env("CONTAINERS_STORAGE_CONF", "/run/storage.conf");
        command.env("YOLO_BASE_IMAGE", BASE_IMAGE).env("PATH", format!("{BINARIES}:{PATH}"));
        // On a machine with cgroups v1, Podman 5 would add a line to what each sandbox prints.
        command.env("PODMAN_IGNORE_CGROUPSV1_WARNING", "1");
        if matches!(self.kind, Kind::Apple | Kind::Vm) {
            command.env("YOLO_RUNTIME", format!("{:?}", self.kind));
        }
        if self.kind == Kind::RemoteDocker {
            command.env("DOCKER_HOST", REMOTE_DOCKER);
        }
        command
    }

    /// Wraps `program` in `setpriv`, so that it still runs as the user when another program, such as tmux, starts it.
    pub fn portable(&self, program: &Command) -> Command {
        let mut command = command("setpriv");
        command.args([format!("--reuid={}", self.uid), format!("--regid={}", self.uid), "--clear-groups".to_owned()]);
        command.arg(program.get_program()).args(program.get_args()).current_dir(program.get_current_dir().unwrap());
        command.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command
    }

    /// The address on the host at which a sandbox arrives when it connects to `address`.
    pub fn arrives_at(address: &str) -> &str {
        if address == OUTWARD_FROM_INSIDE { OUTWARD } else { address }
    }

    pub fn client(&self) -> Command {
        self.command(if self.kind.is_podman() { "podman" } else { "docker" })
    }

    /// The network path to the remote engine's sshd.
    pub fn line(&self) -> &Line {
        self.docker.as_ref().and_then(|docker| docker.line.as_ref()).expect("this engine is not remote")
    }

    /// Returns a `yolo` command. It picks the right engine itself, because Docker runs only in the tests that use it.
    pub fn yolo(&self, args: &[&str]) -> Command {
        let mut command = self.command(Path::new(BINARIES).join("yolo"));
        command.args(args);
        command
    }

    /// Returns a command that runs a bash script with `yolo exec`.
    pub fn exec(&self, script: &str) -> Command {
        self.yolo(&["exec", "--", "bash", "-c", script])
    }

    /// Returns a `yolo` command that has a made-up API key.
    pub fn claude(&self, args: &[&str]) -> Command {
        let mut yolo = self.yolo(args);
        yolo.env("ANTHROPIC_API_KEY", crate::anthropic::KEY);
        yolo
    }

    /// Runs a script as the user, on the host, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.command("bash").args(["-ec", script]).run().ok()
    }

    /// Gives the user a store of tools that lasts from test to test, since a bed can install none.
    pub fn use_lasting_tools(&self) {
        let (uid, state) = (self.uid, self.home.join(".local/state/yolo"));
        sh(&format!("install -d -o {uid} -g {uid} {CACHE}/tools"));
        self.sh(&format!("mkdir -p {state:?}; ln -s {CACHE}/tools {state:?}/tools"));
    }

    /// Runs the commands side by side.
    pub fn at_once(&self, commands: impl Iterator<Item = Command>) -> Vec<Ran> {
        let start = |mut command: Command| command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let children: Vec<_> = commands.map(start).collect();
        children.into_iter().map(|child| child.wait_with_output().unwrap().into()).collect()
    }

    /// Makes the project a repository with one commit, and gives the user a name.
    pub fn init_repository(&self) {
        self.sh("git config --global user.name Tester; git config --global user.email tester@example.com
                 git init -qb main; echo one >file; git add .; git commit -qm one");
    }

    pub fn image(&self) -> String {
        let line = self.yolo(&["--dry-run"]).run().ok();
        line.split([' ', '\'']).find(|word| word.starts_with("localhost/yolo:")).unwrap().to_owned()
    }

    /// The image that `prepare` has got. Unlike `image`, this does not run yolo.
    pub fn prepared_image() -> String {
        fs::read_to_string(format!("{CACHE}/Docker.ready")).unwrap().lines().last().unwrap().to_owned()
    }

    pub fn volumes(&self) -> Vec<String> {
        self.client().args(["volume", "ls", "--quiet"]).run().ok().lines().map(str::to_owned).collect()
    }

    /// Does all that `docker system prune --all --volumes` does, but keeps the images. No sandbox may be running.
    #[track_caller]
    pub fn remove_all_volumes(&self) {
        // Since Docker 23, `volume prune` leaves those that have a name.
        self.sh("docker container prune --force; docker volume ls --quiet | xargs --no-run-if-empty docker volume rm");
    }

    /// Lists the names of all containers. For a VM, it lists the ids of the VM's processes.
    pub fn containers(&self) -> Vec<String> {
        if self.kind == Kind::Vm {
            let ours = "for pid in $(pgrep 'qemu|virtiofsd'); do ! [ /proc/$pid/ns/net -ef /proc/self/ns/net ] || echo $pid; done";
            return sh(ours).lines().map(str::to_owned).collect();
        }
        self.client().args(["ps", "--all", "--format", "{{.Names}}"]).run().ok().lines().map(str::to_owned).collect()
    }

    /// Runs `yolo clean --all` on Docker, and prints the images that it has left. Other tests then get them all back.
    pub fn clean_all(&self) -> Ran {
        let script = "tags=$(docker images --format '{{.Tag}}' localhost/yolo)
            for tag in $tags; do docker tag localhost/yolo:$tag localhost/kept:$tag; done
            status=0; yolo clean --all || status=$?; docker images -q localhost/yolo
            for tag in $tags; do docker tag localhost/kept:$tag localhost/yolo:$tag; docker rmi localhost/kept:$tag >/dev/null; done
            exit $status";
        self.command("bash").args(["-ec", script]).run()
    }

    /// The engine may still be taking one down when yolo returns.
    #[track_caller]
    pub fn wait_until_no_container_is_left(&self) {
        eventually("no container is left", || self.containers().is_empty());
    }

    /// Returns a command that runs Claude Code on the host. The program is copied out of the image.
    pub fn host_claude(&self) -> Command {
        let copy = self.home.join("claude");
        if !copy.exists() {
            self.exec("cp \"$(command -v claude)\" claude").run().ok();
            fs::rename(self.project.join("claude"), &copy).unwrap();
        }
        let mut command = self.command(copy);
        command
            .env("ANTHROPIC_API_KEY", crate::anthropic::KEY)
            .env("NODE_EXTRA_CA_CERTS", crate::pki::certificate_path());
        command
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if self.kind == Kind::RemoteDocker {
            self.line().mend();
        }
        let state = self.home.join(".local/state/yolo/run");
        for branch in fs::read_dir(state.with_file_name("branches")).into_iter().flatten().flatten() {
            self.yolo(&["delete", "--force"]).arg(branch.file_name()).run();
        }
        for name in self.client().args(["ps", "--all", "--quiet"]).run().stdout.lines() {
            self.client().args(["kill", name]).run();
            self.client().args(["rm", "--force", name]).run();
        }
        if !thread::panicking() {
            eventually("every run directory is removed", || fs::read_dir(&state).map_or(0, Iterator::count) == 0);
        }
        // Rootless Podman leaves a process to hold its user namespace.
        let pause = fs::read_to_string(format!("/run/user/{}/libpod/tmp/pause.pid", self.uid));
        if let Ok(Ok(pid)) = pause.map(|pid| pid.trim().parse()) {
            let _ = kill(Pid::from_raw(pid), Signal::SIGKILL);
        }
    }
}

fn get_image(kind: Kind) {
    if kind != Kind::Docker {
        Engine::prepare(Kind::Docker);
    }
    fs::create_dir_all(CACHE).unwrap();
    let (note, lock) =
        (format!("{CACHE}/{kind:?}.ready"), File::create(format!("{CACHE}/{kind:?}.ready.lock")).unwrap());
    lock.lock().unwrap();
    let inputs = sh(&format!(
        "stat -c '%n %y' {:?} {:?} /etc/ssl/certs/ca-certificates.crt",
        binary("yolo"),
        binary("yolo-init")
    ));
    // The note's last line is the image's tag.
    if fs::read_to_string(&note).is_ok_and(|then| then.rsplit_once('\n').is_some_and(|(then, _)| then == inputs)) {
        return;
    }
    Storage::keep_to_the_first();
    // A build takes minutes, so the others load Docker's. Podman makes its own where the ignored tests run too.
    let builds_its_own = kind.is_podman() && std::env::args().any(|arg| arg == "--include-ignored");
    let is_loaded = kind.images() != Kind::Docker && !builds_its_own;
    let archive = is_loaded.then(saved_image);
    let tag = online(kind, |engine| {
        if let Some(archive) = archive {
            engine.client().args(["load", "--quiet"]).stdin(archive).run().ok();
        }
        // The Dockers that map ids need nothing more, so a fault of yolo's on them fails its own tests alone.
        if !matches!(kind, Kind::RootlessDocker | Kind::RemappedDocker) {
            engine.exec("true").run().ok();
        }
        if kind == Kind::Docker { engine.image() } else { Engine::prepared_image() }
    });
    if kind == Kind::Docker {
        Storage::copy_the_first();
    }
    fs::write(note, format!("{inputs}\n{tag}")).unwrap();
}

/// Docker's image as an archive. It is slow to save, so the engines that load it share one.
fn saved_image() -> File {
    let lock = File::create(format!("{CACHE}/saved.lock")).unwrap();
    lock.lock().unwrap();
    let image = Engine::prepared_image();
    let archive = format!("{CACHE}/saved-{}.tar", image.rsplit(':').next().unwrap());
    if !fs::exists(&archive).unwrap() {
        sh(&format!("rm -f {CACHE}/saved-*.tar"));
        let new = tempfile::NamedTempFile::new_in(CACHE).unwrap();
        online(Kind::Docker, |docker| docker.client().args(["save", &image]).stdout(new.reopen().unwrap()).run().ok());
        new.persist(&archive).unwrap();
    }
    File::open(archive).unwrap()
}

/// Runs `work` in new namespaces that reach the real network through slirp4netns. Use it only for image builds and
/// ordinary package installs.
pub fn online<T: Send>(kind: Kind, work: impl FnOnce(&Engine) -> T + Send) -> T {
    let (tid_sender, tid) = std::sync::mpsc::channel();
    let storage = kind.storage();
    let in_namespaces = move || {
        let directory = isolate();
        sh("echo nameserver 10.0.2.3 >/etc/resolv.conf");
        tid_sender.send((gettid(), directory.path().join("slirp.log"))).unwrap();
        eventually("the way out is up", || sh("ip route").contains("default"));
        let engine = Engine::start_in(directory.path(), kind, storage);
        if engine.client().args(["image", "inspect", BASE_IMAGE]).run().status != 0 {
            let usual = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/base.tar");
            let base = File::open(std::env::var_os("YOLO_TEST_BASE").unwrap_or(usual.into()));
            let base = base.expect("there is no base image; run the tests with `just test`");
            engine.client().args(["import", "-", BASE_IMAGE]).stdin(base).run().ok();
        }
        work(&engine)
    };
    thread::scope(|threads| {
        let worker = threads.spawn(in_namespaces);
        let (tid, log) = tid.recv().unwrap();
        let mut slirp = command("slirp4netns");
        slirp.args(["--configure", "--mtu=65520", "--netns-type=path", &format!("/proc/{tid}/ns/net"), "tap0"]);
        let _slirp = Daemon::start(&mut slirp, &log);
        worker.join().unwrap()
    })
}

/// Makes a test of each `fn(&Bed, &Engine)` for each runtime. To keep `just test` short, it runs most on Docker alone.
/// Those after `short:` also run on rootless Podman and on the stand-in for Apple's `container`.
#[macro_export]
macro_rules! on_every_runtime {
    ($($test:ident),* $(; short: $($short:ident),*)? $(,)?) => {
        $crate::on_every_runtime!(@ docker, Docker, $($test)* $($($short)*)?);
        $crate::on_every_runtime!(@ rootless_podman, RootlessPodman, $(#[ignore = "`just test-all` runs it"] $test)* $($($short)*)?);
        $crate::on_every_runtime!(@ apple, Apple, $(#[ignore = "`just test-all` runs it"] $test)* $($($short)*)?);
        $crate::on_every_runtime!(@ podman, Podman, $(#[ignore = "`just test-all` runs it"] $test)* $($(#[ignore = "`just test-all` runs it"] $short)*)?);
        $crate::on_every_runtime!(@ vm, Vm, $(#[ignore = "`just test-all` runs it"] $test)* $($(#[ignore = "`just test-all` runs it"] $short)*)?);
    };
    (@ $module:ident, $kind:ident, $($(#[$attribute:meta])* $test:ident)*) => {
        mod $module {
            $(#[test]
            $(#[$attribute])*
            fn $test() {
                let (bed, engine) = $crate::Engine::with_bed($crate::Kind::$kind);
                super::$test(&bed, &engine);
            })*
        }
    };
}

/// Makes a test of each `fn(&Bed, &Engine)` for each Docker that can't use the user's files. `just test` runs only
/// those after `short:`, and only on the two that need no image of their own.
#[macro_export]
macro_rules! on_every_other_docker {
    ($($test:ident),* $(; short: $($short:ident),*)? $(,)?) => {
        $crate::on_every_runtime!(@ rootless, RootlessDocker, $(#[ignore = "`just test-all` runs it"] $test)* $($(#[ignore = "`just test-all` runs it"] $short)*)?);
        $crate::on_every_runtime!(@ remapped, RemappedDocker, $(#[ignore = "`just test-all` runs it"] $test)* $($(#[ignore = "`just test-all` runs it"] $short)*)?);
        $crate::on_every_runtime!(@ remote, RemoteDocker, $(#[ignore = "`just test-all` runs it"] $test)* $($($short)*)?);
        $crate::on_every_runtime!(@ desktop, DockerInVm, $(#[ignore = "`just test-all` runs it"] $test)* $($($short)*)?);
    };
}
