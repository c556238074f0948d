//! PID 1 of a yolo sandbox. `boot` has the order of things, and `privileges` what the agent is left with.

mod activity;
mod agent;
mod attendant;
mod boot;
mod cgroup;
mod containers;
mod control;
mod copy;
mod environment;
mod exit;
mod favours;
mod guards;
mod link;
mod login;
mod machine;
mod memory;
mod network;
mod paths;
mod pids;
mod privileges;
mod publish;
mod relay_port;
mod seccomp;
mod spawner;
mod status;
mod steps;
mod supervisor;
mod sys;
mod terminal;
mod trust;
mod user;

use anyhow::{Result, anyhow};
use status::Extent;
use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    process::{Command, ExitCode},
};
use yolo_policy::{Change, List};
use yolo_protocol::{Request, link::Favour, printable};

const USAGE: &str = "\
usage: yolo-init run -- COMMAND...     start the sandbox, as PID 1 and root, and run COMMAND in it
       yolo-init enter -- COMMAND...   run a further command in it, as confined as the first
       yolo-init allow ENTRY [--read-only] | deny ENTRY   change its policy, as root
       yolo-init policy [ENTRY]        print its policy, or the verdict for ENTRY
       yolo-init ready                 fail unless it has booted
       yolo-init log [--follow]        print its log, as JSON lines
       yolo-init status [--follow | --watch]   print what the agent does and what was refused, as JSON, as root
       yolo-init note                  for the agent's hooks: record what it does
       yolo-init credentials           take new values for credentials, as a JSON object on standard input, as root
       yolo-init serve | link | prepare | copy | favour   for the launcher and the image";

fn main() -> ExitCode {
    ExitCode::from(exit::status(dispatch(&env::args_os().skip(1).collect::<Vec<_>>())))
}

fn dispatch(args: &[OsString]) -> Result<u8> {
    let words: Vec<_> = args.iter().map(|arg| arg.to_str().unwrap_or_default()).collect();
    match words[..] {
        ["run", "--", _, ..] => return boot::run(&args[2..], false),
        ["serve", ..] => return boot::run(&args[1..], true),
        ["link"] => link::join_standard_streams()?,
        ["link", "end"] => link::end()?,
        ["link", "serve", settings] => return link::run(settings),
        ["spawner"] => return spawner::run(),
        ["containers"] => return containers::run(),
        ["containers", "publish", address, port, target, target_port] => {
            containers::ports::publish([address, port], [target, target_port])?;
        }
        ["enter", "--", _, ..] => return boot::enter(&args[2..]),
        ["machine", "--", _, ..] => return machine::run(&args[2..]),
        ["prepare", file] => steps::run_from_file(file)?,
        ["prepare", file, "--", _, ..] => {
            steps::run_from_file(file)?;
            return Ok(exit::replace_with(Command::new(&args[3]).args(&args[4..])));
        }
        ["guard", "gate"] => return guards::gate::run(),
        ["guard", "proxy"] => return guards::proxy::run(),
        ["allow", entry] => change(List::Allow, entry)?,
        ["allow", entry, "--read-only"] => change(List::ReadOnly, entry)?,
        ["deny", entry] => change(List::Deny, entry)?,
        ["credentials"] => control::request(&Request::Credentials(serde_json::from_reader(io::stdin())?))?,
        ["copy"] => return copy::run(),
        ["copy", "wait"] => copy::wait_for_agreement()?,
        ["policy"] => return print(&control::current_policy()?.explain(), true),
        ["policy", entry] => {
            let (text, is_allowed) =
                control::current_policy()?.explain_entry(&entry.parse()?).map_err(|e| anyhow!(e))?;
            return print(&text, is_allowed);
        }
        ["favour", "sign"] => return print(&favours::sign()?, true),
        ["favour", "install", package] => drop(favours::ask(&Favour::Install(package.to_owned()))?),
        ["ready"] => drop(agent::Agent::published()?),
        ["log"] => status::print_log(false)?,
        ["log", "--follow"] => status::print_log(true)?,
        ["status"] => status::print(Extent::Once)?,
        ["status", "--follow"] => status::print(Extent::Follow)?,
        ["status", "--watch"] => status::print(Extent::Watch)?,
        // Claude Code would show a failure to the user at every turn.
        ["note"] => drop(activity::note()),
        ["--version"] => return print(&format!("yolo-init {}\n", env!("CARGO_PKG_VERSION")), true),
        ["--help" | "-h"] => return print(&format!("{USAGE}\n"), true),
        _ => return Err(anyhow!(USAGE)),
    }
    Ok(0)
}

fn change(list: List, entry: &str) -> Result<()> {
    control::request(&Request::Change(Change { list, entry: entry.parse()? }))
}

fn print(text: &str, is_success: bool) -> Result<u8> {
    io::stdout().write_all(printable(text).as_bytes())?;
    Ok((!is_success).into())
}
