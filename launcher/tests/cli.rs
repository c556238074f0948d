//! Snapshots of what users see. After a change, `INSTA_UPDATE=always cargo test` writes them again.
//!
//! No sandbox is started here, so the runtimes are scripts that only say that they are there.

use nix::unistd::getuid;
use std::{
    fs,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

const NOBODY: u32 = 65534;
const DOCKER: &str = "#!/bin/sh
[ $1 = context ] && echo unix:///nowhere && exit
read -r kernel </proc/sys/kernel/osrelease
[ $1 = info ] && echo \"27|8589934592|true|true|true|$kernel|x86_64|Linux|[]\"";
const PODMAN: &str = "#!/bin/sh\n";
const APPLE: &str = "#!/bin/sh\necho container CLI version 1.0.0";

/// A new user's home, with a project in it.
struct User {
    top: PathBuf,
    _directory: tempfile::TempDir,
}

impl User {
    fn new() -> Self {
        let directory = tempfile::tempdir_in("/tmp").unwrap();
        let user = Self { top: directory.path().canonicalize().unwrap(), _directory: directory };
        for name in ["bin", "home/project", "home/data", "home/docs"] {
            fs::create_dir_all(user.top.join(name)).unwrap();
        }
        // Root's sandboxes differ a little, so root runs a copy as somebody else.
        user.run_tool(Command::new("cp").arg(env!("CARGO_BIN_EXE_yolo")).arg(user.top.join("bin")));
        user.run_tool(Command::new("sh").args(["-c", "ln -s $(command -v git) \"$0\""]).arg(user.top.join("bin")));
        if getuid().is_root() {
            user.run_tool(Command::new("chown").args(["-hR", &NOBODY.to_string()]).arg(&user.top));
        }
        user
    }

    fn run_tool(&self, command: &mut Command) {
        assert!(command.current_dir(&self.top).status().unwrap().success(), "{command:?}");
    }

    /// Another process writes it, since a program that one of our threads has open can't be run.
    fn install(self, name: &str, script: &str) -> Self {
        let path = self.top.join("bin").join(name);
        self.run_tool(Command::new("sh").args(["-c", "printf %s \"$0\" >\"$1\"", script]).arg(&path));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        self
    }

    fn write(&self, path: &str, text: &str) {
        let path = self.top.join("home").join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn yolo(&self, line: &str) -> Command {
        let mut command = Command::new(self.top.join("bin/yolo"));
        command.args(shlex::split(line).unwrap()).current_dir(self.top.join("home/project")).stdin(Stdio::null());
        command.env_clear().env("HOME", self.top.join("home")).env("PATH", self.top.join("bin"));
        command.env("ANTHROPIC_API_KEY", "made-up-key").env("COLUMNS", "100").env("TZ", "UTC0");
        if getuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    /// Each line, with its output and any status but 0.
    fn transcript(&self, lines: &[&str]) -> String {
        let mut text = String::new();
        for line in lines {
            let output = self.yolo(line).output().unwrap();
            text += &format!("$ yolo {line}\n{}", String::from_utf8([output.stdout, output.stderr].concat()).unwrap());
            if !output.status.success() {
                text += &format!("[{}]\n", output.status.code().unwrap());
            }
            text += "\n";
        }
        without_names_that_change(&text, &self.top)
    }
}

fn without_names_that_change(text: &str, top: &Path) -> String {
    let top = top.to_str().unwrap();
    let text = text.replace(top, "").replace(&top.replace(['/', '.'], "-"), "");
    let ids = regex::Regex::new(r"\b[0-9a-f]{12,}\b|\d{8}T[\d.]+|(YOLO_USER=)\d+:\d+").unwrap();
    ids.replace_all(&text, "${1}ID").into_owned()
}

/// A runtime's command is one long line, which would make a change hard to see.
fn one_flag_on_a_line(text: &str) -> String {
    let lines =
        text.lines().map(|line| if line.starts_with('$') { line.to_owned() } else { line.replace(" --", "\n  --") });
    lines.map(|line| line.replace(" '--", "\n  '--") + "\n").collect()
}

#[test]
fn help_of_each_command() {
    let user = User::new();
    let top = user.transcript(&["--help"]);
    let listed = top.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    let helps: Vec<_> =
        names.filter(|name| *name != "help").map(|name| user.transcript(&[&format!("{name} --help")])).collect();
    for help in &helps {
        assert!(help.contains("\nExample"), "{help}");
    }
    insta::assert_snapshot!(top + &helps.concat());
}

#[test]
fn mistakes() {
    let text = User::new().install("docker", DOCKER).transcript(&[
        "status",
        "creat x",
        "rm fix",
        "create",
        "exec",
        "allow",
        "allow a..b",
        "allow example.com",
        "--allow a..b",
        "--memory lots",
        "--cpus 0",
        "--runtime lxc",
        "--env 1=2",
        "--env UNSET",
        "--mount ../missing",
        "--mount ..",
        "port-forward http",
        "attach missing",
        "stop missing gone",
        "log missing",
        "delete x --dry-run",
        "review my code",
    ]);
    insta::assert_snapshot!(text);
}

#[test]
fn commands_that_need_no_engine() {
    let user = User::new();
    user.write(".config/yolo/config.toml", "network.allow = ['docs.example']");
    let text = user.transcript(&[
        "ls",
        "allow a.example b.example:5432 --save",
        "deny c.example docs.example",
        "policy",
        "policy a.example",
        "policy docs.example",
        "exec true",
    ]);
    // The built-in rules have tests of their own.
    let text: String = text.split_inclusive('\n').filter(|line| !line.ends_with("# built-in defaults\n")).collect();
    insta::assert_snapshot!(text);
}

#[test]
fn version() {
    assert_eq!(User::new().transcript(&["version"]), format!("$ yolo version\nyolo {}\n\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn trust_shows_what_opens_the_host_last_and_only_then_it_applies() {
    let user = User::new().install("docker", DOCKER);
    let policy = "[sandbox]\nmounts = ['../data:rw', '../docs']\npass_env = ['PATH']\nenv.MODE = 'dev'\nmemory = '2g'\n\
                  [network]\nallow = ['docs.example']";
    user.write("project/.yolo.toml", policy);
    assert!(!user.transcript(&["--dry-run"]).contains("/home/docs"));
    insta::assert_snapshot!("trust", user.transcript(&["trust --yes"]));
    let trusted = user.transcript(&["--dry-run"]);
    for setting in ["source=/home/docs", "--memory=2048m", "_MODE"] {
        assert!(trusted.contains(setting), "{setting}: {trusted}");
    }
}

#[test]
fn projects_policy_that_cannot_be_read_stops_the_start_before_it_is_trusted_too() {
    let user = User::new().install("docker", DOCKER);
    user.write("project/.yolo.toml", "workspace.hide = ['customers']\nnetwork.deny\u{a0}= []");
    let text = user.transcript(&["--dry-run"]);
    assert!(text.contains("correct or remove it") && text.contains("line 2") && !text.contains("docker run"), "{text}");
}

#[test]
fn dry_runs() {
    let user = User::new().install("docker", DOCKER).install("podman", PODMAN).install("container", APPLE);
    let text = user.transcript(&[
        "--dry-run --resume \"it's\"",
        "--dry-run incognito exec --runtime podman --memory 1g --cpus 2 --mount ../data --env A=1 -- ls -l",
        "--dry-run --runtime apple -p hello",
    ]);
    assert!(!text.contains("made-up-key"));
    assert!(!user.top.join("home/.local").exists());
    insta::assert_snapshot!(one_flag_on_a_line(&text));
}
