//! The guards: the gate and the proxy, without which the agent must not run. Each is a program of its own, with its
//! own uid, descriptors, data and system calls.
//!
//! This file and `handle` run in PID 1. `gate`, `proxy`, `parent` and `allow_list` run in a guard.

mod allow_list;
pub mod gate;
mod handle;
mod messages;
mod parent;
pub mod proxy;

use crate::{agent::Variables, trust, user::LINK_UID};
use anyhow::{Error, Result};
use handle::Guard;
use messages::{GateOrder, GateReady, GateSettings, ProxyOrder, ProxyReady, ProxySettings};
use nix::unistd::Pid;
use std::{path::Path, process::ExitStatus};
use yolo_policy::Policy;
use yolo_protocol::{BootSettings, Credentials, login::LoginMode, variables};
use yolo_proxy::{CompanyProxy, HeldCredentials, TokenDigest};

pub struct Guards {
    gate: Guard<GateReady, GateOrder>,
    proxy: Guard<ProxyReady, ProxyOrder>,
}

/// Guards that are being loaded. They do nothing until they have their settings.
pub struct Spawned(Guards);

/// Guards that have their settings and may not be ready yet. They boot in parallel, while PID 1 continues.
pub struct Starting {
    guards: Guards,
    placeholders: Variables,
}

pub fn spawn() -> Result<Spawned> {
    Ok(Spawned(Guards { gate: Guard::spawn("DNS gate", "gate")?, proxy: Guard::spawn("proxy", "proxy")? }))
}

impl Spawned {
    pub fn start(
        self,
        policy: &Policy,
        log_directory: &Path,
        settings: &BootSettings,
        has_link: bool,
    ) -> Result<Starting> {
        let Self(mut guards) = self;
        let held = HeldCredentials::from_environment(policy, settings.login == LoginMode::SignsIn)?;
        let company = CompanyProxy::from_environment()?;
        guards.gate.send_settings(&GateSettings {
            layers: policy.layers.clone(),
            log_directory: log_directory.to_owned(),
            company: company.as_ref().map(CompanyProxy::without_password),
            missing_nftables_hint: settings
                .missing_nftables_hint
                .as_deref()
                .unwrap_or("run `modprobe nf_tables` on the host")
                .to_owned(),
            compose_ports: settings.compose_ports.clone(),
            link_uid: has_link.then_some(LINK_UID),
        })?;

        // A value that the proxy does not hold must not reach the agent either.
        let unset = policy.credentials.keys().map(|name| (name.as_str().to_owned(), None));
        let placeholders = unset.chain(placeholders(&held.values)).collect();
        trust::write_real_cas()?;
        let (layers, log_directory) = (policy.layers.clone(), log_directory.to_owned());
        guards.proxy.send_settings(&ProxySettings { layers, log_directory, company, held })?;
        Ok(Starting { guards, placeholders })
    }
}

/// The variables that the agent has in place of these credentials.
pub fn placeholders(values: &Credentials) -> Variables {
    values.keys().map(|name| (name.as_str().to_owned(), Some(name.placeholder()))).collect()
}

impl Starting {
    /// Waits for both guards. Also returns the environment that the agent needs behind them.
    pub fn finish(mut self) -> Result<(Guards, Variables)> {
        let ProxyReady { certificate } = self.guards.proxy.wait_until_ready()?;
        let mut changes = trust::add_ca(&certificate)?;
        changes.extend(variables::PROXIES.map(|name| (name.to_owned(), None)));
        changes.extend(self.placeholders);
        self.guards.gate.wait_until_ready()?;
        Ok((self.guards, changes))
    }
}

impl Guards {
    /// Returns once both guards enforce `policy`. The proxy is told first, so that it already allows a name when the
    /// gate starts to resolve it.
    pub fn change_policy(&mut self, policy: &Policy) -> Result<()> {
        self.proxy.order(&ProxyOrder::ChangePolicy(policy.layers.clone()))?;
        self.gate.order(&GateOrder::ChangePolicy(policy.layers.clone()))?;
        self.proxy.order(&ProxyOrder::WakeWaitingRequests)
    }

    /// No request leaves after this, and neither guard writes to the log.
    pub fn end(mut self) {
        self.proxy.end();
        self.gate.end();
    }

    /// Returns once the proxy lets this access token through.
    pub fn accept_token(&mut self, token: &str) -> Result<()> {
        self.proxy.order(&ProxyOrder::AcceptToken(TokenDigest::of(token)))
    }

    /// Returns once the proxy uses these values.
    pub fn hold(&mut self, values: Credentials) -> Result<()> {
        self.proxy.order(&ProxyOrder::Hold(values))
    }

    /// Why the agent must be ended, if the process that has exited was a guard.
    pub fn exit_message(&mut self, pid: Pid, status: ExitStatus) -> Option<Error> {
        if pid == self.gate.pid() {
            Some(self.gate.exit_message(status))
        } else if pid == self.proxy.pid() {
            Some(self.proxy.exit_message(status))
        } else {
            None
        }
    }
}
