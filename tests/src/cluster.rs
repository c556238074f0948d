//! A real one-node Kubernetes cluster in a bed, with yolo's image in its registry, and the machines of its users.
//!
//! A test program has one cluster, which ends with it. `tests/cluster.sh` runs it.

use crate::{
    BASE_IMAGE, Bed, Engine, Kind, anthropic,
    places::CACHE,
    process::{PATH, Ran, Run, binary, command, sh},
};
use nix::sched::{CloneFlags, setns, unshare};
use serde_json::{Value, json};
use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Write},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{ChildStdin, ChildStdout, Command, Stdio},
    sync::{
        Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

pub const NODE: &str = "10.10.0.1";
pub const REPOSITORY: &str = "localhost:5000/yolo";
const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
const DIRECTORY: &str = "/run/cluster";
/// It has kubectl and yolo, and no engine answers its users.
const PROGRAMS: &str = "/run/cluster-bin";
const UID: u32 = 4242;

pub struct Cluster {
    pub bed: Bed,
    namespaces: [File; 2],
    script: Mutex<(ChildStdin, BufReader<ChildStdout>)>,
}

impl Cluster {
    /// Moves this thread into the cluster's bed. The first call starts the cluster.
    pub fn join() -> &'static Self {
        static READY: OnceLock<Result<(), ()>> = OnceLock::new();
        let cluster = Self::started();
        let get_image = || {
            let is_cached = on_own_thread(|| cluster.enter().machine("alice", "default").image().contains("@sha256:"));
            if !is_cached {
                Self::push();
            }
        };
        READY.get_or_init(|| thread::spawn(get_image).join().map_err(drop)).expect("the image's push failed");
        cluster.enter()
    }

    /// Has yolo push its image from Docker, once per test program, and returns how that `yolo create` went. Call it
    /// before `join`, because a build needs the network.
    pub fn push() -> &'static Ran {
        static PUSHED: OnceLock<Ran> = OnceLock::new();
        PUSHED.get_or_init(|| {
            Engine::prepare(Kind::Docker);
            on_own_thread(|| {
                let cluster = Self::started().enter();
                let machine = cluster.machine("alice", &cluster.namespace());
                machine.sh("rm -r ~/.local/state/yolo/pushed");
                let docker = Engine::start(&cluster.bed, Kind::Docker);
                let mut create = machine.yolo(&["create", "first"]);
                let mut create = create.env_remove("DOCKER_HOST").stderr(Stdio::piped()).spawn().unwrap();
                // Other test programs wait for Docker, so it is given back before the node has pulled the image.
                let has_pushed = || {
                    fs::read_dir(machine.state("pushed"))
                        .is_ok_and(|mut all| all.any(|it| it.unwrap().path().extension().is_some()))
                };
                while !has_pushed() && create.try_wait().unwrap().is_none() {
                    thread::sleep(std::time::Duration::from_millis(100));
                }
                drop(docker);
                let ran = Ran::from(create.wait_with_output().unwrap());
                assert_eq!(ran.status, 0, "{}", ran.stderr);
                sh(&format!("cp -r {:?} {CACHE}/cluster", machine.state("pushed")));
                machine.yolo(&["delete", "first"]).run().ok();
                ran
            })
        })
    }

    fn started() -> &'static Self {
        static STARTED: OnceLock<Result<Cluster, ()>> = OnceLock::new();
        let started = STARTED.get_or_init(|| thread::spawn(Self::start).join().map_err(drop));
        started.as_ref().expect("the cluster did not start")
    }

    fn start() -> Self {
        let programs = Path::new(SOURCE).join("target/cluster/bin").canonicalize();
        let programs = programs.expect("there are no programs for a cluster; run `just cluster-programs`");
        let bed = Bed::new();
        anthropic::serve(&bed);
        // Its users can't enter every directory that the source may be in.
        sh(&format!(
            "mkdir {PROGRAMS}; cp {:?} {:?} {programs:?}/kubectl {PROGRAMS}",
            binary("yolo"),
            binary("yolo-init")
        ));
        // A static is never dropped, so the bed's directory is removed after the cluster. Ctrl-C is not for either.
        let mut script = command("bash");
        script
            .args(["-c", r#""${@:2}"; rm -rf "$1""#, "bash"])
            .arg(bed.path())
            .arg(format!("{SOURCE}/tests/cluster.sh"));
        script.arg(programs).args([&format!("{CACHE}/cluster"), DIRECTORY]).process_group(0);
        #[expect(clippy::zombie_processes, reason = "it ends after this process")]
        let mut script = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut output = BufReader::new(script.stdout.take().unwrap());
        assert_eq!((&mut output).lines().next().transpose().unwrap().as_deref(), Some("ready"));
        let namespaces = ["net", "mnt"].map(|kind| File::open(format!("/proc/thread-self/ns/{kind}")).unwrap());
        Self { bed, namespaces, script: Mutex::new((script.stdin.take().unwrap(), output)) }
    }

    fn enter(&self) -> &Self {
        unshare(CloneFlags::CLONE_FS).unwrap();
        self.namespaces.iter().for_each(|namespace| setns(namespace, CloneFlags::empty()).unwrap());
        self
    }

    /// Gives the cluster an order such as `stop kubelet` or `start apiserver`.
    pub fn order(&self, order: &str) {
        let (input, output) = &mut *self.script.lock().unwrap();
        writeln!(input, "{order}").unwrap();
        assert_eq!(output.lines().next().unwrap().unwrap(), "done");
    }

    /// Returns a kubectl command of the administrator's.
    pub fn kubectl(&self, namespace: &str, args: &[&str]) -> Command {
        let mut kubectl = command(format!("{PROGRAMS}/kubectl"));
        kubectl.env("HOME", DIRECTORY).env("KUBECONFIG", format!("{DIRECTORY}/admin.kubeconfig"));
        kubectl.args(["--namespace", namespace]).args(args);
        kubectl
    }

    pub fn create(&self, namespace: &str, object: &Value) {
        self.kubectl(namespace, &["create", "--validate=false", "--filename=-"])
            .run_with_input(&object.to_string())
            .ok();
    }

    /// Makes a namespace in which alice and bob have the Role that yolo ships, and no other right.
    pub fn namespace(&self) -> String {
        let name = format!("team-{}", next_number());
        let admin = |args: &[&str]| self.kubectl(&name, args).run().ok();
        admin(&["create", "namespace", &name]);
        admin(&["create", "--validate=false", "--filename", &format!("{SOURCE}/docs/kubernetes-role.yaml")]);
        admin(&["create", "rolebinding", "yolo", "--role=yolo", "--user=alice", "--user=bob"]);
        name
    }

    /// A new machine of `user`'s, with a repository that has one commit. It knows the image, and has no engine.
    pub fn machine(&self, user: &str, namespace: &str) -> Machine {
        let home = self.bed.path().join(format!("machine-{}", next_number()));
        sh(&format!(
            "mkdir -p {CACHE}/cluster/pushed {home:?}; cd {home:?}; mkdir -p project .kube .config/yolo .local/state/yolo
             cp {DIRECTORY}/{user}.kubeconfig .kube/config; cp -r {CACHE}/cluster/pushed .local/state/yolo
             printf '[kubernetes]\nnamespace = \"{namespace}\"\nimage_repository = \"{REPOSITORY}\"\n' >.config/yolo/config.toml
             chown -R {UID}:{UID} ."
        ));
        let machine = Machine { home, namespace: namespace.to_owned() };
        machine.sh("git config --global user.name Tester; git config --global user.email tester@example.com
                    git init -qb main; echo one >file; git add .; git commit -qm one");
        machine
    }

    /// A Pod of `image` with nothing of yolo's running in it.
    pub fn bare_pod(name: &str, image: &str, command: &[&str]) -> Value {
        json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": { "name": name, "labels": { "name": name } },
            "spec": { "terminationGracePeriodSeconds": 0, "containers": [{ "name": name, "image": image, "command": command }] },
        })
    }
}

