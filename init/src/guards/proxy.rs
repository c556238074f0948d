//! The proxy's process, which is `yolo-init guard proxy`.

use super::{
    allow_list,
    messages::{ProxyOrder, ProxyReady, ProxySettings},
    parent::{self, Parent},
};
use crate::{
    paths::{CA_BUNDLE, WATCHERS},
    user::PROXY_UID,
};
use anyhow::{Context, Result};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use std::{convert::Infallible, fs};
use yolo_firewall::GATE_PORT_FOR_PROXY;
use yolo_policy::Policy;
use yolo_protocol::{log::Log, watchers::Watchers};
use yolo_proxy::{Config, Proxy};

pub fn run() -> Result<u8> {
    parent::run_guard(serve)
}

async fn serve(parent: &Parent) -> Result<Infallible> {
    let ProxySettings { layers, log_directory, company, held } = parent.read_settings()?;
    let log = Log::open(&log_directory, "proxy").context("can't open the proxy's log")?;
    let watchers = Watchers::open(WATCHERS.as_ref()).context(WATCHERS)?;
    // PID 1 adds the proxy's own CA to this file only once the proxy is ready.
    let roots = fs::read(CA_BUNDLE).context(CA_BUNDLE)?;
    parent::become_user(PROXY_UID, &[])?;

    let (_, max_descriptors) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, max_descriptors, max_descriptors)?;
    let policy = Policy::new(layers);
    let proxy = Proxy::bind(Config { policy, held, roots, company, gate_port: GATE_PORT_FOR_PROXY, log, watchers })?;

    allow_list::load_for_proxy().context("can't load the proxy's seccomp filter")?;
    parent.report_ready(ProxyReady { certificate: proxy.certificate().to_owned() })?;
    let carry_out = async |order| {
        match order {
            ProxyOrder::ChangePolicy(layers) => proxy.change_policy(Policy::new(layers)).await,
            ProxyOrder::AcceptToken(digest) => proxy.accept_token(digest),
            ProxyOrder::Hold(values) => proxy.hold(values),
            ProxyOrder::WakeWaitingRequests => proxy.wake_waiting_requests(),
        }
        Ok(())
    };
    tokio::select! {
        failure = parent.serve_orders(carry_out) => failure,
        never = proxy.serve() => match never {},
    }
}
