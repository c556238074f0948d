//! Runs a credential's command on the host. An agent is at work meanwhile, so nothing that it can write may take part.

use crate::{
    config::Config,
    host::{program, real_path, watchdog::Watchdog},
};
use anyhow::{Context, Result, bail, ensure};
use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    io,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

const MAX_OUTPUT_BYTES: u64 = 16 << 10;

#[derive(Clone)]
pub struct Runner {
    variables: BTreeMap<OsString, OsString>,
    home: PathBuf,
    /// The directories that an agent can write.
    shared: Vec<PathBuf>,
}

/// How a command stands to the user's terminal.
#[derive(Clone, Copy, PartialEq)]
pub enum Attendance {
    /// It may ask the user something, and a Ctrl-C ends it.
    Foreground,
    /// The same, and all that it prints is for the user.
    SigningIn,
    /// The terminal is the agent's.
    Background,
}

impl Runner {
    pub fn new(config: &Config, workspace: &Path) -> Self {
        let of_settings = config.accounts.variables.iter().map(|(name, value)| (name.into(), value.into()));
        let mounts = config.settings.mounts.iter().filter(|mount| mount.writable).map(|mount| mount.path.clone());
        Self {
            variables: env::vars_os().chain(of_settings).collect(),
            home: config.host.home.clone(),
            shared: mounts.chain([workspace.to_owned()]).collect(),
        }
    }

    /// Returns what the command prints. If it fails, its own words are the error.
    pub fn run(&self, words: &[String], attendance: Attendance, patience: Duration) -> Result<String> {
        let mut command = self.command(words)?;
        match attendance {
            Attendance::Foreground => command.stdout(Stdio::piped()),
            Attendance::SigningIn => command.stdout(io::stderr()),
            Attendance::Background => command.stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0),
        };
        let mut child = command.spawn().with_context(|| format!("can't run {}; is it installed?", words[0]))?;
        let (watchdog, errors) = (Watchdog::of(&child)?, child.stderr.take());
        let (error_sender, error_text) = mpsc::channel();
        thread::spawn(move || {
            error_sender.send(errors.map(|pipe| program::start_of(pipe, MAX_OUTPUT_BYTES + 1)).unwrap_or_default())
        });
        let (sender, ended) = mpsc::channel();
        thread::spawn(move || {
            let output = child.stdout.take().map(|pipe| program::start_of(pipe, MAX_OUTPUT_BYTES + 1));
            sender.send((output.unwrap_or_default(), child.wait()))
        });