fn next_number() -> usize {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

fn on_own_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().unwrap())
}

pub struct Machine {
    pub home: PathBuf,
    pub namespace: String,
}

impl Machine {
    /// Returns a command that runs `program` as the user, in their project, with a made-up API key.
    pub fn command(&self, program: &str) -> Command {
        let mut command = command(program);
        command.uid(UID).gid(UID).current_dir(self.home.join("project"));
        command
            .env("HOME", &self.home)
            .env("PATH", format!("{PROGRAMS}:{PATH}"))
            .env("DOCKER_HOST", "unix:///run/no-docker");
        command
            .env("YOLO_RUNTIME", "kubernetes")
            .env("YOLO_BASE_IMAGE", BASE_IMAGE)
            .env("ANTHROPIC_API_KEY", anthropic::KEY);
        command
    }

    pub fn yolo(&self, args: &[&str]) -> Command {
        let mut yolo = self.command(&format!("{PROGRAMS}/yolo"));
        yolo.args(args);
        yolo
    }

    /// The same for a terminal, which starts its program as root.
    pub fn yolo_for_tmux(&self, args: &[&str]) -> Command {
        let mut yolo = self.command("setpriv");
        yolo.args([&format!("--reuid={UID}"), &format!("--regid={UID}"), "--clear-groups", "yolo"]).args(args);
        yolo
    }

    /// Runs a script on the machine, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.command("bash").args(["-ec", script]).run().ok()
    }

    /// Runs a script in a sandbox.
    pub fn shell(&self, branch: &str, script: &str) -> Ran {
        self.yolo(&["shell", branch, "--", "bash", "-c", script]).run()
    }

    #[track_caller]
    pub fn list(&self) -> Vec<Value> {
        serde_json::from_str(&self.yolo(&["list", "--json"]).run().ok()).unwrap()
    }

    pub fn state(&self, name: &str) -> PathBuf {
        self.home.join(".local/state/yolo").join(name)
    }

    /// The image that a new sandbox would have.
    pub fn image(&self) -> String {
        let objects: Value = serde_json::from_str(&self.yolo(&["create", "dry", "--dry-run"]).run().ok()).unwrap();
        objects["items"][2]["spec"]["template"]["spec"]["containers"][0]["image"].as_str().unwrap().to_owned()
    }
}
