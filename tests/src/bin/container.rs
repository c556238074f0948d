//! A stand-in for Apple's `container`. It takes only subcommands and flags that Apple's has, and runs the image on
//! Docker with none of the protection that Apple's lacks: no seccomp profile, `no-new-privileges` or pids limit.

use serde_json::{Value, json};
use std::{
    env, fs,
    io::{IsTerminal, stdin},
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, ExitCode},
};

/// A flag that ends in `=` takes a value.
const PROCESS: &str = "--env= --interactive --tty --user= --workdir=";
const RUN: &str = "--masked-path= --read-only-path= --cap-add= --cap-drop= --cpus= --entrypoint= --memory= --mount= --name= --progress= --rm --shm-size= --volume=";
const BUILD: &str = "--build-arg= --file= --memory= --progress= --tag=";

fn main() -> ExitCode {
    let args: Vec<String> = env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let service = Path::new(&env::var("HOME").unwrap()).join(".container-service");
    let docker = |args: &[&str]| -> ExitCode { panic!("{}", Command::new("docker").args(args).exec()) };
    match args[..] {
        ["--version"] => {
            let version = env::var("STAND_IN_VERSION").unwrap_or("1.2.1".into());
            println!("container CLI version {version} (build: release, commit: unspecified)");
        }
        ["system", "start", "--enable-kernel-install"] => fs::write(service, "").unwrap(),
        _ if !service.exists() => {
            println!("{}", json!({ "status": "unregistered" }));
            return ExitCode::FAILURE;
        }
        ["system", "status"] | ["system", "status", "--format", "json"] => {}
        ["image", "inspect", _] => return docker(&args),
        ["volume", "create", "--opt", "journal=ordered", name] => return docker(&["volume", "create", name]),
        ["volume", "list", "--quiet"] => return docker(&["volume", "ls", "--quiet"]),
        ["volume", "delete", name] => return docker(&["volume", "rm", name]),
        ["delete", "--force", name] => return docker(&["rm", "--force", name]),
        ["list", "--all", "--format", "json"] => {
            let listing =
                Command::new("docker").args(["ps", "--all", "--format", "{{.Names}} {{.State}}"]).output().unwrap();
            let entry = |(id, state)| {
                let state = if state == "running" { state } else { "stopped" };
                json!({ "id": id, "configuration": { "id": id, "labels": {} }, "status": { "state": state } })
            };
            println!(
                "{}",
                String::from_utf8(listing.stdout)
                    .unwrap()
                    .lines()
                    .filter_map(|line| line.split_once(' '))
                    .map(entry)
                    .collect::<Value>()
            );
        }
        ["build", ref rest @ ..] => return translate(&["build", "--network=host"], BUILD, rest),
        ["exec", ref rest @ ..] => return translate(&["exec"], PROCESS, rest),
        ["run", ref rest @ ..] => {
            return translate(&["run", "--security-opt=seccomp=unconfined"], &format!("{PROCESS} {RUN}"), rest);
        }
        _ => panic!("Apple's container has no such command: {args:?}"),
    }
    ExitCode::SUCCESS
}

fn translate(start: &[&str], known: &str, mut args: &[&str]) -> ExitCode {
    let mut docker = Command::new("docker");
    let mut writable = Vec::new();
    docker.args(start);
    while let Some(flag) = args.first().filter(|arg| arg.starts_with('-')) {
        let listed = known.split(' ').find(|known| known.trim_end_matches('=') == *flag);
        let own = args
            .split_off(..if listed.expect("Apple's container has no such flag").ends_with('=') { 2 } else { 1 })
            .unwrap();
        match *own {
            ["--progress", _] | ["--read-only-path", "NONE"] => continue,
            ["--masked-path", "NONE"] => {
                // Its /dev has every device of its kernel.
                docker.args([
                    "--security-opt=systempaths=unconfined",
                    "--security-opt=apparmor=unconfined",
                    "--device=/dev/net/tun",
                ]);
                continue;
            }
            ["--name", name] => {
                let is_allowed = |letter: char| letter.is_ascii_alphanumeric() || "_.-".contains(letter);
                assert!((2..=63).contains(&name.len()) && name.chars().all(is_allowed), "{name} is not a valid id");
            }
            ["--memory", size] => {
                assert!(size.trim_end_matches('M').parse::<u64>().unwrap() >= 200, "{size} is too little")
            }
            ["--build-arg", value] => assert!(value.contains('='), "{value} would be empty"),
            ["--tty"] => assert!(stdin().is_terminal(), "its input is not a terminal"),
            ["--cpus", count] => assert!(count.parse::<u8>().is_ok()),
            ["--volume", value] => {
                let fields: Vec<_> = value.split(':').collect();
                assert!(
                    (2..=3).contains(&fields.len()) && (!fields[0].contains('/') || Path::new(fields[0]).exists()),
                    "can't mount {value}"
                );
            }
            ["--mount", value] => {
                let fields: Vec<Vec<_>> = value.split(',').map(|field| field.split('=').collect()).collect();
                assert!(
                    fields.iter().all(|field| matches!(field[..], ["type" | "source" | "target", _] | ["readonly"]))
                );
                // The last mount of a directory sets the host's access for all of them.
                assert!(fields.len() == 3 || !writable.contains(&fields[1][1]), "{value} makes another read-only");
                writable.extend((fields.len() == 3).then_some(fields[1][1]));
                assert!(fields[0][1] == "volume" || Path::new(fields[1][1]).is_dir(), "{value} is not a directory");
            }
            ["--file", path] => {
                let size = fs::metadata(path).unwrap().len();
                assert!(size < 16384, "{path} has {size} bytes");
                assert_eq!(fs::canonicalize(path).unwrap(), Path::new(path));
            }
            _ => {}
        }
        docker.args(own);
    }
    panic!("{}", docker.args(args).exec())
}
