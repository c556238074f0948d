//! Keeps a sandbox supplied with an access token of the user's subscription that has not expired.

use crate::{
    agent::login::{self, Source, milliseconds_left},
    host::{Host, program, say},
    link::Running,
    state,
};
use anyhow::Result;
use std::{
    env,
    path::Path,
    thread,
    time::{Duration, Instant},
};
use yolo_protocol::{Request, login::Login};

/// The hidden command that runs `session::refresh_login`.
pub const REFRESH_COMMAND: &str = "__refresh-login";
/// In milliseconds: how long before its expiry a token is replaced, and how long one must last to start with.
const AHEAD: i64 = 240_000;
const ENOUGH_TO_START: i64 = 10_000;
/// Neither a Keychain nor a machine that has slept sends an event, so the login is looked at this often.
const CHECK_EVERY: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// The token that a sandbox of `runtime` starts with.
pub fn first(host: &Host, source: Source, runtime: &str) -> Result<Option<Login>> {
    if source == Source::Host {
        return login::of_host(host).map(Some);
    }
    if let Some(stale) = source.read(host).filter(|login| milliseconds_left(login) < ENOUGH_TO_START)
        && !refresh(&env::current_exe()?, runtime, &stale)?
    {
        say(&format!(
            "your login has expired, and Claude Code could not refresh it (see {:?}). If you are online, run: yolo login",
            state::login::refresh_log(host)
        ));
    }
    Ok(source.read(host))
}

/// Hands each new token to `sandbox`, which has `current`, for as long as this process lives.
pub fn follow(host: &Host, source: Source, sandbox: &Running, mut current: Option<Login>) -> Result<()> {
    // Once yolo is upgraded, the kernel no longer tells this path.
    let yolo = env::current_exe()?;
    let ahead_of = |login: &Login| AHEAD.min(milliseconds_left(login) / 2).max(0);
    let mut ahead = current.as_ref().map_or(0, ahead_of);
    let (mut pause, mut next_try) = (CHECK_EVERY, Instant::now());
    loop {
        thread::sleep(CHECK_EVERY);
        let Some(mut newest) = source.read(host) else { continue };
        if source == Source::Stored && milliseconds_left(&newest) <= ahead && Instant::now() >= next_try {
            let has_worked = refresh(&yolo, sandbox.runtime.name(), &newest).unwrap_or(false);
            pause = if has_worked { CHECK_EVERY } else { LONGEST_PAUSE.min(pause * 2) };
            next_try = Instant::now() + pause;
            newest = source.read(host).unwrap_or(newest);
        }
        if current.as_ref() != Some(&newest) && sandbox.request(&Request::Login(newest.clone())).is_ok() {
            ahead = ahead_of(&newest);
            current = Some(newest);
        }
    }
}

/// A refresh token works once, so the refresh has a process of its own, which nothing ends along with this one. Tells
/// whether `stale` has been replaced.
fn refresh(yolo: &Path, runtime: &str, stale: &Login) -> Result<bool> {
    let expiry = stale.expires_at.unwrap_or_default().to_string();
    Ok(program::detached_yolo(yolo, &[REFRESH_COMMAND, runtime, &expiry]).status()?.success())
}