        let Ok((output, status)) = ended.recv_timeout(patience) else {
            bail!("it has not ended after {} s", patience.as_secs());
        };
        watchdog.dismiss();
        ensure!(output.len() as u64 <= MAX_OUTPUT_BYTES, "it printed over 16 KiB");
        let status = status?;
        if !status.success() {
            // A daemon that it has started may keep the pipe open.
            let text = error_text.recv_timeout(Duration::from_secs(1)).unwrap_or_default();
            bail!("{}", format!("it ended with {status}. {}", text.trim()).trim_end_matches(['.', ' ']));
        }
        Ok(output)
    }

    fn command(&self, words: &[String]) -> Result<Command> {
        if let Some(path) = words.iter().flat_map(|word| self.paths_in(word)).find(|path| self.is_shared(path)) {
            bail!("it names {path:?}, which the agent can change. Move that elsewhere");
        }
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir("/").stdin(Stdio::null()).env_clear();
        for (name, value) in &self.variables {
            let (agents, others): (Vec<_>, Vec<_>) = env::split_paths(value).partition(|path| self.is_shared(path));
            if agents.is_empty() {
                command.env(name, value);
                continue;
            }
            // Without such a variable, a cloud's tool would quietly use another account.
            let tools = [("aws", "AWS_"), ("az", "AZURE_"), ("gcloud", "CLOUDSDK_"), ("gcloud", "GOOGLE_")];
            let names_account =
                tools.iter().any(|(tool, start)| words[0] == *tool && name.to_string_lossy().starts_with(start));
            ensure!(
                !names_account,
                "{} is {:?}, which the agent can change. Move that elsewhere",
                name.display(),
                agents[0]
            );
            if !others.is_empty() {
                command.env(name, env::join_paths(others)?);
            }
        }
        Ok(command)
    }

    /// Each file that a shell could take a part of `script` for. It is read as raw text, since quotes may hold another
    /// script.
    fn paths_in(&self, script: &str) -> Vec<PathBuf> {
        let home = self.home.display().to_string();
        let text = script.replace(['"', '\'', '\\'], "").replace("${HOME}", &home).replace("$HOME", &home);
        let text = text.replace("~/", &format!("{home}/"));
        let ends_a_word = |c: char| c.is_whitespace() || ";|&()<>=`:,{}".contains(c);
        let search_path = self.variables.get(OsStr::new("PATH")).into_iter().flat_map(env::split_paths);
        let search_path: Vec<_> = search_path.filter(|directory| !self.is_shared(directory)).collect();

        let mut paths = Vec::new();
        for word in text.split(ends_a_word).filter(|word| !word.is_empty()) {
            let places = if word.contains('/') { &["/".into(), self.home.clone()] } else { &search_path[..] };
            paths.extend(
                places.iter().map(|place| place.join(word)).filter(|path| word.starts_with('/') || path.exists()),
            );
        }
        // Such a path may have spaces in it.
        let is_named = |shared: &&PathBuf| {
            let mut after_each = text.split(&*shared.to_string_lossy()).skip(1).collect::<Vec<_>>().into_iter();
            after_each.any(|rest| rest.chars().next().is_none_or(|next| next == '/' || ends_a_word(next)))
        };
        paths.extend(self.shared.iter().filter(is_named).cloned());
        paths
    }

    fn is_shared(&self, path: &Path) -> bool {
        let is_inside = |path: &Path| self.shared.iter().any(|shared| path.starts_with(shared));
        path.is_absolute() && path.ancestors().any(|part| is_inside(&real_path(part)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::HostCommand;
    use std::{fs, os::unix::fs::symlink};

    /// The workspace is `~/project`, and `~/link` leads into it.
    fn run(script: &str, patience: Duration) -> Result<String> {
        let directory = tempfile::tempdir()?;
        let home = directory.path().canonicalize()?;
        fs::create_dir_all(home.join("project/bin"))?;
        symlink("project/bin", home.join("link"))?;
        fs::create_dir(home.join("tools"))?;
        fs::write(home.join("project/key.sh"), "")?;
        symlink("../project/key.sh", home.join("tools/get-token"))?;
        let path = format!("{0}/project/bin:{0}/link:/usr/bin:/bin:{0}/tools", home.display());
        let variables = [("PATH".into(), path.into()), ("PYTHONPATH".into(), home.join("project").into())].into();
        let runner = Runner { variables, shared: vec![home.join("project")], home };
        runner.run(&HostCommand::shell_words(script), Attendance::Background, patience)
    }

    const LONG: Duration = Duration::from_secs(600);

    #[test]
    fn command_has_nothing_of_the_workspace() {
        assert_eq!(run("echo $PWD ${PATH%:*} $PYTHONPATH", LONG).unwrap(), "/ /usr/bin:/bin\n");
        for script in [
            "~/project/key.sh",
            "sh \"$HOME/link/key.sh\" | head",
            "true;~/project/key.sh",
            "bash -lc \"python3 ~/project/key.py\"",
            "echo \"Bearer $(python3 ${HOME}/link/token.py)\"",
            "echo `~/project/key.sh`",
            "~/project/key.sh # it's mine",
            "cd; sh project/key.sh",
            "get-token --quiet",
        ] {
            let error = run(script, LONG).unwrap_err().to_string();
            assert!(error.contains("the agent can change"), "{script}: {error}");
        }
    }

    #[test]
    fn command_that_fails_floods_or_hangs_gets_its_cause_named() {
        for (script, patience, cause) in [
            ("echo secret; exit 3", LONG, "exit status: 3"),
            ("yes", LONG, "over 16 KiB"),
            ("sleep 600", Duration::ZERO, "has not ended"),
        ] {
            let error = run(script, patience).unwrap_err().to_string();
            assert!(error.contains(cause), "{script}: {error}");
        }
    }
}
