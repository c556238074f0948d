//! Gets each value before the agent starts, and hands over a new one before that expires.

use super::{
    output,
    runner::{Attendance, Runner},
};
use crate::{
    agent::login::{Account, Source},
    config::{Config, HostCommand, KEYS, OwnCommand},
    host::{Host, say},
    link::Running,
};
use anyhow::{Context, Result, bail};
use jiff::Timestamp;
use std::{collections::BTreeMap, path::Path, thread, time::Duration};
use yolo_policy::Variable;
use yolo_protocol::{Credentials, Request, Secret};

/// A command may wait for the user to unlock something, or to sign in with a browser.
const PATIENCE: Duration = Duration::from_secs(180);
const GITHUB_PATIENCE: Duration = Duration::from_secs(30);
/// A machine that has slept sends no event, so the clock is looked at this often.
const CHECK_EVERY: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// When each credential's command is to run again, in milliseconds since 1970.
pub type Due = BTreeMap<Variable, i64>;

#[derive(Clone)]
pub struct Supply {
    pub commands: Vec<HostCommand>,
    /// A sandbox can do without the values of these.
    pub optional: Vec<HostCommand>,
    asks_gh: bool,
    runner: Runner,
}

impl Supply {
    /// The commands keep away from `workspace`.
    pub fn new(config: &Config, workspace: &Path) -> Self {
        let has_token = ["GH_TOKEN", "GITHUB_TOKEN"].iter().any(|name| config.has_credential(name));
        Self {
            commands: config.accounts.commands.clone(),
            optional: config.own_commands().iter().map(OwnCommand::on_host).collect(),
            asks_gh: !has_token && !config.has_tenant_of_github() && !config.incognito && config.has_firewall,
            runner: Runner::new(config, workspace),
        }
    }

    /// For a branch sandbox's holder, which has no `Config`.
    pub fn of_own(host: &Host, own: &[OwnCommand], workspace: &Path) -> Self {
        let runner = Runner::new(&Config { host: host.clone(), ..Config::default() }, workspace);
        Self { commands: Vec::new(), optional: own.iter().map(OwnCommand::on_host).collect(), asks_gh: false, runner }
    }

    /// Runs the commands one after the other, since each may ask the user something.
    pub fn first_values(&self) -> Result<(Credentials, Due)> {
        let (mut values, mut due) = (Credentials::new(), Due::new());
        for command in &self.commands {
            let (value, time) = self.fetch(command, Attendance::Foreground, true)?;
            values.insert(command.credential.clone(), value);
            due.insert(command.credential.clone(), time);
        }
        Ok((values, due))
    }

    /// The tokens of git hosts and MCP servers, as far as the user has them.
    pub fn optional_values(&self) -> Credentials {
        thread::scope(|threads| {
            let ask = |command| threads.spawn(move || self.fetch_optional(command, true));
            let (asked, mut values) = (Vec::from_iter(self.optional.iter().map(ask)), self.github_token());
            values.extend(asked.into_iter().flat_map(|thread| thread.join().expect("it does not panic").0));
            values
        })
    }

    /// Also returns when to ask again.
    fn fetch_optional(&self, command: &HostCommand, says_why: bool) -> (Credentials, i64) {
        let printed = self.runner.run(&command.words, Attendance::Background, GITHUB_PATIENCE);
        let read =
            |text: String| (!text.is_empty()).then(|| output::read(command, &text, Timestamp::now())).transpose();
        match printed.and_then(read) {
            Ok(Some((value, wait))) => return ([(command.credential.clone(), value)].into(), after(wait)),
            Err(error) if says_why => say(&format!("the sandbox goes without {}: {error:#}", command.label)),
            _ => {}
        }
        (Credentials::new(), after(LONGEST_PAUSE))
    }

    fn github_token(&self) -> Credentials {
        let gh = HostCommand::github();
        let started = Timestamp::now();
        let text =
            self.asks_gh.then(|| self.runner.run(&gh.words, Attendance::Background, GITHUB_PATIENCE).ok()).flatten();
        // A locked keyring makes it wait for the user.
        if text.is_none() && Timestamp::now() >= started + GITHUB_PATIENCE {
            say("`gh auth token` does not answer, so this sandbox has no GitHub token");
        }
        let token = text.and_then(|text| output::read(&gh, &text, started).ok());
        token.map(|(token, _)| (gh.credential, token)).into_iter().collect()
    }

    /// Starts a thread for each command, which lasts as long as this process.
    pub fn keep_fresh(&self, sandbox: &Running, due: &Due) {
        for command in self.commands.clone() {
            let (supply, sandbox) = (self.clone(), sandbox.clone());
            let due = due.get(&command.credential).copied().unwrap_or_default();
            thread::spawn(move || supply.follow(&command, &sandbox, due));
        }
        for command in self.optional.clone().into_iter().filter(|command| command.refresh.is_some()) {
            let (supply, sandbox) = (self.clone(), sandbox.clone());
            thread::spawn(move || supply.follow_optional(&command, &sandbox));
        }
    }

    fn follow_optional(&self, command: &HostCommand, sandbox: &Running) -> ! {
        let (mut due, mut had_value) = (after(CHECK_EVERY * 2), false);
        loop {
            sleep_until(due);
            let values;
            (values, due) = self.fetch_optional(command, had_value);
            had_value = !values.is_empty();
            if had_value && sandbox.request(&Request::Credentials(values)).is_err() {
                due = after(CHECK_EVERY * 5);
            }
        }
    }

