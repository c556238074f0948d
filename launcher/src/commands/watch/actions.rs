//! Carries out what a key asks of a sandbox.

use super::{
    events::{Event, Shared},
    handle::Handle,
    keys::{Task, Visit},
};
use crate::{
    commands::{diff, grant},
    host::{Host, program, say, terminal::Terminal},
    sandbox::grants,
};
use anyhow::{Context, Result, anyhow};
use std::{env, os::unix::process::CommandExt, process::Command, thread};

/// The user gets a notice of how it went.
pub fn start(host: &Host, shared: &Shared, name: &str, task: Task) {
    let (host, shared, name) = (host.clone(), shared.clone(), name.to_owned());
    thread::spawn(move || {
        let outcome = with_handle(&shared, &name, |handle| carry_out(&host, handle, &task));
        shared.send(Event::Notice(outcome.unwrap_or_else(|error| format!("That failed: {error:#}"))));
    });
}

fn carry_out(host: &Host, handle: &Handle, task: &Task) -> Result<String> {
    let title = handle.describe(host).title();
    match task {
        Task::Tell(change) => {
            grants::tell(&handle.running(host)?.context("the sandbox has stopped")?, change)?;
            Ok(format!("{} is {} in {title}.", change.entry, grant::in_words(change.list)))
        }
        Task::AllowAndSave(entry) => {
            let (mut yolo, project) = (program::detached_yolo(&env::current_exe()?, &[]), handle.project(host)?);
            yolo.args(["allow", "--save", "--", &entry.to_string()]).current_dir(&project.workspace);
            program::ask(&mut yolo).map_err(without_program_name)?;
            Ok(format!("{entry} is allowed, and is in this project's saved grants."))
        }
        Task::Stop => handle.stop(host).map(|()| format!("{title} is stopped.")),
    }
}

fn without_program_name(error: anyhow::Error) -> anyhow::Error {
    let text = format!("{error:#}");
    anyhow!("{}", text.rsplit("yolo: ").next().unwrap_or_default())
}

/// Call it while the terminal is as the user's shell had it. What is left on it can be read before the screen returns.
pub fn visit(host: &Host, shared: &Shared, name: &str, visit: Visit) {
    let has_left_text = with_handle(shared, name, |handle| match visit {
        Visit::Attach => Ok(!Command::new(env::current_exe()?).arg0("yolo").args(["attach", name]).status()?.success()),
        Visit::Review => {
            let mut yolo = Command::new(env::current_exe()?);
            Ok(yolo.arg0("yolo").arg("review").current_dir(handle.project(host)?.workspace).status().map(|_| true)?)
        }
        Visit::Diff => diff::show(&handle.diff(host)?).map(|()| true),
    });
    if has_left_text.inspect_err(|error| say(&format!("{error:#}"))).unwrap_or(true) {
        // If the terminal has gone, the next drawing fails too.
        let _ = Terminal::open().map(|mut terminal| terminal.ask("press Enter to go back"));
    }
}

/// The action may start or stop the sandbox, so that is looked at again afterwards.
fn with_handle<T>(shared: &Shared, name: &str, action: impl FnOnce(&Handle) -> Result<T>) -> Result<T> {
    let handle = shared.with(name, |tracked| tracked.handle.clone()).context("the sandbox is gone")?;
    let result = action(&handle);
    shared.with(name, |tracked| tracked.follower.send());
    result
}
