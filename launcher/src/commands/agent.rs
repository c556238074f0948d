//! `yolo` with no command or with an agent's name, and `yolo incognito`.

use super::{exec::session_config, login};
use crate::{
    agent::{command::needs_model, login::Account},
    config::Flags,
    host::{Host, say, terminal::Terminal},
    session::{self, Work},
};
use anyhow::{Result, ensure};

pub fn run(host: &Host, flags: &Flags, args: Vec<String>) -> Result<u8> {
    let mut config = session_config(host, flags)?;
    if let Some(how) = Account::of_user(&config).missing(&config).filter(|_| needs_model(&args) && !flags.dry_run) {
        let has_login = config.agent.is_default() || config.agent.login.is_some();
        ensure!(has_login && Terminal::if_attended().is_some(), "you are not signed in. {how}");
        say("you are not signed in. This is needed once; an API key would do as well");
        let status = login::run(host, Some(&config.agent.name), config.settings.runtime.clone(), false)?;
        ensure!(status == 0, "the sign-in did not succeed. {how}");
        config = session_config(host, flags)?;
    }
    session::run(&config, &Work::Agent(args))
}
