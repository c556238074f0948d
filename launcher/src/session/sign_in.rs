//! Makes and refreshes a described agent's login, in a sandbox that has no project and reaches only the sign-in's hosts.

use super::{Work, run::run_with};
use crate::{
    agent::login::MOUNTED_AT,
    config::{
        Config,
        sign_in::{self, SignIn},
    },
    host::{Host, files, print},
    sandbox::credentials::expiry_of_jwt,
    spec::{Mount, Part},
    state::store::Lock,
};
use anyhow::{Context, Result, anyhow, ensure};
use jiff::{SignedDuration, Timestamp};
use std::fs::File;
use yolo_policy::{Content, Layer, List, SandboxTable};
use yolo_protocol::variables;

/// Codex refreshes a login only once it has less than five minutes left.
const REFRESH_WITHIN: SignedDuration = SignedDuration::from_mins(4);

pub fn start(mut config: Config) -> Result<u8> {
    let login = take_login(&mut config)?;
    let _turn = take_turn(&config)?;
    run_script(&config, &login, &login.start)
}

/// Prints the access token, which it refreshes first if that is due.
pub fn print_token(host: &Host, agent: String, runtime: Option<String>) -> Result<()> {
    let flags = SandboxTable { runtime, agent: Some(agent.clone()), ..SandboxTable::default() };
    let mut config = Config::for_yolo_itself(host, flags, false)?;
    let login = take_login(&mut config)?;
    let _turn = take_turn(&config)?;
    let again = || format!("your login has ended. Run: yolo login --use {agent}");
    let lasts = |token: &str, time| expiry_of_jwt(token).is_none_or(|expiry| expiry > Timestamp::now() + time);
    if !lasts(&login.token(host, &agent)?.with_context(again)?, REFRESH_WITHIN) {
        run_script(&config, &login, &format!("exec >&2\n{}", login.refresh))?;
        // The old refresh token is spent, so the new one must outlast a power cut.
        File::open(sign_in::directory(host, &agent).join(&login.file)).with_context(again)?.sync_all()?;
    }
    let token = login.token(host, &agent)?.with_context(again)?;
    ensure!(lasts(&token, SignedDuration::ZERO), "it could not be refreshed. If you are online, {}", again());
    print(&token)
}

/// Also takes the model's hosts and the user's keys out of `config`.
fn take_login(config: &mut Config) -> Result<SignIn> {
    let agent = &mut config.agent;
    let Some(login) = agent.login.take() else {
        let why = agent.no_login.as_deref().unwrap_or("its description has none");
        return Err(anyhow!("yolo has no sign-in for {}: {why}. {}", agent.name, agent.how_to_sign_in()));
    };
    agent.policy = Content::default();
    config.variables.for_init.retain(|name, _| variables::PROXIES.contains(&name.as_str()));
    Ok(login)
}

/// A refresh token works once, so all that change the login take turns.
fn take_turn(Config { host, agent, .. }: &Config) -> Result<Lock> {
    let directory = sign_in::directory(host, &agent.name);
    files::create_private(&directory)?;
    Lock::wait(&directory.with_extension("lock"))
}

fn run_script(config: &Config, login: &SignIn, script: &str) -> Result<u8> {
    let source = sign_in::directory(&config.host, &config.agent.name);
    let mut part = Part::of_mounts([Mount { source, target: MOUNTED_AT.into(), writable: true }]);
    part.set("LOGIN", MOUNTED_AT);
    part.default_layers.push(Layer::of_list("the sign-in", List::Allow, login.hosts.clone()));
    run_with(config, &Work::SignInScript(script.to_owned()), vec![part])
}