    fn follow(&self, command: &HostCommand, sandbox: &Running, mut due: i64) -> ! {
        let mut pause = None;
        loop {
            sleep_until(due);
            // While it keeps failing, the user is told once, and asked to sign in once.
            let renewed = self.fetch(command, Attendance::Background, pause.is_none()).map(|(value, next)| {
                // If this fails, the sandbox is starting or ending.
                sandbox
                    .request(&Request::Credentials([(command.credential.clone(), value)].into()))
                    .map_or(after(CHECK_EVERY * 5), |()| next)
            });
            (due, pause) = match renewed {
                Ok(next) => (next, None),
                Err(error) => {
                    if pause.is_none() {
                        say(&format!("{error:#}. The sandbox keeps the last value, and yolo keeps trying"));
                    }
                    let longer = pause.map_or(CHECK_EVERY * 2, |pause| LONGEST_PAUSE.min(pause * 2));
                    (after(longer), Some(longer))
                }
            };
        }
    }

    /// Returns the value, and when the next one is due.
    fn fetch(&self, command: &HostCommand, attendance: Attendance, may_sign_in: bool) -> Result<(Secret, i64)> {
        let attempt = || {
            let text = self.runner.run(&command.words, attendance, PATIENCE)?;
            if let Some(check) = command.check.as_ref().filter(|_| output::may_have_expired(&text)) {
                self.runner.run(check, Attendance::Background, PATIENCE).context("AWS does not accept the key")?;
            }
            output::read(command, &text, Timestamp::now())
        };
        let mut result = attempt();
        if let Some(script) = command.sign_in.as_ref().filter(|_| may_sign_in && result.is_err()) {
            let attendance = if attendance == Attendance::Foreground { Attendance::SigningIn } else { attendance };
            let signed_in = self.runner.run(&HostCommand::shell_words(script), attendance, PATIENCE);
            result = signed_in.context("the command that signs you in again failed too").and_then(|_| attempt());
        }
        let (value, wait) = result.with_context(|| format!("can't get a credential from {}", command.label))?;
        Ok((value, after(wait)))
    }
}

fn sleep_until(due: i64) {
    while Timestamp::now().as_millisecond() < due {
        thread::sleep(CHECK_EVERY);
    }
}

fn after(wait: Duration) -> i64 {
    Timestamp::now().as_millisecond().saturating_add(wait.as_millis().try_into().unwrap_or(i64::MAX))
}

/// Says which way to the model a session would take, and who would hold the credential. It runs the commands, and
/// fails if there would be no credential.
pub fn describe(config: &Config) -> Result<String> {
    let (route, account) = (&config.accounts.route, Account::of_user(config));
    if let Some(how) = account.missing(config) {
        bail!("you are not signed in. {how}");
    }
    Supply::new(config, &config.project.workspace).first_values()?;
    if !config.agent.is_default() {
        let keys = Vec::from_iter(config.agent.keys().filter(|key| config.has_credential(key)));
        return Ok(format!("{} uses {}", config.agent.name, keys.join(" and ")));
    }

    let source = |name: &str| match config.accounts.commands.iter().find(|command| command.credential.as_str() == name)
    {
        Some(command) => Some(format!("what {} prints", command.label)),
        None if name.starts_with("YOLO_HEADER_") => Some("a secret of ANTHROPIC_CUSTOM_HEADERS".to_owned()),
        None if route.values.contains_key(name) => Some("your AWS key".to_owned()),
        None => config.variables.for_init.contains_key(name).then(|| name.to_owned()),
    };
    let keys = KEYS[..2].iter().copied().filter(|_| account == Account::Variable && route.elsewhere.is_none());
    let mut held: Vec<_> = keys.chain(route.credential_names()).filter_map(source).collect();
    held.dedup();
    let holder = if config.has_firewall { "the proxy" } else { "the agent" };
    let mut parts = vec![route.elsewhere.clone().unwrap_or("Anthropic's API".to_owned())];
    parts.extend((!held.is_empty()).then(|| format!("{holder} holds {}", held.join(" and "))));
    match account {
        Account::Login(Source::Stored) => {
            parts.push("yolo holds your login, and the agent its access token".to_owned())
        }
        Account::Login(Source::Host) => parts.push("the agent holds the access token of the host's login".to_owned()),
        _ if !route.is_cloud && KEYS.iter().position(|key| config.has_credential(key)) == Some(2) => {
            parts.push(format!("the agent holds {}", KEYS[2]))
        }
        _ if held.is_empty() => parts.push("no credential is sent".to_owned()),
        _ => {}
    }
    Ok(parts.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(script: &str) -> Result<String> {
        let mut config = Config { has_firewall: true, ..Config::default() };
        config.project.workspace = "/nowhere".into();
        config.accounts.commands.push(HostCommand::shell(Variable::from_words(KEYS[0]), "your command", script));
        describe(&config)
    }

    #[test]
    fn description_names_the_way_and_the_holder_or_the_command_that_fails() {
        assert_eq!(described("echo key").unwrap(), "Anthropic's API; the proxy holds what your command prints");
        assert_eq!(described("false").unwrap_err().to_string(), "can't get a credential from your command");
    }
}
